//! The bundle that this program is part of.

use std::env;
use std::path::PathBuf;

use polyacc_bench::{MANIFEST, Nest};

use crate::{Result, read_json};

pub struct Bundle {
    pub folder: PathBuf,
    pub runner: PathBuf,
    pub nests: Vec<Nest>,
}

impl Bundle {
    pub fn open() -> Result<Self> {
        let runner = env::current_exe()?;
        let folder = (runner.ancestors().nth(2))
            .ok_or("the runner is not in a bundle")?
            .to_owned();
        Ok(Self {
            nests: read_json(&folder.join(MANIFEST))?,
            folder,
            runner,
        })
    }

    /// The nests that `names` stand for, or all. A name that is no nest's is a part of names.
    pub fn select(&self, names: &[String]) -> Result<Vec<&Nest>> {
        let fits = |nest: &Nest, name: &String| {
            if self.nests.iter().any(|nest| nest.name == *name) {
                nest.name == *name
            } else {
                nest.name.contains(name)
            }
        };
        let is_unknown = |name: &&String| !self.nests.iter().any(|nest| fits(nest, name));
        if let Some(name) = names.iter().find(is_unknown) {
            return Err(format!("no nest has `{name}` in its name").into());
        }
        let is_named = |nest: &&Nest| names.is_empty() || names.iter().any(|name| fits(nest, name));
        Ok(self.nests.iter().filter(is_named).collect())
    }
}

//! The licences of what the wheel holds.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::MANIFEST;
use crate::Result;
use crate::shell::{self, ask, cargo};

/// Writes polyacc's own, the notices of its C and C++ libraries, and those of each crate.
pub fn gather(folder: &Path) -> Result {
    fs::create_dir_all(folder)?;
    fs::copy(shell::root().join("LICENSE"), folder.join("LICENSE"))?;
    fs::copy(shell::root().join("python/NOTICE"), folder.join("NOTICE"))?;
    let mut text = String::new();
    for source in &crates("tools/Cargo.toml")? | &crates(MANIFEST)? {
        let files = fs::read_dir(&source)?.map(|entry| Ok(entry?.path()));
        for file in files.collect::<Result<BTreeSet<_>>>()? {
            let name = file.strip_prefix(source.parent().unwrap_or(&source))?;
            let upper = file.file_name().unwrap_or_default().to_ascii_uppercase();
            let is_notice = |start: &&str| upper.to_string_lossy().starts_with(start);
            if file.is_file() && ["LICEN", "COPY", "NOTICE"].iter().any(is_notice) {
                let notice = fs::read(&file)?;
                text += &format!("==== {}\n\n", name.display());
                text += &(String::from_utf8_lossy(&notice) + "\n");
            }
        }
    }
    Ok(fs::write(folder.join("CRATES"), text)?)
}

/// The folders of the registry's crates that are linked into a package.
fn crates(manifest: &str) -> Result<BTreeSet<PathBuf>> {
    let query = |arguments: &[&str]| {
        ask(cargo()
            .args(arguments)
            .args(["--locked", "--manifest-path", manifest]))
        .ok_or_else(|| format!("`cargo {}` failed on {manifest}", arguments[0]))
    };
    let tree = query(&["tree", "--edges=normal,no-proc-macro", "--prefix=none"])?;
    // A line starts with `NAME vVERSION`, and the registry's folder is `NAME-VERSION`.
    let lines = tree.lines().map(|line| line.replacen(" v", "-", 1));
    let names =
        BTreeSet::from_iter(lines.filter_map(|line| Some(line.split(' ').next()?.to_owned())));
    let metadata = query(&[
        "metadata",
        "--format-version=1",
        "--filter-platform=host-tuple",
    ])?;
    let manifests = metadata.split(r#""manifest_path":""#).skip(1);
    let folders = manifests.filter_map(|rest| Path::new(rest.split('"').next()?).parent());
    let is_linked = |folder: &&Path| names.iter().any(|name| folder.ends_with(name));
    Ok(folders.filter(is_linked).map(Path::to_owned).collect())
}

//! The files that `polyacc tune` writes: for some SCoPs, the candidate to take at each site.

use crate::options::Options;
use crate::schedule::{ScopId, read_text};
use crate::scop::Model;
use polyacc_dialects::ir::error_at;
use polyacc_dialects::prelude::*;
use serde::{Deserialize, Serialize};
use std::fmt::Display;
use std::hash::Hasher;

const VERSION: u32 = 1;

/// The contents of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TuningFile {
    polyacc_tuning: u32,
    /// The architecture that it is for, as `sm_NN`.
    pub arch: String,
    /// The card that has timed the candidates, or `emulator`.
    pub ranked_on: String,
    /// What is tuned.
    pub scops: Vec<TunedScop>,
}

/// The choices for one SCoP.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TunedScop {
    /// The function that it is in.
    pub function: String,
    /// Which of that function's SCoPs it is, from 0.
    pub scop: usize,
    /// Tells whether its loops have changed since.
    pub fingerprint: String,
    /// The values of its parameters.
    pub sizes: Vec<i64>,
    /// The candidates, outermost site first. Without them, the model chooses for those sizes.
    pub choices: Option<Vec<String>>,
}

/// Of a SCoP's domains and of the operations in its source. Names and lines have no part in it.
pub(crate) fn fingerprint(model: &Model) -> String {
    let mut hasher = fnv::FnvHasher::default();
    for op in model.op.walk() {
        for text in [Some(op.name()), op.string("domain"), op.string("relation")] {
            hasher.write(text.unwrap_or_default().as_bytes());
        }
        for result in op.results() {
            hasher.write(result.ty().to_string().as_bytes());
        }
    }
    format!("{:016x}", hasher.finish())
}

impl TuningFile {
    /// With nothing tuned yet.
    pub fn new(arch: String, ranked_on: String) -> Self {
        Self {
            polyacc_tuning: VERSION,
            arch,
            ranked_on,
            scops: Vec::new(),
        }
    }

    /// The file's text.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("plain data") + "\n"
    }

    /// The file that the options name, once it is known to be for these `scops`.
    pub(crate) fn read(
        context: &Context,
        scops: &[(ScopId, Op)],
        options: &Options,
    ) -> Result<Option<Self>, Failed> {
        #[derive(Deserialize)]
        struct Header {
            polyacc_tuning: u32,
        }
        let Some(path) = &options.tuning else {
            return Ok(None);
        };
        let fail = |(line, column): (usize, usize), message: String| {
            error_at(
                Location::new(context, &path.to_string_lossy(), line.max(1), column.max(1)),
                message,
            )
        };
        let text = read_text(path)
            .map_err(|reason| fail((1, 1), format!("cannot read the tuning file: {reason}")))?;
        let damaged = |error: serde_json::Error| {
            fail(
                (error.line(), error.column()),
                format!("the tuning file is damaged: {error}; `polyacc tune` writes a new one"),
            )
        };
        let Header {
            polyacc_tuning: version,
        } = serde_json::from_str(&text).map_err(damaged)?;
        if version != VERSION {
            return Err(fail(
                (1, 1),
                format!("this release reads tuning files of version {VERSION}, not {version}"),
            ));
        }
        let file: Self = serde_json::from_str(&text).map_err(damaged)?;
        if !options
            .archs
            .iter()
            .any(|arch| arch.to_string() == file.arch)
        {
            return Err(fail(
                (1, 1),
                stale(format_args!(
                    "it is for {:?}, which is not among the architectures",
                    file.arch
                )),
            ));
        }
        for TunedScop { function, scop, .. } in &file.scops {
            let is_left_out = options.only.as_ref().is_some_and(|only| only != function);
            if !is_left_out
                && !scops
                    .iter()
                    .any(|(id, _)| (&id.function, &id.number) == (function, scop))
            {
                return Err(fail(
                    (1, 1),
                    stale(format_args!(
                        "there is no SCoP {scop} in a function {function:?}"
                    )),
                ));
            }
        }
        Ok(Some(file))
    }

    /// What it has for a SCoP, which must not have changed.
    pub(crate) fn of(&self, model: &Model, id: &ScopId) -> Result<Option<&TunedScop>, Failed> {
        match self
            .scops
            .iter()
            .find(|own| (&own.function, own.scop) == (&id.function, id.number))
        {
            Some(own)
                if own.fingerprint != fingerprint(model)
                    || own.sizes.len() != model.parameters.len() =>
            {
                Err(model
                    .op
                    .error(stale("these loops or their options have changed")))
            }
            found => Ok(found),
        }
    }
}

pub(crate) fn stale(reason: impl Display) -> String {
    format!("the tuning file is stale: {reason}; run `polyacc tune` again")
}

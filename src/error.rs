//! Why a request could not be carried out.

use std::any::Any;
use std::io;
use std::path::PathBuf;

use crate::{Diagnostic, Position, Severity};

/// Why a request could not be carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source does not parse, verify or compile. There is at least one diagnostic.
    #[error("{}", lines(.0))]
    Source(Vec<Diagnostic>),
    /// An argument of a [`Request`](crate::Request) or an [`Invocation`](crate::Invocation) does not
    /// fit the function.
    #[error("argument {position}: {reason}")]
    Argument {
        /// The argument's position, from zero.
        position: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// A file is too large, or is not in the format that it should have.
    #[error("cannot read {}: {reason}", path.display())]
    #[non_exhaustive]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// A [`Library`](crate::Library) has no function of that name that Rust can call.
    #[error("no function named '{name}' can be called; the library has {}", list(.available))]
    #[non_exhaustive]
    NoFunction {
        /// The name that was asked for.
        name: String,
        /// The functions that it has.
        available: Vec<String>,
    },
    /// [`Compiler::build`](crate::Compiler::build) was used outside a build script, or for another
    /// target than the host.
    #[error("{0}")]
    BuildScript(String),
    /// polyacc itself is at fault.
    #[error("internal error: {0}")]
    Internal(String),
    /// A tool is missing. The text names it and says how to get it.
    #[error("{0}")]
    MissingTool(String),
    /// A GPU was asked for and none can be used.
    #[error("no usable GPU: {0}")]
    NoGpu(String),
    /// The machine's rates cannot be read, measured or saved.
    #[error("calibration: {0}")]
    Calibration(String),
    /// Nothing could be tuned. The text says why.
    #[error("cannot tune: {0}")]
    Tuning(String),
    /// LLVM or the linker failed on the host code.
    #[error("cannot build the host code: {0}")]
    Host(String),
    /// A file or a process could not be used.
    #[error("cannot {action} {}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// A verb, such as `read`.
        action: &'static str,
        /// The file or program.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn from_panic(panic: &(dyn Any + Send)) -> Self {
        let message = (panic.downcast_ref::<String>().map(String::as_str))
            .or_else(|| panic.downcast_ref::<&str>().copied());
        Self::Internal(message.unwrap_or("a panic").to_owned())
    }

    /// An error at a place in the source.
    pub(crate) fn at(position: Position, message: impl Into<String>) -> Self {
        Self::Source(vec![Diagnostic::new(Severity::Error, position, message)])
    }

    /// For `map_err`: describes a failure to do `action` to `path`.
    pub(crate) fn io(
        action: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.into(),
            source,
        }
    }
}

pub(crate) fn list(names: &[impl std::borrow::Borrow<str>]) -> String {
    match names {
        [] => "none".into(),
        _ => names.join(", "),
    }
}

fn lines(diagnostics: &[Diagnostic]) -> String {
    diagnostics
        .iter()
        .map(Diagnostic::to_string)
        .collect::<Vec<_>>()
        .join("\n")
}

//! Why a request could not be carried out.

use std::io;
use std::path::PathBuf;

use crate::Diagnostic;

/// Why a request could not be carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source does not parse, verify or compile. There is at least one diagnostic.
    #[error("{}", lines(.0))]
    Source(Vec<Diagnostic>),
    /// A scalar given to [`Request::argument`](crate::Request::argument) does not fit the function.
    #[error("argument {position}: {reason}")]
    Argument {
        /// The argument's position, from zero.
        position: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// A tool is missing. The text names it and says how to get it.
    #[error("{0}")]
    MissingTool(String),
    /// A GPU was asked for and none can be used.
    #[error("no usable GPU: {0}")]
    NoGpu(String),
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

fn lines(diagnostics: &[Diagnostic]) -> String {
    diagnostics
        .iter()
        .map(Diagnostic::to_string)
        .collect::<Vec<_>>()
        .join("\n")
}

//! The steps of a request, for those who show progress.

use std::fmt;

use crate::Stage;

/// A step of a request. It prints as a few words for a line of progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// The source is parsed.
    Parsing,
    /// A pass runs.
    Pass(Stage),
    /// LLVM compiles the host code, and it is linked.
    HostCode,
    /// The compiled function runs, and may print.
    Running,
    /// Inputs are made up, and both versions of a function are run on them.
    Comparing,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Parsing => "parsing",
            Self::Pass(stage) => stage.name(),
            Self::HostCode => "compiling the host code",
            Self::Running => "running",
            Self::Comparing => "comparing with the reference",
        })
    }
}

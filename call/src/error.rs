//! Why a call was refused or has failed.

use std::fmt;

/// Why a call was refused or has failed, or a view or a result could not be had.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallError {
    /// A slice does not have the elements of a shape.
    #[non_exhaustive]
    Length {
        /// The slice's length.
        length: usize,
        /// The shape that it was to have.
        shape: Vec<usize>,
    },
    /// There are too few arguments or too many.
    #[non_exhaustive]
    Count {
        /// The function's name.
        function: String,
        /// How many it takes.
        expected: usize,
        /// How many it was given.
        given: usize,
    },
    /// An argument has the wrong type, rank, size or layout, or is read-only and may be written.
    #[non_exhaustive]
    Argument {
        /// The function's name.
        function: String,
        /// The argument's position, from zero.
        position: usize,
        /// Its type, as MLIR spells it.
        expected: String,
        /// What it was given instead.
        given: String,
    },
    /// The call met a failure that the host version could not make up for. What it was to write is
    /// undefined.
    #[non_exhaustive]
    Failed {
        /// The function's name.
        function: String,
        /// What failed, and where in the source.
        message: String,
    },
    /// A result was asked for as a type that it does not have.
    #[non_exhaustive]
    Output {
        /// Its type, as MLIR spells it.
        actual: String,
        /// What was asked for.
        asked: String,
    },
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Length { length, shape } => {
                write!(f, "{length} elements do not make the shape {shape:?}")
            }
            Self::Count {
                function,
                expected,
                given,
            } => {
                write!(f, "'{function}' takes {expected} arguments, not {given}")
            }
            Self::Argument {
                function,
                position,
                expected,
                given,
            } => {
                write!(
                    f,
                    "argument {position} of '{function}' is {expected}, but was given {given}"
                )
            }
            Self::Failed { function, message } => write!(f, "'{function}' failed: {message}"),
            Self::Output { actual, asked } => write!(f, "the result is {actual}, not {asked}"),
        }
    }
}

impl std::error::Error for CallError {}

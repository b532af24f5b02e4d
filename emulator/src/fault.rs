//! The checks that can fail a running kernel.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    OutOfBounds,
    Misaligned,
    ReadOnly,
    Race,
    Barrier,
    Deadlock,
    /// A use of an instruction that PTX leaves undefined.
    Undefined,
    /// A use that a card may accept, but whose meaning the emulator does not know.
    Unsupported,
    DivisionByZero,
    Trap,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfBounds => "out-of-bounds access",
            Self::Misaligned => "misaligned access",
            Self::ReadOnly => "write to read-only memory",
            Self::Race => "data race",
            Self::Barrier => "divergent barrier",
            Self::Deadlock => "deadlock",
            Self::Undefined => "undefined behaviour",
            Self::Unsupported => "unsupported operand",
            Self::DivisionByZero => "division by zero",
            Self::Trap => "trap",
        })
    }
}

/// A failed check, as the instruction that found it sees it.
#[derive(Debug)]
pub struct Fault {
    pub check: Check,
    pub lane: usize,
    pub detail: String,
}

/// The fault is boxed so that success costs one register.
pub type Checked<T = ()> = Result<T, Box<Fault>>;

impl Check {
    #[cold]
    pub fn fault(self, lane: usize, detail: impl Into<String>) -> Box<Fault> {
        Box::new(Fault {
            check: self,
            lane,
            detail: detail.into(),
        })
    }
}

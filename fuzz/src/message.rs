//! What a worker tells its supervisor. Any other line comes from the product or from a crash.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    /// Stock lowering, its JIT and its calls.
    Reference,
    Import,
    Schedule,
    Map,
    /// From `gpu` to PTX.
    Device,
    /// The compiled function's host code, and its JIT.
    Host,
    Emulator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// The answers differ.
    Mismatch,
    /// A check of the emulator failed.
    Check,
    Crash,
    /// A pass failed.
    Error,
    /// A phase used up its time.
    Slow,
    /// The checker turned down a mapping that the compiler made.
    Rejected,
    /// Stock MLIR refuses the case, which is then at fault itself.
    Invalid,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Started(Phase),
    /// In microseconds of CPU time.
    Spent(Phase, u64),
    /// A kernel of this strategy ran.
    Launched(String),
    /// A remark or a warning of the compiler.
    Remark(String),
    Found(Kind, String),
    Done,
}

impl Message {
    pub fn send(self) {
        println!("{}", serde_json::to_string(&self).expect("it has no map"));
    }

    pub fn read(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }
}

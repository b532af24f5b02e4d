//! Launches that wait to go to the driver together.

use crate::driver::{Function, Launch};

/// Few enough that gathering them hardly delays the first. It has many divisors, so that a loop
/// whose launches repeat every few steps fills each batch alike.
pub(crate) const CAPACITY: usize = 240;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Batch {
    entries: Vec<Entry>,
    /// Those of all entries, one after another.
    arguments: Vec<u64>,
    fingerprint: u64,
}

#[derive(Clone, PartialEq, Eq)]
struct Entry {
    kernel: usize,
    function: Function,
    blocks: u32,
    threads: u32,
    shared_bytes: u32,
    argument_count: usize,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Equal batches have equal fingerprints, and others rarely do.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Adds a launch of the program's `kernel`-th kernel.
    pub fn push(&mut self, kernel: usize, launch: Launch<'_>) {
        let Launch {
            function,
            blocks,
            threads,
            shared_bytes,
            arguments,
        } = launch;
        self.entries.push(Entry {
            kernel,
            function,
            blocks,
            threads,
            shared_bytes,
            argument_count: arguments.len(),
        });
        self.arguments.extend_from_slice(arguments);
        let shape = [
            function.number(),
            u64::from(blocks) << 32 | u64::from(threads),
            shared_bytes.into(),
        ];
        self.fingerprint = shape.iter().chain(arguments).fold(self.fingerprint, mix);
    }

    /// Each launch, with the position of its kernel in the program.
    pub fn launches(&self) -> impl Iterator<Item = (usize, Launch<'_>)> {
        let mut rest = &self.arguments[..];
        self.entries.iter().map(move |entry| {
            let arguments;
            (arguments, rest) = rest.split_at(entry.argument_count);
            let launch = Launch {
                function: entry.function,
                blocks: entry.blocks,
                threads: entry.threads,
                shared_bytes: entry.shared_bytes,
                arguments,
            };
            (entry.kernel, launch)
        })
    }

    /// Keeps the memory, so that later launches do not allocate.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.arguments.clear();
        self.fingerprint = 0;
    }
}

/// Every word of every launch passes through here, so it is one multiplication.
fn mix(hash: u64, word: &u64) -> u64 {
    (hash.rotate_left(26) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

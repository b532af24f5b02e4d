//! What the source of a SCoP does, flattened into textual order.

use super::expr::Affine;
use polyacc_dialects::prelude::*;
use std::collections::HashMap;
use std::ops::Range;

#[derive(Default)]
pub(super) struct Source<'c> {
    pub params: Vec<Value<'c>>,
    pub arrays: Vec<Array<'c>>,
    /// The element of each load and store.
    pub accesses: HashMap<Op<'c>, Access>,
    pub units: Vec<Unit<'c>>,
    /// The unit that each value is a result of.
    pub definitions: HashMap<Value<'c>, usize>,
    pub segments: Vec<Segment<'c>>,
    /// The units of each loop.
    pub loops: Vec<Range<usize>>,
    /// Operations that are to move above the SCoP, in order.
    pub hoisted: Vec<Op<'c>>,
    /// Operations that are to move below it, in order.
    pub sunk: Vec<Op<'c>>,
}

pub(super) struct Array<'c> {
    pub memref: Value<'c>,
    pub rank: usize,
    pub element: Type<'c>,
    /// Whether it is allocated in a loop or a branch of the SCoP.
    pub is_local: bool,
    /// The units that may write it, in order.
    pub writers: Vec<usize>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Access {
    /// A position in [`Source::arrays`].
    pub array: usize,
    pub subscripts: Vec<Affine>,
}

/// An operation that a statement takes whole or not at all: a load, a store, arithmetic, or an
/// `scf.if` with all that it holds.
pub(super) struct Unit<'c> {
    pub op: Op<'c>,
    /// A position in [`Source::segments`].
    pub segment: usize,
    /// The values that it computes with, which leaves out subscripts.
    pub inputs: Vec<Value<'c>>,
    /// The arrays that it may read.
    pub reads: Vec<usize>,
    pub writes: bool,
}

/// Units that follow each other in one block, with no loop or `affine.if` between them.
pub(super) struct Segment<'c> {
    pub units: Range<usize>,
    /// The loops around it, outermost first, as positions in [`Source::loops`].
    pub loops: Vec<usize>,
    /// Their variables.
    pub iterators: Vec<Value<'c>>,
    /// The conjunction under which it runs, in isl's syntax.
    pub constraints: Vec<String>,
}

impl Source<'_> {
    /// The first unit after `reader` and before `end` that may overwrite what `reader` read.
    pub fn first_clobber(&self, reader: usize, end: usize) -> Option<usize> {
        let next_writers = self.units[reader].reads.iter().filter_map(|&array| {
            let writers = &self.arrays[array].writers;
            writers.get(writers.partition_point(|&writer| writer <= reader))
        });
        next_writers.copied().filter(|&writer| writer < end).min()
    }
}

//! What the source of a SCoP does, flattened into textual order.

use super::condition::Condition;
use super::control::Lattice;
use super::expr::Affine;
use super::linearised::{Linearised, Reshape};
use super::params::Params;
use super::polynomial::Polynomial;
use super::scope::{Forbidden, Samples};
use crate::{parts, views};
use polyacc_dialects::affine::Expr;
use polyacc_dialects::prelude::*;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

#[derive(Default)]
pub(super) struct Source<'c> {
    pub params: Params<'c>,
    pub arrays: Vec<Array<'c>>,
    pub accesses: Vec<Access<'c>>,
    /// For each load and store, a position in `accesses`.
    pub references: HashMap<Op<'c>, usize>,
    pub units: Vec<Unit<'c>>,
    /// The unit that each value is a result of.
    pub definitions: HashMap<Value<'c>, usize>,
    pub segments: Vec<Segment<'c>>,
    /// The loops that have an iterator.
    pub loops: Vec<SourceLoop>,
    /// Operations that are to move above the SCoP, in order.
    pub hoisted: Vec<Op<'c>>,
    /// Operations that are to move below it, in order.
    pub sunk: Vec<Op<'c>>,
    pub forbidden: Vec<Forbidden>,
    /// Conditions from above that must be true, with the reason.
    pub assumed: Vec<(Value<'c>, String)>,
    /// The assertions that statements must check.
    pub assertions: HashSet<Op<'c>>,
}

pub(super) struct SourceLoop {
    pub units: Range<usize>,
    pub is_parallel: bool,
    pub lattice: Option<Lattice>,
}

pub(super) struct Array<'c> {
    /// The buffer, or the value that it carries from one statement to another.
    pub value: Value<'c>,
    pub rank: usize,
    pub element: Type<'c>,
    pub home: Home,
    /// The units that may write it, in order.
    pub writers: Vec<usize>,
}

pub(super) enum Home {
    /// The buffer from above.
    Host,
    /// The buffer from above, seen with more dimensions.
    Reshaped(Reshape),
    /// It is born in the SCoP, and each value that is read has been written in the same life.
    Local,
}

#[derive(Clone)]
pub(super) struct Access<'c> {
    pub op: Op<'c>,
    /// A position in [`Source::arrays`].
    pub array: usize,
    pub subscripts: Vec<Subscript<'c>>,
    /// A position in [`Source::segments`].
    pub segment: usize,
    pub writes: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Subscript<'c> {
    Affine(Affine),
    /// The statement computes it. All that is known is that it is below `size`.
    Data {
        expr: Expr,
        operands: Vec<Value<'c>>,
        size: Affine,
    },
    /// It has run-time strides. None is left once the SCoP has been read.
    Linearised(Linearised),
}

impl Subscript<'_> {
    pub fn as_affine(&self) -> Option<&Affine> {
        match self {
            Self::Affine(affine) => Some(affine),
            _ => None,
        }
    }
}

/// What a statement takes whole or not at all.
pub(super) struct Unit<'c> {
    pub op: Op<'c>,
    pub kind: Kind<'c>,
    /// The outermost branch on data that holds `op`, or else `op`.
    pub outer: Op<'c>,
    /// The values that it computes with, which leaves out affine subscripts.
    pub inputs: Vec<Value<'c>>,
    /// Positions in [`Source::accesses`].
    pub accesses: Range<usize>,
    /// The arrays that it may read.
    pub reads: Vec<usize>,
    /// The arrays that it may write.
    pub writes: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind<'c> {
    /// A load, a store, arithmetic, or control that is not affine with all that it holds.
    Whole,
    /// A load of the scalar that a store has just left.
    Forwarded(Value<'c>),
    /// One result of a branch on data, whose operations are units of their own.
    Chosen(Value<'c>),
    /// Writes what an affine branch yields to a scalar.
    Give(Value<'c>),
    /// Reads that scalar as the result of the branch.
    Take(Value<'c>),
}

impl<'c> Unit<'c> {
    pub fn results(&self) -> Vec<Value<'c>> {
        match self.kind {
            Kind::Whole | Kind::Forwarded(_) => self.op.results(),
            Kind::Chosen(result) | Kind::Take(result) => vec![result],
            Kind::Give(_) => Vec::new(),
        }
    }
}

/// Units that follow each other with no affine loop or branch between them.
pub(super) struct Segment<'c> {
    pub units: Range<usize>,
    /// The loops around it, outermost first, as positions in [`Source::loops`].
    pub loops: Vec<usize>,
    /// The variables of the loops around it, and their values.
    pub variables: Vec<(Value<'c>, Polynomial)>,
    /// The conjunction under which it runs.
    pub constraints: Vec<Condition>,
    pub samples: Samples,
    /// The local arrays that it allocates.
    pub births: Vec<usize>,
}

impl<'c> Source<'c> {
    /// The first unit after `reader` and before `end` that may overwrite what `reader` read.
    pub fn first_clobber(&self, reader: usize, end: usize) -> Option<usize> {
        let part = parts::accessed_by(self.units[reader].op);
        let is_beside = |&&writer: &&usize| {
            let written = parts::accessed_by(self.units[writer].op);
            part.zip(written).is_some_and(|(one, other)| one != other)
        };
        let next_writers = self.units[reader].reads.iter().filter_map(|&array| {
            let writers = &self.arrays[array].writers;
            let later = &writers[writers.partition_point(|&writer| writer <= reader)..];
            later.iter().find(|writer| !is_beside(writer))
        });
        next_writers.copied().filter(|&writer| writer < end).min()
    }

    /// `root` and the units from `first` on that it needs.
    pub fn slice(&self, root: usize, first: usize) -> BTreeSet<usize> {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(unit) = pending.pop() {
            if unit >= first && needed.insert(unit) {
                let inputs = self.units[unit].inputs.iter();
                pending.extend(inputs.filter_map(|input| self.definitions.get(input)));
            }
        }
        needed
    }

    pub fn asserts(&self, unit: usize) -> bool {
        let unit = &self.units[unit];
        matches!(unit.kind, Kind::Whole)
            && self
                .assertions
                .iter()
                .any(|&assertion| unit.op.contains(assertion))
    }

    pub fn accesses_of(&self, unit: usize) -> &[Access<'c>] {
        &self.accesses[self.units[unit].accesses.clone()]
    }

    /// Whether only one array shows the buffer behind `memref`. If not, what is written through
    /// one may be read through another, which the model does not know.
    pub fn is_sole_view(&self, memref: Value<'c>) -> bool {
        let roots = self.arrays.iter().map(|array| views::root(array.value));
        roots.filter(|&root| root == views::root(memref)).count() == 1
    }

    /// Adds a scalar that carries `value`.
    pub fn add_scalar(&mut self, value: Value<'c>) -> usize {
        self.arrays.push(Array {
            value,
            rank: 0,
            element: value.ty(),
            home: Home::Local,
            writers: Vec::new(),
        });
        self.arrays.len() - 1
    }
}

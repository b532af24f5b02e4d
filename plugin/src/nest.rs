//! Loops of the source and all that is inside them: their control as a tree, their integers as polynomials, and their
//! accesses as elements of arrays.
//!
//! What cannot be proved of values that do not change in the nest is assumed, and checked before each run.

mod accesses;
mod arrays;
mod control;
mod counters;
mod integers;
mod invariants;
mod locals;
mod recurrences;
mod reloads;
mod rows;
mod sequence;

pub use accesses::Access;
pub use arrays::{Array, Extent};
pub use control::{Node, Shape};
pub use counters::Range;
pub use integers::Symbol;
pub use rows::RowLoad;
pub use sequence::Sequence;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::llvm::{Block, Fact, Loops, Module, Value};
use crate::polynomial::Polynomial;

/// Why a loop stays on the host.
pub struct Refusal {
    pub at: Value,
    pub reason: String,
}

pub type Result<T> = std::result::Result<T, Refusal>;

pub fn refuse<T>(at: Value, reason: impl ToString) -> Result<T> {
    Err(Refusal {
        at,
        reason: reason.to_string(),
    })
}

pub struct Nest<'f> {
    pub module: Module,
    pub loops: &'f Loops,
    pub sequence: Sequence,
    /// The first of those loops.
    pub root: usize,
    /// Whether OpenMP's threads share that loop on the host.
    pub is_threaded: bool,
    pub shapes: BTreeMap<usize, Shape>,
    /// A `memset` or a `memcpy` has one too, under a number that no loop has.
    pub ranges: BTreeMap<usize, Range>,
    /// The other loops, each with the first value of its counter.
    pub whiles: BTreeMap<usize, Polynomial>,
    pub symbols: Vec<Symbol>,
    pub accesses: Vec<Access>,
    /// Local ones come last.
    pub arrays: Vec<Array>,
    pub rows: Vec<RowLoad>,
    /// The loads that are done once, before the nest. Nothing in it may write what they read.
    pub hoisted: Vec<Value>,
    /// These arguments are taken to be present.
    pub descriptors: Vec<Value>,
    /// Tests that are taken to have this outcome. Each can be computed if the earlier ones have theirs.
    pub guards: Vec<(Value, bool)>,
    /// These are taken not to be negative.
    pub assumptions: BTreeSet<Polynomial>,
    /// The loops that have an iteration whenever they are reached, though their bounds vary.
    pub never_empty: HashSet<usize>,
    blocks: HashSet<Block>,
    /// Tests that end the program, or throw, unless they have this outcome.
    checks: Vec<(Value, bool)>,
    /// The only successor of each block whose branch is decided.
    taken: HashMap<Block, Block>,
    /// The blocks that are then reached.
    live: HashSet<Block>,
    invariant: HashMap<Value, bool>,
    polynomials: HashMap<Value, Polynomial>,
    /// Ranges that integers must be shown to keep to, once all loops have their bounds.
    obligations: Vec<(Value, Polynomial, [i64; 2])>,
    /// The loops whose bounds are being found.
    counting: Vec<usize>,
}

impl<'f> Nest<'f> {
    pub fn read(
        module: Module,
        loops: &'f Loops,
        sequence: Sequence,
        is_threaded: bool,
    ) -> Result<(Self, Vec<Node>)> {
        let shapes = sequence
            .loops
            .iter()
            .flat_map(|&own| loops.within(own))
            .map(|number| Ok((number, Shape::of(loops, number)?)));
        let blocks = HashSet::from_iter(sequence.blocks.iter().copied());
        let mut nest = Self {
            module,
            loops,
            root: sequence.loops[0],
            is_threaded,
            shapes: shapes.collect::<Result<_>>()?,
            ranges: BTreeMap::new(),
            checks: Vec::new(),
            whiles: BTreeMap::new(),
            descriptors: Vec::new(),
            symbols: Vec::new(),
            accesses: Vec::new(),
            arrays: Vec::new(),
            rows: Vec::new(),
            hoisted: Vec::new(),
            guards: Vec::new(),
            assumptions: BTreeSet::new(),
            never_empty: HashSet::new(),
            taken: sequence
                .between
                .iter()
                .map(|own| (own[0], own[1]))
                .collect(),
            live: blocks.clone(),
            blocks,
            sequence,
            invariant: HashMap::new(),
            polynomials: HashMap::new(),
            obligations: Vec::new(),
            counting: Vec::new(),
        };
        nest.assume_that_loops_run();
        let body = nest.nodes()?;
        for number in nest.live_loops() {
            nest.count_or_test(number)?;
        }
        nest.require_guards_between()?;
        nest.assume_that_checks_pass()?;
        nest.find_accesses(&body)?;
        nest.find_arrays()?;
        Ok((nest, body))
    }

    pub fn defines(&self, value: Value) -> bool {
        value
            .block()
            .is_some_and(|block| self.blocks.contains(&block))
    }

    pub fn live_loops(&self) -> Vec<usize> {
        Vec::from_iter(
            self.shapes
                .keys()
                .copied()
                .filter(|&own| self.live.contains(&self.loops.header(own))),
        )
    }

    /// Of one loop, or else of it all.
    pub fn instructions(&self, number: Option<usize>) -> Vec<Value> {
        let blocks = number.map_or_else(
            || self.sequence.blocks.clone(),
            |number| self.loops.blocks(number).to_vec(),
        );
        blocks
            .into_iter()
            .filter(|block| self.live.contains(block))
            .flat_map(Block::instructions)
            .collect()
    }

    /// Those of the same instructions that are used after them.
    pub fn live_out(&self, number: Option<usize>) -> Vec<Value> {
        let is_after = |user: Value| {
            let is_live = user.block().is_some_and(|own| self.live.contains(&own));
            !self.defines(user)
                || is_live && number.is_some_and(|number| !self.loops.defines(number, user))
        };
        Vec::from_iter(
            self.instructions(number)
                .into_iter()
                .filter(|own| own.users().into_iter().any(is_after)),
        )
    }

    /// What the code after it needs. Another nest there sees through the arithmetic between its loops.
    pub fn results(&self) -> Vec<Value> {
        let (mut results, mut next) = (self.live_out(None), 0);
        while let Some(&value) = results.get(next) {
            let is_between = self
                .sequence
                .between
                .iter()
                .any(|own| value.block() == Some(own[0]));
            let operands = value
                .operands()
                .into_iter()
                .filter(|_| is_between && value.has(Fact::Pure) && !value.is("phi"));
            for operand in operands.filter(|&own| self.defines(own) && own.ty().width().is_some()) {
                results.extend((!results.contains(&operand)).then_some(operand));
            }
            next += 1;
        }
        results
    }

    /// How many of its arrays exist outside it.
    pub fn shared_arrays(&self) -> usize {
        self.arrays
            .iter()
            .filter(|own| !matches!(own.extent, Extent::Local(_)))
            .count()
    }

    /// Its sums and products of floats, or if there are none its comparisons.
    pub fn float_arithmetic(&self) -> Vec<Value> {
        let rounds = |own: &Value| {
            matches!(
                own.operation(),
                "fadd" | "fsub" | "fmul" | "llvm.fmuladd" | "llvm.fma"
            )
        };
        let compares = |own: &Value| {
            own.is("fcmp")
                || own.operation().starts_with("llvm.max")
                || own.operation().starts_with("llvm.min")
        };
        let (rounding, others): (Vec<_>, Vec<_>) =
            self.instructions(None).into_iter().partition(rounds);
        if rounding.is_empty() {
            others.into_iter().filter(compares).collect()
        } else {
            rounding
        }
    }

    pub fn is_sequence(&self) -> bool {
        self.sequence.loops.len() > 1
    }

    /// Whether the source lets all of those be reordered.
    pub fn may_reorder(&self) -> bool {
        // flang gives no flags to the products that it makes of a power.
        let is_square = |own: Value| own.is("fmul") && own.operand(0) == own.operand(1);
        let is_power = |own: &Value| {
            is_square(*own) || own.is("fmul") && own.operands().into_iter().any(is_square)
        };
        let (allowed, others): (Vec<_>, Vec<_>) = self
            .float_arithmetic()
            .into_iter()
            .partition(|own| own.has(Fact::Reassociates));
        !allowed.is_empty() && others.iter().all(is_power) || self.is_declared_reduction()
    }

    /// Whether the source says that the iterations of a loop are independent. That does not hold of a private array.
    pub fn is_parallel(&self, number: usize) -> bool {
        let is_private = |array: &Array| {
            array.is_written
                && !matches!(array.extent, Extent::Local(_))
                && matches!(
                    array.base.object().operation(),
                    "alloca" | "llvm.threadlocal.address"
                )
        };
        (self.loops.is_parallel(number) || self.is_threaded && number == self.root)
            && !self.arrays.iter().any(is_private)
    }

    /// Whether all the floats that it accumulates are those of a `reduction` clause.
    fn is_declared_reduction(&self) -> bool {
        let is_float = |own: &Value| own.ty().float_name().is_some();
        let carried = |number| {
            self.loops
                .header(number)
                .phis()
                .into_iter()
                .filter(is_float)
                .filter(|&own| self.access(own, false).is_none())
        };
        let is_own = |number: usize| {
            let (parent, entry) = (self.loops.parent(number), self.shapes[&number].entry);
            let goes_on = |phi: Value| {
                parent.is_some_and(|parent| {
                    carried(parent).any(|own| own == self.resolve(phi.coming_from(entry)))
                })
            };
            carried(number).all(goes_on)
                && !self
                    .instructions(Some(number))
                    .iter()
                    .any(|own| own.is("store"))
        };
        self.is_parallel(self.root)
            && carried(self.root).next().is_some()
            && self.live_loops().into_iter().skip(1).all(is_own)
    }
}

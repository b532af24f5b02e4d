//! A nest with vectors or atomic updates is modelled on a copy that has plain scalar operations instead.
//!
//! The host must still run the nest itself: the copy would be slower there, and its updates not atomic.

use super::reader::Reader;
use super::{FOREIGN_REGIONS, MAX_DEPTH, is_deeper_than};
use crate::affine_to_scf;
use crate::loops::{PARALLEL, counted_loops, is_counted_loop};
use crate::parts::{self, Kind};
use polyacc_dialects::prelude::*;

/// The operation of each of `arith`'s atomic kinds, by its number. `assign` has none.
const ATOMIC_KINDS: [&str; 16] = [
    "addf", "addi", "andi", "", "maximumf", "maxnumf", "maxsi", "maxui", "minimumf", "minnumf",
    "minsi", "minui", "mulf", "muli", "ori", "xori",
];

/// The nests of one function that have given way to copies.
pub(super) struct StandIns<'c>(Vec<StandIn<'c>>);

struct StandIn<'c> {
    copy: Op<'c>,
    /// It holds the nest, whose values from above are the arguments of its block. Then the nest uses nothing.
    shelf: Op<'c>,
    above: Vec<Value<'c>>,
}

fn is_atomic(op: Op) -> bool {
    matches!(op.name(), "memref.atomic_rmw" | "memref.generic_atomic_rmw")
}

impl<'c> StandIns<'c> {
    pub fn new(context: &'c Context, function: Op<'c>) -> Self {
        let (mut found, mut pending) = (Vec::new(), vec![function]);
        while let Some(op) = pending.pop() {
            let needs_one = |inner: Op| is_atomic(inner) || Kind::Vectors.occurs_in(inner);
            if FOREIGN_REGIONS.contains(&op.dialect()) || !op.walk().into_iter().any(needs_one) {
                continue;
            }
            match (is_counted_loop(op) && op.results().is_empty())
                .then(|| model_copy(context, op))
                .flatten()
            {
                Some(copy) => found.push(StandIn::new(context, function, op, copy)),
                None => pending.extend(op.blocks().into_iter().flat_map(Block::ops)),
            }
        }
        Self(found)
    }

    /// Puts each nest where its copy is now.
    pub fn restore(self) {
        for StandIn { copy, shelf, above } in self.0 {
            let block = shelf.body();
            block
                .arguments()
                .into_iter()
                .zip(above)
                .for_each(|(own, value)| own.replace_uses_with(value));
            block
                .ops()
                .into_iter()
                .for_each(|nest| nest.move_before(copy));
            copy.erase();
            shelf.erase();
        }
    }
}

impl<'c> StandIn<'c> {
    fn new(context: &'c Context, function: Op<'c>, nest: Op<'c>, copy: Op<'c>) -> Self {
        let shelf = Builder::after(context, function)
            .op("scf.execute_region")
            .regions(1)
            .build();
        let (block, mut above, mut arguments) =
            (shelf.append_block(0, &[]), Vec::new(), ValueMap::default());
        for user in nest.walk() {
            for value in user.operands() {
                if !value.is_defined_in(nest) && arguments.get(value).is_none() {
                    arguments.insert(value, block.add_argument(value.ty(), nest.location()));
                    above.push(value);
                }
            }
            user.set_operands(&arguments.lookup_all(&user.operands()));
        }
        nest.move_to_end(block);
        Self { copy, shelf, above }
    }
}

/// A copy before `nest`, if a SCoP can hold that.
fn model_copy<'c>(context: &'c Context, nest: Op<'c>) -> Option<Op<'c>> {
    let b = Builder::before(context, nest);
    // All that is built goes between this and the nest.
    let start = b.const_index(0).defining_op()?;
    let mut copy = b.duplicate(nest);
    parts::split(context, copy, Kind::Vectors);
    for atomic in Vec::from_iter(copy.walk().into_iter().filter(|&op| is_atomic(op))) {
        // The source's word that iterations are independent relied on it.
        let mut inner = update(Builder::before(context, atomic), atomic);
        while inner != copy
            && let Some(outer) = inner.parent()
        {
            inner = sequential(Builder::before(context, outer), outer);
            copy = if outer == copy { inner } else { copy };
        }
    }
    let mut reader = Reader::default();
    if !is_deeper_than(copy, MAX_DEPTH) && reader.top_level(copy).is_ok() && reader.finish().is_ok()
    {
        start.erase();
        return Some(copy);
    }
    let built = Vec::from_iter(std::iter::successors(Some(start), |op| {
        op.next().filter(|&op| op != nest)
    }));
    built.into_iter().rev().for_each(Op::erase);
    None
}

/// Replaces an atomic update by a load and a store, and returns the store.
fn update<'c>(b: Builder<'c>, atomic: Op<'c>) -> Op<'c> {
    let mut operands = atomic.operands();
    let term = atomic.is("memref.atomic_rmw").then(|| operands.remove(0));
    let old = b.memref_load(operands[0], &operands[1..]);
    let new = match term.zip(atomic.integer("kind")) {
        Some((term, kind)) => match ATOMIC_KINDS[kind as usize] {
            "" => term,
            name => b.binary(&format!("arith.{name}"), old, term),
        },
        None => {
            atomic.body().argument(0).replace_uses_with(old);
            let mut ops = atomic.body().ops();
            let end = ops.pop().expect("the verifier requires a terminator");
            ops.into_iter().for_each(|op| b.insert(op));
            end.operand(0)
        }
    };
    let store = b
        .op("memref.store")
        .operands(&[new])
        .operands(&operands)
        .build();
    atomic.replace_with(&[old]);
    store
}

/// `op`, or if it is a parallel loop, the sequential ones that replace it.
fn sequential<'c>(b: Builder<'c>, op: Op<'c>) -> Op<'c> {
    op.remove_attr(PARALLEL);
    let is_parallel =
        is_counted_loop(op) && !op.name().ends_with(".for") && op.results().is_empty();
    let Some(mut loops) = is_parallel
        .then(|| counted_loops(op))
        .flatten()
        .filter(|loops| !loops.is_empty())
    else {
        return op;
    };
    loops.iter_mut().for_each(|each| each.is_parallel = false);
    let mut variables = ValueMap::default();
    let inside = affine_to_scf::open_nest(b, &loops, &mut variables);
    loops.iter().for_each(|each| {
        each.variable
            .replace_uses_with(variables.lookup(each.variable))
    });
    let mut ops = op.body().ops();
    ops.pop();
    ops.into_iter().for_each(|inner| inside.insert(inner));
    op.erase();
    let innermost = inside.block().parent().expect("it is a loop's");
    innermost
        .ancestor_in(b.block())
        .expect("it was built there")
}

//! Values that loops carry move to rank-0 buffers, where dependence analysis sees them.

use super::cell::{Cell, Cells};
use super::reduction::Reduction;
use crate::affine_to_scf;
use crate::loops::{Loop, PARALLEL, counted_loops, initial_values};
use crate::operations::map_operands;
use crate::views::Number;
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

pub(super) fn move_to_cells<'c>(context: &'c Context, function: Op<'c>) {
    let mut cells = Cells::new(context);
    let mut carriers = function.walk();
    carriers.retain(|&op| carries_scalars(op));
    // Outermost first, so that an inner loop finds the cell of the loop around it.
    for op in carriers {
        let (b, Some(loops)) = (Builder::before(context, op), counted_loops(op)) else {
            continue;
        };
        match op.name() {
            "affine.parallel" => raise_affine_parallel(b, op, &loops, &mut cells),
            "scf.parallel" => raise_scf_parallel(b, op, &loops, &mut cells),
            _ => raise_for(b, op, &loops, &mut cells),
        }
    }
}

fn carries_scalars(op: Op) -> bool {
    let is_scalar = |ty: Type| ty.is_integer() || ty.is_index() || ty.is_float();
    let has_cell = |ty: Type| is_scalar(ty) || crate::parts::bits(ty).is_some();
    let results = op.results();
    let fits = match op.name() {
        "affine.for" | "scf.for" => (0..results.len())
            .all(|position| has_cell(results[position].ty()) || is_idle(op, position)),
        "affine.parallel" => results.iter().all(|result| is_scalar(result.ty())),
        "scf.parallel" => results.iter().all(|result| has_cell(result.ty())),
        _ => false,
    };
    fits && !results.is_empty() && !gives_a_nested_symbol(op)
}

/// Whether nothing uses what a sequential loop carries at `position`.
fn is_idle(op: Op, position: usize) -> bool {
    !op.result(position).is_used() && !op.body().argument(position + 1).is_used()
}

/// Whether an affine map takes what `op` computes as a symbol, below the top of the function.
/// That is valid for the result of a pure operation, and would not be for a load.
pub(super) fn gives_a_nested_symbol(op: Op) -> bool {
    let (mut pending, mut seen) = (vec![op], HashSet::new());
    while let Some(op) = pending.pop() {
        if !seen.insert(op)
            || op.parent().is_some_and(|parent| parent.is("func.func"))
            || !op.is_pure()
        {
            continue;
        }
        for result in op.results() {
            for user in result.users() {
                if user.block().and_then(Block::terminator) == Some(user) {
                    pending.extend(user.parent());
                } else if map_operands(user).contains(&result) {
                    return true;
                } else {
                    pending.push(user);
                }
            }
        }
    }
    false
}

fn raise_for<'c>(b: Builder<'c>, op: Op<'c>, loops: &[Loop<'c>], cells: &mut Cells<'c>) {
    let (mut carried, mut needless_loads) = (Vec::new(), Vec::new());
    for (position, initial) in initial_values(op).into_iter().enumerate() {
        let result = op.result(position);
        if is_idle(op, position) {
            continue;
        } else if let Some((cell, load, store)) = cells.passed_through(initial, result) {
            store.erase();
            needless_loads.push(load);
            carried.push((position, cell));
        } else {
            let cell = cells.allocate(op, result.ty());
            cell.name_after(b, op.body().argument(position + 1));
            cell.store(b, initial);
            carried.push((position, cell));
        }
    }

    let body = build_nest(b, op, loops);
    for &(position, cell) in &carried {
        let argument = op.body().argument(position + 1);
        argument.replace_uses_with(cell.load(body));
    }
    let next = move_body(op.body(), body);
    for &(position, cell) in &carried {
        cell.store(body, next[position]);
    }

    replace_by_loads(b, op, carried);
    needless_loads.into_iter().for_each(Op::erase);
}

fn raise_affine_parallel<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    loops: &[Loop<'c>],
    cells: &mut Cells<'c>,
) {
    let Some(reductions) = Reduction::all_of(b, op) else {
        return;
    };
    let identities = reductions.iter().map(|each| b.constant(each.identity));
    let totals = start_totals(b, op, identities, cells);
    let body = build_nest(b, op, loops);
    let terms = move_body(op.body(), body);
    for ((reduction, total), term) in reductions.iter().zip(&totals).zip(terms) {
        let combined = body.binary(reduction.operation, total.load(body), term);
        total.store(body, combined);
    }
    replace_by_loads(b, op, totals.into_iter().enumerate());
}

fn raise_scf_parallel<'c>(b: Builder<'c>, op: Op<'c>, loops: &[Loop<'c>], cells: &mut Cells<'c>) {
    let combiners = op.body().terminator().map(Op::blocks).unwrap_or_default();
    let totals = start_totals(b, op, initial_values(op), cells);
    let body = build_nest(b, op, loops);
    let terms = move_body(op.body(), body);
    for ((combiner, total), term) in combiners.into_iter().zip(&totals).zip(terms) {
        combiner.argument(0).replace_uses_with(total.load(body));
        combiner.argument(1).replace_uses_with(term);
        total.store(body, move_body(combiner, body)[0]);
    }
    replace_by_loads(b, op, totals.into_iter().enumerate());
}

fn start_totals<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    initial: impl IntoIterator<Item = Value<'c>>,
    cells: &mut Cells<'c>,
) -> Vec<Cell<'c>> {
    let start = |initial: Value<'c>| {
        let total = cells.allocate(op, initial.ty());
        total.store(b, initial);
        total
    };
    initial.into_iter().map(start).collect()
}

/// Builds sequential loops in the dialect of `op`, which take over the variables of its `loops`.
/// Returns a builder in the innermost.
fn build_nest<'c>(b: Builder<'c>, op: Op<'c>, loops: &[Loop<'c>]) -> Builder<'c> {
    let mut variables = ValueMap::default();
    let body = match op.dialect() {
        "scf" => affine_to_scf::open_nest(b, loops, &mut variables),
        _ => (loops.iter()).fold(b, |b, each| open_affine_for(b, each, &mut variables)),
    };
    for each in loops {
        let variable = variables.lookup(each.variable);
        each.variable.replace_uses_with(variable);
    }
    if let Some(innermost) = body.block().parent().filter(|_| !loops.is_empty()) {
        for (name, value) in op.discardable_attrs() {
            innermost.set_attr(name, value);
        }
    }
    body
}

fn open_affine_for<'c>(
    b: Builder<'c>,
    each: &Loop<'c>,
    variables: &mut ValueMap<'c>,
) -> Builder<'c> {
    let Number::Constant(step) = each.step else {
        unreachable!("the step of an affine loop is an attribute");
    };
    let op = (b.op("affine.for"))
        .segments(&[&each.lower.operands, &each.upper.operands, &[]])
        .attr("lowerBoundMap", each.lower.map.to_attr(b.context()))
        .attr("upperBoundMap", each.upper.map.to_attr(b.context()))
        .attr("step", b.int_attr(b.index_type(), step))
        .flag(PARALLEL, each.is_parallel)
        .regions(1)
        .build();
    let body = op.append_block(0, &[b.index_type()]);
    variables.insert(each.variable, body.argument(0));
    Builder::before(b.context(), b.in_block(body).op("affine.yield").build())
}

/// Moves all of `block` but its terminator to `b`, and returns what that yields.
pub(super) fn move_body<'c>(block: Block<'c>, b: Builder<'c>) -> Vec<Value<'c>> {
    let mut ops = block.ops();
    let yielded = ops.pop().map(Op::operands).unwrap_or_default();
    ops.into_iter().for_each(|op| b.insert(op));
    yielded
}

/// Erases `op`, whose results at these positions are now in cells.
fn replace_by_loads<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    cells: impl IntoIterator<Item = (usize, Cell<'c>)>,
) {
    for (position, cell) in cells {
        if op.result(position).is_used() {
            op.result(position).replace_uses_with(cell.load(b));
        }
    }
    op.erase();
}

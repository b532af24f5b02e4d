//! `polyacc-raise`: values that affine loops and conditions carry move to rank-0 buffers.
//!
//! Afterwards data flows between iterations through memory alone, where dependence analysis sees it.

mod cell;
mod reduction;

use crate::loops::{AffineLoop, affine_loops};
use crate::{Options, functions};
use cell::{Cell, Cells};
use polyacc_dialects::prelude::*;
use reduction::Reduction;
use std::collections::HashSet;

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    for function in functions::selected(module, options)? {
        let mut cells = Cells::new(context);
        let mut carriers = function.walk();
        carriers.retain(|&op| carries_scalars(op));
        // Outermost first, so that an inner loop finds the cell of the loop around it.
        for op in carriers {
            match op.name() {
                "affine.for" => raise_for(context, op, &mut cells),
                "affine.parallel" => raise_parallel(context, op, &mut cells),
                _ => raise_if(context, op, &mut cells),
            }
        }
    }
    Ok(())
}

fn carries_scalars(op: Op) -> bool {
    let results = op.results();
    let is_scalar = |ty: Type| ty.is_integer() || ty.is_index() || ty.is_float();
    matches!(op.name(), "affine.for" | "affine.parallel" | "affine.if")
        && !results.is_empty()
        && results.iter().all(|result| is_scalar(result.ty()))
        && !gives_a_nested_symbol(op)
}

/// Whether an affine map takes what `op` computes as a symbol, below the top of the function.
/// That is valid for the result of a pure operation, and would not be for a load.
fn gives_a_nested_symbol(op: Op) -> bool {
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

fn map_operands(op: Op<'_>) -> Vec<Value<'_>> {
    match op.name() {
        "affine.for" => op.operand_segments()[..2].concat(),
        "affine.store" => op.operands().split_off(1),
        _ if op.dialect() == "affine" => op.operands(),
        _ => Vec::new(),
    }
}

fn raise_for<'c>(context: &'c Context, op: Op<'c>, cells: &mut Cells<'c>) {
    let Some(loops) = affine_loops(op) else {
        return;
    };
    let b = Builder::before(context, op);
    let initial = op.operand_segments().pop().unwrap_or_default();
    let (mut carried, mut needless_loads) = (Vec::new(), Vec::new());
    for (initial, result) in initial.into_iter().zip(op.results()) {
        if let Some((cell, load, store)) = cells.passed_through(initial, result) {
            store.erase();
            needless_loads.push(load);
            carried.push(cell);
        } else {
            let cell = cells.allocate(op, result.ty());
            cell.store(b, initial);
            carried.push(cell);
        }
    }

    let body = build_nest(b, &loops);
    copy_discardable_attrs(op, body);
    for (cell, argument) in carried.iter().zip(&op.body().arguments()[1..]) {
        argument.replace_uses_with(cell.load(body));
    }
    for (cell, next) in carried.iter().zip(move_body(op.body(), body)) {
        cell.store(body, next);
    }

    replace_by_loads(b, op, &carried);
    needless_loads.into_iter().for_each(Op::erase);
}

fn raise_parallel<'c>(context: &'c Context, op: Op<'c>, cells: &mut Cells<'c>) {
    let b = Builder::before(context, op);
    let (Some(loops), Some(reductions)) = (affine_loops(op), Reduction::all_of(b, op)) else {
        return;
    };
    let mut totals = Vec::new();
    for (reduction, result) in reductions.iter().zip(op.results()) {
        let total = cells.allocate(op, result.ty());
        total.store(b, b.constant(reduction.identity));
        totals.push(total);
    }

    let body = build_nest(b, &loops);
    let terms = move_body(op.body(), body);
    for ((reduction, total), term) in reductions.iter().zip(&totals).zip(terms) {
        total.store(
            body,
            body.binary(reduction.operation, total.load(body), term),
        );
    }
    replace_by_loads(b, op, &totals);
}

fn raise_if<'c>(context: &'c Context, op: Op<'c>, cells: &mut Cells<'c>) {
    let Some(condition) = op.attr("condition") else {
        return;
    };
    let b = Builder::before(context, op);
    let chosen = Vec::from_iter(
        op.results()
            .iter()
            .map(|result| cells.allocate(op, result.ty())),
    );
    let raised = b.op("affine.if").attr("condition", condition);
    let raised = raised.operands(&op.operands()).regions(2).build();
    for (region, branch) in op.blocks().into_iter().enumerate() {
        let body = open_body(b, raised.append_block(region, &[]));
        copy_discardable_attrs(op, body);
        for (cell, value) in chosen.iter().zip(move_body(branch, body)) {
            cell.store(body, value);
        }
    }
    replace_by_loads(b, op, &chosen);
}

/// Builds `affine.for`s that take over the variables of `loops`. Returns a builder in the innermost.
fn build_nest<'c>(b: Builder<'c>, loops: &[AffineLoop<'c>]) -> Builder<'c> {
    loops.iter().fold(b, |b, each| {
        let op = (b.op("affine.for"))
            .segments(&[&each.lower.operands, &each.upper.operands, &[]])
            .attr("lowerBoundMap", each.lower.map.to_attr(b.context()))
            .attr("upperBoundMap", each.upper.map.to_attr(b.context()))
            .attr("step", b.int_attr(b.index_type(), each.step))
            .regions(1)
            .build();
        let body = op.append_block(0, &[b.index_type()]);
        each.variable.replace_uses_with(body.argument(0));
        open_body(b, body)
    })
}

/// Ends `block` with an `affine.yield`, and returns a builder before that.
fn open_body<'c>(b: Builder<'c>, block: Block<'c>) -> Builder<'c> {
    Builder::before(b.context(), b.in_block(block).op("affine.yield").build())
}

/// Moves all of `block` but its terminator to `b`, and returns what that yields.
fn move_body<'c>(block: Block<'c>, b: Builder<'c>) -> Vec<Value<'c>> {
    let mut ops = block.ops();
    let yielded = ops.pop().map(Op::operands).unwrap_or_default();
    ops.into_iter().for_each(|op| b.insert(op));
    yielded
}

fn copy_discardable_attrs<'c>(from: Op<'c>, body: Builder<'c>) {
    for (name, value) in from.discardable_attrs() {
        if let Some(to) = body.block().parent() {
            to.set_attr(name, value);
        }
    }
}

/// Erases `op`, whose results are now in `cells`.
fn replace_by_loads<'c>(b: Builder<'c>, op: Op<'c>, cells: &[Cell<'c>]) {
    for (result, cell) in op.results().into_iter().zip(cells) {
        if result.is_used() {
            result.replace_uses_with(cell.load(b));
        }
    }
    op.erase();
}

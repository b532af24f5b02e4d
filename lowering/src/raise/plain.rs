//! Operations that are short for plain loops and `arith`.

use super::carried::{gives_a_nested_symbol, move_body};
use crate::loops::{holds_loop, is_loop};
use crate::operations::is_scalar;
use crate::parts::Kind;
use crate::views::{self, Number, Size};
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;

/// The operations of `index` that `arith` has under another name.
const INDEX_OPERATIONS: &[(&str, &str)] = &[
    ("index.add", "arith.addi"),
    ("index.and", "arith.andi"),
    ("index.casts", "arith.index_cast"),
    ("index.castu", "arith.index_castui"),
    ("index.ceildivs", "arith.ceildivsi"),
    ("index.ceildivu", "arith.ceildivui"),
    ("index.divs", "arith.divsi"),
    ("index.divu", "arith.divui"),
    ("index.floordivs", "arith.floordivsi"),
    ("index.maxs", "arith.maxsi"),
    ("index.maxu", "arith.maxui"),
    ("index.mins", "arith.minsi"),
    ("index.minu", "arith.minui"),
    ("index.mul", "arith.muli"),
    ("index.or", "arith.ori"),
    ("index.rems", "arith.remsi"),
    ("index.remu", "arith.remui"),
    ("index.shl", "arith.shli"),
    ("index.shrs", "arith.shrsi"),
    ("index.shru", "arith.shrui"),
    ("index.sub", "arith.subi"),
    ("index.xor", "arith.xori"),
];

pub(super) fn simplify<'c>(context: &'c Context, function: Op<'c>) -> Result<(), Failed> {
    if !holds_loop(function) {
        return Ok(());
    }
    let holds = |wanted: fn(Op) -> bool| function.walk().into_iter().any(wanted);
    if holds(|op| op.dialect() == "linalg" && is_loop(op)) {
        function.run_pipeline("convert-linalg-to-loops")?;
    }
    if holds(|op| {
        matches!(
            op.name(),
            "affine.linearize_index" | "affine.delinearize_index"
        )
    }) {
        function.run_pipeline("affine-expand-index-ops-as-affine")?;
    }
    for op in function.walk().into_iter().skip(1).rev() {
        let b = Builder::before(context, op);
        let replacement = match op.name() {
            "memref.copy" => copy_in_loops(b, op),
            "scf.execute_region" => splice(b, op),
            _ if op.dialect() == "index" => in_arith(b, op).map(|value| vec![value]),
            _ => None,
        };
        if let Some(values) = replacement {
            op.replace_with(&values);
        }
    }
    for op in function.find_all("memref.dim") {
        if let Some(size) = size_of_view(Builder::before(context, op), op) {
            op.replace_with(&[size]);
        }
    }
    Ok(())
}

fn in_arith<'c>(b: Builder<'c>, op: Op<'c>) -> Option<Value<'c>> {
    let mut values = op.operands().into_iter().chain(op.results());
    if !values.all(|value| is_scalar(value.ty())) {
        return None;
    }
    match op.name() {
        "index.constant" | "index.bool.constant" => Some(b.constant(op.attr("value")?)),
        "index.cmp" => {
            let is_named = |predicate: &Compare| {
                let name = format!("{predicate:?}").to_lowercase();
                op.attr("pred") == Some(b.parse_attr(&format!("#index<cmp_predicate {name}>")))
            };
            let predicate = Compare::ALL.into_iter().find(is_named)?;
            Some(b.cmpi(predicate, op.operand(0), op.operand(1)))
        }
        name => {
            let &(_, name) = INDEX_OPERATIONS.iter().find(|(own, _)| *own == name)?;
            let (operands, ty) = (op.operands(), op.result(0).ty());
            Some(b.op(name).operands(&operands).value(ty))
        }
    }
}

fn splice<'c>(b: Builder<'c>, region: Op<'c>) -> Option<Vec<Value<'c>>> {
    let [block] = region.blocks()[..] else {
        return None;
    };
    let yields = block.terminator()?.is("scf.yield");
    yields.then(|| move_body(block, b))
}

/// A size in a loop that need not be asked of a view, which exists only on the host.
fn size_of_view<'c>(b: Builder<'c>, query: Op<'c>) -> Option<Value<'c>> {
    let outermost = query.ancestors().filter(|&op| is_loop(op)).last()?;
    if !query.operand(0).is_defined_in(outermost) {
        return None;
    }
    match views::queried_size(query)? {
        // Where `affine` takes it for a symbol, only a constant surely is one too.
        Size::Given(Number::Value(_)) if gives_a_nested_symbol(query) => None,
        Size::Asked(memref, _) if memref == query.operand(0) => None,
        size => Some(size_value(b, size)),
    }
}

fn size_value<'c>(b: Builder<'c>, size: Size<'c>) -> Value<'c> {
    match size {
        Size::Given(number) => number.to_value(b, b.index_type()),
        Size::Asked(memref, dimension) => b.memref_dim(memref, dimension),
    }
}

/// Spells out a copy that is in a loop or beside one, so that it does not part a SCoP.
fn copy_in_loops<'c>(b: Builder<'c>, copy: Op<'c>) -> Option<Vec<Value<'c>>> {
    let (from, to) = (copy.operand(0), copy.operand(1));
    let rank = shape(from.ty())?.len();
    let is_near_a_loop =
        copy.ancestors().any(is_loop) || copy.block()?.ops().into_iter().any(is_loop);
    let element = MemRefType::try_from(from.ty()).ok()?.element();
    let fits = is_near_a_loop
        && shape(to.ty()).is_some()
        && (is_scalar(element) || Kind::of(element) == Some(Kind::Numbers))
        && !may_overlap(from, to);
    if !fits {
        return None;
    }
    let (zero, one) = (b.const_index(0), b.const_index(1));
    let sizes = (0..rank).map(|dimension| size_value(b, views::size(from, dimension)));
    let (mut inside, mut subscripts) = (b, Vec::new());
    for size in Vec::from_iter(sizes) {
        let (op, body) = inside.open_for(zero, size, one, &[]);
        subscripts.push(op.body().argument(0));
        inside = Builder::before(b.context(), body.op("scf.yield").build());
    }
    inside.memref_store(inside.memref_load(from, &subscripts), to, &subscripts);
    Some(Vec::new())
}

/// What a copy does to two parts of one buffer is the C library's to say.
fn may_overlap<'c>(one: Value<'c>, other: Value<'c>) -> bool {
    views::root(one) == views::root(other)
}

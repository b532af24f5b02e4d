//! Makes results of what a function leaves in globals or prints, so that it is compared too.

use melior::ir::r#type::FunctionType;
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;

use crate::error::Result;
use crate::signature::scalar;
use crate::unit::Unit;

/// Appends to the results of `entry` a copy of each array that it prints outside any loop or
/// branch, and then of each global that may be written. Scalars that are printed are left out,
/// since they are often times.
pub(super) fn return_them(unit: &Unit, entry: &str) -> Result<()> {
    let function = unit.function(entry)?.op;
    let ops = unit.op().walk();
    let is_named = |op: &Op, attribute, name| op.symbol(attribute) == Some(vec![name]);
    // Its callers would need the new type too.
    if ops
        .iter()
        .any(|op| is_named(op, "callee", entry) || is_named(op, "value", entry))
    {
        return Ok(());
    }
    let Some(end) = function
        .body()
        .terminator()
        .filter(|op| op.is("func.return"))
    else {
        return Ok(());
    };

    let mut results = end.operands();
    for op in function.body().ops() {
        results
            .extend(printed(op).and_then(|array| copy(Builder::before(unit.context(), op), array)));
    }
    let b = Builder::before(unit.context(), end);
    for global in ops
        .iter()
        .filter(|op| op.is("memref.global") && !op.has_attr("constant"))
    {
        if let (Some(name), Some(r#type)) = (global.string("sym_name"), global.type_attr("type"))
            && ops.iter().any(|op| is_named(op, "name", name))
        {
            let array = b
                .op("memref.get_global")
                .attr("name", b.symbol_attr(name, &[]));
            results.extend(copy(b, array.value(r#type)));
        }
    }
    end.set_operands(&results);
    let types = |values: Vec<_>| Vec::from_iter(values.into_iter().map(Value::ty));
    let r#type = FunctionType::new(
        unit.context(),
        &types(function.body().arguments()),
        &types(results),
    );
    function.set_attr("function_type", b.type_attr(r#type.into()));
    function.remove_attr("res_attrs");
    Ok(())
}

/// The array that `op` hands to a printer of the runner utilities.
fn printed(op: Op<'_>) -> Option<Value<'_>> {
    let callee = op.symbol("callee").filter(|_| op.is("func.call"))?;
    let array = *op
        .operands()
        .first()
        .filter(|_| callee[0].starts_with("printMemref"))?;
    let cast = array.defining_op().filter(|op| op.is("memref.cast"));
    Some(cast.map_or(array, |cast| cast.operand(0)))
}

/// A dense copy of a ranked memref of scalars.
fn copy<'c>(b: Builder<'c>, array: Value<'c>) -> Option<Value<'c>> {
    let element = MemRefType::try_from(array.ty()).ok()?.element();
    scalar(element)?;
    let sizes = shape(array.ty())?;
    let dynamic = (0..sizes.len()).filter(|&dimension| sizes[dimension].is_none());
    let dynamic = Vec::from_iter(dynamic.map(|dimension| b.memref_dim(array, dimension)));
    let sizes = Vec::from_iter(
        sizes
            .iter()
            .map(|size| size.unwrap_or(crate::signature::DYNAMIC)),
    );
    let r#type = MemRefType::new(element, &sizes, None, None);
    let copy = b
        .op("memref.alloc")
        .segments(&[&dynamic, &[]])
        .value(r#type.into());
    // A copy between ranked memrefs could become a kernel, and pass for one of the function's.
    let unranked = |array: Value<'c>| {
        let space = MemRefType::try_from(array.ty())
            .ok()
            .and_then(|r#type| r#type.memory_space());
        let space = space.map_or(String::new(), |space| format!(", {space}"));
        let r#type = b.parse_type(&format!("memref<*x{element}{space}>"));
        b.op("memref.cast").operands(&[array]).value(r#type)
    };
    b.op("memref.copy")
        .operands(&[array, copy].map(unranked))
        .build();
    Some(copy)
}

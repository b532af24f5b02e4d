//! From tensors to buffers, by upstream's passes.

use super::deallocation::Source;
use super::{defined_types, indexing};
use crate::device_entry::is_public;
use crate::import::cuts;
use crate::obstacles::Stuck;
use crate::operations::is_scalar;
use crate::views;
use melior::ir::Module;
use melior::ir::attribute::BoolAttribute;
use polyacc_dialects::ir::{element_type, result_types, shape};
use polyacc_dialects::prelude::*;

/// Upstream's own pipeline for TOSA, without the validation against a target's profile, and with its
/// control flow lowered before `tosa-to-linalg` can refuse that.
const TOSA_TO_LINALG: &str = "tosa-to-mlprogram,func.func(\
    tosa-optional-decompositions,canonicalize,tosa-infer-shapes,tosa-to-scf,tosa-make-broadcastable,\
    tosa-to-linalg-named,canonicalize,tosa-layerwise-constant-fold,tosa-make-broadcastable,\
    tosa-to-linalg,tosa-to-arith{include-apply-rescale},tosa-to-tensor)";

/// An operation that cannot be bufferized is let through, so that the error can name it.
const BUFFERIZE: &str = "convert-elementwise-to-linalg,one-shot-bufferize{\
    bufferize-function-boundaries allow-return-allocs-from-loops allow-unknown-ops \
    function-boundary-type-conversion=identity-layout-map \
    unknown-type-conversion=identity-layout-map},canonicalize,cse,canonicalize";

/// The operations that are no single loop nest, and the script that takes them apart. Upstream has
/// no pass for this.
const COMPOSITES: [&str; 6] = [
    "linalg.softmax",
    "linalg.pack",
    "linalg.unpack",
    "linalg.winograd_filter_transform",
    "linalg.winograd_input_transform",
    "linalg.winograd_output_transform",
];
const DECOMPOSE: &str = r#"
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %softmax = transform.structured.match ops{["linalg.softmax"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.structured.decompose_interface %softmax : (!transform.any_op) -> !transform.any_op
    %pack = transform.structured.match ops{["linalg.pack"]} in %root
        : (!transform.any_op) -> !transform.op<"linalg.pack">
    transform.structured.lower_pack %pack : (!transform.op<"linalg.pack">)
        -> (!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">,
            !transform.op<"linalg.transpose">)
    %unpack = transform.structured.match ops{["linalg.unpack"]} in %root
        : (!transform.any_op) -> !transform.op<"linalg.unpack">
    transform.structured.lower_unpack %unpack : (!transform.op<"linalg.unpack">)
        -> (!transform.op<"tensor.empty">, !transform.op<"linalg.transpose">,
            !transform.op<"tensor.collapse_shape">, !transform.op<"tensor.extract_slice">)
    %winograd = transform.structured.match ops{["linalg.winograd_filter_transform",
        "linalg.winograd_input_transform", "linalg.winograd_output_transform"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.structured.decompose_winograd_op %winograd : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}"#;

const WRITABLE: &str = "bufferization.writable";

pub(super) fn has_tensors(op: Op) -> bool {
    let mut types = defined_types(op).chain(result_types(op));
    op.is("ml_program.global") || types.any(|ty| ty.is_tensor())
}

/// With `cuts`, long functions are made ready for those.
pub(super) fn bufferize<'c>(
    context: &'c Context,
    module: Op<'c>,
    cuts: bool,
) -> Result<(), Stuck<'c>> {
    // Bufferization would drop the encoding, and so expect a dense array from the caller.
    let is_sparse = |ty: Type| ty.is_tensor() && ty.to_string().contains("#sparse_tensor.");
    if let Some(op) = module
        .walk()
        .into_iter()
        .find(|&op| defined_types(op).any(is_sparse))
    {
        return Err(Stuck::At(op, "it uses a sparse tensor".into()));
    }
    if module.walk().iter().any(|op| op.dialect() == "tosa") {
        collapse_conditions(context, module);
        module.run_pipeline(TOSA_TO_LINALG)?;
    }
    for cast in module.find_all("tensor.bitcast") {
        // Upstream cannot bufferize it. Its other bitcast does not take integers with a sign.
        let (from, to) = (cast.operand(0), cast.result(0).ty());
        if [from.ty(), to]
            .into_iter()
            .all(|ty| element_type(ty).is_some_and(|own| own.is_float() || is_scalar(own)))
        {
            cast.replace_with(&[Builder::before(context, cast)
                .op("arith.bitcast")
                .operands(&[from])
                .value(to)]);
        }
    }
    for load in module.find_all("ml_program.global_load_const") {
        // Upstream bufferizes only the load of a global that may change.
        let plain = Builder::before(context, load).op("ml_program.global_load");
        let global = load.attr("global").expect("the verifier requires it");
        load.replace_with(&[plain.attr("global", global).value(load.result(0).ty())]);
    }
    indexing::expand(context, module);
    decompose(context, module)?;
    let mut functions = module.find_all("func.func");
    functions.retain(|function| function.walk().into_iter().any(has_tensors));
    for &function in &functions {
        structure(context, function)?;
        if cuts && cuts::mark_if_long(context, function) {
            separate_outputs(context, function);
        }
    }
    let protected = protect_arguments(context, &functions);
    let source = Source::mark(context, &functions);
    module.run_pipeline(BUFFERIZE)?;

    // The casts to and from tensors are only symptoms.
    let uses_tensors =
        |op: &Op| has_tensors(*op) || op.operands().iter().any(|value| value.ty().is_tensor());
    let left = module.walk().into_iter().filter(uses_tensors);
    if let Some(op) = left.min_by_key(|op| op.dialect() == "bufferization") {
        let reason = format!("MLIR cannot bufferize the tensors of `{}`", op.name());
        return Err(Stuck::At(op, reason));
    }
    // Bufferization changes functions in place, and drops its own mark. Headers go by this one.
    for (function, position) in protected {
        function.set_argument_attr(position, "llvm.readonly", Attribute::unit(context));
    }
    Ok(source.deallocate(module)?)
}

/// TOSA lets a condition have dimensions of size 1, which upstream's lowering does not expect.
fn collapse_conditions<'c>(context: &'c Context, module: Op<'c>) {
    let tests = module
        .find_all("tosa.while_loop")
        .into_iter()
        .filter_map(|op| op.body().terminator());
    for op in tests.chain(module.find_all("tosa.cond_if")) {
        let (b, mut operands) = (Builder::before(context, op), op.operands());
        if shape(operands[0].ty())
            .is_some_and(|sizes| !sizes.is_empty() && sizes.iter().all(|&size| size == Some(1)))
        {
            let collapse = b
                .op("tensor.collapse_shape")
                .attr("reassociation", b.array_attr(&[]));
            operands[0] = collapse
                .operands(&operands[..1])
                .value(b.parse_type("tensor<i1>"));
            op.set_operands(&operands);
        }
    }
}

fn decompose<'c>(context: &'c Context, module: Op<'c>) -> Result<(), Stuck<'c>> {
    let mut composites = module.walk();
    composites.retain(|op| COMPOSITES.contains(&op.name()));
    if composites.is_empty() {
        return Ok(());
    }
    if let Some(&op) = composites.iter().find(|op| op.results().is_empty()) {
        return Err(Stuck::At(
            op,
            format!("MLIR can lower `{}` only on tensors", op.name()),
        ));
    }
    let script = Module::parse(context, DECOMPOSE).ok_or(Failed)?;
    let b = Builder::at_end(context, module.body(), module.location());
    b.clone_op(Op::from(&script), &mut ValueMap::default());
    module.run_pipeline("transform-interpreter")?;
    module
        .find_all("builtin.module")
        .into_iter()
        .skip(1)
        .for_each(Op::erase);
    Ok(())
}

/// Exporters start all tensors of one shape from one `tensor.empty`, or one fill of it. They would share a
/// buffer, or be copied from one, which no SCoP could then tell from a result.
fn separate_outputs<'c>(context: &'c Context, function: Op<'c>) {
    let is_empty = |value: &Value| value.defining_op().is_some_and(|op| op.is("tensor.empty"));
    let mut fills = function.find_all("linalg.fill");
    fills.retain(|fill| fill.operands().last().is_some_and(is_empty));
    for op in fills.into_iter().chain(function.find_all("tensor.empty")) {
        let shared = op.result(0);
        while let Some(&user) = shared.users().first() {
            let own = Builder::before(
                context,
                user.ancestor_in(op.block().expect("it has one"))
                    .unwrap_or(user),
            )
            .duplicate(op);
            let mut copies = ValueMap::default();
            copies.insert(shared, own.result(0));
            user.set_operands(&copies.lookup_all(&user.operands()));
        }
        op.erase();
    }
}

/// Tensors are values, so a caller's are left as they were unless the function says otherwise.
/// Returns the functions and the positions of such arguments.
fn protect_arguments<'c>(context: &'c Context, functions: &[Op<'c>]) -> Vec<(Op<'c>, usize)> {
    let mut protected = Vec::new();
    for &function in functions.iter().filter(|&&function| is_public(function)) {
        let arguments = function.entry(0).map(Block::arguments).unwrap_or_default();
        for (position, argument) in arguments.into_iter().enumerate() {
            let read_only = BoolAttribute::new(context, false).into();
            let mark = function.argument_attr(position, WRITABLE);
            if argument.ty().is_tensor() && mark.is_none_or(|mark| mark == read_only) {
                function.set_argument_attr(position, WRITABLE, read_only);
                protected.push((function, position));
                spare_copies(context, argument);
            }
        }
    }
    protected
}

/// Bufferization copies a read-only tensor for each `to_buffer` that does not promise only to read.
fn spare_copies<'c>(context: &'c Context, tensor: Value<'c>) {
    for op in tensor
        .users()
        .into_iter()
        .filter(|op| op.is("bufferization.to_buffer"))
    {
        let only_reads = |user: Op| match user.name() {
            "affine.load"
            | "memref.load"
            | "memref.dim"
            | "vector.load"
            | "vector.transfer_read" => true,
            "memref.copy" => views::root(user.operand(1)) != op.result(0),
            "bufferization.to_tensor" => !user.has_attr("writable"),
            _ => false,
        };
        if views::final_users(op.result(0)).into_iter().all(only_reads) {
            op.set_attr("read_only", Attribute::unit(context));
        }
    }
}

/// Turns branches between blocks into `scf`, whose loops are the only ones that deallocation follows.
fn structure<'c>(context: &'c Context, function: Op<'c>) -> Result<(), Failed> {
    if function.blocks().len() <= 1 {
        return Ok(());
    }
    function.run_pipeline("lift-cf-to-scf")?;
    // These stand for tensors that a path does not define. Each needs a buffer all the same.
    for poison in function.find_all("ub.poison") {
        let ty = poison.result(0).ty();
        if let Some(shape) = shape(ty).filter(|_| ty.is_tensor()) {
            let b = Builder::before(context, poison);
            let sizes = shape.iter().filter(|size| size.is_none());
            let sizes = Vec::from_iter(sizes.map(|_| b.const_index(0)));
            poison.replace_with(&[b.op("tensor.empty").operands(&sizes).value(ty)]);
        }
    }
    Ok(())
}

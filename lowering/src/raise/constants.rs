//! Does the copies, transposes and casts of constants once, at compile time.

use crate::operations::{is_speculatable, scalar_bits};
use crate::{functions, lower_as_stock, views};
use melior::ir::Module;
use polyacc_dialects::affine::{Expr, Map};
use polyacc_dialects::ir::{is_identity, shape};
use polyacc_dialects::prelude::*;

/// MLIR never frees an attribute, so each result adds to the compiler's memory. Kernels can read through the rest.
pub(super) const MAX_BYTES: usize = 64 << 20;

/// Replaces such operations of `function` by globals, which take from the `room` that is left.
pub(super) fn evaluate<'c>(context: &'c Context, function: Op<'c>, room: &mut usize) {
    let ops = function.entry(0).map_or(Vec::new(), Block::ops);
    let candidates = ops
        .into_iter()
        .filter(|op| op.dialect() == "linalg" || op.is("memref.copy"));
    for op in Vec::from_iter(candidates) {
        if let Some(constant) = Constant::of(op).filter(|own| own.bytes <= *room)
            && let Some(value) = constant.value(context)
        {
            *room -= constant.bytes;
            constant.replace(context, function, value);
        }
    }
}

/// An operation on constants, which fills a buffer that nothing else writes.
struct Constant<'c> {
    op: Op<'c>,
    result: Value<'c>,
    bytes: usize,
    /// The operations that its other operands come from, each after its own operands'.
    inputs: Vec<Op<'c>>,
}

impl<'c> Constant<'c> {
    fn of(op: Op<'c>) -> Option<Self> {
        let (result, inside) = (*op.operands().last()?, op.walk().split_off(1));
        let mut users = views::final_users(result).into_iter();
        if !result.defining_op()?.is("memref.alloc")
            || !is_identity(MemRefType::try_from(result.ty()).ok()?)
            || written(op) != [result]
            || !stays_in_bounds(op)
            || !users.all(|user| {
                user == op
                    || only_reads(user, result)
                        && user
                            .ancestor_in(op.block().expect("it has one"))
                            .is_some_and(|own| op.is_before(own))
            })
            || !inside.iter().copied().all(is_exact)
        {
            return None;
        }
        let (mut inputs, mut operands) = (Vec::new(), op.operands());
        operands.pop();
        operands.extend(
            inside
                .iter()
                .flat_map(|own| own.operands())
                .filter(|own| !own.is_defined_in(op)),
        );
        operands
            .iter()
            .try_for_each(|&value| trace(value, &mut inputs))?;
        // A broadcast or a widening is better done where it is read.
        let read = operands.iter().filter_map(|own| bytes_of(own.ty())).sum();
        let bytes = bytes_of(result.ty()).filter(|bytes| (1..=read).contains(bytes))?;
        Some(Self {
            op,
            result,
            bytes,
            inputs,
        })
    }

    fn value(&self, context: &'c Context) -> Option<Attribute<'c>> {
        let ty = self.result.ty().to_string();
        let module = Module::parse(
            context,
            &format!(
                "memref.global @polyacc.result : {ty} = uninitialized
                 func.func @polyacc.evaluate() {{
                   %result = memref.get_global @polyacc.result : {ty}
                   return
                 }}"
            ),
        )?;
        let (whole, mut values) = (Op::from(&module), ValueMap::default());
        let (function, body) = (whole.body().ops()[1], whole.body().ops()[1].body());
        let builder = Builder::before(context, body.terminator()?);
        for global in self.globals() {
            Builder::before(context, function).duplicate(global);
        }
        values.insert(self.result, body.first()?.result(0));
        for &op in self.inputs.iter().chain([&self.op]) {
            builder.clone_op(op, &mut values);
        }
        whole
            .run_pipeline("convert-linalg-to-loops,arith-expand{include-bf16}")
            .ok()?;
        lower_as_stock(whole).ok()?;
        let tensor = Type::parse(context, &ty.replacen("memref", "tensor", 1))?;
        // SAFETY: the function reads constants and writes the global, within static shapes, and cannot trap.
        unsafe {
            polyacc_dialects::jit::evaluate(
                &module,
                "polyacc.evaluate",
                "polyacc.result",
                tensor,
                self.bytes,
            )
        }
    }

    fn globals(&self) -> Vec<Op<'c>> {
        let mut all = Vec::new();
        for global in self
            .inputs
            .iter()
            .filter_map(|&op| functions::resolve(op, "name"))
        {
            all.extend((!all.contains(&global)).then_some(global));
        }
        all
    }

    fn replace(&self, context: &'c Context, function: Op<'c>, value: Attribute<'c>) {
        let (module, globals) = (
            function.parent().expect("a function is in a module"),
            self.globals(),
        );
        let symbols = module.body().ops();
        let is_free = |name: &String| {
            symbols
                .iter()
                .all(|own| own.string("sym_name") != Some(name))
        };
        let name = (0..)
            .map(|number| format!("polyacc.constant.{number}"))
            .find(is_free)
            .expect("there are many");
        let (builder, allocation) = (
            Builder::before(context, function),
            self.result.defining_op().expect("it is allocated"),
        );
        let global = builder
            .op("memref.global")
            .string("sym_name", &name)
            .string("sym_visibility", "private");
        let global = global
            .attr("type", builder.type_attr(self.result.ty()))
            .attr("initial_value", value);
        global
            .attr("constant", builder.parse_attr("unit"))
            .attr("alignment", builder.i64_attr(64))
            .build();

        self.op.erase();
        let users = views::final_users(self.result).into_iter();
        users
            .filter(|user| user.is("memref.dealloc"))
            .for_each(Op::erase);
        let address = Builder::before(context, allocation)
            .op("memref.get_global")
            .attr("name", builder.parse_attr(&format!("@{name}")));
        allocation.replace_with(&[address.value(self.result.ty())]);
        self.inputs
            .iter()
            .rev()
            .filter(|op| !op.is_used())
            .for_each(|op| op.erase());
        let used = Vec::from_iter(
            module
                .find_all("memref.get_global")
                .into_iter()
                .filter_map(|op| op.symbol("name")),
        );
        let is_dead = |own: &Op| {
            own.string("sym_visibility") == Some("private")
                && !used.contains(&Vec::from_iter(own.string("sym_name")))
        };
        globals.into_iter().filter(is_dead).for_each(Op::erase);
    }
}

/// The operands that a copy or a structured operation may write.
fn written(op: Op<'_>) -> Vec<Value<'_>> {
    match op.name() {
        "memref.copy" | "linalg.transpose" | "linalg.broadcast" | "linalg.map" => {
            op.operands().split_off(op.operands().len() - 1)
        }
        _ => op
            .operand_segments()
            .into_iter()
            .nth(1)
            .unwrap_or_else(|| op.operands()),
    }
}

/// The verifier has compared the shapes, which is enough if each subscript is just a loop's counter.
fn stays_in_bounds(op: Op) -> bool {
    let is_plain = |map| {
        Map::read(map)
            .is_some_and(|own| own.results.iter().all(|own| matches!(own, Expr::Input(_))))
    };
    match op.name() {
        "linalg.generic" | "linalg.elementwise" => op
            .array_attr("indexing_maps")
            .is_some_and(|maps| maps.into_iter().all(is_plain)),
        name => matches!(
            name,
            "memref.copy"
                | "linalg.copy"
                | "linalg.transpose"
                | "linalg.map"
                | "linalg.add"
                | "linalg.mul"
        ),
    }
}

fn only_reads<'c>(user: Op<'c>, buffer: Value<'c>) -> bool {
    let is_structured =
        user.dialect() == "linalg" && user.results().is_empty() && !user.is("linalg.yield")
            || user.is("memref.copy");
    matches!(
        user.name(),
        "memref.load" | "affine.load" | "memref.dim" | "memref.dealloc"
    ) || is_structured && written(user).iter().all(|&own| views::root(own) != buffer)
}

/// Whether an operation in a body cannot trap, and gives the same on any machine with no library's help.
fn is_exact(op: Op) -> bool {
    let is_narrowed = op.is("arith.truncf") && op.operand(0).ty().is_f32();
    let has_halves = op
        .results()
        .iter()
        .any(|own| own.ty().is_bf16() || own.ty().is_f16());
    matches!(op.name(), "linalg.yield" | "linalg.index")
        || op.dialect() == "arith"
            && is_speculatable(op)
            && !op.is("arith.remf")
            && (is_narrowed || !has_halves)
}

/// Adds the operations that make `value`, if it is a constant or a view of one.
fn trace<'c>(value: Value<'c>, found: &mut Vec<Op<'c>>) -> Option<()> {
    let op = value.defining_op()?;
    let is_constant = match op.name() {
        "memref.get_global" => {
            let global = functions::resolve(op, "name")?;
            global.has_attr("constant") && global.attr("initial_value").is_some_and(has_elements)
        }
        name => matches!(
            name,
            "arith.constant" | "memref.collapse_shape" | "memref.expand_shape"
        ),
    };
    if is_constant && !found.contains(&op) {
        op.operands()
            .into_iter()
            .try_for_each(|own| trace(own, found))?;
        found.push(op);
    }
    is_constant.then_some(())
}

/// An exporter may have left a resource's data out.
fn has_elements(value: Attribute) -> bool {
    let is_resource = || {
        value
            .to_string()
            .strip_prefix("dense_resource<")
            .is_some_and(|name| !name.starts_with("__elided__"))
    };
    value.is_dense_elements() || is_resource()
}

/// The size of a memref of static shape, whose elements are whole bytes.
fn bytes_of(ty: Type) -> Option<usize> {
    let element = MemRefType::try_from(ty).ok()?.element();
    let bits = scalar_bits(element)
        .filter(|bits| [8, 16, 32, 64].contains(bits) && !element.is_index())?;
    shape(ty)?
        .into_iter()
        .try_fold(bits as usize / 8, |all, size| {
            all.checked_mul(size?.try_into().ok()?)
        })
}

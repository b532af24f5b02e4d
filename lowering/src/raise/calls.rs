//! Inlines the calls that would keep a loop on the host, and names the C library's mathematics.

use crate::loops::{counted_loops, holds_loop, initial_values, is_loop};
use crate::operations::{self, as_memory_op};
use crate::{affine_to_scf, functions, views};
use melior::diagnostic::Diagnostic;
use polyacc_dialects::prelude::*;
use std::collections::HashMap;

/// How many operations may replace one call, counting those of the calls in them.
const MAX_OPERATIONS: usize = 2000;

/// The functions of C's `math.h` that `math` has under the same name.
const UNARY_FUNCTIONS: &[&str] = &[
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "erf",
    "erfc", "exp", "exp2", "expm1", "floor", "log", "log10", "log1p", "log2", "round", "sin",
    "sinh", "sqrt", "tan", "tanh", "trunc",
];

/// If `function` is offloaded `alone`, the loops of its private callees count as its own.
pub(super) fn inline<'c>(context: &'c Context, function: Op<'c>, alone: bool) {
    let mut callees = Callees {
        context,
        sizes: HashMap::new(),
        lifted: Vec::new(),
    };
    // What is inlined brings its own calls along, which the next round finds.
    loop {
        let mut calls = function.find_all("func.call");
        calls.retain(|&call| callees.is_worth_inlining(call, alone));
        if calls.is_empty() {
            break;
        }
        for call in calls {
            let b = Builder::before(context, call);
            let results = match callees.of(call).expect("it is worth inlining") {
                Callee::Math(name) => {
                    let math = b.op(&name).operands(&call.operands());
                    vec![math.value(call.result(0).ty())]
                }
                Callee::Code(callee) => copy_body(b, callee.body(), &call.operands()),
            };
            call.replace_with(&results);
        }
    }
    callees
        .lifted
        .into_iter()
        .for_each(|(_, copy)| copy.erase());
}

enum Callee<'c> {
    /// The name of the operation that does the same.
    Math(String),
    /// A function of one block.
    Code(Op<'c>),
}

/// The operation that does what `call` of the C library's function `name` does.
pub(crate) fn math_operation(name: &str, call: Op) -> Option<String> {
    let [result] = call.results()[..] else {
        return None;
    };
    let name = match result.ty() {
        ty if ty.is_f64() => name,
        ty if ty.is_f32() => name.strip_suffix('f')?,
        _ => return None,
    };
    let (name, operands) = match name {
        "fabs" => ("absf", 1),
        "pow" => ("powf", 2),
        "atan2" | "copysign" => (name, 2),
        "fma" => (name, 3),
        _ => (*UNARY_FUNCTIONS.iter().find(|&&known| known == name)?, 1),
    };
    let types = call.operands().into_iter().map(Value::ty);
    (types.eq(vec![result.ty(); operands])).then(|| format!("math.{name}"))
}

struct Callees<'c> {
    context: &'c Context,
    /// How many operations each function is once inlined, if it can be.
    sizes: HashMap<Op<'c>, Option<usize>>,
    /// Functions with branches, each with a temporary copy that has `scf` in their place.
    lifted: Vec<(Op<'c>, Op<'c>)>,
}

impl<'c> Callees<'c> {
    fn of(&mut self, call: Op<'c>) -> Option<Callee<'c>> {
        let function = functions::resolve(call, "callee")?;
        match function.blocks().len() {
            0 => math_operation(function.string("sym_name")?, call).map(Callee::Math),
            1 => Some(Callee::Code(function)),
            _ => self.lift_branches(function).map(Callee::Code),
        }
    }

    fn lift_branches(&mut self, function: Op<'c>) -> Option<Op<'c>> {
        if let Some(&(_, copy)) = self.lifted.iter().find(|(own, _)| *own == function) {
            return Some(copy);
        }
        let copy = Builder::after(self.context, function).duplicate(function);
        let silence = self.context.attach_diagnostic_handler(|_: Diagnostic| true);
        let outcome = copy.run_pipeline("lift-cf-to-scf,canonicalize");
        self.context.detach_diagnostic_handler(silence);
        if outcome.is_err() || copy.blocks().len() > 1 {
            copy.erase();
            return None;
        }
        self.lifted.push((function, copy));
        Some(copy)
    }

    fn is_worth_inlining(&mut self, call: Op<'c>, alone: bool) -> bool {
        let callee = functions::resolve(call, "callee");
        let Some(callee) = callee.filter(|_| self.size(call).is_some()) else {
            return false;
        };
        if let Some(innermost) = call.ancestors().find(|&op| is_loop(op)) {
            return (innermost.walk().into_iter()).all(|op| self.size(op).is_some());
        }
        let siblings = call.block().map(Block::ops).unwrap_or_default();
        let has_loop = |before| {
            let mut others = siblings.iter();
            others.any(|&other| other.is_before(call) == before && is_loop(other))
        };
        match holds_loop(callee) {
            true => alone && callee.string("sym_visibility") == Some("private"),
            false => has_loop(true) && has_loop(false),
        }
    }

    /// How many operations `op` stands for, without what it holds; `None` if a SCoP cannot have it.
    fn size(&mut self, op: Op<'c>) -> Option<usize> {
        if !op.is("func.call") {
            return is_plain(op).then_some(1);
        }
        let function = functions::resolve(op, "callee")?;
        if let Some(&known) = self.sizes.get(&function) {
            return known;
        }
        // A call that leads back here finds this.
        self.sizes.insert(function, None);
        let size = match self.of(op)? {
            Callee::Math(_) => 1,
            Callee::Code(callee) => {
                let sizes = callee.walk().into_iter().skip(1).map(|op| self.size(op));
                sizes.sum::<Option<usize>>()?
            }
        };
        let size = (size <= MAX_OPERATIONS).then_some(size);
        self.sizes.insert(function, size);
        size
    }
}

/// Whether `op` only computes, or accesses memory in a way that can be copied and modelled.
fn is_plain(op: Op) -> bool {
    let is_structured = op.regions().iter().all(|blocks| blocks.len() <= 1);
    let known = match op.name() {
        "affine.parallel" => op.results().is_empty() && counted_loops(op).is_some(),
        "affine.for" => counted_loops(op).is_some(),
        // It is freed at the end of its block, so it must not leave that.
        "memref.alloca" => {
            op.parent().is_some_and(|parent| parent.is("func.func"))
                || operations::is_private(op.result(0))
        }
        "affine.if" | "affine.yield" | "cf.assert" | "func.return" | "memref.alloc"
        | "memref.copy" | "memref.dealloc" | "memref.dim" | "memref.get_global"
        | "memref.atomic_rmw" => true,
        _ => {
            matches!(
                op.dialect(),
                "arith" | "complex" | "index" | "linalg" | "math" | "scf"
            ) || op.dialect() == "vector" && !op.is("vector.print")
                || operations::is_arithmetic(op)
                || operations::is_affine_arithmetic(op)
                || views::is_view(op)
                || as_memory_op(op).is_some()
        }
    };
    known && is_structured
}

/// Copies the body of a function, and returns what that returns.
fn copy_body<'c>(b: Builder<'c>, body: Block<'c>, arguments: &[Value<'c>]) -> Vec<Value<'c>> {
    let mut values = ValueMap::default();
    values.insert_all(&body.arguments(), arguments);
    copy_block(b, body, &mut values)
}

/// Copies all of a block but its terminator, and returns the operands for that.
///
/// Arguments need not be affine symbols, so `affine` gives way to `scf`. A caller's loop would
/// never give stack memory back, so that moves to the heap.
fn copy_block<'c>(b: Builder<'c>, block: Block<'c>, values: &mut ValueMap<'c>) -> Vec<Value<'c>> {
    let mut ops = block.ops();
    let end = ops.pop_if(|op| block.terminator() == Some(*op));
    for &op in &ops {
        let results = copy_op(b.at(op.location()), op, values);
        values.insert_all(&op.results(), &results);
    }
    for alloca in ops.into_iter().filter(|op| op.is("memref.alloca")) {
        let buffer = values.lookup(alloca.result(0));
        b.op("memref.dealloc").operands(&[buffer]).build();
    }
    values.lookup_all(&end.map(Op::operands).unwrap_or_default())
}

fn copy_op<'c>(b: Builder<'c>, op: Op<'c>, values: &mut ValueMap<'c>) -> Vec<Value<'c>> {
    let operands = values.lookup_all(&op.operands());
    let types = Vec::from_iter(op.results().into_iter().map(Value::ty));
    let loops = || counted_loops(op).expect("a plain loop is counted");
    match op.name() {
        "affine.load" | "affine.store" => {
            let access = as_memory_op(op).expect("a plain access has a map");
            let (memref, inputs) = (access.element.memref, &access.element.operands);
            let (memref, inputs) = (values.lookup(memref), values.lookup_all(inputs));
            let subscripts = access.element.subscripts.iter();
            let subscripts = Vec::from_iter(subscripts.map(|e| affine_to_scf::expr(b, e, &inputs)));
            if access.stored.is_none() {
                return vec![b.memref_load(memref, &subscripts)];
            }
            b.memref_store(operands[0], memref, &subscripts);
            Vec::new()
        }
        "affine.for" => {
            let initial = values.lookup_all(&initial_values(op));
            let (copy, inside) = affine_to_scf::open_loop(b, &loops()[0], &initial, values);
            values.insert_all(&op.body().arguments(), &copy.body().arguments());
            inside.scf_yield(&copy_block(inside, op.body(), values));
            copy.results()
        }
        "affine.parallel" => {
            let inside = affine_to_scf::open_nest(b, &loops(), values);
            copy_block(inside, op.body(), values)
        }
        "affine.if" => {
            let (copy, branches) = b.open_if(affine_to_scf::condition(b, op, &operands), &types);
            for (region, inside) in branches.into_iter().enumerate() {
                let yielded = (op.entry(region)).map(|block| copy_block(inside, block, values));
                inside.scf_yield(&yielded.unwrap_or_default());
            }
            copy.results()
        }
        "memref.alloca" => {
            let segments = op.operand_segments().into_iter();
            let segments = Vec::from_iter(segments.map(|segment| values.lookup_all(&segment)));
            let alloc = b.op("memref.alloc").segments(&[&segments[0], &segments[1]]);
            let alloc = (op.attr("alignment").into_iter())
                .fold(alloc, |alloc, alignment| alloc.attr("alignment", alignment));
            vec![alloc.value(types[0])]
        }
        _ if operations::is_affine_arithmetic(op) => {
            vec![affine_to_scf::arithmetic(b, op, &operands)]
        }
        _ => {
            let copy = b.clone_shell(op, &operands);
            for (region, blocks) in op.regions().into_iter().enumerate() {
                for block in blocks {
                    let types = Vec::from_iter(block.arguments().into_iter().map(Value::ty));
                    let inside = b.in_block(copy.append_block(region, &types));
                    values.insert_all(&block.arguments(), &inside.block().arguments());
                    copy_block(inside, block, values);
                    if let Some(end) = block.terminator() {
                        copy_op(inside, end, values);
                    }
                }
            }
            copy.results()
        }
    }
}

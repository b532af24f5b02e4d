//! A CPU program as functions: one for the whole, and one for the body of each parallel loop.
//!
//! Only a function's arguments can tell LLVM that the arrays do not overlap, and only its attributes
//! that it may use wide vectors.

use super::arrays::View;
use super::memory::Memory;
use super::{Symbols, estimate, openmp, vectors};
use crate::emit::checks::{self, Checks, new_word};
use crate::emit::control;
use crate::emit::integers::Scope;
use crate::emit::run_condition::session_name;
use crate::emit::statement::{Elements, Inliner, captures, literal};
use crate::options::{FloatMode, Options};
use crate::reduce;
use crate::scop::Model;
use crate::scop::function_of;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::Place;
use polyacc_polyhedral::code::{Code, Var};
use polyacc_polyhedral::cpu::{Loop, Operation, Program};
use std::cell::RefCell;
use std::collections::HashSet;

/// The operations below which a parallel loop is over before its threads would have started.
const MIN_SHARED_WORK: u64 = 100_000;

/// The attribute of an LLVM function whose loops may call AVX2 forms of `exp` and the like.
pub const VECTOR_MATH: &str = "polyacc-vector-math";

pub(super) fn define_and_call<'c>(
    scope: &mut Scope<'c>,
    (model, program): (&Model<'c>, &Program),
    views: &[View<'c>],
    symbols: &mut Symbols<'c>,
    options: &Options,
) {
    let builder = scope.builder;
    let flag = (!program.bounds.is_empty()).then(|| cleared_flag(builder, model.op));
    let mut captured = captures(model.statements.iter().copied());
    captured.extend(flag);
    let nest = Nest {
        model,
        program,
        prefix: function_of(model.op),
        captured,
        flag,
        symbols: RefCell::new(symbols),
        options,
    };
    let callee = nest.define(scope, views, &ValueMap::default(), None, &program.body);
    builder.call(callee.name, &callee.arguments, &[]);
    if let Some(flag) = flag {
        // The loops have worked in place, so the original ones cannot take over.
        let flag = reduce::load_atomically(builder, flag, builder.int_type(32));
        let is_raised = builder.cmpi(Compare::Ne, flag, builder.const_i32(0));
        builder.if_then(is_raised, |inside| {
            if program.bounds.has_any_assertion() {
                checks::repeat_failed_assertion(inside, model, flag);
            }
            inside.out_of_bounds(&session_name(model))
        });
    }
}

/// Its slot is at the start of the function, so that a loop around the SCoP does not grow the stack.
fn cleared_flag<'c>(builder: Builder<'c>, scop: Op<'c>) -> Value<'c> {
    let function = scop
        .ancestors()
        .find(|op| op.is("func.func") || op.is("llvm.func"));
    let entry = function.map_or(builder, |function| {
        Builder::at_start(builder.context(), function.body(), builder.location())
    });
    let flag = new_word(entry);
    reduce::store_atomically(builder, builder.const_i32(0), flag);
    flag
}

struct Nest<'a, 'c> {
    model: &'a Model<'c>,
    program: &'a Program,
    prefix: &'a str,
    /// The values from around the SCoP that its statements use.
    captured: Vec<Value<'c>>,
    /// One of those, which is raised by a subscript out of bounds.
    flag: Option<Value<'c>>,
    symbols: RefCell<&'a mut Symbols<'c>>,
    options: &'a Options,
}

struct Callee<'c> {
    name: &'c str,
    /// All but the counter, which comes last.
    arguments: Vec<Value<'c>>,
}

impl<'c> Nest<'_, 'c> {
    /// Makes a function that runs `code` with what `outer` knows, and with a value for `counter`.
    fn define(
        &self,
        outer: &Scope<'c>,
        views: &[View<'c>],
        captured: &ValueMap<'c>,
        counter: Option<Var>,
        code: &Code<Operation>,
    ) -> Callee<'c> {
        let variables = outer.variables();
        let strides = views.iter().flat_map(|view| view.strides.iter().copied());
        let scalars = strides
            .chain(captured.lookup_all(&self.captured))
            .chain(variables.iter().map(|&(_, value)| value));
        let (mut arguments, mut literals) = (
            Vec::from_iter(views.iter().map(|view| view.pointer)),
            Vec::new(),
        );
        let mut seen = HashSet::new();
        for value in scalars.filter(|&value| seen.insert(value)) {
            match literal(value) {
                Some(op) => literals.push(op),
                None => arguments.push(value),
            }
        }
        let types = arguments.iter().map(|value| value.ty());
        let types = Vec::from_iter(types.chain(counter.map(|_| outer.ty)));
        let function = self.function(outer.builder, &types, views.len());

        let builder = outer.builder.in_block(function.append_block(0, &types));
        let (parameters, mut inside) = (builder.block().arguments(), ValueMap::default());
        inside.insert_all(&arguments, &parameters);
        for op in literals {
            builder.clone_op(op, &mut inside);
        }
        let mut scope = Scope::exact(builder, outer.ty);
        let variables = variables
            .into_iter()
            .map(|(var, value)| (var, inside.lookup(value)));
        for (var, value) in variables.chain(counter.zip(parameters.last().copied())) {
            scope.bind(var, value);
        }
        let views = views.iter().map(|view| View {
            pointer: inside.lookup(view.pointer),
            strides: inside.lookup_all(&view.strides),
        });
        let memory = Memory::new(self.model, self.program, views.collect(), builder.block());
        let mut own = ValueMap::default();
        own.insert_all(
            &self.captured,
            &inside.lookup_all(&captured.lookup_all(&self.captured)),
        );
        let body = Body {
            nest: self,
            memory: &memory,
            inliner: Inliner {
                statements: &self.model.statements,
                memory: &memory,
                checks: (self.flag).map(|flag| {
                    Checks::new(builder, self.model, &self.program.bounds, own.lookup(flag))
                }),
                captured: own,
                fp: self.options.fp,
            },
        };
        body.code(&mut scope, code);
        builder.op("func.return").build();
        Callee {
            name: function.string("sym_name").unwrap_or_default(),
            arguments,
        }
    }

    /// A function with no body yet, whose first arguments are `arrays` pointers.
    fn function(&self, builder: Builder<'c>, types: &[Type<'c>], arrays: usize) -> Op<'c> {
        let function = self
            .symbols
            .borrow_mut()
            .function(builder, self.prefix, types);
        let promise = |position| {
            builder.parse_attr(if position < arrays {
                "{llvm.noalias}"
            } else {
                "{}"
            })
        };
        function.set_attr(
            "arg_attrs",
            builder.array_attr(&Vec::from_iter((0..types.len()).map(promise))),
        );
        function.set_attr(
            "llvm.linkage",
            builder.parse_attr("#llvm.linkage<internal>"),
        );
        let mut passed = vec![builder.string_attr("noinline")];
        // The run condition tests for this processor. Other architectures have vectors in their baseline.
        if cfg!(target_arch = "x86_64") {
            let processor = ["target-cpu", &self.options.processor.to_string()]
                .map(|text| builder.string_attr(text));
            passed.push(builder.array_attr(&processor));
            passed.extend(
                (self.options.fp != FloatMode::Strict).then(|| builder.string_attr(VECTOR_MATH)),
            );
        }
        function.set_attr("passthrough", builder.array_attr(&passed));
        function
    }
}

/// The inside of one function.
struct Body<'a, 'n, 'c> {
    nest: &'a Nest<'n, 'c>,
    memory: &'a Memory<'a, 'c>,
    inliner: Inliner<'a, 'c, Memory<'a, 'c>>,
}

impl<'c> Body<'_, '_, 'c> {
    fn code(&self, scope: &mut Scope<'c>, code: &Code<Operation>) {
        control::emit(scope, code, &|scope, operation| {
            self.operation(scope, operation)
        });
    }

    fn operation(&self, scope: &mut Scope<'c>, operation: &Operation) {
        let (builder, memory) = (scope.builder, self.memory);
        let read = |scope: &mut Scope<'c>, place: Place| {
            memory.read(scope, &place, memory.element(&place))
        };
        match operation {
            Operation::Compute(instance) => self.inliner.instance(scope, instance),
            Operation::Load(register, address) => {
                let value = read(scope, Place::Memory(address.clone()));
                memory.write(scope, &Place::Register(*register), value);
            }
            Operation::Store(register, address) => {
                let value = read(scope, Place::Register(*register));
                memory.write(scope, &Place::Memory(address.clone()), value);
            }
            Operation::Reset(address, operator) => {
                let place = Place::Memory(address.clone());
                memory.write(
                    scope,
                    &place,
                    reduce::identity(builder, *operator, memory.element(&place)),
                );
            }
            Operation::Combine {
                operator,
                into,
                from,
                is_conditional,
            } => {
                let [total, term] =
                    [into, from].map(|address| read(scope, Place::Memory(address.clone())));
                let write = |inside, total| {
                    memory.write(
                        &mut scope.nested(inside),
                        &Place::Memory(into.clone()),
                        total,
                    );
                };
                match is_conditional {
                    true => reduce::combine_if_changed(builder, *operator, [total, term], write),
                    false => write(builder, reduce::combine(builder, *operator, total, term)),
                }
            }
            Operation::Threads { each, balanced } => self.threads(scope, each, *balanced),
            Operation::Lanes { each, reduces } => self.lanes(scope, each, *reduces),
            Operation::Vector(lanes, step) => vectors::emit(scope, &self.inliner, *lanes, step),
        }
    }

    fn threads(&self, scope: &mut Scope<'c>, each: &Loop, balanced: bool) {
        let (builder, nest) = (scope.builder, self.nest);
        let callee = nest.define(
            scope,
            self.memory.views(),
            &self.inliner.captured,
            Some(each.var),
            &each.body,
        );
        let call = |builder: Builder<'c>, counter| {
            builder.call(
                callee.name,
                &[&callee.arguments[..], &[counter]].concat(),
                &[],
            );
        };
        let work = estimate::operations(scope, &nest.model.scop, each);
        let least = builder.const_float(
            work.ty(),
            MIN_SHARED_WORK.min(nest.options.min_compute) as f64,
        );
        let [first, end, step] = bounds(scope, each);
        let repeats = builder.cmpi(Compare::Slt, builder.addi(first, step), end);
        let pays = builder.andi(repeats, builder.cmpf(FloatCompare::Oge, work, least));
        let (_, [shared, alone]) = builder.open_if(pays, &[]);
        openmp::parallel_for(shared, [first, end, step], balanced, call);
        alone.for_loop(first, end, step, call);
        shared.scf_yield(&[]);
        alone.scf_yield(&[]);
    }

    /// A loop whose annotations spare LLVM's vectoriser the proofs that it could not make.
    fn lanes(&self, scope: &mut Scope<'c>, each: &Loop, reduces: bool) {
        let ([first, end, step], builder) = (bounds(scope, each), scope.builder);
        let (repeated, inside) = builder.open_for(first, end, step, &[]);
        let mut scope = scope.nested(inside);
        scope.bind(each.var, inside.block().argument(0));
        self.memory.take_accesses();
        self.code(&mut scope, &each.body);
        inside.scf_yield(&[]);

        // Within one text, the same number is the same distinct attribute.
        let group = "#llvm.access_group<id = distinct[0]<>>";
        let both = format!("[[{group}], #llvm.loop_annotation<parallelAccesses = {group}>]");
        repeated.set_attr("loop_annotation", builder.parse_attr(&both));
        let both = repeated.array_attr("loop_annotation").unwrap_or_default();
        repeated.set_attr("loop_annotation", both[1]);
        for access in self.memory.take_accesses() {
            access.set_attr("access_groups", both[0]);
        }
        if reduces {
            allow_reassociation(builder, repeated);
        }
    }
}

fn bounds<'c>(scope: &mut Scope<'c>, each: &Loop) -> [Value<'c>; 3] {
    [each.first.clone(), each.last.clone() + 1, each.step.into()].map(|expr| scope.value(&expr))
}

/// Flags the float operations of a loop that pass on an accumulator, and no others. An accumulator is a
/// slot that the loop reads before it writes it.
fn allow_reassociation<'c>(builder: Builder<'c>, repeated: Op<'c>) {
    let operations = repeated.walk();
    let stores = operations.iter().filter(|op| op.is("llvm.store"));
    let slots = HashSet::<Value>::from_iter(stores.map(|store| store.operand(1)));
    let (mut fresh, mut carried) = (HashSet::new(), HashSet::new());
    for op in operations {
        let is_carried = match op.name() {
            "llvm.load" => slots.contains(&op.operand(0)) && !fresh.contains(&op.operand(0)),
            "llvm.store" if !carried.contains(&op.operand(0)) => {
                fresh.insert(op.operand(1));
                false
            }
            _ => op
                .operands()
                .iter()
                .any(|operand| carried.contains(operand)),
        };
        if is_carried {
            carried.extend(op.results());
            if matches!(op.name(), "arith.addf" | "arith.subf" | "arith.mulf") {
                op.set_attr(
                    "fastmath",
                    builder.parse_attr("#arith.fastmath<reassoc, contract>"),
                );
            }
        }
    }
}

//! Which functions also get `NAME_device`: those whose host code leaves their arrays to kernels, but
//! for a few elements.

use crate::explain::advise;
use crate::loops::is_loop;
use crate::operations::{as_memory_op, element_bits};
use crate::options::Options;
use crate::scop::describe;
use crate::{mirrors, views};
use melior::ir::r#type::FunctionType;
use polyacc_dialects::ir::{result_types, strides};
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

/// The attribute of a function that has a `NAME_device`.
pub(crate) const MARK: &str = "polyacc.device_entry";
/// The attribute of its host code's loads and stores of an argument.
pub(crate) const ELEMENT: &str = "polyacc.device_element";

/// Why a function has none.
struct Obstacle<'c> {
    at: Op<'c>,
    reason: String,
    advice: &'static str,
}

fn obstacle<'c, T>(
    at: Op<'c>,
    reason: impl ToString,
    advice: &'static str,
) -> Result<T, Obstacle<'c>> {
    let reason = reason.to_string();
    Err(Obstacle { at, reason, advice })
}

/// The names of the functions that also have a `NAME_device`, in a module that has been through
/// [`Stage::ToGpu`](crate::Stage::ToGpu).
pub fn device_entries(module: Op) -> Vec<String> {
    let marked = module.walk().into_iter().filter(|op| op.has_attr(MARK));
    Vec::from_iter(marked.filter_map(|op| op.string("sym_name").map(String::from)))
}

pub(crate) fn symbol(function: &str) -> String {
    format!("{function}_device")
}

pub(crate) fn is_public(function: Op) -> bool {
    (function.string("sym_visibility")).is_none_or(|visibility| visibility == "public")
}

/// Whether `memref` shows an argument of the function around it.
pub(crate) fn is_argument(memref: Value) -> bool {
    let buffer = views::owner(memref);
    let parent = buffer
        .block()
        .filter(|_| buffer.defining_op().is_none())
        .and_then(Block::parent);
    parent.is_some_and(|parent| parent.is("func.func") && buffer.block() == parent.entry(0))
}

fn arrays(function: Op<'_>) -> Vec<Value<'_>> {
    let arguments = function.entry(0).map(Block::arguments).unwrap_or_default();
    Vec::from_iter(
        arguments
            .into_iter()
            .filter(|value| value.ty().is_mem_ref()),
    )
}

/// Whether a caller might look for one.
fn is_wanted(function: Op) -> bool {
    let returns_array = result_types(function).iter().any(|ty| ty.is_mem_ref());
    is_public(function)
        && function.entry(0).is_some()
        && (returns_array || !arrays(function).is_empty())
}

/// Whether `function` will get one if all its SCoPs are offloaded. Asked before they are, since
/// their kernels must then take the caller's arrays.
pub(crate) fn is_candidate(function: Op) -> bool {
    let in_scop = |op: Op| op.ancestors().any(|outer| outer.is("polyacc.scop"));
    is_wanted(function) && elements(function, "polyacc.scop", in_scop).is_ok()
}

/// Marks those of the `candidates` whose SCoPs have become sessions.
pub(crate) fn mark<'c>(
    context: &'c Context,
    module: Op<'c>,
    candidates: &HashSet<Op<'c>>,
    options: &Options,
) {
    let symbols = module.body().ops();
    let taken: HashSet<_> = symbols
        .iter()
        .filter_map(|op| op.string("sym_name"))
        .collect();
    for function in module
        .find_all("func.func")
        .into_iter()
        .filter(|&op| is_wanted(op))
    {
        let name = function.string("sym_name").unwrap_or_default();
        let outcome = if function.find_all("polyacc.open").is_empty() {
            obstacle(
                function,
                "it has no offloaded loop of its own",
                "see the other remarks, or inline its helpers",
            )
        } else if taken.contains(&*symbol(name)) {
            obstacle(
                function,
                "the file has a symbol of that name",
                "rename one of the two",
            )
        } else {
            elements(function, "polyacc.open", |op| {
                op.ancestors().any(is_host_version)
            })
        };
        match outcome {
            Ok(elements) if candidates.contains(&function) => {
                function.set_attr(MARK, Attribute::unit(context));
                elements
                    .into_iter()
                    .for_each(|op| op.set_attr(ELEMENT, Attribute::unit(context)));
                mirrors::mark(context, function);
            }
            Err(Obstacle { at, reason, advice })
                if options.explain && is_selected(name, options) =>
            {
                at.remark(advise(
                    format_args!("there is no `{}`: {reason}", symbol(name)),
                    advice,
                ));
            }
            _ => {}
        }
    }
}

fn is_selected(function: &str, options: &Options) -> bool {
    options.only.as_ref().is_none_or(|only| only == function)
}

/// The loads and stores of arguments that a `NAME_device` would run on the host. `session` is the name of the
/// operations that stand for one, and `never_runs` tells those that such a call does not reach.
fn elements<'c>(
    function: Op<'c>,
    session: &str,
    never_runs: impl Fn(Op) -> bool,
) -> Result<Vec<Op<'c>>, Obstacle<'c>> {
    if plain_type(function).is_none() {
        let reason = "it takes or returns more than scalars and strided arrays of them";
        return obstacle(
            function,
            reason,
            "pass such values in arrays of integers or floats",
        );
    }
    for exit in function.find_all("func.return") {
        for result in exit
            .operands()
            .into_iter()
            .filter(|value| value.ty().is_mem_ref())
        {
            let source = views::owner(result).defining_op();
            let is_global = source.is_some_and(|op| op.is("memref.get_global"));
            if !is_argument(result) && !is_global && allocation(result).is_none() {
                let reason = "which buffer it returns is known only when it runs";
                return obstacle(
                    exit,
                    reason,
                    "allocate the result outside loops, branches and calls",
                );
            }
        }
    }
    let mut elements = Vec::new();
    for array in arrays(function) {
        for user in host_users(array, &never_runs) {
            let name = describe(array, "array");
            let is_host_loop = |op: &Op| is_loop(*op) && op.find_all(session).is_empty();
            let is_in_cycle = user.ancestor_in(function.body()).is_none();
            match as_memory_op(user).filter(|it| it.stored.is_none_or(|it| !it.ty().is_mem_ref())) {
                _ if user.is("func.return") => {}
                Some(_) if is_in_cycle || user.ancestors().any(|op| is_host_loop(&op)) => {
                    let reason = format!("a loop that stays on the host accesses {name}");
                    return obstacle(user, reason, "see why that loop stays there");
                }
                Some(_) => elements.push(user),
                None => {
                    let reason = format!("host code hands {name} to `{}`", user.name());
                    return obstacle(
                        user,
                        reason,
                        "access it only by loads and stores of the function's own",
                    );
                }
            }
        }
    }
    Ok(elements)
}

/// The `memref.alloc` that a returned array shows, if the function runs it just once.
pub(crate) fn allocation(result: Value<'_>) -> Option<Op<'_>> {
    let op = views::owner(result)
        .defining_op()
        .filter(|op| op.is("memref.alloc"))?;
    op.parent()
        .filter(|parent| parent.is("func.func") && op.block() == parent.entry(0))?;
    Some(op)
}

/// The host's operations that may touch the elements of `array`.
pub(crate) fn host_users<'c>(array: Value<'c>, never_runs: &impl Fn(Op) -> bool) -> Vec<Op<'c>> {
    let own = |user: Op<'c>| match user.name() {
        "memref.dim" | "memref.rank" => Vec::new(),
        _ if user.dialect() == "polyacc" || never_runs(user) => Vec::new(),
        _ if views::is_base(user) => host_users(user.result(0), never_runs),
        _ => vec![user],
    };
    views::final_users(array)
        .into_iter()
        .flat_map(own)
        .collect()
}

/// Whether `op` holds the code that runs when a session has not done the work.
pub(crate) fn is_host_version(op: Op) -> bool {
    let negation = op
        .is("scf.if")
        .then(|| op.operand(0).defining_op())
        .flatten();
    let done = negation
        .filter(|op| op.is("arith.xori"))
        .and_then(|op| op.operand(0).defining_op());
    done.is_some_and(|op| op.is("polyacc.close"))
}

/// The type of a function that takes and returns only scalars and strided arrays of them.
pub(crate) fn plain_type(function: Op<'_>) -> Option<FunctionType<'_>> {
    let ty = FunctionType::try_from(function.type_attr("function_type")?).ok()?;
    let is_scalar = |ty: Type| element_bits(ty).is_some() && !ty.is_vector();
    let is_array = |ty| {
        MemRefType::try_from(ty).is_ok_and(|array| {
            is_scalar(array.element()) && array.memory_space().is_none() && strides(ty).is_some()
        })
    };
    let inputs = (0..ty.input_count()).flat_map(|position| ty.input(position));
    let mut all = inputs.chain(result_types(function));
    all.all(|ty| is_scalar(ty) || is_array(ty)).then_some(ty)
}

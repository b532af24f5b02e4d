//! `omp parallel for`. A copy of the region, as one thread would run it, asks the device. The threads start if that declines.

use std::ffi::CStr;

use crate::llvm::{Block, Builder, Fact, Loops, Module, Value};
use crate::nest::Shape;
use crate::splice;

const FORK: &str = "__kmpc_fork_call";
/// libomp's number for the schedule that gives each thread one range.
const STATIC: i64 = 34;
/// That for ranges of a given length, in turn.
const CHUNKS: i64 = 33;

/// Once libomp's calls are gone, the bounds and the private variables need not be in memory.
const TIDY: &CStr = c"sroa,instcombine<no-verify-fixpoint>,simplifycfg,sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,\
    loop-mssa(licm,loop-rotate,licm),loop(indvars),instcombine<no-verify-fixpoint>,simplifycfg";

#[derive(Clone, Copy)]
pub struct Region {
    pub fork: Value,
    /// It takes what the region does. Its second parameter is set to 1 if it has done nothing.
    pub copy: Value,
}

/// Those that are one shared loop. Each adds a function to the module, until it is spliced or dropped.
pub fn regions(module: Module) -> Vec<Region> {
    let forks = module.function(FORK).map_or(Vec::new(), Value::users);
    let region = |fork: Value| {
        // What was asked for these threads would go to the next ones.
        let is_pushed = |own: &Value| {
            own.library_callee()
                .is_some_and(|name| name.starts_with("__kmpc_push"))
        };
        let outlined = *fork
            .operands()
            .get(2)
            .filter(|own| own.has(Fact::Final) && !own.has_attribute(None, "optnone"))?;
        let is_plain = fork.is("call") && outlined.parameters().len() + 1 == fork.operands().len();
        (is_plain
            && !fork
                .block()?
                .function()
                .instructions()
                .iter()
                .any(is_pushed))
        .then_some(())?;
        let copy = outlined.clone_function();
        if make_serial(module, copy) == 1 && {
            copy.run_passes(TIDY);
            is_one_loop(copy)
        } {
            return Some(Region { fork, copy });
        }
        copy.erase_function();
        None
    };
    forks.into_iter().rev().filter_map(region).collect()
}

/// Gives libomp's calls their effects in a team of one, and returns the number of loops that were shared.
fn make_serial(module: Module, function: Value) -> usize {
    let (mut count, mut started) = (0, None);
    for call in function.instructions() {
        let Some(name) = call.library_callee().filter(|_| call.is("call")) else {
            continue;
        };
        let (b, arguments) = (Builder::before(module, call), call.operands());
        let int = |value| b.convert(b.constant(value), call.ty().integer(32));
        let result = match name
            .strip_prefix("__kmpc_")
            .unwrap_or_default()
            .trim_end_matches(['_', '4', '8', 'u'])
        {
            "for_static_init" if arguments[2].as_integer() == Some(STATIC) => {
                count += 1;
                b.store(int(1), arguments[3]);
                None
            }
            // The range is left whole, so the loop over chunks must end after its first iteration.
            "for_static_init" if arguments[2].as_integer() == Some(CHUNKS) => {
                let loops = Loops::of(function);
                let Some(Ok(shape)) = loops.all().next().map(|number| Shape::of(&loops, number))
                else {
                    return 0;
                };
                count += 1;
                b.store(int(1), arguments[3]);
                shape.latch.terminator().set_operand(
                    0,
                    b.convert(b.constant((!shape.goes_on_if).into()), shape.test.ty()),
                );
                None
            }
            "dispatch_init" => {
                count += 1;
                started = call
                    .block()
                    .map(|block| (block, arguments[3], arguments[4]));
                None
            }
            // The first call gives all iterations, and that at the end of a chunk no more.
            "dispatch_next" => match started.filter(|own| Some(own.0) == call.block()) {
                Some((_, first, last)) => {
                    [int(1), first, last]
                        .into_iter()
                        .zip(&arguments[2..])
                        .for_each(|(value, &address)| b.store(value, address));
                    started = None;
                    Some(int(1))
                }
                None => Some(int(0)),
            },
            "reduce" | "reduce_nowait" => Some(int(1)),
            "global_thread_num" => Some(int(0)),
            "barrier" | "dispatch_deinit" | "end_reduce" | "end_reduce_nowait"
            | "for_static_fini" => None,
            _ => continue,
        };
        call.replace_with(result);
    }
    if started.is_some() { 0 } else { count }
}

/// Whether it can give up at its only nest, and have changed nothing.
fn is_one_loop(function: Value) -> bool {
    let loops = Loops::of(function);
    if loops.all().is_empty() || loops.within(0).count() < loops.all().len() {
        return false;
    }
    let (mut before, mut next) = (vec![loops.header(0)], 0);
    while let Some(block) = before.get(next) {
        let new = Vec::from_iter(
            block
                .predecessors()
                .into_iter()
                .filter(|own| !before.contains(own) && !loops.contains(0, *own)),
        );
        before.extend(new);
        next += 1;
    }
    let is_harmless = |block: Block, own: Value| match own.operation() {
        "store" => own.has(Fact::Plain) && !before.contains(&block),
        "load" => own.has(Fact::Plain),
        "llvm.assume" | "llvm.experimental.noalias.scope.decl" => true,
        _ => own.has(Fact::Pure) && !own.is("alloca"),
    };
    let mut outside = function
        .blocks()
        .into_iter()
        .filter(|&block| !loops.contains(0, block));
    outside.all(|block| {
        block
            .instructions()
            .into_iter()
            .all(|own| is_harmless(block, own))
    })
}

impl Region {
    pub fn splice(self, module: Module) {
        splice::ask_first(module, self.fork, self.copy, |flag| {
            [&[flag; 2], &self.fork.operands()[3..]].concat()
        });
    }
}

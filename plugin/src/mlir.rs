//! States a nest in MLIR, as three functions.
//!
//! - The *gate* is inlined before the source's loop. It computes what is invariant, and lets large calls through.
//! - The *caller* finds the extents of the arrays, and makes memrefs of them.
//! - The *attempt* has the loops. It runs them on the device or not at all, and says which.

mod attempt;
mod caller;
mod conditions;
mod extents;
mod gate;
mod operations;
mod rows;
mod writer;

pub use operations::math_of;

use crate::llvm::Value;
use crate::nest::{Nest, Node, Result};
use crate::options::Options;
use writer::{Input, Writer};

/// What the functions call, beside each other.
pub const DECLARATIONS: &str = "\
func.func private @polyacc.announce(!llvm.ptr, i64, i32)
func.func private @polyacc.has_data() -> i1
func.func private @polyacc.start()
func.func private @polyacc_bounds(i64, !llvm.ptr)
func.func private @polyacc_decline(!llvm.ptr)
func.func private @polyacc_host_threads(i32)
func.func private @omp_get_max_threads() -> i32
";

/// The names of a nest's functions. Those of attempts are in quotes.
pub struct Names {
    pub attempt: String,
    pub caller: String,
    pub gate: String,
    /// The nearest attempt around it, in whose place it runs.
    pub outer: String,
}

pub struct Functions {
    pub text: String,
    /// What the gate takes.
    pub live_in: Vec<Value>,
    /// What it returns, after whether the device has done the work.
    pub live_out: Vec<Value>,
}

/// What the three functions share.
struct Signature {
    inputs: Vec<Input>,
    results: Vec<String>,
    /// Whether multiply-adds must be fused.
    fuses: bool,
}

pub fn write(
    nest: &mut Nest,
    body: &[Node],
    names: &Names,
    reorders: bool,
    options: &Options,
) -> Result<Functions> {
    let live_out = nest.results();
    let results = live_out
        .iter()
        .map(|&own| writer::type_of(own))
        .collect::<Result<_>>()?;
    let fuses = !reorders && nest.loops.header(nest.root).function().fuses_multiply_add();
    let mut signature = Signature {
        inputs: Vec::new(),
        results,
        fuses,
    };

    let loops = attempt::body(Writer::new(nest, &mut signature), body, &live_out)?;
    let call = caller::body(Writer::new(nest, &mut signature), body, names, options)?;
    nest.meet_obligations()?;
    let (gate, live_in) = gate::function(Writer::new(nest, &mut signature), names, options)?;

    let writer = Writer::new(nest, &mut signature);
    let (inputs, results) = (writer.parameters()?, writer.results());
    let arrays = (0..writer.nest.shared_arrays()).map(|number| {
        format!(
            "%array{number}: {}{}",
            writer.memref_type(number),
            writer.name_location(writer.nest.arrays[number].base)
        )
    });
    let inputs = Vec::from_iter(["%holds: i1".into()].into_iter().chain(inputs)).join(", ");
    let all = Vec::from_iter(arrays.chain([inputs.clone()])).join(", ");
    let Names {
        attempt,
        caller,
        outer,
        ..
    } = names;
    let text = caller::reasons(names)
        + &format!(
            "func.func private @{attempt}({all}) -> {results} attributes {{polyacc.attempt = {outer}}} {{\n{loops}}}\n\
         func.func private @{caller}({inputs}) -> {results} attributes {{passthrough = [\"noinline\"]}} {{\n{}}}\n{gate}",
            call.replace(caller::INPUTS, &writer.arguments())
                .replace(caller::INPUT_TYPES, &writer.argument_types()?)
        );
    Ok(Functions {
        text,
        live_in,
        live_out,
    })
}

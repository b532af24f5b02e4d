//! Compiles a function's `NAME_device`, behind a trampoline that [`Function`] can call.

use std::mem::ManuallyDrop;

use polyacc_call::Function;
use polyacc_call::abi::{Parameter, Scalar, Trampoline};
use polyacc_dialects::prelude::*;
use polyacc_lowering::device_entries;

use super::DeviceFunction;
use crate::compiler::offload;
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::host::{self, HostModule};
use crate::interface::Export;
use crate::signature::Signature;
use crate::unit::Unit;
use crate::{Compiler, Source, Stage, Step, library};

const TRAMPOLINE: &str = "polyacc.device_trampoline";

impl Compiler {
    /// Compiles the function `name` of `source` for arrays in device memory, and loads it into this
    /// process. It is an error if host code would have to touch those arrays, or if it returns one.
    pub fn load_on_device(&self, source: &Source, name: &str) -> Result<DeviceFunction> {
        let (export, object) =
            self.with_unit(source, |unit| self.compile_for_device(unit, name))?;
        let scratch = Scratch::new()?;
        let path = host::link(&object, &scratch, "library")?;
        // SAFETY: the library was just built from the caller's source, and is never closed.
        let library = ManuallyDrop::new(unsafe { library::open(&path) }?);
        // SAFETY: `add_trampoline` gave it that type.
        let trampoline: Trampoline = unsafe { library::lookup(&library, TRAMPOLINE) }?;

        let integer = |bits| Parameter {
            element: Scalar::Integer { bits },
            shape: None,
        };
        let Signature {
            arguments,
            mut results,
        } = export.signature;
        let arguments = arguments
            .into_iter()
            .zip(export.written)
            .chain([(integer(64), false)]);
        results.push(integer(32));
        let support = library::support(&library, trampoline)?;
        // SAFETY: the trampoline was made for this signature. No array is returned, so none is released.
        let function =
            unsafe { Function::new(name, arguments.collect(), results, trampoline, support) };
        Ok(DeviceFunction(function))
    }

    fn compile_for_device(&self, mut unit: Unit, name: &str) -> Result<(Export, Vec<u8>)> {
        self.isolate(&mut unit, name)?;
        unit.run_stages(&self.options, Stage::Prepare, Stage::Prepare)?;
        let function = unit.function(name)?;
        let position = unit.position(function.op);
        let refusal = |reason: &str| {
            Error::at(
                position.clone(),
                format!("'{name}' cannot run on device memory: {reason}"),
            )
        };
        let export = Export::of(&unit, function)
            .map_err(|r#type| refusal(&format!("it takes or returns {type}")))?;
        offload(&mut unit, &self.options)?;
        if !device_entries(unit.op())
            .iter()
            .any(|entry| entry == unit.symbol(name))
        {
            return Err(refusal(
                "it must take arrays, access them only in offloaded loops, and return none",
            ));
        }
        unit.begin(Step::HostCode);
        add_trampoline(&unit, &export);
        Ok((export, HostModule::translate(&mut unit)?.into_object()?))
    }
}

/// Where a parameter of `NAME_device` comes from.
enum Origin {
    /// A slot of the arguments.
    Argument(usize),
    /// The address in such a slot, plus some bytes.
    Address(usize, i64),
    /// The address of a slot of the results.
    Result(usize),
}

/// The slots are those of MLIR's convention, with the stream after them.
fn origins(signature: &Signature) -> Vec<Origin> {
    /// A memref's sizes and strides follow its two pointers and its offset.
    const SIZES: usize = 3;
    let (mut origins, mut slot) = (Vec::new(), 0);
    for argument in &signature.arguments {
        let Some(shape) = &argument.shape else {
            origins.push(Origin::Argument(slot));
            slot += 1;
            continue;
        };
        let layout = shape.strided.as_ref();
        let offset = layout.and_then(|layout| layout.offset).unwrap_or(0);
        origins.push(Origin::Address(
            slot,
            offset.wrapping_mul(argument.element.size() as i64),
        ));
        let numbers = shape
            .sizes
            .iter()
            .chain(layout.into_iter().flat_map(|layout| &layout.strides));
        let dynamic = (slot + SIZES..)
            .zip(numbers)
            .filter(|(_, number)| number.is_none());
        origins.extend(dynamic.map(|(slot, _)| Origin::Argument(slot)));
        slot += SIZES + 2 * shape.sizes.len();
    }
    origins.extend((0..signature.results.len()).map(Origin::Result));
    origins.push(Origin::Argument(slot));
    origins
}

/// `unit` is in the LLVM dialect, and has the `NAME_device` of `export`.
fn add_trampoline(unit: &Unit, export: &Export) {
    let (module, callee) = (unit.op(), format!("{}_device", unit.symbol(&export.name)));
    let mut ops = module.body().ops().into_iter();
    let entry = ops
        .find(|op| op.string("sym_name") == Some(&callee))
        .expect("a device entry is defined");

    let b = Builder::at_end(unit.context(), module.body(), entry.location());
    let pointer = b.pointer_type(0);
    let function = b.op("llvm.func").string("sym_name", TRAMPOLINE).regions(1);
    let function = function.attr(
        "function_type",
        b.type_attr(b.parse_type("!llvm.func<void (ptr, ptr)>")),
    );
    let b = b.in_block(function.build().append_block(0, &[pointer; 2]));
    let (arguments, results) = (b.block().argument(0), b.block().argument(1));

    let advance = |address, bytes| {
        let bytes = b
            .op("llvm.mlir.constant")
            .attr("value", b.i64_attr(bytes))
            .value(b.int_type(64));
        (b.op("llvm.getelementptr").operands(&[address, bytes]))
            .attr("rawConstantIndices", b.i32_array_attr(&[i32::MIN]))
            .attr("elem_type", b.type_attr(b.int_type(8)))
            .value(pointer)
    };
    let slot = |slots, number: usize| advance(slots, 8 * number as i64);
    let load = |number, ty| {
        b.op("llvm.load")
            .operands(&[slot(arguments, number)])
            .value(ty)
    };
    let origins = origins(&export.signature)
        .into_iter()
        .zip(entry.body().arguments());
    let passed = Vec::from_iter(origins.map(|(origin, parameter)| match origin {
        Origin::Argument(number) => load(number, parameter.ty()),
        Origin::Address(number, bytes) => advance(load(number, pointer), bytes),
        Origin::Result(number) => slot(results, number),
    }));
    let status = (b.op("llvm.call").segments(&[&passed, &[]]))
        .attr("callee", b.symbol_attr(&callee, &[]))
        .attr("op_bundle_sizes", b.i32_array_attr(&[]))
        .value(b.int_type(32));
    let last = slot(results, export.signature.results.len());
    b.op("llvm.store").operands(&[status, last]).build();
    b.op("llvm.return").build();
}

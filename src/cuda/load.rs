//! Compiles a function's `NAME_device`, and loads it.

use std::mem::ManuallyDrop;

use polyacc_call::Function;
use polyacc_call::abi::{Parameter, Trampoline};

use super::DeviceFunction;
use crate::callables::device_entry;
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
    /// process. It is an error if the function has no `NAME_device`, and [`Compiler::explain`] then says why.
    pub fn load_on_device(&self, source: &Source, name: &str) -> Result<DeviceFunction> {
        let (export, object) =
            self.with_unit(source, |unit| self.compile_for_device(unit, name))?;
        let scratch = Scratch::new()?;
        let path = host::link(&object, &scratch, "library")?;
        // SAFETY: the library was just built from the caller's source, and is never closed.
        let library = ManuallyDrop::new(unsafe { library::open(&path) }?);
        // SAFETY: `with_trampoline` gave it that type.
        let trampoline: Trampoline = unsafe { library::lookup(&library, TRAMPOLINE) }?;

        let Signature {
            arguments: parameters,
            results,
        } = export.signature;
        let buffers = results.iter().filter_map(Parameter::device_buffer);
        let scalars = Vec::from_iter(results.iter().filter(|own| own.shape.is_none()).cloned());
        let arguments = parameters.iter().cloned().zip(export.written);
        let arguments = arguments.chain(buffers.map(|own| (own, true))).collect();
        let support = library::support(&library, trampoline)?;
        // SAFETY: `DeviceFunction` adapts each call. No array is returned, so none is released.
        let function = unsafe { Function::new(name, arguments, scalars, trampoline, support) };
        Ok(DeviceFunction {
            function,
            parameters,
            results,
        })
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
        offload(&mut unit, &self.options.clone().unwind(true))?;
        let Some(entry) = device_entry(&unit, name) else {
            return Err(refusal(
                "it must take or return arrays and leave them to offloaded loops; `polyacc explain` says where it does not",
            ));
        };
        unit.begin(Step::HostCode);
        let module = HostModule::translate(&mut unit)?.with_trampoline(&entry, TRAMPOLINE)?;
        Ok((export, module.into_object()?))
    }
}

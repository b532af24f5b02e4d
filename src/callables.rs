//! Objects that are called through trampolines, whether they are loaded or linked.

use polyacc_call::abi::Scalar;

use crate::compiler::offload;
use crate::error::Result;
use crate::host::{self, HostModule};
use crate::interface::{Export, exports};
use crate::unit::Unit;
use crate::{Options, Stage, Step};

/// The names of an object's trampolines, by their common prefix.
pub(crate) struct Symbols(pub String);

impl Symbols {
    pub fn function(&self, number: usize) -> String {
        format!("{}_{number}", self.0)
    }

    pub fn device_function(&self, number: usize) -> String {
        format!("{}_{number}_device", self.0)
    }

    pub fn release(&self) -> String {
        format!("{}_release", self.0)
    }
}

/// Who calls the trampolines.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    Rust,
    /// It also calls each `NAME_device`, and shares one runtime among its libraries.
    Python,
}

/// An object whose only symbols are trampolines.
pub(crate) struct Callables {
    pub object: Vec<u8>,
    pub exports: Vec<Export>,
    /// The names of the exports whose `NAME_device` has a trampoline too.
    pub on_device: Vec<String>,
    pub symbols: Symbols,
}

impl Callables {
    /// `check` says why a function is to be left out.
    pub fn compile(
        mut unit: Unit,
        options: &Options,
        symbols: Symbols,
        caller: Caller,
        check: impl Fn(&Export) -> Result<(), String>,
    ) -> Result<Self> {
        unit.run_stages(options, Stage::Prepare, Stage::Prepare)?;
        let language = match caller {
            Caller::Rust => "Rust",
            Caller::Python => "Python",
        };
        let mut exports = exports(&unit, language, |export| {
            check_widths(export).and(check(export))
        });
        // Compiled like any other function, so that it suits the allocator that the options choose.
        let mut release = "polyacc.release".to_owned();
        while unit.defines(&release) {
            release.push('_');
        }
        unit.append(&format!(
            "func.func @{release}(%m: memref<i8>) {{ memref.dealloc %m : memref<i8> return }}"
        ))?;
        offload(&mut unit, &options.clone().unwind(true))?;
        // With `only`, the pipeline drops what it cannot lower.
        exports.retain(|export| unit.defines(unit.symbol(&export.name)));
        let mut on_device = Vec::new();
        if caller == Caller::Python {
            host::import_runtime(&unit);
        }

        unit.begin(Step::HostCode);
        let mut module = HostModule::translate(&mut unit)?.hide_definitions();
        module = module.with_trampoline(unit.symbol(&release), &symbols.release())?;
        for (number, export) in exports.iter().enumerate() {
            let symbol = unit.symbol(&export.name);
            module = module.with_trampoline(symbol, &symbols.function(number))?;
            if caller == Caller::Python
                && let Some(entry) = device_entry(&unit, &export.name)
            {
                module = module.with_trampoline(&entry, &symbols.device_function(number))?;
                on_device.push(export.name.clone());
            }
        }
        Ok(Self {
            object: module.into_object()?,
            exports,
            on_device,
            symbols,
        })
    }
}

/// The symbol of a function's `NAME_device`, if [`offload`] has made one. No definition of the source
/// can have that name, since all have been renamed.
pub(crate) fn device_entry(unit: &Unit, name: &str) -> Option<String> {
    Some(format!("{}_device", unit.symbol(name))).filter(|symbol| unit.defines(symbol))
}

fn check_widths(export: &Export) -> Result<(), String> {
    let is_odd = |element: &Scalar| ![1, 8, 16, 32, 64].contains(&element.part().bits());
    let mut elements = export
        .signature
        .parameters()
        .map(|parameter| parameter.element);
    elements
        .find(is_odd)
        .map_or(Ok(()), |odd| Err(format!("it takes or returns {odd}")))
}

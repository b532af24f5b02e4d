//! One function as an object, for the benchmarks to link. No part of the crate's stable interface.

use polyacc_lowering::estimates::{Formulas, formulas};

use crate::compiler::offload;
use crate::error::Result;
use crate::host::HostModule;
use crate::unit::Unit;
use crate::{Compiler, Source};

/// An object that exports only a function's [trampoline](polyacc_call::abi::Trampoline).
#[derive(Debug)]
pub struct Trampolined {
    /// The object file.
    pub object: Vec<u8>,
    /// The function's type, as MLIR spells it.
    pub signature: String,
    /// The time model of each SCoP, if the options ask for that.
    pub formulas: Vec<Formulas>,
}

impl Trampolined {
    /// `function` as polyacc compiles it, behind `symbol`.
    pub fn compiled(
        compiler: &Compiler,
        source: &Source,
        function: &str,
        symbol: &str,
    ) -> Result<Self> {
        compiler.with_unit(source, |unit| {
            Self::of(unit, function, symbol, |unit| {
                offload(unit, &compiler.options)
            })
        })
    }

    /// `function` as MLIR's own lowering compiles it, behind `symbol`.
    pub fn stock(source: &Source, function: &str, symbol: &str) -> Result<Self> {
        Compiler::default().with_unit(source, |unit| {
            Self::of(unit, function, symbol, |unit| unit.lower_as_stock())
        })
    }

    fn of(
        mut unit: Unit,
        function: &str,
        symbol: &str,
        lower: impl FnOnce(&mut Unit) -> Result<()>,
    ) -> Result<Self> {
        let signature = unit.function(function)?.op.type_attr("function_type");
        let signature = signature
            .expect("a verified function has a type")
            .to_string();
        unit.keep_reachable(&[function])?;
        lower(&mut unit)?;
        let formulas = formulas(unit.op());
        let object = HostModule::translate(&mut unit)?
            .hide_definitions()
            .with_trampoline(unit.symbol(function), symbol)?
            .into_object()?;
        Ok(Self {
            object,
            signature,
            formulas,
        })
    }
}

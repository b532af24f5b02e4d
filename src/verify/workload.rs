//! Prepares a verification that will run elsewhere, on a machine that has no compiler.
//!
//! This serves `cargo xtask bundle`, and is no part of the crate's stable interface.

use polyacc_call::abi::Scalar;
use polyacc_launcher::{Call, Reply};
use polyacc_lowering::estimates::{Formulas, formulas};

use super::entry;
use super::input::{Argument, Floats, Input};
use super::search::Search;
use super::sizes::Sizer;
use crate::child::Callable;
use crate::compiler::offload;
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::request::Fixed;
use crate::signature::Signature;
use crate::unit::Unit;
use crate::{Compiler, Source};

/// Enough to fill a GPU, while the reference still takes seconds.
const LARGE_ITERATIONS: f64 = 4e9;
/// Several times a GPU's cache.
const LARGE_ELEMENTS: i64 = 1 << 25;
/// The work that may be spent on seeing how an input scales.
const PROBE_ITERATIONS: u64 = 1 << 30;

/// A function as written and as compiled, with inputs that suit it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Workload {
    /// The function.
    pub entry: String,
    /// The library that polyacc made, with a `min_compute` of zero and the launcher's trampoline.
    pub compiled: Vec<u8>,
    /// The library that MLIR's own lowering made.
    pub reference: Vec<u8>,
    /// The element type of each argument and then of each result.
    pub elements: Vec<Scalar>,
    /// Whether matrices must be symmetric, with their own kind of values on the diagonal.
    pub symmetric: bool,
    /// The input that `verify` would use.
    pub small: Instance,
    /// The same with every size multiplied, if the function allows it.
    pub large: Instance,
    /// The time model of each SCoP.
    pub formulas: Vec<Formulas>,
}

/// One input of a [`Workload`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Instance {
    /// The arguments.
    pub call: Call,
    /// The input in words.
    pub description: String,
    /// The relative error allowed in each argument and result.
    pub tolerances: Vec<f64>,
}

impl Workload {
    /// The emulated driver.
    pub const EMULATOR: &[u8] = crate::embedded::EMULATOR;

    /// Prepares the function that `verify` would pick, or says why it has no suitable input.
    pub fn prepare(compiler: &Compiler, source: &Source) -> Result<Result<Self, String>> {
        compiler.with_unit(source, |unit| Self::of(compiler, unit))
    }

    fn of(compiler: &Compiler, mut unit: Unit) -> Result<Result<Self, String>> {
        let entry = entry::choose(&unit, compiler.options.only.as_deref())?;
        unit.keep_reachable(&[&entry])?;
        let signature = entry::signature(&unit, &entry)?;
        let stock = unit.duplicate();
        let mut options = compiler.options.clone();
        (options.min_compute, options.formulas) = (0, true);
        offload(&mut unit, &options)?;
        let formulas = formulas(unit.op());

        let scratch = Scratch::new()?;
        Callable::build(unit, &entry, &scratch, "compiled")?;
        let fixed = Fixed::default();
        let search = Search::new(stock, &entry, &signature, &fixed, options.fp, &scratch)?;
        let small = match search.best_of_all()? {
            Ok(trial) => trial.input,
            Err(reason) => return Ok(Err(reason)),
        };
        let factor = largest_factor(&search.sizer, &small)?;
        // Longer sums and recurrences gather more rounding errors.
        let instance = |factor: i64| {
            let input = scaled(&small, &signature, factor).unwrap_or_else(|| small.clone());
            let limit = |element: Scalar| {
                element.as_float().map_or(0.0, |float| {
                    search.tolerance.limit(float, 0.0) * factor as f64
                })
            };
            Instance {
                call: input.to_call(&signature),
                description: input.describe(&signature),
                tolerances: signature
                    .parameters()
                    .map(|parameter| limit(parameter.element))
                    .collect(),
            }
        };
        Ok(Ok(Self {
            entry,
            compiled: library(&scratch, "compiled")?,
            reference: library(&scratch, "reference")?,
            elements: signature
                .parameters()
                .map(|parameter| parameter.element)
                .collect(),
            symmetric: small.floats == Floats::Dominant,
            small: instance(1),
            large: instance(factor),
            formulas,
        }))
    }
}

/// The file that [`Callable::build`] made under `name`.
fn library(scratch: &Scratch, name: &str) -> Result<Vec<u8>> {
    let path = scratch.path(&format!("{name}.so"));
    std::fs::read(&path).map_err(Error::io("read", path))
}

/// `input` with its integers and dynamic dimensions multiplied, if their types hold the result.
fn scaled(input: &Input, signature: &Signature, factor: i64) -> Option<Input> {
    let mut input = input.clone();
    for (argument, parameter) in input.arguments.iter_mut().zip(&signature.arguments) {
        match (argument, &parameter.shape) {
            (Argument::Array { sizes }, Some(shape)) => {
                let dynamic = sizes
                    .iter_mut()
                    .zip(&shape.sizes)
                    .filter(|(_, fixed)| fixed.is_none());
                dynamic.for_each(|(size, _)| *size *= factor);
            }
            (Argument::Scalar { bits }, _)
                if parameter.element.as_float().is_none() && parameter.element.bits() > 1 =>
            {
                *bits = bits
                    .checked_mul(factor as u64)
                    .filter(|&bits| bits <= parameter.element.largest() as u64)?;
            }
            _ => {}
        }
    }
    Some(input)
}

/// How far `input` can be scaled. Running the large input here would take minutes, so the
/// bounds-checked copy runs the first multiples, and their work is extrapolated.
fn largest_factor(sizer: &Sizer, input: &Input) -> Result<i64> {
    let fitting = |factor| {
        scaled(input, sizer.signature, factor)
            .filter(|input| input.length(sizer.signature) <= LARGE_ELEMENTS)
    };
    let mut work = [0.0; 2];
    for (factor, work) in (2..).zip(&mut work) {
        let Some(multiple) = fitting(factor).filter(|multiple| multiple != input) else {
            return Ok(factor - 1);
        };
        let call = Call {
            iteration_budget: Some(PROBE_ITERATIONS),
            ..multiple.to_call(sizer.signature)
        };
        let Ok(Reply::Returned { iterations, .. }) = sizer.probe.call(&call)? else {
            return Ok(factor - 1);
        };
        *work = iterations.max(1) as f64;
    }
    let [doubled, tripled] = work;
    let degree = (tripled / doubled).log(1.5).max(1.0);
    let by_work = (3.0 * (LARGE_ITERATIONS / tripled).powf(degree.recip())) as i64;
    let mut factor = 3;
    while let Some(larger) = Some(factor + 1 + factor / 16)
        .filter(|&larger| larger <= by_work && fitting(larger).is_some())
    {
        factor = larger;
    }
    Ok(factor)
}

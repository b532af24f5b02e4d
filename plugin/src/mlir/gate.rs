//! What runs each time that the source's loop is reached. For a small call it is a few multiplications.

use super::writer::{Input, Writer, type_of};
use super::{Names, math_of};
use crate::llvm::Value;
use crate::nest::{Nest, Result};
use crate::options::Options;
use crate::polynomial::{Atom, Polynomial};

/// With fewer instructions to run, the host is done before a kernel has started.
const MIN_WORK: i64 = 1 << 17;
/// What a division or a function of `math.h` counts for.
const SLOW_INSTRUCTION: i64 = 32;
/// Of a loop whose bounds are data.
const TYPICAL_ITERATIONS: i64 = 16;

/// A guess at how many instructions a loop runs. The one around it has `outer` iterations.
fn work(nest: &Nest, number: usize, outer: &Polynomial) -> Polynomial {
    let length = nest
        .ranges
        .get(&number)
        .map_or(TYPICAL_ITERATIONS.into(), |own| own.length());
    let iterations = match () {
        _ if length.is_invariant() => length,
        _ if length.atoms().all(|atom| !matches!(atom, Atom::Varying(_))) => outer.clone(),
        _ => TYPICAL_ITERATIONS.into(),
    };
    let mut own = nest.instructions(Some(number));
    own.retain(|own| {
        own.block()
            .and_then(|block| nest.loops.around(block).next())
            == Some(number)
    });
    let is_slow = |own: Value| {
        own.operation().ends_with("div")
            || own.operation().ends_with("rem")
            || math_of(own).is_some()
    };
    let mut each = Polynomial::from(
        own.iter()
            .map(|&own| if is_slow(own) { SLOW_INSTRUCTION } else { 1 })
            .sum::<i64>(),
    );
    for counter in nest
        .accesses
        .iter()
        .filter(|access| access.writes && own.contains(&access.by))
        .filter_map(|own| own.counter)
    {
        each = each
            + Some(nest.ranges[&counter].length())
                .filter(Polynomial::is_invariant)
                .unwrap_or(outer.clone());
    }
    let inner = nest
        .live_loops()
        .into_iter()
        .filter(|&inner| nest.loops.parent(inner) == Some(number));
    inner.fold(each, |all, inner| all + work(nest, inner, &iterations)) * iterations
}

impl Nest<'_> {
    fn work(&self) -> Polynomial {
        self.sequence
            .loops
            .iter()
            .fold(0.into(), |all, &own| all + work(self, own, &1.into()))
    }

    pub fn is_always_small(&self) -> bool {
        self.work()
            .as_constant()
            .is_some_and(|own| (0..MIN_WORK).contains(&own))
    }
}

/// Its text, and the values that it takes.
pub fn function(mut w: Writer, names: &Names, options: &Options) -> Result<(String, Vec<Value>)> {
    w.live_in = Some(Vec::new());
    let (hoisted, mut runs) = (w.nest.hoisted.len(), w.op("arith.constant true"));
    for descriptor in w.nest.descriptors.clone() {
        let (address, null) = (w.value(descriptor)?, w.zero("i64"));
        let is_present = w.compare(&address, "ne", &null, "i64");
        runs = w.binary("andi", &runs, &is_present, "i1");
    }
    for (test, outcome) in w.nest.guards.clone() {
        let next = w.op(format_args!("scf.if {runs} -> i1 {{"));
        w.region(|w| {
            let name = w.value(test)?;
            let holds = if outcome { name } else { w.not(&name) };
            w.end("scf.yield", &[holds], &["i1".into()]);
            Ok(())
        })?;
        w.line(format_args!("}} else {{ scf.yield {runs} : i1 }}"));
        runs = next;
    }
    let results = w.call_if(&runs, |w| {
        // Each loop of a sequence is asked again, if that declines.
        let least = if options.has_threshold {
            0
        } else {
            MIN_WORK * w.nest.sequence.loops.len().pow(2) as i64
        };
        let ends = w.integers(&[w.nest.work(), least.into()])?;
        let (is_large, has_data) = (
            w.compare(&ends[0], "uge", &ends[1], "index"),
            w.op("func.call @polyacc.has_data() : () -> i1"),
        );
        let passes = w.binary("ori", &is_large, &has_data, "i1");
        w.call_if(&passes, |w| w.call_the_caller(&names.caller))
    })?;
    if !w.nest.is_sequence() {
        let (skips, [zero, any]) = (
            w.not(&runs),
            [w.integer(&0.into())?, w.integer(&(-1).into())?],
        );
        let nowhere = w.pointer(&zero);
        w.line(format_args!("scf.if {skips} {{"));
        w.region(|w| w.announce(&nowhere, &any, true));
        w.line("}");
    }
    if w.nest.hoisted.len() > hoisted {
        return crate::nest::refuse(
            w.nest.hoisted[hoisted],
            "a load cannot be checked to be invariant",
        );
    }
    w.end("return", &results, &w.result_types());
    let live_in = w.live_in.take().unwrap_or_default();
    let parameters = live_in
        .iter()
        .enumerate()
        .map(|(position, &own)| Ok(format!("%live{position}: {}", type_of(own)?)));
    let parameters = parameters.collect::<Result<Vec<_>>>()?.join(", ");
    Ok((
        format!(
            "func.func @{}({parameters}) -> {} {{\n{}}}\n",
            names.gate,
            w.results(),
            w.text
        ),
        live_in,
    ))
}

impl Writer<'_, '_> {
    fn call_the_caller(&mut self, caller: &str) -> Result<Vec<String>> {
        let mut arguments = String::new();
        for input in self.signature.inputs.clone() {
            let name = match input {
                Input::Value(value) => self.value(value)?,
                Input::Integer(value) => self.integer(&value)?,
            };
            arguments += &format!(", {name}");
        }
        // The source's loops would load these too, if they ran.
        for load in self.nest.hoisted.clone() {
            self.value(load)?;
        }
        let holds = self.assumptions_hold()?;
        let holds = self.rows_are_regular(holds)?;
        let call = format!(
            "func.call @{caller}({holds}{arguments}) : (i1{}) -> {}",
            self.argument_types()?,
            self.results()
        );
        Ok(self.op_with(self.result_types().len(), call))
    }

    fn assumptions_hold(&mut self) -> Result<String> {
        let (mut tests, mut done) = (Vec::new(), std::collections::BTreeSet::new());
        // Computing one may bring another.
        while let Some(value) = { self.nest.assumptions.difference(&done).next().cloned() } {
            let mut sum = self.zero("i128");
            for (atoms, coefficient) in value.terms() {
                let mut term = self.op(format_args!("arith.constant {coefficient} : i128"));
                for &atom in atoms {
                    let factor = self.integer(&atom.into())?;
                    let factor = self.op(format_args!("arith.index_cast {factor} : index to i128"));
                    term = self.binary("muli", &term, &factor, "i128");
                }
                sum = self.binary("addi", &sum, &term, "i128");
            }
            let zero = self.zero("i128");
            tests.push(self.compare(&sum, "sge", &zero, "i128"));
            done.insert(value);
        }
        Ok(self.all_of(&tests))
    }
}

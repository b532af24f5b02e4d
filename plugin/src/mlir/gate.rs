//! What runs each time that the source's loop is reached. For a small call it is a few multiplications.

use super::Names;
use super::writer::{Input, Writer, type_of};
use crate::llvm::Value;
use crate::nest::{Nest, Result};
use crate::options::Options;
use crate::polynomial::Polynomial;

/// With fewer iterations, the host is done before the time model has been asked.
pub const MIN_ITERATIONS: i64 = 4096;
/// Of a loop whose bounds are data.
const TYPICAL_ITERATIONS: i64 = 16;

/// A guess at how many iterations the innermost loops have in all.
fn iterations(nest: &Nest, number: usize, outer: &Polynomial) -> Polynomial {
    let length = nest.ranges[&number].length();
    let is_affine = length
        .atoms()
        .all(|atom| !matches!(atom, crate::polynomial::Atom::Varying(_)));
    let own = match () {
        _ if length.is_invariant() => length,
        _ if is_affine => outer.clone(),
        _ => TYPICAL_ITERATIONS.into(),
    };
    let inner = nest
        .live_loops()
        .into_iter()
        .filter(|&inner| nest.loops.parent(inner) == Some(number));
    let inner = inner
        .map(|inner| iterations(nest, inner, &own))
        .reduce(|all, own| all + own);
    inner.unwrap_or(1.into()) * own
}

impl Nest<'_> {
    pub fn is_always_small(&self) -> bool {
        iterations(self, self.root, &1.into())
            .as_constant()
            .is_some_and(|own| (0..MIN_ITERATIONS).contains(&own))
    }
}

/// Its text, and the values that it takes.
pub fn function(mut w: Writer, names: &Names, options: &Options) -> Result<(String, Vec<Value>)> {
    w.live_in = Some(Vec::new());
    let least = if options.has_threshold {
        0
    } else {
        MIN_ITERATIONS
    };
    let ends = w.integers(&[iterations(w.nest, w.nest.root, &1.into()), least.into()])?;
    let (is_large, has_data) = (
        w.compare(&ends[0], "uge", &ends[1], "index"),
        w.op("func.call @polyacc.has_data() : () -> i1"),
    );
    let passes = w.binary("ori", &is_large, &has_data, "i1");
    let (hoisted, callee) = (w.nest.hoisted.len(), &names.caller);
    let results = w.call_if(&passes, |w| {
        let mut arguments = String::new();
        for input in w.signature.inputs.clone() {
            arguments += &format!(
                ", {}",
                match input {
                    Input::Value(value) => w.value(value)?,
                    Input::Integer(value) => w.integer(&value)?,
                }
            );
        }
        // The source's loops would load these too, if they ran.
        w.nest
            .hoisted
            .clone()
            .into_iter()
            .try_for_each(|load| w.value(load).map(drop))?;
        let holds = w.assumptions_hold()?;
        let call = format!(
            "func.call @{callee}({holds}{arguments}) : (i1{}) -> {}",
            w.argument_types()?,
            w.results()
        );
        Ok(w.op_with(w.result_types().len(), call))
    })?;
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
    fn assumptions_hold(&mut self) -> Result<String> {
        let (mut tests, mut done) = (Vec::new(), std::collections::BTreeSet::new());
        for (test, outcome) in self.nest.guards.clone() {
            let name = self.value(test)?;
            tests.push(if outcome { name } else { self.not(&name) });
        }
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

//! Finds how far each array reaches, since a pointer does not say.
//!
//! The host goes through the first and the last iterations of each loop, with the source's branches, and computes only
//! addresses. All bytes between two that the source surely touches belong to one object.

use std::collections::{BTreeSet, HashSet};

use super::writer::{Input, Writer};
use crate::llvm::Value;
use crate::nest::{Access, Extent, Node, Range, Result, Symbol, refuse};
use crate::options::Options;
use crate::polynomial::{Atom, Polynomial};

/// Where data decides, the iterations that are looked at, at either end.
const DATA_MARGIN: i64 = 8;

/// What is found of an array, each as an `index`.
pub struct Reach {
    /// The first byte that is surely touched, and the end of the last.
    pub sure: [String; 2],
    /// In each dimension, the end of the subscripts that were seen.
    pub sizes: Vec<String>,
    /// Whether the source may read elements outside `sure`.
    pub is_partial: bool,
}

struct Survey {
    /// As memrefs of rank 0.
    cells: Vec<Reach>,
    /// The loads that bounds and subscripts depend on, of arrays that the nest does not write.
    loads: HashSet<Value>,
    /// The loops that are gone through whole, since a subscript in them is loaded.
    whole: BTreeSet<usize>,
    /// How many iterations are taken at either end of the others.
    margin: i64,
    /// The arrays that have an access which is seen, and one which is sure too.
    seen: HashSet<(usize, bool)>,
    /// Whether what is visited speculatively is visited under its condition next.
    are_seen_again: bool,
}

/// It is done only if `%holds`.
pub fn find(w: &mut Writer, body: &[Node], options: &Options) -> Result<Vec<Reach>> {
    let mut survey = Survey::plan(w, body, options)?;
    w.line("scf.if %holds {");
    w.region(|w| survey.nodes(w, body))?;
    w.line("}");
    for (number, array) in w.nest.arrays[..w.nest.shared_arrays()].iter().enumerate() {
        let is_whole_object = matches!(array.extent, Extent::Object(_)) && array.strides.len() == 1;
        let needs_sure = array.is_read && matches!(array.extent, Extent::Sampled);
        if !is_whole_object && !survey.seen.contains(&(number, needs_sure)) {
            let access = w
                .nest
                .accesses
                .iter()
                .find(|own| own.array == number)
                .expect("an array has one");
            return refuse(
                access.by,
                "data decides which elements of an array it touches, and the size of that is not known",
            );
        }
    }
    let mut load = |cell: &String| w.op(format_args!("memref.load {cell}[] : memref<index>"));
    Ok(Vec::from_iter(survey.cells.iter().map(|own| Reach {
        sure: own.sure.each_ref().map(&mut load),
        sizes: own.sizes.iter().map(&mut load).collect(),
        is_partial: own.is_partial,
    })))
}

/// Adds the loads that decide which elements of an array of unknown size are accessed, each with the access.
fn deciding_loads(w: &Writer, nodes: &[Node], tests: &[Value], found: &mut Vec<(Value, Value)>) {
    for node in nodes {
        match node {
            &Node::Effect(by) => {
                for access in w.nest.accesses.iter().filter(|own| {
                    own.by == by && matches!(w.nest.arrays[own.array].extent, Extent::Sampled)
                }) {
                    let is_sure =
                        |other: &Access| !other.is_conditional && other.address == access.address;
                    let tests = if access.writes || w.nest.accesses.iter().any(is_sure) {
                        &[]
                    } else {
                        tests
                    };
                    let loads = loads_behind(w, &access.address)
                        .into_iter()
                        .chain(loads_behind_values(w, tests.to_vec()));
                    found.extend(loads.map(|load| (load, by)));
                }
            }
            Node::If { test, arms, .. } => arms
                .iter()
                .for_each(|arm| deciding_loads(w, arm, &[tests, &[*test]].concat(), found)),
            Node::Loop(_, body) => deciding_loads(w, body, tests, found),
            Node::Unlikely(_) | Node::Bind(_) => {}
        }
    }
}

/// The loads inside the nest that `value` is computed from.
fn loads_behind(w: &Writer, value: &Polynomial) -> Vec<Value> {
    let (mut found, mut pending) = (Vec::new(), Vec::new());
    for atom in value.atoms().filter(|own| !own.is_invariant()) {
        match w.nest.symbol(atom) {
            Some(Symbol::Value(own)) => pending.push(*own),
            Some(Symbol::Quotient(dividend, _)) => found.extend(loads_behind(w, dividend)),
            _ => {}
        }
    }
    [found, loads_behind_values(w, pending)].concat()
}

fn loads_behind_values(w: &Writer, mut pending: Vec<Value>) -> Vec<Value> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    while let Some(value) = pending.pop().map(|own| w.nest.resolve(own)) {
        if w.nest.access(value, false).is_some() {
            found.push(value);
        } else if w.nest.defines(value) && !value.is("phi") && seen.insert(value) {
            pending.extend(value.operands());
        }
    }
    found
}

impl Survey {
    fn plan(w: &mut Writer, body: &[Node], options: &Options) -> Result<Self> {
        let (mut loads, mut whole) = (HashSet::new(), BTreeSet::new());
        let is_steady = |&load: &Value| {
            let base = w.nest.access(load, false).map(|own| own.base);
            w.nest.arrays.iter().all(|own| {
                Some(own.base) != base || !own.is_written && !matches!(own.extent, Extent::Local(_))
            })
        };
        for Range { lower, upper } in w.nest.ranges.values() {
            loads.extend(
                [lower, upper]
                    .into_iter()
                    .flat_map(|own| loads_behind(w, own))
                    .filter(is_steady),
            );
        }
        let mut deciding = Vec::new();
        deciding_loads(w, body, &[], &mut deciding);
        for (load, access) in deciding.into_iter().filter(|own| is_steady(&own.0)) {
            loads.insert(load);
            // Going through all of them may take as long as the source's loops.
            whole.extend(
                access
                    .block()
                    .into_iter()
                    .filter(|_| options.has_threshold)
                    .flat_map(|own| w.nest.loops.around(own)),
            );
        }
        if let Some(&load) = loads.iter().next().filter(|_| w.nest.is_sequence()) {
            return refuse(
                load,
                "an earlier loop may write what its bounds are loaded from",
            );
        }
        // More for a loop that is empty, or a branch that is not taken, at the very end.
        let is_exact = w
            .nest
            .arrays
            .iter()
            .all(|own| matches!(own.extent, Extent::Corners));
        let margin = match (is_exact, loads.is_empty()) {
            (true, _) => 1,
            (_, true) => 2,
            _ => DATA_MARGIN,
        };
        let mut cells = Vec::new();
        for rank in Vec::from_iter(
            w.nest.arrays[..w.nest.shared_arrays()]
                .iter()
                .map(|own| own.strides.len()),
        ) {
            let mut cell = |first: i64| {
                let (cell, first) = (
                    w.op("memref.alloca() : memref<index>"),
                    w.op(format_args!("arith.constant {first} : index")),
                );
                w.line(format_args!(
                    "memref.store {first}, {cell}[] : memref<index>"
                ));
                cell
            };
            cells.push(Reach {
                sure: [cell(i64::MAX), cell(0)],
                sizes: (0..rank).map(|_| cell(0)).collect(),
                is_partial: false,
            });
        }
        Ok(Self {
            cells,
            loads,
            whole,
            margin,
            seen: HashSet::new(),
            are_seen_again: false,
        })
    }

    /// Fails if the bounds of the loop are not known.
    fn each_iteration(
        &mut self,
        w: &mut Writer,
        number: usize,
        visit: &mut dyn FnMut(&mut Self, &mut Writer) -> Result<()>,
    ) -> Result<()> {
        // The first iteration is sure, in any loop.
        let first = w.nest.whiles.get(&number).map(|own| Range {
            lower: own.clone(),
            upper: own.clone() + 1,
        });
        let range = first.unwrap_or_else(|| w.nest.ranges[&number].clone());
        let names = w.integers(&[
            range.length(),
            range.lower,
            range.upper,
            0.into(),
            1.into(),
            self.margin.into(),
            (2 * self.margin).into(),
        ])?;
        let [length, lower, upper, zero, one, margin, most] = std::array::from_fn(|at| &names[at]);
        let count = if self.whole.contains(&number) {
            length.clone()
        } else {
            w.binary("minsi", length, most, "index")
        };
        let position = w.fresh();
        w.line(format_args!(
            "scf.for {position} = {zero} to {count} step {one} {{"
        ));
        let outcome = w.region(|w| {
            let (is_early, rest) = (
                w.compare(&position, "slt", margin, "index"),
                w.binary("subi", upper, &count, "index"),
            );
            let first = w.op(format_args!(
                "arith.select {is_early}, {lower}, {rest} : index"
            ));
            let counter = w.binary("addi", &first, &position, "index");
            w.bind(Input::Integer(Atom::Counter(number).into()), &counter);
            visit(self, w)
        });
        w.line("}");
        outcome
    }

    fn body(&mut self, w: &mut Writer, number: usize, body: &[Node]) -> Result<()> {
        w.nest
            .loops
            .header(number)
            .phis()
            .into_iter()
            .try_for_each(|phi| self.effect(w, phi))?;
        self.nodes(w, body)
    }

    fn nodes(&mut self, w: &mut Writer, nodes: &[Node]) -> Result<()> {
        for node in nodes {
            match node {
                &Node::Effect(effect) => self.effect(w, effect)?,
                Node::Loop(number, body) => {
                    let outcome = self
                        .each_iteration(w, *number, &mut |survey, w| survey.body(w, *number, body));
                    if let Err(refusal) = outcome
                        && !self.are_seen_again
                    {
                        return refuse(
                            refusal.at,
                            "the bounds of a loop in it depend on what it computes",
                        );
                    }
                }
                Node::If { arms, .. } => {
                    let condition = w.branch_condition(node).ok();
                    let was_speculative = w.is_speculative;
                    // The middle end takes both arms to run, unless it can model the test.
                    if !condition.as_ref().is_some_and(|own| own.is_affine) {
                        let are_seen_again =
                            self.are_seen_again || condition.is_some() && !was_speculative;
                        let outer = (
                            std::mem::replace(&mut self.are_seen_again, are_seen_again),
                            std::mem::replace(&mut w.is_speculative, true),
                        );
                        arms.iter()
                            .try_for_each(|arm| w.region(|w| self.nodes(w, arm)))?;
                        (self.are_seen_again, w.is_speculative) = outer;
                    }
                    if let Some(condition) =
                        condition.filter(|own| own.is_affine || !was_speculative)
                    {
                        w.line(format_args!("scf.if {} {{", condition.name));
                        w.region(|w| self.nodes(w, &arms[0]))?;
                        w.line("} else {");
                        w.region(|w| self.nodes(w, &arms[1]))?;
                        w.line("}");
                    }
                }
                Node::Unlikely(_) | Node::Bind(_) => {}
            }
        }
        Ok(())
    }

    fn effect(&mut self, w: &mut Writer, effect: Value) -> Result<()> {
        for access in [false, true]
            .map(|writes| w.nest.access(effect, writes).cloned())
            .into_iter()
            .flatten()
        {
            match access.counter {
                Some(number) => {
                    self.each_iteration(w, number, &mut |survey, w| survey.access(w, &access))?
                }
                None => self.access(w, &access)?,
            }
        }
        Ok(())
    }

    /// One whose subscripts cannot be computed here is left to the kernels' checks.
    fn access(&mut self, w: &mut Writer, access: &Access) -> Result<()> {
        if access.array >= self.cells.len() {
            return Ok(());
        }
        let ends = w.integers(&Vec::from_iter(
            access.subscripts.iter().map(|own| own.clone() + 1),
        ));
        let mut around = w
            .nest
            .live_loops()
            .into_iter()
            .filter(|&own| w.nest.loops.defines(own, access.by))
            .chain(access.counter);
        let is_whole =
            around.all(|own| self.whole.contains(&own) && w.nest.ranges.contains_key(&own));
        let is_all_seen = is_whole && ends.is_ok() && !w.is_speculative;
        self.cells[access.array].is_partial |=
            !access.writes && !is_all_seen && !self.are_seen_again;
        let Ok(ends) = ends else {
            return Ok(());
        };
        let update = |w: &mut Writer, operation: &str, cell: &str, value: &str| {
            let old = w.op(format_args!("memref.load {cell}[] : memref<index>"));
            let new = w.binary(operation, &old, value, "index");
            w.line(format_args!("memref.store {new}, {cell}[] : memref<index>"));
        };
        let Reach { sure, sizes, .. } = &self.cells[access.array];
        sizes
            .iter()
            .zip(&ends)
            .for_each(|(cell, end)| update(w, "maxsi", cell, end));
        self.seen
            .extend([(access.array, false), (access.array, !w.is_speculative)]);
        if !w.is_speculative {
            let bytes = w.integers(&[
                access.address.clone(),
                access.address.clone() + w.nest.module.bytes_of(access.ty),
            ])?;
            update(w, "minsi", &sure[0], &bytes[0]);
            update(w, "maxsi", &sure[1], &bytes[1]);
            if self.loads.contains(&access.by) {
                let loaded = w.load_on_the_host(access.by, &bytes[0])?;
                w.bind(Input::Value(access.by), &loaded);
            }
        }
        Ok(())
    }
}

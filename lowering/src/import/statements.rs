//! Cuts the source into statements, between which no SSA value flows.
//!
//! Each store becomes a statement that computes its value afresh, repeating loads and arithmetic,
//! since small statements leave the scheduler the most freedom. A load cannot be repeated once its
//! array may have been written. Then, within a segment, the stores concerned become one statement;
//! across segments, the value goes through a temporary. An accumulator's statement rather runs early
//! than merges, since only on its own is it seen to be a reduction.

use super::source::{Source, Subscript, Unit};
use polyacc_dialects::prelude::*;
use std::collections::{BTreeSet, HashSet};

/// How many units a statement may share with the one before it; past that the two become one. A
/// long chain of arithmetic with a store at each link would otherwise cost quadratic work.
const MAX_REPEATED_UNITS: usize = 32;

pub(super) struct Statements<'c> {
    /// In source order.
    pub list: Vec<Statement<'c>>,
    /// The values that go through temporaries, in source order.
    pub spilled: Vec<Value<'c>>,
}

pub(super) struct Statement<'c> {
    /// A position in [`Source::segments`].
    pub segment: usize,
    /// The units that it runs for their effect: they write arrays or assert, or their results are spilled.
    pub roots: Vec<usize>,
    /// Those and all that they need.
    pub units: BTreeSet<usize>,
    /// The values that it reads from temporaries.
    pub fetched: Vec<Value<'c>>,
    pub shortcut: Option<Shortcut<'c>>,
}

/// A statement takes `by` in place of a `value` that it would compute from it.
#[derive(Clone, Copy)]
pub(super) struct Shortcut<'c> {
    pub value: Value<'c>,
    pub by: Value<'c>,
}

pub(super) fn form<'c>(source: &Source<'c>) -> Statements<'c> {
    let (mut list, mut spilled) = (Vec::new(), HashSet::new());
    // Backwards, since a statement asks earlier segments to spill.
    for segment in (0..source.segments.len()).rev() {
        for mut statement in group(source, segment, &spilled).into_iter().rev() {
            statement.import_values(source);
            spilled.extend(statement.fetched.iter().copied());
            list.push(statement);
        }
    }
    list.reverse();
    let results = source.units.iter().flat_map(Unit::results);
    let spilled = results.filter(|value| spilled.contains(value)).collect();
    Statements { list, spilled }
}

/// The statements of a segment, with the units that they need from that segment.
fn group<'c>(
    source: &Source<'c>,
    segment: usize,
    spilled: &HashSet<Value<'c>>,
) -> Vec<Statement<'c>> {
    let units = source.segments[segment].units.clone();
    let is_root = |&position: &usize| {
        let unit = &source.units[position];
        !unit.writes.is_empty()
            || source.asserts(position)
            || unit.results().iter().any(|result| spilled.contains(result))
    };
    let mut statements: Vec<Statement> = Vec::new();
    for root in units.clone().filter(is_root) {
        let needed = source.slice(root, units.start);
        // The statement must start early enough to see what its loads saw, and it cannot repeat
        // a loop that stores.
        let starts = needed.iter().filter_map(|&unit| {
            let stores = !source.units[unit].writes.is_empty();
            (stores.then_some(unit)).or_else(|| source.first_clobber(unit, root))
        });
        let start = starts.min().unwrap_or(root);
        let mut statement = Statement {
            segment,
            roots: vec![root],
            units: needed,
            fetched: Vec::new(),
            shortcut: None,
        };
        let is_too_late = |other: &Statement| other.roots.iter().any(|&root| root >= start);
        let mut first = statements
            .iter()
            .position(is_too_late)
            .unwrap_or(statements.len());
        let accumulates = statement.accumulates(source);
        if accumulates && statement.can_precede(source, &statements[first..]) {
            statements.insert(first, statement);
            continue;
        }
        // An assertion is about what follows it.
        let joins = |previous: &Statement| {
            previous.units.intersection(&statement.units).count() > MAX_REPEATED_UNITS
                || !accumulates
                    && previous
                        .roots
                        .iter()
                        .all(|&root| source.units[root].op.is("cf.assert"))
        };
        while let Some(previous) = statements[..first].last()
            && joins(previous)
            && !previous.accumulates(source)
        {
            first -= 1;
        }
        for mut previous in statements.split_off(first) {
            statement.roots.append(&mut previous.roots);
            statement.units.append(&mut previous.units);
        }
        statement.roots.sort_unstable();
        statements.push(statement);
    }
    statements
}

impl<'c> Statement<'c> {
    /// Without the units that `shortcut` saves. It must have one root, and fetch nothing.
    pub fn with_shortcut(&self, source: &Source<'c>, shortcut: Shortcut<'c>) -> Self {
        let mut units = BTreeSet::from_iter(self.roots.iter().copied());
        for &unit in self.units.iter().rev() {
            if units.contains(&unit) {
                let inputs = match source.units[unit].results().contains(&shortcut.value) {
                    true => &[shortcut.by][..],
                    false => &source.units[unit].inputs,
                };
                units.extend(inputs.iter().filter_map(|v| source.definitions.get(v)));
            }
        }
        Self {
            segment: self.segment,
            roots: self.roots.clone(),
            units,
            fetched: Vec::new(),
            shortcut: Some(shortcut),
        }
    }

    /// Positions in [`Source::accesses`].
    pub fn accesses(&self, source: &Source) -> impl Iterator<Item = usize> {
        (self.units.iter()).flat_map(|&unit| source.units[unit].accesses.clone())
    }

    /// What it takes for `value`.
    pub fn resolve(&self, value: Value<'c>) -> Value<'c> {
        let shortcut = self.shortcut.filter(|shortcut| shortcut.value == value);
        shortcut.map_or(value, |shortcut| shortcut.by)
    }

    /// Whether it only updates an element that other iterations update too.
    fn accumulates(&self, source: &Source) -> bool {
        let [root] = self.roots[..] else {
            return false;
        };
        let depth = source.segments[self.segment].loops.len();
        let [write] = source.accesses_of(root) else {
            return false;
        };
        let subscripts = write.subscripts.iter().filter_map(Subscript::as_affine);
        let varying = BTreeSet::from_iter(subscripts.flat_map(|subscript| subscript.depths()));
        let mut reads = self.units.iter().flat_map(|&unit| source.accesses_of(unit));
        write.writes
            && varying.len() < depth
            && reads.any(|read| !read.writes && read.array == write.array)
    }

    /// Whether it gives the same result before `others`, which precede it in the source.
    fn can_precede(&self, source: &Source, others: &[Self]) -> bool {
        let own = &source.units[self.roots[0]].writes;
        let commutes = |&root: &usize| {
            let written = &source.units[root].writes;
            let needs_it = |&unit: &usize| {
                let reads = &source.units[unit].reads;
                unit == root || unit > root && reads.iter().any(|array| written.contains(array))
            };
            let sees_us = |unit: usize| {
                let Unit { reads, writes, .. } = &source.units[unit];
                reads.iter().chain(writes).any(|array| own.contains(array))
            };
            !self.units.iter().any(needs_it) && !source.slice(root, 0).into_iter().any(sees_us)
        };
        others.iter().flat_map(|other| &other.roots).all(commutes)
    }

    /// Gets each value that comes from an earlier segment, by computing it again or by fetching it.
    fn import_values(&mut self, source: &Source<'c>) {
        let first = source.segments[self.segment].units.start;
        let inputs = Vec::from_iter(
            self.units
                .iter()
                .flat_map(|&unit| &source.units[unit].inputs),
        );
        for input in inputs {
            let Some(&definition) = source.definitions.get(input) else {
                continue;
            };
            if definition >= first
                || self.units.contains(&definition)
                || self.fetched.contains(input)
            {
                continue;
            }
            let needed = source.slice(definition, 0);
            if needed.iter().all(|&unit| self.can_repeat(source, unit)) {
                self.units.extend(needed);
            } else {
                self.fetched.push(*input);
            }
        }
    }

    /// Whether `unit`, of an earlier segment, would give the same results in this statement.
    fn can_repeat(&self, source: &Source, unit: usize) -> bool {
        // An accumulator's update between two of the roots may have been moved ahead of both.
        let last_root = self.roots[self.roots.len() - 1];
        // In a loop that `unit` is outside of, all of the body may run before this statement does.
        let mut loops = source.segments[self.segment]
            .loops
            .iter()
            .map(|&id| &source.loops[id].units);
        let end = loops
            .find(|units| !units.contains(&unit))
            .map_or(last_root, |units| units.end);
        source.units[unit].writes.is_empty() && source.first_clobber(unit, end).is_none()
    }
}

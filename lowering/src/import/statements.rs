//! Cuts the source into statements, between which no SSA value flows.
//!
//! Each store becomes a statement that computes its value afresh, repeating loads and arithmetic,
//! since small statements leave the scheduler the most freedom. A load cannot be repeated once its
//! array may have been written. Then, within a segment, the stores concerned become one statement;
//! across segments, the value goes through a temporary.

use super::source::Source;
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
    /// The units that it runs for their effect: they write arrays, or their results are spilled.
    pub roots: Vec<usize>,
    /// Those and all that they need.
    pub units: BTreeSet<usize>,
    /// The values that it reads from temporaries.
    pub fetched: Vec<Value<'c>>,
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
    let results = source.units.iter().flat_map(|unit| unit.op.results());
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
    let is_root = |&unit: &usize| {
        let unit = &source.units[unit];
        unit.writes
            || unit
                .op
                .results()
                .iter()
                .any(|result| spilled.contains(result))
    };
    let mut statements: Vec<Statement> = Vec::new();
    for root in units.clone().filter(is_root) {
        let needed = slice(source, root, units.start);
        // The statement must start early enough to see what its loads saw, and it cannot repeat
        // an `scf.if` that stores.
        let starts = needed
            .iter()
            .filter_map(|&unit| match source.units[unit].writes {
                true => Some(unit),
                false => source.first_clobber(unit, root),
            });
        let start = starts.min().unwrap_or(root);
        let mut statement = Statement {
            segment,
            roots: vec![root],
            units: needed,
            fetched: Vec::new(),
        };
        while let Some(mut previous) = statements.pop_if(|previous| {
            previous.roots.last().is_some_and(|&last| last >= start)
                || previous.units.intersection(&statement.units).count() > MAX_REPEATED_UNITS
        }) {
            previous.roots.append(&mut statement.roots);
            previous.units.append(&mut statement.units);
            statement = previous;
        }
        statements.push(statement);
    }
    statements
}

/// `root` and the units from `first` on that it needs.
fn slice(source: &Source, root: usize, first: usize) -> BTreeSet<usize> {
    let (mut needed, mut pending) = (BTreeSet::new(), vec![root]);
    while let Some(unit) = pending.pop() {
        if unit >= first && needed.insert(unit) {
            let inputs = source.units[unit].inputs.iter();
            pending.extend(inputs.filter_map(|input| source.definitions.get(input)));
        }
    }
    needed
}

impl<'c> Statement<'c> {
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
            let needed = slice(source, definition, 0);
            if needed.iter().all(|&unit| self.can_repeat(source, unit)) {
                self.units.extend(needed);
            } else {
                self.fetched.push(*input);
            }
        }
    }

    /// Whether `unit`, of an earlier segment, would give the same results in this statement.
    fn can_repeat(&self, source: &Source, unit: usize) -> bool {
        // In a loop that `unit` is outside of, all of the body may run before this statement does.
        let mut loops = source.segments[self.segment]
            .loops
            .iter()
            .map(|&id| &source.loops[id]);
        let end = loops
            .find(|units| !units.contains(&unit))
            .map_or(self.roots[0], |units| units.end);
        !source.units[unit].writes && source.first_clobber(unit, end).is_none()
    }
}

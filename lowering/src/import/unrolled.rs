//! Finds the copies that unrolling made of a loop's body, and gives them a loop of their own.
//!
//! The unrolled loop is then a tile loop, which [`super::tiles`] can drop. Copies are statements or
//! nests that follow each other, or the updates of an accumulator within one statement.

use super::condition::Condition::{AtMost, Less};
use super::expr::{Affine, Atom};
use super::instances::{Band, Instances, Leaf, Reference};
use super::source::Source;
use super::statements::{Shortcut, Statement};
use super::tiles::MAX_STATEMENTS;
use crate::operations::{as_memory_op, is_arithmetic};
use crate::options::FloatMode;
use polyacc_dialects::prelude::*;
use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

const MAX_COPIES: usize = 64;

pub(super) struct Unrolled<'a, 'c> {
    pub source: &'a Source<'c>,
    pub fp: FloatMode,
    /// Of the loop that may have been unrolled.
    pub depth: usize,
    pub step: i64,
    /// A [`Band::id`] that is not in use, and nor is any greater.
    pub next_id: &'a Cell<usize>,
}

impl<'c> Unrolled<'_, 'c> {
    /// The same instances in the same order, if every statement of the loop has copies.
    pub fn rolled(&self, inside: &[Instances<'c>]) -> Option<Vec<Instances<'c>>> {
        self.rolled_at(self.depth + 1, inside)
    }

    /// The statements of `rest` share their first `depth` loops.
    fn rolled_at(&self, depth: usize, mut rest: &[Instances<'c>]) -> Option<Vec<Instances<'c>>> {
        let mut rolled = Vec::new();
        while let [first, ..] = rest {
            let (statements, taken) = match self.leading_copies(depth, rest) {
                Some(found) => found,
                None if first.bands.len() == depth => (vec![self.one_update(first)?], 1),
                None => {
                    let nest = rest.partition_point(|each| each.shared_depth(first) > depth);
                    (self.rolled_at(depth + 1, &rest[..nest])?, nest)
                }
            };
            rolled.extend(statements);
            rest = &rest[taken..];
        }
        Some(rolled)
    }

    /// A loop for the copies that `all` starts with, and how many statements it stands for.
    fn leading_copies(
        &self,
        depth: usize,
        all: &[Instances<'c>],
    ) -> Option<(Vec<Instances<'c>>, usize)> {
        // How many loops a statement shares with the one before it.
        let joint = |at: usize| match at {
            _ if at == 0 || at == all.len() => depth,
            _ => all[at - 1].shared_depth(&all[at]),
        };
        let are_copies = |&(length, count): &(usize, usize)| {
            joint(length * count) == depth
                && (length..length * count).all(|at| {
                    let (first, other) = (&all[at % length], &all[at]);
                    joint(at) == joint(at % length)
                        && self.is_copy(first, other, Place::new(at / length, count))
                })
        };
        let counts = |length| (2..=MAX_COPIES.min(all.len() / length)).map(move |n| (length, n));
        let (length, count) = (1..=MAX_STATEMENTS).flat_map(counts).find(are_copies)?;
        let band = self.new_band();
        let rolled = (all[..length].iter()).map(|each| self.repeated(each, depth, band, count));
        Some((Option::from_iter(rolled)?, length * count))
    }

    fn is_copy(&self, first: &Instances<'c>, other: &Instances<'c>, place: Place) -> bool {
        first.constraints == other.constraints
            && first.iterators == other.iterators
            && self.follows(first, other, place)
    }

    /// Whether the two do the same wherever their dimensions are equal.
    pub fn are_alike(&self, first: &Instances<'c>, other: &Instances<'c>) -> bool {
        self.follows(first, other, Place::new(0, 1))
    }

    /// Whether `other` does what `first` would, moved on to `place`.
    fn follows(&self, first: &Instances<'c>, other: &Instances<'c>, place: Place) -> bool {
        let (Some((_, store)), Some((_, other_store))) = (self.store(first), self.store(other))
        else {
            return false;
        };
        let kinds = |each: &Instances| Vec::from_iter(each.bands.iter().map(|b| b.is_parallel));
        let pair = Pair {
            unrolled: self,
            statements: [first, other],
            place,
        };
        pair.same_element([store, other_store])
            && kinds(first) == kinds(other)
            && pair.same_value([store.operand(0), other_store.operand(0)], None)
    }

    /// A loop around the first of several updates that a statement makes before it stores.
    fn one_update(&self, lone: &Instances<'c>) -> Option<Instances<'c>> {
        let (statement, store) = self.store(lone)?;
        let written = self.reference(lone, store)?;
        let reads = (lone.references.iter()).filter(|r| r.array == written.array && !r.writes);
        let [read] = Vec::from_iter(reads)[..] else {
            return None;
        };
        let stands_still = |subscript: &Option<Affine>| {
            let stride = (subscript.as_ref()).and_then(|each| self.stride(lone, each, 1));
            stride == Some(0)
        };
        if statement.shortcut.is_some()
            || read.subscripts != written.subscripts
            || !written.subscripts.iter().all(stands_still)
        {
            return None;
        }

        // The accumulator, and all that is computed from it.
        let mut partials = self.source.accesses[read.access?].op.results();
        let mut seen = HashSet::<_>::from_iter(partials.iter().copied());
        for unit in statement.units.iter().map(|&at| &self.source.units[at]) {
            if unit.inputs.iter().any(|input| seen.contains(input)) {
                partials.extend(unit.results());
                seen.extend(unit.results());
            }
        }
        if partials.last() != Some(&store.operand(0)) {
            return None;
        }
        let (shortcut, count) =
            (self.chain(lone, &partials)).or_else(|| self.sum(lone, &partials))?;

        let statement = statement.with_shortcut(self.source, shortcut);
        let accesses = HashSet::<_>::from_iter(statement.accesses(self.source).map(Some));
        let mut first = lone.clone();
        (first.references).retain(|each| accesses.contains(&each.access));
        first.leaf = Leaf::Statement(Rc::new(statement));
        self.repeated(&first, lone.bands.len(), self.new_band(), count)
    }

    /// `f(f(x, A[k]), A[k + 1])`: the way to its first update, and the number of updates.
    fn chain(&self, lone: &Instances<'c>, partials: &[Value<'c>]) -> Option<(Shortcut<'c>, usize)> {
        let links = partials.len() - 1;
        let mut counts = (2..=MAX_COPIES.min(links)).filter(|count| links.is_multiple_of(*count));
        counts.find_map(|count| {
            let after = |updates: usize| partials[updates * links / count];
            let repeats = (1..count).all(|copy| {
                let before = [after(0), after(copy)];
                (self.within(lone, Place::new(copy, count)))
                    .same_value([after(1), after(copy + 1)], Some(before))
            });
            let shortcut = Shortcut {
                value: after(count),
                by: after(1),
            };
            repeats.then_some((shortcut, count))
        })
    }

    /// The same for `x + (A[k] + A[k + 1])`, which is a chain once it is reassociated.
    fn sum(&self, lone: &Instances<'c>, partials: &[Value<'c>]) -> Option<(Shortcut<'c>, usize)> {
        let (&[accumulator, result], FloatMode::Reorder | FloatMode::Fast) = (partials, self.fp)
        else {
            return None;
        };
        let update = result.defining_op()?;
        let total = match (update.name(), &update.operands()[..]) {
            ("arith.addf" | "arith.subf", &[left, total]) if left == accumulator => total,
            ("arith.addf", &[total, _]) => total,
            _ => return None,
        };
        let (mut terms, mut pending) = (Vec::new(), vec![total]);
        while let Some(value) = pending.pop() {
            let is_own = self.source.definitions.contains_key(&value);
            match value.defining_op() {
                _ if value == accumulator || terms.len() == MAX_COPIES => return None,
                Some(op) if is_own && op.is("arith.addf") => {
                    pending.extend([op.operand(1), op.operand(0)]);
                }
                _ => terms.push(value),
            }
        }
        let count = terms.len();
        let repeats = (1..count).all(|copy| {
            (self.within(lone, Place::new(copy, count))).same_value([terms[0], terms[copy]], None)
        });
        let shortcut = Shortcut {
            value: total,
            by: terms[0],
        };
        (count > 1 && repeats).then_some((shortcut, count))
    }

    fn within<'p>(&'p self, lone: &'p Instances<'c>, place: Place) -> Pair<'p, 'c> {
        Pair {
            unrolled: self,
            statements: [lone, lone],
            place,
        }
    }

    /// `first` in a new loop at `depth`, whose iterations are its `count` copies.
    fn repeated(
        &self,
        first: &Instances<'c>,
        depth: usize,
        band: Band,
        count: usize,
    ) -> Option<Instances<'c>> {
        let mut rolled = first.map(&|expr| {
            expr.substitute(&|atom| match *atom {
                Atom::Iterator(own) if own >= depth => Some(Affine::iterator(own + 1)),
                _ => None,
            })
        })?;
        let in_subscripts = Affine::iterator(rolled.iterators.len());
        for reference in &mut rolled.references {
            for subscript in &mut reference.subscripts {
                let plain = subscript.take()?;
                let stride = self.stride(first, &plain, count)?;
                *subscript = Some(plain.plus(stride, &in_subscripts)?);
            }
        }
        let copy = Affine::iterator(depth);
        rolled.bands.insert(depth, band);
        rolled.iterators.push(copy.clone());
        let end = i64::try_from(count).ok()?.into();
        (rolled.constraints).extend([AtMost(0.into(), copy.clone()), Less(copy, end)]);
        Some(rolled)
    }

    /// How far a subscript must move from one copy to the next, for `count` of them to make a step.
    fn stride(&self, statement: &Instances, subscript: &Affine, count: usize) -> Option<i64> {
        let factor = (statement.own(subscript)?).coefficient(&Atom::Iterator(self.depth));
        let (whole, count) = (factor.checked_mul(self.step)?, i64::try_from(count).ok()?);
        (whole % count == 0).then_some(whole / count)
    }

    fn new_band(&self) -> Band {
        Band {
            id: self.next_id.replace(self.next_id.get() + 1),
            is_parallel: false,
        }
    }

    /// The statement and its store, if it always stores once and takes nothing from a temporary.
    fn store<'s>(&self, instances: &'s Instances<'c>) -> Option<(&'s Statement<'c>, Op<'c>)> {
        let Leaf::Statement(statement) = &instances.leaf else {
            return None;
        };
        let [root] = statement.roots[..] else {
            return None;
        };
        let unit = &self.source.units[root];
        as_memory_op(unit.op)?.stored?;
        (unit.outer == unit.op && statement.fetched.is_empty()).then_some((statement, unit.op))
    }

    fn reference<'s>(&self, statement: &'s Instances, access: Op<'c>) -> Option<&'s Reference> {
        statement.reference(*self.source.references.get(&access)?)
    }
}

/// Which copy of how many.
#[derive(Clone, Copy)]
struct Place {
    copy: usize,
    count: usize,
}

impl Place {
    fn new(copy: usize, count: usize) -> Self {
        Self { copy, count }
    }
}

/// Compares parts of the first copy with those of what may be a later one.
struct Pair<'a, 'c> {
    unrolled: &'a Unrolled<'a, 'c>,
    statements: [&'a Instances<'c>; 2],
    place: Place,
}

impl<'c> Pair<'_, 'c> {
    /// Whether two loads or stores are as far apart as the copies.
    fn same_element(&self, accesses: [Op<'c>; 2]) -> bool {
        let (Self { unrolled, .. }, [first, other]) = (self, self.statements);
        let (Some(early), Some(late)) = (
            unrolled.reference(first, accesses[0]),
            unrolled.reference(other, accesses[1]),
        ) else {
            return false;
        };
        let follows = |early: Option<&Affine>, late: Option<&Affine>| {
            let stride = unrolled.stride(first, early?, self.place.count)?;
            let distance = stride.checked_mul(i64::try_from(self.place.copy).ok()?)?;
            Some(first.own(early?)?.offset(distance)? == other.own(late?)?)
        };
        let mut subscripts = early.subscripts.iter().zip(&late.subscripts);
        early.array == late.array
            && subscripts.all(|(early, late)| follows(early.as_ref(), late.as_ref()) == Some(true))
    }

    /// Whether two values are computed alike from such loads. Where the first has one of
    /// `accumulators`, the second must have the other.
    fn same_value(&self, values: [Value<'c>; 2], accumulators: Option<[Value<'c>; 2]>) -> bool {
        let source = self.unrolled.source;
        let (mut pending, mut seen) = (vec![values], HashSet::new());
        while let Some(values) = pending.pop() {
            let values = [0, 1].map(|side| match &self.statements[side].leaf {
                Leaf::Statement(statement) => statement.resolve(values[side]),
                Leaf::Kill(_) => values[side],
            });
            let [one, other] = values;
            let is_from_above = one == other && !source.definitions.contains_key(&one);
            if is_from_above || Some(values) == accumulators || !seen.insert(values) {
                continue;
            }
            let (Some(first), Some(second)) = (one.defining_op(), other.defining_op()) else {
                return false;
            };
            if accumulators.is_some_and(|[own, _]| own == one) || one.ty() != other.ty() {
                return false;
            } else if is_same_arithmetic(first, second) {
                let operands = first.operands().into_iter().zip(second.operands());
                pending.extend(operands.map(<[_; 2]>::from));
            } else if !self.same_element([first, second]) {
                return false;
            }
        }
        true
    }
}

fn is_same_arithmetic<'c>(one: Op<'c>, other: Op<'c>) -> bool {
    is_arithmetic(one)
        && one.name() == other.name()
        && one.results().len() == 1
        && one.attrs() == other.attrs()
}

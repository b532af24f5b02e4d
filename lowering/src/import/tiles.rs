//! Undoes tiling and unrolling, so that the scheduler sees the plain nest.
//!
//! A tile loop is dropped if the loops in it tell its iteration, and if isl proves that every two
//! instances that may touch one element, one of them to write it, keep their order without it. The
//! model then computes what the source does, bit for bit, but for sums that [`FloatMode::Reorder`] lets
//! it reassociate.

use super::condition::Condition::{self, All, Any, Equal, Less};
use super::control::Lattice;
use super::expr::{Affine, Atom};
use super::instances::Instances;
use super::remainder;
use super::scope::Forbidden;
use super::source::Source;
use super::unrolled::Unrolled;
use crate::options::FloatMode;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

/// The check is quadratic in the statements of a tile.
pub(super) const MAX_STATEMENTS: usize = 24;

/// `fresh` are the arrays that the innermost loop around all their uses fills anew each time.
/// The result is what the new model does not cover.
pub(super) fn merge<'c>(
    source: &Source<'c>,
    fresh: &BTreeSet<usize>,
    fp: FloatMode,
    all: &mut Vec<Instances<'c>>,
) -> Vec<Forbidden> {
    let mut forbidden = Vec::new();
    let next_id = &Cell::new(source.loops.len());
    for (id, each) in source.loops.iter().enumerate().rev() {
        let depth_in = |statement: &Instances| statement.bands.iter().position(|b| b.id == id);
        let (Some(first), Some(lattice)) = (
            all.iter().position(|s| depth_in(s).is_some()),
            &each.lattice,
        ) else {
            continue;
        };
        let count = all[first..].iter().map_while(depth_in).count();
        let tile = Tile {
            depth: depth_in(&all[first]).unwrap_or_default(),
            lattice,
        };
        let is_inside = |&array: &usize| {
            let mut outside = all[..first].iter().chain(&all[first + count..]);
            !outside.any(|statement| statement.touches(array))
        };
        let fresh = fresh.iter().copied().filter(is_inside).collect();
        let inside = &all[first..first + count];
        let unrolled = Unrolled {
            source,
            fp,
            depth: tile.depth,
            step: lattice.step,
            next_id,
        };
        let merged = tile.dropped(inside, &fresh).or_else(|| {
            // What the source declares of its iterations would be lost.
            if each.is_parallel {
                return None;
            }
            tile.dropped(&unrolled.rolled(inside)?, &fresh)
        });
        let Some(merged) = merged else { continue };
        let end = first + count;
        match remainder::join(&unrolled, &merged, &all[end..]) {
            Some(joined) => {
                all.splice(first..end + merged.len(), joined.statements);
                forbidden.extend(joined.forbidden);
            }
            None => drop(all.splice(first..end, merged)),
        }
    }
    forbidden
}

struct Tile<'a> {
    depth: usize,
    lattice: &'a Lattice,
}

/// Two inequalities, as what they say is not negative, that leave the tile iterator one value.
struct Window {
    from: Affine,
    to: Affine,
    /// That value.
    tile: Affine,
}

impl Tile<'_> {
    fn atom(&self) -> Atom {
        Atom::Iterator(self.depth)
    }

    fn is_in(&self, variables: Vec<&Atom>) -> bool {
        variables.contains(&&self.atom())
    }

    fn dropped<'c>(
        &self,
        inside: &[Instances<'c>],
        fresh: &BTreeSet<usize>,
    ) -> Option<Vec<Instances<'c>>> {
        if inside.len() > MAX_STATEMENTS {
            return None;
        }
        let shifted = self.shifted(inside)?;
        let windows: Vec<_> = Option::from_iter(shifted.iter().map(|each| self.window(each)))?;
        let merged = shifted.iter().zip(&windows);
        let merged = Option::from_iter(merged.map(|(each, window)| self.without(each, window)))?;

        let is_private = |&array: &usize| {
            let users = shifted
                .iter()
                .zip(&windows)
                .filter(|(s, _)| s.touches(array));
            let users = Vec::from_iter(users);
            users.first().is_none_or(|(first, window)| {
                let shared = users.iter().map(|(s, _)| first.shared_depth(s)).min();
                users.iter().all(|(_, own)| own.tile == window.tile)
                    && window.tile.depths().all(|depth| Some(depth) < shared)
            })
        };
        let private = fresh.iter().copied().filter(is_private).collect();
        let statements = || shifted.iter().enumerate();
        let keeps_order = statements().all(|(a, early)| {
            statements().all(|(b, late)| {
                let swapped = self.swapped(early, late, a > b, &private);
                swapped.is_some_and(|pairs| {
                    pairs == Condition::constant(false) || pairs.is_surely_false()
                })
            })
        });
        keeps_order.then_some(merged)
    }

    /// Where a point loop counts from 0 and subscripts add the tile's start, it counts from there.
    fn shifted<'c>(&self, inside: &[Instances<'c>]) -> Option<Vec<Instances<'c>>> {
        let mut shifts = BTreeMap::new();
        for statement in inside {
            let is_plain = |each: &Instances| {
                let mut subscripts = each.subscripts();
                subscripts.all(|e| each.own(e).is_some_and(|e| !self.is_in(e.variables())))
            };
            if is_plain(statement) {
                continue;
            }
            let subscripts = statement.subscripts();
            let subscript = (subscripts.filter_map(|e| statement.own(e)))
                .find(|e| e.coefficient(&self.atom()) != 0)?;
            let shift = (self.depth + 1..statement.bands.len()).find_map(|point| {
                let weight = subscript.coefficient(&Atom::Iterator(point));
                let factor = subscript.coefficient(&self.atom()).checked_div(weight)?;
                let moved = self.shift(statement, point, factor)?;
                (is_plain(&moved) && self.window(&moved).is_some()).then_some((point, factor))
            })?;
            if shifts
                .insert(statement.bands[shift.0].id, shift.1)
                .is_some_and(|old| old != shift.1)
            {
                return None;
            }
        }
        let shifted = inside.iter().map(|statement| {
            let mut bands = statement.bands.iter().enumerate();
            bands.try_fold(statement.clone(), |moved, (point, band)| {
                match shifts.get(&band.id) {
                    Some(&factor) => self.shift(&moved, point, factor),
                    None => Some(moved),
                }
            })
        });
        shifted.collect()
    }

    fn shift<'c>(
        &self,
        statement: &Instances<'c>,
        point: usize,
        factor: i64,
    ) -> Option<Instances<'c>> {
        let old = Affine::iterator(point).plus(-factor, &self.atom().into())?;
        statement.map(&|expr| expr.with_iterator(point, &old))
    }

    fn window(&self, statement: &Instances) -> Option<Window> {
        let slacks = Vec::from_iter(statement.constraints.iter().filter_map(Condition::slack));
        let Lattice { start, step } = self.lattice;
        slacks.iter().find_map(|from| {
            let weight = -from.coefficient(&self.atom());
            let point = from.clone().plus(weight, &self.atom().into())?;
            let period = weight.checked_mul(*step).filter(|&period| period > 0)?;
            let closes = |to: &&Affine| {
                let width = from.clone().plus(1, to).and_then(|sum| sum.as_constant());
                width.is_some_and(|width| width < period)
            };
            let to = slacks.iter().find(closes)?;
            let is_inner = point.depths().any(|depth| depth > self.depth);
            if !is_inner || self.is_in(point.variables()) {
                return None;
            }
            let tiles = point.plus(-weight, start)?.floor(period);
            Some(Window {
                from: from.clone(),
                to: to.clone(),
                tile: start.clone().plus(*step, &tiles)?,
            })
        })
    }

    /// The same instances with no dimension for the tile, if their domain is as simple.
    fn without<'c>(&self, statement: &Instances<'c>, window: &Window) -> Option<Instances<'c>> {
        let constraints = statement.constraints.iter().map(|each| match each.slack() {
            Some(slack) if self.is_in(each.variables()) => Condition::not_negative(&slack),
            _ => each.clone(),
        });
        let (tiled, mut kept): (Vec<_>, Vec<_>) =
            constraints.partition(|c| self.is_in(c.variables()));
        let mut derived = Vec::from_iter(tiled.iter().filter_map(|each| self.derive(each, window)));
        derived.retain(|each| each.follows_from(&statement.constraints));
        while let Some(candidate) = derived.pop() {
            if !candidate.follows_from(&[&kept[..], &derived].concat()) {
                let is_divided = |atom: &Atom| !atom.is_invariant() && atom.variables() != [atom];
                if (candidate.slack()).is_some_and(|e| e.terms().any(|(atom, _)| is_divided(atom)))
                {
                    return None;
                }
                kept.push(candidate);
            }
        }
        let in_tile = |expr: &Affine| expr.with_iterator(self.depth, &window.tile);
        if !All(tiled).map(&in_tile)?.follows_from(&kept) {
            return None;
        }

        let mut merged = Instances {
            constraints: kept,
            ..statement.clone()
        };
        let tile = merged.bands.remove(self.depth);
        for band in &mut merged.bands[self.depth..] {
            band.is_parallel &= tile.is_parallel;
        }
        merged.map(&|expr| {
            in_tile(expr)?.substitute(&|atom| match *atom {
                Atom::Iterator(depth) if depth > self.depth => Some(Affine::iterator(depth - 1)),
                _ => None,
            })
        })
    }

    /// What a constraint on the tile probably says of the points.
    fn derive(&self, constraint: &Condition, window: &Window) -> Option<Condition> {
        let Lattice { start, step } = self.lattice;
        let Some(slack) = constraint.slack() else {
            return constraint.map(&|expr| expr.with_iterator(self.depth, start));
        };
        let weight = slack.coefficient(&self.atom());
        if weight == 0 || slack == window.from || slack == window.to {
            return None;
        }
        let steps = slack
            .with_iterator(self.depth, start)?
            .floor(weight.abs().checked_mul(*step)?);
        let extreme = start.clone().plus(-weight.signum() * step, &steps)?;
        let side = if weight > 0 { &window.from } else { &window.to };
        let derived = side.with_iterator(self.depth, &extreme)?;
        (!self.is_in(derived.variables())).then(|| Condition::not_negative(&derived))
    }

    /// The pairs of an instance of `early` and one of `late` in a later tile that conflict, and
    /// would change places. `is_below` says that `early` follows `late` in the text.
    fn swapped(
        &self,
        early: &Instances,
        late: &Instances,
        is_below: bool,
        private: &BTreeSet<usize>,
    ) -> Option<Condition> {
        let other = |depth| Affine::iterator(early.bands.len() + depth);
        let renamed = |expr: &Affine| {
            expr.substitute(&|atom| match *atom {
                Atom::Iterator(depth) => Some(other(depth)),
                _ => None,
            })
        };
        let mut conflicts = Vec::new();
        for first in early
            .references
            .iter()
            .filter(|each| !private.contains(&each.array))
        {
            for second in &late.references {
                if first.array != second.array || !(first.writes || second.writes) {
                    continue;
                }
                let pairs = first.subscripts.iter().zip(&second.subscripts);
                let pairs = pairs.filter_map(|(a, b)| a.as_ref().zip(b.as_ref()));
                let same = pairs.map(|(a, b)| Some(Equal(early.own(a)?, renamed(&late.own(b)?)?)));
                let same = All(Option::from_iter(same)?);
                if !conflicts.contains(&same) {
                    conflicts.push(same);
                }
            }
        }
        if conflicts.is_empty() {
            return Some(Condition::constant(false));
        }

        let same = |depth| Equal(Affine::iterator(depth), other(depth));
        let inner = self.depth + 1..early.shared_depth(late);
        let overtaken = inner
            .rev()
            .fold(Condition::constant(is_below), |deeper, depth| {
                let here = Less(other(depth), Affine::iterator(depth));
                Any(vec![here, All(vec![same(depth), deeper])])
            });
        let mut all = early.constraints.clone();
        all.push(All(late.constraints.clone()).map(&renamed)?);
        all.extend((0..self.depth).map(same));
        all.push(Less(self.atom().into(), other(self.depth)));
        all.extend([Any(conflicts), overtaken]);
        Some(All(all))
    }
}

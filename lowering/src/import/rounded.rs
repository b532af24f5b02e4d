//! Gives a rounded size, such as the quotient in `k < n / 4 * 4`, a parameter of its own.
//!
//! The domains are then polyhedra, which most strategies ask for. The model no longer knows how the new
//! parameter relates to the others, so it covers more cases than can arise.

use super::condition::Condition;
use super::expr::{Affine, Atom};
use super::instances::Instances;
use super::params::{Param, Params};
use std::collections::BTreeMap;

pub(super) fn make_parameters(params: &mut Params, all: &mut [Instances]) {
    let constraints = all.iter().flat_map(|each| &each.constraints);
    let bounds = constraints.filter_map(Condition::slack);
    let mut names = BTreeMap::new();
    for bound in bounds.filter(|bound| !bound.is_invariant()) {
        for (atom, _) in bound.terms().filter(|&term| is_rounded(term)) {
            (names.entry(atom.clone()))
                .or_insert_with(|| params.add(Param::Division(atom.clone())));
        }
    }
    if names.is_empty() {
        return;
    }
    let named = |expr: &Affine| expr.substitute(&|atom| names.get(atom).cloned());
    for statement in all {
        let Some(mut renamed) = statement.map(&named) else {
            continue;
        };
        let subscripts = renamed
            .references
            .iter_mut()
            .flat_map(|each| &mut each.subscripts);
        for subscript in subscripts.flatten() {
            *subscript = named(subscript).expect("renaming changes no coefficient");
        }
        *statement = renamed;
    }
}

/// isl writes `k < n / 2` without a division.
fn is_rounded((atom, factor): (&Atom, i64)) -> bool {
    atom.is_invariant()
        && match atom {
            Atom::Floor(..) | Atom::Ceil(..) => factor.abs() > 1,
            Atom::Mod(..) => true,
            Atom::Iterator(_) | Atom::Param(_) => false,
        }
}

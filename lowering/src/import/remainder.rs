//! Joins a loop that was tiled or unrolled with the one after it that does the last iterations.
//!
//! The instances and their order stay the same.

use super::condition::Condition::{self, All, Any};
use super::expr::{Affine, Atom};
use super::instances::Instances;
use super::scope::Forbidden;
use super::unrolled::Unrolled;

pub(super) struct Joined<'c> {
    pub statements: Vec<Instances<'c>>,
    pub forbidden: Vec<Forbidden>,
}

/// One nest for `main` and as many statements at the start of `after`, if those are its remainder.
pub(super) fn join<'c>(
    unrolled: &Unrolled<'_, 'c>,
    main: &[Instances<'c>],
    after: &[Instances<'c>],
) -> Option<Joined<'c>> {
    let (depth, first, rest) = (unrolled.depth, main.first()?, after.get(..main.len())?);
    let in_loop = |nest: &[Instances]| {
        let shares = |each: &&Instances| each.shared_depth(&nest[0]) > depth;
        nest.iter().take_while(shares).count()
    };
    let joints =
        |nest: &[Instances]| Vec::from_iter(nest.windows(2).map(|w| w[0].shared_depth(&w[1])));
    let pairs = || main.iter().zip(rest);
    if first.shared_depth(&rest[0]) != depth
        || [in_loop(main), in_loop(after)] != [main.len(); 2]
        // Its declaration says nothing of the iterations across the seam.
        || first.bands[depth].is_parallel
        || joints(main) != joints(rest)
        || !pairs().all(|(early, late)| unrolled.are_alike(early, late))
    {
        return None;
    }

    let counter = Counter { depth };
    let before_seam = All(counter.bounds(first, Side::Upper));
    let mut joined = Joined {
        statements: Vec::new(),
        forbidden: Vec::new(),
    };
    for (early, late) in pairs() {
        if !before_seam.follows_from(&early.constraints)
            || !before_seam.not().follows_from(&late.constraints)
        {
            return None;
        }
        let (statement, forbidden) = counter.extended(early, late)?;
        joined.statements.push(statement);
        joined.forbidden.push(forbidden);
    }
    Some(joined)
}

/// The dimension of both loops.
struct Counter {
    depth: usize,
}

#[derive(Clone, Copy)]
enum Side {
    Lower = 1,
    Upper = -1,
}

impl Counter {
    /// The constraints that bound it in terms of outer loops, and do not divide it.
    fn bounds(&self, statement: &Instances, side: Side) -> Vec<Condition> {
        let is_bound = |slack: Affine| {
            let weight = slack.coefficient(&Atom::Iterator(self.depth));
            let others = slack.part(|atom| *atom != Atom::Iterator(self.depth));
            weight.signum() == side as i64 && others.depths().all(|depth| depth < self.depth)
        };
        let constraints = statement.constraints.iter().cloned();
        Vec::from_iter(constraints.filter(|each| each.slack().is_some_and(is_bound)))
    }

    /// `early` up to the end of `late`, if that is the instances of both.
    ///
    /// A loop from `n - n mod 4` to `n` runs for a negative `n`, when the whole one would not. Such
    /// instances are forbidden.
    fn extended<'c>(
        &self,
        early: &Instances<'c>,
        late: &Instances,
    ) -> Option<(Instances<'c>, Forbidden)> {
        let (seam, end) = (
            self.bounds(early, Side::Upper),
            self.bounds(late, Side::Upper),
        );
        let mut whole = early.clone();
        whole.constraints.retain(|each| !seam.contains(each));
        whole.constraints.extend(end.iter().cloned());

        let [first, second, both] = [early, late, &whole].map(|each| All(each.constraints.clone()));
        let stray = [&late.constraints[..], &[both.not()]].concat();
        let unused = Affine::iterator(whole.bands.len());
        let runs = All([self.bounds(early, Side::Lower), end].concat())
            .map(&|expr| expr.with_iterator(self.depth, &unused))?;
        let is_exact = both.follows_from(&early.constraints)
            && Any(vec![first, second]).follows_from(&whole.constraints)
            && runs.not().follows_from(&stray);
        let forbidden = Forbidden {
            depth: late.bands.len(),
            constraints: stray,
            reason: "the remainder of an unrolled loop runs though the loop is empty".into(),
        };
        is_exact.then_some((whole, forbidden))
    }
}

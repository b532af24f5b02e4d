//! Constant sizes as parameters, for the time that isl's scheduler runs.
//!
//! A constant size gets into the coefficients of the scheduler's integer programs. Each pivot is then
//! slower than the last, and the result may only flatten the loops. With a parameter in its place,
//! the problem includes the real one, so its schedule is valid; and a nest is scheduled alike whether
//! or not its sizes are known.

use crate::isl::{
    Dim, Map, Result, Schedule, ScheduleNode, Set, Substitute, UnionMap, UnionSet, UnionSetList,
    tuple,
};
use crate::tree::Kind;

/// Up to this, a constant is an offset and no size.
const MAX_OFFSET: i32 = 8;
/// Each parameter adds to every program that isl solves.
const MAX_SIZES: usize = 6;

/// The values of the parameters `size0`, `size1` and so on, in ascending order.
pub(super) struct Sizes(Vec<i32>);

impl Sizes {
    /// Those that bound `instances`, and as many of those in `dependences` as there is room for.
    pub(super) fn of<'a>(
        instances: &UnionSet,
        dependences: impl Iterator<Item = &'a Map>,
    ) -> Result<Self> {
        let mut sizes = Self(Vec::new());
        for set in instances
            .sets()?
            .into_iter()
            .map(Ok)
            .chain(dependences.map(Map::wrap))
        {
            for constant in set?.constants()? {
                let size = constant.saturating_abs();
                if size > MAX_OFFSET
                    && sizes.substitute(size, 0).is_none()
                    && sizes.0.len() < MAX_SIZES
                {
                    sizes.0.push(size);
                }
            }
        }
        sizes.0.sort_unstable();
        Ok(sizes)
    }

    fn names(&self) -> impl Iterator<Item = String> {
        (0..self.0.len()).map(|index| format!("size{index}"))
    }

    /// `constant` by the nearest size or its double, where `size0` is parameter number `first`.
    fn substitute(&self, constant: i32, first: u32) -> Option<Substitute> {
        let candidates = [1, -1, 2, -2].into_iter().flat_map(|factor| {
            (first..).zip(&self.0).filter_map(move |(parameter, size)| {
                let rest = constant.checked_sub(size.checked_mul(factor)?)?;
                Some(Substitute {
                    parameter,
                    factor,
                    rest,
                })
            })
        });
        candidates
            .filter(|found| {
                constant.saturating_abs() > MAX_OFFSET && found.rest.saturating_abs() <= MAX_OFFSET
            })
            .min_by_key(|found| (found.factor.abs(), found.rest.abs()))
    }

    /// `known`, and that the sizes are in order and larger than any offset.
    pub(super) fn context(&self, known: &Set) -> Result<Set> {
        let chain = String::from_iter(self.names().map(|name| format!(" < {name}")));
        if chain.is_empty() {
            return Ok(known.clone());
        }
        known.intersect(&Set::parse(&format!(
            "[{}] -> {{ : {MAX_OFFSET}{chain} }}",
            tuple(self.names())
        ))?)
    }

    fn general(&self, set: &Set) -> Result<Set> {
        if self.0.is_empty() {
            return Ok(set.clone());
        }
        let first = set.dim(Dim::Param)?;
        let wider = set.add_dims(Dim::Param, self.0.len() as u32)?;
        let named = (first..)
            .zip(self.names())
            .try_fold(wider, |set, (position, name)| {
                set.set_dim_name(Dim::Param, position, &name)
            })?;
        named.with_constants(|constant| self.substitute(constant, first))
    }

    pub(super) fn general_instances(&self, instances: &UnionSet) -> Result<UnionSet> {
        each_set(instances, |set| self.general(set))
    }

    pub(super) fn general_pairs(&self, pairs: &UnionMap) -> Result<UnionMap> {
        each_map(pairs, |set| self.general(set))
    }

    fn special(&self, set: &Set) -> Result<Set> {
        self.names()
            .zip(&self.0)
            .try_fold(set.clone(), |set, (name, &size)| {
                match (0..)
                    .zip(set.parameter_names()?)
                    .find(|(_, known)| *known == name)
                {
                    Some((position, _)) => {
                        set.fix_si(Dim::Param, position, size)?
                            .project_out(Dim::Param, position, 1)
                    }
                    None => Ok(set),
                }
            })
    }

    /// What a schedule from isl's scheduler is for `instances`, which have the real sizes.
    pub(super) fn special_schedule(
        &self,
        general: &Schedule,
        instances: &UnionSet,
    ) -> Result<Schedule> {
        if self.0.is_empty() {
            return Ok(general.clone());
        }
        let top = ScheduleNode::from_domain(instances)?.child(0)?;
        self.copy(&general.get_root()?.child(0)?, &top)?
            .get_schedule()
    }

    /// Grows `leaf` into the tree below `from`.
    fn copy(&self, from: &ScheduleNode, leaf: &ScheduleNode) -> Result<ScheduleNode> {
        match from.kind()? {
            Kind::Band => {
                let members = each_map(&from.band_get_partial_schedule_union_map()?, |set| {
                    self.special(set)
                })?
                .as_multi_union_pw_aff()?;
                let mut band = leaf
                    .insert_partial_schedule(&members)?
                    .band_set_permutable(from.band_get_permutable()?.into())?;
                for member in 0..members.size()?.cast_signed() {
                    band = band.band_member_set_coincident(
                        member,
                        from.band_member_get_coincident(member)?.into(),
                    )?;
                }
                self.copy(&from.child(0)?, &band.child(0)?)?.ancestor(1)
            }
            kind @ (Kind::Sequence | Kind::Set) => {
                let positions = 0..from.n_children()?.cast_signed();
                let filter = |position| {
                    each_set(&from.child(position)?.filter_get_filter()?, |set| {
                        self.special(set)
                    })
                };
                let filters = UnionSetList::of(positions.clone().map(filter))?;
                let parent = if kind == Kind::Set {
                    leaf.insert_set(&filters)?
                } else {
                    leaf.insert_sequence(&filters)?
                };
                positions.into_iter().try_fold(parent, |parent, position| {
                    let below = |node: &ScheduleNode| node.child(position)?.child(0);
                    self.copy(&below(from)?, &below(&parent)?)?.ancestor(2)
                })
            }
            _ => Ok(leaf.clone()),
        }
    }
}

fn each_set(sets: &UnionSet, change: impl Fn(&Set) -> Result<Set>) -> Result<UnionSet> {
    sets.sets()?
        .iter()
        .try_fold(UnionSet::parse("{ }")?, |all, set| {
            all.union(&change(set)?.to_union_set()?)
        })
}

fn each_map(maps: &UnionMap, change: impl Fn(&Set) -> Result<Set>) -> Result<UnionMap> {
    UnionMap::union_of(
        maps.maps()?
            .iter()
            .map(|map| change(&map.wrap()?)?.unwrap()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_constants_share_a_parameter_and_come_back() {
        let text = "{ S[i, j] : 2 <= i < 55 and 0 <= j <= 200 and j mod 32 < 20; T[i] : 0 <= i <= 53; U[i] : 0 <= i < 110 }";
        let instances = UnionSet::parse(text).unwrap();
        let sizes = Sizes(vec![54, 200]);
        let general = sizes.general_instances(&instances).unwrap();
        let expected = UnionSet::parse(
            "[size0, size1] -> { S[i, j] : 2 <= i <= size0 and 0 <= j <= size1 and j mod 32 < 20; T[i] : 0 <= i < size0; U[i] : 0 <= i <= 2size0 + 1 }",
        )
        .unwrap();
        let is_equal = |one: &UnionSet, other: &UnionSet| {
            one.is_subset(other).unwrap() && other.is_subset(one).unwrap()
        };
        assert!(is_equal(&general, &expected));
        assert!(is_equal(
            &each_set(&general, |set| sizes.special(set)).unwrap(),
            &instances
        ));
    }
}

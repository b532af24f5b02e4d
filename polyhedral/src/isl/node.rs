//! The isl operations that [`crate::tree`] is made of.

use super::methods::{consuming, reading};
use super::{
    Error, Id, Members, MultiUnionPwAff, MultiVal, Operand, Outcome, Result, Schedule,
    ScheduleNode, Set, UnionMap, UnionPwAff, UnionSet, UnionSetList, context,
};
use crate::tree::Kind;

consuming! {
    ScheduleNode {
        ancestor(generations: i32) -> ScheduleNode;
        band_member_set_coincident(member: i32, coincident: i32) -> ScheduleNode;
        band_mod(factors: &MultiVal) -> ScheduleNode;
        band_scale(factors: &MultiVal) -> ScheduleNode;
        band_scale_down(factors: &MultiVal) -> ScheduleNode;
        band_set_permutable(permutable: i32) -> ScheduleNode;
        band_shift(offsets: &Members) -> ScheduleNode;
        band_sink() -> ScheduleNode;
        band_split(position: i32) -> ScheduleNode;
        band_tile(sizes: &MultiVal) -> ScheduleNode;
        cut() -> ScheduleNode;
        delete() -> ScheduleNode;
        graft_after(graft: &ScheduleNode) -> ScheduleNode;
        graft_before(graft: &ScheduleNode) -> ScheduleNode;
        group(name: &Id) -> ScheduleNode;
        insert_context(known: &Set) -> ScheduleNode;
        insert_filter(instances: &UnionSet) -> ScheduleNode;
        insert_guard(condition: &Set) -> ScheduleNode;
        insert_mark(name: &Id) -> ScheduleNode;
        insert_partial_schedule(members: &Members) -> ScheduleNode;
        insert_sequence(filters: &UnionSetList) -> ScheduleNode;
        insert_set(filters: &UnionSetList) -> ScheduleNode;
        sequence_splice_child(position: i32) -> ScheduleNode;
    }
    MultiUnionPwAff {
        set_at(position: i32, member: &UnionPwAff) -> Members;
    }
    UnionMap {
        as_multi_union_pw_aff() -> Members;
    }
}

reading! {
    ScheduleNode {
        band_get_partial_schedule() -> Members;
        band_get_partial_schedule_union_map() -> UnionMap;
        band_get_permutable() -> bool;
        band_member_get_coincident(member: i32) -> bool;
        filter_get_filter() -> UnionSet;
        get_child_position() -> u32;
        get_prefix_schedule_union_map() -> UnionMap;
        get_schedule() -> Schedule;
        get_schedule_depth() -> u32;
        get_shared_ancestor(&other) -> ScheduleNode;
        get_tree_depth() -> u32;
        is_subtree_anchored() -> bool;
    }
    MultiUnionPwAff {
        get_at(position: i32) -> UnionPwAff;
        size() -> u32;
    }
}

impl ScheduleNode {
    pub(crate) fn from_domain(instances: &UnionSet) -> Result<Self> {
        Ok(Self::from_raw(isl_rs::ScheduleNode::from_domain(
            instances.raw()?,
        )?))
    }

    pub(crate) fn from_extension(extension: &UnionMap) -> Result<Self> {
        Ok(Self::from_raw(isl_rs::ScheduleNode::from_extension(
            extension.raw()?,
        )?))
    }

    pub(crate) fn kind(&self) -> Result<Kind> {
        use isl_rs::ScheduleNodeType as Type;
        Ok(match self.0.get_type()? {
            Type::Band => Kind::Band,
            Type::Context => Kind::Context,
            Type::Domain => Kind::Domain,
            Type::Expansion => Kind::Expansion,
            Type::Extension => Kind::Extension,
            Type::Filter => Kind::Filter,
            Type::Guard => Kind::Guard,
            Type::Leaf => Kind::Leaf,
            Type::Mark => Kind::Mark,
            Type::Sequence => Kind::Sequence,
            Type::Set => Kind::Set,
            Type::Error => return Err(Error::Failed("isl has lost a node".into())),
        })
    }
}

impl Members {
    /// A number for each member.
    pub(crate) fn constants(&self, numbers: &[u32]) -> Result<MultiVal> {
        let mut values = isl_rs::MultiVal::zero(self.0.get_space()?)?;
        for (position, &number) in (0..).zip(numbers) {
            let number = context::with(|context| isl_rs::Val::int_from_si(context, number.into()))?;
            values = values.set_val(position, number)?;
        }
        Ok(MultiVal::from_raw(values))
    }
}

impl Id {
    /// Any other name could not be read back from a printed tree.
    pub(crate) fn named(name: &str) -> Result<Self> {
        if !name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        {
            return Err(Error::Failed(format!("`{name}` is not an identifier")));
        }
        Self::parse(name)
    }
}

impl UnionSetList {
    pub(crate) fn of(sets: impl IntoIterator<Item = Result<UnionSet>>) -> Result<Self> {
        let mut list = context::with(|context| isl_rs::UnionSetList::alloc(context, 0))?;
        for set in sets {
            list = list.add(set?.raw()?)?;
        }
        Ok(Self::from_raw(list))
    }
}

//! Adding and removing nodes. An insertion puts the new node above this one, and returns it.

use super::{Kind, Node, Result, TreeError, position, require_dimensions};
use crate::isl::{Dim, Id, Map, Members, ScheduleNode, Set, UnionMap, UnionSet, UnionSetList};

impl Node {
    /// Fails where no other node can take its place.
    fn replaceable(&self) -> Result<&ScheduleNode> {
        match self.parent()?.kind()? {
            Kind::Sequence | Kind::Set => Err(TreeError::BetweenSequenceAndFilter),
            _ => Ok(&self.raw),
        }
    }

    /// Inserts a band, such as `[{ S[i, j] -> [(j)] }, { S[i, j] -> [(i)] }]`.
    pub fn insert_partial_schedule(&self, members: &str) -> Result<Self> {
        self.insert_members(&Members::parse(members)?)
    }

    /// Inserts a band, given `{ Stmt[i] -> [members] }` for each statement.
    pub(crate) fn insert_band(&self, functions: &[Map]) -> Result<Self> {
        let anonymous = functions.iter().map(|each| each.reset_tuple_id(Dim::Out));
        self.insert_members(&UnionMap::union_of(anonymous)?.as_multi_union_pw_aff()?)
    }

    fn insert_members(&self, members: &Members) -> Result<Self> {
        let raw = self.replaceable()?;
        self.require_unanchored()?;
        Ok(Self::new(raw.insert_partial_schedule(members)?))
    }

    /// Inserts a filter, such as `{ S[i, j] : i < j }`.
    pub fn insert_filter(&self, instances: &str) -> Result<Self> {
        Ok(Self::new(
            self.replaceable()?
                .insert_filter(&UnionSet::parse(instances)?)?,
        ))
    }

    /// Inserts a mark. Its name is an identifier.
    pub fn insert_mark(&self, name: &str) -> Result<Self> {
        Ok(Self::new(
            self.replaceable()?.insert_mark(&Id::named(name)?)?,
        ))
    }

    /// Inserts a guard on the parameters and the loops around it, such as `[n] -> { [t] : t < n }`.
    pub fn insert_guard(&self, condition: &str) -> Result<Self> {
        Ok(Self::new(
            self.replaceable()?
                .insert_guard(&self.of_outer_loops(condition)?)?,
        ))
    }

    /// Inserts a context, which is written like a guard.
    pub fn insert_context(&self, known: &str) -> Result<Self> {
        Ok(Self::new(
            self.replaceable()?
                .insert_context(&self.of_outer_loops(known)?)?,
        ))
    }

    fn of_outer_loops(&self, text: &str) -> Result<Set> {
        let set = Set::parse(text)?;
        require_dimensions(self.schedule_depth()?, set.dim(Dim::Set)? as usize)?;
        Ok(set)
    }

    /// Inserts a sequence with a child for each of `filters`, and a copy of this subtree under each.
    pub fn insert_sequence(&self, filters: &[&str]) -> Result<Self> {
        Ok(Self::new(
            self.replaceable()?.insert_sequence(&list(filters)?)?,
        ))
    }

    /// The same, with children that may run in any order.
    pub fn insert_set(&self, filters: &[&str]) -> Result<Self> {
        Ok(Self::new(self.replaceable()?.insert_set(&list(filters)?)?))
    }

    /// In a sequence, replaces a child that holds another sequence by that one's children.
    pub fn splice(&self, child: usize) -> Result<Self> {
        let require_sequence = |node: &Self| match node.kind()? {
            Kind::Sequence => Ok(()),
            other => Err(TreeError::NotASequence(other)),
        };
        require_sequence(self)?;
        require_sequence(&self.child(child)?.child(0)?)?;
        Ok(Self::new(self.raw.sequence_splice_child(position(child))?))
    }

    /// Replaces it and all below it by a leaf, and returns that.
    pub fn cut(&self) -> Result<Self> {
        Ok(Self::new(self.replaceable()?.cut()?))
    }

    /// Removes it, and returns its only child, which takes its place.
    pub fn delete(&self) -> Result<Self> {
        let raw = self.replaceable()?;
        if let count @ (0 | 2..) = self.child_count()? {
            return Err(TreeError::NotOneChild(count));
        }
        if self.kind()? == Kind::Band {
            self.require_unanchored()?;
        }
        Ok(Self::new(raw.delete()?))
    }

    /// Makes the nodes above it see one instance of a new statement `name` for each iteration of
    /// their loops. Returns the same node, which is now below an expansion.
    pub fn group(&self, name: &str) -> Result<Self> {
        Ok(Self::new(self.replaceable()?.group(&Id::named(name)?)?))
    }

    /// Adds instances that run just before it. `extension` maps the loops around it to them, as in
    /// `{ [t] -> Load[t] }`. Returns the same node.
    pub fn graft_before(&self, extension: &str) -> Result<Self> {
        Ok(Self::new(
            self.replaceable()?.graft_before(&self.graft(extension)?)?,
        ))
    }

    /// The same, with instances that run just after it.
    pub fn graft_after(&self, extension: &str) -> Result<Self> {
        Ok(Self::new(
            self.replaceable()?.graft_after(&self.graft(extension)?)?,
        ))
    }

    fn graft(&self, extension: &str) -> Result<ScheduleNode> {
        let extension = UnionMap::parse(extension)?;
        for map in extension.maps()? {
            require_dimensions(self.schedule_depth()?, map.dim(Dim::In)? as usize)?;
        }
        Ok(ScheduleNode::from_extension(&extension)?)
    }
}

fn list(filters: &[&str]) -> Result<UnionSetList> {
    if filters.is_empty() {
        return Err(TreeError::OutOfRange(
            "a sequence or a set needs a filter".into(),
        ));
    }
    Ok(UnionSetList::of(
        filters.iter().map(|filter| UnionSet::parse(filter)),
    )?)
}

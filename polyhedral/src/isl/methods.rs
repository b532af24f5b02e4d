//! The isl operations that polyacc uses.

use super::{
    BasicMap, BasicSet, Dim, Map, Operand, Outcome, PwAff, PwMultiAff, Result, Schedule,
    ScheduleConstraints, ScheduleNode, Set, Space, UnionAccessInfo, UnionFlow, UnionMap,
    UnionPwMultiAff, UnionSet, Val,
};

/// Operations for which isl takes ownership of every object.
macro_rules! consuming {
    ($($type:ident { $($name:ident($($operand:ident: $operand_type:ty),*) -> $result:ty;)* })*) => {$(
        impl $type {$(
            pub(crate) fn $name(&self, $($operand: $operand_type),*) -> Result<$result> {
                Ok(Outcome::from_raw(isl_rs::$type::$name(self.raw()?, $($operand.raw()?),*)?))
            }
        )*}
    )*};
}

/// Operations for which isl only reads its objects.
macro_rules! reading {
    ($($type:ident { $($name:ident($(&$other:ident)? $($operand:ident: $operand_type:ty)?) -> $result:ty;)* })*) => {$(
        impl $type {$(
            pub(crate) fn $name(&self, $($other: &Self)? $($operand: $operand_type)?) -> Result<$result> {
                Ok(Outcome::from_raw(self.0.$name($(&$other.0)? $($operand)?)?))
            }
        )*}
    )*};
}

pub(super) use {consuming, reading};

consuming! {
    Set {
        add_dims(kind: Dim, count: u32) -> Set;
        affine_hull() -> BasicSet;
        align_params(model: &Space) -> Set;
        apply(map: &Map) -> Set;
        coalesce() -> Set;
        dim_max(position: i32) -> PwAff;
        dim_max_val(position: i32) -> Val;
        dim_min(position: i32) -> PwAff;
        dim_min_val(position: i32) -> Val;
        eliminate(kind: Dim, first: u32, count: u32) -> Set;
        equate(kind: Dim, position: i32, other_kind: Dim, other_position: i32) -> Set;
        fix_si(kind: Dim, position: u32, value: i32) -> Set;
        gist_params(context: &Set) -> Set;
        identity() -> Map;
        intersect(other: &Set) -> Set;
        intersect_params(parameters: &Set) -> Set;
        flatten() -> Set;
        lexmin() -> Set;
        lower_bound_si(kind: Dim, position: u32, value: i32) -> Set;
        move_dims(to: Dim, to_position: u32, from: Dim, from_position: u32, count: u32) -> Set;
        params() -> Set;
        project_out(kind: Dim, first: u32, count: u32) -> Set;
        remove_divs() -> Set;
        sample() -> BasicSet;
        set_dim_name(kind: Dim, position: u32, name: &str) -> Set;
        simple_hull() -> BasicSet;
        subtract(other: &Set) -> Set;
        to_union_set() -> UnionSet;
        union(other: &Set) -> Set;
        unwrap() -> Map;
        upper_bound_si(kind: Dim, position: u32, value: i32) -> Set;
    }
    BasicSet {
        to_set() -> Set;
    }
    Map {
        add_dims(kind: Dim, count: u32) -> Map;
        affine_hull() -> BasicMap;
        fix_si(kind: Dim, position: u32, value: i32) -> Map;
        flat_range_product(other: &Map) -> Map;
        intersect_range(set: &Set) -> Map;
        remove_divs() -> Map;
        reset_tuple_id(kind: Dim) -> Map;
        apply_domain(other: &Map) -> Map;
        apply_range(other: &Map) -> Map;
        as_pw_multi_aff() -> PwMultiAff;
        coalesce() -> Map;
        deltas() -> Set;
        domain_map() -> Map;
        range_map() -> Map;
        domain() -> Set;
        eliminate(kind: Dim, first: u32, count: u32) -> Map;
        equate(kind: Dim, position: i32, other_kind: Dim, other_position: i32) -> Map;
        intersect(other: &Map) -> Map;
        intersect_domain(set: &Set) -> Map;
        lex_gt_map(other: &Map) -> Map;
        lex_lt_map(other: &Map) -> Map;
        move_dims(to: Dim, to_position: u32, from: Dim, from_position: u32, count: u32) -> Map;
        order_lt(kind: Dim, position: i32, other_kind: Dim, other_position: i32) -> Map;
        project_out(kind: Dim, first: u32, count: u32) -> Map;
        range() -> Set;
        reverse() -> Map;
        set_dim_name(kind: Dim, position: u32, name: &str) -> Map;
        set_tuple_name(kind: Dim, name: &str) -> Map;
        subtract(other: &Map) -> Map;
        union(other: &Map) -> Map;
        wrap() -> Set;
    }
    PwAff {
        add(other: &PwAff) -> PwAff;
        coalesce() -> PwAff;
        div(divisor: &PwAff) -> PwAff;
        eq_set(other: &PwAff) -> Set;
        floor() -> PwAff;
        intersect_domain(set: &Set) -> PwAff;
        le_set(other: &PwAff) -> Set;
        lt_set(other: &PwAff) -> Set;
        max(other: &PwAff) -> PwAff;
        min(other: &PwAff) -> PwAff;
        mul(other: &PwAff) -> PwAff;
        subtract_domain(set: &Set) -> PwAff;
        union_add(other: &PwAff) -> PwAff;
        domain() -> Set;
        project_domain_on_params() -> PwAff;
    }
    UnionSet {
        subtract(other: &UnionSet) -> UnionSet;
        union(other: &UnionSet) -> UnionSet;
    }
    UnionMap {
        as_union_pw_multi_aff() -> UnionPwMultiAff;
        apply_range(other: &UnionMap) -> UnionMap;
        coalesce() -> UnionMap;
        domain() -> UnionSet;
        domain_factor_domain() -> UnionMap;
        domain_map_union_pw_multi_aff() -> UnionPwMultiAff;
        factor_domain() -> UnionMap;
        intersect_domain(set: &UnionSet) -> UnionMap;
        range_factor_range() -> UnionMap;
        subtract(other: &UnionMap) -> UnionMap;
        union(other: &UnionMap) -> UnionMap;
    }
    UnionAccessInfo {
        compute_flow() -> UnionFlow;
        set_kill(kills: &UnionMap) -> UnionAccessInfo;
        set_schedule_map(times: &UnionMap) -> UnionAccessInfo;
        set_may_source(sources: &UnionMap) -> UnionAccessInfo;
        set_schedule(schedule: &Schedule) -> UnionAccessInfo;
    }
    Schedule {
        intersect_domain(instances: &UnionSet) -> Schedule;
        pullback_union_pw_multi_aff(function: &UnionPwMultiAff) -> Schedule;
        sequence(next: &Schedule) -> Schedule;
    }
    ScheduleNode {
        child(position: i32) -> ScheduleNode;
    }
    ScheduleConstraints {
        compute_schedule() -> Schedule;
        set_coincidence(dependences: &UnionMap) -> ScheduleConstraints;
        set_conditional_validity(condition: &UnionMap, dependences: &UnionMap) -> ScheduleConstraints;
        set_context(context: &Set) -> ScheduleConstraints;
        set_proximity(dependences: &UnionMap) -> ScheduleConstraints;
        set_validity(dependences: &UnionMap) -> ScheduleConstraints;
    }
}

reading! {
    Set {
        get_stride(position: i32) -> Val;
        dim(kind: Dim) -> u32;
        get_space() -> Space;
        is_empty() -> bool;
        is_equal(&other) -> bool;
        is_params() -> bool;
        is_wrapping() -> bool;
        is_subset(&other) -> bool;
    }
    Map {
        dim(kind: Dim) -> u32;
        is_disjoint(&other) -> bool;
        is_equal(&other) -> bool;
        is_empty() -> bool;
        is_injective() -> bool;
        is_single_valued() -> bool;
        plain_is_equal(&other) -> bool;
        is_subset(&other) -> bool;
    }
    UnionMap {
        get_space() -> Space;
    }
    PwMultiAff {
        get_pw_aff(position: i32) -> PwAff;
    }
    UnionFlow {
        get_full_may_dependence() -> UnionMap;
        get_may_dependence() -> UnionMap;
        get_may_no_source() -> UnionMap;
    }
    Schedule {
        get_map() -> UnionMap;
        get_root() -> ScheduleNode;
    }
    ScheduleNode {
        get_domain() -> UnionSet;
        n_children() -> u32;
    }
    UnionSet {
        is_empty() -> bool;
        is_subset(&other) -> bool;
    }
}

impl Set {
    /// The convex pieces whose union this is.
    pub(crate) fn pieces(&self) -> Result<Vec<Self>> {
        let list = self.0.get_basic_set_list()?;
        (0..list.size()?)
            .map(|index| BasicSet::from_raw(list.get_at(index)?).to_set())
            .collect()
    }

    /// How many constraints each convex piece has.
    pub(crate) fn constraint_counts(&self) -> Result<Vec<u32>> {
        let list = self.0.get_basic_set_list()?;
        (0..list.size()?)
            .map(|index| Ok(u32::from_raw(list.get_at(index)?.n_constraint()?)))
            .collect()
    }

    /// A convex superset that is cheap to work with.
    pub(crate) fn rough_hull(&self) -> Result<Self> {
        self.remove_divs()?.simple_hull()?.to_set()
    }

    /// All elements of its space.
    pub(crate) fn universe(&self) -> Result<Self> {
        Ok(Self::from_raw(isl_rs::Set::universe(self.0.get_space()?)?))
    }

    /// `{ [x] }`: the values of dimension `dim`.
    pub(crate) fn only_dim(&self, dim: u32) -> Result<Self> {
        let after = self.dim(Dim::Set)? - dim - 1;
        self.project_out(Dim::Set, dim + 1, after)?
            .project_out(Dim::Set, 0, dim)
    }

    /// Whether it is convex and has no gaps.
    pub(crate) fn is_solid(&self) -> Result<bool> {
        self.rough_hull()?.is_subset(self)
    }

    /// The least and greatest value of dimension `dim`, if they have bounds for all parameters.
    pub(crate) fn static_range(&self, dim: u32) -> Result<Option<(i64, i64)>> {
        let low = self.dim_min_val(dim.cast_signed())?.to_integer()?;
        Ok(low.zip(self.dim_max_val(dim.cast_signed())?.to_integer()?))
    }

    /// How many values dimension `dim` spans, if that has a bound for all parameters.
    pub(crate) fn static_extent(&self, dim: u32) -> Result<Option<i64>> {
        Ok(self.static_range(dim)?.map(|(low, high)| high - low + 1))
    }

    /// The size of its box along `dims`, if that has a bound for all parameters.
    pub(crate) fn static_volume(&self, dims: &[u32]) -> Result<Option<i64>> {
        dims.iter().try_fold(Some(1i64), |volume, &dim| {
            let both = volume.zip(self.static_extent(dim)?);
            Ok(both.map(|(volume, extent)| volume.saturating_mul(extent)))
        })
    }

    /// The relation from each element of `self` to each of `range`.
    pub(crate) fn cross(&self, range: &Self) -> Result<Map> {
        let map = isl_rs::Map::from_domain_and_range(self.raw()?, range.raw()?)?;
        Ok(Outcome::from_raw(map))
    }

    pub(crate) fn name(&self) -> Result<Option<String>> {
        let named = self.0.has_tuple_name()?;
        Ok(named
            .then(|| self.0.get_tuple_name())
            .transpose()?
            .map(str::to_owned))
    }

    pub(crate) fn parameter_names(&self) -> Result<Vec<String>> {
        (0..self.dim(Dim::Param)?)
            .map(|position| Ok(self.0.get_dim_name(Dim::Param, position)?.to_owned()))
            .collect()
    }

    /// The union of `sets`, which share a space, or `None` if there are none.
    pub(crate) fn union_of(sets: impl IntoIterator<Item = Result<Self>>) -> Result<Option<Self>> {
        let union = sets.into_iter().reduce(|union, set| union?.union(&set?));
        union.map(|union| union?.coalesce()).transpose()
    }
}

impl Map {
    /// The name of the range's tuple, if it has one.
    pub fn range_name(&self) -> Result<Option<String>> {
        self.name(Dim::Out)
    }

    /// The same relation, from the instances of another statement.
    pub fn for_statement(&self, name: &str) -> Result<Self> {
        self.set_tuple_name(Dim::In, name)
    }

    /// The same, with zeros appended to its outputs until there are `count`.
    pub(crate) fn padded(&self, count: u32) -> Result<Self> {
        let known = self.dim(Dim::Out)?;
        let longer = self.add_dims(Dim::Out, count.saturating_sub(known))?;
        (known..count).try_fold(longer, |map, dim| map.fix_si(Dim::Out, dim, 0))
    }

    /// The affine relation that it is a part of, with no bounds.
    pub(crate) fn extended(&self) -> Result<Self> {
        Self::from_raw(isl_rs::Map::from_basic_map(self.affine_hull()?.raw()?)?).remove_divs()
    }

    /// The name of the domain (`Dim::In`) or range (`Dim::Out`).
    pub(crate) fn name(&self, side: Dim) -> Result<Option<String>> {
        let named = self.0.has_tuple_name(side)?;
        Ok(named
            .then(|| self.0.get_tuple_name(side))
            .transpose()?
            .map(str::to_owned))
    }
}

impl UnionMap {
    pub(crate) fn empty() -> Result<Self> {
        Self::parse("{ }")
    }

    /// The part that relates the instances of two statements, given by their domains.
    pub(crate) fn between(&self, source: &Set, sink: &Set) -> Result<Map> {
        let space = source.cross(sink)?.0.get_space()?;
        Ok(Map::from_raw(self.0.extract_map(space)?))
    }

    pub(crate) fn maps(&self) -> Result<Vec<Map>> {
        let list = self.0.get_map_list()?;
        (0..list.size()?)
            .map(|index| Ok(Outcome::from_raw(list.get_at(index)?)))
            .collect()
    }

    pub(crate) fn union_of(maps: impl IntoIterator<Item = Result<Map>>) -> Result<Self> {
        let mut union = Self::empty()?.raw()?;
        for map in maps {
            union = union.add_map(map?.raw()?)?;
        }
        Ok(Self::from_raw(union))
    }
}

impl UnionSet {
    pub(crate) fn sets(&self) -> Result<Vec<Set>> {
        let list = self.0.get_set_list()?;
        (0..list.size()?)
            .map(|index| Ok(Set::from_raw(list.get_at(index)?)))
            .collect()
    }

    pub(crate) fn unwrap(&self) -> Result<UnionMap> {
        Ok(UnionMap::from_raw(self.raw()?.unwrap()?))
    }
}

impl UnionAccessInfo {
    pub(crate) fn from_sink(sinks: &UnionMap) -> Result<Self> {
        Ok(Self::from_raw(isl_rs::UnionAccessInfo::from_sink(
            sinks.raw()?,
        )?))
    }
}

impl ScheduleConstraints {
    pub(crate) fn on_domain(domain: &UnionSet) -> Result<Self> {
        Ok(Self::from_raw(isl_rs::ScheduleConstraints::on_domain(
            domain.raw()?,
        )?))
    }
}

impl Val {
    /// The value, if it is an integer small enough to compute with.
    pub(crate) fn to_integer(&self) -> Result<Option<i64>> {
        const LIMIT: f64 = (1u64 << 52) as f64;
        if self.0.is_int()? && self.0.get_d()?.abs() < LIMIT {
            Ok(Some(self.0.get_num_si()?))
        } else {
            Ok(None)
        }
    }

    pub(crate) fn of_literal(literal: &isl_rs::ASTExpr) -> Result<Self> {
        Ok(Self::from_raw(literal.get_val()?))
    }
}

//! Replaces an innermost loop by a sequence of loops like it, as a search for a position needs.

use crate::isl::{Dim, Map, Result, Schedule, Set, UnionMap};
use crate::scop::{Scop, StmtId, numbered};
use crate::tree::{Kind, Node, TreeError};

/// An innermost loop that counts up, whose statements all have one domain.
pub struct InnermostLoop<'s> {
    scop: &'s Scop,
    /// In order.
    pub statements: Vec<StmtId>,
    /// `{ [outer loops, counter] }`
    iterations: Set,
    /// The children that lead from the root of the source order to its band.
    path: Vec<usize>,
}

impl<'s> InnermostLoop<'s> {
    /// The one that starts with `first`, if it may have `least` iterations, and its outer loops are never
    /// negative, so that they can be subscripts.
    pub fn starting_with(
        scop: &'s Scop,
        first: StmtId,
        least: i64,
    ) -> std::result::Result<Option<Self>, TreeError> {
        let unnamed = |id: StmtId| {
            let identity = scop.statements[id.0].domain.identity()?;
            identity.reset_tuple_id(Dim::Out)?.range()
        };
        let (own, iterations) = (&scop.statements[first.0], unnamed(first)?);
        let Some(counter) = own.depth()?.checked_sub(1) else {
            return Ok(None);
        };
        let (mut node, mut path) = (Node::root_of(&scop.source_order)?, Vec::new());
        let (instances, mut band) = (own.domain.to_union_set()?, None);
        while node.kind()? != Kind::Leaf {
            if node.kind()? == Kind::Band {
                band = Some((node.clone(), path.clone()));
            }
            let mut children = node.children()?.into_iter().enumerate();
            let has_it = |(_, child): &(usize, Node)| {
                let below = child.instances_at_leaves();
                below.is_ok_and(|all| instances.is_subset(&all).unwrap_or(false))
            };
            let Some((position, child)) = children.find(has_it) else {
                return Ok(None);
            };
            path.push(position);
            node = child;
        }
        let Some((band, path)) = band else {
            return Ok(None);
        };
        let mut statements = Vec::new();
        for set in band.instances_at_leaves()?.sets()? {
            // A kill is no statement.
            let Ok(id) = scop.statement_named(set.name()?) else {
                return Ok(None);
            };
            let others = unnamed(id)?;
            if others.dim(Dim::Set)? != counter + 1 || !others.is_equal(&iterations)? {
                return Ok(None);
            }
            statements.push(id);
        }
        let times = scop.source_times()?;
        statements.sort_by_key(|id| &times[&scop.statements[id.0].name].path);
        let found = Self {
            scop,
            statements,
            iterations,
            path,
        };
        let time = times[&own.name].map.reset_tuple_id(Dim::In)?;
        let mut suits = found.statements[0] == first
            && band.schedule_depth()? == counter as usize
            && found.later()?.is_subset(&time.lex_lt_map(&time)?)?
            && (found.iterations.static_extent(counter)?).is_none_or(|all| all >= least);
        for dim in 0..counter {
            suits &= (found.iterations.upper_bound_si(Dim::Set, dim, -1)?).is_empty()?;
        }
        Ok(suits.then_some(found))
    }

    /// `{ [outer, counter] -> [outer, a greater counter] }`
    fn later(&self) -> Result<Map> {
        let counter = self.iterations.dim(Dim::Set)?.cast_signed() - 1;
        let pairs = self.iterations.cross(&self.iterations)?;
        let pairs = pairs.order_lt(Dim::In, counter, Dim::Out, counter)?;
        (0..counter).try_fold(pairs, |pairs, dim| {
            pairs.equate(Dim::In, dim, Dim::Out, dim)
        })
    }

    /// Whether an access stays at one element throughout the loop.
    pub fn is_invariant(&self, function: &Map) -> Result<bool> {
        let function = function.reset_tuple_id(Dim::In)?;
        (self.later()?).is_subset(&function.apply_range(&function.reverse()?)?)
    }

    /// The parameters for which a counter reaches `limit`, if none is ever negative and there are others.
    pub fn reaching(&self, limit: i64) -> Result<Option<Set>> {
        let depth = self.iterations.dim(Dim::Set)?;
        let with = |bound: String| {
            Set::parse(&format!(
                "{{ [{}] : i{} {bound} }}",
                numbered("i", depth),
                depth - 1
            ))?
            .intersect(&self.iterations)
        };
        let far = with(format!(">= {limit}"))?.params()?;
        Ok(
            (with("< 0".into())?.is_empty()? && !self.iterations.params()?.is_subset(&far)?)
                .then_some(far),
        )
    }

    /// The domain of a new statement: all iterations, or else only the first of each run of the loop.
    pub fn domain(&self, name: &str, runs_once: bool) -> Result<Set> {
        let iterations = match runs_once {
            true => self
                .iterations
                .subtract(&self.later()?.range()?)?
                .coalesce()?,
            false => self.iterations.clone(),
        };
        iterations
            .identity()?
            .set_tuple_name(Dim::Out, name)?
            .range()
    }

    /// `{ statement[outer, counter] -> array[outer] }`, in isl's notation.
    pub fn cell(&self, statement: &str, array: &str) -> Result<String> {
        let depth = self.iterations.dim(Dim::Set)?;
        let (all, outer) = (numbered("i", depth), numbered("i", depth - 1));
        Ok(format!("{{ {statement}[{all}] -> {array}[{outer}] }}"))
    }

    /// The source order with a loop for each of the `new` statements in its place. They have `domain`s.
    pub fn replaced_by(&self, new: &[String]) -> std::result::Result<Schedule, TreeError> {
        let (order, first) = (
            &self.scop.source_order,
            &self.scop.statements[self.statements[0].0],
        );
        let counters = numbered("i", first.depth()?);
        let mut origins = Vec::new();
        for set in Node::root_of(order)?.instances()?.sets()? {
            let id = self.scop.statement_named(set.name()?);
            if !id.is_ok_and(|id| self.statements.contains(&id)) {
                origins.push(set.universe()?.identity());
            }
        }
        let like_the_first = |name| {
            Map::parse(&format!(
                "{{ {name}[{counters}] -> {}[{counters}] }}",
                first.name
            ))
        };
        origins.extend(new.iter().map(like_the_first));
        let origins = UnionMap::union_of(origins)?.as_union_pw_multi_aff()?;
        let root = Node::root_of(&order.pullback_union_pw_multi_aff(&origins)?)?;
        let band = self
            .path
            .iter()
            .try_fold(root, |node, &child| node.child(child))?;
        let filters = Vec::from_iter(new.iter().map(|name| format!("{{ {name}[{counters}] }}")));
        let sequence = band.insert_sequence(&Vec::from_iter(filters.iter().map(String::as_str)))?;
        sequence.schedule()
    }
}

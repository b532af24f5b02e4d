//! Cuts a schedule into host loops and kernels.
//!
//! Statements that depend on each other in a cycle stay together. If a dimension of time is
//! parallel for them, or they are a reduction, they become a kernel. Otherwise their outermost loop runs on the host, which
//! breaks some cycles, and the same is tried inside it. Neighbours that share their parallel
//! dimensions are then fused. Parallelism is read from the dependences, not from the tree's flags,
//! so any legal schedule can be mapped.

use std::collections::BTreeSet;

use super::contraction::Contraction;
use super::team::Team;
use super::timeline::{Edge, Link, Timeline, varies};
use crate::isl::{Budget, Result, Set};
use crate::scop::StmtId;

/// Fusion stops here: code generation grows faster than linearly with a kernel's statements.
const MAX_FUSED_STATEMENTS: usize = 16;

pub(super) enum Item {
    /// A host loop over a dimension of time.
    Loop(u32, Vec<Item>),
    Kernel(Region),
}

/// The statements of one kernel.
#[derive(Clone)]
pub(super) struct Region {
    /// The dimensions that host loops fix for a launch.
    pub(super) host: Vec<u32>,
    /// The dimensions whose points are independent. With none, one thread does everything.
    pub(super) parallel: Vec<u32>,
    /// What runs for each point, in order.
    pub(super) stages: Vec<Stage>,
}

#[derive(Clone)]
pub(super) struct Stage {
    pub(super) statements: Vec<StmtId>,
    /// The dimensions that order a point's instances, outermost first.
    pub(super) loops: Vec<u32>,
    /// Whether any order of them would do.
    pub(super) commutes: bool,
}

impl Region {
    /// The dimensions that identify a point.
    pub(super) fn point_dims(&self) -> Vec<u32> {
        [&self.host[..], &self.parallel[..]].concat()
    }

    pub(super) fn statements(&self) -> impl Iterator<Item = StmtId> {
        self.stages
            .iter()
            .flat_map(|stage| stage.statements.iter().copied())
    }

    fn points(&self, timeline: &Timeline) -> Result<Set> {
        timeline.shadow(&timeline.times(self.statements())?, &self.point_dims())
    }
}

/// Whether anything in `items` runs on more than one thread.
pub(super) fn any_parallel(timeline: &Timeline, items: &[Item], budget: Budget) -> Result<bool> {
    let sequential = |item: &Item| match item {
        Item::Kernel(region) if region.parallel.is_empty() => Ok(budget
            .spend("parallelism", || Team::find(timeline, region))?
            .is_none()),
        _ => Ok(false),
    };
    Ok(!all(items, sequential)?)
}

pub(super) fn partition(timeline: &Timeline, budget: Budget) -> Result<Vec<Item>> {
    let statements: Vec<_> = timeline.statements.keys().copied().collect();
    Partitioner { timeline, budget }.split(&statements, &timeline.edges, &[])
}

struct Partitioner<'a> {
    timeline: &'a Timeline<'a>,
    budget: Budget,
}

impl Partitioner<'_> {
    /// `edges` are the dependences among `statements` that the loops over `host` leave.
    fn split(&self, statements: &[StmtId], edges: &[Edge], host: &[u32]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for cycle in cycles(statements, edges) {
            let inside = |edge: &&Edge| cycle.contains(&edge.source) && cycle.contains(&edge.sink);
            let inner: Vec<_> = edges.iter().filter(inside).cloned().collect();
            let item = self.place(cycle, &inner, host)?;
            if let (Some(Item::Kernel(previous)), Item::Kernel(next)) = (items.last_mut(), &item)
                && let Some(fused) = self
                    .budget
                    .spend("fusion", || self.fuse(previous, next, edges))?
            {
                *previous = fused;
            } else {
                items.push(item);
            }
        }
        Ok(items)
    }

    fn place(&self, cycle: Vec<StmtId>, edges: &[Edge], host: &[u32]) -> Result<Item> {
        let region = self
            .budget
            .spend("parallelism", || self.region(cycle, edges, host))?;
        let stage = region.stages[0].clone();
        let kernel = Item::Kernel(region);
        if let Some(&dim) = stage.loops.first()
            && !any_parallel(self.timeline, std::slice::from_ref(&kernel), self.budget)?
        {
            let remaining = self.budget.spend("parallelism", || {
                let remaining = edges
                    .iter()
                    .filter_map(|edge| edge.within_iteration(dim).transpose());
                remaining.collect::<Result<Vec<_>>>()
            })?;
            let body = self.split(&stage.statements, &remaining, &[host, &[dim]].concat())?;
            if any_parallel(self.timeline, &body, self.budget)? {
                return Ok(Item::Loop(dim, body));
            }
        }
        Ok(kernel)
    }

    fn region(&self, statements: Vec<StmtId>, edges: &[Edge], host: &[u32]) -> Result<Region> {
        let inner_dims = host.last().map_or(0, |dim| dim + 1)..self.timeline.dims;
        let mut fixed = host.to_vec();
        for dim in inner_dims.clone() {
            let is_loop = |id| varies(&self.timeline.statements[id].times, &fixed, dim);
            if all(edges, |edge| edge.stays_at(dim))? && !all(&statements, |id| Ok(!is_loop(id)?))?
            {
                fixed.push(dim);
            }
        }
        let parallel = fixed[host.len()..].to_vec();
        let times = self.timeline.times(statements.iter().copied())?;
        for dim in inner_dims.filter(|dim| !parallel.contains(dim)) {
            if varies(&times, &fixed, dim)? {
                fixed.push(dim);
            }
        }
        let loops = fixed.split_off(host.len() + parallel.len());
        Ok(Region {
            host: host.to_vec(),
            parallel,
            stages: vec![Stage {
                statements,
                loops,
                commutes: edges.iter().all(|edge| edge.link == Link::Exclusion),
            }],
        })
    }

    /// One kernel for both, if that is legal and likely to pay.
    fn fuse(&self, first: &Region, second: &Region, edges: &[Edge]) -> Result<Option<Region>> {
        let stages = [&first.stages[..], &second.stages[..]].concat();
        let fused = Region {
            stages,
            ..first.clone()
        };
        if first.parallel != second.parallel || fused.statements().count() > MAX_FUSED_STATEMENTS {
            return Ok(None);
        }
        // Updates that commute may have swapped, so an edge can point either way.
        let joins = |edge: &&Edge| {
            [first, second].iter().all(|region| {
                region
                    .statements()
                    .any(|id| id == edge.source || id == edge.sink)
            })
        };
        let between: Vec<_> = edges.iter().filter(joins).collect();
        if !all(&between, |edge| {
            all(&fused.parallel, |&dim| edge.stays_at(dim))
        })? {
            return Ok(None);
        }
        let strategy = |region| self.strategy(region);
        let special = strategy(first)?.max(strategy(second)?);
        let pays = if special != Strategy::Plain {
            // Such a strategy is worth more than a saved launch.
            !between.is_empty() && special != Strategy::Spread && strategy(&fused)? == special
        } else {
            // Unrelated nests of different shapes would leave threads idle.
            fused.parallel.is_empty()
                || !between.is_empty()
                || first
                    .points(self.timeline)?
                    .is_equal(&second.points(self.timeline)?)?
        };
        Ok(pays.then_some(fused))
    }

    fn strategy(&self, region: &Region) -> Result<Strategy> {
        if Contraction::find(self.timeline, region)?.is_some() {
            return Ok(Strategy::Contraction);
        }
        Ok(match Team::find(self.timeline, region)? {
            Some(Team {
                block_dim: Some(_), ..
            }) => Strategy::Spread,
            Some(_) => Strategy::Team,
            None => Strategy::Plain,
        })
    }
}

/// What a region would become, in the order of what it has to lose from fusion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strategy {
    Plain,
    Team,
    Spread,
    Contraction,
}

fn all<T>(
    items: impl IntoIterator<Item = T>,
    mut holds: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    for item in items {
        if !holds(item)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The strongly connected components, sources first, and otherwise in source order.
fn cycles(statements: &[StmtId], edges: &[Edge]) -> Vec<Vec<StmtId>> {
    let ancestors = |statement: StmtId| {
        let (mut found, mut pending) = (BTreeSet::from([statement]), vec![statement]);
        while let Some(sink) = pending.pop() {
            let sources = edges.iter().filter_map(|edge| match edge.link {
                Link::Order if edge.sink == sink => Some(edge.source),
                Link::Tie if edge.source == sink => Some(edge.sink),
                _ => None,
            });
            pending.extend(sources.filter(|&source| found.insert(source)));
        }
        found
    };
    // Two statements are in one component exactly when they have the same ancestors.
    let mut waiting: Vec<_> = statements.iter().map(|&id| (id, ancestors(id))).collect();
    let mut ordered = Vec::new();
    while let Some((_, ready)) = waiting.iter().find(|(_, needs)| {
        waiting
            .iter()
            .all(|(other, its_needs)| !needs.contains(other) || its_needs == needs)
    }) {
        let ready = ready.clone();
        ordered.push(
            waiting
                .extract_if(.., |(_, needs)| *needs == ready)
                .map(|(id, _)| id)
                .collect(),
        );
    }
    ordered
}

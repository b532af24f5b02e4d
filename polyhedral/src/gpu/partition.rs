//! Cuts a schedule into host loops and kernels.
//!
//! Statements that depend on each other in a cycle stay together. If a dimension of time is
//! parallel for them, or they are a reduction, they become a kernel. Otherwise their outermost loop runs on the host, which
//! breaks some cycles, and the same is tried inside it. Neighbours that share their parallel
//! dimensions are then fused. Parallelism is read from the dependences, not from the tree's flags,
//! so any legal schedule can be mapped.

use super::contraction::Contraction;
use super::edge::{Edge, Link, cycles, within_iterations};
use super::partials::Partials;
use super::team::Team;
use super::timeline::{Timed, Timeline, first_inner, varies};
use crate::code::{Expr, Var};
use crate::isl::{Budget, Map, Result, Set, tuple};
use crate::scop::{StmtId, numbered};

/// Fusion stops here: code generation grows faster than linearly with a kernel's statements.
const MAX_FUSED_STATEMENTS: usize = 16;

/// A piece of a sequence. The host runs it with launches, or one block with barriers.
#[derive(Clone)]
pub(super) enum Item {
    /// A sequential loop over a dimension of time.
    Loop(u32, Vec<Item>),
    Kernel(Region),
}

impl Item {
    /// Its regions, in order.
    pub(super) fn regions(&self) -> Vec<&Region> {
        match self {
            Self::Loop(_, body) => body.iter().flat_map(Self::regions).collect(),
            Self::Kernel(region) => vec![region],
        }
    }

    pub(super) fn statements(&self) -> Vec<StmtId> {
        self.regions()
            .into_iter()
            .flat_map(Region::statements)
            .collect()
    }
}

/// What runs a sequence of items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    Host,
    /// The host, for a batch of problems whose numbers are the dimensions from `first` on. That they are
    /// parallel is not enough.
    Batch {
        first: u32,
    },
    Block,
}

/// The statements of one kernel.
#[derive(Clone)]
pub(super) struct Region {
    /// The dimensions that the loops around it fix.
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
    /// Set on a reduction whose terms an earlier kernel has summed in chunks. It then has no loops.
    pub(super) partials: Option<Partials>,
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

    /// Its only stage with loops and that stage's only statement, if it has such.
    pub(super) fn lone_looped_statement(&self) -> Option<(usize, StmtId)> {
        let mut looped = (self.stages.iter().enumerate()).filter(|(_, s)| !s.loops.is_empty());
        let (position, stage) = looped.next().filter(|_| looped.next().is_none())?;
        let [statement] = stage.statements[..] else {
            return None;
        };
        Some((position, statement))
    }

    /// The number of loops around its deepest instance, counted from the host's.
    pub(super) fn depth(&self) -> usize {
        let loops = self.stages.iter().map(|stage| stage.loops.len());
        self.parallel.len() + loops.max().unwrap_or(0)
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

/// Cuts up what the loops over `host` enclose. On the host's level, it may change the times of
/// statements within their points.
pub(super) fn partition(timeline: &mut Timeline, host: &[u32], level: Level) -> Result<Vec<Item>> {
    let budget = timeline.target.budget;
    let (statements, edges) = (timeline.ids(), timeline.edges.clone());
    Partitioner {
        timeline,
        budget,
        level,
    }
    .split(&statements, &edges, host)
}

struct Partitioner<'a, 'b> {
    timeline: &'b mut Timeline<'a>,
    budget: Budget,
    level: Level,
}

impl Partitioner<'_, '_> {
    /// `edges` are the dependences among `statements` that the loops over `host` leave.
    fn split(&mut self, statements: &[StmtId], edges: &[Edge], host: &[u32]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for cycle in cycles(statements, edges, |id| {
            self.timeline.statements[&id].iterators.len()
        }) {
            let inner = Vec::from_iter(edges.iter().filter(|edge| edge.is_among(&cycle)).cloned());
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

    fn place(&mut self, cycle: Vec<StmtId>, edges: &[Edge], host: &[u32]) -> Result<Item> {
        let region = self
            .budget
            .spend("parallelism", || self.region(cycle, edges, host))?;
        let stage = region.stages[0].clone();
        if self.level != Level::Block && !region.parallel.is_empty() {
            let budget = self.budget;
            budget.spend("unskewing", || self.unskew(&stage, &region.point_dims()))?;
        }
        let kernel = Item::Kernel(region);
        if let Some(&dim) = stage.loops.first()
            && !self.is_wide(std::slice::from_ref(&kernel))?
        {
            let remaining = self
                .budget
                .spend("parallelism", || within_iterations(edges, &[dim]))?;
            let body = self.split(&stage.statements, &remaining, &[host, &[dim]].concat())?;
            if self.is_wide(&body)? {
                return Ok(Item::Loop(dim, body));
            }
        }
        Ok(kernel)
    }

    /// Whether anything in `items` is parallel enough for this level.
    fn is_wide(&self, items: &[Item]) -> Result<bool> {
        let Level::Batch { first } = self.level else {
            return any_parallel(self.timeline, items, self.budget);
        };
        let has_only_the_batch = |item: &Item| match item {
            Item::Kernel(region) if region.parallel.iter().all(|&dim| dim >= first) => {
                let team = || Team::find(self.timeline, region);
                Ok(self.budget.spend("parallelism", team)?.is_none())
            }
            _ => Ok(false),
        };
        Ok(!all(items, has_only_the_batch)?)
    }

    fn region(&self, statements: Vec<StmtId>, edges: &[Edge], host: &[u32]) -> Result<Region> {
        let inner_dims = first_inner(host)..self.timeline.dims;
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
                partials: None,
            }],
        })
    }

    /// Makes the loops of a lone statement count as its source loops do. isl shifts and skews them
    /// to line up with other statements, which hides what each operand depends on.
    fn unskew(&mut self, stage: &Stage, point_dims: &[u32]) -> Result<()> {
        let [id] = stage.statements[..] else {
            return Ok(());
        };
        let (statement, timed) = (
            &self.timeline.scop.statements[id.0],
            &self.timeline.statements[&id],
        );
        let dims = self.timeline.dims;
        let mut outputs = Vec::from_iter((0..dims).map(|dim| format!("x{dim}")));
        let mut changed = false;
        for &dim in &stage.loops {
            let counts_it = |iterator: &Expr| {
                // A dimension that is no loop may still follow one, as `i` follows `2i + j`.
                let moves = |other| {
                    other != dim
                        && !point_dims.contains(&other)
                        && iterator.mentions(Var::Time(other))
                };
                matches!(iterator.stride(Var::Time(dim)), Some(1 | -1)) && !(0..dims).any(moves)
            };
            let candidates = timed
                .iterators
                .iter()
                .enumerate()
                .filter(|(_, each)| counts_it(each));
            if let Some((position, iterator)) = candidates.min_by_key(|(_, each)| each.size())
                && iterator.size() > 1
                && let Some(sign) = iterator.stride(Var::Time(dim))
            {
                outputs[dim as usize] = format!("{sign} * x{}", dims as usize + position);
                changed = true;
            }
        }
        if changed {
            let both = timed
                .time
                .flat_range_product(&statement.domain.identity()?)?;
            let inputs = numbered("x", dims + statement.depth()?);
            let choice = Map::parse(&format!("{{ [{inputs}] -> [{}] }}", tuple(outputs)))?;
            let time = both.apply_range(&choice)?;
            if time.is_injective()? {
                self.timeline
                    .statements
                    .insert(id, Timed::new(statement, time)?);
            }
        }
        Ok(())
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
        let has_loops = fused.stages.iter().any(|stage| !stage.loops.is_empty());
        if self.level != Level::Host {
            // It saves a barrier or a launch, but a loop may need a team of its own.
            return Ok((!has_loops).then_some(fused));
        }
        // Unrelated nests of different shapes would leave threads idle.
        let alike = || {
            first
                .points(self.timeline)?
                .is_equal(&second.points(self.timeline)?)
        };
        let stake = |region| self.stake(region);
        let pays = match stake(first)?.max(stake(second)?) {
            Stake::Plain => fused.parallel.is_empty() || !between.is_empty() || alike()?,
            // The others are worth more than a saved launch.
            Stake::Spread => false,
            Stake::Team => {
                (!between.is_empty() || !fused.parallel.is_empty() && alike()?)
                    && stake(&fused)? == Stake::Team
            }
            Stake::Contraction => !between.is_empty() && stake(&fused)? == Stake::Contraction,
        };
        Ok(pays.then_some(fused))
    }

    fn stake(&self, region: &Region) -> Result<Stake> {
        if Contraction::perhaps_with_gaps(self.timeline, region)?.is_some() {
            return Ok(Stake::Contraction);
        }
        Ok(match Team::find(self.timeline, region)? {
            Some(Team {
                block_dim: Some(_), ..
            }) => Stake::Spread,
            Some(_) => Stake::Team,
            None => Stake::Plain,
        })
    }
}

/// What a region would become, in the order of what it has to lose from fusion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stake {
    Plain,
    Team,
    Spread,
    Contraction,
}

pub(super) fn all<T>(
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

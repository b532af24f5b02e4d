//! Cuts a schedule into host loops and kernels.
//!
//! Statements that depend on each other in a cycle stay together. If a dimension of time is
//! parallel for them, or they are a reduction, they become a kernel. Otherwise their outermost loop runs on the host, which
//! breaks some cycles, and the same is tried inside it. Neighbours that share their parallel
//! dimensions are then fused. Parallelism is read from the dependences, not from the tree's flags,
//! so any legal schedule can be mapped.

use super::{Contraction, Item, Region, Stage, ThreadGroup};
use crate::analysis::all;
use crate::analysis::distance::{ScheduledEdge, within_iterations};
use crate::analysis::flat::{FlatSchedule, ScheduledStmt, first_inner, varies};
use crate::analysis::graph::{Kind, cycles};
use crate::code::{Expr, Var};
use crate::gpu::target::Target;
use crate::isl::{Budget, Map, Result, tuple};
use crate::scop::{StmtId, numbered};

/// What runs a sequence of items.
#[derive(Clone, Copy)]
pub enum Level {
    /// The host. The function says whether a strategy has threads for a region with no parallel loop.
    Host(fn(&FlatSchedule, &Region, Target) -> Result<bool>),
    /// The host, for a batch of problems whose numbers are the dimensions from `first` on. That they are
    /// parallel is not enough.
    Batch {
        first: u32,
    },
    Block,
}

/// Whether anything in `items` is parallel enough for `level`.
pub fn is_parallel(
    schedule: &FlatSchedule,
    items: &[Item],
    level: Level,
    target: Target,
) -> Result<bool> {
    let is_sequential = |item: &Item| {
        let Item::Kernel(region) = item else {
            return Ok(false);
        };
        let counts = |&dim: &u32| !matches!(level, Level::Batch { first } if dim >= first);
        let has_threads = || match level {
            Level::Host(has_threads) => has_threads(schedule, region, target),
            _ => Ok(ThreadGroup::find(schedule, region, target)?.is_some()),
        };
        Ok(!region.parallel.iter().any(counts)
            && !schedule.budget.spend("parallelism", has_threads)?)
    };
    Ok(!all(items, is_sequential)?)
}

/// Cuts up what the loops over `host` enclose. Except in a block, it may change the times of
/// statements within their points.
pub fn partition(
    schedule: &mut FlatSchedule,
    host: &[u32],
    level: Level,
    target: Target,
) -> Result<Vec<Item>> {
    let (statements, edges, budget) = (schedule.ids(), schedule.edges.clone(), schedule.budget);
    Partitioner {
        schedule,
        budget,
        level,
        target,
    }
    .split(&statements, &edges, host)
}

struct Partitioner<'a, 'b> {
    schedule: &'b mut FlatSchedule<'a>,
    budget: Budget,
    level: Level,
    target: Target<'b>,
}

impl Partitioner<'_, '_> {
    /// `edges` are the dependences among `statements` that the loops over `host` leave.
    fn split(
        &mut self,
        statements: &[StmtId],
        edges: &[ScheduledEdge],
        host: &[u32],
    ) -> Result<Vec<Item>> {
        let (mut items, mut edges) = (Vec::new(), edges.to_vec());
        for cycle in cycles(statements, edges.iter().map(|each| &each.edge), |id| {
            self.schedule.statements[&id].iterators.len()
        }) {
            let inner = Vec::from_iter(edges.iter().filter(|edge| edge.is_among(&cycle)).cloned());
            let (item, budget) = (self.place(cycle, &inner, host)?, self.budget);
            if let (Some(Item::Kernel(previous)), Item::Kernel(next)) = (items.last_mut(), &item)
                && let Some(fused) =
                    budget.spend("fusion", || match self.fuse(previous, next, &edges)? {
                        None => self.align_and_fuse(previous, next, &mut edges),
                        fused => Ok(fused),
                    })?
            {
                *previous = fused;
            } else {
                items.push(item);
            }
        }
        Ok(items)
    }

    fn place(&mut self, cycle: Vec<StmtId>, edges: &[ScheduledEdge], host: &[u32]) -> Result<Item> {
        let region = self
            .budget
            .spend("parallelism", || self.region(cycle, edges, host))?;
        let stage = region.stages[0].clone();
        // A solver's loops are counted from their panel on purpose.
        let is_as_scheduled = !matches!(self.level, Level::Block) && !self.schedule.is_restricted;
        if is_as_scheduled && !region.parallel.is_empty() {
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

    fn is_wide(&self, items: &[Item]) -> Result<bool> {
        is_parallel(self.schedule, items, self.level, self.target)
    }

    fn region(
        &self,
        statements: Vec<StmtId>,
        edges: &[ScheduledEdge],
        host: &[u32],
    ) -> Result<Region> {
        let inner_dims = first_inner(host)..self.schedule.dims;
        let mut fixed = host.to_vec();
        for dim in inner_dims.clone() {
            let is_loop = |id| varies(&self.schedule.statements[id].times, &fixed, dim);
            if all(edges, |edge| edge.stays_at(dim))? && !all(&statements, |id| Ok(!is_loop(id)?))?
            {
                fixed.push(dim);
            }
        }
        let parallel = fixed[host.len()..].to_vec();
        let times = self.schedule.times(statements.iter().copied())?;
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
                commutes: edges.iter().all(|edge| edge.kind == Kind::Exclusion),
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
        let (statement, scheduled) = (
            &self.schedule.scop.statements[id.0],
            &self.schedule.statements[&id],
        );
        let dims = self.schedule.dims;
        let mut outputs = self.schedule.all_coordinates();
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
            let candidates = scheduled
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
            let both = scheduled
                .time
                .flat_range_product(&statement.domain.identity()?)?;
            let inputs = numbered("x", dims + statement.depth()?);
            let choice = Map::parse(&format!("{{ [{inputs}] -> [{}] }}", tuple(outputs)))?;
            let time = both.apply_range(&choice)?;
            if time.is_injective()? {
                self.schedule
                    .statements
                    .insert(id, ScheduledStmt::new(statement, time)?);
            }
        }
        Ok(())
    }

    /// One kernel for both, if that is legal and likely to pay.
    fn fuse(
        &self,
        first: &Region,
        second: &Region,
        edges: &[ScheduledEdge],
    ) -> Result<Option<Region>> {
        let stages = [&first.stages[..], &second.stages[..]].concat();
        let fused = Region {
            stages,
            ..first.clone()
        };
        if first.parallel != second.parallel
            || fused.statements().count() > self.target.config.max_fused_statements
        {
            return Ok(None);
        }
        // Updates that commute may have swapped, so an edge can point either way.
        let joins = |edge: &&ScheduledEdge| {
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
        if !matches!(self.level, Level::Host(_)) {
            // It saves a barrier or a launch, but a loop may need a thread group of its own.
            return Ok((!has_loops).then_some(fused));
        }
        // Unrelated nests of different shapes would leave threads idle.
        let alike = || {
            first
                .points(self.schedule)?
                .is_equal(&second.points(self.schedule)?)
        };
        let pattern = |region| self.pattern(region);
        let pays = match pattern(first)?.max(pattern(second)?) {
            Pattern::Other => fused.parallel.is_empty() || !between.is_empty() || alike()?,
            // Many blocks are worth more than a saved launch.
            Pattern::MultiBlockReduction => false,
            Pattern::Reduction => {
                (!between.is_empty() || !fused.parallel.is_empty() && alike()?)
                    && pattern(&fused)? == Pattern::Reduction
            }
            Pattern::Contraction => !between.is_empty() && pattern(&fused)? == Pattern::Contraction,
        };
        Ok(pays.then_some(fused))
    }

    /// The same for a statement that starts a contraction's sums, but that isl has not lined up with it. It then
    /// takes the times of the points that it starts.
    fn align_and_fuse(
        &mut self,
        first: &Region,
        second: &Region,
        edges: &mut Vec<ScheduledEdge>,
    ) -> Result<Option<Region>> {
        let ([id], Some((_, sum))) = (
            &Vec::from_iter(first.statements())[..],
            second.lone_looped_statement(),
        ) else {
            return Ok(None);
        };
        let is_apart = first.parallel != second.parallel
            && first.depth() == second.parallel.len()
            && first.parallel.len() == first.depth();
        let is_outermost = matches!(self.level, Level::Host(_))
            && first.host.is_empty()
            && !self.schedule.is_restricted;
        let starts = |edge: &&ScheduledEdge| (edge.source, edge.sink) == (*id, sum);
        let Some(edge) = edges
            .iter()
            .find(starts)
            .filter(|_| is_apart && is_outermost)
        else {
            return Ok(None);
        };
        let kept = |dim| match second.parallel.contains(&dim) {
            true => format!("x{dim}"),
            false => "0".to_owned(),
        };
        let point = self
            .schedule
            .function(&Vec::from_iter((0..self.schedule.dims).map(kept)))?;
        let instances = self.schedule.statements[id].time.domain()?;
        let time = edge
            .pairs
            .apply_range(&self.schedule.statements[&sum].time)?
            .apply_range(&point)?;
        let time = time.extended()?.intersect_domain(&instances)?;
        if !time.is_single_valued()?
            || !time.is_injective()?
            || !instances.is_subset(&time.domain()?)?
        {
            return Ok(None);
        }
        let mut aligned = self.schedule.clone();
        aligned.statements.insert(
            *id,
            ScheduledStmt::new(&aligned.scop.statements[id.0], time)?,
        );
        let retimed = |edges: &[ScheduledEdge]| {
            let each = edges
                .iter()
                .map(|own| match own.source == *id || own.sink == *id {
                    true => aligned.scheduled(own.edge.clone()),
                    false => Ok(own.clone()),
                });
            each.collect::<Result<Vec<_>>>()
        };
        let own_edges;
        (own_edges, aligned.edges) = (retimed(edges)?, retimed(&aligned.edges)?);
        let first = Region {
            parallel: second.parallel.clone(),
            ..first.clone()
        };
        let fused = Partitioner {
            schedule: &mut aligned,
            ..*self
        }
        .fuse(&first, second, &own_edges)?;
        if fused.is_some() {
            (*self.schedule, *edges) = (aligned, own_edges);
        }
        Ok(fused)
    }

    fn pattern(&self, region: &Region) -> Result<Pattern> {
        if Contraction::perhaps_with_gaps(self.schedule, region, self.target)?.is_some() {
            return Ok(Pattern::Contraction);
        }
        Ok(
            match ThreadGroup::find(self.schedule, region, self.target)? {
                Some(ThreadGroup {
                    block_dim: Some(_), ..
                }) => Pattern::MultiBlockReduction,
                Some(_) => Pattern::Reduction,
                None => Pattern::Other,
            },
        )
    }
}

/// What a region would become, in the order of what it has to lose from fusion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pattern {
    Other,
    Reduction,
    MultiBlockReduction,
    Contraction,
}

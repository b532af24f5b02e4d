//! The code of a block that runs loops and phases.

use super::Generator;
use super::frame::{Frame, Geometry, barrier, launch_context};
use super::patch::{Held, membership};
use crate::code::{Code, Cond, Expr, Node, Var, counted, from_isl, guarded};
use crate::gpu::block::{Block, Grid};
use crate::gpu::cache::{self, Cached, Footprint};
use crate::gpu::partition::Item;
use crate::gpu::plan::{Plan, listed};
use crate::gpu::program::{Address, GridAxis, Kernel, Operation};
use crate::gpu::shape::{Span, vector_width};
use crate::gpu::timeline::{Timeline, pin, pin_as, range};
use crate::isl::{Result, Set};

struct Writer<'a> {
    block: &'a Block<'a>,
    /// The instances of the block's tile.
    tile: &'a Timeline<'a>,
    frame: Frame<'a>,
    context: Set,
    held: Vec<Held>,
    /// The plans of the regions that are still to come.
    phases: std::slice::Iter<'a, Plan>,
}

/// `phases` has the plan of each region, in order.
pub(in crate::gpu) fn block(block: &Block, phases: &[Plan]) -> Result<Kernel> {
    let (timeline, statements) = (&block.timeline, block.statements());
    let times = timeline.times(statements.iter().copied())?;
    let inside = timeline.tile(block.tiles().iter().copied())?;
    let (tile, launch) = (
        timeline.restricted(&inside)?,
        launch_context(timeline, &times, &block.host)?,
    );
    let own = pin(&times.intersect(&inside)?, &block.fixed())?
        .params()?
        .remove_divs()?
        .coalesce()?;
    let busy = from_isl::condition(&own, &launch)?;
    let context = launch.intersect(&own.rough_hull()?)?;
    let mut writer = Writer {
        block,
        tile: &tile,
        frame: Frame::new(timeline.target),
        context,
        held: Vec::new(),
        phases: phases.iter(),
    };

    let (mut loads, mut stores) = (Vec::new(), Vec::new());
    for cached in cache::choose(block, &tile, phases)? {
        writer.hold(cached, &mut loads, &mut stores)?;
    }
    if !loads.is_empty() {
        loads.extend([writer.frame.commit(), writer.frame.wait(0)].concat());
    }
    let body = [loads, writer.items(&block.items, &block.fixed())?, stores].concat();
    let (grid, mut code) = grid(block, &times)?;
    code.extend(guarded(busy, body));
    let strategy = block.describe()
        + &listed(
            timeline,
            "shared",
            writer.held.iter().map(|held| held.patch.array),
        );
    Ok(writer.frame.finish(
        timeline,
        statements,
        strategy,
        Geometry {
            grid,
            threads: block.threads,
        },
        code,
    ))
}

/// The grid, and the code that finds what it leaves open.
fn grid(block: &Block, times: &Set) -> Result<(Vec<GridAxis>, Code<Operation>)> {
    let axis = |var, (first, last)| GridAxis { var, first, last };
    if let Grid::Rows(rows) | Grid::Batch(rows) = &block.grid {
        let axes = rows
            .iter()
            .rev()
            .map(|&dim| Ok(axis(Var::Time(dim), range(times, &block.host, dim)?)));
        return Ok((axes.collect::<Result<_>>()?, Vec::new()));
    }
    let Some((last, others)) = block.tiles().split_last() else {
        return Ok((Vec::new(), Vec::new()));
    };
    // `{ [wave, tiles] }`
    let numbers = Vec::from_iter(
        block
            .wave()
            .into_iter()
            .chain(others.iter().map(Span::number)),
    );
    let tiles = pin(times, &block.host)?
        .apply(&block.timeline.function(&numbers)?)?
        .remove_divs()?;
    let tiles = pin_as(&tiles, &[0], Var::Wave)?.coalesce()?;
    let axes = (1..).zip(others).map(|(position, span)| {
        Ok(axis(
            Var::Tile(span.dim),
            from_isl::loose_bounds(&tiles, position)?,
        ))
    });
    let rest = others.iter().fold(Expr::from(Var::Wave(0)), |rest, span| {
        &rest - &Var::Tile(span.dim).into()
    });
    Ok((
        axes.collect::<Result<_>>()?,
        vec![Node::Let(Var::Tile(last.dim), rest)],
    ))
}

impl Writer<'_> {
    /// Gives an array's patches their memory, and adds the code that fills them and writes them back.
    fn hold(
        &mut self,
        Cached { patches, footprint }: Cached,
        loads: &mut Code<Operation>,
        stores: &mut Code<Operation>,
    ) -> Result<()> {
        let threads = self.block.threads;
        let Some(Footprint { loaded, stored }) = footprint else {
            for patch in patches {
                let held = Held::new(&mut self.frame, patch);
                loads.extend(held.fill(&mut self.frame, threads, None));
                self.held.push(held);
            }
            return Ok(());
        };
        let (array, unit) = (
            patches[0].array,
            vector_width(self.tile.element_bytes(patches[0].array)),
        );
        let length = (patches[0].len() + unit - 1) / unit * unit;
        self.frame.updates_shared = true;
        let buffer = self.frame.buffer(array, length * patches.len() as i64);
        let [loaded, stored] =
            [loaded, stored].map(|set| set.map(|set| membership(&set, &self.context)).transpose());
        let (loaded, stored) = (loaded?, stored?);
        for (index, patch) in patches.iter().enumerate() {
            // The first of several patches that are the same stands for them all.
            let own = Expr::from(index as i64 * length);
            let base = patches[..index].iter().enumerate().rev().fold(
                own.clone(),
                |base, (earlier, other)| {
                    let origins = patch.origin.iter().zip(&other.origin);
                    let is_same = Cond::all(
                        origins.map(|(one, other)| Cond::Equal(one.clone(), other.clone())),
                    );
                    Expr::select(is_same, (earlier as i64 * length).into(), base)
                },
            );
            let is_first = Cond::Equal(base.clone(), own.clone());
            let first = Held {
                patch: patch.clone(),
                buffer,
                base: own,
            };
            if let Some(wanted) = &loaded {
                loads.extend(guarded(
                    is_first.clone(),
                    first.fill_where(&mut self.frame, threads, None, wanted),
                ));
            }
            if let Some(wanted) = &stored {
                let store = patch.for_each(threads, None, |subscripts| {
                    let (wanted, from) = (wanted(&subscripts), first.address(&subscripts));
                    guarded(
                        wanted,
                        self.frame
                            .transfer(from, Address::Global(array, subscripts), 1),
                    )
                });
                stores.extend(guarded(is_first, store));
            }
            self.held.push(Held { base, ..first });
        }
        Ok(())
    }

    /// The values that `dim` may take in the block, given those of `fixed`.
    fn range(&self, times: &Set, fixed: &[u32], dim: u32) -> Result<(Expr, Expr)> {
        let clipped =
            |tile: &Span| Result::Ok(tile.clip(range(times, &self.block.host, tile.dim)?));
        match (self.block.tile_of(dim), self.block.diagonal()) {
            (Some(tile), _) => clipped(&tile),
            (_, Some((diagonal, summed))) if diagonal == dim => {
                summed
                    .iter()
                    .try_fold(Default::default(), |(low, high): (Expr, Expr), tile| {
                        clipped(tile).map(|(first, last)| (low + first, high + last))
                    })
            }
            _ => range(times, fixed, dim),
        }
    }

    fn items(&mut self, items: &[Item], fixed: &[u32]) -> Result<Code<Operation>> {
        let (mut code, timeline) = (Vec::new(), &self.block.timeline);
        for item in items {
            let times = timeline.times(item.statements())?;
            // Elsewhere the bounds of a loop are arbitrary.
            let has_bounds = match self.block.tiles() {
                [] => timeline.condition(&times.remove_divs()?, fixed, &self.context)?,
                _ => timeline.condition(&times.remove_divs()?, &self.block.host, &self.context)?,
            };
            let own = match item {
                Item::Loop(dim, body) => {
                    let body = self.items(body, &[fixed, &[*dim]].concat())?;
                    counted(Var::Time(*dim), self.range(&times, fixed, *dim)?, 1, body)
                }
                Item::Kernel(_) => [self.phase(&times, fixed)?, barrier()].concat(),
            };
            code.extend(guarded(has_bounds, own));
        }
        Ok(code)
    }

    /// All threads take the same turns through a phase's points, so that teams stay whole.
    fn phase(&mut self, times: &Set, fixed: &[u32]) -> Result<Code<Operation>> {
        let plan = self.phases.next().expect("each region has a plan");
        let points = plan
            .shape
            .points_from(|axis| Expr::from(Var::Step(axis.dim)) * axis.span().size);
        let pinned = plan.region.point_dims();
        let tiles = self
            .block
            .tiles()
            .iter()
            .copied()
            .filter(|tile| pinned.contains(&tile.dim));
        let context = self
            .context
            .intersect(&pin(&self.tile.tile(tiles)?, &pinned)?.params()?)?;
        let mut generator = Generator::new(self.tile, plan, &mut self.frame, context, points);
        generator.held = self.held.clone();
        let mut code = generator.stages()?;
        for span in plan.shape.spans() {
            let (low, high) = match self.block.tile_of(span.dim) {
                Some(tile) => (tile.origin(), tile.end()),
                None => range(times, fixed, span.dim)?,
            };
            code = counted(
                Var::Step(span.dim),
                (low.floor_div(span.size), high.floor_div(span.size)),
                1,
                code,
            );
        }

        let threads = plan.shape.threads();
        let takes_part = Cond::AtMost(Var::Thread.into(), (threads - 1).into());
        Ok(if threads < self.block.threads {
            guarded(takes_part, code)
        } else {
            code
        })
    }
}

//! The strategy for 16-bit matrix products on Hopper: TMA fills a ring of swizzled tiles, and warpgroups
//! multiply them where they lie, by `wgmma`.
//!
//! The plan is that of any contraction. The generator deals its fills to a producer warp.

use super::{layout_of, tensor_cores, with_staging};
use crate::analysis::flat::{FlatSchedule, Tiling, range};
use crate::analysis::reference::Element;
use crate::code::{Cond, Expr, Node, Var, guarded};
use crate::gpu::config::Config;
use crate::gpu::partition::{Contraction, Region, Site};
use crate::gpu::plan::{
    Axis, GridAxis, KernelPlan, Mma, OperandTile, Order, SQUARE, SWIZZLE, TensorMap,
};
use crate::gpu::strategy::{Candidate, Strategy, launch};
use crate::gpu::target::{MmaShape, Target, power_of_two};
use crate::isl::{Map, Result, tuple};
use crate::scop::Precision;

pub struct Warpgroups;

impl Strategy for Warpgroups {
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        if !target.has_wgmma() || site.schedule.is_restricted {
            return Ok(Vec::new());
        }
        site.schedule.budget.spend("planning", || {
            match (site.region(), site.contraction(target)?) {
                (Some(region), Some(found)) => plan(site, region, found, target).map(launch),
                _ => Ok(Vec::new()),
            }
        })
    }

    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        let limits = [[128, 128], [128, 64], [256, 64], [64, 128]];
        config.varied(&limits, 2, |own, limits| own.warpgroup_tile = limits)
    }
}

fn plan<'a>(
    site: &Site<'a>,
    region: &Region,
    contraction: Contraction,
    target: Target,
) -> Result<Option<KernelPlan<'a>>> {
    let (schedule, config) = (&site.schedule, target.config);
    let (stage, times) = (
        &region.stages[contraction.stage],
        &schedule.statements[&contraction.statement].times,
    );
    let Some(Mma { shape, terms }) = tensor_cores::find(schedule, &contraction, target) else {
        return Ok(None);
    };
    let step = Tiling {
        dim: contraction.step,
        size: SWIZZLE,
    };
    let mut sizes = Vec::new();
    for (dim, most) in [contraction.column, contraction.row, step.dim]
        .into_iter()
        .zip(config.warpgroup_tile.into_iter().chain([i64::MAX / 2]))
    {
        sizes.push(power_of_two(
            times.static_extent(dim)?.unwrap_or(most),
            most,
        ));
    }
    if !matches!(shape.precision, Precision::Half | Precision::Brain)
        || (terms.len(), stage.loops.len()) != (1, 1)
        || !stage.commutes
        || sizes.iter().any(|&size| size < SWIZZLE)
        || !has_whole_tiles(schedule, region, &contraction)?
    {
        return Ok(None);
    }
    // A warp has 16 rows of the result, with all their columns.
    let axis = |dim, threads, piece: i64, size| Axis {
        run: SQUARE / threads,
        repeats: piece / SQUARE,
        groups: size / piece,
        ..Axis::one_point_each(dim, threads)
    };
    let axes = [
        axis(contraction.column, 4, sizes[0], sizes[0]),
        axis(contraction.row, 8, 2 * SQUARE, sizes[1]),
    ];
    let layout = layout_of(region, axes);
    let (_, last) = range(times, &region.host, step.dim)?;
    let mut tiles = Vec::new();
    for (side, axis) in terms[0].iter().zip(&layout.axes) {
        let tile = side.stored.as_ref().and_then(|element| {
            let tilings = [axis.tiling(), step];
            let mut tile = OperandTile::new(
                schedule,
                element,
                &tilings,
                layout.threads(),
                Order::AsInMemory,
            )?;
            tile.tensor_map = Some(tensor_map(&tile, step.dim, &last, &region.host)?);
            Some(tile)
        });
        tiles.extend(tile);
    }
    let bytes: i64 = tiles.iter().map(|tile| tile.bytes() + SQUARE).sum();
    let stages = (target.shared_bytes() / bytes.max(1))
        .min(config.max_bulk_stages)
        .min((sizes[2] / step.size).max(2));
    if tiles.len() < 2 || stages < 2 {
        return Ok(None);
    }
    let mma = Mma {
        shape: MmaShape::of_warpgroup(shape.precision),
        terms,
    };
    let staging = (tiles, (step, stages), Some(mma));
    let plan = with_staging(site, region, contraction, layout, staging, target)?;
    Ok(plan.map(|plan| in_groups_of_rows(plan, config.block_group)))
}

/// Whether a block's points all take the same steps, and a tile lacks only those past the last of all.
/// TMA gives zeros there, for both operands.
fn has_whole_tiles(schedule: &FlatSchedule, region: &Region, found: &Contraction) -> Result<bool> {
    let (times, dim) = (&schedule.statements[&found.statement].times, found.step);
    let mut known = [&region.point_dims()[..], &[dim]].concat();
    let steps = schedule.shadow(times, &known)?;
    known.retain(|&own| own != found.column && own != found.row);
    let result = found
        .promoted
        .iter()
        .find(|own| own.element == found.result);
    let users = &result.expect("a contraction's result is promoted").users;
    let others = |condition: String| {
        let mut outputs = schedule.all_coordinates();
        outputs[dim as usize] = "step".into();
        let (inputs, outputs) = (schedule.coordinates(), tuple(outputs));
        Map::parse(&format!("{{ {inputs} -> [{outputs}] : {condition} }}"))
    };
    let in_tiles = others(format!(
        "floor(step / {SWIZZLE}) = floor(x{dim} / {SWIZZLE})"
    ))?;
    let taken = schedule.shadow(times, &[&region.host[..], &[dim]].concat())?;
    let up_to_the_last = taken.apply(&others(format!("step <= x{dim}"))?)?;
    Ok(
        (users.intersect(&schedule.shadow(times, &known)?)?).is_subset(&steps)?
            && (steps.apply(&in_tiles)?.intersect(&up_to_the_last)?).is_subset(&steps)?,
    )
}

/// `None` unless `tile` is a box of its array, with aligned rows. The map ends after the `last` step.
fn tensor_map(tile: &OperandTile, step: u32, last: &Expr, host: &[u32]) -> Option<TensorMap> {
    const MAX_RANK: usize = 5;
    let Element { array, subscripts } = &tile.element;
    let (mut sizes, mut end) = (vec![1; subscripts.len()], None);
    for tiling in &tile.tilings {
        let var = Var::Time(tiling.dim);
        let mut moved = subscripts
            .iter()
            .enumerate()
            .filter(|(_, own)| own.mentions(var));
        let (position, subscript) = moved.next().filter(|_| moved.next().is_none())?;
        if subscript.stride(var) != Some(1) || sizes[position] > 1 {
            return None;
        }
        sizes[position] = match tiling.dim == tile.fastest() {
            true => SWIZZLE,
            false => tiling.size,
        };
        if tiling.dim == step {
            let after = subscript.substitute(&[(var, last.clone() + 1)].into());
            end = Element::is_fixed(&after, host).then_some((position, after));
        }
    }
    (tile.width > 1 && subscripts.len() <= MAX_RANK).then_some(TensorMap {
        array: *array,
        sizes,
        end: end?,
    })
}

/// Blocks go down `group` rows of tiles before they go across. Those that run together then cover a
/// square, whose operands L2 holds.
fn in_groups_of_rows(mut plan: KernelPlan, group: i64) -> KernelPlan {
    let GridAxis { var, first, last } = plan.grid[1].clone();
    let rows = &last - &first;
    if rows.as_constant().is_some_and(|rows| rows < group) {
        plan.grid.swap(0, 1);
        return plan;
    }
    let [inner, outer] = [0, 1].map(|number| Var::Tile(plan.schedule.dims + number));
    let from_zero = |var, last| GridAxis {
        var,
        first: 0.into(),
        last,
    };
    plan.grid[1] = from_zero(outer, rows.floor_div(group));
    (plan.grid).insert(0, from_zero(inner, Expr::least([rows, (group - 1).into()])));
    let steps = guarded(
        Cond::AtMost(var.into(), last),
        std::mem::take(&mut plan.steps),
    );
    plan.steps = vec![Node::Let(var, first + Expr::from(outer) * group + inner)];
    plan.steps.extend(steps);
    plan
}

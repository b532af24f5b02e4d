//! What a [`Block`] keeps in shared memory for the whole of its run.
//!
//! The operands of a solver's tile may be that tile itself. So an array that the block writes is
//! cached only if any two of its boxes are either apart or the same, and then the block finds out
//! which when it starts.

use std::collections::BTreeSet;

use super::{Block, Grid};
use crate::analysis::flat::FlatSchedule;
use crate::analysis::reference::{Element, Reference};
use crate::code::{Bindings, Expr, Var};
use crate::gpu::partition::Item;
use crate::gpu::plan::{BoxTile, ranges_of};
use crate::gpu::strategy::forall::Mapping;
use crate::gpu::target::Target;
use crate::isl::{Result, Set, tuple};
use crate::scop::{AccessKind, ArrayId, StmtId, Storage};

/// One array's boxes.
pub struct Cached {
    pub boxes: Vec<BoxTile>,
    /// `None` if the block only reads the array, and can copy whole boxes.
    pub footprint: Option<Footprint>,
}

/// Other blocks may be writing the rest of a box, so each is an exact `{ Array[a] }`.
pub struct Footprint {
    pub loaded: Option<Set>,
    pub stored: Option<Set>,
}

/// `tile` is the block's schedule, restricted to its tile.
pub fn choose(
    block: &Block,
    tile: &FlatSchedule,
    mappings: &[Mapping],
    target: Target,
) -> Result<Vec<Cached>> {
    if !target.config.allows("shared-tiles") {
        return Ok(Vec::new());
    }
    let mut statements = block.site.statements();
    // The deepest statement has the largest boxes, which may serve the others too.
    statements.sort_by_key(|id| std::cmp::Reverse(tile.statements[id].iterators.len()));
    let own = || statements.iter().copied();
    let is_private = |array| {
        mappings
            .iter()
            .flat_map(|each| &each.private)
            .any(|own| own.array == array)
    };
    let arrays = BTreeSet::from_iter(tile.references(own()).map(|r| r.element.array));
    let mut arrays = Vec::from_iter(
        arrays
            .into_iter()
            .filter(|&array| !tile.arrays.is_value(array) && !is_private(array)),
    );
    arrays.sort_by_key(|&array| !tile.writes(own(), array));

    let regions = Vec::from_iter(block.site.items.iter().flat_map(Item::regions));
    let (mut chosen, mut used) = (Vec::new(), 0);
    for array in arrays {
        let uses = Vec::from_iter(own().flat_map(|id| {
            let references = tile.references([id]).filter(|r| r.element.array == array);
            references.map(move |reference| (id, reference))
        }));
        let is_written = tile.writes(own(), array);
        let is_used_once = uses.len() == 1 && matches!(block.grid, Grid::Rows(_));
        if is_used_once
            || tile.may_write_back_too_much(uses.iter().map(|&(_, reference)| reference))
            || uses
                .iter()
                .any(|(_, r)| tile.is_contended(r) || r.element.is_indirect())
        {
            continue;
        }
        let Some(mut boxes) =
            boxes(block, &uses)?.filter(|boxes| !is_written || are_apart_or_same(boxes))
        else {
            continue;
        };
        let bytes = tile.arrays.element_bytes(array);
        // Whether neighbouring threads are in different rows and in different columns.
        let crosses = |element: &Element, dim| {
            element
                .subscripts
                .iter()
                .filter(|s| s.mentions(Var::Time(dim)))
                .count()
                > 1
        };
        let is_skewed = regions
            .iter()
            .flat_map(|region| &region.parallel)
            .any(|&dim| crosses(&uses[0].1.element, dim));
        for held in &mut boxes {
            *held = match block.grid {
                Grid::Rows(_) if !is_written => held.clone().widened(bytes),
                _ => held.clone().staggered(is_skewed),
            };
        }
        let needed = boxes.iter().map(|held| held.len() * bytes).sum::<i64>();
        // What a wavefront writes would otherwise go to global memory at every step.
        let room = match block.grid {
            Grid::Wavefront { .. } if is_written => target.shared_bytes(),
            Grid::Panel(_) => target.shared_bytes(),
            Grid::Rows(_) => target.shared_bytes().min(target.config.row_bytes[1]),
            _ => target.cache_bytes(),
        };
        if used + needed <= room {
            used += needed;
            let footprint = is_written
                .then(|| footprint(block, tile, array, uses.len()))
                .transpose()?;
            chosen.push(Cached { boxes, footprint });
        }
    }
    Ok(chosen)
}

/// `None` unless every use stays in a box of known size.
fn boxes(block: &Block, uses: &[(StmtId, &Reference)]) -> Result<Option<Vec<BoxTile>>> {
    let (fixed, mut boxes) = (block.fixed(), Vec::<BoxTile>::new());
    let diagonal = Bindings::from_iter(block.diagonal().map(|(dim, summed)| {
        (
            Var::Time(dim),
            summed
                .iter()
                .fold(Expr::default(), |sum, tiling| sum + Var::Time(tiling.dim)),
        )
    }));
    for (_, Reference { element, .. }) in uses {
        if boxes.iter().any(|held| held.elements.contains(element)) {
            continue;
        }
        let same = Vec::from_iter(uses.iter().filter(|(_, other)| other.element == *element));
        let touched = Set::union_of(same.iter().map(|(_, r)| r.elements(&fixed)))?;
        if let Some(touched) = touched
            && let Some(known) = holder(&mut boxes, &touched)?
        {
            known.elements.push(element.clone());
            continue;
        }
        let in_tiles = Element {
            subscripts: element.at(&diagonal),
            ..element.clone()
        };
        // The exact footprint of a skewed tile would take longer to test than to load.
        let tiled = |subscript: &Expr| {
            block
                .tiles()
                .iter()
                .filter(|tiling| subscript.mentions(Var::Time(tiling.dim)))
                .count()
        };
        if in_tiles
            .subscripts
            .iter()
            .any(|subscript| tiled(subscript) > 1)
            && block
                .site
                .schedule
                .writes(uses.iter().map(|&(id, _)| id), element.array)
        {
            return Ok(None);
        }
        let (mut ranges, times) = (
            ranges_of(block.tiles()),
            block.site.schedule.times(same.iter().map(|(id, _)| *id))?,
        );
        for dim in (0..block.site.schedule.dims)
            .filter(|dim| !fixed.contains(dim) && in_tiles.depends_on(*dim))
        {
            if block.tile_of(dim).is_none()
                && let Some((low, high)) = times.static_range(dim)?
            {
                ranges.insert(dim, (low.into(), high - low + 1));
            }
        }
        let Some(mut held) = BoxTile::around(&in_tiles, &ranges, &fixed) else {
            return Ok(None);
        };
        held.elements = vec![element.clone()];
        BoxTile::add(&mut boxes, held);
    }
    Ok(Some(boxes))
}

/// A box that already has all of `elements`.
fn holder<'a>(boxes: &'a mut [BoxTile], elements: &Set) -> Result<Option<&'a mut BoxTile>> {
    for held in boxes {
        let origins: Option<Vec<_>> = held.origin.iter().map(Expr::to_isl).collect();
        let Some(origins) = origins else { continue };
        let parameters = tuple(BTreeSet::from_iter(
            held.origin.iter().flat_map(Expr::variables),
        ));
        let bounds = origins.iter().zip(&held.sizes).enumerate();
        let bounds = Vec::from_iter(
            bounds.map(|(dim, (origin, size))| format!("0 <= a{dim} - ({origin}) < {size}")),
        );
        let (name, subscripts) = (
            elements.name()?.unwrap_or_default(),
            crate::scop::numbered("a", bounds.len() as u32),
        );
        let inside = Set::parse(&format!(
            "[{parameters}] -> {{ {name}[{subscripts}] : {} }}",
            bounds.join(" and ")
        ))?;
        if elements.is_subset(&inside)? {
            return Ok(Some(held));
        }
    }
    Ok(None)
}

fn are_apart_or_same(boxes: &[BoxTile]) -> bool {
    boxes.iter().all(|held| {
        let mut gaps = held.origin.iter().zip(&boxes[0].origin).zip(&held.sizes);
        held.sizes == boxes[0].sizes
            && gaps.all(|((own, first), &size)| (own - first).is_multiple_of(size))
    })
}

fn footprint(block: &Block, tile: &FlatSchedule, array: ArrayId, uses: usize) -> Result<Footprint> {
    let everywhere = tile
        .scop
        .accesses()
        .filter(|(_, access)| access.array == array)
        .count();
    let is_last_use = block.site.host.is_empty() && block.tiles().is_empty() && everywhere == uses;
    let (phases, fixed, storage) = (
        Vec::from_iter(block.site.items.iter().map(Item::statements)),
        block.fixed(),
        tile.scop.arrays[array.0].storage,
    );
    Ok(Footprint {
        loaded: match is_last_use && storage == Storage::Temporary {
            true => None,
            false => tile.exposed(&phases, array, &fixed)?,
        },
        stored: match is_last_use && storage != Storage::Live {
            true => None,
            false => tile.touched(&phases.concat(), array, &fixed, AccessKind::writes)?,
        },
    })
}

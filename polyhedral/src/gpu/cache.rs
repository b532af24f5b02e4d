//! What a [block](super::block) keeps in shared memory for the whole of its run.
//!
//! The operands of a solver's tile may be that tile itself. So an array that the block writes is
//! cached only if any two of its patches are either apart or the same, and then the block finds out
//! which when it starts.

use std::collections::BTreeSet;

use super::block::{Block, Grid};
use super::partition::Item;
use super::patch::{Patch, ranges_of};
use super::plan::Plan;
use super::reference::{Element, Reference};
use super::timeline::Timeline;
use super::tuning::Strategy;
use crate::code::{Bindings, Expr, Var};
use crate::isl::{Result, Set, tuple};
use crate::scop::{AccessKind, ArrayId, StmtId, Storage};

/// One array's patches.
pub(super) struct Cached {
    pub(super) patches: Vec<Patch>,
    /// `None` if the block only reads the array, and can copy whole patches.
    pub(super) footprint: Option<Footprint>,
}

/// Other blocks may be writing the rest of a patch, so each is an exact `{ Array[a] }`.
pub(super) struct Footprint {
    pub(super) loaded: Option<Set>,
    pub(super) stored: Option<Set>,
}

/// `tile` is the block's timeline, restricted to its tile.
pub(super) fn choose(block: &Block, tile: &Timeline, phases: &[Plan]) -> Result<Vec<Cached>> {
    if !tile.target.allows(Strategy::SharedTiles) {
        return Ok(Vec::new());
    }
    let mut statements = block.statements();
    // The deepest statement has the largest boxes, which may serve the others too.
    statements.sort_by_key(|id| std::cmp::Reverse(tile.statements[id].iterators.len()));
    let own = || statements.iter().copied();
    let is_local = |array| {
        phases
            .iter()
            .flat_map(|plan| &plan.locals)
            .any(|local| local.array == array)
    };
    let arrays = BTreeSet::from_iter(tile.references(own()).map(|r| r.element.array));
    let mut arrays = Vec::from_iter(
        arrays
            .into_iter()
            .filter(|&array| !tile.is_value(array) && !is_local(array)),
    );
    arrays.sort_by_key(|&array| !tile.writes(own(), array));

    let regions = Vec::from_iter(block.items.iter().flat_map(Item::regions));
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
        let Some(mut patches) =
            patches(block, &uses)?.filter(|patches| !is_written || are_apart_or_same(patches))
        else {
            continue;
        };
        let bytes = tile.element_bytes(array);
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
        for patch in &mut patches {
            *patch = match block.grid {
                Grid::Rows(_) if !is_written => patch.clone().widened(bytes),
                _ => patch.clone().staggered(is_skewed),
            };
        }
        let needed = patches.iter().map(|patch| patch.len() * bytes).sum::<i64>();
        // What a wavefront writes would otherwise go to global memory at every step.
        let room = match block.grid {
            Grid::Wavefront { .. } if is_written => tile.target.card.shared_bytes,
            _ => tile.target.modest_shared_bytes(),
        };
        if used + needed <= room {
            used += needed;
            let footprint = is_written
                .then(|| footprint(block, tile, array, uses.len()))
                .transpose()?;
            chosen.push(Cached { patches, footprint });
        }
    }
    Ok(chosen)
}

/// `None` unless every use stays in a box of known size.
fn patches(block: &Block, uses: &[(StmtId, &Reference)]) -> Result<Option<Vec<Patch>>> {
    let (fixed, mut patches) = (block.fixed(), Vec::<Patch>::new());
    let diagonal = Bindings::from_iter(block.diagonal().map(|(dim, summed)| {
        (
            Var::Time(dim),
            summed
                .iter()
                .fold(Expr::default(), |sum, span| sum + Var::Time(span.dim)),
        )
    }));
    for (_, Reference { element, .. }) in uses {
        if patches.iter().any(|patch| patch.elements.contains(element)) {
            continue;
        }
        let same = Vec::from_iter(uses.iter().filter(|(_, other)| other.element == *element));
        let touched = Set::union_of(same.iter().map(|(_, r)| r.elements(&fixed)))?;
        if let Some(touched) = touched
            && let Some(known) = holder(&mut patches, &touched)?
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
                .filter(|span| subscript.mentions(Var::Time(span.dim)))
                .count()
        };
        if in_tiles
            .subscripts
            .iter()
            .any(|subscript| tiled(subscript) > 1)
            && block
                .timeline
                .writes(uses.iter().map(|&(id, _)| id), element.array)
        {
            return Ok(None);
        }
        let (mut ranges, times) = (
            ranges_of(block.tiles()),
            block.timeline.times(same.iter().map(|(id, _)| *id))?,
        );
        for dim in
            (0..block.timeline.dims).filter(|dim| !fixed.contains(dim) && in_tiles.depends_on(*dim))
        {
            if block.tile_of(dim).is_none()
                && let Some((low, high)) = times.static_range(dim)?
            {
                ranges.insert(dim, (low.into(), high - low + 1));
            }
        }
        let Some(mut patch) = Patch::around(&in_tiles, &ranges, &fixed) else {
            return Ok(None);
        };
        patch.elements = vec![element.clone()];
        Patch::add(&mut patches, patch);
    }
    Ok(Some(patches))
}

/// A patch that already has all of `elements`.
fn holder<'a>(patches: &'a mut [Patch], elements: &Set) -> Result<Option<&'a mut Patch>> {
    for patch in patches {
        let origins: Option<Vec<_>> = patch.origin.iter().map(Expr::to_isl).collect();
        let Some(origins) = origins else { continue };
        let parameters = tuple(BTreeSet::from_iter(
            patch.origin.iter().flat_map(Expr::variables),
        ));
        let bounds = origins.iter().zip(&patch.sizes).enumerate();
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
            return Ok(Some(patch));
        }
    }
    Ok(None)
}

fn are_apart_or_same(patches: &[Patch]) -> bool {
    patches.iter().all(|patch| {
        let mut gaps = patch
            .origin
            .iter()
            .zip(&patches[0].origin)
            .zip(&patch.sizes);
        patch.sizes == patches[0].sizes
            && gaps.all(|((own, first), &size)| (own - first).is_multiple_of(size))
    })
}

fn footprint(block: &Block, tile: &Timeline, array: ArrayId, uses: usize) -> Result<Footprint> {
    let everywhere = tile
        .scop
        .accesses()
        .filter(|(_, access)| access.array == array)
        .count();
    let runs_once = block.host.is_empty() && block.tiles().is_empty();
    if runs_once && everywhere == uses && tile.scop.arrays[array.0].storage == Storage::Temporary {
        return Ok(Footprint {
            loaded: None,
            stored: None,
        });
    }
    let (phases, fixed) = (
        Vec::from_iter(block.items.iter().map(Item::statements)),
        block.fixed(),
    );
    Ok(Footprint {
        loaded: tile.exposed(&phases, array, &fixed)?,
        stored: tile.touched(&phases.concat(), array, &fixed, AccessKind::writes)?,
    })
}

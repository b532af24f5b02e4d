//! What the copies between global and shared memory count for.

use polyacc_cost::Formula;

use super::{ACCESS, Counter, Path};
use crate::analysis::flat::Tiling;
use crate::code::{Atom, Expr, Var};
use crate::gpu::cost::count::{Points, kept};
use crate::gpu::plan::{BoxTile, Fill, OperandTile, SharedBuffer, WriteBack};
use crate::gpu::target::SECTOR_BYTES;
use crate::isl::{Result, Set};
use crate::scop::{ArrayId, StmtId};

/// The instructions of a quotient or a remainder by a constant.
const DIVISION: f64 = 3.0;

impl Counter<'_> {
    /// The share of the tiles of `tilings` that `points` fill.
    fn fullness(&self, points: &Points, tilings: &[Tiling]) -> Formula {
        let dims = tilings.iter().map(|tiling| tiling.dim);
        let volume: i64 = tilings.iter().map(|tiling| tiling.size).product();
        (points.count(&kept(dims, &[]))).per(&(points.count(&kept([], tilings)) * volume))
    }

    pub(super) fn fill(&mut self, fill: &Fill, path: &Path) -> Result<()> {
        let buffer = &self.plan.buffers[fill.buffer];
        let ring = buffer.ring();
        match buffer {
            SharedBuffer::Operand { tile, pipeline } => {
                self.fill_operand(tile, pipeline.map(|(step, _)| step), path)
            }
            SharedBuffer::Boxes(boxes) => {
                let share = 1.0 / ring.map_or(1, |ring| ring.window) as f64;
                self.copy_boxes(
                    boxes,
                    share,
                    (fill.from, false),
                    fill.elements.as_ref(),
                    path,
                )?;
            }
            SharedBuffer::Partials { .. } => {}
        }
        // A block's fills travel together.
        let share = &path.times / self.plan.buffers.len() as i64;
        // `cp.async` takes no fewer than 4 bytes. Anything narrower goes through a register.
        let is_narrow = |tile: &OperandTile| tile.width * self.bytes(fill.from) < 4;
        match ring.filter(|_| !buffer.operand().is_some_and(is_narrow)) {
            Some(ring) => {
                self.counters.overlapped_waits += share / (ring.stages - ring.window).max(1)
            }
            None => self.counters.waits += share,
        }
        Ok(())
    }

    fn fill_operand(&mut self, tile: &OperandTile, step: Option<Tiling>, path: &Path) {
        let reads = |id: &&StmtId| {
            self.plan
                .schedule
                .references([**id])
                .any(|own| own.element == tile.element)
        };
        let points = self
            .statements
            .keys()
            .find(reads)
            .map_or(&self.points, |id| &self.statements[id]);
        let mut tiles = self.in_each_block(&path.loops);
        tiles.extend(step.map(|step| (step.dim, step.size)));
        let fills = points.count(&tiles);
        let bytes =
            &fills * self.fullness(points, &tile.tilings) * (tile.fetched_sectors() * SECTOR_BYTES);
        self.request(
            (tile.element.array, false),
            bytes.clone(),
            bytes,
            self.footprint(points, &tile.element),
        );
        self.counters.shared_bytes += fills * tile.bytes();
        let pieces = tile.len() as f64 / (tile.width * self.plan.threads) as f64;
        if tile.tensor_map.is_some() {
            return;
        }
        // A merged loop is taken apart by multiplications and shifts.
        let terms = tile.element.subscripts.iter().flat_map(Expr::terms);
        let is_slow = |(atom, _): &(&Atom, i64)| matches!(atom, Atom::FloorDiv(_, by) | Atom::Mod(_, by) if by.count_ones() > 1);
        let each = 2.0 * ACCESS + DIVISION * terms.filter(is_slow).count() as f64;
        self.counters.instructions += &path.times * (each * pieces.ceil());
    }

    pub(super) fn write_back(&mut self, copy: &WriteBack, path: &Path) -> Result<()> {
        let SharedBuffer::Boxes(boxes) = &self.plan.buffers[copy.buffer] else {
            return Ok(());
        };
        let written = copy.within.as_ref().unwrap_or(&boxes[0]);
        self.copy_boxes(
            std::slice::from_ref(written),
            1.0,
            (copy.to, true),
            Some(&copy.elements),
            path,
        )
    }

    /// A block copies a `share` of each of `boxes`, or only what they have of `elements`.
    fn copy_boxes(
        &mut self,
        boxes: &[BoxTile],
        share: f64,
        key: (ArrayId, bool),
        elements: Option<&Set>,
        path: &Path,
    ) -> Result<()> {
        let (bytes, first) = (self.bytes(key.0), &boxes[0]);
        let (cells, row) = (
            first.cells() as f64 * boxes.len() as f64 * share,
            first.sizes.last().map_or(1, |&row| row),
        );
        let is_aligned = first
            .origin
            .last()
            .is_none_or(|origin| origin.is_multiple_of(SECTOR_BYTES / bytes));
        let row_bytes =
            (row * bytes).max(SECTOR_BYTES) + if is_aligned { 0 } else { SECTOR_BYTES - bytes };
        let copies = &self.counters.blocks * &path.times;
        let fullness = self.fullness(&self.points, &self.plan.tilings);
        // A face of a tile is fuller than the tile.
        let is_face = first.sizes.len() < self.plan.tilings.len();
        let mut copied = &copies * cells * if is_face { fullness.sqrt() } else { fullness };
        // A row may be shorter than its box.
        if self.plan.tilings.is_empty() {
            let mut fixed = path.loops.clone();
            fixed.extend(self.plan.grid.iter().filter_map(|axis| match axis.var {
                Var::Time(dim) => Some(dim),
                _ => None,
            }));
            let used = (boxes.iter().flat_map(|own| &own.elements)).map(|own| {
                (self.points).count(&kept(self.points.distinguishing(own, &fixed), &[]))
            });
            if let Some(most) = used.reduce(|most, own| most.max(own)) {
                copied = copied.min(most * boxes.len() as i64);
            }
        }
        let mut footprint = first.elements.first().map_or(&copied * bytes, |element| {
            self.footprint(&self.points, element)
        });
        // Where they do not depend on the block, they may be few, as a border is.
        if let Some(elements) = elements.filter(|own| {
            own.parameter_names().is_ok_and(|names| {
                names
                    .iter()
                    .all(|name| matches!(Var::from_isl_name(name), Some(Var::Param(_))))
            })
        }) {
            let all = Points::new(elements)?.all() * &self.counters.launches * path.times.min(1);
            (copied, footprint) = (copied.min(&all * if key.1 { 1 } else { 2 }), all * bytes);
        }
        let traffic = &copied * (row_bytes as f64 / row as f64);
        self.request(key, traffic.clone(), traffic, footprint);
        let pieces = copied.per(&self.counters.blocks) / (first.width * self.plan.threads);
        self.counters.instructions += pieces.max(1) * (5.0 * ACCESS);
        self.counters.shared_bytes += copied * bytes;
        Ok(())
    }
}

//! Runs a nest whose arrays do not fit on the device, some rows at a time.
//!
//! Kernels keep their subscripts: an array's address is that of its row 0, which need not exist. While
//! one piece's kernels run, the next piece goes up and the one before comes down.

use std::mem;
use std::ops::Range;

use super::{Session, State};
use crate::abi::Axis;
use crate::output::Output;
use crate::problem::{Problem, Result};

/// What kernels may assume of an array's address.
const ALIGNMENT: u64 = 256;
/// A piece's launches and copies, in the shortest offloads that they would make.
const OFFLOADS_PER_PIECE: f64 = 4.0;

pub(super) struct Pieces {
    total: i64,
    unit: i64,
    rows: Range<i64>,
    /// The rows of a piece, once the whole has not fitted.
    length: Option<i64>,
    /// The most pieces that are worth it.
    limit: f64,
    /// Whether the piece has launched nothing yet.
    pub is_preparing: bool,
    is_too_large: bool,
    /// How many allocations and pinned mirrors serve all pieces.
    shared: [usize; 2],
    /// The address that kernels have for each of the piece's arrays, and that of its allocation.
    slabs: Vec<[u64; 2]>,
    /// The outputs and the allocations of the piece before.
    previous: Option<(Vec<Output>, Vec<u64>)>,
}

impl Pieces {
    pub fn is_too_large(&self) -> bool {
        self.is_too_large
    }

    /// Two pieces are on the device at once, and the first and the last overlap with nothing.
    fn shorter(&self) -> i64 {
        let rows = self.length.map_or(self.total / 4, |length| length / 2);
        (rows / self.unit).max(1) * self.unit
    }

    /// Whether the piece is given up for a smaller one, or for one that is alone on the device.
    pub fn will_shrink_for(&mut self, problem: &Problem) -> bool {
        let can_shrink =
            self.previous.is_some() || self.shorter() < self.length.unwrap_or(self.total);
        self.is_too_large = problem.is_out_of_memory()
            && self.is_preparing
            && can_shrink
            && (self.total / self.shorter()) as f64 <= self.limit;
        self.is_preparing = false;
        self.is_too_large
    }
}

impl Session {
    /// The rows that the device has of each new array, if it does not have them all.
    pub(super) fn slab(&self) -> Option<&Range<i64>> {
        let pieces = self.pieces.as_ref()?;
        pieces.length.map(|_| &pieces.rows)
    }

    /// An array of so many `bytes`, or its slab. Returns its address and the bytes that exist.
    pub(super) fn allocate_rows(
        &mut self,
        bytes: usize,
        extents: &[i64],
    ) -> Result<(u64, Range<u64>)> {
        let (Some(rows), Some(&extent), 1..) = (self.slab().cloned(), extents.first(), bytes)
        else {
            let address = self.allocate(bytes)?;
            return Ok((address, address..address + bytes as u64));
        };
        let pitch = bytes as u64 / extent as u64;
        let [start, end] = [rows.start, rows.end].map(|row| row.min(extent) as u64 * pitch);
        let start = start - start % ALIGNMENT;
        let block = self.allocate((end - start) as usize)?;
        let address = block.wrapping_sub(start);
        (self.pieces.iter_mut()).for_each(|pieces| pieces.slabs.push([address, block]));
        Ok((address, block..block + (end - start)))
    }

    /// The allocation that has the array at `device`.
    pub(super) fn block_of(&self, device: u64) -> u64 {
        let mut slabs = self.pieces.iter().flat_map(|pieces| &pieces.slabs);
        slabs
            .find(|slab| slab[0] == device)
            .map_or(device, |slab| slab[1])
    }

    /// The part of a box that the array at `device` has.
    pub(super) fn within_slab(&self, axes: &[Axis], steps: &[i64], device: u64) -> Vec<Axis> {
        let mut axes = axes.to_vec();
        let mut slabs = self.pieces.iter().flat_map(|pieces| &pieces.slabs);
        if let (Some(rows), Some(axis)) = (self.slab(), axes.first_mut())
            && slabs.any(|slab| slab[0] == device)
        {
            let step = steps.first().copied().unwrap_or(1).max(1);
            let before = |row: i64| ((row - axis.origin).max(0) + step - 1) / step;
            let (first, end) = (before(rows.start), before(rows.end).min(axis.size));
            (axis.origin, axis.size) = (axis.origin + first * step, end - first);
        }
        axes
    }

    /// Precedes a piece's first kernel. Its uploads run beside the kernels of the piece before.
    pub(super) fn start_piece(&mut self) -> Result<()> {
        let was_preparing = |pieces: &mut Pieces| mem::take(&mut pieces.is_preparing);
        if self.pieces.as_mut().is_some_and(was_preparing) && self.slab().is_some() {
            self.upload(|_| true)?;
            self.queue()?.finish()?;
        }
        Ok(())
    }

    /// The rows of the next piece: at first all, and fewer if they did not fit.
    pub(crate) fn next_piece(&mut self, total: i64, unit: i64) -> Option<Range<i64>> {
        let is_too_large = |pieces: &mut Pieces| mem::take(&mut pieces.is_too_large);
        let must_shrink = self.pieces.as_mut().is_some_and(is_too_large);
        self.attempt(|session| {
            let Some(pieces) = &session.pieces else {
                return session.first_piece(total, unit).map(Some);
            };
            let next = match (must_shrink, pieces.length) {
                (true, _) => session.shrink()?,
                (false, Some(_)) => session.end_piece()?,
                (false, None) => return session.start_piece().map(|()| None),
            };
            let pieces = session.pieces.as_mut().expect("it has just been used");
            pieces.rows = next..next + pieces.length.unwrap_or(0);
            pieces.slabs.clear();
            pieces.is_preparing = next < pieces.total;
            Ok(pieces.is_preparing.then(|| pieces.rows.clone()))
        })
    }

    fn first_piece(&mut self, total: i64, unit: i64) -> Result<Range<i64>> {
        let verdict = self.weighed.as_ref().and_then(|own| own.verdict);
        let pinned = self.span.as_ref().map_or(0, |span| span.pinned.len());
        let limit = match self.call.is_some() || self.uses_managed_memory {
            true => 0.0,
            false => verdict.map_or(f64::INFINITY, |own| own.spare_offloads / OFFLOADS_PER_PIECE),
        };
        let shared = [self.queue()?.allocations().count(), pinned];
        self.pieces = Some(Pieces {
            total,
            unit: unit.max(1),
            rows: 0..total,
            length: None,
            limit,
            is_preparing: true,
            is_too_large: false,
            shared,
            slabs: Vec::new(),
            previous: None,
        });
        Ok(0..total)
    }

    /// Gives up the piece that is being prepared, and returns its first row.
    fn shrink(&mut self) -> Result<i64> {
        let (State::Running(queue), Some(pieces)) = (&mut self.state, &mut self.pieces) else {
            unreachable!("a piece has been prepared");
        };
        queue.finish()?;
        if let Some((outputs, _)) = pieces.previous.take() {
            // SAFETY: the promise made to `copy_out`.
            unsafe { self.results.download(queue, &outputs)? };
        }
        let own = Vec::from_iter(queue.allocations().skip(pieces.shared[0]));
        let slabs = &pieces.slabs;
        self.uploads.retain(|upload| {
            !own.contains(&upload.array()) && !slabs.iter().any(|slab| slab[0] == upload.array())
        });
        self.results.take_outputs();
        self.kept.forget_outputs();
        queue.release_quiet(&own);
        if let Some(span) = &mut self.span {
            span.pinned.truncate(pieces.shared[1]);
            while span.evict(queue)? {}
        }
        pieces.length = Some(pieces.shorter());
        tracing::info!(session = ?self.name, rows = pieces.length, "runs in pieces");
        Ok(pieces.rows.start)
    }

    /// Starts the piece's kernels, downloads the piece before it, and returns the next row.
    fn end_piece(&mut self) -> Result<i64> {
        self.start_piece()?;
        let (State::Running(queue), Some(pieces)) = (&mut self.state, &mut self.pieces) else {
            unreachable!("a piece has been prepared");
        };
        queue.submit_batch()?;
        let mut download = |queue: &mut _, (outputs, blocks): (Vec<Output>, Vec<u64>)| {
            // SAFETY: the promise made to `copy_out`.
            unsafe { self.results.download(queue, &outputs) }.map(|()| queue.release_quiet(&blocks))
        };
        pieces
            .previous
            .take()
            .map_or(Ok(()), |previous| download(queue, previous))?;
        // The last piece's outputs are delivered on closing, like those of a whole nest.
        if pieces.rows.end < pieces.total {
            let blocks = queue.allocations().skip(pieces.shared[0]).collect();
            pieces.previous = Some((self.results.take_outputs(), blocks));
        }
        Ok(pieces.rows.end)
    }
}

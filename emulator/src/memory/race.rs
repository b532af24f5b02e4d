//! Finds data races, whatever order the threads happen to run in.
//!
//! Threads form a hierarchy: a launch has blocks, which never meet; a block has warps, which meet
//! at barriers; a warp has lanes, which meet at `bar.warp.sync`. Between two meetings of a group,
//! a location may be used by one member in any way, or by several if none of their accesses
//! conflict. So one 64-bit [`Cell`] per location is enough: for each of the three levels, the kinds
//! of access since the last meeting and whether several members made them, and a stamp that says
//! who came and when.
//!
//! Time is a counter of each worker that ticks at every new block and every meeting, and never
//! goes back. A cell from an earlier launch is just old, so nothing is ever cleared.

use super::buffer::zeroed_cells;
use super::clocks::{VectorClock, VectorClocks};
use crate::lanes::{Mask, WARP_SIZE};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock, PoisonError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// `ld.global.nc`, whose cache does not see the launch's own writes.
    NonCoherentRead,
    Write,
    AtomicRead,
    AtomicWrite,
}

// One level of a cell. Accesses conflict if one writes and one is not atomic.
const WRITES: u64 = 1;
const PLAIN: u64 = 2;
const CONFLICT: u64 = WRITES | PLAIN;
const SEVERAL: u64 = 4;

// Where the fields of a cell start.
const LAUNCH: u32 = 0;
const BLOCK: u32 = 3;
const WARP: u32 = 6;
const THREAD: u32 = 9;
const WORKER: u32 = 19;
const TIME: u32 = 25;

pub const MAX_WORKERS: usize = 1 << (TIME - WORKER);

/// Marks a word whose bytes have cells of their own. No access has time zero.
const SPLIT: u64 = 1;

impl Access {
    #[inline(always)]
    fn kind(self) -> u64 {
        match self {
            Self::Read | Self::NonCoherentRead => PLAIN,
            Self::Write => PLAIN | WRITES,
            Self::AtomicRead => 0,
            Self::AtomicWrite => WRITES,
        }
    }

    #[inline(always)]
    pub(super) fn conflicts_with(self, other: Self) -> bool {
        self.kind() | other.kind() == CONFLICT
    }

    pub fn writes(self) -> bool {
        self.kind() & WRITES != 0
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::NonCoherentRead => "non-coherent read",
            Self::Write => "write",
            Self::AtomicRead => "atomic read",
            Self::AtomicWrite => "atomic write",
        })
    }
}

#[derive(Clone, Copy)]
struct Cell(u64);

impl Cell {
    fn level(self, level: u32) -> u64 {
        self.0 >> level & (CONFLICT | SEVERAL)
    }

    fn thread(self) -> usize {
        (self.0 >> THREAD) as usize % (1 << (WORKER - THREAD))
    }

    fn worker(self) -> u64 {
        (self.0 >> WORKER) % MAX_WORKERS as u64
    }

    fn time(self) -> u64 {
        self.0 >> TIME
    }
}

/// The earlier access in a race.
pub struct Conflict {
    cell: Cell,
    level: u32,
}

impl Conflict {
    pub fn describe(&self, access: Access, thread: usize) -> String {
        let earlier = match self.cell.level(self.level) & CONFLICT {
            CONFLICT => "a write",
            WRITES => "an atomic write",
            _ => "a read",
        };
        let other = match self.cell.thread() {
            other if other == thread => "another thread".into(),
            other => format!("thread {other}"),
        };
        match self.level {
            LAUNCH if access == Access::NonCoherentRead => format!("{earlier} in the same launch"),
            LAUNCH => format!("{earlier} by another block"),
            BLOCK => format!("{earlier} by {other} of the block, with no barrier between them"),
            _ => format!("{earlier} by {other} of the same warp, with no barrier between them"),
        }
    }
}

/// When the members of a group, warps or lanes, last met.
#[derive(Default)]
struct Meetings {
    of_all: u64,
    /// Later meetings of some members only.
    of_some: Vec<(u32, u64)>,
}

impl Meetings {
    fn record(&mut self, members: Option<u32>, time: u64) {
        self.of_some
            .retain(|&(met, _)| met & !members.unwrap_or(!0) != 0);
        match members {
            Some(members) => self.of_some.push((members, time)),
            None => self.of_all = time,
        }
    }

    #[inline(always)]
    fn latest(&self) -> u64 {
        self.of_some.last().map_or(self.of_all, |&(_, time)| time)
    }

    #[inline(always)]
    fn met_since(&self, time: u64, a: usize, b: usize) -> bool {
        let both = 1 << a | 1 << b;
        time < self.of_all
            || self
                .of_some
                .iter()
                .any(|&(met, at)| time < at && met & both == both)
    }
}

/// What is known to have happened before what, for the block that one worker is running.
#[derive(Default)]
pub struct Order {
    worker: u64,
    now: u64,
    launch_start: u64,
    block_start: u64,
    warps: Meetings,
    lanes: [Meetings; WARP_SIZE],
    /// For each block that ran a fence, the times from its start to its last fence.
    released: Vec<std::ops::Range<u64>>,
    /// Whether this block has read an atomic, and so may know of those fences.
    acquired: bool,
    pub clocks: VectorClocks,
}

impl Order {
    pub fn now(&self) -> u64 {
        self.now
    }

    /// `time` must be later than every worker's [`Self::now`].
    pub fn start_launch(&mut self, worker: usize, time: u64) {
        (self.worker, self.now, self.launch_start) = (worker as u64, time, time);
        self.released.clear();
    }

    pub fn start_block(&mut self) {
        self.meet_warps(None);
        self.block_start = self.now;
        self.acquired = false;
    }

    /// A barrier of the given warps, or of all.
    pub fn meet_warps(&mut self, warps: Option<u32>) {
        self.now += 1;
        self.warps.record(warps, self.now);
    }

    /// A barrier of the given lanes of a warp, or of all.
    pub fn meet_lanes(&mut self, warp: usize, lanes: Option<u32>) {
        self.now += 1;
        self.lanes[warp].record(lanes, self.now);
    }

    /// Adds what some lanes have done and know to the clock of a barrier that they arrive at.
    pub fn release_into(&mut self, clock: &mut VectorClock, warp: usize, lanes: Mask) {
        if self.clocks.are_kept() {
            self.now += 1;
            self.clocks.release(warp, lanes, self.now, clock);
        }
    }

    /// What `bar.warp.sync` does to the vector clocks.
    pub fn join_lanes(&mut self, warp: usize, lanes: Mask) {
        if self.clocks.are_kept() {
            let mut clock = VectorClock::default();
            self.release_into(&mut clock, warp, lanes);
            self.clocks.replace(warp, lanes, clock);
        }
    }

    /// `fence.proxy.async`
    pub fn fence_proxy(&mut self, warp: usize, lanes: Mask) {
        if self.clocks.are_kept() {
            self.now += 1;
            self.clocks.fence_proxy(warp, lanes, self.now);
        }
    }

    /// Whether an mbarrier orders the access that a cell names before one by `thread`.
    #[cold]
    fn was_signalled(&self, cell: Cell, thread: usize) -> bool {
        self.clocks.are_kept() && self.clocks.of(thread).follows(cell.thread(), cell.time())
    }

    /// Publishes the block's accesses so far. Kernels with atomics run on one worker.
    pub fn release(&mut self) {
        self.now += 1;
        self.released.pop_if(|last| last.start == self.block_start);
        self.released.push(self.block_start..self.now);
    }

    pub fn acquire(&mut self) {
        self.acquired = true;
    }

    #[cold]
    fn was_published(&self, cell: Cell) -> bool {
        let index = self
            .released
            .partition_point(|times| times.end <= cell.time());
        self.acquired
            && self
                .released
                .get(index)
                .is_some_and(|times| times.contains(&cell.time()))
    }

    /// Prepares the checks for one warp's request to shared or else global memory.
    #[inline(always)]
    pub fn visit<const SHARED: bool>(&self, access: Access, warp: usize) -> Visit<'_, SHARED> {
        let kind = access.kind();
        let pattern = |since: u64, level: u32| Pattern {
            least: since << TIME,
            fields: (CONFLICT | SEVERAL) << level,
            values: (kind | SEVERAL) << level,
        };
        let mut settled_in_warp = pattern(self.warps.latest().max(self.lanes[warp].latest()), WARP);
        settled_in_warp.fields |= (1 << TIME) - ((WARP_SIZE as u64) << THREAD);
        settled_in_warp.values |= self.worker << WORKER | ((warp * WARP_SIZE) as u64) << THREAD;
        // Other warps or blocks may have made other kinds of access.
        settled_in_warp.fields |= SEVERAL << BLOCK | SEVERAL << LAUNCH;
        if access == Access::NonCoherentRead {
            settled_in_warp.fields |= WRITES << LAUNCH;
        }
        Visit {
            order: self,
            access,
            kind,
            first: self.now << TIME | self.worker << WORKER | kind << WARP | kind << BLOCK | kind,
            settled: match SHARED {
                true => pattern(self.warps.latest(), BLOCK),
                false => pattern(self.launch_start, LAUNCH),
            },
            settled_in_warp,
        }
    }
}

/// The cells that are recent enough and have given values in given fields.
struct Pattern {
    least: u64,
    fields: u64,
    values: u64,
}

impl Pattern {
    #[inline(always)]
    fn matches(&self, cell: u64) -> bool {
        (cell & self.fields == self.values) & (cell >= self.least)
    }
}

/// The accesses of one request.
pub struct Visit<'a, const SHARED: bool> {
    order: &'a Order,
    access: Access,
    kind: u64,
    /// The cell after a first access, less the thread.
    first: u64,
    /// Cells in which several others have made such an access already, so that one more changes
    /// nothing. These shortcuts match neither a write nor [`SPLIT`].
    settled: Pattern,
    settled_in_warp: Pattern,
}

impl<const SHARED: bool> Visit<'_, SHARED> {
    /// The cell after an access by `thread`.
    #[inline(always)]
    fn step(&self, cell: Cell, thread: usize) -> Result<u64, Conflict> {
        let (order, time) = (self.order, cell.time());
        let first = self.first | (thread as u64) << THREAD;
        if time
            < if SHARED {
                order.block_start
            } else {
                order.launch_start
            }
        {
            return Ok(first);
        }
        let restart_at = |level: u32| first | cell.0 & ((1 << level) - 1);
        let share_at = |level: u32| {
            if (cell.level(level) | self.kind) & CONFLICT != CONFLICT {
                let kinds = self.first & ((CONFLICT << level) | ((1 << level) - 1));
                Ok(cell.0 | kinds | SEVERAL << level)
            } else if order.was_published(cell) {
                Ok(first)
            } else if level != LAUNCH && order.was_signalled(cell, thread) {
                Ok(restart_at(level))
            } else {
                Err(Conflict { cell, level })
            }
        };
        let several = |level| cell.level(level) & SEVERAL != 0;

        if !SHARED {
            if self.access == Access::NonCoherentRead && cell.level(LAUNCH) & WRITES != 0 {
                return Err(Conflict {
                    cell,
                    level: LAUNCH,
                });
            }
            if several(LAUNCH) || cell.worker() != order.worker || time < order.block_start {
                return share_at(LAUNCH);
            }
        }
        let (warp, other_warp) = (thread / WARP_SIZE % WARP_SIZE, cell.thread() / WARP_SIZE);
        if order.warps.met_since(time, warp, other_warp) {
            return Ok(restart_at(BLOCK));
        }
        if several(BLOCK) || warp != other_warp {
            return share_at(BLOCK);
        }
        if order.lanes[warp].met_since(time, thread % WARP_SIZE, cell.thread() % WARP_SIZE) {
            return Ok(restart_at(WARP));
        }
        if several(WARP) || thread != cell.thread() {
            return share_at(WARP);
        }
        Ok(restart_at(THREAD))
    }

    /// Records an access in `cell`, or returns false if the cell is split.
    #[inline(always)]
    fn update(&self, cell: &AtomicU64, thread: usize) -> Result<bool, Conflict> {
        loop {
            let old = cell.load(Acquire);
            if self.settled.matches(old) || self.settled_in_warp.matches(old) {
                return Ok(true);
            }
            if old == SPLIT {
                return Ok(false);
            }
            let new = self.step(Cell(old), thread)?;
            if SHARED {
                cell.store(new, Relaxed);
            } else if new != old && cell.compare_exchange(old, new, Relaxed, Relaxed).is_err() {
                continue;
            }
            return Ok(true);
        }
    }
}

/// The cells of one piece of memory: one per word, until a narrower access splits the word.
pub struct Shadow {
    words: Box<[AtomicU64]>,
    bytes: OnceLock<Box<[AtomicU64]>>,
    splitting: Mutex<()>,
}

impl Shadow {
    pub fn new(bytes: usize) -> Self {
        Self {
            words: zeroed_cells(bytes.div_ceil(4)),
            bytes: OnceLock::new(),
            splitting: Mutex::new(()),
        }
    }

    /// Whether a whole warp's accesses need no recording. This is the usual case for data that
    /// many threads read, and with no branch in the loop the host overlaps its cache misses.
    #[inline(always)]
    pub fn is_settled<const SHARED: bool>(
        &self,
        visit: &Visit<'_, SHARED>,
        offsets: &[usize; WARP_SIZE],
        size: usize,
    ) -> bool {
        let is_settled = |cell: &AtomicU64| visit.settled.matches(cell.load(Relaxed));
        if size < 4 || !is_settled(&self.words[offsets[0] / 4]) {
            return false;
        }
        let mut all = true;
        for offset in offsets {
            for word in 0..size / 4 {
                all &= is_settled(&self.words[offset / 4 + word]);
            }
        }
        all
    }

    /// Records an aligned access by `thread`.
    #[inline(always)]
    pub fn record<const SHARED: bool>(
        &self,
        visit: &Visit<'_, SHARED>,
        thread: usize,
        offset: usize,
        size: usize,
    ) -> Result<(), Conflict> {
        if size < 4 {
            return self.record_bytes(visit, thread, offset, size);
        }
        for (index, cell) in self.words[offset / 4..][..size / 4].iter().enumerate() {
            if !visit.update(cell, thread)? {
                self.record_bytes(visit, thread, offset + 4 * index, 4)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn record_bytes<const SHARED: bool>(
        &self,
        visit: &Visit<'_, SHARED>,
        thread: usize,
        offset: usize,
        size: usize,
    ) -> Result<(), Conflict> {
        let bytes = self
            .bytes
            .get_or_init(|| zeroed_cells(4 * self.words.len()));
        let word = &self.words[offset / 4];
        if word.load(Acquire) != SPLIT {
            let _only_splitter = self
                .splitting
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            _ = word.fetch_update(Release, Acquire, |whole| {
                (whole != SPLIT).then(|| {
                    bytes[offset & !3..][..4]
                        .iter()
                        .for_each(|byte| byte.store(whole, Relaxed));
                    SPLIT
                })
            });
        }
        for cell in &bytes[offset..][..size] {
            visit.update(cell, thread)?;
        }
        Ok(())
    }
}

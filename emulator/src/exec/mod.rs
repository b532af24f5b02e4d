//! Runs launches: blocks in parallel, and the warps of a block in turn, each until it must wait.

mod barrier;
mod block;
mod turns;
mod warp;
mod warpgroup;

use crate::card::{self, Card};
use crate::fault::Check;
use crate::isa::Position;
use crate::load::Kernel;
use crate::memory::{GlobalMemory, MAX_WORKERS, Segment};
use block::Worker;
use polyacc_launcher::Counters;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::{fmt, panic, thread};
use turns::Turns;

/// Starting threads pays only for launches with more instructions than this left to run.
const PARALLEL_INSTRUCTIONS: u64 = 50_000;

pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
    pub parameters: Vec<AtomicU32>,
}

impl Launch {
    pub fn blocks(&self) -> u64 {
        self.grid.into_iter().map(u64::from).product()
    }

    pub fn threads_per_block(&self) -> u32 {
        self.block.into_iter().fold(1, u32::saturating_mul)
    }

    /// Says which limit of the card or of the kernel the launch breaks, if any.
    pub fn broken_limit(&self, card: Card, dynamic_shared_limit: usize) -> Option<String> {
        let (kernel, threads) = (&self.kernel, self.threads_per_block());
        let fits =
            |size: [u32; 3], limit: [u32; 3]| (0..3).all(|at| (1..=limit[at]).contains(&size[at]));
        Some(if !fits(self.grid, card::MAX_GRID) {
            format!(
                "grid {:?} is empty or larger than {:?}",
                self.grid,
                card::MAX_GRID
            )
        } else if !fits(self.block, card::MAX_BLOCK) {
            format!(
                "block {:?} is empty or larger than {:?}",
                self.block,
                card::MAX_BLOCK
            )
        } else if threads > kernel.max_threads {
            format!(
                "{threads} threads in a block, past the limit of {}",
                kernel.max_threads
            )
        } else if let Some(required) = kernel.required_block.filter(|&block| block != self.block) {
            format!(
                "block {:?}, but the kernel requires {required:?}",
                self.block
            )
        } else if self.dynamic_shared as usize > dynamic_shared_limit {
            format!(
                "{} bytes of dynamic shared memory, past the kernel's limit of \
                 {dynamic_shared_limit} (a block can opt in to {} in all)",
                self.dynamic_shared, card.max_shared_bytes
            )
        } else {
            return None;
        })
    }

    fn position(&self, block: u64, thread: usize) -> Position {
        Position {
            grid_size: self.grid,
            block_size: self.block,
            dynamic_shared_size: self.dynamic_shared,
            block,
            thread,
        }
    }
}

/// A failed check, and where it happened.
pub struct Failure {
    pub check: Check,
    kernel: Arc<Kernel>,
    detail: String,
    position: Position,
    line: u32,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            check,
            kernel,
            detail,
            position,
            line,
        } = self;
        let (block, thread) = (position.block_coordinates(), position.thread_coordinates());
        write!(f, "{check} in kernel `{}`, PTX line {line}, ", kernel.name)?;
        write!(f, "block {block:?}, thread {thread:?}: {detail}")
    }
}

/// What the workers of one launch share.
struct Grid<'a> {
    launch: &'a Launch,
    global: &'a GlobalMemory,
    /// With the launch's dynamic shared memory.
    shared: Segment,
    next_block: AtomicU64,
    turns: Turns,
}

impl Grid<'_> {
    /// Runs blocks until none is left, or `limit` of them have run.
    fn work(&self, worker: &mut Worker, limit: u64) -> Result<(), Box<Failure>> {
        let blocks = self.launch.blocks();
        for _ in 0..limit {
            let block = self.next_block.fetch_add(1, Relaxed);
            if block >= blocks {
                break;
            }
            worker
                .run_block(self, block)
                .inspect_err(|_| self.next_block.store(blocks, Relaxed))?;
        }
        Ok(())
    }
}

/// The workers, whose memory is kept from launch to launch.
pub struct Engine {
    workers: Vec<Worker>,
}

impl Engine {
    pub fn new(threads: usize) -> Self {
        Self {
            workers: (0..threads.clamp(1, MAX_WORKERS))
                .map(Worker::new)
                .collect(),
        }
    }

    pub fn run(
        &mut self,
        launch: &Launch,
        global: &GlobalMemory,
    ) -> Result<Counters, Box<Failure>> {
        let _environment = crate::environment::DefaultEnvironment::enter();
        let grid = &Grid {
            launch,
            global,
            shared: launch
                .kernel
                .shared
                .extended(launch.dynamic_shared as usize),
            next_block: AtomicU64::new(0),
            turns: Turns::from_environment(),
        };
        let start = self
            .workers
            .iter()
            .map(Worker::now)
            .max()
            .unwrap_or_default()
            + 1;
        let (first, others) = self
            .workers
            .split_first_mut()
            .expect("there is always one worker");

        // The first blocks tell how much work there is.
        first.start_launch(grid, start);
        let mut helpers = 0;
        for done in 1..=launch.blocks() {
            grid.work(first, 1)?;
            let left = launch.blocks() - done;
            let estimate = (first.counters.instructions / done).saturating_mul(left);
            if estimate > PARALLEL_INSTRUCTIONS && !launch.kernel.is_serial {
                helpers = others.len().min(left as usize - 1);
                break;
            }
        }

        let mut counters = Counters::default();
        let failure = thread::scope(|scope| {
            let help = |worker: &'_ mut Worker| {
                worker.start_launch(grid, start);
                grid.work(worker, u64::MAX).map(|()| worker.counters)
            };
            // If the system has no thread to give, the others do its share.
            let threads: Vec<_> = (others[..helpers].iter_mut())
                .filter_map(|worker| {
                    thread::Builder::new()
                        .spawn_scoped(scope, move || help(worker))
                        .ok()
                })
                .collect();
            let own = grid.work(first, u64::MAX).map(|()| first.counters);
            let joined = threads.into_iter().map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|payload| panic::resume_unwind(payload))
            });
            (joined.chain([own]))
                .filter_map(|result| result.map(|part| counters.add_parallel(&part)).err())
                .min_by_key(|failure| failure.position.block)
        });
        failure.map_or(Ok(counters), Err)
    }
}

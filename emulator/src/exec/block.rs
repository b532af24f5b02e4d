//! Runs one block after another on one host thread.

use super::barrier::Barriers;
use super::warp::Paths;
use super::{Failure, Grid};
use crate::card::CARDS;
use crate::fault::{Check, Fault};
use crate::isa::{AsyncCopies, Machine, Special};
use crate::lanes::{ALL_LANES, Mask, Registers, WARP_SIZE};
use crate::memory::{self, Order, Port, Shadow};
use polyacc_launcher::Counters;
use std::sync::atomic::AtomicU32;

/// Keeps each lane's local memory aligned for the widest access.
const LOCAL_ALIGNMENT: usize = 32;

#[derive(Default)]
pub struct Warp {
    /// The lanes that exist: the last warp of a block may be short.
    pub lanes: Mask,
    pub paths: Paths,
    pub registers: Registers,
    pub clock: u64,
    local: Vec<AtomicU32>,
    copies: AsyncCopies,
}

/// A failed check, and the warp and instruction that made it.
pub struct WarpStop {
    pub fault: Box<Fault>,
    pub warp: usize,
    pub pc: usize,
}

/// Aligned so that two workers' counters never share a cache line.
#[repr(align(128))]
pub struct Worker {
    index: usize,
    /// Of the current launch.
    pub counters: Counters,
    warps: Vec<Warp>,
    warps_in_use: usize,
    barriers: Barriers,
    shared: Vec<AtomicU32>,
    shared_shadow: Shadow,
    order: Order,
}

impl Worker {
    pub fn new(index: usize) -> Self {
        let most_shared = CARDS
            .iter()
            .map(|card| card.max_shared_bytes)
            .fold(0, usize::max);
        Self {
            index,
            counters: Counters::default(),
            warps: Vec::new(),
            warps_in_use: 0,
            barriers: Barriers::default(),
            shared: Vec::new(),
            shared_shadow: Shadow::new(most_shared),
            order: Order::default(),
        }
    }

    pub fn now(&self) -> u64 {
        self.order.now()
    }

    /// Fills in the registers that are the same in every block.
    pub fn start_launch(&mut self, grid: &Grid<'_>, time: u64) {
        self.order.start_launch(self.index, time);
        self.counters = Counters::default();
        let (rows, threads) = (
            &grid.launch.kernel.rows,
            grid.launch.threads_per_block() as usize,
        );
        self.warps_in_use = threads.div_ceil(WARP_SIZE);
        self.warps
            .resize_with(self.warps_in_use.max(self.warps.len()), Warp::default);
        for (warp, first) in self.warps.iter_mut().zip((0..threads).step_by(WARP_SIZE)) {
            warp.lanes = ALL_LANES >> WARP_SIZE.saturating_sub(threads - first);
            warp.registers.reserve(rows.count);
            for (&(value, _), &slot) in &rows.literals {
                warp.registers.broadcast(slot, ALL_LANES, value);
            }
            for (special, slot) in &rows.specials {
                let value = |lane| special.value(&grid.launch.position(0, first + lane));
                *warp.registers.row_mut(slot.row) = std::array::from_fn(value);
            }
        }
    }

    fn start_block(&mut self, grid: &Grid<'_>, block: u64) {
        let kernel = &grid.launch.kernel;
        let coordinates = grid.launch.position(block, 0).block_coordinates();
        let local_bytes = kernel.local.size().next_multiple_of(LOCAL_ALIGNMENT) * WARP_SIZE;
        self.order.start_block();
        self.barriers.clear();
        memory::refresh(&mut self.shared, grid.shared.size());
        for warp in &mut self.warps[..self.warps_in_use] {
            warp.paths.start(warp.lanes);
            warp.clock = 0;
            warp.copies.clear();
            warp.registers.poison(kernel.rows.long_lived.clone());
            memory::refresh(&mut warp.local, local_bytes);
            for (&special, &slot) in &kernel.rows.specials {
                if let Special::Block(dimension) = special {
                    warp.registers
                        .broadcast(slot, ALL_LANES, coordinates[dimension].into());
                }
            }
        }
    }

    pub fn run_block(&mut self, grid: &Grid<'_>, block: u64) -> Result<(), Box<Failure>> {
        self.start_block(grid, block);
        self.run_warps(grid, block)
            .map_err(|WarpStop { fault, warp, pc }| Failure {
                check: fault.check,
                kernel: grid.launch.kernel.clone(),
                detail: fault.detail,
                position: grid.launch.position(block, warp * WARP_SIZE + fault.lane),
                line: grid.launch.kernel.code[pc].line,
            })?;
        let clocks = self.warps[..self.warps_in_use]
            .iter()
            .map(|warp| warp.clock);
        self.counters.span = clocks.fold(self.counters.span, u64::max);
        Ok(())
    }

    fn run_warps(&mut self, grid: &Grid<'_>, block: u64) -> Result<(), WarpStop> {
        let mut turns = grid.turns.of_block(block);
        let mut round = Vec::from_iter(0..self.warps_in_use);
        let mut has_run = true;
        while has_run {
            has_run = false;
            turns.arrange(&mut round);
            for &index in &round {
                if self.warps[index].paths.wake() {
                    self.run_warp(grid, index)?;
                    has_run = true;
                }
            }
        }
        let warps = &self.warps[..self.warps_in_use];
        let stuck_in_warp = warps.iter().enumerate().find_map(|(warp, state)| {
            let (pc, lane) = state.paths.stuck_at_collective()?;
            let fault = Check::Barrier.fault(lane, "not all lanes of its member mask reach it");
            Some(WarpStop { fault, warp, pc })
        });
        stuck_in_warp
            .or_else(|| self.barriers.deadlock(warps))
            .map_or(Ok(()), Err)
    }

    /// Gives a warp its turn, which ends at a barrier at the latest.
    fn run_warp(&mut self, grid: &Grid<'_>, index: usize) -> Result<(), WarpStop> {
        let (launch, warp) = (grid.launch, &mut self.warps[index]);
        let mut machine = Machine {
            registers: &mut warp.registers,
            copies: &mut warp.copies,
            clock: warp.clock,
            port: Port {
                global: grid.global,
                shared: (&grid.shared, &self.shared),
                shared_shadow: &self.shared_shadow,
                local: (&launch.kernel.local, &warp.local),
                parameters: (&launch.kernel.parameters, &launch.parameters),
                order: &mut self.order,
                counters: &mut self.counters,
                warp: index,
            },
        };
        let code = &launch.kernel.code;
        let outcome = warp.paths.run(code, &mut machine);
        warp.clock = machine.clock;
        if let Some(arrival) = outcome.map_err(|(fault, pc)| WarpStop {
            fault,
            warp: index,
            pc,
        })? {
            let warps = &mut self.warps[..self.warps_in_use];
            self.barriers
                .arrive(warps, index, arrival, &mut self.order, code)?;
        }
        Ok(())
    }
}

//! Runs one block after another on one host thread.

use super::barrier::Barriers;
use super::warp::{Meeting, Paths, Stop};
use super::warpgroup::Warpgroups;
use super::{Failure, Grid};
use crate::card::CARDS;
use crate::fault::{Check, Fault};
use crate::isa::{
    AsyncCopies, BulkGroups, Instruction, Machine, Mbarriers, Op, Special, WarpgroupOp, WgmmaState,
};
use crate::lanes::{ALL_LANES, Mask, Registers, WARP_SIZE};
use crate::memory::{self, History, Order, Port, Shadow};
use polyacc_launcher::Counters;
use std::sync::atomic::AtomicU32;

/// Keeps each lane's local memory aligned for the widest access.
const LOCAL_ALIGNMENT: usize = 32;
/// A block is deadlocked when its waits on mbarriers have failed this often since the last phase,
/// each time with nothing else to run.
const MAX_TIMEOUTS: u32 = 10_000;
/// Waits fail now and then even while other warps run, which may be polling for what comes after.
const ROUNDS_PER_TIMEOUT: u64 = 1 << 16;

#[derive(Default)]
pub struct Warp {
    /// The lanes that exist: the last warp of a block may be short.
    pub lanes: Mask,
    pub paths: Paths,
    pub registers: Registers,
    pub clock: u64,
    local: Vec<AtomicU32>,
    copies: AsyncCopies,
    bulk_groups: BulkGroups,
    wgmma: WgmmaState,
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
    mbarriers: Mbarriers,
    warpgroups: Warpgroups,
    shared: Vec<AtomicU32>,
    shared_shadow: Shadow,
    history: History,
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
            mbarriers: Mbarriers::default(),
            warpgroups: Warpgroups::default(),
            shared: Vec::new(),
            shared_shadow: Shadow::new(most_shared),
            history: History::default(),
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
        self.mbarriers = Mbarriers::default();
        self.warpgroups.start_block(kernel.registers);
        if kernel.is_asynchronous {
            self.order.clocks.start_block(self.warps_in_use);
            self.history.start_block(grid.shared.size());
        } else {
            self.order.clocks.start_block(0);
        }
        memory::refresh(&mut self.shared, grid.shared.size());
        for warp in &mut self.warps[..self.warps_in_use] {
            warp.paths.start(warp.lanes);
            warp.clock = 0;
            warp.copies.clear();
            (warp.bulk_groups, warp.wgmma) = Default::default();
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
        let (mut phases, mut timeouts) = (0, 0);
        for number in 1u64.. {
            let mut has_run = false;
            turns.arrange(&mut round);
            for &index in &round {
                if self.warps[index].paths.wake(self.mbarriers.phases) {
                    self.run_warp(grid, index)?;
                    has_run = true;
                }
            }
            if phases != self.mbarriers.phases {
                (phases, timeouts) = (self.mbarriers.phases, 0);
            }
            let warps = &mut self.warps[..self.warps_in_use];
            if !has_run {
                let waits = |warp: &Warp| warp.paths.stuck_at_mbarrier().is_some();
                if timeouts == MAX_TIMEOUTS || !warps.iter().any(waits) {
                    break;
                }
                timeouts += 1;
            }
            if !has_run || number % ROUNDS_PER_TIMEOUT == 0 {
                warps.iter_mut().for_each(|warp| warp.paths.time_out());
            }
        }
        self.deadlock(&grid.launch.kernel.code).map_or(Ok(()), Err)
    }

    /// Explains why threads wait when none can run.
    fn deadlock(&self, code: &[Instruction]) -> Option<WarpStop> {
        let warps = &self.warps[..self.warps_in_use];
        let numbered = || warps.iter().enumerate();
        let stuck_in_warp = numbered().find_map(|(warp, state)| {
            let (pc, lane) = state.paths.stuck_at_collective()?;
            let fault = Check::Barrier.fault(lane, "not all lanes of its member mask reach it");
            Some(WarpStop { fault, warp, pc })
        });
        let at_barrier = stuck_in_warp
            .or_else(|| self.warpgroups.deadlock(warps))
            .or_else(|| self.barriers.deadlock(warps));
        let at_mbarriers = numbered().filter_map(|(warp, state)| {
            let (pc, lane) = state.paths.stuck_at_mbarrier()?;
            let fault = Check::Deadlock.fault(lane, self.mbarriers.describe_wait(warp));
            Some(WarpStop { fault, warp, pc })
        });
        let mut stops = Vec::from_iter(at_mbarriers.chain(at_barrier));
        stops.dedup_by_key(|stop| stop.pc);
        // Any of the waits may be the one at fault.
        stops
            .into_iter()
            .reduce(|mut first, WarpStop { fault, warp, pc }| {
                let (line, detail) = (code[pc].line, fault.detail);
                first.fault.detail += &format!("; for warp {warp} on line {line}, {detail}");
                first
            })
    }

    fn with_machine<T>(
        &mut self,
        grid: &Grid<'_>,
        index: usize,
        run: impl FnOnce(&mut Paths, &mut Machine<'_>) -> Result<T, Stop>,
    ) -> Result<T, WarpStop> {
        let (launch, warp) = (grid.launch, &mut self.warps[index]);
        let mut machine = Machine {
            registers: &mut warp.registers,
            copies: &mut warp.copies,
            bulk_groups: &mut warp.bulk_groups,
            wgmma: &mut warp.wgmma,
            mbarriers: &mut self.mbarriers,
            clock: warp.clock,
            port: Port {
                global: grid.global,
                shared: (&grid.shared, &self.shared),
                shared_shadow: &self.shared_shadow,
                history: &mut self.history,
                local: (&launch.kernel.local, &warp.local),
                parameters: (&launch.kernel.parameters, &launch.parameters),
                order: &mut self.order,
                counters: &mut self.counters,
                warp: index,
            },
        };
        let outcome = run(&mut warp.paths, &mut machine);
        warp.clock = machine.clock;
        outcome.map_err(|(fault, pc)| WarpStop {
            fault,
            warp: index,
            pc,
        })
    }

    /// Gives a warp its turn, which ends at a barrier at the latest.
    fn run_warp(&mut self, grid: &Grid<'_>, index: usize) -> Result<(), WarpStop> {
        let code = &grid.launch.kernel.code;
        match self.with_machine(grid, index, |paths, machine| paths.run(code, machine))? {
            Some(Meeting::Barrier(arrival)) => {
                let warps = &mut self.warps[..self.warps_in_use];
                self.barriers
                    .arrive(warps, index, arrival, &mut self.order, code)
            }
            Some(Meeting::Warpgroup(pc)) => {
                self.warpgroups.arrive(index, pc, code)?;
                self.run_warpgroups(grid)
            }
            None => Ok(()),
        }
    }

    /// Runs the instruction of each warpgroup whose warps have all come to it.
    fn run_warpgroups(&mut self, grid: &Grid<'_>) -> Result<(), WarpStop> {
        let code = &grid.launch.kernel.code;
        while let Some((members, pc)) = self.warpgroups.take_ready(&self.warps, code)? {
            let clocks = self.warps[members.clone()].iter().map(|warp| warp.clock);
            let clock = clocks.fold(0, u64::max);
            for index in members {
                self.with_machine(grid, index, |paths, machine| {
                    machine.clock = clock;
                    paths.release(ALL_LANES);
                    match &code[pc].op {
                        Op::Warpgroup(WarpgroupOp::Run { run, .. }) => {
                            run(machine, ALL_LANES).map_err(|fault| (fault, pc))
                        }
                        _ => Ok(()),
                    }
                })?;
            }
        }
        Ok(())
    }
}

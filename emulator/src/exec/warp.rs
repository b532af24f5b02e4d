//! Runs one warp, with its divergence and reconvergence.
//!
//! Lanes that are at the same instruction form a path. The ready path that is furthest behind runs
//! until it catches up with another, and then they merge. The layout of the code makes that happen
//! as early as possible.

use crate::fault::{Check, Checked, Fault};
use crate::isa::{Barrier, Instruction, Machine, Op, Polled, land_all_copies};
use crate::lanes::{ALL_LANES, Mask, Slot, first_lane, lanes, mask_where, per_lane};
use crate::simd;

/// How often a warp may poll before other threads get a turn.
const POLLS_PER_TURN: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    /// Has polled for long, and is ready again at the warp's next turn.
    Yielded,
    /// Waits for other lanes of the warp.
    AtCollective,
    /// Waits for other warps, of the block or of the warpgroup.
    AtBarrier,
    /// Waits for a phase, without spinning, so that counters do not depend on the order of turns.
    AtMbarrier,
}

#[derive(Clone, Copy)]
struct Path {
    pc: usize,
    lanes: Mask,
    state: State,
}

/// Where each lane that has not exited is.
#[derive(Default)]
pub struct Paths {
    paths: Vec<Path>,
    polls: u32,
    /// How many phases the block's mbarriers had completed at the warp's last turn.
    phases_seen: u64,
    /// The lanes whose wait on an mbarrier may now fail.
    timed_out: Mask,
}

/// What lanes have come to that involves other warps.
pub enum Meeting {
    Barrier(Arrival),
    /// The whole warp is at the instruction with this index.
    Warpgroup(usize),
}

/// Lanes that have come to a barrier of the block.
pub struct Arrival {
    pub barrier: Barrier,
    pub pc: usize,
    pub lanes: Mask,
}

/// A failed check, and the instruction that made it.
pub type Stop = (Box<Fault>, usize);

impl Paths {
    pub fn start(&mut self, lanes: Mask) {
        self.paths.clear();
        (self.polls, self.phases_seen, self.timed_out) = (0, 0, 0);
        self.add(0, lanes, State::Ready);
    }

    pub fn live_lanes(&self) -> Mask {
        self.paths.iter().fold(0, |live, path| live | path.lanes)
    }

    /// Starts the warp's turn, and says whether it has anything to run.
    pub fn wake(&mut self, phases: u64) -> bool {
        if std::mem::replace(&mut self.phases_seen, phases) != phases {
            self.make_ready(State::AtMbarrier);
        }
        self.make_ready(State::Yielded);
        self.paths.iter().any(|path| path.state == State::Ready)
    }

    /// Lets lanes go on from a barrier.
    pub fn release(&mut self, lanes: Mask) {
        for path in &mut self.paths {
            if path.state == State::AtBarrier && path.lanes & lanes != 0 {
                (path.pc, path.state) = (path.pc + 1, State::Ready);
            }
        }
    }

    /// Lets the waits on mbarriers fail.
    pub fn time_out(&mut self) {
        let waiting = self
            .paths
            .iter()
            .filter(|path| path.state == State::AtMbarrier);
        self.timed_out = waiting.fold(self.timed_out, |lanes, path| lanes | path.lanes);
        self.make_ready(State::AtMbarrier);
    }

    pub fn is_at(&self, pc: usize) -> bool {
        self.paths.iter().any(|path| path.pc == pc)
    }

    /// The instruction and a lane of a path that waits for the rest of its warp.
    pub fn stuck_at_collective(&self) -> Option<(usize, usize)> {
        self.first_in(State::AtCollective)
    }

    /// The same, of a path that waits on an mbarrier.
    pub fn stuck_at_mbarrier(&self) -> Option<(usize, usize)> {
        self.first_in(State::AtMbarrier)
    }

    fn first_in(&self, state: State) -> Option<(usize, usize)> {
        let path = self.paths.iter().find(|path| path.state == state)?;
        Some((path.pc, first_lane(path.lanes)))
    }

    fn add(&mut self, pc: usize, lanes: Mask, state: State) {
        if lanes != 0 {
            self.paths.push(Path { pc, lanes, state });
        }
    }

    fn make_ready(&mut self, state: State) {
        let paths = self.paths.iter_mut().filter(|path| path.state == state);
        paths.for_each(|path| path.state = State::Ready);
    }

    /// Removes the paths at `pc` that are in `state`, and gives their lanes.
    fn take(&mut self, pc: usize, state: State) -> Mask {
        let taken = self
            .paths
            .extract_if(.., |path| (path.pc, path.state) == (pc, state));
        taken.fold(0, |lanes, path| lanes | path.lanes)
    }

    fn first_ready(&self) -> Option<usize> {
        self.paths
            .iter()
            .filter(|path| path.state == State::Ready)
            .map(|path| path.pc)
            .min()
    }

    /// Runs until some lanes come to a barrier, or else until none is ready.
    pub fn run(
        &mut self,
        code: &[Instruction],
        machine: &mut Machine<'_>,
    ) -> Result<Option<Meeting>, Stop> {
        while let Some(mut pc) = self.first_ready() {
            let lanes = self.take(pc, State::Ready);
            let arrival = simd::widest(
                #[inline(always)]
                || self.run_path(code, machine, &mut pc, lanes),
            )
            .map_err(|fault| (fault, pc))?;
            if arrival.is_some() {
                return Ok(arrival);
            }
        }
        Ok(None)
    }

    /// Runs `lanes` from `pc` until they split, wait, exit or catch up with others.
    #[inline(always)]
    fn run_path(
        &mut self,
        code: &[Instruction],
        machine: &mut Machine<'_>,
        pc: &mut usize,
        lanes: Mask,
    ) -> Checked<Option<Meeting>> {
        let others = self.first_ready().unwrap_or(usize::MAX);
        let lane_count = lanes.count_ones();
        while *pc < others {
            let instruction = &code[*pc];
            let (active, active_count) = match instruction.guard {
                None => (lanes, lane_count),
                Some(guard) => {
                    let active = lanes & machine.registers.test(guard);
                    (active, active.count_ones())
                }
            };
            match instruction.op {
                Op::Jump(target) => *pc = target,
                _ if active == 0 => {
                    count(machine, instruction, 0);
                    *pc += 1;
                }
                Op::Run(ref run) => {
                    count(machine, instruction, active_count);
                    run(machine, active)?;
                    *pc += 1;
                }
                Op::Branch(target) if active == lanes => {
                    count(machine, instruction, 0);
                    *pc = target;
                }
                _ => {
                    self.add(*pc + 1, lanes & !active, State::Ready);
                    return self.regroup(code, machine, *pc, active);
                }
            }
        }
        self.add(*pc, lanes, State::Ready);
        Ok(None)
    }

    /// Runs an instruction after which the lanes may be grouped differently.
    fn regroup(
        &mut self,
        code: &[Instruction],
        machine: &mut Machine<'_>,
        pc: usize,
        mut active: Mask,
    ) -> Checked<Option<Meeting>> {
        let instruction = &code[pc];
        let mut arrival = None;
        match instruction.op {
            Op::Branch(target) | Op::Jump(target) => self.add(target, active, State::Ready),
            Op::Switch(index, ref targets) => {
                for lane in lanes(active) {
                    let index = machine.registers.row(index.row)[lane];
                    let target = targets.get(index as usize).ok_or_else(|| {
                        Check::OutOfBounds.fault(lane, format!("there is no branch target {index}"))
                    })?;
                    self.add(*target, 1 << lane, State::Ready);
                }
            }
            Op::Exit => {
                land_all_copies(machine, active)?;
                // Lanes that were waiting for these need not wait any longer.
                self.make_ready(State::AtCollective);
            }
            Op::Run(ref run) | Op::Poll(ref run) => {
                run(machine, active)?;
                self.polls = (self.polls + 1) % POLLS_PER_TURN;
                self.add(
                    pc + 1,
                    active,
                    if self.polls == 0 {
                        State::Yielded
                    } else {
                        State::Ready
                    },
                );
            }
            Op::Barrier(barrier) => {
                match barrier.waits {
                    true => self.add(pc, active, State::AtBarrier),
                    false => self.add(pc + 1, active, State::Ready),
                }
                arrival = Some(Meeting::Barrier(Arrival {
                    barrier,
                    pc,
                    lanes: active,
                }));
            }
            Op::Wait(ref poll) => {
                let Polled { result, passed } = poll(machine, active)?;
                let going = active & (passed | self.timed_out);
                self.timed_out &= !active;
                self.add(pc, active & !going, State::AtMbarrier);
                if going == 0 {
                    return Ok(None);
                }
                let outcomes = per_lane(|lane| passed >> lane & 1);
                machine.registers.set_row(result.row, going, &outcomes);
                self.add(pc + 1, going, State::Ready);
            }
            Op::Warpgroup(_) => {
                active |= self.take(pc, State::AtCollective);
                if active != ALL_LANES {
                    self.add(pc, active, State::AtCollective);
                    return Ok(None);
                }
                self.add(pc, active, State::AtBarrier);
                arrival = Some(Meeting::Warpgroup(pc));
            }
            Op::Collective(members, ref run) => {
                active |= self.take(pc, State::AtCollective);
                if named_lanes(machine, members, active)? & self.live_lanes() != 0 {
                    self.add(pc, active, State::AtCollective);
                    return Ok(None);
                }
                run(machine, active)?;
                self.add(pc + 1, active, State::Ready);
            }
            Op::WarpBarrier(members) => {
                active |= self.take(pc, State::AtCollective);
                if !self.meet(code, machine, members, active)? {
                    self.add(pc, active, State::AtCollective);
                    return Ok(None);
                }
                self.add(pc + 1, active, State::Ready);
            }
        }
        count(machine, instruction, active.count_ones());
        Ok(arrival)
    }

    /// Completes a `bar.warp.sync` if all the lanes that it names are at one.
    fn meet(
        &mut self,
        code: &[Instruction],
        machine: &mut Machine<'_>,
        members: Slot,
        active: Mask,
    ) -> Checked<bool> {
        let named = named_lanes(machine, members, active)?;
        let is_named = |path: &Path| path.lanes & named != 0;
        let has_come = |path: &Path| {
            path.state == State::AtCollective && matches!(code[path.pc].op, Op::WarpBarrier(_))
        };
        if self
            .paths
            .iter()
            .any(|path| is_named(path) && !has_come(path))
        {
            return Ok(false);
        }
        for path in self.paths.iter_mut().filter(|path| is_named(path)) {
            count(machine, &code[path.pc], 0);
            (path.pc, path.state) = (path.pc + 1, State::Ready);
        }
        let groups = machine.registers.row(members.row);
        let mut remaining = active;
        while remaining != 0 {
            let group = groups[first_lane(remaining)];
            machine
                .port
                .order
                .meet_lanes(machine.port.warp, (group != ALL_LANES).then_some(group));
            let present = group & (active | self.live_lanes());
            machine.port.order.join_lanes(machine.port.warp, present);
            remaining &= !group;
        }
        Ok(true)
    }
}

#[inline(always)]
fn count(machine: &mut Machine<'_>, instruction: &Instruction, lanes: u32) {
    machine.clock += 1;
    machine.port.counters.instructions += 1;
    machine.port.counters.flops += u64::from(instruction.flops * lanes);
}

/// All the lanes that the active lanes' member masks name.
fn named_lanes(machine: &Machine<'_>, members: Slot, active: Mask) -> Checked<Mask> {
    let masks = machine.registers.row(members.row);
    match active & mask_where(|lane| masks[lane] >> lane & 1 == 0) {
        0 => Ok(lanes(active).fold(0, |named, lane| named | masks[lane])),
        strays => {
            let lane = first_lane(strays);
            let detail = format!(
                "the lane is not in its own member mask {:#010x}",
                masks[lane]
            );
            Err(Check::Barrier.fault(lane, detail))
        }
    }
}

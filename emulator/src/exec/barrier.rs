//! The barriers of a block.

use super::block::{Warp, WarpStop};
use super::warp::Arrival;
use crate::card;
use crate::fault::Check;
use crate::isa::Instruction;
use crate::lanes::{WARP_SIZE, first_lane};
use crate::memory::{Order, VectorClock};

struct Waiter {
    warp: usize,
    /// The warp's clock when it came.
    clock: u64,
    arrival: Arrival,
}

#[derive(Default)]
struct Gathering {
    waiters: Vec<Waiter>,
    /// One bit for each warp whose lanes have all come.
    whole_warps: u32,
    released: VectorClock,
}

#[derive(Default)]
pub struct Barriers {
    by_id: [Gathering; card::BARRIERS],
}

impl Gathering {
    fn clear(&mut self) {
        self.waiters.clear();
        self.whole_warps = 0;
        self.released = VectorClock::default();
    }

    fn release(&mut self, warps: &mut [Warp], order: &mut Order) {
        let (mut clock, mut ayes, mut votes) = (0, 0, 0);
        for Waiter {
            warp,
            clock: own,
            arrival,
        } in &self.waiters
        {
            clock = clock.max(*own);
            if let Some(reduction) = arrival.barrier.reduction {
                ayes += (warps[*warp].registers.test(reduction.vote) & arrival.lanes).count_ones();
                votes += arrival.lanes.count_ones();
            }
        }
        for Waiter { warp, arrival, .. } in self.waiters.iter().filter(|w| w.arrival.barrier.waits)
        {
            order.clocks.acquire(*warp, arrival.lanes, &self.released);
            let warp = &mut warps[*warp];
            warp.clock = warp.clock.max(clock);
            warp.paths.release(arrival.lanes);
            if let Some(reduction) = arrival.barrier.reduction {
                let outcome = (reduction.outcome)(ayes, votes);
                warp.registers
                    .broadcast(reduction.result, arrival.lanes, outcome.into());
            }
        }
        self.clear();
    }
}

impl Barriers {
    pub fn clear(&mut self) {
        self.by_id.iter_mut().for_each(Gathering::clear);
    }

    /// Notes an arrival, and releases the barrier if that was the last.
    pub fn arrive(
        &mut self,
        warps: &mut [Warp],
        warp: usize,
        arrival: Arrival,
        order: &mut Order,
        code: &[Instruction],
    ) -> Result<(), WarpStop> {
        let (barrier, pc, lane) = (arrival.barrier, arrival.pc, first_lane(arrival.lanes));
        let stop = |detail: String| WarpStop {
            fault: Check::Barrier.fault(lane, detail),
            warp,
            pc,
        };
        let operand = |slot| warps[warp].registers.get(slot, lane) as u32 as usize;
        let id = operand(barrier.id);
        let Some(gathering) = self.by_id.get_mut(id) else {
            return Err(stop(format!(
                "barrier {id} is past the limit of {}",
                card::BARRIERS - 1
            )));
        };
        let expected = match barrier.threads.map(operand) {
            None => warps.len(),
            Some(threads) if threads > 0 && threads % WARP_SIZE == 0 => threads / WARP_SIZE,
            Some(threads) => return Err(stop(format!("{threads} threads are not whole warps"))),
        };
        // Warps may come by different instructions only to a barrier that counts its threads.
        let must_agree = |other: &&Waiter| barrier.threads.is_none() || other.warp == warp;
        if let Some(other) = gathering.waiters.iter().find(must_agree)
            && other.arrival.pc != pc
            && barrier.aligned
        {
            let line = code[other.arrival.pc].line;
            return Err(stop(format!(
                "other threads wait at another barrier, on line {line}"
            )));
        }

        order.release_into(&mut gathering.released, warp, arrival.lanes);
        gathering.waiters.push(Waiter {
            warp,
            clock: warps[warp].clock,
            arrival,
        });
        let of_warp = gathering
            .waiters
            .iter()
            .filter(|waiter| waiter.warp == warp);
        if of_warp.fold(0, |lanes, waiter| lanes | waiter.arrival.lanes) == warps[warp].lanes {
            gathering.whole_warps |= 1 << warp;
        }
        if (gathering.whole_warps.count_ones() as usize) < expected {
            return Ok(());
        }
        order.meet_warps((expected < warps.len()).then_some(gathering.whole_warps));
        gathering.release(warps, order);
        Ok(())
    }

    /// Explains why threads wait when none can run.
    pub fn deadlock(&self, warps: &[Warp]) -> Option<WarpStop> {
        self.by_id.iter().find_map(|gathering| {
            let waiters = &gathering.waiters;
            let Waiter { warp, arrival, .. } = waiters.iter().find(|w| w.arrival.barrier.waits)?;
            let came: u32 = waiters
                .iter()
                .map(|waiter| waiter.arrival.lanes.count_ones())
                .sum();
            let all: u32 = warps.iter().map(|warp| warp.lanes.count_ones()).sum();
            let live: u32 = warps
                .iter()
                .map(|warp| warp.paths.live_lanes().count_ones())
                .sum();
            let exited = all - live;
            let detail = format!("{came} of the block's {all} threads reach it, and {exited} exit");
            let fault = Check::Barrier.fault(first_lane(arrival.lanes), detail);
            Some(WarpStop {
                fault,
                warp: *warp,
                pc: arrival.pc,
            })
        })
    }
}

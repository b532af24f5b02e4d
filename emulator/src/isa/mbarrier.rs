//! `mbarrier`: barriers in shared memory that count arrivals and bytes, phase by phase.

use super::access::Reference;
use super::decoder::{Decoded, Decoder, Problem, action};
use super::{Machine, Op, land_all_copies};
use crate::fault::{Check, Checked};
use crate::lanes::{Mask, POISON, Slot, WARP_SIZE, first_lane, lanes, mask_where};
use crate::memory::{Access, Group, Places, Space, VectorClock};
use crate::ptx::Type;
use std::collections::BTreeMap;
use std::fmt;

/// The limit of the arrival count, and of the transaction count in either direction.
const MAX_COUNT: i64 = (1 << 20) - 1;
/// What both words of a valid mbarrier hold, so that a store over one is noticed.
const VALID: u32 = 0x7FFB_BA22;

#[derive(Default)]
struct Mbarrier {
    expected: i64,
    pending: i64,
    bytes: i64,
    phase: u64,
    queue: usize,
    /// The phases before its last `mbarrier.init`, by which its queue is ahead.
    earlier_phases: u64,
    /// What the arrivals so far have released, and the latest of their warps' clocks.
    arrived: (VectorClock, u64),
    /// The same, at the end of the last phase.
    completed: (VectorClock, u64),
}

impl fmt::Display for Mbarrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "phase {} of its mbarrier lacks {} of {} arrivals and {} bytes",
            self.phase, self.pending, self.expected, self.bytes
        )
    }
}

/// A block's mbarriers, by their offsets in shared memory.
#[derive(Default)]
pub struct Mbarriers {
    by_offset: BTreeMap<usize, Mbarrier>,
    /// How many phases they have completed in all.
    pub phases: u64,
    /// For each warp, the mbarrier on which its last wait failed.
    awaited: [usize; WARP_SIZE],
}

impl Mbarriers {
    pub fn describe_wait(&self, warp: usize) -> String {
        let awaited = self.by_offset.get(&self.awaited[warp]);
        awaited.map(Mbarrier::to_string).unwrap_or_default()
    }

    fn at(&mut self, offset: usize) -> &mut Mbarrier {
        self.by_offset.entry(offset).or_default()
    }

    /// The group to which a copy that signals this mbarrier now belongs.
    pub(super) fn current_group(&mut self, offset: usize) -> Group {
        let barrier = self.at(offset);
        Group {
            queue: barrier.queue,
            number: barrier.earlier_phases + barrier.phase,
        }
    }
}

/// Expects `bytes` more (or completes them, if negative), and then makes `arrivals`.
pub(super) fn signal(
    machine: &mut Machine<'_>,
    lane: usize,
    offset: usize,
    bytes: i64,
    arrivals: i64,
) -> Checked {
    let barrier = machine.mbarriers.at(offset);
    if arrivals > barrier.pending {
        let detail = format!("{arrivals} more arrive, but {barrier}");
        return Err(Check::Undefined.fault(lane, detail));
    }
    barrier.bytes += bytes;
    barrier.pending -= arrivals;
    if barrier.bytes.abs() > MAX_COUNT {
        let detail = format!("{barrier}, past the limit of {MAX_COUNT}");
        return Err(Check::Undefined.fault(lane, detail));
    }
    barrier.arrived.1 = barrier.arrived.1.max(machine.clock);
    if (barrier.pending, barrier.bytes) == (0, 0) {
        barrier.phase += 1;
        barrier.pending = barrier.expected;
        let groups = barrier.earlier_phases + barrier.phase;
        barrier.arrived.0.complete(barrier.queue, groups);
        barrier.completed = barrier.arrived.clone();
        machine.mbarriers.phases += 1;
    }
    Ok(())
}

/// An operand that names an mbarrier.
#[derive(Clone, Copy)]
pub(super) struct Handle(Reference);

impl Handle {
    pub fn decode(d: &mut Decoder<'_, '_>, space: Space, access: Access) -> Decoded<Self> {
        d.context.is_asynchronous = true;
        match space {
            Space::Shared | Space::Generic => Reference::decode(d, space, access, 8).map(Self),
            _ => Err(Problem::Unknown),
        }
    }

    fn places<'m>(self, machine: &mut Machine<'m>, active: Mask) -> Checked<Places<'m>> {
        let (addresses, mut places) = (self.0.addresses(machine.registers), Places::new());
        let is_shared = |lane: &usize| Space::of_generic(addresses[*lane]) == Space::Shared;
        if self.0.space == Space::Generic
            && let Some(lane) = lanes(active).find(|lane| !is_shared(lane))
        {
            return Err(Check::OutOfBounds.fault(lane, "an mbarrier must be in shared memory"));
        }
        let request = self.0.request(&addresses, active);
        machine.port.resolve_uncounted(request, &mut places)?;
        Ok(places)
    }

    /// The offset of each active lane's mbarrier, which must be valid.
    pub fn offsets(self, machine: &mut Machine<'_>, active: Mask) -> Checked<[usize; WARP_SIZE]> {
        let (places, mut offsets) = (self.places(machine, active)?, [0; WARP_SIZE]);
        for lane in lanes(active) {
            let place = places.of(lane);
            if [place.word(0), place.word(1)] != [VALID; 2] {
                let detail = "the mbarrier is not initialised, or has been overwritten";
                return Err(Check::Undefined.fault(lane, detail));
            }
            offsets[lane] = place.offset;
        }
        Ok(offsets)
    }
}

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.require_target(80)?;
    d.require("b64")?;
    d.one_of(&["cta", "cluster"]);
    let space = d.space();
    if d.flag("init") {
        initialise(d, space)
    } else if d.flag("inval") {
        let handle = Handle::decode(d, space, Access::Write)?;
        Ok(Op::Run(action(move |machine, active| {
            handle.offsets(machine, active)?;
            let places = handle.places(machine, active)?;
            places.for_each(|_, place| place.set_word(0, POISON));
            Ok(())
        })))
    } else if d.flag("arrive") {
        arrive(d, space)
    } else if d.flag("expect_tx") {
        d.require_target(90)?;
        d.flag("relaxed");
        let handle = Handle::decode(d, space, Access::AtomicWrite)?;
        let bytes = d.source(Type::B32)?;
        Ok(Op::Run(action(move |machine, active| {
            let offsets = handle.offsets(machine, active)?;
            lanes(active).try_for_each(|lane| {
                signal(
                    machine,
                    lane,
                    offsets[lane],
                    number(machine, bytes, lane),
                    0,
                )
            })
        })))
    } else {
        wait(d, space)
    }
}

fn number(machine: &Machine<'_>, slot: Slot, lane: usize) -> i64 {
    machine.registers.row(slot.row)[lane].into()
}

fn arrival_count(machine: &Machine<'_>, slot: Slot, lane: usize) -> Checked<i64> {
    match number(machine, slot, lane) {
        count @ 1..=MAX_COUNT => Ok(count),
        count => {
            let detail = format!("an mbarrier's count of {count} is not from 1 to {MAX_COUNT}");
            Err(Check::Undefined.fault(lane, detail))
        }
    }
}

fn initialise(d: &mut Decoder<'_, '_>, space: Space) -> Decoded {
    let handle = Handle::decode(d, space, Access::Write)?;
    let count = d.source(Type::B32)?;
    Ok(Op::Run(action(move |machine, active| {
        let places = handle.places(machine, active)?;
        for lane in lanes(active) {
            let (place, expected) = (places.of(lane), arrival_count(machine, count, lane)?);
            (0..2).for_each(|word| place.set_word(word, VALID));
            let (queue, earlier_phases) = match machine.mbarriers.by_offset.get(&place.offset) {
                Some(old) => (old.queue, old.earlier_phases + old.phase),
                None => (machine.port.order.clocks.new_queue(), 0),
            };
            *machine.mbarriers.at(place.offset) = Mbarrier {
                expected,
                pending: expected,
                queue,
                earlier_phases,
                ..Mbarrier::default()
            };
        }
        Ok(())
    })))
}

fn release(machine: &mut Machine<'_>, lane: usize, offset: usize) {
    let released = &mut machine.mbarriers.at(offset).arrived.0;
    (machine.port.order).release_into(released, machine.port.warp, 1 << lane);
}

fn arrive(d: &mut Decoder<'_, '_>, space: Space) -> Decoded {
    d.flag("release");
    let (expects, must_not_complete) = (d.flag("expect_tx"), d.flag("noComplete"));
    let state = d.result(Type::B64)?;
    let handle = Handle::decode(d, space, Access::AtomicWrite)?;
    let [mut bytes, mut count] = [0, 1].map(|value| d.literal(value, Type::B32));
    if expects {
        d.require_target(90)?;
        bytes = d.source(Type::B32)?;
    } else if !d.remaining_operands().is_empty() {
        count = d.source(Type::B32)?;
    }
    Ok(Op::Run(action(move |machine, active| {
        let offsets = handle.offsets(machine, active)?;
        for lane in lanes(active) {
            let (offset, count) = (offsets[lane], arrival_count(machine, count, lane)?);
            let phase = machine.mbarriers.at(offset).phase;
            release(machine, lane, offset);
            signal(machine, lane, offset, number(machine, bytes, lane), count)?;
            if must_not_complete && machine.mbarriers.at(offset).phase != phase {
                let detail = "a `.noComplete` arrival completes the phase";
                return Err(Check::Undefined.fault(lane, detail));
            }
            machine.registers.set(state, lane, phase);
        }
        Ok(())
    })))
}

/// `cp.async.mbarrier.arrive`, for which the thread's copies land at once.
pub fn arrive_after_copies(d: &mut Decoder<'_, '_>) -> Decoded {
    d.require("arrive")?;
    d.require("b64")?;
    // Without `.noinc` the instruction adds the arrival that it makes.
    let (arrivals, space) = (d.flag("noinc").into(), d.space());
    let handle = Handle::decode(d, space, Access::AtomicWrite)?;
    Ok(Op::Run(action(move |machine, active| {
        let offsets = handle.offsets(machine, active)?;
        land_all_copies(machine, active)?;
        lanes(active).try_for_each(|lane| {
            release(machine, lane, offsets[lane]);
            signal(machine, lane, offsets[lane], 0, arrivals)
        })
    })))
}

fn wait(d: &mut Decoder<'_, '_>, space: Space) -> Decoded {
    let kind = d.one_of(&["test_wait", "try_wait"]);
    let may_suspend = kind.ok_or(Problem::Unknown)? == "try_wait";
    d.flag("acquire");
    let by_parity = d.flag("parity");
    let result = d.result(Type::Predicate)?;
    let handle = Handle::decode(d, space, Access::AtomicRead)?;
    let phase = d.source(if by_parity { Type::B32 } else { Type::B64 })?;
    if may_suspend {
        d.require_target(90)?;
        // A limit on the time, which is not modelled.
        if !d.remaining_operands().is_empty() {
            d.source(Type::B32)?;
        }
    }
    Ok(Op::Wait(Box::new(move |machine, active| {
        let (offsets, warp) = (handle.offsets(machine, active)?, machine.port.warp);
        // A state is a phase number. Only the low bit counts: Triton passes -1 for odd.
        let phases = *machine.registers.row(phase.row);
        let (mut remaining, mut passed) = (active, 0);
        while remaining != 0 {
            let offset = offsets[first_lane(remaining)];
            let here = remaining & mask_where(|lane| offsets[lane] == offset);
            let barrier = machine.mbarriers.at(offset);
            let done = here & mask_where(|lane| (phases[lane] ^ barrier.phase as u32) & 1 != 0);
            if done != 0 {
                let (released, clock) = &barrier.completed;
                machine.port.order.clocks.acquire(warp, done, released);
                machine.clock = machine.clock.max(*clock);
            }
            if done != here {
                machine.mbarriers.awaited[warp] = offset;
            }
            (remaining, passed) = (remaining & !here, passed | done);
        }
        Ok(Polled { result, passed })
    })))
}

/// The outcome of one look at an mbarrier.
pub struct Polled {
    /// The predicate, which is written only when a lane goes on.
    pub result: Slot,
    /// The lanes whose phase is complete.
    pub passed: Mask,
}

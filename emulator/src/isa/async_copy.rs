//! `cp.async`: copies from global to shared memory that land only when they are waited for.
//!
//! Until then the destination holds poison, and it counts as written at both ends of the wait. So
//! a missing wait gives a wrong answer, and a missing barrier after it gives a race. A write
//! in between, which a card may or may not let survive, shows when the poison is gone.

use super::access::{Addresses, Reference};
use super::decoder::{Decoded, Decoder, Problem, action};
use super::{Machine, Op, bulk_copy, mbarrier};
use crate::fault::{Check, Checked};
use crate::lanes::{Mask, POISON, WARP_SIZE, lanes, mask_where};
use crate::memory::{Access, Places, Request, Space};
use crate::ptx::Type;

/// A warp's copies in flight.
#[derive(Default)]
pub struct AsyncCopies {
    pending: Vec<Copy>,
    /// How many groups each lane has committed.
    committed: [u64; WARP_SIZE],
}

struct Copy {
    to: Reference,
    addresses: Addresses,
    /// The lanes for which it has not landed yet.
    lanes: Mask,
    groups: [u64; WARP_SIZE],
    words: [[u32; 4]; WARP_SIZE],
}

impl AsyncCopies {
    pub fn clear(&mut self) {
        self.pending.clear();
    }

    fn commit(&mut self, active: Mask) {
        lanes(active).for_each(|lane| self.committed[lane] += 1);
    }
}

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.require("async")?;
    d.require_target(80)?;
    if d.flag("bulk") {
        return bulk_copy::decode(d);
    } else if d.flag("mbarrier") {
        return mbarrier::arrive_after_copies(d);
    }
    let run = match d.one_of(&["commit_group", "wait_group", "wait_all", "ca", "cg"]) {
        Some("commit_group") => action(|machine, active| {
            machine.copies.commit(active);
            Ok(())
        }),
        Some("wait_group") => {
            let in_flight = d.constant()?;
            action(move |machine, active| land(machine, active, in_flight))
        }
        Some("wait_all") => action(land_all_copies),
        Some(cache) => return start(d, cache),
        None => return Err(Problem::Unknown),
    };
    Ok(Op::Run(run))
}

fn start(d: &mut Decoder<'_, '_>, cache: &str) -> Decoded {
    if (d.space(), d.space()) != (Space::Shared, Space::Global) {
        return Err(Problem::Unknown);
    }
    d.one_of(&["L2::64B", "L2::128B", "L2::256B"]);
    let mut to = Reference::decode(d, Space::Shared, Access::Write, 0)?;
    let mut from = Reference::decode(d, Space::Global, Access::Read, 0)?;
    let size = match (d.constant()?, cache) {
        (size @ 16, _) | (size @ (4 | 8), "ca") => size as usize,
        _ => return Err(Problem::Operands),
    };
    (to.size, from.size) = (size, size);
    // The rest of the destination is filled with zeros.
    let source_size = match d.remaining_operands() {
        [] => d.literal(size as u64, Type::B32),
        [operand] if !d.is_predicate(operand) => d.source(Type::B32)?,
        _ => return Err(Problem::Operands),
    };
    Ok(Op::Run(action(move |machine, active| {
        let sizes = (machine.registers.row(source_size.row)).map(|bytes| bytes as usize);
        if let Some(lane) = lanes(active).find(|&lane| sizes[lane] > size) {
            let detail = format!(
                "a `cp.async` of {size} bytes has a source size of {}",
                sizes[lane]
            );
            return Err(Check::OutOfBounds.fault(lane, detail));
        }
        let words = fetch(machine, active, from, &sizes)?;
        let addresses = to.addresses(machine.registers);
        to.with_places(machine, active, |_, places| {
            places.for_each(|_, place| (0..size / 4).for_each(|word| place.set_word(word, POISON)));
        })?;
        let groups = machine.copies.committed;
        machine.copies.pending.push(Copy {
            to,
            addresses,
            lanes: active,
            groups,
            words,
        });
        Ok(())
    })))
}

/// Reads the first `sizes[lane]` bytes for each lane; only those need be in bounds.
fn fetch(
    machine: &mut Machine<'_>,
    active: Mask,
    from: Reference,
    sizes: &[usize; WARP_SIZE],
) -> Checked<[[u32; 4]; WARP_SIZE]> {
    let addresses = from.addresses(machine.registers);
    let reading = from.request(&addresses, active & mask_where(|lane| sizes[lane] > 0));
    machine.port.check_alignment(reading)?;
    machine.port.count(reading);

    let (mut words, mut places) = ([[0; 4]; WARP_SIZE], Places::new());
    let whole = active & mask_where(|lane| sizes[lane] == from.size);
    machine
        .port
        .resolve_uncounted(from.request(&addresses, whole), &mut places)?;
    places.for_each(|lane, place| {
        (0..from.size / 4).for_each(|word| words[lane][word] = place.word(word));
    });
    for lane in lanes(active & !whole) {
        for byte in 0..sizes[lane] {
            let address = [addresses[lane].wrapping_add(byte as u64); WARP_SIZE];
            let request = Request {
                size: 1,
                ..from.request(&address, 1 << lane)
            };
            let mut places = Places::new();
            machine.port.resolve_uncounted(request, &mut places)?;
            words[lane][byte / 4] |= places.of(lane).word(0) & 0xFF << (byte % 4 * 8);
        }
    }
    Ok(words)
}

/// Also happens at exit: a copy that nobody waits for still writes, at some time.
pub fn land_all_copies(machine: &mut Machine<'_>, active: Mask) -> Checked {
    if machine.copies.pending.is_empty() {
        return Ok(());
    }
    machine.copies.commit(active);
    land(machine, active, 0)
}

/// Completes all but each lane's newest `in_flight` groups.
fn land(machine: &mut Machine<'_>, active: Mask, in_flight: u64) -> Checked {
    let AsyncCopies { pending, committed } = &mut *machine.copies;
    for copy in &mut *pending {
        let due = mask_where(|lane| committed[lane] - copy.groups[lane] > in_flight);
        let landing = copy.lanes & active & due;
        if landing == 0 {
            continue;
        }
        let (request, mut places) = (copy.to.request(&copy.addresses, landing), Places::new());
        machine.port.resolve_uncounted(request, &mut places)?;
        let mut overwritten = None;
        places.for_each(|lane, place| {
            for (word, &value) in copy.words[lane][..copy.to.size / 4].iter().enumerate() {
                if ![POISON, value].contains(&place.word(word)) {
                    overwritten.get_or_insert(lane);
                }
                place.set_word(word, value);
            }
        });
        if let Some(lane) = overwritten {
            let mut fault = machine.port.fault(Check::Race, request, lane);
            fault.detail += " by `cp.async` was still in flight during another write there";
            return Err(fault);
        }
        copy.lanes &= !landing;
    }
    pending.retain(|copy| copy.lanes != 0);
    Ok(())
}

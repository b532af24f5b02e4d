//! Loads, stores, atomics and fences.

use super::decoder::{Decoded, Decoder, Problem, action};
use super::floating::{each_half, sum};
use super::{Action, Machine, Op};
use crate::fault::{Check, Checked};
use crate::float::{Format, Rounding};
use crate::lanes::{Mask, Registers, Slot, WARP_SIZE, first_lane, lanes, mask_where, per_lane};
use crate::load::ir::Operand;
use crate::memory::{Access, Place, Places, Request, Space};
use crate::ptx::Type;
use crate::simd;

pub type Addresses = [u64; WARP_SIZE];

/// An operand `[base + offset]`, and what is done there.
#[derive(Clone, Copy)]
pub struct Reference {
    pub space: Space,
    pub access: Access,
    pub size: usize,
    base: Slot,
    offset: i64,
    /// It names a kernel parameter, so one lane can read for all.
    is_uniform: bool,
}

impl Reference {
    pub fn decode(
        d: &mut Decoder<'_, '_>,
        space: Space,
        access: Access,
        size: usize,
    ) -> Decoded<Self> {
        let operand = d.operand()?;
        Self::of(d, operand, space, access, size)
    }

    pub fn of(
        d: &mut Decoder<'_, '_>,
        operand: &Operand,
        space: Space,
        access: Access,
        size: usize,
    ) -> Decoded<Self> {
        let &Operand::Address(ref base, offset) = operand else {
            return Err(Problem::Operands);
        };
        let (space, base, is_named) = match (d.variable(base), &**base) {
            (Some((home, address)), _) => {
                let is_parameter = |space| matches!(space, Space::Param | Space::Argument);
                if space != Space::Generic
                    && space != home
                    && !(is_parameter(space) && is_parameter(home))
                {
                    return Err(Problem::Operands);
                }
                (home, d.literal(address, Type::B64), true)
            }
            (None, Operand::Literal(_)) => (space, d.source_of(base, Type::B64)?, false),
            (None, _) => (space, d.source_of(base, Type::B32)?, false),
        };
        let is_uniform = is_named && space == Space::Param;
        Ok(Self {
            space,
            access,
            size,
            base,
            offset,
            is_uniform,
        })
    }

    #[inline(always)]
    pub fn addresses(&self, registers: &Registers) -> Addresses {
        let at = |base: u64| base.wrapping_add_signed(self.offset);
        if self.base.wide {
            let base = registers.view(self.base);
            per_lane(|lane| at(base(lane)))
        } else {
            let base = registers.row(self.base.row);
            per_lane(|lane| at(base[lane].into()))
        }
    }

    pub fn request<'r>(&self, addresses: &'r Addresses, active: Mask) -> Request<'r> {
        Request {
            space: self.space,
            access: self.access,
            size: self.size,
            addresses,
            active,
        }
    }

    /// Checks and counts the access, and then lets `transfer` move the data.
    #[inline(always)]
    pub fn with_places(
        &self,
        machine: &mut Machine<'_>,
        active: Mask,
        transfer: impl FnOnce(&mut Registers, &Places<'_>),
    ) -> Checked {
        simd::widest(
            #[inline(always)]
            || {
                let (addresses, mut places) = (self.addresses(machine.registers), Places::new());
                machine
                    .port
                    .resolve(self.request(&addresses, active), &mut places)?;
                transfer(machine.registers, &places);
                Ok(())
            },
        )
    }
}

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let space = d.space();
    let ordering = d.one_of(&["relaxed", "acquire", "release", "acq_rel", "sc"]);
    d.one_of(&["cta", "gl", "gpu", "sys"]);
    // No cache is modelled, so hints about caches mean nothing.
    let hints = ["weak", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1", "L2"];
    let is_hint = |name: &str| hints.contains(&name.split("::").next().unwrap_or_default());
    while d.modifier(|name| is_hint(name).then_some(())).is_some() {}

    let is_volatile = d.flag("volatile");
    let (run, reads) = match (d.mnemonic, ordering) {
        ("fence", None) if d.flag("proxy") => {
            d.require("async")?;
            d.require_target(90)?;
            return Ok(Op::Run(action(move |machine, active| {
                if space != Space::Global {
                    machine.port.order.fence_proxy(machine.port.warp, active);
                }
                Ok(())
            })));
        }
        // It orders the initialisation for other blocks of a cluster.
        ("fence", Some("release")) if d.flag("mbarrier_init") => {
            d.require("cluster")?;
            d.require_target(90)?;
            return Ok(Op::Run(action(|_, _| Ok(()))));
        }
        ("membar" | "fence", _) => {
            return Ok(Op::Run(action(|machine, _| {
                machine.port.order.release();
                Ok(())
            })));
        }
        ("prefetch", _) => {
            if d.flag("tensormap") {
                d.require_target(90)?;
            }
            Reference::decode(d, space, Access::Read, 1)?;
            return Ok(Op::Run(action(|_, _| Ok(()))));
        }
        ("ld" | "ldu", None) => {
            let access = if d.flag("nc") {
                Access::NonCoherentRead
            } else {
                Access::Read
            };
            let run = load(d, space, access)?;
            return Ok(if is_volatile {
                Op::Poll(run)
            } else {
                Op::Run(run)
            });
        }
        ("st", None) => return store(d, space, Access::Write).map(Op::Run),
        ("ld", _) => (load(d, space, Access::AtomicRead)?, true),
        ("st", _) => (store(d, space, Access::AtomicWrite)?, false),
        ("atom" | "red", _) => (atomic(d, space)?, d.mnemonic == "atom"),
        _ => return Err(Problem::Unknown),
    };
    d.context.is_serial = true;
    let releases = matches!(ordering, Some("release" | "acq_rel"));
    let run = action(move |machine, active| {
        if releases {
            machine.port.order.release();
        }
        run(machine, active)?;
        if reads {
            machine.port.order.acquire();
        }
        Ok(())
    });
    Ok(if reads { Op::Poll(run) } else { Op::Run(run) })
}

/// The type of an element and their number.
fn shape(d: &mut Decoder<'_, '_>) -> Decoded<(Type, usize)> {
    let count = match d.one_of(&["v2", "v4", "v8"]) {
        None => 1,
        Some("v2") => 2,
        Some("v4") => 4,
        Some(_) => 8,
    };
    let ty = d.ty()?;
    match ty.bytes() * count {
        _ if ty == Type::Predicate => return Err(Problem::Unknown),
        ..=16 => {}
        32 => d.require_target(100)?,
        _ => return Err(Problem::Unknown),
    }
    Ok((ty, count))
}

/// The row for each word of an access, if whole words go to whole rows.
fn word_rows(slots: &[Slot], ty: Type) -> Option<Vec<u32>> {
    let fits = ty.bits() >= 32 && slots.iter().all(|slot| slot.wide == ty.is_wide());
    fits.then(|| {
        slots
            .iter()
            .flat_map(|slot| slot.row..=slot.row + u32::from(slot.wide))
            .collect()
    })
}

fn load(d: &mut Decoder<'_, '_>, space: Space, access: Access) -> Decoded<Action> {
    let (ty, count) = shape(d)?;
    let (slots, size) = (d.results(ty, count)?, ty.bytes());
    let from = Reference::decode(d, space, access, size * count)?;
    let element = move |place: Place<'_>, index| ty.extend(place.read(index, size));
    Ok(match word_rows(&slots, ty) {
        _ if from.is_uniform => action(move |machine, active| {
            let lane = first_lane(active);
            from.with_places(machine, 1 << lane, |registers, places| {
                for (index, &slot) in slots.iter().enumerate() {
                    registers.broadcast(slot, active, element(places.of(lane), index));
                }
            })
        }),
        Some(rows) => action(move |machine, active| {
            from.with_places(
                machine,
                active,
                #[inline(always)]
                |registers, places| {
                    for (word, &row) in rows.iter().enumerate() {
                        let row = registers.row_mut(row);
                        places.for_each(|lane, place| row[lane] = place.word(word));
                    }
                },
            )
        }),
        None => action(move |machine, active| {
            from.with_places(machine, active, |registers, places| {
                for (index, &slot) in slots.iter().enumerate() {
                    places.for_each(|lane, place| registers.set(slot, lane, element(place, index)));
                }
            })
        }),
    })
}

fn store(d: &mut Decoder<'_, '_>, space: Space, access: Access) -> Decoded<Action> {
    let (ty, count) = shape(d)?;
    let size = ty.bytes();
    let to = Reference::decode(d, space, access, size * count)?;
    let slots = d.sources(ty, count)?;
    let rows = word_rows(&slots, ty);
    let values = slots.clone();
    let write = move |machine: &mut Machine<'_>, active| {
        to.with_places(machine, active, |registers, places| match &rows {
            Some(rows) => {
                for (word, &row) in rows.iter().enumerate() {
                    let row = registers.row(row);
                    places.for_each(|lane, place| place.set_word(word, row[lane]));
                }
            }
            None => {
                for (index, &slot) in slots.iter().enumerate() {
                    places.for_each(|lane, place| {
                        place.write(index, size, registers.get(slot, lane))
                    });
                }
            }
        })
    };
    Ok(action(move |machine, active| {
        match write(machine, active) {
            // Lanes that store one value at one address in one instruction make a single write, on
            // which upstream's `gpu.all_reduce` relies. That is rare, so it is looked for only now.
            Err(fault) if fault.check == Check::Race => {
                let (addresses, counted) =
                    (to.addresses(machine.registers), *machine.port.counters);
                let value = |slot, lane| ty.extend(machine.registers.get(slot, lane));
                let is_same = |a: usize, b: usize| {
                    addresses[a] == addresses[b]
                        && values.iter().all(|&slot| value(slot, a) == value(slot, b))
                };
                let repeats = mask_where(|lane| {
                    lanes(active).any(|other| other < lane && is_same(other, lane))
                });
                write(machine, active & !repeats)?;
                *machine.port.counters = counted;
                Ok(())
            }
            outcome => outcome,
        }
    }))
}

/// The new contents of memory, from the type, the old contents and the operands.
type Update = fn(Type, u64, u64, u64) -> u64;

fn update_named(name: &str) -> Option<Update> {
    Some(match name {
        "and" => |_, old, b, _| old & b,
        "or" => |_, old, b, _| old | b,
        "xor" => |_, old, b, _| old ^ b,
        "exch" => |_, _, b, _| b,
        "cas" => |_, old, expected, new| if old == expected { new } else { old },
        "inc" => |_, old, bound, _| if old >= bound { 0 } else { old + 1 },
        "dec" => |_, old, bound, _| {
            if old == 0 || old > bound {
                bound
            } else {
                old - 1
            }
        },
        "min" => |ty, old, b, _| ty.number(old).min(ty.number(b)) as u64,
        "max" => |ty, old, b, _| ty.number(old).max(ty.number(b)) as u64,
        "add" => |ty, old, b, _| match ty.format() {
            Some(format) => each_half(ty, [old, b], |[a, b]| {
                sum(format, a, b, Rounding::NearestEven)
            }),
            None => old.wrapping_add(b),
        },
        _ => return None,
    })
}

/// Lanes take their turns in order. No other worker runs meanwhile: see `Kernel::is_serial`.
fn atomic(d: &mut Decoder<'_, '_>, space: Space) -> Decoded<Action> {
    let (name, update) = d
        .modifier(|name| Some((name, update_named(name)?)))
        .ok_or(Problem::Unknown)?;
    let ty = d.ty()?;
    d.flag("noftz");
    match ty.format() {
        Some(format) if name == "add" => d.flops = ty.bits() / format.bits(),
        None if ty.bits() >= 16 => {}
        _ => return Err(Problem::Unknown),
    }
    let result = if d.mnemonic == "atom" {
        d.result(ty)?
    } else {
        Slot::SINK
    };
    let at = Reference::decode(d, space, Access::AtomicWrite, ty.bytes())?;
    let first = d.source(ty)?;
    let second = if name == "cas" { d.source(ty)? } else { first };
    let is_single = ty == Type::Float(Format::F32);
    Ok(action(move |machine, active| {
        let addresses = at.addresses(machine.registers);
        at.with_places(machine, active, |registers, places| {
            for lane in lanes(active) {
                // Single-precision sums in global memory flush subnormal numbers.
                let flushes = is_single
                    && at.space != Space::Shared
                    && Space::of_generic(addresses[lane]) == Space::Global;
                let flush = |bits| {
                    if flushes {
                        Format::F32.flush(bits)
                    } else {
                        bits
                    }
                };
                let place = places.of(lane);
                let old = ty.extend(place.read(0, at.size));
                let [b, c] = [first, second].map(|slot| ty.extend(registers.get(slot, lane)));
                place.write(0, at.size, flush(update(ty, flush(old), flush(b), c)));
                registers.set(result, lane, old);
            }
        })
    }))
}

//! Loads, stores, atomics and fences.

use super::decoder::{Decoded, Decoder, Problem, action};
use super::floating::{each_half, sum};
use super::{Action, Machine, Op};
use crate::fault::Checked;
use crate::float::{Format, Rounding};
use crate::lanes::{Mask, Registers, Slot, WARP_SIZE, first_lane, lanes};
use crate::load::ir::Operand;
use crate::memory::{Access, Places, Request, Space};
use crate::ptx::Type;
use std::array;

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
        let &Operand::Address(ref base, offset) = d.operand()? else {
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
            array::from_fn(|lane| at(base(lane)))
        } else {
            let base = registers.row(self.base.row);
            array::from_fn(|lane| at(base[lane].into()))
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
        transfer: impl FnOnce(&mut Registers, &Addresses, &Places<'_>),
    ) -> Checked {
        let addresses = self.addresses(machine.registers);
        let mut places = Places::default();
        machine
            .port
            .resolve(self.request(&addresses, active), &mut places)?;
        transfer(machine.registers, &addresses, &places);
        Ok(())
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
        ("membar" | "fence", _) => {
            return Ok(Op::Run(action(|machine, _| {
                machine.port.order.release();
                Ok(())
            })));
        }
        ("prefetch", _) => {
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
    d.context.has_atomics = true;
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
    let element = move |addresses: &Addresses, places: &Places<'_>, lane: usize, index: usize| {
        ty.extend(places[lane].read(addresses[lane] as usize % 4 + index * size, size))
    };
    Ok(match word_rows(&slots, ty) {
        _ if from.is_uniform => action(move |machine, active| {
            let lane = first_lane(active);
            from.with_places(machine, 1 << lane, |registers, addresses, places| {
                for (index, &slot) in slots.iter().enumerate() {
                    registers.broadcast(slot, active, element(addresses, places, lane, index));
                }
            })
        }),
        Some(rows) => action(move |machine, active| {
            from.with_places(machine, active, |registers, _, places| {
                for (word, &row) in rows.iter().enumerate() {
                    let row = registers.row_mut(row);
                    lanes(active).for_each(|lane| row[lane] = places[lane].word(word));
                }
            })
        }),
        None => action(move |machine, active| {
            from.with_places(machine, active, |registers, addresses, places| {
                for (index, &slot) in slots.iter().enumerate() {
                    for lane in lanes(active) {
                        registers.set(slot, lane, element(addresses, places, lane, index));
                    }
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
    Ok(match word_rows(&slots, ty) {
        Some(rows) => action(move |machine, active| {
            to.with_places(machine, active, |registers, _, places| {
                for (word, &row) in rows.iter().enumerate() {
                    let row = registers.row(row);
                    lanes(active).for_each(|lane| places[lane].set_word(word, row[lane]));
                }
            })
        }),
        None => action(move |machine, active| {
            to.with_places(machine, active, |registers, addresses, places| {
                for (index, &slot) in slots.iter().enumerate() {
                    for lane in lanes(active) {
                        let offset = addresses[lane] as usize % 4 + index * size;
                        places[lane].write(offset, size, registers.get(slot, lane));
                    }
                }
            })
        }),
    })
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

/// Lanes take their turns in order. No other worker runs meanwhile: see `Kernel::has_atomics`.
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
        at.with_places(machine, active, |registers, addresses, places| {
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
                let offset = addresses[lane] as usize % 4;
                let old = ty.extend(places[lane].read(offset, at.size));
                let [b, c] = [first, second].map(|slot| ty.extend(registers.get(slot, lane)));
                places[lane].write(offset, at.size, flush(update(ty, flush(old), flush(b), c)));
                registers.set(result, lane, old);
            }
        })
    }))
}

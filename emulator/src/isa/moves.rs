//! `mov`, and conversions between address spaces.

use super::decoder::{Decoded, Decoder, Problem, action};
use super::{Op, Special};
use crate::lanes::{Slot, WARP_SIZE, lanes};
use crate::load::ir::Operand;
use crate::memory::Space;
use crate::ptx::Type;

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    match d.mnemonic {
        "mov" => mov(d),
        "cvta" => {
            d.require("u64")?;
            let (to_specific, window) = (d.flag("to"), d.space().window());
            let offset = if to_specific {
                window.wrapping_neg()
            } else {
                window
            };
            match offset {
                0 => Ok(copy(d.result(Type::B64)?, d.source(Type::B64)?, Type::B64)),
                _ => d.lanewise(Type::B64, [Type::B64], move |[a]| a.wrapping_add(offset)),
            }
        }
        _ => {
            let space = d.space();
            d.lanewise(Type::Predicate, [Type::B64], move |[a]| {
                (Space::of_generic(a) == space).into()
            })
        }
    }
}

fn mov(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    let part_type = |count: usize| match (count, ty) {
        (1 | 2 | 4, Type::Bits(width)) => Ok(Type::Bits(width / count as u32)),
        _ => Err(Problem::Operands),
    };
    match d.remaining_operands() {
        [Operand::Vector(parts), _] => {
            let part = part_type(parts.len())?;
            let (parts, whole) = (d.results(part, parts.len())?, d.source(ty)?);
            Ok(Op::Run(action(move |machine, active| {
                for lane in lanes(active) {
                    let value = machine.registers.get(whole, lane);
                    for (&slot, index) in parts.iter().zip(0..) {
                        machine
                            .registers
                            .set(slot, lane, value >> (index * part.bits()));
                    }
                }
                Ok(())
            })))
        }
        [_, Operand::Vector(parts)] => {
            let part = part_type(parts.len())?;
            let (whole, parts) = (d.result(ty)?, d.sources(part, parts.len())?);
            Ok(Op::Run(action(move |machine, active| {
                for lane in lanes(active) {
                    let placed = parts.iter().zip(0..).map(|(&slot, index)| {
                        part.extend(machine.registers.get(slot, lane)) << (index * part.bits())
                    });
                    machine.registers.set(whole, lane, placed.sum());
                }
                Ok(())
            })))
        }
        [_, Operand::Special(Special::Clock)] => {
            let result = d.result(ty)?;
            d.operand()?;
            Ok(Op::Run(action(move |machine, active| {
                machine.registers.broadcast(result, active, machine.clock);
                Ok(())
            })))
        }
        _ => Ok(copy(d.result(ty)?, d.source(ty)?, ty)),
    }
}

fn copy(result: Slot, source: Slot, ty: Type) -> Op {
    Op::Run(action(move |machine, active| {
        for half in 0..=u32::from(ty.is_wide()) {
            let values: [u32; WARP_SIZE] = *machine.registers.row(source.row + half);
            machine
                .registers
                .set_row(result.row + half, active, &values);
        }
        Ok(())
    }))
}

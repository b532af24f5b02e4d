//! Instructions by which the lanes of a warp exchange values.

use super::Op;
use super::decoder::{Decoded, Decoder, Problem, action};
use crate::lanes::{Mask, POISON, Row, WARP_SIZE, lanes, mask_where};
use crate::ptx::Type;

const B32: Type = Type::B32;

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    if d.mnemonic == "elect" {
        return elect(d);
    }
    let ty = d.ty()?;
    if d.mnemonic == "activemask" {
        let result = d.result(ty)?;
        return Ok(Op::Run(action(move |machine, active| {
            machine.registers.broadcast(result, active, active.into());
            Ok(())
        })));
    }
    d.require("sync")?;
    match d.mnemonic {
        "shfl" => shuffle(d),
        "vote" => vote(d, ty),
        "match" => matching(d, ty),
        _ => reduce(d, ty),
    }
}

/// The leader is the lowest lane.
fn elect(d: &mut Decoder<'_, '_>) -> Decoded {
    d.require("sync")?;
    d.require_target(90)?;
    let ((leader, is_leader), members) = (d.result_and_predicate(B32)?, d.source(B32)?);
    let run = action(move |machine, active| {
        let registers = &mut *machine.registers;
        let leaders =
            (registers.row(members.row)).map(|members| (members & active).trailing_zeros());
        registers.set_row(leader.row, active, &leaders);
        let elected = std::array::from_fn(|lane| (leaders[lane] as usize == lane).into());
        registers.set_row(is_leader.row, active, &elected);
        Ok(())
    });
    Ok(Op::Collective(members, run))
}

fn shuffle(d: &mut Decoder<'_, '_>) -> Decoded {
    // From a lane, the offset and the first lane of its segment: the lane to read.
    let pick = d.modifier::<fn(i32, i32, i32) -> i32>(|mode| match mode {
        "up" => Some(|lane, offset, _| lane - offset),
        "down" => Some(|lane, offset, _| lane + offset),
        "bfly" => Some(|lane, offset, _| lane ^ offset),
        "idx" => Some(|lane, offset, segment| lane & segment | offset & !segment),
        _ => None,
    });
    let (pick, is_up) = (
        pick.ok_or(Problem::Unknown)?,
        d.source.opcode.contains(".up"),
    );
    let (result, in_range) = d.result_and_predicate(B32)?;
    let [value, offset, bounds, members] = [
        d.source(B32)?,
        d.source(B32)?,
        d.source(B32)?,
        d.source(B32)?,
    ];
    let run = action(move |machine, active| {
        let registers = &mut *machine.registers;
        let (mut results, mut valid): (Row, Row) = Default::default();
        for lane in lanes(active) {
            let [offset, bounds, members] =
                [offset, bounds, members].map(|slot| registers.row(slot.row)[lane]);
            let segment = (bounds >> 8 & 31) as i32;
            let bound = lane as i32 & segment | bounds as i32 & 31 & !segment;
            let wanted = pick(lane as i32, offset as i32 & 31, segment);
            let is_valid = if is_up {
                wanted >= bound
            } else {
                wanted <= bound
            };
            let from = if is_valid { wanted as usize } else { lane };
            let takes_part = (active & members) >> from & 1 != 0;
            results[lane] = if takes_part {
                registers.row(value.row)[from]
            } else {
                POISON
            };
            valid[lane] = is_valid.into();
        }
        registers.set_row(result.row, active, &results);
        registers.set_row(in_range.row, active, &valid);
        Ok(())
    });
    Ok(Op::Collective(members, run))
}

fn vote(d: &mut Decoder<'_, '_>, ty: Type) -> Decoded {
    let outcome = d.modifier::<fn(Mask, Mask) -> u32>(|mode| match mode {
        "all" => Some(|ayes, voters| (ayes == voters).into()),
        "any" => Some(|ayes, _| (ayes != 0).into()),
        "uni" => Some(|ayes, voters| (ayes == 0 || ayes == voters).into()),
        "ballot" => Some(|ayes, _| ayes),
        _ => None,
    });
    let outcome = outcome.ok_or(Problem::Unknown)?;
    let (result, condition, members) = (d.result(ty)?, d.condition()?, d.source(B32)?);
    let run = action(move |machine, active| {
        let ayes = machine.registers.test(condition);
        let voters = machine
            .registers
            .row(members.row)
            .map(|members| members & active);
        let results = voters.map(|voters| outcome(ayes & voters, voters));
        machine.registers.set_row(result.row, active, &results);
        Ok(())
    });
    Ok(Op::Collective(members, run))
}

fn matching(d: &mut Decoder<'_, '_>, ty: Type) -> Decoded {
    let wants_all = d.one_of(&["any", "all"]).ok_or(Problem::Unknown)? == "all";
    let (result, all_match) = d.result_and_predicate(B32)?;
    let (read, members) = (d.reader([ty])?, d.source(B32)?);
    let run = action(move |machine, active| {
        let values: [_; WARP_SIZE] = std::array::from_fn(|lane| read(machine, lane));
        for lane in lanes(active) {
            let group = machine.registers.row(members.row)[lane] & active;
            let same = group & mask_where(|other| values[other] == values[lane]);
            let value = if wants_all && same != group { 0 } else { same };
            machine.registers.set(result, lane, value.into());
            machine
                .registers
                .set(all_match, lane, (same == group).into());
        }
        Ok(())
    });
    Ok(Op::Collective(members, run))
}

fn reduce(d: &mut Decoder<'_, '_>, ty: Type) -> Decoded {
    d.require_target(80)?;
    let combine = d.modifier::<fn(i128, i128) -> i128>(|name| match name {
        "add" => Some(|a, b| a + b),
        "min" => Some(i128::min),
        "max" => Some(i128::max),
        "and" => Some(|a, b| a & b),
        "or" => Some(|a, b| a | b),
        "xor" => Some(|a, b| a ^ b),
        _ => None,
    });
    let combine = combine
        .filter(|_| ty.format().is_none())
        .ok_or(Problem::Unknown)?;
    let (result, read, members) = (d.result(ty)?, d.reader([ty])?, d.source(B32)?);
    let run = action(move |machine, active| {
        let results = machine.registers.row(members.row).map(|members| {
            let values = lanes(members & active).map(|lane| ty.number(read(machine, lane)[0]));
            values.reduce(combine).unwrap_or_default() as u32
        });
        machine.registers.set_row(result.row, active, &results);
        Ok(())
    });
    Ok(Op::Collective(members, run))
}

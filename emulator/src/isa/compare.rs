//! Comparison and selection.

use super::Op;
use super::decoder::{Decoded, Decoder, Problem, action};
use super::floating::Modes;
use crate::float::Format;
use crate::lanes::{Mask, lanes};
use crate::ptx::Type;
use std::cmp::Ordering;
use std::num::FpCategory;

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    match d.mnemonic {
        "selp" => d.lanewise(
            ty,
            [ty, ty, Type::Predicate],
            |[a, b, p]| if p != 0 { a } else { b },
        ),
        "testp" => classify(d, ty),
        "setp" => set_predicates(d, ty),
        _ => {
            let source = d.ty()?;
            let holds = relation(d, source)?;
            let truth = match (ty, source) {
                (Type::Packed(_), _) | (_, Type::Packed(_)) => return Err(Problem::Unknown),
                (Type::Float(format), _) => format.nearest(1.0),
                _ => u64::MAX,
            };
            d.lanewise(
                ty,
                [source; 2],
                move |[a, b]| if holds(a, b) { truth } else { 0 },
            )
        }
    }
}

fn relation(d: &mut Decoder<'_, '_>, ty: Type) -> Decoded<impl Fn(u64, u64) -> bool + use<>> {
    const LESS: u8 = 1;
    const EQUAL: u8 = 2;
    const GREATER: u8 = 4;
    const UNORDERED: u8 = 8;
    let ordered = |name: &str| match name {
        "eq" => Some(EQUAL),
        "ne" => Some(LESS | GREATER),
        "lt" | "lo" => Some(LESS),
        "le" | "ls" => Some(LESS | EQUAL),
        "gt" | "hi" => Some(GREATER),
        "ge" | "hs" => Some(GREATER | EQUAL),
        "num" => Some(LESS | EQUAL | GREATER),
        "nan" => Some(UNORDERED),
        _ => None,
    };
    let unordered = |name: &str| Some(ordered(name.strip_suffix('u')?)? | UNORDERED);
    let outcomes = d
        .modifier(|name| ordered(name).or(unordered(name)))
        .ok_or(Problem::Unknown)?;
    let modes = Modes::decode(d);
    Ok(move |a, b| {
        let ordering = match ty.format() {
            Some(format) => {
                let [a, b] = [a, b].map(|bits| format.to_f64(modes.source(format, bits)));
                a.partial_cmp(&b)
            }
            None => Some(ty.number(a).cmp(&ty.number(b))),
        };
        let outcome = match ordering {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None => UNORDERED,
        };
        outcomes & outcome != 0
    })
}

fn set_predicates(d: &mut Decoder<'_, '_>, ty: Type) -> Decoded {
    let holds = relation(d, ty)?;
    let (first, second) = d.result_and_predicate(Type::Predicate)?;
    let read = d.reader([ty; 2])?;
    let combine = d.modifier::<fn(bool, bool) -> bool>(|name| match name {
        "and" => Some(|a, b| a & b),
        "or" => Some(|a, b| a | b),
        "xor" => Some(|a, b| a ^ b),
        _ => None,
    });
    let other = combine.map(|_| d.condition()).transpose()?;
    Ok(Op::Run(action(move |machine, active| {
        let other: Mask = other.map_or(0, |condition| machine.registers.test(condition));
        for lane in lanes(active) {
            let [a, b] = read(machine, lane);
            let outcome = holds(a, b);
            // The second result is about the upper half, or else is the opposite of the first.
            let second_outcome = match ty {
                Type::Packed(format) => holds(a >> format.bits(), b >> format.bits()),
                _ => !outcome,
            };
            for (slot, outcome) in [(first, outcome), (second, second_outcome)] {
                let value = combine.map_or(outcome, |with| with(outcome, other >> lane & 1 != 0));
                machine.registers.set(slot, lane, value.into());
            }
        }
        Ok(())
    })))
}

fn classify(d: &mut Decoder<'_, '_>, ty: Type) -> Decoded {
    use FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
    let categories = d.modifier::<&[FpCategory]>(|name| match name {
        "finite" => Some(&[Zero, Subnormal, Normal]),
        "infinite" => Some(&[Infinite]),
        "number" => Some(&[Zero, Subnormal, Normal, Infinite]),
        "notanumber" => Some(&[Nan]),
        "normal" => Some(&[Zero, Normal]),
        "subnormal" => Some(&[Subnormal]),
        _ => None,
    });
    let categories = categories.ok_or(Problem::Unknown)?;
    let category: fn(u64) -> FpCategory = match ty {
        Type::Float(Format::F32) => |bits| f32::from_bits(bits as u32).classify(),
        Type::Float(Format::F64) => |bits| f64::from_bits(bits).classify(),
        _ => return Err(Problem::Unknown),
    };
    d.lanewise(Type::Predicate, [ty], move |[a]| {
        categories.contains(&category(a)).into()
    })
}

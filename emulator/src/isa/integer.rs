//! Integer arithmetic.

use super::Op;
use super::decoder::{Decoded, Decoder, Problem, action};
use crate::fault::Check;
use crate::lanes::{Slot, lanes};
use crate::ptx::Type;

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    if let Some(name) = d.one_of(&["s16x2", "u16x2"]) {
        return packed(
            d,
            if name == "s16x2" {
                Type::Signed(16)
            } else {
                Type::Unsigned(16)
            },
        );
    }
    let ty = integer_type(d)?;
    if matches!(d.mnemonic, "addc" | "subc" | "madc") || d.source.opcode.contains(".cc") {
        return with_carry(d, ty);
    }
    let number = move |value| ty.number(value);
    let saturates = matches!(d.mnemonic, "add" | "sub") && d.flag("sat");
    match d.mnemonic {
        "add" if saturates => d.lanewise(ty, [ty; 2], move |[a, b]| {
            ty.saturate(number(a) + number(b))
        }),
        "sub" if saturates => d.lanewise(ty, [ty; 2], move |[a, b]| {
            ty.saturate(number(a) - number(b))
        }),
        "add" => d.lanewise(ty, [ty; 2], |[a, b]| a.wrapping_add(b)),
        "sub" => d.lanewise(ty, [ty; 2], |[a, b]| a.wrapping_sub(b)),
        "neg" => d.lanewise(ty, [ty], |[a]| a.wrapping_neg()),
        "abs" => d.lanewise(ty, [ty], move |[a]| number(a).unsigned_abs() as u64),
        "min" | "max" => {
            let choose = extremum(d, ty);
            d.lanewise(ty, [ty; 2], move |[a, b]| choose(a, b))
        }
        "sad" => d.lanewise(ty, [ty; 3], move |[a, b, c]| {
            c.wrapping_add(number(a).abs_diff(number(b)) as u64)
        }),
        "mul" | "mul24" => {
            let (result, multiply) = product(d, ty)?;
            d.lanewise(result, [ty; 2], move |[a, b]| multiply(a, b))
        }
        "mad" | "mad24" => {
            let (result, multiply) = product(d, ty)?;
            d.lanewise(result, [ty, ty, result], move |[a, b, c]| {
                multiply(a, b).wrapping_add(c)
            })
        }
        "div" | "rem" => division(d, ty),
        "dp4a" => {
            let byte = |ty: Type| {
                if ty.is_signed() {
                    Type::Signed(8)
                } else {
                    Type::Unsigned(8)
                }
            };
            let (left, right) = (byte(ty), byte(integer_type(d)?));
            d.lanewise(ty, [ty; 3], move |[a, b, c]| {
                let term = |at: u32| left.extend(a >> at).wrapping_mul(right.extend(b >> at));
                [0, 8, 16, 24]
                    .map(term)
                    .into_iter()
                    .fold(c, u64::wrapping_add)
            })
        }
        _ => Err(Problem::Unknown),
    }
}

fn integer_type(d: &mut Decoder<'_, '_>) -> Decoded<Type> {
    match d.ty()? {
        ty @ (Type::Signed(16..) | Type::Unsigned(16..)) => Ok(ty),
        _ => Err(Problem::Unknown),
    }
}

fn extremum(d: &mut Decoder<'_, '_>, ty: Type) -> impl Fn(u64, u64) -> u64 + use<> {
    let is_min = d.mnemonic == "min";
    let floor = if d.flag("relu") { 0 } else { i128::MIN };
    move |a, b| {
        let (a, b) = (ty.number(a), ty.number(b));
        (if is_min { a.min(b) } else { a.max(b) }).max(floor) as u64
    }
}

fn packed(d: &mut Decoder<'_, '_>, half: Type) -> Decoded {
    if !matches!(d.mnemonic, "add" | "min" | "max") {
        return Err(Problem::Unknown);
    }
    let (is_add, choose) = (d.mnemonic == "add", extremum(d, half));
    d.lanewise(Type::B32, [Type::B32; 2], move |[a, b]| {
        let part = |at: u32| {
            let (a, b) = (half.extend(a >> at), half.extend(b >> at));
            (if is_add {
                a.wrapping_add(b)
            } else {
                choose(a, b)
            } & 0xFFFF)
                << at
        };
        part(0) | part(16)
    })
}

/// The type of the part of a product that `.lo`, `.hi` or `.wide` asks for, and what computes it.
fn product(d: &mut Decoder<'_, '_>, ty: Type) -> Decoded<(Type, impl Fn(u64, u64) -> u64 + use<>)> {
    let (factor, high_shift) = match (d.mnemonic.ends_with("24"), ty.is_signed()) {
        (true, true) => (Type::Signed(24), 16),
        (true, false) => (Type::Unsigned(24), 16),
        (false, _) => (ty, ty.bits()),
    };
    let (result, shift) = match d.one_of(&["lo", "hi", "wide"]) {
        Some("lo") => (ty, 0),
        Some("hi") => (ty, high_shift),
        Some("wide") if !ty.is_wide() => (Type::Bits(2 * ty.bits()), 0),
        _ => return Err(Problem::Unknown),
    };
    let number = move |value| factor.number(factor.extend(value));
    Ok((result, move |a, b| {
        (number(a).wrapping_mul(number(b)) >> shift) as u64
    }))
}

fn division(d: &mut Decoder<'_, '_>, ty: Type) -> Decoded {
    let is_remainder = d.mnemonic == "rem";
    let (result, read) = (d.result(ty)?, d.reader([ty; 2])?);
    Ok(Op::Run(action(move |machine, active| {
        for lane in lanes(active) {
            let [a, b] = read(machine, lane);
            if b == 0 {
                let detail = format!("the dividend is {}", ty.number(a));
                return Err(Check::DivisionByZero.fault(lane, detail));
            }
            let quotient = match ty.is_signed() {
                true => (a as i64).wrapping_div(b as i64) as u64,
                false => a / b,
            };
            let remainder = a.wrapping_sub(quotient.wrapping_mul(b));
            machine.registers.set(
                result,
                lane,
                if is_remainder { remainder } else { quotient },
            );
        }
        Ok(())
    })))
}

/// `add.cc`, `addc`, `sub.cc`, `subc`, `mad.cc` and `madc`.
fn with_carry(d: &mut Decoder<'_, '_>, ty: Type) -> Decoded {
    let (reads_carry, writes_carry) = (d.mnemonic.ends_with('c'), d.flag("cc"));
    let (sign, multiply) = match d.mnemonic.trim_end_matches('c') {
        "add" => (1, None),
        "sub" => (-1, None),
        "mad" => (1, Some(product(d, ty)?.1)),
        _ => return Err(Problem::Unknown),
    };
    let (result, first) = (d.result(ty)?, d.source(ty)?);
    let factor = if multiply.is_some() {
        d.source(ty)?
    } else {
        first
    };
    let last = d.source(ty)?;
    let unsigned = move |value| i128::from(Type::Unsigned(ty.bits()).extend(value));
    Ok(Op::Run(action(move |machine, active| {
        let registers = &mut *machine.registers;
        for lane in lanes(active) {
            let [a, b, c, carry] =
                [first, factor, last, Slot::CARRY].map(|slot| registers.get(slot, lane));
            let left = multiply.as_ref().map_or(a, |multiply| multiply(a, b));
            let carry = i128::from(carry & u64::from(reads_carry));
            let total = unsigned(left) + sign * (unsigned(c) + carry);
            registers.set(result, lane, total as u64);
            if writes_carry {
                registers.set(Slot::CARRY, lane, (total >> ty.bits() != 0).into());
            }
        }
        Ok(())
    })))
}

//! Logic, shifts and bit fields.

use super::decoder::{Decoded, Decoder, Problem};
use crate::ptx::Type;

const B32: Type = Type::B32;

/// A mask of the lowest `count` bits.
fn low_bits(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    let width = u64::from(ty.bits());
    let shift_right = move |value: u64, count: u64| (ty.number(value) >> count.min(width)) as u64;
    match d.mnemonic {
        _ if ty.format().is_some() => Err(Problem::Unknown),
        "and" => d.lanewise(ty, [ty; 2], |[a, b]| a & b),
        "or" => d.lanewise(ty, [ty; 2], |[a, b]| a | b),
        "xor" => d.lanewise(ty, [ty; 2], |[a, b]| a ^ b),
        "not" => d.lanewise(ty, [ty], |[a]| !a),
        "cnot" => d.lanewise(ty, [ty], |[a]| (a == 0).into()),
        "lop3" => d.lanewise(ty, [ty; 4], |[a, b, c, table]| {
            let pick = |value: u64, row: u32, bit: u32| if row & bit != 0 { value } else { !value };
            (0..8)
                .filter(|row| table >> row & 1 != 0)
                .fold(0, |all, row| {
                    all | pick(a, row, 4) & pick(b, row, 2) & pick(c, row, 1)
                })
        }),
        "shl" => d.lanewise(ty, [ty, B32], |[a, count]| a.unbounded_shl(count as u32)),
        "shr" => d.lanewise(ty, [ty, B32], move |[a, count]| shift_right(a, count)),
        "shf" => {
            let is_left = d.one_of(&["l", "r"]).ok_or(Problem::Unknown)? == "l";
            let limit = clamp_or_wrap(d)?;
            d.lanewise(B32, [B32; 3], move |[low, high, count]| {
                (high << 32 | low)
                    >> if is_left {
                        32 - limit(count)
                    } else {
                        limit(count)
                    }
            })
        }
        "popc" => d.lanewise(B32, [ty], |[a]| a.count_ones().into()),
        "clz" => d.lanewise(B32, [ty], move |[a]| {
            u64::from(a.leading_zeros()).saturating_sub(64 - width)
        }),
        "brev" => d.lanewise(ty, [ty], move |[a]| a.reverse_bits() >> (64 - width)),
        "bfind" => {
            let as_shift = d.flag("shiftamt");
            d.lanewise(B32, [ty], move |[a]| {
                match (if ty.number(a) < 0 { !a } else { a })
                    .checked_ilog2()
                    .map(u64::from)
                {
                    None => u64::MAX,
                    Some(position) if as_shift => width - 1 - position,
                    Some(position) => position,
                }
            })
        }
        "bfe" => d.lanewise(ty, [ty, B32, B32], move |[a, start, length]| {
            extend_field(shift_right(a, start & 0xFF), length & 0xFF, ty)
        }),
        "bfi" => d.lanewise(ty, [ty, ty, B32, B32], |[field, base, start, length]| {
            let place = |value: u64| value.unbounded_shl(start as u32 & 0xFF);
            let mask = place(low_bits(length & 0xFF));
            base & !mask | place(field) & mask
        }),
        "bmsk" => {
            let limit = clamp_or_wrap(d)?;
            d.lanewise(B32, [B32; 2], move |[start, length]| {
                low_bits(limit(length)) << limit(start)
            })
        }
        "szext" => {
            let limit = clamp_or_wrap(d)?;
            d.lanewise(ty, [ty, B32], move |[a, length]| {
                extend_field(a, limit(length), ty)
            })
        }
        "prmt" => permute(d),
        _ => Err(Problem::Unknown),
    }
}

fn clamp_or_wrap(d: &mut Decoder<'_, '_>) -> Decoded<fn(u64) -> u64> {
    match d.one_of(&["clamp", "wrap"]).ok_or(Problem::Unknown)? {
        "clamp" => Ok(|count| count.min(32)),
        _ => Ok(|count| count % 32),
    }
}

/// Extends the lowest `length` bits, with the sign if `ty` has one.
fn extend_field(value: u64, length: u64, ty: Type) -> u64 {
    match length.min(64) as u32 {
        0 => 0,
        length if ty.is_signed() => Type::Signed(length).extend(value),
        length => Type::Unsigned(length).extend(value),
    }
}

fn permute(d: &mut Decoder<'_, '_>) -> Decoded {
    // A mode turns the two low bits of the selector into a full one.
    let selectors: Option<[u64; 4]> = d.modifier(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    });
    d.lanewise(B32, [B32; 3], move |[low, high, selector]| {
        let selector = selectors.map_or(selector, |selectors| selectors[selector as usize % 4]);
        let bytes = (high << 32 | low).to_le_bytes();
        let pick = |index: u32| {
            let nibble = selector >> (4 * index);
            let byte = bytes[nibble as usize % 8];
            if nibble & 8 == 0 {
                byte
            } else {
                (byte as i8 >> 7) as u8
            }
        };
        u32::from_le_bytes([0, 1, 2, 3].map(pick)).into()
    })
}

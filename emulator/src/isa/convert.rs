//! `cvt`.

use super::decoder::{Decoded, Decoder, Problem};
use super::floating::Modes;
use crate::float::{Format, Rounding};
use crate::ptx::Type;

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    use Type::{Float, Packed, Signed, Unsigned};
    if d.flag("tf32") {
        return to_tf32(d);
    }
    let (to, from) = (d.ty()?, d.ty()?);
    match (to, from) {
        (Signed(_) | Unsigned(_), Signed(_) | Unsigned(_)) if d.flag("sat") => {
            d.lanewise(to, [from], move |[a]| to.saturate(from.number(a)))
        }
        (Signed(_) | Unsigned(_), Signed(_) | Unsigned(_)) => d.lanewise(to, [from], |[a]| a),
        (Float(format), Signed(_) | Unsigned(_)) => {
            let (rounding, modes) = (d.rounding("").ok_or(Problem::Unknown)?, Modes::decode(d));
            d.lanewise(to, [from], move |[a]| {
                modes.result(format, format.pack(from.number(a).into(), rounding))
            })
        }
        (Signed(width) | Unsigned(width), Float(format)) => {
            let round = to_integral(d.rounding("i").ok_or(Problem::Unknown)?);
            let modes = Modes::decode(d).for_conversion(format);
            let of_nan = if format == Format::F64 || width == 64 {
                1 << (width - 1)
            } else {
                0
            };
            d.lanewise(to, [from], move |[a]| {
                match format.to_f64(modes.source(format, a)) {
                    value if value.is_nan() => of_nan,
                    value => to.saturate(round(value) as i128),
                }
            })
        }
        (Float(target), Float(source)) => {
            let convert = between_floats(d, target, source);
            d.lanewise(to, [from], move |[a]| convert(a))
        }
        (Packed(target), Float(source)) => {
            let convert = between_floats(d, target, source);
            d.lanewise(to, [from; 2], move |[high, low]| {
                convert(high) << target.bits() | convert(low)
            })
        }
        _ => Err(Problem::Unknown),
    }
}

/// TF32 is single precision without the low 13 bits.
fn to_tf32(d: &mut Decoder<'_, '_>) -> Decoded {
    const UNIT: u32 = 1 << 13;
    d.require("f32")?;
    let rounding = d.one_of(&["rna", "rn", "rz"]).ok_or(Problem::Unknown)?;
    d.require_target(if rounding == "rna" { 80 } else { 90 })?;
    let increment: fn(u32) -> u32 = match rounding {
        "rna" => |_| UNIT / 2,
        "rn" => |bits| UNIT / 2 - 1 + bits / UNIT % 2,
        _ => |_| 0,
    };
    let greatest = f32::INFINITY.to_bits() - u32::from(d.flag("satfinite"));
    d.lanewise(Type::B32, [Type::Float(Format::F32)], move |[a]| {
        let (sign, magnitude) = (a as u32 & 1 << 31, a as u32 & !(1 << 31));
        let rounded = match f32::from_bits(magnitude).is_nan() {
            true => u32::MAX >> 1,
            false => sign | (magnitude + increment(magnitude)).min(greatest),
        };
        (rounded & !(UNIT - 1)).into()
    })
}

fn to_integral(rounding: Rounding) -> fn(f64) -> f64 {
    match rounding {
        Rounding::NearestEven => f64::round_ties_even,
        Rounding::TowardZero => f64::trunc,
        Rounding::Down => f64::floor,
        Rounding::Up => f64::ceil,
    }
}

fn between_floats(
    d: &mut Decoder<'_, '_>,
    to: Format,
    from: Format,
) -> impl Fn(u64) -> u64 + use<> {
    let integral = d.rounding("i").map(to_integral);
    let rounding = d.rounding("").unwrap_or(Rounding::NearestEven);
    let modes = Modes::decode(d);
    move |bits| {
        let value = from.to_f64(modes.for_conversion(from).source(from, bits));
        let value = integral.map_or(value, |round| round(value));
        modes
            .for_conversion(to)
            .result(to, to.pack(value.into(), rounding))
    }
}

//! Floating-point arithmetic in every format and rounding.

use super::decoder::{Decoded, Decoder, Problem};
use crate::float::{Format, Rounding, Value};
use crate::ptx::Type;

/// What modifiers do to an operation's sources and result.
#[derive(Clone, Copy, Default)]
pub struct Modes {
    flush: bool,
    saturate: bool,
    relu: bool,
}

impl Modes {
    pub fn decode(d: &mut Decoder<'_, '_>) -> Self {
        Self {
            flush: d.flag("ftz"),
            saturate: d.flag("sat"),
            relu: d.flag("relu"),
        }
    }

    /// Conversions flush only single precision.
    pub fn for_conversion(self, format: Format) -> Self {
        Self {
            flush: self.flush && format == Format::F32,
            ..self
        }
    }

    pub fn source(self, format: Format, bits: u64) -> u64 {
        let bits = Type::Float(format).extend(bits);
        if self.flush { format.flush(bits) } else { bits }
    }

    pub fn result(self, format: Format, bits: u64) -> u64 {
        let bits = self.source(format, bits);
        if !self.saturate && !self.relu {
            return bits;
        }
        match format.to_f64(bits) {
            value if value.is_nan() && self.relu => format.nan(),
            value if value.is_nan() || value <= 0.0 => 0,
            value if value > 1.0 && self.saturate => format.nearest(1.0),
            _ => bits,
        }
    }
}

/// Applies `compute` to a float, or to each half of a packed pair.
pub fn each_half<const N: usize>(
    ty: Type,
    sources: [u64; N],
    compute: impl Fn([u64; N]) -> u64,
) -> u64 {
    match ty {
        Type::Packed(format) => {
            compute(sources) | compute(sources.map(|bits| bits >> format.bits())) << format.bits()
        }
        _ => compute(sources),
    }
}

pub fn sum(format: Format, a: u64, b: u64, rounding: Rounding) -> u64 {
    format.pack(format.unpack(a).sum(format.unpack(b), rounding), rounding)
}

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let ty = d.ty()?;
    let format = ty.format().ok_or(Problem::Unknown)?;
    let (sign, value) = (format.sign_bit(), move |bits| format.unpack(bits));
    d.flops = ty.bits() / format.bits()
        * match d.mnemonic {
            "fma" | "mad" => 2,
            "neg" | "abs" | "copysign" => 0,
            _ => 1,
        };
    if d.one_of(&["approx", "full"]).is_some() {
        return approximation(d, ty, format);
    }
    let rounding = d.rounding("").unwrap_or(Rounding::NearestEven);
    let round = move |exact: Value| format.pack(exact, rounding);
    if let Ok(narrow) = d.ty() {
        return mixed_precision(d, ty, narrow, rounding);
    }
    match d.mnemonic {
        "add" => operation(d, ty, move |[a, b]| sum(format, a, b, rounding)),
        "sub" => operation(d, ty, move |[a, b]| {
            round(value(a).sum(value(b).negated(), rounding))
        }),
        "mul" => operation(d, ty, move |[a, b]| round(value(a).product(value(b)))),
        "fma" | "mad" => operation(d, ty, move |[a, b, c]| {
            round(value(a).product(value(b)).sum(value(c), rounding))
        }),
        "div" => operation(d, ty, move |[a, b]| round(value(a).quotient(value(b)))),
        "rcp" => operation(d, ty, move |[a]| round(Value::from(1.0).quotient(value(a)))),
        "sqrt" => operation(d, ty, move |[a]| round(value(a).square_root())),
        "neg" => operation(d, ty, move |[a]| a ^ sign),
        "abs" => operation(d, ty, move |[a]| a & !sign),
        "copysign" => operation(d, ty, move |[a, b]| a & sign | b & !sign),
        "min" | "max" => {
            let choose = extremum(format, d.mnemonic == "min", d.flag("NaN"));
            match d.remaining_operands().len() {
                4 => operation(d, ty, move |[a, b, c]| choose(choose(a, b), c)),
                _ => operation(d, ty, move |[a, b]| choose(a, b)),
            }
        }
        _ => Err(Problem::Unknown),
    }
}

/// Single-precision `add`, `sub` and `fma` whose sources, but for the last, have 16 bits.
fn mixed_precision(d: &mut Decoder<'_, '_>, ty: Type, narrow: Type, rounding: Rounding) -> Decoded {
    use Format::{BF16, F16, F32};
    let (Type::Float(F32), Type::Float(half @ (F16 | BF16))) = (ty, narrow) else {
        return Err(Problem::Unknown);
    };
    d.require_target(100)?;
    let modes = Modes::decode(d);
    let add = move |a: Value, c: Value| modes.result(F32, F32.pack(a.sum(c, rounding), rounding));
    match d.mnemonic {
        "add" => d.lanewise(ty, [narrow, ty], move |[a, c]| {
            add(half.unpack(a), F32.unpack(c))
        }),
        "sub" => d.lanewise(ty, [narrow, ty], move |[a, c]| {
            add(half.unpack(a), F32.unpack(c).negated())
        }),
        "fma" => d.lanewise(ty, [narrow, narrow, ty], move |[a, b, c]| {
            add(half.unpack(a).product(half.unpack(b)), F32.unpack(c))
        }),
        _ => Err(Problem::Unknown),
    }
}

fn operation<const N: usize>(
    d: &mut Decoder<'_, '_>,
    ty: Type,
    compute: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Decoded {
    let (format, modes) = (ty.format().ok_or(Problem::Unknown)?, Modes::decode(d));
    d.lanewise(ty, [ty; N], move |sources| {
        each_half(ty, sources, |sources| {
            modes.result(
                format,
                compute(sources.map(|bits| modes.source(format, bits))),
            )
        })
    })
}

/// Zeros are ordered by their signs.
fn extremum(format: Format, is_min: bool, keeps_nan: bool) -> impl Fn(u64, u64) -> u64 {
    move |a, b| {
        let (x, y) = (format.to_f64(a), format.to_f64(b));
        match (x.is_nan(), y.is_nan()) {
            (false, false) if x.total_cmp(&y).is_lt() == is_min => a,
            (false, false) => b,
            (false, true) if !keeps_nan => a,
            (true, false) if !keeps_nan => b,
            _ => format.nan(),
        }
    }
}

/// Results are inside the documented error, but are not the card's bits.
fn approximation(d: &mut Decoder<'_, '_>, ty: Type, format: Format) -> Decoded {
    let function: fn(f64) -> f64 = match d.mnemonic {
        "div" => {
            let is_fast = d.source.opcode.contains(".approx");
            return operation(d, ty, move |[a, b]| {
                let (a, b) = (format.to_f64(a), format.to_f64(b));
                // The fast form multiplies by a reciprocal, which is flushed to zero.
                let overflows = is_fast && b.abs() > 2f64.powi(126);
                inexact(
                    format,
                    if overflows {
                        a * 0f64.copysign(b)
                    } else {
                        a / b
                    },
                )
            });
        }
        "rcp" => f64::recip,
        "sqrt" => return operation(d, ty, move |[a]| inexact(format, format.to_f64(a).sqrt())),
        "rsqrt" => |x| x.sqrt().recip(),
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tanh" => f64::tanh,
        "ex2" => f64::exp2,
        "lg2" => f64::log2,
        _ => return Err(Problem::Unknown),
    };
    // The flushing double-precision forms see and give only the upper word.
    let is_coarse = format == Format::F64 && d.source.opcode.contains(".ftz");
    let kept = if is_coarse { u64::MAX << 32 } else { u64::MAX };
    operation(d, ty, move |[a]| {
        format.nearest(function(format.to_f64(a & kept))) & kept
    })
}

/// Rounds toward zero, so that a test notices an approximate `div` or `sqrt` where a correctly
/// rounded one is due.
fn inexact(format: Format, value: f64) -> u64 {
    match format.nearest(value) {
        nearest if format.to_f64(nearest).is_infinite() => nearest,
        _ => format.pack(value.into(), Rounding::TowardZero),
    }
}

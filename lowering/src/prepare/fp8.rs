//! Arithmetic on 8-bit floats, which LLVM does not have. It is done in f32, between conversions that work on bits.

use polyacc_dialects::ir::{element_type, float_bits};
use polyacc_dialects::prelude::*;

const SIGN: i64 = 0x80;

/// What a format has beside finite numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Specials {
    /// Infinities and NaNs, as in IEEE 754.
    Ieee,
    /// A NaN of either sign, with all other bits set.
    AllOnes,
    /// One NaN, in place of -0.
    MinusZero,
}

#[derive(Clone, Copy)]
struct Format {
    name: &'static str,
    fraction_bits: i64,
    bias: i64,
    specials: Specials,
}

const fn format(name: &'static str, fraction_bits: i64, bias: i64, specials: Specials) -> Format {
    Format {
        name,
        fraction_bits,
        bias,
        specials,
    }
}

const FORMATS: [Format; 7] = [
    format("f8E5M2", 2, 15, Specials::Ieee),
    format("f8E4M3", 3, 7, Specials::Ieee),
    format("f8E3M4", 4, 3, Specials::Ieee),
    format("f8E4M3FN", 3, 7, Specials::AllOnes),
    format("f8E5M2FNUZ", 2, 16, Specials::MinusZero),
    format("f8E4M3FNUZ", 3, 8, Specials::MinusZero),
    format("f8E4M3B11FNUZ", 3, 11, Specials::MinusZero),
];

/// Whether `op` needs the value of such a float, and not just its bits.
pub(super) fn computes(op: Op) -> bool {
    let is_fp8 =
        |value: Value| Format::of(element_type(value.ty()).unwrap_or(value.ty())).is_some();
    matches!(op.dialect(), "arith" | "math")
        && !matches!(
            op.name(),
            "arith.bitcast" | "arith.constant" | "arith.select"
        )
        && op.operands().into_iter().chain(op.results()).any(is_fp8)
}

pub(super) fn expand<'c>(context: &'c Context, module: Op<'c>) -> Result<(), Failed> {
    if !module.walk().into_iter().any(computes) {
        return Ok(());
    }
    // A named operation would not keep a changed body when it is printed.
    module.run_pipeline("linalg-generalize-named-ops")?;
    for op in module.walk().into_iter().filter(|&op| computes(op)) {
        let (b, operands) = (Builder::before(context, op), op.operands());
        let ty = op.result(0).ty();
        if op.has_attr("roundingmode") || operands.iter().any(|own| own.ty().is_shaped()) {
            continue;
        }
        let widen =
            |own: Value<'c>| Format::of(own.ty()).map_or(own, |format| format.decode(b, own));
        let operands = Vec::from_iter(operands.into_iter().map(widen));
        let wide = match op.name() {
            "arith.extf" | "arith.truncf" => operands[0],
            name => {
                let copy = op
                    .attrs()
                    .into_iter()
                    .fold(b.op(name), |copy, (name, value)| copy.attr(name, value));
                copy.operands(&operands)
                    .value(Format::of(ty).map_or(ty, |_| Type::float32(context)))
            }
        };
        op.replace_with(&[match Format::of(ty) {
            Some(format) => format.encode(b, wide, ty),
            None if ty.is_float() => convert(b, wide, ty),
            None => wide,
        }]);
    }
    Ok(())
}

fn cast<'c>(b: Builder<'c>, name: &str, value: Value<'c>, to: Type<'c>) -> Value<'c> {
    b.op(name).operands(&[value]).value(to)
}

fn convert<'c>(b: Builder<'c>, value: Value<'c>, to: Type<'c>) -> Value<'c> {
    match value.ty() {
        from if from == to => value,
        from if float_bits(from) < float_bits(to) => cast(b, "arith.extf", value, to),
        _ => cast(b, "arith.truncf", value, to),
    }
}

impl Format {
    fn of(ty: Type) -> Option<Self> {
        let name = (float_bits(ty) == Some(8)).then(|| ty.to_string())?;
        FORMATS.into_iter().find(|format| format.name == name)
    }

    /// The bits of the largest finite number.
    fn largest(self) -> i64 {
        match self.specials {
            Specials::Ieee => SIGN - (1 << self.fraction_bits) - 1,
            Specials::AllOnes => SIGN - 2,
            Specials::MinusZero => SIGN - 1,
        }
    }

    /// As an f32 that is extended from a bf16, so that tensor cores can multiply it. A bf16 holds each exactly.
    fn decode<'c>(self, b: Builder<'c>, value: Value<'c>) -> Value<'c> {
        let (word, single) = (b.int_type(32), Type::float32(b.context()));
        let number = |value: i64| b.const_int(word, value);
        let bits = cast(
            b,
            "arith.extui",
            cast(b, "arith.bitcast", value, b.int_type(8)),
            word,
        );
        let magnitude = b.andi(bits, number(SIGN - 1));
        // An f32 with the same exponent and fraction is smaller by the difference of the biases, subnormal or not.
        let small = cast(
            b,
            "arith.bitcast",
            b.shli(magnitude, number(23 - self.fraction_bits)),
            single,
        );
        let scaled = b.mulf(
            small,
            b.const_float(single, 2_f64.powi(127 - self.bias as i32)),
        );
        let mut half = b.shrui(cast(b, "arith.bitcast", scaled, word), number(16));
        let is_nan = match self.specials {
            Specials::MinusZero => b.cmpi(Compare::Eq, bits, number(SIGN)),
            _ => b.cmpi(Compare::Ugt, magnitude, number(self.largest())),
        };
        half = b.select(is_nan, number(0x7fc0), half);
        if self.specials == Specials::Ieee {
            half = b.select(
                b.cmpi(Compare::Eq, magnitude, number(self.largest() + 1)),
                number(0x7f80),
                half,
            );
        }
        let half = b.ori(half, b.shli(b.andi(bits, number(SIGN)), number(8)));
        let brain = cast(
            b,
            "arith.bitcast",
            b.int_cast(half, b.int_type(16)),
            Type::bfloat16(b.context()),
        );
        convert(b, brain, single)
    }

    /// The nearest value of type `ty`, or in a tie the even one. What is too large is infinite, or else a NaN.
    fn encode<'c>(self, b: Builder<'c>, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
        let (float, width, fraction_bits, bias) = match float_bits(value.ty()) {
            Some(64..) => (Type::float64(b.context()), 64, 52, 1023),
            _ => (Type::float32(b.context()), 32, 23, 127),
        };
        let (word, dropped) = (b.int_type(width), fraction_bits - self.fraction_bits);
        let number = |value: i64| b.const_int(word, value);
        let bits = cast(b, "arith.bitcast", convert(b, value, float), word);
        let magnitude = b.andi(bits, number(i64::MAX >> (64 - width)));
        let is_odd = b.andi(b.shrui(magnitude, number(dropped)), number(1));
        let rounded = b.shrui(
            b.addi(b.addi(magnitude, number((1 << (dropped - 1)) - 1)), is_odd),
            number(dropped),
        );
        let normal = b.subi(rounded, number((bias - self.bias) << self.fraction_bits));
        // The last bit of this power of two is worth the least subnormal number, so a sum with it rounds to those.
        let least_normal = (bias + 1 - self.bias) << fraction_bits;
        let power = number(least_normal + (dropped << fraction_bits));
        let sum = b.addf(
            cast(b, "arith.bitcast", magnitude, float),
            cast(b, "arith.bitcast", power, float),
        );
        let subnormal = b.subi(cast(b, "arith.bitcast", sum, word), power);
        let finite = b.select(
            b.cmpi(Compare::Ult, magnitude, number(least_normal)),
            subnormal,
            normal,
        );

        let mut code = b.binary("arith.minui", finite, number(self.largest() + 1));
        let mut sign = b.andi(b.shrui(bits, number(i64::from(width) - 8)), number(SIGN));
        match self.specials {
            Specials::Ieee => {
                let is_nan = b.cmpi(
                    Compare::Ugt,
                    magnitude,
                    number((2 * bias + 1) << fraction_bits),
                );
                code = b.select(
                    is_nan,
                    number(self.largest() + 1 + (1 << (self.fraction_bits - 1))),
                    code,
                );
            }
            Specials::AllOnes => {}
            Specials::MinusZero => {
                sign = b.select(b.cmpi(Compare::Eq, code, number(0)), code, sign)
            }
        }
        cast(
            b,
            "arith.bitcast",
            b.int_cast(b.ori(code, sign), b.int_type(8)),
            ty,
        )
    }
}

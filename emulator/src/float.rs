//! IEEE 754 arithmetic in software, for the formats and roundings that the host lacks.
//!
//! Operations work on an exact [`Value`], and [`Format::pack`] rounds once. `half` only widens here, since
//! it has no directed rounding, and rounds an f64 twice.

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    BF16,
    F32,
    F64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    TowardZero,
    Down,
    Up,
}

#[derive(Clone, Copy, Debug)]
pub struct Value {
    negative: bool,
    magnitude: Magnitude,
}

#[derive(Clone, Copy, Debug)]
enum Magnitude {
    Zero,
    /// `significand * 2^exponent`. Bits lost far below any format's precision set the lowest bit.
    Finite(u128, i32),
    Infinite,
    Nan,
}

use Magnitude::{Finite, Infinite, Nan, Zero};

impl Format {
    pub const fn bits(self) -> u32 {
        match self {
            Self::F16 | Self::BF16 => 16,
            Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    fn fraction_bits(self) -> i32 {
        match self {
            Self::F16 => 10,
            Self::BF16 => 7,
            Self::F32 => 23,
            Self::F64 => 52,
        }
    }

    /// The exponent of the least subnormal number.
    fn least_exponent(self) -> i32 {
        match self {
            Self::F16 => -24,
            Self::BF16 => -133,
            Self::F32 => -149,
            Self::F64 => -1074,
        }
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The NaN that the card's arithmetic returns.
    pub fn nan(self) -> u64 {
        self.sign_bit() - 1
    }

    fn infinity(self) -> u64 {
        self.sign_bit() - (1 << self.fraction_bits())
    }

    /// Turns a subnormal number into a zero of its sign.
    pub fn flush(self, bits: u64) -> u64 {
        match bits & self.infinity() {
            0 => bits & self.sign_bit(),
            _ => bits,
        }
    }

    /// Exact.
    #[inline]
    pub fn to_f64(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::BF16 => bf16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    pub fn nearest(self, value: f64) -> u64 {
        match self {
            Self::F64 if !value.is_nan() => value.to_bits(),
            Self::F32 if !value.is_nan() => (value as f32).to_bits().into(),
            _ => self.pack(value.into(), Rounding::NearestEven),
        }
    }

    pub fn unpack(self, bits: u64) -> Value {
        let implicit = 1 << self.fraction_bits();
        let unsigned = bits & (self.sign_bit() - 1);
        let magnitude = match unsigned {
            0 => Zero,
            _ if unsigned > self.infinity() => Nan,
            _ if unsigned == self.infinity() => Infinite,
            _ if unsigned < implicit => Finite(unsigned.into(), self.least_exponent()),
            _ => Finite(
                (unsigned & (implicit - 1) | implicit).into(),
                self.least_exponent() + (unsigned >> self.fraction_bits()) as i32 - 1,
            ),
        };
        Value {
            negative: bits & self.sign_bit() != 0,
            magnitude,
        }
    }

    pub fn pack(self, value: Value, rounding: Rounding) -> u64 {
        let sign = if value.negative { self.sign_bit() } else { 0 };
        let (significand, exponent) = match value.magnitude {
            Zero => return sign,
            Infinite => return sign | self.infinity(),
            Nan => return self.nan(),
            Finite(significand, exponent) => (significand, exponent),
        };
        let leading = significand.ilog2() as i32 + exponent;
        let ulp = (leading - self.fraction_bits()).max(self.least_exponent());
        // Two more bits say whether what is cut off is nothing, under half, half or over half.
        let scaled = scale(significand, exponent - ulp + 2) as u64;
        let (kept, cut) = (scaled >> 2, scaled & 3);
        let outward = rounding
            == if value.negative {
                Rounding::Down
            } else {
                Rounding::Up
            };
        let nearest = rounding == Rounding::NearestEven;
        let increment = if nearest {
            cut + (kept & 1) > 2
        } else {
            outward && cut != 0
        };
        // The leading bit, and a carry out of it, add themselves to the exponent field.
        let field = ((ulp - self.least_exponent()) as u64) << self.fraction_bits();
        let greatest = self.infinity() - u64::from(!nearest && !outward);
        sign | (field + kept + u64::from(increment)).min(greatest)
    }
}

/// `significand * 2^shift`, with any bits shifted out remembered in the lowest.
fn scale(significand: u128, shift: i32) -> u128 {
    let distance = shift.unsigned_abs();
    match shift {
        0.. => significand << distance,
        ..=-128 => 1,
        _ => significand >> distance | u128::from(significand.trailing_zeros() < distance),
    }
}

/// The same number with its leading bit at `position`.
fn normalize(significand: u128, exponent: i32, position: i32) -> (u128, i32) {
    let shift = position - significand.ilog2() as i32;
    (scale(significand, shift), exponent - shift)
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Format::F64.unpack(value.to_bits())
    }
}

impl From<i128> for Value {
    fn from(value: i128) -> Self {
        let magnitude = if value == 0 {
            Zero
        } else {
            Finite(value.unsigned_abs(), 0)
        };
        Self {
            negative: value < 0,
            magnitude,
        }
    }
}

impl Value {
    pub fn negated(self) -> Self {
        Self {
            negative: !self.negative,
            ..self
        }
    }

    /// `rounding` decides only the sign of an exact zero.
    pub fn sum(self, other: Self, rounding: Rounding) -> Self {
        let opposed = self.negative != other.negative;
        let cancelled = Self {
            negative: rounding == Rounding::Down,
            magnitude: Zero,
        };
        match (self.magnitude, other.magnitude) {
            (Infinite, Infinite) if opposed => Self {
                magnitude: Nan,
                ..self
            },
            (Zero, Zero) if opposed => cancelled,
            (_, Nan) | (Zero, _) | (Finite(..), Infinite) => other,
            (Nan | Infinite, _) | (_, Zero) => self,
            (Finite(a, a_exponent), Finite(b, b_exponent)) => {
                let (a, a_exponent) = normalize(a, a_exponent, 125);
                let (b, b_exponent) = normalize(b, b_exponent, 125);
                let exponent = a_exponent.max(b_exponent);
                let (a, b) = (
                    scale(a, a_exponent - exponent),
                    scale(b, b_exponent - exponent),
                );
                match if opposed { a.abs_diff(b) } else { a + b } {
                    0 => cancelled,
                    significand => Self {
                        negative: if a > b { self.negative } else { other.negative },
                        magnitude: Finite(significand, exponent),
                    },
                }
            }
        }
    }

    /// Both operands must come straight from [`Format::unpack`].
    pub fn product(self, other: Self) -> Self {
        let magnitude = match (self.magnitude, other.magnitude) {
            (Nan, _) | (_, Nan) | (Zero, Infinite) | (Infinite, Zero) => Nan,
            (Infinite, _) | (_, Infinite) => Infinite,
            (Zero, _) | (_, Zero) => Zero,
            (Finite(a, a_exponent), Finite(b, b_exponent)) => {
                Finite(a * b, a_exponent + b_exponent)
            }
        };
        Self {
            negative: self.negative != other.negative,
            magnitude,
        }
    }

    /// Both operands must come straight from [`Format::unpack`].
    pub fn quotient(self, other: Self) -> Self {
        let magnitude = match (self.magnitude, other.magnitude) {
            (Nan, _) | (_, Nan) | (Zero, Zero) | (Infinite, Infinite) => Nan,
            (Infinite, _) | (_, Zero) => Infinite,
            (Zero, _) | (_, Infinite) => Zero,
            (Finite(a, a_exponent), Finite(b, b_exponent)) => {
                let (a, a_exponent) = normalize(a, a_exponent, 125);
                Finite((a / b) | u128::from(a % b != 0), a_exponent - b_exponent)
            }
        };
        Self {
            negative: self.negative != other.negative,
            magnitude,
        }
    }

    pub fn square_root(self) -> Self {
        let magnitude = match self.magnitude {
            Finite(..) | Infinite if self.negative => Nan,
            Finite(significand, exponent) => {
                let (significand, exponent) = normalize(significand, exponent, 124);
                let square = significand << (exponent & 1);
                let root = square.isqrt();
                Finite(root | u128::from(root * root != square), exponent >> 1)
            }
            other => other,
        };
        Self { magnitude, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::Format::{F16, F32, F64};
    use super::Rounding::{Down, NearestEven, TowardZero, Up};
    use super::*;

    /// Special values, and a spread of others with both near and distant exponents.
    fn samples() -> Vec<f64> {
        let mut samples = vec![0.0, 1.0, 3.0, 0.1, 5e-324, f64::MIN_POSITIVE, f64::MAX];
        samples.extend([f64::INFINITY, f64::NAN, 1.0 + f64::EPSILON, 1e-40, 3.5e38]);
        for index in 1..12u64 {
            let bits = index.wrapping_mul(0x9E37_79B9_7F4A_7C15);
            samples.extend([bits, bits >> 10 | 0x3FC << 52].map(f64::from_bits));
        }
        samples.iter().flat_map(|&x| [x, -x]).collect()
    }

    #[track_caller]
    fn assert_rounds_to(exact: Value, host: f64) {
        let [nearest, down, up, inward] =
            [NearestEven, Down, Up, TowardZero].map(|mode| f64::from_bits(F64.pack(exact, mode)));
        if host.is_nan() {
            return assert!(nearest.is_nan(), "{exact:?}");
        }
        assert_eq!(nearest.to_bits(), host.to_bits(), "{exact:?}");
        assert!(host == down || host == up, "{exact:?}");
        assert!(up == down || up == down.next_up(), "{exact:?}");
        assert_eq!(inward.abs(), down.abs().min(up.abs()), "{exact:?}");
    }

    #[test]
    fn arithmetic_agrees_with_the_host() {
        let samples = samples();
        for &a in &samples {
            let x = Value::from(a);
            assert_rounds_to(x.square_root(), a.sqrt());
            assert!(a.is_nan() || F32.nearest(a) == u64::from((a as f32).to_bits()));
            for &b in &samples {
                assert_rounds_to(x.sum(b.into(), NearestEven), a + b);
                assert_rounds_to(x.product(b.into()), a * b);
                assert_rounds_to(x.quotient(b.into()), a / b);
                for &c in samples.iter().chain(&[-a * b]) {
                    let exact = x.product(b.into()).sum(c.into(), NearestEven);
                    assert_rounds_to(exact, a.mul_add(b, c));
                }
            }
        }
    }

    #[test]
    fn directed_rounding_sees_a_distant_addend() {
        let sum = |addend: f64, mode| F64.pack(Value::from(1.0).sum(addend.into(), mode), mode);
        assert_eq!(sum(1e-300, Up), 1f64.next_up().to_bits());
        assert_eq!(sum(-1e-300, TowardZero), 1f64.next_down().to_bits());
        assert_eq!(sum(-1.0, Down), (-0f64).to_bits());
    }

    #[test]
    fn every_half_survives_a_round_trip() {
        assert_eq!(F16.to_f64(0x7BFF), 65504.0);
        for bits in (0..=0xFFFF).filter(|bits| bits & 0x7FFF <= 0x7C00) {
            assert_eq!(F16.nearest(F16.to_f64(bits)), bits);
        }
    }
}

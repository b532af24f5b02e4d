//! The common spellings of arithmetic, computed for all 32 lanes at once on the host's vector unit.
//!
//! Nothing is defined only here: whatever this module declines, the general decoders take.

use super::Op;
use super::decoder::{Decoded, Decoder, Problem, action};
use crate::lanes::{Lane, Mask, Registers, Slot, WARP_SIZE};
use crate::simd;
use half::f16;

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.take_all_modifiers();
    match d.mnemonic {
        "setp" => comparison(d),
        "cvt" => conversion(d),
        "selp" => match d.source.opcode {
            "selp.b32" | "selp.u32" | "selp.s32" => ternary(d, select::<u32>),
            "selp.b64" | "selp.u64" | "selp.s64" => ternary(d, select::<u64>),
            "selp.f32" => ternary(d, select::<f32>),
            "selp.f64" => ternary(d, select::<f64>),
            _ => Err(Problem::Unknown),
        },
        _ if d.source.opcode.ends_with("f32") || d.source.opcode.ends_with("f64") => floating(d),
        _ => integer(d),
    }
}

fn integer(d: &mut Decoder<'_, '_>) -> Decoded {
    match d.source.opcode {
        "add.s32" | "add.u32" => binary(d, u32::wrapping_add),
        "add.s64" | "add.u64" => binary(d, u64::wrapping_add),
        "sub.s32" | "sub.u32" => binary(d, u32::wrapping_sub),
        "sub.s64" | "sub.u64" => binary(d, u64::wrapping_sub),
        "neg.s32" => unary(d, u32::wrapping_neg),
        "mul.lo.s32" | "mul.lo.u32" => binary(d, u32::wrapping_mul),
        "mul.lo.s64" | "mul.lo.u64" => binary(d, u64::wrapping_mul),
        "mul.hi.s32" => binary(d, |a, b| (signed_product(a, b) >> 32) as i32),
        "mul.hi.u32" => binary(d, |a, b| (unsigned_product(a, b) >> 32) as u32),
        "mul.wide.s32" => binary(d, signed_product),
        "mul.wide.u32" => binary(d, unsigned_product),
        "mad.lo.s32" | "mad.lo.u32" => ternary(d, |a: u32, b, c| a.wrapping_mul(b).wrapping_add(c)),
        "mad.lo.s64" | "mad.lo.u64" => ternary(d, |a: u64, b, c| a.wrapping_mul(b).wrapping_add(c)),
        "mad.wide.s32" => ternary(d, |a, b, c| signed_product(a, b).wrapping_add(c)),
        "mad.wide.u32" => ternary(d, |a, b, c| unsigned_product(a, b).wrapping_add(c)),
        "min.s32" => binary(d, i32::min),
        "max.s32" => binary(d, i32::max),
        "min.s64" => binary(d, i64::min),
        "max.s64" => binary(d, i64::max),
        "and.b32" | "and.pred" => binary(d, |a: u32, b: u32| a & b),
        "or.b32" | "or.pred" => binary(d, |a: u32, b: u32| a | b),
        "xor.b32" | "xor.pred" => binary(d, |a: u32, b: u32| a ^ b),
        "not.b32" | "not.pred" => unary(d, |a: u32| !a),
        "and.b64" => binary(d, |a: u64, b: u64| a & b),
        "or.b64" => binary(d, |a: u64, b: u64| a | b),
        "shl.b32" => binary(d, u32::unbounded_shl),
        "shl.b64" => binary(d, u64::unbounded_shl),
        "shr.u32" => binary(d, u32::unbounded_shr),
        "shr.u64" => binary(d, u64::unbounded_shr),
        "shr.s32" => binary(d, |a: i32, b: u32| a >> b.min(31)),
        "shr.s64" => binary(d, |a: i64, b: u32| a >> b.min(63)),
        _ => Err(Problem::Unknown),
    }
}

fn floating(d: &mut Decoder<'_, '_>) -> Decoded {
    d.flops = match d.mnemonic {
        "fma" => 2,
        "neg" | "abs" => 0,
        _ => 1,
    };
    match d.source.opcode {
        "add.f32" | "add.rn.f32" => binary(d, |a: f32, b: f32| canonical(a + b)),
        "sub.f32" | "sub.rn.f32" => binary(d, |a: f32, b: f32| canonical(a - b)),
        "mul.f32" | "mul.rn.f32" => binary(d, |a: f32, b: f32| canonical(a * b)),
        "div.rn.f32" => binary(d, |a: f32, b: f32| canonical(a / b)),
        "fma.rn.f32" => ternary(d, |a: f32, b, c| canonical(a.mul_add(b, c))),
        "sqrt.rn.f32" => unary(d, |a: f32| canonical(a.sqrt())),
        "neg.f32" => unary(d, |a: f32| -a),
        "abs.f32" => unary(d, f32::abs),
        "add.f64" | "add.rn.f64" => binary(d, |a: f64, b: f64| a + b),
        "sub.f64" | "sub.rn.f64" => binary(d, |a: f64, b: f64| a - b),
        "mul.f64" | "mul.rn.f64" => binary(d, |a: f64, b: f64| a * b),
        "div.rn.f64" => binary(d, |a: f64, b: f64| a / b),
        "fma.rn.f64" => ternary(d, f64::mul_add),
        "sqrt.rn.f64" => unary(d, f64::sqrt),
        "neg.f64" => unary(d, |a: f64| -a),
        "abs.f64" => unary(d, f64::abs),
        _ => Err(Problem::Unknown),
    }
}

fn conversion(d: &mut Decoder<'_, '_>) -> Decoded {
    match d.source.opcode {
        "cvt.u32.u64" => unary(d, |a: u64| a as u32),
        "cvt.u64.u32" => unary(d, |a: u32| u64::from(a)),
        "cvt.s64.s32" => unary(d, |a: i32| i64::from(a)),
        "cvt.rn.f32.s32" => unary(d, |a: i32| a as f32),
        "cvt.rn.f64.s32" => unary(d, |a: i32| f64::from(a)),
        "cvt.f64.f32" => unary(d, |a: f32| f64::from(a)),
        "cvt.rn.f32.f64" => unary(d, |a: f64| canonical(a as f32)),
        "cvt.f32.f16" => unary(d, |a: u32| canonical(f16::from_bits(a as u16).to_f32())),
        _ => Err(Problem::Unknown),
    }
}

fn comparison(d: &mut Decoder<'_, '_>) -> Decoded {
    fn ordered<T: Lane + PartialOrd + 'static>(d: &mut Decoder<'_, '_>, relation: &str) -> Decoded {
        match relation {
            "setp.lt" => binary(d, |a: T, b: T| a < b),
            "setp.le" => binary(d, |a: T, b: T| a <= b),
            "setp.gt" => binary(d, |a: T, b: T| a > b),
            "setp.ge" => binary(d, |a: T, b: T| a >= b),
            _ => Err(Problem::Unknown),
        }
    }
    match d.source.opcode.rsplit_once('.').ok_or(Problem::Unknown)? {
        ("setp.eq", "b32" | "u32" | "s32") => binary(d, |a: u32, b: u32| a == b),
        ("setp.ne", "b32" | "u32" | "s32") => binary(d, |a: u32, b: u32| a != b),
        ("setp.eq", "b64" | "u64" | "s64") => binary(d, |a: u64, b: u64| a == b),
        ("setp.ne", "b64" | "u64" | "s64") => binary(d, |a: u64, b: u64| a != b),
        (relation, "s32") => ordered::<i32>(d, relation),
        (relation, "u32") => ordered::<u32>(d, relation),
        (relation, "s64") => ordered::<i64>(d, relation),
        (relation, "u64") => ordered::<u64>(d, relation),
        (relation, "f32") => ordered::<f32>(d, relation),
        (relation, "f64") => ordered::<f64>(d, relation),
        _ => Err(Problem::Unknown),
    }
}

fn signed_product(a: i32, b: i32) -> i64 {
    i64::from(a) * i64::from(b)
}

fn unsigned_product(a: u32, b: u32) -> u64 {
    u64::from(a) * u64::from(b)
}

fn select<T>(chosen: T, otherwise: T, condition: bool) -> T {
    if condition { chosen } else { otherwise }
}

/// The card's single-precision arithmetic has one NaN.
#[inline(always)]
fn canonical(value: f32) -> u32 {
    if value.is_nan() {
        0x7FFF_FFFF
    } else {
        value.to_bits()
    }
}

fn unary<A: Lane, D: Lane>(
    d: &mut Decoder<'_, '_>,
    compute: impl Fn(A) -> D + Send + Sync + 'static,
) -> Decoded {
    let (result, a) = (exact_result::<D>(d)?, d.source(A::TYPE)?);
    vectorised(result, [a; 3], move |a, _: A, _: A| compute(a))
}

fn binary<A: Lane, B: Lane, D: Lane>(
    d: &mut Decoder<'_, '_>,
    compute: impl Fn(A, B) -> D + Send + Sync + 'static,
) -> Decoded {
    let (result, a, b) = (
        exact_result::<D>(d)?,
        d.source(A::TYPE)?,
        d.source(B::TYPE)?,
    );
    vectorised(result, [a, b, b], move |a, b, _: B| compute(a, b))
}

fn ternary<A: Lane, C: Lane, D: Lane>(
    d: &mut Decoder<'_, '_>,
    compute: impl Fn(A, A, C) -> D + Send + Sync + 'static,
) -> Decoded {
    let result = exact_result::<D>(d)?;
    vectorised(
        result,
        [d.source(A::TYPE)?, d.source(A::TYPE)?, d.source(C::TYPE)?],
        compute,
    )
}

/// A result that would have to be extended is left to the general version.
fn exact_result<D: Lane>(d: &mut Decoder<'_, '_>) -> Decoded<Slot> {
    let slot = d.result(D::TYPE)?;
    if slot.wide == D::TYPE.is_wide() {
        Ok(slot)
    } else {
        Err(Problem::Operands)
    }
}

fn vectorised<A: Lane, B: Lane, C: Lane, D: Lane>(
    result: Slot,
    sources: [Slot; 3],
    compute: impl Fn(A, B, C) -> D + Send + Sync + 'static,
) -> Decoded {
    Ok(Op::Run(action(move |machine, active| {
        simd::widest(
            #[inline(always)]
            || apply(machine.registers, active, result, sources, &compute),
        );
        Ok(())
    })))
}

#[inline(always)]
fn apply<A: Lane, B: Lane, C: Lane, D: Lane>(
    registers: &mut Registers,
    active: Mask,
    result: Slot,
    [a, b, c]: [Slot; 3],
    compute: &impl Fn(A, B, C) -> D,
) {
    let (mut low, mut high) = ([0; WARP_SIZE], [0; WARP_SIZE]);
    {
        let (a, b, c) = (registers.view(a), registers.view(b), registers.view(c));
        for lane in 0..WARP_SIZE {
            let bits = compute(a(lane), b(lane), c(lane)).to_bits();
            (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
        }
    }
    registers.set_row(result.row, active, &low);
    if D::TYPE.is_wide() {
        registers.set_row(result.row + 1, active, &high);
    }
}

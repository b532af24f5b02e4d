//! How far a float may be from the reference's.

use polyacc_call::abi::Float;
use polyacc_dialects::prelude::*;

use crate::FloatMode;
use crate::signature::scalar;

/// The functions that IEEE 754 defines to the bit, so that a GPU and a CPU agree on them.
const EXACT_MATH: [&str; 14] = [
    "math.absf",
    "math.absi",
    "math.ceil",
    "math.copysign",
    "math.ctlz",
    "math.ctpop",
    "math.cttz",
    "math.floor",
    "math.fma",
    "math.ipowi",
    "math.round",
    "math.roundeven",
    "math.sqrt",
    "math.trunc",
];

/// Likewise. The others are made of functions that are not exact.
const EXACT_COMPLEX: [&str; 12] = [
    "complex.add",
    "complex.conj",
    "complex.constant",
    "complex.create",
    "complex.div",
    "complex.eq",
    "complex.im",
    "complex.mul",
    "complex.neg",
    "complex.neq",
    "complex.re",
    "complex.sub",
];

/// A sum of more terms than this is allowed an error that grows with the root of its length.
const LONG_SUM: f64 = 65536.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tolerance {
    /// The same bits.
    Exact,
    Relative {
        /// The least precise type that is computed in and then widened, if there is one. No result
        /// can be held to more than it gives.
        widened: Option<Float>,
    },
}

impl Tolerance {
    pub fn of(module: Op, mode: FloatMode) -> Self {
        let ops = module.walk();
        let is_inexact = |op: &Op| {
            op.dialect() == "complex" && !EXACT_COMPLEX.contains(&op.name())
                || op.dialect() == "math" && !EXACT_MATH.contains(&op.name())
                || op
                    .attr("fastmath")
                    .is_some_and(|flags| !flags.to_string().ends_with("<none>"))
        };
        if mode == FloatMode::Strict && !ops.iter().any(is_inexact) {
            return Self::Exact;
        }
        let float = |value: Value| scalar(value.ty())?.as_float();
        let rounds = |op: &&Op| {
            op.dialect() == "math"
                || [
                    "arith.addf",
                    "arith.subf",
                    "arith.mulf",
                    "arith.divf",
                    "arith.truncf",
                ]
                .contains(&op.name())
        };
        let computed: Vec<_> = ops
            .iter()
            .filter(rounds)
            .flat_map(|op| op.results())
            .filter_map(float)
            .collect();
        let widened = ops
            .iter()
            .filter(|op| op.is("arith.extf"))
            .filter_map(|op| float(op.operand(0)));
        // TF32 has the precision of f16.
        let is_product = |op: &Op| {
            matches!(op.name(), "arith.mulf" | "complex.mul" | "math.fma")
                && float(op.result(0)) == Some(Float::F32)
        };
        let rounded = (mode == FloatMode::Fast && ops.iter().any(is_product)).then_some(Float::F16);
        Self::Relative {
            widened: widened
                .filter(|float| computed.contains(float))
                .chain(rounded)
                .min(),
        }
    }

    /// The relative error allowed in a `float`, when each element of the answer took `work` iterations.
    pub fn limit(self, float: Float, work: f64) -> f64 {
        let Self::Relative { widened } = self else {
            return 0.0;
        };
        let growth = (work / LONG_SUM).sqrt().max(1.0).round();
        match widened.unwrap_or(float).min(float) {
            Float::F64 => 1e-12 * growth,
            Float::F32 => 1e-4 * growth,
            // These are too coarse to be loosened any further.
            Float::F16 => 2e-2,
            Float::BF16 => 1e-1,
            Float::F8E4M3FN | Float::F8E5M2 => 3e-1,
        }
    }
}

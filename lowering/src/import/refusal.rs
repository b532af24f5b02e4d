//! Why an operation cannot be part of a SCoP.

use polyacc_dialects::prelude::*;
use std::fmt;

/// isl's work grows steeply with the dimensions of a set.
pub(super) const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) enum Reason<'c> {
    UnknownOperation,
    Call,
    OtherLoop,
    LoopUnderCondition,
    CarriesValues,
    CarriesBuffers,
    Type(Type<'c>),
    Layout(Type<'c>),
    VaryingBuffer,
    EscapingBuffer,
    SemiAffine,
    NotAffine,
    TooLarge,
    TooDeep,
    UsedAfter,
    Late,
    AffineOnlyInside,
    TwoShapes,
}

impl<'c> Reason<'c> {
    pub fn at(self, op: Op<'c>) -> Refusal<'c> {
        Refusal { op, reason: self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Refusal<'c> {
    pub op: Op<'c>,
    reason: Reason<'c>,
}

impl Refusal<'_> {
    /// What the user could do about it.
    pub fn advice(&self) -> &'static str {
        let mut values = self.op.operands().into_iter().chain(self.op.results());
        let is_vector = values.any(|value| value.ty().is_vector());
        match self.reason {
            Reason::UnknownOperation | Reason::Type(_) if is_vector => {
                "use vectors of one dimension and up to 64 lanes, lane by lane and with no masks; or write scalar loops"
            }
            Reason::UnknownOperation => "move it out of the loops",
            Reason::Call => {
                "move the call out of the loops, or give the callee a body that only computes, loads and stores"
            }
            Reason::OtherLoop => {
                "if it counts, let it step by a constant to a bound that is known when it starts. Nests inside it are offloaded anyway"
            }
            Reason::LoopUnderCondition => {
                "put the condition inside the loop, unless the loop is long enough to be offloaded alone"
            }
            Reason::CarriesValues => "keep the values in a memref",
            Reason::CarriesBuffers => {
                "nothing need be done: the nests inside it are offloaded, and their data stays on the device"
            }
            Reason::Type(ty) if ty.is_integer() => "use integers of 8, 16, 32 or 64 bits",
            Reason::Type(ty) if ty.is_float() => "use f64, f32, f16, bf16 or a float of 8 bits",
            Reason::Type(_) => "keep integers, floats or complex numbers in the arrays and loops",
            Reason::Layout(_) => "give the memref a strided layout",
            Reason::VaryingBuffer | Reason::TwoShapes => {
                "make one view of the buffer before the loops, and select with a subscript"
            }
            Reason::EscapingBuffer => "allocate the buffer before the loops",
            Reason::SemiAffine | Reason::NotAffine | Reason::AffineOnlyInside => {
                "loop over a range that is fixed before the nest, and test the rest with a condition"
            }
            Reason::TooDeep => "merge some of the loops, or move the outer ones to a caller",
            Reason::TooLarge => "simplify the expression",
            Reason::Late => "load the value before the first nest, if the two could be fused",
            Reason::UsedAfter => {
                "compute the value before the first nest or after the last, if they could be fused"
            }
        }
    }
}

impl fmt::Display for Refusal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "'{}' ", self.op.name())?;
        f.write_str(match self.reason {
            Reason::UnknownOperation => "has no polyhedral model",
            Reason::Call => "calls a function, whose effects are not modelled",
            Reason::OtherLoop => "is not a counted loop",
            Reason::LoopUnderCondition => "runs under a condition that is not affine",
            Reason::CarriesValues => "has results, which polyacc-raise has not put in memory",
            Reason::Type(ty) => return write!(f, "works on {ty}, which kernels do not support"),
            Reason::Layout(ty) => return write!(f, "accesses {ty}, whose layout is not strided"),
            Reason::VaryingBuffer => "accesses a buffer that is chosen inside the loops",
            Reason::EscapingBuffer => "makes a buffer that is used by more than loads and stores",
            Reason::SemiAffine => {
                "is not affine: it multiplies two variables, or divides by other than a positive constant"
            }
            Reason::NotAffine => {
                "has a bound or a size that is not affine in loop variables and parameters"
            }
            Reason::AffineOnlyInside => "has a subscript that is not affine in the outer loops",
            Reason::Late => "depends on a value that is loaded between two nests, which parts them",
            Reason::TwoShapes => "sees a buffer in another shape than the code before it does",
            Reason::CarriesBuffers => "hands buffers from one iteration to the next",
            Reason::TooDeep => return write!(f, "holds loops more than {MAX_DEPTH} deep"),
 Reason::TooLarge => "has an affine expression that is too large",
            Reason::UsedAfter => "gives a value that is used after the nests around it, which parts them",
        })
    }
}

//! Why an operation cannot be part of a SCoP.

use polyacc_dialects::prelude::*;
use std::fmt;

#[derive(Clone, Copy, Debug)]
pub(super) enum Reason<'c> {
    UnknownOperation,
    Call,
    OtherLoop,
    LoopUnderCondition,
    CarriesValues,
    Type(Type<'c>),
    Layout(Type<'c>),
    VaryingBuffer,
    EscapingBuffer,
    SemiAffine,
    NotAffine,
    TooLarge,
    UsedAfter,
    Late,
    AffineOnlyInside,
    TwoShapes,
    Assertion,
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
            Reason::Assertion => "checks a condition on data",
            Reason::TooLarge => "has an affine expression that is too large",
            Reason::UsedAfter => "gives a value that is used after the nests around it, which parts them",
        })
    }
}

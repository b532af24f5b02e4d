//! The reductions of `affine.parallel`.

use melior::ir::attribute::FloatAttribute;
use melior::ir::r#type::IntegerType;
use polyacc_dialects::prelude::*;

pub(super) struct Reduction<'c> {
    /// The operation that combines the total with a term.
    pub operation: &'static str,
    /// The total of no terms.
    pub identity: Attribute<'c>,
}

impl<'c> Reduction<'c> {
    /// The reduction of each result of an `affine.parallel`, if all are known.
    pub fn all_of(b: Builder<'c>, op: Op<'c>) -> Option<Vec<Self>> {
        let kinds = op.integers("reductions")?.into_iter().zip(op.results());
        kinds
            .map(|(kind, result)| Self::new(b, kind, result.ty()))
            .collect()
    }

    /// `kind` is an `arith::AtomicRMWKind`. The identities are those of upstream's lowering.
    fn new(b: Builder<'c>, kind: i64, ty: Type<'c>) -> Option<Self> {
        let float = |value| {
            ty.is_float()
                .then(|| FloatAttribute::new(b.context(), ty, value).into())
        };
        let is_signless = IntegerType::try_from(ty).is_ok_and(|ty| ty.is_signless());
        let int = |value| is_signless.then(|| b.int_attr(ty, value));
        let (operation, identity) = match kind {
            0 => ("arith.addf", float(0.0)),
            1 => ("arith.addi", int(0)),
            2 => ("arith.andi", int(-1)),
            4 => ("arith.maximumf", float(f64::NEG_INFINITY)),
            5 => ("arith.maxnumf", float(f64::NAN)),
            8 => ("arith.minimumf", float(f64::INFINITY)),
            9 => ("arith.minnumf", float(f64::NAN)),
            12 => ("arith.mulf", float(1.0)),
            13 => ("arith.muli", int(1)),
            14 => ("arith.ori", int(0)),
            15 => ("arith.xori", int(0)),
            // Integer minima and maxima verify only on types with a sign, which `arith` refuses.
            _ => return None,
        };
        Some(Self {
            operation,
            identity: identity?,
        })
    }
}

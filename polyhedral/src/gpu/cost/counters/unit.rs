//! The units of a multiprocessor that do arithmetic.

use polyacc_cost::{Formula, Rate};

use crate::mix::Mix;
use crate::scop::Precision;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Single,
    Double,
    DoubleMma,
    SingleMma,
    HalfMma,
    ByteMma,
    Wgmma,
}

impl Unit {
    pub fn of(mix: &Mix) -> Self {
        if mix.is_double {
            Self::Double
        } else {
            Self::Single
        }
    }

    pub fn of_mma(precision: Precision) -> Self {
        match precision {
            Precision::Double => Self::DoubleMma,
            Precision::Single => Self::SingleMma,
            Precision::Half | Precision::Brain => Self::HalfMma,
            Precision::Byte => Self::ByteMma,
        }
    }

    /// Its flops a second, over the whole card.
    pub fn rate(self) -> Formula {
        match self {
            Self::Single => Rate::SingleFlops.into(),
            Self::Double => Rate::DoubleFlops.into(),
            Self::DoubleMma => Rate::DoubleMmaFlops.into(),
            Self::HalfMma => Rate::HalfMmaFlops.into(),
            Self::Wgmma => Rate::WgmmaFlops.into(),
            // NVIDIA's data sheets give half the rate of f16 for TF32, and at least twice for i8.
            Self::SingleMma => Formula::from(Rate::HalfMmaFlops) * 0.5,
            Self::ByteMma => Formula::from(Rate::HalfMmaFlops) * 2,
        }
    }
}

//! What the compiler and the runtime share of the time model. It links neither LLVM nor isl.
//!
//! The compiler builds each time as a [`Formula`] in a SCoP's parameters and a machine's [`Rates`], and
//! [encodes](encode) it. The search, `explain` and the runtime then all [`evaluate`] the same words.

pub mod calibration;
mod cards;
mod figures;
mod formula;
mod rates;
pub mod staging;
mod words;

pub use cards::{CARDS, Specification};
pub use figures::{Bound, Figures, KernelFigures, saving};
pub use formula::Formula;
pub use rates::{Rate, Rates};
pub use words::{Evaluation, encode, evaluate};

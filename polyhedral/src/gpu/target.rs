//! What a SCoP is mapped for, and the device memory that the mapper adds to its arrays.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::copy_out::conditionally_written;
use super::tuning::{Strategy, Tuning};
use crate::code::Expr;
use crate::isl::{Budget, Result};
use crate::scop::{ArrayId, Scop};

/// What the mapper needs to know of a GPU. Equal cards get the same program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Card {
    /// The shared memory that a block may use.
    pub(super) shared_bytes: i64,
    /// Whether it has `cp.async`, `ldmatrix`, and tensor cores for f64, f16 and bf16.
    pub(super) is_ampere: bool,
    /// The rows of its fastest f64 `mma`.
    pub(super) double_mma_rows: i64,
}

impl Card {
    /// The card whose architecture is `sm_<number>`.
    pub fn of_arch(number: u32) -> Self {
        Self {
            // The least of any card that may be given this code: sm_86 and sm_120 have 99 KiB.
            shared_bytes: if number < 80 { 64 << 10 } else { 99 << 10 },
            is_ampere: number >= 80,
            double_mma_rows: if number < 90 { 8 } else { 16 },
        }
    }

    /// The same, for programs with no f64 product. More architectures are then alike.
    #[must_use]
    pub fn without_double_products(self) -> Self {
        Self {
            double_mma_rows: 8,
            ..self
        }
    }
}

/// A device array that the SCoP does not have.
#[derive(Clone)]
pub(super) struct Scratch {
    /// The SCoP's array that has the same type of elements.
    pub(super) like: ArrayId,
    /// They may mention the extents of `like`.
    pub(super) extents: Vec<Expr>,
    /// Whether it takes turns with `like`, so that one pitch must serve both.
    pub(super) is_twin: bool,
}

pub(super) struct Target<'a> {
    pub(super) scop: &'a Scop,
    pub(super) card: Card,
    pub(super) tuning: &'a Tuning,
    pub(super) budget: Budget,
    conditionally_written: BTreeSet<ArrayId>,
    /// They are numbered after the SCoP's arrays. Only those that a kernel addresses get memory.
    scratch: RefCell<Vec<Scratch>>,
}

impl<'a> Target<'a> {
    pub(super) fn new(
        scop: &'a Scop,
        mut card: Card,
        tuning: &'a Tuning,
        budget: Budget,
    ) -> Result<Self> {
        card.shared_bytes = card
            .shared_bytes
            .min(tuning.shared_bytes.unwrap_or(i64::MAX));
        let whole = budget.for_all_of(scop);
        Ok(Self {
            scop,
            card,
            tuning,
            budget,
            conditionally_written: whole.spend("writes", || conditionally_written(scop))?,
            scratch: RefCell::default(),
        })
    }

    /// Whether data decides which elements of one of the caller's arrays are written. A kernel must
    /// then not write back an element that it has only kept near: another thread may own it.
    pub(super) fn is_conditionally_written(&self, array: ArrayId) -> bool {
        self.conditionally_written.contains(&array)
    }

    pub(super) fn allows(&self, strategy: Strategy) -> bool {
        self.tuning.allows(strategy)
    }

    /// The shared memory of a kernel that hides latency by running many blocks at once.
    pub(super) fn modest_shared_bytes(&self) -> i64 {
        self.card.shared_bytes.min(48 << 10)
    }

    /// The threads of a block that would do well with `usual`, and could do with any number.
    pub(super) fn threads(&self, usual: i64) -> i64 {
        self.tuning.block_size.unwrap_or(usual)
    }

    pub(super) fn allocate(&self, scratch: Scratch) -> ArrayId {
        let mut all = self.scratch.borrow_mut();
        all.push(scratch);
        ArrayId(self.scop.arrays.len() + all.len() - 1)
    }

    pub(super) fn is_scratch(&self, array: ArrayId) -> bool {
        array.0 >= self.scop.arrays.len()
    }

    pub(super) fn scratch(&self, array: ArrayId) -> Option<Scratch> {
        let position = array.0.checked_sub(self.scop.arrays.len())?;
        Some(self.scratch.borrow()[position].clone())
    }

    /// The SCoP's array that has the same type of elements as `array`.
    pub(super) fn element_of(&self, array: ArrayId) -> ArrayId {
        self.scratch(array).map_or(array, |scratch| scratch.like)
    }
}

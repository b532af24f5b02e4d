//! An array reference as a function of time.

use super::flat::pin;
use crate::code::{Bindings, Expr, Var};
use crate::isl::{Map, Result, Set};
use crate::reduction::Operator;
use crate::scop::{AccessKind, ArrayId};

#[derive(Clone)]
pub struct Reference {
    pub kind: AccessKind,
    pub reduction: Option<Operator>,
    pub element: Element,
    /// `{ [t] -> Array[a] }`
    pub touches: Map,
}

impl Reference {
    /// `{ Array[a] }`: what it touches while `fixed` have the values of their parameters.
    pub fn elements(&self, fixed: &[u32]) -> Result<Set> {
        pin(&self.touches.domain()?, fixed)?.apply(&self.touches)
    }

    pub fn is_atomic(&self) -> bool {
        self.reduction.is_some() && self.element.is_indirect()
    }
}

/// An array element as a function of time. Equal elements are the same at every time, unless they
/// are indirect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Element {
    pub array: ArrayId,
    /// In [`Var::Time`].
    pub subscripts: Vec<Expr>,
}

impl Element {
    /// Whether it is what `other` was in the previous iteration along `dim`.
    pub fn follows(&self, other: &Self, dim: u32) -> bool {
        let is_a_step_behind = |(own, other): (&Expr, &Expr)| {
            (other.stride(Var::Time(dim)))
                .is_some_and(|stride| (other - own).as_constant() == Some(stride))
        };
        self.array == other.array
            && !self.is_indirect()
            && self
                .subscripts
                .iter()
                .zip(&other.subscripts)
                .all(is_a_step_behind)
    }

    /// Whether `subscript` may change along `dim`.
    fn changes(subscript: &Expr, dim: u32) -> bool {
        let changes = |var| matches!(var, Var::Indirect(_)) || var == Var::Time(dim);
        subscript.variables().into_iter().any(changes)
    }

    pub fn is_indirect(&self) -> bool {
        self.subscripts.iter().any(Expr::is_indirect)
    }

    /// Its subscripts at a time.
    pub fn at(&self, time: &Bindings) -> Vec<Expr> {
        self.subscripts.iter().map(|s| s.substitute(time)).collect()
    }

    /// Whether `dims` decide `subscript`.
    pub fn is_fixed(subscript: &Expr, dims: &[u32]) -> bool {
        subscript.variables().into_iter().all(|var| match var {
            Var::Time(dim) => dims.contains(&dim),
            other => !matches!(other, Var::Indirect(_)),
        })
    }

    pub fn is_fixed_by(&self, dims: &[u32]) -> bool {
        self.subscripts
            .iter()
            .all(|subscript| Self::is_fixed(subscript, dims))
    }

    pub fn depends_on(&self, dim: u32) -> bool {
        self.subscripts
            .iter()
            .any(|subscript| Self::changes(subscript, dim))
    }

    /// How far it moves in memory for a step along `dim`, if it stays within a row.
    pub fn stride(&self, dim: u32) -> Option<i64> {
        let Some((last, outer)) = self.subscripts.split_last() else {
            return Some(0);
        };
        let same_row = !outer.iter().any(|subscript| Self::changes(subscript, dim));
        let stride = last
            .stride(Var::Time(dim))
            .filter(|&stride| stride != 0 || !Self::changes(last, dim));
        stride.filter(|_| same_row)
    }

    /// The same, but only within runs of `length` steps that start at its multiples. So a merged loop
    /// has the stride of its fastest part.
    pub fn stride_in_runs(&self, dim: u32, length: i64) -> Option<i64> {
        if self.is_indirect() || !self.depends_on(dim) {
            return self.stride(dim);
        }
        let first = Expr::from(Var::Time(dim)) * length;
        let at = |offset: i64| self.at(&[(Var::Time(dim), first.clone() + offset)].into());
        let mut expected = at(0);
        let stride = (at(1).last()? - expected.last()?).as_constant()?;
        for offset in 1..length {
            let last = expected.last_mut()?;
            *last = last.clone() + stride;
            if at(offset) != expected {
                return None;
            }
        }
        Some(stride)
    }
}

/// The parallel dimensions, best first for neighbouring threads to run along. `elements` are the
/// accesses to global memory, each with the number of loops that repeat it.
pub fn by_coalescing(parallel: &[u32], elements: &[(&Element, usize)]) -> Vec<u32> {
    /// At this stride each thread has a sector to itself.
    const SCATTERED: u64 = 8;
    /// A guess at how often a loop repeats its body.
    const TRIPS: u64 = 16;
    let score = |dim: u32| {
        let (mut waste, mut contiguous) = (0, 0);
        for &(element, loops) in elements {
            let weight = TRIPS.pow(loops.min(8) as u32);
            let stride = element
                .stride_in_runs(dim, 2)
                .map_or(SCATTERED, |s| s.unsigned_abs().min(SCATTERED));
            waste += weight * stride.saturating_sub(1);
            contiguous += weight * u64::from(stride == 1);
        }
        (waste, std::cmp::Reverse((contiguous, dim)))
    };
    let mut dims = parallel.to_vec();
    dims.sort_by_key(|&dim| score(dim));
    dims
}

//! An array reference as a function of time.

use super::timeline::pin;
use crate::code::{Bindings, Expr, Var};
use crate::isl::{Map, Result, Set};
use crate::reduction::Operator;
use crate::scop::{AccessKind, ArrayId};

#[derive(Clone)]
pub(super) struct Reference {
    pub(super) kind: AccessKind,
    pub(super) reduction: Option<Operator>,
    pub(super) element: Element,
    /// `{ [t] -> Array[a] }`
    pub(super) touches: Map,
}

impl Reference {
    /// `{ Array[a] }`: what it touches while `fixed` have the values of their parameters.
    pub(super) fn elements(&self, fixed: &[u32]) -> Result<Set> {
        pin(&self.touches.domain()?, fixed)?.apply(&self.touches)
    }

    pub(super) fn is_atomic(&self) -> bool {
        self.reduction.is_some() && self.element.is_indirect()
    }
}

/// An array element as a function of time. Equal elements are the same at every time, unless they
/// are indirect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Element {
    pub(super) array: ArrayId,
    /// In [`Var::Time`].
    pub(super) subscripts: Vec<Expr>,
}

impl Element {
    /// Whether `subscript` may change along `dim`.
    fn changes(subscript: &Expr, dim: u32) -> bool {
        let changes = |var| matches!(var, Var::Indirect(_)) || var == Var::Time(dim);
        subscript.variables().into_iter().any(changes)
    }

    pub(super) fn is_indirect(&self) -> bool {
        self.subscripts.iter().any(Expr::is_indirect)
    }

    /// Its subscripts at a time.
    pub(super) fn at(&self, time: &Bindings) -> Vec<Expr> {
        self.subscripts.iter().map(|s| s.substitute(time)).collect()
    }

    /// Whether `dims` decide `subscript`.
    pub(super) fn is_fixed(subscript: &Expr, dims: &[u32]) -> bool {
        subscript.variables().into_iter().all(|var| match var {
            Var::Time(dim) => dims.contains(&dim),
            other => !matches!(other, Var::Indirect(_)),
        })
    }

    pub(super) fn is_fixed_by(&self, dims: &[u32]) -> bool {
        self.subscripts
            .iter()
            .all(|subscript| Self::is_fixed(subscript, dims))
    }

    pub(super) fn depends_on(&self, dim: u32) -> bool {
        self.subscripts
            .iter()
            .any(|subscript| Self::changes(subscript, dim))
    }

    /// How far it moves in memory for a step along `dim`, if it stays within a row.
    pub(super) fn stride(&self, dim: u32) -> Option<i64> {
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
    pub(super) fn stride_in_runs(&self, dim: u32, length: i64) -> Option<i64> {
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

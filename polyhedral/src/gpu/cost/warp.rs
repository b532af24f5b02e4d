//! What the first warp of a block requests of global memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::reference::Element;
use crate::code::{Expr, Var};
use crate::gpu::plan::{Cyclic, Forall};
use crate::gpu::target::{SECTOR_BYTES, WARP};

/// A row this long starts on a sector, and is far from its other end.
const ROW: i64 = 1 << 10;

/// The points whose accesses a warp merges into the same requests.
pub struct Warp(Vec<BTreeMap<u32, i64>>);

impl Warp {
    pub fn new(forall: &Forall, cyclic: Option<Cyclic>) -> Self {
        Self::of_points(forall, cyclic, forall.unroll.min(WARP as usize))
    }

    /// Where only so many points of a thread are `merged`.
    pub fn of_points(forall: &Forall, cyclic: Option<Cyclic>, merged: usize) -> Self {
        let (layout, mut times) = (&forall.layout, Vec::new());
        let points = layout.first_points(merged);
        for thread in 0..layout.threads().min(WARP) {
            let of = |expr: &Expr| expr.evaluate(|var| if var == Var::Thread { thread } else { 0 });
            for point in &points {
                let time = BTreeMap::from_iter(point.iter().filter_map(|(var, expr)| match var {
                    Var::Time(dim) => Some((*dim, of(expr)?)),
                    _ => None,
                }));
                let Some(Cyclic { dim, run, .. }) = cyclic else {
                    times.push(time);
                    continue;
                };
                let first = thread % layout.lanes * run;
                let term = |term| time.clone().into_iter().chain([(dim, term)]).collect();
                times.extend((first..first + run).map(term));
            }
        }
        Self(times)
    }

    /// How many of its points differ along `dims`, or at all.
    pub fn points(&self, dims: Option<&[u32]>) -> f64 {
        let counts = |dim: &u32| dims.is_none_or(|dims| dims.contains(dim));
        let own = |time: &BTreeMap<u32, i64>| {
            Vec::from_iter(
                time.iter()
                    .filter(|(dim, _)| counts(dim))
                    .map(|(_, &value)| value),
            )
        };
        BTreeSet::from_iter(self.0.iter().map(own)).len() as f64
    }

    /// The bytes of the sectors that it requests for `element`, and how many elements it wants of them.
    pub fn request(&self, element: &Element, element_bytes: i64) -> (f64, f64) {
        let (mut elements, mut sectors) = (BTreeSet::new(), BTreeSet::new());
        let last = element.subscripts.len().saturating_sub(1) as u32;
        for (number, time) in (0..).zip(&self.0) {
            let value = |var| match var {
                Var::Time(dim) => time.get(&dim).copied().unwrap_or(0),
                // Data picks rows for whole warps, but scatters within a row.
                Var::Indirect(dim) if dim == last => number * ROW,
                Var::Param(_) => ROW,
                _ => 0,
            };
            let subscripts = element
                .subscripts
                .iter()
                .map(|own| own.evaluate(value).unwrap_or(0));
            let mut position = Vec::from_iter(subscripts);
            elements.insert(position.clone());
            if let Some(column) = position.last_mut() {
                *column = column
                    .saturating_mul(element_bytes)
                    .div_euclid(SECTOR_BYTES);
            }
            sectors.insert(position);
        }
        (
            (sectors.len() as i64 * SECTOR_BYTES) as f64,
            elements.len() as f64,
        )
    }
}

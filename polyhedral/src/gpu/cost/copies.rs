//! The bytes and the time of the copies between host and device.

use polyacc_cost::staging::{CALL_COST, STAGING_BYTES};
use polyacc_cost::{Figures, Formula, Rate};

use super::{Values, holds, value};
use crate::code::{Code, Expr, Node, Var};
use crate::offload::{DeviceArray, StridedWindow};
use crate::scop::Scop;

/// The host's cycles for each box that it gathers, and for each element that it tests a mask for.
const BOX_CYCLES: f64 = 100.0;
const MASK_CYCLES: f64 = 3.0;

fn volume(sizes: &[Expr], values: Values) -> Formula {
    sizes
        .iter()
        .map(|size| value(size, values).max(0))
        .product()
}

fn copy(bytes: &Formula) -> Formula {
    bytes / Rate::LinkBandwidth + Rate::LinkLatency
}

/// A copy of each of these many `bytes` to the host, and of those that are written back again.
pub fn round_trip(arrays: impl IntoIterator<Item = (Formula, bool)>) -> Formula {
    let both_ways = |(bytes, is_written)| copy(&bytes) * (1 + i64::from(is_written));
    arrays.into_iter().map(both_ways).sum()
}

/// The figures of a call that only copies.
pub fn transfers(scop: &Scop, arrays: &[DeviceArray]) -> Figures<Formula> {
    let (mut figures, none) = (Figures::<Formula>::default(), &|_| Formula::default());
    for array in arrays {
        let element_bytes = f64::from(scop.arrays[array.like.0].element_bytes);
        if let Some(window) = &array.copy_in {
            let bytes = volume(&window.sizes, none) * element_bytes;
            figures.copies[0] += copy(&bytes);
            figures.bytes[0] += bytes;
        }
        if !array.copy_out.is_empty() {
            let [boxes, elements] = copied_out(&array.copy_out, none);
            let masked = &elements * i64::from(array.is_masked);
            let (wanted, whole) = (
                elements * element_bytes,
                volume(&array.touched.sizes, none) * element_bytes,
            );
            // Neighbouring boxes come in one copy, with what lies between them.
            let staged = (Formula::from(STAGING_BYTES as f64).per(&whole)).min(1);
            let gaps = ((whole - &wanted) * staged).min((&boxes - 1) * CALL_COST as f64);
            let bytes = wanted + gaps.max(0) + &masked;
            figures.copies[1] +=
                copy(&bytes) + (boxes * BOX_CYCLES + masked * MASK_CYCLES) / Rate::HostClock;
            figures.bytes[1] += bytes;
        }
    }
    figures
}

/// The boxes, and their elements. A loop counts as its middle iteration.
fn copied_out(code: &[Node<StridedWindow>], values: Values) -> [Formula; 2] {
    let Some((node, rest)) = code.split_first() else {
        return Default::default();
    };
    let given = |var: Var, own: Formula, code: &[Node<StridedWindow>]| {
        copied_out(code, &|other| {
            if other == var {
                own.clone()
            } else {
                values(other)
            }
        })
    };
    let own = match node {
        Node::Let(var, bound) => return given(*var, value(bound, values), rest),
        Node::For {
            var,
            first,
            last,
            step,
            body,
        } => {
            let (first, last) = (value(first, values), value(last, values));
            let trips = ((&last - &first).floor_div(*step) + 1).max(0);
            given(*var, (first + last) / 2, body).map(|each| each * &trips)
        }
        Node::If(condition, then, otherwise) => {
            let branch = |code: &Code<StridedWindow>| copied_out(code, values);
            let (holds, then, otherwise) =
                (holds(condition, values), branch(then), branch(otherwise));
            [0, 1].map(|figure| holds.select(&then[figure], &otherwise[figure]))
        }
        Node::Leaf(part) => [1.into(), volume(&part.window.sizes, values)],
    };
    let rest = copied_out(rest, values);
    [0, 1].map(|figure| &own[figure] + &rest[figure])
}

impl DeviceArray {
    /// The bytes that it takes on the device.
    pub(crate) fn bytes(&self, scop: &Scop) -> Formula {
        volume(&self.extents, &|_| Formula::default())
            * f64::from(scop.arrays[self.like.0].element_bytes)
    }
}

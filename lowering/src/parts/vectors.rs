//! The operations of `vector` that work lane by lane.

use super::memory::subscripts;
use super::{Splitter, count, part_type};
use crate::operations::{is_arithmetic, is_scalar};
use crate::views::Element;
use polyacc_dialects::affine::{Expr, Map};
use polyacc_dialects::ir::{element_type, shape};
use polyacc_dialects::prelude::*;

impl<'c> Splitter<'c> {
    /// The parts of the results of `op`, if it is such an operation.
    pub(super) fn vector_operation(&self, op: Op<'c>) -> Option<Vec<Value<'c>>> {
        let (b, operands) = (Builder::before(self.context, op), op.operands());
        let mut values = operands.iter().copied().chain(op.results());
        values
            .all(|value| !value.ty().is_vector() || self.has_parts(value))
            .then_some(())?;
        let lanes = |position: usize| self.all_parts(op, &[operands[position]]);
        let lane = || match op.integers("static_position")?[..] {
            [lane] => usize::try_from(lane).ok(),
            _ => None,
        };
        match op.name() {
            "vector.load" | "affine.vector_load" | "vector.transfer_read" => self.row(op, None),
            "vector.store" | "affine.vector_store" | "vector.transfer_write" => {
                self.row(op, Some(operands[0]))
            }
            "vector.extract" => Some(vec![*self.known_parts(op, operands[0])?.get(lane()?)?]),
            "vector.to_elements" => Some(lanes(0)),
            "vector.insert" => {
                let (lane, mut all) = (lane()?, lanes(1));
                *all.get_mut(lane)? = operands[0];
                Some(all)
            }
            "vector.shuffle" => {
                let all = [lanes(0), lanes(1)].concat();
                let picked = op.integers("mask")?.into_iter();
                picked
                    .map(|lane| all.get(usize::try_from(lane).ok()?).copied())
                    .collect()
            }
            "vector.step" => Some(
                (0..count(op.result(0).ty())?)
                    .map(|lane| b.const_index(lane as i64))
                    .collect(),
            ),
            // Upstream lets LLVM choose whether to fuse it, and the host's code does not.
            "vector.fma" => {
                let [left, right, addends] = [0, 1, 2].map(lanes);
                Some(
                    (0..left.len())
                        .map(|at| b.addf(b.mulf(left[at], right[at]), addends[at]))
                        .collect(),
                )
            }
            "vector.reduction" => reduce(b, op, lanes(0)).map(|total| vec![total]),
            _ if is_arithmetic(op) && !operands.is_empty() => self.elementwise(op),
            _ => None,
        }
    }

    /// Loads or stores neighbours in the last dimension. A transfer skips those that are past its end.
    fn row(&self, op: Op<'c>, stored: Option<Value<'c>>) -> Option<Vec<Value<'c>>> {
        let (b, operands) = (
            Builder::before(self.context, op),
            op.operands().split_off(stored.iter().len()),
        );
        let (memref, ty) = (operands[0], stored.unwrap_or_else(|| op.result(0)).ty());
        let last = shape(memref.ty())?.len().checked_sub(1)?;
        element_type(memref.ty()).filter(|&own| memref.ty().is_mem_ref() && is_scalar(own))?;
        let mut is_masked = false;
        if let Some(map) = op.attr("permutation_map") {
            let has_mask = !op.operand_segments().last()?.is_empty();
            (Map::read(map)?.results == [Expr::Input(last)] && !has_mask).then_some(())?;
            is_masked = op.array_attr("in_bounds")?[0].to_string() != "true";
        }
        let first = subscripts(
            b,
            &Element {
                memref,
                subscripts: op
                    .attr("map")
                    .and_then(Map::read)
                    .map_or_else(|| (0..=last).map(Expr::Input).collect(), |map| map.results),
                operands: operands[1..].to_vec(),
            },
        );
        let (stored, mut loaded) = (stored.map(|value| self.all_parts(op, &[value])), Vec::new());
        for lane in 0..count(ty)? {
            let mut at = first.clone();
            at[last] = b.addi(at[last], b.const_index(lane as i64));
            let is_inside =
                is_masked.then(|| b.cmpi(Compare::Slt, at[last], b.memref_dim(memref, last)));
            match (&stored, is_inside) {
                (Some(lanes), None) => b.memref_store(lanes[lane], memref, &at),
                (Some(lanes), Some(test)) => {
                    b.if_then(test, |b| b.memref_store(lanes[lane], memref, &at))
                }
                (None, None) => loaded.push(b.memref_load(memref, &at)),
                (None, Some(test)) => loaded.extend(b.if_else(
                    test,
                    &[part_type(b, ty)],
                    |b| vec![b.memref_load(memref, &at)],
                    |_| vec![operands[last + 2]],
                )),
            }
        }
        Some(loaded)
    }
}

/// In the order of the lanes, as upstream lowers it.
fn reduce<'c>(b: Builder<'c>, op: Op<'c>, lanes: Vec<Value<'c>>) -> Option<Value<'c>> {
    let (kind, ty) = (op.attr("kind")?.to_string(), lanes[0].ty());
    let kind = kind.strip_prefix("#vector.kind<")?.strip_suffix('>')?;
    let suffix = match kind {
        "add" | "mul" if ty.is_float() => "f",
        "add" | "mul" | "and" | "or" | "xor" => "i",
        _ => "",
    };
    let zero = (kind == "add" && ty.is_float()).then(|| b.const_float(ty, 0.0));
    let terms = op
        .operands()
        .get(1)
        .copied()
        .or(zero)
        .into_iter()
        .chain(lanes);
    terms.reduce(|total, term| b.binary(&format!("arith.{kind}{suffix}"), total, term))
}

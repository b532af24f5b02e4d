//! One view of the counted loops of `affine` and `scf`, a dimension at a time.

use crate::views::{Number, numbers};
use polyacc_dialects::affine::{Expr, Map};
use polyacc_dialects::prelude::*;

/// The unit attribute of a sequential loop that was made from a parallel one.
pub(crate) const PARALLEL: &str = "polyacc.parallel";
/// That of a loop whose variable may step past the largest value of its type, and then goes on from the least.
pub(crate) const MAY_WRAP: &str = "polyacc.may_wrap";

/// The results of `map` on `operands`. A lower bound is their maximum, an upper one their minimum.
pub(crate) struct Bound<'c> {
    pub map: Map,
    pub operands: Vec<Value<'c>>,
}

impl<'c> From<Number<'c>> for Bound<'c> {
    fn from(number: Number<'c>) -> Self {
        let mut operands = Vec::new();
        let results = vec![number.to_expr(&mut operands)];
        let map = Map {
            dims: operands.len(),
            symbols: 0,
            results,
        };
        Self { map, operands }
    }
}

impl Bound<'_> {
    pub fn as_constant(&self) -> Option<i64> {
        match self.map.results[..] {
            [Expr::Constant(value)] => Some(value),
            [Expr::Input(position)] => self.operands[position].as_constant(),
            _ => None,
        }
    }
}

/// `variable` goes from `lower` to below `upper`, by a positive `step`.
pub(crate) struct Loop<'c> {
    pub variable: Value<'c>,
    pub lower: Bound<'c>,
    pub upper: Bound<'c>,
    pub step: Number<'c>,
    /// Whether the bounds are compared without a sign.
    pub is_unsigned: bool,
    /// Whether the source says that its iterations are independent.
    pub is_parallel: bool,
    pub may_wrap: bool,
}

pub(crate) fn is_counted_loop(op: Op) -> bool {
    matches!(
        op.name(),
        "affine.for" | "affine.parallel" | "scf.for" | "scf.parallel" | "scf.forall"
    )
}

/// Whether `op` repeats its regions.
pub(crate) fn is_loop(op: Op) -> bool {
    is_counted_loop(op) || op.is("scf.while") || op.dialect() == "linalg" && !op.blocks().is_empty()
}

/// Whether `op` is a loop or holds one.
pub(crate) fn holds_loop(op: Op) -> bool {
    op.walk().into_iter().any(is_loop)
}

/// The loops that `op` stands for, outermost first; `None` if it is no well-formed counted loop.
pub(crate) fn counted_loops(op: Op<'_>) -> Option<Vec<Loop<'_>>> {
    let [lower, upper] = match op.name() {
        "affine.for" => affine_for_bounds(op)?,
        "affine.parallel" => affine_parallel_bounds(op)?,
        _ => [0, 1].map(|part| Vec::from_iter(scf_part(op, part).into_iter().map(Bound::from))),
    };
    let steps = match op.name() {
        "affine.for" => vec![Number::Constant(op.integer("step")?)],
        "affine.parallel" => numbers(op, "steps", &[])?,
        _ => scf_part(op, 2),
    };
    let is_positive = |step: &Number| !matches!(step, Number::Constant(..=0));
    let is_bounded = |bound: &Bound| !bound.map.results.is_empty();
    if !is_counted_loop(op)
        || !steps.iter().all(is_positive)
        || !lower.iter().chain(&upper).all(is_bounded)
    {
        return None;
    }
    let parts = op.body().arguments().into_iter().zip(steps);
    let loops = parts.zip(lower.into_iter().zip(upper));
    Some(Vec::from_iter(loops.map(
        |((variable, step), (lower, upper))| Loop {
            variable,
            lower,
            upper,
            step,
            is_unsigned: op.has_attr("unsignedCmp"),
            is_parallel: !op.name().ends_with(".for") || op.has_attr(PARALLEL),
            may_wrap: op.has_attr(MAY_WRAP),
        },
    )))
}

/// The first values of what an `affine.for`, `scf.for` or `scf.parallel` carries.
pub(crate) fn initial_values(op: Op<'_>) -> Vec<Value<'_>> {
    let mut operands = op.operands();
    operands.split_off(operands.len() - op.results().len())
}

/// The lower bounds (0), upper bounds (1) or steps (2) of an `scf` loop.
fn scf_part(op: Op<'_>, part: usize) -> Vec<Number<'_>> {
    let values = op.operand_segments().into_iter().nth(part);
    let values = values.unwrap_or_default();
    let constants = ["staticLowerBound", "staticUpperBound", "staticStep"][part];
    numbers(op, constants, &values)
        .unwrap_or_else(|| values.into_iter().map(Number::from).collect())
}

fn affine_for_bounds(op: Op<'_>) -> Option<[Vec<Bound<'_>>; 2]> {
    let mut segments = op.operand_segments().into_iter();
    let mut bound = |name| {
        let (map, operands) = (Map::read(op.attr(name)?)?, segments.next()?);
        Some(vec![Bound { map, operands }])
    };
    Some([bound("lowerBoundMap")?, bound("upperBoundMap")?])
}

fn affine_parallel_bounds(op: Op<'_>) -> Option<[Vec<Bound<'_>>; 2]> {
    let mut operands = op.operands().into_iter();
    let mut bounds = |map, groups| {
        let Map {
            dims,
            symbols,
            results,
        } = Map::read(op.attr(map)?)?;
        let operands: Vec<_> = operands.by_ref().take(dims + symbols).collect();
        let mut results = results.into_iter();
        let bounds = op.integers(groups)?.into_iter().map(|count| {
            let results = results.by_ref().take(count as usize).collect();
            Bound {
                map: Map {
                    dims,
                    symbols,
                    results,
                },
                operands: operands.clone(),
            }
        });
        Some(bounds.collect::<Vec<_>>())
    };
    Some([
        bounds("lowerBoundsMap", "lowerBoundsGroups")?,
        bounds("upperBoundsMap", "upperBoundsGroups")?,
    ])
}

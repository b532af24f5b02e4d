//! One view of `affine.for` and of each dimension of `affine.parallel`.

use polyacc_dialects::affine::Map;
use polyacc_dialects::prelude::*;

/// The results of `map` on `operands`. A lower bound is their maximum, an upper one their minimum.
pub(crate) struct Bound<'c> {
    pub map: Map,
    pub operands: Vec<Value<'c>>,
}

/// `variable` goes from `lower` to below `upper`, by a positive `step`.
pub(crate) struct AffineLoop<'c> {
    pub variable: Value<'c>,
    pub lower: Bound<'c>,
    pub upper: Bound<'c>,
    pub step: i64,
}

/// The loops that `op` stands for, outermost first; `None` if it is no well-formed affine loop.
pub(crate) fn affine_loops(op: Op<'_>) -> Option<Vec<AffineLoop<'_>>> {
    let loops = match op.name() {
        "affine.for" => vec![sequential(op)?],
        "affine.parallel" => parallel(op)?,
        _ => return None,
    };
    loops.iter().all(|each| each.step > 0).then_some(loops)
}

fn sequential(op: Op<'_>) -> Option<AffineLoop<'_>> {
    let mut segments = op.operand_segments().into_iter();
    let mut bound = |name| {
        let (map, operands) = (Map::read(op.attr(name)?)?, segments.next()?);
        Some(Bound { map, operands })
    };
    Some(AffineLoop {
        variable: op.body().argument(0),
        lower: bound("lowerBoundMap")?,
        upper: bound("upperBoundMap")?,
        step: op.integer("step")?,
    })
}

fn parallel(op: Op<'_>) -> Option<Vec<AffineLoop<'_>>> {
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
    let lower = bounds("lowerBoundsMap", "lowerBoundsGroups")?;
    let upper = bounds("upperBoundsMap", "upperBoundsGroups")?;
    let parts = op.body().arguments().into_iter().zip(op.integers("steps")?);
    let loops = parts.zip(lower.into_iter().zip(upper));
    Some(Vec::from_iter(loops.map(
        |((variable, step), (lower, upper))| AffineLoop {
            variable,
            lower,
            upper,
            step,
        },
    )))
}

//! Subscripts such as `512 * i + j` are affine as they stand, but hide which elements are neighbours.
//! They become several too, where constant bounds show that no column leaves its row.
//!
//! With `j < n`, that is assumed of a vector that is written, and checked when the code runs: rows that
//! might overlap would make every loop sequential, and take isl minutes to analyse.

use super::view::LIMIT;
use super::{Axis, Plan, Reshape, estimates};

use crate::import::expr::{Affine, Atom};
use crate::import::polynomial::{Polynomial, Stride};
use crate::import::source::{Home, Source, Subscript};
use crate::operations::is_private;
use crate::views;
use polyacc_dialects::ir::shape;
use std::collections::BTreeSet;

/// Shorter rows, such as the fields of a record, are best left side by side.
const MIN_ROW: i64 = 16;

/// A subscript, and the segment that it is used in.
type Use = (Affine, usize);

/// A view for each vector that has such rows.
pub(super) fn plans(source: &Source) -> Vec<(usize, Plan)> {
    let arrays = 0..source.arrays.len();
    (arrays.filter_map(|array| Some((array, plan(source, array)?)))).collect()
}

fn plan(source: &Source, array: usize) -> Option<Plan> {
    let vector = &source.arrays[array];
    // A view's death is not known, so the values of a local buffer would be copied out.
    if vector.rank != 1
        || !matches!(vector.home, Home::Host)
        || is_private(views::root(vector.value))
    {
        return None;
    }
    let (mut subscripts, mut rows) = (Vec::new(), Vec::new());
    for (position, access) in source.accesses.iter().enumerate() {
        if access.array == array {
            rows.push((access.subscripts[0].as_affine()?.clone(), access.segment));
            subscripts.push((position, Vec::new()));
        }
    }
    let axis = |scale, ends| Axis {
        stride: Stride::new(),
        scale,
        ends,
        is_guarded: false,
    };
    let (mut axes, mut scale, mut is_assumed) = (Vec::new(), 1i64, false);
    while let Some((length, parts)) = shortest_rows(source, &rows, !vector.writers.is_empty()) {
        is_assumed |= parts.iter().any(Parts::is_open);
        let ends = parts.iter().map(|part| part.ends.clone());
        axes.insert(0, axis(scale, ends.collect()));
        scale = scale.checked_mul(length)?;
        for (part, ((row, _), (_, own))) in
            parts.into_iter().zip(rows.iter_mut().zip(&mut subscripts))
        {
            own.insert(0, part.column);
            *row = part.row;
        }
    }
    // The view holds whole rows alone, and its strides have a limit.
    let length = shape(vector.value.ty())?.first().copied().flatten();
    let is_ragged = length.is_some_and(|length| length % scale != 0);
    if axes.is_empty() || scale >= LIMIT || is_ragged && !is_assumed {
        return None;
    }
    axes.insert(0, axis(scale, Vec::new()));
    for ((row, _), (_, own)) in rows.into_iter().zip(&mut subscripts) {
        own.insert(0, row);
    }
    let reshape = Reshape {
        offset: Polynomial::default(),
        axes,
        max_length: i64::MAX,
    };
    Some(Plan {
        reshape,
        subscripts,
    })
}

/// The least length of a row that suits all `uses`, and their parts.
fn shortest_rows(source: &Source, uses: &[Use], may_assume: bool) -> Option<(i64, Vec<Parts>)> {
    let terms = uses.iter().flat_map(|(subscript, _)| subscript.terms());
    let lengths = terms.filter(|(atom, _)| !atom.is_invariant());
    let lengths = BTreeSet::from_iter(lengths.map(|(_, coefficient)| coefficient.saturating_abs()));
    lengths.range(MIN_ROW..).find_map(|&length| {
        let parts = uses.iter().map(|each| Parts::of(source, each, length));
        let parts = parts.collect::<Option<Vec<_>>>()?;
        let matrices = Vec::from_iter(parts.iter().filter(|part| part.is_matrix));
        // A loop with some other bound may well run over the whole vector.
        let stays_in_a_row = |part: &Parts| {
            !part.is_open() || may_assume && matrices.iter().any(|each| part.ends_near(each))
        };
        (!matrices.is_empty() && parts.iter().all(stays_in_a_row)).then_some((length, parts))
    })
}

struct Parts {
    row: Affine,
    column: Affine,
    /// Values that the column does not exceed: one constant, or else what the parameters give.
    ends: Vec<Affine>,
    /// Whether loops move along both, and are not just the halves of one that was tiled.
    is_matrix: bool,
}

impl Parts {
    /// Whether the parameters decide if the column stays in its row.
    fn is_open(&self) -> bool {
        self.ends[0].as_constant().is_none()
    }

    /// Whether its column and that of `other` have ends that differ by a constant.
    fn ends_near(&self, other: &Self) -> bool {
        let gaps = |end| other.ends.iter().filter_map(move |own| own.minus(end));
        (self.ends.iter().flat_map(gaps)).any(|gap| gap.as_constant().is_some())
    }

    /// `None` if the column is likely to leave a row of `length`.
    fn of(source: &Source, (subscript, segment): &Use, length: i64) -> Option<Self> {
        let rows = subscript.part(|atom| subscript.coefficient(atom) % length == 0);
        let rest = subscript.minus(&rows)?;
        let constraints = &source.segments[*segment].constraints;
        let tightest = |ends: &[Affine]| ends.iter().filter_map(Affine::as_constant).min();
        let least = tightest(&estimates(&rest.times(-1)?, constraints))?.checked_neg()?;
        let column = rest.offset(least.rem_euclid(length).checked_sub(least)?)?;
        let row = subscript.minus(&column)?.exact_quotient(length)?;
        let ends = estimates(&column, constraints);
        let last_column = tightest(&ends);
        let mut ends = last_column.map_or(ends, |last| vec![last.into()]);
        ends.retain(|end| end.constant() < length && end.terms().all(|(_, step)| step < length));
        if ends.is_empty() {
            return None;
        }

        let accesses = source
            .accesses
            .iter()
            .filter(|each| each.segment == *segment);
        let neighbours = Vec::from_iter(
            accesses
                .flat_map(|each| &each.subscripts)
                .filter_map(Subscript::as_affine),
        );
        let count_as_one = |high: &Atom, low: &Atom| {
            let pair = |each: &Affine| [high, low].map(|atom| i128::from(each.coefficient(atom)));
            let [own_high, own_low] = pair(subscript);
            (neighbours.iter().map(|each| pair(each)))
                .all(|[high, low]| high * own_low == low * own_high)
        };
        let is_tile = least % length == 0
            && last_column == Some(length - 1)
            && (row.terms())
                .any(|(high, _)| column.terms().any(|(low, _)| count_as_one(high, low)));
        Some(Self {
            is_matrix: !row.is_invariant() && !column.is_invariant() && !is_tile,
            row,
            column,
            ends,
        })
    }
}

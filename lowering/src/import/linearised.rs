//! Subscripts such as `i * ld + j` become several, of a view that has the same run-time strides.
//!
//! The view lies inside the buffer by construction. When the code runs, `polyacc.touch` checks that
//! the accesses stay inside the view and, if one writes, that no two of its elements are the same.

mod constant_rows;
mod view;

use super::condition::Condition;
use super::expr::{Affine, Atom};
use super::params::Params;
use super::polynomial::{Polynomial, Stride, quotient};
use super::refusal::{Reason, Refusal};
use super::scope::{Samples, Scope, Sign, Unchecked};
use super::source::{Array, Home, Source, Subscript};
use num_integer::gcd;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How many candidates the end of a dimension may have.
const MAX_ESTIMATES: usize = 8;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Linearised {
    value: Polynomial,
    /// The longest buffer in which narrow arithmetic surely gives `value`.
    max_length: i64,
}

impl Linearised {
    /// `None` if it cannot be told that the arithmetic does not wrap, or if a column would be
    /// negative. `unchecked` are parts of `value`.
    pub fn new(scope: &mut Scope, value: Polynomial, unchecked: &[Unchecked]) -> Option<Self> {
        // The subscript is inside the buffer, so a part that differs little from it is small too.
        let mut max_length = i64::MAX;
        for part in unchecked {
            let half: i64 = 1 << (part.width.min(48) - 1);
            let rest = scope
                .params
                .flatten(&value.clone().plus(-1, &part.value)?)?;
            if rest == 0.into() {
                max_length = max_length.min(half);
            } else if part.sign == Sign::Signed {
                let reason = format!("i{} index arithmetic might wrap", part.width);
                scope.forbid(Condition::Less(rest.clone(), (-half / 2).into()), &reason);
                scope.forbid(Condition::Less((half / 2).into(), rest), &reason);
                max_length = max_length.min(half / 2);
            } else {
                return None;
            }
        }
        let alone = Use {
            value: value.clone(),
            constraints: &scope.constraints,
            samples: &scope.samples,
        };
        if value.strides().next().is_some() {
            let (_, split) = split(&[alone], &scope.params)?;
            let is_negative =
                |each: &Affine| scope.is_likely(&Condition::Less(each.clone(), 0.into()));
            if split[0].iter().any(is_negative) {
                return None;
            }
        }
        Some(Self { value, max_length })
    }
}

/// How a vector is seen with more dimensions.
pub(super) struct Reshape {
    offset: Polynomial,
    /// Outermost first.
    axes: Vec<Axis>,
    max_length: i64,
}

struct Axis {
    stride: Stride,
    /// What multiplies the stride.
    scale: i64,
    /// For each access, values that its subscript does not exceed.
    ends: Vec<Vec<Affine>>,
    /// Whether the estimates may have missed a condition that keeps the subscripts in their row.
    is_guarded: bool,
}

/// An access to a vector.
struct Use<'a> {
    value: Polynomial,
    constraints: &'a [Condition],
    samples: &'a Samples,
}

/// A view and the subscripts in it, for positions in [`Source::accesses`].
struct Plan {
    reshape: Reshape,
    subscripts: Vec<(usize, Vec<Affine>)>,
}

/// Whether [`resolve`] would succeed.
pub(super) fn check<'c>(source: &Source<'c>, params: &Params<'c>) -> Result<(), Refusal<'c>> {
    plans(source, params).map(drop)
}

/// Replaces each linearised subscript by affine ones.
pub(super) fn resolve<'c>(source: &mut Source<'c>) -> Result<(), Refusal<'c>> {
    for (array, plan) in plans(source, &source.params)? {
        reshape(source, array, plan);
    }
    for access in &mut source.accesses {
        if let [Subscript::Linearised(only)] = &access.subscripts[..] {
            let flat = source.params.flatten(&only.value);
            access.subscripts[0] = Subscript::Affine(flat.ok_or(Reason::TooLarge.at(access.op))?);
        }
    }
    for (array, plan) in constant_rows::plans(source) {
        reshape(source, array, plan);
    }
    Ok(())
}

fn reshape(source: &mut Source, array: usize, plan: Plan) {
    for (position, subscripts) in plan.subscripts {
        let access = &mut source.accesses[position];
        access.array = source.arrays.len();
        access.subscripts = subscripts.into_iter().map(Subscript::Affine).collect();
    }
    let Array { value, element, .. } = source.arrays[array];
    source.arrays.push(Array {
        value,
        rank: plan.reshape.axes.len(),
        element,
        home: Home::Reshaped(plan.reshape),
        writers: Vec::new(),
    });
}

/// One view for a vector that is written; else one for each set of strides.
fn plans<'c>(source: &Source<'c>, params: &Params<'c>) -> Result<Vec<(usize, Plan)>, Refusal<'c>> {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (position, access) in source.accesses.iter().enumerate() {
        let strides = match &access.subscripts[..] {
            [Subscript::Linearised(only)] if source.arrays[access.array].writers.is_empty() => {
                Vec::from_iter(only.value.strides())
            }
            _ => Vec::new(),
        };
        groups
            .entry((access.array, strides))
            .or_default()
            .push(position);
    }
    let mut plans = Vec::new();
    for ((array, _), positions) in groups {
        let accesses = || positions.iter().map(|&position| &source.accesses[position]);
        let has_strides = accesses().any(|access| match &access.subscripts[..] {
            [Subscript::Linearised(only)] => only.value.strides().next().is_some(),
            _ => false,
        });
        if let Some(last) = accesses().next_back().filter(|_| has_strides) {
            let plan = plan(source, params, &positions).ok_or(Reason::TwoShapes.at(last.op))?;
            plans.push((array, plan));
        }
    }
    Ok(plans)
}

fn plan(source: &Source, params: &Params, positions: &[usize]) -> Option<Plan> {
    let (mut uses, mut max_length) = (Vec::new(), i64::MAX);
    for &position in positions {
        let access = &source.accesses[position];
        let value = match &access.subscripts[0] {
            Subscript::Affine(affine) => affine.clone().into(),
            Subscript::Linearised(linearised) => {
                max_length = max_length.min(linearised.max_length);
                linearised.value.clone()
            }
            Subscript::Data { .. } => return None,
        };
        let segment = &source.segments[access.segment];
        uses.push(Use {
            value,
            constraints: &segment.constraints,
            samples: &segment.samples,
        });
    }
    let (mut reshape, subscripts) = split(&uses, params)?;
    reshape.max_length = max_length;
    Some(Plan {
        reshape,
        subscripts: positions.iter().copied().zip(subscripts).collect(),
    })
}

/// A view, and the subscripts in it that reach the same element as each of `uses`.
fn split(uses: &[Use], params: &Params) -> Option<(Reshape, Vec<Vec<Affine>>)> {
    let strides = BTreeSet::from_iter(uses.iter().flat_map(|each| each.value.strides()));
    let mut strides = Vec::from_iter(strides.into_iter().cloned());
    let outermost_loop = |stride: &Stride| {
        let terms = uses.iter().filter_map(|each| each.value.terms.get(stride));
        terms.flat_map(Affine::depths).min()
    };
    strides.sort_by_key(|stride| (Reverse(stride.len()), outermost_loop(stride)));
    strides.push(Stride::new());

    // A parameter that no bound or stride has says where the array starts.
    let constraints = uses.iter().flat_map(|each| each.constraints);
    let mut sizes = Vec::from_iter(constraints.flat_map(Condition::variables));
    sizes.extend(strides.iter().flatten().flat_map(Affine::variables));
    let start = |column: &Affine| {
        column.part(|atom| atom.is_invariant() && !sizes.contains(&atom.variables()[0]))
    };

    let (mut offsets, mut subscripts) = (Vec::new(), Vec::new());
    for each in uses {
        let (mut own, offset) = distribute(&each.value, &strides)?;
        let guess = |expr: &Affine| params.guess(&expr.minus(&start(expr))?, &each.samples[1]);
        carry_rows(&mut own, &strides, &guess)?;
        subscripts.push(own);
        offsets.push(offset);
    }
    let mut offset = offsets
        .pop()
        .filter(|last| offsets.iter().all(|e| e == last))?;
    let column = strides.len() - 1;
    let common = start(&subscripts[0][column]);
    if subscripts.iter().all(|own| start(&own[column]) == common)
        && params.guess(&common, &[]) > Some(0)
    {
        for own in &mut subscripts {
            own[column] = own[column].minus(&common)?;
        }
        offset = offset.plus(1, &common.into())?;
    }
    if subscripts.iter().all(|own| own[column] == 0.into()) {
        strides.pop();
        subscripts.iter_mut().for_each(|own| own.truncate(column));
    }

    let mut axes = Vec::new();
    for (dimension, stride) in strides.into_iter().enumerate() {
        // The rows of `(i * n + j) * 3 + c` are `3 * n` long.
        let contents = subscripts.iter().map(|own| own[dimension].content());
        let scale = if dimension == column {
            1
        } else {
            contents.fold(0, gcd).max(1)
        };
        let mut ends = Vec::new();
        for (own, each) in subscripts.iter_mut().zip(uses) {
            own[dimension] = own[dimension].exact_quotient(scale)?;
            if dimension > 0 {
                let candidates = estimates(&own[dimension], each.constraints);
                ends.push(Some(candidates).filter(|all| !all.is_empty())?);
            }
        }
        let mut constraints = uses.iter().flat_map(|each| each.constraints);
        let is_guarded = constraints.any(|each| matches!(each, Condition::Any(_)));
        axes.push(Axis {
            stride,
            scale,
            ends,
            is_guarded,
        });
    }
    let reshape = Reshape {
        offset,
        axes,
        max_length: i64::MAX,
    };
    stay_in_a_row(uses, &reshape).then_some((reshape, subscripts))
}

/// What `value` has of each stride, and the invariant rest.
fn distribute(value: &Polynomial, strides: &[Stride]) -> Option<(Vec<Affine>, Polynomial)> {
    let (mut subscripts, mut offset) = (
        vec![Affine::default(); strides.len()],
        Polynomial::default(),
    );
    for (own, term) in &value.terms {
        let share = |stride| match &quotient(own, stride)?[..] {
            [] => Some(term.clone()),
            [factor] => factor.times(term.as_constant()?),
            _ => None,
        };
        let mut shares = strides.iter().map(share).zip(&mut subscripts);
        match shares.find_map(|(share, subscript)| Some((share?, subscript))) {
            Some((share, subscript)) => *subscript = share.plus(1, subscript)?,
            None => offset = offset.plus_term(own.clone(), term)?,
        }
    }
    Some((subscripts, offset))
}

/// Takes whole rows out of each subscript, so that `[i, j + n]` becomes `[i + 1, j]`, but
/// `[i, n - 1 - j]` stays.
fn carry_rows(
    subscripts: &mut [Affine],
    strides: &[Stride],
    guess: &impl Fn(&Affine) -> Option<i64>,
) -> Option<()> {
    for inner in (1..strides.len()).rev() {
        let factors = quotient(&strides[inner - 1], &strides[inner]);
        let Some([length]) = factors.as_deref() else {
            continue;
        };
        let (atom, coefficient) = length.terms().next()?;
        let mut rows = subscripts[inner].coefficient(atom) / coefficient;
        if rows != 0 && guess(&subscripts[inner].clone().plus(-rows, length)?)? < 0 {
            rows -= 1;
        }
        subscripts[inner] = subscripts[inner].clone().plus(-rows, length)?;
        subscripts[inner - 1] = subscripts[inner - 1].offset(rows)?;
    }
    Some(())
}

/// Whether the accesses that have no stride seem to walk along a row, not over the whole vector.
fn stay_in_a_row(uses: &[Use], reshape: &Reshape) -> bool {
    let Some(columns) = reshape.axes.last().filter(|axis| axis.stride.is_empty()) else {
        return true;
    };
    let (flat, strided): (Vec<_>, Vec<_>) = (uses.iter().zip(&columns.ends))
        .partition(|(each, _)| each.value.strides().next().is_none());
    let lengths = reshape.axes.iter().flat_map(|axis| &axis.stride);
    let known = lengths.chain(strided.into_iter().flat_map(|(_, ends)| ends));
    let known = Vec::from_iter(known.flat_map(Affine::variables));
    let is_known = |end: &Affine| end.variables().iter().all(|atom| known.contains(atom));
    flat.into_iter().all(|(_, ends)| ends.iter().any(is_known))
}

/// Invariant values that `expr` does not exceed under `constraints`.
fn estimates(expr: &Affine, constraints: &[Condition]) -> Vec<Affine> {
    let varying = expr.terms().filter(|(atom, _)| !atom.is_invariant());
    let innermost = varying.max_by_key(|&(atom, _)| match atom {
        Atom::Iterator(depth) => *depth,
        _ => usize::MAX,
    });
    let Some((atom, coefficient)) = innermost else {
        return vec![expr.clone()];
    };
    // Bounds on `sign * atom`.
    let sign = coefficient.signum();
    let bounds: Vec<Affine> = match atom {
        Atom::Mod(_, divisor) => vec![((divisor - 1) * sign.max(0)).into()],
        Atom::Floor(dividend, divisor) | Atom::Ceil(dividend, divisor) => {
            let is_rounded_up = matches!(atom, Atom::Ceil(..)) == (sign > 0);
            let dividend = dividend.times(sign);
            let dividend =
                dividend.and_then(|e| e.offset((divisor - 1) * i64::from(is_rounded_up)));
            let ends = dividend.iter().flat_map(|e| estimates(e, constraints));
            ends.map(|end| end.floor(*divisor)).collect()
        }
        Atom::Param(_) => Vec::new(),
        Atom::Iterator(depth) => {
            let bound = |slack: Affine| {
                let weight = -sign * slack.coefficient(atom);
                let rest = slack.plus(weight * sign, &atom.clone().into())?;
                let is_outer = rest.depths().all(|other| other < *depth);
                (weight > 0 && is_outer).then(|| rest.floor(weight))
            };
            let slacks = constraints.iter().flat_map(|each| match each {
                Condition::Equal(left, right) => vec![left.minus(right), right.minus(left)],
                _ => vec![each.slack()],
            });
            slacks.flatten().filter_map(bound).collect()
        }
    };
    let rest = expr.clone().plus(-coefficient, &atom.clone().into());
    let replaced = bounds
        .iter()
        .filter_map(|bound| rest.clone()?.plus(coefficient.abs(), bound));
    let ends = replaced.flat_map(|each| estimates(&each, constraints));
    ends.take(MAX_ESTIMATES).collect()
}

//! The integers that stay fixed while a SCoP runs, and the host code that computes them.

use super::condition::Condition;
use super::expr::{Affine, Atom};
use super::polynomial::{Polynomial, Stride};
use crate::operations::{is_affine_arithmetic, width};
use crate::views;
use polyacc_dialects::prelude::*;

/// What stands for any parameter in a guess at how an expression behaves. No guess decides whether
/// a model is right, only which of two right models is made.
const TYPICAL_SIZE: i64 = 64;

#[derive(Clone)]
pub(super) enum Param<'c> {
    /// An integer from above, with its sign; an `i1` is 0 or 1.
    Value(Value<'c>),
    /// The same, with no sign.
    Unsigned(Value<'c>),
    /// The size of a dimension of a buffer from above.
    Dimension(Value<'c>, usize),
    Product(Stride),
    /// A quotient or a remainder of other parameters.
    Division(Atom),
    /// How many steps cover a span.
    Trips {
        span: Affine,
        step: Affine,
    },
}

/// Whatever has been met. A SCoP declares only those that its model names.
#[derive(Default)]
pub(super) struct Params<'c>(Vec<Param<'c>>);

impl<'c> Params<'c> {
    pub fn add(&mut self, param: Param<'c>) -> Affine {
        let is_same = |known: &Param<'c>| match (known, &param) {
            (Param::Value(one), Param::Value(other))
            | (Param::Unsigned(one), Param::Unsigned(other)) => are_equal(*one, *other),
            (Param::Dimension(one, at), Param::Dimension(other, same)) => {
                at == same && are_equal(*one, *other)
            }
            (Param::Product(one), Param::Product(other)) => one == other,
            _ => false,
        };
        let number = self.0.iter().position(is_same).unwrap_or(self.0.len());
        if number == self.0.len() {
            self.0.push(param);
        }
        Atom::Param(number).into()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn forget_after(&mut self, count: usize) {
        self.0.truncate(count);
    }

    /// As an affine expression, with a parameter for each product of sizes. `None` if a size
    /// multiplies an iterator.
    pub fn flatten(&mut self, polynomial: &Polynomial) -> Option<Affine> {
        if polynomial.strides().next().is_some() {
            return None;
        }
        let mut sum = Affine::default();
        for (stride, term) in &polynomial.terms {
            sum = match term.as_constant() {
                _ if stride.is_empty() => sum.plus(1, term)?,
                Some(factor) => sum.plus(factor, &self.product(stride.clone()))?,
                None => sum.plus(
                    1,
                    &self.product([&stride[..], std::slice::from_ref(term)].concat()),
                )?,
            };
        }
        Some(sum)
    }

    /// What `expr` is the product of, if it is one.
    pub fn factors(&self, expr: &Affine) -> Option<Stride> {
        let (atom @ &Atom::Param(number), _) = expr.terms().next()? else {
            return None;
        };
        match &self.0[number] {
            Param::Product(factors) if *expr == atom.clone().into() => Some(factors.clone()),
            _ => None,
        }
    }

    pub fn product(&mut self, mut factors: Stride) -> Affine {
        factors.sort();
        match &factors[..] {
            [only] => only.clone(),
            _ => self.add(Param::Product(factors)),
        }
    }

    /// What the types of the parameters in `condition` say of them.
    pub fn ranges(&self, condition: &Condition) -> Vec<Condition> {
        let range = |atom: &Atom| {
            let &Atom::Param(number) = atom else {
                return None;
            };
            let (Param::Value(value) | Param::Unsigned(value)) = self.0[number] else {
                return None;
            };
            let half = 1 << (width(value.ty()).filter(|width| (2..=32).contains(width))? - 1);
            let least = if matches!(self.0[number], Param::Unsigned(_)) {
                0
            } else {
                -half
            };
            Some([
                Condition::AtMost(least.into(), atom.clone().into()),
                Condition::Less(atom.clone().into(), (least + 2 * half).into()),
            ])
        };
        let ranges = condition.variables().into_iter().filter_map(range);
        ranges.flatten().collect()
    }

    /// The value of an expression at a point, for typical parameters.
    pub fn guess(&self, expr: &Affine, point: &[i64]) -> Option<i64> {
        let value = expr.substitute(&|atom| {
            let value = match *atom {
                Atom::Iterator(depth) => *point.get(depth)?,
                Atom::Param(number) => match &self.0[number] {
                    Param::Product(factors) => (factors.iter()).try_fold(1i64, |all, factor| {
                        all.checked_mul(self.guess(factor, &[])?)
                    })?,
                    _ => TYPICAL_SIZE,
                },
                _ => return None,
            };
            Some(value.into())
        });
        value?.as_constant()
    }
}

/// Computes parameters, and expressions of them, as `index` values.
pub(super) struct Evaluator<'a, 'c> {
    /// Where the parameters are computed.
    above: Builder<'c>,
    params: &'a Params<'c>,
    values: Vec<Option<Value<'c>>>,
}

impl<'a, 'c> Evaluator<'a, 'c> {
    pub fn new(above: Builder<'c>, params: &'a Params<'c>) -> Self {
        Self {
            above,
            params,
            values: vec![None; params.0.len()],
        }
    }

    pub fn above(&self) -> Builder<'c> {
        self.above
    }

    pub fn param(&mut self, number: usize) -> Value<'c> {
        if let Some(known) = self.values[number] {
            return known;
        }
        let (b, index) = (self.above, self.above.index_type());
        let value = match &self.params.0[number] {
            &Param::Value(flag) if width(flag.ty()) == Some(1) => {
                b.op("arith.index_castui").operands(&[flag]).value(index)
            }
            &Param::Unsigned(value) => b.op("arith.index_castui").operands(&[value]).value(index),
            &Param::Value(value) => b.int_cast(value, index),
            &Param::Dimension(memref, dimension) => b.memref_dim(memref, dimension),
            Param::Product(factors) => self.product(b, factors),
            Param::Division(atom) => self.affine(b, &atom.clone().into(), &[]),
            Param::Trips { span, step } => {
                let step = b.maxsi(self.affine(b, step, &[]), b.const_index(1));
                b.ceildivsi(self.affine(b, span, &[]), step)
            }
        };
        *self.values[number].insert(value)
    }

    pub fn affine(&mut self, b: Builder<'c>, expr: &Affine, iterators: &[Value<'c>]) -> Value<'c> {
        let mut parts = Vec::new();
        for (atom, coefficient) in expr.terms() {
            let mut divide = |divide: fn(_, _, _) -> Value<'c>, dividend, divisor| {
                let (dividend, divisor) =
                    (self.affine(b, dividend, iterators), b.const_index(divisor));
                (dividend, divide(b, dividend, divisor), divisor)
            };
            let value = match atom {
                Atom::Floor(e, d) => divide(Builder::floordivsi, e, *d).1,
                Atom::Ceil(e, d) => divide(Builder::ceildivsi, e, *d).1,
                Atom::Mod(e, d) => {
                    let (dividend, quotient, divisor) = divide(Builder::floordivsi, e, *d);
                    b.subi(dividend, b.muli(quotient, divisor))
                }
                Atom::Iterator(depth) => iterators[*depth],
                Atom::Param(number) => self.param(*number),
            };
            parts.push(match coefficient {
                1 => value,
                _ => b.muli(value, b.const_index(coefficient)),
            });
        }
        parts.extend((expr.constant() != 0).then(|| b.const_index(expr.constant())));
        sum(b, parts)
    }

    pub fn product(&mut self, b: Builder<'c>, factors: &[Affine]) -> Value<'c> {
        let factors = factors.iter().map(|factor| self.affine(b, factor, &[]));
        let product = factors.reduce(|all, factor| b.muli(all, factor));
        product.unwrap_or_else(|| b.const_index(1))
    }

    pub fn polynomial(
        &mut self,
        b: Builder<'c>,
        polynomial: &Polynomial,
        iterators: &[Value<'c>],
    ) -> Value<'c> {
        let terms = polynomial.terms.iter().map(|(stride, term)| {
            let term = self.affine(b, term, iterators);
            match stride.is_empty() {
                true => term,
                false => b.muli(term, self.product(b, stride)),
            }
        });
        sum(b, terms.collect())
    }
}

fn sum<'c>(b: Builder<'c>, parts: Vec<Value<'c>>) -> Value<'c> {
    let sum = parts.into_iter().reduce(|sum, part| b.addi(sum, part));
    sum.unwrap_or_else(|| b.const_index(0))
}

/// The attributes that, with its name and operands, say what an operation of [`are_equal`] gives.
const DEFINING_ATTRIBUTES: &[&str] = &[
    "map",
    "name",
    "permutation",
    "predicate",
    "reassociation",
    "static_offsets",
    "static_output_shape",
    "static_sizes",
    "static_strides",
    "value",
];

/// Whether two integers or views are sure to be the same, as front ends repeat them at each use.
pub(crate) fn are_equal<'c>(one: Value<'c>, other: Value<'c>) -> bool {
    const MAX_DEPTH: usize = 6;
    are_equal_within(one, other, MAX_DEPTH)
}

fn are_equal_within<'c>(one: Value<'c>, other: Value<'c>, depth: usize) -> bool {
    let (Some(first), Some(second)) = (one.defining_op(), other.defining_op()) else {
        return one == other;
    };
    let is_known = |op: Op| {
        let mut values = op.operands().into_iter().chain(op.results());
        views::is_view(op)
            || is_affine_arithmetic(op)
            || matches!(op.name(), "memref.dim" | "memref.get_global")
            || op.dialect() == "arith" && values.all(|value| width(value.ty()).is_some())
    };
    let mut operands = first.operands().into_iter().zip(second.operands());
    one == other
        || depth > 0
            && first.name() == second.name()
            && one.ty() == other.ty()
            && first.results().len() == 1
            && first.operands().len() == second.operands().len()
            && is_known(first)
            && (DEFINING_ATTRIBUTES.iter()).all(|name| first.attr(name) == second.attr(name))
            && operands.all(|(one, other)| are_equal_within(one, other, depth - 1))
}

//! One loop over `n * m` whose body takes its variable apart, by `x / m` and `x % m`, is two loops.

use super::condition::Condition::{All, AtMost, Less};
use super::expr::Affine;
use super::integers::cast_sign;
use super::polynomial::{Polynomial, Stride, quotient};
use super::refusal::Reason;
use super::scope::{Result, Scope};
use crate::operations::as_memory_op;
use polyacc_dialects::affine::{Expr, Map, Operator};
use polyacc_dialects::prelude::*;
use std::cmp::Reverse;

/// What an operation does to two natural numbers, if it divides them.
pub(super) fn division(name: &str) -> Option<Operator> {
    match name {
        "arith.divsi" | "arith.divui" | "arith.floordivsi" => Some(Operator::FloorDiv),
        "arith.remsi" | "arith.remui" => Some(Operator::Mod),
        _ => None,
    }
}

/// What a cast, a division or the map of `op` computes, and from which values.
fn expressions(op: Op<'_>) -> (Vec<Expr>, Vec<Value<'_>>) {
    let of_operands = |how| Expr::Binary(how, Expr::Input(0).into(), Expr::Input(1).into());
    match op.attr("map").and_then(Map::read) {
        Some(map) if op.dialect() == "affine" => match as_memory_op(op) {
            Some(access) => (map.results, access.element.operands),
            None if op.is("affine.apply") => (map.results, op.operands()),
            None => Default::default(),
        },
        _ if cast_sign(op.name()).is_some() => (vec![Expr::Input(0)], op.operands()),
        _ => (
            Vec::from_iter(division(op.name()).map(of_operands)),
            op.operands(),
        ),
    }
}

impl<'c> Scope<'c> {
    /// The strides of the digits that the body takes from `variable`, which counts up to `end`.
    /// The greatest is first, and is `end` itself; the last is 1.
    pub fn digit_strides(&mut self, variable: Value<'c>, end: &Affine) -> Option<Vec<Stride>> {
        let mut strides = vec![self.params.factors(end)?, Stride::new()];
        // The body has not been read, so what seems to be a new parameter may be none.
        let known = self.params.count();
        let mut pending = vec![(variable, Stride::new())];
        while let Some((value, unit)) = pending.pop() {
            for user in value.users() {
                let (expressions, operands) = expressions(user);
                for expr in expressions {
                    let part = (value, &unit);
                    let result = self.unit_of(&expr, &operands, part, &mut strides);
                    let is_arithmetic = user.dialect() == "arith" || user.is("affine.apply");
                    pending.extend(
                        result
                            .filter(|_| is_arithmetic)
                            .map(|unit| (user.result(0), unit)),
                    );
                }
            }
        }
        self.params.forget_after(known);
        strides.sort_by_key(|stride| (Reverse(stride.len()), stride.clone()));
        strides.dedup();
        let is_chain = strides.is_sorted_by(|outer, inner| quotient(outer, inner).is_some());
        let fits =
            is_chain && strides.len() > 2 && Some(&strides[0]) == self.params.factors(end).as_ref();
        fits.then_some(strides)
    }

    /// If `expr` gives digits of `part`, what one of its units is worth. Adds where it cuts to
    /// `strides`.
    fn unit_of(
        &mut self,
        expr: &Expr,
        operands: &[Value<'c>],
        part: (Value<'c>, &Stride),
        strides: &mut Vec<Stride>,
    ) -> Option<Stride> {
        let (operator, left, right) = match expr {
            Expr::Constant(_) => return None,
            Expr::Input(at) => return (operands[*at] == part.0).then(|| part.1.clone()),
            Expr::Binary(operator, left, right) => (operator, left, right),
        };
        self.unit_of(right, operands, part, strides);
        let unit = self.unit_of(left, operands, part, strides)?;
        if !matches!(operator, Operator::FloorDiv | Operator::Mod) {
            return None;
        }
        let divisor = self.peek(|scope| {
            let divisor = scope.expr(right, operands)?;
            scope.factors(&divisor)
        });
        let mut stride = [&unit[..], &divisor?].concat();
        stride.sort();
        strides.push(stride.clone());
        Some(if *operator == Operator::Mod {
            unit
        } else {
            stride
        })
    }

    /// Adds an iterator for each digit, and returns the number that they spell.
    pub fn enter_digits(&mut self, strides: &[Stride], end: &Affine) -> Result<'c, Polynomial> {
        let extents = strides.windows(2).map(|pair| quotient(&pair[0], &pair[1]));
        let extents = Option::<Vec<_>>::from_iter(extents).ok_or(Reason::SemiAffine)?;
        let extents = Vec::from_iter(extents.into_iter().map(|each| self.params.product(each)));
        for extent in &extents[1..] {
            self.forbid(Less(extent.clone(), 0.into()), "a size is negative");
        }
        let mut number = Polynomial::default();
        for (extent, stride) in extents.into_iter().zip(&strides[1..]) {
            let sum = number.plus_term(stride.clone(), &Affine::iterator(self.depth()));
            number = sum.ok_or(Reason::TooLarge)?;
            self.add_iterator(&[0.into()], &[extent], 1)?;
        }
        self.naturals.push((number.clone(), end.clone()));
        Ok(number)
    }

    /// The quotient or the remainder of such a number, or of a part of it, by a run-time size.
    pub fn digits(
        &mut self,
        operator: Operator,
        number: Polynomial,
        divisor: &Polynomial,
    ) -> Result<'c, Polynomial> {
        let divisor = self.factors(divisor)?;
        let end = self.end_of(&number).ok_or(Reason::SemiAffine)?.clone();
        let (mut high, mut low) = (Polynomial::default(), Polynomial::default());
        for (stride, digit) in number.terms {
            match quotient(&stride, &divisor) {
                Some(rest) => high.terms.insert(rest, digit),
                None => low.terms.insert(stride, digit),
            };
        }
        // The low digits are a remainder if each stays below the next.
        let mut digits = Vec::from_iter(&low.terms);
        digits.sort_by_key(|(stride, _)| Reverse(stride.len()));
        let mut outer = &divisor;
        for (stride, digit) in digits {
            let extent = quotient(outer, stride).filter(|factors| !factors.is_empty());
            let extent = self.params.product(extent.ok_or(Reason::SemiAffine)?);
            let in_range = All(vec![
                AtMost(0.into(), digit.clone()),
                Less(digit.clone(), extent),
            ]);
            if !in_range.follows_from(&self.constraints) {
                return Err(Reason::SemiAffine);
            }
            outer = stride;
        }
        let part = match operator {
            Operator::FloorDiv => high,
            Operator::Mod => low,
            _ => return Err(Reason::SemiAffine),
        };
        self.naturals.push((part.clone(), end));
        Ok(part)
    }

    /// The factors of a run-time size.
    fn factors(&mut self, size: &Polynomial) -> Result<'c, Stride> {
        let size = self.flatten(size)?;
        let is_size = size.is_invariant() && size.as_constant().is_none();
        let factors = self.params.factors(&size).unwrap_or_else(|| vec![size]);
        is_size.then_some(factors).ok_or(Reason::SemiAffine)
    }
}

//! One loop over `n * m` whose body takes its variable apart, by `x / m` and `x % m`, is two loops.

use super::condition::Condition::{All, AtMost, Less};
use super::expr::Affine;
use super::integers::cast_sign;
use super::polynomial::{Polynomial, Stride, quotient};
use super::refusal::Reason;
use super::scope::{Result, Scope, Sign};
use polyacc_dialects::prelude::*;
use std::cmp::Reverse;

/// Whether an operation gives the quotient or the remainder of two natural numbers.
pub(super) fn gives_quotient(name: &str) -> Option<bool> {
    match name {
        "arith.divsi" | "arith.divui" | "arith.floordivsi" => Some(true),
        "arith.remsi" | "arith.remui" => Some(false),
        _ => None,
    }
}

impl<'c> Scope<'c> {
    /// The strides of the digits that the body takes from `variable`, which counts up to `end`.
    /// The greatest is first, and is `end` itself; the last is 1.
    pub fn digit_strides(&mut self, variable: Value<'c>, end: &Affine) -> Option<Vec<Stride>> {
        let mut strides = vec![self.params.factors(end)?, Stride::new()];
        let mut pending = vec![(variable, Stride::new())];
        while let Some((value, unit)) = pending.pop() {
            for user in value.users() {
                if cast_sign(user.name()).is_some() {
                    pending.push((user.result(0), unit.clone()));
                } else if let Some(is_quotient) = gives_quotient(user.name())
                    && user.operand(0) == value
                {
                    let divisor = self.peek(|scope| scope.divisor(user.operand(1)));
                    let mut stride = [&unit[..], &divisor?].concat();
                    stride.sort();
                    let unit = if is_quotient { &stride } else { &unit };
                    pending.push((user.result(0), unit.clone()));
                    strides.push(stride);
                }
            }
        }
        strides.sort_by_key(|stride| (Reverse(stride.len()), stride.clone()));
        strides.dedup();
        let is_chain = strides.is_sorted_by(|outer, inner| quotient(outer, inner).is_some());
        let fits =
            is_chain && strides.len() > 2 && Some(&strides[0]) == self.params.factors(end).as_ref();
        fits.then_some(strides)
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
    pub fn digits(&mut self, op: Op<'c>, is_quotient: bool) -> Result<'c, Polynomial> {
        let number = self.exact(op.operand(0), Sign::Natural)?;
        let divisor = self.divisor(op.operand(1))?;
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
        let part = if is_quotient { high } else { low };
        self.naturals.push((part.clone(), end));
        Ok(part)
    }

    /// The factors of a run-time size.
    fn divisor(&mut self, value: Value<'c>) -> Result<'c, Stride> {
        let size = self.exact(value, Sign::Signed)?;
        let size = self.flatten(&size)?;
        let is_size = size.is_invariant() && size.as_constant().is_none();
        let factors = self.params.factors(&size).unwrap_or_else(|| vec![size]);
        is_size.then_some(factors).ok_or(Reason::SemiAffine)
    }
}

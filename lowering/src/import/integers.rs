//! Reads integer values as expressions of iterators and parameters.
//!
//! A value of `w` bits and its expression are equal modulo 2^w. Sums, products and truncations keep
//! that for free. An extension, a division or a comparison needs them to be equal outright, which
//! is then assumed.

use super::coalesced::division;
use super::condition::Condition;
use super::expr::{Affine, Atom};
use super::params::Param;
use super::polynomial::Polynomial;
use super::refusal::Reason;
use super::scope::{MAX_NODES, Result, Scope, Sign};
use crate::operations::width;
use crate::views::{self, Number, Size};
use polyacc_dialects::affine::{Expr, Map, Operator};
use polyacc_dialects::prelude::*;

/// How many operations from above the SCoP an expression looks through.
const MAX_LEVELS_ABOVE: usize = 6;

impl<'c> Scope<'c> {
    pub fn expr(&mut self, expr: &Expr, operands: &[Value<'c>]) -> Result<'c, Polynomial> {
        let (operator, left, right) = match expr {
            Expr::Constant(value) => return constant(*value),
            Expr::Input(position) => return self.value(operands[*position]),
            Expr::Binary(operator, left, right) => {
                let left = self.expr(left, operands)?;
                (operator, left, self.expr(right, operands)?)
            }
        };
        self.apply(*operator, left, right)
    }

    pub fn value(&mut self, value: Value<'c>) -> Result<'c, Polynomial> {
        if let Some((_, known)) = self.variables.iter().find(|(own, _)| *own == value) {
            return Ok(known.clone());
        }
        if self.inner.contains(&value) {
            self.nodes_left = self.nodes_left.checked_sub(1).ok_or(Reason::TooLarge)?;
            return match self.forwarded.get(&value) {
                Some(&stored) => self.value(stored),
                None => self.result_of(value.defining_op().ok_or(Reason::NotAffine)?),
            };
        }
        if width(value.ty()).is_none_or(|width| !(2..=64).contains(&width)) {
            return Err(Reason::NotAffine);
        }
        if self.unsigned.contains(&value) {
            return Ok(self.params.add(Param::Unsigned(value)).into());
        }
        if let Some(value) = value.as_constant() {
            return constant(value);
        }
        // Seeing that a bound is `n - 1` relates it to the other uses of `n`.
        let is_shallow = self.levels_above < MAX_LEVELS_ABOVE && self.nodes_left > MAX_NODES / 2;
        self.nodes_left -= usize::from(is_shallow);
        let definition = value.defining_op().filter(|&op| is_shallow && relates(op));
        self.levels_above += 1;
        let known = definition.and_then(|op| self.attempt(|scope| scope.result_of(op)).ok());
        self.levels_above -= 1;
        Ok(known.unwrap_or_else(|| self.params.add(Param::Value(value)).into()))
    }

    /// The integer that the bits of `value` stand for.
    pub fn exact(&mut self, value: Value<'c>, sign: Sign) -> Result<'c, Polynomial> {
        let read = self.value(value)?;
        self.assume_fit(&read, bits(value)?, sign)?;
        Ok(read)
    }

    pub fn flatten(&mut self, polynomial: &Polynomial) -> Result<'c, Affine> {
        self.params.flatten(polynomial).ok_or(Reason::SemiAffine)
    }

    pub fn number(&mut self, number: Number<'c>) -> Result<'c, Polynomial> {
        match number {
            Number::Constant(value) => constant(value),
            Number::Value(value) => self.value(value),
        }
    }

    pub fn size(&mut self, size: Size<'c>) -> Result<'c, Polynomial> {
        match size {
            Size::Given(number) => self.number(number),
            Size::Asked(memref, _) if self.inner.contains(&memref) => Err(Reason::NotAffine),
            Size::Asked(memref, at) => Ok(self.params.add(Param::Dimension(memref, at)).into()),
        }
    }

    fn result_of(&mut self, op: Op<'c>) -> Result<'c, Polynomial> {
        let operands = op.operands();
        let [result] = op.results()[..] else {
            return Err(Reason::NotAffine);
        };
        let own_bits = bits(result)?;
        match (op.name(), &operands[..]) {
            ("affine.apply", _) => {
                let map = op.attr("map").and_then(Map::read);
                self.expr(&map.ok_or(Reason::NotAffine)?.results[0], &operands)
            }
            ("memref.dim", _) => self.size(views::queried_size(op).ok_or(Reason::NotAffine)?),
            (name, &[operand]) => match cast_sign(name).ok_or(Reason::NotAffine)? {
                sign if bits(operand)? < own_bits => self.exact(operand, sign),
                _ => self.value(operand),
            },
            ("arith.addi", &[left, right]) => self.sum(left, 1, right),
            ("arith.subi", &[left, right]) => self.sum(left, -1, right),
            ("arith.muli", &[left, right]) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                self.apply(Operator::Mul, left, right)
            }
            (name, &[left, right]) if op.dialect() == "arith" => {
                let commutes = matches!(name, "arith.andi" | "arith.ori" | "arith.xori");
                let (left, right) = match left.as_constant() {
                    Some(_) if commutes => (right, left),
                    _ => (left, right),
                };
                let right = self.exact(right, Sign::Signed)?;
                if let Some(right) = right.as_constant() {
                    return self.with_constant(name, left, right);
                }
                let operator = division(name).ok_or(Reason::SemiAffine)?;
                let left = self.exact(left, Sign::Natural)?;
                self.digits(operator, left, &right)
            }
            _ => Err(Reason::NotAffine),
        }
    }

    fn sum(&mut self, left: Value<'c>, factor: i64, right: Value<'c>) -> Result<'c, Polynomial> {
        let sum = self.value(left)?.plus(factor, &self.value(right)?);
        sum.ok_or(Reason::TooLarge)
    }

    /// A division, a shift or a bitwise operation of `left` and a constant.
    fn with_constant(&mut self, name: &str, left: Value<'c>, right: i64) -> Result<'c, Polynomial> {
        let is_power = |value: i64| u64::try_from(value).is_ok_and(u64::is_power_of_two);
        let power = || match (0..i64::from(bits(left)?).min(62)).contains(&right) {
            true => Ok(1 << right),
            false => Err(Reason::NotAffine),
        };
        let (operator, sign, right) = match name {
            "arith.shli" => (Operator::Mul, None, power()?),
            "arith.shrsi" => (Operator::FloorDiv, Some(Sign::Signed), power()?),
            "arith.shrui" => (Operator::FloorDiv, Some(Sign::Unsigned), power()?),
            "arith.floordivsi" => (Operator::FloorDiv, Some(Sign::Signed), right),
            "arith.ceildivsi" => (Operator::CeilDiv, Some(Sign::Signed), right),
            "arith.divsi" => (Operator::FloorDiv, Some(Sign::Natural), right),
            "arith.remsi" => (Operator::Mod, Some(Sign::Natural), right),
            "arith.divui" => (Operator::FloorDiv, Some(Sign::Unsigned), right),
            "arith.ceildivui" => (Operator::CeilDiv, Some(Sign::Unsigned), right),
            "arith.remui" if is_power(right) => (Operator::Mod, None, right),
            "arith.remui" => (Operator::Mod, Some(Sign::Unsigned), right),
            "arith.andi" if is_power(right.wrapping_add(1)) => (Operator::Mod, None, right + 1),
            "arith.andi" if is_power(right.wrapping_neg()) => {
                let (left, unit) = (self.value(left)?, constant(-right)?);
                let units = self.apply(Operator::FloorDiv, left, unit.clone())?;
                return self.apply(Operator::Mul, units, unit);
            }
            "arith.xori" if right == -1 => {
                return (constant(-1)?.plus(-1, &self.value(left)?)).ok_or(Reason::TooLarge);
            }
            // Optimisers write `2 * i + 1` so.
            "arith.ori" | "arith.xori" if right >= 0 => {
                let left = self.value(left)?;
                let unit = (right.unsigned_abs() + 1).next_power_of_two().cast_signed();
                let is_clear = |term: &Affine| {
                    let low_bits = Atom::Mod(term.clone(), unit).into();
                    Condition::Equal(low_bits, 0.into()).follows_from(&self.constraints)
                };
                let adds = left.terms.values().all(is_clear);
                let sum = self.apply(Operator::Add, left, constant(right)?);
                return if adds { sum } else { Err(Reason::NotAffine) };
            }
            _ => return Err(Reason::NotAffine),
        };
        let left = match sign {
            Some(sign) => self.exact(left, sign)?,
            None => self.value(left)?,
        };
        self.apply(operator, left, constant(right)?)
    }

    fn apply(
        &mut self,
        operator: Operator,
        left: Polynomial,
        right: Polynomial,
    ) -> Result<'c, Polynomial> {
        let divide: fn(Affine, i64) -> Affine = match operator {
            Operator::Add => return left.plus(1, &right).ok_or(Reason::TooLarge),
            Operator::Mul => {
                let is_scaling = left.as_constant().or(right.as_constant()).is_some();
                // A stride such as `n * m + 4` is one size.
                let mut factor = |each: Polynomial| match each.terms.len() {
                    2.. if each.is_invariant() && !is_scaling => {
                        self.flatten(&each).map(Into::into)
                    }
                    _ => Ok(each),
                };
                let (left, right) = (factor(left)?, factor(right)?);
                return left.times(&right).ok_or(match is_scaling {
                    true => Reason::TooLarge,
                    false => Reason::SemiAffine,
                });
            }
            _ if right.as_constant().is_none() => return self.digits(operator, left, &right),
            Operator::FloorDiv => Affine::floor,
            Operator::CeilDiv => |dividend, divisor| Atom::Ceil(dividend, divisor).into(),
            Operator::Mod => |dividend, divisor| Atom::Mod(dividend, divisor).into(),
        };
        let divisor = right.as_constant().filter(|&divisor| divisor > 0);
        let divisor = divisor.ok_or(Reason::SemiAffine)?;
        Ok(divide(self.flatten(&left)?, divisor).into())
    }
}

fn constant<'c>(value: i64) -> Result<'c, Polynomial> {
    let checked = Affine::default().offset(value);
    checked.map(Polynomial::from).ok_or(Reason::TooLarge)
}

pub(super) fn bits(value: Value<'_>) -> Result<'_, u32> {
    let width = width(value.ty()).filter(|width| (2..=64).contains(width));
    width.ok_or(Reason::NotAffine)
}

/// How a cast between integers reads its operand, if it extends that.
pub(super) fn cast_sign(name: &str) -> Option<Sign> {
    match name {
        "arith.index_cast" | "arith.extsi" | "arith.trunci" => Some(Sign::Signed),
        "arith.index_castui" | "arith.extui" => Some(Sign::Unsigned),
        _ => None,
    }
}

/// Whether the operands of an operation from above are likely sizes if its result is one. Those of
/// a mask are not, and a narrow unsigned integer often has its top bit set.
fn relates(op: Op) -> bool {
    match op.name() {
        "arith.andi" | "arith.ori" | "arith.xori" | "arith.remui" | "arith.shrui" => false,
        name if cast_sign(name) == Some(Sign::Unsigned) => width(op.operand(0).ty()) >= Some(32),
        _ => true,
    }
}

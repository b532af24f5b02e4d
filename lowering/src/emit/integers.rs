//! Expressions and conditions of generated code, as `arith` operations.

use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::{Atom, Cond, Expr, Var};
use std::collections::HashMap;

/// A place in the IR, with the values that are available there. A nested region gets its own copy.
#[derive(Clone)]
pub(crate) struct Scope<'c> {
    pub builder: Builder<'c>,
    /// The type of every integer.
    pub ty: Type<'c>,
    /// `nsw`, where the run condition has already ruled out overflow.
    no_wrap: Option<Attribute<'c>>,
    known: HashMap<Expr, Value<'c>>,
}

impl<'c> Scope<'c> {
    /// For the host, which also computes with parameters that fail the run condition.
    pub fn wrapping(builder: Builder<'c>) -> Self {
        Self {
            builder,
            ty: builder.int_type(64),
            no_wrap: None,
            known: HashMap::new(),
        }
    }

    pub fn exact(builder: Builder<'c>, ty: Type<'c>) -> Self {
        let no_wrap = Some(builder.parse_attr("#arith.overflow<nsw>"));
        Self {
            builder,
            ty,
            no_wrap,
            known: HashMap::new(),
        }
    }

    pub fn nested(&self, builder: Builder<'c>) -> Self {
        Self {
            builder,
            ..self.clone()
        }
    }

    pub fn bind(&mut self, var: Var, value: Value<'c>) {
        if self.known.contains_key(&var.into()) {
            self.known.retain(|expr, _| !expr.mentions(var));
        }
        self.known.insert(var.into(), value);
    }

    /// The variables that have a value, in order.
    pub fn variables(&self) -> Vec<(Var, Value<'c>)> {
        let bound = self.known.iter().filter_map(|(expr, &value)| {
            let (&Atom::Var(var), _) = expr.terms().next()? else {
                return None;
            };
            (*expr == var.into()).then_some((var, value))
        });
        let mut bound = Vec::from_iter(bound);
        bound.sort_by_key(|&(var, _)| var);
        bound
    }

    pub fn constant(&mut self, value: i64) -> Value<'c> {
        self.value(&value.into())
    }

    pub fn values(&mut self, exprs: &[Expr]) -> Vec<Value<'c>> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    pub fn value(&mut self, expr: &Expr) -> Value<'c> {
        if let Some(&value) = self.known.get(expr) {
            return value;
        }
        let value = match (&Vec::from_iter(expr.terms())[..], expr.constant()) {
            ([], constant) => self.builder.const_int(self.ty, constant),
            (&[(atom, 1)], 0) => self.atom(atom),
            (&[(atom, factor)], 0) => {
                let (atom, factor) = (self.value(&atom.clone().into()), self.constant(factor));
                self.multiply(atom, factor)
            }
            (&[.., (atom, factor)], 0) => {
                let last = Expr::from(atom.clone()) * factor;
                let (rest, last) = (self.value(&(expr - &last)), self.value(&last));
                self.add(rest, last)
            }
            (_, constant) => {
                let (rest, constant) = (self.value(&expr.variable_part()), self.constant(constant));
                self.add(rest, constant)
            }
        };
        self.known.insert(expr.clone(), value);
        value
    }

    /// The value of a sum that fits, though its terms may not.
    pub fn modular(&mut self, expr: &Expr) -> Value<'c> {
        let no_wrap = self.no_wrap.take();
        let value = self.value(expr);
        self.no_wrap = no_wrap;
        value
    }

    pub fn add(&self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        self.arithmetic("arith.addi", left, right)
    }

    pub fn multiply(&self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        self.arithmetic("arith.muli", left, right)
    }

    fn arithmetic(&self, name: &str, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        let op = self.builder.op(name).operands(&[left, right]);
        self.no_wrap
            .into_iter()
            .fold(op, |op, flags| op.attr("overflowFlags", flags))
            .value(left.ty())
    }

    fn atom(&mut self, atom: &Atom) -> Value<'c> {
        let builder = self.builder;
        match atom {
            Atom::Var(var) => unreachable!("generated code uses `{var}` before it has a value"),
            Atom::FloorDiv(operand, divisor) if divisor.count_ones() == 1 => {
                builder.shrsi(self.value(operand), self.constant(divisor.ilog2().into()))
            }
            Atom::Mod(operand, divisor) if divisor.count_ones() == 1 => {
                builder.andi(self.value(operand), self.constant(divisor - 1))
            }
            Atom::FloorDiv(operand, divisor) | Atom::Mod(operand, divisor) => {
                let (operand, divisor) = (self.value(operand), self.constant(*divisor));
                // The hardware rounds towards zero.
                let remainder = builder.remsi(operand, divisor);
                let negative = builder.cmpi(Compare::Slt, remainder, self.constant(0));
                let (truncated, correction) = match atom {
                    Atom::Mod(..) => (remainder, divisor),
                    _ => (builder.divsi(operand, divisor), self.constant(-1)),
                };
                builder.select(negative, builder.addi(truncated, correction), truncated)
            }
            Atom::Min(operands) => self.fold(operands, Builder::minsi),
            Atom::Max(operands) => self.fold(operands, Builder::maxsi),
            Atom::Select(condition, then, otherwise) => builder.select(
                self.condition(condition),
                self.value(then),
                self.value(otherwise),
            ),
        }
    }

    fn fold(&mut self, operands: &[Expr], combine: Combine<'c>) -> Value<'c> {
        let values = self.values(operands).into_iter();
        values
            .reduce(|left, right| combine(self.builder, left, right))
            .expect("an operand")
    }

    pub fn condition(&mut self, condition: &Cond) -> Value<'c> {
        let builder = self.builder;
        let mut compare =
            |predicate, left, right| builder.cmpi(predicate, self.value(left), self.value(right));
        match condition {
            Cond::AtMost(low, high) => compare(Compare::Sle, low, high),
            Cond::Equal(one, other) => compare(Compare::Eq, one, other),
            Cond::Within(index, extent) => compare(Compare::Ult, index, extent),
            Cond::All(operands) => self.join(operands, Builder::andi, true),
            Cond::Any(operands) => self.join(operands, Builder::ori, false),
        }
    }

    fn join(&mut self, operands: &[Cond], combine: Combine<'c>, neutral: bool) -> Value<'c> {
        let builder = self.builder;
        let values = operands.iter().map(|operand| self.condition(operand));
        let joined = values.reduce(|left, right| combine(builder, left, right));
        joined.unwrap_or_else(|| builder.const_bool(neutral))
    }
}

type Combine<'c> = fn(Builder<'c>, Value<'c>, Value<'c>) -> Value<'c>;

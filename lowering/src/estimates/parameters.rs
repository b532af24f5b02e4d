//! A SCoP's parameter as a function of the arguments of the function around it.

use super::Arguments;
use polyacc_cost::{Formula, Specification, encode, evaluate};
use polyacc_dialects::affine::{Expr, Map, Operator};
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Parameter {
    /// For each input of `words`, an argument and which of its integers.
    inputs: Vec<(usize, usize)>,
    words: Vec<i64>,
}

impl Parameter {
    /// `None` if `value` comes from memory, from a call or from a loop around the SCoP.
    pub fn new<'c>(value: Value<'c>, arguments: &[Value<'c>]) -> Option<Self> {
        let mut reader = Reader {
            arguments,
            inputs: Vec::new(),
            known: HashMap::new(),
        };
        let words = encode([&reader.integer(value)?]);
        Some(Self {
            inputs: reader.inputs,
            words,
        })
    }

    pub fn value(&self, arguments: &Arguments) -> Option<i64> {
        let input =
            |&(position, index): &(usize, usize)| arguments.get(&position)?.get(index).copied();
        let inputs = self.inputs.iter().map(input).collect::<Option<Vec<_>>>()?;
        let value = evaluate(&self.words, &inputs, &Specification::usual().rates()).next()?;
        value.is_finite().then_some(value as i64)
    }
}

struct Reader<'a, 'c> {
    arguments: &'a [Value<'c>],
    inputs: Vec<(usize, usize)>,
    known: HashMap<Value<'c>, Formula>,
}

impl<'c> Reader<'_, 'c> {
    fn input(&mut self, argument: Value<'c>, index: usize) -> Option<Formula> {
        let position = self.arguments.iter().position(|&own| own == argument)?;
        self.inputs.push((position, index));
        Some(Formula::input(self.inputs.len() as u32 - 1))
    }

    fn integer(&mut self, value: Value<'c>) -> Option<Formula> {
        if let Some(known) = self
            .known
            .get(&value)
            .cloned()
            .or(value.as_constant().map(Formula::from))
        {
            return Some(known);
        }
        let formula = match value.defining_op() {
            None => self.input(value, 0)?,
            Some(op) if op.is("memref.dim") => {
                self.extent(op.operand(0), op.operand(1).as_constant()?.try_into().ok()?)?
            }
            Some(op) => {
                let operands = op
                    .operands()
                    .into_iter()
                    .map(|operand| self.integer(operand));
                operation(op, &operands.collect::<Option<Vec<_>>>()?)?
            }
        };
        self.known.insert(value, formula.clone());
        Some(formula)
    }

    fn extent(&mut self, memref: Value<'c>, dim: usize) -> Option<Formula> {
        let sizes = shape(memref.ty())?;
        let Some(op) = memref
            .defining_op()
            .filter(|_| sizes.get(dim) == Some(&None))
        else {
            return sizes
                .get(dim)?
                .map(Formula::from)
                .or_else(|| self.input(memref, dim));
        };
        let dynamic = sizes[..dim].iter().filter(|size| size.is_none()).count();
        match op.name() {
            "memref.cast" => self.extent(op.operand(0), dim),
            "memref.alloc" | "memref.alloca" => self.integer(op.operand(dynamic)),
            "memref.subview" | "memref.reinterpret_cast" => {
                self.integer(*op.operand_segments()[2].get(dynamic)?)
            }
            "memref.expand_shape" => self.integer(*op.operands().get(1 + dynamic)?),
            _ => None,
        }
    }
}

/// Sizes are taken to be positive, and not to wrap.
fn operation(op: Op, operands: &[Formula]) -> Option<Formula> {
    Some(match (op.name().split_once('.')?, operands) {
        (("arith", "index_cast" | "index_castui" | "extsi" | "extui" | "trunci"), [only]) => {
            only.clone()
        }
        (("arith", name), [left, right]) => match name {
            "addi" => left + right,
            "subi" => left - right,
            "muli" => left * right,
            "divsi" | "divui" | "floordivsi" => left.floor_div(right),
            "ceildivsi" | "ceildivui" => left.ceil_div(right),
            "remsi" | "remui" => left.modulo(right),
            "minsi" | "minui" => left.min(right),
            "maxsi" | "maxui" => left.max(right),
            "shli" => left * right.as_constant()?.exp2(),
            "shrsi" | "shrui" => left.floor_div(right.as_constant()?.exp2()),
            _ => return None,
        },
        (("affine", name @ ("apply" | "min" | "max")), _) => {
            let results = Map::read(op.attr("map")?)?
                .results
                .into_iter()
                .map(|own| affine(&own, operands));
            results.reduce(|one, other| {
                if name == "min" {
                    one.min(other)
                } else {
                    one.max(other)
                }
            })?
        }
        _ => return None,
    })
}

fn affine(expr: &Expr, operands: &[Formula]) -> Formula {
    match expr {
        Expr::Constant(value) => (*value).into(),
        Expr::Input(position) => operands[*position].clone(),
        Expr::Binary(operator, left, right) => {
            let (left, right) = (affine(left, operands), affine(right, operands));
            match operator {
                Operator::Add => left + right,
                Operator::Mul => left * right,
                Operator::Mod => left.modulo(right),
                Operator::FloorDiv => left.floor_div(right),
                Operator::CeilDiv => left.ceil_div(right),
            }
        }
    }
}

//! The tests of branches. Where they are affine, they are written so that the middle end sees it.

use super::writer::Writer;
use crate::llvm::Value;
use crate::nest::{Node, Result};
use crate::polynomial::Polynomial;

pub struct Condition {
    pub name: String,
    /// What is positive where it holds.
    pub margin: Option<Polynomial>,
    pub is_affine: bool,
}

impl Writer<'_, '_> {
    /// Whether `branch` takes its first arm.
    pub(super) fn branch_condition(&mut self, branch: &Node) -> Result<Condition> {
        match branch {
            &Node::If {
                test,
                case: Some(case),
                ..
            } => {
                let (value, case, ty) = (
                    self.value(test)?,
                    self.value(case)?,
                    super::writer::type_of(test)?,
                );
                Ok(Condition {
                    name: self.compare(&value, "eq", &case, &ty),
                    margin: None,
                    is_affine: false,
                })
            }
            Node::If {
                test,
                is_negated,
                arms,
                ..
            } => self.condition(*test, !is_negated, &arms[0]),
            _ => unreachable!("only a branch has a condition"),
        }
    }

    /// Whether `test` has this `outcome`. A guard of a loop in `arm` compares its bounds.
    fn condition(&mut self, test: Value, outcome: bool, arm: &[Node]) -> Result<Condition> {
        let is_invariant = self.nest.is_invariant(test);
        if !is_invariant && let Some(found) = self.affine_condition(test, outcome, arm)? {
            return Ok(found);
        }
        let name = self.value(test)?;
        Ok(Condition {
            name: if outcome { name } else { self.not(&name) },
            margin: None,
            is_affine: is_invariant,
        })
    }

    fn affine_condition(
        &mut self,
        test: Value,
        outcome: bool,
        arm: &[Node],
    ) -> Result<Option<Condition>> {
        let is_affine = |w: &Self, all: [&Polynomial; 2]| {
            all.iter()
                .all(|own| own.atoms().all(|atom| w.is_affine(atom)))
        };
        let joined = |w: &mut Self, is_conjunction: bool, [one, other]: [&str; 2], is_affine| {
            let name = w.binary(
                if is_conjunction == outcome {
                    "andi"
                } else {
                    "ori"
                },
                one,
                other,
                "i1",
            );
            Ok(Some(Condition {
                name,
                margin: None,
                is_affine,
            }))
        };
        if let Some((is_conjunction, parts)) = parts(test) {
            let (one, other) = (
                self.condition(parts[0], outcome, &[])?,
                self.condition(parts[1], outcome, &[])?,
            );
            return joined(
                self,
                is_conjunction,
                [&one.name, &other.name],
                one.is_affine && other.is_affine,
            );
        }
        if let Some((value, end, is_inside)) = self.nest.range_check(test) {
            let names = self.integers(&[0.into(), value, end])?;
            let predicates = if is_inside == outcome {
                ["sge", "slt"]
            } else {
                ["slt", "sge"]
            };
            let [low, high] = [0, 1]
                .map(|side| self.compare(&names[1], predicates[side], &names[2 * side], "index"));
            return joined(self, is_inside, [&low, &high], true);
        }
        let Some(found) = self.nest.condition(test, outcome) else {
            return Ok(None);
        };
        let (margin, is_affine) = (found.margin(), is_affine(self, [&found.left, &found.right]));
        let guarded = arm.iter().find_map(|node| match node {
            Node::Loop(number, _) => self
                .nest
                .ranges
                .get(number)
                .cloned()
                .filter(|own| Some(own.length()) == margin),
            _ => None,
        });
        let name = match guarded.map(|own| self.integers(&[own.lower, own.upper])) {
            Some(Ok(ends)) => self.compare(&ends[0], "slt", &ends[1], "index"),
            _ if is_affine && !test.operand(0).ty().is_pointer() => {
                let sides = self.integers(&[found.left, found.right])?;
                self.compare(&sides[0], found.predicate, &sides[1], "index")
            }
            _ => return Ok(None),
        };
        Ok(Some(Condition {
            name,
            margin,
            is_affine,
        }))
    }
}

/// Whether `test` is a conjunction rather than a disjunction, and of what.
fn parts(test: Value) -> Option<(bool, [Value; 2])> {
    match (test.operation(), &test.operands()[..]) {
        (name @ ("and" | "or"), &[one, other]) => Some((name == "and", [one, other])),
        ("select", &[one, other, no]) if no.as_integer() == Some(0) => Some((true, [one, other])),
        ("select", &[one, yes, other]) if yes.as_integer() == Some(-1) => {
            Some((false, [one, other]))
        }
        _ => None,
    }
}

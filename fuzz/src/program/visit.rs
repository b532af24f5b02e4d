//! Visits every part of a tree once, in the order of its text.

use super::{Affine, Condition, Expr, Node, Reference, Subscript};

/// A part that the visitor may change. What it then contains is visited next.
pub enum Part<'a> {
    /// With the number of loops around it.
    Block(&'a mut Vec<Node>, usize),
    Expr(&'a mut Expr),
    Reference(&'a mut Reference),
    Affine(&'a mut Affine),
}

type Visitor<'v> = dyn FnMut(Part) + 'v;

pub fn block(nodes: &mut Vec<Node>, depth: usize, visit: &mut Visitor) {
    visit(Part::Block(nodes, depth));
    for node in nodes {
        match node {
            Node::Loop(nest) => {
                for bound in nest.lower.iter_mut().chain(&mut nest.upper) {
                    visit(Part::Affine(bound));
                }
                if let Some(bound) = &mut nest.data_bound {
                    reference(bound, visit);
                }
                block(&mut nest.body, depth + 1, visit);
            }
            Node::If(test, then, otherwise) => {
                condition(test, visit);
                block(then, depth, visit);
                block(otherwise, depth, visit);
            }
            Node::Assign(target, value) => {
                reference(target, visit);
                expr(value, visit);
            }
            Node::Birth(_) => {}
        }
    }
}

fn condition(test: &mut Condition, visit: &mut Visitor) {
    match test {
        Condition::NotNegative(affine)
        | Condition::Zero(affine)
        | Condition::Multiple(affine, _) => {
            visit(Part::Affine(affine));
        }
        Condition::Greater(left, right) => {
            expr(left, visit);
            expr(right, visit);
        }
    }
}

fn reference(access: &mut Reference, visit: &mut Visitor) {
    visit(Part::Reference(access));
    for subscript in &mut access.subscripts {
        match subscript {
            Subscript::Affine(affine) | Subscript::Divided(affine, ..) => {
                visit(Part::Affine(affine))
            }
            Subscript::Data(table) => reference(table, visit),
        }
    }
}

fn expr(value: &mut Expr, visit: &mut Visitor) {
    visit(Part::Expr(value));
    match value {
        Expr::Load(access) => reference(access, visit),
        Expr::Constant(_) | Expr::Alpha => {}
        Expr::Position(affine) => visit(Part::Affine(affine)),
        Expr::Unary(_, operand) => expr(operand, visit),
        Expr::Binary(_, left, right) => {
            expr(left, visit);
            expr(right, visit);
        }
        Expr::Choice(test, left, right) => {
            condition(test, visit);
            expr(left, visit);
            expr(right, visit);
        }
    }
}

/// What some nodes mention.
#[derive(Default)]
pub struct Inventory {
    pub references: Vec<Reference>,
    pub written: Vec<usize>,
    pub born: Vec<usize>,
    pub affines: Vec<Affine>,
    pub has_alpha: bool,
}

impl Inventory {
    pub fn of(nodes: &[Node]) -> Self {
        let mut found = Self::default();
        block(&mut nodes.to_vec(), 0, &mut |part| match part {
            Part::Block(nodes, _) => {
                for node in nodes {
                    match node {
                        Node::Assign(target, _) => found.written.push(target.array),
                        Node::Birth(array) => found.born.push(*array),
                        _ => {}
                    }
                }
            }
            Part::Expr(value) => found.has_alpha |= *value == Expr::Alpha,
            Part::Reference(access) => found.references.push(access.clone()),
            Part::Affine(affine) => found.affines.push(*affine),
        });
        found
    }

    pub fn uses_array(&self, array: usize) -> bool {
        self.references.iter().any(|access| access.array == array)
    }

    pub fn uses_size(&self, size: usize) -> bool {
        self.affines.iter().any(|affine| affine.factors[size] != 0)
    }
}

//! Finds the element that holds a value. LLVM hands a stored value on in a register, past the end of its loop and of that
//! loop's guard, which hides that an accumulator is one element of an array.

use super::{Access, Nest, Node};
use crate::llvm::Value;
use crate::polynomial::{Atom, Polynomial};

impl Nest<'_> {
    /// An access to an element that holds `value` after `nodes`. Its subscripts can be computed there.
    pub fn holder(&mut self, nodes: &[&Node], value: Value) -> Option<Access> {
        let (mut value, mut later) = (self.resolve(value), Vec::<Access>::new());
        for (position, node) in nodes.iter().enumerate().rev() {
            let found = match node {
                &&Node::Effect(by)
                    if by == value || by.is("store") && self.resolve(by.operand(0)) == value =>
                {
                    self.access(by, by != value).cloned()
                }
                Node::Loop(number, body) if self.loops.defines(*number, value) => self
                    .holder(&Vec::from_iter(body), value)
                    .filter(|own| !self.varies_in(*number, &own.address)),
                Node::If { phis, .. } if phis.contains(&value) => {
                    self.holder_after_both(&nodes[..position], node, value)
                }
                Node::Bind(pairs) => {
                    value = pairs
                        .iter()
                        .find(|own| own.0 == value)
                        .map_or(value, |own| self.resolve(own.1));
                    continue;
                }
                _ => {
                    self.add_writes(node, &mut later);
                    continue;
                }
            };
            let is_apart = |own: &Access, other: &Access| {
                own.array != other.array
                    || self.are_apart((&own.address, own.ty), (&other.address, other.ty))
            };
            let is_affine = |own: &Access| {
                !own.address
                    .atoms()
                    .any(|atom| matches!(atom, Atom::Varying(_)))
            };
            return found
                .filter(|own| is_affine(own) && later.iter().all(|other| is_apart(own, other)));
        }
        None
    }

    fn holder_after_both(&mut self, before: &[&Node], branch: &Node, phi: Value) -> Option<Access> {
        let Node::If {
            test,
            case: None,
            is_negated,
            arms,
            ..
        } = branch
        else {
            return None;
        };
        let [one, other] = arms
            .each_ref()
            .map(|arm| self.holder(&[before, &Vec::from_iter(arm)].concat(), phi));
        let (one, other) = one
            .zip(other)
            .filter(|(one, other)| one.array == other.array)?;
        // Where a counter is known to have some value, LLVM has put that in its place.
        let mut distance = one.address.clone() - &other.address;
        let is_equal_in_second = test.predicate() == if *is_negated { "eq" } else { "ne" };
        if is_equal_in_second && test.operand(0).ty().width() >= Some(32) {
            let block = test.block()?;
            let zero = self.polynomial_in(test.operand(0), block)
                - self.polynomial_in(test.operand(1), block);
            let solve = |atom: Atom| {
                let sign = zero
                    .cofactor(&[atom])
                    .as_constant()
                    .filter(|own| own.abs() == 1)?;
                Some(distance.with(atom, &(Polynomial::from(atom) - zero.clone() * sign)))
            };
            distance = zero.atoms().min().and_then(solve).unwrap_or(distance);
        }
        (distance == Polynomial::default()).then_some(one)
    }

    fn add_writes(&self, node: &Node, found: &mut Vec<Access>) {
        match node {
            &Node::Effect(by) => found.extend(self.access(by, true).cloned()),
            Node::If { arms, .. } => arms
                .iter()
                .flatten()
                .for_each(|own| self.add_writes(own, found)),
            Node::Loop(_, body) => body.iter().for_each(|own| self.add_writes(own, found)),
            Node::Unlikely(_) | Node::Bind(_) => {}
        }
    }
}

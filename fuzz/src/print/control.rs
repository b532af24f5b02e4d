//! Blocks, local buffers and branches.

use super::Printer;
use super::arguments::array_name;
use crate::case::joined;
use crate::program::{Condition, Node};

impl Printer<'_> {
    pub fn block(&mut self, nodes: &[Node]) {
        let mut deallocations = Vec::new();
        for node in nodes {
            match node {
                Node::Loop(nest) => self.nest(nest),
                Node::Birth(array) => deallocations.extend(self.allocate(*array)),
                Node::Assign(target, value) => {
                    let value = self.expr(value, self.program.arrays[target.array].element);
                    self.store(value, target);
                }
                Node::If(test, then, otherwise) => {
                    let (_, head) = self.branch(test);
                    self.open(head);
                    self.block(then);
                    if !otherwise.is_empty() {
                        self.reopen("else");
                        self.block(otherwise);
                    }
                    self.close("}");
                }
            }
        }
        deallocations.into_iter().for_each(|line| self.line(line));
    }

    /// Returns the deallocation, if the array is on the heap.
    fn allocate(&mut self, number: usize) -> Option<String> {
        let array = &self.program.arrays[number];
        let (name, memref) = (array_name(number), self.array_type(number));
        let dynamic = (0..array.rank).filter(|_| !array.is_static);
        let sizes = joined(
            dynamic.map(|dimension| format!("{name}_size{dimension}")),
            ", ",
        );
        let is_small = self.extents[number]
            .sizes
            .iter()
            .all(|sizes| sizes.iter().product::<i64>() <= 16);
        let operation = if is_small { "alloca" } else { "alloc" };
        self.line(format!("{name} = memref.{operation}({sizes}) : {memref}"));
        (!is_small).then(|| format!("memref.dealloc {name} : {memref}"))
    }

    /// The dialect of an `if`, and its text up to the results.
    pub fn branch(&mut self, test: &Condition) -> (&'static str, String) {
        let (affine, modulus, relation, predicate) = match *test {
            Condition::NotNegative(affine) => (affine, None, ">=", "cmpi sge,"),
            Condition::Zero(affine) => (affine, None, "==", "cmpi eq,"),
            Condition::Multiple(affine, of) => (affine, Some(of), "==", "cmpi eq,"),
            Condition::Greater(ref left, ref right) => {
                let element = self.program.element;
                let (left, right) = (self.expr(left, element), self.expr(right, element));
                return (
                    "scf",
                    format!("scf.if {}", self.greater(&left, &right, element)),
                );
            }
        };
        if self.is_affine(&affine) {
            let (head, texts, operands) = self.bind(&[affine]);
            let text = modulus.map_or(texts[0].clone(), |of| format!("({}) mod {of}", texts[0]));
            return (
                "affine",
                format!("affine.if affine_set<{head} : ({text} {relation} 0)>{operands}"),
            );
        }
        let counter = self.program.counter;
        let mut value = self.compute(affine);
        if let Some(of) = modulus {
            value = self.with_constant("remsi", &value, of, counter);
        }
        (
            "scf",
            format!(
                "scf.if {}",
                self.with_constant(predicate, &value, 0, counter)
            ),
        )
    }
}

//! The innermost loops: outer ones unrolled and jammed into the last, and elements kept in registers.
//!
//! This is substitution in isl's code, so isl never sees a remainder. It keeps the order of the
//! instances that agree on the parallel loops, which is what the checker has approved.

use std::collections::BTreeMap;

use super::generate::Leaf;
use super::plan::{Axis, Part};
use super::program::{Loop, Operation};
use crate::code::{Address, Instance, Place, Register};
use crate::code::{Bindings, Code, Cond, Expr, Node, Var, guarded, instantiate, walk};
use crate::scop::{AccessKind, ArrayId, Scop, Statement};

/// Perfectly nested loops, each with the role of an [`Axis`].
pub(super) struct Kernel<'a> {
    pub(super) scop: &'a Scop,
    pub(super) levels: Vec<Level<'a>>,
    /// It has no loop.
    pub(super) body: &'a Code<Leaf>,
}

pub(super) struct Level<'a> {
    pub(super) var: Var,
    /// Counts through a block of unrolled iterations, where they are not jammed after all.
    offset: Var,
    pub(super) first: &'a Expr,
    pub(super) last: &'a Expr,
    step: i64,
    pub(super) axis: Axis,
}

/// The levels whose counters stand for the first of `unroll` iterations.
type Block<'k, 'a> = Vec<&'k Level<'a>>;

impl<'a> Kernel<'a> {
    /// The kernel that starts at `node`, if nothing comes between its loops.
    pub(super) fn of(scop: &'a Scop, part: &Part, mut node: &'a Node<Leaf>) -> Option<Self> {
        let mut levels = Vec::new();
        while let Node::For {
            var,
            first,
            last,
            step,
            body,
        } = node
        {
            let (dim, axis) = part.axes().find(|&(dim, _)| Var::Counter(dim) == *var)?;
            levels.push(Level {
                var: *var,
                offset: Var::Step(dim),
                first,
                last,
                step: *step,
                axis,
            });
            let mut has_loop = false;
            walk(body, &mut |inner| {
                has_loop |= matches!(inner, Node::For { .. })
            });
            match &body[..] {
                _ if !has_loop => {
                    let is_plain = levels.iter().all(|level| level.step == 1)
                        && body.iter().all(|inner| matches!(inner, Node::Leaf(_)));
                    return (is_plain || levels.len() == 1).then_some(Self { scop, levels, body });
                }
                [only] => node = only,
                _ => return None,
            }
        }
        None
    }

    pub(super) fn code(&self, registers: &mut Vec<ArrayId>) -> Code<Operation> {
        self.jammed(0, &Vec::new(), registers)
    }

    /// The loops from `depth` on, for all iterations of `block` at once.
    fn jammed<'k>(
        &'k self,
        depth: usize,
        block: &Block<'k, 'a>,
        registers: &mut Vec<ArrayId>,
    ) -> Code<Operation> {
        let (level, copies) = (&self.levels[depth], copies(block));
        let each = |bound: &Expr| Vec::from_iter(copies.iter().map(|copy| bound.substitute(copy)));
        let (first, last) = (
            Expr::greatest(each(level.first)),
            Expr::least(each(level.last)),
        );

        // In a triangle, some iterations of the block have more to do before and after the others.
        let mut code = Vec::new();
        if block.iter().any(|outer| level.first.mentions(outer.var)) {
            let before =
                |own_first, own_last| (own_first, Expr::least([own_last, first.clone() + -1]));
            code.extend(self.one_by_one(depth, block, &before, registers));
        }
        code.extend(self.shared(depth, (first.clone(), last.clone()), block, registers));
        if block.iter().any(|outer| level.last.mentions(outer.var)) {
            let after = |_, own_last| (Expr::greatest([last.clone() + 1, first.clone()]), own_last);
            code.extend(self.one_by_one(depth, block, &after, registers));
        }
        code
    }

    /// The part of the loop at `depth` that all iterations of `block` have.
    fn shared<'k>(
        &'k self,
        depth: usize,
        (mut first, last): (Expr, Expr),
        block: &Block<'k, 'a>,
        registers: &mut Vec<ArrayId>,
    ) -> Code<Operation> {
        let level = &self.levels[depth];
        if depth + 1 == self.levels.len() {
            return self.innermost((first, last), &copies(block), registers);
        }
        let (var, unroll, mut code) = (level.var, level.axis.unroll, Vec::new());
        if unroll > 1 {
            let larger = [&block[..], &[level]].concat();
            code.push(Node::For {
                var,
                first: first.clone(),
                last: last.clone() + (1 - unroll),
                step: unroll,
                body: self.jammed(depth + 1, &larger, registers),
            });
            let count = Expr::greatest([&last - &first + 1, 0.into()]);
            first = first + count.floor_div(unroll) * unroll;
        }
        if (&last - &first).as_constant().is_none_or(|gap| gap >= 0) {
            let body = self.jammed(depth + 1, block, registers);
            code.push(Node::For {
                var,
                first,
                last,
                step: 1,
                body,
            });
        }
        code
    }

    /// The loops from `depth` on for each iteration of `block` in turn, the first of them `narrowed`.
    fn one_by_one(
        &self,
        depth: usize,
        block: &Block,
        narrowed: &dyn Fn(Expr, Expr) -> (Expr, Expr),
        registers: &mut Vec<ArrayId>,
    ) -> Code<Operation> {
        let shifted = block
            .iter()
            .map(|level| (level.var, Expr::from(level.var) + level.offset));
        let shifted = Bindings::from_iter(shifted);
        let range = |at: usize| {
            let [first, last] = [self.levels[at].first, self.levels[at].last]
                .map(|bound| bound.substitute(&shifted));
            if at == depth {
                narrowed(first, last)
            } else {
                (first, last)
            }
        };
        let inner = self.levels.len() - 1;
        let code = self.innermost(range(inner), std::slice::from_ref(&shifted), registers);
        let own = (depth..inner).map(|at| (self.levels[at].var, range(at)));
        let offsets = block
            .iter()
            .map(|level| (level.offset, (0.into(), (level.axis.unroll - 1).into())));
        offsets
            .chain(own)
            .rev()
            .fold(code, |body, (var, (first, last))| {
                vec![Node::For {
                    var,
                    first,
                    last,
                    step: 1,
                    body,
                }]
            })
    }

    /// The last loop, around one copy of the body for each of `copies`.
    fn innermost(
        &self,
        (first, last): (Expr, Expr),
        copies: &[Bindings],
        registers: &mut Vec<ArrayId>,
    ) -> Code<Operation> {
        let Level {
            var, step, axis, ..
        } = self.levels[self.levels.len() - 1];
        let copy = |bindings: &Bindings| {
            instantiate(self.body, bindings, &mut |(_, instance): &Leaf| {
                vec![Node::Leaf(Operation::Compute(
                    instance.clone().substitute(bindings),
                ))]
            })
        };
        let mut held = Held {
            var,
            registers,
            elements: BTreeMap::new(),
        };
        let mut body = Vec::from_iter(copies.iter().flat_map(copy));
        let statement = self.register_reduction();
        for node in &mut body {
            if let (Some(statement), Node::Leaf(Operation::Compute(instance))) = (statement, node) {
                held.take(statement, instance);
            }
        }
        let runs = Cond::AtMost(first.clone(), last.clone());
        let body = held.around(false, body);
        let each = Loop {
            var,
            first,
            last,
            step,
            body,
        };
        let reduces = statement.is_some() && !axis.parallel;
        let repeated = vec![if axis.parallel || reduces {
            Node::Leaf(Operation::Lanes { each, reduces })
        } else {
            let Loop {
                var,
                first,
                last,
                step,
                body,
            } = each;
            Node::For {
                var,
                first,
                last,
                step,
                body,
            }
        }];
        if held.elements.is_empty() {
            return repeated;
        }
        guarded(runs, held.around(true, repeated))
    }

    /// The body's statement, if it is a reduction whose elements can be in registers: no instance
    /// sees another's result, and different subscripts of the accumulator are different elements.
    pub(super) fn register_reduction(&self) -> Option<&'a Statement> {
        let [Node::Leaf((_, instance))] = &self.body[..] else {
            return None;
        };
        let statement = &self.scop.statements[instance.statement.0];
        let (write, Place::Memory(address)) = (statement.accesses.last()?, instance.places.last()?)
        else {
            return None;
        };
        let is_plain = write.reduction.is_some() && write.kind == AccessKind::MustWrite;
        let keeps_apart = |level: &Level| {
            level.axis.only_accumulates && (level.axis.parallel || !mentions(address, level.var))
        };
        (is_plain && self.levels.iter().all(keeps_apart)).then_some(statement)
    }
}

/// The counters of each iteration of a block, in order.
fn copies(block: &Block) -> Vec<Bindings> {
    block.iter().fold(vec![Bindings::new()], |outer, level| {
        let extend = |bindings: Bindings| {
            (0..level.axis.unroll).map(move |offset| {
                let mut copy = bindings.clone();
                copy.insert(level.var, Expr::from(level.var) + offset);
                copy
            })
        };
        outer.into_iter().flat_map(extend).collect()
    })
}

pub(super) fn mentions(address: &Address, var: Var) -> bool {
    address.indices().iter().any(|index| index.mentions(var))
}

/// The elements that a loop over `var` has in registers.
struct Held<'a> {
    var: Var,
    registers: &'a mut Vec<ArrayId>,
    /// By address, and whether it is an accumulator.
    elements: BTreeMap<(Address, bool), Register>,
}

impl Held<'_> {
    /// Moves an instance's elements to registers, except those that data picks.
    fn take(&mut self, statement: &Statement, instance: &mut Instance) {
        for (access, place) in statement.accesses.iter().zip(&mut instance.places) {
            if let (Place::Memory(address), true) = (&*place, access.indirect.is_empty()) {
                let key = (address.clone(), access.reduction.is_some());
                *place = Place::Register(*self.elements.entry(key).or_insert_with(|| {
                    self.registers.push(access.array);
                    Register(self.registers.len() - 1)
                }));
            }
        }
    }

    /// `code` between the loads and the stores of the elements that are `invariant`, or of the others.
    fn around(&self, invariant: bool, code: Code<Operation>) -> Code<Operation> {
        let own = (self.elements.iter())
            .filter(|((address, _), _)| mentions(address, self.var) != invariant);
        let loads = (own.clone())
            .map(|((address, _), &register)| Operation::Load(register, address.clone()));
        let stores = own
            .filter(|((_, accumulates), _)| *accumulates)
            .map(|((address, _), &register)| Operation::Store(register, address.clone()));
        loads
            .map(Node::Leaf)
            .chain(code)
            .chain(stores.map(Node::Leaf))
            .collect()
    }
}

//! Which array a load or a store reaches, and where.

use super::{Reader, Result};
use crate::import::condition::Condition;
use crate::import::expr::Atom;
use crate::import::linearised::Linearised;
use crate::import::params::are_equal;
use crate::import::polynomial::Polynomial;
use crate::import::refusal::Reason;
use crate::import::source::{Access, Array, Home, Subscript, Unit};
use crate::operations::{self, MemoryOp, is_branch};
use crate::views::{self, Element, Number};
use polyacc_dialects::affine::Expr;
use polyacc_dialects::ir;
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

type Outcome<'c, T> = std::result::Result<T, Reason<'c>>;

impl<'c> Reader<'c> {
    pub(super) fn access(
        &mut self,
        op: Op<'c>,
        MemoryOp { element, stored }: MemoryOp<'c>,
        unit: &mut Unit<'c>,
    ) -> Result<'c> {
        let element = self.behind_views(element).map_err(|why| why.at(op))?;
        let is_birth =
            stored.is_some() && !self.guards.is_empty() && starts_a_scalar(op, element.memref);
        if is_birth {
            self.scope.inner.insert(element.memref);
        }
        let array = self.array(element.memref).map_err(|why| why.at(op))?;
        if is_birth && !self.segment().births.contains(&array) {
            self.segment().births.push(array);
        }
        // A condition that the model cannot see may be what keeps a subscript in bounds.
        let mut guarded = HashSet::new();
        if !self.guards.is_empty() && self.is_table_look_up(op) {
            let branches = self.guards.iter().filter(|&&guard| is_branch(guard));
            let tests = branches.flat_map(|guard| guard.operands()).collect();
            guarded.extend(
                self.variables_behind(tests)
                    .flat_map(|(_, value)| value.depths()),
            );
        }
        let mut subscripts = Vec::new();
        for dimension in 0..self.source.arrays[array].rank {
            let exact = self.exact_subscript(&element, dimension, array, &guarded);
            subscripts.push(match exact {
                Some(subscript) => subscript,
                None => {
                    let inputs = inputs(&element.subscripts[dimension], &element.operands);
                    self.check_not_late(op, &inputs)?;
                    unit.inputs.extend(inputs);
                    self.data_subscript(&element, dimension)
                        .map_err(|why| why.at(op))?
                }
            });
        }
        if stored.is_some() && self.is_better_further_in(op, &subscripts) {
            return Err(Reason::AffineOnlyInside.at(op));
        }
        unit.inputs.extend(stored);
        self.source
            .references
            .insert(op, self.source.accesses.len());
        self.source.accesses.push(Access {
            op,
            array,
            subscripts,
            segment: self.source.segments.len() - 1,
            writes: stored.is_some(),
        });
        Ok(())
    }

    /// Whether a store such as `A[start[i] + j]` would make every loop sequential, though with the
    /// innermost as a SCoP of its own the start would be a parameter.
    fn is_better_further_in(&self, store: Op<'c>, subscripts: &[Subscript<'c>]) -> bool {
        let mut sources = Vec::new();
        for subscript in subscripts {
            match subscript {
                Subscript::Data { expr, operands, .. } => sources.extend(inputs(expr, operands)),
                Subscript::Affine(affine) if affine.is_invariant() => {}
                _ => return false,
            }
        }
        let sources = self.values_behind(sources);
        let Some((variable, _)) = self.scope.variables.last() else {
            return false;
        };
        let is_loaded_inside = |value: &Value<'c>| {
            let is_load =
                |&op: &Op| value.ty().is_float() || operations::as_memory_op(op).is_some();
            let load = value.defining_op().filter(is_load);
            let innermost = variable.block().and_then(Block::parent);
            load.zip(innermost)
                .is_some_and(|(load, innermost)| innermost.contains(load))
        };
        let is_private = operations::as_memory_op(store)
            .is_some_and(|access| self.is_local(views::root(access.element.memref)));
        self.loops.len() > 1
            && !is_private
            && !self
                .loops
                .iter()
                .any(|&id| self.source.loops[id].is_parallel)
            && sources.contains(variable)
            && !sources.iter().any(is_loaded_inside)
    }

    fn exact_subscript(
        &mut self,
        element: &Element<'c>,
        dimension: usize,
        array: usize,
        guarded: &HashSet<usize>,
    ) -> Option<Subscript<'c>> {
        let Array { rank, home, .. } = &self.source.arrays[array];
        let may_be_reshaped = *rank == 1 && matches!(home, Home::Host);
        let read = self.scope.attempt(|scope| {
            let (value, unchecked) = scope
                .whole(|scope| scope.expr(&element.subscripts[dimension], &element.operands))?;
            if value.depths().any(|depth| guarded.contains(&depth)) {
                return Err(Reason::NotAffine);
            }
            if may_be_reshaped && value.as_affine().is_none() {
                let linearised = Linearised::new(scope, value, &unchecked);
                return linearised
                    .map(Subscript::Linearised)
                    .ok_or(Reason::SemiAffine);
            }
            let affine = scope.flatten(&value).ok().filter(|_| unchecked.is_empty());
            affine.map(Subscript::Affine).ok_or(Reason::SemiAffine)
        });
        read.ok()
    }

    fn data_subscript(&mut self, element: &Element<'c>, at: usize) -> Outcome<'c, Subscript<'c>> {
        let size = self.scope.affine(|scope| {
            let size = scope.size(views::size(element.memref, at))?;
            scope.flatten(&size)
        })?;
        Ok(Subscript::Data {
            expr: element.subscripts[at].clone(),
            operands: element.operands.clone(),
            size,
        })
    }

    /// Whether `op` is a load that could be from anywhere in its array at no cost in parallelism,
    /// as none of the loops that it moves with stores there.
    pub(super) fn is_table_look_up(&self, op: Op<'c>) -> bool {
        let Some(load) = operations::as_memory_op(op).filter(|access| access.stored.is_none())
        else {
            return false;
        };
        let root = views::root(load.element.memref);
        let outermost = self.variables_behind(op.operands()).next();
        let outermost = outermost.and_then(|(variable, _)| variable.block()?.parent());
        // A vector may get more dimensions, which takes exact subscripts everywhere.
        let is_vector = ir::shape(root.ty()).is_none_or(|sizes| sizes.len() == 1);
        let nest = outermost.filter(|_| !is_vector).or(self.current);
        let accesses = views::final_users(root).into_iter();
        let mut stores = accesses.filter(|&user| {
            operations::as_memory_op(user).is_some_and(|access| access.stored.is_some())
        });
        nest.is_some_and(|nest| !stores.any(|store| nest.contains(store)))
    }

    /// The values of the SCoP that `pending` are computed from, other than through memory or floats.
    fn values_behind(&self, mut pending: Vec<Value<'c>>) -> HashSet<Value<'c>> {
        let mut seen = HashSet::new();
        while let Some(value) = pending.pop() {
            if self.scope.inner.contains(&value) && seen.insert(value) && !value.ty().is_float() {
                let mut computation = value.defining_op().map(Op::walk).unwrap_or_default();
                computation.retain(|&op| operations::as_memory_op(op).is_none());
                pending.extend(computation.into_iter().flat_map(Op::operands));
            }
        }
        seen
    }

    /// The loop variables among those, outermost first.
    fn variables_behind(
        &self,
        values: Vec<Value<'c>>,
    ) -> impl Iterator<Item = &(Value<'c>, Polynomial)> {
        let behind = self.values_behind(values);
        (self.scope.variables.iter()).filter(move |(variable, _)| behind.contains(variable))
    }

    fn behind_views(&mut self, mut element: Element<'c>) -> Outcome<'c, Element<'c>> {
        while let Some(view) = views::chain(element.memref).next() {
            let is_inner = self.scope.inner.contains(&element.memref);
            match element.in_source() {
                Some(source) if is_inner || self.sees_through(view) => element = source,
                _ if is_inner => return Err(Reason::VaryingBuffer),
                _ => break,
            }
        }
        Ok(element)
    }

    /// Whether a view from above gives way to its source. As an array of its own it has simpler
    /// subscripts, but the host runs if it overlaps another.
    fn sees_through(&mut self, view: Op<'c>) -> bool {
        if let Some(&known) = self.seen_through.get(&view.result(0)) {
            return known;
        }
        let is_shared = views::chain(view.result(0)).any(|link| {
            let counts = |&user: &Op| {
                user != link && !matches!(user.name(), "memref.dim" | "memref.dealloc")
            };
            link.operand(0).users().iter().any(counts)
        });
        let is_static = |ty| ir::shape(ty).is_some_and(|sizes| !sizes.contains(&None));
        let through = match view.name() {
            "memref.cast" | "memref.assume_alignment" => true,
            "memref.transpose" => is_shared,
            "memref.subview" => is_shared && self.has_known_place(view),
            "memref.collapse_shape" | "memref.expand_shape" => {
                is_shared && is_static(view.operand(0).ty()) && is_static(view.result(0).ty())
            }
            _ => false,
        };
        *self.seen_through.entry(view.result(0)).or_insert(through)
    }

    /// Whether dependences could tell where a subview is. An offset that is unrelated to any size
    /// might be anything, and only the overlap check can say.
    fn has_known_place(&mut self, subview: Op<'c>) -> bool {
        let Some([offsets, sizes, strides]) = views::window(subview) else {
            return false;
        };
        let mut params = |numbers: Vec<Number<'c>>| {
            let params = numbers.into_iter().map(|number| {
                let affine = self.scope.peek(|scope| {
                    let value = scope.number(number)?;
                    scope.flatten(&value)
                })?;
                Some(Vec::from_iter(affine.variables().into_iter().cloned()))
            });
            Option::<Vec<Vec<Atom>>>::from_iter(params).map(|lists| lists.concat())
        };
        let (Some(offsets), Some(sizes)) = (params(offsets), params(sizes)) else {
            return false;
        };
        let bounds = self.scope.constraints.iter().flat_map(Condition::variables);
        let related = Vec::from_iter(bounds.chain(&sizes));
        strides
            .iter()
            .all(|stride| matches!(stride, Number::Constant(_)))
            && offsets.iter().all(|param| related.contains(&param))
    }

    /// Two nests that see one buffer in two shapes would fail the overlap check together.
    pub(super) fn check_shared_buffers(&self, op: Op<'c>) -> Result<'c> {
        let is_reshaped = |array: &Array| {
            let reshapes = ["collapse_shape", "expand_shape", "reinterpret_cast"];
            views::chain(array.value).any(|view| reshapes.iter().any(|r| view.name().ends_with(r)))
        };
        let arrays = || self.source.arrays.iter().enumerate();
        let clashes = arrays()
            .filter(|(_, one)| is_reshaped(one))
            .any(|(a, one)| {
                arrays().any(|(b, other)| {
                    views::root(one.value) == views::root(other.value)
                        && one.writers.len() + other.writers.len() > 0
                        && self.first_users.get(&a) != self.first_users.get(&b)
                })
            });
        (!clashes).then_some(()).ok_or(Reason::TwoShapes.at(op))
    }

    pub(super) fn allocation(&mut self, op: Op<'c>) -> Result<'c> {
        let memref = op.result(0);
        if !operations::is_private(memref) {
            return Err(Reason::EscapingBuffer.at(op));
        }
        self.scope.inner.insert(memref);
        let mut users = views::final_users(memref).into_iter();
        if users.any(|user| operations::as_memory_op(user).is_some()) {
            let array = self.array(memref).map_err(|why| why.at(op))?;
            self.segment().births.push(array);
        }
        Ok(())
    }

    pub(super) fn is_local(&self, memref: Value<'c>) -> bool {
        self.scope.inner.contains(&memref)
            && memref.defining_op().is_some_and(operations::is_allocation)
    }

    fn array(&mut self, memref: Value<'c>) -> Outcome<'c, usize> {
        let mut arrays = self.source.arrays.iter();
        if let Some(known) = arrays.position(|array| are_equal(array.value, memref)) {
            return Ok(known);
        }
        let (ty, is_local) = (memref.ty(), self.is_local(memref));
        if self.scope.inner.contains(&memref) && !is_local {
            return Err(Reason::VaryingBuffer);
        }
        let element = MemRefType::try_from(ty).map(|ty| ty.element());
        let is_held =
            |&ty: &Type| operations::is_scalar(ty) && operations::padded_width(ty).is_none();
        let element = element.map_err(|_| Reason::Layout(ty))?;
        let element = Some(element).filter(is_held).ok_or(Reason::Type(element))?;
        let mut rank = ir::strides(ty).ok_or(Reason::Layout(ty))?.len();
        // Front ends also keep a scalar in a `memref<1xf64>`.
        if is_local && ir::shape(ty).is_some_and(|shape| shape.iter().all(|&size| size == Some(1)))
        {
            rank = 0;
        }
        let position = self.source.arrays.len();
        self.first_users
            .extend(self.current.map(|op| (position, op)));
        self.source.arrays.push(Array {
            value: memref,
            rank,
            element,
            home: if is_local { Home::Local } else { Home::Host },
            writers: Vec::new(),
        });
        Ok(position)
    }
}

/// Whether all else that uses `memref`, a scalar on the stack, follows `store` in its block. It might as well be
/// allocated there. Under a condition the store kills nothing, and only a birth shows that no value comes in.
fn starts_a_scalar<'c>(store: Op<'c>, memref: Value<'c>) -> bool {
    let follows = |user: Op<'c>| {
        let beside = store.block().and_then(|block| user.ancestor_in(block));
        user == store
            || operations::as_memory_op(user).is_some()
                && beside.is_some_and(|own| store.is_before(own))
    };
    memref
        .defining_op()
        .is_some_and(|op| op.is("memref.alloca"))
        && ir::shape(memref.ty()).is_some_and(|sizes| sizes.is_empty())
        && operations::is_private(memref)
        && memref.users().into_iter().all(follows)
}

/// The operands that `expr` uses.
fn inputs<'c>(expr: &Expr, operands: &[Value<'c>]) -> Vec<Value<'c>> {
    match expr {
        Expr::Constant(_) => Vec::new(),
        Expr::Input(position) => vec![operands[*position]],
        Expr::Binary(_, left, right) => [inputs(left, operands), inputs(right, operands)].concat(),
    }
}

//! Reads operations into a [`Source`], or says why they cannot be in a SCoP. It changes no IR.

use super::affine::{Scope, are_equal};
use super::operations::{self, MemoryOp, as_memory_op};
use super::refusal::{Reason, Refusal};
use super::source::{Access, Array, Segment, Source, Unit};
use crate::loops::affine_loops;
use polyacc_dialects::prelude::*;
use polyacc_dialects::{affine, ir};

type Result<'c, T = ()> = std::result::Result<T, Refusal<'c>>;

#[derive(Default)]
pub(super) struct Reader<'c> {
    source: Source<'c>,
    scope: Scope<'c>,
    /// The loops around the current operation.
    loops: Vec<usize>,
    /// What those and the `affine.if`s around it imply.
    constraints: Vec<String>,
    /// Whether the next unit joins the last segment.
    in_segment: bool,
}

impl<'c> Reader<'c> {
    /// Adds the next operation of the SCoP's own block. After a refusal, add no more.
    pub fn top_level(&mut self, op: Op<'c>) -> Result<'c> {
        // These run whatever the loops before them do, so they may move even if they can trap.
        let can_move = operations::is_function_of_operands(op) || operations::is_allocation(op);
        if can_move && self.is_invariant(op) {
            self.source.hoisted.push(op);
        } else if op.is("memref.dealloc") && self.is_invariant(op) {
            self.source.sunk.push(op);
        } else if operations::is_allocation(op) {
            return Err(Reason::UnknownOperation.at(op));
        } else {
            self.op(op)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Source<'c> {
        Source {
            params: self.scope.params,
            ..self.source
        }
    }

    fn is_invariant(&self, op: Op<'c>) -> bool {
        (op.operands().iter()).all(|operand| !self.scope.inner.contains(operand))
    }

    fn op(&mut self, op: Op<'c>) -> Result<'c> {
        match op.name() {
            "affine.for" | "affine.parallel" | "affine.if" if !op.results().is_empty() => {
                check_types(op)?;
                Err(Reason::CarriesValues.at(op))
            }
            "affine.for" | "affine.parallel" => self.affine_loop(op),
            "affine.if" => self.affine_if(op),
            _ => self.unit(op),
        }
    }

    fn affine_loop(&mut self, op: Op<'c>) -> Result<'c> {
        let loops = affine_loops(op).ok_or(Reason::UnknownOperation.at(op))?;
        for each in &loops {
            let constraint = self.scope.loop_constraint(each).map_err(|why| why.at(op))?;
            self.constraints.push(constraint);
            self.scope.iterators.push(each.variable);
            self.scope.inner.insert(each.variable);
            self.loops.push(self.source.loops.len());
            self.source
                .loops
                .push(self.source.units.len()..self.source.units.len());
        }
        self.block(op.body())?;
        for id in self.loops.split_off(self.loops.len() - loops.len()) {
            self.source.loops[id].end = self.source.units.len();
            self.scope.iterators.pop();
            self.constraints.pop();
        }
        Ok(())
    }

    fn affine_if(&mut self, op: Op<'c>) -> Result<'c> {
        let constraints = branch_constraints(&mut self.scope, op)?;
        for (branch, constraint) in op.blocks().into_iter().zip(constraints) {
            self.constraints.push(constraint);
            self.block(branch)?;
            self.constraints.pop();
        }
        Ok(())
    }

    fn block(&mut self, block: Block<'c>) -> Result<'c> {
        self.in_segment = false;
        for op in block.ops().into_iter().filter(|op| !op.is("affine.yield")) {
            self.op(op)?;
        }
        self.in_segment = false;
        Ok(())
    }

    fn unit(&mut self, op: Op<'c>) -> Result<'c> {
        if self.set_aside(op)? {
            return Ok(());
        }
        let position = self.source.units.len();
        if !std::mem::replace(&mut self.in_segment, true) {
            self.source.segments.push(Segment {
                units: position..position,
                loops: self.loops.clone(),
                iterators: self.scope.iterators.clone(),
                constraints: self.constraints.clone(),
            });
        }
        let segment = self.source.segments.len() - 1;
        let mut unit = Unit {
            op,
            segment,
            inputs: Vec::new(),
            reads: Vec::new(),
            writes: false,
        };
        self.part(op, &mut unit)?;
        self.source.units.push(unit);
        self.source.segments[segment].units.end = position + 1;
        let results = op.results().into_iter();
        self.source
            .definitions
            .extend(results.map(|result| (result, position)));
        Ok(())
    }

    /// Deals with `op` if no statement is to hold it: it is hoisted, or it manages a local buffer.
    fn set_aside(&mut self, op: Op<'c>) -> Result<'c, bool> {
        if operations::is_speculatable(op) && self.is_invariant(op) {
            self.source.hoisted.push(op);
        } else if operations::is_allocation(op) {
            let is_plain = |user: Op| user.is("memref.dealloc") || as_memory_op(user).is_some();
            if !op.result(0).users().into_iter().all(is_plain) {
                return Err(Reason::EscapingBuffer.at(op));
            }
            self.scope.inner.insert(op.result(0));
        } else {
            return Ok(op.is("memref.dealloc") && self.is_local(op.operand(0)));
        }
        Ok(true)
    }

    fn is_local(&self, memref: Value<'c>) -> bool {
        self.scope.inner.contains(&memref)
            && memref.defining_op().is_some_and(operations::is_allocation)
    }

    /// Adds `op`, which is the operation of `unit` or nested in it.
    fn part(&mut self, op: Op<'c>, unit: &mut Unit<'c>) -> Result<'c> {
        let mut inputs = op.operands();
        if let Some(memory_op) = as_memory_op(op) {
            inputs = Vec::from_iter(memory_op.stored);
            self.access(op, &memory_op, unit)?;
        } else {
            self.check_computation(op)?;
        }
        unit.inputs.extend(inputs);
        self.scope.inner.extend(op.results());
        for nested in op.blocks().into_iter().flat_map(Block::ops) {
            if !self.set_aside(nested)? {
                self.part(nested, unit)?;
            }
        }
        Ok(())
    }

    fn check_computation(&mut self, op: Op<'c>) -> Result<'c> {
        match op.name() {
            "scf.if" | "scf.yield" | "affine.yield" => {}
            "affine.if" => drop(
                self.scope
                    .without_params(|scope| branch_constraints(scope, op))?,
            ),
            "affine.for" | "affine.parallel" => return Err(Reason::LoopUnderCondition.at(op)),
            "func.call" | "func.call_indirect" | "llvm.call" => return Err(Reason::Call.at(op)),
            _ if operations::is_other_loop(op) => return Err(Reason::OtherLoop.at(op)),
            _ if operations::is_affine_arithmetic(op) => {
                let results = self
                    .scope
                    .without_params(|scope| scope.results(op, &op.operands()));
                results.map_err(|why| why.at(op))?;
            }
            _ if operations::is_arithmetic(op) => {}
            _ => return Err(Reason::UnknownOperation.at(op)),
        }
        check_types(op)
    }

    fn access(&mut self, op: Op<'c>, memory_op: &MemoryOp<'c>, unit: &mut Unit<'c>) -> Result<'c> {
        let array = self.array(memory_op.memref).map_err(|why| why.at(op))?;
        let mut subscripts = self
            .scope
            .results(op, &memory_op.indices)
            .map_err(|why| why.at(op))?;
        subscripts.truncate(self.source.arrays[array].rank);
        self.source
            .accesses
            .insert(op, Access { array, subscripts });
        if memory_op.stored.is_some() {
            unit.writes = true;
            self.source.arrays[array]
                .writers
                .push(self.source.units.len());
        } else {
            unit.reads.push(array);
        }
        Ok(())
    }

    fn array(&mut self, memref: Value<'c>) -> std::result::Result<usize, Reason<'c>> {
        let arrays = &self.source.arrays;
        if let Some(known) = arrays
            .iter()
            .position(|array| are_equal(array.memref, memref))
        {
            return Ok(known);
        }
        let (ty, is_local) = (memref.ty(), self.is_local(memref));
        if self.scope.inner.contains(&memref) && !is_local {
            return Err(Reason::VaryingBuffer);
        }
        let element = MemRefType::try_from(ty)
            .map_err(|_| Reason::Type(ty))?
            .element();
        if !operations::is_scalar(element) || operations::padded_width(element).is_some() {
            return Err(Reason::Type(ty));
        }
        let mut rank = ir::strides(ty).ok_or(Reason::Layout(ty))?.len();
        // Front ends also keep a scalar in a `memref<1xf64>`.
        if is_local && ir::shape(ty).is_some_and(|shape| shape.iter().all(|&size| size == Some(1)))
        {
            rank = 0;
        }
        self.source.arrays.push(Array {
            memref,
            rank,
            element,
            is_local,
            writers: Vec::new(),
        });
        Ok(self.source.arrays.len() - 1)
    }
}

fn branch_constraints<'c>(scope: &mut Scope<'c>, op: Op<'c>) -> Result<'c, [String; 2]> {
    let set = op.attr("condition").and_then(affine::constraints);
    let set = set.ok_or(Reason::UnknownOperation.at(op))?;
    scope
        .branch_constraints(&set, &op.operands())
        .map_err(|why| why.at(op))
}

fn check_types(op: Op<'_>) -> Result<'_> {
    let mut types = op.operands().into_iter().chain(op.results()).map(Value::ty);
    let unsupported = types.find(|&ty| !operations::is_scalar(ty));
    unsupported.map_or(Ok(()), |ty| Err(Reason::Type(ty).at(op)))
}

//! The operations that statements hold.

use super::{Reader, Result};
use crate::import::refusal::{Reason, Refusal};
use crate::import::source::{Access, Home, Kind, Segment, Subscript, Unit};
use crate::loops::{counted_loops, is_counted_loop, is_loop};
use crate::operations::{self, as_memory_op, is_branch};
use polyacc_dialects::prelude::*;

impl<'c> Reader<'c> {
    /// The segment that the next unit joins.
    pub(super) fn segment(&mut self) -> &mut Segment<'c> {
        let position = self.source.units.len();
        if !std::mem::replace(&mut self.in_segment, true) {
            self.source.segments.push(Segment {
                units: position..position,
                loops: self.loops.clone(),
                variables: self.scope.variables.clone(),
                constraints: self.scope.constraints.clone(),
                samples: self.scope.samples.clone(),
                births: Vec::new(),
            });
        }
        self.source.segments.last_mut().expect("one was added")
    }

    pub(super) fn start_unit(&mut self, op: Op<'c>, kind: Kind<'c>) -> Unit<'c> {
        self.segment();
        let first = self.source.accesses.len();
        Unit {
            op,
            kind,
            outer: self.guards.first().copied().unwrap_or(op),
            inputs: Vec::from_iter(self.guards.iter().flat_map(|guard| guard.operands())),
            accesses: first..first,
            reads: Vec::new(),
            writes: Vec::new(),
        }
    }

    pub(super) fn add_unit(&mut self, mut unit: Unit<'c>) {
        let position = self.source.units.len();
        unit.accesses.end = self.source.accesses.len();
        for access in &self.source.accesses[unit.accesses.clone()] {
            if access.writes {
                unit.writes.push(access.array);
                self.source.arrays[access.array].writers.push(position);
            } else {
                unit.reads.push(access.array);
            }
        }
        for result in unit.results() {
            self.source.definitions.insert(result, position);
        }
        self.define(unit.op, &unit.results());
        self.segment().units.end = position + 1;
        self.source.units.push(unit);
    }

    /// Records that `op` gives these values.
    fn define(&mut self, op: Op<'c>, values: &[Value<'c>]) {
        let operands = op.operands();
        if !op.is_pure() && Some(op) != self.current
            || operands.iter().any(|operand| self.data.contains(operand))
        {
            self.data.extend(values);
        } else if operands.iter().any(|operand| self.late.contains(operand)) {
            self.late.extend(values);
        }
        self.scope.inner.extend(values);
    }

    /// Adds a unit that writes or reads the scalar of an affine branch.
    pub(super) fn pass_through(&mut self, op: Op<'c>, kind: Kind<'c>, scalar: usize) {
        let mut unit = self.start_unit(op, kind);
        if let Kind::Give(value) = kind {
            unit.inputs.push(value);
        }
        self.source.accesses.push(Access {
            op,
            array: scalar,
            subscripts: Vec::new(),
            segment: self.source.segments.len() - 1,
            writes: matches!(kind, Kind::Give(_)),
        });
        self.add_unit(unit);
    }

    pub(super) fn whole(&mut self, op: Op<'c>) -> Result<'c> {
        let mut unit = self.start_unit(op, Kind::Whole);
        self.part(op, &mut unit)?;
        if let Some(stored) = self.just_stored(&unit) {
            self.source.accesses.pop();
            self.source.references.remove(&op);
            self.scope.forwarded.insert(op.result(0), stored);
            unit.kind = Kind::Forwarded(stored);
            unit.inputs.push(stored);
        }
        self.add_unit(unit);
        Ok(())
    }

    /// What a load of a scalar gets, if its segment has stored that. An accumulator is left in
    /// memory, so that each of its updates stays a statement.
    fn just_stored(&mut self, load: &Unit<'c>) -> Option<Value<'c>> {
        let first = self.segment().units.start;
        let source = &self.source;
        let access = &source.accesses[*source.references.get(&load.op)?];
        let writer = *source.arrays[access.array].writers.last()?;
        let store = &source.units[writer];
        let stored = as_memory_op(store.op)?.stored?;
        let is_fixed = |each: &Subscript| each.as_affine().is_some_and(|e| e.is_invariant());
        let is_same = !access.writes
            && writer >= first
            && store.outer == store.op
            && access.subscripts.iter().all(is_fixed)
            && source.accesses_of(writer)[0].subscripts == access.subscripts;
        let accumulates = || {
            let mut needed = source.slice(writer, first).into_iter();
            needed.any(|unit| source.units[unit].reads.contains(&access.array))
        };
        (is_same && !accumulates()).then_some(stored)
    }

    /// Keeps control that is not affine inside one statement, if a loop around it seems parallel.
    /// Otherwise the nests in it are better SCoPs of their own, which is what `refusal` brings about.
    pub(super) fn opaque(&mut self, op: Op<'c>, refusal: Refusal<'c>) -> Result<'c> {
        if self.loops.is_empty() {
            return Err(refusal);
        }
        self.check_not_late(op, &op.operands())?;
        let mut unit = self.start_unit(op, Kind::Whole);
        self.part(op, &mut unit)?;

        let accesses = &self.source.accesses[unit.accesses.start..];
        let is_own = |written: &Access<'c>| {
            let array = &self.source.arrays[written.array];
            let is_steady = |(dimension, subscript): (usize, &Subscript<'c>)| {
                let mut others = accesses.iter().filter(|each| each.array == written.array);
                subscript.as_affine().is_some_and(|e| !e.is_invariant())
                    && others.all(|other| other.subscripts[dimension] == *subscript)
            };
            array.rank == 0
                || matches!(array.home, Home::Local)
                || written.subscripts.iter().enumerate().any(is_steady)
        };
        if !accesses.iter().filter(|each| each.writes).all(is_own) {
            return Err(refusal);
        }
        self.add_unit(unit);
        Ok(())
    }

    /// Adds `op`, which is the operation of `unit` or nested in it.
    fn part(&mut self, op: Op<'c>, unit: &mut Unit<'c>) -> Result<'c> {
        if let Some(memory_op) = as_memory_op(op) {
            return self.access(op, memory_op, unit);
        }
        check_computation(op)?;
        unit.inputs.extend(op.operands());
        if op.blocks().is_empty() {
            return Ok(());
        }
        self.guards.push(op);
        for block in op.blocks() {
            self.scope.inner.extend(block.arguments());
            self.data.extend(block.arguments());
            for nested in block.ops() {
                if !self.set_aside(nested)? {
                    self.check_symbols(nested)?;
                    self.part(nested, unit)?;
                    self.define(nested, &nested.results());
                }
            }
        }
        self.guards.pop();
        Ok(())
    }
}

fn check_computation(op: Op<'_>) -> Result<'_> {
    match op.name() {
        "func.call" | "func.call_indirect" | "llvm.call" => return Err(Reason::Call.at(op)),
        "affine.yield" | "scf.yield" | "scf.condition" | "scf.for" | "scf.while"
        | "scf.index_switch" => {}
        "scf.reduce" | "scf.forall.in_parallel" if op.operands().is_empty() => {}
        _ if is_counted_loop(op) && counted_loops(op).is_some() => {
            if !op.results().is_empty() {
                return Err(Reason::CarriesValues.at(op));
            }
        }
        _ if is_loop(op) => return Err(Reason::OtherLoop.at(op)),
        _ if is_branch(op) || operations::is_affine_arithmetic(op) => {}
        _ if operations::is_arithmetic(op) || op.is("cf.assert") => {}
        _ => return Err(Reason::UnknownOperation.at(op)),
    }
    check_types(op)
}

pub(super) fn check_types(op: Op<'_>) -> Result<'_> {
    let mut types = op.operands().into_iter().chain(op.results()).map(Value::ty);
    let unsupported = types.find(|&ty| !operations::is_scalar(ty));
    match unsupported {
        Some(ty) if ty.is_mem_ref() && is_loop(op) => Err(Reason::CarriesBuffers.at(op)),
        Some(ty) if ty.is_mem_ref() => Err(Reason::VaryingBuffer.at(op)),
        Some(ty) => Err(Reason::Type(ty).at(op)),
        None => Ok(()),
    }
}

//! The steps of a register tile, on vectors.

use super::memory::Memory;
use crate::emit::advance;
use crate::emit::integers::Scope;
use crate::emit::statement::{Elements, Inliner};
use crate::options::FloatMode;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::{Address, Expr, Instance, Place};
use polyacc_polyhedral::cpu::VectorOperation;

/// That of an f32, the smaller of the two types of element.
const ALIGNMENT: i32 = 4;

pub(super) fn emit<'c>(
    scope: &mut Scope<'c>,
    inliner: &Inliner<'_, 'c, Memory<'_, 'c>>,
    count: i64,
    operation: &VectorOperation,
) {
    let (b, memory) = (scope.builder, inliner.memory);
    let lanes = Lanes { b, memory, count };
    match operation {
        VectorOperation::Compute(instance) => lanes.compute(scope, inliner, instance),
        VectorOperation::Broadcast(register, address) => {
            let place = Place::Memory(address.clone());
            let value = memory.read(scope, &place, memory.element(&place));
            memory.write(scope, &Place::Register(*register), lanes.broadcast(value));
        }
        VectorOperation::Load(register, address, count) => {
            let place = Place::Register(*register);
            let zeros = lanes.broadcast(b.const_float(memory.element(&place), 0.0));
            let names = ["llvm.intr.masked.load", "llvm.intr.masked.gather"];
            let value = lanes.access(scope, (address, count), names, [&[], &[zeros]])[0];
            memory.write(scope, &place, value);
        }
        VectorOperation::Store(register, address, count) => {
            let place = Place::Register(*register);
            let value = memory.read(scope, &place, lanes.of(memory.element(&place)));
            let names = ["llvm.intr.masked.store", "llvm.intr.masked.scatter"];
            lanes.access(scope, (address, count), names, [&[value], &[]]);
        }
    }
}

struct Lanes<'a, 'c> {
    b: Builder<'c>,
    memory: &'a Memory<'a, 'c>,
    count: i64,
}

impl<'c> Lanes<'_, 'c> {
    fn of(&self, element: Type<'c>) -> Type<'c> {
        (self.b).parse_type(&format!("vector<{}x{element}>", self.count))
    }

    fn broadcast(&self, value: Value<'c>) -> Value<'c> {
        match value.ty().is_vector() {
            true => value,
            false => (self.b.op("vector.broadcast").operands(&[value])).value(self.of(value.ty())),
        }
    }

    /// One of two intrinsics, for elements that are adjacent or not. Their pointers and their mask go
    /// between `stored` and `default`.
    fn access(
        &self,
        scope: &mut Scope<'c>,
        (address, count): (&Address, &Expr),
        [adjacent, apart]: [&str; 2],
        [stored, default]: [&[Value<'c>]; 2],
    ) -> Vec<Value<'c>> {
        let (b, place) = (self.b, Place::Memory(address.clone()));
        let (element, stride) = (
            self.memory.element(&place),
            self.memory.last_stride(address),
        );
        let first = self.memory.pointer(scope, &place, element);
        let numbers = Vec::from_iter(0..self.count);
        let numbers =
            b.constant(b.parse_attr(&format!("dense<{numbers:?}> : {}", self.of(scope.ty))));
        let mask = (b
            .op("arith.cmpi")
            .operands(&[numbers, self.broadcast(scope.value(count))]))
        .attr("predicate", b.i64_attr(Compare::Slt as i64))
        .value(self.of(b.int_type(1)));
        let types = Vec::from_iter(default.iter().map(|value| value.ty()));
        let call = |b: Builder<'c>, name: &str, pointers: Value<'c>| {
            let op = b
                .op(name)
                .operands(&[stored, &[pointers, mask], default].concat());
            let op = op.attr("alignment", b.i32_attr(ALIGNMENT)).results(&types);
            op.build().results()
        };
        if stride.as_constant() == Some(1) {
            return call(b, adjacent, first);
        }
        let offsets = b.muli(numbers, self.broadcast(stride));
        b.if_else(
            b.cmpi(Compare::Eq, stride, scope.constant(1)),
            &types,
            |b| call(b, adjacent, first),
            |b| call(b, apart, advance(b, first, offsets, element)),
        )
    }

    fn compute(
        &self,
        scope: &mut Scope<'c>,
        inliner: &Inliner<'_, 'c, Memory<'_, 'c>>,
        instance: &Instance,
    ) {
        let (b, mut values) = (self.b, inliner.captured.clone());
        let mut places = instance.places.iter();
        let mut place = || places.next().expect("each access has one");
        for op in inliner.statements[instance.statement.0].body().ops() {
            let operands = values.lookup_all(&op.operands());
            if op.is("polyacc.read") {
                let value = self.memory.read(scope, place(), self.of(op.result(0).ty()));
                values.insert(op.result(0), value);
            } else if op.is("polyacc.write") {
                self.memory
                    .write(scope, place(), self.broadcast(operands[0]));
            } else if operands.iter().any(|operand| operand.ty().is_vector()) {
                let operands = Vec::from_iter(operands.into_iter().map(|own| self.broadcast(own)));
                let flags = match inliner.fp {
                    FloatMode::Strict => "#arith.fastmath<none>",
                    _ => "#arith.fastmath<contract>",
                };
                let copy = b
                    .op(op.name())
                    .operands(&operands)
                    .attr("fastmath", b.parse_attr(flags));
                values.insert(op.result(0), copy.value(self.of(op.result(0).ty())));
            } else {
                inliner.copy_arithmetic(b, op, &mut values);
            }
        }
    }
}

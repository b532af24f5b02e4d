//! A CPU function's loads and stores: arrays, its own buffers, and registers.

use super::arrays::View;
use crate::emit::integers::Scope;
use crate::emit::statement::Elements;
use crate::emit::{advance, stored_type};
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::ArrayId;
use polyacc_polyhedral::code::{Address, Place};
use polyacc_polyhedral::cpu::Program;
use std::cell::RefCell;
use std::collections::HashMap;

pub(super) struct Memory<'a, 'c> {
    model: &'a Model<'c>,
    program: &'a Program,
    views: Vec<View<'c>>,
    /// The start of the function.
    entry: Block<'c>,
    /// The stack slots so far, by whether they are registers and their position. LLVM turns those of
    /// one element into registers.
    slots: RefCell<HashMap<(bool, usize), Value<'c>>>,
    /// The accesses to arrays so far.
    accesses: RefCell<Vec<Op<'c>>>,
}

impl<'a, 'c> Memory<'a, 'c> {
    pub fn new(
        model: &'a Model<'c>,
        program: &'a Program,
        views: Vec<View<'c>>,
        entry: Block<'c>,
    ) -> Self {
        Self {
            model,
            program,
            views,
            entry,
            slots: RefCell::default(),
            accesses: RefCell::default(),
        }
    }

    pub fn views(&self) -> &[View<'c>] {
        &self.views
    }

    /// The loads and stores of arrays since the last call.
    pub fn take_accesses(&self) -> Vec<Op<'c>> {
        self.accesses.take()
    }

    /// The type of the element at `place`.
    pub fn element(&self, place: &Place) -> Type<'c> {
        let array = match place {
            Place::Register(register) => self.program.registers[register.0],
            Place::Memory(Address::Local(buffer, _)) => self.program.locals[*buffer].0,
            Place::Memory(Address::Global(array, _)) => {
                self.program.arrays[self.position(*array)].like
            }
            _ => unreachable!("only a GPU has such a place"),
        };
        self.model.arrays[array.0].element
    }

    /// The elements between neighbours along the last subscript of an array.
    pub fn last_stride(&self, address: &Address) -> Value<'c> {
        let Address::Global(array, _) = address else {
            unreachable!("a register tile has only arrays")
        };
        let strides = &self.views[self.position(*array)].strides;
        strides[strides.len() - 1]
    }

    fn position(&self, id: ArrayId) -> usize {
        let position = self.program.arrays.iter().position(|array| array.id == id);
        position.expect("a program lists its arrays")
    }

    fn slot(
        &self,
        builder: Builder<'c>,
        key: (bool, usize),
        element: Type<'c>,
        length: i64,
    ) -> Value<'c> {
        *self.slots.borrow_mut().entry(key).or_insert_with(|| {
            let start = Builder::at_start(builder.context(), self.entry, builder.location());
            let slot = start.op("llvm.alloca").operands(&[start.const_i64(length)]);
            slot.attr("elem_type", start.type_attr(element))
                .value(start.pointer_type(0))
        })
    }

    pub fn pointer(&self, scope: &mut Scope<'c>, place: &Place, element: Type<'c>) -> Value<'c> {
        let builder = scope.builder;
        match place {
            Place::Register(register) => self.slot(builder, (true, register.0), element, 1),
            Place::Memory(Address::Local(buffer, offset)) => {
                let start = self.slot(
                    builder,
                    (false, *buffer),
                    element,
                    self.program.locals[*buffer].1,
                );
                advance(builder, start, scope.modular(offset), element)
            }
            Place::Memory(Address::Global(array, subscripts)) => {
                let view = &self.views[self.position(*array)];
                // A step for each dimension, so that LLVM hoists the row out of the innermost loop.
                let steps = subscripts.iter().zip(&view.strides);
                steps.fold(view.pointer, |pointer, (subscript, &stride)| {
                    advance(
                        builder,
                        pointer,
                        builder.muli(scope.value(subscript), stride),
                        element,
                    )
                })
            }
            _ => unreachable!("only a GPU has such a place"),
        }
    }

    fn note(&self, place: &Place, access: Op<'c>) {
        if let Place::Memory(Address::Global(..)) = place {
            self.accesses.borrow_mut().push(access);
        }
    }
}

/// LLVM vectorises no access to an `i1`, which in memory is a byte of 0 or 1.
fn in_memory<'c>(builder: Builder<'c>, ty: Type<'c>) -> Type<'c> {
    match ty == builder.int_type(1) {
        true => builder.int_type(8),
        false => stored_type(builder, ty),
    }
}

impl<'c> Elements<'c> for Memory<'_, 'c> {
    fn read(&self, scope: &mut Scope<'c>, place: &Place, ty: Type<'c>) -> Value<'c> {
        let (builder, stored) = (scope.builder, in_memory(scope.builder, ty));
        let pointer = self.pointer(scope, place, stored);
        let load = builder
            .op("llvm.load")
            .operands(&[pointer])
            .results(&[stored])
            .build();
        self.note(place, load);
        builder.int_cast(load.result(0), ty)
    }

    fn write(&self, scope: &mut Scope<'c>, place: &Place, value: Value<'c>) {
        let (builder, stored) = (scope.builder, in_memory(scope.builder, value.ty()));
        let value = match value.ty() == builder.int_type(1) {
            true => builder.op("arith.extui").operands(&[value]).value(stored),
            false => builder.int_cast(value, stored),
        };
        let operands = [value, self.pointer(scope, place, stored)];
        self.note(place, builder.op("llvm.store").operands(&operands).build());
    }
}

//! A kernel's loads and stores: global, shared and local memory, and registers.
//!
//! Arrays are bare pointers rather than memrefs, so that offsets keep the kernel's index
//! width and every access states its alignment.

use crate::emit::integers::Scope;
use crate::emit::statement::Elements;
use crate::emit::{advance, stored_type};
use crate::operations::scalar_bits;
use crate::reduce;
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::{Address, Expr, Node, Place, Register, Var, walk};
use polyacc_polyhedral::gpu::{Contents, IndexWidth, Kernel, Operation, Program};
use polyacc_polyhedral::{ArrayId, Operator};
use std::collections::BTreeMap;

pub(crate) struct Memory<'a, 'c> {
    model: &'a Model<'c>,
    program: &'a Program,
    kernel: &'a Kernel,
    arguments: Arguments<'a, 'c>,
    /// Stack slots, which LLVM turns into registers.
    slots: Vec<Value<'c>>,
    locals: Vec<Value<'c>>,
    /// For each register that is stored only if it was written, a slot that says whether it was.
    is_written: BTreeMap<usize, Value<'c>>,
}

/// A kernel's values for the fields of [`Kernel`] that have these names.
pub(crate) struct Arguments<'a, 'c> {
    pub arrays: &'a [Value<'c>],
    /// For [`Program::masks`].
    pub masks: BTreeMap<ArrayId, Value<'c>>,
    pub values: &'a [Value<'c>],
    pub shared: &'a [Value<'c>],
}

/// Between an element's own type and the one that it is stored as, or held as in a register.
fn convert<'c>(builder: Builder<'c>, value: Value<'c>, to: Type<'c>) -> Value<'c> {
    if value.ty() == to || !to.is_float() {
        return builder.int_cast(value, to);
    }
    let name = if to.is_f32() {
        "arith.extf"
    } else {
        "arith.truncf"
    };
    builder.op(name).operands(&[value]).value(to)
}

impl<'a, 'c> Memory<'a, 'c> {
    pub fn new(
        scope: &mut Scope<'c>,
        model: &'a Model<'c>,
        (program, kernel): (&'a Program, &'a Kernel),
        arguments: Arguments<'a, 'c>,
    ) -> Self {
        let builder = scope.builder;
        let mut memory = Self {
            model,
            program,
            kernel,
            arguments,
            slots: Vec::new(),
            locals: Vec::new(),
            is_written: BTreeMap::new(),
        };
        let mut allocate = |element: Type<'c>, length: i64| {
            let slot = builder
                .op("llvm.alloca")
                .operands(&[scope.constant(length)]);
            slot.attr("elem_type", builder.type_attr(element))
                .value(builder.pointer_type(0))
        };
        let registers =
            (0..kernel.registers.len()).map(|number| memory.held(builder, Register(number)));
        memory.slots = registers.map(|ty| allocate(ty, 1)).collect();
        let local =
            |&(array, length): &(ArrayId, i64)| allocate(memory.stored(builder, array), length);
        memory.locals = kernel.locals.iter().map(local).collect();
        walk(&kernel.body, &mut |node| {
            if let Node::Leaf(Operation::StoreIfWritten(registers, _)) = node {
                for register in registers {
                    let slot = memory.is_written.entry(register.0);
                    slot.or_insert_with(|| allocate(builder.int_type(1), 1));
                }
            }
        });
        memory
    }

    fn stored(&self, builder: Builder<'c>, array: ArrayId) -> Type<'c> {
        stored_type(builder, self.model.arrays[array.0].element)
    }

    fn held(&self, builder: Builder<'c>, register: Register) -> Type<'c> {
        match self.kernel.registers[register.0] {
            Contents::Element(array) => self.stored(builder, array),
            Contents::Single => Type::float32(builder.context()),
            Contents::Packed => builder.int_type(32),
        }
    }

    /// The SCoP's array that has the same type of elements.
    fn array(&self, address: &Address) -> ArrayId {
        match address {
            Address::Global(array, _) => self.program.element_of(*array),
            Address::Shared(buffer, _) => self.kernel.shared[*buffer].0,
            Address::Local(buffer, _) => self.kernel.locals[*buffer].0,
        }
    }

    /// The size of the element at `address`.
    pub fn bytes(&self, address: &Address) -> i64 {
        self.model.scop.arrays[self.array(address).0]
            .element_bytes
            .into()
    }

    pub fn combine(&self, scope: &mut Scope<'c>, operator: Operator, into: &Place, from: Register) {
        let term = self.get(scope.builder, from);
        let total = self.read(scope, into, term.ty());
        self.write(
            scope,
            into,
            reduce::combine(scope.builder, operator, total, term),
        );
    }

    pub fn combine_if_changed(
        &self,
        scope: &mut Scope<'c>,
        operator: Operator,
        into: &Place,
        from: Register,
    ) {
        let term = self.get(scope.builder, from);
        let operands = [self.read(scope, into, term.ty()), term];
        reduce::combine_if_changed(scope.builder, operator, operands, |inside, total| {
            self.write(&mut scope.nested(inside), into, total);
        });
    }

    fn set_written(&self, builder: Builder<'c>, register: Register, is_written: bool) {
        if let Some(&slot) = self.is_written.get(&register.0) {
            let operands = [builder.const_bool(is_written), slot];
            builder.op("llvm.store").operands(&operands).build();
        }
    }

    pub fn store_if_written(
        &self,
        scope: &mut Scope<'c>,
        registers: &[Register],
        address: &Address,
    ) {
        let builder = scope.builder;
        for (offset, &register) in (0..).zip(registers) {
            let load = builder
                .op("llvm.load")
                .operands(&[self.is_written[&register.0]]);
            builder.if_then(load.value(builder.int_type(1)), |inside| {
                self.store_registers(
                    &mut scope.nested(inside),
                    &[register],
                    &address.after(offset),
                );
            });
        }
    }

    /// Calls `mark` with the address of an element's byte in the mask of its array, if there is one.
    fn with_mask(
        &self,
        scope: &mut Scope<'c>,
        address: &Address,
        mark: impl FnOnce(Builder<'c>, Value<'c>),
    ) {
        let Address::Global(array, _) = address else {
            return;
        };
        let Some(&mask) = self.arguments.masks.get(array) else {
            return;
        };
        let builder = scope.builder;
        let number = builder
            .op("llvm.ptrtoint")
            .operands(&[mask])
            .value(builder.int_type(64));
        let exists = builder.cmpi(Compare::Ne, number, builder.const_i64(0));
        builder.if_then(exists, |inside| {
            let byte = self.offset(&mut scope.nested(inside), mask, address, inside.int_type(8));
            mark(inside, byte);
        });
    }

    pub fn reset(&self, builder: Builder<'c>, register: Register, operator: Operator) {
        self.set(
            builder,
            register,
            reduce::identity(builder, operator, self.held(builder, register)),
        );
    }

    /// If the elements are integers of an odd width, which a vector would pack, the address of each.
    fn one_by_one(
        &self,
        builder: Builder<'c>,
        address: &Address,
        count: usize,
    ) -> Option<Vec<Address>> {
        let bits = scalar_bits(self.stored(builder, self.array(address)))?;
        let each = (0..count as i64).map(|offset| address.after(offset));
        (count > 1 && i64::from(bits) != 8 * self.bytes(address)).then(|| each.collect())
    }

    pub fn load_registers(&self, scope: &mut Scope<'c>, registers: &[Register], address: &Address) {
        if let Some(addresses) = self.one_by_one(scope.builder, address, registers.len()) {
            return registers
                .chunks(1)
                .zip(addresses)
                .for_each(|(one, at)| self.load_registers(scope, one, &at));
        }
        let (builder, loaded) = (scope.builder, self.load(scope, address, registers.len()));
        if let [register] = registers {
            return self.set(builder, *register, loaded);
        }
        // LLVM splits a load whose only users extract elements, and cannot always merge it again.
        let frozen = builder.op("llvm.freeze").operands(&[loaded]);
        let loaded = frozen.value(loaded.ty());
        let types = vec![self.stored(builder, self.array(address)); registers.len()];
        let elements = builder
            .op("vector.to_elements")
            .operands(&[loaded])
            .results(&types)
            .build();
        self.set_all(builder, registers, elements.results());
    }

    pub fn store_registers(
        &self,
        scope: &mut Scope<'c>,
        registers: &[Register],
        address: &Address,
    ) {
        if let Some(addresses) = self.one_by_one(scope.builder, address, registers.len()) {
            return registers
                .chunks(1)
                .zip(addresses)
                .for_each(|(one, at)| self.store_registers(scope, one, &at));
        }
        let builder = scope.builder;
        let element = |&register: &Register| {
            convert(
                builder,
                self.get(builder, register),
                self.access_type(builder, address, 1),
            )
        };
        let value = match Vec::from_iter(registers.iter().map(element))[..] {
            [element] => element,
            ref elements => {
                let vector = builder.op("vector.from_elements").operands(elements);
                vector.value(self.access_type(builder, address, elements.len()))
            }
        };
        self.store(scope, address, registers.len(), value);
    }

    pub fn clear(&self, builder: Builder<'c>, register: Register) {
        let ty = self.held(builder, register);
        let zero = if ty.is_integer() {
            builder.const_int(ty, 0)
        } else {
            builder.const_float(ty, 0.0)
        };
        self.set(builder, register, zero);
        self.set_written(builder, register, false);
    }

    pub fn get(&self, builder: Builder<'c>, register: Register) -> Value<'c> {
        builder
            .op("llvm.load")
            .operands(&[self.slots[register.0]])
            .value(self.held(builder, register))
    }

    pub fn set(&self, builder: Builder<'c>, register: Register, value: Value<'c>) {
        let value = convert(builder, value, self.held(builder, register));
        builder
            .op("llvm.store")
            .operands(&[value, self.slots[register.0]])
            .build();
    }

    pub fn set_all(&self, builder: Builder<'c>, registers: &[Register], values: Vec<Value<'c>>) {
        registers
            .iter()
            .zip(values)
            .for_each(|(&register, value)| self.set(builder, register, value));
    }

    fn access_type(&self, builder: Builder<'c>, address: &Address, count: usize) -> Type<'c> {
        let element = self.stored(builder, self.array(address));
        if count == 1 {
            element
        } else {
            Type::vector(&[count as u64], element)
        }
    }

    fn alignment(&self, builder: Builder<'c>, address: &Address, count: usize) -> Attribute<'c> {
        builder.i64_attr(self.bytes(address) * count as i64)
    }

    fn load(&self, scope: &mut Scope<'c>, address: &Address, count: usize) -> Value<'c> {
        let (builder, pointer) = (scope.builder, self.pointer(scope, address));
        let load = builder.op("llvm.load").operands(&[pointer]);
        load.attr("alignment", self.alignment(builder, address, count))
            .value(self.access_type(builder, address, count))
    }

    fn store(&self, scope: &mut Scope<'c>, address: &Address, count: usize, value: Value<'c>) {
        let (builder, pointer) = (scope.builder, self.pointer(scope, address));
        let store = builder.op("llvm.store").operands(&[value, pointer]);
        store
            .attr("alignment", self.alignment(builder, address, count))
            .build();
        self.with_mask(scope, address, |builder, bytes| {
            let ones =
                builder.constant(builder.parse_attr(&format!("dense<1> : vector<{count}xi8>")));
            let store = builder.op("llvm.store").operands(&[ones, bytes]);
            store
                .attr("alignment", builder.i64_attr(count as i64))
                .build();
        });
    }

    pub fn pointer(&self, scope: &mut Scope<'c>, address: &Address) -> Value<'c> {
        let base = match address {
            Address::Global(array, _) => {
                self.arguments.arrays[self.kernel.arrays.partition_point(|(id, _)| id < array)]
            }
            Address::Shared(buffer, _) => self.arguments.shared[*buffer],
            Address::Local(buffer, _) => self.locals[*buffer],
        };
        let element = self.stored(scope.builder, self.array(address));
        self.offset(scope, base, address, element)
    }

    /// Where `address` is in an array of `element`s that starts at `base`.
    fn offset(
        &self,
        scope: &mut Scope<'c>,
        base: Value<'c>,
        address: &Address,
        element: Type<'c>,
    ) -> Value<'c> {
        let Some((last, outer)) = address.indices().split_last() else {
            return base;
        };
        let (builder, mut subscripts) = (scope.builder, outer.to_vec());
        let small = |subscript: &Expr| {
            Some(subscript.constant())
                .filter(|c| c.abs() < IndexWidth::SLACK)
                .unwrap_or(0)
        };
        // Neighbours in a row then share all their address arithmetic.
        let displacement = small(last);
        subscripts.push(last.clone() + -displacement);
        let mut terms = Vec::new();
        if let Address::Global(array, _) = *address {
            let is_long = self.program.element_limit(array) > IndexWidth::NARROW_ELEMENTS;
            let ty = if is_long {
                builder.int_type(64)
            } else {
                scope.ty
            };
            let mut wide = |expr: &Expr| {
                builder.int_cast(
                    scope.value(expr),
                    if outer.is_empty() { scope.ty } else { ty },
                )
            };
            let extents = Vec::from_iter(
                (1..=outer.len() as u32).map(|dim| wide(&Var::Extent(array, dim).into())),
            );
            // So do neighbours in a column. The shared offset may be outside the array, so it needs 64 bits.
            let rows = outer.last().filter(|_| is_long).map_or(0, small);
            if rows != 0 {
                subscripts[outer.len() - 1] = outer[outer.len() - 1].clone() + -rows;
            }
            let (subscripts, below) = (
                Vec::from_iter(subscripts.iter().map(&mut wide)),
                wide(&rows.into()),
            );
            let pairs = extents.iter().zip(&subscripts[1..]);
            terms.push(pairs.fold(subscripts[0], |rows, (&extent, &next)| {
                scope.add(scope.multiply(rows, extent), next)
            }));
            terms.extend(
                extents
                    .last()
                    .filter(|_| rows != 0)
                    .map(|&extent| scope.multiply(below, extent)),
            );
        } else {
            terms.push(scope.modular(&subscripts[0]));
        }
        terms.extend((displacement != 0).then(|| scope.constant(displacement)));
        terms.into_iter().fold(base, |pointer, count| {
            advance(builder, pointer, count, element)
        })
    }
}

impl<'c> Elements<'c> for Memory<'_, 'c> {
    fn read(&self, scope: &mut Scope<'c>, place: &Place, ty: Type<'c>) -> Value<'c> {
        let value = match place {
            Place::Register(register) => self.get(scope.builder, *register),
            Place::Memory(address) => self.load(scope, address, 1),
            Place::Value(array) => {
                self.arguments.values[self.kernel.values.partition_point(|id| id < array)]
            }
            Place::Atomic(_, operator) => reduce::identity(scope.builder, *operator, ty),
        };
        convert(scope.builder, value, ty)
    }

    fn write(&self, scope: &mut Scope<'c>, place: &Place, value: Value<'c>) {
        let builder = scope.builder;
        let value = builder.int_cast(value, stored_type(builder, value.ty()));
        match place {
            Place::Register(register) => {
                self.set(builder, *register, value);
                self.set_written(builder, *register, true);
            }
            Place::Memory(address) => self.store(scope, address, 1, value),
            Place::Atomic(address, operator) => {
                let pointer = self.pointer(scope, address);
                let found = reduce::combine_atomically(builder, *operator, pointer, value);
                self.with_mask(scope, address, |builder, byte| {
                    let mark = |builder: Builder<'c>| {
                        reduce::store_atomically(
                            builder,
                            builder.const_int(builder.int_type(8), 1),
                            byte,
                        );
                    };
                    match (operator, found) {
                        // `if term > element { element = term }` may have written nothing.
                        (Operator::Min(_) | Operator::Max(_), Some(found)) => {
                            reduce::combine_if_changed(
                                builder,
                                *operator,
                                [found, value],
                                |inside, _| mark(inside),
                            );
                        }
                        _ => mark(builder),
                    }
                });
            }
            Place::Value(_) => unreachable!("a scalar that is written does not go by value"),
        }
    }
}

//! A kernel's loads and stores: global, shared and local memory, and registers.
//!
//! Device arrays are bare pointers rather than memrefs, so that offsets keep the kernel's index
//! width and every access states its alignment.

use super::integers::Scope;
use crate::reduce;
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::Var;
use polyacc_polyhedral::gpu::{Address, IndexWidth, Kernel, Place, Register};
use polyacc_polyhedral::{ArrayId, Operator};

pub(super) struct Memory<'a, 'c> {
    model: &'a Model<'c>,
    kernel: &'a Kernel,
    arguments: Arguments<'a, 'c>,
    /// Stack slots, which LLVM turns into registers.
    slots: Vec<Value<'c>>,
    locals: Vec<Value<'c>>,
}

/// A kernel's block arguments for the fields of [`Kernel`] that have these names.
pub(super) struct Arguments<'a, 'c> {
    pub arrays: &'a [Value<'c>],
    pub scratch: &'a [Value<'c>],
    pub values: &'a [Value<'c>],
    pub shared: &'a [Value<'c>],
}

/// The type that stands for `element` in the LLVM dialect.
fn stored_type<'c>(builder: Builder<'c>, element: Type<'c>) -> Type<'c> {
    if element.is_index() {
        builder.int_type(64)
    } else {
        element
    }
}

/// The type of a buffer of [`Kernel::shared`].
pub(super) fn shared_type<'c>(builder: Builder<'c>, element: Type<'c>, length: i64) -> Type<'c> {
    let element = stored_type(builder, element);
    builder.parse_type(&format!(
        "memref<{length}x{element}, #gpu.address_space<workgroup>>"
    ))
}

impl<'a, 'c> Memory<'a, 'c> {
    pub fn new(
        scope: &mut Scope<'c>,
        model: &'a Model<'c>,
        kernel: &'a Kernel,
        arguments: Arguments<'a, 'c>,
    ) -> Self {
        let builder = scope.builder;
        let mut allocate = |(array, length): (ArrayId, i64)| {
            let element = builder.type_attr(stored_type(builder, model.arrays[array.0].element));
            let slot = builder
                .op("llvm.alloca")
                .operands(&[scope.constant(length)]);
            slot.attr("elem_type", element)
                .value(builder.pointer_type(0))
        };
        let slots = kernel
            .registers
            .iter()
            .map(|&array| allocate((array, 1)))
            .collect();
        let locals = kernel.locals.iter().copied().map(allocate).collect();
        Self {
            model,
            kernel,
            arguments,
            slots,
            locals,
        }
    }

    fn stored(&self, builder: Builder<'c>, array: ArrayId) -> Type<'c> {
        stored_type(builder, self.model.arrays[array.0].element)
    }

    fn array(&self, address: &Address) -> ArrayId {
        match address {
            Address::Global(array, _) => *array,
            Address::Shared(buffer, _) => self.kernel.shared[*buffer].0,
            Address::Local(buffer, _) => self.kernel.locals[*buffer].0,
            Address::Scratch(_) => {
                self.kernel
                    .scratch
                    .expect("a kernel lists its scratch buffer")
                    .array
            }
        }
    }

    /// Reads an element as a value of type `ty`.
    pub fn read(&self, scope: &mut Scope<'c>, place: &Place, ty: Type<'c>) -> Value<'c> {
        let value = match place {
            Place::Register(register) => self.get(scope.builder, *register),
            Place::Memory(address) => self.load(scope, address, 1),
            Place::Value(array) => {
                self.arguments.values[self.kernel.values.partition_point(|id| id < array)]
            }
            Place::Atomic(_, operator) => reduce::identity(scope.builder, *operator, ty),
        };
        scope.builder.int_cast(value, ty)
    }

    pub fn write(&self, scope: &mut Scope<'c>, place: &Place, value: Value<'c>) {
        let value = scope
            .builder
            .int_cast(value, stored_type(scope.builder, value.ty()));
        match place {
            Place::Register(register) => self.set(scope.builder, *register, value),
            Place::Memory(address) => self.store(scope, address, 1, value),
            Place::Atomic(address, operator) => {
                let (_, pointer, _) = self.access(scope, address, 1);
                reduce::combine_atomically(scope.builder, *operator, pointer[0], value);
            }
            Place::Value(_) => unreachable!("a scalar that is written does not go by value"),
        }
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

    pub fn reset(&self, builder: Builder<'c>, register: Register, operator: Operator) {
        let ty = self.stored(builder, self.kernel.registers[register.0]);
        self.set(builder, register, reduce::identity(builder, operator, ty));
    }

    pub fn exchange(&self, builder: Builder<'c>, into: Register, from: Register, mask: u32) {
        self.set(
            builder,
            into,
            reduce::exchange(builder, self.get(builder, from), mask),
        );
    }

    pub fn load_registers(&self, scope: &mut Scope<'c>, registers: &[Register], address: &Address) {
        let (builder, loaded) = (scope.builder, self.load(scope, address, registers.len()));
        if let [register] = registers {
            return self.set(builder, *register, loaded);
        }
        let types = vec![self.stored(builder, self.array(address)); registers.len()];
        let elements = builder
            .op("vector.to_elements")
            .operands(&[loaded])
            .results(&types)
            .build();
        for (&register, element) in registers.iter().zip(elements.results()) {
            self.set(builder, register, element);
        }
    }

    pub fn store_registers(
        &self,
        scope: &mut Scope<'c>,
        registers: &[Register],
        address: &Address,
    ) {
        let builder = scope.builder;
        let value = match Vec::from_iter(
            registers
                .iter()
                .map(|&register| self.get(builder, register)),
        )[..]
        {
            [element] => element,
            ref elements => {
                let vector = builder.op("vector.from_elements").operands(elements);
                vector.value(self.access_type(builder, address, elements.len()))
            }
        };
        self.store(scope, address, registers.len(), value);
    }

    pub fn clear(&self, builder: Builder<'c>, register: Register) {
        let ty = self.stored(builder, self.kernel.registers[register.0]);
        let zero = if ty.is_integer() {
            builder.const_int(ty, 0)
        } else {
            builder.const_float(ty, 0.0)
        };
        self.set(builder, register, zero);
    }

    fn get(&self, builder: Builder<'c>, register: Register) -> Value<'c> {
        let ty = self.stored(builder, self.kernel.registers[register.0]);
        builder
            .op("llvm.load")
            .operands(&[self.slots[register.0]])
            .value(ty)
    }

    fn set(&self, builder: Builder<'c>, register: Register, value: Value<'c>) {
        builder
            .op("llvm.store")
            .operands(&[value, self.slots[register.0]])
            .build();
    }

    fn access_type(&self, builder: Builder<'c>, address: &Address, count: usize) -> Type<'c> {
        let element = self.stored(builder, self.array(address));
        if count == 1 {
            element
        } else {
            Type::vector(&[count as u64], element)
        }
    }

    fn load(&self, scope: &mut Scope<'c>, address: &Address, count: usize) -> Value<'c> {
        let (dialect, operands, alignment) = self.access(scope, address, count);
        let (builder, name) = (scope.builder, format!("{dialect}.load"));
        let load = builder
            .op(&name)
            .operands(&operands)
            .attr("alignment", alignment);
        load.value(self.access_type(builder, address, count))
    }

    fn store(&self, scope: &mut Scope<'c>, address: &Address, count: usize, value: Value<'c>) {
        let (dialect, operands, alignment) = self.access(scope, address, count);
        let name = format!("{dialect}.store");
        let store = scope
            .builder
            .op(&name)
            .operands(&[value])
            .operands(&operands);
        store.attr("alignment", alignment).build();
    }

    /// The dialect that accesses `count` elements at `address`, its operands and their alignment.
    fn access(
        &self,
        scope: &mut Scope<'c>,
        address: &Address,
        count: usize,
    ) -> (&'static str, Vec<Value<'c>>, Attribute<'c>) {
        let builder = scope.builder;
        let bytes = self.model.scop.arrays[self.array(address).0].element_bytes;
        let alignment = builder.i64_attr(i64::from(bytes) * count as i64);
        match address {
            Address::Global(array, _) => {
                let position = self.kernel.arrays.partition_point(|(id, _)| id < array);
                (
                    "llvm",
                    vec![self.pointer(scope, self.arguments.arrays[position], address)],
                    alignment,
                )
            }
            Address::Local(buffer, _) => (
                "llvm",
                vec![self.pointer(scope, self.locals[*buffer], address)],
                alignment,
            ),
            Address::Scratch(_) => (
                "llvm",
                vec![self.pointer(scope, self.arguments.scratch[0], address)],
                alignment,
            ),
            Address::Shared(buffer, offset) => {
                // Added after the cast, the constant becomes part of the instruction.
                let base =
                    builder.int_cast(scope.value(&offset.variable_part()), builder.index_type());
                let index = builder.addi(base, builder.const_index(offset.constant()));
                (
                    if count == 1 { "memref" } else { "vector" },
                    vec![self.arguments.shared[*buffer], index],
                    alignment,
                )
            }
        }
    }

    fn pointer(&self, scope: &mut Scope<'c>, base: Value<'c>, address: &Address) -> Value<'c> {
        let (array, subscripts) = (self.array(address), address.indices());
        let Some((last, outer)) = subscripts.split_last() else {
            return base;
        };
        // Neighbours in a row then share all their address arithmetic.
        let small = last.constant().abs() < IndexWidth::SLACK;
        let displacement = if small { last.constant() } else { 0 };
        let mut offset = None;
        for (dim, subscript) in (0..).zip(outer.iter().chain([&(last.clone() + -displacement)])) {
            let subscript = scope.value(subscript);
            offset = Some(offset.map_or(subscript, |rows| {
                let extent = scope.value(&Var::Extent(array, dim).into());
                scope.add(scope.multiply(rows, extent), subscript)
            }));
        }
        let displacement = (displacement != 0).then(|| scope.constant(displacement));
        let builder = scope.builder;
        offset
            .into_iter()
            .chain(displacement)
            .fold(base, |pointer, elements| {
                const DYNAMIC_INDEX: i32 = i32::MIN;
                builder
                    .op("llvm.getelementptr")
                    .operands(&[pointer, elements])
                    .attr(
                        "rawConstantIndices",
                        builder.i32_array_attr(&[DYNAMIC_INDEX]),
                    )
                    .attr("elem_type", builder.type_attr(self.stored(builder, array)))
                    .value(pointer.ty())
            })
    }
}

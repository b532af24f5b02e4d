//! Types and attributes, in the builder's context.

use super::Builder;
use crate::glue::lend;
use melior::ir::attribute::{
    ArrayAttribute, DenseI32ArrayAttribute, DenseI64ArrayAttribute, IntegerAttribute, TypeAttribute,
};
use melior::ir::r#type::{FunctionType, IntegerType};
use melior::ir::{Attribute, Type};
use mlir_sys::{mlirFlatSymbolRefAttrGet, mlirStringAttrGet, mlirSymbolRefAttrGet};

impl<'c> Builder<'c> {
    /// `index`
    pub fn index_type(self) -> Type<'c> {
        Type::index(self.context)
    }

    /// A signless integer type.
    pub fn int_type(self, bits: u32) -> Type<'c> {
        IntegerType::new(self.context, bits).into()
    }

    /// `!llvm.ptr<address_space>`
    pub fn pointer_type(self, address_space: u32) -> Type<'c> {
        melior::dialect::llvm::r#type::pointer(self.context, address_space)
    }

    /// `(inputs) -> results`
    pub fn function_type(self, inputs: &[Type<'c>], results: &[Type<'c>]) -> Type<'c> {
        FunctionType::new(self.context, inputs, results).into()
    }

    /// A type from text that the compiler wrote. Panics if it does not parse.
    #[track_caller]
    pub fn parse_type(self, text: &str) -> Type<'c> {
        Type::parse(self.context, text).unwrap_or_else(|| panic!("`{text}` is not a type"))
    }

    /// An attribute from text that the compiler wrote. Panics if it does not parse.
    #[track_caller]
    pub fn parse_attr(self, text: &str) -> Attribute<'c> {
        let attr = Attribute::parse(self.context, text);
        attr.unwrap_or_else(|| panic!("`{text}` is not an attribute"))
    }

    /// `unit`
    pub fn unit_attr(self) -> Attribute<'c> {
        Attribute::unit(self.context)
    }

    /// A string of any bytes.
    pub fn string_attr(self, text: &(impl AsRef<[u8]> + ?Sized)) -> Attribute<'c> {
        // SAFETY: the context copies the bytes.
        unsafe { Attribute::from_raw(mlirStringAttrGet(self.context.to_raw(), lend(text))) }
    }

    /// An integer of an integer or index type.
    pub fn int_attr(self, ty: Type<'c>, value: i64) -> Attribute<'c> {
        IntegerAttribute::new(ty, value).into()
    }

    /// `value : i32`
    pub fn i32_attr(self, value: i32) -> Attribute<'c> {
        self.int_attr(self.int_type(32), value.into())
    }

    /// `value : i64`
    pub fn i64_attr(self, value: i64) -> Attribute<'c> {
        self.int_attr(self.int_type(64), value)
    }

    /// `array<i32: ...>`
    pub fn i32_array_attr(self, values: &[i32]) -> Attribute<'c> {
        DenseI32ArrayAttribute::new(self.context, values).into()
    }

    /// `array<i64: ...>`
    pub fn i64_array_attr(self, values: &[i64]) -> Attribute<'c> {
        DenseI64ArrayAttribute::new(self.context, values).into()
    }

    /// `[...]`
    pub fn array_attr(self, elements: &[Attribute<'c>]) -> Attribute<'c> {
        ArrayAttribute::new(self.context, elements).into()
    }

    /// A type as an attribute.
    pub fn type_attr(self, ty: Type<'c>) -> Attribute<'c> {
        TypeAttribute::new(ty).into()
    }

    /// `@root::@nested...`
    pub fn symbol_attr(self, root: &str, nested: &[&str]) -> Attribute<'c> {
        let context = self.context.to_raw();
        // SAFETY: the context copies the names, and the nested references are flat.
        unsafe {
            let nested = nested.iter();
            let nested =
                Vec::from_iter(nested.map(|&name| mlirFlatSymbolRefAttrGet(context, lend(name))));
            let count = nested.len() as isize;
            Attribute::from_raw(mlirSymbolRefAttrGet(
                context,
                lend(root),
                count,
                nested.as_ptr(),
            ))
        }
    }
}

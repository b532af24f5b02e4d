//! Any operation, by name.

use super::Builder;
use crate::glue::lend;
use crate::ir::{Op, Value};
use melior::ir::attribute::DenseI32ArrayAttribute;
use melior::ir::{Attribute, AttributeLike, Type, TypeLike};
use mlir_sys::*;

/// An operation in the making: see [`Builder::op`].
#[must_use = "nothing is created before `build` or `value`"]
pub struct OpBuilder<'c, 'n> {
    builder: Builder<'c>,
    name: &'n str,
    operands: Vec<MlirValue>,
    results: Vec<MlirType>,
    attributes: Vec<MlirNamedAttribute>,
    regions: usize,
}

impl<'c> Builder<'c> {
    /// Starts an operation: `b.op("arith.addf").operands(&[x, y]).value(x.ty())`.
    pub fn op<'n>(self, name: &'n str) -> OpBuilder<'c, 'n> {
        OpBuilder {
            builder: self,
            name,
            operands: Vec::new(),
            results: Vec::new(),
            attributes: Vec::new(),
            regions: 0,
        }
    }
}

impl<'c> OpBuilder<'c, '_> {
    /// Appends operands.
    pub fn operands(mut self, operands: &[Value<'c>]) -> Self {
        self.operands.extend(operands.iter().map(|value| value.raw));
        self
    }

    /// Gives all the operands of an operation that has `operandSegmentSizes`.
    pub fn segments(self, segments: &[&[Value<'c>]]) -> Self {
        let sizes: Vec<_> = segments.iter().map(|list| list.len() as i32).collect();
        let sizes = DenseI32ArrayAttribute::new(self.builder.context, &sizes);
        self.operands(&segments.concat())
            .attr("operandSegmentSizes", sizes)
    }

    /// Appends results.
    pub fn results(mut self, types: &[Type<'c>]) -> Self {
        self.results.extend(types.iter().map(TypeLike::to_raw));
        self
    }

    /// Adds an attribute, inherent or not.
    pub fn attr(mut self, name: &str, value: impl Into<Attribute<'c>>) -> Self {
        // SAFETY: the context copies the name.
        let name = unsafe { mlirIdentifierGet(self.builder.context.to_raw(), lend(name)) };
        let attribute = value.into().to_raw();
        self.attributes.push(MlirNamedAttribute { name, attribute });
        self
    }

    /// Adds a string attribute.
    pub fn string(self, name: &str, value: &str) -> Self {
        let value = self.builder.string_attr(value);
        self.attr(name, value)
    }

    /// Adds a unit attribute if `set`.
    pub fn flag(self, name: &str, set: bool) -> Self {
        let unit = self.builder.unit_attr();
        if set { self.attr(name, unit) } else { self }
    }

    /// Adds empty regions, which [`Op::append_block`] fills.
    pub fn regions(mut self, count: usize) -> Self {
        self.regions += count;
        self
    }

    /// Creates the operation at the insertion point.
    pub fn build(self) -> Op<'c> {
        let (operands, results, attributes) = (&self.operands, &self.results, &self.attributes);
        // SAFETY: the state copies each list, and the operation takes the regions. Creation fails
        // only when result types are inferred, which they are not.
        let op = unsafe {
            let mut state = mlirOperationStateGet(lend(self.name), self.builder.location.to_raw());
            mlirOperationStateAddOperands(&mut state, operands.len() as isize, operands.as_ptr());
            mlirOperationStateAddResults(&mut state, results.len() as isize, results.as_ptr());
            mlirOperationStateAddAttributes(
                &mut state,
                attributes.len() as isize,
                attributes.as_ptr(),
            );
            for _ in 0..self.regions {
                mlirOperationStateAddOwnedRegions(&mut state, 1, &mlirRegionCreate());
            }
            Op::from_raw(mlirOperationCreate(&mut state))
        };
        self.builder.insert(op);
        op
    }

    /// Creates the operation with one result, and returns that.
    pub fn value(self, ty: Type<'c>) -> Value<'c> {
        self.results(&[ty]).build().result(0)
    }
}

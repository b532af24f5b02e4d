//! SSA values and their uses.

use super::{Block, Op};
use melior::ir::{Location, Type, ValueLike};
use mlir_sys::*;

handle! {
    /// The result of an operation, or the argument of a block.
    Value, MlirValue, mlirValuePrint
}

impl<'c> From<melior::ir::Value<'c, 'c>> for Value<'c> {
    fn from(value: melior::ir::Value<'c, 'c>) -> Self {
        unsafe { Self::from_raw(value.to_raw()) }
    }
}

impl<'c> From<Value<'c>> for melior::ir::Value<'c, 'c> {
    fn from(value: Value<'c>) -> Self {
        unsafe { Self::from_raw(value.raw) }
    }
}

impl<'c> Value<'c> {
    /// Its type.
    pub fn ty(self) -> Type<'c> {
        unsafe { Type::from_raw(mlirValueGetType(self.raw)) }
    }

    /// Where it is defined.
    pub fn location(self) -> Location<'c> {
        unsafe { Location::from_raw(mlirValueGetLocation(self.raw)) }
    }

    /// Changes that. A result shares the location of its operation.
    pub fn set_location(self, location: Location<'c>) {
        match self.defining_op() {
            Some(op) => op.set_location(location),
            None => unsafe { mlirBlockArgumentSetLocation(self.raw, location.to_raw()) },
        }
    }

    /// The operation that it is a result of.
    pub fn defining_op(self) -> Option<Op<'c>> {
        unsafe {
            mlirValueIsAOpResult(self.raw).then(|| Op::from_raw(mlirOpResultGetOwner(self.raw)))
        }
    }

    /// The block that has it as an argument, or that holds its defining operation.
    pub fn block(self) -> Option<Block<'c>> {
        match self.defining_op() {
            Some(op) => op.block(),
            None => unsafe { Block::from_nullable(mlirBlockArgumentGetOwner(self.raw)) },
        }
    }

    /// Whether `op`, or something nested in it, defines the value.
    pub fn is_defined_in(self, op: Op<'c>) -> bool {
        let owner = self.defining_op().or_else(|| self.block()?.parent());
        owner.is_some_and(|owner| op.contains(owner))
    }

    /// The integer that it is, if an `arith.constant` defines it. `true` is -1.
    pub fn as_constant(self) -> Option<i64> {
        let op = self.defining_op().filter(|op| op.is("arith.constant"))?;
        op.integer("value")
    }

    /// The operation of each use, in no particular order.
    pub fn users(self) -> Vec<Op<'c>> {
        let mut users = Vec::new();
        let mut operand = unsafe { mlirValueGetFirstUse(self.raw) };
        while !operand.ptr.is_null() {
            users.push(unsafe { Op::from_raw(mlirOpOperandGetOwner(operand)) });
            operand = unsafe { mlirOpOperandGetNextUse(operand) };
        }
        users
    }

    /// Whether it has a use.
    pub fn is_used(self) -> bool {
        !unsafe { mlirValueGetFirstUse(self.raw) }.ptr.is_null()
    }

    /// Makes every use of this value a use of `other`.
    pub fn replace_uses_with(self, other: Self) {
        if self != other {
            unsafe { mlirValueReplaceAllUsesOfWith(self.raw, other.raw) }
        }
    }
}

//! Blocks.

use super::{Op, Value};
use melior::ir::{Location, Type, TypeLike};
use mlir_sys::*;

handle! {
    /// A block.
    Block, MlirBlock, mlirBlockPrint
}

impl<'c> Block<'c> {
    /// Its operations as they are now, so that the block may change during a loop over them.
    pub fn ops(self) -> Vec<Op<'c>> {
        std::iter::successors(self.first(), |op| op.next()).collect()
    }

    /// Its first operation.
    pub fn first(self) -> Option<Op<'c>> {
        unsafe { Op::from_nullable(mlirBlockGetFirstOperation(self.raw)) }
    }

    /// Its last operation, if that is a terminator.
    pub fn terminator(self) -> Option<Op<'c>> {
        unsafe { Op::from_nullable(mlirBlockGetTerminator(self.raw)) }
    }

    /// The operation that holds it.
    pub fn parent(self) -> Option<Op<'c>> {
        unsafe { Op::from_nullable(mlirBlockGetParentOperation(self.raw)) }
    }

    /// All arguments.
    pub fn arguments(self) -> Vec<Value<'c>> {
        (0..unsafe { mlirBlockGetNumArguments(self.raw) })
            .filter_map(|at| unsafe { Value::from_nullable(mlirBlockGetArgument(self.raw, at)) })
            .collect()
    }

    /// An argument. Panics if there is none at `position`.
    #[track_caller]
    pub fn argument(self, position: usize) -> Value<'c> {
        self.arguments()[position]
    }

    /// Appends an argument.
    pub fn add_argument(self, ty: Type<'c>, location: Location<'c>) -> Value<'c> {
        unsafe {
            Value::from_raw(mlirBlockAddArgument(
                self.raw,
                ty.to_raw(),
                location.to_raw(),
            ))
        }
    }
}

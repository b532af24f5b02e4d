//! Creating operations.

mod clone;
mod constants;
mod generic;
mod polyacc;
mod upstream;

pub use clone::ValueMap;
pub use generic::OpBuilder;
pub use polyacc::HostBox;
pub use upstream::{Compare, FloatCompare};

use crate::ir::{Block, Op};
use melior::{Context, ir::Location};
use mlir_sys::{MlirOperation, mlirBlockInsertOwnedOperationBefore, mlirOperationRemoveFromParent};

/// An insertion point and a location. Operations appear there in the order of their creation.
///
/// It is a plain value: make another to build elsewhere.
#[derive(Clone, Copy, Debug)]
pub struct Builder<'c> {
    context: &'c Context,
    block: Block<'c>,
    /// `None` is the end of the block.
    before: Option<Op<'c>>,
    location: Location<'c>,
}

impl<'c> Builder<'c> {
    /// Builds at the end of `block`.
    pub fn at_end(context: &'c Context, block: Block<'c>, location: Location<'c>) -> Self {
        Self {
            context,
            block,
            before: None,
            location,
        }
    }

    /// Builds before what is now the first operation of `block`.
    pub fn at_start(context: &'c Context, block: Block<'c>, location: Location<'c>) -> Self {
        Self {
            before: block.first(),
            ..Self::at_end(context, block, location)
        }
    }

    /// Builds before `op`, with its location. The builder is void once `op` is moved or erased.
    #[track_caller]
    pub fn before(context: &'c Context, op: Op<'c>) -> Self {
        let block = op.block().expect("the operation is in a block");
        Self {
            before: Some(op),
            ..Self::at_end(context, block, op.location())
        }
    }

    /// Builds before what now follows `op`, with the location of `op`.
    #[track_caller]
    pub fn after(context: &'c Context, op: Op<'c>) -> Self {
        Self {
            before: op.next(),
            ..Self::before(context, op)
        }
    }

    /// The same location, at the end of another block.
    pub fn in_block(self, block: Block<'c>) -> Self {
        Self::at_end(self.context, block, self.location)
    }

    /// The same insertion point, with another location.
    pub fn at(self, location: Location<'c>) -> Self {
        Self { location, ..self }
    }

    /// The context that it builds in.
    pub fn context(self) -> &'c Context {
        self.context
    }

    /// The block that it builds in.
    pub fn block(self) -> Block<'c> {
        self.block
    }

    /// The location that it gives to operations.
    pub fn location(self) -> Location<'c> {
        self.location
    }

    /// Moves an existing operation here.
    pub fn insert(self, op: Op<'c>) {
        Self::insert_at(self.block, self.before, op);
    }

    pub(crate) fn insert_at(block: Block<'c>, before: Option<Op<'c>>, op: Op<'c>) {
        if before == Some(op) {
            return;
        }
        let end = MlirOperation {
            ptr: std::ptr::null_mut(),
        };
        // SAFETY: the handles are live, and the operation is detached before the block takes it.
        unsafe {
            if op.block().is_some() {
                mlirOperationRemoveFromParent(op.raw);
            }
            mlirBlockInsertOwnedOperationBefore(block.raw, before.map_or(end, |op| op.raw), op.raw);
        }
    }
}

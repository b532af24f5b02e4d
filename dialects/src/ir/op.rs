//! Operations: reading, editing and diagnostics.

use super::{Block, Failed, Value};
use crate::glue::{self, lend};
use melior::ir::{Location, Module, OperationRef};
use mlir_sys::*;

use std::fmt::Display;

handle! {
    /// An operation.
    Op, MlirOperation, mlirOperationPrint
}

impl<'c: 'a, 'a> From<OperationRef<'c, 'a>> for Op<'a> {
    fn from(op: OperationRef<'c, 'a>) -> Self {
        unsafe { Self::from_raw(op.to_raw()) }
    }
}

impl<'c: 'a, 'a> From<&'a Module<'c>> for Op<'a> {
    fn from(module: &'a Module<'c>) -> Self {
        module.as_operation().into()
    }
}

impl<'c> From<Op<'c>> for OperationRef<'c, 'c> {
    fn from(op: Op<'c>) -> Self {
        unsafe { Self::from_raw(op.raw) }
    }
}

/// Reading.
impl<'c> Op<'c> {
    /// The full name, such as `affine.for`.
    pub fn name(self) -> &'c str {
        let bytes = unsafe { glue::borrow(mlirIdentifierStr(mlirOperationGetName(self.raw))) };
        str::from_utf8(bytes).unwrap_or("<not UTF-8>")
    }

    /// Whether the operation has this full name.
    pub fn is(self, name: &str) -> bool {
        self.name() == name
    }

    /// The name up to its first dot.
    pub fn dialect(self) -> &'c str {
        self.name().split('.').next().unwrap_or_default()
    }

    /// Where it came from.
    pub fn location(self) -> Location<'c> {
        unsafe { Location::from_raw(mlirOperationGetLocation(self.raw)) }
    }

    /// Gives it another location.
    pub fn set_location(self, location: Location<'c>) {
        unsafe { mlirOperationSetLocation(self.raw, location.to_raw()) }
    }

    /// All operands.
    pub fn operands(self) -> Vec<Value<'c>> {
        (0..unsafe { mlirOperationGetNumOperands(self.raw) })
            .map(|position| unsafe { Value::from_raw(mlirOperationGetOperand(self.raw, position)) })
            .collect()
    }

    /// An operand. Panics if there is none at `position`.
    #[track_caller]
    pub fn operand(self, position: usize) -> Value<'c> {
        self.operands()[position]
    }

    /// The operands, grouped as `operandSegmentSizes` says; one by one without that attribute.
    pub fn operand_segments(self) -> Vec<Vec<Value<'c>>> {
        let mut operands = self.operands().into_iter();
        let sizes = self.integers("operandSegmentSizes");
        (sizes.unwrap_or_else(|| vec![1; operands.len()]).into_iter())
            .map(|size| operands.by_ref().take(size as usize).collect())
            .collect()
    }

    /// All results.
    pub fn results(self) -> Vec<Value<'c>> {
        (0..unsafe { mlirOperationGetNumResults(self.raw) })
            .map(|position| unsafe { Value::from_raw(mlirOperationGetResult(self.raw, position)) })
            .collect()
    }

    /// A result. Panics if there is none at `position`.
    #[track_caller]
    pub fn result(self, position: usize) -> Value<'c> {
        self.results()[position]
    }

    /// The blocks of each region.
    pub fn regions(self) -> Vec<Vec<Block<'c>>> {
        let next = |block: &Block<'c>| unsafe {
            Block::from_nullable(mlirBlockGetNextInRegion(block.raw))
        };
        (0..unsafe { mlirOperationGetNumRegions(self.raw) })
            .map(|region| std::iter::successors(self.entry(region as usize), next).collect())
            .collect()
    }

    /// The blocks of all regions.
    pub fn blocks(self) -> Vec<Block<'c>> {
        self.regions().concat()
    }

    /// The first block of a region, if the region exists and is not empty.
    pub fn entry(self, region: usize) -> Option<Block<'c>> {
        let region = self.raw_region(region)?;
        unsafe { Block::from_nullable(mlirRegionGetFirstBlock(region)) }
    }

    /// The first block of the first region. Panics if there is none.
    #[track_caller]
    pub fn body(self) -> Block<'c> {
        self.entry(0).expect("the operation has a body")
    }

    fn raw_region(self, position: usize) -> Option<MlirRegion> {
        (position < unsafe { mlirOperationGetNumRegions(self.raw) } as usize)
            .then(|| unsafe { mlirOperationGetRegion(self.raw, position as isize) })
    }

    /// The block that holds it.
    pub fn block(self) -> Option<Block<'c>> {
        unsafe { Block::from_nullable(mlirOperationGetBlock(self.raw)) }
    }

    /// The operation that holds it.
    pub fn parent(self) -> Option<Self> {
        unsafe { Self::from_nullable(mlirOperationGetParentOperation(self.raw)) }
    }

    /// Its parent, that one's parent, and so on.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), |op| op.parent())
    }

    /// Whether `other` is this operation or nested in it.
    pub fn contains(self, other: Self) -> bool {
        self == other || other.ancestors().any(|ancestor| ancestor == self)
    }

    /// The operation in `block` that [contains](Self::contains) this one.
    pub fn ancestor_in(self, block: Block<'c>) -> Option<Self> {
        (std::iter::once(self).chain(self.ancestors())).find(|op| op.block() == Some(block))
    }

    /// The next operation in its block.
    pub fn next(self) -> Option<Self> {
        self.block()?;
        unsafe { Self::from_nullable(mlirOperationGetNextInBlock(self.raw)) }
    }

    /// Whether both are in one block, this one first.
    pub fn is_before(self, other: Self) -> bool {
        self.block().is_some()
            && self.block() == other.block()
            && unsafe { mlirOperationIsBeforeInBlock(self.raw, other.raw) }
    }

    /// This operation and all that are nested in it, in textual order.
    pub fn walk(self) -> Vec<Self> {
        let (mut seen, mut pending) = (Vec::new(), vec![self]);
        while let Some(op) = pending.pop() {
            seen.push(op);
            pending.extend(op.blocks().into_iter().flat_map(Block::ops).rev());
        }
        seen
    }

    /// The operations of [`walk`](Self::walk) that have this name.
    pub fn find_all(self, name: &str) -> Vec<Self> {
        self.walk().into_iter().filter(|op| op.is(name)).collect()
    }

    /// Whether it has no side effect and cannot trap, so that it may run anywhere.
    pub fn is_pure(self) -> bool {
        unsafe { glue::polyaccIsPure(self.raw) }
    }
}

/// Editing.
impl<'c> Op<'c> {
    /// Clears `nuw` on each `llvm.add`, `llvm.mul` and `llvm.getelementptr` inside.
    pub fn drop_nuw(self) {
        unsafe { glue::polyaccDropNuw(self.raw) }
    }

    /// Replaces all operands.
    pub fn set_operands(self, operands: &[Value<'c>]) {
        let raw: Vec<_> = operands.iter().map(|operand| operand.raw).collect();
        unsafe { mlirOperationSetOperands(self.raw, raw.len() as isize, raw.as_ptr()) }
    }

    /// Adds a block to a region. Panics if there is no such region.
    #[track_caller]
    pub fn append_block(self, region: usize, arguments: &[melior::ir::Type<'c>]) -> Block<'c> {
        let region = self.raw_region(region).expect("the region exists");
        let block = unsafe {
            let block = mlirBlockCreate(0, std::ptr::null(), std::ptr::null());
            mlirRegionAppendOwnedBlock(region, block);
            Block::from_raw(block)
        };
        for &argument in arguments {
            block.add_argument(argument, self.location());
        }
        block
    }

    /// Moves it to just before `other`.
    pub fn move_before(self, other: Self) {
        crate::Builder::insert_at(
            other.block().expect("`other` is in a block"),
            Some(other),
            self,
        );
    }

    /// Moves it to just after `other`.
    pub fn move_after(self, other: Self) {
        crate::Builder::insert_at(
            other.block().expect("`other` is in a block"),
            other.next(),
            self,
        );
    }

    /// Moves it to the end of `block`.
    pub fn move_to_end(self, block: Block<'c>) {
        crate::Builder::insert_at(block, None, self);
    }

    /// Whether any result has a use.
    pub fn is_used(self) -> bool {
        self.results().into_iter().any(Value::is_used)
    }

    /// Destroys it, with all that it holds. Panics if a result is still used.
    #[track_caller]
    pub fn erase(self) {
        assert!(!self.is_used(), "erasing a {} that is used", self.name());
        unsafe { mlirOperationDestroy(self.raw) }
    }

    /// Replaces the uses of its results, and erases it.
    #[track_caller]
    pub fn replace_with(self, values: &[Value<'c>]) {
        for (result, &value) in self.results().into_iter().zip(values) {
            result.replace_uses_with(value);
        }
        self.erase();
    }

    /// Runs a textual list of passes, such as `cse,func.func(canonicalize)`, on this operation.
    /// Handles on what it holds are void afterwards.
    pub fn run_pipeline(self, passes: &str) -> Result<(), Failed> {
        self.run_passes(passes, true)
    }

    /// The same, with nested passes on every core, and no verifier between them. Diagnostics still come in
    /// order, on this thread.
    pub fn run_pipeline_in_parallel(self, passes: &str) -> Result<(), Failed> {
        let context = unsafe { mlirOperationGetContext(self.raw) };
        let had_threads = unsafe { mlirContextGetNumThreads(context) } > 1;
        unsafe { mlirContextEnableMultithreading(context, true) };
        let outcome = self.run_passes(passes, false);
        unsafe { mlirContextEnableMultithreading(context, had_threads) };
        outcome
    }

    fn run_passes(self, passes: &str, verifies: bool) -> Result<(), Failed> {
        let manager = unsafe {
            mlirPassManagerCreateOnOperation(mlirOperationGetContext(self.raw), lend(self.name()))
        };
        unsafe { mlirPassManagerEnableVerifier(manager, verifies) };
        let mut parsed = false;
        let complaint = glue::collect(|sink, data| unsafe {
            let list = mlirPassManagerGetAsOpPassManager(manager);
            parsed = mlirOpPassManagerAddPipeline(list, lend(passes), sink, data).value != 0;
        });
        let result = if !parsed {
            Err(self.error(format_args!("bad pass pipeline: {}", complaint.trim())))
        } else if unsafe { mlirPassManagerRunOnOp(manager, self.raw) }.value == 0 {
            Err(Failed)
        } else {
            Ok(())
        };
        unsafe { mlirPassManagerDestroy(manager) };
        result
    }
}

/// Diagnostics.
impl Op<'_> {
    /// Runs MLIR's verifier, which reports what it finds.
    pub fn verify(self) -> Result<(), Failed> {
        (unsafe { mlirOperationVerify(self.raw) }.then_some(())).ok_or(Failed)
    }

    /// Reports an error at this operation.
    pub fn error(self, message: impl Display) -> Failed {
        super::error_at(self.location(), message)
    }

    /// Reports a warning at this operation.
    pub fn warning(self, message: impl Display) {
        unsafe { glue::polyaccEmitWarning(self.location().to_raw(), lend(&message.to_string())) }
    }

    /// Reports a remark at this operation.
    pub fn remark(self, message: impl Display) {
        unsafe { glue::polyaccEmitRemark(self.location().to_raw(), lend(&message.to_string())) }
    }
}

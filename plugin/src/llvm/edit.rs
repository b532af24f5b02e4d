//! Changes to the IR.

use std::ffi::{CStr, c_char};

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::transforms::pass_builder::*;

use super::{Block, Module, Type, Value};

const UNNAMED: *const c_char = c"".as_ptr();

unsafe extern "C" {
    fn polyaccSplitPredecessors(block: Block, predecessors: *const Block, count: usize) -> Block;
    fn polyaccReturnFrom(block: Block) -> LLVMValueRef;
    fn polyaccOnlyIf(instruction: LLVMValueRef, test: LLVMValueRef);
    fn polyaccClone(function: LLVMValueRef) -> LLVMValueRef;
    fn polyaccDefineAgain(instruction: LLVMValueRef, other: LLVMValueRef, block: Block);
    fn polyaccCleanUpAfter(call: LLVMValueRef) -> LLVMValueRef;
    fn polyaccInline(call: LLVMValueRef);
    fn polyaccForgetEffects(function: LLVMValueRef);
}

pub struct Builder(LLVMBuilderRef, Module);

impl Builder {
    pub fn before(module: Module, next: Value) -> Self {
        unsafe {
            let builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module.0));
            LLVMPositionBuilderBefore(builder, next.0);
            Self(builder, module)
        }
    }

    /// Calls a function of the module. Integers and pointers are converted to what it takes.
    pub fn call(&self, name: &str, arguments: &[Value]) -> Value {
        self.call_function(
            self.1.function(name).expect("it has been linked in"),
            arguments,
        )
    }

    pub fn call_function(&self, callee: Value, arguments: &[Value]) -> Value {
        let pairs = arguments.iter().zip(callee.parameters());
        let mut arguments =
            Vec::from_iter(pairs.map(|(&own, wanted)| self.convert(own, wanted.ty()).0));
        let count = arguments.len() as u32;
        Value(unsafe {
            LLVMBuildCall2(
                self.0,
                LLVMGlobalGetValueType(callee.0),
                callee.0,
                arguments.as_mut_ptr(),
                count,
                UNNAMED,
            )
        })
    }

    pub fn convert(&self, value: Value, ty: Type) -> Value {
        let build = match () {
            _ if value.ty() == ty => return value,
            _ if ty.is_pointer() => LLVMBuildIntToPtr,
            _ if value.ty().is_pointer() => LLVMBuildPtrToInt,
            _ => LLVMBuildIntCast,
        };
        Value(unsafe { build(self.0, value.0, ty.0, UNNAMED) })
    }

    pub fn constant(&self, value: i64) -> Value {
        Value(unsafe {
            LLVMConstInt(
                LLVMInt64TypeInContext(LLVMGetModuleContext(self.1.0)),
                value.cast_unsigned(),
                1,
            )
        })
    }

    pub fn variable(&self, ty: Type) -> Value {
        Value(unsafe { LLVMBuildAlloca(self.0, ty.0, UNNAMED) })
    }

    pub fn load(&self, address: Value, ty: Type) -> Value {
        Value(unsafe { LLVMBuildLoad2(self.0, ty.0, address.0, UNNAMED) })
    }

    pub fn store(&self, value: Value, address: Value) {
        unsafe { LLVMBuildStore(self.0, value.0, address.0) };
    }

    /// Whether the test that `value` is 0 has this `outcome`.
    pub fn is_zero(&self, value: Value, outcome: bool) -> Value {
        let build = if outcome {
            LLVMBuildIsNull
        } else {
            LLVMBuildIsNotNull
        };
        Value(unsafe { build(self.0, value.0, UNNAMED) })
    }

    pub fn memmove(&self, to: Value, from: Value, bytes: Value) -> Value {
        Value(unsafe { LLVMBuildMemMove(self.0, to.0, 1, from.0, 1, bytes.0) })
    }

    pub fn freeze(&self, value: Value) -> Value {
        Value(unsafe { LLVMBuildFreeze(self.0, value.0, UNNAMED) })
    }

    pub fn field(&self, record: Value, position: usize) -> Value {
        Value(unsafe { LLVMBuildExtractValue(self.0, record.0, position as u32, UNNAMED) })
    }

    /// Takes the place of the branch that it stands before.
    pub fn branch_instead(self, test: Value, [then, otherwise]: [Block; 2]) {
        unsafe {
            let old = Block(LLVMGetInsertBlock(self.0)).terminator();
            LLVMBuildCondBr(self.0, test.0, then.0, otherwise.0);
            LLVMInstructionEraseFromParent(old.0);
        }
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        unsafe { LLVMDisposeBuilder(self.0) }
    }
}

impl Block {
    /// A new block, through which `predecessors` now reach it.
    pub fn split_from(self, predecessors: &[Self]) -> Self {
        unsafe { polyaccSplitPredecessors(self, predecessors.as_ptr(), predecessors.len()) }
    }

    /// Makes it return nothing, in place of its branch.
    pub fn make_return(self) -> Value {
        Value(unsafe { polyaccReturnFrom(self) })
    }
}

impl Value {
    /// Of an instruction. Its users get `other` on the paths through `block`.
    pub fn define_again(self, other: Self, block: Block) {
        unsafe { polyaccDefineAgain(self.0, other.0, block) }
    }

    pub fn set_operand(self, position: u32, value: Self) {
        unsafe { LLVMSetOperand(self.0, position, value.0) }
    }

    /// Erases an instruction, whose users get `value`.
    pub fn replace_with(self, value: Option<Self>) {
        value
            .into_iter()
            .for_each(|value| unsafe { LLVMReplaceAllUsesWith(self.0, value.0) });
        unsafe { LLVMInstructionEraseFromParent(self.0) }
    }

    /// Of an instruction with no users.
    pub fn run_only_if(self, test: Self) {
        unsafe { polyaccOnlyIf(self.0, test.0) }
    }

    /// Replaces a call by one that catches its exception, and returns the instruction that throws that again.
    pub fn clean_up_after(self) -> Self {
        Self(unsafe { polyaccCleanUpAfter(self.0) })
    }

    pub fn clone_function(self) -> Self {
        Self(unsafe { polyaccClone(self.0) })
    }

    pub fn erase_function(self) {
        unsafe { LLVMDeleteFunction(self.0) }
    }

    /// Of a function.
    pub fn run_passes(self, pipeline: &CStr) {
        unsafe {
            let options = LLVMCreatePassBuilderOptions();
            let error =
                LLVMRunPassesOnFunction(self.0, pipeline.as_ptr(), std::ptr::null_mut(), options);
            LLVMDisposePassBuilderOptions(options);
            assert!(error.is_null(), "LLVM does not know {pipeline:?}");
        }
    }

    /// Of a function.
    pub fn inline_everywhere(self) {
        for call in self
            .users()
            .into_iter()
            .filter(|user| user.callee() == Some(self))
        {
            unsafe { polyaccInline(call.0) };
        }
    }

    /// Drops what LLVM has inferred of the memory that a function touches.
    pub fn forget_effects(self) {
        unsafe { polyaccForgetEffects(self.0) }
    }
}

//! The part of LLVM's C API that host code generation needs. mlir-sys links the libraries.

use std::ffi::{c_char, c_int, c_uint, c_void};

/// Any of LLVM's opaque references.
pub type Ref = *mut c_void;

pub const CODE_GEN_LEVEL_DEFAULT: c_int = 2;
pub const RELOC_PIC: c_int = 2;
pub const CODE_MODEL_DEFAULT: c_int = 0;
pub const OBJECT_FILE: c_int = 1;

pub const EXTERNAL_LINKAGE: c_int = 0;
pub const APPENDING_LINKAGE: c_int = 7;
pub const INTERNAL_LINKAGE: c_int = 8;

/// The attributes of a function or a call as a whole.
pub const FUNCTION_INDEX: c_uint = c_uint::MAX;

pub const VOID_TYPE_KIND: c_int = 0;
pub const STRUCT_TYPE_KIND: c_int = 10;
pub const ARRAY_TYPE_KIND: c_int = 11;

#[rustfmt::skip]
unsafe extern "C" {
    pub fn LLVMContextCreate() -> Ref;
    pub fn LLVMContextDispose(context: Ref);
    pub fn LLVMDisposeMessage(message: *mut c_char);
    pub fn LLVMGetErrorMessage(error: Ref) -> *mut c_char;
    pub fn LLVMDisposeErrorMessage(message: *mut c_char);

    pub fn LLVMGetTargetFromTriple(triple: *const c_char, target: *mut Ref, error: *mut *mut c_char) -> c_int;
    pub fn LLVMCreateTargetMachine(target: Ref, triple: *const c_char, cpu: *const c_char, features: *const c_char, level: c_int, relocation: c_int, model: c_int) -> Ref;
    pub fn LLVMDisposeTargetMachine(machine: Ref);
    pub fn LLVMCreateTargetDataLayout(machine: Ref) -> Ref;
    pub fn LLVMCopyStringRepOfTargetData(layout: Ref) -> *mut c_char;
    pub fn LLVMDisposeTargetData(layout: Ref);

    pub fn LLVMCreatePassBuilderOptions() -> Ref;
    pub fn LLVMDisposePassBuilderOptions(options: Ref);
    pub fn LLVMRunPasses(module: Ref, passes: *const c_char, machine: Ref, options: Ref) -> Ref;
    pub fn LLVMPrintModuleToString(module: Ref) -> *mut c_char;
    pub fn LLVMTargetMachineEmitToMemoryBuffer(machine: Ref, module: Ref, kind: c_int, error: *mut *mut c_char, buffer: *mut Ref) -> c_int;
    pub fn LLVMGetBufferStart(buffer: Ref) -> *const u8;
    pub fn LLVMGetBufferSize(buffer: Ref) -> usize;
    pub fn LLVMDisposeMemoryBuffer(buffer: Ref);

    pub fn LLVMVoidTypeInContext(context: Ref) -> Ref;
    pub fn LLVMInt64TypeInContext(context: Ref) -> Ref;
    pub fn LLVMPointerTypeInContext(context: Ref, address_space: c_uint) -> Ref;
    pub fn LLVMFunctionType(result: Ref, parameters: *const Ref, count: c_uint, variadic: c_int) -> Ref;
    pub fn LLVMTypeOf(value: Ref) -> Ref;
    pub fn LLVMGetTypeKind(r#type: Ref) -> c_int;
    pub fn LLVMCountStructElementTypes(r#type: Ref) -> c_uint;
    pub fn LLVMGetArrayLength(r#type: Ref) -> c_uint;

    pub fn LLVMGetNamedFunctionWithLength(module: Ref, name: *const c_char, length: usize) -> Ref;
    pub fn LLVMGetFirstFunction(module: Ref) -> Ref;
    pub fn LLVMGetNextFunction(function: Ref) -> Ref;
    pub fn LLVMGetFirstGlobal(module: Ref) -> Ref;
    pub fn LLVMGetNextGlobal(global: Ref) -> Ref;
    pub fn LLVMIsDeclaration(global: Ref) -> c_int;
    pub fn LLVMGetLinkage(global: Ref) -> c_int;
    pub fn LLVMSetLinkage(global: Ref, linkage: c_int);
    pub fn LLVMGlobalGetValueType(global: Ref) -> Ref;
    pub fn LLVMAddFunction(module: Ref, name: *const c_char, r#type: Ref) -> Ref;
    pub fn LLVMCountParams(function: Ref) -> c_uint;
    pub fn LLVMGetParam(function: Ref, index: c_uint) -> Ref;
    pub fn LLVMAppendBasicBlockInContext(context: Ref, function: Ref, name: *const c_char) -> Ref;
    pub fn LLVMConstInt(r#type: Ref, value: u64, sign_extend: c_int) -> Ref;

    pub fn LLVMGetFirstBasicBlock(function: Ref) -> Ref;
    pub fn LLVMGetNextBasicBlock(block: Ref) -> Ref;
    pub fn LLVMGetFirstInstruction(block: Ref) -> Ref;
    pub fn LLVMGetNextInstruction(instruction: Ref) -> Ref;
    pub fn LLVMIsACallInst(value: Ref) -> Ref;
    pub fn LLVMGetCalledValue(call: Ref) -> Ref;
    pub fn LLVMGetValueName2(value: Ref, length: *mut usize) -> *const c_char;
    pub fn LLVMVectorType(element: Ref, lanes: c_uint) -> Ref;
    pub fn LLVMGetStringAttributeAtIndex(function: Ref, index: c_uint, key: *const c_char, length: c_uint) -> Ref;
    pub fn LLVMCreateStringAttribute(context: Ref, key: *const c_char, key_length: c_uint, value: *const c_char, value_length: c_uint) -> Ref;
    pub fn LLVMAddCallSiteAttribute(call: Ref, index: c_uint, attribute: Ref);
    pub fn LLVMConstArray2(element: Ref, values: *const Ref, count: u64) -> Ref;
    pub fn LLVMGetNamedGlobal(module: Ref, name: *const c_char) -> Ref;
    pub fn LLVMAddGlobal(module: Ref, r#type: Ref, name: *const c_char) -> Ref;
    pub fn LLVMSetInitializer(global: Ref, value: Ref);
    pub fn LLVMSetSection(global: Ref, section: *const c_char);

    pub fn LLVMCreateBuilderInContext(context: Ref) -> Ref;
    pub fn LLVMDisposeBuilder(builder: Ref);
    pub fn LLVMPositionBuilderAtEnd(builder: Ref, block: Ref);
    pub fn LLVMBuildGEP2(builder: Ref, r#type: Ref, pointer: Ref, indices: *const Ref, count: c_uint, name: *const c_char) -> Ref;
    pub fn LLVMBuildLoad2(builder: Ref, r#type: Ref, pointer: Ref, name: *const c_char) -> Ref;
    pub fn LLVMBuildStore(builder: Ref, value: Ref, pointer: Ref) -> Ref;
    pub fn LLVMBuildCall2(builder: Ref, r#type: Ref, function: Ref, arguments: *const Ref, count: c_uint, name: *const c_char) -> Ref;
    pub fn LLVMGetPoison(r#type: Ref) -> Ref;
    pub fn LLVMStructGetTypeAtIndex(r#type: Ref, index: c_uint) -> Ref;
    pub fn LLVMBuildInsertValue(builder: Ref, aggregate: Ref, part: Ref, index: c_uint, name: *const c_char) -> Ref;
    pub fn LLVMBuildExtractValue(builder: Ref, aggregate: Ref, index: c_uint, name: *const c_char) -> Ref;
    pub fn LLVMBuildRetVoid(builder: Ref) -> Ref;
}

/// `LLVMInitializeNativeTarget` is an inline function of the C header, so it is spelled out here.
macro_rules! native_target {
    ($arch:literal: $($function:ident),+) => {
        /// Registers the host's code generator. Not safe to run on two threads at once.
        #[cfg(target_arch = $arch)]
        pub fn initialise_native_target() {
            unsafe extern "C" {
                $(safe fn $function();)+
            }
            $($function();)+
        }
    };
}

native_target!("x86_64": LLVMInitializeX86TargetInfo, LLVMInitializeX86Target,
    LLVMInitializeX86TargetMC, LLVMInitializeX86AsmPrinter, LLVMInitializeX86AsmParser);
native_target!("aarch64": LLVMInitializeAArch64TargetInfo, LLVMInitializeAArch64Target,
    LLVMInitializeAArch64TargetMC, LLVMInitializeAArch64AsmPrinter, LLVMInitializeAArch64AsmParser);

//! Host code as an LLVM module.
//!
//! It is built for the generic CPU of the host's architecture, so that it runs on other machines.
//! LLVM fuses a multiply and an add only where the source asks for it, so the host computes the
//! bits that the source spells.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::Once;

use melior::ir::OperationRef;
use melior::ir::attribute::StringAttribute;

use super::ffi::*;
use crate::error::{Error, Result};
use crate::unit::Unit;

const TRIPLE: &str = env!("POLYACC_HOST_TRIPLE");
const UNNAMED: *const c_char = c"".as_ptr();

/// An LLVM object, and the function that frees it.
struct Owned(Ref, unsafe extern "C" fn(Ref));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: each object is paired with its own destructor, and has no other owner.
        unsafe { (self.1)(self.0) }
    }
}

pub(crate) struct HostModule {
    /// Owned by the context.
    module: Ref,
    context: Owned,
    machine: Owned,
}

impl HostModule {
    /// Translates a unit that is all in the LLVM dialect.
    pub fn translate(unit: &mut Unit) -> Result<Self> {
        super::bfloat::provide_rounding(unit)?;
        let machine = target_machine()?;
        // SAFETY: the machine is alive, and the string is the caller's to free.
        let layout = unsafe {
            let layout = Owned(LLVMCreateTargetDataLayout(machine.0), LLVMDisposeTargetData);
            take_message(LLVMCopyStringRepOfTargetData(layout.0))
        };
        for (name, value) in [
            ("llvm.target_triple", TRIPLE),
            ("llvm.data_layout", &layout),
        ] {
            let value = StringAttribute::new(unit.context(), value);
            unit.op().set_attr(name, value);
        }
        // SAFETY: both contexts are alive. A failure gives null.
        let (context, module): (_, Ref) = unsafe {
            let context = Owned(LLVMContextCreate(), LLVMContextDispose);
            let operation = OperationRef::from(unit.op()).to_raw();
            let module = mlir_sys::mlirTranslateModuleToLLVMIR(operation, context.0.cast());
            (context, module.cast())
        };
        let module = Some(module).filter(|module| !module.is_null());
        let module = unit.conclude(module, "cannot translate the host code to LLVM IR")?;
        Ok(Self {
            module,
            context,
            machine,
        })
    }

    /// Makes all that the source defines private to the object, so that no name of its can clash.
    pub fn hide_definitions(self) -> Self {
        type Step = unsafe extern "C" fn(Ref) -> Ref;
        let lists: [(Step, Step); 2] = [
            (LLVMGetFirstFunction, LLVMGetNextFunction),
            (LLVMGetFirstGlobal, LLVMGetNextGlobal),
        ];
        for (first, next) in lists {
            // SAFETY: the module is alive, and its lists end in null.
            unsafe {
                let mut global = first(self.module);
                while !global.is_null() {
                    if LLVMIsDeclaration(global) == 0 && LLVMGetLinkage(global) == EXTERNAL_LINKAGE
                    {
                        LLVMSetLinkage(global, INTERNAL_LINKAGE);
                    }
                    global = next(global);
                }
            }
        }
        self
    }

    /// Adds a [trampoline](polyacc_call::abi::Trampoline) called `symbol`, through which `entry` can
    /// be called whatever its signature.
    pub fn with_trampoline(self, entry: &str, symbol: &str) -> Result<Self> {
        let name = CString::new(symbol).expect("the name holds no zero");
        // SAFETY: every reference comes from this module or its context, and every array is passed
        // with its length.
        unsafe {
            let callee =
                LLVMGetNamedFunctionWithLength(self.module, entry.as_ptr().cast(), entry.len());
            if callee.is_null() {
                return Err(Error::Host(format!(
                    "'{entry}' was not compiled for the host"
                )));
            }
            let context = self.context.0;
            let pointers = [LLVMPointerTypeInContext(context, 0); 2];
            let r#type = LLVMFunctionType(LLVMVoidTypeInContext(context), pointers.as_ptr(), 2, 0);
            let trampoline = LLVMAddFunction(self.module, name.as_ptr(), r#type);
            let owner = Owned(LLVMCreateBuilderInContext(context), LLVMDisposeBuilder);
            let builder = owner.0;
            LLVMPositionBuilderAtEnd(
                builder,
                LLVMAppendBasicBlockInContext(context, trampoline, UNNAMED),
            );

            let word = LLVMInt64TypeInContext(context);
            let slot = |array: u32, index: u32| {
                let index = LLVMConstInt(word, index.into(), 0);
                LLVMBuildGEP2(
                    builder,
                    word,
                    LLVMGetParam(trampoline, array),
                    &index,
                    1,
                    UNNAMED,
                )
            };
            let count = LLVMCountParams(callee);
            let mut slots = (0..).map(|index| slot(0, index));
            let load =
                |index| assemble(builder, LLVMTypeOf(LLVMGetParam(callee, index)), &mut slots);
            let arguments: Vec<_> = (0..count).map(load).collect();
            let r#type = LLVMGlobalGetValueType(callee);
            let result =
                LLVMBuildCall2(builder, r#type, callee, arguments.as_ptr(), count, UNNAMED);
            for (index, scalar) in (0..).zip(flatten(builder, result)) {
                LLVMBuildStore(builder, scalar, slot(1, index));
            }
            LLVMBuildRetVoid(builder);
        }
        Ok(self)
    }

    /// The optimised module as text.
    pub fn into_text(self) -> Result<Vec<u8>> {
        self.optimise()?;
        // SAFETY: the module is alive, and the string is the caller's to free.
        Ok(unsafe { take_message(LLVMPrintModuleToString(self.module)) }.into_bytes())
    }

    /// The optimised module as a position-independent object.
    pub fn into_object(self) -> Result<Vec<u8>> {
        self.optimise()?;
        let (mut error, mut buffer) = (null_mut(), null_mut());
        // SAFETY: the call sets `error` if it fails and `buffer` if not, each for the caller to free.
        unsafe {
            let (machine, module) = (self.machine.0, self.module);
            if LLVMTargetMachineEmitToMemoryBuffer(
                machine,
                module,
                OBJECT_FILE,
                &mut error,
                &mut buffer,
            ) != 0
            {
                return Err(Error::Host(take_message(error)));
            }
            let buffer = Owned(buffer, LLVMDisposeMemoryBuffer);
            Ok(std::slice::from_raw_parts(
                LLVMGetBufferStart(buffer.0),
                LLVMGetBufferSize(buffer.0),
            )
            .to_vec())
        }
    }

    fn optimise(&self) -> Result<()> {
        // SAFETY: the module and the machine are alive. Asking an error for its text consumes it.
        unsafe {
            super::vector_math::offer(self.context.0, self.module);
            let options = Owned(
                LLVMCreatePassBuilderOptions(),
                LLVMDisposePassBuilderOptions,
            );
            let error = LLVMRunPasses(
                self.module,
                c"default<O2>".as_ptr(),
                self.machine.0,
                options.0,
            );
            if error.is_null() {
                return Ok(());
            }
            let message = LLVMGetErrorMessage(error);
            let text = CStr::from_ptr(message).to_string_lossy().into_owned();
            LLVMDisposeErrorMessage(message);
            Err(Error::Host(text))
        }
    }
}

fn target_machine() -> Result<Owned> {
    static INITIALISED: Once = Once::new();
    INITIALISED.call_once(initialise_native_target);
    let triple = CString::new(TRIPLE).expect("a triple holds no zero");
    let (mut target, mut error) = (null_mut(), null_mut());
    // SAFETY: the strings end in zeros. The lookup sets `error` if it fails and `target` if not.
    unsafe {
        if LLVMGetTargetFromTriple(triple.as_ptr(), &mut target, &mut error) != 0 {
            return Err(Error::Host(take_message(error)));
        }
        let machine = LLVMCreateTargetMachine(
            target,
            triple.as_ptr(),
            c"generic".as_ptr(),
            c"".as_ptr(),
            CODE_GEN_LEVEL_DEFAULT,
            RELOC_PIC,
            CODE_MODEL_DEFAULT,
        );
        Ok(Owned(machine, LLVMDisposeTargetMachine))
    }
}

/// Loads a value of this type, with a slot for each of its scalars.
///
/// # Safety
///
/// `builder` stands at a point where the slots are defined.
unsafe fn assemble(builder: Ref, r#type: Ref, slots: &mut dyn Iterator<Item = Ref>) -> Ref {
    // SAFETY: only structures are put together, within their length.
    unsafe {
        if LLVMGetTypeKind(r#type) != STRUCT_TYPE_KIND {
            return LLVMBuildLoad2(
                builder,
                r#type,
                slots.next().expect("they do not end"),
                UNNAMED,
            );
        }
        (0..LLVMCountStructElementTypes(r#type)).fold(LLVMGetPoison(r#type), |whole, index| {
            let part = assemble(builder, LLVMStructGetTypeAtIndex(r#type, index), slots);
            LLVMBuildInsertValue(builder, whole, part, index, UNNAMED)
        })
    }
}

/// The scalars of `value`, in order.
///
/// # Safety
///
/// `builder` stands at a point where `value` is defined.
unsafe fn flatten(builder: Ref, value: Ref) -> Vec<Ref> {
    // SAFETY: only aggregates are taken apart, within their length.
    unsafe {
        let r#type = LLVMTypeOf(value);
        let length = match LLVMGetTypeKind(r#type) {
            VOID_TYPE_KIND => 0,
            STRUCT_TYPE_KIND => LLVMCountStructElementTypes(r#type),
            ARRAY_TYPE_KIND => LLVMGetArrayLength(r#type),
            _ => return vec![value],
        };
        let part = |index| {
            flatten(
                builder,
                LLVMBuildExtractValue(builder, value, index, UNNAMED),
            )
        };
        (0..length).flat_map(part).collect()
    }
}

/// # Safety
///
/// `message` is a string that LLVM gave to the caller, who does not use it again.
unsafe fn take_message(message: *mut c_char) -> String {
    // SAFETY: see above.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        text
    }
}

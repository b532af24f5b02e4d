//! Calls `@kernel` of a module in the LLVM dialect.

use half::bf16;
use melior::ExecutionEngine;
use melior::ir::Module;

use super::Verdict;
use super::buffers::Buffers;
use crate::case::Argument;
use crate::message::Kind;

/// MLIR's wrapper of a function, which takes a pointer to each scalar of its arguments.
type Packed = unsafe extern "C" fn(*const *const u64);

/// MLIR reads it up to a null, whatever its length.
const OPENMP: &str = concat!(env!("MLIR_SYS_220_PREFIX"), "/lib/libomp.so\0");

pub struct Kernel {
    function: Packed,
    _owner: ExecutionEngine,
}

impl Kernel {
    pub fn new(module: &Module) -> Verdict<Self> {
        // Optimising would take longer than the calls do.
        Self::of(ExecutionEngine::new(module, 0, &[], false, true))
    }

    /// Optimised, since the vectoriser acts on what it is told of the loops.
    pub fn for_cpu(module: &Module) -> Verdict<Self> {
        Self::of(ExecutionEngine::new(module, 2, &[OPENMP], false, true))
    }

    fn of(engine: ExecutionEngine) -> Verdict<Self> {
        // SAFETY: the function has the signature that LLVM calls it with.
        unsafe { engine.register_symbol("__truncsfbf2", round_to_bfloat as *mut ()) };
        // SAFETY: the symbol is the wrapper, or null.
        let function = unsafe {
            std::mem::transmute::<*mut (), Option<Packed>>(engine.lookup("_mlir_kernel"))
        };
        let function = function.ok_or((Kind::Error, "the JIT cannot make @kernel".into()))?;
        Ok(Self {
            function,
            _owner: engine,
        })
    }

    pub fn call(&self, arguments: &[Argument], buffers: &mut Buffers) {
        let mut slots = Vec::new();
        for argument in arguments {
            match argument {
                Argument::Scalar(element, value) if element.is_float() => {
                    slots.push(element.scalar().encode(*value as f64))
                }
                Argument::Scalar(_, value) => slots.push(value.cast_unsigned()),
                Argument::Memref(view) => {
                    let address = buffers.address(view.buffer, view.start);
                    slots.extend([address, address, view.offset as u64]);
                    slots.extend(
                        view.sizes
                            .iter()
                            .chain(&view.strides)
                            .map(|&value| value as u64),
                    );
                }
            }
        }
        let pointers = Vec::from_iter(slots.iter().map(std::ptr::from_ref));
        // SAFETY: a case's calls fit its kernel. Whatever else the code breaks ends with this worker.
        unsafe { (self.function)(pointers.as_ptr()) }
    }
}

/// To nearest, ties to even; libgcc has this only from GCC 13 on. The result is in the low half.
extern "C" fn round_to_bfloat(value: f32) -> f32 {
    f32::from_bits(bf16::from_f32(value).to_bits().into())
}

//! A safe way to load PTX and run it, with a context of its own for each test.

use crate::cuda::*;
use polyacc_emulator::{Counters, report};
use std::ffi::{CStr, CString};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

/// A number, for which any bits will do.
pub trait Plain: Copy + Default {}
impl Plain for u8 {}
impl Plain for u16 {}
impl Plain for i32 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for f32 {}
impl Plain for f64 {}

pub struct Array<T> {
    pub address: u64,
    length: usize,
    element: PhantomData<T>,
}

impl<T: Plain> Array<T> {
    pub fn read(&self) -> Vec<T> {
        let mut values = vec![T::default(); self.length];
        let size = size_of_val(&values[..]);
        // SAFETY: `values` has `size` bytes, and any bits are a `T`.
        let code = unsafe { cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), self.address, size) };
        assert_eq!(code, 0);
        values
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
}

pub fn shape(blocks: u32, threads: u32) -> Shape {
    Shape {
        grid: [blocks, 1, 1],
        block: [threads, 1, 1],
        dynamic_shared: 0,
    }
}

/// A driver error, and what the emulator said about it.
#[derive(Debug)]
pub struct Failure {
    pub code: u32,
    pub message: String,
}

pub struct Gpu {
    context: Handle,
    module: Handle,
}

impl Gpu {
    pub fn try_load(ptx: &str) -> Result<Self, Failure> {
        let mut gpu = Self {
            context: null_mut(),
            module: null_mut(),
        };
        assert_eq!(cuInit(0), 0);
        assert_eq!(cuCtxCreate_v2(&mut gpu.context, 0, 0), 0);
        let (image, mut log) = (CString::new(ptx).unwrap(), [0u8; 1024]);
        // CU_JIT_ERROR_LOG_BUFFER and its size.
        let (options, mut values) = ([5, 6], [log.as_mut_ptr() as usize, log.len()]);
        // SAFETY: the image ends in a zero, and each of the two options has its value.
        let code = unsafe {
            cuModuleLoadDataEx(
                &mut gpu.module,
                image.as_ptr(),
                2,
                options.as_ptr(),
                values.as_mut_ptr(),
            )
        };
        let message = CStr::from_bytes_until_nul(&log)
            .unwrap()
            .to_string_lossy()
            .into();
        if code == 0 {
            Ok(gpu)
        } else {
            Err(Failure { code, message })
        }
    }

    #[track_caller]
    pub fn load(ptx: &str) -> Self {
        Self::try_load(ptx).unwrap()
    }

    pub fn fresh<T: Plain>(&self, length: usize) -> Array<T> {
        let mut address = 0;
        assert_eq!(cuMemAlloc_v2(&mut address, length * size_of::<T>()), 0);
        Array {
            address,
            length,
            element: PhantomData,
        }
    }

    pub fn array<T: Plain>(&self, values: &[T]) -> Array<T> {
        let array = self.fresh(values.len());
        // SAFETY: the size is that of `values`.
        let code =
            unsafe { cuMemcpyHtoD_v2(array.address, values.as_ptr().cast(), size_of_val(values)) };
        assert_eq!(code, 0);
        array
    }

    pub fn function(&self, name: &str) -> Handle {
        let (mut function, c_name) = (null_mut(), CString::new(name).unwrap());
        // SAFETY: the name ends in a zero.
        let code = unsafe { cuModuleGetFunction(&mut function, self.module, c_name.as_ptr()) };
        assert_eq!(code, 0, "no kernel `{name}`");
        function
    }

    /// Opts in to `bytes` of dynamic shared memory.
    pub fn allow_shared(&self, name: &str, bytes: u32) {
        assert_eq!(cuFuncSetAttribute(self.function(name), 8, bytes as i32), 0);
    }

    /// Launches a kernel whose parameters are each 8 bytes at most, and waits for it.
    pub fn try_run(&self, name: &str, shape: Shape, arguments: &[u64]) -> Result<(), Failure> {
        let arguments = Vec::from_iter(arguments.iter().map(std::slice::from_ref));
        self.try_run_wide(name, shape, &arguments)
    }

    /// The same, with as many words for each parameter as it takes.
    pub fn try_run_wide(
        &self,
        name: &str,
        shape: Shape,
        arguments: &[&[u64]],
    ) -> Result<(), Failure> {
        // Parameters that the caller leaves out are zeros.
        let pointers: [*const u64; 64] =
            std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(&[0]).as_ptr());
        let Shape {
            grid: [gx, gy, gz],
            block: [bx, by, bz],
            dynamic_shared,
        } = shape;
        let (function, pointers) = (self.function(name), pointers.as_ptr());
        // SAFETY: there is a pointer to enough bytes for each parameter.
        let code = unsafe {
            cuLaunchKernel(
                function,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                dynamic_shared,
                null_mut(),
                pointers,
                null(),
            )
        };
        match if code == 0 { cuCtxSynchronize() } else { code } {
            0 => Ok(()),
            code => {
                let is_ours = |error: &String| error.contains(&format!("kernel `{name}`"));
                let message = report()
                    .errors
                    .into_iter()
                    .rfind(is_ours)
                    .unwrap_or_default();
                Err(Failure { code, message })
            }
        }
    }

    #[track_caller]
    pub fn run(&self, name: &str, shape: Shape, arguments: &[u64]) {
        self.try_run(name, shape, arguments).unwrap();
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        cuCtxDestroy_v2(self.context);
    }
}

/// The report is the process's, so kernels that are counted need names of their own.
pub fn counters(name: &str) -> Counters {
    report()
        .kernels
        .iter()
        .find(|kernel| kernel.name == name)
        .unwrap()
        .counters
}

/// A module whose one kernel starts with `%tid.x` in `%t` and its one parameter in `%out`.
/// That takes two instructions.
pub fn kernel(name: &str, body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n\
         .visible .entry {name}(.param .u64 .ptr .global .align 16 out) {{\n\
         .reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %t, %r<20>; .reg .b64 %out, %d<20>;\n\
         mov.u32 %t, %tid.x; ld.param.u64 %out, [out];\n{body}\n}}"
    )
}

//! The CUDA driver API, resolved at run time, with every result checked.
//!
//! Handles are plain numbers that only this module makes. The driver validates them, and the
//! runtime never uses one after destroying it, so only calls that reach host memory are `unsafe`.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;
use std::{fmt, ptr};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::problem::{Problem, Result};
use crate::program::Code;
use crate::settings::SETTINGS;
use crate::transfer::{Direction, Rows};

const OUT_OF_MEMORY: c_int = 2;
const STREAM_NON_BLOCKING: c_uint = 1;
const MEMORY_TYPE_HOST: c_uint = 1;
const MEMORY_TYPE_DEVICE: c_uint = 2;

macro_rules! handles {
    ($($name:ident($raw:ty)),*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) struct $name($raw);
    )*};
}
handles!(
    Device(c_int),
    ContextHandle(usize),
    Module(usize),
    Function(usize),
    Stream(usize),
    Event(usize)
);

/// `CUdevice_attribute`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) enum Attribute {
    MaxGridDimX = 5,
    MaxPitch = 11,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
}

/// One side of `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Default)]
struct Side {
    x_bytes: usize,
    y: usize,
    memory_type: c_uint,
    host: usize,
    device: u64,
    array: usize,
    pitch: usize,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
struct Memcpy2d {
    source: Side,
    destination: Side,
    width_bytes: usize,
    height: usize,
}

macro_rules! entry_points {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(crate) struct Driver {
            $($name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
            /// Since CUDA 12.
            cuCtxGetId: Option<unsafe extern "C" fn(ContextHandle, *mut u64) -> c_int>,
            _library: Library,
        }

        impl Driver {
            fn resolve(library: Library) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of cuda.h, and `_library` keeps the code loaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        cuCtxGetId: library.get(b"cuCtxGetId").ok().map(|symbol| *symbol),
                        _library: library,
                    })
                }
            }
        }
    };
}
entry_points! {
    cuInit(c_uint);
    cuGetErrorName(c_int, *mut *const c_char);
    cuDeviceGet(*mut Device, c_int);
    cuDeviceGetAttribute(*mut c_int, Attribute, Device);
    cuDeviceGetName(*mut c_char, c_int, Device);
    cuDevicePrimaryCtxRetain(*mut ContextHandle, Device);
    cuCtxGetCurrent(*mut ContextHandle);
    cuCtxGetDevice(*mut Device);
    cuCtxPushCurrent_v2(ContextHandle);
    cuCtxPopCurrent_v2(*mut ContextHandle);
    cuModuleLoadData(*mut Module, *const c_void);
    cuModuleGetFunction(*mut Function, Module, *const c_char);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemcpyHtoDAsync_v2(u64, *const u8, usize, Stream);
    cuMemcpyDtoHAsync_v2(*mut u8, u64, usize, Stream);
    cuMemcpy2DAsync_v2(*const Memcpy2d, Stream);
    cuStreamCreate(*mut Stream, c_uint);
    cuStreamSynchronize(Stream);
    cuStreamDestroy_v2(Stream);
    cuEventCreate(*mut Event, c_uint);
    cuEventRecord(Event, Stream);
    cuEventElapsedTime(*mut f32, Event, Event);
    cuEventDestroy_v2(Event);
    cuLaunchKernel(Function, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut *const u64, *mut *mut c_void);
}

/// Calls an entry point and checks its result. `-> output` passes `&mut output` first and returns it.
macro_rules! call {
    ($driver:ident.$name:ident($($argument:expr),*)) => {
        $driver.check(stringify!($name), ($driver.$name)($($argument),*))
    };
    ($driver:ident.$name:ident($($argument:expr),*) -> $initial:expr) => {{
        let mut output = $initial;
        call!($driver.$name(&mut output $(, $argument)*)).map(|()| output)
    }};
}

/// Defines methods for calls that take only numbers and handles, and so cannot harm host memory.
macro_rules! plain_calls {
    ($(fn $method:ident($($parameter:ident: $kind:ty),*) -> $output:ty { $name:ident $arguments:tt $(-> $initial:expr)? })*) => {
        impl Driver {$(
            pub fn $method(&self, $($parameter: $kind),*) -> Result<$output> {
                // SAFETY: the only pointer, if there is one, is to a local of the right type.
                unsafe { call!(self.$name $arguments $(-> $initial)?) }
            }
        )*}
    };
}
plain_calls! {
    fn first_device() -> Device { cuDeviceGet(0) -> Device(0) }
    fn current_device() -> Device { cuCtxGetDevice() -> Device(0) }
    fn attribute(device: Device, which: Attribute) -> i32 { cuDeviceGetAttribute(which, device) -> 0 }
    fn retain_primary_context(device: Device) -> ContextHandle { cuDevicePrimaryCtxRetain(device) -> ContextHandle(0) }
    fn push_context(context: ContextHandle) -> () { cuCtxPushCurrent_v2(context) }
    fn pop_context() -> ContextHandle { cuCtxPopCurrent_v2() -> ContextHandle(0) }
    fn allocate(bytes: usize) -> u64 { cuMemAlloc_v2(bytes) -> 0 }
    fn free(address: u64) -> () { cuMemFree_v2(address) }
    fn create_stream() -> Stream { cuStreamCreate(STREAM_NON_BLOCKING) -> Stream(0) }
    fn synchronize(stream: Stream) -> () { cuStreamSynchronize(stream) }
    fn destroy_stream(stream: Stream) -> () { cuStreamDestroy_v2(stream) }
    fn create_event() -> Event { cuEventCreate(0) -> Event(0) }
    fn record(event: Event, stream: Stream) -> () { cuEventRecord(event, stream) }
    fn milliseconds(start: Event, end: Event) -> f32 { cuEventElapsedTime(start, end) -> 0.0 }
    fn destroy_event(event: Event) -> () { cuEventDestroy_v2(event) }
}

impl Driver {
    /// The process's driver, loaded and initialised on first use.
    pub fn get() -> Result<&'static Self> {
        static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(Driver::load);
        DRIVER.as_ref().map_err(Problem::clone)
    }

    fn load() -> Result<Self> {
        let unusable = |error: libloading::Error| {
            let cause = error.source().unwrap_or(&error);
            Problem::Unusable(format!("no CUDA driver ({cause})"))
        };
        // SAFETY: the library is the system's driver or one that the user named as such.
        let open = |name: &OsStr| unsafe { Library::open(Some(name), RTLD_NOW | RTLD_LOCAL) };
        let driver = match SETTINGS.driver.as_deref() {
            Some(name) if name == "none" => {
                return Err(Problem::Unusable(
                    "no CUDA driver (POLYACC_DRIVER=none)".into(),
                ));
            }
            Some(path) => open(path).and_then(Self::resolve),
            // Opening by name also finds a driver that the process has loaded privately.
            None => Self::resolve(Library::this())
                .or_else(|_| open("libcuda.so.1".as_ref()).and_then(Self::resolve)),
        }
        .map_err(unusable)?;
        // SAFETY: takes no pointer.
        match unsafe { call!(driver.cuInit(0)) } {
            Ok(()) => Ok(driver),
            Err(problem) => {
                // A driver that has run may have left threads behind, so it is never unloaded.
                std::mem::forget(driver);
                Err(problem)
            }
        }
    }

    fn check(&self, call: &'static str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut name = ptr::null();
        // SAFETY: on success the driver points `name` at a constant string.
        let name = unsafe {
            ((self.cuGetErrorName)(code, &mut name) == 0 && !name.is_null())
                .then(|| CStr::from_ptr(name))
        };
        let error = DriverError { call, code, name };
        tracing::debug!(%error);
        Err(Problem::Driver(error))
    }

    pub fn device_name(&self, device: Device) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the driver writes at most the length that it is given.
        unsafe {
            call!(self.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, device))?
        };
        Ok(CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned())
    }

    pub fn current_context(&self) -> Result<Option<ContextHandle>> {
        // SAFETY: the only pointer is to a local.
        let context = unsafe { call!(self.cuCtxGetCurrent() -> ContextHandle(0))? };
        Ok(Some(context).filter(|context| context.0 != 0))
    }

    /// Unlike its handle, a context's id is never reused. Drivers before CUDA 12 have only handles.
    pub fn context_id(&self, context: ContextHandle) -> Result<u64> {
        let mut id = context.0 as u64;
        if let Some(get_id) = self.cuCtxGetId {
            // SAFETY: the only pointer is to a local.
            self.check("cuCtxGetId", unsafe { get_id(context, &mut id) })?;
        }
        Ok(id)
    }

    pub fn load_module(&self, code: Code) -> Result<Module> {
        // SAFETY: a `Code` points to a whole image.
        unsafe { call!(self.cuModuleLoadData(code.data()) -> Module(0)) }
    }

    pub fn function(&self, module: Module, name: &CStr) -> Result<Function> {
        // SAFETY: `name` is NUL-terminated.
        unsafe { call!(self.cuModuleGetFunction(module, name.as_ptr()) -> Function(0)) }
    }

    /// # Safety
    /// The host rows stay valid until `stream` is synchronised.
    pub unsafe fn copy(&self, direction: Direction, rows: Rows, stream: Stream) -> Result<()> {
        let host = Side {
            memory_type: MEMORY_TYPE_HOST,
            host: rows.host.expose_provenance(),
            pitch: rows.host_pitch,
            ..Side::default()
        };
        let device = Side {
            memory_type: MEMORY_TYPE_DEVICE,
            device: rows.device,
            pitch: rows.device_pitch,
            ..Side::default()
        };
        let between = |source, destination| Memcpy2d {
            source,
            destination,
            width_bytes: rows.bytes,
            height: rows.count,
        };
        // SAFETY: the caller's promise.
        unsafe {
            match (direction, rows.count) {
                (Direction::ToDevice, 1) => {
                    call!(self.cuMemcpyHtoDAsync_v2(rows.device, rows.host, rows.bytes, stream))
                }
                (Direction::ToHost, 1) => {
                    call!(self.cuMemcpyDtoHAsync_v2(rows.host, rows.device, rows.bytes, stream))
                }
                (Direction::ToDevice, _) => {
                    call!(self.cuMemcpy2DAsync_v2(&between(host, device), stream))
                }
                (Direction::ToHost, _) => {
                    call!(self.cuMemcpy2DAsync_v2(&between(device, host), stream))
                }
            }
        }
    }

    /// # Safety
    /// `arguments` holds a valid pointer for each parameter of `function`.
    pub unsafe fn launch(
        &self,
        function: Function,
        blocks: u32,
        threads: u32,
        stream: Stream,
        arguments: &mut [*const u64],
    ) -> Result<()> {
        let (arguments, extra) = (arguments.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller's promise. The driver reads the arguments before it returns.
        unsafe {
            call!(self.cuLaunchKernel(
                function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, extra
            ))
        }
    }
}

/// A driver call that failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DriverError {
    call: &'static str,
    code: c_int,
    name: Option<&'static CStr>,
}

impl DriverError {
    pub fn is_out_of_memory(&self) -> bool {
        self.code == OUT_OF_MEMORY
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} failed with ",
            self.call.trim_end_matches("_v2")
        )?;
        match self.name {
            Some(name) => formatter.write_str(&name.to_string_lossy()),
            None => write!(formatter, "error {}", self.code),
        }
    }
}

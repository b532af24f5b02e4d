//! The CUDA driver API, resolved at run time, with every result checked.
//!
//! Handles are plain numbers that only this module makes. The driver validates them, and the
//! runtime never uses one after destroying it, so only calls that reach host memory are `unsafe`.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;
use std::{fmt, ptr};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::fork::Owner;
use crate::problem::{Problem, Result};
use crate::program::Code;
use crate::settings::SETTINGS;
use crate::tensor::Tensor;
use crate::transfer::{Direction, Rows};

const INVALID_VALUE: c_int = 1;
pub(crate) const OUT_OF_MEMORY: c_int = 2;
/// The `CUresult`s that refuse an image for what it is, and will again: `INVALID_IMAGE`,
/// `NO_BINARY_FOR_GPU`, `INVALID_PTX`, `JIT_COMPILER_NOT_FOUND`, `UNSUPPORTED_PTX_VERSION` and
/// `JIT_COMPILATION_DISABLED`.
pub(crate) const REFUSED_IMAGE: [c_int; 6] = [200, 209, 218, 221, UNSUPPORTED_PTX_VERSION, 223];
pub(crate) const UNSUPPORTED_PTX_VERSION: c_int = 222;
pub(crate) const CONTEXT_IS_DESTROYED: c_int = 709;

const FUNCTION_MAX_DYNAMIC_SHARED_BYTES: c_uint = 8;
const STREAM_NON_BLOCKING: c_uint = 1;
const MEMORY_TYPE_HOST: c_uint = 1;
const MEMORY_TYPE_DEVICE: c_uint = 2;
const MEMORY_ATTACH_GLOBAL: c_uint = 1;
const ALLOCATION_TYPE_PINNED: c_uint = 1;
const LOCATION_TYPE_DEVICE: c_uint = 1;
const POOL_RELEASE_THRESHOLD: c_uint = 4;
const USER_OBJECT_NO_DESTRUCTOR_SYNC: c_uint = 1;
const USER_OBJECT_MOVE: c_uint = 1;
const POINTER_DEVICE_POINTER: c_uint = 3;
const POINTER_IS_MANAGED: c_uint = 8;

macro_rules! handles {
    ($($name:ident($raw:ty)),*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name($raw);
    )*};
}
handles!(
    Device(c_int),
    ContextHandle(usize),
    Module(usize),
    Function(usize),
    Stream(usize),
    MemoryPool(usize),
    Event(usize),
    Graph(usize),
    GraphNode(usize),
    GraphExec(usize),
    UserObject(usize),
    CaptureMode(c_uint)
);

impl CaptureMode {
    pub const RELAXED: Self = Self(2);
}

impl Function {
    pub fn number(self) -> u64 {
        self.0 as u64
    }
}

impl Stream {
    /// The stream that a caller of `NAME_device` has named.
    pub fn of_caller(handle: *mut c_void) -> Self {
        Self(handle.expose_provenance())
    }
}

/// A kernel on a one-dimensional grid. Each argument is in the low bytes of its word.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub function: Function,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    pub arguments: &'a [u64],
}

impl Launch<'_> {
    /// The arguments as the driver takes them: a little-endian word starts with its low bytes.
    fn point_at_arguments(self, pointers: &mut Vec<*const u64>) -> *mut *const u64 {
        pointers.clear();
        pointers.extend(self.arguments.iter().map(ptr::from_ref));
        pointers.as_mut_ptr()
    }
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`, which the symbol `cuGraphAddKernelNode` takes in every driver.
#[repr(C)]
struct KernelNode {
    function: Function,
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    arguments: *mut *const u64,
    extra: usize,
}

/// `CUdevice_attribute`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) enum Attribute {
    MaxGridDimX = 5,
    MaxPitch = 11,
    ClockRate = 13,
    MultiprocessorCount = 16,
    MemoryClockRate = 36,
    GlobalMemoryBusWidth = 37,
    L2CacheSize = 38,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
    SingleToDoublePrecisionPerfRatio = 87,
    ConcurrentManagedAccess = 89,
    MaxSharedMemoryPerBlockOptIn = 97,
    MemoryPoolsSupported = 115,
}

/// `CUmemPoolProps`.
#[repr(C)]
struct PoolProperties {
    allocation_type: c_uint,
    handle_types: c_uint,
    location_type: c_uint,
    device: Device,
    defaults: [u64; 9],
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

/// `CUtensorMap`, which CUDA 13 aligns so.
#[repr(C, align(128))]
struct TensorMap([u64; 16]);

type HostFunction = unsafe extern "C" fn(*mut c_void);

/// # Safety
/// `closure` is a `Box<F>`, which is not used again.
unsafe extern "C" fn call_boxed<F: FnOnce()>(closure: *mut c_void) {
    // SAFETY: the caller's promise.
    (unsafe { Box::from_raw(closure.cast::<F>()) })();
}

/// What the driver takes to call `closure` once, on a thread of its own. If it never does, that leaks.
fn for_the_driver<F: FnOnce() + Send + 'static>(closure: F) -> (HostFunction, *mut c_void) {
    (call_boxed::<F>, Box::into_raw(Box::new(closure)).cast())
}

macro_rules! entry_points {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(crate) struct Driver {
            $($name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
            _library: Library,
        }

        impl Driver {
            fn resolve(library: Library) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of cuda.h, and `_library` keeps the code loaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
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
    cuDevicePrimaryCtxGetState(Device, *mut c_uint, *mut c_int);
    cuCtxGetCurrent(*mut ContextHandle);
    cuCtxGetDevice(*mut Device);
    cuCtxPushCurrent_v2(ContextHandle);
    cuCtxPopCurrent_v2(*mut ContextHandle);
    cuModuleLoadData(*mut Module, *const c_void);
    cuModuleGetFunction(*mut Function, Module, *const c_char);
    cuFuncSetAttribute(Function, c_uint, c_int);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemAllocManaged(*mut u64, usize, c_uint);
    cuMemHostAlloc(*mut u64, usize, c_uint);
    cuMemPrefetchAsync(u64, usize, Device, Stream);
    cuMemFree_v2(u64);
    cuMemPoolCreate(*mut MemoryPool, *const PoolProperties);
    cuMemPoolSetAttribute(MemoryPool, c_uint, *const u64);
    cuMemAllocFromPoolAsync(*mut u64, usize, MemoryPool, Stream);
    cuMemFreeAsync(u64, Stream);
    cuPointerGetAttribute(*mut u64, c_uint, u64);
    cuMemcpyHtoDAsync_v2(u64, *const u8, usize, Stream);
    cuMemcpyDtoHAsync_v2(*mut u8, u64, usize, Stream);
    cuMemcpy2DAsync_v2(*const Memcpy2d, Stream);
    cuMemsetD8Async(u64, u8, usize, Stream);
    cuMemsetD32Async(u64, u32, usize, Stream);
    cuStreamCreate(*mut Stream, c_uint);
    cuStreamSynchronize(Stream);
    cuStreamIsCapturing(Stream, *mut c_int);
    cuStreamGetCaptureInfo_v2(Stream, *mut c_int, *mut u64, *mut Graph, *mut *const GraphNode, *mut usize);
    cuThreadExchangeStreamCaptureMode(*mut CaptureMode);
    cuUserObjectCreate(*mut UserObject, *mut c_void, HostFunction, c_uint, c_uint);
    cuGraphRetainUserObject(Graph, UserObject, c_uint, c_uint);
    cuLaunchHostFunc(Stream, HostFunction, *mut c_void);
    cuStreamDestroy_v2(Stream);
    cuEventCreate(*mut Event, c_uint);
    cuEventRecord(Event, Stream);
    cuEventElapsedTime(*mut f32, Event, Event);
    cuEventDestroy_v2(Event);
    cuLaunchKernel(Function, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut *const u64, *mut *mut c_void);
    cuGraphCreate(*mut Graph, c_uint);
    cuGraphAddKernelNode(*mut GraphNode, Graph, *const GraphNode, usize, *const KernelNode);
    cuGraphInstantiateWithFlags(*mut GraphExec, Graph, u64);
    cuGraphDestroy(Graph);
    cuGraphLaunch(GraphExec, Stream);
    cuGraphExecDestroy(GraphExec);
    cuCtxGetId(ContextHandle, *mut u64);
    cuTensorMapEncodeTiled(*mut TensorMap, c_uint, c_uint, u64, *const u64, *const u64, *const u32, *const u32, c_uint, c_uint, c_uint, c_uint);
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
    fn allow_shared_bytes(function: Function, bytes: i32) -> () { cuFuncSetAttribute(function, FUNCTION_MAX_DYNAMIC_SHARED_BYTES, bytes) }
    fn allocate(bytes: usize) -> u64 { cuMemAlloc_v2(bytes) -> 0 }
    fn allocate_managed(bytes: usize) -> u64 { cuMemAllocManaged(bytes, MEMORY_ATTACH_GLOBAL) -> 0 }
    fn allocate_pinned(bytes: usize) -> u64 { cuMemHostAlloc(bytes, 0) -> 0 }
    fn prefetch(address: u64, bytes: usize, device: Device, stream: Stream) -> () { cuMemPrefetchAsync(address, bytes, device, stream) }
    fn allocate_in_order(bytes: usize, pool: MemoryPool, stream: Stream) -> u64 { cuMemAllocFromPoolAsync(bytes, pool, stream) -> 0 }
    fn free_in_order(address: u64, stream: Stream) -> () { cuMemFreeAsync(address, stream) }
    fn free(address: u64) -> () { cuMemFree_v2(address) }
    fn set_bytes(address: u64, value: u8, count: usize, stream: Stream) -> () { cuMemsetD8Async(address, value, count, stream) }
    fn set_word(address: u64, value: u32, stream: Stream) -> () { cuMemsetD32Async(address, value, 1, stream) }
    fn create_stream() -> Stream { cuStreamCreate(STREAM_NON_BLOCKING) -> Stream(0) }
    fn synchronize(stream: Stream) -> () { cuStreamSynchronize(stream) }
    fn exchange_capture_mode(mode: CaptureMode) -> CaptureMode { cuThreadExchangeStreamCaptureMode() -> mode }
    fn destroy_stream(stream: Stream) -> () { cuStreamDestroy_v2(stream) }
    fn create_event() -> Event { cuEventCreate(0) -> Event(0) }
    fn record(event: Event, stream: Stream) -> () { cuEventRecord(event, stream) }
    fn milliseconds(start: Event, end: Event) -> f32 { cuEventElapsedTime(start, end) -> 0.0 }
    fn destroy_event(event: Event) -> () { cuEventDestroy_v2(event) }
    fn launch_graph(graph: GraphExec, stream: Stream) -> () { cuGraphLaunch(graph, stream) }
    fn destroy_graph(graph: GraphExec) -> () { cuGraphExecDestroy(graph) }
}

static OWNER: Owner = Owner::nobody();

/// Whether the process has a context already.
#[derive(PartialEq, Eq)]
pub(crate) enum Presence {
    Absent,
    /// The first card's primary context is active.
    Elsewhere,
    /// This thread has one.
    Current,
}

/// Finds that out without loading or initialising a driver.
pub(crate) fn presence() -> Presence {
    const RTLD_NOLOAD: c_int = 4;
    let found = |driver: Driver| {
        if driver.current_context().ok()?.is_some() {
            return Some(Presence::Current);
        }
        let is_active = driver
            .primary_context_is_active(driver.first_device().ok()?)
            .ok()?;
        is_active.then_some(Presence::Elsewhere)
    };
    let driver = Driver::find(RTLD_NOLOAD).and_then(|driver| driver.ok());
    driver.and_then(found).unwrap_or(Presence::Absent)
}

impl Driver {
    /// The process's driver, loaded and initialised on first use.
    pub fn get() -> Result<&'static Self> {
        static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(Driver::load);
        if !Self::is_ours() {
            return Err(Problem::Unusable(
                "the CUDA driver was started before a fork, and does not work in the child".into(),
            ));
        }
        DRIVER.as_ref().map_err(Problem::clone)
    }

    /// False in the child of a process that has used the driver.
    pub fn is_ours() -> bool {
        OWNER.is_this_process()
    }

    /// Opens it with these `flags` of `dlopen`, unless the user has hidden it.
    fn find(flags: c_int) -> Option<std::result::Result<Self, libloading::Error>> {
        // SAFETY: the library is the system's driver or one that the user named as such.
        let open = |name: &OsStr| unsafe { Library::open(Some(name), RTLD_NOW | flags) };
        Some(match SETTINGS.driver.as_deref() {
            Some(name) if name == "none" => return None,
            Some(path) => open(path).and_then(Self::resolve),
            // Opening by name also finds a driver that the process has loaded privately.
            None => Self::resolve(Library::this())
                .or_else(|_| open("libcuda.so.1".as_ref()).and_then(Self::resolve)),
        })
    }

    fn load() -> Result<Self> {
        let unusable = |error: libloading::Error| {
            let cause = error.source().unwrap_or(&error);
            Problem::Unusable(match error {
                libloading::Error::DlSym { .. } => {
                    format!("no driver for CUDA 12 or later ({cause})")
                }
                _ => format!("no CUDA driver ({cause})"),
            })
        };
        let hidden = || Problem::Unusable("no CUDA driver (POLYACC_DRIVER=none)".into());
        let driver = Self::find(RTLD_LOCAL)
            .ok_or_else(hidden)?
            .map_err(unusable)?;
        crate::decision::before_start();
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

    pub fn tensor_map(&self, tensor: &Tensor) -> Result<[u64; 16]> {
        const UINT16: c_uint = 1;
        const SWIZZLE_128_BYTES: c_uint = 3;
        const PROMOTION_128_BYTES: c_uint = 2;
        let (steps, no_interleave, zero_fill) = (tensor.sizes.map(|_| 1), 0, 0);
        // SAFETY: the driver reads no more than `rank` entries of each list, and only writes the map.
        let map = unsafe {
            call!(self.cuTensorMapEncodeTiled(
                UINT16,
                tensor.rank,
                tensor.address,
                tensor.ends.as_ptr(),
                tensor.strides.as_ptr(),
                tensor.sizes.as_ptr(),
                steps.as_ptr(),
                no_interleave,
                SWIZZLE_128_BYTES,
                PROMOTION_128_BYTES,
                zero_fill
            ) -> TensorMap([0; 16]))?
        };
        Ok(map.0)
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

    pub fn context_id(&self, context: ContextHandle) -> Result<u64> {
        let mut id = 0;
        // SAFETY: the only pointer is to a local.
        unsafe { call!(self.cuCtxGetId(context, &mut id))? };
        Ok(id)
    }

    pub fn primary_context_is_active(&self, device: Device) -> Result<bool> {
        let (mut flags, mut active) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(self.cuDevicePrimaryCtxGetState(device, &mut flags, &mut active))? };
        Ok(active != 0)
    }

    pub fn is_capturing(&self, stream: Stream) -> Result<bool> {
        let mut status = 0;
        // SAFETY: the only pointer is to a local.
        unsafe { call!(self.cuStreamIsCapturing(stream, &mut status))? };
        Ok(status != 0)
    }

    /// Keeps `bytes` for as long as the graph that `stream` is captured into, and its launches.
    pub fn give_to_capture(&self, bytes: Vec<u8>, stream: Stream) -> Result<()> {
        let (mut status, mut graph) = (0, Graph(0));
        let (id, nodes, count) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        // SAFETY: the pointers are to locals or optional, and the driver calls a destructor once.
        unsafe {
            call!(self.cuStreamGetCaptureInfo_v2(
                stream,
                &mut status,
                id,
                &mut graph,
                nodes,
                count
            ))?;
            let (destroy, data) = for_the_driver(move || drop(bytes));
            let flags = USER_OBJECT_NO_DESTRUCTOR_SYNC;
            let object = call!(self.cuUserObjectCreate(data, destroy, 1, flags) -> UserObject(0))?;
            call!(self.cuGraphRetainUserObject(graph, object, 1, USER_OBJECT_MOVE))
        }
    }

    /// Later work of `stream` starts once `closure` has returned. It must not call the driver.
    pub fn run_in_order(
        &self,
        stream: Stream,
        closure: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        let (function, data) = for_the_driver(closure);
        // SAFETY: the driver calls a host function at most once, outside a capture.
        unsafe { call!(self.cuLaunchHostFunc(stream, function, data)) }
    }

    /// A pool that keeps up to `idle_bytes` when its streams are synchronised.
    pub fn create_pool(&self, device: Device, idle_bytes: u64) -> Result<MemoryPool> {
        let properties = PoolProperties {
            allocation_type: ALLOCATION_TYPE_PINNED,
            handle_types: 0,
            location_type: LOCATION_TYPE_DEVICE,
            device,
            defaults: [0; 9],
        };
        // SAFETY: the pointers are to locals.
        unsafe {
            let pool = call!(self.cuMemPoolCreate(&properties) -> MemoryPool(0))?;
            // A failure is logged, and only makes the pool slower.
            let _ = call!(self.cuMemPoolSetAttribute(pool, POOL_RELEASE_THRESHOLD, &idle_bytes));
            Ok(pool)
        }
    }

    /// Whether kernels in the current context can use `address`.
    pub fn reaches(&self, address: u64) -> Result<bool> {
        Ok(self.pointer_attribute(POINTER_DEVICE_POINTER, address)? == Some(address))
    }

    pub fn is_managed(&self, address: u64) -> Result<bool> {
        Ok(self
            .pointer_attribute(POINTER_IS_MANAGED, address)?
            .is_some_and(|flag| flag != 0))
    }

    /// `None` for memory that the driver does not know.
    fn pointer_attribute(&self, which: c_uint, address: u64) -> Result<Option<u64>> {
        let mut value = 0;
        // SAFETY: the attributes that this module asks for have at most eight bytes.
        match unsafe { (self.cuPointerGetAttribute)(&mut value, which, address) } {
            INVALID_VALUE => Ok(None),
            code => self
                .check("cuPointerGetAttribute", code)
                .map(|()| Some(value)),
        }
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

    /// `scratch` is kept by the caller, so that launches do not allocate.
    ///
    /// # Safety
    /// The arguments are those that the kernel takes.
    pub unsafe fn launch(
        &self,
        launch: Launch<'_>,
        stream: Stream,
        scratch: &mut Vec<*const u64>,
    ) -> Result<()> {
        let Launch {
            function,
            blocks,
            threads,
            shared_bytes,
            ..
        } = launch;
        let (arguments, extra) = (launch.point_at_arguments(scratch), ptr::null_mut());
        // SAFETY: the caller's promise. The driver reads the arguments before it returns.
        unsafe {
            call!(self.cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                shared_bytes,
                stream,
                arguments,
                extra
            ))
        }
    }

    /// A graph that runs `launches` one after another.
    ///
    /// # Safety
    /// The arguments are those that the kernels take.
    pub unsafe fn chain<'a>(
        &self,
        mut launches: impl Iterator<Item = Launch<'a>>,
    ) -> Result<GraphExec> {
        // SAFETY: the caller's promise; the other pointers are to locals, which the driver reads
        // or writes before it returns.
        unsafe {
            let graph = call!(self.cuGraphCreate(0) -> Graph(0))?;
            let mut scratch = Vec::new();
            let added = launches.try_fold(None, |previous: Option<GraphNode>, launch| {
                let node = KernelNode {
                    function: launch.function,
                    grid: [launch.blocks, 1, 1],
                    block: [launch.threads, 1, 1],
                    shared_bytes: launch.shared_bytes,
                    arguments: launch.point_at_arguments(&mut scratch),
                    extra: 0,
                };
                let after = previous.as_ref().map_or(ptr::null(), ptr::from_ref);
                let count = usize::from(previous.is_some());
                call!(self.cuGraphAddKernelNode(graph, after, count, &node) -> GraphNode(0))
                    .map(Some)
            });
            let executable = added
                .and_then(|_| call!(self.cuGraphInstantiateWithFlags(graph, 0) -> GraphExec(0)));
            // A failure is logged, and the executable graph does not need this one.
            let _ = call!(self.cuGraphDestroy(graph));
            executable
        }
    }
}

/// A driver call that failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DriverError {
    call: &'static str,
    pub code: c_int,
    name: Option<&'static CStr>,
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

//! The C symbols of the driver API.
//!
//! A plain name is an alias of its `_v2`: the first revisions, with 32-bit sizes, are not offered.

use super::abi::{In, Out, Untyped};
use super::copy::{Copy2D, Copy3D, DEVICE, HOST, UNIFIED};
use super::graph::KernelNodeParameters;
use super::ordered_memory::PoolProperties;
use super::stream::{Callback, HostFunction};
use super::{
    Handle, capture, context, copy, device, graph, launch, memory, module, ordered_memory, status,
    stream, tensor_map, user_object, with_driver, without_unwinding,
};
use std::ffi::c_char;

macro_rules! exports {
    ($kind:ident: $($($name:ident)+ => $function:expr, $parameters:tt;)*) => {
        $($(exports!(@define $kind $name, $function, $parameters);)+)*
    };
    (@define $kind:ident $name:ident, $function:expr, ($($argument:ident: $type:ty),*)) => {
        /// # Safety
        /// The arguments must be as the CUDA driver API requires.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            status::code(without_unwinding(|| exports!(@call $kind $name, $function, $($argument),*)))
        }
    };
    (@call before_init $name:ident, $function:expr, $($argument:ident),*) => {
        $function($($argument),*)
    };
    (@call after_init $name:ident, $function:expr, $($argument:ident),*) => {
        with_driver(|driver| {
            driver.admit(stringify!($name))?;
            driver.captures.admit(stringify!($name))?;
            $function(driver, $($argument),*)
        })
    };
}

exports! { before_init:
    cuInit => super::init, (flags: u32);
    cuDriverGetVersion => device::driver_version, (out: Out<i32>);
    cuGetErrorName => status::name, (code: u32, out: Out<*const c_char>);
    cuGetErrorString => status::description, (code: u32, out: Out<*const c_char>);
    cuGetProcAddress => device::proc_address,
        (name: Untyped, out: Out<usize>, version: i32, flags: u64);
    cuGetProcAddress_v2 => device::proc_address_v2,
        (name: Untyped, out: Out<usize>, version: i32, flags: u64, missing: Out<i32>);
}

exports! { after_init:
    cuDeviceGetCount => device::count, (out: Out<i32>);
    cuDeviceGet => device::get, (out: Out<i32>, ordinal: i32);
    cuDeviceGetName => device::name, (out: Untyped, capacity: i32, device: i32);
    cuDeviceGetUuid cuDeviceGetUuid_v2 => device::uuid, (out: Out<[u8; 16]>, device: i32);
    cuDeviceTotalMem cuDeviceTotalMem_v2 => device::total_memory, (out: Out<usize>, device: i32);
    cuDeviceComputeCapability => device::capability,
        (major: Out<i32>, minor: Out<i32>, device: i32);
    cuDeviceGetAttribute => device::attribute, (out: Out<i32>, attribute: u32, device: i32);

    cuDevicePrimaryCtxRetain => context::retain_primary, (out: Out<Handle>, device: i32);
    cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2 => context::release_primary,
        (device: i32);
    cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2 => context::reset_primary, (device: i32);
    cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2 => context::set_primary_flags,
        (device: i32, flags: u32);
    cuDevicePrimaryCtxGetState => context::primary_state,
        (device: i32, flags: Out<u32>, active: Out<i32>);
    cuCtxCreate cuCtxCreate_v2 => context::create, (out: Out<Handle>, flags: u32, device: i32);
    cuCtxCreate_v3 => context::create_v3,
        (out: Out<Handle>, affinity: Untyped, count: i32, flags: u32, device: i32);
    cuCtxCreate_v4 => context::create_v4,
        (out: Out<Handle>, options: Untyped, flags: u32, device: i32);
    cuCtxDestroy cuCtxDestroy_v2 => context::destroy, (context: Handle);
    cuCtxPushCurrent cuCtxPushCurrent_v2 => context::push, (context: Handle);
    cuCtxPopCurrent cuCtxPopCurrent_v2 => context::pop, (out: Out<Handle>);
    cuCtxSetCurrent => context::set_current, (context: Handle);
    cuCtxGetCurrent => context::get_current, (out: Out<Handle>);
    cuCtxGetDevice => context::get_device, (out: Out<i32>);
    cuCtxGetDevice_v2 => context::device_of, (out: Out<i32>, context: Handle);
    cuCtxGetId => context::get_id, (context: Handle, out: Out<u64>);
    cuCtxGetFlags => context::get_flags, (out: Out<u32>);
    cuCtxGetApiVersion => context::api_version, (context: Handle, out: Out<u32>);
    cuCtxSynchronize => context::synchronize, ();
    cuCtxSynchronize_v2 => context::synchronize_given, (context: Handle);
    cuCtxGetLimit => context::get_limit, (out: Out<usize>, limit: u32);
    cuCtxSetLimit => context::set_limit, (limit: u32, value: usize);
    cuCtxSetCacheConfig cuCtxSetSharedMemConfig => context::set_preference, (preference: u32);
    cuCtxGetCacheConfig cuCtxGetSharedMemConfig => context::get_preference, (out: Out<u32>);
    cuCtxGetStreamPriorityRange => context::priority_range, (least: Out<i32>, greatest: Out<i32>);

    cuModuleLoad => module::load_file, (out: Out<Handle>, path: Untyped);
    cuModuleLoadData cuModuleLoadFatBinary => module::load_data, (out: Out<Handle>, image: Untyped);
    cuModuleLoadDataEx => module::load_data_with_options,
        (out: Out<Handle>, image: Untyped, count: u32, options: In<u32>, values: In<Untyped>);
    cuModuleUnload => module::unload, (module: Handle);
    cuModuleGetFunction => module::get_function, (out: Out<Handle>, module: Handle, name: Untyped);
    cuModuleGetGlobal cuModuleGetGlobal_v2 => module::get_global,
        (out: Out<u64>, size: Out<usize>, module: Handle, name: Untyped);
    cuFuncGetAttribute => module::get_attribute, (out: Out<i32>, attribute: u32, function: Handle);
    cuFuncSetAttribute => module::set_attribute, (function: Handle, attribute: u32, value: i32);
    cuFuncSetCacheConfig cuFuncSetSharedMemConfig => module::set_preference,
        (function: Handle, preference: u32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor => module::occupancy,
        (out: Out<i32>, function: Handle, threads: i32, dynamic_shared: usize);
    cuLaunchKernel => launch::launch,
        (function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
         block_z: u32, dynamic_shared: u32, stream: Handle,
         arguments: In<Untyped>, extra: In<Untyped>);
    cuTensorMapEncodeTiled => tensor_map::encode_tiled,
        (out: Untyped, data_type: u32, rank: u32, address: u64, sizes: In<u64>, strides: In<u64>,
         box_sizes: In<u32>, steps: In<u32>, interleave: u32, swizzle: u32, l2_promotion: u32,
         fill: u32);

    cuGraphCreate => graph::create, (out: Out<Handle>, flags: u32);
    cuGraphAddKernelNode cuGraphAddKernelNode_v2 => graph::add_kernel_node,
        (out: Out<Handle>, graph: Handle, dependencies: In<Handle>, count: usize,
         parameters: In<KernelNodeParameters>);
    cuGraphDestroy => graph::destroy, (graph: Handle);
    cuGraphGetNodes => graph::nodes, (graph: Handle, out: Untyped, count: Untyped);
    cuGraphInstantiate cuGraphInstantiate_v2 => graph::instantiate_plainly,
        (out: Out<Handle>, graph: Handle);
    cuGraphInstantiateWithFlags => graph::instantiate, (out: Out<Handle>, graph: Handle, flags: u64);
    cuGraphLaunch => graph::launch, (executable: Handle, stream: Handle);
    cuGraphExecDestroy => graph::destroy_executable, (executable: Handle);
    cuUserObjectCreate => user_object::create,
        (out: Out<Handle>, data: usize, destroy: HostFunction, count: u32, flags: u32);
    cuUserObjectRelease => user_object::release, (object: Handle, count: u32);
    cuGraphRetainUserObject => user_object::give_to_graph,
        (graph: Handle, object: Handle, count: u32, flags: u32);

    cuStreamBeginCapture cuStreamBeginCapture_v2 => capture::begin, (stream: Handle, mode: u32);
    cuStreamEndCapture => capture::end, (stream: Handle, out: Out<Handle>);
    cuStreamIsCapturing => capture::is_capturing, (stream: Handle, out: Out<u32>);
    cuStreamGetCaptureInfo => capture::info, (stream: Handle, out: Out<u32>, id: Out<u64>);
    cuStreamGetCaptureInfo_v2 => capture::info_v2,
        (stream: Handle, out: Out<u32>, id: Out<u64>, graph: Out<Handle>,
         nodes: Out<*const Handle>, count: Out<usize>);
    cuStreamGetCaptureInfo_v3 => capture::info_v3,
        (stream: Handle, out: Out<u32>, id: Out<u64>, graph: Out<Handle>,
         nodes: Out<*const Handle>, edges: Untyped, count: Out<usize>);
    cuThreadExchangeStreamCaptureMode => capture::exchange_mode, (mode: Untyped);

    cuMemAlloc cuMemAlloc_v2 => memory::allocate, (out: Out<u64>, size: usize);
    cuMemAllocPitch cuMemAllocPitch_v2 => memory::allocate_pitched,
        (out: Out<u64>, pitch: Out<usize>, width: usize, height: usize, element_size: u32);
    cuMemAllocManaged => memory::allocate_managed, (out: Out<u64>, size: usize, flags: u32);
    cuMemAllocHost cuMemAllocHost_v2 => memory::allocate_host, (out: Out<u64>, size: usize);
    cuMemHostAlloc => memory::allocate_host_with_flags, (out: Out<u64>, size: usize, flags: u32);
    cuMemFree cuMemFree_v2 => memory::free, (address: u64);
    cuMemFreeHost => memory::free_host, (address: u64);
    cuMemHostRegister cuMemHostRegister_v2 => memory::register_host,
        (start: Untyped, size: usize, flags: u32);
    cuMemHostUnregister => memory::unregister_host, (address: u64);
    cuMemHostGetDevicePointer cuMemHostGetDevicePointer_v2 => memory::host_device_pointer,
        (out: Out<u64>, address: u64, flags: u32);
    cuMemGetInfo cuMemGetInfo_v2 => memory::info, (free: Out<usize>, total: Out<usize>);
    cuMemGetAddressRange cuMemGetAddressRange_v2 => memory::address_range,
        (start: Out<u64>, size: Out<usize>, address: u64);
    // Their later arguments differ, and are not needed.
    cuMemAdvise cuMemAdvise_v2 cuMemPrefetchAsync cuMemPrefetchAsync_v2 => memory::advise,
        (address: u64, size: usize);
    cuPointerGetAttribute => memory::pointer_attribute,
        (out: Untyped, attribute: u32, address: u64);

    cuMemPoolCreate => ordered_memory::create_pool,
        (out: Out<Handle>, properties: In<PoolProperties>);
    cuMemPoolDestroy => ordered_memory::destroy_pool, (pool: Handle);
    cuMemPoolSetAttribute => ordered_memory::set_pool_attribute,
        (pool: Handle, attribute: u32, value: Untyped);
    cuMemAllocAsync => ordered_memory::allocate, (out: Out<u64>, size: usize, stream: Handle);
    cuMemAllocFromPoolAsync => ordered_memory::allocate_from_pool,
        (out: Out<u64>, size: usize, pool: Handle, stream: Handle);
    cuMemFreeAsync => ordered_memory::free, (address: u64, stream: Handle);

    cuMemcpy => copy::flat::<UNIFIED, UNIFIED>, (to: u64, from: u64, size: usize);
    cuMemcpyHtoD cuMemcpyHtoD_v2 => copy::flat::<DEVICE, HOST>, (to: u64, from: u64, size: usize);
    cuMemcpyDtoH cuMemcpyDtoH_v2 => copy::flat::<HOST, DEVICE>, (to: u64, from: u64, size: usize);
    cuMemcpyDtoD cuMemcpyDtoD_v2 => copy::flat::<DEVICE, DEVICE>, (to: u64, from: u64, size: usize);
    cuMemcpyAsync => copy::flat_async::<UNIFIED, UNIFIED>,
        (to: u64, from: u64, size: usize, stream: Handle);
    cuMemcpyHtoDAsync cuMemcpyHtoDAsync_v2 => copy::flat_async::<DEVICE, HOST>,
        (to: u64, from: u64, size: usize, stream: Handle);
    cuMemcpyDtoHAsync cuMemcpyDtoHAsync_v2 => copy::flat_async::<HOST, DEVICE>,
        (to: u64, from: u64, size: usize, stream: Handle);
    cuMemcpyDtoDAsync cuMemcpyDtoDAsync_v2 => copy::flat_async::<DEVICE, DEVICE>,
        (to: u64, from: u64, size: usize, stream: Handle);
    cuMemcpy2D cuMemcpy2D_v2 cuMemcpy2DUnaligned cuMemcpy2DUnaligned_v2 => copy::boxed,
        (copy: In<Copy2D>);
    cuMemcpy2DAsync cuMemcpy2DAsync_v2 => copy::boxed_async, (copy: In<Copy2D>, stream: Handle);
    cuMemcpy3D cuMemcpy3D_v2 => copy::boxed, (copy: In<Copy3D>);
    cuMemcpy3DAsync cuMemcpy3DAsync_v2 => copy::boxed_async, (copy: In<Copy3D>, stream: Handle);

    cuMemsetD8 cuMemsetD8_v2 => copy::fill, (to: u64, value: u8, count: usize);
    cuMemsetD16 cuMemsetD16_v2 => copy::fill, (to: u64, value: u16, count: usize);
    cuMemsetD32 cuMemsetD32_v2 => copy::fill, (to: u64, value: u32, count: usize);
    cuMemsetD8Async => copy::fill_async, (to: u64, value: u8, count: usize, stream: Handle);
    cuMemsetD16Async => copy::fill_async, (to: u64, value: u16, count: usize, stream: Handle);
    cuMemsetD32Async => copy::fill_async, (to: u64, value: u32, count: usize, stream: Handle);
    cuMemsetD2D8 cuMemsetD2D8_v2 => copy::fill_2d,
        (to: u64, pitch: usize, value: u8, count: usize, height: usize);
    cuMemsetD2D16 cuMemsetD2D16_v2 => copy::fill_2d,
        (to: u64, pitch: usize, value: u16, count: usize, height: usize);
    cuMemsetD2D32 cuMemsetD2D32_v2 => copy::fill_2d,
        (to: u64, pitch: usize, value: u32, count: usize, height: usize);
    cuMemsetD2D8Async => copy::fill_2d_async,
        (to: u64, pitch: usize, value: u8, count: usize, height: usize, stream: Handle);
    cuMemsetD2D16Async => copy::fill_2d_async,
        (to: u64, pitch: usize, value: u16, count: usize, height: usize, stream: Handle);
    cuMemsetD2D32Async => copy::fill_2d_async,
        (to: u64, pitch: usize, value: u32, count: usize, height: usize, stream: Handle);

    cuStreamCreate => stream::create, (out: Out<Handle>, flags: u32);
    cuStreamCreateWithPriority => stream::create_with_priority,
        (out: Out<Handle>, flags: u32, priority: i32);
    cuStreamDestroy cuStreamDestroy_v2 => stream::destroy, (stream: Handle);
    cuStreamGetFlags => stream::get_flags, (stream: Handle, out: Out<u32>);
    cuStreamGetPriority => stream::get_priority, (stream: Handle, out: Out<i32>);
    cuStreamGetCtx => stream::get_context, (stream: Handle, out: Out<Handle>);
    cuStreamSynchronize cuStreamQuery => stream::synchronize, (stream: Handle);
    cuStreamWaitEvent => stream::wait_event, (stream: Handle, event: Handle, flags: u32);
    cuStreamAddCallback => stream::add_callback,
        (stream: Handle, callback: Callback, data: usize, flags: u32);
    cuLaunchHostFunc => stream::launch_host_function,
        (stream: Handle, function: HostFunction, data: usize);
    cuEventCreate => stream::create_event, (out: Out<Handle>, flags: u32);
    cuEventDestroy cuEventDestroy_v2 => stream::destroy_event, (event: Handle);
    cuEventRecord => stream::record_event, (event: Handle, stream: Handle);
    cuEventSynchronize cuEventQuery => stream::synchronize_event, (event: Handle);
    cuEventElapsedTime cuEventElapsedTime_v2 => stream::elapsed_time,
        (out: Out<f32>, start: Handle, end: Handle);
}

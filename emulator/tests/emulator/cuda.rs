//! The part of the driver API that the tests call, declared as `cuda.h` declares it.

use std::ffi::{c_char, c_void};

pub type Handle = *mut c_void;

pub const INVALID_VALUE: u32 = 1;
pub const ILLEGAL_ADDRESS: u32 = 700;
pub const INVALID_PTX: u32 = 218;
pub const MISALIGNED_ADDRESS: u32 = 716;
pub const LAUNCH_FAILED: u32 = 719;

unsafe extern "C" {
    pub safe fn cuInit(flags: u32) -> u32;
    pub safe fn cuCtxCreate_v2(context: &mut Handle, flags: u32, device: i32) -> u32;
    pub safe fn cuCtxDestroy_v2(context: Handle) -> u32;
    pub safe fn cuCtxSynchronize() -> u32;
    pub safe fn cuMemAlloc_v2(address: &mut u64, size: usize) -> u32;
    pub safe fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32) -> u32;
    pub fn cuMemcpyHtoD_v2(to: u64, from: *const c_void, size: usize) -> u32;
    pub fn cuMemcpyDtoH_v2(to: *mut c_void, from: u64, size: usize) -> u32;
    pub fn cuModuleLoadDataEx(
        module: &mut Handle,
        image: *const c_char,
        count: u32,
        options: *const u32,
        values: *mut usize,
    ) -> u32;
    pub fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char) -> u32;
    pub fn cuTensorMapEncodeTiled(
        map: *mut u64,
        data_type: u32,
        rank: u32,
        address: u64,
        sizes: *const u64,
        strides: *const u64,
        box_sizes: *const u32,
        steps: *const u32,
        interleave: u32,
        swizzle: u32,
        l2_promotion: u32,
        fill: u32,
    ) -> u32;
    pub fn cuLaunchKernel(
        function: Handle,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        dynamic_shared: u32,
        stream: Handle,
        arguments: *const *const u64,
        extra: *const c_void,
    ) -> u32;
}

//! The C interface. `include/polyacc_runtime.h` documents it and says how it may grow.
//!
//! # Safety
//!
//! Every function needs a session that [`polyacc_open`] returned on the same thread and that is
//! not yet closed, NUL-terminated strings, and lists as long as their counts say.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::AtomicU64;

pub use crate::errors::Handler;
use crate::layout::HostBox;
use crate::resident::Candidate;
pub use crate::session::Session;
use crate::span::{self, Access};
use crate::{bounds, errors, locals, managed, results};

/// The newest layout of [`Program`] that this runtime knows.
pub const VERSION: i64 = 1;

/// The status of a `NAME_device` whose arguments break an assumption of its kernels.
pub const BAD_ARGUMENTS: i32 = -1;
/// The status of a `NAME_device` that finds no driver, or no code for the card.
pub const NO_DEVICE: i32 = -2;

/// For [`polyacc_mirror`]: a global that never changes.
pub const MIRROR_CONSTANT: i32 = 0;
/// For [`polyacc_mirror`]: a global that the function only reads.
pub const MIRROR_INPUT: i32 = 1;
/// For [`polyacc_mirror`]: a buffer of the function's own, which only its kernels access.
pub const MIRROR_LOCAL: i32 = 2;

/// For [`polyacc_access`]: the host needs the values, as it does if it may leave some as they are.
pub const ACCESS_READ: i32 = 1;
/// For [`polyacc_access`]: it may write them.
pub const ACCESS_WRITE: i32 = 2;
/// For [`polyacc_access`]: it runs in place of a session.
pub const ACCESS_HOST_VERSION: i32 = 4;

/// A global that never changes.
#[repr(C)]
pub struct Constant {
    /// Its first byte.
    pub address: *const c_void,
    /// Its size.
    pub bytes: i64,
}

impl Constant {
    pub(crate) fn range(&self) -> Range<u64> {
        range(self.address, self.bytes)
    }
}

fn range(address: *const c_void, bytes: i64) -> Range<u64> {
    let start = address.expose_provenance() as u64;
    start..start.saturating_add_signed(bytes.max(0))
}

/// An array that was made from a pointer.
#[repr(C)]
pub struct Bound {
    /// Its first byte, and the end of its last.
    pub r#box: [u64; 2],
    /// The bytes of it that are surely the program's.
    pub readable: [u64; 2],
    /// 0 if the source reads none but those.
    pub is_partial: i64,
}

/// One call of a `NAME_device`.
#[repr(C)]
pub struct Call {
    /// The caller's `CUstream`.
    pub stream: *mut c_void,
    /// Starts as 0. A session that fails sets it.
    pub status: Cell<i32>,
}

/// In an image's `arch`: no other architecture may load it.
pub const ARCH_SPECIFIC: i64 = 1 << 32;

/// All of a file's kernels, for one architecture.
#[repr(C)]
pub struct Image {
    /// `NN` of `sm_NN`, perhaps with [`ARCH_SPECIFIC`].
    pub arch: i64,
    /// Machine code, or null.
    pub cubin: *const c_void,
    /// NUL-terminated PTX, or null.
    pub ptx: *const c_char,
}

/// The device code of one compiled file.
#[repr(C)]
pub struct Program {
    /// The [`VERSION`] that the file was compiled for.
    pub abi_version: i64,
    /// Starts as 0, then belongs to the runtime.
    pub id: AtomicU64,
    /// The length of `images`.
    pub image_count: i64,
    /// One image for each architecture.
    pub images: *const Image,
    /// The length of `kernel_names`.
    pub kernel_count: i64,
    /// The kernels that [`polyacc_launch`] names by position.
    pub kernel_names: *const *const c_char,
}

/// One dimension of a box of elements.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// The first index in the box.
    pub origin: i64,
    /// The number of indices in the box.
    pub size: i64,
    /// Of the host array in [`polyacc_touch`], and elsewhere of the device array.
    pub extent: i64,
    /// Of the host array, in elements.
    pub stride: i64,
}

/// # Safety
/// `first` points to `count` items, unless `count` is 0 or less.
pub(crate) unsafe fn list<'a, T>(first: *const T, count: i64) -> &'a [T] {
    match usize::try_from(count) {
        // SAFETY: the caller's promise.
        Ok(count @ 1..) => unsafe { slice::from_raw_parts(first, count) },
        _ => &[],
    }
}

/// # Safety
/// As for [`list`], and nothing else refers to the items.
unsafe fn list_mut<'a, T>(first: *mut T, count: i64) -> &'a mut [T] {
    match usize::try_from(count) {
        // SAFETY: the caller's promise.
        Ok(count @ 1..) => unsafe { slice::from_raw_parts_mut(first, count) },
        _ => &mut [],
    }
}

/// Opens a session. Touches no driver.
///
/// # Safety
/// `program`, all that it points to, `name` and `call` are valid until the session is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_open(
    program: *const Program,
    name: *const c_char,
    call: Option<&'static Call>,
    managed: i32,
) -> Box<Session> {
    // SAFETY: the caller's promise.
    let (program, name) = unsafe { (crate::program::Program::new(program), CStr::from_ptr(name)) };
    Box::new(Session::open(program, name, call, managed != 0))
}

/// Declines the session if `condition` is 0.
///
/// # Safety
/// See [the module](self).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_require(
    session: &mut Session,
    condition: i32,
    reason: *const c_char,
) {
    // SAFETY: the caller's promise.
    session.require(condition != 0, unsafe { CStr::from_ptr(reason) });
}

/// Logs and reports that a call stays on the host.
///
/// # Safety
/// See [the module](self).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_decline(message: *const c_char) {
    // SAFETY: the caller's promise.
    crate::session::note_fallback(unsafe { CStr::from_ptr(message) }.to_string_lossy());
}

/// Declines the session unless the device is expected to win.
///
/// # Safety
/// See [the module](self). The words are valid until the session is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_weigh(
    session: &mut Session,
    arch: i64,
    word_count: i64,
    words: *const i64,
    parameter_count: i64,
    parameters: *const i64,
) {
    // SAFETY: the caller's promise.
    let (words, parameters) =
        unsafe { (list(words, word_count), list(parameters, parameter_count)) };
    session.weigh(words, parameters, arch as u32);
}

/// From now on, so many threads would share the host versions that this thread weighs.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_host_threads(count: i32) {
    crate::decision::set_host_threads(count);
}

/// Says which versions to run.
///
/// # Safety
/// See [the module](self). `choices` does not overlap `parameters`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_choose(
    session: &mut Session,
    word_count: i64,
    words: *const i64,
    parameter_count: i64,
    parameters: *const i64,
    choice_count: i64,
    choices: *mut i64,
) {
    // SAFETY: the caller's promise.
    unsafe {
        session.choose(
            list(words, word_count),
            list(parameters, parameter_count),
            list_mut(choices, choice_count),
        );
    }
}

/// Declines the session if the box leaves its array, or overlaps where one side is written.
///
/// # Safety
/// See [the module](self). `name` is valid until the session is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_touch(
    session: &mut Session,
    name: *const c_char,
    host: *const c_void,
    element_bytes: i64,
    rank: i64,
    axes: *const Axis,
    written: i32,
) {
    // SAFETY: the caller's promise.
    let (name, axes) = unsafe { (CStr::from_ptr(name), list(axes, rank)) };
    let host = host.cast_mut().cast();
    session.touch(
        name,
        HostBox {
            host,
            element_bytes,
            axes,
        },
        written != 0,
    );
}

/// Reaches the device, and returns the architecture of the image in use, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_connect(session: &mut Session) -> i32 {
    session.connect()
}

/// Returns a dense device array that lives until the session is closed.
///
/// # Safety
/// See [the module](self).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_alloc(
    session: &mut Session,
    element_bytes: i64,
    rank: i64,
    extents: *const i64,
    limit: i64,
) -> u64 {
    // SAFETY: the caller's promise.
    session.alloc(element_bytes, unsafe { list(extents, rank) }, limit)
}

/// Returns the caller's array itself if kernels can use it, and else a new device array.
///
/// # Safety
/// See [the module](self).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_place(
    session: &mut Session,
    host: *const c_void,
    element_bytes: i64,
    rank: i64,
    axes: *mut Axis,
    limit: i64,
    alignment: i64,
    written: i32,
    argument: i32,
) -> u64 {
    let array = Candidate {
        address: host.addr() as u64,
        element_bytes,
        // SAFETY: the caller's promise.
        axes: unsafe { list_mut(axes, rank) },
        limit,
        alignment,
        may_end_anywhere: false,
        is_written: written != 0,
    };
    session.place(array, argument != 0)
}

/// The same for a vector, whose length need not be a multiple of `alignment`.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_place_vector(
    session: &mut Session,
    host: *const c_void,
    element_bytes: i64,
    axis: &mut Axis,
    limit: i64,
    alignment: i64,
    written: i32,
    argument: i32,
) -> u64 {
    let array = Candidate {
        address: host.addr() as u64,
        element_bytes,
        axes: slice::from_mut(axis),
        limit,
        alignment,
        may_end_anywhere: true,
        is_written: written != 0,
    };
    session.place(array, argument != 0)
}

/// Tells a session the program's constant globals.
///
/// # Safety
/// See [the module](self). They and their list are readable for as long as the program is loaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_constants(
    session: &mut Session,
    count: i64,
    constants: *const Constant,
) {
    // SAFETY: the caller's promise.
    session.set_constants(unsafe { list(constants, count) });
}

/// Sets `piece` to the first and the end of the rows to run next, and returns 0 if there are none.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_next_piece(
    session: &mut Session,
    rows: i64,
    unit: i64,
    piece: &mut [i64; 2],
) -> i32 {
    let next = session.next_piece(rows, unit);
    next.map(|rows| *piece = [rows.start, rows.end])
        .is_some()
        .into()
}

/// Returns the address that the session is to be given for a whole host buffer.
///
/// # Safety
/// See [the module](self). A global is readable for as long as its program is loaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_mirror(
    session: &mut Session,
    host: *const c_void,
    bytes: i64,
    kind: i32,
) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { session.mirror(range(host, bytes), kind) }
}

/// Makes the caller's buffer for a result the mirror of a local buffer of the same size.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_bind(call: &Call, host: *const c_void, bytes: i64, device: u64) {
    locals::bind(call, &range(host, bytes), device);
}

/// Copies a result of a `NAME_device` to the caller's buffer.
///
/// # Safety
/// See [the module](self). An array that is on the host is readable until the session is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_return(
    session: &mut Session,
    host: *const c_void,
    device: u64,
    element_bytes: i64,
    rank: i64,
    axes: *const Axis,
    owner: *const c_void,
    owner_bytes: i64,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let array = HostBox {
            host: host.cast_mut().cast(),
            element_bytes,
            axes: list(axes, rank),
        };
        session.give_result(
            array,
            (!owner.is_null()).then(|| range(owner, owner_bytes)),
            device,
        );
    }
}

/// Frees the mirrors of a call's local buffers.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_end_call(call: &Call) {
    locals::end_call(call);
}

/// Writes one element of an argument of a `NAME_device`, from the low bytes of `value`.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_store(
    session: &mut Session,
    address: u64,
    element_bytes: i64,
    value: u64,
) {
    session.store(
        address,
        &value.to_le_bytes()[..element_bytes.clamp(0, 8) as usize],
    );
}

/// Reads one element of an argument, wherever it is.
///
/// # Safety
/// See [the module](self). The element is readable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_fetch(
    session: &mut Session,
    host: *const c_void,
    element_bytes: i64,
) -> u64 {
    let element = HostBox {
        host: host.cast_mut().cast(),
        element_bytes,
        axes: &[],
    };
    // SAFETY: the caller's promise.
    unsafe { session.fetch(element) }
}

/// Copies a box from the host to the device.
///
/// # Safety
/// See [the module](self). The box is readable until the session is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_copy_in(
    session: &mut Session,
    host: *const c_void,
    device: u64,
    element_bytes: i64,
    rank: i64,
    axes: *const Axis,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let (host, axes) = (host.cast_mut().cast(), list(axes, rank));
        let region = HostBox {
            host,
            element_bytes,
            axes,
        };
        match bounds::clip(region) {
            Some(parts) => parts
                .iter()
                .for_each(|axes| session.copy_in(HostBox { axes, ..region }, device)),
            None => session.copy_in(region, device),
        }
    }
}

/// Says what this thread's copies in may read of some arrays.
///
/// # Safety
/// The list is valid until the next call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_bounds(count: i64, bounds: *const Bound) {
    // SAFETY: the caller's promise.
    bounds::set(unsafe { list(bounds, count) });
}

/// Queues a kernel.
///
/// # Safety
/// See [the module](self). The arguments are those that the kernel takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_launch(
    session: &mut Session,
    kernel: i64,
    blocks: i64,
    threads: i64,
    shared_bytes: i64,
    argument_count: i64,
    arguments: *const u64,
) {
    // SAFETY: the caller's promise.
    unsafe {
        session.launch(
            kernel,
            blocks,
            threads,
            shared_bytes,
            list(arguments, argument_count),
        )
    }
}

/// Describes a device array to TMA.
///
/// # Safety
/// See [the module](self).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_tensor_map(
    session: &mut Session,
    device: u64,
    rank: i64,
    extents: *const i64,
    ends: *const i64,
    sizes: *const i64,
    map: &mut [u64; 16],
) {
    // SAFETY: the caller's promise.
    let lists = [extents, ends, sizes].map(|first| unsafe { list(first, rank) });
    *map = session.tensor_map(device, lists);
}

/// Copies a box from the device to the host, once every kernel has succeeded.
///
/// # Safety
/// See [the module](self). The box is writable until the session is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_copy_out(
    session: &mut Session,
    host: *mut c_void,
    device: u64,
    element_bytes: i64,
    rank: i64,
    axes: *const Axis,
) {
    // SAFETY: the caller's promise.
    unsafe { polyacc_copy_out_strided(session, host, device, element_bytes, rank, axes, None) }
}

/// The same, with `steps` between the indices of each axis.
///
/// # Safety
/// See [the module](self). Those elements are writable until the session is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_copy_out_strided(
    session: &mut Session,
    host: *mut c_void,
    device: u64,
    element_bytes: i64,
    rank: i64,
    axes: *const Axis,
    steps: Option<NonNull<i64>>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let region = HostBox {
            host: host.cast(),
            element_bytes,
            axes: list(axes, rank),
        };
        let steps = steps.map_or(&[][..], |steps| list(steps.as_ptr(), rank));
        session.copy_out(region, steps, device);
    }
}

/// Returns the bytes in which kernels mark what they write of a device array, or 0.
///
/// # Safety
/// See [the module](self).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_mask(
    session: &mut Session,
    device: u64,
    rank: i64,
    extents: *const i64,
) -> u64 {
    // SAFETY: the caller's promise.
    session.mask(device, unsafe { list(extents, rank) })
}

/// Returns the word that kernels set when a subscript is out of bounds.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_flag(session: &mut Session) -> u64 {
    session.flag()
}

/// Replaces device arrays by copies in host memory, and returns 0 if the session has failed.
///
/// # Safety
/// See [the module](self).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_borrow(
    session: &mut Session,
    count: i64,
    arrays: *mut u64,
    written: *const i64,
) -> i32 {
    // SAFETY: the caller's promise.
    let (arrays, written) = unsafe { (list_mut(arrays, count), list(written, count)) };
    session.borrow(arrays, written).into()
}

/// Copies the borrowed arrays that are written back to the device.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_give_back(session: &mut Session) {
    session.give_back();
}

/// Ends the session. Returns 0 if the host version must run, or a `NAME_device` has failed.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_close(mut session: Box<Session>) -> i32 {
    session.close().into()
}

/// From here to [`polyacc_end_span`], this thread's sessions leave their arrays on the device.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_begin_span() {
    span::begin();
}

/// Brings everything home, unless the span is nested in another.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_end_span() {
    span::end();
}

/// Brings everything home for code that announces nothing, and returns what [`polyacc_resume`] takes.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_suspend() -> u64 {
    span::suspend()
}

/// Follows that code.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_resume(state: u64) {
    span::resume(state);
}

/// Precedes the host's access to a box.
///
/// # Safety
/// See [the module](self). No session is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_access(
    host: *const c_void,
    element_bytes: i64,
    rank: i64,
    axes: *const Axis,
    how: i32,
) {
    let access = Access {
        reads: how & ACCESS_READ != 0,
        writes: how & ACCESS_WRITE != 0,
        is_host_version: how & ACCESS_HOST_VERSION != 0,
    };
    // SAFETY: the caller's promise.
    unsafe {
        let region = HostBox {
            host: host.cast_mut().cast(),
            element_bytes,
            axes: list(axes, rank),
        };
        span::announce(region, access);
    }
}

/// The same for so many bytes, or for any memory if they are negative.
///
/// # Safety
/// No session is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_access_bytes(host: *const c_void, bytes: i64, how: i32) {
    let axis = Axis {
        origin: 0,
        size: bytes,
        extent: bytes,
        stride: 1,
    };
    // SAFETY: the caller's promise.
    unsafe { polyacc_access(host, 1, 1, &axis, how) }
}

/// Whether this thread's span has anything on the device.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_has_device_data() -> i32 {
    span::has_device_data().into()
}

/// `free`, for memory that a span may have on the device.
///
/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_release(address: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { managed::release_in_span(address) }
}

/// Raises the error of loops for the CPU that have met a subscript out of bounds.
///
/// # Safety
/// See [the module](self).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_out_of_bounds(name: *const c_char) {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    errors::raise(&format!("{name}: {}", results::OUT_OF_BOUNDS));
}

/// Says who hears of errors. With no handler, they end the process.
///
/// # Safety
/// The handler may be called with `user` on any thread, until another is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_set_error_handler(handler: Option<Handler>, user: *mut c_void) {
    errors::set_handler(handler, user);
}

/// Calls the handler for the runtime of another library, and returns 0 if there is none.
///
/// # Safety
/// See [the module](self).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_handle_error(message: *const c_char) -> i32 {
    // SAFETY: the caller's promise.
    errors::handle(unsafe { CStr::from_ptr(message) }).into()
}

/// Keeps this thread's errors for [`polyacc_caught_error`].
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_catch_errors() {
    errors::start_catching();
}

/// Stops that, and returns the first error or null. It lives until the thread catches again.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_caught_error() -> *const c_char {
    errors::stop_catching()
}

/// Whether this processor can run the loops of `--target cpu`: on x86-64, whether it is of level 3.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_has_vector_units() -> i32 {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let vectors = has!("avx2") && has!("fma") && has!("f16c");
        (vectors && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("movbe")).into()
    }
    #[cfg(not(target_arch = "x86_64"))]
    1
}

/// `malloc`, but of managed memory if there is a device.
#[unsafe(no_mangle)]
pub extern "C" fn polyacc_malloc(bytes: usize) -> *mut c_void {
    managed::allocate(bytes)
}

/// `free`, also for what [`polyacc_malloc`] returns.
///
/// # Safety
/// As for `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_free(address: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { managed::release(address) }
}

//! A session, from opening to closing.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::slice;

use super::{Axis, Bound, Call, Constant, Program, Session, list, list_mut};
use crate::bounds;
use crate::layout::HostBox;
use crate::resident::Candidate;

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
/// See [the module](super).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_require(
    session: &mut Session,
    condition: i32,
    reason: *const c_char,
) {
    // SAFETY: the caller's promise.
    session.require(condition != 0, unsafe { CStr::from_ptr(reason) });
}

/// The same for the condition of an assertion, in a call that stops if one fails.
///
/// # Safety
/// See [the module](super).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_assert(
    session: &mut Session,
    condition: i32,
    text: *const c_char,
) {
    if condition == 0 {
        // SAFETY: the caller's promise.
        session.fail_assertion(unsafe { CStr::from_ptr(text) });
    }
}

/// Gives the texts of the assertions that kernels check, in such a call.
///
/// # Safety
/// See [the module](super). The texts are valid until the session is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_assertions(
    session: &mut Session,
    count: i64,
    texts: *const *const c_char,
) {
    // SAFETY: the caller's promise.
    let texts = unsafe { list(texts, count).iter().map(|&text| CStr::from_ptr(text)) };
    session.set_assertions(texts.collect());
}

/// Logs and reports that a call stays on the host.
///
/// # Safety
/// See [the module](super).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn polyacc_decline(message: *const c_char) {
    // SAFETY: the caller's promise.
    crate::session::note_fallback(unsafe { CStr::from_ptr(message) }.to_string_lossy());
}

/// Declines the session unless the device is expected to win.
///
/// # Safety
/// See [the module](super). The words are valid until the session is closed.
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
/// See [the module](super). `choices` does not overlap `parameters`.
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
/// See [the module](super). `name` is valid until the session is closed.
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
/// See [the module](super).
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
/// See [the module](super).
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
/// See [the module](super). They and their list are readable for as long as the program is loaded.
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

/// Reads one element of an argument, wherever it is.
///
/// # Safety
/// See [the module](super). The element is readable.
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
/// See [the module](super). The box is readable until the session is closed.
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
/// See [the module](super). The arguments are those that the kernel takes.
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
/// See [the module](super).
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
/// See [the module](super). The box is writable until the session is closed.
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
/// See [the module](super). Those elements are writable until the session is closed.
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
/// See [the module](super).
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
/// See [the module](super).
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

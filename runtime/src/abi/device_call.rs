//! What only a `NAME_device` calls.

use std::ffi::c_void;

use super::{Axis, Call, Session, list, range};
use crate::layout::HostBox;
use crate::locals;

/// Returns the address that the session is to be given for a whole host buffer.
///
/// # Safety
/// See [the module](super). A global is readable for as long as its program is loaded.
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
/// See [the module](super). An array that is on the host is readable until the session is closed.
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

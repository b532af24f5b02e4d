//! Failures that the host version cannot make up for, and how they reach the caller. A function
//! that keeps its signature has no status to return.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;
use std::sync::Mutex;

use libloading::os::unix::Library;

use crate::{lock, problem, span};

/// What a C caller has registered, with the address of its `user` data.
pub type Handler = unsafe extern "C" fn(message: *const c_char, user: *mut c_void);

static HANDLER: Mutex<Option<(Handler, usize)>> = Mutex::new(None);

#[derive(Default)]
struct Catcher {
    is_catching: bool,
    first: Option<CString>,
}

thread_local! {
    static CATCHER: RefCell<Catcher> = RefCell::default();
}

pub(crate) fn set_handler(handler: Option<Handler>, user: *mut c_void) {
    *lock(&HANDLER) = handler.map(|handler| (handler, user.expose_provenance()));
}

pub(crate) fn start_catching() {
    CATCHER.set(Catcher {
        is_catching: true,
        first: None,
    });
}

/// The first error since [`start_catching`], or null. It lives until the next such call.
pub(crate) fn stop_catching() -> *const c_char {
    CATCHER.with_borrow_mut(|catcher| {
        catcher.is_catching = false;
        catcher
            .first
            .as_deref()
            .map_or(ptr::null(), |text| text.as_ptr())
    })
}

/// Gives an error to the thread's catcher, or else to the handler. With neither it ends the process,
/// since the caller would take half a result for a whole one.
#[cold]
pub(crate) fn raise(message: &str) {
    let text = CString::new(message.replace('\0', " ")).unwrap_or_default();
    let keep = |catcher: &RefCell<Catcher>| {
        let mut catcher = catcher.borrow_mut();
        if catcher.is_catching {
            catcher.first.get_or_insert_with(|| text.clone());
        }
        catcher.is_catching
    };
    // Compiled code may be called from the destructor of another thread-local.
    if CATCHER.try_with(keep) == Ok(true) {
        return;
    }
    let depth = span::suspend();
    if !handle(&text) && !handle_elsewhere(&text) {
        problem::print(format_args!("polyacc: error: {message}"));
        std::process::exit(1)
    }
    span::resume(depth);
}

/// Calls the handler, if there is one.
pub(crate) fn handle(message: &CStr) -> bool {
    let Some((handler, user)) = *lock(&HANDLER) else {
        return false;
    };
    // SAFETY: the promise made to `polyacc_set_error_handler`.
    unsafe { handler(message.as_ptr(), ptr::with_exposed_provenance_mut(user)) };
    true
}

/// Each shared library has a runtime. A program that links several sets the handler of the first.
fn handle_elsewhere(message: &CStr) -> bool {
    type Handle = unsafe extern "C" fn(*const c_char) -> i32;
    // SAFETY: that is the function's type in every runtime, and the message ends in a zero.
    unsafe {
        let first = Library::this().get::<Handle>(b"polyacc_handle_error");
        first.is_ok_and(|handle| handle(message.as_ptr()) != 0)
    }
}

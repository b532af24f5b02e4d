//! The isl functions that isl-rs lacks or gets wrong. All of the crate's `unsafe` is here.

use std::ffi::{CStr, c_char, c_int, c_void};

use isl_rs::{ASTExpr, ASTNode, ASTNodeType, Context, LibISLError};

use super::{Error, Map, PwAff, Result, Schedule, Set, UnionMap, context};

/// How isl-rs holds a pointer to an isl object.
type Handle = usize;

unsafe extern "C" {
    fn free(pointer: *mut c_void);
    fn isl_map_to_str(map: Handle) -> *mut c_char;
    fn isl_set_to_str(set: Handle) -> *mut c_char;
    fn isl_schedule_to_str(schedule: Handle) -> *mut c_char;
    fn isl_options_set_ast_build_detect_min_max(context: Handle, value: c_int) -> c_int;
    fn isl_ast_node_get_type(node: Handle) -> c_int;
    fn isl_ast_build_from_context(set: Handle) -> Handle;
    fn isl_ast_build_free(build: Handle) -> Handle;
    fn isl_ast_build_expr_from_set(build: Handle, set: Handle) -> Handle;
    fn isl_ast_build_expr_from_pw_aff(build: Handle, function: Handle) -> Handle;
    fn isl_ast_build_node_from_schedule_map(build: Handle, schedule: Handle) -> Handle;
}

pub(super) fn detect_min_max(context: &Context) {
    // SAFETY: the context is live.
    unsafe { isl_options_set_ast_build_detect_min_max(context.ptr, 1) };
}

/// isl-rs numbers the kinds of node from 0, and isl from 1.
pub(crate) fn node_type(node: &ASTNode) -> ASTNodeType {
    // SAFETY: the node is live, and isl only reads it.
    match unsafe { isl_ast_node_get_type(node.ptr) } {
        number @ 1..=5 => ASTNodeType::from_i32(number - 1),
        _ => ASTNodeType::Error,
    }
}

/// Turns a null result, or an error left in the context, into an error.
fn check(result: Handle) -> Result<()> {
    let pending = context::with(Context::last_error);
    if result != 0 && pending == isl_rs::Error::None_ {
        Ok(())
    } else {
        Err(Error::from(LibISLError::new(pending, "no result")))
    }
}

/// Passes ownership of an isl-rs object to isl.
macro_rules! give {
    ($object:expr) => {{
        let mut object = $object.0.copy()?;
        object.do_not_free_on_drop();
        object.ptr
    }};
}

/// Takes ownership of an object that isl returned.
macro_rules! take {
    ($type:ident, $handle:expr) => {{
        let object = $type {
            ptr: $handle,
            should_free_on_drop: true,
        };
        check(object.ptr).map(|()| object)
    }};
}

/// Turns sets, functions and schedules into syntax trees, simplified by what a context says.
pub(crate) struct AstBuild(Handle);

impl AstBuild {
    pub(crate) fn new(context: &Set) -> Result<Self> {
        // SAFETY: isl is given its own reference to a live set.
        let build = Self(unsafe { isl_ast_build_from_context(give!(context)) });
        check(build.0).map(|()| build)
    }

    pub(crate) fn condition(&self, set: &Set) -> Result<ASTExpr> {
        // SAFETY: the build is live, and isl is given its own reference to the set.
        let expr = unsafe { isl_ast_build_expr_from_set(self.0, give!(set)) };
        take!(ASTExpr, expr)
    }

    pub(crate) fn value(&self, function: &PwAff) -> Result<ASTExpr> {
        // SAFETY: the build is live, and isl is given its own reference to the function.
        let expr = unsafe { isl_ast_build_expr_from_pw_aff(self.0, give!(function)) };
        take!(ASTExpr, expr)
    }

    pub(crate) fn loops(&self, schedule: &UnionMap) -> Result<ASTNode> {
        // SAFETY: the build is live, and isl is given its own reference to the schedule.
        let node = unsafe { isl_ast_build_node_from_schedule_map(self.0, give!(schedule)) };
        take!(ASTNode, node)
    }
}

impl Drop for AstBuild {
    fn drop(&mut self) {
        // SAFETY: this is the only reference to the build, and isl accepts null.
        unsafe { isl_ast_build_free(self.0) };
    }
}

// isl-rs prints too, but never frees the string.
macro_rules! printed_by {
    ($($type:ident: $print:ident),*) => {$(
        impl $type {
            /// The object in isl's notation, which `parse` reads back.
            pub fn to_text(&self) -> Result<String> {
                // SAFETY: the object is live, and isl only reads it.
                let text = unsafe { $print(self.0.ptr) };
                check(text as Handle)?;
                // SAFETY: isl returned a terminated string from `malloc`, which is ours to free.
                unsafe {
                    let owned = CStr::from_ptr(text).to_string_lossy().into_owned();
                    free(text.cast());
                    Ok(owned)
                }
            }
        }
    )*};
}
printed_by!(Set: isl_set_to_str, Map: isl_map_to_str, Schedule: isl_schedule_to_str);

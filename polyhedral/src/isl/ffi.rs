//! The isl functions that isl-rs lacks or gets wrong. All of the crate's `unsafe` is here.

use std::ffi::{CStr, c_char, c_int, c_void};

use isl_rs::{ASTExpr, ASTNode, ASTNodeType, Context, LibISLError};

use super::{
    Error, Map, Members, PwAff, Result, Schedule, Set, Space, UnionMap, UnionSet, context,
};

/// How isl-rs holds a pointer to an isl object.
type Handle = usize;

unsafe extern "C" {
    fn free(pointer: *mut c_void);
    fn isl_map_to_str(map: Handle) -> *mut c_char;
    fn isl_set_to_str(set: Handle) -> *mut c_char;
    fn isl_schedule_to_str(schedule: Handle) -> *mut c_char;
    fn isl_union_set_to_str(set: Handle) -> *mut c_char;
    fn isl_union_map_to_str(map: Handle) -> *mut c_char;
    fn isl_multi_union_pw_aff_to_str(members: Handle) -> *mut c_char;
    fn isl_printer_get_str(printer: Handle) -> *mut c_char;
    fn isl_options_set_ast_build_detect_min_max(context: Handle, value: c_int) -> c_int;
    fn isl_ast_node_get_type(node: Handle) -> c_int;
    fn isl_ast_build_from_context(set: Handle) -> Handle;
    fn isl_ast_build_free(build: Handle) -> Handle;
    fn isl_ast_build_expr_from_set(build: Handle, set: Handle) -> Handle;
    fn isl_ast_build_expr_from_pw_aff(build: Handle, function: Handle) -> Handle;
    fn isl_ast_build_node_from_schedule_map(build: Handle, schedule: Handle) -> Handle;
    fn isl_ast_build_copy(build: Handle) -> Handle;
    fn isl_ast_build_get_ctx(build: Handle) -> Handle;
    fn isl_ast_build_get_schedule(build: Handle) -> Handle;
    fn isl_ast_build_set_before_each_for(
        build: Handle,
        callback: unsafe extern "C" fn(Handle, *mut c_void) -> Handle,
        user: *mut c_void,
    ) -> Handle;
    fn isl_id_alloc(context: Handle, name: *const c_char, user: *mut c_void) -> Handle;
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
    /// `subject` is the space of what will be turned into a tree. isl matches parameters by position
    /// when it looks for remainders, and would take one for another if the context had its own order.
    pub(crate) fn new(context: &Set, subject: &Space) -> Result<Self> {
        let context = context.align_params(subject)?;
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

    /// As [`Self::loops`], with `{ Instance[i] -> [outer counters, own counter] }` for each loop.
    /// The name of a loop's annotation is its position in that list.
    pub(crate) fn annotated_loops(&self, schedule: &UnionMap) -> Result<(ASTNode, Vec<UnionMap>)> {
        unsafe extern "C" fn record(build: Handle, user: *mut c_void) -> Handle {
            // SAFETY: isl passes a live build and the pointer to `found`, which nothing else uses
            // meanwhile. It copies the name, and reads a null result as an error.
            unsafe {
                let found = &mut *user.cast::<Vec<UnionMap>>();
                let (name, ptr) = (
                    format!("{}\0", found.len()),
                    isl_ast_build_get_schedule(build),
                );
                if ptr == 0 {
                    return 0;
                }
                found.push(super::Outcome::from_raw(isl_rs::UnionMap {
                    ptr,
                    should_free_on_drop: true,
                }));
                isl_id_alloc(
                    isl_ast_build_get_ctx(build),
                    name.as_ptr().cast(),
                    std::ptr::null_mut(),
                )
            }
        }

        let mut found = Vec::<UnionMap>::new();
        // SAFETY: isl is given its own reference to the build, and the new one is dropped before `found`.
        let recording = Self(unsafe {
            let user = (&raw mut found).cast();
            isl_ast_build_set_before_each_for(isl_ast_build_copy(self.0), record, user)
        });
        check(recording.0)?;
        let node = recording.loops(schedule)?;
        drop(recording);
        Ok((node, found))
    }
}

impl Drop for AstBuild {
    fn drop(&mut self) {
        // SAFETY: this is the only reference to the build, and isl accepts null.
        unsafe { isl_ast_build_free(self.0) };
    }
}

/// Takes ownership of a string that isl returned. isl-rs prints too, but never frees the string.
///
/// # Safety
/// `text` is null, or a terminated string from `malloc` that nothing else uses.
unsafe fn take_text(text: *mut c_char) -> Result<String> {
    check(text as Handle)?;
    // SAFETY: the caller's promise, and the check above.
    unsafe {
        let owned = CStr::from_ptr(text).to_string_lossy().into_owned();
        free(text.cast());
        Ok(owned)
    }
}

macro_rules! printed_by {
    ($($visibility:vis $type:ident: $print:ident),*) => {$(
        impl $type {
            /// The object in isl's notation, which `parse` reads back.
            $visibility fn to_text(&self) -> Result<String> {
                // SAFETY: the object is live, and isl returns a new string.
                unsafe { take_text($print(self.0.ptr)) }
            }
        }
    )*};
}
printed_by!(pub Set: isl_set_to_str, pub Map: isl_map_to_str, pub Schedule: isl_schedule_to_str);
printed_by!(pub(crate) UnionSet: isl_union_set_to_str, pub(crate) UnionMap: isl_union_map_to_str);
printed_by!(pub(crate) Members: isl_multi_union_pw_aff_to_str);

impl Schedule {
    /// The tree in YAML's block style, which `parse` reads back too.
    pub(crate) fn to_lines(&self) -> Result<String> {
        const BLOCK_STYLE: i32 = 0;
        let printer = context::with(isl_rs::Printer::to_str)?;
        let printer = printer
            .set_yaml_style(BLOCK_STYLE)?
            .print_schedule(&self.0)?;
        // SAFETY: the printer is live, and isl returns a copy of its text.
        unsafe { take_text(isl_printer_get_str(printer.ptr)) }
    }
}

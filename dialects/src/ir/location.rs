//! Places in the source.

use super::Failed;
use melior::ir::Location;
use mlir_sys::mlirEmitError;
use std::ffi::CString;
use std::fmt::Display;

/// A place in a file. Lines and columns count from one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilePosition {
    /// `None` for the text that the parser was given, which has no name.
    pub file: Option<String>,
    /// The line.
    pub line: usize,
    /// The column, in bytes.
    pub column: usize,
}

/// The first place in a file that `location` names.
pub fn file_position(location: Location) -> Option<FilePosition> {
    if location.is_file_line_col_range() {
        let name = location.file_line_col_range_filename();
        let name = name.as_string_ref();
        Some(FilePosition {
            file: name
                .as_str()
                .ok()
                .filter(|name| !matches!(*name, "" | "-"))
                .map(str::to_owned),
            line: location.file_line_col_range_start_line().max(1),
            column: location.file_line_col_range_start_column().max(1),
        })
    } else if location.is_call_site() {
        file_position(location.call_site_callee())
    } else if location.is_name() {
        file_position(location.name_child_location())
    } else if location.is_fused() {
        (0..location.fused_num_locations())
            .find_map(|part| file_position(location.fused_location(part)))
    } else {
        None
    }
}

/// The first name that `location` gives to what is there.
pub fn location_name(location: Location) -> Option<String> {
    if location.is_name() {
        let name = location.name_value();
        name.as_string_ref().as_str().ok().map(str::to_owned)
    } else if location.is_call_site() {
        location_name(location.call_site_callee())
    } else if location.is_fused() {
        (0..location.fused_num_locations())
            .find_map(|part| location_name(location.fused_location(part)))
    } else {
        None
    }
}

/// Reports an error at a place that need not have an operation.
pub fn error_at(location: Location, message: impl Display) -> Failed {
    let message = CString::new(message.to_string().replace('\0', "\\0")).unwrap_or_default();
    unsafe { mlirEmitError(location.to_raw(), message.as_ptr()) };
    Failed
}

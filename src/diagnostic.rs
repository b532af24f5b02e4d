//! Messages about a place in the source, which outlive the MLIR context that made them.

use std::fmt;

use melior::diagnostic::DiagnosticSeverity;
use melior::ir::Location;

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// Compilation stops.
    Error,
    /// Something was ignored or dropped.
    Warning,
    /// An explanation, such as why a loop stays on the host.
    Remark,
    /// More about the diagnostic that holds it.
    Note,
}

/// A place in a file. Lines and columns count from one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The file's name, as it was given.
    pub file: String,
    /// The line.
    pub line: usize,
    /// The column, in bytes.
    pub column: usize,
}

/// A message that prints as `file:line:col: severity: text`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// What it is about: the start of the file where MLIR knows no better.
    pub position: Position,
    /// The text.
    pub message: String,
    /// Related places.
    pub notes: Vec<Diagnostic>,
}

impl Position {
    pub(crate) fn start_of(file: &str) -> Self {
        Self {
            file: file.to_owned(),
            line: 1,
            column: 1,
        }
    }

    /// The first place in a file that `location` names, else the start of `file`.
    pub(crate) fn of(location: Location, file: &str) -> Self {
        Self::find(location, file).unwrap_or_else(|| Self::start_of(file))
    }

    fn find(location: Location, file: &str) -> Option<Self> {
        if location.is_file_line_col_range() {
            let name = location.file_line_col_range_filename();
            let name = name.as_string_ref();
            Some(Self {
                // The parser is given a buffer with no name, which it calls "-".
                file: name
                    .as_str()
                    .ok()
                    .filter(|name| !matches!(*name, "" | "-"))
                    .unwrap_or(file)
                    .to_owned(),
                line: location.file_line_col_range_start_line().max(1),
                column: location.file_line_col_range_start_column().max(1),
            })
        } else if location.is_call_site() {
            Self::find(location.call_site_callee(), file)
        } else if location.is_name() {
            Self::find(location.name_child_location(), file)
        } else if location.is_fused() {
            (0..location.fused_num_locations())
                .find_map(|part| Self::find(location.fused_location(part), file))
        } else {
            None
        }
    }
}

impl Diagnostic {
    pub(crate) fn new(severity: Severity, position: Position, message: impl Into<String>) -> Self {
        Self {
            severity,
            position,
            message: message.into(),
            notes: Vec::new(),
        }
    }

    pub(crate) fn from_mlir(diagnostic: &melior::diagnostic::Diagnostic, file: &str) -> Self {
        use fmt::Write;
        let mut message = String::new();
        // A message that quotes bytes other than UTF-8 fails to print, and is kept as far as it got.
        let _ = write!(message, "{diagnostic}");
        Self {
            severity: match diagnostic.severity() {
                DiagnosticSeverity::Error => Severity::Error,
                DiagnosticSeverity::Warning => Severity::Warning,
                DiagnosticSeverity::Remark => Severity::Remark,
                DiagnosticSeverity::Note => Severity::Note,
            },
            position: Position::of(diagnostic.location(), file),
            message,
            notes: (0..diagnostic.note_count())
                .filter_map(|index| diagnostic.note(index).ok())
                .map(|note| Self::from_mlir(&note, file))
                // The operation in generic form, which is of use to MLIR's developers alone.
                .filter(|note| !note.message.starts_with("see current operation"))
                .collect(),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Remark => "remark",
            Severity::Note => "note",
        };
        write!(f, "{}: {severity}: {}", self.position, self.message)?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

//! Messages about a place in the source, which outlive the MLIR context that made them.

use std::fmt;

use melior::diagnostic::DiagnosticSeverity;
use melior::ir::Location;
use polyacc_dialects::ir::file_position;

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

    /// The place of byte `offset` of `text`.
    pub(crate) fn in_text(file: &str, text: &[u8], offset: usize) -> Self {
        let lines = || text[..offset].split(|&byte| byte == b'\n');
        Self {
            file: file.to_owned(),
            line: lines().count(),
            column: lines().next_back().map_or(0, <[u8]>::len) + 1,
        }
    }

    /// The first place in a file that `location` names, else the start of `file`.
    pub(crate) fn of(location: Location, file: &str) -> Self {
        file_position(location).map_or_else(
            || Self::start_of(file),
            |found| Self {
                file: found.file.unwrap_or_else(|| file.to_owned()),
                line: found.line,
                column: found.column,
            },
        )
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

/// Text from the input, with its control characters escaped but for those listed, so that a name
/// cannot steer a terminal.
pub(crate) struct Inert<'a>(pub &'a str, pub &'a [char]);

impl fmt::Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if character.is_control() && !self.1.contains(&character) {
                character.escape_default().fmt(f)
            } else {
                character.fmt(f)
            }
        })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}:{}:{}",
            Inert(&self.file, &[]),
            self.line,
            self.column
        )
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
        write!(
            f,
            "{}: {severity}: {}",
            self.position,
            Inert(&self.message, &['\n', '\t'])
        )?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

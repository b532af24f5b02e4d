//! Names the cause when a file is of another kind than MLIR, or only the start of one.

use crate::error::Error;
use crate::{Diagnostic, Position, Severity};

const MAGIC_NUMBERS: [(&[u8], &str); 7] = [
    (b"\x7fELF", "a compiled program, object or cubin"),
    (b"BC\xc0\xde", "LLVM bitcode"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"\x1f\x8b", "a file compressed by gzip"),
    (b"\x28\xb5\x2f\xfd", "a file compressed by zstd"),
    (b"\xfd7zXZ", "a file compressed by xz"),
    (b"PK\x03\x04", "a zip archive"),
];

/// How the lines of other languages start, as no line of MLIR does.
#[rustfmt::skip]
const LANGUAGES: [(&[&str], &str); 4] = [
    (
        &[
            "#include", "#define ", "#pragma ", "#if", "/*", "void ", "int ", "float ", "double ", "static ",
            "extern ", "typedef ", "__global__ ",
        ],
        "C or C++ source, not MLIR; a front end such as Polygeist's cgeist turns one into the other",
    ),
    (&["; ModuleID", "define ", "target triple"], "LLVM IR, not MLIR"),
    (&[".version ", ".target "], "PTX, not MLIR"),
    (&["import ", "from ", "def "], "Python source, not MLIR"),
];

/// What `bytes` are, if they are no text.
pub(super) fn binary_kind(bytes: &[u8]) -> Option<&'static str> {
    let known = MAGIC_NUMBERS
        .iter()
        .find(|(magic, _)| bytes.starts_with(magic));
    known.map(|(_, kind)| *kind).or_else(|| {
        let has_zero = bytes.iter().take(8).any(|&byte| byte == 0);
        has_zero.then_some("binary data, or text in UTF-32 or in UTF-16 with no byte-order mark")
    })
}

pub(super) fn explain_bytecode(mut error: Error) -> Error {
    if let Error::Source(diagnostics) = &mut error {
        blame(
            diagnostics,
            "this bytecode is truncated, damaged, or from a version other than MLIR 22".into(),
        );
    }
    error
}

/// The parser's `error` with its cause, or else as it was. `unclosed` is the innermost bracket that
/// is open at the end of `text`.
pub(super) fn explain_text(
    mut error: Error,
    text: &[u8],
    unclosed: Option<Position>,
) -> Result<Error, Error> {
    let Error::Source(diagnostics) = &mut error else {
        return Err(error);
    };
    let Position { line, column, .. } = diagnostics[0].position;
    let mut lines = text.split(|&byte| byte == b'\n').skip(line - 1);
    let faulty = lines.next().unwrap_or_default();
    let is_last =
        lines.all(|line| line.trim_ascii().is_empty() || line.trim_ascii().starts_with(b"//"));
    let starts = |start: &&str| faulty.trim_ascii().starts_with(start.as_bytes());
    let rest = String::from_utf8_lossy(faulty.get(column - 1..).unwrap_or_default());
    let is_odd = |first: &char| !first.is_ascii_graphic() && !first.is_ascii_whitespace();

    let cause = if let Some((_, language)) =
        LANGUAGES.iter().find(|(list, _)| list.iter().any(starts))
    {
        format!("this looks like {language}")
    } else if let Some(odd) = rest.chars().next().filter(is_odd) {
        format!(
            "MLIR has only printable ASCII outside strings and comments, and this is U+{:04X}",
            u32::from(odd)
        )
    } else if let Some(Position { line, column, .. }) = unclosed.filter(|_| is_last) {
        format!(
            "the file ends before the bracket at {line}:{column} is closed, so it may be truncated"
        )
    } else {
        return Err(error);
    };
    blame(diagnostics, cause);
    Ok(error)
}

/// Makes `cause` the one error, and what the parser said its note.
fn blame(diagnostics: &mut Vec<Diagnostic>, cause: String) {
    diagnostics.truncate(1);
    let first = &mut diagnostics[0];
    let said = format!(
        "the parser says: {}",
        std::mem::replace(&mut first.message, cause)
    );
    first.notes = vec![Diagnostic::new(
        Severity::Note,
        first.position.clone(),
        said,
    )];
}

//! Parses a source as its producer wrote it, which may have been for another version of MLIR.

mod locations;
mod names;
mod nesting;
mod not_mlir;
mod old_syntax;

use melior::ir::BlockLike;
use melior::ir::Module;
use polyacc_dialects::prelude::*;

use crate::Source;
use crate::error::{Error, Result};
use crate::files::check_size;
use crate::source::MAX_BYTES;
use crate::unit::Session;

/// The alignment that the bytecode reader may ask of its buffer, for the sake of resource blobs.
const BYTECODE_ALIGNMENT: usize = 4096;

/// The line between the parts of a file that `mlir-opt --split-input-file` reads one by one.
const SEPARATOR: &[u8] = b"// -----";

/// The prefix of data layouts, and one of the same length that no dialect has.
const LAYOUT: &str = "dlti.";
const HIDDEN_LAYOUT: &str = "DLTI.";

/// Parses and verifies `source`.
pub(crate) fn parse<'c>(session: &'c Session, source: &Source) -> Result<Module<'c>> {
    check_size(source.bytes.len() as u64, MAX_BYTES, source.name.as_ref())?;
    let text = source.text();
    let text = text.as_deref();
    let module = match text {
        Some(text) => parse_saved_text(session, text, &source.name),
        None => parse_bytes(session, &source.bytes).map_err(not_mlir::explain_bytecode),
    }?;
    let op = Op::from(&module);
    nesting::check_regions(op, &source.name)?;
    names::check(op, &source.name)?;
    locations::complete(
        session.context(),
        op,
        &source.name,
        text.unwrap_or_default(),
    );
    Ok(module)
}

fn parse_saved_text<'c>(session: &'c Session, text: &[u8], file: &str) -> Result<Module<'c>> {
    if text.trim_ascii().is_empty() {
        return Err(session.error("the file is empty"));
    }
    if let Some(kind) = not_mlir::binary_kind(text) {
        return Err(session.error(format!("this is {kind}, not MLIR")));
    }
    let unclosed = nesting::check_text(text, file)?;
    (parse_text(session, text))
        .or_else(|error| parse_parts(session, text).unwrap_or(Err(error)))
        .map_err(|error| {
            not_mlir::explain_text(error, text, unclosed)
                .unwrap_or_else(|error| old_syntax::explain(error, text))
        })
}

/// Parses each part alone, as a nested module, if there are several. They may reuse names.
fn parse_parts<'c>(session: &'c Session, text: &[u8]) -> Option<Result<Module<'c>>> {
    let mut parts = vec![Vec::new()];
    for (number, line) in text.split_inclusive(|&byte| byte == b'\n').enumerate() {
        if line.trim_ascii() == SEPARATOR {
            // Empty lines keep the numbers of those that follow.
            parts.push(vec![b'\n'; number]);
        }
        parts.last_mut()?.extend(line);
    }
    (parts.len() > 1).then(|| {
        let whole = Module::new(Location::unknown(session.context()));
        for part in parts {
            let part = parse_text(session, &part)?;
            whole
                .body()
                .append_operation((*part.as_operation()).clone());
        }
        Ok(whole)
    })
}

/// The form of data layouts has changed over the years, and polyacc has no use for them. So if
/// the text does not parse, they get a second chance as attributes of an unknown dialect.
fn parse_text<'c>(session: &'c Session, text: &[u8]) -> Result<Module<'c>> {
    parse_bytes(session, text).or_else(|error: Error| {
        let hidden = hide_layouts(text);
        if hidden == text {
            return Err(error);
        }
        let module = parse_bytes(session, &hidden)?;
        for op in Op::from(&module).walk() {
            for (name, _) in op.discardable_attrs() {
                if let Some(rest) = name.strip_prefix(HIDDEN_LAYOUT) {
                    op.warning(format_args!(
                        "dropping the attribute `{LAYOUT}{rest}`: it is in the form of an older MLIR"
                    ));
                    op.remove_attr(name);
                }
            }
        }
        Ok(module)
    })
}

/// Renames the dialect of data layouts, outside strings and comments. Every position is kept.
fn hide_layouts(text: &[u8]) -> Vec<u8> {
    let mut hidden = text.to_vec();
    let mut position = 0;
    while let rest @ [first, ..] = &text[position..] {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$.@%".contains(byte);
        let length = match first {
            b'"' => string_length(rest),
            _ if rest.starts_with(b"//") => rest.iter().take_while(|&&byte| byte != b'\n').count(),
            _ => rest.iter().take_while(|byte| is_in_name(byte)).count(),
        };
        if rest.starts_with(LAYOUT.as_bytes()) {
            hidden[position..][..LAYOUT.len()].copy_from_slice(HIDDEN_LAYOUT.as_bytes());
        }
        position += length.max(1);
    }
    hidden
}

/// The length of the string that starts `text`, with its quotes.
fn string_length(text: &[u8]) -> usize {
    let mut position = 1;
    while let Some(&byte) = text.get(position) {
        position += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            break;
        }
    }
    position.min(text.len())
}

/// melior's parser takes neither bytecode nor text in another encoding than UTF-8.
fn parse_bytes<'c>(session: &'c Session, bytes: &[u8]) -> Result<Module<'c>> {
    let mut buffer = vec![0_u8; BYTECODE_ALIGNMENT + bytes.len() + 1];
    let start = buffer.as_ptr().align_offset(BYTECODE_ALIGNMENT);
    buffer[start..][..bytes.len()].copy_from_slice(bytes);
    let text = mlir_sys::MlirStringRef {
        data: buffer[start..].as_ptr().cast(),
        length: bytes.len(),
    };
    let context = session.context().to_raw();
    // SAFETY: a zero follows the text, as the lexer expects, and the module keeps no pointer into it.
    let module = unsafe { Module::from_option_raw(mlir_sys::mlirModuleCreateParse(context, text)) };
    session.conclude(module, "the file does not parse")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_are_hidden_but_not_their_lookalikes() {
        let text = br#"{dlti.a = #dlti.b<"\"dlti.c">} @dlti.d my_dlti.e // "dlti.f
            dlti.g "\"#;
        let hidden = br#"{DLTI.a = #DLTI.b<"\"dlti.c">} @dlti.d my_dlti.e // "dlti.f
            DLTI.g "\"#;
        assert_eq!(hide_layouts(text), hidden);
    }
}

//! Recognises the syntax of older versions of MLIR on a line that does not parse.

use crate::error::Error;
use crate::{Diagnostic, Severity};

const VERSION: &str = "polyacc reads MLIR 22";

/// Operations that had no prefix, by the dialect that has them now under the same name.
#[rustfmt::skip]
const MOVED: &[(&str, &[&str])] = &[
    ("func", &["func"]),
    ("arith", &[
        "addf", "addi", "cmpf", "cmpi", "constant", "divf", "fptosi", "fptoui", "index_cast", "mulf",
        "muli", "negf", "remf", "select", "sitofp", "subf", "subi", "trunci", "uitofp",
    ]),
    ("math", &["absf", "cos", "exp", "log", "powf", "rsqrt", "sin", "sqrt", "tanh"]),
    ("memref", &["alloc", "alloca", "dealloc", "dim", "load", "store", "subview", "view"]),
    ("cf", &["assert", "br", "cond_br"]),
];

/// Operations that are gone, each with what took its place.
const RENAMED: &[(&str, &str)] = &[
    ("affine.terminator", "affine.yield"),
    ("and", "arith.andi"),
    ("arith.maxf", "arith.maximumf"),
    ("arith.minf", "arith.minimumf"),
    ("bufferization.to_memref", "bufferization.to_buffer"),
    ("builtin.func", "func.func"),
    ("divi_signed", "arith.divsi"),
    ("fpext", "arith.extf"),
    ("fptrunc", "arith.truncf"),
    ("get_global_memref", "memref.get_global"),
    ("global_memref", "memref.global"),
    ("linalg.batch_matmul_transpose_a", "linalg.batch_matmul"),
    ("linalg.batch_matmul_transpose_b", "linalg.batch_matmul"),
    ("linalg.elemwise_binary", "linalg.elementwise"),
    ("linalg.elemwise_unary", "linalg.elementwise"),
    ("linalg.indexed_generic", "linalg.generic"),
    ("linalg.init_tensor", "tensor.empty"),
    ("linalg.matmul_transpose_a", "linalg.matmul"),
    ("linalg.matmul_transpose_b", "linalg.matmul"),
    ("linalg.pad_tensor", "tensor.pad"),
    ("linalg.tensor_collapse_shape", "tensor.collapse_shape"),
    ("linalg.tensor_expand_shape", "tensor.expand_shape"),
    ("loop.for", "scf.for"),
    ("loop.if", "scf.if"),
    ("loop.parallel", "scf.parallel"),
    ("math.abs", "math.absf"),
    ("memref.buffer_cast", "bufferization.to_buffer"),
    ("memref.tensor_load", "bufferization.to_tensor"),
    (
        "memref.tensor_store",
        "bufferization.materialize_in_destination",
    ),
    ("memref_cast", "memref.cast"),
    ("or", "arith.ori"),
    ("remi_signed", "arith.remsi"),
    ("scf.foreach_thread", "scf.forall"),
    ("sexti", "arith.extsi"),
    ("splat", "vector.broadcast"),
    ("tensor.pack", "linalg.pack"),
    ("tensor.unpack", "linalg.unpack"),
    ("vector.extractelement", "vector.extract"),
    ("vector.insertelement", "vector.insert"),
    ("vector.splat", "vector.broadcast"),
    ("xor", "arith.xori"),
    ("zexti", "arith.extui"),
];

/// Adds to an error of the parser what is old about its line, or at least which version is read.
pub(super) fn explain(mut error: Error, text: &[u8]) -> Error {
    if let Error::Source(diagnostics) = &mut error
        && let Some(first) = diagnostics.first_mut()
    {
        let note = match find_change(first, &String::from_utf8_lossy(text)) {
            Some(change) => {
                let message = format!("this is old syntax, and {VERSION}: {change}");
                format!(
                    "the parser says: {}",
                    std::mem::replace(&mut first.message, message)
                )
            }
            None => VERSION.to_owned(),
        };
        (first.notes).push(Diagnostic::new(
            Severity::Note,
            first.position.clone(),
            note,
        ));
        // Any others come from the parsers of what holds the fault.
        diagnostics.truncate(1);
    }
    error
}

/// The change that explains `error`. What is missing at the end of an operation is noticed only
/// at the start of the next line, so the error may be moved back.
fn find_change(error: &mut Diagnostic, text: &str) -> Option<String> {
    let lines = text.lines().take(error.position.line);
    let lines = Vec::from_iter(lines.map(|line| line.split("//").next().unwrap_or_default()));
    let (line, earlier) = lines.split_last()?;
    if let Some(change) = change(line, &error.message) {
        return Some(change);
    }
    let indent = line.len() - line.trim_start().len();
    let previous = earlier.iter().rposition(|line| !line.trim().is_empty());
    let previous = previous.filter(|_| error.position.column <= indent + 1)?;
    let change = change(earlier[previous], &error.message)?;
    error.position.line = previous + 1;
    error.position.column = earlier[previous].trim_end().len() + 1;
    Some(change)
}

/// What has changed in MLIR since `line` was valid. `complaint` is what the parser says of it.
fn change(line: &str, complaint: &str) -> Option<String> {
    let name = operation_name(line);
    let bare = name.strip_prefix("std.").unwrap_or(name);
    if let Some((dialect, _)) = MOVED.iter().find(|(_, names)| names.contains(&bare)) {
        return Some(format!("`{name}` is now `{dialect}.{bare}`"));
    }
    if let Some((_, new)) = RENAMED.iter().find(|(old, _)| *old == bare) {
        return Some(format!("`{name}` has given way to `{new}`"));
    }
    let follows = |prefix, is_old: fn(&str) -> bool| line.split(prefix).skip(1).any(is_old);
    let change = match name {
        _ if follows("!llvm.ptr<", |rest| {
            !rest.starts_with(|c: char| c.is_ascii_digit())
        }) =>
        {
            "pointers have no element type now, and are written `!llvm.ptr`"
        }
        _ if follows("!llvm.", is_llvm_scalar) || line.contains("!llvm<\"") => {
            "the LLVM dialect now uses the builtin integer and float types"
        }
        _ if complaint.contains("invalid memref element type") && line.contains("x!llvm.") => {
            "a memref cannot hold this type, as it could in Polygeist's version"
        }
        _ if line.contains("memref<")
            && line.contains("offset:")
            && line.contains("strides: [") =>
        {
            "a layout is now written `strided<[..], offset: ..>`"
        }
        "memref.expand_shape" | "tensor.expand_shape" if complaint.contains("output_shape") => {
            "`expand_shape` now needs its `output_shape`"
        }
        "bufferization.to_tensor" if complaint.contains("'to'") => {
            "`to_tensor` now ends in `to` and the type of its result"
        }
        "vector.extract" if complaint.contains("'from'") => {
            "`vector.extract` now ends in the type of its result, `from` and that of the vector"
        }
        "linalg.fill" | "linalg.copy" if line.contains(&format!("{name}(")) => {
            "the operands now stand in `ins(..)` and `outs(..)`"
        }
        "scf.reduce" if complaint.contains("':'") => "the type now stands in the parentheses",
        _ => return None,
    };
    Some(change.to_owned())
}

/// The name of the operation that starts on `line`.
fn operation_name(line: &str) -> &str {
    let line = line.trim_start();
    let operation = match line.split_once('=') {
        Some((_, operation)) if line.starts_with('%') => operation,
        _ => line,
    };
    first_word(operation.trim_start_matches([' ', '"']))
}

fn first_word(text: &str) -> &str {
    let mut words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '.'));
    words.next().unwrap_or_default()
}

fn is_llvm_scalar(text: &str) -> bool {
    let word = first_word(text);
    let width = word.strip_prefix('i').map(str::parse::<u32>);
    matches!(word, "half" | "float" | "double") || matches!(width, Some(Ok(_)))
}

//! Input as editors and tools save it, files that are not MLIR, and the limits on size and nesting.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::support::{Folder, Output, for_each, llvm, project};

fn sum() -> String {
    fs::read_to_string(project("examples/sum.mlir")).unwrap()
}

/// The example as `mlir-opt` writes it with `flags`.
fn rewritten(flags: &str) -> Vec<u8> {
    let folder = Folder::with_input(project("examples/sum.mlir"));
    folder
        .command(llvm("mlir-opt"), &format!("input.mlir {flags} -o out"))
        .succeeds();
    fs::read(folder.path("out")).unwrap()
}

fn compile(source: impl AsRef<[u8]>, status: i32) -> (Folder, Output) {
    let folder = Folder::new();
    folder.write("input.mlir", source);
    let output = folder
        .polyacc("compile input.mlir -o out.ptx")
        .exits(status);
    assert_eq!(folder.path("out.ptx").exists(), status == 0);
    (folder, output)
}

fn ptx(source: impl AsRef<[u8]>) -> String {
    compile(source, 0).0.read("out.ptx")
}

#[track_caller]
fn refusal(source: impl AsRef<[u8]>) -> Output {
    compile(source, 1).1
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_to_save_a_file_gives_the_same_kernels() {
    let (text, clean) = (sum(), ptx(sum()));
    assert!(clean.contains(".entry sum_0"));
    let marked = format!("\u{feff}// é 😀\r\n{}", text.replace('\n', "\r\n"));
    let variants = [
        ("CR", text.replace('\n', "\r").into_bytes()),
        (
            "tabs, no last newline",
            text.replace("  ", "\t").trim_end().into(),
        ),
        ("Latin-1", [b"// caf\xe9 \xff\n", text.as_bytes()].concat()),
        ("UTF-16 LE", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16 BE", utf16(&marked, u16::to_be_bytes)),
        ("CRLF and a byte-order mark", marked.into_bytes()),
        (
            "generic",
            rewritten("--mlir-print-op-generic --mlir-print-debuginfo"),
        ),
        ("bytecode", rewritten("--emit-bytecode")),
    ];
    for_each(
        variants.map(|(name, bytes)| (name.to_owned(), bytes)),
        |bytes| {
            assert!(ptx(bytes) == clean);
        },
    );
}

#[test]
fn odd_file_names_give_the_same_kernels() {
    let (folder, _) = compile(sum(), 0);
    for name in [&b"-a b\"\n$(c) {d=e}, \xc3\xa9.MLIR"[..], b"@caf\xe9"] {
        let (input, output) = (
            OsStr::from_bytes(name),
            [b"--output=", name, b".ptx"].concat(),
        );
        fs::write(folder.path("").join(input), sum()).unwrap();
        folder
            .polyacc("compile")
            .arg(OsStr::from_bytes(&output))
            .arg("--")
            .arg(input)
            .succeeds();
        let written = folder
            .path("")
            .join(OsStr::from_bytes(&[name, b".ptx"].concat()));
        assert!(fs::read_to_string(written).unwrap() == folder.read("out.ptx"));
    }
}

#[test]
fn a_file_that_is_not_mlir_is_named_for_what_it_is() {
    let (text, bytecode) = (sum(), rewritten("--emit-bytecode"));
    #[rustfmt::skip]
    let cases: [(&[u8], &str); 12] = [
        (b"", "1:1: error: the file is empty"),
        (b"\xef\xbb\xbf\r\n", "1:1: error: the file is empty"),
        (&text.as_bytes()[..text.find("affine.yield").unwrap()], "the bracket at 4:71 is closed, so it may be truncated"),
        (&bytecode[..bytecode.len() / 2], "this bytecode is truncated"),
        (b"// Adds.\n#include <stdio.h>\n", "this looks like C or C++ source"),
        (b"void f(int n, float *x) {\n  for (int i = 0; i < n; i++) x[i] = 0;\n}\n", "this looks like C or C++ source"),
        (b"; ModuleID = 'a.c'\n", "this looks like LLVM IR"),
        (b"\x1b[1mmodule {}", "this is U+001B"),
        (b"\x7fELF\x02\x01", "this is a compiled program"),
        (b"\x1f\x8b\x08\0", "compressed by gzip"),
        (&utf16(&text, u16::to_le_bytes), "UTF-16 with no byte-order mark"),
        (&text.replace("  return", "\u{a0} return").into_bytes(), "9:1: error: MLIR has only printable ASCII outside strings and comments, and this is U+00A0"),
    ];
    for (source, cause) in cases {
        refusal(source).says(cause);
    }
}

#[test]
fn a_file_cut_anywhere_is_an_error_and_no_crash() {
    let generic = rewritten("--mlir-print-op-generic");
    for whole in [generic, rewritten("--emit-bytecode")] {
        for length in (1..whole.len() - 2).step_by(whole.len() / 12) {
            refusal(&whole[..length]).says("error:");
        }
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested = |open: &str, close: &str, depth| open.repeat(depth) + &close.repeat(depth);
    let attribute = |value: String| format!("func.func private @f() attributes {{a = {value}}}");
    let terms = |count| {
        attribute(format!(
            "affine_map<(d) -> ({}d)>",
            "-d floordiv 3 + ".repeat(count)
        ))
    };
    let aliases = |count| {
        let links = (0..count).map(|link| format!("#a{} = [#a{link}]\n", link + 1));
        format!(
            "#a0 = 0\n{}{}",
            String::from_iter(links),
            attribute(format!("#a{count}"))
        )
    };
    let regions = |depth| {
        let body = nested("scf.if %c {", "}", depth);
        format!("func.func @f(%c: i1) {{ {body} return }}")
    };
    for source in [
        attribute(nested("[", "]", 1000)),
        aliases(1000),
        terms(1300),
        regions(250),
    ] {
        ptx(source);
    }
    for source in [
        attribute(nested("[", "]", 100_000)),
        aliases(100_000),
        regions(100_000),
    ] {
        refusal(source).says("brackets nest deeper here than the limit of 1024");
    }
    refusal(terms(100_000)).says("more than the limit of 4096 operators");

    let folder = Folder::new();
    folder.write("deep.mlir", regions(300));
    folder
        .command(llvm("mlir-opt"), "deep.mlir --emit-bytecode -o deep.mlirbc")
        .succeeds();
    let deep = folder.polyacc("compile deep.mlirbc -o out.ptx");
    deep.exits(1)
        .says("regions nest deeper here than the limit of 256");

    let sparse = fs::File::create(folder.path("large.mlir")).unwrap();
    sparse.set_len(3 << 30).unwrap();
    let large = folder.polyacc("compile large.mlir -o out.ptx");
    large
        .exits(1)
        .says("cannot read large.mlir: it is larger than the limit of 2 GiB");
}

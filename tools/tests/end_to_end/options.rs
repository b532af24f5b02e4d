//! What comes from the table of options: the docs, the help and the arguments.

use std::{env, fs};

use polyacc::{Compiler, Options, Product, Source};
use polyacc_lowering::{Form, KEYS, Key};

use crate::support::{Folder, project};

const START: &str = "<!-- Made from lowering/src/options.rs. -->\n";
const END: &str = "<!-- End of the options. -->\n";

fn row(key: &Key) -> String {
    let (dashes, separator) = if key.command_line {
        ("--", " ")
    } else {
        ("", "=")
    };
    let value = match (key.form, (key.choices)()) {
        (Form::List, _) => format!("{},…", key.value),
        (Form::Flag, _) => r"true\|false".into(),
        (_, choices) if choices.is_empty() => key.value.into(),
        (_, choices) => choices.join(r"\|"),
    };
    let (usage, default) = match key.default() {
        _ if key.command_line && key.is_switch() => (String::new(), "off".into()),
        default => (format!("{separator}{value}"), default),
    };
    let mut meaning = key.meaning();
    meaning.extend(key.numbers.map(|numbers| format!(" It takes {numbers}.")));
    meaning.extend((!key.page.is_empty()).then(|| format!(" See [{0}]({0}).", key.page)));
    let (name, passes) = (key.name, key.passes.join(", "));
    format!("| `{dashes}{name}{usage}` | {default} | {meaning} | {passes} |\n")
}

#[test]
fn the_docs_list_the_options() {
    let path = project("docs/reference/options.md");
    let page = fs::read_to_string(&path).unwrap();
    let (before, after) = (
        page.split_once(START).unwrap().0,
        page.split_once(END).unwrap().1,
    );
    let rows = String::from_iter(KEYS.iter().map(row));
    let fresh = format!(
        "{before}{START}\n| option | default | meaning | passes |\n|---|---|---|---|\n{rows}\n{END}{after}"
    );
    if env::var_os("POLYACC_REWRITE_DOCS").is_some() {
        return fs::write(path, fresh).unwrap();
    }
    assert!(
        page == fresh,
        "the options in docs/reference/options.md are stale; rewrite them with\n  \
         POLYACC_REWRITE_DOCS=1 cargo test --release --workspace --test end_to_end the_docs_list_the_options"
    );
}

#[test]
fn the_help_has_ranges_defaults_and_choices() {
    let help = (Folder::new().polyacc("compile -h").succeeds())
        .prints("[a power of two from 32 to 1024] [default: chosen]")
        .prints("[default: reorder] [possible values: reorder, strict, fast]");
    for key in KEYS {
        let is_listed = help.stdout.contains(&format!("  --{}", key.name));
        assert_eq!(is_listed, key.command_line, "{}", key.name);
    }
}

#[test]
fn lists_add_up_and_arguments_are_not_unescaped() {
    let folder = Folder::with_input(project("examples/matmul.mlir"));
    folder
        .polyacc("compile --unaligned input.mlir --arch sm_86,sm_90 --arch sm_86 -o out.ptx")
        .succeeds();
    assert!(folder.read("out.ptx").contains(".target sm_86"));
    folder
        .polyacc("explain input.mlir --only %6Datmul,b")
        .exits(1)
        .says("`%6Datmul,b`");
}

#[test]
fn a_number_out_of_range_is_an_error_in_the_library_too() {
    let source = Source::from_file(project("examples/matmul.mlir")).unwrap();
    let compiler = Compiler::new(Options::default().block_size(100));
    let error = compiler
        .compile(&source, Product::Ptx)
        .unwrap_err()
        .to_string();
    assert!(error.contains("`100` is not a power of two"), "{error}");
}

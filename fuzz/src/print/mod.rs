//! From a tree to a case: MLIR text, and the arguments of its calls.

mod arguments;
mod control;
mod loops;
mod subscripts;
mod values;
mod views;

use std::collections::BTreeSet;
use std::fmt::Display;

use crate::case::{Case, joined};
use crate::element::Element;
use crate::program::extents::{self, Extents};
use crate::program::visit::Inventory;
use crate::program::{self, Program, Reference};

/// Fails with the number of a call that is too large.
pub fn case(program: &Program) -> Result<Case, usize> {
    let extents = extents::measure(program)?;
    let mut program = program.clone();
    let magnitude = program::values::settle(&mut program, &extents);
    let mut printer = Printer {
        program: &program,
        extents: &extents,
        inventory: Inventory::of(&program.body),
        text: String::new(),
        indent: 0,
        values: 0,
        loops: Vec::new(),
        carried: None,
        callees: BTreeSet::new(),
    };
    let signature = printer.signature(magnitude);
    printer.open(format!(
        "func.func @kernel({})",
        joined(&signature.declarations, ", ")
    ));
    printer.round_sizes();
    printer.take_views();
    printer.block(&program.body);
    printer.line("return");
    printer.close("}");
    printer.define_callees();
    Ok(Case {
        settings: program.settings.clone(),
        buffers: signature.buffers,
        calls: signature.calls,
        code: printer.text,
    })
}

struct Printer<'a> {
    program: &'a Program,
    extents: &'a [Extents],
    inventory: Inventory,
    text: String,
    indent: usize,
    /// How many values have been named.
    values: usize,
    loops: Vec<Variable>,
    /// The element that the innermost loop carries, and its current value.
    carried: Option<(Reference, String)>,
    callees: BTreeSet<Element>,
}

#[derive(Clone, Copy)]
struct Variable {
    /// Whether affine operations may use it.
    is_affine: bool,
    element: Element,
}

impl Printer<'_> {
    fn line(&mut self, line: impl Display) {
        self.text += &format!("{}{line}\n", "  ".repeat(self.indent));
    }

    fn open(&mut self, head: impl Display) {
        self.line(format!("{head} {{"));
        self.indent += 1;
    }

    fn close(&mut self, tail: &str) {
        self.indent -= 1;
        self.line(tail);
    }

    /// Ends one region of an operation and starts the next.
    fn reopen(&mut self, keyword: &str) {
        self.close(&format!("}} {keyword} {{"));
        self.indent += 1;
    }

    fn fresh(&mut self) -> String {
        self.values += 1;
        format!("%{}", self.values - 1)
    }

    /// Prints an operation, and returns the name of its result.
    fn op(&mut self, text: impl Display) -> String {
        let name = self.fresh();
        self.line(format!("{name} = {text}"));
        name
    }
}

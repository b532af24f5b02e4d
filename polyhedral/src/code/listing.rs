//! Control flow in C's notation.

use std::fmt::{Display, Write};

use super::{Code, Node};

/// `code` with a line for each leaf, and the lines that `pragmas` gives before each loop.
pub(crate) fn listing<L>(
    code: &Code<L>,
    leaf: &dyn Fn(&L) -> String,
    pragmas: &mut dyn FnMut() -> Vec<String>,
) -> String {
    let mut printer = Printer {
        leaf,
        pragmas,
        text: String::new(),
        depth: 0,
    };
    printer.code(code);
    printer.text
}

struct Printer<'a, L> {
    leaf: &'a dyn Fn(&L) -> String,
    pragmas: &'a mut dyn FnMut() -> Vec<String>,
    text: String,
    depth: usize,
}

impl<L> Printer<'_, L> {
    fn line(&mut self, contents: impl Display) {
        let indent = "  ".repeat(self.depth);
        writeln!(self.text, "{indent}{contents}").expect("a string takes any text");
    }

    fn block(&mut self, head: impl Display, body: &Code<L>) {
        self.line(head);
        self.depth += 1;
        self.code(body);
        self.depth -= 1;
    }

    /// Braces only where C needs them, or an `else` could be misread.
    fn governed(&mut self, head: impl Display, body: &Code<L>) {
        if let [Node::For { .. } | Node::Leaf(_)] = body[..] {
            self.block(head, body);
        } else {
            self.block(format_args!("{head} {{"), body);
            self.line("}");
        }
    }

    fn code(&mut self, code: &Code<L>) {
        for node in code {
            match node {
                Node::Let(var, value) => self.line(format_args!("int {var} = {value};")),
                Node::For {
                    var,
                    first,
                    last,
                    step,
                    body,
                } => {
                    (self.pragmas)()
                        .into_iter()
                        .for_each(|pragma| self.line(pragma));
                    let bound = match last.constant() {
                        -1 => format!("< {}", last.variable_part()),
                        _ => format!("<= {last}"),
                    };
                    let head = format!("for (int {var} = {first}; {var} {bound}; {var} += {step})");
                    self.governed(head, body);
                }
                Node::If(condition, then, otherwise) if otherwise.is_empty() => {
                    self.governed(format_args!("if ({condition})"), then);
                }
                Node::If(condition, then, otherwise) => {
                    self.block(format_args!("if ({condition}) {{"), then);
                    self.block("} else {", otherwise);
                    self.line("}");
                }
                Node::Leaf(contents) => self.line((self.leaf)(contents)),
            }
        }
    }
}

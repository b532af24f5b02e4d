//! A SCoP's explanation as text.

use std::fmt::Write;

use super::facts::{ArrayFacts, KernelFacts, ScopExplanation, Variable};
use crate::source_names::{legend, rename};

/// A part of an explanation that the summary leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// The statements' domains, and the dependences between them.
    Dependences,
    /// The schedule tree.
    Tree,
    /// The scheduled loops with their pragmas.
    Ast,
    /// The allocations, copies and launches.
    Host,
    /// The code of each kernel.
    Kernels,
}

impl Detail {
    /// Each with its name on the command line.
    pub const NAMES: &[(Self, &str)] = &[
        (Self::Dependences, "dependences"),
        (Self::Tree, "tree"),
        (Self::Ast, "ast"),
        (Self::Host, "host"),
        (Self::Kernels, "kernels"),
    ];
}

/// The room for a label.
const MARGIN: usize = 14;

impl ScopExplanation {
    /// A summary, followed by `details`. All but isl's notation has the source's names.
    pub fn to_text(&self, details: &[Detail]) -> String {
        let place = match (self.offloaded, self.kernels.len()) {
            (false, _) => "stays as it is, on the host",
            (true, 0) => "runs on the CPU's cores",
            (true, _) => "runs on the GPU",
        };
        let mut text = format!(
            "{}, lines {} to {}: {place}\n",
            self.function.escape_debug(),
            self.first_line,
            self.last_line
        );
        let sources = (self.parameters.iter().map(|each| &each.source))
            .chain(self.arrays.iter().map(|each| &each.source));
        let kept = Vec::from_iter(
            sources
                .chain(self.kernels.iter().map(|each| &each.name))
                .cloned(),
        );
        let named = |text: &str| rename(text, &self.source_names, &kept);
        let mut item = |label: &str, lines: Vec<String>| {
            for (position, line) in named(&lines.join("\n")).lines().enumerate() {
                let _ = writeln!(
                    text,
                    "  {:MARGIN$}{line}",
                    if position == 0 { label } else { "" }
                );
            }
        };
        let joined =
            |parts: Vec<String>| Vec::from_iter((!parts.is_empty()).then(|| parts.join(", ")));
        item(
            "parameters",
            joined(
                self.parameters
                    .iter()
                    .map(|p| format!("{} is {}", p.name, p.source))
                    .collect(),
            ),
        );
        item(
            "statements",
            joined(
                self.statements
                    .iter()
                    .map(|s| format!("{} at line {}", s.name, s.line))
                    .collect(),
            ),
        );
        item(
            "arrays",
            self.arrays.iter().map(ArrayFacts::summary).collect(),
        );
        item(
            "kills",
            joined(
                self.kills
                    .iter()
                    .map(|kill| format!("{} {}", kill.array, kill.when))
                    .collect(),
            ),
        );
        item(
            "reductions",
            joined(
                self.reductions
                    .iter()
                    .map(|r| format!("{} ({} into {})", r.statement, r.operator, r.array))
                    .collect(),
            ),
        );
        item(
            "runs if",
            self.run_condition
                .split(" && ")
                .filter(|part| !part.is_empty())
                .map(str::to_owned)
                .collect(),
        );
        item(
            "kernels",
            self.kernels.iter().flat_map(KernelFacts::summary).collect(),
        );

        let mut section = |title: &str, body: &str| {
            if !body.is_empty() {
                let _ = writeln!(text, "\n  {title}:");
                text.extend(body.lines().map(|line| format!("    {line}\n")));
            }
        };
        if details.contains(&Detail::Dependences) || details.contains(&Detail::Tree) {
            let legend = legend(&self.schedule_tree, &self.source_names);
            section("in isl's notation", &legend.unwrap_or_default());
        }
        for &(detail, _) in Detail::NAMES
            .iter()
            .filter(|(detail, _)| details.contains(detail))
        {
            match detail {
                Detail::Dependences => {
                    section(
                        "domains",
                        &String::from_iter(
                            self.statements.iter().map(|s| format!("{}\n", s.domain)),
                        ),
                    );
                    section(
                        "dependences",
                        &String::from_iter(
                            self.dependences
                                .iter()
                                .map(|d| format!("{}: {}\n", d.kind, d.pairs)),
                        ),
                    );
                }
                Detail::Tree => section("schedule tree", &self.schedule_tree),
                Detail::Ast => section("scheduled loops", &named(&self.ast)),
                Detail::Host => section("host code", &named(&self.host)),
                Detail::Kernels => {
                    for kernel in &self.kernels {
                        section(
                            &format!("kernel {}", kernel.name),
                            &named(&(kernel.declarations() + &kernel.listing)),
                        );
                    }
                }
            }
        }
        text
    }
}

impl ArrayFacts {
    fn summary(&self) -> String {
        let Self {
            name,
            source,
            element,
            ..
        } = self;
        let copies = match (self.copied_in, self.copied_out) {
            (true, true) => ", copied in and out",
            (true, false) => ", copied in",
            (false, true) => ", copied out",
            (false, false) => "",
        };
        format!(
            "{name}{} of {element} is {source}{copies}",
            self.extents.as_deref().unwrap_or_default()
        )
    }
}

impl KernelFacts {
    fn summary(&self) -> [String; 2] {
        let Self {
            name,
            strategy,
            grid,
            block,
            ..
        } = self;
        let mut resources = format!("  {grid} blocks of {block} threads");
        if let bytes @ 1.. = self.shared.iter().map(|buffer| buffer.bytes).sum::<u64>() {
            let _ = write!(resources, ", {bytes} bytes shared");
        }
        resources.extend(self.registers.map(|count| format!(", {count} registers")));
        [
            format!("{name} ({}): {strategy}", self.statements.join(", ")),
            resources,
        ]
    }

    fn declarations(&self) -> String {
        let declare = |Variable { name, array, bytes }: &Variable| {
            format!("// {name} holds {bytes} bytes of {array}\n")
        };
        self.shared
            .iter()
            .chain(&self.private)
            .map(declare)
            .collect()
    }
}

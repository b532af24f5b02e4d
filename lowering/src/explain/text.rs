//! A SCoP's explanation as text.

use std::fmt::Write;

use super::facts::{ArrayFacts, Estimate, KernelEstimate, KernelFacts, ScopExplanation, Variable};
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

/// A longer line of the summary is broken.
const WIDTH: usize = 140;

/// `line` in pieces that fit, broken in the fewest brackets, and after a comma if there is one.
fn wrap(mut line: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    loop {
        let indent = if pieces.is_empty() { "" } else { "    " };
        let head = line.char_indices().nth(WIDTH).map(|(end, _)| &line[..end]);
        let gap = head.and_then(|head| {
            let mut depth = 0_i32;
            let gaps = head.char_indices().filter_map(|(at, letter)| {
                depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
                (letter == ' ' && at > WIDTH / 3)
                    .then(|| (-depth, head[..at].ends_with([',', ';']), at))
            });
            gaps.max().map(|(.., at)| at)
        });
        pieces.push(format!("{indent}{}", &line[..gap.unwrap_or(line.len())]));
        match gap {
            Some(gap) => line = &line[gap + 1..],
            None => return pieces,
        }
    }
}

impl ScopExplanation {
    /// What the source calls the names in the schedule tree.
    pub fn legend(&self) -> String {
        legend(&self.schedule_tree, &self.source_names).unwrap_or_default()
    }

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
            for (position, line) in named(&lines.join("\n")).lines().flat_map(wrap).enumerate() {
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
                    .map(|s| match &s.replaced {
                        Some(how) => format!("{} at line {} ({how})", s.name, s.line),
                        None => format!("{} at line {}", s.name, s.line),
                    })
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
        item("estimate", self.estimate_in_words());

        let mut section = |title: &str, body: &str| {
            if !body.is_empty() {
                let _ = writeln!(text, "\n  {title}:");
                text.extend(body.lines().map(|line| format!("    {line}\n")));
            }
        };
        if details.contains(&Detail::Dependences) || details.contains(&Detail::Tree) {
            section("in isl's notation", &self.legend());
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

/// `value` to three digits, with the prefix of its thousands.
pub fn quantity(value: f64, unit: &str) -> String {
    let thousands = (value.max(1e-9).log10() / 3.0).floor().clamp(-3.0, 5.0);
    let (scaled, prefixes) = (
        value / 1e3_f64.powf(thousands),
        ["n", "µ", "m", "", "k", "M", "G", "T", "P"],
    );
    let decimals = 2 - (scaled.max(1.0).log10() as usize).min(2);
    match value {
        0.0 => format!("0 {unit}"),
        _ => format!(
            "{scaled:.decimals$} {}{unit}",
            prefixes[(thousands + 3.0) as usize]
        ),
    }
}

/// A time, as people say it.
pub fn duration(ms: f64) -> String {
    if ms < 1e6 {
        quantity(ms / 1e3, "s")
    } else {
        format!("{:.0} s", ms / 1e3)
    }
}

impl ScopExplanation {
    /// The lines of the summary on its estimate. Its parameters are still `p0` and so on.
    fn estimate_in_words(&self) -> Vec<String> {
        let Some(estimate) = &self.estimate else {
            let unknown = (!self.unknown_sizes.is_empty()).then(|| self.unknown_sizes.join(", "));
            return Vec::from_iter(
                unknown.map(|sizes| format!("none, since no --arg gives {sizes}")),
            );
        };
        let at = |values: &[i64]| {
            let each = self.parameters.iter().zip(values);
            Vec::from_iter(each.map(|(own, value)| format!("{} = {value}", own.name))).join(", ")
        };
        let Estimate { card, launches, .. } = estimate;
        let sizes = if self.parameters.is_empty() {
            String::new()
        } else {
            format!(" at {}", at(&estimate.parameters))
        };
        let mut lines = vec![
            format!("for the {card}{sizes}; not measured"),
            format!("host: {}", duration(estimate.host_ms)),
        ];
        if self.kernels.is_empty() {
            return lines;
        }
        let bytes = [estimate.bytes_to_device, estimate.bytes_to_host]
            .map(|bytes| quantity(bytes as f64, "B"));
        lines.push(format!(
            "device: {}, with {launches} launch{} and {} of copies ({} in, {} out)",
            duration(estimate.device_ms),
            if *launches == 1 { "" } else { "es" },
            duration(estimate.transfer_ms),
            bytes[0],
            bytes[1]
        ));
        lines.push(match (estimate.on_device, estimate.on_device_at_once) {
            (false, _) => "so the call stays on the host".into(),
            (true, true) => "so the call runs on the device".into(),
            (true, false) => format!("so the call runs on the device, once calls have saved the {} of starting the driver", duration(estimate.start_up_ms)),
        });
        if !self.parameters.is_empty() {
            lines.push(match (&estimate.pays_from, &estimate.pays_at_once_from) {
                (None, _) => "offload pays at no size of these proportions".into(),
                (Some(from), None) => format!("offload pays from {}", at(from)),
                (Some(from), Some(alone)) => format!(
                    "offload pays from {}, and for a lone call from {}",
                    at(from),
                    at(alone)
                ),
            });
        }
        lines
    }
}

impl KernelEstimate {
    /// In a few words.
    pub fn summary(&self) -> String {
        match (self.ms, &*self.bound) {
            (0.0, _) => "not launched at these sizes".into(),
            (ms, "host") => format!("estimate: {}, on the host between kernels", duration(ms)),
            (ms, bound) => format!("estimate: {}, bound by {bound}", duration(ms)),
        }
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
    fn summary(&self) -> Vec<String> {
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
        let mut lines = vec![
            format!("{name} ({}): {strategy}", self.statements.join(", ")),
            resources,
        ];
        lines.extend(
            self.estimate
                .iter()
                .map(|own| format!("  {}", own.summary())),
        );
        lines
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

//! An explanation as one page of HTML, which has no script and fetches nothing.

mod roofline;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Explanation, Remark, ScopExplanation};
use crate::Source;
use crate::diagnostic::Inert;
use crate::source::lines;
use crate::tree::{Kind, Node, TreeError};

/// A longer file shows only its SCoPs and the lines that have remarks.
const MAX_LINES: usize = 2000;
/// The lines shown around those.
const CONTEXT: usize = 3;
/// A line may hold a model's weights.
const MAX_COLUMNS: usize = 240;
/// The classes `k0` and up of the style sheet.
const COLOURS: usize = 6;

impl Explanation {
    /// A self-contained page: `source` with its remarks, and each SCoP with its schedule tree and estimates.
    pub fn to_html(&self, source: &Source) -> String {
        let files = Vec::from_iter(source.files());
        let name = &files[0].name;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "polyacc: " (name) }
                    style { (PreEscaped(include_str!("page/style.css"))) }
                }
                body {
                    h1 { (name) }
                    p {
                        "SCoPs: " (self.counts.scops) ", optimised: " (self.counts.offloaded_scops)
                        ", kernels: " (self.counts.kernels) ". All times are the model's estimates, not measurements."
                    }
                    @for scop in &self.scops {
                        @let file = files.iter().position(|file| is_in(scop, file, source));
                        (section(scop, file.map(|file| anchor(file, scop.first_line))))
                    }
                    (self.listings(source))
                }
            }
        };
        Inert(&page.into_string(), &['\n', '\t']).to_string()
    }

    fn listings(&self, source: &Source) -> Markup {
        let mut unplaced = Vec::from_iter(&self.remarks);
        let tables = Vec::from_iter(source.files().enumerate().map(|(number, file)| {
            let scops = self.scops.iter().filter(|scop| is_in(scop, file, source));
            // A generator's file may hold much else, and its MLIR is of no interest.
            let is_whole = source.originals.is_empty();
            listing(file, number, Vec::from_iter(scops), &mut unplaced, is_whole)
        }));
        html! {
            section #source {
                h2 { "Source and remarks" }
                @for table in tables { (table) }
                @for own in unplaced {
                    p { (own.file) ":" (own.line) ":" (own.column) }
                    (remark(own))
                }
            }
        }
    }
}

fn is_in(scop: &ScopExplanation, file: &Source, source: &Source) -> bool {
    *scop.file.as_ref().unwrap_or(&source.name) == file.name
}

/// The `id` of a line of the page's file of that number.
fn anchor(file: usize, line: usize) -> String {
    match file {
        0 => format!("line{line}"),
        _ => format!("file{file}-line{line}"),
    }
}

/// The lines of `file` with their remarks, which it takes from `unplaced`.
fn listing(
    file: &Source,
    number: usize,
    scops: Vec<&ScopExplanation>,
    unplaced: &mut Vec<&Remark>,
    is_whole: bool,
) -> Markup {
    let text = file.text().unwrap_or_default();
    let lines = Vec::from_iter(lines(&text));
    let mut placed = BTreeMap::<_, Vec<_>>::new();
    for own in unplaced.extract_if(.., |own| own.file == file.name && own.line <= lines.len()) {
        placed.entry(own.line).or_default().push(own);
    }
    let ranges = scops.iter().map(|own| (own.first_line, own.last_line));
    let statements = scops.iter().flat_map(|own| &own.statements);
    let single = statements.map(|own| own.line).chain(placed.keys().copied());
    let whole = (is_whole && lines.len() <= MAX_LINES).then_some((1, lines.len()));
    let shown = BTreeSet::from_iter(
        (ranges.chain(single.map(|line| (line, line))).chain(whole))
            .filter(|&(first, _)| first > 0)
            .flat_map(|(first, last)| {
                first.saturating_sub(CONTEXT).max(1)..=lines.len().min(last + CONTEXT)
            }),
    );
    let is_offloaded = |line| {
        let mut scops = scops.iter();
        scops.any(|own| own.offloaded && (own.first_line..=own.last_line).contains(&line))
    };
    html! {
        @if !is_whole && !shown.is_empty() { h3 { (file.name) } }
        @if !shown.is_empty() {
            table {
                @for line in shown {
                    tr id=(anchor(number, line)) .offloaded[is_offloaded(line)] {
                        th { (line) }
                        td {
                            code { (String::from_iter(lines[line - 1].chars().take(MAX_COLUMNS))) }
                            @for own in placed.get(&line).into_iter().flatten() { (remark(own)) }
                        }
                    }
                }
            }
        }
    }
}

fn remark(remark: &Remark) -> Markup {
    html! {
        p .remark {
            (remark.reason)
            @if let Some(advice) = &remark.advice { br; b { "To change that: " } (advice) }
        }
    }
}

fn section(scop: &ScopExplanation, anchor: Option<String>) -> Markup {
    let text = scop.to_text(&[]);
    let (title, summary) = text.split_once('\n').unwrap_or_default();
    html! {
        section .scop {
            h2 { a href=[anchor.map(|anchor| format!("#{anchor}"))] { (title) } }
            pre { (summary) }
            @if let Some(estimate) = scop.estimate.as_ref().filter(|_| !scop.kernels.is_empty()) {
                h3 { "Timeline, estimated for the " (estimate.card) }
                (timeline::draw(scop, estimate))
                h3 { "Roofline, estimated for the " (estimate.card) }
                (roofline::draw(scop, estimate))
            }
            @if let Ok(root) = Node::parse(&scop.schedule_tree).and_then(|root| tree(&root)) {
                h3 { "Schedule tree" }
                p { (scop.legend()) }
                ul .tree { (root) }
            }
        }
    }
}

fn tree(node: &Node) -> Result<Markup, TreeError> {
    let kind = node.kind()?;
    let (text, notes) = match kind {
        Kind::Leaf => return Ok(html! {}),
        Kind::Domain | Kind::Filter => (node.child(0)?.domain()?, Vec::new()),
        Kind::Band => {
            let members = (1..).zip(node.coincidence()?).filter(|&(_, is)| is);
            let mut notes = Vec::from_iter(node.is_permutable()?.then(|| "permutable".to_owned()));
            notes.extend(members.map(|(member, _)| format!("member {member} is coincident")));
            (node.partial_schedule()?, notes)
        }
        _ => Default::default(),
    };
    let children = Result::<Vec<_>, _>::from_iter(node.children()?.iter().map(tree))?;
    Ok(html! {
        li { details open {
            summary { b { (format!("{kind:?}").to_lowercase()) } " " code { (text) } " " i { (notes.join(", ")) } }
            ul { @for child in children { (child) } }
        } }
    })
}

/// The class that colours the kernel of that number.
fn colour(kernel: usize) -> String {
    format!("k{}", kernel % COLOURS)
}

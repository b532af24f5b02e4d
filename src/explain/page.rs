//! An explanation as one page of HTML, which has no script and fetches nothing.

mod roofline;
mod timeline;

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Explanation, Remark, ScopExplanation};
use crate::Source;
use crate::diagnostic::Inert;
use crate::source::lines;
use crate::tree::{Kind, Node, TreeError};

/// A longer file shows only its SCoPs and the lines that have remarks.
const MAX_LINES: usize = 2000;
/// A line may hold a model's weights.
const MAX_COLUMNS: usize = 240;
/// The classes `k0` and up of the style sheet.
const COLOURS: usize = 6;

impl Explanation {
    /// A self-contained page: `source` with its remarks, and each SCoP with its schedule tree and estimates.
    pub fn to_html(&self, source: &Source) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "polyacc: " (source.name) }
                    style { (PreEscaped(include_str!("page/style.css"))) }
                }
                body {
                    h1 { (source.name) }
                    p {
                        "SCoPs: " (self.counts.scops) ", optimised: " (self.counts.offloaded_scops)
                        ", kernels: " (self.counts.kernels) ". All times are the model's estimates, not measurements."
                    }
                    @for scop in &self.scops { (section(scop)) }
                    (self.listing(source))
                }
            }
        };
        Inert(&page.into_string(), &['\n', '\t']).to_string()
    }

    fn listing(&self, source: &Source) -> Markup {
        let text = source.text().unwrap_or_default();
        let lines = Vec::from_iter(lines(&text));
        let (mut placed, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for own in &self.remarks {
            if own.file == source.name && own.line <= lines.len() {
                placed.entry(own.line).or_default().push(own);
            } else {
                others.push(own);
            }
        }
        let scop_at = |line| {
            let mut all = self.scops.iter();
            all.find(|own| (own.first_line..=own.last_line).contains(&line))
        };
        let is_shown = |&line: &usize| {
            lines.len() <= MAX_LINES || placed.contains_key(&line) || scop_at(line).is_some()
        };
        html! {
            section #source {
                h2 { "Source and remarks" }
                table {
                    @for line in (1..=lines.len()).filter(is_shown) {
                        tr id={ "line" (line) } .offloaded[scop_at(line).is_some_and(|own| own.offloaded)] {
                            th { (line) }
                            td {
                                code { (String::from_iter(lines[line - 1].chars().take(MAX_COLUMNS))) }
                                @for own in placed.get(&line).into_iter().flatten() { (remark(own)) }
                            }
                        }
                    }
                }
                @for own in others {
                    p { (own.file) ":" (own.line) ":" (own.column) }
                    (remark(own))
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

fn section(scop: &ScopExplanation) -> Markup {
    let text = scop.to_text(&[]);
    let (title, summary) = text.split_once('\n').unwrap_or_default();
    html! {
        section .scop {
            h2 { a href={ "#line" (scop.first_line) } { (title) } }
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

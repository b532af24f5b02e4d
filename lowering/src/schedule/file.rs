//! Files of schedule trees: YAML documents, each with a SCoP's name and its tree as isl writes it.

use super::user::{adopt, scops};
use crate::explain::ScopExplanation;
use crate::options::Options;
use crate::scop::Model;
use crate::source_names::legend;
use polyacc_dialects::ir::error_at;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::tree::{Node, TreeError};
use std::fmt::Write;
use std::io::Read;
use std::path::Path;

const HEADER: &str = "polyacc-schedule:";
/// Its SCoPs are as long as they can be.
const VERSION: &str = "1";
/// The same, for SCoPs that have been cut from a long run of nests.
const VERSION_WITH_CUTS: &str = "2";
/// The trees of a very large program take some hundreds of KiB.
const MAX_BYTES: u64 = 16 << 20;

/// The file that gives each of `scops` the tree that it has.
pub fn schedule_file(scops: &[ScopExplanation]) -> String {
    let has_cuts = scops.iter().any(|scop| scop.is_cut);
    let version = if has_cuts { VERSION_WITH_CUTS } else { VERSION };
    let mut text = format!("{HEADER} {version}\n");
    for scop in scops {
        // The parts of a SCoP that was too large are scheduled after the file is read.
        let Some(number) = scop.number else { continue };
        let _ = writeln!(
            text,
            "---\nfunction: {}\nscop: {number}",
            serde_json::json!(scop.function)
        );
        text.extend(
            legend(&scop.schedule_tree, &scop.source_names).map(|line| format!("# {line}\n")),
        );
        for statement in &scop.statements {
            let _ = writeln!(text, "# {} is at line {}", statement.name, statement.line);
        }
        let _ = writeln!(text, "{}", scop.schedule_tree.trim_end());
    }
    text
}

/// Whether long runs of nests may be cut. The trees of a file say what they are for.
pub(crate) fn allows_cuts(options: &Options) -> bool {
    let text = options
        .schedule
        .as_deref()
        .and_then(|path| read_text(path).ok());
    text.is_none_or(|text| {
        let version = text.lines().find_map(|line| line.strip_prefix(HEADER));
        version.map(str::trim) != Some(VERSION)
    })
}

/// One document of a file.
struct Entry {
    function: String,
    number: usize,
    tree: Node,
    /// Where it starts in the file.
    offset: usize,
}

/// What is wrong, and at which byte.
type Flaw = (usize, String);

/// Gives the module's SCoPs the trees in the file at `path`.
pub(super) fn apply<'c>(
    context: &'c Context,
    module: Op<'c>,
    path: &Path,
    options: &Options,
) -> Result<(), Failed> {
    let name = path.to_string_lossy();
    let text = read_text(path).map_err(|reason| {
        error_at(
            Location::new(context, &name, 1, 1),
            format!("cannot read the schedule file: {reason}"),
        )
    })?;
    let location = |offset: usize| {
        let lines = || text[..offset].split('\n');
        Location::new(
            context,
            &name,
            lines().count(),
            lines().next_back().map_or(0, str::len) + 1,
        )
    };
    let scops = scops(module);
    for entry in parse(&text).map_err(|(offset, message)| error_at(location(offset), message))? {
        let Entry {
            function, number, ..
        } = &entry;
        match scops
            .iter()
            .find(|(id, _)| (&id.function, &id.number) == (function, number))
        {
            Some(&(_, op)) => adopt(
                context,
                &Model::read(op, options.fp)?,
                &entry.tree,
                location(entry.offset),
                options,
            )?,
            None if options.only.as_ref().is_some_and(|only| only != function) => {}
            None => module.warning(format!(
                "{name} has a tree for SCoP {number} of `{function}`, but no such SCoP is compiled"
            )),
        }
    }
    Ok(())
}

/// The file as UTF-8, whatever an editor saved it as.
pub(crate) fn read_text(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(std::io::Error::other(format!(
            "it is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        )));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}

fn parse(text: &str) -> Result<Vec<Entry>, Flaw> {
    let offset = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    let is_blank = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let mut lines = text.lines().filter(|line| !is_blank(line)).peekable();
    let first = lines.next().unwrap_or(text);
    match first.strip_prefix(HEADER).map(str::trim) {
        Some(VERSION | VERSION_WITH_CUTS) => {}
        Some(other) => {
            return Err((
                offset(first),
                format!(
                    "this release reads schedule files of version {VERSION} or {VERSION_WITH_CUTS}, not {other}"
                ),
            ));
        }
        None => {
            return Err((
                offset(first),
                format!(
                    "expected `{HEADER} {VERSION}`, with which `polyacc explain --format schedule` starts"
                ),
            ));
        }
    }
    let mut entries = Vec::<Entry>::new();
    while let Some(separator) = lines.next() {
        let start = offset(separator);
        if separator.trim_end() != "---" {
            return Err((start, "expected `---`, and then a SCoP's tree".into()));
        }
        let mut field = |key: &str| {
            let line = lines.next().unwrap_or(separator);
            line.strip_prefix(key)
                .map(str::trim)
                .ok_or((offset(line), format!("expected `{key}`")))
        };
        let (function, number) = (field("function:")?, field("scop:")?);
        let number = number
            .parse()
            .map_err(|_| (offset(number), "expected the SCoP's number".to_owned()))?;
        let function = serde_json::from_str(function).unwrap_or_else(|_| function.to_owned());
        let body = Vec::from_iter(std::iter::from_fn(|| {
            lines.next_if(|line| line.trim_end() != "---")
        }));
        let (Some(top), Some(bottom)) = (body.first(), body.last()) else {
            return Err((start, "this entry has no tree".into()));
        };
        let tree =
            Node::parse(&text[offset(top)..offset(bottom) + bottom.len()]).map_err(|error| {
                match error {
                    TreeError::Syntax {
                        offset: inner,
                        message,
                    } => (offset(top) + inner, message),
                    other => (offset(top), other.to_string()),
                }
            })?;
        if entries
            .iter()
            .any(|entry| (&entry.function, entry.number) == (&function, number))
        {
            return Err((
                start,
                format!("SCoP {number} of `{function}` already has a tree"),
            ));
        }
        entries.push(Entry {
            function,
            number,
            tree,
            offset: offset(top),
        });
    }
    Ok(entries)
}

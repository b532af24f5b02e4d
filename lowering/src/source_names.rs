//! What the source calls a SCoP's arrays and parameters, in place of our `A0`, `T0` and `p0`.

use crate::scop::Model;
use crate::views;
use polyacc_dialects::ir::location_name;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::ArrayId;
use std::collections::{BTreeMap, HashMap, HashSet};

/// From our identifiers to names for people, no two of which are equal.
pub(crate) type Names = BTreeMap<String, String>;

/// Listings use these words, and each of these prefixes with a number.
const WORDS: &[&str] = &["floord", "max", "min", "mod", "thread"];
const PREFIXES: &[&str] = &[
    "A", "K", "S", "T", "b", "c", "extent", "indirect", "p", "private", "r", "s", "shared", "step",
    "t", "w",
];

/// Frameworks put whole call stacks in a location's name.
const MAX_LENGTH: usize = 32;

impl Model<'_> {
    pub fn source_names(&self) -> Names {
        let function = self.op.ancestors().find(|op| op.is("func.func"));
        let ops = function.unwrap_or(self.op).walk();
        let (mut names, mut counts) = (Names::new(), HashMap::new());
        // A model that was written by hand has names of its own.
        counts.extend(self.scop.arrays.iter().map(|array| (array.name.clone(), 1)));
        for part in self.op.body().ops() {
            let Some(ours) =
                (part.string("name")).filter(|name| is_numbered(name, &["A", "T", "p"]))
            else {
                continue;
            };
            let name = match part.name() {
                "polyacc.param" => name_of(part.operand(0), &ops).or(Some("size".into())),
                "polyacc.array" => name_of(part.operand(0), &ops).or(Some("array".into())),
                _ => location_name(part.location()).and_then(|name| spell(&name)),
            };
            let Some(name) = name else { continue };
            let count = counts.entry(name.clone()).or_insert(0);
            *count += 1;
            let unique = if *count == 1 {
                name
            } else {
                format!("{name}#{count}")
            };
            names.insert(ours.to_owned(), unique);
        }
        names
    }

    /// A message about this SCoP, as its user should read it.
    pub fn in_source_names(&self, message: impl ToString) -> String {
        let places = Vec::from_iter((0..self.arrays.len()).map(|id| self.describe(ArrayId(id))));
        rename(&message.to_string(), &self.source_names(), &places)
    }
}

fn is_numbered(name: &str, prefixes: &[&str]) -> bool {
    let prefix = name.trim_end_matches(|digit: char| digit.is_ascii_digit());
    prefix != name && prefixes.contains(&prefix)
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// A name as one word, with MLIR's `%` if it could be taken for a number or for one of ours.
fn spell(name: &str) -> Option<String> {
    let tame = |character| {
        if is_in_word(character) {
            character
        } else {
            '_'
        }
    };
    let word = String::from_iter(name.chars().take(MAX_LENGTH).map(tame));
    let is_taken = word.chars().next()?.is_numeric()
        || WORDS.contains(&&*word)
        || is_numbered(&word, PREFIXES);
    Some(if is_taken { format!("%{word}") } else { word })
}

/// The name that its location gives. A rewrite passes that on to the sizes and views that it adds,
/// so those have a name only if no other kind of operation among `ops` is there.
fn own_name<'c>(value: Value<'c>, ops: &[Op<'c>]) -> Option<String> {
    let name = location_name(value.location())?;
    let is_buffer = MemRefType::try_from(value.ty()).is_ok() && views::owner(value) == value;
    let is_borrowed = value.defining_op().is_some_and(|own| {
        let is_other = |op: &&Op| op.name() != own.name() && !op.is("polyacc.array");
        !is_buffer
            && ops
                .iter()
                .filter(is_other)
                .any(|op| op.location() == own.location())
    });
    (!is_borrowed).then_some(name)
}

/// Its own name, else that of what it is a cast or a view of, else what it is, else its number.
fn name_of<'c>(mut value: Value<'c>, ops: &[Op<'c>]) -> Option<String> {
    loop {
        let own = own_name(value, ops);
        if let Some(name) = own.as_deref().filter(|name| !is_number(name)) {
            return spell(name);
        }
        let found = match value.defining_op() {
            Some(op) if is_alias(op, value) => {
                value = op.operand(0);
                continue;
            }
            Some(op) if op.is("memref.get_global") => {
                op.symbol("name").and_then(|path| spell(path.last()?))
            }
            Some(op) if op.is("memref.dim") => dimension_name(op, ops),
            Some(_) => None,
            None => argument_position(value).map(|position| format!("arg{position}")),
        };
        return found.or_else(|| spell(&own?));
    }
}

fn is_number(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit())
}

/// Import asks for a size anew, so its name is on another `memref.dim`, if the source has one.
fn dimension_name<'c>(query: Op<'c>, ops: &[Op<'c>]) -> Option<String> {
    let asked = |op: Op<'c>| {
        op.is("memref.dim")
            .then(|| (op.operand(0), op.operand(1).as_constant()))
    };
    let (array, dimension) = asked(query)?;
    let dimension = dimension?;
    let same = ops.iter().filter(|&&op| asked(op) == asked(query));
    let mut names = same.filter_map(|op| own_name(op.result(0), ops));
    match names.find(|name| !is_number(name)) {
        Some(name) => spell(&name),
        // A view may go by its buffer's name, but has sizes of its own.
        None if views::root(array) != array
            && own_name(array, ops).is_none_or(|name| is_number(&name)) =>
        {
            None
        }
        None => Some(format!("dim({}, {dimension})", name_of(array, ops)?)),
    }
}

fn is_alias<'c>(op: Op<'c>, value: Value<'c>) -> bool {
    let is_cast = matches!(op.name(), "arith.index_cast" | "arith.extsi");
    (is_cast || views::is_view(op) || views::is_base(op)) && op.result(0) == value
}

fn argument_position(value: Value) -> Option<usize> {
    let block = value.block()?;
    (block.parent()).filter(|owner| owner.is("func.func") && owner.entry(0) == Some(block))?;
    block.arguments().iter().position(|&each| each == value)
}

/// Replaces our identifiers in text of our own. The user's text in it must be in quotes, or among `kept`.
///
/// A name that is made from one, such as `A0_old`, becomes `C.old`, which no source name can be.
pub(crate) fn rename(text: &str, names: &Names, kept: &[String]) -> String {
    let (mut renamed, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        let matches = kept
            .iter()
            .filter(|kept| !kept.is_empty() && rest.starts_with(*kept));
        let (length, is_word) = match matches.map(String::len).max() {
            Some(length) => (length, false),
            None if first == '"' => (quoted_length(rest), false),
            None if is_in_word(first) => (
                rest.find(|next| !is_in_word(next)).unwrap_or(rest.len()),
                true,
            ),
            None => (first.len_utf8(), false),
        };
        let piece;
        (piece, rest) = rest.split_at(length);
        if is_word && piece.split('_').any(|part| names.contains_key(part)) {
            let parts = piece
                .split('_')
                .map(|part| names.get(part).map_or(part, String::as_str));
            renamed += &Vec::from_iter(parts).join(".");
        } else {
            renamed += piece;
        }
    }
    renamed
}

fn quoted_length(text: &str) -> usize {
    let mut is_escaped = true;
    let end = text.find(|character| {
        let is_end = character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_end
    });
    end.map_or(text.len(), |end| end + 1)
}

/// What our identifiers in `text` stand for, if it has any.
pub(crate) fn legend(text: &str, names: &Names) -> Option<String> {
    let mut seen = HashSet::new();
    let parts = text.split(|character: char| !character.is_alphanumeric());
    let known = parts.filter_map(|part| names.get_key_value(part));
    let entries = known.filter(|&(ours, _)| seen.insert(ours));
    let entries = Vec::from_iter(entries.map(|(ours, name)| format!("{ours} is {name}")));
    (!entries.is_empty()).then(|| entries.join(", "))
}

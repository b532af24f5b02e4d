//! What may be given to isl's readers. They say nothing of where text is wrong, recurse without
//! limit, and the one for schedule trees takes any token for a string.

use super::{Map, Members, Set, UnionMap, UnionSet};

/// Real trees and sets nest a few dozen deep.
const MAX_NESTING: usize = 256;

/// What is wrong, and at which byte.
pub(crate) type Flaw = (usize, String);

/// Fails at the first bracket or indentation that is too deep.
pub(super) fn check_nesting(text: &str) -> Result<(), Flaw> {
    let (mut depth, mut indentation) = (0usize, Some(0));
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        indentation = match byte {
            b'\n' => Some(0),
            b' ' | b'\t' | b'-' => indentation.map(|columns| columns + 1),
            _ => None,
        };
        if depth > MAX_NESTING || indentation > Some(4 * MAX_NESTING) {
            return Err((
                offset,
                format!("this is nested more than {MAX_NESTING} deep"),
            ));
        }
    }
    Ok(())
}

/// What follows a key.
#[derive(Clone, Copy)]
enum Value {
    Tree,
    Flag,
    Flags,
    /// A quoted string, and the test of its contents.
    Text(&'static str, fn(&str) -> bool),
}

fn value_of(key: &str) -> Option<Value> {
    Some(match key {
        "child" | "sequence" | "set" | "leaf" => Value::Tree,
        "permutable" => Value::Flag,
        "coincident" => Value::Flags,
        "domain" | "filter" | "options" => {
            Value::Text("a set of instances", |text| UnionSet::parse(text).is_ok())
        }
        "guard" | "context" => Value::Text("a set", |text| Set::parse(text).is_ok()),
        "schedule" => Value::Text("a list of functions", |text| Members::parse(text).is_ok()),
        "extension" | "expansion" | "contraction" => Value::Text("a relation", |text| {
            UnionMap::parse(text).is_ok() || Map::parse(text).is_ok()
        }),
        "mark" => Value::Text("a name", |_| true),
        _ => return None,
    })
}

/// Fails at the first key that a tree does not have, or whose value is of the wrong kind. If it is
/// `thorough`, it also reads each quoted string.
pub(crate) fn check_tree(text: &str, thorough: bool) -> Result<(), Flaw> {
    check_nesting(text)?;
    let mut rest = text;
    let here = |rest: &str| text.len() - rest.len();
    while let Some(first) = rest.chars().next() {
        if first == '#' {
            rest = rest.trim_start_matches(|next| next != '\n');
        } else if first.is_ascii_whitespace() || "{}[],".contains(first) || rest.starts_with("- ") {
            rest = &rest[1..];
        } else {
            let after = rest.trim_start_matches(|next: char| next.is_ascii_alphabetic());
            let key = &rest[..rest.len() - after.len()];
            let (Some(value), Some(after)) = (
                value_of(key),
                after
                    .trim_start()
                    .strip_prefix(':')
                    .or((key == "leaf").then_some(after)),
            ) else {
                return Err((
                    here(rest),
                    "expected a key of a schedule tree, such as `child:` or `schedule:`".into(),
                ));
            };
            let start = after.trim_start();
            rest = skip(value, start, thorough)
                .map_err(|wanted| (here(start), format!("expected {wanted} after `{key}:`")))?;
        }
    }
    Ok(())
}

/// What comes after the value that `text` starts with, or else what was wanted.
fn skip(value: Value, text: &str, thorough: bool) -> Result<&str, String> {
    match value {
        Value::Tree => Ok(text),
        Value::Flag => text.strip_prefix(['0', '1']).ok_or_else(|| "0 or 1".into()),
        Value::Flags => {
            let list = text.strip_prefix('[').and_then(|list| list.split_once(']'));
            let are_flags = |(flags, _): &(&str, &str)| {
                flags
                    .split(',')
                    .all(|flag| matches!(flag.trim(), "0" | "1"))
            };
            list.filter(are_flags)
                .map(|(_, rest)| rest)
                .ok_or_else(|| "a list such as [ 1, 0 ]".into())
        }
        Value::Text(what, reads) => {
            let quoted = text
                .strip_prefix('"')
                .and_then(|string| string.split_once('"'));
            match quoted.filter(|(string, _)| !string.contains('\n')) {
                Some((string, rest)) if !thorough || reads(string) => Ok(rest),
                Some(_) => Err(format!("{what} in isl's notation")),
                None => Err(format!("{what} in double quotes, on one line,")),
            }
        }
    }
}

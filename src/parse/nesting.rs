//! Limits on nesting. MLIR's parser and most passes recurse, so deeper input is refused first.

use std::collections::HashMap;

use polyacc_dialects::prelude::*;

use super::string_length;
use crate::Position;
use crate::error::{Error, Result};

/// Of brackets of any kind. An alias counts as what it stands for.
const MAX_BRACKETS: usize = 1024;
/// In one affine expression, which is a tree as deep as it is long.
const MAX_OPERATORS: usize = 4096;
const MAX_REGIONS: usize = 256;

/// A bracket that is open.
struct Bracket {
    offset: usize,
    /// Since the bracket or the last comma in it.
    operators: usize,
}

/// Checks `text` against the limits, and returns the innermost bracket that is never closed.
pub(super) fn check_text(text: &[u8], file: &str) -> Result<Option<Position>> {
    let position = |offset| Position::in_text(file, text, offset);
    let mut open: Vec<Bracket> = Vec::new();
    let (mut aliases, mut defining) = (HashMap::<&[u8], usize>::new(), None);
    let mut offset = 0;
    while offset < text.len() {
        let (token, rest) = text[offset..].split_at(token_length(&text[offset..]));
        let innermost = open.last().map(|bracket| text[bracket.offset]);
        let mut depth = open.len();
        match token {
            b"(" | b"[" | b"{" | b"<" => open.push(Bracket {
                offset,
                operators: 0,
            }),
            // In a constraint of an integer set, `>` closes nothing.
            b">" if innermost != Some(b'<') => {}
            b")" | b"]" | b"}" | b">" => drop(open.pop()),
            b"\n" if open.is_empty() => defining = None,
            [b'#' | b'!', ..] if open.is_empty() && rest.trim_ascii_start().starts_with(b"=") => {
                defining = Some(token);
            }
            [b'#' | b'!', ..] => depth += aliases.get(token).unwrap_or(&0),
            b"," => open
                .last_mut()
                .into_iter()
                .for_each(|bracket| bracket.operators = 0),
            b"+" | b"-" | b"*" | b"floordiv" | b"ceildiv" | b"mod" => {
                // Braces hold operations, and no comma parts those.
                if let Some(bracket) = open.last_mut().filter(|_| innermost != Some(b'{')) {
                    bracket.operators += 1;
                    if bracket.operators > MAX_OPERATORS {
                        let message = format!(
                            "this expression has more than the limit of {MAX_OPERATORS} operators"
                        );
                        return Err(Error::at(position(offset), message));
                    }
                }
            }
            _ => {}
        }
        if depth > MAX_BRACKETS {
            let message = format!("brackets nest deeper here than the limit of {MAX_BRACKETS}");
            return Err(Error::at(position(offset), message));
        }
        if let Some(alias) = defining {
            let deepest = aliases.entry(alias).or_default();
            *deepest = depth.max(*deepest);
        }
        offset += token.len();
    }
    Ok(open.last().map(|bracket| position(bracket.offset)))
}

/// Only as fine as the limits need: a name, a string, a comment or a mark.
fn token_length(text: &[u8]) -> usize {
    let run =
        |belongs: fn(&u8) -> bool| 1 + text[1..].iter().take_while(|byte| belongs(byte)).count();
    match text {
        [b'"', ..] => string_length(text),
        [b'/', b'/', ..] => run(|byte| !b"\r\n".contains(byte)),
        [b'-', b'>', ..] | [b'<', b'=', ..] => 2,
        [b'#' | b'!', ..] => run(|byte| byte.is_ascii_alphanumeric() || b"_$.-".contains(byte)),
        [first, ..] if first.is_ascii_alphabetic() => run(u8::is_ascii_alphabetic),
        _ => 1,
    }
}

/// Checks a module, which may have come from bytecode, without recursion.
pub(super) fn check_regions(module: Op, file: &str) -> Result<()> {
    let mut pending = vec![(module, 0)];
    while let Some((op, depth)) = pending.pop() {
        if depth > MAX_REGIONS {
            let message = format!("regions nest deeper here than the limit of {MAX_REGIONS}");
            return Err(Error::at(Position::of(op.location(), file), message));
        }
        let inner = op.blocks().into_iter().flat_map(Block::ops);
        pending.extend(inner.map(|op| (op, depth + 1)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unclosed(text: &str) -> Option<usize> {
        check_text(text.as_bytes(), "f")
            .unwrap()
            .map(|position| position.column)
    }

    #[test]
    fn only_brackets_count_as_brackets() {
        assert_eq!(
            unclosed(r#"affine_set<(d) : (d >= 0, d <= 9)> (a) -> b "(\"(" // ["#),
            None
        );
        assert_eq!(unclosed("{ memref<4xf32> ( ["), Some(19));
        assert_eq!(
            unclosed(&format!("dense<[{}0]>", "-1, ".repeat(10_000))),
            None
        );
        assert_eq!(
            unclosed(&format!("{{{}}}", "%c = constant -1\n".repeat(10_000))),
            None
        );
    }
}

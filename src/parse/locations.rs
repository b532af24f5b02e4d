//! Adds to locations what MLIR's parser leaves out: the file, and the names of values.

use std::collections::HashMap;

use polyacc_dialects::ir::file_position;
use polyacc_dialects::prelude::*;

use crate::Position;

/// `text` is what `module` was parsed from, or empty for bytecode.
pub(super) fn complete<'c>(context: &'c Context, module: Op<'c>, file: &str, text: &[u8]) {
    // A location that is written out with no file's name is about some earlier text.
    let is_derived = text.windows(4).any(|part| part == b"\"-\":");
    let lines = (1..).zip(text.split(|&byte| byte == b'\n'));
    let lines: HashMap<usize, _> = lines
        .filter(|(_, line)| !is_derived && line.contains(&b'%'))
        .collect();
    let completed = |location: Location<'c>, find: fn(&[u8], usize) -> Option<&str>| {
        if !location.is_file_line_col_range() {
            return location;
        }
        let is_in_text = file_position(location).is_some_and(|found| found.file.is_none());
        let Position { file, line, column } = Position::of(location, file);
        let place = Location::new(context, &file, line, column);
        (lines.get(&line).filter(|_| is_in_text))
            .and_then(|line| find(line, column - 1))
            .map_or(place, |name| Location::name(context, name, place))
    };
    for op in module.walk() {
        op.set_location(match op.results().len() {
            1 => completed(op.location(), result_before),
            _ => completed(op.location(), |_, _| None),
        });
        for argument in op.blocks().into_iter().flat_map(Block::arguments) {
            argument.set_location(completed(argument.location(), name_at));
        }
    }
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$.-".contains(byte)
}

/// The `x` of a `%x` that starts at `offset`, which is where a block's argument is located.
fn name_at(line: &[u8], offset: usize) -> Option<&str> {
    let rest = line.get(offset..)?.strip_prefix(b"%")?;
    str::from_utf8(rest.split(|byte| !is_in_name(byte)).next()?).ok()
}

/// The `x` of a `%x =` that ends at `offset`, which is where its operation is located.
fn result_before(line: &[u8], offset: usize) -> Option<&str> {
    let start = line
        .get(..offset)?
        .trim_ascii_end()
        .strip_suffix(b"=")?
        .trim_ascii_end();
    name_at(start, start.iter().rposition(|byte| !is_in_name(byte))?)
}

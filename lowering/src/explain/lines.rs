//! The lines of a SCoP and of its statements, all in one file, however much was inlined into it.

use polyacc_dialects::ir::{FilePosition, file_position};
use polyacc_dialects::prelude::*;

/// Where a SCoP is, in the innermost function that holds all of its loops.
#[derive(Default)]
pub(super) struct Lines {
    pub file: Option<String>,
    pub first: usize,
    pub last: usize,
}

impl Lines {
    pub fn of(scop: Op) -> Self {
        let original = scop.entry(1).map(Block::ops).unwrap_or_default();
        let ops = Vec::from_iter(original.into_iter().flat_map(Op::walk));
        let holders = ops.iter().filter(|op| op.entry(0).is_some());
        let holders = (holders.chain([&scop]).map(|op| call_stack(op.location())))
            .filter(|stack| !stack.is_empty());
        let holders = Vec::from_iter(holders);
        let Some(own) = holders.last() else {
            return Self::default();
        };
        let is_within = |stack: &[FilePosition], depth: usize| {
            stack.len() > depth && stack[..depth] == own[..depth]
        };
        let depth = (0..own.len())
            .rfind(|&depth| holders.iter().all(|stack| is_within(stack, depth)))
            .unwrap_or_default();
        let file = own[depth].file.clone();
        let lines = (ops.iter().map(|op| call_stack(op.location())))
            .filter(|stack| is_within(stack, depth) && stack[depth].file == file)
            .map(|stack| stack[depth].line);
        let lines = Vec::from_iter(lines);
        Self {
            file,
            first: lines.iter().copied().min().unwrap_or(0),
            last: lines.iter().copied().max().unwrap_or(0),
        }
    }

    /// The line of `op`. If it is in another file, that of the call which led there, or else the first.
    pub fn line(&self, op: Op) -> usize {
        let stack = call_stack(op.location());
        match stack.iter().rfind(|frame| frame.file == self.file) {
            Some(frame) => frame.line,
            None if stack.is_empty() => 0,
            None => self.first,
        }
    }
}

/// The calls that were inlined, from the outermost, and last the place itself.
fn call_stack(location: Location) -> Vec<FilePosition> {
    if location.is_call_site() {
        let parts = [location.call_site_caller(), location.call_site_callee()];
        parts.into_iter().flat_map(call_stack).collect()
    } else if location.is_name() {
        call_stack(location.name_child_location())
    } else if location.is_fused() {
        (0..location.fused_num_locations())
            .map(|part| call_stack(location.fused_location(part)))
            .find(|stack| !stack.is_empty())
            .unwrap_or_default()
    } else {
        Vec::from_iter(file_position(location))
    }
}

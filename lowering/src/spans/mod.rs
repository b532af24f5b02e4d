//! Keeps data on the device across host code, by telling the runtime what that code is about to touch.
//!
//! A function that may run more than one session begins a span. It, and all that it calls, announces
//! each access. The runtime looks arrays up by address, so swaps and views need no analysis here.

mod boxes;
mod calls;
mod effects;

use self::boxes::Boxes;
pub(crate) use self::calls::Calls;
use self::effects::{Effect, has_known_layout};
use crate::device_entry::is_host_version;
use crate::loops::is_loop;
use crate::operations::{as_memory_op, is_private};
use crate::{attempts, views};
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

pub(crate) fn insert<'c>(context: &'c Context, module: Op<'c>) {
    let calls = Calls::new(&module.find_all("polyacc.open"));
    // The caller of an attempt may have begun a span.
    let mut pending = [calls.roots(), &attempts::all(module)].concat();
    let mut announcer = Announcer {
        context,
        calls: &calls,
        entered: Vec::new(),
    };
    let mut done = HashSet::new();
    while let Some(function) = pending.pop() {
        if done.insert(function) {
            (function.blocks().into_iter()).for_each(|block| announcer.block(block, false));
            end_stack_buffers(context, function);
            pending.append(&mut announcer.entered);
        }
    }
    for &function in calls.roots() {
        let b = Builder::at_start(context, function.body(), function.location());
        b.op("polyacc.begin_span").build();
        for exit in function.find_all("func.return") {
            Builder::before(context, exit)
                .op("polyacc.end_span")
                .build();
        }
    }
}

struct Announcer<'a, 'c> {
    context: &'c Context,
    calls: &'a Calls<'c>,
    /// The functions that have been left to announce their own accesses.
    entered: Vec<Op<'c>>,
}

impl<'c> Announcer<'_, 'c> {
    fn block(&mut self, block: Block<'c>, is_fallback: bool) {
        let mut ops = block.ops().into_iter();
        while let Some(op) = ops.next() {
            if op.is("polyacc.open") {
                // The runtime takes no announcement in a session, which loads only scalars.
                let session = ops.by_ref().take_while(|op| !op.is("polyacc.close"));
                let mut boxes = Boxes::before(self.context, op);
                (session.flat_map(Op::walk).filter_map(as_memory_op))
                    .for_each(|load| _ = boxes.add_whole(load.element.memref, false));
                boxes.announce(true);
                continue;
            }
            // A call in each iteration would slow the loop, so one before it speaks for them all.
            // The CPU's code for a SCoP will likewise touch all its arrays at once.
            let is_hoisted = is_loop(op) && !self.calls.holds_session(op) || op.is("polyacc.scop");
            match effects::of(op) {
                Effect::Call(callee) if self.calls.announces_for_itself(callee) => {
                    self.entered.push(callee)
                }
                Effect::None if !is_hoisted => (op.blocks().into_iter())
                    .for_each(|inner| self.block(inner, is_fallback || is_host_version(op))),
                _ => self.announce(op, is_fallback),
            }
        }
    }

    /// Before `op`, for all that it and what it holds may touch.
    fn announce(&self, op: Op<'c>, is_fallback: bool) {
        let mut boxes = Boxes::before(self.context, op);
        let known = op
            .walk()
            .into_iter()
            .try_for_each(|inner| match effects::of(inner) {
                Effect::None => Some(()),
                Effect::Element(access) => boxes.add(access),
                Effect::Whole(arrays) => (arrays.into_iter())
                    .try_for_each(|(array, is_written)| boxes.add_whole(array, is_written)),
                Effect::Call(callee) => {
                    let is_written = self.calls.writes_arguments(callee)?;
                    let mut arrays = inner.operands().into_iter().filter(effects::is_memref);
                    arrays.try_for_each(|array| boxes.add_whole(array, is_written))
                }
                Effect::Unknown => None,
            });
        match known {
            Some(()) => boxes.announce(is_fallback),
            None => suspend_around(self.context, op),
        }
    }
}

/// A terminator has nothing after it, and runs no code.
fn suspend_around<'c>(context: &'c Context, op: Op<'c>) {
    let before = Builder::before(context, op);
    let state = before.op("polyacc.suspend").value(before.int_type(64));
    let after = op.next().map_or(before, |_| Builder::after(context, op));
    after.op("polyacc.resume").operands(&[state]).build();
}

/// What kernels have left for a buffer on the stack must not come home once that is gone.
fn end_stack_buffers<'c>(context: &'c Context, function: Op<'c>) {
    let mut may_outlive_its_block = false;
    for alloca in function.find_all("memref.alloca") {
        let (buffer, block) = (
            alloca.result(0),
            alloca.block().expect("it is in a function"),
        );
        if is_private(buffer) || !has_known_layout(buffer) {
            continue;
        }
        let hands_it_on = |user: Op<'c>| {
            user.ancestor_in(block).is_none()
                || user.next().is_none()
                || user.results().iter().any(effects::is_memref)
                || user
                    .blocks()
                    .iter()
                    .any(|own| own.arguments().iter().any(effects::is_memref))
                || as_memory_op(user)
                    .and_then(|it| it.stored)
                    .is_some_and(|it| effects::is_memref(&it))
        };
        let ends = if block == function.body() {
            function.find_all("func.return")
        } else if views::final_users(buffer).into_iter().any(hands_it_on) {
            may_outlive_its_block = true;
            Vec::new()
        } else {
            Vec::from_iter(block.terminator())
        };
        for end in ends {
            boxes::discard(Builder::before(context, end), buffer);
        }
    }
    let is_end = |op: &Op| matches!(op.name(), "func.return" | "memref.alloca_scope.return");
    let ends = function.walk().into_iter().filter(is_end);
    (ends.filter(|_| may_outlive_its_block)).for_each(|end| suspend_around(context, end));
}

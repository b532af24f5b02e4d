//! The call graph: which functions run sessions, and what the others may touch.

use super::effects::{self, Effect};
use crate::loops::is_loop;
use crate::mirrors::is_constant;
use polyacc_dialects::prelude::*;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

pub(crate) struct Calls<'c> {
    /// The functions that each function calls, and where.
    callees: HashMap<Op<'c>, Vec<(Op<'c>, Op<'c>)>>,
    /// The operations that may run a session, functions included.
    holders: HashSet<Op<'c>>,
    /// The functions that may run more than one, in the order of the file.
    roots: Vec<Op<'c>>,
    summaries: RefCell<HashMap<Op<'c>, Option<bool>>>,
}

fn function_of(op: Op<'_>) -> Option<Op<'_>> {
    op.ancestors().find(|outer| outer.is("func.func"))
}

impl<'c> Calls<'c> {
    /// `sessions` has an operation for each place where one runs.
    pub fn new(sessions: &[Op<'c>]) -> Self {
        let module = sessions.first().and_then(|op| op.ancestors().last());
        let functions = module.map_or(Vec::new(), |module| module.find_all("func.func"));
        let calls_of = |function: Op<'c>| {
            let calls = function.find_all("func.call").into_iter();
            Vec::from_iter(calls.filter_map(|call| match effects::of(call) {
                Effect::Call(callee) => Some((callee, call)),
                _ => None,
            }))
        };
        let callees = HashMap::from_iter(functions.iter().map(|&own| (own, calls_of(own))));
        let (mut holders, mut sites) = (HashSet::new(), sessions.to_vec());
        let mut pending = sessions.to_vec();
        while let Some(site) = pending.pop() {
            for holder in std::iter::once(site).chain(site.ancestors()) {
                if holders.insert(holder) && holder.is("func.func") {
                    let calls = callees.values().flatten().filter(|(own, _)| *own == holder);
                    let calls = Vec::from_iter(calls.map(|&(_, call)| call));
                    sites.extend(&calls);
                    pending.extend(calls);
                }
            }
        }
        // A lone call of such a function needs no span around the one that it has.
        let is_root = |&function: &Op<'c>| {
            let own = Vec::from_iter(
                sites
                    .iter()
                    .filter(|&&site| function_of(site) == Some(function)),
            );
            match own[..] {
                [] => false,
                [site] => site
                    .ancestors()
                    .any(|op| is_loop(op) || op.regions().iter().any(|own| own.len() > 1)),
                _ => true,
            }
        };
        Self {
            roots: functions.into_iter().filter(is_root).collect(),
            callees,
            holders,
            summaries: RefCell::default(),
        }
    }

    pub fn roots(&self) -> &[Op<'c>] {
        &self.roots
    }

    /// `functions`, and all that they call.
    fn reached(&self, functions: impl IntoIterator<Item = Op<'c>>) -> HashSet<Op<'c>> {
        let (mut reached, mut pending) = (HashSet::new(), Vec::from_iter(functions));
        while let Some(function) = pending.pop() {
            if reached.insert(function) {
                pending.extend(self.called_by(function));
            }
        }
        reached
    }

    fn called_by(&self, function: Op<'c>) -> impl Iterator<Item = Op<'c>> {
        self.callees
            .get(&function)
            .into_iter()
            .flatten()
            .map(|&(callee, _)| callee)
    }

    /// The functions that may run within a span.
    pub fn in_spans(&self) -> HashSet<Op<'c>> {
        self.reached(self.roots.iter().copied())
    }

    pub(super) fn holds_session(&self, op: Op<'c>) -> bool {
        self.holders.contains(&op)
    }

    /// Whether the accesses of `function` are announced where they are. Where it only runs host code
    /// again and again, by recursion or by branches, its caller speaks for it.
    pub(super) fn announces_for_itself(&self, function: Op<'c>) -> bool {
        self.holds_session(function)
            || function.blocks().len() == 1
                && !self.reached(self.called_by(function)).contains(&function)
    }

    /// Whether a function that runs no session may write its arguments. `None` if it may touch other arrays.
    pub(super) fn writes_arguments(&self, function: Op<'c>) -> Option<bool> {
        let writes = |op: Op<'c>| match (op.name(), effects::of(op)) {
            ("memref.get_global", _) => is_constant(op.result(0)).then_some(false),
            ("memref.reinterpret_cast" | "builtin.unrealized_conversion_cast", _)
            | (_, Effect::Unknown) => None,
            _ if op.is("memref.load") | op.is("affine.load")
                && effects::is_memref(&op.result(0)) =>
            {
                None
            }
            (_, Effect::Element(access)) => Some(access.stored.is_some()),
            (_, Effect::Whole(arrays)) => Some(arrays.iter().any(|&(_, is_written)| is_written)),
            _ => Some(false),
        };
        *self
            .summaries
            .borrow_mut()
            .entry(function)
            .or_insert_with(|| {
                let reached = self.reached([function]).into_iter();
                let mut ops = reached.flat_map(|own| own.walk().into_iter().skip(1));
                ops.try_fold(false, |any, op| Some(any | writes(op)?))
            })
    }
}

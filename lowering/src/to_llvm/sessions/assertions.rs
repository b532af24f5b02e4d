//! Under the option `unwind`, a failed assertion stops the call: each function on the stack returns.

use super::Lowering;
use crate::emit::checks::TEXTS;
use crate::functions;
use crate::scop::place;
use crate::symbols::source_name;
use crate::to_llvm::data::{Field, address_of};
use crate::to_llvm::entries::LEAVE;
use melior::ir::attribute::StringAttribute;
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

fn function_of(op: Op<'_>) -> Option<Op<'_>> {
    op.ancestors().find(|outer| outer.is("func.func"))
}

/// Whether a return can stand at `op` once its function is lowered. In a parallel region it cannot.
fn can_return(op: Op) -> bool {
    let mut around = op.ancestors().take_while(|outer| !outer.is("func.func"));
    let returns = |function: Op| {
        let mut ends = function.blocks().into_iter().filter_map(Block::terminator);
        ends.any(|end| end.is("func.return"))
    };
    around.all(|outer| matches!(outer.dialect(), "scf" | "affine" | "linalg"))
        && function_of(op).is_some_and(returns)
}

/// The calls and the ends of sessions after which the call may have stopped.
fn stops<'c>(module: Op<'c>, assertions: &[Op<'c>]) -> Vec<Op<'c>> {
    // Any other session leaves its assertions to the host version, or ends its `NAME_device` itself.
    let mut stops = module.find_all("polyacc.close");
    stops.retain(|close| {
        let (session, has_texts) = (close.operand(0), |user: &Op| user.has_attr(TEXTS));
        session
            .defining_op()
            .is_some_and(|op| op.has_attr("managed"))
            && session.users().iter().any(has_texts)
    });
    let mut calls = module.walk();
    calls.retain(|op| op.is("func.call") || op.is("func.call_indirect"));
    let mut calls = Vec::from_iter(
        calls
            .iter()
            .map(|&op| (op, functions::resolve(op, "callee"))),
    );
    let (mut pending, mut stopping) = ([assertions, &stops].concat(), HashSet::new());
    while let Some(op) = pending.pop() {
        if let Some(function) = function_of(op).filter(|&function| stopping.insert(function)) {
            let own = calls.extract_if(.., |(_, callee)| callee.is_none_or(|it| it == function));
            let own = Vec::from_iter(own.map(|(call, _)| call));
            stops.extend(&own);
            pending.extend(own);
        }
    }
    stops
}

impl<'c> Lowering<'c> {
    pub(super) fn stop_at_assertions(&mut self, module: Op<'c>) {
        let mut assertions = module.find_all("cf.assert");
        assertions.retain(|&op| can_return(op));
        for op in stops(module, &assertions) {
            let b = Builder::after(self.context, op);
            let has_stopped = self.call_named(b, "polyacc_has_stopped", &[], &[b.int_type(32)]);
            let has_stopped = b.int_cast(has_stopped.result(0), b.int_type(1));
            if can_return(op) {
                b.if_then(has_stopped, |b| self.call_named(b, LEAVE, &[], &[]));
            } else {
                let goes_on = b.xori(has_stopped, b.const_bool(true));
                let abort = b.op("cf.assert").operands(&[goes_on]);
                abort.string("msg", "an assertion fails in a call").build();
            }
        }
        for &op in &assertions {
            let b = Builder::before(self.context, op);
            let message = format!(
                "{} at {}: {}",
                op.ancestors().find_map(source_name).unwrap_or_default(),
                place(op.location()),
                op.string("msg").unwrap_or_default()
            );
            b.if_then(b.xori(op.operand(0), b.const_bool(true)), |b| {
                let message = address_of(b, &self.globals.string(&message));
                self.call_named(b, "polyacc_stop", &[message], &[]);
                self.call_named(b, LEAVE, &[], &[]);
            });
            op.erase();
        }
    }

    /// Tells the runtime what the values of a `polyacc.flag` mean, if that says so.
    pub(super) fn name_assertions(&mut self, flag: Op<'c>) {
        let Some(texts) = flag.array_attr(TEXTS) else {
            return;
        };
        let fields = Vec::from_iter(texts.into_iter().map(|text| {
            let text = StringAttribute::try_from(text).map_or("", |text| text.value());
            Field::Address(self.globals.string(text))
        }));
        let b = Builder::before(self.context, flag);
        let list = address_of(b, &self.globals.record("polyacc.assertions", &fields, true));
        let arguments = [flag.operand(0), b.const_i64(fields.len() as i64), list];
        self.call_named(b, "polyacc_assertions", &arguments, &[]);
    }
}

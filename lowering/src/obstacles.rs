//! Lowers a module as a whole, and names or drops the functions that stand in the way.

use crate::symbols::{needs, source_name};
use melior::diagnostic::{Diagnostic, DiagnosticSeverity};
use melior::ir::{BlockLike, Module, OperationRef};
use polyacc_dialects::prelude::*;
use std::cell::RefCell;

/// A lowering of a module. It may leave the module in any state if it fails.
pub(crate) type Step = for<'c> fn(Op<'c>) -> Result<(), Stuck<'c>>;

/// How a [`Step`] failed.
pub(crate) enum Stuck<'c> {
    /// A pass reported an error.
    Reported,
    /// This operation cannot be lowered, for this reason.
    At(Op<'c>, String),
}

impl From<Failed> for Stuck<'_> {
    fn from(_: Failed) -> Self {
        Self::Reported
    }
}

/// Applies `step`. With `only`, whatever it fails on is dropped unless `only` needs it.
pub(crate) fn lower<'c>(
    context: &'c Context,
    module: Op<'c>,
    only: Option<&str>,
    step: Step,
) -> Result<(), Failed> {
    let lower_all = || lower_copy(context, module, &module.body().ops(), step);
    let lowered = match lower_all() {
        Ok(lowered) => lowered,
        Err(_) => {
            drop_obstacles(context, module, only, step)?;
            lower_all().map_err(|obstacle| obstacle.report(context, module, "the module"))?
        }
    };
    module.body().ops().into_iter().rev().for_each(Op::erase);
    for op in Op::from(&lowered).body().ops() {
        op.move_to_end(module.body());
    }
    Ok(())
}

/// Why something cannot be lowered.
struct Obstacle<'c> {
    location: Location<'c>,
    reason: String,
}

impl<'c> Obstacle<'c> {
    fn report(&self, context: &'c Context, module: Op<'c>, what: &str) -> Failed {
        self.at_location(context, module, |op| {
            op.error(format_args!("cannot compile {what}: {}", self.reason))
        })
    }

    /// Diagnostics need an operation, and the one at fault went with the failed copy.
    fn at_location<T>(
        &self,
        context: &'c Context,
        module: Op<'c>,
        emit: impl FnOnce(Op) -> T,
    ) -> T {
        let marker = Builder::at_end(context, module.body(), self.location)
            .op("builtin.unrealized_conversion_cast")
            .build();
        let outcome = emit(marker);
        marker.erase();
        outcome
    }
}

/// Lowers copies of `ops`, so that a failure leaves them as they were, and says nothing.
fn lower_copy<'c>(
    context: &'c Context,
    module: Op<'c>,
    ops: &[Op<'c>],
    step: Step,
) -> Result<Module<'c>, Obstacle<'c>> {
    let copy = Module::new(module.location());
    for (name, value) in module.discardable_attrs() {
        Op::from(&copy).set_attr(name, value);
    }
    for &op in ops {
        copy.body()
            .append_operation((*OperationRef::from(op)).clone());
    }
    let first_error = RefCell::new(None);
    let handler = context.attach_diagnostic_handler(|diagnostic: Diagnostic| {
        let is_error = matches!(diagnostic.severity(), DiagnosticSeverity::Error);
        if is_error {
            first_error
                .borrow_mut()
                .get_or_insert((diagnostic.location().to_string(), diagnostic.to_string()));
        }
        is_error
    });
    let outcome = step(Op::from(&copy)).map_err(|stuck| match stuck {
        Stuck::At(op, reason) => (op.location().to_string(), reason),
        Stuck::Reported => first_error
            .take()
            .unwrap_or((String::new(), "an upstream pass failed".into())),
    });
    context.detach_diagnostic_handler(handler);

    let Err((location, reason)) = outcome else {
        return Ok(copy);
    };
    // What is read from the copy is tied to it, so the location is looked up in the source.
    let source = ops
        .iter()
        .flat_map(|op| op.walk())
        .find(|op| op.location().to_string() == location);
    let location = source.or(ops.first().copied()).unwrap_or(module).location();
    Err(Obstacle { location, reason })
}

/// Tries each top-level operation with all that it needs, and drops or reports those that fail.
fn drop_obstacles<'c>(
    context: &'c Context,
    module: Op<'c>,
    only: Option<&str>,
    step: Step,
) -> Result<(), Failed> {
    let ops = module.body().ops();
    let needs = needs(&ops);
    let obstacles = Vec::from_iter(needs.iter().map(|needed| {
        lower_copy(
            context,
            module,
            &Vec::from_iter(needed.iter().map(|&position| ops[position])),
            step,
        )
        .err()
    }));
    let wanted = only.and_then(|name| ops.iter().position(|op| source_name(*op) == Some(name)));

    let mut outcome = Ok(());
    for (position, obstacle) in obstacles.iter().enumerate() {
        let Some(obstacle) = obstacle else { continue };
        let op = ops[position];
        let name = format!("`{}`", source_name(op).unwrap_or(op.name()));
        let fails_apart =
            |&other: &usize| obstacles[other].is_some() && !needs[other].contains(&position);
        let culprit = needs[position].iter().copied().find(fails_apart);
        if wanted.is_none_or(|wanted| needs[wanted].contains(&position)) {
            if culprit.is_none() {
                outcome = Err(obstacle.report(context, module, &name));
            }
        } else if let Some(culprit) = culprit.and_then(|culprit| source_name(ops[culprit])) {
            op.warning(format_args!(
                "dropping {name}: it needs `{culprit}`, which cannot be compiled"
            ));
        } else {
            obstacle.at_location(context, module, |at| {
                at.warning(format_args!("dropping {name}: {}", obstacle.reason))
            });
        }
    }
    outcome?;
    ops.iter()
        .zip(&obstacles)
        .filter(|(_, obstacle)| obstacle.is_some())
        .for_each(|(op, _)| op.erase());
    Ok(())
}

//! Upstream's lowering of host code, and what to do about the functions that it cannot lower.

use super::symbols::needs;
use melior::diagnostic::{Diagnostic, DiagnosticSeverity};
use melior::ir::{BlockLike, Module, OperationRef};
use polyacc_dialects::prelude::*;
use std::cell::RefCell;

const CAST: &str = "builtin.unrealized_conversion_cast";

/// Upstream's passes that take host code to the LLVM dialect, with no `builtin.module(..)` around
/// them. No polyacc pass is among them, so they also give the reference for a program's meaning.
pub fn stock_pipeline() -> String {
    [
        "convert-linalg-to-loops",
        "convert-bufferization-to-memref",
        "func.func(lower-vector-mask,lower-vector-multi-reduction)",
        // Unrolled transfers need no buffer, which in a loop would grow the stack.
        "convert-vector-to-scf{full-unroll}",
        "expand-realloc",
        "memref-expand",
        "expand-strided-metadata",
        "affine-expand-index-ops",
        "lower-affine",
        "convert-complex-to-standard",
        "math-expand-ops{ops=clampf}",
        "convert-math-to-funcs",
        "convert-scf-to-cf",
        "convert-vector-to-llvm",
        "convert-math-to-llvm{approximate-log1p=false}",
        "convert-math-to-libm",
        "convert-to-llvm",
        "reconcile-unrealized-casts",
    ]
    .join(",")
}

/// The first operation inside `root` that is in none of `dialects`. A cast is only a symptom, so
/// it is blamed last.
pub(crate) fn first_unlowered<'c>(root: Op<'c>, dialects: &[&str]) -> Option<Op<'c>> {
    let inside = root.walk().into_iter().skip(1);
    inside
        .filter(|op| !dialects.contains(&op.dialect()))
        .min_by_key(|op| op.is(CAST))
}

/// Lowers the module. With `only`, whatever cannot be lowered is dropped unless `only` needs it.
pub(super) fn lower<'c>(
    context: &'c Context,
    module: Op<'c>,
    only: Option<&str>,
) -> Result<(), Failed> {
    let lower_all = || lower_copy(context, module, &module.body().ops());
    let lowered = match lower_all() {
        Ok(lowered) => lowered,
        Err(_) => {
            drop_obstacles(context, module, only)?;
            lower_all().map_err(|obstacle| obstacle.report(context, module, "the module"))?
        }
    };
    module.body().ops().into_iter().for_each(Op::erase);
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
            .op(CAST)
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
    let outcome = Op::from(&copy).run_pipeline(&stock_pipeline());
    context.detach_diagnostic_handler(handler);

    let (location, reason) = match (outcome, first_unlowered(Op::from(&copy), &["llvm"])) {
        (Ok(()), None) => return Ok(copy),
        (Ok(()), Some(op)) => (op.location().to_string(), describe(op)),
        (Err(Failed), _) => first_error
            .take()
            .unwrap_or((String::new(), "an upstream pass failed".into())),
    };
    // What is read from the copy is tied to it, so the location is looked up in the source.
    let source = ops
        .iter()
        .flat_map(|op| op.walk())
        .find(|op| op.location().to_string() == location);
    let location = source.or(ops.first().copied()).unwrap_or(module).location();
    Err(Obstacle { location, reason })
}

fn describe(op: Op) -> String {
    match op.name() {
        CAST | "func.func" => "it uses a type that has no lowering to LLVM".into(),
        name => format!("`{name}` has no lowering to LLVM"),
    }
}

/// Tries each top-level operation with all that it needs, and drops or reports those that fail.
fn drop_obstacles<'c>(
    context: &'c Context,
    module: Op<'c>,
    only: Option<&str>,
) -> Result<(), Failed> {
    let ops = module.body().ops();
    let needs = needs(&ops);
    let obstacles = Vec::from_iter(needs.iter().map(|needed| {
        lower_copy(
            context,
            module,
            &Vec::from_iter(needed.iter().map(|&position| ops[position])),
        )
        .err()
    }));
    let wanted = only.and_then(|name| {
        ops.iter()
            .position(|op| op.string("sym_name") == Some(name))
    });

    let mut outcome = Ok(());
    for (position, obstacle) in obstacles.iter().enumerate() {
        let Some(obstacle) = obstacle else { continue };
        let op = ops[position];
        let name = format!("`{}`", op.string("sym_name").unwrap_or(op.name()));
        let fails_apart =
            |&other: &usize| obstacles[other].is_some() && !needs[other].contains(&position);
        let culprit = needs[position].iter().copied().find(fails_apart);
        if wanted.is_none_or(|wanted| needs[wanted].contains(&position)) {
            if culprit.is_none() {
                outcome = Err(obstacle.report(context, module, &name));
            }
        } else if let Some(culprit) = culprit.and_then(|culprit| ops[culprit].string("sym_name")) {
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

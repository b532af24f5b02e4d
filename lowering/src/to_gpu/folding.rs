//! Writes the bodies of consumers that compute the values of folded producers.

use super::device::{REWRITTEN_BY, copy_of, retire};
use crate::emit::integers::Scope;
use crate::options::Options;
use crate::scop::{Model, accessed_type, accesses};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::{Cond, Var};
use polyacc_polyhedral::gpu::{Card, fold_producers};
use polyacc_polyhedral::isl::{self, Budget};
use polyacc_polyhedral::{Folded, Origin, Part};
use std::collections::HashMap;

/// What is folded in each SCoP so far, by its text.
pub(super) type Foldings = HashMap<String, Folded>;

/// A copy of `model` without the producers that are worth folding, if it has any.
pub(super) fn folded<'c>(
    context: &'c Context,
    model: &Model<'c>,
    (card, known): (Card, &mut Foldings),
    options: &Options,
) -> Result<Option<Op<'c>>, Failed> {
    let text = model
        .scop
        .to_text()
        .map_err(|error| model.op.error(error))?;
    let folded = known.entry(format!("{text:?}")).or_insert_with(|| {
        fold_producers(
            &model.scop,
            card,
            &options.config(),
            Budget(options.isl_budget),
        )
    });
    if folded.producers.is_empty() {
        return Ok(None);
    }
    let copy = copy_of(context, model);
    let (statements, fail) = (copy.find_all("polyacc.stmt"), |error| model.op.error(error));
    for (id, parts) in &folded.consumers {
        inline(context, model, statements[id.0], parts).map_err(fail)?;
        statements[id.0].set_attr(
            REWRITTEN_BY,
            Builder::before(context, copy).string_attr("folding"),
        );
    }
    for &id in &folded.producers {
        retire(
            Builder::before(context, copy),
            copy,
            model,
            id,
            "folded into its readers",
        )
        .map_err(fail)?;
    }
    Ok(Some(copy))
}

/// Computes the producers among `parts` at the start of `consumer`, and uses their values for its reads.
fn inline<'c>(
    context: &'c Context,
    source: &Model<'c>,
    consumer: Op<'c>,
    parts: &[Part],
) -> isl::Result<()> {
    let own_accesses = accesses(consumer);
    let builder = Builder::at_start(context, consumer.body(), consumer.location());
    let mut scope = Scope::wrapping(builder);
    let (mut written, mut reads) = (Vec::<Value>::new(), HashMap::new());
    let (own, producers) = parts.split_last().expect("a consumer is a part");
    for part in producers {
        let statement = source.statements[part.statement.0];
        let uses_counters = statement.body().arguments().iter().any(|own| own.is_used());
        let iterators = if uses_counters {
            part.iterators()?
        } else {
            Vec::new()
        };
        let condition = part
            .otherwise
            .map(|_| part.condition(&source.scop.statements[own.statement.0]));
        let condition = condition.transpose()?;
        let counters = (0..).map(Var::Time).zip(consumer.body().arguments());
        let parameters = (0..).map(Var::Param).zip(source.parameters.iter().copied());
        for (var, value) in counters.chain(parameters) {
            let mut expressions = iterators
                .iter()
                .chain(condition.iter().flat_map(Cond::operands));
            if expressions.any(|own| own.mentions(var)) {
                scope.bind(var, builder.int_cast(value, scope.ty));
            }
        }
        let iterators = scope.values(&iterators);
        let mut value = compute(
            builder,
            statement,
            &iterators,
            &part.origins,
            &written,
            &mut reads,
        )?;
        if let Some((fill, condition)) = part.otherwise.zip(condition) {
            let constant = compute(
                builder,
                source.statements[fill.0],
                &[],
                &[],
                &[],
                &mut reads,
            )?;
            value = builder.select(scope.condition(&condition), value, constant);
        }
        written.push(value);
    }
    for (access, origin) in own_accesses.into_iter().zip(&own.origins) {
        if let Origin::Part(producer) = origin {
            access.replace_with(&[written[*producer]]);
        }
    }
    Ok(())
}

/// What `statement` would write. `written` has the values of earlier parts, and `reads` those that are at hand.
fn compute<'c>(
    builder: Builder<'c>,
    statement: Op<'c>,
    iterators: &[Value<'c>],
    origins: &[Origin],
    written: &[Value<'c>],
    reads: &mut HashMap<String, Value<'c>>,
) -> isl::Result<Value<'c>> {
    let (all, mut values) = (accesses(statement), ValueMap::default());
    for (argument, &iterator) in statement.body().arguments().into_iter().zip(iterators) {
        values.insert(argument, builder.int_cast(iterator, argument.ty()));
    }
    for (&access, origin) in all
        .iter()
        .zip(origins)
        .filter(|(own, _)| own.is("polyacc.read"))
    {
        let value = match origin {
            Origin::Part(earlier) => written[*earlier],
            Origin::Memory(function) => {
                let (text, there) = (function.to_text()?, builder.at(access.location()));
                let read = |text: &String| there.read(text, accessed_type(access));
                *reads.entry(text).or_insert_with_key(read)
            }
        };
        values.insert(access.result(0), value);
    }
    for op in statement.body().ops() {
        builder.clone_with(op, &mut values, &mut |_, op, _| all.contains(&op));
    }
    let write = all.iter().find(|own| own.is("polyacc.write"));
    Ok(values.lookup(write.expect("a producer writes").operand(0)))
}

//! The SCoP as the device runs it: a copy in which consumers compute the values of folded producers.
//!
//! Statements and arrays keep their numbers, so a program for the copy is explained in the source's terms.

use crate::emit::integers::Scope;
use crate::options::Options;
use crate::scop::{Model, accessed_type, accesses};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::code::Var;
use polyacc_polyhedral::gpu::{Card, fold_producers};
use polyacc_polyhedral::isl::{self, Budget};
use polyacc_polyhedral::{Origin, Part, reschedule};
use std::collections::HashMap;

/// `None` if nothing is folded. The caller must erase the copy.
pub(super) fn folded<'c>(
    context: &'c Context,
    source: &Model<'c>,
    card: Card,
    options: &Options,
) -> Result<Option<Model<'c>>, Failed> {
    // A user's tree has a place for each statement.
    if source.op.has_attr("user_schedule") {
        return Ok(None);
    }
    let budget = Budget(options.isl_budget);
    let folded = fold_producers(&source.scop, card, &options.config(), budget);
    if folded.producers.is_empty() {
        return Ok(None);
    }
    let builder = Builder::before(context, source.op);
    let copy = builder.clone_shell(source.op, &[]);
    let inside = builder.in_block(copy.append_block(0, &[]));
    copy.append_block(1, &[]);
    for op in source.op.body().ops() {
        inside.duplicate(op);
    }
    let (statements, fail) = (copy.find_all("polyacc.stmt"), |error| source.op.error(error));
    for (id, parts) in &folded.consumers {
        inline(context, source, statements[id.0], parts).map_err(fail)?;
    }
    for id in &folded.producers {
        let (statement, own) = (statements[id.0], &source.scop.statements[id.0]);
        let nothing = own.no_instances().and_then(|set| set.to_text());
        statement.set_attr("domain", builder.string_attr(&nothing.map_err(fail)?));
        statement.body().ops().into_iter().rev().for_each(Op::erase);
    }
    let mut model = Model::read(copy, options.fp)?;
    model.schedule = model.schedule.and_then(|_| reschedule(&model.scop, budget));
    Ok(Some(model))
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
        let (statement, mut values) = (source.statements[part.statement.0], ValueMap::default());
        let arguments = statement.body().arguments();
        if arguments.iter().any(|argument| argument.is_used()) {
            let iterators = part.iterators()?;
            let counters = (0..).map(Var::Time).zip(consumer.body().arguments());
            let parameters = (0..).map(Var::Param).zip(source.parameters.iter().copied());
            for (var, value) in counters.chain(parameters) {
                if iterators.iter().any(|iterator| iterator.mentions(var)) {
                    scope.bind(var, builder.int_cast(value, scope.ty));
                }
            }
            for (argument, iterator) in arguments.into_iter().zip(scope.values(&iterators)) {
                values.insert(argument, builder.int_cast(iterator, argument.ty()));
            }
        }
        let (all, mut stored) = (accesses(statement), None);
        for (&access, origin) in all.iter().zip(&part.origins) {
            let value = match origin {
                _ if access.is("polyacc.write") => {
                    stored = Some(access.operand(0));
                    continue;
                }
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
        written.push(values.lookup(stored.expect("a producer writes")));
    }
    for (access, origin) in own_accesses.into_iter().zip(&own.origins) {
        if let Origin::Part(producer) = origin {
            access.replace_with(&[written[*producer]]);
        }
    }
    Ok(())
}

//! Makes a `polyacc.scop` say what the optimiser made of its model.

use crate::scop::{Model, accesses};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::isl::Result;
use polyacc_polyhedral::{Scop, Statement};

pub(super) fn apply<'c>(
    context: &'c Context,
    model: &Model<'c>,
    scop: &Scop,
    schedule: Option<&str>,
) -> Result<()> {
    let (op, end) = (
        model.op,
        Builder::at_end(context, model.op.body(), model.op.location()),
    );
    let declarations = model
        .statements
        .first()
        .map_or(end, |&first| Builder::before(context, first));
    for assumption in &scop.assumptions[model.scop.assumptions.len()..] {
        declarations.forbid(&assumption.forbidden.to_text()?, &assumption.reason);
    }

    // A new temporary holds what the accesses that now name it used to.
    let mut elements = Vec::from_iter(model.arrays.iter().map(|buffer| Some(buffer.element)));
    elements.resize(scop.arrays.len(), None);
    for (old, new) in model.scop.statements.iter().zip(&scop.statements) {
        for (old, new) in old.accesses.iter().zip(&new.accesses) {
            elements[new.array.0] = elements[old.array.0];
        }
    }
    for (array, element) in scop.arrays.iter().zip(&elements).skip(model.arrays.len()) {
        if let &Some(element) = element {
            let temporary = declarations.temporary(&array.name, array.rank as usize, element);
            temporary.set_attr("cells", end.i64_attr(array.cells.into()));
        }
    }

    for (position, statement) in scop.statements.iter().enumerate() {
        match (model.statements.get(position), &statement.accesses[..]) {
            (Some(&body), _) if statement.never_runs()? => body.erase(),
            (Some(&body), _) => update(end, body, &model.scop.statements[position], statement)?,
            (None, [read, write]) => {
                let body = end.stmt(
                    &statement.name,
                    &statement.domain.to_text()?,
                    statement.depth()? as usize,
                );
                let (inside, element) = (
                    end.in_block(body.body()),
                    elements[write.array.0].expect("an access has given it a type"),
                );
                inside.write(
                    inside.read(&read.function.to_text()?, element),
                    &write.function.to_text()?,
                );
                op.set_attr(
                    "source_order",
                    end.string_attr(&scop.source_order.to_text()?),
                );
            }
            (None, _) => unreachable!("the optimiser only adds copies"),
        }
    }
    match schedule {
        Some(schedule) => op.set_attr("schedule", end.string_attr(schedule)),
        None => op.remove_attr("schedule"),
    }
    Ok(())
}

/// Leaves the text of what has not changed.
fn update<'c>(builder: Builder<'c>, body: Op<'c>, old: &Statement, new: &Statement) -> Result<()> {
    let domain = new.domain.to_text()?;
    if domain != old.domain.to_text()? {
        body.set_attr("domain", builder.string_attr(&domain));
    }
    for ((op, old), access) in accesses(body)
        .into_iter()
        .zip(&old.accesses)
        .zip(&new.accesses)
    {
        if access.array != old.array {
            op.set_attr("relation", builder.string_attr(&access.function.to_text()?));
        }
        if access.indirect != old.indirect {
            let dimensions = Vec::from_iter(access.indirect.iter().copied().map(i64::from));
            op.set_attr("indirect", builder.i64_array_attr(&dimensions));
        }
        if access.reduction.is_none() {
            op.remove_attr("reduction");
        }
    }
    Ok(())
}

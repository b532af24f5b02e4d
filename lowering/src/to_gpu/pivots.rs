//! Writes the statements of [`PivotSnapshots`].

use super::device::{REWRITTEN_BY, copy_of, retire};
use crate::options::Options;
use crate::scop::{Model, accessed_type, accesses};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::Strategy;
use polyacc_polyhedral::isl::{self, Budget};
use polyacc_polyhedral::{PivotSnapshots, StmtId};

/// A copy of `model` in which the first such nest is replaced, if it has one.
pub(super) fn with_snapshots<'c>(
    context: &'c Context,
    model: &Model<'c>,
    options: &Options,
) -> Option<Op<'c>> {
    if [Strategy::Panels, Strategy::Contraction]
        .iter()
        .any(|own| options.disabled.contains(own))
    {
        return None;
    }
    (0..model.statements.len()).map(StmtId).find_map(|id| {
        let found = PivotSnapshots::find(&model.scop, id, Budget(options.isl_budget))?;
        let copy = copy_of(context, model);
        let builder = Builder::at_end(context, copy.body(), model.statements[id.0].location());
        write(builder, copy, model, id, &found)
            .inspect_err(|_| copy.erase())
            .ok()
            .map(|()| copy)
    })
}

fn write<'c>(
    builder: Builder<'c>,
    copy: Op<'c>,
    model: &Model<'c>,
    id: StmtId,
    found: &PivotSnapshots,
) -> isl::Result<()> {
    let source = model.statements[id.0];
    let written = accesses(source)
        .into_iter()
        .find(|own| own.is("polyacc.write"));
    let ty = accessed_type(written.expect("it updates a matrix"));
    for name in &found.arrays {
        builder.temporary(name, 2, ty);
    }
    for own in &found.statements {
        let statement = builder.stmt(&own.name, &own.domain.to_text()?, 3);
        statement.set_attr(REWRITTEN_BY, builder.string_attr("pivot snapshots"));
        let inside = builder.in_block(statement.body());
        let relations = own
            .accesses
            .iter()
            .map(isl::Map::to_text)
            .collect::<isl::Result<Vec<_>>>()?;
        if own.is_copy {
            inside.write(inside.read(&relations[0], ty), &relations[1]);
            continue;
        }
        let mut values = ValueMap::default();
        values.insert_all(&source.body().arguments(), &statement.body().arguments());
        for op in source.body().ops() {
            inside.clone_op(op, &mut values);
        }
        for (access, relation) in accesses(statement).into_iter().zip(&relations) {
            access.set_attr("relation", builder.string_attr(relation));
            if !own.is_update {
                access.remove_attr("reduction");
            }
        }
    }
    copy.set_attr("source_order", builder.string_attr(&found.order.to_text()?));
    retire(
        builder,
        copy,
        model,
        id,
        "done from snapshots of its pivots",
    )
}

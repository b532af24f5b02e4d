//! Builds a `polyacc.scop` in place of its source.

use super::body::{self, Names};
use super::expr::Atom;
use super::source::Source;
use super::tree::{Instances, Space};
use super::{liveness, statements};
use polyacc_dialects::prelude::*;

/// Wraps `ops`, which `source` describes, unless they write nothing.
pub(super) fn scop<'c>(context: &'c Context, ops: &[Op<'c>], source: &Source<'c>) {
    let statements = statements::form(source);
    if statements.list.is_empty() {
        return;
    }
    let space = Space::new(source.params.len());
    let instances = Vec::from_iter(statements.list.iter().enumerate().map(
        |(number, statement)| Instances {
            name: format!("S{number}"),
            segment: &source.segments[statement.segment],
        },
    ));

    let scop =
        Builder::before(context, ops[0]).scop(&space.union([":"]), &space.source_order(&instances));
    let blocks = scop.blocks();
    let (model, original) = (blocks[0], blocks[1]);
    ops.iter().for_each(|op| op.move_to_end(original));
    source.hoisted.iter().for_each(|op| op.move_before(scop));
    source.sunk.iter().rev().for_each(|op| op.move_after(scop));

    let b = Builder::at_end(context, model, scop.location());
    for (number, &value) in source.params.iter().enumerate() {
        b.param(&Atom::Param(number).to_string(), value);
    }
    let names = declare_arrays(b, scop, source, &statements.spilled);
    for (statement, instances) in statements.list.iter().zip(&instances) {
        let b = b.at(source.units[statement.roots[0]].op.location());
        let depth = instances.segment.loops.len();
        let op = b.stmt(&instances.name, &space.union([instances.domain()]), depth);
        body::fill(
            b.in_block(op.body()),
            source,
            statement,
            &names,
            &space,
            instances,
        );
    }
}

fn declare_arrays<'c>(
    b: Builder<'c>,
    scop: Op<'c>,
    source: &Source<'c>,
    spilled: &[Value<'c>],
) -> Names<'c> {
    let at_definition = |value: Value<'c>| value.defining_op().map_or(b, |op| b.at(op.location()));
    let (mut arrays, mut temporaries) = (0.., 0..);
    let mut temporary = |value, rank, element| {
        let name = next_name('T', &mut temporaries);
        at_definition(value).temporary(&name, rank, element);
        name
    };
    let mut names = Names::default();
    for array in &source.arrays {
        names.arrays.push(if array.is_local {
            temporary(array.memref, array.rank, array.element)
        } else {
            let name = next_name('A', &mut arrays);
            let dead_after = liveness::is_dead_after(array.memref, scop);
            at_definition(array.memref).array(&name, array.memref, dead_after);
            name
        });
    }
    for &value in spilled {
        let name = temporary(value, 0, body::stored_type(b, value.ty()));
        names.spilled.insert(value, name);
    }
    names
}

fn next_name(letter: char, numbers: &mut std::ops::RangeFrom<usize>) -> String {
    format!("{letter}{}", numbers.next().unwrap_or_default())
}

//! Builds a `polyacc.scop` in place of its source.

use super::body::{self, Model};
use super::condition::Condition;
use super::expr::Atom;
use super::instances::{Instances, Reference, Space};
use super::params::Evaluator;
use super::scope::Forbidden;
use super::source::{Array, Home, Source, Subscript};
use super::statements::{self, Statement};
use super::{liveness, tiles};
use polyacc_dialects::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The operations of a SCoP, and what they do.
pub(super) struct Found<'a, 'c> {
    pub ops: &'a [Op<'c>],
    pub source: Source<'c>,
    /// Those that are to run again after it.
    pub repeated: Vec<Op<'c>>,
}

enum Leaf<'a, 'c> {
    Statement(&'a Statement<'c>),
    /// Of this array.
    Kill(usize),
}

/// Wraps the operations, unless they write nothing.
pub(super) fn scop<'c>(context: &'c Context, found: Found<'_, 'c>) -> Option<Op<'c>> {
    let Found {
        ops,
        mut source,
        repeated,
    } = found;
    let statements = statements::form(&source);
    if statements.list.is_empty() {
        return None;
    }
    let spilled = statements.spilled.iter();
    let spilled = HashMap::from_iter(spilled.map(|&value| (value, source.add_scalar(value))));
    let source = &source;

    let scop = Builder::before(context, ops[0]).scop("", "");
    let blocks = scop.blocks();
    ops.iter().for_each(|op| op.move_to_end(blocks[1]));
    source.hoisted.iter().for_each(|op| op.move_before(scop));
    source.sunk.iter().rev().for_each(|op| op.move_after(scop));
    liveness::repeat_after(context, &repeated, scop);
    let is_dead_after = |array: usize| {
        let Array { value, home, .. } = &source.arrays[array];
        match home {
            Home::Host => source.is_sole_view(*value) && liveness::is_dead_after(*value, scop),
            Home::Reshaped(_) => false,
            Home::Local => true,
        }
    };

    let (leaves, mut instances) = leaves(source, &statements.list, &spilled);
    let references = instances.iter().flat_map(|each| &each.references);
    let used = BTreeSet::from_iter(references.map(|reference| reference.array));
    let is_fresh =
        |&array: &usize| is_dead_after(array) && is_filled_anew(source, array, &leaves, &instances);
    let fresh = used.iter().copied().filter(is_fresh).collect();
    tiles::merge(source, &fresh, &mut instances);
    let forbidden = Vec::from_iter(
        source
            .forbidden
            .iter()
            .filter(|each| may_happen(source, each)),
    );
    let space = space(source, &instances, &forbidden);

    let above = Builder::before(context, scop);
    let b = Builder::at_end(context, blocks[0], scop.location());
    scop.set_attr("context_set", b.string_attr(&space.union([":"])));
    scop.set_attr(
        "source_order",
        b.string_attr(&space.source_order(&instances)),
    );
    let mut evaluator = Evaluator::new(above, &source.params);
    for (position, &number) in space.params.iter().enumerate() {
        b.param(&Atom::Param(position).to_string(), evaluator.param(number));
    }
    let (mut names, mut counts) = (BTreeMap::new(), [0, 0]);
    for position in used {
        let array = &source.arrays[position];
        let kind = usize::from(matches!(array.home, Home::Local));
        let name = format!("{}{}", ["A", "T"][kind], counts[kind]);
        counts[kind] += 1;
        let b = (array.value.defining_op()).map_or(b, |op| b.at(op.location()));
        match &array.home {
            Home::Local => b.temporary(&name, array.rank, body::stored_type(b, array.element)),
            Home::Host => b.array(&name, array.value, is_dead_after(position)),
            Home::Reshaped(reshape) => {
                let (view, is_usable) = reshape.build(above, &mut evaluator, array.value);
                b.assume(
                    is_usable,
                    "a stride or an offset of a linearised array is out of range",
                );
                b.array(&name, view, false)
            }
        };
        names.insert(position, name);
    }
    for (condition, reason) in &source.assumed {
        b.assume(*condition, reason);
    }
    for each in forbidden {
        let set = space.union([space.piece("", each.depth, &each.constraints)]);
        b.forbid(&set, &each.reason);
    }

    let model = Model {
        source,
        space: &space,
        names: &names,
        spilled: &spilled,
    };
    for (leaf, instances) in leaves.iter().zip(&instances) {
        let domain = space.union([space.domain(instances)]);
        match *leaf {
            Leaf::Kill(array) => {
                let birth = source.arrays[array].value.defining_op().unwrap_or(scop);
                b.at(birth.location())
                    .kill(&instances.name, &domain, &names[&array]);
            }
            Leaf::Statement(statement) => {
                let b = b.at(source.units[statement.roots[0]].op.location());
                let op = b.stmt(&instances.name, &domain, instances.bands.len());
                body::fill(
                    b.in_block(op.body()),
                    model,
                    &mut evaluator,
                    statement,
                    instances,
                );
            }
        }
    }
    Some(scop)
}

/// The statements and kills in source order. Nothing uses a buffer before its birth, so its kill can
/// lead its segment.
fn leaves<'a, 'c>(
    source: &Source<'c>,
    statements: &'a [Statement<'c>],
    spilled: &HashMap<Value<'c>, usize>,
) -> (Vec<Leaf<'a, 'c>>, Vec<Instances>) {
    let whole = |array, writes| Reference {
        array,
        subscripts: Vec::new(),
        writes,
    };
    let (mut leaves, mut kills) = (Vec::new(), 0..);
    let mut statements = statements.iter().enumerate().peekable();
    for (segment, each) in source.segments.iter().enumerate() {
        for (&array, number) in each.births.iter().zip(&mut kills) {
            let kill = Instances::new(
                format!("K{number}"),
                source,
                segment,
                vec![whole(array, true)],
            );
            leaves.push((Leaf::Kill(array), kill));
        }
        while let Some((number, statement)) = statements.next_if(|(_, s)| s.segment == segment) {
            let accesses = statement
                .units
                .iter()
                .flat_map(|&unit| source.accesses_of(unit));
            let mut references = Vec::from_iter(accesses.map(|access| Reference {
                array: access.array,
                subscripts: Vec::from_iter(
                    access.subscripts.iter().map(|e| e.as_affine().cloned()),
                ),
                writes: access.writes,
            }));
            let results = statement
                .roots
                .iter()
                .flat_map(|&root| source.units[root].results());
            let given = results.filter_map(|result| spilled.get(&result));
            references.extend(given.map(|&scalar| whole(scalar, true)));
            references.extend(
                statement
                    .fetched
                    .iter()
                    .map(|value| whole(spilled[value], false)),
            );
            let instances = Instances::new(format!("S{number}"), source, segment, references);
            leaves.push((Leaf::Statement(statement), instances));
        }
    }
    leaves.into_iter().unzip()
}

/// Whether each iteration of the innermost loop around all uses of `array` reads only what it wrote.
fn is_filled_anew(source: &Source, array: usize, leaves: &[Leaf], instances: &[Instances]) -> bool {
    let mut users = leaves
        .iter()
        .zip(instances)
        .filter(|(_, each)| each.touches(array));
    let (Home::Host, Some((Leaf::Statement(statement), first))) =
        (&source.arrays[array].home, users.next())
    else {
        return matches!(source.arrays[array].home, Home::Local);
    };
    let stores = statement.roots.iter().any(|&root| {
        let unit = &source.units[root];
        unit.writes == [array] && unit.outer == unit.op && unit.op.regions().is_empty()
    });
    source.arrays[array].rank == 0
        && stores
        && (first.references.iter()).all(|each| each.array != array || each.writes)
        && users.all(|(_, other)| {
            first.shared_depth(other) == first.bands.len()
                && other.constraints.starts_with(&first.constraints)
        })
}

fn may_happen(source: &Source, forbidden: &Forbidden) -> bool {
    let violation = Condition::All(forbidden.constraints.clone());
    let mut all = source.params.ranges(&violation);
    all.push(violation);
    !Condition::All(all).is_surely_false()
}

fn space(source: &Source, instances: &[Instances], forbidden: &[&Forbidden]) -> Space {
    let domains = instances.iter().flat_map(|each| &each.constraints);
    let conditions = domains.chain(forbidden.iter().flat_map(|each| &each.constraints));
    let subscripts = source.accesses.iter().flat_map(|access| &access.subscripts);
    let expressions = subscripts.filter_map(|subscript| match subscript {
        Subscript::Affine(expr) | Subscript::Data { size: expr, .. } => Some(expr),
        Subscript::Linearised(_) => None,
    });
    let expressions = expressions.chain(instances.iter().flat_map(|each| &each.iterators));
    let variables = expressions.flat_map(|expr| expr.variables());
    Space::new(conditions.flat_map(Condition::variables).chain(variables))
}

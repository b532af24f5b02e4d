//! Builds a `polyacc.scop` in place of its source.

use super::body::{self, Model};
use super::condition::Condition;
use super::expr::Atom;
use super::instances::{self, Instances, Leaf, Reference, Space};
use super::params::Evaluator;
use super::scope::Forbidden;
use super::source::{Array, Home, Source, Subscript};
use super::statements::{self, Statement};
use super::{liveness, rounded, tiles};
use crate::options::FloatMode;
use polyacc_dialects::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

/// The operations of a SCoP, and what they do.
pub(super) struct Found<'a, 'c> {
    pub ops: &'a [Op<'c>],
    pub source: Source<'c>,
    /// Those that are to run again after it.
    pub repeated: Vec<Op<'c>>,
}

/// Wraps the operations, unless they write nothing.
pub(super) fn scop<'c>(
    context: &'c Context,
    found: Found<'_, 'c>,
    fp: FloatMode,
) -> Option<Op<'c>> {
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

    let scop = Builder::before(context, ops[0]).scop("", "");
    let blocks = scop.blocks();
    ops.iter().for_each(|op| op.move_to_end(blocks[1]));
    source.hoisted.iter().for_each(|op| op.move_before(scop));
    source.sunk.iter().rev().for_each(|op| op.move_after(scop));
    liveness::repeat_after(context, &repeated, scop);

    let mut instances = leaves(&source, statements.list, &spilled);
    let references = instances.iter().flat_map(|each| &each.references);
    let used = BTreeSet::from_iter(references.map(|reference| reference.array));
    let is_fresh = |&array: &usize| {
        is_dead_after(&source, array, scop) && is_filled_anew(&source, array, &instances)
    };
    let fresh = used.iter().copied().filter(is_fresh).collect();
    let uncovered = tiles::merge(&source, &fresh, fp, &mut instances);
    rounded::make_parameters(&mut source.params, &mut instances);
    instances::name(&mut instances);
    let source = &source;
    let forbidden = source.forbidden.iter().chain(&uncovered);
    let forbidden = Vec::from_iter(forbidden.filter(|each| may_happen(source, each)));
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
            Home::Host => b.array(&name, array.value, is_dead_after(source, position, scop)),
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
    for instances in &instances {
        let domain = space.union([space.domain(instances)]);
        match &instances.leaf {
            &Leaf::Kill(array) => {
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

fn is_dead_after<'c>(source: &Source<'c>, array: usize, scop: Op<'c>) -> bool {
    let Array { value, home, .. } = &source.arrays[array];
    match home {
        Home::Host => source.is_sole_view(*value) && liveness::is_dead_after(*value, scop),
        Home::Reshaped(_) => false,
        Home::Local => true,
    }
}

/// The statements and kills in source order. Nothing uses a buffer before its birth, so its kill can
/// lead its segment.
fn leaves<'c>(
    source: &Source<'c>,
    statements: Vec<Statement<'c>>,
    spilled: &HashMap<Value<'c>, usize>,
) -> Vec<Instances<'c>> {
    let whole = |array, writes| Reference {
        access: None,
        array,
        subscripts: Vec::new(),
        writes,
    };
    let of_access = |position: usize| {
        let access = &source.accesses[position];
        Reference {
            access: Some(position),
            array: access.array,
            subscripts: Vec::from_iter(access.subscripts.iter().map(|e| e.as_affine().cloned())),
            writes: access.writes,
        }
    };
    let (mut leaves, mut statements) = (Vec::new(), statements.into_iter().peekable());
    for (segment, each) in source.segments.iter().enumerate() {
        for &array in &each.births {
            let references = vec![whole(array, true)];
            leaves.push(Instances::new(
                Leaf::Kill(array),
                source,
                segment,
                references,
            ));
        }
        while let Some(statement) = statements.next_if(|next| next.segment == segment) {
            let mut references = Vec::from_iter(statement.accesses(source).map(of_access));
            let results = (statement.roots.iter()).flat_map(|&root| source.units[root].results());
            let given = results.filter_map(|result| spilled.get(&result));
            references.extend(given.map(|&scalar| whole(scalar, true)));
            references.extend((statement.fetched.iter()).map(|value| whole(spilled[value], false)));
            let leaf = Leaf::Statement(Rc::new(statement));
            leaves.push(Instances::new(leaf, source, segment, references));
        }
    }
    leaves
}

/// Whether each iteration of the innermost loop around all uses of `array` reads only what it wrote.
fn is_filled_anew(source: &Source, array: usize, instances: &[Instances]) -> bool {
    let mut users = instances.iter().filter(|each| each.touches(array));
    let first = users.next().map(|first| (&first.leaf, first));
    let (Home::Host, Some((Leaf::Statement(statement), first))) =
        (&source.arrays[array].home, first)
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
        && users.all(|other| {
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
        Subscript::Data { size, .. } => Some(size),
        Subscript::Affine(_) | Subscript::Linearised(_) => None,
    });
    let own = instances.iter();
    let expressions =
        expressions.chain(own.flat_map(|each| each.subscripts().chain(&each.iterators)));
    let variables = expressions.flat_map(|expr| expr.variables());
    Space::new(conditions.flat_map(Condition::variables).chain(variables))
}

//! Builds the body of a statement.

use super::expr::{Affine, join};
use super::instances::{Instances, Space};
use super::params::{Evaluator, are_equal};
use super::source::{Kind, Source, Subscript};
use super::statements::{Shortcut, Statement};
use crate::affine_to_scf;
use crate::loops::counted_loops;
use crate::operations::{self, as_memory_op, is_branch};
use polyacc_dialects::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};

/// What the statements of a SCoP share.
#[derive(Clone, Copy)]
pub(super) struct Model<'a, 'c> {
    pub source: &'a Source<'c>,
    pub space: &'a Space,
    /// The isl tuple of each array in use.
    pub names: &'a BTreeMap<usize, String>,
    /// The scalar of each value that goes through one.
    pub spilled: &'a HashMap<Value<'c>, usize>,
}

/// The element type of a temporary for values of type `ty`.
pub(super) fn stored_type<'c>(b: Builder<'c>, ty: Type<'c>) -> Type<'c> {
    operations::padded_width(ty).map_or(ty, |width| b.int_type(width))
}

/// Builds `statement` in the block of `b`. What the source hoists must have been moved.
pub(super) fn fill<'c>(
    b: Builder<'c>,
    model: Model<'_, 'c>,
    evaluator: &mut Evaluator<'_, 'c>,
    statement: &Statement<'c>,
    instances: &Instances<'c>,
) {
    let source = model.source;
    let mut body = Body {
        model,
        instances,
        values: ValueMap::default(),
        known: Vec::new(),
        wanted: HashMap::new(),
        chosen: HashSet::new(),
    };
    let own = b.block().arguments();
    let iterators = instances.iterators.iter();
    let iterators = Vec::from_iter(iterators.map(|each| evaluator.affine(b, each, &own)));
    for (variable, value) in &source.segments[statement.segment].variables {
        let value = evaluator.polynomial(b, value, &iterators);
        body.values
            .insert(*variable, b.int_cast(value, variable.ty()));
    }
    for &value in &statement.fetched {
        body.take(b, value, model.spilled[&value]);
    }

    let units = || statement.units.iter().map(|&unit| &source.units[unit]);
    for unit in units() {
        match unit.kind {
            Kind::Chosen(result) => drop(body.chosen.insert(result)),
            kind => drop(body.wanted.insert(unit.op, kind)),
        }
    }
    if let Some(Shortcut { value, by }) = statement.shortcut {
        let skipped = value.defining_op().map(|op| (op, Kind::Forwarded(by)));
        body.wanted.extend(skipped);
    }
    let mut last_branch = None;
    for unit in units() {
        let b = b.at(unit.outer.location());
        match unit.kind {
            Kind::Give(value) => body.give(b, value, unit.writes[0]),
            Kind::Take(result) => body.take(b, result, unit.reads[0]),
            _ if last_branch.replace(unit.outer) == Some(unit.outer) => {}
            _ => body.part(b, unit.outer),
        }
    }
    for result in statement
        .roots
        .iter()
        .flat_map(|&root| source.units[root].results())
    {
        if let Some(&scalar) = model.spilled.get(&result) {
            body.give(b, result, scalar);
        }
    }

    // Relations have replaced the arithmetic of affine subscripts.
    let built: Vec<_> = b.block().ops().into_iter().flat_map(Op::walk).collect();
    for op in built.into_iter().rev() {
        if operations::is_arithmetic(op) && !op.is_used() {
            op.erase();
        }
    }
    widen_captures(evaluator.above(), b.block());
}

/// PTX has no parameter of an odd width, so such an integer from above enters as an `i64`.
fn widen_captures<'c>(above: Builder<'c>, body: Block<'c>) {
    let Some(statement) = body.parent() else {
        return;
    };
    let is_odd = |width: u32| width > 1 && (width < 8 || !width.is_power_of_two());
    for op in statement.walk() {
        let b = Builder::before(above.context(), op);
        let narrowed = op.operands().into_iter().map(|value| {
            let is_passed = !value.is_defined_in(statement) && value.as_constant().is_none();
            match is_passed && operations::width(value.ty()).is_some_and(is_odd) {
                true => b.int_cast(above.int_cast(value, b.int_type(64)), value.ty()),
                false => value,
            }
        });
        op.set_operands(&Vec::from_iter(narrowed));
    }
}

struct Body<'a, 'c> {
    model: Model<'a, 'c>,
    instances: &'a Instances<'c>,
    values: ValueMap<'c>,
    /// The elements whose value the statement has at hand, having read or written them.
    known: Vec<(Place<'c>, Value<'c>)>,
    /// The operations that are units of the statement.
    wanted: HashMap<Op<'c>, Kind<'c>>,
    /// The results of branches on data that it needs.
    chosen: HashSet<Value<'c>>,
}

/// An element of an array.
#[derive(Clone, PartialEq)]
struct Place<'c> {
    array: usize,
    relation: String,
    /// By dimension.
    affine: Vec<Option<Affine>>,
    indirect: Vec<(usize, Value<'c>)>,
}

impl<'c> Body<'_, 'c> {
    /// Builds as much of `op` as the statement has.
    fn part(&mut self, b: Builder<'c>, op: Op<'c>) {
        match self.wanted.get(&op) {
            Some(&Kind::Forwarded(stored)) => {
                self.values.insert(op.result(0), self.values.lookup(stored));
            }
            Some(_) => self.whole(b, op),
            None => {
                let is_needed = |op: Op<'c>| {
                    self.wanted.contains_key(&op)
                        || op.results().iter().any(|r| self.chosen.contains(r))
                };
                if is_branch(op) && op.walk().into_iter().any(is_needed) {
                    let results = op.results().into_iter().enumerate();
                    let results = Vec::from_iter(results.filter(|(_, r)| self.chosen.contains(r)));
                    self.branch(b, op, &results, Self::part);
                }
            }
        }
    }

    fn whole(&mut self, b: Builder<'c>, op: Op<'c>) {
        let operands = self.values.lookup_all(&op.operands());
        if let Some(memory_op) = as_memory_op(op) {
            let place = self.place(b, self.model.source.references[&op]);
            match memory_op.stored {
                Some(_) => self.store(b, place, operands[0]),
                None => self.load(b, place, op.result(0)),
            }
        } else if is_branch(op) {
            let results = Vec::from_iter(op.results().into_iter().enumerate());
            self.branch(b, op, &results, Self::whole);
        } else if let Some(loops) = counted_loops(op).filter(|_| op.results().is_empty()) {
            let inside = affine_to_scf::open_nest(b, &loops, &mut self.values);
            self.repeated_block(inside, op.body());
        } else if op.dialect() == "scf" {
            let copy = b.clone_shell(op, &operands);
            for (region, block) in op.blocks().into_iter().enumerate() {
                let types = Vec::from_iter(block.arguments().into_iter().map(Value::ty));
                let inside = b.in_block(copy.append_block(region, &types));
                self.values
                    .insert_all(&block.arguments(), &inside.block().arguments());
                self.repeated_block(inside, block);
                if let Some(end) = block.terminator() {
                    inside.clone_op(end, &mut self.values);
                }
            }
            self.values.insert_all(&op.results(), &copy.results());
        } else if operations::is_affine_arithmetic(op) {
            let value = affine_to_scf::arithmetic(b, op, &operands);
            self.values.insert(op.result(0), value);
        } else if operations::is_arithmetic(op) || self.model.source.assertions.contains(&op) {
            b.clone_op(op, &mut self.values);
        }
        // What is left has been set aside: it is assumed, or makes or frees a buffer or a view.
    }

    /// Builds all of a block but its terminator.
    fn operations(&mut self, b: Builder<'c>, block: Block<'c>, build: Build<'c, Self>) {
        for op in block.ops() {
            if block.terminator() != Some(op) {
                build(self, b.at(op.location()), op);
            }
        }
    }

    fn repeated_block(&mut self, b: Builder<'c>, block: Block<'c>) {
        self.known.clear();
        self.operations(b, block, Self::whole);
        self.known.clear();
    }

    /// An `scf.if` with these of the results of `op`.
    fn branch(
        &mut self,
        b: Builder<'c>,
        op: Op<'c>,
        results: &[(usize, Value<'c>)],
        build: Build<'c, Self>,
    ) {
        let condition = affine_to_scf::condition(b, op, &self.values.lookup_all(&op.operands()));
        let types = Vec::from_iter(results.iter().map(|(_, result)| result.ty()));
        let copy = b.op("scf.if").operands(&[condition]).results(&types);
        let copy = copy.regions(2).build();
        let before = self.known.clone();
        let mut after = before.clone();
        for (region, block) in op.blocks().into_iter().enumerate() {
            let inside = b.in_block(copy.append_block(region, &[]));
            self.known.clone_from(&before);
            self.operations(inside, block, build);
            let yielded = block.terminator().map(Op::operands).unwrap_or_default();
            let yielded = results
                .iter()
                .map(|&(at, _)| self.values.lookup(yielded[at]));
            inside.scf_yield(&Vec::from_iter(yielded));
            after.retain(|entry| self.known.contains(entry));
        }
        self.known = after;
        for (&(_, result), copy) in results.iter().zip(copy.results()) {
            self.values.insert(result, copy);
        }
    }

    fn place(&self, b: Builder<'c>, position: usize) -> Place<'c> {
        let access = &self.model.source.accesses[position];
        let reference = self.instances.reference(position);
        let affine = &reference.expect("each access has one").subscripts;
        let text = |expr: &Affine| {
            let own = self
                .instances
                .own(expr)
                .and_then(|e| self.model.space.renumbered(&e));
            own.expect("tiles are merged only if the subscripts fit")
                .to_string()
        };
        let (mut subscripts, mut bounds, mut indirect) = (Vec::new(), Vec::new(), Vec::new());
        for (dimension, subscript) in access.subscripts.iter().enumerate() {
            match subscript {
                Subscript::Affine(_) => subscripts.extend(affine[dimension].as_ref().map(text)),
                Subscript::Data {
                    expr,
                    operands,
                    size,
                } => {
                    subscripts.push(format!("o{dimension}"));
                    bounds.push(format!("0 <= o{dimension} < {}", text(size)));
                    let value = affine_to_scf::expr(b, expr, &self.values.lookup_all(operands));
                    // An update must name its element twice with the same value.
                    let earlier = self.known.iter().flat_map(|(place, _)| &place.indirect);
                    let earlier = earlier
                        .map(|&(_, own)| own)
                        .find(|&own| are_equal(own, value));
                    indirect.push((dimension, earlier.unwrap_or(value)));
                }
                Subscript::Linearised(_) => unreachable!("reading a SCoP resolves these"),
            }
        }
        let mut element = format!("[{}]", join(subscripts, ", "));
        if !bounds.is_empty() {
            element = format!("{element} : {}", join(bounds, " and "));
        }
        Place {
            array: access.array,
            relation: self.relation(access.array, &element),
            affine: affine.clone(),
            indirect,
        }
    }

    fn relation(&self, array: usize, element: &str) -> String {
        let (tuple, name) = (self.instances.tuple(), &self.model.names[&array]);
        self.model
            .space
            .union([format!("{tuple} -> {name}{element}")])
    }

    fn load(&mut self, b: Builder<'c>, place: Place<'c>, result: Value<'c>) {
        let known = self.known.iter().find(|(known, _)| *known == place);
        let value = known.map(|&(_, value)| value).unwrap_or_else(|| {
            let value = b.read_at(&place.relation, &place.indirect, result.ty());
            self.known.push((place, value));
            value
        });
        self.values.insert(result, value);
    }

    fn store(&mut self, b: Builder<'c>, place: Place<'c>, value: Value<'c>) {
        b.write_at(value, &place.relation, &place.indirect);
        self.known.retain(|(known, _)| known.is_apart_from(&place));
        self.known.push((place, value));
    }

    fn give(&self, b: Builder<'c>, value: Value<'c>, scalar: usize) {
        let stored = b.int_cast(self.values.lookup(value), stored_type(b, value.ty()));
        b.write(stored, &self.relation(scalar, "[]"));
    }

    fn take(&mut self, b: Builder<'c>, value: Value<'c>, scalar: usize) {
        let stored = b.read(&self.relation(scalar, "[]"), stored_type(b, value.ty()));
        self.values.insert(value, b.int_cast(stored, value.ty()));
    }
}

type Build<'c, B> = fn(&mut B, Builder<'c>, Op<'c>);

impl Place<'_> {
    /// Whether one instance surely reaches different elements through the two.
    fn is_apart_from(&self, other: &Self) -> bool {
        let pairs = self.affine.iter().zip(&other.affine);
        let mut gaps = pairs.filter_map(|(a, b)| a.as_ref()?.minus(b.as_ref()?)?.as_constant());
        self.array != other.array || gaps.any(|gap| gap != 0)
    }
}

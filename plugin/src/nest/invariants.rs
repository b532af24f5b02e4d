//! The values that are the same throughout a nest, and can be computed before it.

use super::Nest;
use crate::llvm::{Block, Fact, Value};

impl Nest<'_> {
    /// What `value` is, behind the phis that control reaches in only one way.
    pub fn resolve(&self, value: Value) -> Value {
        let Some(block) = value
            .block()
            .filter(|&own| value.is("phi") && self.blocks.contains(&own))
        else {
            return value;
        };
        let mut incoming = value.incoming();
        incoming.retain(|&(_, from)| {
            self.loops.headed_by(block).is_some() || self.is_taken(from, block)
        });
        match incoming[..] {
            [(only, _)] => self.resolve(only),
            _ => value,
        }
    }

    pub(super) fn is_taken(&self, from: Block, to: Block) -> bool {
        self.live.contains(&from) && self.taken.get(&from).is_none_or(|&only| only == to)
    }

    pub fn is_invariant(&mut self, value: Value) -> bool {
        let value = self.resolve(value);
        if !self.defines(value) {
            return true;
        }
        if let Some(&known) = self.invariant.get(&value) {
            return known;
        }
        let is_load = value.is("load");
        let can_move = match is_load {
            true => self.can_hoist(value),
            false => !value.is("phi") && value.has(Fact::Pure) && value.has(Fact::Speculatable),
        };
        let is_invariant = can_move
            && value
                .operands()
                .into_iter()
                .all(|own| self.is_invariant(own));
        if is_load && is_invariant {
            self.hoisted.push(value);
            let object = value.operand(0).object();
            self.descriptors.extend(
                (value.has(Fact::InDescriptor)
                    && object.is_argument()
                    && !self.descriptors.contains(&object))
                .then_some(object),
            );
        }
        *self.invariant.entry(value).or_insert(is_invariant)
    }

    pub(super) fn stores_pointers(&self) -> bool {
        self.instructions(None)
            .iter()
            .any(|own| own.is("store") && own.operand(0).ty().is_pointer())
    }

    /// Only pointers and integers are worth it, since they say which elements are touched.
    fn can_hoist(&self, load: Value) -> bool {
        let object = self.object(load.operand(0));
        let stores_there = |own: Value| own.is("store") && self.object(own.operand(1)) == object;
        let may_change = if load.ty().is_pointer() {
            self.stores_pointers()
        } else {
            self.instructions(None).into_iter().any(stores_there)
        };
        let is_sure = |access: Value| access.block().is_some_and(|block| self.is_sure(block));
        // A structure that has one field has them all.
        let is_sibling = |other: Value| {
            let is_alive = self.defines(other) || object.is_argument();
            (other
                .structure()
                .is_some_and(|own| load.structure() == Some(own))
                || [load, other].iter().all(|own| own.has(Fact::InDescriptor)))
                && is_alive
                && is_sure(other)
        };
        let is_field = |address: Value| {
            let is_constant = address
                .operands()
                .iter()
                .skip(1)
                .all(|own| own.as_integer().is_some());
            address == object
                || address.is("getelementptr") && address.operand(0) == object && is_constant
        };
        let has_sibling = || {
            let addresses = object
                .users()
                .into_iter()
                .chain([object])
                .filter(|&own| is_field(own));
            let accesses = |address: Value| {
                address
                    .users()
                    .into_iter()
                    .filter(move |own| own.access().is_some_and(|(at, _)| at == address))
            };
            let is_local = object.is_argument() || object.block().is_some();
            is_local && is_field(load.operand(0)) && addresses.flat_map(accesses).any(is_sibling)
        };
        load.has(Fact::Plain)
            && !self.is_local(object)
            && load.ty().width().is_some()
            && !may_change
            && (is_sure(load)
                || load.has(Fact::Speculatable)
                || load.has(Fact::InDescriptor)
                    && object.is_argument()
                    && is_field(load.operand(0))
                || has_sibling())
    }

    /// The pointer that `address` is an offset from, as far as its spelling tells.
    fn object(&self, address: Value) -> Value {
        let shape = address
            .block()
            .and_then(|own| self.shapes.get(&self.loops.headed_by(own)?));
        match (address.operation(), shape) {
            ("getelementptr", _) => self.object(address.operand(0)),
            ("phi", Some(shape)) => self.object(address.coming_from(shape.entry)),
            _ => address,
        }
    }
}

//! The addresses that a nest touches.

use super::{Nest, Node, Range, Result, Shape, refuse};
use crate::llvm::{Block, Fact, Type, Value};
use crate::polynomial::{Atom, Polynomial};

/// How far before a loop the load or the store of a phi's first value is looked for.
const MAX_BLOCKS_BEFORE: usize = 4;

#[derive(Clone)]
pub struct Access {
    /// A load, a store, a `memset`, a `memcpy`, or a phi that is loaded again.
    pub by: Value,
    pub writes: bool,
    pub ty: Type,
    pub base: Value,
    /// With the atom of `base`.
    pub address: Polynomial,
    /// Whether it is not in each iteration of loops that have affine bounds and are never empty.
    pub is_conditional: bool,
    /// The counter that goes through the elements of a `memset` or a `memcpy`.
    pub counter: Option<usize>,
    pub array: usize,
    pub subscripts: Vec<Polynomial>,
}

/// For a load or a store of a short vector, as of a `complex<float>`, the instructions that take or give its lanes.
pub(super) fn lanes(access: Value) -> Option<Vec<Value>> {
    let count = access.access()?.1.lanes()? as usize;
    if access.is("load") {
        return Some(access.users()).filter(|all| {
            all.iter()
                .all(|own| own.is("extractelement") && own.operand(1).as_integer().is_some())
        });
    }
    let inserts = |own: &Value| own.is("insertelement") && own.users().len() == 1;
    let all = Vec::from_iter(std::iter::successors(
        Some(access.operand(0)).filter(inserts),
        |own| Some(own.operand(0)).filter(inserts),
    ));
    (all.len() == count
        && (0..count as i64).all(|lane| {
            all.iter()
                .any(|own| own.operand(2).as_integer() == Some(lane))
        }))
    .then_some(all)
}

/// The access that one of those stands for, the number of its lane, and the type of that.
fn lane(by: Value) -> Option<(Value, i64, Type)> {
    match by.operation() {
        "extractelement" => Some((by.operand(0), by.operand(1).as_integer()?, by.ty())),
        "insertelement" => {
            let store = std::iter::successors(Some(by), |own| own.users().pop())
                .find(|own| own.is("store"))?;
            Some((store, by.operand(2).as_integer()?, by.operand(1).ty()))
        }
        _ => None,
    }
}

impl Nest<'_> {
    pub fn access(&self, by: Value, writes: bool) -> Option<&Access> {
        self.accesses
            .iter()
            .find(|own| own.by == by && own.writes == writes)
    }

    pub(super) fn find_accesses(&mut self, body: &[Node]) -> Result<()> {
        let mut found = Vec::new();
        self.effects(body, false, &mut found);
        for &(by, is_conditional) in &found {
            let (whole, position, ty) = lane(by).map_or((by, 0, None), |(whole, position, ty)| {
                (whole, position, Some(ty))
            });
            if by.is("load") && by.ty().is_pointer() {
                self.polynomial(by);
            }
            if let Some((pointer, own)) = whole.access().filter(|_| !self.is_row(by)) {
                let ty = ty.unwrap_or(own);
                let address = self
                    .polynomial_in(pointer, whole.block().expect("it is an instruction"))
                    + position * self.module.bytes_of(ty);
                self.add_access(by, whole.is("store"), (address, ty), is_conditional)?;
            }
        }
        // These take their types from the others.
        for &(by, is_conditional) in found
            .iter()
            .filter(|(by, _)| by.operation().starts_with("llvm.mem"))
        {
            self.add_block_access(by, is_conditional)?;
        }
        // One phi may carry over another.
        for _ in 0..found.len().min(4) {
            for &(phi, is_conditional) in found.iter().filter(|(by, _)| by.is("phi")) {
                if self.access(phi, false).is_none()
                    && !self.is_induction(phi)
                    && let Some(address) = self.carried_element(phi)
                {
                    self.add_access(phi, false, (address, phi.ty()), is_conditional)?;
                }
            }
        }
        Ok(())
    }

    fn effects_of_loop(
        &mut self,
        number: usize,
        body: &[Node],
        is_conditional: bool,
        found: &mut Vec<(Value, bool)>,
    ) {
        let Some(range) = self.ranges.get(&number).cloned() else {
            return self.effects(body, true, found);
        };
        let (length, is_affine) = (
            range.length(),
            self.extreme(&range.lower, false, |_, _| None).is_some(),
        );
        // Under a condition, the shortest may be one that is never reached.
        let runs = match is_conditional {
            true => self.is_surely_positive(&length),
            false => {
                self.extreme(&length, false, |_, _| None).is_some()
                    && self.assume_within(&length, [1, i64::MAX])
            }
        };
        self.never_empty.extend(runs.then_some(number));
        let is_conditional = is_conditional || !runs || !is_affine;
        found.extend(
            self.loops
                .header(number)
                .phis()
                .into_iter()
                .map(|phi| (phi, is_conditional)),
        );
        self.effects(body, is_conditional, found);
    }

    fn effects(&mut self, nodes: &[Node], is_conditional: bool, found: &mut Vec<(Value, bool)>) {
        for node in nodes {
            match node {
                &Node::Effect(by) => found.push((by, is_conditional)),
                Node::Loop(number, body) => {
                    self.effects_of_loop(*number, body, is_conditional, found)
                }
                Node::If { test, arms, .. } => {
                    let is_conditional = is_conditional || !self.is_invariant(*test);
                    arms.iter()
                        .for_each(|arm| self.effects(arm, is_conditional, found));
                }
                Node::Unlikely(_) | Node::Bind(_) => {}
            }
        }
    }

    pub(super) fn base(&self, address: &Polynomial) -> Option<Value> {
        let pointers =
            address.part(|atoms| atoms.iter().any(|&own| self.as_pointer(own).is_some()));
        match Vec::from_iter(pointers.terms())[..] {
            [(&[atom @ Atom::Invariant(_)], 1)] => self.as_pointer(atom),
            _ => None,
        }
    }

    fn add_access(
        &mut self,
        by: Value,
        writes: bool,
        (address, ty): (Polynomial, Type),
        is_conditional: bool,
    ) -> Result<()> {
        if let Some(repeated) = self
            .accesses
            .iter_mut()
            .find(|own| own.by == by && own.writes == writes)
        {
            repeated.is_conditional |= is_conditional;
            return Ok(());
        }
        let Some(base) = self.base(&address) else {
            return refuse(
                by,
                "it reaches memory through a pointer that is loaded or chosen inside it",
            );
        };
        if ty.float_name().is_none() && !matches!(ty.width(), Some(8 | 16 | 32 | 64)) {
            return refuse(
                by,
                "it moves a value that is no integer of up to 64 bits and no float or double",
            );
        }
        if by.access().is_some() && by.alignment() < self.module.bytes_of(ty) {
            return refuse(by, "it has an access that is not aligned");
        }
        self.accesses.push(Access {
            by,
            writes,
            ty,
            base,
            address,
            is_conditional,
            counter: None,
            array: 0,
            subscripts: Vec::new(),
        });
        Ok(())
    }

    /// LLVM has made these of loops, which they become again.
    fn add_block_access(&mut self, by: Value, is_conditional: bool) -> Result<()> {
        let block = by.block().expect("it is an instruction");
        let length = self.polynomial_in(by.operand(2), block);
        let sides = 0..if by.is("llvm.memcpy") { 2 } else { 1 };
        let addresses =
            Vec::from_iter(sides.map(|side| self.polynomial_in(by.operand(side), block)));
        let bases = Vec::from_iter(addresses.iter().filter_map(|own| self.base(own)));
        let is_bytewise = by.is("llvm.memset") && by.operand(1).as_integer() != Some(0);
        let divides =
            |ty: &Type| length.divided(self.module.bytes_of(*ty)).is_some() && !is_bytewise;
        let types = self
            .accesses
            .iter()
            .filter(|own| bases.contains(&own.base))
            .map(|own| own.ty);
        let ty = { types }.find(divides).unwrap_or(by.ty().integer(8));
        let (bytes, number) = (
            self.module.bytes_of(ty),
            self.loops.all().end + self.accesses.len(),
        );
        let upper = self.quotient(&length, bytes);
        for (side, address) in addresses
            .into_iter()
            .enumerate()
            .filter(|_| self.access(by, true).is_none())
            .collect::<Vec<_>>()
        {
            let address = address + Polynomial::from(Atom::Counter(number)) * bytes;
            self.add_access(
                by,
                side == 0,
                (address, ty),
                is_conditional || !upper.is_invariant(),
            )?;
            self.accesses.last_mut().expect("it was added").counter = Some(number);
            self.ranges.insert(
                number,
                Range {
                    lower: 0.into(),
                    upper: upper.clone(),
                },
            );
        }
        Ok(())
    }

    /// The address whose contents a phi has at the start of each iteration. LLVM keeps in a register what the last
    /// iteration has loaded or stored, which would make the loop sequential.
    fn carried_element(&mut self, phi: Value) -> Option<Polynomial> {
        let number = self.loops.headed_by(phi.block()?)?;
        let (Shape { entry, latch, .. }, counter) = (self.shapes[&number], Atom::Counter(number));
        let next = self.resolve(phi.coming_from(latch));
        let sources = self.accesses.iter().filter(|own| {
            let moves_it =
                own.by == next || own.by.is("store") && self.resolve(own.by.operand(0)) == next;
            let block = own.by.block().expect("it is an instruction");
            moves_it
                && self.loops.around(block).next() == Some(number)
                && self.loops.dominates(block, latch)
        });
        Vec::from_iter(sources.cloned())
            .into_iter()
            .find_map(|source| {
                let overwrites = |other: &Access| {
                    let is_later = other.by != source.by
                        && self.loops.defines(number, other.by)
                        && !self.precedes(other.by, source.by);
                    other.writes
                        && is_later
                        && other.base == source.base
                        && !self.are_apart((&source.address, source.ty), (&other.address, other.ty))
                };
                let is_kept = !self.accesses.iter().any(overwrites)
                    && !self.varies_in(number, &source.address.with(counter, &0.into()));
                let address = source
                    .address
                    .with(counter, &(Polynomial::from(counter) - 1));
                let first = address.with(counter, &self.ranges[&number].lower);
                (is_kept && self.holds_at_the_end(entry, &first, phi.coming_from(entry)))
                    .then_some(address)
            })
    }

    /// Within one iteration, of which `later` is part each time.
    fn precedes(&self, earlier: Value, later: Value) -> bool {
        let [one, other] = [earlier, later].map(|own| own.block().expect("it is an instruction"));
        match one == other {
            true => {
                one.instructions()
                    .into_iter()
                    .find(|own| [earlier, later].contains(own))
                    == Some(earlier)
            }
            false => !self.loops.dominates(other, one),
        }
    }

    pub(super) fn are_apart(
        &self,
        (one, its_type): (&Polynomial, Type),
        (other, ty): (&Polynomial, Type),
    ) -> bool {
        let distance = (other.clone() - one).as_constant();
        distance.is_some_and(|own| {
            own >= self.module.bytes_of(its_type) || own <= -self.module.bytes_of(ty)
        })
    }

    /// Whether `address` holds `value` when `block` ends. Inside the nest, other arrays are checked to be apart.
    fn holds_at_the_end(&mut self, mut block: Block, address: &Polynomial, value: Value) -> bool {
        for _ in 0..MAX_BLOCKS_BEFORE {
            for instruction in block
                .instructions()
                .into_iter()
                .rev()
                .skip(usize::from(!block.terminator().is_call()))
            {
                let is_inside = self.blocks.contains(&block);
                let Some((pointer, ty)) = instruction
                    .access()
                    .filter(|_| instruction.has(Fact::Plain))
                else {
                    match instruction.has(Fact::Pure) || instruction.has(Fact::SparesMemory) {
                        true => continue,
                        false => return false,
                    }
                };
                let moved = if instruction.is("store") {
                    instruction.operand(0)
                } else {
                    instruction
                };
                if moved != value && instruction.is("load") {
                    continue;
                }
                let own = self.polynomial_in(pointer, block);
                if moved == value && own == *address {
                    return true;
                }
                let is_apart = is_inside && self.base(&own) != self.base(address)
                    || self.are_apart((address, value.ty()), (&own, ty));
                if instruction.is("store") && !is_apart {
                    return false;
                }
            }
            match block.predecessors()[..] {
                [only] if self.loops.around(only).next() == self.loops.around(block).next() => {
                    block = only
                }
                _ => break,
            }
        }
        false
    }
}

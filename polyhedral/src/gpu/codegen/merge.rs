//! Runs several of a thread's points as one piece of straight code, in which each element is loaded
//! and stored once, and neighbours at once.

use std::collections::{BTreeMap, BTreeSet};

use super::resources::Resources;
use super::{Operation, leaf};
use crate::code::{
    Address, Bindings, Code, Cond, Instance, Node, Place, Register, branch, guarded,
};
use crate::gpu::target::vector_width;
use crate::scop::AccessKind;

impl Resources<'_> {
    /// Does what `code` does. Where all its guards hold, it takes the straight way, if that saves any
    /// access.
    pub fn merge_accesses(&mut self, code: Code<Operation>) -> Code<Operation> {
        self.at_once(&code, code.clone(), 1)
    }

    /// The same, where the straight way must save `least` accesses, and `otherwise` is the other way.
    pub fn at_once(
        &mut self,
        code: &Code<Operation>,
        otherwise: Code<Operation>,
        least: usize,
    ) -> Code<Operation> {
        let mut instances = Vec::new();
        let most = self.target.config.max_unrolled;
        if unroll(code, &Bindings::new(), &[], most, &mut instances).is_none() {
            return otherwise;
        }
        // What all have in common may differ between the lanes of a warp, which would take both ways.
        let mut common = instances
            .first()
            .map_or(Vec::new(), |(guards, _)| guards.clone());
        common.retain(|guard| instances.iter().all(|(guards, _)| guards.contains(guard)));
        let guards = instances.iter().flat_map(|(guards, _)| guards);
        let whole = Cond::all(guards.filter(|guard| !common.contains(guard)).cloned());
        let unguarded = instances
            .into_iter()
            .map(|(_, instance)| (Cond::TRUE, instance));
        match through_registers(self, unguarded.collect()) {
            (straight, saved) if saved >= least => {
                guarded(Cond::all(common), branch(whole, straight, otherwise))
            }
            _ => otherwise,
        }
    }
}

/// Does what `code` does, with no further test where all of its conditions hold, as they do in a whole tile.
pub fn with_one_guard(code: Code<Operation>) -> Code<Operation> {
    fn straighten(code: &Code<Operation>, guards: &mut Vec<Cond>) -> Option<Code<Operation>> {
        let mut straight = Vec::new();
        for node in code {
            match node {
                Node::If(condition, then, _) => {
                    guards.push(condition.clone());
                    straight.extend(straighten(then, guards)?);
                }
                Node::Leaf(_) => straight.push(node.clone()),
                Node::Let(..) | Node::For { .. } => return None,
            }
        }
        Some(straight)
    }
    let mut guards = Vec::new();
    match straighten(&code, &mut guards) {
        Some(straight) => branch(Cond::all(guards), straight, code),
        None => code,
    }
}

/// Lists the instances of `code` with their guards, unless it has loops of unknown length, or
/// more than `most` instances.
fn unroll(
    code: &Code<Operation>,
    values: &Bindings,
    guards: &[Cond],
    most: usize,
    found: &mut Vec<(Vec<Cond>, Instance)>,
) -> Option<()> {
    let mut values = values.clone();
    for node in code {
        match node {
            Node::Let(var, value) => drop(values.insert(*var, value.substitute(&values))),
            Node::If(condition, then, otherwise) if otherwise.is_empty() => {
                let condition = condition.substitute(&values);
                if condition.known() != Some(false) {
                    let unknown = condition
                        .conjuncts()
                        .into_iter()
                        .filter(|part| part.known().is_none());
                    unroll(
                        then,
                        &values,
                        &[guards, &Vec::from_iter(unknown)].concat(),
                        most,
                        found,
                    )?;
                }
            }
            Node::For {
                var,
                first,
                last,
                step,
                body,
            } => {
                let [first, last] =
                    [first, last].map(|bound| bound.substitute(&values).as_constant());
                let (first, last) = first
                    .zip(last)
                    .filter(|(first, last)| last - first < most as i64)?;
                for value in (first..=last).step_by(*step as usize) {
                    values.insert(*var, value.into());
                    unroll(body, &values, guards, most, found)?;
                }
            }
            Node::Leaf(Operation::Compute(instance)) if found.len() < most => {
                found.push((guards.to_vec(), instance.clone().substitute(&values)));
            }
            _ => return None,
        }
    }
    Some(())
}

/// An address with the constants of its indices taken out, and those.
fn split(address: &Address) -> (Address, Vec<i64>) {
    let mut base = address.clone();
    let take =
        |index: &mut crate::code::Expr| std::mem::replace(index, index.variable_part()).constant();
    let constants = base.indices_mut().iter_mut().map(take).collect();
    (base, constants)
}

/// The array or buffer that an address is in.
fn memory(address: &Address) -> (u8, usize) {
    match *address {
        Address::Global(array, _) => (0, array.0),
        Address::Shared(buffer, _) => (1, buffer),
        Address::Local(buffer, _) => (2, buffer),
    }
}

/// The code of `instances`, with the number of accesses that it saves. Loads are outside the guards,
/// so a guarded instance must read only what is there for sure, and write only to registers.
pub fn through_registers(
    resources: &mut Resources,
    mut instances: Vec<(Cond, Instance)>,
) -> (Code<Operation>, usize) {
    let mut accesses = Vec::new();
    for (position, (_, instance)) in instances.iter().enumerate() {
        let references = &resources.plan.schedule.statements[&instance.statement].references;
        for (place, reference) in instance.places.iter().zip(references) {
            if let Place::Memory(address) | Place::Atomic(address, _) = place {
                accesses.push((position, address.clone(), reference.kind));
            }
        }
    }
    // Where there is a write, two addresses must be plainly the same or plainly not.
    let (mut bases, mut written, mut doubtful) = (
        BTreeMap::<_, BTreeSet<_>>::new(),
        BTreeSet::new(),
        BTreeSet::new(),
    );
    for (_, address, kind) in &accesses {
        bases
            .entry(memory(address))
            .or_default()
            .insert(split(address).0);
        written.extend(kind.writes().then_some(memory(address)));
        if *kind == AccessKind::MayWrite
            || matches!(address, Address::Local(..))
            || address.indices().iter().any(|index| index.is_indirect())
        {
            doubtful.insert(memory(address));
        }
    }
    doubtful.extend(written.into_iter().filter(|memory| bases[memory].len() > 1));
    accesses.retain(|(_, address, _)| !doubtful.contains(&memory(address)));

    let (mut registers, mut loads, mut stores) =
        (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    let mut distinct = BTreeSet::new();
    for (position, address, kind) in &accesses {
        if !registers.contains_key(address) {
            registers.insert(
                address.clone(),
                resources.fresh(resources.element_at(address), 1)[0],
            );
            loads.extend((!kind.writes()).then(|| (address.clone(), *position)));
        }
        stores.extend(kind.writes().then(|| (address.clone(), instances.len())));
        // LLVM would merge what a single instance repeats.
        distinct.insert((*position, address, kind.writes()));
    }
    let mut before = vec![Code::new(); instances.len() + 1];
    let mut saved = distinct.len();
    let (load, store): (fn(_, _) -> _, fn(_, _) -> _) = (Operation::Load, Operation::Store);
    for (pending, operation) in [(loads, load), (stores, store)] {
        for (position, address, run) in vectors(resources, pending, &registers) {
            before[position].extend(leaf(operation(run, address)));
            saved -= 1;
        }
    }
    for place in instances
        .iter_mut()
        .flat_map(|(_, instance)| &mut instance.places)
    {
        if let Place::Memory(address) = place
            && let Some(&register) = registers.get(address)
        {
            *place = Place::Register(register);
        }
    }
    let computes = instances
        .into_iter()
        .map(|(guard, instance)| guarded(guard, leaf(Operation::Compute(instance))));
    let code = before.into_iter().zip(computes.chain([Code::new()]));
    (
        code.flat_map(|(accesses, compute)| [accesses, compute].concat())
            .collect(),
        saved,
    )
}

/// Groups addresses into the widest aligned accesses, each at the earliest position of its members.
fn vectors(
    resources: &Resources,
    mut pending: BTreeMap<Address, usize>,
    registers: &BTreeMap<Address, Register>,
) -> Vec<(usize, Address, Vec<Register>)> {
    let mut found = Vec::new();
    // Addresses that differ only in their last constant sort by it.
    while let Some((first, _)) = pending.first_key_value() {
        let run = |width: i64| {
            let members = Vec::from_iter((0..width).map(|offset| first.after(offset)));
            let is_aligned = first
                .indices()
                .last()
                .is_some_and(|last| last.is_multiple_of(width));
            (is_aligned && members.iter().all(|member| pending.contains_key(member)))
                .then_some(members)
        };
        let mut widths = (1..=vector_width(resources.bytes_at(first)).ilog2()).rev();
        let members = widths
            .find_map(|power| run(1 << power))
            .unwrap_or_else(|| vec![first.clone()]);
        let position = members
            .iter()
            .filter_map(|member| pending.remove(member))
            .min()
            .unwrap_or(0);
        found.push((
            position,
            members[0].clone(),
            members.iter().map(|member| registers[member]).collect(),
        ));
    }
    found
}

//! What all of a kernel's code shares: its registers, its shared memory and its arguments.

use std::collections::{BTreeMap, BTreeSet};

use super::unaligned::LEAST_COPY_BYTES;
use super::{Contents, Kernel, Misalignment, Operation, Unaligned, leaf};
use crate::analysis::reference::Element;
use crate::code::{Address, Bindings, Code, Cond, Expr, Node, Place, Register, Var, walk};
use crate::gpu::plan::{KernelPlan, SharedBuffer};
use crate::gpu::target::{Target, WARPGROUP};
use crate::scop::ArrayId;

pub struct Resources<'a> {
    pub plan: &'a KernelPlan<'a>,
    pub target: Target<'a>,
    registers: Vec<Contents>,
    /// The registers that copies of so many elements go through. Where two branches have their own, LLVM
    /// may merge the copies and select a register by its address, which puts both in local memory.
    in_transit: BTreeMap<(ArrayId, i64), Vec<Register>>,
    /// The registers of each tile that foralls hand on.
    pub carried: BTreeMap<usize, Vec<Register>>,
    pub locals: Vec<(ArrayId, i64)>,
    pub updates_shared: bool,
    rounds_up: BTreeSet<ArrayId>,
}

pub fn global(element: &Element, at: &Bindings) -> Address {
    Address::Global(element.array, element.at(at))
}

/// Whether an element is within its device array. Rows are padded to whole vectors, so the first
/// element of one speaks for the others.
pub fn allocated(array: ArrayId, subscripts: &[Expr]) -> Cond {
    let within = |(dim, subscript): (u32, &Expr)| {
        Cond::Within(subscript.clone(), Var::Extent(array, dim).into())
    };
    Cond::all((0..).zip(subscripts).map(within))
}

impl<'a> Resources<'a> {
    pub fn new(plan: &'a KernelPlan<'a>, target: Target<'a>) -> Self {
        Self {
            plan,
            target,
            registers: Vec::new(),
            in_transit: BTreeMap::new(),
            carried: BTreeMap::new(),
            locals: Vec::new(),
            updates_shared: false,
            rounds_up: BTreeSet::new(),
        }
    }

    /// New registers for elements of `array`.
    pub fn fresh(&mut self, array: ArrayId, count: usize) -> Vec<Register> {
        self.registers(
            Contents::Element(self.plan.schedule.arrays.element_of(array)),
            count,
        )
    }

    /// A new register of the same type.
    pub fn like(&mut self, other: Register) -> Register {
        self.registers(self.registers[other.0], 1)[0]
    }

    pub fn registers(&mut self, contents: Contents, count: usize) -> Vec<Register> {
        let first = self.registers.len();
        self.registers.resize(first + count, contents);
        (first..first + count).map(Register).collect()
    }

    /// An array that has the same type of elements as `address`.
    pub fn element_at(&self, address: &Address) -> ArrayId {
        match *address {
            Address::Global(array, _) => array,
            Address::Shared(buffer, _) => self.plan.buffers[buffer].array(),
            Address::Local(buffer, _) => self.locals[buffer].0,
        }
    }

    pub fn bytes_at(&self, address: &Address) -> i64 {
        self.plan
            .schedule
            .arrays
            .element_bytes(self.element_at(address))
    }

    /// Notes an access of which only the first element is known to be within its row.
    pub fn round_up(&mut self, address: &Address, count: i64) {
        if let (Address::Global(array, _), 2..) = (address, count) {
            self.rounds_up.insert(*array);
        }
    }

    /// Moves consecutive elements through registers.
    pub fn transfer(&mut self, from: Address, to: Address, count: i64) -> Code<Operation> {
        [&from, &to]
            .into_iter()
            .for_each(|end| self.round_up(end, count));
        let key = (self.element_at(&from), count);
        let known = self.in_transit.get(&key).cloned();
        let registers = known.unwrap_or_else(|| self.fresh(key.0, count as usize));
        self.in_transit.insert(key, registers.clone());
        [
            leaf(Operation::Load(registers.clone(), from)),
            leaf(Operation::Store(registers, to)),
        ]
        .concat()
    }

    /// Starts to copy consecutive elements from global to shared memory.
    pub fn copy(&mut self, from: Address, to: Address, count: i64) -> Code<Operation> {
        if self.target.card.has_async_copy && self.bytes_at(&from) * count >= LEAST_COPY_BYTES {
            self.round_up(&from, count);
            return leaf(Operation::Copy { from, to, count });
        }
        self.transfer(from, to, count)
    }

    /// The kernel around `body`, which takes from the host what the body uses.
    pub fn finish(self, body: Code<Operation>) -> Kernel {
        let (plan, statements) = (self.plan, self.plan.statements.clone());
        let (schedule, grid) = (&plan.schedule, plan.grid.clone());
        let (mut arrays, mut stored, mut values) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let (mut used, mut bound) = (
            BTreeSet::new(),
            BTreeSet::from_iter(grid.iter().map(|axis| axis.var)),
        );
        walk(&body, &mut |node| {
            used.extend(
                node.operands(Operation::operands)
                    .into_iter()
                    .flat_map(Expr::variables),
            );
            match node {
                Node::Let(var, _) | Node::For { var, .. } => drop(bound.insert(*var)),
                Node::If(..) => {}
                Node::Leaf(operation) => {
                    for address in operation.addresses() {
                        if let Address::Global(array, subscripts) = address {
                            arrays.insert(*array);
                            stored.extend(
                                matches!(
                                    operation,
                                    Operation::Store(..) | Operation::StoreIfWritten(..)
                                )
                                .then_some(*array),
                            );
                            used.extend(
                                (1..subscripts.len() as u32).map(|dim| Var::Extent(*array, dim)),
                            );
                        }
                    }
                    values.extend(operation.places().iter().filter_map(|place| match place {
                        Place::Value(array) => Some(*array),
                        _ => None,
                    }));
                }
            }
        });
        used.retain(|var| !bound.contains(var) && !matches!(var, Var::Thread | Var::Indirect(_)));
        let written = |array| {
            (
                array,
                stored.contains(&array) || schedule.writes(statements.iter().copied(), array),
            )
        };
        let buffer = |(index, buffer): (usize, &SharedBuffer)| {
            (
                schedule.arrays.element_of(buffer.array()),
                plan.length(index),
            )
        };
        let shared = Vec::from_iter(plan.buffers.iter().enumerate().map(buffer));
        let unaligned = arrays.iter().filter_map(|&array| {
            let own = Unaligned {
                misalignment: Misalignment::Rows,
                like: schedule.arrays.element_of(array),
                element_bytes: schedule.arrays.element_bytes(array),
            };
            (self.target.config.unaligned || schedule.arrays.has_short_rows(array))
                .then_some((array, own))
        });
        let unaligned = BTreeMap::from_iter(unaligned);
        let mut kernel = Kernel {
            rounds_up: self.rounds_up,
            strategy: plan.description.clone(),
            chosen_by: Vec::new(),
            grid,
            threads: (plan.threads + plan.bulk_ring().map_or(0, |_| WARPGROUP)) as u32,
            tensor_maps: (plan.buffers.iter())
                .filter_map(|buffer| buffer.operand()?.tensor_map.clone())
                .collect(),
            shared_bytes: plan.shared_bytes(),
            on_host: None,
            arrays: arrays.into_iter().map(written).collect(),
            values: values.into_iter().collect(),
            arguments: used.into_iter().collect(),
            statements,
            shared,
            updates_shared: self.updates_shared,
            locals: self.locals,
            registers: self.registers,
            body,
        };
        if !unaligned.is_empty() {
            kernel.allow_for(&unaligned);
        }
        kernel
    }
}

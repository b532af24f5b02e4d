//! What all of a kernel's code shares: its registers, its shared memory and its arguments.

use std::collections::BTreeSet;

use crate::code::{Bindings, Code, Cond, Expr, Node, Var, guarded, instantiate, walk};
use crate::gpu::program::{
    Address, Contents, GridAxis, Instance, Kernel, Operation, Place, Register,
};
use crate::gpu::reference::{Element, Reference};
use crate::gpu::shape::Span;
use crate::gpu::target::Target;
use crate::gpu::timeline::{Timeline, pin, range};
use crate::isl::{Result, Set};
use crate::scop::{ArrayId, StmtId};

pub(super) struct Frame<'a> {
    target: &'a Target<'a>,
    registers: Vec<Contents>,
    shared: Vec<(ArrayId, i64)>,
    pub(super) updates_shared: bool,
    pub(super) locals: Vec<(ArrayId, i64)>,
}

/// The blocks and threads of a launch.
pub(super) struct Geometry {
    pub(super) grid: Vec<GridAxis>,
    pub(super) threads: i64,
}

pub(super) fn leaf(operation: Operation) -> Code<Operation> {
    vec![Node::Leaf(operation)]
}

pub(super) fn barrier() -> Code<Operation> {
    leaf(Operation::Barrier)
}

pub(super) fn global(element: &Element, at: &Bindings) -> Address {
    Address::Global(element.array, element.at(at))
}

/// Whether an element is within its device array. Rows are padded to whole vectors, so the first
/// element of one speaks for the others.
pub(super) fn allocated(array: ArrayId, subscripts: &[Expr]) -> Cond {
    let within = |(dim, subscript): (u32, &Expr)| {
        Cond::Within(subscript.clone(), Var::Extent(array, dim).into())
    };
    Cond::all((0..).zip(subscripts).map(within))
}

/// What holds in every launch for `times`, within the loops over `host`.
pub(super) fn launch_context(timeline: &Timeline, times: &Set, host: &[u32]) -> Result<Set> {
    pin(times, host)?
        .params()?
        .rough_hull()?
        .intersect(&timeline.scop.context)
}

/// The tiles of `spans` that cover `times`, and what then holds at every point of every block.
pub(super) fn grid(
    timeline: &Timeline,
    times: &Set,
    host: &[u32],
    spans: &[Span],
) -> Result<(Vec<GridAxis>, Set)> {
    let (mut grid, mut context) = (Vec::new(), launch_context(timeline, times, host)?);
    for &Span { dim, size } in spans {
        let (low, high) = range(times, host, dim)?;
        let (var, first) = (Var::Tile(dim), low.floor_div(size));
        if let Some(first) = first.as_constant() {
            let time = Var::Time(dim);
            let known = format!(
                "[{var}, {time}] -> {{ : {var} >= {first} and {time} >= {size} * {first} }}"
            );
            context = context.intersect(&Set::parse(&known)?)?;
        }
        grid.push(GridAxis {
            var,
            first,
            last: high.floor_div(size),
        });
    }
    Ok((grid, context))
}

/// A statement at the time `at`. Its elements are in global memory, unless `locate` knows better.
pub(super) fn instance(
    timeline: &Timeline,
    statement: StmtId,
    at: &Bindings,
    locate: impl Fn(&Element) -> Option<Place>,
) -> Instance {
    let place = |reference: &Reference| {
        let element = &reference.element;
        locate(element).unwrap_or_else(|| match reference.reduction {
            _ if timeline.is_value(element.array) => Place::Value(element.array),
            Some(operator) if reference.is_atomic() => Place::Atomic(global(element, at), operator),
            _ => Place::Memory(global(element, at)),
        })
    };
    let timed = &timeline.statements[&statement];
    Instance {
        statement,
        iterators: timed
            .iterators
            .iter()
            .map(|iterator| iterator.substitute(at))
            .collect(),
        places: timed.references.iter().map(place).collect(),
    }
}

impl<'a> Frame<'a> {
    pub(super) fn new(target: &'a Target<'a>) -> Self {
        Self {
            target,
            registers: Vec::new(),
            shared: Vec::new(),
            updates_shared: false,
            locals: Vec::new(),
        }
    }

    /// New registers for elements of `array`.
    pub(super) fn fresh(&mut self, array: ArrayId, count: usize) -> Vec<Register> {
        self.registers(Contents::Element(self.target.element_of(array)), count)
    }

    /// A new register of the same type.
    pub(super) fn like(&mut self, other: Register) -> Register {
        self.registers(self.registers[other.0], 1)[0]
    }

    pub(super) fn registers(&mut self, contents: Contents, count: usize) -> Vec<Register> {
        let first = self.registers.len();
        self.registers.resize(first + count, contents);
        (first..first + count).map(Register).collect()
    }

    /// A new buffer in shared memory, for elements of `array`.
    pub(super) fn buffer(&mut self, array: ArrayId, length: i64) -> usize {
        self.shared.push((self.target.element_of(array), length));
        self.shared.len() - 1
    }

    /// The SCoP's array that has the same type of elements as `address`.
    pub(super) fn element_at(&self, address: &Address) -> ArrayId {
        match *address {
            Address::Global(array, _) => self.target.element_of(array),
            Address::Shared(buffer, _) => self.shared[buffer].0,
            Address::Local(buffer, _) => self.locals[buffer].0,
        }
    }

    pub(super) fn bytes_at(&self, address: &Address) -> i64 {
        self.target.scop.arrays[self.element_at(address).0]
            .element_bytes
            .into()
    }

    /// Moves consecutive elements through registers.
    pub(super) fn transfer(&mut self, from: Address, to: Address, count: i64) -> Code<Operation> {
        let registers = self.fresh(self.element_at(&from), count as usize);
        [
            leaf(Operation::Load(registers.clone(), from)),
            leaf(Operation::Store(registers, to)),
        ]
        .concat()
    }

    /// Starts to copy consecutive elements from global to shared memory. They have arrived once
    /// [`Self::commit`] has closed their group, and [`Self::wait`] has passed it.
    pub(super) fn copy(&mut self, from: Address, to: Address, count: i64) -> Code<Operation> {
        if self.target.card.is_ampere && self.bytes_at(&from) * count >= 4 {
            return leaf(Operation::Copy { from, to, count });
        }
        self.transfer(from, to, count)
    }

    pub(super) fn commit(&self) -> Code<Operation> {
        Vec::from_iter(
            self.target
                .card
                .is_ampere
                .then_some(Node::Leaf(Operation::Commit)),
        )
    }

    /// Makes the block's copies visible to all its threads, but for the `pending` latest groups.
    pub(super) fn wait(&self, pending: i64) -> Code<Operation> {
        let own = self
            .target
            .card
            .is_ampere
            .then_some(Node::Leaf(Operation::Await(pending as u32)));
        own.into_iter().chain(barrier()).collect()
    }

    /// `operation`, with a wide access to one of the SCoP's arrays split into its elements. Only the
    /// first of those was known to be within its row.
    fn narrowed(&mut self, operation: &Operation) -> Code<Operation> {
        let (address, count) = match operation {
            Operation::Load(registers, address) | Operation::Store(registers, address) => {
                (address, registers.len() as i64)
            }
            Operation::Copy { from, count, .. } => (from, *count),
            _ => return leaf(operation.clone()),
        };
        let (&Address::Global(array, _), 2..) = (address, count) else {
            return leaf(operation.clone());
        };
        let element = |offset: i64| {
            let (there, index) = (address.after(offset), offset as usize);
            let inside = allocated(array, there.indices())
                .conjuncts()
                .pop()
                .filter(|_| offset > 0);
            let access = match operation {
                Operation::Load(registers, _) => {
                    leaf(Operation::Load(vec![registers[index]], there))
                }
                Operation::Store(registers, _) => {
                    leaf(Operation::Store(vec![registers[index]], there))
                }
                Operation::Copy { to, .. } => self.copy(there, to.after(offset), 1),
                _ => Vec::new(),
            };
            guarded(inside.unwrap_or(Cond::TRUE), access)
        };
        (0..count).flat_map(element).collect()
    }

    /// The kernel around `body`, which takes from the host what the body uses.
    pub(super) fn finish(
        mut self,
        timeline: &Timeline,
        statements: Vec<StmtId>,
        strategy: String,
        Geometry { grid, threads }: Geometry,
        mut body: Code<Operation>,
    ) -> Kernel {
        if self.target.tuning.unaligned {
            body = instantiate(&body, &Bindings::new(), &mut |operation| {
                self.narrowed(operation)
            });
        }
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
                stored.contains(&array) || timeline.writes(statements.iter().copied(), array),
            )
        };
        Kernel {
            strategy,
            grid,
            threads: threads as u32,
            arrays: arrays.into_iter().map(written).collect(),
            values: values.into_iter().collect(),
            arguments: used.into_iter().collect(),
            statements,
            shared: self.shared,
            updates_shared: self.updates_shared,
            locals: self.locals,
            registers: self.registers,
            body,
        }
    }
}

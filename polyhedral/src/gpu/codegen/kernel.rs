//! A kernel, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use super::Hopper;
use crate::code::{Address, Code, Expr, Instance, Node, Place, Register, Var, walk};
use crate::gpu::plan::{GridAxis, TensorMap};
use crate::gpu::target::{Card, MAX_THREADS, MmaShape};
use crate::reduction::Operator;
use crate::scop::{ArrayId, Precision, StmtId};

/// A GPU kernel. Grid and block are both one-dimensional, so no extent meets the small limits of
/// the other two dimensions.
#[derive(Debug, Clone)]
pub struct Kernel {
    /// How it is mapped, in words.
    pub strategy: String,
    /// The names of the strategies that led to it, outermost first.
    pub chosen_by: Vec<&'static str>,
    /// The statements that it runs.
    pub statements: Vec<StmtId>,
    /// The digits of the block's number, fastest first.
    pub grid: Vec<GridAxis>,
    /// Threads per block.
    pub threads: u32,
    /// The device arrays that it addresses, in order, and whether it writes them.
    pub arrays: Vec<(ArrayId, bool)>,
    /// Those of them whose rows it may access up to the end of a whole vector.
    pub rounds_up: BTreeSet<ArrayId>,
    /// The read-only scalars that it takes, in order.
    pub values: Vec<ArrayId>,
    /// The variables that it takes from the host, in order.
    pub arguments: Vec<Var>,
    /// Its buffers in shared memory: the array whose elements each holds, and how many.
    pub shared: Vec<(ArrayId, i64)>,
    /// The bytes that those take, each aligned for the widest access, and then its mbarriers.
    pub shared_bytes: i64,
    /// What TMA copies from. A kernel that has any runs on sm_90 alone.
    pub tensor_maps: Vec<TensorMap>,
    /// Whether one thread may write an element of shared memory while another is at a statement that would
    /// read it, were its guard true. A load from them must then stay under its guard.
    pub updates_shared: bool,
    /// Each thread's own buffers, likewise.
    pub locals: Vec<(ArrayId, i64)>,
    /// What each [`Register`] holds.
    pub registers: Vec<Contents>,
    /// The choice that is 1 where the host is to run its threads itself, one after another. It has one block.
    pub on_host: Option<Var>,
    /// What each thread runs.
    pub body: Code<Operation>,
}

impl Kernel {
    /// Whether its threads wait for each other, and so may see what others have written.
    pub fn has_barrier(&self) -> bool {
        let mut found = false;
        walk(&self.body, &mut |node| {
            found |= *node == Node::Leaf(Operation::Barrier)
        });
        found
    }

    pub(crate) fn runs_on(&self, card: &Card) -> bool {
        let mut runs = self.shared_bytes <= card.shared_bytes;
        walk(&self.body, &mut |node| match node {
            Node::Leaf(Operation::Mma { shape, .. }) => runs &= card.mma.contains(shape),
            Node::Leaf(Operation::Commit) => runs &= card.has_async_copy,
            Node::Leaf(Operation::Hopper(_)) => runs &= card.has_wgmma,
            _ => {}
        });
        runs
    }

    /// How many of its blocks should fit on a multiprocessor: a second works while the first waits at a barrier.
    pub fn blocks_per_sm(&self, card: &Card) -> u32 {
        let has_room = self.tensor_maps.is_empty()
            && 2 * i64::from(self.threads) <= card.threads_per_sm.min(MAX_THREADS)
            && 2 * i64::from(self.threads * self.accumulator_words()) < card.registers_per_sm;
        if has_room { 2 } else { 1 }
    }

    /// The 32-bit registers in which a thread keeps the sums of its tensor cores.
    fn accumulator_words(&self) -> u32 {
        let mut words = BTreeMap::new();
        walk(&self.body, &mut |node| {
            if let Node::Leaf(Operation::Mma { shape, sums, .. }) = node {
                let each = if shape.precision == Precision::Double {
                    2
                } else {
                    1
                };
                words.extend(sums.iter().map(|sum| (sum.0, each)));
            }
        });
        words.into_values().sum()
    }
}

/// The type of a [`Register`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    /// An element of this array of the SCoP.
    Element(ArrayId),
    /// An f32. Narrower floats are converted on their way in and out.
    Single,
    /// 32 bits of a tensor core's operands, other than f64.
    Packed,
}

/// A leaf of a kernel's body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operation {
    /// Runs an instance.
    Compute(Instance),
    /// Multiplies some factors of one of an instance's [products](crate::SumOfProducts).
    Factors {
        /// Gets the result. Those of several instances are packed, the first in the lowest bits.
        into: Register,
        /// The instances.
        instances: Vec<Instance>,
        /// The product.
        term: usize,
        /// Its factors. The first of all brings the product's sign with it.
        factors: Vec<usize>,
    },
    /// `sums += left * right` on a tensor core, which every lane must reach.
    Mma {
        /// The instruction.
        shape: MmaShape,
        /// The lane's part of the `M x K` operand.
        left: Vec<Register>,
        /// Its part of the `K x 8` operand.
        right: Vec<Register>,
        /// Its part of the result.
        sums: Vec<Register>,
    },
    /// PTX's `ldmatrix`: reads four 8 x 8 matrices of 16-bit elements, of which each lane names a row.
    LoadMatrices {
        /// The lane's part of each.
        into: Vec<Register>,
        /// In shared memory.
        row: Address,
        /// Whether rows and columns are swapped.
        transposed: bool,
    },
    /// Starts to copy 4, 8 or 16 aligned bytes from global to shared memory.
    Copy {
        /// The first element.
        from: Address,
        /// Where it goes.
        to: Address,
        /// The number of elements.
        count: i64,
    },
    /// Closes a group of the thread's copies.
    Commit,
    /// Waits until only this many of the thread's latest groups are still under way.
    Await(u32),
    /// Copies the second register to the first.
    Move(Register, Register),
    /// Makes an f32 maximum no less than the least finite number, so that `x - maximum` is no NaN for an `x`
    /// of minus infinity. Then `factor = exp(factor - maximum)`.
    Rescale {
        /// Holds the maximum as it was.
        factor: Register,
        /// As it is.
        maximum: Register,
    },
    /// Keeps only these bits of a [`Contents::Packed`].
    Mask(Register, u32),
    /// Divides the first register by the second.
    Divide(Register, Register),
    /// Exchanges the contents of two registers.
    Swap(Register, Register),
    /// Reads consecutive elements at once. The address is aligned to their total size.
    Load(Vec<Register>, Address),
    /// Writes consecutive elements at once. The address is aligned to their total size.
    Store(Vec<Register>, Address),
    /// Writes each of these consecutive elements if its register has been written since it was
    /// cleared. A load does not count.
    StoreIfWritten(Vec<Register>, Address),
    /// Sets registers to zero.
    Clear(Vec<Register>),
    /// Sets a register to the operator's identity.
    Identity(Register, Operator),
    /// `into = into operator from`
    Combine {
        /// The operator.
        operator: Operator,
        /// The accumulator.
        into: Place,
        /// The term.
        from: Register,
    },
    /// The same for the total of updates that may not have happened: `into` is written only if it
    /// changes.
    CombineIfChanged {
        /// The operator.
        operator: Operator,
        /// The accumulator.
        into: Place,
        /// The total, or the operator's identity.
        from: Register,
    },
    /// A warp shuffle, which every lane must reach.
    Exchange {
        /// Gets the value.
        into: Register,
        /// Has it, in the other lane.
        from: Register,
        /// The bits in which that lane's number differs.
        mask: u32,
    },
    /// TMA, `wgmma` and what orders them.
    Hopper(Hopper),
    /// Waits for the block's other threads.
    Barrier,
}

impl Operation {
    fn instances(&self) -> &[Instance] {
        match self {
            Self::Compute(instance) => std::slice::from_ref(instance),
            Self::Factors { instances, .. } => instances,
            _ => &[],
        }
    }

    pub(crate) fn places(&self) -> Vec<&Place> {
        match self {
            Self::Combine { into, .. } | Self::CombineIfChanged { into, .. } => vec![into],
            _ => self
                .instances()
                .iter()
                .flat_map(|own| &own.places)
                .collect(),
        }
    }

    pub(crate) fn addresses(&self) -> Vec<&Address> {
        match self {
            Self::Load(_, address) | Self::Store(_, address) | Self::StoreIfWritten(_, address) => {
                vec![address]
            }
            Self::LoadMatrices { row, .. } => vec![row],
            Self::Copy { from, to, .. } => vec![from, to],
            Self::Hopper(operation) => operation.addresses(),
            _ => self
                .places()
                .into_iter()
                .filter_map(Place::address)
                .collect(),
        }
    }

    /// The expressions that it evaluates.
    pub(crate) fn operands(&self) -> Vec<&Expr> {
        let indices = self.addresses().into_iter().flat_map(Address::indices);
        indices.chain(self.integers()).collect()
    }

    /// Those that are not in an address.
    pub(crate) fn integers(&self) -> Vec<&Expr> {
        match self {
            Self::Hopper(operation) => operation.integers(),
            _ => (self.instances().iter().flat_map(|own| &own.iterators)).collect(),
        }
    }
}

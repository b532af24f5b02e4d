//! A mapped SCoP, as plain data.

use std::collections::BTreeMap;

use crate::code::{Bindings, Code, Cond, Expr, Node, Var, walk};
use crate::reduction::Operator;
use crate::scop::{ArrayId, Precision, StmtId};
use crate::{Placements, SubscriptBounds};

/// Everything that a code generator needs to run a SCoP on a GPU.
#[derive(Debug)]
pub struct Program {
    /// The width of the kernels' integers.
    pub width: IndexWidth,
    /// No integer overflows while every parameter is within plus or minus this. The host computes
    /// in 64 bits.
    pub parameter_limit: i64,
    /// What the run condition requires of the parameters, and what is wrong otherwise.
    pub requirements: Vec<(Cond, String)>,
    /// The arrays that kernels use.
    pub arrays: Vec<DeviceArray>,
    /// What kernels must check subscripts from data against.
    pub bounds: SubscriptBounds,
    /// The terms of an estimate of the executed operations.
    pub work: Vec<Work>,
    /// The host's loops around the launches. Each leaf is a position in `kernels`.
    pub host: Code<usize>,
    /// The kernels.
    pub kernels: Vec<Kernel>,
    /// The better plans that were given up, and why.
    pub setbacks: Vec<String>,
    /// What runs at once.
    pub placements: Placements,
}

impl Program {
    /// The most elements that `array` may have. Beyond [`IndexWidth::NARROW_ELEMENTS`] its offsets are
    /// computed in 64 bits, also from narrow subscripts.
    pub fn element_limit(&self, array: ArrayId) -> i64 {
        let extents = self
            .arrays
            .iter()
            .find(|each| each.id == array)
            .map_or(&[][..], |found| &found.extents);
        let size = extents
            .iter()
            .try_fold(1i64, |size, extent| size.checked_mul(extent.as_constant()?));
        let is_small =
            extents.len() < 2 || size.is_some_and(|size| size <= IndexWidth::NARROW_ELEMENTS);
        if self.width == IndexWidth::Narrow && is_small {
            IndexWidth::NARROW_ELEMENTS
        } else {
            IndexWidth::WIDE_ELEMENTS
        }
    }

    /// Those of a kernel's arrays whose masks it takes, in order.
    pub fn masks(&self, kernel: &Kernel) -> Vec<ArrayId> {
        let masked = self.arrays.iter().filter(|array| array.is_masked);
        let written = masked.filter(|array| kernel.arrays.contains(&(array.id, true)));
        written.map(|array| array.id).collect()
    }

    /// The SCoP's array that has the same type of elements as `array`.
    pub fn element_of(&self, array: ArrayId) -> ArrayId {
        let found = self.arrays.iter().find(|each| each.id == array);
        found.map_or(array, |found| found.like)
    }
}

/// The width of a kernel's counters and subscripts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexWidth {
    /// 32 bits.
    Narrow,
    /// 64 bits.
    Wide,
}

impl IndexWidth {
    /// An offset plus or minus this much still fits, so a constant may be split off it.
    pub const SLACK: i64 = 1 << 16;

    /// The most elements whose offsets have 32 bits.
    pub const NARROW_ELEMENTS: i64 = i32::MAX as i64 - Self::SLACK;
    /// The most elements that any device array may have.
    pub const WIDE_ELEMENTS: i64 = 1 << 59;
}

/// A box of an array. It is empty if a size is 0.
#[derive(Debug, Clone, Default)]
pub struct Window {
    /// Its least subscripts.
    pub origin: Vec<Expr>,
    /// Its sizes.
    pub sizes: Vec<Expr>,
}

/// A box with gaps. It is empty if a size is 0 or less.
#[derive(Debug, Clone)]
pub struct StridedWindow {
    /// Its least subscripts, and how many it has in each dimension.
    pub window: Window,
    /// The distance between those.
    pub steps: Vec<i64>,
}

/// An array's dense, row-major copy on the device. It has the host's subscripts.
#[derive(Debug)]
pub struct DeviceArray {
    /// One of the SCoP's arrays, or past those a scratch array of the mapper's.
    pub id: ArrayId,
    /// The SCoP's array that has the same type of elements.
    pub like: ArrayId,
    /// Whether it is a scratch array that takes turns with `like`, and so must have its extents.
    pub is_twin: bool,
    /// The allocated sizes, which [`Var::Extent`] stands for. Rows are padded.
    pub extents: Vec<Expr>,
    /// The box around every access to `like`. The run condition must keep it inside the array.
    pub touched: Window,
    /// Whether the SCoP writes to it.
    pub written: bool,
    /// Whether it is a scalar that kernels take as an argument, and so has no device memory.
    pub by_value: bool,
    /// The box that is copied to the device first.
    pub copy_in: Option<Window>,
    /// What is copied back at the end.
    pub copy_out: Code<StridedWindow>,
    /// Whether kernels mark each element that they write, so that only those are copied back.
    pub is_masked: bool,
}

/// `operations` times the product of `extents`, if `runs` holds.
#[derive(Debug)]
pub struct Work {
    /// Whether the statement runs at all.
    pub runs: Cond,
    /// The operations of one instance.
    pub operations: u32,
    /// The sizes of the box around its domain.
    pub extents: Vec<Expr>,
}

/// One dimension of a kernel's grid of tiles.
#[derive(Debug)]
pub struct GridAxis {
    /// The block's tile, from `first` to `last`.
    pub var: Var,
    /// Evaluated on the host.
    pub first: Expr,
    /// Evaluated on the host.
    pub last: Expr,
}

/// A GPU kernel. Grid and block are both one-dimensional, so no extent meets the small limits of
/// the other two dimensions.
#[derive(Debug)]
pub struct Kernel {
    /// How it is mapped, in words.
    pub strategy: String,
    /// The statements that it runs.
    pub statements: Vec<StmtId>,
    /// The digits of the block's number, fastest first.
    pub grid: Vec<GridAxis>,
    /// Threads per block.
    pub threads: u32,
    /// The device arrays that it addresses, in order, and whether it writes them.
    pub arrays: Vec<(ArrayId, bool)>,
    /// The read-only scalars that it takes, in order.
    pub values: Vec<ArrayId>,
    /// The variables that it takes from the host.
    pub arguments: Vec<Var>,
    /// Its buffers in shared memory: the array whose elements each holds, and how many.
    pub shared: Vec<(ArrayId, i64)>,
    /// Whether one thread may write an element of those while another is at a statement that would
    /// read it, were its guard true. A load from them must then stay under its guard.
    pub updates_shared: bool,
    /// Each thread's own buffers, likewise.
    pub locals: Vec<(ArrayId, i64)>,
    /// What each [`Register`] holds.
    pub registers: Vec<Contents>,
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

    /// The 32-bit registers in which a thread keeps the sums of its tensor cores.
    pub fn accumulator_words(&self) -> u32 {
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
    /// Two 16-bit operands of a tensor core.
    Pair,
}

/// The `M x 8 x K` product that a warp's tensor core adds to a tile. PTX's `mma.sync` says which
/// lane holds which element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MmaShape {
    /// The type of its operands.
    pub precision: Precision,
    /// `M`
    pub rows: i64,
    /// `K`
    pub steps: i64,
}

/// A thread's variable: a position in [`Kernel::registers`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Register(pub usize);

/// An element in memory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    /// In a device array, by subscripts.
    Global(ArrayId, Vec<Expr>),
    /// In one of [`Kernel::shared`], by offset. The terms of an offset may wrap, since its sum is small.
    Shared(usize, Expr),
    /// In one of [`Kernel::locals`], by offset.
    Local(usize, Expr),
}

/// Where a statement finds an element.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// In a register.
    Register(Register),
    /// In memory.
    Memory(Address),
    /// In one of [`Kernel::values`].
    Value(ArrayId),
    /// In memory that other threads update too. A read gives the operator's identity, and a write
    /// combines its value with the element atomically.
    Atomic(Address, Operator),
}

/// One instance of a statement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    /// The statement.
    pub statement: StmtId,
    /// The values of its source loops.
    pub iterators: Vec<Expr>,
    /// The element of each of its accesses.
    pub places: Vec<Place>,
}

/// A leaf of a kernel's body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operation {
    /// Runs an instance.
    Compute(Instance),
    /// Multiplies some factors of one of an instance's [products](crate::SumOfProducts).
    Factors {
        /// Gets the result.
        into: Register,
        /// The instance.
        instance: Instance,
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
    /// Waits for the block's other threads.
    Barrier,
}

impl Address {
    /// Its subscripts, or its offset.
    pub fn indices(&self) -> &[Expr] {
        match self {
            Self::Global(_, subscripts) => subscripts,
            Self::Shared(_, offset) | Self::Local(_, offset) => std::slice::from_ref(offset),
        }
    }

    /// The address `count` elements further along its row.
    #[must_use]
    pub fn after(&self, count: i64) -> Self {
        let mut moved = self.clone();
        if let Some(last) = moved.indices_mut().last_mut() {
            *last = last.clone() + count;
        }
        moved
    }

    pub(crate) fn indices_mut(&mut self) -> &mut [Expr] {
        match self {
            Self::Global(_, subscripts) => subscripts,
            Self::Shared(_, offset) | Self::Local(_, offset) => std::slice::from_mut(offset),
        }
    }
}

impl Place {
    fn address(&self) -> Option<&Address> {
        match self {
            Self::Memory(address) | Self::Atomic(address, _) => Some(address),
            Self::Register(_) | Self::Value(_) => None,
        }
    }
}

impl Instance {
    pub(crate) fn substitute(mut self, bindings: &Bindings) -> Self {
        let indices = self.places.iter_mut().flat_map(|place| match place {
            Place::Memory(address) | Place::Atomic(address, _) => address.indices_mut(),
            Place::Register(_) | Place::Value(_) => &mut [],
        });
        for expr in indices.chain(&mut self.iterators) {
            *expr = expr.substitute(bindings);
        }
        self
    }
}

impl Operation {
    fn instance(&self) -> Option<&Instance> {
        match self {
            Self::Compute(instance) | Self::Factors { instance, .. } => Some(instance),
            _ => None,
        }
    }

    pub(crate) fn places(&self) -> &[Place] {
        match self {
            Self::Combine { into, .. } | Self::CombineIfChanged { into, .. } => {
                std::slice::from_ref(into)
            }
            _ => self.instance().map_or(&[], |instance| &instance.places),
        }
    }

    pub(crate) fn addresses(&self) -> Vec<&Address> {
        match self {
            Self::Load(_, address) | Self::Store(_, address) | Self::StoreIfWritten(_, address) => {
                vec![address]
            }
            Self::LoadMatrices { row, .. } => vec![row],
            Self::Copy { from, to, .. } => vec![from, to],
            _ => self.places().iter().filter_map(Place::address).collect(),
        }
    }

    /// The expressions that it evaluates.
    pub(crate) fn operands(&self) -> Vec<&Expr> {
        let indices = self.addresses().into_iter().flat_map(Address::indices);
        indices.chain(self.iterators()).collect()
    }

    pub(crate) fn iterators(&self) -> &[Expr] {
        self.instance().map_or(&[], |instance| &instance.iterators)
    }
}

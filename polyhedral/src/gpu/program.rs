//! A mapped SCoP, as plain data.

use crate::code::{Code, Cond, Expr, Var};
use crate::reduction::Operator;
use crate::scop::{ArrayId, StmtId};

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
    /// The terms of an estimate of the executed operations.
    pub work: Vec<Work>,
    /// The host's loops around the launches. Each leaf is a position in `kernels`.
    pub host: Code<usize>,
    /// The kernels.
    pub kernels: Vec<Kernel>,
    /// The better plans that were given up, and why.
    pub setbacks: Vec<String>,
}

/// The width of a kernel's counters, subscripts and offsets.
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

    /// The most elements that a device array may have.
    pub fn element_limit(self) -> i64 {
        match self {
            Self::Narrow => i64::from(i32::MAX) - Self::SLACK,
            Self::Wide => 1 << 59,
        }
    }
}

/// A box of an array. It is empty if a size is 0.
#[derive(Debug, Clone)]
pub struct Window {
    /// Its least subscripts.
    pub origin: Vec<Expr>,
    /// Its sizes.
    pub sizes: Vec<Expr>,
}

/// An array's dense, row-major copy on the device. It has the host's subscripts.
#[derive(Debug)]
pub struct DeviceArray {
    /// The array.
    pub id: ArrayId,
    /// The allocated sizes, which [`Var::Extent`] stands for. Rows are padded.
    pub extents: Vec<Expr>,
    /// The box around every access. The run condition must keep it inside the array.
    pub touched: Window,
    /// Whether the SCoP writes to it.
    pub written: bool,
    /// Whether it is a scalar that kernels take as an argument, and so has no device memory.
    pub by_value: bool,
    /// The box that is copied to the device first.
    pub copy_in: Option<Window>,
    /// The box that is copied back at the end.
    pub copy_out: Option<Window>,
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
    /// The buffer through which two kernels pass partial results.
    pub scratch: Option<Scratch>,
    /// The variables that it takes from the host.
    pub arguments: Vec<Var>,
    /// Its buffers in shared memory: the array whose elements each holds, and how many.
    pub shared: Vec<(ArrayId, i64)>,
    /// Each thread's own buffers, likewise.
    pub locals: Vec<(ArrayId, i64)>,
    /// For each [`Register`], the array whose element it holds.
    pub registers: Vec<ArrayId>,
    /// What each thread runs.
    pub body: Code<Operation>,
}

/// Device memory for the partial results of one reduction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scratch {
    /// The reduction.
    pub statement: StmtId,
    /// The array whose elements it holds.
    pub array: ArrayId,
    /// How many.
    pub length: i64,
}

/// A thread's variable: a position in [`Kernel::registers`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Register(pub usize);

/// An element in memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    /// In a device array, by subscripts.
    Global(ArrayId, Vec<Expr>),
    /// In one of [`Kernel::shared`], by offset.
    Shared(usize, Expr),
    /// In one of [`Kernel::locals`], by offset.
    Local(usize, Expr),
    /// In [`Kernel::scratch`], by offset.
    Scratch(Expr),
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

/// A leaf of a kernel's body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operation {
    /// Runs one instance.
    Compute {
        /// Of this statement.
        statement: StmtId,
        /// The values of its source loops.
        iterators: Vec<Expr>,
        /// The element of each of its accesses.
        places: Vec<Place>,
    },
    /// Reads consecutive elements at once. The address is aligned to their total size.
    Load(Vec<Register>, Address),
    /// Writes consecutive elements at once. The address is aligned to their total size.
    Store(Vec<Register>, Address),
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
            Self::Shared(_, offset) | Self::Local(_, offset) | Self::Scratch(offset) => {
                std::slice::from_ref(offset)
            }
        }
    }
}

impl Operation {
    pub(crate) fn places(&self) -> &[Place] {
        match self {
            Self::Compute { places, .. } => places,
            Self::Combine { into, .. } => std::slice::from_ref(into),
            _ => &[],
        }
    }

    pub(crate) fn addresses(&self) -> Vec<&Address> {
        if let Self::Load(_, address) | Self::Store(_, address) = self {
            return vec![address];
        }
        let address = |place| match place {
            &Place::Memory(ref address) | &Place::Atomic(ref address, _) => Some(address),
            Place::Register(_) | Place::Value(_) => None,
        };
        self.places().iter().filter_map(address).collect()
    }

    /// The expressions that it evaluates.
    pub(crate) fn operands(&self) -> Vec<&Expr> {
        let mut all: Vec<_> = self
            .addresses()
            .into_iter()
            .flat_map(Address::indices)
            .collect();
        if let Self::Compute { iterators, .. } = self {
            all.extend(iterators);
        }
        all
    }
}

//! A SCoP that is mapped to a CPU, as plain data.

use crate::SubscriptBounds;
use crate::check::Placements;
use crate::code::{Address, Instance, Register};
use crate::code::{Code, Cond, Expr, Var};
use crate::isl::Schedule;
use crate::offload::{DeviceArray, Work};
use crate::reduction::Operator;
use crate::scop::ArrayId;

/// Everything that a code generator needs to run a SCoP on a CPU.
#[non_exhaustive]
pub struct Program {
    /// The order of the instances, after tiling and before unrolling.
    pub schedule: Schedule,
    /// No 64-bit integer overflows while every parameter is within plus or minus this.
    pub parameter_limit: i64,
    /// What the run condition requires of the parameters, and what is wrong otherwise.
    pub requirements: Vec<(Cond, String)>,
    /// What subscripts from data must be checked against.
    pub bounds: SubscriptBounds,
    /// The terms of an estimate of the executed operations.
    pub work: Vec<Work>,
    /// What [`Address::Global`] names. The host's arrays are used in place, and any other is as large
    /// as its `touched` box. None has extents or copies.
    pub arrays: Vec<DeviceArray>,
    /// Each thread's own buffers: the array whose elements each holds, and how many.
    pub locals: Vec<(ArrayId, i64)>,
    /// The array whose elements each [`Register`] holds.
    pub registers: Vec<ArrayId>,
    /// The code.
    pub body: Code<Operation>,
    /// The better plans that were given up, and why.
    pub setbacks: Vec<String>,
    /// What different threads run at once.
    pub threads: Placements,
    /// What runs at once, on threads or on vector lanes.
    pub lanes: Placements,
}

/// A counted loop, as [`Node::For`](crate::code::Node::For).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loop {
    /// The counter.
    pub var: Var,
    /// Its first value.
    pub first: Expr,
    /// The value that it does not pass.
    pub last: Expr,
    /// Its increment, which is positive.
    pub step: i64,
    /// What is repeated.
    pub body: Code<Operation>,
}

/// A leaf of a program's body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operation {
    /// Runs an instance.
    Compute(Instance),
    /// Reads an element.
    Load(Register, Address),
    /// Writes an element.
    Store(Register, Address),
    /// Sets an element to the operator's identity.
    Reset(Address, Operator),
    /// `into = into operator from`
    Combine {
        /// The operator.
        operator: Operator,
        /// The accumulator.
        into: Address,
        /// The partial result.
        from: Address,
        /// Whether the updates in it may not have happened. `into` is then written only if it changes.
        is_conditional: bool,
    },
    /// A loop whose iterations may run on different threads. They do not nest.
    Threads {
        /// The loop.
        each: Loop,
        /// Whether all iterations take about equally long.
        balanced: bool,
    },
    /// An innermost loop that carries no dependence through [`Address::Global`].
    Lanes {
        /// The loop.
        each: Loop,
        /// Whether it accumulates in registers, in any order.
        reduces: bool,
    },
    /// One on registers that each hold a vector of so many lanes.
    Vector(i64, VectorOperation),
}

/// A step of a register tile. Lanes lie along the last subscript.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum VectorOperation {
    /// Runs an instance in each lane. Its places are registers, and it has no counter or branch.
    Compute(Instance),
    /// Reads one element into every lane.
    Broadcast(Register, Address),
    /// Reads the elements from an address on, but no more than so many.
    Load(Register, Address, Expr),
    /// Writes them.
    Store(Register, Address, Expr),
}

//! The steps of a plan. Buffers are positions in the plan's list, and tiles in that of the [`Forall`].

use super::{BoxTile, Mma, ThreadLayout};
use crate::analysis::flat::Tiling;
use crate::analysis::reference::Element;
use crate::code::{Bindings, Code, Cond, Expr};
use crate::isl::Set;
use crate::reduction::Operator;
use crate::scop::{ArrayId, StmtId};

#[derive(Clone)]
pub enum Step {
    Forall(Box<Forall>),
    Fill(Fill),
    WriteBack(WriteBack),

    // These are derived from the others.
    /// Closes a group of the thread's fills.
    Commit,
    /// Waits until only this many of the thread's latest groups are still under way.
    Await(i64),
    Barrier,

    // These stand in a `Forall`.
    /// Sets a tile to an operator's identity, or else to zero.
    Reset(usize, Option<Operator>),
    /// Reads a tile from global memory, at those of its points that are in `{ [t] }`.
    Load(usize, Set),
    /// Reads all that the device array has of a tile, which takes fewer tests.
    LoadAll(usize),
    /// Writes a tile to global memory, at those of its points that are in `{ [t] }`.
    Store(usize, Set),
    /// The same, but only the registers that a statement has written.
    StoreIfWritten(usize, Set),
    Compute(Box<Compute>),
    Gather(Box<Gather>),
    /// Combines a tile over this many neighbouring lanes, up to a warp. Its totals are then in some of them.
    ReduceLanes(usize, Operator, i64),
    /// Puts each warp's results for a tile in a buffer.
    Publish {
        tile: usize,
        buffer: usize,
    },
    /// Combines those over the block.
    ReduceWarps {
        tile: usize,
        operator: Operator,
        buffer: usize,
    },
    /// Combines a tile of totals into the accumulator of a reduction, at each point that has a term.
    Update(StmtId, usize),
    /// A step of the online softmax: combines the tile `partial` over a row's lanes into `maximum`, and leaves in
    /// `factor` what that does to `exp(x - maximum)`.
    Rescale {
        maximum: usize,
        partial: usize,
        factor: usize,
        operator: Operator,
    },
    /// Multiplies the first tile by the second, which may have fewer dimensions.
    Multiply(usize, usize),
    /// Likewise.
    Divide(usize, usize),
    /// Replaces each value of a tile by the combination of those before it in its warp, along the last
    /// axis of the layout, and puts each warp's total in a buffer.
    ScanLanes {
        tile: usize,
        operator: Operator,
        buffer: usize,
    },
    /// Extends that to the block, starting from the tile `carry`, into which the block's total then goes.
    ScanWarps {
        tile: usize,
        operator: Operator,
        buffer: usize,
        carry: usize,
    },
}

/// Steps that run for each point of a layout. No point depends on another.
#[derive(Clone)]
pub struct Forall {
    pub layout: ThreadLayout,
    /// The dimensions that identify a point: those of the layout, and of the loops around it.
    pub point_dims: Vec<u32>,
    /// What holds at every point.
    pub context: Set,
    /// How many of a thread's points are run as one piece of code, with their accesses merged.
    pub unroll: usize,
    /// Whether all of a point's lanes run its steps, and not only the first. They may write only to registers.
    pub is_replicated: bool,
    pub registers: Vec<RegisterTile>,
    pub private: Vec<PrivateArray>,
    pub steps: Code<Step>,
}

/// An element that a thread keeps in registers.
#[derive(Clone)]
pub struct RegisterTile {
    pub element: Element,
    /// Points that agree on these dimensions share a register.
    pub dims: Vec<u32>,
    /// Whether it holds partial results, so that statements use it only where a [`Partial`] says so.
    pub is_partial: bool,
    /// Tiles of different foralls that have one number here are the same registers.
    pub carried: Option<usize>,
}

/// A temporary of which a thread needs only a few elements at a time.
#[derive(Clone)]
pub struct PrivateArray {
    pub array: ArrayId,
    /// The subscripts that tell those apart, with their sizes.
    pub kept: Vec<(usize, i64)>,
}

/// Where a statement finds an element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Registers(usize),
    Private(usize),
    Shared(usize),
    Global,
}

/// A copy from global to shared memory, by all threads.
#[derive(Clone)]
pub struct Fill {
    pub buffer: usize,
    /// The buffer's array, or its double buffer.
    pub from: ArrayId,
    /// `{ Array[a] }`, or else all that the device array has of the buffer.
    pub elements: Option<Set>,
    /// For a ring, the part that is filled, counted from that of the loop's iteration.
    pub ahead: i64,
}

/// A copy from shared to global memory, by all threads.
#[derive(Clone)]
pub struct WriteBack {
    pub buffer: usize,
    /// The buffer's array, or its double buffer.
    pub to: ArrayId,
    /// `{ Array[a] }`
    pub elements: Set,
    /// If so, only those in this box.
    pub within: Option<BoxTile>,
}

/// Runs statements at each point.
#[derive(Clone)]
pub struct Compute {
    /// In order.
    pub nests: Vec<Nest>,
    pub method: Method,
    /// If so, only the instances in the current tile of one of the loops.
    pub tile: Option<Tiling>,
    /// The buffers that hold its operands for that tile.
    pub operands: Vec<usize>,
    /// If so, only the points at which this holds, and neighbouring blocks may compute them too.
    pub halo: Option<Cond>,
    /// Whether an earlier step has run the same instances, whose results were only in registers.
    pub is_repeat: bool,
    /// The arrays of which it reads a stand-in, for the online softmax: later steps make up for the difference.
    pub provisional: Vec<ArrayId>,
}

/// Statements that share their loops.
#[derive(Clone)]
pub struct Nest {
    pub statements: Vec<StmtId>,
    /// The dimensions that order a point's instances, outermost first.
    pub loops: Vec<u32>,
    pub partial: Option<Partial>,
}

/// A statement only adds its term to a tile of partial results, which takes the place of two of its
/// accesses. Its other writes are dropped.
#[derive(Clone, Copy)]
pub struct Partial {
    pub tile: usize,
    pub read: usize,
    pub write: usize,
}

#[derive(Clone)]
pub enum Method {
    /// A point's thread runs its loops.
    Loops,
    /// A point's lanes share them.
    Cyclic(Cyclic),
    /// A tile of a contraction's steps, for all of a thread's points at once.
    Product(Product),
}

/// A cyclic distribution of a reduction's terms.
#[derive(Clone, Copy)]
pub struct Cyclic {
    /// The loop along which neighbouring lanes run.
    pub dim: u32,
    /// How many neighbouring terms each takes at once.
    pub run: i64,
    /// How many of its runs a lane loads before it waits for the first.
    pub in_flight: i64,
    /// A loop that is also dealt out to blocks, and to how many at most.
    pub blocks: Option<(u32, i64)>,
}

/// A contraction whose layout starts with its column and its row.
#[derive(Clone)]
pub struct Product {
    /// The tile of results.
    pub result: usize,
    /// `{ [t] }`: the points that have one.
    pub users: Set,
    /// The first and last step of the block.
    pub steps: (Expr, Expr),
    pub mma: Option<Mma>,
}

/// A point's lanes combine a reduction's partial results from an earlier kernel.
#[derive(Clone)]
pub struct Gather {
    pub statement: StmtId,
    pub tile: usize,
    /// Where each is, in `Step(0)`.
    pub from: Element,
    /// The first and last value of that.
    pub chunks: (Expr, Expr),
}

impl Step {
    /// The statements that it runs itself, or updates the accumulator of.
    pub fn statements(&self) -> Vec<StmtId> {
        match self {
            Self::Compute(compute) => compute
                .nests
                .iter()
                .flat_map(|nest| nest.statements.clone())
                .collect(),
            Self::Update(statement, _) => vec![*statement],
            _ => Vec::new(),
        }
    }
}

impl Forall {
    /// With no steps, and the usual unrolling.
    pub fn new(layout: ThreadLayout, point_dims: Vec<u32>, context: &Set) -> Self {
        Self {
            unroll: layout.run(),
            is_replicated: false,
            layout,
            point_dims,
            context: context.clone(),
            registers: Vec::new(),
            private: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// How many registers a thread has for a tile.
    pub fn registers_of(&self, tile: usize) -> i64 {
        let axes = self.layout.axes.iter();
        let own = axes.filter(|axis| self.registers[tile].dims.contains(&axis.dim));
        own.map(|axis| axis.owned()).product()
    }

    pub fn add_tile(&mut self, element: &Element, dims: &[u32], is_partial: bool) -> usize {
        self.registers.push(RegisterTile {
            element: element.clone(),
            dims: dims.to_vec(),
            is_partial,
            carried: None,
        });
        self.registers.len() - 1
    }
}

impl From<Forall> for Step {
    fn from(forall: Forall) -> Self {
        Self::Forall(Box::new(forall))
    }
}

impl From<Compute> for Step {
    fn from(compute: Compute) -> Self {
        Self::Compute(Box::new(compute))
    }
}

impl Compute {
    pub fn of(nests: impl IntoIterator<Item = Nest>) -> Self {
        Self {
            nests: nests.into_iter().collect(),
            method: Method::Loops,
            tile: None,
            operands: Vec::new(),
            halo: None,
            is_repeat: false,
            provisional: Vec::new(),
        }
    }
}

impl Nest {
    pub fn new(statements: &[StmtId], loops: &[u32]) -> Self {
        Self {
            statements: statements.to_vec(),
            loops: loops.to_vec(),
            partial: None,
        }
    }
}

impl Fill {
    /// All of a buffer that is no ring.
    pub fn whole(buffer: usize, from: ArrayId) -> Self {
        Self {
            buffer,
            from,
            elements: None,
            ahead: 0,
        }
    }
}

impl PrivateArray {
    pub fn len(&self) -> i64 {
        self.kept.iter().map(|(_, size)| size).product()
    }

    pub fn offset(&self, element: &Element, at: &Bindings) -> Expr {
        let step = |offset: Expr, &(dim, size): &(usize, i64)| {
            offset * size + element.subscripts[dim].substitute(at)
        };
        self.kept.iter().fold(Expr::default(), step)
    }
}

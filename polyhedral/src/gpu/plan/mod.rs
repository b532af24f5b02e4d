//! A kernel as a tree of steps. Strategies make plans, the checker judges them, and `codegen` writes
//! their code.

mod barriers;
mod box_tile;
mod layout;
mod mma;
mod operand_tile;
mod step;

use std::rc::Rc;

pub use box_tile::{BoxTile, Ranges, ranges_of};
pub use layout::{Axis, ThreadLayout, digits};
pub use mma::{Corner, Mma, SQUARE, Side};
pub use operand_tile::{OperandTile, Order, SWIZZLE, TensorMap, sectors};
pub use step::{
    Compute, Cyclic, Fill, Forall, Gather, Method, Nest, Partial, PrivateArray, Product,
    RegisterTile, Source, Step, WriteBack,
};

use crate::analysis::flat::{FlatSchedule, Tiling, pin, range};
use crate::analysis::reference::Element;
use crate::code::{Code, Expr, Node, Var, walk};
use crate::gpu::target::{MBARRIER_BYTES, WARP, buffer_bytes, vector_width};
use crate::isl::{Result, Set};
use crate::scop::{ArrayId, StmtId};

/// One dimension of a kernel's grid of tiles.
#[derive(Debug, Clone)]
pub struct GridAxis {
    /// The block's tile, from `first` to `last`.
    pub var: Var,
    /// Evaluated on the host.
    pub first: Expr,
    /// Evaluated on the host.
    pub last: Expr,
}

/// What a kernel does. All threads of a block take the same way through its loops and branches.
#[derive(Clone)]
pub struct KernelPlan<'a> {
    /// How it is mapped, in words.
    pub description: String,
    pub schedule: Rc<FlatSchedule<'a>>,
    pub statements: Vec<StmtId>,
    /// The dimensions that the host's loops fix.
    pub host: Vec<u32>,
    /// `{ [host loops] }`: when it is launched. One more dimension is a loop of its own, over [`Var::Wave`].
    pub launches: Set,
    pub grid: Vec<GridAxis>,
    /// The tile that a block has, if it has one. A wavefront's grid leaves out the last, which follows from the others.
    pub tilings: Vec<Tiling>,
    pub threads: i64,
    /// What holds in every block.
    pub context: Set,
    pub buffers: Vec<SharedBuffer>,
    pub steps: Code<Step>,
}

/// A buffer in shared memory.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a plan has few")]
pub enum SharedBuffer {
    /// One operand. With a `pipeline`, that many tiles of a loop are held at once.
    Operand {
        tile: OperandTile,
        pipeline: Option<(Tiling, i64)>,
    },
    /// Boxes of one array, all of a size. Any two are apart or the same, and then share their storage.
    Boxes(Vec<BoxTile>),
    /// Where warps exchange their partial results, which are like the elements of `like`.
    Partials { like: ArrayId, len: i64 },
}

/// A buffer that is filled a part at a time while a loop reads the earlier parts.
#[derive(Clone, Copy)]
pub struct Ring {
    /// How many parts an iteration reads, from that of its own number on.
    pub window: i64,
    /// How many parts there is room for.
    pub stages: i64,
    /// The loop's counter.
    pub var: Var,
}

impl SharedBuffer {
    pub fn array(&self) -> ArrayId {
        match self {
            Self::Operand { tile, .. } => tile.element.array,
            Self::Boxes(boxes) => boxes[0].array,
            Self::Partials { like, .. } => *like,
        }
    }

    pub fn operand(&self) -> Option<&OperandTile> {
        match self {
            Self::Operand { tile, .. } => Some(tile),
            _ => None,
        }
    }

    pub fn ring(&self) -> Option<Ring> {
        match self {
            Self::Operand { pipeline, .. } => pipeline.map(|(step, stages)| Ring {
                window: 1,
                stages,
                var: Var::Tile(step.dim),
            }),
            Self::Boxes(boxes) => boxes[0].ring(),
            Self::Partials { .. } => None,
        }
    }
}

impl<'a> KernelPlan<'a> {
    /// A plan of one block and no steps, launched in each iteration of `host` in which one of `statements` runs.
    pub fn new(
        schedule: &Rc<FlatSchedule<'a>>,
        host: &[u32],
        statements: Vec<StmtId>,
        threads: i64,
    ) -> Result<Self> {
        let times = schedule.times(statements.iter().copied())?;
        let parameters = pin(&times, host)?.params()?;
        Ok(Self {
            description: String::new(),
            schedule: schedule.clone(),
            statements,
            host: host.to_vec(),
            launches: times.apply(&schedule.projection(host)?)?,
            grid: Vec::new(),
            tilings: Vec::new(),
            threads,
            context: parameters.rough_hull()?.intersect(&schedule.scop.context)?,
            buffers: Vec::new(),
            steps: Vec::new(),
        })
    }

    /// Gives it a block for each tile of `tilings` in the box around its statements.
    pub fn tiled(mut self, tilings: &[Tiling]) -> Result<Self> {
        let times = &self.schedule.times(self.statements.iter().copied())?;
        for &tiling in tilings {
            let (first, last) = self.assume_tiles(tiling, times)?;
            let var = Var::Tile(tiling.dim);
            self.grid.push(GridAxis { var, first, last });
        }
        self.tilings = tilings.to_vec();
        Ok(self)
    }

    /// The first and last tile that `times` meet. Its context then has those of them that are constants.
    pub fn assume_tiles(
        &mut self,
        Tiling { dim, size }: Tiling,
        times: &Set,
    ) -> Result<(Expr, Expr)> {
        let (low, high) = range(times, &self.host, dim)?;
        let (var, time, first, last) = (
            Var::Tile(dim),
            Var::Time(dim),
            low.floor_div(size),
            high.floor_div(size),
        );
        let from = (first.as_constant())
            .map(|first| format!("{var} >= {first} and {time} >= {size} * {first}"));
        let to = (last.as_constant())
            .map(|last| format!("{var} <= {last} and {time} < {size} * ({last} + 1)"));
        for known in from.into_iter().chain(to) {
            let known = Set::parse(&format!("[{var}, {time}] -> {{ : {known} }}"))?;
            self.context = self.context.intersect(&known)?;
        }
        Ok((first, last))
    }

    pub fn add_buffer(&mut self, buffer: SharedBuffer) -> usize {
        self.buffers.push(buffer);
        self.buffers.len() - 1
    }

    /// The elements that a buffer takes.
    pub fn length(&self, buffer: usize) -> i64 {
        match &self.buffers[buffer] {
            SharedBuffer::Operand { tile, pipeline } => {
                tile.len() * pipeline.map_or(1, |(_, stages)| stages)
            }
            SharedBuffer::Boxes(boxes) => self.box_length(boxes) * boxes.len() as i64,
            SharedBuffer::Partials { len, .. } => *len,
        }
    }

    /// That of each of `boxes`, so that all are aligned.
    pub fn box_length(&self, boxes: &[BoxTile]) -> i64 {
        let unit = vector_width(self.schedule.arrays.element_bytes(boxes[0].array));
        (boxes[0].len() + unit - 1) / unit * unit
    }

    pub fn shared_bytes(&self) -> i64 {
        let bytes = |(number, buffer): (usize, &SharedBuffer)| {
            buffer_bytes(
                self.length(number),
                self.schedule.arrays.element_bytes(buffer.array()),
            )
        };
        let mbarriers = self.bulk_ring().map_or(0, |ring| 2 * ring.stages);
        self.buffers.iter().enumerate().map(bytes).sum::<i64>() + mbarriers * MBARRIER_BYTES
    }

    /// The ring that TMA fills, if it has one. Its block then has a producer besides its `threads`.
    pub fn bulk_ring(&self) -> Option<Ring> {
        let first = self.buffers.first()?;
        first.operand()?.tensor_map.as_ref().and(first.ring())
    }

    /// Whether it is a warp at most, whose threads run loops and never meet. The host can run those itself.
    pub fn suits_the_host(&self) -> bool {
        let (mut has_loops, mut is_plain) = (false, self.buffers.is_empty());
        each_step(&self.steps, &mut |step| match step {
            Step::Forall(forall) => is_plain &= forall.layout.lanes == 1,
            Step::Compute(compute) => {
                has_loops |= compute.nests.iter().any(|nest| !nest.loops.is_empty());
                is_plain &= matches!(compute.method, Method::Loops);
            }
            Step::Barrier | Step::Gather(_) => is_plain = false,
            _ => {}
        });
        let is_one_block = self.grid.iter().all(|axis| axis.first == axis.last);
        has_loops && is_plain && is_one_block && self.threads <= WARP
    }

    /// Where the statements of `forall` find `element`, given the `operands` of their step.
    pub fn source(&self, forall: &Forall, operands: &[usize], element: &Element) -> Source {
        let in_registers = |tile: &RegisterTile| !tile.is_partial && tile.element == *element;
        let serves = |&index: &usize| match &self.buffers[index] {
            SharedBuffer::Operand { tile, .. } => {
                operands.contains(&index) && tile.element == *element
            }
            SharedBuffer::Boxes(boxes) => boxes.iter().any(|each| each.elements.contains(element)),
            SharedBuffer::Partials { .. } => false,
        };
        let private = || {
            forall
                .private
                .iter()
                .position(|own| own.array == element.array)
        };
        (forall
            .registers
            .iter()
            .position(in_registers)
            .map(Source::Registers))
        .or_else(|| private().map(Source::Private))
        .or_else(|| (0..self.buffers.len()).find(serves).map(Source::Shared))
        .unwrap_or(Source::Global)
    }
}

/// Calls `visit` on each step, and on those in each [`Forall`].
pub fn each_step<'s>(steps: &'s Code<Step>, visit: &mut dyn FnMut(&'s Step)) {
    walk(steps, &mut |node| {
        if let Node::Leaf(step) = node {
            visit(step);
            if let Step::Forall(forall) = step {
                each_step(&forall.steps, visit);
            }
        }
    });
}

/// A loop of a plan, by ones.
pub fn for_loop(var: Var, (first, last): (Expr, Expr), body: Code<Step>) -> Code<Step> {
    vec![Node::For {
        var,
        first,
        last,
        step: 1,
        body,
    }]
}

/// Steps, one after another.
pub fn sequence(steps: impl IntoIterator<Item = Step>) -> Code<Step> {
    steps.into_iter().map(Node::Leaf).collect()
}

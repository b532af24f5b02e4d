//! The code of a contraction with a producer warp and consumer warpgroups.
//!
//! The plan's ring is filled by one thread of a further warpgroup, through TMA. Each stage has two
//! mbarriers in place of the block's barrier: the copies complete the first, and the consumers arrive at
//! the second once their `wgmma`s have read the stage.

use super::forall::{self, Generator};
use super::resources::{Resources, global};
use super::{Operation, leaf};
use crate::code::{Address, Code, Cond, Expr, Node, Register, Var, branch, counted, guarded};
use crate::gpu::plan::{
    Compute, Forall, Method, Product, Ring, SWIZZLE, Step, each_step, for_loop, sequence,
};
use crate::gpu::target::{WARP, WARPGROUP};
use crate::isl::{Error, Result};
use crate::scop::Precision;

/// The registers of a producer's thread and of a consumer's, where three warpgroups share a multiprocessor's.
const REGISTERS: [u32; 2] = [40, 232];

/// An operation that only sm_90a has, or that serves one. Mbarriers go by their numbers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hopper {
    /// Sets up each mbarrier for this many arrivals in a phase.
    Initialise(Vec<i64>),
    /// Waits until the phase of an mbarrier that has this parity is complete.
    Wait {
        /// Its number.
        mbarrier: Expr,
        /// 0 or 1.
        parity: Expr,
    },
    /// Arrives at an mbarrier, whose phase then also waits for this many bytes.
    Expect(Expr, i64),
    /// Arrives at an mbarrier if this is 0.
    Arrive(Expr, Expr),
    /// Starts to copy a box by TMA.
    Copy {
        /// A position in the kernel's tensor maps.
        map: usize,
        /// The box's first element.
        from: Address,
        /// Where it goes, swizzled.
        to: Address,
        /// What counts its bytes.
        mbarrier: Expr,
    },
    /// Starts `sums += left * right` for a warpgroup's 64 rows and a tile of 64 steps, and waits for the
    /// one before.
    Multiply {
        /// The type of the operands.
        precision: Precision,
        /// The left and the right: where each starts, and whether its rows run across the steps.
        operands: [(Address, bool); 2],
        /// The lane's part of the result, in `wgmma`'s order.
        sums: Vec<Register>,
    },
    /// Waits for the last of those.
    Finish(Vec<Register>),
    /// Changes the registers that each thread of the warpgroup has: to more, or else to fewer.
    Registers(u32, bool),
}

impl Hopper {
    pub(super) fn addresses(&self) -> Vec<&Address> {
        match self {
            Self::Copy { from, to, .. } => vec![from, to],
            Self::Multiply { operands, .. } => operands.iter().map(|(start, _)| start).collect(),
            _ => Vec::new(),
        }
    }

    /// What it evaluates besides those.
    pub(super) fn integers(&self) -> Vec<&Expr> {
        match self {
            Self::Wait { mbarrier, parity } => vec![mbarrier, parity],
            Self::Arrive(mbarrier, unless) => vec![mbarrier, unless],
            Self::Expect(mbarrier, _) | Self::Copy { mbarrier, .. } => vec![mbarrier],
            _ => Vec::new(),
        }
    }
}

fn one(operation: Hopper) -> Code<Operation> {
    leaf(Operation::Hopper(operation))
}

/// An iteration of the ring's loop.
struct Turn {
    ring: Ring,
    /// Counted from the block's first.
    number: Expr,
}

impl Turn {
    fn new(ring: Ring, first: &Expr) -> Self {
        Self {
            ring,
            number: &ring.var.into() - first,
        }
    }

    fn earlier(&self, count: i64) -> Self {
        Self {
            ring: self.ring,
            number: self.number.clone() + -count,
        }
    }

    /// Also the number of the mbarrier that says that it is full.
    fn stage(&self) -> Expr {
        self.number.modulo(self.ring.stages)
    }

    fn empty(&self) -> Expr {
        self.stage() + self.ring.stages
    }

    fn wait(&self, mbarrier: Expr) -> Code<Operation> {
        let parity = self.number.floor_div(self.ring.stages).modulo(2);
        one(Hopper::Wait { mbarrier, parity })
    }
}

impl Resources<'_> {
    pub(super) fn warp_specialised(
        &mut self,
        forall: &Forall,
        ring: Ring,
    ) -> Result<Code<Operation>> {
        let (thread, consumers) = (Expr::from(Var::Thread), forall.layout.threads());
        let (loads, steps) = self.roles(forall, &forall.steps, ring)?;
        let rest = Forall {
            steps,
            ..forall.clone()
        };
        let mut roles = [
            guarded(Cond::Equal(thread.clone(), consumers.into()), loads),
            forall::generate(self, &rest)?,
        ];
        for (is_consumer, code) in roles
            .iter_mut()
            .enumerate()
            .filter(|_| consumers > WARPGROUP)
        {
            code.splice(
                ..0,
                one(Hopper::Registers(REGISTERS[is_consumer], is_consumer == 1)),
            );
        }
        let arrivals = [1, consumers / WARP].map(|count| vec![count; ring.stages as usize]);
        let [producer, consumer] = roles;
        Ok([
            guarded(
                Cond::Equal(thread.clone(), 0.into()),
                one(Hopper::Initialise(arrivals.concat())),
            ),
            leaf(Operation::Barrier),
            branch(Cond::AtMost(consumers.into(), thread), producer, consumer),
        ]
        .concat())
    }

    /// The producer's code, and the steps that are left for the consumers.
    fn roles(
        &self,
        forall: &Forall,
        steps: &Code<Step>,
        ring: Ring,
    ) -> Result<(Code<Operation>, Code<Step>)> {
        let (mut loads, mut rest) = (Vec::new(), Vec::new());
        for node in steps {
            match node {
                Node::If(condition, then, otherwise) if otherwise.is_empty() => {
                    let (own, others) = self.roles(forall, then, ring)?;
                    loads.extend(guarded(condition.clone(), own));
                    rest.extend(guarded(condition.clone(), others));
                }
                Node::For {
                    var,
                    first,
                    last,
                    body,
                    ..
                } if *var == ring.var => {
                    // Neither role needs the iterations that only fill.
                    let range = (first.clone() + (ring.stages - 1), last.clone());
                    let fills = self.bulk_fills(forall, &Turn::new(ring, &range.0));
                    loads.extend(counted(*var, range.clone(), 1, fills));
                    let mut products = Vec::new();
                    each_step(body, &mut |step| {
                        products.extend(matches!(step, Step::Compute(_)).then(|| step.clone()));
                    });
                    // ptxas serialises the loop if its wait can also be reached without it.
                    let runs = Cond::AtMost(range.0.clone() + 1, range.1.clone() + 1);
                    let steps = [
                        for_loop(*var, range, sequence(products)),
                        sequence([Step::Await(0)]),
                    ];
                    rest.extend(guarded(runs, steps.concat()));
                }
                Node::Leaf(step) if !matches!(step, Step::Barrier | Step::Fill(_)) => {
                    rest.push(node.clone())
                }
                _ => return Err(Error::Failed("a step needs the producer warp too".into())),
            }
        }
        Ok((loads, rest))
    }

    fn bulk_fills(&self, forall: &Forall, turn: &Turn) -> Code<Operation> {
        let (previous, mut copies, mut bytes) = (turn.earlier(turn.ring.stages), Vec::new(), 0);
        let tiles = self.plan.buffers.iter().filter_map(|own| own.operand());
        for (buffer, tile) in tiles.enumerate() {
            let mut at = forall.layout.first_points(1).swap_remove(0);
            at.extend(
                tile.tilings
                    .iter()
                    .map(|own| (Var::Time(own.dim), own.origin())),
            );
            // Rows are as long as the swizzle, so a wider tile is several boxes, one after another.
            let [along, across] = [tile.tilings[0], tile.tilings[1]];
            for first in (0..along.size).step_by(SWIZZLE as usize) {
                at.insert(Var::Time(along.dim), along.origin() + first);
                copies.extend(one(Hopper::Copy {
                    map: buffer,
                    from: global(&tile.element, &at),
                    to: Address::Shared(buffer, turn.stage() * tile.len() + first * across.size),
                    mbarrier: turn.stage(),
                }));
            }
            bytes += tile.bytes();
        }
        [
            guarded(
                Cond::AtMost(0.into(), previous.number.clone()),
                previous.wait(previous.empty()),
            ),
            one(Hopper::Expect(turn.stage(), bytes)),
            copies,
        ]
        .concat()
    }
}

impl Generator<'_, '_> {
    /// One tile of steps. The stage before is then free, and one lane of each warp says so.
    pub(super) fn on_warpgroups(
        &self,
        product: &Product,
        ring: Ring,
        precision: Precision,
    ) -> Code<Operation> {
        let (thread, turn) = (
            Expr::from(Var::Thread),
            Turn::new(ring, &product.steps.0.floor_div(SWIZZLE)),
        );
        let operands = [1, 0].map(|axis: usize| {
            let tile = self.resources.plan.buffers[axis].operand();
            let tile = tile.expect("each axis has its operand's tile");
            let rows = thread.floor_div(WARPGROUP) * (axis as i64 * SWIZZLE * SWIZZLE);
            (
                Address::Shared(axis, turn.stage() * tile.len() + rows),
                Var::Tile(tile.fastest()) != ring.var,
            )
        });
        let is_first = Cond::Equal(turn.number.clone(), 0.into());
        let unless = Expr::select(is_first, 1.into(), thread.modulo(WARP));
        [
            turn.wait(turn.stage()),
            one(Hopper::Multiply {
                precision,
                operands,
                sums: self.sums(product),
            }),
            one(Hopper::Arrive(turn.earlier(1).empty(), unless)),
        ]
        .concat()
    }

    /// The wait after the ring's loop.
    pub(super) fn finish_products(&self) -> Code<Operation> {
        let mut code = Vec::new();
        each_step(&self.forall.steps, &mut |step| {
            if let Step::Compute(compute) = step
                && let Compute {
                    method: Method::Product(product),
                    ..
                } = &**compute
            {
                code.extend(one(Hopper::Finish(self.sums(product))));
            }
        });
        code
    }

    /// For each 8 columns, two neighbours in the upper row and then two in the lower.
    fn sums(&self, product: &Product) -> Vec<Register> {
        let all = &self.tiles[product.result].of_point;
        let (upper, lower) = all.split_at(all.len() / 2);
        let pairs = upper.chunks(2).zip(lower.chunks(2));
        pairs
            .flat_map(|(upper, lower)| [upper, lower].concat())
            .collect()
    }
}

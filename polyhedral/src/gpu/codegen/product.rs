//! The code of a contraction's loops.

use super::forall::Generator;
use super::merge::through_registers;
use super::{Contents, Operation, leaf};
use crate::analysis::flat::{Tiling, pin};
use crate::code::{Bindings, Code, Cond, Expr, Instance, Register, Var, branch, counted, guarded};
use crate::gpu::plan::{Compute, Corner, Mma, Product, SQUARE};
use crate::isl::{Error, Result};
use crate::scop::{Precision, StmtId};

/// Some columns and rows of a warp's piece of the tile.
type Part = [std::ops::Range<i64>; 2];

/// What the code of one tile of steps needs.
struct Tiles<'a> {
    statement: StmtId,
    operands: &'a [usize],
    step: Tiling,
    /// Each point's result.
    sums: Vec<Register>,
}

impl Generator<'_, '_> {
    /// A tile of steps that all points take runs unrolled and unguarded. Where only some points take a step, it
    /// runs on ordinary cores: a zero in place of one operand would turn an infinity in the other into a NaN.
    pub fn product(&mut self, compute: &Compute, product: &Product) -> Result<Code<Operation>> {
        if let Some((ring, mma)) = self.resources.plan.bulk_ring().zip(product.mma.as_ref()) {
            return Ok(self.on_warpgroups(product, ring, mma.shape.precision));
        }
        let (schedule, forall, nest) = (self.schedule, self.forall, &compute.nests[0]);
        let step = compute
            .tile
            .ok_or_else(|| Error::Failed("a contraction has no steps".into()))?;
        let (statement, outer) = (nest.statements[0], &nest.loops[..nest.loops.len() - 1]);
        let tiles = Tiles {
            statement,
            operands: &compute.operands,
            step,
            sums: self.tiles[product.result].of_point.clone(),
        };
        let known = [&forall.point_dims[..], &nest.loops].concat();
        let fixed = [&self.resources.plan.host[..], outer].concat();
        let (users, steps, times) = (
            &product.users,
            &product.steps,
            &schedule.statements[&statement].times,
        );
        let (block, current) = (
            schedule.tile(forall.layout.tilings())?,
            schedule.tile([step])?,
        );
        let in_block = times.remove_divs()?.intersect(&block)?;

        let lacking = users
            .intersect(&block)?
            .intersect(&current)?
            .subtract(&schedule.shadow(times, &known)?)?;
        let in_loop = pin(&in_block.intersect(&current)?, &fixed)?
            .params()?
            .rough_hull()?;
        let is_partial =
            schedule.condition(&lacking, &fixed, &forall.context.intersect(&in_loop)?)?;
        let tiled = [0, 1].map(|axis| forall.layout.axes[axis].dim);
        let untiled = Vec::from_iter(known.iter().copied().filter(|dim| !tiled.contains(dim)));
        let anywhere = users.intersect(
            &schedule
                .shadow(&times.remove_divs()?, &untiled)?
                .rough_hull()?,
        )?;
        let takes_step = schedule.condition(
            times,
            &known,
            &forall
                .context
                .intersect(&pin(&anywhere, &known)?.params()?)?,
        )?;

        let all = [0, 1].map(|axis| 0..forall.layout.axes[axis].piece());
        let (partial, whole) = match &product.mma {
            Some(mma) => (
                self.in_strips(&tiles, mma, steps, &takes_step),
                self.on_tensor_cores(&tiles, mma, &all),
            ),
            None => {
                let partial = self.step_by_step(&tiles, &all, steps, &takes_step);
                let whole = (0..step.size)
                    .flat_map(|k| self.one_step(&tiles, &all, step.origin() + k, &Cond::TRUE));
                (partial, whole.collect())
            }
        };
        Ok(branch(is_partial, partial, whole))
    }

    /// The statement at a point, with some coordinates replaced.
    fn reading(&self, tiles: &Tiles, point: usize, time: Bindings) -> (Bindings, Instance) {
        let mut at = self.points[point].clone();
        at.extend(time);
        let instance = self.instance(tiles.statement, tiles.operands, point, &at);
        (at, instance)
    }

    /// The thread's points in `part`, by row.
    fn points_in(&self, part: &Part) -> Vec<Vec<usize>> {
        let axes = &self.forall.layout.axes;
        let [columns, rows] = [0, 1]
            .map(|axis| part[axis].start / axes[axis].threads..part[axis].end / axes[axis].threads);
        rows.map(|row| {
            columns
                .clone()
                .map(|column| (row * axes[0].owned() + column) as usize)
                .collect()
        })
        .collect()
    }

    /// One step for the thread's points in `part`, loading each operand once.
    fn one_step(
        &mut self,
        tiles: &Tiles,
        part: &Part,
        time: Expr,
        guard: &Cond,
    ) -> Code<Operation> {
        let instances = self.points_in(part).concat().into_iter().map(|point| {
            let (at, instance) = self.reading(
                tiles,
                point,
                [(Var::Time(tiles.step.dim), time.clone())].into(),
            );
            (guard.substitute(&at), instance)
        });
        let instances = instances.collect();
        through_registers(self.resources, instances).0
    }

    /// A loop over those of `steps` that are in the current tile.
    fn step_by_step(
        &mut self,
        tiles: &Tiles,
        part: &Part,
        steps: &(Expr, Expr),
        guard: &Cond,
    ) -> Code<Operation> {
        let var = Var::Step(0);
        counted(
            var,
            tiles.step.clip(steps.clone()),
            1,
            self.one_step(tiles, part, var.into(), guard),
        )
    }

    /// A tile on the slanted edge of a triangular sum. Most strips of it are on one side of the edge.
    fn in_strips(
        &mut self,
        tiles: &Tiles,
        mma: &Mma,
        steps: &(Expr, Expr),
        guard: &Cond,
    ) -> Code<Operation> {
        const STRIP: i64 = 2 * SQUARE;
        let (layout, step, bounds) = (&self.forall.layout, tiles.step, guard.clone().conjuncts());
        let all = [0, 1].map(|axis| 0..layout.axes[axis].piece());
        let dims = [layout.axes[0].dim, layout.axes[1].dim, step.dim].map(Var::Time);
        let is_linear = |bound: &Cond| {
            matches!(bound, Cond::AtMost(..))
                && bound
                    .operands()
                    .iter()
                    .all(|side| dims.iter().all(|&var| side.stride(var).is_some()))
        };
        let slanted = [1, 0].into_iter().find(|&axis| {
            guard
                .operands()
                .iter()
                .any(|side| side.mentions(dims[axis]))
        });
        if slanted.is_none() {
            let in_range = Cond::between(steps.0.clone(), &dims[2].into(), steps.1.clone());
            let ((low, high), var) = (step.clip(steps.clone()), Var::Step(0));
            let [low, high] =
                [low, high].map(|end| (&end - &step.origin()).floor_div(mma.shape.steps));
            let first = Expr::from(var) * mma.shape.steps;
            let body = self.one_mma_deep(
                tiles,
                mma,
                (&all, first),
                &Cond::all([in_range, guard.clone()]),
            );
            return counted(var, (low, high), 1, body);
        }
        let Some(axis) = slanted.filter(|_| bounds.iter().all(is_linear)) else {
            return self.step_by_step(tiles, &all, steps, guard);
        };
        let mut code = Vec::new();
        for first in all[axis].clone().step_by(STRIP as usize) {
            let mut part = all.clone();
            part[axis] = first..first + STRIP;
            let corner = |number: usize| {
                let mut at = self.points[0].clone();
                for (axis, range) in part.iter().enumerate() {
                    let offset = if number >> axis & 1 == 0 {
                        range.start
                    } else {
                        range.end - 1
                    };
                    at.insert(
                        dims[axis],
                        layout.axes[axis].tiling().origin() + layout.group_offset(axis) + offset,
                    );
                }
                at.insert(
                    dims[2],
                    if number < 4 {
                        step.origin()
                    } else {
                        step.end()
                    },
                );
                at
            };
            let corners = Vec::from_iter((0..8).map(corner));
            let in_range = [
                Cond::AtMost(steps.0.clone(), step.origin()),
                Cond::AtMost(step.end(), steps.1.clone()),
            ];
            let is_inside = Cond::all(
                corners
                    .iter()
                    .map(|at| guard.substitute(at))
                    .chain(in_range),
            );
            let may_meet = Cond::all(
                bounds
                    .iter()
                    .map(|bound| Cond::any(corners.iter().map(|at| bound.substitute(at)))),
            );
            let edge = guarded(may_meet, self.step_by_step(tiles, &part, steps, guard));
            code.extend(branch(
                is_inside,
                self.on_tensor_cores(tiles, mma, &part),
                edge,
            ));
        }
        code
    }

    fn on_tensor_cores(&mut self, tiles: &Tiles, mma: &Mma, part: &Part) -> Code<Operation> {
        let firsts = (0..tiles.step.size).step_by(mma.shape.steps as usize);
        firsts
            .flat_map(|first| self.one_mma_deep(tiles, mma, (part, first.into()), &Cond::TRUE))
            .collect()
    }

    /// The steps of one `mma`, from the tile's `first` on. Both operands are zero at those that are not `taken`.
    fn one_mma_deep(
        &mut self,
        tiles: &Tiles,
        mma: &Mma,
        (part, first): (&Part, Expr),
        taken: &Cond,
    ) -> Code<Operation> {
        let (mut code, shape, points) = (Vec::new(), mma.shape, self.points_in(part));
        let squares = (shape.rows / SQUARE) as usize;
        for term in 0..mma.terms.len() {
            let [right, left] = [0, 1].map(|axis| {
                let corner = Corner::of_warp(&self.forall.layout, axis, tiles.step)
                    .moved(part[axis].start, first.clone());
                let (loads, registers) = self.fragments(
                    tiles,
                    mma,
                    (term, axis),
                    &corner,
                    part[axis].end - part[axis].start,
                );
                code.extend(loads);
                code.extend(self.masks(tiles, mma, (axis, &corner), &registers, taken));
                registers
            });
            let per_square = left.len() / points.len();
            for (rows, left) in points
                .chunks(squares)
                .zip(left.chunks(per_square * squares))
            {
                for (column, right) in right.chunks(per_square).enumerate() {
                    let sums = rows.iter().flat_map(|row| &row[2 * column..2 * column + 2]);
                    let sums = sums.map(|&point| tiles.sums[point]).collect();
                    code.extend(leaf(Operation::Mma {
                        shape,
                        left: left.to_vec(),
                        right: right.to_vec(),
                        sums,
                    }));
                }
            }
        }
        code
    }

    /// Clears the elements of a lane's fragments at the steps that are not `taken`.
    fn masks(
        &self,
        tiles: &Tiles,
        mma: &Mma,
        (axis, corner): (usize, &Corner),
        registers: &[Register],
        taken: &Cond,
    ) -> Code<Operation> {
        let (packed, var, mut code) = (mma.packed(), Var::Time(tiles.step.dim), Vec::new());
        let corners = match mma.shape.precision {
            Precision::Double => vec![corner.clone()],
            _ => corner.quarters(axis, mma.shape.steps / 2).into(),
        };
        for (number, corner) in corners.iter().enumerate() {
            for element in 0..packed {
                let mut at = self.points[0].clone();
                at.insert(var, corner.moved(0, element).of_lane(packed)[&var].clone());
                let own = registers.iter().skip(number).step_by(corners.len());
                let clear = |&register: &Register| match packed {
                    1 => leaf(Operation::Clear(vec![register])),
                    _ => leaf(Operation::Mask(
                        register,
                        !((u32::MAX >> (32 - 32 / packed)) << (32 / packed * element)),
                    )),
                };
                code.extend(branch(
                    taken.substitute(&at),
                    Vec::new(),
                    own.flat_map(clear).collect(),
                ));
            }
        }
        code
    }

    /// Loads a lane's operands of one term along one axis, for `length` points and one `mma`'s steps.
    fn fragments(
        &mut self,
        tiles: &Tiles,
        mma: &Mma,
        (term, axis): (usize, usize),
        corner: &Corner,
        length: i64,
    ) -> (Code<Operation>, Vec<Register>) {
        let (side, packed) = (&mma.terms[term][axis], mma.packed());
        let into = match mma.shape.precision {
            Precision::Double => {
                Vec::from_iter((0..length / SQUARE).map(|_| self.resources.like(tiles.sums[0])))
            }
            _ => (self.resources).registers(Contents::Packed, (2 * length / SQUARE) as usize),
        };
        let mut code = Vec::new();
        let compute = |corner: &Corner, into| {
            let times = (0..packed).map(|step| corner.moved(0, step).of_lane(packed));
            leaf(Operation::Factors {
                into,
                instances: times.map(|time| self.reading(tiles, 0, time).1).collect(),
                term,
                factors: side.factors.clone(),
            })
        };
        let mut buffers = tiles.operands.iter().filter_map(|&buffer| {
            let tile = self.resources.plan.buffers[buffer].operand()?;
            mma.loads_matrices(axis, tiles.step.dim, tile)
                .then_some((buffer, tile))
        });
        let matrix = buffers.find(|(_, tile)| side.stored.as_ref() == Some(&tile.element));
        let (half, is_double) = (
            mma.shape.steps / 2,
            mma.shape.precision == Precision::Double,
        );
        for (offset, into) in (0..)
            .step_by(2 * SQUARE as usize)
            .zip(into.chunks(if is_double { 2 } else { 4 }))
        {
            let corner = corner.moved(offset, 0);
            code.extend(match matrix {
                Some((buffer, tile)) => leaf(Operation::LoadMatrices {
                    into: into.to_vec(),
                    row: (self.resources).shared_address(
                        buffer,
                        &tile.element,
                        &corner.matrix_row(axis, tile, half),
                    ),
                    transposed: tile.fastest() != tiles.step.dim,
                }),
                None if is_double => [
                    compute(&corner, into[0]),
                    compute(&corner.moved(SQUARE, 0), into[1]),
                ]
                .concat(),
                None => (corner.quarters(axis, half).iter().zip(into))
                    .flat_map(|(corner, &into)| compute(corner, into))
                    .collect(),
            });
        }
        (code, into)
    }
}

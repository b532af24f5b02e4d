//! The kernel of a pass over a matrix.

use std::rc::Rc;

use super::Pass;
use crate::analysis::flat::{FlatSchedule, Tiling, first_inner};
use crate::analysis::reference::Element;
use crate::code::{Expr, Var, guarded};
use crate::gpu::partition::Partials;
use crate::gpu::plan::{
    Axis, Compute, Forall, KernelPlan, Nest, Partial, SharedBuffer, Step, ThreadLayout, for_loop,
    sequence,
};
use crate::gpu::strategy::forall::listed;
use crate::gpu::target::{Target, WARP, vector_width};
use crate::isl::Result;
use crate::scop::{ArrayId, StmtId};

pub struct Kernel<'a> {
    /// Its last two dimensions are the matrix's row and column.
    schedule: FlatSchedule<'a>,
    host: Vec<u32>,
    matrix: ArrayId,
    row: Tiling,
    column: Tiling,
    /// In the order in which they run at each element. A sum has the dimension that it runs along.
    statements: Vec<(StmtId, Option<(u32, Partials)>)>,
}

impl<'a> Kernel<'a> {
    /// The most that its warps need to exchange one column sum, whose elements have up to 8 bytes.
    pub fn shared_bytes(Target { config, .. }: Target) -> i64 {
        config.pass_warps * config.pass_lanes * config.pass_run * config.pass_vectors * 8
    }

    /// With no statement yet.
    pub(super) fn new(pass: &Pass<'a>, host: &[u32], Target { config, .. }: Target) -> Self {
        let run =
            vector_width(pass.schedule.arrays.element_bytes(pass.matrix)).min(config.pass_run);
        Self {
            schedule: FlatSchedule {
                statements: [].into(),
                ..pass.schedule.clone()
            },
            host: host.to_vec(),
            matrix: pass.matrix,
            row: Tiling {
                dim: first_inner(host),
                size: config.pass_rows,
            },
            column: Tiling {
                dim: first_inner(host) + 1,
                size: config.pass_lanes * run * config.pass_vectors,
            },
            statements: Vec::new(),
        }
    }

    fn tiling(&self, dim: u32) -> Tiling {
        if dim == self.row.dim {
            self.row
        } else {
            self.column
        }
    }

    pub(super) fn add(&mut self, pass: &Pass, along: Option<u32>) -> Result<Option<Partials>> {
        let statement = pass.statement;
        (self.schedule.statements).insert(statement, pass.schedule.statements[&statement].clone());
        let partials = along.map(|dim| {
            Partials::new(
                &self.schedule,
                statement,
                &self.host,
                dim,
                self.tiling(dim).size,
            )
        });
        let partials = partials.transpose()?;
        self.statements
            .push((statement, along.zip(partials.clone())));
        Ok(partials)
    }

    /// The statements that are no sum, and so make their writes here.
    pub fn producers(&self) -> Vec<StmtId> {
        self.statements
            .iter()
            .filter(|(_, sum)| sum.is_none())
            .map(|&(id, _)| id)
            .collect()
    }

    /// Whether all that `pass` reads of what it writes is the element at hand.
    pub(super) fn admits(&self, pass: &Pass, target: Target) -> bool {
        let is_fresh = |element: &Element| {
            let mut own = self.schedule.references(self.producers());
            !self.schedule.writes(self.producers(), element.array)
                || element.array == self.matrix
                    && own.all(|r| r.element.array != self.matrix || r.element == *element)
        };
        self.matrix == pass.matrix
            && self.statements.len() < target.config.max_operands
            && pass.operands().all(is_fresh)
    }

    pub fn plan(&self, Target { config, .. }: Target) -> Result<KernelPlan<'a>> {
        let (schedule, row, column) = (Rc::new(self.schedule.clone()), self.row, self.column);
        let (warps, var) = (config.pass_warps, Var::Step(0));
        let rows_at_once = warps * config.pass_rows_in_flight;
        let layout = ThreadLayout::new(vec![
            Axis {
                run: column.size / config.pass_lanes / config.pass_vectors,
                repeats: config.pass_vectors,
                ..Axis::one_point_each(column.dim, config.pass_lanes)
            },
            Axis {
                run: config.pass_rows_in_flight,
                start: Some(Expr::from(var) * rows_at_once),
                ..Axis::one_point_each(row.dim, warps)
            },
        ]);
        let mut plan = KernelPlan::new(&schedule, &self.host, schedule.ids(), layout.threads())?
            .tiled(&[column, row])?;
        let with = |dims: &[u32]| [&self.host[..], dims].concat();
        let mut forall = Forall::new(layout, with(&[row.dim, column.dim]), &plan.context);
        forall.unroll = forall.layout.points().len();
        let times = schedule.times(schedule.ids())?;

        // Operands that are the same in every row are loaded once.
        let (mut before, mut resets, mut row_totals, mut after) = (vec![], vec![], vec![], vec![]);
        for element in schedule
            .statements
            .values()
            .flat_map(|each| each.operands())
            .map(|r| &r.element)
        {
            let is_vector = element.depends_on(column.dim) && !element.depends_on(row.dim);
            if is_vector
                && !schedule.writes(schedule.ids(), element.array)
                && forall.registers.iter().all(|tile| tile.element != *element)
            {
                let tile = forall.add_tile(element, &with(&[column.dim]), false);
                before.extend([Step::Reset(tile, None), Step::LoadAll(tile)]);
            }
        }
        let mut nests = Vec::new();
        for (statement, sum) in &self.statements {
            let (scheduled, mut nest) = (
                &schedule.statements[statement],
                Nest::new(&[*statement], &[]),
            );
            if let Some((along, partials)) = sum {
                let (write, operator) = scheduled.update()?;
                let element = partials.element(
                    &scheduled.references[write].element,
                    Var::Tile(*along).into(),
                );
                let tile = forall.add_tile(&element, &with(&[row.dim + column.dim - along]), true);
                let store = Step::Store(
                    tile,
                    scheduled
                        .times
                        .intersect(&schedule.tile([self.tiling(*along)])?)?,
                );
                nest.partial = Some(Partial {
                    tile,
                    read: write,
                    write,
                });
                if *along == column.dim {
                    resets.push(Step::Reset(tile, Some(operator)));
                    row_totals.extend([Step::ReduceLanes(tile, operator, WARP), store]);
                } else {
                    let buffer = plan.add_buffer(SharedBuffer::Partials {
                        like: element.array,
                        len: warps * column.size,
                    });
                    before.push(Step::Reset(tile, Some(operator)));
                    after.extend([
                        Step::Publish { tile, buffer },
                        Step::ReduceWarps {
                            tile,
                            operator,
                            buffer,
                        },
                        store,
                    ]);
                }
            }
            nests.push(nest);
        }
        let body = sequence([resets, vec![Compute::of(nests).into()], row_totals].concat());
        let rows = for_loop(
            var,
            (
                row.origin().floor_div(rows_at_once),
                row.end().floor_div(rows_at_once),
            ),
            body,
        );
        forall.steps = [sequence(before), rows, sequence(after)].concat();

        let is_busy = schedule.condition(
            &times.intersect(&schedule.tile([row, column])?)?,
            &self.host,
            &plan.context,
        )?;
        plan.steps = guarded(is_busy, sequence([forall.into()]));
        let sums = self
            .statements
            .iter()
            .filter_map(|(_, sum)| Some(sum.as_ref()?.1.array));
        let (name, sums) = (
            &schedule.scop.arrays[self.matrix.0].name,
            listed(&schedule, "partial sums", sums),
        );
        plan.description = format!(
            "pass over {name}: tiles of {}x{}{sums}",
            column.size, row.size
        );
        Ok(plan)
    }
}

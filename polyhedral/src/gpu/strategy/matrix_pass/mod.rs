//! The strategy for passes over a matrix: sums along its rows and down its columns, and whatever
//! has just computed it, all while each element is in a register.
//!
//! A block takes a tile of the matrix and leaves partial sums for its rows and columns. The kernels
//! that the sums were in add those up. So every sum has the whole card, whichever way it runs, and
//! a vector that goes with the rows is read once for many of them.

mod kernel;
mod whole_rows;

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Candidate, Part, Strategy};
use crate::analysis::flat::{FlatSchedule, first_inner};
use crate::analysis::reference::Element;
use crate::code::{Expr, Var};
use crate::gpu::config::Config;
use crate::gpu::partition::{Item, Region, Site, terms};
use crate::gpu::target::{Target, WARP};
use crate::isl::{Dim, Result};
use crate::scop::{ArrayId, StmtId};
use kernel::Kernel;
pub use whole_rows::WholeRows;

pub struct MatrixPass;

/// A piece of the site, once some sums have moved.
enum Piece<'a> {
    Item(Item),
    Kernel(Box<Kernel<'a>>),
}

impl Strategy for MatrixPass {
    /// Moves the terms of sums out of their regions, into kernels that run before them.
    fn candidates<'a>(&self, site: &Site<'a>, target: Target) -> Result<Vec<Candidate<'a>>> {
        let (schedule, host) = (&site.schedule, &site.host[..]);
        schedule
            .budget
            .for_all_of(schedule.scop)
            .spend("matrix passes", || {
                let sums = site.items.iter().map(|item| {
                    item.region()
                        .map_or(Ok(Vec::new()), |own| sums_of(schedule, own))
                });
                let (sums, mut matrices) = (sums.collect::<Result<Vec<_>>>()?, BTreeSet::new());
                for (_, pass, along) in sums.iter().flatten() {
                    matrices.extend(
                        pass.is_worthwhile(host, *along, target)?
                            .then_some(pass.matrix),
                    );
                }
                // A row's sum needs a whole warp.
                let lacks_lanes = |(_, _, along): &(_, _, u32)| {
                    target.config.pass_lanes < WARP && *along != first_inner(host)
                };
                if matrices.is_empty()
                    || sums.iter().flatten().any(lacks_lanes)
                    || target.shared_bytes() < Kernel::shared_bytes(target)
                {
                    return Ok(Vec::new());
                }
                let (mut pieces, mut left) = (Vec::new(), FlatSchedule::clone(schedule));
                for (mut item, sums) in site.items.iter().cloned().zip(sums) {
                    for (stage, pass, along) in sums
                        .into_iter()
                        .filter(|(_, pass, _)| matrices.contains(&pass.matrix))
                    {
                        let partials = kernel_for(site, &mut pieces, &pass, target)?
                            .add(&pass, Some(along))?;
                        if let (Some(partials), Item::Kernel(region)) = (partials, &mut item) {
                            partials.replace(&mut region.stages[stage], &mut left);
                        }
                    }
                    pieces.push(Piece::Item(item));
                }
                let (mut parts, left) = (Vec::new(), Rc::new(left));
                for piece in pieces {
                    match (piece, parts.last_mut()) {
                        (Piece::Item(item), Some(Part::Rest(rest))) => rest.items.push(item),
                        (Piece::Item(item), _) => {
                            parts.push(Part::Rest(Site::new(left.clone(), host, vec![item]).into()))
                        }
                        (Piece::Kernel(kernel), _) => parts.push(kernel.plan(target)?.into()),
                    }
                }
                Ok(vec![parts])
            })
    }

    /// For a matrix that proves to have few columns.
    fn variations(&self, _: &Site, _: &Candidate, config: &Config) -> Vec<Config> {
        config.varied(&[2], 1, |own, lanes| {
            let factor = own.pass_lanes / lanes;
            (own.pass_lanes, own.pass_vectors) = (lanes, 1);
            (own.pass_warps, own.pass_rows) = (own.pass_warps * factor, own.pass_rows * factor * 2);
        })
    }
}

/// An earlier kernel that `pass` can join, or else a new one. A region that goes over the same matrix
/// element by element becomes one.
fn kernel_for<'p, 'a>(
    site: &Site<'a>,
    earlier: &'p mut Vec<Piece<'a>>,
    pass: &Pass<'a>,
    target: Target,
) -> Result<&'p mut Kernel<'a>> {
    let (schedule, host, mut found) = (&site.schedule, &site.host[..], None);
    for (position, piece) in earlier.iter_mut().enumerate().rev() {
        if let Piece::Item(Item::Kernel(region)) = piece
            && let [statement] = Vec::from_iter(region.statements())[..]
            && (region.parallel.len(), region.depth()) == (2, 2)
            && let Some(producer) = Pass::find(schedule, host, statement, Some(pass.matrix))?
        {
            let mut kernel = Kernel::new(&producer, host, target);
            kernel.add(&producer, None)?;
            if kernel.admits(pass, target) {
                *piece = Piece::Kernel(kernel.into());
            }
        }
        let writers = match piece {
            Piece::Kernel(kernel) if kernel.admits(pass, target) => {
                found = Some(position);
                break;
            }
            Piece::Kernel(kernel) => kernel.producers(),
            Piece::Item(item) => item.statements(),
        };
        if pass
            .operands()
            .any(|operand| schedule.writes(writers.clone(), operand.array))
        {
            break;
        }
    }
    let position = found.unwrap_or_else(|| {
        earlier.push(Piece::Kernel(Kernel::new(pass, host, target).into()));
        earlier.len() - 1
    });
    match &mut earlier[position] {
        Piece::Kernel(kernel) => Ok(kernel),
        Piece::Item(_) => unreachable!("the position is a kernel's"),
    }
}

/// A statement in the coordinates of a matrix that it reads or writes once.
struct Pass<'a> {
    schedule: FlatSchedule<'a>,
    statement: StmtId,
    matrix: ArrayId,
}

impl<'a> Pass<'a> {
    /// A pass over `wanted`, or else over the first matrix that will do.
    fn find(
        schedule: &FlatSchedule<'a>,
        host: &[u32],
        statement: StmtId,
        wanted: Option<ArrayId>,
    ) -> Result<Option<Self>> {
        let scheduled = &schedule.statements[&statement];
        if scheduled
            .references
            .iter()
            .any(|r| r.element.is_indirect() || schedule.is_contended(r))
        {
            return Ok(None);
        }
        let (row, column) = (first_inner(host), first_inner(host) + 1);
        for reference in scheduled
            .operands()
            .filter(|r| wanted.is_none_or(|array| array == r.element.array))
        {
            let Some(leading) = reference.element.subscripts.len().checked_sub(2) else {
                continue;
            };
            let position = scheduled
                .time
                .apply_range(&reference.touches)?
                .project_out(Dim::Out, 0, leading as u32)?;
            let Some(rebased) =
                schedule.rebased(host, vec![(statement, position.reset_tuple_id(Dim::Out)?)])?
            else {
                continue;
            };
            let own = &rebased.statements[&statement];
            let is_long = |dim, least| {
                Result::Ok(
                    own.times
                        .static_extent(dim)?
                        .is_none_or(|extent| extent >= least),
                )
            };
            // A second matrix must lie the same way.
            let walks = |element: &Element| {
                matches!(element.stride(column), Some(-1..=1)) || !element.depends_on(row)
            };
            if own.times.is_solid()?
                && is_long(row, WARP)?
                && is_long(column, 2 * WARP)?
                && own.operands().all(|r| walks(&r.element))
            {
                return Ok(Some(Self {
                    schedule: rebased,
                    statement,
                    matrix: reference.element.array,
                }));
            }
        }
        Ok(None)
    }

    fn operands(&self) -> impl Iterator<Item = &Element> {
        self.schedule.statements[&self.statement]
            .operands()
            .map(|r| &r.element)
    }

    /// The dimension that it sums along, if it has an accumulator of its own for each value of the other.
    fn along(&self, host: &[u32]) -> Option<u32> {
        let (accumulator, _) = self.schedule.statements[&self.statement].accumulator()?;
        let (row, column) = (first_inner(host), first_inner(host) + 1);
        let keeps = |&(kept, _): &(u32, u32)| {
            let counts =
                |subscript: &Expr| subscript.stride(Var::Time(kept)).is_some_and(|s| s != 0);
            accumulator.is_fixed_by(&[host, &[kept]].concat())
                && accumulator.subscripts.iter().any(counts)
        };
        [(row, column), (column, row)]
            .into_iter()
            .find(keeps)
            .map(|(_, along)| along)
    }

    /// Whether a thread or a warp for each sum would be much slower.
    fn is_worthwhile(&self, host: &[u32], along: u32, target: Target) -> Result<bool> {
        let (row, column) = (first_inner(host), first_inner(host) + 1);
        if along == column {
            return Ok(self
                .operands()
                .any(|operand| operand.depends_on(column) && !operand.depends_on(row)));
        }
        let times = &self.schedule.statements[&self.statement].times;
        Ok(times
            .static_extent(column)?
            .is_none_or(|extent| extent < 2 * target.full_threads())
            && times
                .static_extent(row)?
                .is_none_or(|extent| extent > target.config.pass_rows))
    }
}

/// The sums of `region` that a kernel of this kind could take: their stage, their pass and their direction.
fn sums_of<'a>(
    schedule: &FlatSchedule<'a>,
    region: &Region,
) -> Result<Vec<(usize, Pass<'a>, u32)>> {
    let mut found = Vec::new();
    for (index, stage) in region.stages.iter().enumerate() {
        if region.parallel.len() == 1
            && stage.loops.len() == 1
            && terms(schedule, region, stage)?.is_some()
            && let Some(pass) = Pass::find(schedule, &region.host, stage.statements[0], None)?
            && let Some(along) = pass.along(&region.host)
            && !pass
                .operands()
                .any(|operand| schedule.writes(region.statements(), operand.array))
        {
            found.push((index, pass, along));
        }
    }
    Ok(found)
}

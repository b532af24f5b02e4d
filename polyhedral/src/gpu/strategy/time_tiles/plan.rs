//! The plan of several steps of a stencil.

use super::Stencil;
use crate::analysis::arrays::Scratch;
use crate::analysis::flat::{coordinates_of, pin, range};
use crate::code::{Code, Cond, Expr, Var, branch, guarded};
use crate::gpu::plan::{
    BoxTile, Compute, Fill, Forall, GridAxis, KernelPlan, Nest, SharedBuffer, Step, WriteBack,
    for_loop, sequence,
};
use crate::gpu::strategy::forall::{by, shared_arrays};
use crate::gpu::target::SECTOR_BYTES;
use crate::isl::{Dim, Error, Map, Result, Set, tuple};
use crate::offload::{Window, bounding_box};
use crate::scop::{AccessKind, ArrayId};

/// A fill, after how many planes it is ahead.
pub type FillAhead = (i64, Code<Step>);

impl<'a> Stencil<'a> {
    pub(super) fn plan(&self) -> Result<KernelPlan<'a>> {
        let (schedule, duration, steps) = (&self.schedule, self.duration()?, self.steps);
        let mut plan =
            KernelPlan::new(schedule, &self.host, schedule.ids(), self.layout.threads())?;
        let (inputs, time) = (schedule.coordinates(), self.time());
        let outputs = tuple(
            coordinates_of(&self.host)
                .into_iter()
                .chain(["launch".into()]),
        );
        let in_pairs =
            format!("{{ {inputs} -> [{outputs}] : x{time} = 2 * {steps} * floor(launch / 2) }}");
        let window = self.touched()?;
        (plan.launches, plan.grid) = (duration.apply(&Map::parse(&in_pairs)?)?, self.grid(&window));
        plan.tilings.clone_from(&self.core);

        let (first, (_, last)) = (
            Expr::from(Var::Wave(0)) * steps,
            range(&duration, &self.host, time)?,
        );
        let end = first.clone() + (steps - 1);
        let has_last_step = Cond::between(first.clone(), &last, end.clone());
        let (mut fills, mut stores) = (Vec::new(), Vec::new());
        for &array in &self.fields {
            let (fill, store) = self.hold(&mut plan, array, &has_last_step)?;
            fills.push(fill);
            stores.extend(store);
        }
        let in_step = pin(&duration, &[&self.host[..], &[time]].concat())?.params()?;
        let left = match steps {
            1 => 0.into(),
            _ => &end - &Var::Time(time).into(),
        };
        let sweeps = self.sweeps(&plan.context.intersect(&in_step)?, &left);
        let work = [
            for_loop(Var::Time(time), (first, Expr::least([end, last])), sweeps),
            stores,
        ]
        .concat();
        plan.steps = match self.streams() {
            true => self.stream(
                fills,
                work,
                window.origin[0].clone() + window.sizes[0].clone() + -1,
            ),
            false => fills
                .into_iter()
                .flat_map(|(_, fill)| fill)
                .chain(work)
                .collect(),
        };
        let tile = by(self.core.iter().rev().map(|tiling| tiling.size));
        plan.description = format!(
            "stencil: {steps} step{} at a time on tiles of {tile}{}{}",
            if steps == 1 { "" } else { "s" },
            if self.streams() {
                ", streaming planes"
            } else {
                ""
            },
            shared_arrays(&plan)
        );
        Ok(plan)
    }

    /// What a block holds of a field.
    pub(super) fn box_with_halo(&self, array: ArrayId) -> BoxTile {
        let mut held = self.box_of(array, |axis, side| {
            let halo = self.widest_margin(axis, side) + self.sweeps[0].1[axis][side];
            // A plane's rows are whole sectors.
            let unit = if axis == 2 {
                SECTOR_BYTES / self.schedule.arrays.element_bytes(array)
            } else {
                1
            };
            (halo + unit - 1) / unit * unit
        });
        if self.streams() {
            self.roll(&mut held);
        }
        held
    }

    /// Gives a field its buffer. Returns its fill and its write-back.
    fn hold(
        &self,
        plan: &mut KernelPlan,
        array: ArrayId,
        has_last_step: &Cond,
    ) -> Result<(FillAhead, Code<Step>)> {
        let (schedule, ids) = (&self.schedule, self.schedule.ids());
        let mut held = self.box_with_halo(array);
        let ahead = held.ring().map_or(0, |ring| ring.window);
        let references = schedule
            .references(ids.clone())
            .filter(|r| r.element.array == array);
        held.elements = references
            .map(|reference| reference.element.clone())
            .collect();
        let buffer = plan.add_buffer(SharedBuffer::Boxes(vec![held]));
        let fill = |from, elements| {
            sequence([Step::Fill(Fill {
                elements,
                ahead,
                ..Fill::whole(buffer, from)
            })])
        };
        let store = |to, elements| {
            let mut core = self.box_of(array, |_, _| 0);
            let is_due = self.streams().then(|| self.finished_plane(&mut core));
            let copy = WriteBack {
                buffer,
                to,
                elements,
                within: Some(core),
            };
            guarded(
                is_due.unwrap_or(Cond::TRUE),
                sequence([Step::WriteBack(copy)]),
            )
        };

        let touched = |select| {
            let touched = schedule.touched(&ids, array, &self.host, select)?;
            touched.ok_or_else(|| Error::Failed("a field is not written".into()))
        };
        let sweeps = match self.has_colours() {
            true => vec![ids.clone()],
            false => Vec::from_iter(self.sweeps.iter().map(|&(id, _)| vec![id])),
        };
        let (exposed, written) = (
            schedule.exposed(&sweeps, array, &self.host)?,
            touched(AccessKind::writes)?,
        );
        if exposed
            .as_ref()
            .map_or(Ok(true), |exposed| exposed.intersect(&written)?.is_empty())?
        {
            // Each step writes what it reads, but for elements that never change.
            let constants = exposed.map_or(Vec::new(), |constant| fill(array, Some(constant)));
            return Ok((
                (ahead, constants),
                guarded(has_last_step.clone(), store(array, written)),
            ));
        }
        if let (SharedBuffer::Boxes(boxes), true) = (&mut plan.buffers[buffer], self.streams()) {
            boxes[0] = boxes[0]
                .clone()
                .widened(schedule.arrays.element_bytes(array));
        }
        let rank = self.layers[&array].len() + self.core.len();
        let extents = (0..rank as u32).map(|dim| Var::Extent(array, dim).into());
        let other = schedule.arrays.allocate(Scratch {
            like: array,
            extents: extents.collect(),
            is_double_buffer: true,
        });
        let is_even = Cond::Equal(Expr::from(Var::Wave(0)).modulo(2), 0.into());
        Ok((
            (
                ahead,
                branch(is_even.clone(), fill(array, None), fill(other, None)),
            ),
            branch(
                is_even,
                store(other, touched(|_| true)?),
                store(array, written),
            ),
        ))
    }

    /// The core, with a `halo` along each axis and on each side.
    fn box_of(&self, array: ArrayId, halo: impl Fn(usize, usize) -> i64) -> BoxTile {
        let sides = self.core.iter().enumerate().map(|(axis, core)| {
            (
                core.origin() + -halo(axis, 0),
                core.size + halo(axis, 0) + halo(axis, 1),
            )
        });
        let layers = self.layers[&array]
            .iter()
            .map(|&(first, count)| (first.into(), count));
        let (origin, sizes) = layers.chain(sides).unzip();
        BoxTile::new(array, origin, sizes)
    }

    /// Whether a statement has several sweeps.
    fn has_colours(&self) -> bool {
        self.sweeps.len() > self.schedule.statements.len()
    }

    /// The sweeps of one step, after which the launch has `left` more.
    fn sweeps(&self, context: &Set, left: &Expr) -> Code<Step> {
        let mut layout = self.layout.clone();
        for axis in &mut layout.axes {
            let position = (axis.dim - self.core[0].dim) as usize;
            axis.start = Some(self.core[position].origin() + -self.widest_margin(position, 0));
        }
        let space = self.core.iter().map(|tiling| tiling.dim);
        let colour = self.has_colours().then_some(self.time() + 1);
        let dims = Vec::from_iter(
            self.host
                .iter()
                .copied()
                .chain([self.time()])
                .chain(colour)
                .chain(space),
        );
        Code::from_iter(
            self.sweeps
                .iter()
                .enumerate()
                .flat_map(|(sweep, &(id, _))| {
                    let needed = self.core.iter().enumerate().map(|(axis, core)| {
                        let [below, above] =
                            [0, 1].map(|side| self.margin(sweep, axis, side, left.clone()));
                        Cond::between(
                            &core.origin() - &below,
                            &Var::Time(core.dim).into(),
                            core.end() + above,
                        )
                    });
                    let compute = Compute {
                        halo: Some(Cond::all(needed)),
                        ..Compute::of([Nest::new(&[id], &[])])
                    };
                    let (unroll, steps) = (layout.points().len(), sequence([compute.into()]));
                    let mut layout = layout.clone();
                    if let Some(planes) = layout.axes.get_mut(2) {
                        planes.start = Some(self.plane(&(self.steps - 1).into() - left, sweep));
                    }
                    let forall = Forall {
                        unroll,
                        steps,
                        ..Forall::new(layout, dims.clone(), context)
                    };
                    let (code, number) = (sequence([forall.into()]), Expr::from(sweep as i64));
                    match colour {
                        Some(dim) => for_loop(Var::Time(dim), (number.clone(), number), code),
                        None => code,
                    }
                }),
        )
    }

    /// The box around every element of a field that is read or written. All of those must reach the double buffer.
    fn touched(&self) -> Result<Window> {
        let references = self.schedule.references(self.schedule.ids());
        let of_fields = references.filter(|r| self.fields.contains(&r.element.array));
        let touched = of_fields.map(|r| {
            let layers = self.layers[&r.element.array].len() as u32;
            let position = r
                .touches
                .reset_tuple_id(Dim::Out)?
                .project_out(Dim::Out, 0, layers)?;
            pin(&r.touches.domain()?, &self.host)?.apply(&position)
        });
        let touched = Set::union_of(touched)?
            .ok_or_else(|| Error::Failed("a stencil has no field".into()))?;
        bounding_box(self.schedule.scop, &touched)
    }

    /// The cores that cover `window`.
    fn grid(&self, window: &Window) -> Vec<GridAxis> {
        let sides = self
            .core
            .iter()
            .zip(window.origin.iter().zip(&window.sizes));
        let axes = sides.rev().map(|(core, (origin, size))| GridAxis {
            var: Var::Tile(core.dim),
            first: origin.floor_div(core.size),
            last: (origin.clone() + size.clone() + -1).floor_div(core.size),
        });
        axes.collect()
    }
}

//! Three dimensions: a block streams through the planes of its tile, and keeps a ring of them for each field.
//!
//! Each sweep runs a few planes behind the one before, so that all of a launch's sweeps work in place.

use super::Stencil;
use super::plan::FillAhead;
use crate::code::{Code, Cond, Expr, Var, guarded};
use crate::gpu::plan::{BoxTile, Step, for_loop};
use crate::scop::ArrayId;

impl Stencil<'_> {
    pub(super) fn streams(&self) -> bool {
        self.core.len() == 3
    }

    /// The plane that the launch's first sweep is at.
    fn front(&self) -> Var {
        Var::Tile(self.schedule.dims)
    }

    /// How far a sweep is behind that, after `steps` whole steps.
    fn lag(&self, steps: Expr, sweep: usize) -> Expr {
        let reaches = self.sweeps.iter().flat_map(|(_, reach)| reach[0]);
        (steps * self.sweeps.len() as i64 + sweep as i64) * reaches.max().unwrap_or(0)
    }

    pub(super) fn plane(&self, steps: Expr, sweep: usize) -> Expr {
        &self.front().into() - &self.lag(steps, sweep)
    }

    /// The first and last of the planes that the selected accesses to a field reach, from the front.
    fn window(&self, array: ArrayId, only_writes: bool) -> [i64; 2] {
        let mut offsets = Vec::new();
        for (sweep, (id, reach)) in self.sweeps.iter().enumerate() {
            for own in self
                .schedule
                .references([*id])
                .filter(|own| own.element.array == array)
            {
                let [below, above] = match own.kind.writes() {
                    true => [0, 0],
                    false if only_writes => continue,
                    false => reach[0],
                };
                let [first, last] =
                    [0, self.steps - 1].map(|steps| self.lag(steps.into(), sweep).constant());
                offsets.extend([-last - below, above - first]);
            }
        }
        [offsets.iter().min(), offsets.iter().max()].map(|end| end.copied().unwrap_or(0))
    }

    /// Cuts the box of a field down to a ring of planes.
    pub(super) fn roll(&self, held: &mut BoxTile) {
        let [first, last] = self.window(held.array, false);
        (held.origin[0], held.sizes[0]) = (Expr::from(self.front()) + first, last - first + 1);
        held.rolling = Some((0, self.front()));
    }

    /// Cuts the core down to the plane that has just been finished, and says whether that is one of the core's.
    pub(super) fn finished_plane(&self, core: &mut BoxTile) -> Cond {
        let [first, _] = self.window(core.array, true);
        (core.origin[0], core.sizes[0]) = (Expr::from(self.front()) + first, 1);
        Cond::between(self.core[0].origin(), &core.origin[0], self.core[0].end())
    }

    /// The loop over the planes up to `top`.
    pub(super) fn stream(&self, fills: Vec<FillAhead>, work: Code<Step>, top: Expr) -> Code<Step> {
        let (front, core) = (self.front(), self.core[0]);
        let first = core.origin() + -self.widest_margin(0, 0);
        let last = Expr::least([core.end(), top])
            + self.lag((self.steps - 1).into(), self.sweeps.len() - 1);
        let deepest = fills.iter().map(|&(ahead, _)| ahead).max().unwrap_or(0);
        let fills = fills.into_iter().flat_map(|(ahead, fill)| {
            let is_needed = Cond::between(first.clone() + -ahead, &front.into(), last.clone() + -1);
            guarded(is_needed, fill)
        });
        let body = fills
            .chain(guarded(Cond::AtMost(first.clone(), front.into()), work))
            .collect();
        for_loop(front, (first + -deepest, last), body)
    }
}

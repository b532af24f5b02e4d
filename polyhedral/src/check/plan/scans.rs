//! Checks that a scan gives each point the value that the source hands to it.

use super::{Reader, Result, has_step, require};
use crate::analysis::reference::Reference;
use crate::check::Rejection;
use crate::gpu::plan::{Compute, Forall, Nest, Step, each_step};
use crate::isl::Dim;
use crate::scop::StmtId;

impl Reader<'_> {
    /// If `compute` takes a running value from a tile, that tile and the statement that updates the value.
    pub(super) fn scanned_tile(
        &self,
        compute: &Compute,
        forall: &Forall,
    ) -> Result<Option<(usize, StmtId)>> {
        let mut found = None;
        each_step(&forall.steps, &mut |step| {
            if let Step::Compute(terms) = step
                && let [
                    Nest {
                        statements,
                        partial: Some(partial),
                        ..
                    },
                ] = &terms.nests[..]
                && !forall.registers[partial.tile].is_partial
            {
                found = Some((statements[0], *partial));
            }
        });
        let (Some((id, partial)), Some(axis)) = (found, forall.layout.axes.last()) else {
            return Ok(None);
        };
        let references = &self.schedule.statements[&id].references;
        let (read, write) = (&references[partial.read], &references[partial.write]);
        let is_read = |r: &&Reference| !r.kind.writes() && r.element == read.element;
        let accesses = (
            partial.read,
            references.iter().filter(is_read).count(),
            partial.write,
        );
        let mut updates = self.schedule.scop.statements[id.0].updates.iter();
        let update = updates.find(|own| (own.read, own.times_read, own.write) == accesses);
        let is_scanned = update.is_some_and(|update| {
            let is_scan = |step: &Step| match *step {
                Step::ScanWarps { tile, operator, .. } => {
                    (tile, operator) == (partial.tile, update.operator)
                }
                _ => false,
            };
            has_step(forall, is_scan)
        });
        let all = self.schedule.references(
            compute
                .nests
                .iter()
                .flat_map(|nest| nest.statements.clone()),
        );
        let mut writes = all.filter(|r| r.kind.writes() && r.element.array == write.element.array);
        let is_running =
            is_scanned && writes.nth(1).is_none() && self.follows(read, write, forall, axis.dim)?;
        require(is_running, || {
            Rejection::Malformed("a scan has no running value")
        })?;
        Ok(Some((partial.tile, id)))
    }

    /// Whether each read but the first along `dim` is of the element that the instance before it wrote.
    fn follows(
        &self,
        read: &Reference,
        write: &Reference,
        forall: &Forall,
        dim: u32,
    ) -> Result<bool> {
        let times = read.touches.domain()?;
        let mut earlier = times.cross(&times)?.order_lt(
            Dim::Out,
            dim.cast_signed(),
            Dim::In,
            dim.cast_signed(),
        )?;
        for same in forall
            .point_dims
            .iter()
            .filter(|&&other| other != dim)
            .map(|same| same.cast_signed())
        {
            earlier = earlier.equate(Dim::In, same, Dim::Out, same)?;
        }
        let previous = earlier.subtract(&earlier.apply_range(&earlier)?)?;
        Ok(previous
            .apply_range(&write.touches)?
            .is_subset(&read.touches)?)
    }
}

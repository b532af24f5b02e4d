//! Checks that shared memory holds what is read from it, and that what is written to it goes back.

use super::{Path, Reader, Result, array_name, forget, require};
use crate::analysis::flat::pin_as;
use crate::analysis::reference::Reference;
use crate::check::Rejection;
use crate::code::to_isl::satisfying;
use crate::code::{Bindings, Cond, Expr, Var};
use crate::gpu::plan::{BoxTile, Fill, SharedBuffer, Source, Step, WriteBack, each_step};
use crate::isl::{Dim, Map, Set};
use crate::scop::{AccessKind, ArrayId, StmtId, Storage};

#[derive(Clone)]
pub struct Filled {
    buffer: usize,
    /// `{ Array[a] }`, unless it is the whole buffer.
    elements: Option<Set>,
    /// For a ring: how far ahead it is filled, and in which iterations.
    ring: Option<(i64, Cond)>,
}

/// A statement's write to a buffer.
struct Written {
    buffer: usize,
    /// `{ [t] -> Array[a] }`, with the variables of its path as parameters.
    elements: Map,
    is_sure: bool,
    /// How many of those variables still have the same values.
    depth: usize,
    /// Whether a later step copies it to global memory.
    goes_back: bool,
}

/// The accesses to shared memory so far.
#[derive(Default)]
pub struct Traffic {
    writes: Vec<Written>,
}

impl Traffic {
    /// Leaves a loop, outside which `depth` variables have values.
    pub fn leave(&mut self, depth: usize) {
        self.writes
            .iter_mut()
            .for_each(|write| write.depth = write.depth.min(depth));
    }
}

/// The fills that count after a branch on `condition`. That of a ring knows its own condition, which
/// need not include this one if the other side fills it alike.
pub fn in_either_branch(
    mut then: Vec<Filled>,
    otherwise: &[Filled],
    condition: &Cond,
) -> Vec<Filled> {
    let is_alike = |fill: &Filled, other: &Filled| {
        other.buffer == fill.buffer && other.elements.is_some() == fill.elements.is_some()
    };
    then.retain(|fill| fill.ring.is_some() || otherwise.iter().any(|other| is_alike(fill, other)));
    for fill in &mut then {
        let is_its_other_half = |other: &&Filled| {
            let ring = other.ring.clone();
            is_alike(fill, other)
                && ring.map(|(ahead, when)| (ahead, Cond::all([when, condition.clone()])))
                    == fill.ring
        };
        if let Some(other) = otherwise.iter().find(is_its_other_half) {
            fill.ring.clone_from(&other.ring);
        }
    }
    then
}

/// Whether `subscripts` are in `tile`.
fn is_in(tile: &BoxTile, subscripts: impl IntoIterator<Item = Expr>) -> Cond {
    let sides = subscripts.into_iter().zip(&tile.origin).zip(&tile.sizes);
    Cond::all(
        sides.map(|((at, first), size)| {
            Cond::between(first.clone(), &at, first.clone() + (size - 1))
        }),
    )
}

impl<'p> Reader<'p> {
    fn unfilled(&self, buffer: usize) -> Rejection {
        Rejection::Unfilled(array_name(self.plan, self.plan.buffers[buffer].array()))
    }

    pub(super) fn filled(&self, fill: &Fill, path: &Path) -> Result<Filled> {
        let (conditions, last) = &path.in_loop;
        let when = Cond::all(conditions.iter().cloned());
        let ring = self.plan.buffers[fill.buffer].ring();
        if let Some(ring) = ring {
            // Then none is still under way when the loop ends.
            let is_read = Cond::AtMost(
                Expr::from(ring.var) + (fill.ahead - ring.window + 1),
                last.clone(),
            );
            let is_in_order = path.variables.last() == Some(&ring.var)
                && Cond::all([when.clone(), is_read]) == when;
            require(is_in_order, || {
                Rejection::Malformed("a pipeline is filled past its end")
            })?;
        }
        Ok(Filled {
            buffer: fill.buffer,
            elements: fill.elements.clone(),
            ring: ring.map(|_| (fill.ahead, when)),
        })
    }

    /// `times` is the `{ [t] }` at which `path` runs `statement`.
    pub(super) fn shared_accesses(
        &mut self,
        statement: StmtId,
        operands: &[usize],
        times: &Set,
        path: &Path<'p>,
    ) -> Result<()> {
        let (forall, mut needed, mut last) = (self.forall(path)?, Vec::new(), None);
        for reference in self.schedule.references([statement]) {
            let Source::Shared(buffer) = self.plan.source(forall, operands, &reference.element)
            else {
                continue;
            };
            last = Some(buffer);
            needed.push(self.has_room(buffer, reference, path)?);
            let elements = reference.touches.intersect_domain(times)?;
            if reference.kind != AccessKind::MustWrite {
                needed.push(self.ring_is_filled(buffer, path));
                self.require_known(buffer, &elements, path)?;
                self.require_fresh(buffer, reference)?;
            }
            if reference.kind.writes() {
                let (is_sure, depth) = (
                    reference.kind == AccessKind::MustWrite,
                    path.variables.len(),
                );
                self.shared.writes.push(Written {
                    buffer,
                    elements,
                    is_sure,
                    depth,
                    goes_back: false,
                });
            }
        }
        let Some(buffer) = last else {
            return Ok(());
        };
        let holds = satisfying(&Cond::all(needed), &self.context)?;
        require(times.params()?.is_subset(&holds)?, || self.unfilled(buffer))
    }

    /// Whether the buffer has a place for the element.
    fn has_room(
        &self,
        buffer: usize,
        Reference { element, .. }: &Reference,
        path: &Path<'p>,
    ) -> Result<Cond> {
        Ok(match &self.plan.buffers[buffer] {
            SharedBuffer::Operand { tile, .. } => {
                let axes = &self.forall(path)?.layout.axes;
                let is_known = |&dim: &u32| {
                    path.variables.contains(&Var::Time(dim))
                        || tile.tilings.iter().any(|tiling| tiling.dim == dim)
                        || axes
                            .iter()
                            .any(|axis| axis.dim == dim && axis.tiling().size == 1)
                };
                let known = Vec::from_iter((0..self.schedule.dims).filter(is_known));
                require(element.is_fixed_by(&known), || self.unfilled(buffer))?;
                Cond::all(
                    tile.tilings.iter().map(|own| {
                        Cond::between(own.origin(), &Var::Time(own.dim).into(), own.end())
                    }),
                )
            }
            SharedBuffer::Boxes(boxes) => {
                let own = boxes.iter().find(|each| each.elements.contains(element));
                Cond::any(own.map(|own| is_in(own, element.subscripts.clone())))
            }
            SharedBuffer::Partials { .. } => Cond::any([]),
        })
    }

    fn is_ever_filled(&self, buffer: usize) -> bool {
        let mut found = false;
        each_step(&self.plan.steps, &mut |step| {
            found |= matches!(step, Step::Fill(fill) if fill.buffer == buffer);
        });
        found
    }

    /// Whether earlier iterations have filled each part of a ring that this one reads.
    fn ring_is_filled(&self, buffer: usize, path: &Path) -> Cond {
        // One that only statements write is a matter for `require_known`.
        let Some(ring) = self.plan.buffers[buffer]
            .ring()
            .filter(|_| self.is_ever_filled(buffer))
        else {
            return Cond::TRUE;
        };
        let fills = || {
            path.fills
                .iter()
                .filter(|fill| fill.buffer == buffer)
                .flat_map(|fill| &fill.ring)
        };
        Cond::all((0..ring.window).map(|part| {
            let earlier = fills().filter(|(ahead, _)| *ahead > part);
            Cond::any(earlier.map(|(ahead, when)| {
                when.substitute(&Bindings::from([(
                    ring.var,
                    Expr::from(ring.var) + (part - ahead),
                )]))
            }))
        }))
    }

    /// Whether `array` dies in this kernel, which is its only user.
    fn is_local(&self, array: ArrayId) -> bool {
        let scop = self.schedule.scop;
        let mut users = scop
            .statements
            .iter()
            .enumerate()
            .filter(|(_, own)| own.accesses.iter().any(|a| a.array == array));
        scop.arrays[array.0].storage != Storage::Live
            && self.launch.is_empty()
            && users.all(|(id, _)| self.plan.statements.contains(&StmtId(id)))
    }

    /// Requires that a fill or an earlier step has put each element in the range of `reads` in the buffer.
    fn require_known(&self, buffer: usize, reads: &Map, path: &Path) -> Result<()> {
        let fills = || path.fills.iter().filter(|fill| fill.buffer == buffer);
        let array = self.plan.buffers[buffer].array();
        let is_born_here = self.schedule.scop.arrays[array.0].storage == Storage::Temporary;
        if fills().any(|fill| fill.elements.is_none()) || is_born_here && self.is_local(array) {
            return Ok(());
        }
        let mut missing = forget(reads, &path.variables)?.range()?;
        for elements in fills().flat_map(|fill| &fill.elements) {
            if missing.is_subset(elements)? {
                return Ok(());
            }
            missing = missing.subtract(elements)?;
        }
        for write in self
            .shared
            .writes
            .iter()
            .rev()
            .filter(|write| write.buffer == buffer && write.is_sure)
        {
            // A ring keeps what earlier iterations wrote, for as long as it has room for it.
            let mut same = path.variables[..write.depth.min(path.variables.len())].to_vec();
            same.retain(|&var| {
                self.plan.buffers[buffer]
                    .ring()
                    .is_none_or(|ring| ring.var != var)
            });
            let written = forget(&write.elements, &same)?;
            missing = missing.subtract(&written.range()?)?;
            if missing.is_empty()? {
                return Ok(());
            }
        }
        require(missing.is_empty()?, || self.unfilled(buffer))
    }

    /// Requires that the launch writes no element behind the back of the buffer that `read` uses.
    fn require_fresh(&self, buffer: usize, read: &Reference) -> Result<()> {
        let is_held = |write: &Reference| match &self.plan.buffers[buffer] {
            SharedBuffer::Boxes(boxes) => boxes
                .iter()
                .any(|each| each.elements.contains(&write.element)),
            SharedBuffer::Operand { tile, .. } => {
                tile.element == write.element && !self.is_ever_filled(buffer)
            }
            SharedBuffer::Partials { .. } => false,
        };
        let references = self
            .schedule
            .references(self.plan.statements.iter().copied());
        for write in references
            .filter(|r| r.kind.writes() && r.element.array == read.element.array && !is_held(r))
        {
            let both = write
                .elements(&self.plan.host)?
                .intersect(&read.elements(&self.plan.host)?)?;
            require(both.is_empty()?, || self.unfilled(buffer))?;
        }
        Ok(())
    }

    pub(super) fn write_back(&mut self, copy: &WriteBack, path: &Path) -> Result<()> {
        for write in &mut self.shared.writes {
            if write.buffer == copy.buffer && !write.goes_back {
                write.goes_back = write.elements.range()?.is_subset(&copy.elements)?;
            }
        }
        let dims = Vec::from_iter(0..copy.elements.dim(Dim::Set)?);
        let subscripts = dims.iter().map(|&dim| Var::Subscript(dim).into());
        let within = copy
            .within
            .as_ref()
            .map_or(Cond::TRUE, |tile| is_in(tile, subscripts));
        let mut copied = pin_as(&copy.elements, &dims, Var::Subscript)?
            .intersect_params(&satisfying(&within, &self.context)?)?;
        if path
            .fills
            .iter()
            .all(|fill| fill.buffer != copy.buffer || fill.elements.is_some())
        {
            for constraint in &path.constraints {
                copied = copied.intersect_params(constraint)?;
            }
        }
        self.require_known(copy.buffer, &copied.identity()?, path)
    }

    pub(super) fn check_write_backs(&self) -> Result<()> {
        for write in &self.shared.writes {
            let array = self.plan.buffers[write.buffer].array();
            let is_kept = write.goes_back || self.is_local(array);
            require(is_kept, || Rejection::Lost(array_name(self.plan, array)))?;
        }
        Ok(())
    }
}

//! The code that fills patches, and that finds elements in them.

use super::frame::{Frame, allocated};
use crate::code::{Bindings, Code, Cond, Expr, Var, from_isl, guarded};
use crate::gpu::patch::Patch;
use crate::gpu::program::{Address, Operation, Place};
use crate::gpu::reference::Element;
use crate::gpu::timeline::pin_as;
use crate::isl::{Dim, Result, Set};

/// A patch with its place in shared memory.
#[derive(Clone)]
pub(super) struct Held {
    pub(super) patch: Patch,
    pub(super) buffer: usize,
    /// Where it starts in the buffer.
    pub(super) base: Expr,
}

impl Held {
    /// In a buffer of its own.
    pub(super) fn new(frame: &mut Frame, patch: Patch) -> Self {
        Self {
            buffer: frame.buffer(patch.array, patch.len()),
            base: 0.into(),
            patch,
        }
    }

    pub(super) fn address(&self, subscripts: &[Expr]) -> Address {
        Address::Shared(
            self.buffer,
            self.patch.offset(subscripts) + self.base.clone(),
        )
    }

    /// Starts to copy all that the device array has of the patch, or of one `plane` of it.
    pub(super) fn fill(
        &self,
        frame: &mut Frame,
        threads: i64,
        plane: Option<Expr>,
    ) -> Code<Operation> {
        let array = self.patch.array;
        self.fill_where(frame, threads, plane, |subscripts| {
            allocated(array, subscripts)
        })
    }

    pub(super) fn fill_where(
        &self,
        frame: &mut Frame,
        threads: i64,
        plane: Option<Expr>,
        wanted: impl Fn(&[Expr]) -> Cond,
    ) -> Code<Operation> {
        self.patch.for_each(threads, plane, |subscripts| {
            let (wanted, to) = (wanted(&subscripts), self.address(&subscripts));
            guarded(
                wanted,
                frame.copy(
                    Address::Global(self.patch.array, subscripts),
                    to,
                    self.patch.width,
                ),
            )
        })
    }
}

/// Where `element` is at the time `at`, if one of `held` serves it.
pub(super) fn locate(held: &[Held], element: &Element, at: &Bindings) -> Option<Place> {
    let holder = held
        .iter()
        .find(|held| held.patch.elements.contains(element))?;
    Some(Place::Memory(holder.address(&element.at(at))))
}

/// The test of whether subscripts are among `elements`, which is `{ Array[a] }`.
pub(super) fn membership(
    elements: &Set,
    context: &Set,
) -> Result<impl Fn(&[Expr]) -> Cond + use<>> {
    let dims = Vec::from_iter(0..elements.dim(Dim::Set)?);
    let condition =
        from_isl::condition(&pin_as(elements, &dims, Var::Subscript)?.params()?, context)?;
    Ok(move |subscripts: &[Expr]| {
        condition.substitute(
            &(0..)
                .map(Var::Subscript)
                .zip(subscripts.iter().cloned())
                .collect(),
        )
    })
}

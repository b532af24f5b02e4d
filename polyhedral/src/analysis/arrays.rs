//! A SCoP's arrays, and the scratch arrays that a mapping adds to them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::reference::Element;
use crate::code::Expr;
use crate::isl::Result;
use crate::scop::{AccessKind, Array, ArrayId, Scop, Storage};

/// A device array that the SCoP does not have.
#[derive(Clone)]
pub struct Scratch {
    /// The SCoP's array that has the same type of elements.
    pub like: ArrayId,
    /// They may mention the extents of `like`.
    pub extents: Vec<Expr>,
    /// Whether it takes turns with `like`, so that one pitch must serve both.
    pub is_double_buffer: bool,
}

pub struct Arrays<'a> {
    pub scop: &'a Scop,
    conditionally_written: BTreeSet<ArrayId>,
    /// For each array with short rows, its last extents, as far as they are constants.
    short_rows: BTreeMap<ArrayId, Vec<i64>>,
    /// Numbered after the SCoP's arrays. Only those that a kernel addresses get memory.
    scratch: RefCell<Vec<Scratch>>,
}

impl<'a> Arrays<'a> {
    pub fn new(scop: &'a Scop) -> Result<Self> {
        Ok(Self {
            scop,
            conditionally_written: conditionally_written(scop)?,
            short_rows: short_rows(scop)?,
            scratch: RefCell::default(),
        })
    }

    /// Whether data decides which elements of one of the caller's arrays are written. A kernel must
    /// then not write back an element that it has only cached: another thread may own that one.
    pub fn is_conditionally_written(&self, array: ArrayId) -> bool {
        self.conditionally_written.contains(&array)
    }

    /// Whether the rows of `array` are too short for a wide access. They are then not padded, and not aligned.
    pub fn has_short_rows(&self, array: ArrayId) -> bool {
        let scratch = self.scratch(array).filter(|own| own.is_double_buffer);
        (self.short_rows).contains_key(&scratch.map_or(array, |own| own.like))
    }

    /// `element`, with short rows joined as they lie in memory. Different rows then share no sector.
    pub fn flattened(&self, element: &Element) -> Element {
        let mut flat = element.clone();
        let mut pitch = 1;
        for extent in self.short_rows.get(&element.array).into_iter().flatten() {
            if let [.., outer, inner] = &mut flat.subscripts[..] {
                pitch *= extent;
                *outer = outer.clone() * pitch + inner.clone();
                flat.subscripts.pop();
            }
        }
        flat
    }

    pub fn allocate(&self, scratch: Scratch) -> ArrayId {
        let mut all = self.scratch.borrow_mut();
        all.push(scratch);
        ArrayId(self.scop.arrays.len() + all.len() - 1)
    }

    pub fn is_scratch(&self, array: ArrayId) -> bool {
        array.0 >= self.scop.arrays.len()
    }

    pub fn scratch(&self, array: ArrayId) -> Option<Scratch> {
        let position = array.0.checked_sub(self.scop.arrays.len())?;
        Some(self.scratch.borrow()[position].clone())
    }

    /// The SCoP's array that has the same type of elements as `array`.
    pub fn element_of(&self, array: ArrayId) -> ArrayId {
        self.scratch(array).map_or(array, |scratch| scratch.like)
    }

    pub fn element_bytes(&self, array: ArrayId) -> i64 {
        self.scop.arrays[self.element_of(array).0]
            .element_bytes
            .into()
    }

    /// Whether `array` is a scalar that the SCoP only reads, which kernels take as an argument.
    pub fn is_value(&self, array: ArrayId) -> bool {
        let Some(&Array { rank, storage, .. }) = self.scop.arrays.get(array.0) else {
            return false;
        };
        let written = || (self.scop.accesses()).any(|(_, a)| a.array == array && a.kind.writes());
        rank == 0 && storage != Storage::Temporary && !written()
    }
}

/// The last extent comes first.
fn short_rows(scop: &Scop) -> Result<BTreeMap<ArrayId, Vec<i64>>> {
    const WIDEST_ACCESS: i64 = 16;
    const LONGEST: i64 = 1 << 10;
    let mut found = BTreeMap::new();
    for (id, array) in (0..).map(ArrayId).zip(&scop.arrays) {
        let Some(elements) = scop.elements(|access| access.array == id)? else {
            continue;
        };
        let mut extents = Vec::new();
        for dim in (1..array.rank).rev().take(3) {
            match elements.dim_max_val(dim.cast_signed())?.to_integer()? {
                Some(last @ 0..LONGEST) => extents.push(last + 1),
                _ => break,
            }
        }
        let bytes = i64::from(array.element_bytes);
        // Padding would double an array of complex numbers.
        if extents
            .first()
            .is_some_and(|row| row * bytes < WIDEST_ACCESS || *row == 2)
        {
            found.insert(id, extents);
        }
    }
    Ok(found)
}

/// The caller's arrays in which data decides what is written.
fn conditionally_written(scop: &Scop) -> Result<BTreeSet<ArrayId>> {
    let mut found = BTreeSet::new();
    for (id, array) in (0..).map(ArrayId).zip(&scop.arrays) {
        let elements = |kind| scop.elements(|access| access.array == id && access.kind == kind);
        if array.storage == Storage::Live
            && let Some(perhaps) = elements(AccessKind::MayWrite)?
            && !elements(AccessKind::MustWrite)?.map_or(Ok(false), |all| perhaps.is_subset(&all))?
        {
            found.insert(id);
        }
    }
    Ok(found)
}

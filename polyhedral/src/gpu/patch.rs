//! Patches: boxes of an array in shared memory.
//!
//! Unlike a [tile](super::shared), a patch is indexed by subscripts. So references that overlap, as
//! those of a stencil or a convolution do, share it, and it can be written.

use std::collections::BTreeMap;

use super::reference::Element;
use super::shape::{Span, WARP, digits, vector_width};
use crate::code::{Code, Expr, Var, counted};
use crate::scop::ArrayId;

/// For some dimensions of time, the first value that a block meets and how many there are.
pub(super) type Ranges = BTreeMap<u32, (Expr, i64)>;

pub(super) fn ranges_of(spans: &[Span]) -> Ranges {
    spans
        .iter()
        .map(|span| (span.dim, (span.origin(), span.size)))
        .collect()
}

#[derive(Clone)]
pub(super) struct Patch {
    pub(super) array: ArrayId,
    /// The references that it serves.
    pub(super) elements: Vec<Element>,
    pub(super) origin: Vec<Expr>,
    pub(super) sizes: Vec<i64>,
    /// How many elements are copied at once.
    pub(super) width: i64,
    /// Unused elements after each row.
    padding: i64,
    /// A subscript whose origin moves as the block marches. Its planes are kept in a ring.
    pub(super) rolling: Option<usize>,
}

impl Patch {
    pub(super) fn new(array: ArrayId, origin: Vec<Expr>, sizes: Vec<i64>) -> Self {
        Self {
            array,
            elements: Vec::new(),
            origin,
            sizes,
            width: 1,
            padding: 0,
            rolling: None,
        }
    }

    /// The box that `element` stays in, if it is linear in `ranges` and else depends on `fixed` alone.
    pub(super) fn around(element: &Element, ranges: &Ranges, fixed: &[u32]) -> Option<Self> {
        let known = Vec::from_iter(ranges.keys().chain(fixed).copied());
        let (mut origin, mut sizes) = (Vec::new(), Vec::new());
        for subscript in &element.subscripts {
            let (mut least, mut size) = (BTreeMap::new(), 1i64);
            for (&dim, (first, count)) in ranges {
                let stride = subscript.stride(Var::Time(dim))?;
                least.insert(
                    Var::Time(dim),
                    first.clone() + if stride < 0 { count - 1 } else { 0 },
                );
                size = size.checked_add(stride.checked_abs()?.checked_mul(count - 1)?)?;
            }
            origin.push(subscript.substitute(&least));
            sizes.push(size);
        }
        let patch = Self {
            elements: vec![element.clone()],
            ..Self::new(element.array, origin, sizes)
        };
        (element.is_fixed_by(&known) && patch.is_small()).then_some(patch)
    }

    /// Whether its arithmetic is far from overflow. No shared memory is as large.
    fn is_small(&self) -> bool {
        self.cells() < 1 << 20
    }

    /// The box around both, if they move together and that wastes no room.
    pub(super) fn merged(&self, other: &Self) -> Option<Self> {
        if self.array != other.array {
            return None;
        }
        let mut merged = self.clone();
        merged.elements.extend(other.elements.iter().cloned());
        for (dim, size) in merged.sizes.iter_mut().enumerate() {
            let gap = (&other.origin[dim] - &self.origin[dim]).as_constant()?;
            let low = gap.min(0);
            *size = gap
                .checked_add(other.sizes[dim])?
                .max(*size)
                .checked_sub(low)?;
            merged.origin[dim] = self.origin[dim].clone() + low;
        }
        (merged.is_small() && merged.cells() <= 2 * (self.cells() + other.cells()))
            .then_some(merged)
    }

    /// Adds `patch` to `patches`, merged with one of them if it can be.
    pub(super) fn add(patches: &mut Vec<Self>, patch: Self) {
        let mut merges = patches.iter().enumerate();
        match merges.find_map(|(index, known)| Some((index, known.merged(&patch)?))) {
            Some((index, merged)) => patches[index] = merged,
            None => patches.push(patch),
        }
    }

    /// Grows its rows to whole vectors, if they start at a known alignment.
    pub(super) fn widened(mut self, element_bytes: i64) -> Self {
        let width = vector_width(element_bytes);
        if let (Some(origin), Some(size)) = (self.origin.last_mut(), self.sizes.last_mut())
            && origin.variable_part().is_multiple_of(width)
            && *size >= 2 * width
        {
            let before = origin.constant().rem_euclid(width);
            *origin = origin.clone() + -before;
            *size = (before + *size + width - 1) / width * width;
            self.width = width;
        }
        self
    }

    /// Pads its rows so that a column is spread over all banks, or else a `diagonal`.
    pub(super) fn staggered(mut self, diagonal: bool) -> Self {
        let collides = |&size: &i64| (size % 2 == 1) == diagonal && size >= WARP / 2;
        self.padding = i64::from(self.sizes.len() > 1 && self.sizes.last().is_some_and(collides));
        self
    }

    /// The elements in the box.
    pub(super) fn cells(&self) -> i64 {
        self.sizes
            .iter()
            .fold(1, |cells, &size| size.saturating_mul(cells))
    }

    /// The room along each subscript. A ring has a plane to spare for the one that is on its way.
    fn room(&self) -> Vec<i64> {
        let mut room = self.sizes.clone();
        if let Some(rolling) = self.rolling {
            room[rolling] = (room[rolling] + 1)
                .cast_unsigned()
                .next_power_of_two()
                .cast_signed();
        }
        if let Some(row) = room.last_mut() {
            *row += self.padding;
        }
        room
    }

    /// The elements that it takes in shared memory.
    pub(super) fn len(&self) -> i64 {
        self.room().iter().product()
    }

    pub(super) fn offset(&self, subscripts: &[Expr]) -> Expr {
        let mut offset = Expr::default();
        for (dim, room) in self.room().into_iter().enumerate() {
            let inside = if self.rolling == Some(dim) {
                subscripts[dim].modulo(room)
            } else {
                &subscripts[dim] - &self.origin[dim]
            };
            offset = offset * room + inside;
        }
        offset
    }

    /// A loop in which `threads` threads visit every `width` elements. With a `plane`, it visits only
    /// those that have it as their rolling subscript.
    pub(super) fn for_each<L>(
        &self,
        threads: i64,
        plane: Option<Expr>,
        body: impl FnOnce(Vec<Expr>) -> Code<L>,
    ) -> Code<L> {
        let (mut origin, mut radices) = (self.origin.clone(), self.sizes.clone());
        if let (Some(rolling), Some(plane)) = (self.rolling, plane) {
            (origin[rolling], radices[rolling]) = (plane, 1);
        }
        radices.reverse();
        if let Some(row) = radices.first_mut() {
            *row /= self.width;
        }
        let (var, count) = (Var::Step(0), radices.iter().product::<i64>());
        let mut inside = digits(&var.into(), &radices);
        if let Some(column) = inside.first_mut() {
            *column = column.clone() * self.width;
        }
        let subscripts = origin.into_iter().zip(inside.into_iter().rev());
        let body = body(subscripts.map(|(origin, inside)| origin + inside).collect());
        counted(var, (Var::Thread.into(), (count - 1).into()), threads, body)
    }
}

//! Boxes of an array in shared memory.
//!
//! Unlike an [`OperandTile`](super::OperandTile), a box is indexed by subscripts. So references that
//! overlap, as those of a stencil or a convolution do, share it, and it can be written.

use std::collections::BTreeMap;

use super::Ring;
use crate::analysis::flat::Tiling;
use crate::analysis::reference::Element;
use crate::code::{Expr, Var};
use crate::gpu::target::{WARP, vector_width};
use crate::scop::ArrayId;

/// For some dimensions of time, the first value that a block meets and how many there are.
pub type Ranges = BTreeMap<u32, (Expr, i64)>;

pub fn ranges_of(tilings: &[Tiling]) -> Ranges {
    tilings
        .iter()
        .map(|tiling| (tiling.dim, (tiling.origin(), tiling.size)))
        .collect()
}

#[derive(Clone)]
pub struct BoxTile {
    pub array: ArrayId,
    /// The references that it serves.
    pub elements: Vec<Element>,
    pub origin: Vec<Expr>,
    pub sizes: Vec<i64>,
    /// How many elements are copied at once.
    pub width: i64,
    /// Unused elements after each row.
    padding: i64,
    /// A subscript that follows a loop of the block, and that loop's counter. Its planes are kept in a ring.
    pub rolling: Option<(usize, Var)>,
}

impl BoxTile {
    pub fn new(array: ArrayId, origin: Vec<Expr>, sizes: Vec<i64>) -> Self {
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
    pub fn around(element: &Element, ranges: &Ranges, fixed: &[u32]) -> Option<Self> {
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
        let tile = Self {
            elements: vec![element.clone()],
            ..Self::new(element.array, origin, sizes)
        };
        (element.is_fixed_by(&known) && tile.is_small()).then_some(tile)
    }

    /// Whether its arithmetic is far from overflow. No shared memory is as large.
    fn is_small(&self) -> bool {
        self.cells() < 1 << 20
    }

    /// The box around both, if their distance is constant and that wastes no room.
    pub fn merged(&self, other: &Self) -> Option<Self> {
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

    /// Adds `tile` to `boxes`, merged with one of them if it can be.
    pub fn add(boxes: &mut Vec<Self>, tile: Self) {
        let mut merges = boxes.iter().enumerate();
        match merges.find_map(|(index, known)| Some((index, known.merged(&tile)?))) {
            Some((index, merged)) => boxes[index] = merged,
            None => boxes.push(tile),
        }
    }

    /// Grows its rows to whole vectors, if they start at a known alignment.
    pub fn widened(mut self, element_bytes: i64) -> Self {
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

    /// Pads its rows so that a column meets all banks, or else a `diagonal`.
    pub fn staggered(mut self, diagonal: bool) -> Self {
        let collides = |&size: &i64| (size % 2 == 1) == diagonal && size >= WARP / 2;
        self.padding = i64::from(self.sizes.len() > 1 && self.sizes.last().is_some_and(collides));
        self
    }

    /// The elements in the box.
    pub fn cells(&self) -> i64 {
        self.sizes
            .iter()
            .fold(1, |cells, &size| size.saturating_mul(cells))
    }

    /// The room along each subscript. A ring has a plane to spare for the one that is on its way.
    fn room(&self) -> Vec<i64> {
        let mut room = self.sizes.clone();
        if let Some((rolling, _)) = self.rolling {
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

    pub fn ring(&self) -> Option<Ring> {
        let (subscript, var) = self.rolling?;
        Some(Ring {
            window: self.sizes[subscript],
            stages: self.room()[subscript],
            var,
        })
    }

    /// The elements that it takes in shared memory.
    pub fn len(&self) -> i64 {
        self.room().iter().product()
    }

    pub fn offset(&self, subscripts: &[Expr]) -> Expr {
        let mut offset = Expr::default();
        for (dim, room) in self.room().into_iter().enumerate() {
            let inside = if self.rolling.is_some_and(|(rolling, _)| rolling == dim) {
                subscripts[dim].modulo(room)
            } else {
                &subscripts[dim] - &self.origin[dim]
            };
            offset = offset * room + inside;
        }
        offset
    }
}

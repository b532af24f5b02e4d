//! The layout of a kernel's shared, local or parameter variables.
//!
//! A variable's address is its packed offset plus a multiple of a stride that says which variable
//! it is. Banks and alignment are those of the packed layout, yet running off the end of one
//! variable does not lead into the next.

use std::ops::Range;

const STRIDE_BITS: u32 = 20;
const MAX_VARIABLES: usize = (1 << (32 - STRIDE_BITS)) - 1;

#[derive(Clone)]
struct Extent {
    name: String,
    start: usize,
    end: usize,
}

#[derive(Clone, Default)]
pub struct Segment {
    variables: Vec<Extent>,
    size: usize,
}

fn address_of(index: usize, start: usize) -> u64 {
    (((index + 1) << STRIDE_BITS) + start) as u64
}

impl Segment {
    pub fn size(&self) -> usize {
        self.size
    }

    /// Puts a variable at offset `start` and gives its address, or `None` if no card has room.
    pub fn place(&mut self, name: &str, start: usize, size: usize) -> Option<u64> {
        let end = start + size;
        // A function that is inlined many times asks for the same place again and again.
        let same = |known: &Extent| (known.start, known.end, &*known.name) == (start, end, name);
        let index = self.variables.iter().position(same).unwrap_or_else(|| {
            self.variables.push(Extent {
                name: name.into(),
                start,
                end,
            });
            self.variables.len() - 1
        });
        self.size = self.size.max(end);
        (index < MAX_VARIABLES && end < 1 << STRIDE_BITS).then(|| address_of(index, start))
    }

    pub fn append(&mut self, name: &str, size: usize, align: usize) -> Option<u64> {
        self.place(name, self.size.next_multiple_of(align), size)
    }

    /// The layout with `bytes` more in its last variable, which is dynamic shared memory.
    pub fn extended(&self, bytes: usize) -> Self {
        let mut extended = self.clone();
        extended.size += bytes;
        if let Some(last) = extended.variables.last_mut() {
            last.end += bytes;
        }
        extended
    }

    /// The offset and size of each variable.
    pub fn extents(&self) -> impl Iterator<Item = (usize, usize)> {
        self.variables
            .iter()
            .map(|extent| (extent.start, extent.end - extent.start))
    }

    /// The address and the packed extent of the variable that holds all `size` bytes at `address`.
    #[inline(always)]
    pub fn find(&self, address: u32, size: usize) -> Option<(u64, Range<usize>)> {
        let index = ((address >> STRIDE_BITS) as usize).wrapping_sub(1);
        let &Extent { start, end, .. } = self.variables.get(index)?;
        let offset = address as usize % (1 << STRIDE_BITS);
        (start <= offset && offset + size <= end).then_some((address_of(index, start), start..end))
    }

    /// As [`Self::find`], for the byte at an offset in the packed layout.
    pub fn at_offset(&self, offset: usize) -> Option<(u64, Range<usize>)> {
        let holds = |extent: &Extent| (extent.start..extent.end).contains(&offset);
        let index = self.variables.iter().position(holds)?;
        let Extent { start, end, .. } = self.variables[index];
        Some((address_of(index, start), start..end))
    }

    pub fn describe(&self, space: &str, address: u32) -> String {
        let offsets = self.variables.iter().enumerate().map(|(index, variable)| {
            (
                i64::from(address) - address_of(index, variable.start) as i64,
                variable,
            )
        });
        match offsets.min_by_key(|(offset, _)| offset.abs()) {
            Some((offset, Extent { name, start, end }))
                if offset.abs() < 1 << (STRIDE_BITS - 1) =>
            {
                format!(
                    "offset {offset} of {space} variable `{name}` of {} bytes",
                    end - start
                )
            }
            _ => format!("{space} address {address:#x}, which is in no variable"),
        }
    }
}

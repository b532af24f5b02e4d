//! A tensor map, which the driver encodes and bulk copies read. Its 128 bytes are opaque to
//! programs, so their layout here is the emulator's own.

pub const ALIGNMENT: u64 = 64;
pub const MAX_RANK: usize = 5;
const MAGIC: u64 = 0x7FFB_7FFB_7E45_0A11;

pub type Encoded = [u64; 16];

#[derive(Clone, Copy, Debug, Default)]
pub struct Dimension {
    /// In elements.
    pub size: u64,
    /// In bytes.
    pub stride: u64,
    pub box_size: u16,
    /// The box takes every `step`-th element.
    pub step: u8,
}

#[derive(Debug)]
pub struct TensorMap {
    pub address: u64,
    pub element_bytes: u8,
    /// The bytes in a row of the swizzle, which are 16 for none.
    pub swizzle: u8,
    pub fills_with_nan: bool,
    /// The innermost first.
    pub dimensions: Vec<Dimension>,
}

/// Tells a map from other bytes, and from one that has been changed.
fn checksum(words: &[u64]) -> u64 {
    (words.iter()).fold(MAGIC, |sum, word| {
        (sum.rotate_left(7) ^ word).wrapping_mul(MAGIC)
    })
}

impl TensorMap {
    pub fn encode(&self) -> Encoded {
        let mut words = Encoded::default();
        let (rank, fill) = (self.dimensions.len() as u8, self.fills_with_nan.into());
        words[1] = self.address;
        words[2] = u32::from_le_bytes([rank, self.element_bytes, self.swizzle, fill]).into();
        for (pair, dimension) in words[3..].chunks_mut(2).zip(&self.dimensions) {
            pair[0] = dimension.size | u64::from(dimension.box_size) << 48;
            pair[1] = dimension.stride | u64::from(dimension.step) << 48;
        }
        words[0] = checksum(&words[1..]);
        words
    }

    pub fn decode(words: &Encoded) -> Option<Self> {
        let [rank, element_bytes, swizzle, fill, ..] = words[2].to_le_bytes();
        let pairs = words[3..].as_chunks().0.iter().take(rank.into());
        let dimensions = pairs.map(|&[size, stride]| Dimension {
            size: size % (1 << 48),
            stride: stride % (1 << 48),
            box_size: (size >> 48) as u16,
            step: (stride >> 48) as u8,
        });
        let map = Self {
            address: words[1],
            element_bytes,
            swizzle,
            fills_with_nan: fill != 0,
            dimensions: dimensions.collect(),
        };
        (words[0] == checksum(&words[1..]) && map.broken_limit().is_none()).then_some(map)
    }

    /// The bytes in the box's innermost dimension.
    pub fn row_bytes(&self) -> usize {
        usize::from(self.dimensions[0].box_size) * usize::from(self.element_bytes)
    }

    /// Says which rule of `cuTensorMapEncodeTiled` the map breaks, if any.
    pub fn broken_limit(&self) -> Option<&'static str> {
        let all = |holds: fn(&Dimension) -> bool| self.dimensions.iter().all(holds);
        let is_stride =
            |outer: &Dimension| outer.stride.is_multiple_of(16) && outer.stride < 1 << 40;
        Some(if !(1..=MAX_RANK).contains(&self.dimensions.len()) {
            "the rank is not from 1 to 5"
        } else if ![1, 2, 4, 8].contains(&self.element_bytes) {
            "the data type is unknown"
        } else if ![16, 32, 64, 128].contains(&self.swizzle) {
            "the swizzle is unknown"
        } else if !self.address.is_multiple_of(16) {
            "the tensor's address is no multiple of 16"
        } else if !all(|dimension| (1..=1 << 32).contains(&dimension.size)) {
            "a size is not from 1 to 2^32"
        } else if !self.dimensions[1..].iter().all(is_stride) {
            "a stride is no multiple of 16 below 2^40"
        } else if !all(|dimension| (1..=256).contains(&dimension.box_size)) {
            "a size of the box is not from 1 to 256"
        } else if !all(|dimension| (1..=8).contains(&dimension.step)) {
            "an element stride is not from 1 to 8"
        } else if !self.row_bytes().is_multiple_of(16) {
            "a row of the box is no multiple of 16 bytes"
        } else if self.swizzle > 16 && self.row_bytes() > self.swizzle.into() {
            "a row of the box is longer than the swizzle"
        } else {
            return None;
        })
    }
}

//! What a bundle holds: `polyacc-pack` writes it, and `polyacc-bundle` reads it on another machine.
//!
//! Arrays that fill a GPU are too large to ship. The packer takes a [`Sample`] of the values that
//! `polyacc verify` makes up, and the runner draws whole arrays from it.

use polyacc_launcher::Layout;
use serde::{Deserialize, Serialize};

/// The runner, within the bundle.
pub const RUNNER: &str = "bin/polyacc-bundle";
/// The emulated driver, within the bundle.
pub const EMULATOR: &str = "emulator/libcuda.so.1";
/// The folder that holds a folder for each nest.
pub const NESTS: &str = "nests";
/// A nest's [`Nest`], as JSON.
pub const MANIFEST: &str = "nest.json";
/// A nest as polyacc compiled it.
pub const COMPILED: &str = "compiled.so";
/// A nest as MLIR's own passes compiled it, for the host.
pub const REFERENCE: &str = "reference.so";

/// The values kept of each array, and of its diagonal.
const SAMPLE_LENGTH: usize = 251;

/// How to call one function.
#[derive(Debug, Serialize, Deserialize)]
pub struct Nest {
    /// The type of each argument's elements, and then of each result. Results are scalars.
    pub elements: Vec<Element>,
    /// An input for the emulator and the sanitizer.
    pub small: Input,
    /// An input for timing.
    pub large: Input,
}

/// The arguments of one call.
#[derive(Debug, Serialize, Deserialize)]
pub struct Input {
    /// The input in words.
    pub description: String,
    /// The arguments.
    pub arguments: Vec<Argument>,
    /// The relative error allowed in each argument and result.
    pub tolerances: Vec<f64>,
}

/// One argument.
#[derive(Debug, Serialize, Deserialize)]
pub enum Argument {
    /// The bits of a scalar.
    Scalar(u64),
    /// A memref.
    Array(Sample),
}

/// A scalar type.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "MLIR's own names")]
pub enum Element {
    Integer { bytes: usize },
    BF16,
    F16,
    F32,
    F64,
}

impl Element {
    /// The type that MLIR spells so.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "bf16" => Self::BF16,
            "f16" => Self::F16,
            "f32" => Self::F32,
            "f64" => Self::F64,
            "index" => Self::Integer { bytes: 8 },
            _ => {
                let bits: usize = name.strip_prefix('i')?.parse().ok()?;
                Self::Integer {
                    bytes: bits.div_ceil(8).next_power_of_two(),
                }
            }
        })
    }

    /// Its size in memory.
    pub fn bytes(self) -> usize {
        match self {
            Self::Integer { bytes } => bytes,
            Self::BF16 | Self::F16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The bits of the element at `position` of a buffer.
    pub fn read(self, buffer: &[u8], position: usize) -> u64 {
        let mut word = [0; 8];
        word[..self.bytes()].copy_from_slice(&buffer[position * self.bytes()..][..self.bytes()]);
        u64::from_le_bytes(word)
    }

    fn write(self, buffer: &mut [u8], position: usize, bits: u64) {
        buffer[position * self.bytes()..][..self.bytes()]
            .copy_from_slice(&bits.to_le_bytes()[..self.bytes()]);
    }
}

/// A memref's layout, and some of its values.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sample {
    offset: i64,
    sizes: Vec<i64>,
    strides: Vec<i64>,
    /// The elements in the whole buffer.
    length: usize,
    values: Vec<u64>,
    /// Empty, unless the last two dimensions form symmetric matrices.
    diagonal: Vec<u64>,
}

impl Sample {
    /// Samples an array.
    pub fn of(element: Element, layout: &Layout, buffer: &[u8], symmetric: bool) -> Self {
        let (mut values, mut diagonal) = (Vec::new(), Vec::new());
        layout.for_each(|subscripts, position| {
            let kept = match subscripts {
                [.., row, column] if symmetric && row == column => &mut diagonal,
                _ => &mut values,
            };
            if kept.len() < SAMPLE_LENGTH {
                kept.push(element.read(buffer, position as usize));
            }
        });
        let Layout {
            offset,
            sizes,
            strides,
        } = layout.clone();
        Self {
            offset,
            sizes,
            strides,
            length: buffer.len() / element.bytes(),
            values,
            diagonal,
        }
    }

    /// The offset, the sizes and the strides, as MLIR's calling convention has them.
    pub fn descriptor(&self) -> impl Iterator<Item = i64> {
        [&self.offset]
            .into_iter()
            .chain(&self.sizes)
            .chain(&self.strides)
            .copied()
    }

    /// The size of the whole buffer.
    pub fn buffer_bytes(&self, element: Element) -> usize {
        self.length * element.bytes()
    }

    /// Fills a buffer of [`Self::buffer_bytes`], the gaps between elements too.
    pub fn draw(&self, element: Element, buffer: &mut [u8]) {
        for position in 0..self.length {
            element.write(buffer, position, pick(&self.values, position as u64));
        }
        if self.diagonal.is_empty() {
            return;
        }
        let layout = Layout {
            offset: self.offset,
            sizes: self.sizes.clone(),
            strides: self.strides.clone(),
        };
        layout.for_each(|subscripts, position| {
            if let [batch @ .., row, column] = subscripts {
                let parts = batch.iter().chain([row.min(column), row.max(column)]);
                let key = parts.fold(0, |key, &part| scramble(key) ^ part as u64);
                let values = if row == column {
                    &self.diagonal
                } else {
                    &self.values
                };
                element.write(buffer, position as usize, pick(values, key));
            }
        });
    }
}

fn pick(values: &[u64], key: u64) -> u64 {
    scramble(key)
        .checked_rem(values.len() as u64)
        .map_or(0, |position| values[position as usize])
}

/// SplitMix64's output function.
fn scramble(key: u64) -> u64 {
    let key = key.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let key = (key ^ key >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let key = (key ^ key >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    key ^ key >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drawn_matrix_keeps_its_symmetry_and_its_diagonal() {
        let element = Element::named("i8").unwrap();
        let source =
            Vec::from_iter((0..81).map(|position| if position % 10 == 0 { 200 } else { position }));
        let sample = Sample::of(element, &Layout::dense(vec![9, 9]), &source, true);
        let mut drawn = vec![0; sample.buffer_bytes(element)];
        sample.draw(element, &mut drawn);
        for (row, column) in (0..9).flat_map(|row| (0..9).map(move |column| (row, column))) {
            assert_eq!(drawn[9 * row + column], drawn[9 * column + row]);
            assert_eq!(drawn[9 * row + column] == 200, row == column);
        }
        assert!(std::collections::BTreeSet::from_iter(drawn).len() > 20);
    }
}

//! Arrays that fill a GPU are too large to ship, so the runner draws them from a few values.

use std::ops::Range;

use polyacc_launcher::Layout;
use serde::{Deserialize, Serialize};

use crate::Scalar;

/// The values kept of each array, and of its diagonal.
const SAMPLE_LENGTH: usize = 251;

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
    pub fn of(element: Scalar, layout: &Layout, buffer: &[u8], symmetric: bool) -> Self {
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
            length: buffer.len() / element.size(),
            values,
            diagonal,
        }
    }

    /// A dense array of values from `range`. With a `diagonal`, its matrices are symmetric.
    /// Arrays with different seeds differ.
    pub fn uniform(
        element: Scalar,
        sizes: Vec<i64>,
        range: Range<f64>,
        diagonal: Option<Range<f64>>,
        seed: u64,
    ) -> Self {
        let values = |range: Range<f64>| {
            Vec::from_iter((0..SAMPLE_LENGTH as u64).map(|position| {
                let fraction = scramble(scramble(seed) ^ position) as f64 / 2_f64.powi(64);
                element.encode(range.start + fraction * (range.end - range.start))
            }))
        };
        let length = sizes.iter().product::<i64>() as usize;
        let Layout {
            offset,
            sizes,
            strides,
        } = Layout::dense(sizes);
        Self {
            offset,
            sizes,
            strides,
            length,
            values: values(range),
            diagonal: diagonal.map(values).unwrap_or_default(),
        }
    }

    /// The extent of each dimension.
    pub fn sizes(&self) -> &[i64] {
        &self.sizes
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
    pub fn buffer_bytes(&self, element: Scalar) -> usize {
        self.length * element.size()
    }

    /// Fills a buffer of [`Self::buffer_bytes`], the gaps between elements too.
    pub fn draw(&self, element: Scalar, buffer: &mut [u8]) {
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
        let element = Scalar::Integer { bits: 8 };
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

//! What polyacc and the child process that runs compiled code say to each other.
//!
//! A process has one CUDA driver and compiled code may crash, so polyacc calls nothing itself. It
//! writes a [`Call`] to a file, starts `polyacc-launcher call LIBRARY CALL REPLY`, and reads a
//! [`Reply`]. `polyacc-launcher device` describes the machine's GPU, and `calibrate` measures its rates.

mod counters;
pub mod driver;
mod library;
pub mod rates;
mod wire;

use serde::{Deserialize, Serialize};

pub use counters::Counters;
pub use library::Library;
pub use wire::{load, store};

/// Errors are only shown.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The function of the library that is called, as `fn(arguments: *const u64, results: *mut u64)`.
/// Each slot holds one scalar of MLIR's calling convention in its low bytes.
pub const TRAMPOLINE: &str = "polyacc_trampoline";
/// In a bounds-checked library, the function pointer that hears of each failed check.
pub const MISS_HOOK: &str = "polyacc_probe_miss";
/// In a bounds-checked library, the function pointer that hears each loop's trip count.
pub const LOOP_HOOK: &str = "polyacc_probe_loop";

/// An argument or a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// The little-endian bytes of an integer or a float, zero-extended.
    Scalar([u8; 8]),
    /// The bytes of a real part, and then those of the imaginary one.
    Complex(Vec<u8>),
    /// A memref and the whole buffer behind it.
    Array(Layout, #[serde(with = "serde_bytes")] Vec<u8>),
}

impl Value {
    /// The scalar's bytes or the array's buffer.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Scalar(bytes) => bytes,
            Self::Complex(bytes) | Self::Array(_, bytes) => bytes,
        }
    }

    /// [`Self::bytes`], for writing.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Scalar(bytes) => bytes,
            Self::Complex(bytes) | Self::Array(_, bytes) => bytes,
        }
    }
}

/// Where a memref's elements lie in its buffer, counted in elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The position of the element whose subscripts are all zero.
    pub offset: i64,
    /// The extent of each dimension.
    pub sizes: Vec<i64>,
    /// The distance between neighbours in each dimension.
    pub strides: Vec<i64>,
}

impl Layout {
    /// The row-major layout without gaps.
    pub fn dense(sizes: Vec<i64>) -> Self {
        let mut strides = vec![1_i64; sizes.len()];
        for inner in (1..sizes.len()).rev() {
            strides[inner - 1] = strides[inner].saturating_mul(sizes[inner]);
        }
        Self {
            offset: 0,
            sizes,
            strides,
        }
    }

    /// Visits the subscripts and the position of every element, in row-major order.
    pub fn for_each(&self, mut visit: impl FnMut(&[i64], i64)) {
        if self.sizes.iter().any(|&size| size <= 0) {
            return;
        }
        let mut subscripts = vec![0; self.sizes.len()];
        let mut position = self.offset;
        'elements: loop {
            visit(&subscripts, position);
            for dimension in (0..subscripts.len()).rev() {
                subscripts[dimension] += 1;
                position += self.strides[dimension];
                if subscripts[dimension] < self.sizes[dimension] {
                    continue 'elements;
                }
                position -= self.strides[dimension] * self.sizes[dimension];
                subscripts[dimension] = 0;
            }
            return;
        }
    }
}

/// What the launcher must know to read one result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Returns {
    /// An integer or a float.
    Scalar,
    /// A complex number.
    Complex {
        /// The bytes of one of its parts.
        part_size: usize,
    },
    /// A ranked memref.
    Array {
        /// Its number of dimensions.
        rank: usize,
        /// The bytes of one element.
        element_size: usize,
    },
}

/// One call of a compiled function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Its arguments.
    pub arguments: Vec<Value>,
    /// Its results.
    pub returns: Vec<Returns>,
    /// For a bounds-checked library, the loop iterations after which the call is given up.
    pub iteration_budget: Option<u64>,
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// The function returned, and no check failed.
    Returned {
        /// The arguments as the function left them, and then its results.
        values: Vec<Value>,
        /// The loop iterations that a bounds-checked library counted.
        iterations: u64,
    },
    /// Some arguments have the wrong size for the accesses to them.
    Resize(Vec<Demand>),
    /// A check failed for a reason other than an argument's size.
    Fault {
        /// The number that the check was given when it was inserted.
        site: usize,
    },
    /// The iteration budget ran out.
    OverBudget,
}

/// A size that an array argument should have had.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    /// The check that asked for it.
    pub site: usize,
    /// How to read `size`.
    pub check: Check,
    /// The argument's position.
    pub argument: usize,
    /// The dimension concerned.
    pub dimension: usize,
    /// The extent that was needed.
    pub size: i64,
}

/// The kinds of check in a bounds-checked library.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Check {
    /// A subscript lies in its dimension. The call goes on after a miss, with the subscript zero,
    /// so that one call finds the whole extent.
    Element,
    /// A view lies in its source. The call ends at a miss, so more may be needed than is demanded.
    View,
    /// A dimension has exactly the extent that a cast or a copy needs.
    Extent,
    /// A reinterpreted buffer is long enough. The size counts bytes, and no dimension is meant.
    Buffer,
    /// An operand is one for which its operation is defined.
    Operand,
}

impl Check {
    /// The check whose discriminant is `code`.
    pub fn from_code(code: u64) -> Option<Self> {
        [
            Self::Element,
            Self::View,
            Self::Extent,
            Self::Buffer,
            Self::Operand,
        ]
        .into_iter()
        .find(|&check| check as u64 == code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn positions(layout: &Layout) -> Vec<i64> {
        let mut positions = Vec::new();
        layout.for_each(|_, position| positions.push(position));
        positions
    }

    #[test]
    fn elements_are_visited_in_row_major_order() {
        let strided = Layout {
            offset: 5,
            sizes: vec![2, 3],
            strides: vec![1, 10],
        };
        assert_eq!(positions(&strided), [5, 15, 25, 6, 16, 26]);
        assert_eq!(positions(&Layout::dense(vec![2, 2])), [0, 1, 2, 3]);
        assert_eq!(positions(&Layout::dense(vec![])), [0]);
        assert_eq!(positions(&Layout::dense(vec![3, 0])), [0; 0]);
    }
}

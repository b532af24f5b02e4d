//! `memrefCopy`, which MLIR's lowering of a strided `memref.copy` calls.

use crate::abi::list;
use crate::layout::{Step, Walk};

/// MLIR's descriptor of an unranked memref.
#[repr(C)]
struct Unranked {
    rank: i64,
    descriptor: *const Ranked,
}

/// The start of MLIR's descriptor of a ranked memref. The sizes follow, then the strides.
#[repr(C)]
struct Ranked {
    _allocated: *mut u8,
    aligned: *mut u8,
    offset: i64,
}

impl Unranked {
    /// The first element, the sizes and the strides.
    ///
    /// # Safety
    /// `descriptor` points to a descriptor of this rank.
    unsafe fn parts(&self, element_bytes: i64) -> (*mut u8, &[i64], &[i64]) {
        // SAFETY: the caller's promise.
        let (ranked, shape) = unsafe {
            (
                &*self.descriptor,
                list(self.descriptor.add(1).cast(), 2 * self.rank),
            )
        };
        let (sizes, strides) = shape.split_at(shape.len() / 2);
        (
            ranked
                .aligned
                .wrapping_offset((ranked.offset * element_bytes) as isize),
            sizes,
            strides,
        )
    }
}

/// # Safety
/// `source` and `target` are valid memrefs of the same shape.
#[unsafe(export_name = "memrefCopy")]
unsafe extern "C" fn memref_copy(element_bytes: i64, source: &Unranked, target: &Unranked) {
    // SAFETY: the caller's promise.
    let ((from, sizes, from_strides), (to, _, to_strides)) =
        unsafe { (source.parts(element_bytes), target.parts(element_bytes)) };
    if sizes.iter().any(|&size| size <= 0) {
        return;
    }
    let steps =
        sizes
            .iter()
            .zip(from_strides.iter().zip(to_strides))
            .map(|(&size, (&from, &to))| Step {
                count: size as usize,
                strides: [from, to].map(|stride| stride.wrapping_mul(element_bytes) as isize),
            });
    // SAFETY: the caller's promise.
    unsafe { Walk::new(steps, element_bytes as usize).copy([from, to], 0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(source: &mut [i32], from: [i64; 5], target: &mut [i32], to: [i64; 5]) {
        let descriptor = |data: &mut [i32], [offset, rows, columns, outer, inner]: [i64; 5]| {
            [
                0,
                data.as_mut_ptr().expose_provenance() as i64,
                offset,
                rows,
                columns,
                outer,
                inner,
            ]
        };
        let descriptors = [descriptor(source, from), descriptor(target, to)];
        let [source, target] = descriptors.each_ref().map(|words| Unranked {
            rank: 2,
            descriptor: words.as_ptr().cast(),
        });
        // SAFETY: the tests' layouts stay within their arrays.
        unsafe { memref_copy(4, &source, &target) }
    }

    #[test]
    fn copies_between_layouts_and_keeps_the_gaps() {
        let mut target = [0; 9];
        copy(
            &mut [1, 2, 3, 4, 5, 6],
            [0, 2, 3, 1, 2],
            &mut target,
            [1, 2, 3, 4, 1],
        );
        assert_eq!(target, [0, 1, 3, 5, 0, 2, 4, 6, 0]);
    }

    #[test]
    fn an_empty_memref_copies_nothing() {
        let mut target = [0];
        copy(&mut [1], [0, 0, 1, 1, 1], &mut target, [0, 0, 1, 1, 1]);
        assert_eq!(target, [0]);
    }
}

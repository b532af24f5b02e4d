//! Whether strided boxes of host memory share a byte.
//!
//! "Yes" only sends a call to the host, so it is also the answer when in doubt.

use std::cmp::Reverse;

use crate::layout::HostBox;

/// Views of one array are decided in a few steps; only unrelated strides can use this up.
const SEARCH_BUDGET: u32 = 4096;

/// The offsets `stride * 0 ..= stride * last`, with `stride >= 0`.
#[derive(Clone, Copy)]
struct Term {
    stride: i128,
    last: i128,
}

fn reach(terms: &[Term]) -> i128 {
    terms.iter().map(|term| term.stride * term.last).sum()
}

/// The bytes `lowest + (one offset from each term) + 0..element_bytes`.
pub(crate) struct Footprint {
    lowest: i128,
    element_bytes: i128,
    /// Largest stride first.
    terms: Vec<Term>,
}

impl Footprint {
    /// The footprint of a non-empty box, or `None` if it cannot lie in the address space.
    pub fn of(region: HostBox<'_>) -> Option<Self> {
        let mut lowest = region.host.addr() as i128;
        let mut terms = Vec::new();
        for axis in region
            .axes
            .iter()
            .filter(|axis| (axis.origin, axis.size) != (0, 1))
        {
            let stride = axis.stride.checked_mul(region.element_bytes)?;
            let (start, span) = (
                stride.checked_mul(axis.origin)?,
                stride.checked_mul(axis.size - 1)?,
            );
            lowest += i128::from(start) + i128::from(span.min(0));
            if axis.size > 1 {
                terms.push(Term {
                    stride: i128::from(stride).abs(),
                    last: (axis.size - 1).into(),
                });
            }
        }
        terms.sort_by_key(|term| Reverse(term.stride));
        Some(Self {
            lowest,
            element_bytes: region.element_bytes.into(),
            terms,
        })
    }

    fn highest(&self) -> i128 {
        self.lowest + reach(&self.terms) + self.element_bytes - 1
    }

    /// False if each dimension steps over all that the smaller ones cover.
    pub fn may_overlap_itself(&self) -> bool {
        (0..self.terms.len()).any(|outer| {
            self.terms[outer].stride < reach(&self.terms[outer + 1..]) + self.element_bytes
        })
    }

    /// Exact within a budget, so that two halves of a matrix, or its odd and even rows, are apart.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if self.highest() < other.lowest || other.highest() < self.lowest {
            return false;
        }
        // Counting up from our lowest byte and down from the other's highest, a shared byte is a
        // choice of offsets that adds up to the distance between the two.
        let mut terms: Vec<_> = self
            .terms
            .iter()
            .chain(&other.terms)
            .copied()
            .filter(|term| term.stride > 0)
            .collect();
        terms.sort_by_key(|term| Reverse(term.stride));
        terms.dedup_by(|next, kept| {
            let same = next.stride == kept.stride;
            if same {
                kept.last += next.last;
            }
            same
        });
        let slack = self.element_bytes + other.element_bytes - 2;
        may_add_up(&terms, other.highest() - self.lowest, slack, &mut {
            SEARCH_BUDGET
        })
    }
}

/// Whether one offset from each term, plus some of `0..=slack`, can make `target`.
fn may_add_up(terms: &[Term], target: i128, slack: i128, budget: &mut u32) -> bool {
    let Some((term, rest)) = terms.split_first() else {
        return (0..=slack).contains(&target);
    };
    let needed = (target - reach(rest) - slack).max(0);
    let (fewest, most) = (
        (needed + term.stride - 1) / term.stride,
        term.last.min(target / term.stride),
    );
    (fewest..=most).any(|times| {
        *budget = budget.saturating_sub(1);
        *budget == 0 || may_add_up(rest, target - times * term.stride, slack, budget)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::ptr;

    use super::*;
    use crate::abi::Axis;

    /// A matrix at `address`, as `[size, stride]` for each dimension.
    fn footprint(address: i64, element_bytes: i64, shape: [[i64; 2]; 2]) -> Footprint {
        let axes = shape.map(|[size, stride]| Axis {
            origin: 0,
            size,
            extent: size,
            stride,
        });
        let host = ptr::without_provenance_mut(address as usize);
        Footprint::of(HostBox {
            host,
            element_bytes,
            axes: &axes,
        })
        .unwrap()
    }

    fn bytes(address: i64, element_bytes: i64, [rows, columns]: [[i64; 2]; 2]) -> Vec<i64> {
        let elements =
            (0..rows[0]).flat_map(|i| (0..columns[0]).map(move |j| i * rows[1] + j * columns[1]));
        elements
            .flat_map(|element| {
                (0..element_bytes).map(move |byte| address + element * element_bytes + byte)
            })
            .collect()
    }

    #[test]
    fn agrees_with_brute_force() {
        let mut views = Vec::new();
        for (address, element_bytes) in [(1000, 4), (1004, 4), (1010, 2), (1032, 8)] {
            for rows in [[1, 9], [3, 0], [3, 1], [2, 8], [3, -5]] {
                for columns in [[1, 0], [3, 1], [4, 2], [2, -3]] {
                    let shape = [rows, columns];
                    views.push((
                        footprint(address, element_bytes, shape),
                        bytes(address, element_bytes, shape),
                    ));
                }
            }
        }
        for (first, first_bytes) in &views {
            let distinct: BTreeSet<_> = first_bytes.iter().collect();
            assert!(distinct.len() == first_bytes.len() || first.may_overlap_itself());
            for (second, second_bytes) in &views {
                assert_eq!(
                    first.may_overlap(second),
                    second_bytes.iter().any(|byte| distinct.contains(byte))
                );
            }
        }
    }

    #[test]
    fn large_interleaved_views_are_told_apart() {
        let half = [[100_000, 200_000], [100_000, 1]];
        let left = footprint(4096, 8, half);
        assert!(!left.may_overlap_itself());
        assert!(!left.may_overlap(&footprint(4096 + 800_000, 8, half)));
        assert!(left.may_overlap(&footprint(4096 + 799_992, 8, half)));
    }
}

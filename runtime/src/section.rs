//! Strided sets of host bytes, and exact differences of them.
//!
//! A section forgets which view it came from. So a matrix, its transpose and the flat vector of its
//! elements are one section, and their parts can be compared.

use std::ops::Range;

use crate::layout::{HostBox, Step, Walk};

/// With more new sections than this, a set only drops those that it has already.
const FEW: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dim {
    pub count: u64,
    /// In bytes.
    pub stride: u64,
}

/// It is not empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Section {
    /// Of its lowest byte.
    pub address: u64,
    /// Outermost first. Each steps over all that the later ones cover, and the last counts bytes.
    dims: Vec<Dim>,
}

/// The bytes of one section that are in another, and the rest.
#[derive(Default)]
struct Split {
    inside: Vec<Section>,
    outside: Vec<Section>,
}

pub(crate) fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

pub(crate) fn contains(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

pub(crate) fn around(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.min(other.start)..one.end.max(other.end)
}

impl Section {
    /// Drops the dimensions of one index, and merges those that follow on.
    fn new(address: u64, all: &[Dim]) -> Self {
        let mut dims = Vec::<Dim>::with_capacity(all.len());
        for &dim in all.iter().rev() {
            match dims.last_mut() {
                Some(_) if dim.count == 1 => {}
                Some(inner) if dim.stride == inner.count * inner.stride => inner.count *= dim.count,
                _ => dims.push(dim),
            }
        }
        dims.reverse();
        Self { address, dims }
    }

    /// `bytes` is not empty.
    pub fn run(bytes: Range<u64>) -> Self {
        let count = bytes.end - bytes.start;
        Self::new(bytes.start, &[Dim { count, stride: 1 }])
    }

    /// A box that is not empty, with indices that are `steps` apart. If it overlaps itself, the gaps
    /// come with it. `None` if it cannot lie in the address space.
    pub fn of(region: HostBox<'_>, steps: &[i64]) -> Option<Self> {
        let hull = region.hull(steps)?;
        let mut dims = Vec::with_capacity(region.axes.len() + 1);
        for (dimension, axis) in region.axes.iter().enumerate() {
            if axis.size > 1 && axis.stride != 0 {
                let step = steps.get(dimension).copied().unwrap_or(1);
                dims.push(Dim {
                    count: axis.size as u64,
                    stride: (axis.stride * step * region.element_bytes).unsigned_abs(),
                });
            }
        }
        dims.sort_by_key(|dim| std::cmp::Reverse(dim.stride));
        dims.push(Dim {
            count: region.element_bytes as u64,
            stride: 1,
        });
        let is_nested =
            (1..dims.len()).all(|inner| extent(&dims[inner..]) <= dims[inner - 1].stride);
        Some(match is_nested {
            true => Self::new(hull.start, &dims),
            false => Self::run(hull),
        })
    }

    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    /// From its lowest byte to its highest.
    pub fn hull(&self) -> Range<u64> {
        self.address..self.address + extent(&self.dims)
    }

    pub fn bytes(&self) -> u64 {
        self.dims.iter().map(|dim| dim.count).product()
    }

    /// The bytes that lie side by side.
    pub fn run_bytes(&self) -> u64 {
        self.dims[self.dims.len() - 1].count
    }

    /// Between two places where it lies alike.
    pub fn walk(&self) -> Walk {
        let steps = self.dims.iter().map(|dim| Step {
            count: dim.count as usize,
            strides: [dim.stride as isize; 2],
        });
        Walk::new(steps, 1)
    }

    /// `None` if the strides have no common structure.
    fn split(&self, other: &Self) -> Option<Split> {
        let (own, theirs) = (self.hull(), other.hull());
        let mut split = Split::default();
        if !overlap(&own, &theirs) {
            split.outside.push(self.clone());
        } else if self == other || other.dims.len() == 1 && contains(&theirs, &own) {
            split.inside.push(self.clone());
        } else if self.dims.len() == 1 && other.dims.len() == 1 {
            let common = own.start.max(theirs.start)..own.end.min(theirs.end);
            let ends = [own.start..common.start, common.end..own.end].into_iter();
            (split.outside).extend(ends.filter(|end| !end.is_empty()).map(Self::run));
            split.inside.push(Self::run(common));
        } else {
            let pitch = self.dims[0].stride.max(other.dims[0].stride);
            let others = other.rows(pitch)?;
            for rows in self.rows(pitch)? {
                rows.split(&others, pitch, &mut split)?;
            }
        }
        Some(split)
    }

    /// The same bytes as rows that are `pitch` apart, which is no less than any of its strides.
    fn rows(&self, pitch: u64) -> Option<Vec<Rows>> {
        let (Dim { count, stride }, inner) = (self.dims[0], &self.dims[1..]);
        let rows = |first: u64, each: u64, count: u64| Rows {
            first: Self::new(
                self.address + first * stride,
                &[
                    &[Dim {
                        count: each,
                        stride,
                    }],
                    inner,
                ]
                .concat(),
            ),
            count,
        };
        if extent(&self.dims) <= pitch {
            return Some(vec![rows(0, count, 1)]);
        }
        let each = pitch.is_multiple_of(stride).then_some(pitch / stride)?;
        let rest = (count % each > 0).then(|| rows(count - count % each, count % each, 1));
        Some(Vec::from_iter(
            [rows(0, each, count / each)].into_iter().chain(rest),
        ))
    }
}

fn extent(dims: &[Dim]) -> u64 {
    1 + (dims.iter().map(|dim| (dim.count - 1) * dim.stride)).sum::<u64>()
}

/// Copies of a section at a pitch that is no less than its extent.
struct Rows {
    first: Section,
    count: u64,
}

impl Rows {
    /// A row meets at most two of each of `others`, and long stretches of rows meet them alike.
    fn split(&self, others: &[Self], pitch: u64, split: &mut Split) -> Option<()> {
        let (hull, pitch_signed) = (self.first.hull(), pitch as i64);
        // Which of our rows meet something, and where that is as our first row sees it.
        let mut met = Vec::new();
        for other in others {
            let distance = other.first.address.wrapping_sub(hull.start) as i64;
            let below = distance.div_euclid(pitch_signed);
            for row in [below, below + 1] {
                let mut moved = other.first.clone();
                moved.address = moved.address.checked_add_signed(-row * pitch_signed)?;
                if overlap(&moved.hull(), &hull) {
                    let ends = [row, row + other.count as i64];
                    let [first, end] = ends.map(|end| end.clamp(0, self.count as i64) as u64);
                    met.push((first..end, moved));
                }
            }
        }
        let mut cuts = vec![0, self.count];
        cuts.extend(met.iter().flat_map(|(rows, _)| [rows.start, rows.end]));
        cuts.sort_unstable();
        cuts.dedup();
        for stretch in cuts.windows(2) {
            let repeat = |part: Section| {
                let rows = Dim {
                    count: stretch[1] - stretch[0],
                    stride: pitch,
                };
                let address = part.address + stretch[0] * pitch;
                Section::new(address, &[&[rows], &part.dims[..]].concat())
            };
            let mut rest = vec![self.first.clone()];
            for (_, other) in met.iter().filter(|(rows, _)| rows.contains(&stretch[0])) {
                for part in std::mem::take(&mut rest) {
                    let own = part.split(other)?;
                    split.inside.extend(own.inside.into_iter().map(repeat));
                    rest.extend(own.outside);
                }
            }
            split.outside.extend(rest.into_iter().map(repeat));
        }
        Some(())
    }
}

/// A union of sections.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sections(pub Vec<Section>);

impl Sections {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, new: Vec<Section>) {
        if new.len() <= FEW {
            return new.into_iter().for_each(|section| self.insert(section));
        }
        self.0.extend(new);
        self.0.sort_unstable();
        self.0.dedup();
    }

    pub fn insert(&mut self, mut new: Section) {
        let is_all_in = |own: &Section| new.split(own).is_some_and(|it| it.outside.is_empty());
        let hull = new.hull();
        if (self.0.iter()).any(|own| contains(&own.hull(), &hull) && is_all_in(own)) {
            return;
        }
        self.0 = self.parted(&new, |_| false).1;
        // A loop that writes a row at a time leaves one section.
        self.0.retain(|own| {
            let joined = joined(own, &new).or_else(|| joined(&new, own));
            joined.map(|joined| new = joined).is_none()
        });
        self.0.push(new);
    }

    /// The parts that are in `other`, and the rest. A section that cannot be parted exactly counts as
    /// all inside if `is_inside` says so.
    pub fn parted(
        &self,
        other: &Section,
        is_inside: impl Fn(&Section) -> bool,
    ) -> (Vec<Section>, Vec<Section>) {
        let (mut inside, mut outside) = (Vec::new(), Vec::new());
        for own in &self.0 {
            match own.split(other) {
                Some(split) if split.inside.is_empty() => outside.push(own.clone()),
                Some(split) => {
                    inside.extend(split.inside);
                    outside.extend(split.outside);
                }
                None if is_inside(own) => inside.push(own.clone()),
                None => outside.push(own.clone()),
            }
        }
        (inside, outside)
    }

    /// At least the parts of `wanted` that it lacks.
    pub fn lacks(&self, wanted: &Section) -> Vec<Section> {
        let mut rest = Self(vec![wanted.clone()]);
        for own in self.0.iter().rev() {
            rest.0 = rest.parted(own, |_| false).1;
        }
        rest.0
    }

    pub fn may_meet(&self, bytes: &Range<u64>) -> bool {
        self.0.iter().any(|own| overlap(&own.hull(), bytes))
    }
}

/// The union, if `next` goes on where `first` ends.
fn joined(first: &Section, next: &Section) -> Option<Section> {
    let (outer, inner) = (first.dims[0], &first.dims[1..]);
    let more = match &next.dims[..] {
        same if same == inner => 1,
        [own, rest @ ..] if own.stride == outer.stride && rest == inner => own.count,
        _ => return None,
    };
    (next.address == first.address + outer.count * outer.stride).then(|| {
        let mut longer = first.clone();
        longer.dims[0].count += more;
        longer
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::ptr;

    use super::*;
    use crate::abi::Axis;

    /// A box of `[origin, size, stride]` in an array of two-byte elements.
    fn section(axes: &[[i64; 3]]) -> Section {
        let axes = Vec::from_iter(axes.iter().map(|&[origin, size, stride]| Axis {
            origin,
            size,
            extent: i64::MAX,
            stride,
        }));
        let region = HostBox {
            host: ptr::without_provenance_mut(1 << 40),
            element_bytes: 2,
            axes: &axes,
        };
        Section::of(region, &[]).unwrap()
    }

    fn bytes(sections: &[Section]) -> Vec<u64> {
        let of = |section: &Section| {
            section.dims.iter().fold(vec![section.address], |all, dim| {
                let steps = |start| (0..dim.count).map(move |index| start + index * dim.stride);
                all.into_iter().flat_map(steps).collect()
            })
        };
        let mut all = Vec::from_iter(sections.iter().flat_map(of));
        all.sort_unstable();
        all
    }

    fn views() -> Vec<Section> {
        let mut views = Vec::new();
        for rows in [
            [0, 6, 12],
            [1, 4, 12],
            [0, 3, 24],
            [2, 1, 12],
            [0, 4, 10],
            [0, 5, -12],
        ] {
            for columns in [[0, 12, 1], [1, 8, 1], [0, 5, 2], [9, 6, 1], [3, 1, 1]] {
                views.push(section(&[rows, columns]));
            }
        }
        views.push(section(&[[5, 50, 1]]));
        views.push(section(&[[0, 2, 36], [1, 2, 12], [0, 3, 3]]));
        views
    }

    #[test]
    fn a_split_agrees_with_brute_force() {
        let mut exact = 0;
        for one in &views() {
            for other in &views() {
                let Some(split) = one.split(other) else {
                    continue;
                };
                let theirs = bytes(std::slice::from_ref(other));
                let own = bytes(std::slice::from_ref(one)).into_iter();
                let (inside, outside): (Vec<_>, Vec<_>) = own.partition(|it| theirs.contains(it));
                assert_eq!(bytes(&split.inside), inside, "{one:?} {other:?}");
                assert_eq!(bytes(&split.outside), outside, "{one:?} {other:?}");
                exact += 1;
            }
        }
        assert!(exact > views().len().pow(2) * 3 / 4, "{exact}");
    }

    #[test]
    fn a_union_has_just_what_was_put_in() {
        for first in 0..views().len() {
            let (mut union, mut expected) = (Sections::default(), BTreeSet::new());
            for view in views().into_iter().cycle().skip(first).step_by(7).take(6) {
                expected.extend(bytes(std::slice::from_ref(&view)));
                union.insert(view);
                assert_eq!(BTreeSet::from_iter(bytes(&union.0)), expected);
            }
        }
    }

    #[test]
    fn views_of_the_same_bytes_are_one_section() {
        let flat = section(&[[0, 12_000_000, 1]]);
        assert_eq!(section(&[[0, 3000, 4000], [0, 4000, 1]]), flat);
        assert_eq!(section(&[[0, 4000, 1], [0, 7, 0], [0, 3000, 4000]]), flat);
        let inside = Sections(vec![section(&[[1, 2998, 4000], [1, 3998, 1]])]);
        let border = inside.lacks(&flat);
        assert!(border.len() <= 4, "{border:?}");
        let count = border.iter().map(Section::bytes).sum::<u64>();
        assert_eq!(count, 2 * (2 * 4000 + 2 * 2998));
    }

    #[test]
    fn rows_that_follow_on_are_joined() {
        let mut union = Sections::default();
        (0..100).for_each(|row| union.insert(section(&[[row, 1, 50], [0, 50, 1]])));
        assert_eq!(union.0, [section(&[[0, 5000, 1]])]);
    }
}

//! Brings outputs to the host, and writes none of its other elements: another thread may own them.
//!
//! A large box goes straight to its array. Anything else comes to a buffer first, together with the
//! gaps between its elements and with its neighbours, since the driver is slow at small pieces.

use std::{mem, ptr};

use polyacc_cost::staging::{CALL_COST, ROW_COST, STAGING_BYTES};

use crate::layout::{Walk, for_each_offset};
use crate::output::{Output, Slice, Strided, steps, volume};
use crate::permuted;
use crate::problem::Result;
use crate::queue::Queue;
use crate::transfer::{Direction, Transfer};

/// Boxes that come in one copy.
#[derive(Debug, PartialEq, Eq)]
struct Group {
    /// What is copied.
    cover: Vec<Slice>,
    boxes: Vec<Vec<Slice>>,
}

/// A group's cover, on its way from the device or already here.
struct Staged {
    group: Group,
    host: Strided,
    element_bytes: usize,
    is_input: bool,
    elements: Vec<u8>,
    mask: Option<Vec<u8>>,
}

/// It must outlive the work of its queue, which may be writing its buffers.
#[derive(Default)]
pub(crate) struct Download {
    staged: Vec<Staged>,
    staged_bytes: usize,
    /// Whether the host version has lost the values that it would start from.
    pub has_overwritten_input: bool,
    /// Whether no queued work has anything to do with the outputs.
    pub is_quiet: bool,
}

impl Download {
    /// Copies `outputs`, and waits for that.
    ///
    /// # Safety
    /// Their boxes are writable until the queue is finished or dropped.
    pub unsafe fn all(&mut self, queue: &mut Queue, outputs: &[Output]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            for output in outputs {
                match permuted::reorder(queue, output)? {
                    Some(all) => all.iter().try_for_each(|own| self.add(queue, own, false))?,
                    None => self.add(queue, output, self.is_quiet)?,
                }
            }
            self.finish(queue)
        }
    }

    /// # Safety
    /// As for [`Self::all`].
    unsafe fn add(&mut self, queue: &mut Queue, output: &Output, is_quiet: bool) -> Result<()> {
        for group in groups(output) {
            let bytes = volume(&group.cover) * output.element_bytes;
            // A copy that fails may have written a part, so a small input waits until all is here.
            let is_direct = is_plain(output, &group) && (!output.is_input || bytes > STAGING_BYTES);
            if is_direct {
                self.has_overwritten_input |= output.is_input;
                let ends = [&output.host, &output.device].map(|array| array.start(&group.cover));
                let transfer =
                    Transfer::between(Direction::ToHost, ends, output.walk(&group.cover));
                // SAFETY: the caller's promise.
                unsafe { queue.copy(&transfer, is_quiet)? };
                continue;
            }
            if self.staged_bytes + bytes > STAGING_BYTES {
                // SAFETY: the promise made for each output.
                unsafe { self.finish(queue)? };
            }
            self.staged_bytes += bytes;
            self.stage(queue, output, group)?;
        }
        Ok(())
    }

    fn stage(&mut self, queue: &mut Queue, output: &Output, group: Group) -> Result<()> {
        let (count, cover) = (volume(&group.cover), group.cover.clone());
        let mut staged = Staged {
            group,
            host: output.host.clone(),
            element_bytes: output.element_bytes,
            is_input: output.is_input,
            elements: vec![0; count * output.element_bytes],
            mask: output.mask.as_ref().map(|_| vec![0; count]),
        };
        let elements = (
            &output.device,
            staged.elements.as_mut_ptr(),
            output.element_bytes,
        );
        let mask = output.mask.as_ref().zip(staged.mask.as_mut());
        let mask = mask.map(|(device, buffer)| (device, buffer.as_mut_ptr(), 1));
        self.staged.push(staged);
        let whole = Vec::from_iter(cover.iter().map(|slice| slice.within(*slice)));
        for (device, buffer, bytes) in [elements].into_iter().chain(mask) {
            let buffer = dense(buffer, &cover, bytes);
            let steps = steps([(&buffer, &whole), (device, &cover)]);
            let ends = [buffer.address, device.start(&cover)];
            let walk = Walk::new(steps.into_iter(), bytes);
            // SAFETY: the buffer is kept until the queue is done with it.
            unsafe { queue.copy(&Transfer::between(Direction::ToHost, ends, walk), false)? };
        }
        Ok(())
    }

    /// Waits for the copies, and moves what is in the buffers to the host's arrays.
    ///
    /// # Safety
    /// As for [`Self::all`].
    unsafe fn finish(&mut self, queue: &mut Queue) -> Result<()> {
        queue.finish_copies()?;
        self.staged_bytes = 0;
        for mut staged in mem::take(&mut self.staged) {
            self.has_overwritten_input |= staged.is_input;
            // SAFETY: the caller's promise.
            unsafe { staged.scatter() };
        }
        Ok(())
    }
}

fn dense(buffer: *mut u8, cover: &[Slice], element_bytes: usize) -> Strided {
    let extents = cover.iter().map(|slice| slice.count);
    Strided::row_major(buffer.expose_provenance() as u64, extents, element_bytes)
}

impl Staged {
    /// # Safety
    /// The group's boxes are writable in the host's array.
    unsafe fn scatter(&mut self) {
        let (cover, bytes) = (&self.group.cover, self.element_bytes);
        let buffer = dense(self.elements.as_mut_ptr(), cover, bytes);
        for slices in &self.group.boxes {
            let inner = Vec::from_iter(slices.iter().zip(cover).map(|(own, all)| own.within(*all)));
            let steps = steps([(&self.host, slices), (&buffer, &inner)]);
            let walk = Walk::new(steps.into_iter(), bytes);
            let [host, source] = [self.host.start(slices), buffer.start(&inner)]
                .map(|address| ptr::with_exposed_provenance_mut::<u8>(address as usize));
            let Some(mask) = &self.mask else {
                // SAFETY: the caller's promise, and the box is part of the cover.
                unsafe { walk.copy([host, source], 1) };
                continue;
            };
            let start = (buffer.start(&inner) - buffer.address) as isize;
            let Ok(()) = for_each_offset(&walk.steps, [0, start], &mut |[mut to, from]| {
                let mut element = from as usize / bytes;
                for run in mask[element..][..walk.run_bytes / bytes].chunk_by(u8::eq) {
                    let values = &self.elements[element * bytes..][..run.len() * bytes];
                    if run[0] != 0 {
                        // SAFETY: the caller's promise.
                        unsafe { ptr::copy(values.as_ptr(), host.offset(to), values.len()) };
                    }
                    (element, to) = (element + run.len(), to + values.len() as isize);
                }
                Ok::<_, std::convert::Infallible>(())
            });
        }
    }
}

/// Whether all of the group's cover is wanted.
fn is_plain(output: &Output, group: &Group) -> bool {
    output.mask.is_none() && matches!(&group.boxes[..], [only] if *only == group.cover)
}

/// The copies for an output. Only a plain one may be larger than the staging buffer.
fn groups(output: &Output) -> Vec<Group> {
    let bytes = |cover: &[Slice]| volume(cover) * output.element_bytes;
    let mut groups = Vec::<Group>::new();
    let mut pending = Vec::from_iter(output.boxes.iter().rev().cloned());
    while let Some(slices) = pending.pop() {
        let own = Group {
            cover: with_small_gaps(&slices, output),
            boxes: vec![slices],
        };
        if bytes(&own.cover) > STAGING_BYTES && !is_plain(output, &own) {
            pending.extend(halves(&own.boxes[0]).into_iter().rev());
            continue;
        }
        if let Some(last) = groups.last_mut() {
            let joined = Vec::from_iter(last.cover.iter().zip(&own.cover).map(around));
            let apart = bytes(&last.cover) + bytes(&own.cover) + CALL_COST;
            if bytes(&joined) <= apart.min(STAGING_BYTES) {
                last.cover = joined;
                last.boxes.extend(own.boxes);
                continue;
            }
        }
        groups.push(own);
    }
    groups
}

/// The box with those of its gaps that are cheaper to copy than to skip.
fn with_small_gaps(slices: &[Slice], output: &Output) -> Vec<Slice> {
    let fill = |(slice, stride): (&Slice, &i64)| match (slice.step - 1) * stride {
        gap if gap <= ROW_COST as i64 => Slice::dense(slice.first, slice.last()),
        _ => *slice,
    };
    slices
        .iter()
        .zip(&output.device.strides)
        .map(fill)
        .collect()
}

fn around((one, other): (&Slice, &Slice)) -> Slice {
    if one == other {
        return *one;
    }
    Slice::dense(one.first.min(other.first), one.last().max(other.last()))
}

/// Cuts the outermost dimension that can be cut.
fn halves(slices: &[Slice]) -> [Vec<Slice>; 2] {
    let dimension = slices.iter().position(|slice| slice.count > 1).unwrap_or(0);
    let Slice { first, count, step } = slices[dimension];
    [(0, count / 2), (count / 2, count - count / 2)].map(|(skipped, count)| {
        let mut half = slices.to_vec();
        half[dimension] = Slice::new(first + skipped * step, count, step);
        half
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes of each copy for boxes of `[first, count, step]` in an array of doubles.
    fn copies(extents: &[i64], boxes: impl IntoIterator<Item = Vec<[i64; 3]>>) -> Vec<usize> {
        let array = Strided::row_major(0, extents.iter().copied(), 8);
        let slices =
            |each: Vec<[i64; 3]>| each.iter().map(|s| Slice::new(s[0], s[1], s[2])).collect();
        let output = Output {
            host: array.clone(),
            device: array,
            element_bytes: 8,
            mask: None,
            is_input: false,
            boxes: boxes.into_iter().map(slices).collect(),
        };
        Vec::from_iter(groups(&output).iter().map(|group| 8 * volume(&group.cover)))
    }

    #[test]
    fn the_rows_of_a_triangle_come_in_few_copies_and_little_more_than_their_bytes() {
        let rows = (0..4096).map(|row| vec![[row, 1, 1], [0, row + 1, 1]]);
        let copies = copies(&[4096, 4096], rows);
        assert!(copies.len() < 20, "{}", copies.len());
        assert!(copies.iter().sum::<usize>() < 4096 * 4096 * 8 * 55 / 100);
    }

    #[test]
    fn small_gaps_are_copied_and_large_ones_skipped() {
        let evens = copies(&[10_000_000], [vec![[0, 5_000_000, 2]]]);
        assert_eq!(evens.len(), 32);
        assert!(evens.iter().all(|&bytes| bytes <= STAGING_BYTES));
        let even_rows = copies(&[4096, 4096], [vec![[0, 2048, 2], [0, 4096, 1]]]);
        assert_eq!(even_rows, [2048 * 4096 * 8]);
    }

    #[test]
    fn a_border_comes_without_its_inside() {
        let sides = [0, 4095].map(|at| {
            [
                vec![[at, 1, 1], [0, 4096, 1]],
                vec![[0, 4096, 1], [at, 1, 1]],
            ]
        });
        assert_eq!(copies(&[4096, 4096], sides.concat()), [4096 * 8; 4]);
    }
}

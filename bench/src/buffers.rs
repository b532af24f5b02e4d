//! The memory of one call, and its passage between processes as files.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::compare::largest_error;
use crate::{Argument, Input, Result, Scalar};

/// As a GPU's allocator aligns, which satisfies any vector access.
const ALIGNMENT: usize = 256;

/// Aligned bytes.
pub(crate) struct Buffer {
    padded: Vec<u8>,
    start: usize,
}

impl Buffer {
    fn zeros(length: usize) -> Self {
        let mut padded = vec![0_u8; length + ALIGNMENT];
        let start = padded.as_ptr().align_offset(ALIGNMENT);
        padded.truncate(start + length);
        Self { padded, start }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.padded[self.start..]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.padded[self.start..]
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.bytes().len());
        copy.bytes_mut().copy_from_slice(self.bytes());
        copy
    }
}

/// A buffer for each argument and each result. That of a scalar argument is empty.
#[derive(Clone)]
pub struct Buffers<'a> {
    /// The arguments.
    pub input: &'a Input,
    /// The type of the elements in each buffer.
    pub elements: &'a [Scalar],
    pub(crate) buffers: Vec<Buffer>,
}

impl<'a> Buffers<'a> {
    /// The same bytes in every process.
    pub fn draw(input: &'a Input, elements: &'a [Scalar]) -> Self {
        let buffers = elements.iter().enumerate().map(|(position, &element)| {
            match input.arguments.get(position) {
                None => Buffer::zeros(element.size()),
                Some(Argument::Scalar(_)) => Buffer::zeros(0),
                Some(Argument::Array(sample)) => {
                    let mut buffer = Buffer::zeros(sample.buffer_bytes(element));
                    sample.draw(element, buffer.bytes_mut());
                    buffer
                }
            }
        });
        Self {
            input,
            elements,
            buffers: buffers.collect(),
        }
    }

    /// The buffer at `position`.
    pub fn get(&self, position: usize) -> &[u8] {
        self.buffers[position].bytes()
    }

    /// The size of them all.
    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.bytes().len()).sum()
    }

    /// Copies `source` in, without allocating.
    pub fn restore(&mut self, source: &Self) {
        for (buffer, source) in self.buffers.iter_mut().zip(&source.buffers) {
            buffer.bytes_mut().copy_from_slice(source.bytes());
        }
    }

    /// Whether no byte differs.
    pub fn has_the_bits_of(&self, other: &Self) -> bool {
        (self.buffers.iter().zip(&other.buffers)).all(|(own, other)| own.bytes() == other.bytes())
    }

    /// Where the buffer at `position` is kept in `folder`.
    pub fn file(folder: &Path, position: usize) -> PathBuf {
        folder.join(position.to_string())
    }

    /// Writes the buffers that differ from `base`.
    pub fn store_changes(&self, base: &Self, folder: &Path) -> Result<()> {
        for (position, (own, base)) in self.buffers.iter().zip(&base.buffers).enumerate() {
            if own.bytes() != base.bytes() {
                fs::write(Self::file(folder, position), own.bytes())?;
            }
        }
        Ok(())
    }

    /// A copy, with the buffers that `folder` has in place of its own.
    pub fn with_changes(&self, folder: &Path) -> Result<Self> {
        let mut copy = self.clone();
        for (position, buffer) in copy.buffers.iter_mut().enumerate() {
            match fs::read(Self::file(folder, position)) {
                Ok(bytes) if bytes.len() == buffer.bytes().len() => {
                    buffer.bytes_mut().copy_from_slice(&bytes);
                }
                Ok(_) => return Err(format!("argument {position} has the wrong size").into()),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(copy)
    }

    /// The largest relative error, or where the answer is wrong.
    pub fn compare(&self, pristine: &Self, expected: &Self) -> Result<f64> {
        (0..self.buffers.len()).try_fold(0.0, |largest: f64, position| {
            let buffers = [pristine, self, expected].map(|all| all.get(position));
            let tolerance = self.input.tolerances[position];
            match largest_error(self.elements[position], buffers, tolerance) {
                Ok(error) => Ok(largest.max(error)),
                Err(mismatch) => Err(match position.checked_sub(self.input.arguments.len()) {
                    None => format!("argument {position}: {mismatch}").into(),
                    Some(result) => format!("result {result}: {mismatch}").into(),
                }),
            }
        })
    }
}

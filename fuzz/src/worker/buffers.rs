//! The memory of one call: seeded contents, and an exact comparison.

use polyacc_lowering::FloatMode;

use crate::case::{Buffer, Case};
use crate::element::Element;
use crate::random::Random;

/// Elements before and after each buffer, in which a stray write shows.
const GUARD: usize = 32;

#[derive(Clone)]
pub struct Buffers(Vec<(Element, Vec<u8>)>);

impl Buffers {
    pub fn new(buffers: &[Buffer], seed: u64) -> Self {
        let mut random = Random::new(seed);
        let fill = |buffer: &Buffer| {
            let (element, width) = (buffer.element, buffer.element.bytes());
            let mut bytes = vec![0; (buffer.length + 2 * GUARD) * width];
            for place in bytes.chunks_mut(width) {
                let value = match &buffer.values {
                    Some(range) => random.within(range.clone()) as f64,
                    None => random.bits() as i64 as f64 / i64::MAX as f64,
                };
                place.copy_from_slice(&element.scalar().encode(value).to_le_bytes()[..width]);
            }
            (element, bytes)
        };
        Self(buffers.iter().map(fill).collect())
    }

    pub fn address(&mut self, buffer: usize, start: i64) -> u64 {
        let (element, bytes) = &mut self.0[buffer];
        bytes[(GUARD + start as usize) * element.bytes()..].as_mut_ptr() as u64
    }

    /// Describes the first element that differs. NaNs count as equal, and so do the two zeros
    /// where the compiler or an operation may pick either.
    pub fn difference(&self, expected: &Self, case: &Case) -> Option<String> {
        let has_loose_zeros = case.settings.fp != FloatMode::Strict || case.code.contains("numf");
        let buffers = self.0.iter().zip(&expected.0).enumerate();
        buffers.filter(|(_, (actual, expected))| actual != expected).find_map(|(number, ((element, actual), (_, expected)))| {
            let pairs = actual.chunks(element.bytes()).zip(expected.chunks(element.bytes()));
            let mut wrong = pairs.enumerate().filter_map(|(position, pair)| {
                let bits = [pair.0, pair.1].map(|bytes| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
                let [actual, expected] = bits.map(|bits| element.scalar().decode(bits));
                let is_alike = actual.is_nan() && expected.is_nan() || has_loose_zeros && actual == expected;
                (bits[0] != bits[1] && !(element.is_float() && is_alike)).then_some((position, actual, expected))
            });
            let (position, actual, expected) = wrong.next()?;
            let (position, others) = (position as i64 - GUARD as i64, wrong.count());
            Some(format!("b{number}[{position}] is {actual:?}, not {expected:?}, and {others} more differ"))
        })
    }
}

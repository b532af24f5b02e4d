//! Formulas as a list of words, which is how compiled code holds them. `polyacc_runtime.h` gives the
//! encoding, and it never changes.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use crate::formula::Node;
use crate::{Formula, Rates};

const CONSTANT: u8 = 0;
const INPUT: u8 = 1;
const RATE: u8 = 2;
const RESULT: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Add = 4,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
    FloorDivide,
    AtMost,
    SquareRoot,
}

impl Operation {
    #[rustfmt::skip]
    const ALL: [Self; 9] = [
        Self::Add, Self::Subtract, Self::Multiply, Self::Divide, Self::Min, Self::Max,
        Self::FloorDivide, Self::AtMost, Self::SquareRoot,
    ];

    /// Each is correctly rounded, so that every machine gets the same bits.
    #[inline]
    pub fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
            Self::FloorDivide => (left / right).floor(),
            Self::AtMost => f64::from(u8::from(left <= right)),
            Self::SquareRoot => left.sqrt(),
        }
    }
}

const OPERAND_BITS: u32 = 28;

fn word(code: u8, left: usize, right: usize) -> i64 {
    (u64::from(code) | (left as u64) << 8 | (right as u64) << (8 + OPERAND_BITS)).cast_signed()
}

/// The words that compute `results`, each as early as it can be. Equal parts are computed once.
pub fn encode<'f>(results: impl IntoIterator<Item = &'f Formula>) -> Vec<i64> {
    let mut encoder = Encoder::default();
    for result in results {
        let position = encoder.position(result);
        encoder.words.push(word(RESULT, position, 0));
    }
    encoder.words
}

#[derive(Default)]
struct Encoder {
    words: Vec<i64>,
    of_word: HashMap<i64, usize>,
    of_node: HashMap<*const Node, usize>,
}

impl Encoder {
    fn position(&mut self, formula: &Formula) -> usize {
        let address = Arc::as_ptr(&formula.0);
        if let Some(&known) = self.of_node.get(&address) {
            return known;
        }
        let word = match &*formula.0 {
            Node::Constant(value) => value.to_bits().cast_signed() & !0xff,
            Node::Input(position) => word(INPUT, *position as usize, 0),
            Node::Rate(rate) => word(RATE, *rate as usize, 0),
            Node::Apply(operation, left, right) => {
                word(*operation as u8, self.position(left), self.position(right))
            }
        };
        let position = *self.of_word.entry(word).or_insert_with(|| {
            self.words.push(word);
            self.words.len() - 1
        });
        self.of_node.insert(address, position);
        position
    }
}

/// The results of `words`. Each is computed only when it is asked for, and a word that is not
/// understood ends them.
pub fn evaluate<'a>(words: &'a [i64], inputs: &'a [i64], rates: &'a Rates) -> Evaluation<'a> {
    Evaluation {
        values: Vec::with_capacity(words.len()),
        words: words.iter(),
        inputs,
        rates,
    }
}

/// What [`evaluate`] returns.
pub struct Evaluation<'a> {
    values: Vec<f64>,
    words: slice::Iter<'a, i64>,
    inputs: &'a [i64],
    rates: &'a Rates,
}

impl Iterator for Evaluation<'_> {
    type Item = f64;

    fn next(&mut self) -> Option<f64> {
        loop {
            let word = self.words.next()?.cast_unsigned();
            let left = (word >> 8) as usize & ((1 << OPERAND_BITS) - 1);
            let right = (word >> (8 + OPERAND_BITS)) as usize;
            let value = match word as u8 {
                CONSTANT => f64::from_bits(word),
                INPUT => *self.inputs.get(left)? as f64,
                RATE => *self.rates.0.get(left)?,
                RESULT => {
                    let result = *self.values.get(left)?;
                    self.values.push(result);
                    return Some(result);
                }
                code => Operation::ALL
                    .get(usize::from(code - Operation::Add as u8))?
                    .apply(*self.values.get(left)?, *self.values.get(right)?),
            };
            self.values.push(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Rate, Specification};

    #[test]
    fn words_compute_what_their_formulas_say() {
        let (x, rates) = (Formula::input(0), Specification::usual().rates());
        let results = [
            (&x + 1) * 2 * 3 - 4,
            x.ceil_div(4).max(x.floor_div(-3)),
            x.at_most(9).select(x.sqrt(), 100),
            x.min(7) / Rate::Multiprocessors,
        ];
        let found = |input| Vec::from_iter(evaluate(&encode(&results), &[input], &rates));
        assert_eq!(found(9), [56.0, 3.0, 3.0, 7.0 / 132.0]);
        assert_eq!(found(16), [98.0, 4.0, 100.0, 7.0 / 132.0]);
    }

    #[test]
    fn the_encoding_is_that_of_the_header() {
        let sum = Formula::input(1) * Rate::Clock + 0.5;
        #[rustfmt::skip]
        let words = [0x101, 0x102, 0x10_0000_0006, 0x3fe0 << 48, 0x30_0000_0204, 0x403];
        assert_eq!(encode([&sum]), words);
    }

    #[test]
    fn a_word_from_a_later_release_ends_the_results() {
        let rates = Specification::usual().rates();
        for unknown in [200, word(RATE, 1000, 0), word(RESULT, 5, 0)] {
            assert_eq!(evaluate(&[unknown, 3], &[], &rates).next(), None);
        }
    }
}

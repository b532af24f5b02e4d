//! The time model of a nest, for its inputs.

use polyacc_bench::{Argument, Formulas, Input};
use polyacc_lowering::estimates;

pub fn for_inputs(all: Vec<estimates::Formulas>, inputs: &[Input]) -> Vec<Formulas> {
    let integers = |argument: &Argument| match argument {
        Argument::Scalar(bits) => vec![*bits as i64],
        Argument::Array(sample) => sample.sizes().to_vec(),
    };
    let of = |own: estimates::Formulas| {
        let sizes = |input: &Input| {
            let arguments = input.arguments.iter().map(integers).enumerate();
            Some((input.size, own.sizes(&arguments.collect())?))
        };
        Formulas {
            sizes: inputs.iter().filter_map(sizes).collect(),
            kernels: own.kernels,
            words: own.words,
        }
    };
    all.into_iter().map(of).collect()
}

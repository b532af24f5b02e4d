//! One source is compiled by clang for the card and for the host, and the results must agree.
//! Neighbouring lanes run different operations, so every warp diverges.

use crate::harness::{Gpu, shape};
use crate::toolchain::{clang, host_program, output};
use std::process::Command;

const EXACT_FLAGS: [&str; 3] = ["-std=c++17", "-fwrapv", "-ffp-contract=off"];
/// What `evaluate` gives for an operation past its last.
const UNKNOWN: u64 = 0xDEAD_0000_DEAD;

type Case = [u64; 3];

fn cases(operations: u64, values: &[u64]) -> Vec<Case> {
    let pairs = (0..values.len()).flat_map(|at| {
        [0, 1, 5, 11].map(|distance| (values[at], values[(at + distance) % values.len()]))
    });
    pairs
        .flat_map(|(a, b)| (0..operations).map(move |operation| [operation, a, b]))
        .collect()
}

fn on_host(file: &str, cases: &[Case]) -> Vec<u64> {
    let program = host_program(
        file,
        file,
        &[
            &["-x", "c++", "-O0", "-fexcess-precision=16"],
            &EXACT_FLAGS[..],
        ]
        .concat(),
    );
    let input: String = cases
        .iter()
        .map(|[operation, a, b]| format!("{operation} {a} {b}\n"))
        .collect();
    let results = output(&mut Command::new(program), &input);
    let results: Vec<u64> = results.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(results.len(), cases.len());
    assert_eq!(
        results.last(),
        Some(&UNKNOWN),
        "some operations are not tried"
    );
    results
}

fn on_device(file: &str, flags: &[&str], cases: &[Case]) -> Vec<u64> {
    let gpu = Gpu::load(&clang(file, &[&EXACT_FLAGS, flags].concat()));
    let (input, results) = (gpu.array(cases.as_flattened()), gpu.fresh(cases.len()));
    gpu.run(
        "evaluate_cases",
        shape(cases.len() as u32 / 32, 32),
        &[input.address, results.address],
    );
    results.read()
}

#[test]
fn integers_floats_and_control_flow() {
    let mut values = vec![
        0,
        1,
        2,
        7,
        0x7F,
        0x80,
        0xFF,
        0x7FFF,
        0x8000,
        u64::MAX,
        1 << 31,
        1 << 63,
    ];
    values.extend([
        0x3C00,
        0x4100,
        0x7C00,
        0x7E00,
        0xC2C0_4300,
        u64::MAX >> 1,
        u64::MAX >> 33,
    ]);
    for value in [
        0.5,
        -2.5,
        99.9,
        65520.0,
        3e9,
        1e-40,
        1e-310,
        1e300,
        f64::INFINITY,
        f64::NAN,
    ] {
        values.extend([value.to_bits(), (value as f32).to_bits().into()]);
    }
    values.extend((1..12u64).map(|index| index.wrapping_mul(0x9E37_79B9_7F4A_7C15)));
    let cases = cases(16 * 34, &values);
    let expected = on_host("exact.cu", &cases);
    // Unoptimised code has calls, local memory, generic addresses and debugging directives.
    for flags in [
        &["-O2"][..],
        &["-O0", "-g"],
        &["-O2", "-mllvm", "-jump-table-density=1", "-Os"],
    ] {
        let actual = on_device("exact.cu", flags, &cases);
        for ((case, expected), actual) in cases.iter().zip(&expected).zip(actual) {
            assert_eq!(*expected, actual, "{case:x?} with {flags:?}");
        }
    }
}

#[test]
fn libdevice() {
    let values = [
        0.0, 1.0, 0.3, 0.9, 2.0, 3.0, 7.7, 25.1, 88.0, 700.5, 1e-3, 1e-20, 1e-42, 1e6, 3e22,
    ];
    let values = values
        .into_iter()
        .chain([1e300, 1e-310, f64::INFINITY, f64::NAN]);
    let cases = cases(
        72,
        &Vec::from_iter(values.flat_map(|x| [x, -x]).map(f64::to_bits)),
    );
    let results = on_host("math.cu", &cases)
        .into_iter()
        .zip(on_device("math.cu", &[], &cases));
    for (&[operation, a, b], (expected, actual)) in cases.iter().zip(results) {
        let [a, b, expected, actual] = [a, b, expected, actual].map(f64::from_bits);
        let (epsilon, least) = match operation % 2 {
            0 => (f64::EPSILON, 5e-324),
            _ => (f32::EPSILON.into(), 1.5e-45),
        };
        // The loosest of these functions is documented to ten units in the last place.
        let is_close = (expected - actual).abs() <= 10.0 * (expected.abs() * epsilon).max(least);
        assert!(
            expected == actual
                || (is_close && expected.is_finite())
                || (expected.is_nan() && actual.is_nan()),
            "operation {operation} of {a:e} and {b:e}: {actual:e}, not {expected:e}"
        );
    }
}

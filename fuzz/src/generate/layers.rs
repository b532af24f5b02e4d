//! A function too long for one SCoP: layers that are alike but for their arrays, and a few that only seem so.

use super::text::{Code, dense, settings, small_numbers};
use crate::case::{Argument, Case};
use crate::element::Element::*;
use crate::random::Random;

const SIDE: i64 = 20;

/// What one nest makes of the last one's result, in `%y`. `@` stands for a constant.
const STEPS: [&str; 4] = [
    "%x = memref.load $X[%i, %j] : $M %k = arith.constant @ : i32 %y = arith.addi %x, %k : i32",
    "%x = memref.load $X[%j, %i] : $M %w = memref.load $W[%i, %j] : $M %y = arith.xori %x, %w : i32",
    "%x = memref.load $X[%i, %c0] : $M %w = memref.load $X[%i, %j] : $M %y = arith.subi %w, %x : i32",
    "%z = arith.constant @ : i32 %y = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %z) -> i32 {
       %x = memref.load $X[%i, %k] : $M %w = memref.load $W[%k, %j] : $M
       %p = arith.muli %x, %w : i32 %next = arith.addi %sum, %p : i32 scf.yield %next : i32 }",
];

pub fn long(mut random: Random) -> Case {
    let mut code = Code::new([("$M", "memref<?x?xi32>".into())]);
    code.open_kernel("%n: index, %A: $M, %V: $M, %W: $M");
    let layer = Vec::from_iter(
        (0..random.within(1..=3))
            .map(|_| random.pick(&STEPS))
            .chain([STEPS[3]]),
    );
    let (mut last, count) = ("%A".to_owned(), random.within(66..=80) as usize);
    for (position, step) in layer.iter().cycle().take(count).enumerate() {
        let next = match position + 1 == count {
            true => "%A".into(),
            false => code.op("memref.alloc(%n, %n) : $M"),
        };
        let constant = if random.percent(5) { "5" } else { "3" };
        let step = step
            .replace("$X", &last)
            .replace("$W", random.pick(&["%V", "%W"]))
            .replace('@', constant);
        code.line(format!(
            "scf.for %i = %c0 to %n step %c1 {{ scf.for %j = %c0 to %n step %c1 {{ {step}"
        ));
        code.line(format!("memref.store %y, {next}[%i, %j] : $M }} }}"));
        if position > 0 {
            code.line(format!("memref.dealloc {last} : $M"));
        }
        last = next;
    }
    let arrays = (0..3).map(|buffer| dense(buffer, &[SIDE, SIDE]));
    Case {
        calls: vec![
            [Argument::Scalar(Index, random.within(5..=SIDE))]
                .into_iter()
                .chain(arrays)
                .collect(),
        ],
        settings: settings(&mut random),
        buffers: vec![small_numbers(I32, SIDE * SIDE); 3],
        code: code.close_kernel(),
    }
}

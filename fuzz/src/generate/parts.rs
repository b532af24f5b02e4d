//! Nests on elements that have parts, complex numbers and vectors, and nests with atomic updates.

use super::text::{Code, dense, settings, small_numbers};
use crate::case::{Argument, Buffer, Case};
use crate::element::Element::*;
use crate::random::Random;

const SIDE: i64 = 40;

/// `%A`, `%B` and `%C` are square, and their elements have at most this many parts.
fn case(mut random: Random, code: Code, mut buffers: Vec<Buffer>, parts: i64) -> Case {
    buffers
        .iter_mut()
        .for_each(|buffer| buffer.length *= parts as usize);
    let mut call = |_| {
        let side = random.within(4..=SIDE);
        let arrays = (0..3).map(|buffer| dense(buffer, &[side, side]));
        Vec::from_iter(
            [Argument::Scalar(Index, side - random.within(0..=2))]
                .into_iter()
                .chain(arrays),
        )
    };
    Case {
        calls: (0..2).map(&mut call).collect(),
        settings: settings(&mut random),
        buffers,
        code: code.close_kernel(),
    }
}

/// One to three nests of elementwise work, sums and products. `[add, multiply]` are operations on `$T`, and
/// `twist` makes another value of one.
fn nests(
    code: &mut Code,
    random: &mut Random,
    [add, multiply]: [&str; 2],
    twist: fn(&mut Code, &mut Random, &str) -> String,
) {
    let load = |code: &mut Code, random: &mut Random, array: &str, [row, column]: [&str; 2]| {
        let at = if random.percent(25) {
            [column, row]
        } else {
            [row, column]
        }
        .join(", ");
        let value = code.op(format!("memref.load {array}[{at}] : $M"));
        if random.percent(35) {
            twist(code, random, &value)
        } else {
            value
        }
    };
    for _ in 0..random.within(1..=3) {
        let kind = random.below(5);
        code.line("scf.for %i = %c0 to %n step %c1 { scf.for %j = %c0 to %n step %c1 {");
        let (at, carries) = (
            random.pick(&["%i, %j", "%i, %j", "%i, %c0", "%c1, %c1"]),
            kind == 0,
        );
        let at = if kind < 2 { "%i, %j" } else { at };
        if carries {
            code.line("%start = memref.load %C[%i, %j] : $M");
            code.line("%sum = scf.for %k = %c0 to %n step %c1 iter_args(%old = %start) -> $T {");
        } else {
            code.line(if kind == 1 {
                "scf.for %k = %c0 to %n step %c1 {"
            } else {
                ""
            });
            code.line(format!("%old = memref.load %C[{at}] : $M"));
        }
        let k = if kind < 2 { ["%k", "%k"] } else { ["%j", "%i"] };
        let (left, right) = (
            load(code, random, "%A", ["%i", k[0]]),
            load(code, random, "%B", [k[1], "%j"]),
        );
        let term = code.op(format!("{multiply} {left}, {right} : $T"));
        let old = if kind == 2 && at == "%i, %j" {
            twist(code, random, "%old")
        } else {
            "%old".into()
        };
        let new = code.op(format!("{add} {old}, {term} : $T"));
        code.line(match kind {
            0 => format!("scf.yield {new} : $T }} memref.store %sum, %C[{at}] : $M }} }}"),
            1 => format!("memref.store {new}, %C[{at}] : $M }} }} }}"),
            _ => format!("memref.store {new}, %C[{at}] : $M }} }}"),
        });
    }
}

pub fn complex(mut random: Random) -> Case {
    let part = random.pick(&[F32, F64]);
    let mut code = Code::new([
        ("$M", "memref<?x?x$T>".into()),
        ("$T", "complex<$P>".into()),
        ("$P", part.to_string()),
    ]);
    code.open_kernel("%n: index, %A: $M, %B: $M, %C: $M");
    nests(
        &mut code,
        &mut random,
        ["complex.add", "complex.mul"],
        |code, random, value| {
            let [re, im] = ["re", "im"].map(|part| code.op(format!("complex.{part} {value} : $T")));
            let swapped = code.op(format!("complex.create {im}, {re} : $T"));
            let is_less = code.op(format!("arith.cmpf olt, {re}, {im} : $P"));
            code.op(random.pick(&[
            format!("complex.conj {value} : $T"),
            format!("complex.sub {swapped}, {value} : $T"),
            format!("arith.select {is_less}, {value}, {swapped} : $T"),
            format!("scf.if {is_less} -> $T {{ scf.yield {swapped} : $T }} else {{ scf.yield {value} : $T }}"),
        ]))
        },
    );
    case(random, code, vec![small_numbers(part, SIDE * SIDE); 3], 2)
}

pub fn vectors(mut random: Random) -> Case {
    let is_in_memory = random.percent(50);
    let element = if is_in_memory { "$T" } else { "i32" };
    let mut code = Code::new([
        ("$M", format!("memref<?x?x{element}>")),
        ("$T", "vector<4xi32>".into()),
    ]);
    code.open_kernel("%n: index, %A: $M, %B: $M, %C: $M");
    let twist = |code: &mut Code, random: &mut Random, value: &str| {
        let lane = code.op(format!(
            "vector.extract {value}[{}] : i32 from $T",
            random.below(4)
        ));
        let total = code.op(format!(
            "vector.reduction <{}>, {value} : $T into i32",
            random.pick(&["add", "maxsi", "xor"])
        ));
        code.op(random.pick(&[
            format!("vector.broadcast {lane} : i32 to $T"),
            format!("vector.insert {total}, {value}[2] : i32 into $T"),
            format!("vector.shuffle {value}, {value} [3, 0, 5, 5] : $T, $T"),
        ]))
    };
    if is_in_memory {
        nests(&mut code, &mut random, ["arith.addi", "arith.muli"], twist);
    } else {
        // A transfer is masked at the end of a row, and a load must stop short of it.
        let (is_transfer, step) = (random.percent(50), random.pick(&[4, 4, 4, 2, 5]));
        code.line(format!(
            "%step = arith.constant {step} : index %pad = arith.constant 1 : i32"
        ));
        code.line(format!(
            "%end = arith.subi %n, %c{} : index",
            if is_transfer { 0 } else { 3 }
        ));
        code.line("scf.for %i = %c0 to %n step %c1 { scf.for %j = %c0 to %end step %step {");
        let (read, write) = match is_transfer {
            true => (
                "transfer_read @[%i, %j], %pad : $M, $T",
                "transfer_write @, %C[%i, %j] : $T, $M",
            ),
            false => ("load @[%i, %j] : $M, $T", "store @, %C[%i, %j] : $M, $T"),
        };
        let [left, right] = ["%A", random.pick(&["%B", "%C"])]
            .map(|array| code.op(format!("vector.{}", read.replace('@', array))));
        let left = twist(&mut code, &mut random, &left);
        let sum = code.op(format!("arith.addi {left}, {right} : $T"));
        code.line(format!("vector.{} }} }}", write.replace('@', &sum)));
    }
    case(random, code, vec![small_numbers(I32, SIDE * SIDE); 3], 4)
}

pub fn atomics(mut random: Random) -> Case {
    let element = random.pick(&[I32, I64, F32, F64]);
    let mut code = Code::new([("$M", "memref<?x?x$T>".into()), ("$T", element.to_string())]);
    code.open_kernel("%n: index, %A: $M, %B: memref<?x?xi32>, %C: $M");
    let (head, end) = random.pick(&[
        (
            "scf.for %i = %c0 to %n step %c1 { scf.for %j = %c0 to %n step %c1 {",
            "} }",
        ),
        (
            "scf.parallel (%i, %j) = (%c0, %c0) to (%n, %n) step (%c1, %c1) {",
            "}",
        ),
        (
            "affine.parallel (%i) = (0) to (symbol(%n)) { affine.for %j = 0 to %n {",
            "} }",
        ),
    ]);
    code.line(head);
    code.line("%term = memref.load %A[%i, %j] : $M");
    code.line("%key = memref.load %B[%i, %j] : memref<?x?xi32>");
    code.line("%bin = arith.index_cast %key : i32 to index");
    let at = random.pick(&[
        "%c0, %bin",
        "%i, %bin",
        "%c1, %j",
        "%i, %c0",
        "%c0, %c0",
        "%j, %i",
    ]);
    let kinds: &[_] = if element.is_float() {
        &["addf", "maximumf", "minimumf"]
    } else {
        &["addi", "maxs", "minu", "ori", "andi"]
    };
    // Upstream cannot lower the generic one on floats.
    match !element.is_float() && random.percent(40) {
        true => code.op(format!(
            "memref.generic_atomic_rmw %C[{at}] : $M {{ ^bb0(%old: $T): %new = arith.{} %old, %term : $T memref.atomic_yield %new : $T }}",
            kinds[0]
        )),
        false => code.op(format!("memref.atomic_rmw {} %term, %C[{at}] : ($T, $M) -> $T", random.pick(kinds))),
    };
    code.line(end);
    let (numbers, length) = (small_numbers(element, SIDE * SIDE), (SIDE * SIDE) as usize);
    let keys = Buffer {
        element: I32,
        length,
        values: Some(0..=3),
    };
    case(random, code, vec![numbers.clone(), keys, numbers], 1)
}

//! Loops as compilers leave them: an `scf.while` that counts either way, in a type that may wrap.

use super::text::{Code, dense, settings, small_numbers};
use crate::case::{Argument, Case};
use crate::element::Element::{self, *};
use crate::random::Random;

/// Of the array. Subscripts are the counter less a base.
const LENGTH: i64 = 700;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    TestsFirst,
    TestsLast,
    /// The test is of the counter as it was before its step.
    TestsTheOld,
    /// As LLVM rotates a loop: it tests last, under a test of the first value.
    Guarded,
    /// An `scf.for`.
    Counted,
}

struct Loop {
    ty: Element,
    form: Form,
    predicate: &'static str,
    step: i64,
}

impl Loop {
    fn wrap(&self, value: i64) -> i64 {
        let unused = 64 - self.ty.bits();
        value << unused >> unused
    }

    fn holds(&self, counter: i64, bound: i64) -> bool {
        let order = match self.predicate.starts_with('u') {
            true => counter.cast_unsigned().cmp(&bound.cast_unsigned()),
            false => counter.cmp(&bound),
        };
        match &self.predicate[1..] {
            "lt" => order.is_lt(),
            "le" => order.is_le(),
            "gt" => order.is_gt(),
            "ge" => order.is_ge(),
            _ => order.is_ne(),
        }
    }

    /// Whether it ends soon, with every subscript in the array.
    fn is_safe(&self, [first, bound, base]: [i64; 3]) -> bool {
        let mut counter = first;
        let mut goes_on =
            matches!(self.form, Form::TestsLast | Form::TestsTheOld) || self.holds(first, bound);
        for _ in 0..3 * LENGTH {
            let (next, subscript) = (
                self.wrap(counter.wrapping_add(self.step)),
                counter.wrapping_sub(base),
            );
            let wraps = self.form == Form::Counted && !self.holds(counter, next);
            if !goes_on || wraps || self.ty != I8 && !(0..LENGTH).contains(&self.wrap(subscript)) {
                break;
            }
            goes_on = self.holds(
                if self.form == Form::TestsTheOld {
                    counter
                } else {
                    next
                },
                bound,
            );
            counter = next;
        }
        !goes_on
    }

    /// Its first value, its bound and the base: near zero, or near an end of the signed range.
    fn arguments(&self, random: &mut Random) -> [i64; 3] {
        let largest = i64::MAX >> (64 - self.ty.bits());
        loop {
            let middle: i64 = random.pick(&[0, 0, LENGTH / 2, LENGTH / 2, largest]);
            let mut near = || self.wrap(middle.wrapping_add(random.within(-300..=300)));
            let all = [near(), near(), self.wrap(middle.wrapping_sub(LENGTH / 2))];
            if self.is_safe(all) {
                return all;
            }
        }
    }

    fn write(&self, code: &mut Code, bound: &str, [gives_counter, sums]: [bool; 2]) {
        let test = |code: &mut Code, counter: &str| {
            code.op(format!(
                "arith.cmpi {}, {counter}, {bound} : $T",
                self.predicate
            ))
        };
        let body = |code: &mut Code| {
            let cast = if self.ty == I8 { "castui" } else { "cast" };
            code.line("%offset = arith.subi %i, %base : $T");
            let at = match self.ty {
                Index => "%offset".into(),
                _ => code.op(format!("arith.index_{cast} %offset : $T to index")),
            };
            code.line(format!("%old = memref.load %A[{at}] : $V"));
            code.line("%new = arith.addi %old, %seven : i32");
            code.line(format!("memref.store %new, %A[{at}] : $V"));
            code.line(format!(
                "%total = arith.addi %sum, {} : i32",
                if sums { "%old" } else { "%zero" }
            ));
            code.line("%next = arith.addi %i, %step : $T");
        };
        let head = "scf.while (%i = %first, %sum = %zero) : ($T, i32) -> ($T, i32) {";
        match self.form {
            Form::Counted => {
                let sign = if self.predicate == "ult" {
                    "unsigned"
                } else {
                    ""
                };
                let carried = "iter_args(%last = %first, %sum = %zero) -> ($T, i32)";
                code.line(format!(
                    "%r:2 = scf.for {sign} %i = %first to {bound} step %step {carried} : $T {{"
                ));
                body(code);
                code.line(format!(
                    "scf.yield {}, %total : $T, i32 }}",
                    if gives_counter { "%i" } else { "%last" }
                ));
            }
            Form::TestsFirst => {
                code.line(format!("%r:2 = {head}"));
                let holds = test(code, "%i");
                code.line(format!(
                    "scf.condition({holds}) %i, %sum : $T, i32 }} do {{ ^bb0(%i: $T, %sum: i32):"
                ));
                body(code);
                code.line("scf.yield %next, %total : $T, i32 }");
            }
            form => {
                let enters = match form {
                    Form::Guarded => test(code, "%first"),
                    _ => code.op("arith.constant true"),
                };
                code.line(format!(
                    "%r:2 = scf.if {enters} -> ($T, i32) {{ %w:2 = {head}"
                ));
                body(code);
                let holds = test(
                    code,
                    if form == Form::TestsTheOld {
                        "%i"
                    } else {
                        "%next"
                    },
                );
                code.line(format!("scf.condition({holds}) %next, %total : $T, i32"));
                code.line("} do { ^bb0(%j: $T, %s: i32): scf.yield %j, %s : $T, i32 }");
                code.line(
                    "scf.yield %w#0, %w#1 : $T, i32 } else { scf.yield %first, %zero : $T, i32 }",
                );
            }
        }
        if gives_counter {
            code.line("memref.store %r#0, %end[%c0] : memref<?x$T>");
        }
        code.line("memref.store %r#1, %totals[%c0] : $V");
    }
}

pub fn counted_while(mut random: Random) -> Case {
    use Form::*;
    let form = random.pick(&[
        TestsFirst,
        TestsFirst,
        TestsLast,
        TestsTheOld,
        Guarded,
        Guarded,
        Counted,
    ]);
    let size: i64 = random.pick(&[1, 1, 2, 3, 7]);
    let (predicate, step) = match form {
        Counted => (random.pick(&["ult", "ult", "slt"]), size),
        _ if random.percent(50) => (random.pick(&["slt", "sle", "ult", "ule", "ne"]), size),
        _ => (random.pick(&["sgt", "sge", "ugt", "uge", "ne"]), -size),
    };
    let ty = random.pick(&[I8, I16, I32, I32, I64, Index]);
    let each = Loop {
        ty,
        form,
        predicate,
        step,
    };
    let mut calls = Vec::from_iter((0..6).map(|_| each.arguments(&mut random)));
    let mut code = Code::new([("$V", "memref<?xi32>".into()), ("$T", ty.to_string())]);
    code.open_kernel("%first: $T, %bound: $T, %base: $T, %A: $V, %end: memref<?x$T>, %totals: $V");
    code.line(format!("%step = arith.constant {step} : $T"));
    code.line("%zero = arith.constant 0 : i32");
    code.line("%seven = arith.constant 7 : i32");
    let mut bound = "%bound".to_owned();
    if random.percent(35) {
        calls.truncate(1);
        bound = code.op(format!("arith.constant {} : $T", calls[0][1]));
    }
    each.write(&mut code, &bound, [random.percent(30), random.percent(40)]);
    let arrays = [dense(0, &[LENGTH]), dense(1, &[1]), dense(2, &[1])];
    let call = |scalars: [i64; 3]| {
        [
            scalars.map(|value| Argument::Scalar(ty, value)),
            arrays.clone(),
        ]
        .concat()
    };
    Case {
        settings: settings(&mut random),
        buffers: vec![
            small_numbers(I32, LENGTH),
            small_numbers(ty, 1),
            small_numbers(I32, 1),
        ],
        calls: calls.into_iter().map(call).collect(),
        code: code.close_kernel(),
    }
}

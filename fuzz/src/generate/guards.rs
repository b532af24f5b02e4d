//! Rows of work under many conditions: on arguments, on counters and on data, around sums and with assertions.

use super::text::{Code, dense, settings, small_numbers};
use crate::case::{Argument, Case, joined};
use crate::element::Element::*;
use crate::random::Random;

const SIDE: i64 = 45;
const PARAMETERS: usize = 8;

struct Writer {
    random: Random,
    code: Code,
}

impl Writer {
    fn parameter(&mut self) -> String {
        format!("%p{}", self.random.below(PARAMETERS))
    }

    fn condition(&mut self, counters: &[&str]) -> String {
        let (counter, parameter) = (self.random.pick(counters), self.parameter());
        let predicate = self.random.pick(&["slt", "sge", "ne", "eq", "sgt"]);
        let operands = match self.random.below(6) {
            0 => format!("{parameter}, %c3 : index"),
            1 => {
                let rest = self.code.op(format!("arith.remsi {counter}, %c3 : index"));
                format!("{rest}, %c1 : index")
            }
            2 => format!(
                "{}, %zero : i32",
                self.code.op(format!("memref.load %X[{counter}, %c1] : $M"))
            ),
            3 => {
                let [one, other] = [(); 2].map(|()| self.condition(counters));
                return self.code.op(format!(
                    "arith.{} {one}, {other} : i1",
                    self.random.pick(&["ori", "andi"])
                ));
            }
            _ => format!("{counter}, {parameter} : index"),
        };
        self.code.op(format!("arith.cmpi {predicate}, {operands}"))
    }

    /// It always holds, since elements are small.
    fn load(&mut self, row: &str, column: &str) -> String {
        let value = self
            .code
            .op(format!("memref.load %X[{row}, {column}] : $M"));
        if self.random.percent(15) {
            let holds = self
                .code
                .op(format!("arith.cmpi slt, {value}, %nine : i32"));
            self.code.line(format!("cf.assert {holds}, \"too large\""));
        }
        value
    }

    fn update(&mut self, term: &str, column: &str) {
        let old = self.code.op(format!("memref.load %Y[%i, {column}] : $M"));
        let new = self.code.op(format!(
            "arith.{} {old}, {term} : i32",
            self.random.pick(&["addi", "xori", "muli"])
        ));
        self.code
            .line(format!("memref.store {new}, %Y[%i, {column}] : $M"));
    }

    /// A sum along the row, under a guard that may or may not be the loop's own test.
    fn guarded_sum(&mut self) {
        let (first, end) = (self.random.pick(&["%c0", "%c1", "%i"]), self.parameter());
        let holds = match self.random.below(4) {
            0 => self.condition(&["%i"]),
            1 => self.code.op(format!("arith.cmpi sgt, {end}, %c2 : index")),
            _ => self
                .code
                .op(format!("arith.cmpi slt, {first}, {end} : index")),
        };
        let [total, inner, j, sum] = [(); 4].map(|()| self.code.fresh());
        self.code
            .line(format!("{total} = scf.if {holds} -> i32 {{"));
        self.code.line(format!(
            "{inner} = scf.for {j} = {first} to {end} step %c1 iter_args({sum} = %zero) -> i32 {{"
        ));
        let term = self.load("%i", &j);
        let next = self.code.op(format!("arith.addi {sum}, {term} : i32"));
        let otherwise = self.random.pick(&["%zero", "%zero", "%nine"]);
        self.code.line(format!("scf.yield {next} : i32 }} scf.yield {inner} : i32 }} else {{ scf.yield {otherwise} : i32 }}"));
        self.update(&total, "%c0");
    }

    fn guarded_updates(&mut self) {
        let j = self.code.fresh();
        self.code
            .line(format!("scf.for {j} = %c0 to %n step %c1 {{"));
        for _ in 0..self.random.pick(&[1, 3, 6, 12]) {
            let holds = self.condition(&["%i", &j]);
            self.code.line(format!("scf.if {holds} {{"));
            let term = self.load(&j, "%i");
            self.update(&term, &j);
            self.code.line("}");
        }
        self.code.line("}");
    }
}

pub fn guarded(random: Random) -> Case {
    let mut w = Writer {
        random,
        code: Code::new([("$M", "memref<?x?xi32>".into())]),
    };
    let parameters = joined(
        (0..PARAMETERS).map(|number| format!("%p{number}: index")),
        ", ",
    );
    w.code
        .open_kernel(&format!("%n: index, {parameters}, %X: $M, %Y: $M"));
    w.code.line("%zero = arith.constant 0 : i32");
    w.code.line("%nine = arith.constant 9 : i32");
    w.code.line("scf.for %i = %c0 to %n step %c1 {");
    for _ in 0..w.random.within(1..=2) {
        if w.random.percent(55) {
            w.guarded_sum()
        } else {
            w.guarded_updates()
        }
    }
    w.code.line("}");
    let Writer { mut random, code } = w;
    let mut call = |_| {
        let scalars = (0..=PARAMETERS).map(|_| Argument::Scalar(Index, random.within(-4..=SIDE)));
        Vec::from_iter(scalars.chain([0, 1].map(|buffer| dense(buffer, &[SIDE, SIDE]))))
    };
    Case {
        calls: (0..4).map(&mut call).collect(),
        settings: settings(&mut random),
        buffers: vec![small_numbers(I32, SIDE * SIDE); 2],
        code: code.close_kernel(),
    }
}

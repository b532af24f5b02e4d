//! Whole programs: nests with host code between them, on matrices that are swapped, viewed and aliased.
//!
//! Elements are integers, which wrap alike in any order.

use polyacc_lowering::{Arch, FloatMode};

use super::text::{Code, dense};
use crate::case::{Argument, Buffer, Case, Settings, View};
use crate::element::Element;
use crate::random::Random;

/// The elements of the constant global, and of the vector in which host code sums what it has seen.
const CONSTANTS: i64 = 16;
const MAX_NESTS: usize = 7;
const MAX_DEPTH: usize = 3;

/// The types of a helper's arguments, of which the last tells how much deeper it may call itself. In the
/// text, `$M` stands for the type of a matrix and `$T` for that of an element.
const HELPER_TYPES: &str =
    "index, index, $M, $M, $M, memref<?x$T>, memref<?xi32>, memref<?x$T>, index";

/// Three matrices of `%rows` by `%cols`.
type Matrices = [String; 3];

struct Writer {
    random: Random,
    element: Element,
    is_strided: bool,
    has_locals: bool,
    code: Code,
    helpers: Vec<String>,
    nests: usize,
}

pub fn between_nests(random: Random) -> Case {
    program(random, None)
}

/// The card holds one to three of the matrices, so others go home, or come in pieces.
pub fn short_of_memory(random: Random) -> Case {
    program(random, Some(1))
}

fn program(mut random: Random, memory_mib: Option<u64>) -> Case {
    let element = match memory_mib {
        Some(_) => Element::I64,
        None => random.pick(&[Element::I8, Element::I16, Element::I32, Element::I64]),
    };
    let is_strided = random.percent(50);
    let layout = if is_strided {
        ", strided<[?, ?], offset: ?>"
    } else {
        ""
    };
    let mut writer = Writer {
        random,
        element,
        is_strided,
        has_locals: false,
        code: Code::new([
            ("$M", format!("memref<?x?x$T{layout}>")),
            ("$T", element.to_string()),
        ]),
        helpers: Vec::new(),
        nests: if memory_mib.is_some() {
            MAX_NESTS - 4
        } else {
            0
        },
    };
    let kernel = writer.function("@kernel", 0, |writer, matrices| {
        (0..writer.random.within(3..=6)).for_each(|_| writer.statement(matrices, 0));
    });
    let Writer {
        mut random,
        helpers,
        has_locals,
        ..
    } = writer;
    let constants = Vec::from_iter((0..CONSTANTS).map(|_| random.within(-9..=9).to_string()));
    let code = format!(
        "memref.global \"private\" constant @constants : memref<{CONSTANTS}x{element}> = dense<[{}]>\n\
         llvm.func @memset(!llvm.ptr, i32, i64) -> !llvm.ptr\n{}{kernel}",
        constants.join(", "),
        helpers.concat()
    );
    let (sides, calls) = if memory_mib.is_some() {
        (190..=330, 1)
    } else {
        (3..=40, 3)
    };
    let length = ((sides.end() + 4) * (sides.end() + 4) * 3) as usize;
    let buffer = |element, length, values| Buffer {
        element,
        length,
        values: Some(values),
    };
    let mut buffers = vec![buffer(element, length, -9..=9); 3];
    // Past the shortest rows, a subscript leaves its row, and the host version must take over.
    let reach = sides.start() - 1
        + if random.percent(30) && !has_locals {
            4
        } else {
            0
        };
    buffers.extend([
        buffer(Element::I32, length, 0..=reach),
        buffer(element, CONSTANTS as usize, 0..=0),
    ]);
    let calls = (0..calls).map(|_| {
        let shape = [0, 1].map(|_| random.within(sides.clone()));
        call(&mut random, shape, is_strided)
    });
    let calls = Vec::from_iter(calls);
    // A threshold sends some nests to the host, between others that leave their arrays on the device.
    let threshold = random
        .percent(25)
        .then(|| format!("min-compute={}", random.pick(&[100, 600, 2500])));
    let settings = Settings {
        arch: Arch::new(random.pick(&[80, 90])).expect("these are supported"),
        fp: FloatMode::Reorder,
        options: Vec::from_iter(
            threshold
                .into_iter()
                .chain([format!("scramble={}", random.below(10_000))]),
        ),
        memory_mib,
        ..Settings::default()
    };
    Case {
        settings,
        buffers,
        calls,
        code,
    }
}

fn call(random: &mut Random, [rows, cols]: [i64; 2], is_strided: bool) -> Vec<Argument> {
    let mut arguments = vec![
        Argument::Scalar(Element::Index, rows),
        Argument::Scalar(Element::Index, cols),
    ];
    for own in 0..3 {
        let strides = match if is_strided { random.below(6) } else { 0 } {
            3 => [1, rows],
            4 => [cols + 3, 1],
            5 => [2 * cols, 2],
            _ => [cols, 1],
        };
        let alias = random
            .percent(15)
            .then(|| random.pick(&[0, 1, cols, rows * cols]));
        arguments.push(Argument::Memref(View {
            buffer: alias.map_or(own, |_| 0),
            start: alias.unwrap_or(0),
            offset: 0,
            sizes: vec![rows, cols],
            strides: strides.into(),
        }));
    }
    // The flat vector is another view of the first matrix's buffer.
    arguments.extend([
        dense(0, &[rows * cols]),
        dense(3, &[cols]),
        dense(4, &[CONSTANTS]),
    ]);
    arguments
}

impl Writer {
    fn function(
        &mut self,
        name: &str,
        depth: usize,
        body: impl FnOnce(&mut Self, &mut Matrices),
    ) -> String {
        let outer = std::mem::take(&mut self.code.text);
        let (visibility, levels) = if depth > 0 {
            ("private ", ", %levels: index")
        } else {
            ("", "")
        };
        self.code.line(format!(
            "func.func {visibility}{name}(%rows: index, %cols: index, %a: $M, %b: $M, %c: $M, \
             %flat: memref<?x$T>, %table: memref<?xi32>, %seen: memref<?x$T>{levels}) {{"
        ));
        (0..4).for_each(|number| {
            self.code
                .line(format!("%c{number} = arith.constant {number} : index"))
        });
        self.code.line("%zero = arith.constant 0 : $T");
        self.code.line("%three = arith.constant 3 : $T");
        self.code.line("%last_row = arith.subi %rows, %c1 : index");
        self.code.line("%last_col = arith.subi %cols, %c1 : index");
        body(self, &mut ["%a", "%b", "%c"].map(String::from));
        self.code.line("return\n}");
        std::mem::replace(&mut self.code.text, outer)
    }

    fn block(&mut self, matrices: &Matrices, depth: usize) -> Matrices {
        let mut own = matrices.clone();
        (0..self.random.within(1..=3)).for_each(|_| self.statement(&mut own, depth));
        own
    }

    fn statement(&mut self, matrices: &mut Matrices, depth: usize) {
        let mut shuffled = matrices.clone();
        self.random.shuffle(&mut shuffled);
        let kinds = if depth < MAX_DEPTH && self.nests < MAX_NESTS {
            17
        } else {
            10
        };
        match self.random.below(kinds) {
            0..5 if self.nests < MAX_NESTS => self.nest(&shuffled),
            0..7 => self.element_access(&shuffled[0]),
            7 | 8 => self.host_loop(&shuffled),
            9 => self.unknown_call(),
            10 | 11 => *matrices = self.swapping_loop(matrices, depth + 1),
            12 => self.branch(matrices, depth + 1),
            13 | 14 => self.local(&shuffled, depth + 1),
            _ => self.helper(&shuffled, depth + 1),
        }
    }

    fn each(&mut self, [first, end, step]: [&str; 3], body: impl FnOnce(&mut Self, &str)) {
        let counter = self.code.fresh();
        self.code.line(format!(
            "scf.for {counter} = {first} to {end} step {step} {{"
        ));
        body(self, &counter);
        self.code.line("}");
    }

    fn load(&mut self, matrix: &str, row: &str, col: &str) -> String {
        self.code
            .op(format!("memref.load {matrix}[{row}, {col}] : $M"))
    }

    /// `3 * left + right`
    fn mix(&mut self, left: &str, right: &str) -> String {
        let scaled = self.code.op(format!("arith.muli {left}, %three : $T"));
        self.code.op(format!("arith.addi {scaled}, {right} : $T"))
    }

    fn store(&mut self, value: &str, matrix: &str, row: &str, col: &str) {
        self.code
            .line(format!("memref.store {value}, {matrix}[{row}, {col}] : $M"));
    }

    /// Makes `value` a part of the answer.
    fn see(&mut self, value: &str) {
        let place = self.random.below(4);
        let old = self
            .code
            .op(format!("memref.load %seen[%c{place}] : memref<?x$T>"));
        let new = self.mix(&old, value);
        self.code.line(format!(
            "memref.store {new}, %seen[%c{place}] : memref<?x$T>"
        ));
    }

    fn nest(&mut self, matrices: &Matrices) {
        self.nests += 1;
        match self.random.below(12) {
            0 => self.sum(&matrices[0]),
            1 => {
                let count = self.code.op("arith.muli %rows, %cols : index");
                self.each(["%c0", &count, "%c1"], |w, i| {
                    let old = w.code.op(format!("memref.load %flat[{i}] : memref<?x$T>"));
                    let new = w.mix(&old, "%three");
                    w.code
                        .line(format!("memref.store {new}, %flat[{i}] : memref<?x$T>"));
                });
            }
            kind => self.sweep(matrices, kind),
        }
    }

    fn sum(&mut self, matrix: &str) {
        let [total, inner, i, j, outer_sum, sum] = [(); 6].map(|()| self.code.fresh());
        self.code.line(format!(
            "{total} = scf.for {i} = %c0 to %rows step %c1 iter_args({outer_sum} = %zero) -> $T {{"
        ));
        self.code.line(format!(
            "{inner} = scf.for {j} = %c0 to %cols step %c1 iter_args({sum} = {outer_sum}) -> $T {{"
        ));
        let term = self.load(matrix, &i, &j);
        let next = self.code.op(format!("arith.addi {sum}, {term} : $T"));
        self.code.line(format!(
            "scf.yield {next} : $T\n  }}\n  scf.yield {inner} : $T\n  }}"
        ));
        self.see(&total);
    }

    fn sweep(&mut self, [to, from, other]: &Matrices, kind: usize) {
        let (is_stencil, is_update) = (kind < 4, self.random.percent(50));
        let (rows, cols) = match self.random.below(if is_stencil { 1 } else { 8 }) {
            0 => (["%c1", "%last_row", "%c1"], ["%c1", "%last_col", "%c1"]),
            1 => (["%c1", "%rows", "%c2"], ["%c0", "%cols", "%c1"]),
            2 => (["%c0", "%rows", "%c1"], ["%c0", "%cols", "%c3"]),
            3 => (["%last_row", "%rows", "%c1"], ["%c0", "%cols", "%c1"]),
            _ => (["%c0", "%rows", "%c1"], ["%c0", "%cols", "%c1"]),
        };
        let constants = self.code.op(format!(
            "memref.get_global @constants : memref<{CONSTANTS}x$T>"
        ));
        let modulus = self.code.op(format!("arith.constant {CONSTANTS} : index"));
        self.each(rows, |w, i| {
            let end = if kind == 4 {
                w.code.op(format!("arith.minsi {i}, %cols : index"))
            } else {
                cols[1].into()
            };
            w.each([cols[0], &end, cols[2]], |w, j| {
                let mut col = j.to_owned();
                let looked_up = |w: &mut Self| {
                    let subscript = w
                        .code
                        .op(format!("memref.load %table[{j}] : memref<?xi32>"));
                    w.code
                        .op(format!("arith.index_cast {subscript} : i32 to index"))
                };
                let term = match kind {
                    _ if is_stencil => {
                        let (above, right) = (
                            w.code.op(format!("arith.subi {i}, %c1 : index")),
                            w.code.op(format!("arith.addi {j}, %c1 : index")),
                        );
                        let (above, right) = (w.load(from, &above, j), w.load(from, i, &right));
                        w.mix(&above, &right)
                    }
                    5 => {
                        let there = looked_up(w);
                        w.load(from, "%c0", &there)
                    }
                    6 => {
                        let there = w.code.op(format!("arith.remsi {j}, {modulus} : index"));
                        w.code.op(format!(
                            "memref.load {constants}[{there}] : memref<{CONSTANTS}x$T>"
                        ))
                    }
                    _ => w.load(from, i, j),
                };
                let row = if kind == 7 { "%c0" } else { i };
                if kind == 7 {
                    col = looked_up(w);
                }
                let old = w.load(if is_update || kind == 7 { to } else { other }, row, &col);
                let value = w.code.op(format!("arith.addi {old}, {term} : $T"));
                if kind != 8 {
                    return w.store(&value, to, row, &col);
                }
                let is_positive = w.code.op(format!("arith.cmpi sgt, {term}, %zero : $T"));
                w.code.line(format!("scf.if {is_positive} {{"));
                w.store(&value, to, i, j);
                w.code.line("}");
            });
        });
    }

    fn element_access(&mut self, matrix: &str) {
        let (row, col) = (
            self.random.pick(&["%c0", "%c1", "%last_row"]),
            self.random.pick(&["%c0", "%c1", "%last_col"]),
        );
        match self.random.below(5) {
            0 | 1 => self.store("%three", matrix, row, col),
            2 => {
                let value = self.code.op("memref.load %flat[%cols] : memref<?x$T>");
                self.see(&value);
            }
            _ => {
                let value = self.load(matrix, row, col);
                self.see(&value);
            }
        }
        self.end_scop();
    }

    /// No SCoP holds an assertion, and it touches no array.
    fn end_scop(&mut self) {
        let holds = self.code.op("arith.cmpi sge, %rows, %c0 : index");
        self.code.line(format!("cf.assert {holds}, \"\""));
    }

    /// A recurrence along a row, along a column or through a whole matrix.
    fn host_loop(&mut self, [to, from, _]: &Matrices) {
        let ranges = [
            ["%c1", "%c2", "%c1"],
            ["%c0", "%rows", "%c1"],
            ["%c0", "%cols", "%c1"],
        ];
        let [rows, cols] = self
            .random
            .pick(&[[0, 2], [1, 0], [1, 2]])
            .map(|range| ranges[range]);
        let is_writing = self.random.percent(60);
        self.each(rows, |w, i| {
            w.each(cols, |w, j| {
                let value = w.load(from, i, j);
                w.see(&value);
                if is_writing {
                    let seen = w.code.op("memref.load %seen[%c1] : memref<?x$T>");
                    w.store(&seen, to, i, j);
                }
                w.end_scop();
            });
        });
    }

    /// The C library writes the first bytes of the flat vector.
    fn unknown_call(&mut self) {
        let address = self
            .code
            .op("memref.extract_aligned_pointer_as_index %flat : memref<?x$T> -> index");
        let address = self
            .code
            .op(format!("arith.index_cast {address} : index to i64"));
        let pointer = self
            .code
            .op(format!("llvm.inttoptr {address} : i64 to !llvm.ptr"));
        let (byte, count) = (
            self.code.op("arith.constant 1 : i32"),
            self.code.op("arith.constant 7 : i64"),
        );
        self.code.op(format!(
            "llvm.call @memset({pointer}, {byte}, {count}) : (!llvm.ptr, i32, i64) -> !llvm.ptr"
        ));
    }

    /// It ends after three rounds, or sooner if an element says so.
    fn swapping_loop(&mut self, [a, b, c]: &Matrices, depth: usize) -> Matrices {
        let [results, round, x, y, z] = [(); 5].map(|()| self.code.fresh());
        let types = "index, $M, $M, $M";
        self.code.line(format!("{results}:4 = scf.while ({round} = %c0, {x} = {a}, {y} = {b}, {z} = {c}) : ({types}) -> ({types}) {{"));
        let element = self.load(&x, "%c1", "%c1");
        let goes_on = self
            .code
            .op(format!("arith.cmpi ne, {element}, %three : $T"));
        let is_early = self
            .code
            .op(format!("arith.cmpi slt, {round}, %c3 : index"));
        let both = self
            .code
            .op(format!("arith.andi {goes_on}, {is_early} : i1"));
        self.code.line(format!(
            "scf.condition({both}) {round}, {x}, {y}, {z} : {types}\n  }} do {{"
        ));
        let (round, own) = (self.code.fresh(), [(); 3].map(|()| self.code.fresh()));
        self.code.line(format!(
            "^bb0({round}: index, {}: $M, {}: $M, {}: $M):",
            own[0], own[1], own[2]
        ));
        let mut own = self.block(&own, depth);
        self.random.shuffle(&mut own);
        let next = self.code.op(format!("arith.addi {round}, %c1 : index"));
        self.code.line(format!(
            "scf.yield {next}, {} : {types}\n  }}",
            own.join(", ")
        ));
        [1, 2, 3].map(|position| format!("{results}#{position}"))
    }

    fn branch(&mut self, matrices: &Matrices, depth: usize) {
        let element = self.load(&matrices[0], "%c0", "%c1");
        let is_positive = self
            .code
            .op(format!("arith.cmpi sgt, {element}, %zero : $T"));
        self.code.line(format!("scf.if {is_positive} {{"));
        self.block(matrices, depth);
        self.code.line("} else {");
        self.element_access(&matrices[1]);
        self.code.line("}");
    }

    /// A copy of one matrix takes its place for a while.
    fn local(&mut self, [a, b, c]: &Matrices, depth: usize) {
        self.has_locals = true;
        let is_on_heap = self.element == Element::I64 || self.random.percent(60);
        let kind = if is_on_heap { "alloc" } else { "alloca" };
        let buffer = self
            .code
            .op(format!("memref.{kind}(%rows, %cols) : memref<?x?x$T>"));
        let matrix = self
            .code
            .op(format!("memref.cast {buffer} : memref<?x?x$T> to $M"));
        self.code
            .line(format!("memref.copy {a}, {matrix} : $M to $M"));
        self.block(&[matrix.clone(), b.clone(), c.clone()], depth);
        self.element_access(&matrix);
        if is_on_heap {
            self.code
                .line(format!("memref.dealloc {buffer} : memref<?x?x$T>"));
        }
    }

    /// Calls a new function: on windows of the matrices, through a pointer, or recursively.
    fn helper(&mut self, matrices: &Matrices, depth: usize) {
        let name = format!("@helper{}", self.code.fresh().replace('%', "_"));
        let (types, is_recursive) = (HELPER_TYPES, self.random.percent(40));
        let helper = self.function(&name, depth, |w, own| {
            let [a, b, c] = w.block(own, depth);
            if is_recursive {
                let goes_on = w.code.op("arith.cmpi sgt, %levels, %c0 : index");
                let below = w.code.op("arith.subi %levels, %c1 : index");
                w.code.line(format!("scf.if {goes_on} {{"));
                w.code.line(format!("func.call {name}(%rows, %cols, {b}, {c}, {a}, %flat, %table, %seen, {below}) : ({types}) -> ()\n  }}"));
                w.element_access(&a);
            }
        });
        self.helpers.push(helper);
        let (mut rows, mut passed) = ("%rows".to_owned(), matrices.clone());
        if self.is_strided && self.random.percent(40) {
            rows = self.code.op("arith.maxsi %last_row, %c3 : index");
            let first = self.code.op(format!("arith.subi %rows, {rows} : index"));
            passed = passed.map(|own| {
                self.code.op(format!(
                    "memref.subview {own}[{first}, 0] [{rows}, %cols] [1, 1] : $M to $M"
                ))
            });
        }
        let arguments = format!(
            "({rows}, %cols, {}, %flat, %table, %seen, %c2) : ({types}) -> ()",
            passed.join(", ")
        );
        if self.random.percent(15) {
            let pointer = self
                .code
                .op(format!("func.constant {name} : ({types}) -> ()"));
            return self
                .code
                .line(format!("func.call_indirect {pointer}{arguments}"));
        }
        self.code.line(format!("func.call {name}{arguments}"));
    }
}

//! Makes memrefs that hold no byte which may not be the program's, and calls the attempt on them.

use super::Names;
use super::extents::{self, Reach};
use super::writer::{Writer, name_of};
use crate::nest::{Extent, Node, Result};
use crate::options::Options;

/// These stand for the inputs and for their types, which are not all known yet.
pub const INPUTS: &str = "\0inputs";
pub const INPUT_TYPES: &str = "\0types";

/// An array in one call. All is of type `index`.
struct View {
    origin: String,
    sizes: Vec<String>,
    strides: Vec<String>,
    /// Of the box of all its subscripts.
    end: String,
    /// The bytes that may be read.
    readable: [String; 2],
    /// Whether the source may also read elsewhere.
    is_partial: bool,
}

/// Why a call stays on the host, if an assumption fails and if another test does.
const REASONS: [&str; 2] = [
    "rows are not equally far apart in rising order, an integer may wrap, or a bound is out of range",
    "it may write a pointer or a size that it also reads",
];

/// The globals that hold those as messages.
pub fn reasons(names: &Names) -> String {
    let global = |(number, reason)| {
        let name = names.attempt.trim_matches('"');
        format!(
            "llvm.mlir.global private constant @{}.{number}(\"{name}: {reason}\\00\")\n",
            names.caller
        )
    };
    REASONS.into_iter().enumerate().map(global).collect()
}

pub fn body(mut w: Writer, body: &[Node], names: &Names, options: &Options) -> Result<String> {
    let Names {
        attempt, caller, ..
    } = names;
    w.line("func.call @polyacc.start() : () -> ()");
    let reaches = extents::find(&mut w, body, options)?
        .into_iter()
        .enumerate();
    let views = reaches
        .map(|(number, reach)| w.view(number, reach))
        .collect::<Result<Vec<_>>>()?;
    let mut tests = vec!["%holds".to_owned()];
    let mut fixed = Vec::from_iter(w.nest.rows.iter().map(|row| w.table(row)));
    for load in w.nest.hoisted.clone() {
        let address = w.nest.polynomial(load.operand(0));
        fixed.push([address.clone(), address + w.nest.module.bytes_of(load.ty())]);
    }
    for bytes in fixed {
        let bytes = w.integers(&bytes)?;
        for number in Vec::from_iter((0..views.len()).filter(|&own| w.nest.arrays[own].is_written))
        {
            let is_before = w.compare(&bytes[1], "sle", &views[number].origin, "index");
            let is_after = w.compare(&bytes[0], "sge", &views[number].end, "index");
            tests.push(w.binary("ori", &is_before, &is_after, "i1"));
        }
    }
    let (is_safe, list) = (
        w.all_of(&tests),
        format!("memref<{}xindex>", 5 * views.len()),
    );
    let bounds = w.op(format_args!("memref.alloca() : {list}"));
    let results = w.call_if(&is_safe, |w| {
        let flags = w.integers(&Vec::from_iter(
            views.iter().map(|own| i64::from(own.is_partial).into()),
        ))?;
        let words = views.iter().zip(&flags).flat_map(|(own, flag)| {
            [
                &own.origin,
                &own.end,
                &own.readable[0],
                &own.readable[1],
                flag,
            ]
        });
        for (position, word) in words.enumerate() {
            let position = w.integer(&(position as i64).into())?;
            w.line(format_args!(
                "memref.store {word}, {bounds}[{position}] : {list}"
            ));
        }
        let address = w.op(format_args!(
            "memref.extract_aligned_pointer_as_index {bounds} : {list} -> index"
        ));
        let pointer = w.pointer(&address);
        let set_bounds = |w: &mut Writer, count: usize| {
            let count = w.op(format_args!("arith.constant {count} : i64"));
            w.line(format_args!(
                "func.call @polyacc_bounds({count}, {pointer}) : (i64, !llvm.ptr) -> ()"
            ));
        };
        let set_threads = |w: &mut Writer, count: &str| {
            if w.nest.is_threaded {
                let count = w.op(count);
                w.line(format_args!(
                    "func.call @polyacc_host_threads({count}) : (i32) -> ()"
                ));
            }
        };
        set_bounds(w, views.len());
        set_threads(w, "func.call @omp_get_max_threads() : () -> i32");
        let arrays = Vec::from_iter(
            views
                .iter()
                .enumerate()
                .map(|(number, view)| w.memref(number, view) + ", "),
        )
        .concat();
        let types =
            Vec::from_iter((0..views.len()).map(|number| w.memref_type(number) + ", ")).concat();
        let call = format!(
            "func.call @{attempt}({arrays}%holds{INPUTS}) : ({types}i1{INPUT_TYPES}) -> {}",
            w.results()
        );
        let results = w.op_with(w.result_types().len(), call);
        set_bounds(w, 0);
        set_threads(w, "arith.constant 1 : i32");
        Ok(results)
    })?;
    let reasons = [0, 1].map(|number| {
        w.op(format_args!(
            "llvm.mlir.addressof @{caller}.{number} : !llvm.ptr"
        ))
    });
    let (reason, is_unsafe) = (
        w.op(format_args!(
            "llvm.select %holds, {}, {} : i1, !llvm.ptr",
            reasons[1], reasons[0]
        )),
        w.not(&is_safe),
    );
    w.line(format_args!(
        "scf.if {is_unsafe} {{ func.call @polyacc_decline({reason}) : (!llvm.ptr) -> () }}"
    ));
    // Each loop of a sequence is tried alone next.
    if !w.nest.is_sequence() {
        let has_declined = w.not(&results[0]);
        w.line(format_args!("scf.if {has_declined} {{"));
        w.region(|w| w.announce_the_source(&views))?;
        w.line("}");
    }
    w.end("return", &results, &w.result_types());
    Ok(w.text)
}

impl Writer<'_, '_> {
    fn view(
        &mut self,
        number: usize,
        Reach {
            sure,
            mut sizes,
            is_partial,
        }: Reach,
    ) -> Result<View> {
        let array = &self.nest.arrays[number];
        let is_exact = matches!(array.extent, Extent::Corners);
        let object = match &array.extent {
            Extent::Object(bytes) => Some(bytes.clone()),
            _ => None,
        };
        let (strides, origin, bytes, base) = (
            array.strides.clone(),
            array.origin.clone(),
            self.nest.module.bytes_of(array.ty),
            array.base,
        );
        let base = if is_exact {
            origin.clone()
        } else {
            self.nest.polynomial(base)
        };
        let names = self.integers(&[origin.clone(), base.clone(), 0.into(), 1.into()])?;
        let [start, pointer, zero, one] = std::array::from_fn(|at| &names[at]);
        let readable = match &object {
            _ if is_exact => sure,
            Some(size) => {
                let (has_failed, end) = (
                    self.compare(pointer, "eq", zero, "index"),
                    self.integer(&(base.clone() + size))?,
                );
                [
                    pointer.clone(),
                    self.op(format_args!(
                        "arith.select {has_failed}, {zero}, {end} : index"
                    )),
                ]
            }
            // The source's pointer is inside the object too.
            None => [
                self.binary("minsi", &sure[0], pointer, "index"),
                sure[1].clone(),
            ],
        };
        let steps = self.integers(&strides)?;
        // They are checked to be positive, but not yet.
        let divisors = Vec::from_iter(
            steps
                .iter()
                .map(|own| self.binary("maxsi", own, one, "index")),
        );
        if let (Some(size), [step]) = (object, &divisors[..]) {
            let elements = self.nest.quotient(&(base + size - origin), bytes);
            let elements = self.integer(&elements)?;
            let size = self.binary("ceildivsi", &elements, step, "index");
            sizes[0] = self.binary("maxsi", &size, zero, "index");
        }

        let end_of = |w: &mut Self, sizes: &[String]| {
            let wide = |w: &mut Self, own: &str| {
                w.op(format_args!("arith.index_cast {own} : index to i128"))
            };
            let (mut end, bytes) = (
                wide(w, one),
                w.op(format_args!("arith.constant {bytes} : i128")),
            );
            for (size, step) in sizes.iter().zip(&steps) {
                let last = w.binary("subi", size, one, "index");
                let (last, step) = (wide(w, &last), wide(w, step));
                let term = w.binary("muli", &last, &step, "i128");
                end = w.binary("addi", &end, &term, "i128");
            }
            // No box that is longer fits, and one that is not cannot overflow.
            let most = w.op("arith.constant 0x1000000000000 : i128");
            let end = w.binary("minsi", &end, &most, "i128");
            let length = w.binary("muli", &end, &bytes, "i128");
            let length = w.op(format_args!("arith.index_cast {length} : i128 to index"));
            w.binary("addi", start, &length, "index")
        };
        // With whole rows it is dense, and so is used where it lies on the device.
        let mut dense = sizes.clone();
        for (dimension, fixed) in self.static_sizes(number).into_iter().enumerate().skip(1) {
            let row = self.binary(
                "divsi",
                &steps[dimension - 1],
                &divisors[dimension],
                "index",
            );
            dense[dimension] = fixed.map_or_else(
                || Ok(self.binary("maxsi", &row, &sizes[dimension], "index")),
                |_| Ok(row.clone()),
            )?;
        }
        // A subscript that is not affine stands for all of its dimension.
        if self.has_affine_subscripts(number) {
            sizes = dense;
        } else {
            let end = end_of(self, &dense);
            let fits = self.compare(&end, "sle", &readable[1], "index");
            sizes.iter_mut().zip(dense).for_each(|(size, row)| {
                *size = self.op(format_args!("arith.select {fits}, {row}, {size} : index"))
            });
        }
        let end = end_of(self, &sizes);
        Ok(View {
            origin: start.clone(),
            sizes,
            strides: steps,
            end,
            readable,
            is_partial: is_partial && !is_exact,
        })
    }

    fn memref(&mut self, number: usize, view: &View) -> String {
        const DESCRIPTOR: &str = "!llvm.struct<(ptr, ptr, i64)>";
        let (pointer, mut descriptor) = (
            self.pointer(&view.origin),
            self.op(format_args!("llvm.mlir.zero : {DESCRIPTOR}")),
        );
        for field in 0..2 {
            descriptor = self.op(format_args!(
                "llvm.insertvalue {pointer}, {descriptor}[{field}] : {DESCRIPTOR}"
            ));
        }
        let cell = format!(
            "memref<{}>",
            name_of(self.nest.arrays[number].ty).unwrap_or_default()
        );
        let first = self.op(format_args!(
            "builtin.unrealized_conversion_cast {descriptor} : {DESCRIPTOR} to {cell}"
        ));
        let list = |constants: Vec<Option<i64>>, names: &[String]| {
            Vec::from_iter(
                constants
                    .iter()
                    .zip(names)
                    .map(|(own, name)| own.map_or(name.clone(), |own| own.to_string())),
            )
            .join(", ")
        };
        let sizes = list(self.static_sizes(number), &view.sizes);
        let strides = list(
            self.nest.arrays[number]
                .strides
                .iter()
                .map(|own| own.as_constant())
                .collect(),
            &view.strides,
        );
        let ty = self.memref_type(number);
        self.op(format_args!("memref.reinterpret_cast {first} to offset: [0], sizes: [{sizes}], strides: [{strides}] : {cell} to {ty}"))
    }

    /// The source's loops are about to run. Unless all that they touch is known, it may be any memory.
    fn announce_the_source(&mut self, views: &[View]) -> Result<()> {
        let is_known = self
            .nest
            .arrays
            .iter()
            .all(|own| !matches!(own.extent, Extent::Sampled));
        let [any, zero] = [self.integer(&(-1).into())?, self.integer(&0.into())?];
        for (
            number,
            View {
                readable: [first, end],
                ..
            },
        ) in views.iter().enumerate()
        {
            let length = self.binary("subi", end, first, "index");
            let length = self.binary("maxsi", &length, &zero, "index");
            let bytes = if is_known {
                self.op(format_args!("arith.select %holds, {length}, {any} : index"))
            } else {
                any.clone()
            };
            let pointer = self.pointer(first);
            self.announce(&pointer, &bytes, self.nest.arrays[number].is_written);
        }
        Ok(())
    }
}

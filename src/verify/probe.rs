//! A bounds-checked copy of the reference, which tells what sizes its accesses need.
//!
//! Upstream's `generate-runtime-verification` aborts at the first bad access and says neither which
//! argument was too small nor by how much. These checks report both, to hooks in the launcher.

use polyacc_call::abi::Scalar;
use polyacc_dialects::affine::{Expr, Map};
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use polyacc_launcher::{Call, Check, LOOP_HOOK, MISS_HOOK, Reply};

use crate::Position;
use crate::child::Callable;
use crate::error::Result;
use crate::files::Scratch;
use crate::signature::{DYNAMIC, scalar};
use crate::unit::Unit;

pub(super) struct Probe<'s> {
    callable: Callable<'s>,
    /// Where each check's operation came from.
    sites: Vec<Position>,
    /// Whether the values of floats can decide what is accessed.
    pub floats_steer: bool,
}

impl<'s> Probe<'s> {
    pub fn build(mut unit: Unit, entry: &str, scratch: &'s Scratch) -> Result<Self> {
        unit.run("convert-linalg-to-loops,lower-affine")?;
        let steering = [
            "arith.cmpf",
            "arith.fptosi",
            "arith.fptoui",
            "arith.bitcast",
        ];
        let floats_steer = unit
            .op()
            .walk()
            .iter()
            .any(|op| steering.contains(&op.name()));
        let mut sites = Vec::new();
        for op in unit.functions().flat_map(|function| function.op.walk()) {
            let site = Site {
                builder: Builder::before(unit.context(), op),
                module: unit.op().body(),
                number: sites.len(),
            };
            if site.guard(op).is_some() {
                sites.push(unit.position(op));
            }
        }
        unit.append(&(hook_caller(MISS_HOOK, 7) + &hook_caller(LOOP_HOOK, 1)))?;
        unit.lower_as_stock()?;
        Ok(Self {
            callable: Callable::build(unit, entry, scratch, "probe")?,
            sites,
            floats_steer,
        })
    }

    /// The reply to `call`, or how the function crashed.
    pub fn call(&self, call: &Call) -> Result<Result<Reply, String>> {
        super::call_on_host(&self.callable, call)
    }

    pub fn position(&self, site: usize) -> &Position {
        &self.sites[site]
    }
}

/// The function pointer `hook`, and `HOOK_call`, which passes `count` indices to it.
fn hook_caller(hook: &str, count: usize) -> String {
    let list =
        |item: fn(usize) -> String, separator| Vec::from_iter((0..count).map(item)).join(separator);
    format!(
        "llvm.mlir.global external @{hook}() : !llvm.ptr {{
           %null = llvm.mlir.zero : !llvm.ptr
           llvm.return %null : !llvm.ptr
         }}
         func.func private @{hook}_call({parameters}) {{
           {casts}
           %address = llvm.mlir.addressof @{hook} : !llvm.ptr
           %hook = llvm.load %address : !llvm.ptr -> !llvm.ptr
           llvm.call %hook({words}) : !llvm.ptr, ({types}) -> ()
           return
         }}\n",
        parameters = list(|n| format!("%index{n}: index"), ", "),
        casts = list(
            |n| format!("%word{n} = arith.index_cast %index{n} : index to i64"),
            "\n"
        ),
        words = list(|n| format!("%word{n}"), ", "),
        types = list(|_| "i64".into(), ", "),
    )
}

/// The place before one operation.
#[derive(Clone, Copy)]
struct Site<'c> {
    builder: Builder<'c>,
    /// The module's body.
    module: Block<'c>,
    number: usize,
}

impl<'c> Site<'c> {
    /// Inserts what `op` needs, if it needs anything.
    fn guard(self, op: Op<'c>) -> Option<()> {
        let b = self.builder;
        match op.name() {
            "memref.load" | "memref.generic_atomic_rmw" => self.element(op, 0),
            "memref.store" | "memref.atomic_rmw" => self.element(op, 1),
            "vector.load" => self.vector(op.result(0).ty(), &op.operands()),
            "vector.store" => self.vector(op.operand(0).ty(), &op.operands()[1..]),
            "vector.transfer_read" => self.transfer(op, op.result(0).ty(), 0),
            "vector.transfer_write" => self.transfer(op, op.operand(0).ty(), 1),
            "memref.subview" => {
                let [offsets, sizes, strides] = self.view_operands(op)?;
                for dimension in 0..sizes.len() {
                    self.view(
                        op.operand(0),
                        dimension,
                        offsets[dimension],
                        sizes[dimension],
                        strides[dimension],
                    );
                }
                Some(())
            }
            "memref.reinterpret_cast" => self.reinterpretation(op),
            "memref.cast" => self.cast(op.operand(0), op.result(0).ty()),
            "memref.copy" => self.copy(op.operand(0), op.operand(1)),
            "scf.for" => self.count(&[op.operand(0)], &[op.operand(1)], &[op.operand(2)]),
            "scf.parallel" => {
                let bounds = op.operand_segments();
                self.count(&bounds[0], &bounds[1], &bounds[2])
            }
            "arith.divsi" | "arith.divui" | "arith.remsi" | "arith.remui" | "arith.ceildivsi"
            | "arith.ceildivui" | "arith.floordivsi" => {
                let divisor = op.operand(1);
                scalar(divisor.ty())?;
                self.forbid(b.cmpi(Compare::Eq, divisor, b.const_int(divisor.ty(), 0)))
            }
            "arith.shli" | "arith.shrsi" | "arith.shrui" => {
                let distance = op.operand(1);
                let most = i64::from(scalar(distance.ty())?.bits()) - 1;
                self.forbid(b.cmpi(Compare::Ugt, distance, b.const_int(distance.ty(), most)))
            }
            "arith.fptosi" | "arith.fptoui" => self.conversion(op),
            _ => None,
        }
    }

    /// Checks the subscripts that follow the memref at `position`, and zeroes those that miss.
    fn element(self, op: Op<'c>, position: usize) -> Option<()> {
        let b = self.builder;
        let mut operands = op.operands();
        let memref = operands[position];
        for (dimension, subscript) in operands[position + 1..].iter_mut().enumerate() {
            let misses = b.cmpi(Compare::Uge, *subscript, b.memref_dim(memref, dimension));
            b.if_then(misses, |builder| {
                let site = Self { builder, ..self };
                let size = builder.addi(*subscript, builder.const_index(1));
                site.report(
                    site.is_news(memref, dimension, *subscript),
                    Check::Element,
                    memref,
                    dimension,
                    size,
                );
            });
            *subscript = b.select(misses, b.const_index(0), *subscript);
        }
        op.set_operands(&operands);
        Some(())
    }

    /// Whether a miss goes further than the last that was reported here, which it then replaces.
    /// With arrays far too small nearly every access misses, and a call for each would take minutes.
    fn is_news(self, memref: Value<'c>, dimension: usize, subscript: Value<'c>) -> Value<'c> {
        let b = self.builder;
        let name = format!("{MISS_HOOK}_{}_{dimension}", self.number);
        let r#type = b.parse_type("memref<2xindex>");
        let global = Builder::at_start(b.context(), self.module, b.location()).op("memref.global");
        let global = global
            .string("sym_name", &name)
            .string("sym_visibility", "private");
        let zeros = b.parse_attr("dense<0> : tensor<2xindex>");
        global
            .attr("type", b.type_attr(r#type))
            .attr("initial_value", zeros)
            .build();

        let last = b
            .op("memref.get_global")
            .attr("name", b.symbol_attr(&name, &[]))
            .value(r#type);
        let (base, [first, second]) = (
            base_of(b, memref),
            [0, 1].map(|index| [b.const_index(index)]),
        );
        let is_elsewhere = b.cmpi(Compare::Ne, base, b.memref_load(last, &first));
        let is_further = b.cmpi(Compare::Ugt, subscript, b.memref_load(last, &second));
        let is_news = b.binary("arith.ori", is_elsewhere, is_further);
        b.if_then(is_news, |b| {
            b.memref_store(base, last, &first);
            b.memref_store(subscript, last, &second);
        });
        is_news
    }

    /// `access` is a memref and its subscripts. The vector covers the last dimensions.
    fn vector(self, vector: Type<'c>, access: &[Value<'c>]) -> Option<()> {
        let b = self.builder;
        let (&memref, subscripts) = access.split_first()?;
        scalar(MemRefType::try_from(memref.ty()).ok()?.element())?;
        let mut widths = shape(vector)?;
        for (dimension, &subscript) in subscripts.iter().enumerate().rev() {
            let width = b.const_index(widths.pop().flatten().unwrap_or(1));
            self.view(memref, dimension, subscript, width, b.const_index(1));
        }
        Some(())
    }

    /// A transfer masks the dimensions that its vector runs along, unless they are `in_bounds`.
    fn transfer(self, op: Op<'c>, vector: Type<'c>, position: usize) -> Option<()> {
        let b = self.builder;
        let operands = op.operand_segments();
        let memref = operands[position][0];
        scalar(MemRefType::try_from(memref.ty()).ok()?.element())?;
        let along = Map::read(op.attr("permutation_map")?)?.results;
        let (widths, in_bounds) = (shape(vector)?, op.array_attr("in_bounds")?);
        for (dimension, &subscript) in operands[position + 1].iter().enumerate() {
            let width = match along
                .iter()
                .position(|axis| *axis == Expr::Input(dimension))
            {
                None => 1,
                Some(axis) if in_bounds[axis].to_string() == "true" => widths[axis].unwrap_or(1),
                Some(_) => continue,
            };
            self.view(
                memref,
                dimension,
                subscript,
                b.const_index(width),
                b.const_index(1),
            );
        }
        Some(())
    }

    /// Checks both ends of a range of `size` subscripts, unless it is empty.
    fn view(
        self,
        memref: Value<'c>,
        dimension: usize,
        first: Value<'c>,
        size: Value<'c>,
        stride: Value<'c>,
    ) {
        let b = self.builder;
        let (zero, one) = (b.const_index(0), b.const_index(1));
        let last = b.addi(first, b.muli(b.subi(size, one), stride));
        // Unsigned, a negative subscript is the larger.
        let worst = b.binary("arith.maxui", first, last);
        let outside = b.cmpi(Compare::Uge, worst, b.memref_dim(memref, dimension));
        let misses = b.binary("arith.andi", outside, b.cmpi(Compare::Ne, size, zero));
        self.report(misses, Check::View, memref, dimension, b.addi(worst, one));
    }

    fn reinterpretation(self, op: Op<'c>) -> Option<()> {
        let b = self.builder;
        let element = scalar(MemRefType::try_from(op.operand(0).ty()).ok()?.element())?;
        let [offset, sizes, strides] = self.view_operands(op)?;
        let one = b.const_index(1);
        let length = (sizes.iter().zip(strides))
            .fold(b.addi(offset[0], one), |length, (&size, stride)| {
                b.addi(length, b.muli(b.subi(size, one), stride))
            });
        let bytes = b.muli(length, b.const_index(element.size() as i64));
        self.report(b.const_bool(true), Check::Buffer, op.operand(0), 0, bytes);
        Some(())
    }

    /// The offsets, sizes and strides of a view, whether they are attributes or operands.
    fn view_operands(self, op: Op<'c>) -> Option<[Vec<Value<'c>>; 3]> {
        let mut dynamic = op.operands().into_iter().skip(1);
        let mut list = |name| -> Option<Vec<_>> {
            let value = |known| match known {
                DYNAMIC => dynamic.next(),
                _ => Some(self.builder.const_index(known)),
            };
            op.integers(name)?.into_iter().map(value).collect()
        };
        Some([
            list("static_offsets")?,
            list("static_sizes")?,
            list("static_strides")?,
        ])
    }

    fn cast(self, source: Value<'c>, target: Type<'c>) -> Option<()> {
        for (dimension, size) in shape(target)?.into_iter().enumerate() {
            if let Some(size) = size {
                self.extent(source, dimension, self.builder.const_index(size));
            }
        }
        Some(())
    }

    /// Makes two shapes equal: by growing the smaller if it is an argument, else by shrinking the larger.
    fn copy(self, source: Value<'c>, target: Value<'c>) -> Option<()> {
        let b = self.builder;
        shape(target.ty())?;
        for dimension in 0..shape(source.ty())?.len() {
            let [from, to] = [source, target].map(|memref| b.memref_dim(memref, dimension));
            for bound in ["arith.maxsi", "arith.minsi"] {
                let size = b.binary(bound, from, to);
                self.extent(source, dimension, size);
                self.extent(target, dimension, size);
            }
            self.forbid(b.cmpi(Compare::Ne, from, to));
        }
        Some(())
    }

    /// Asks that a dynamic dimension have exactly `size`.
    fn extent(self, memref: Value<'c>, dimension: usize, size: Value<'c>) {
        let b = self.builder;
        if shape(memref.ty()).is_some_and(|sizes| sizes[dimension].is_none()) {
            let differs = b.cmpi(Compare::Ne, b.memref_dim(memref, dimension), size);
            self.report(differs, Check::Extent, memref, dimension, size);
        }
    }

    /// A float outside the integer's range converts to poison, which a CPU and a GPU fill differently.
    fn conversion(self, op: Op<'c>) -> Option<()> {
        let b = self.builder;
        let value = op.operand(0);
        let Scalar::Integer { bits } = scalar(op.result(0).ty())? else {
            return None;
        };
        let count = 2_f64.powi(bits as i32);
        let (least, end) = if op.is("arith.fptosi") {
            (-count / 2.0, count / 2.0)
        } else {
            (0.0, count)
        };
        let whole = b.op("math.trunc").operands(&[value]).value(value.ty());
        for (predicate, bound) in [(FloatCompare::Olt, least), (FloatCompare::Oge, end)] {
            self.forbid(b.cmpf(predicate, whole, b.const_float(value.ty(), bound)));
        }
        Some(())
    }

    /// Reports about how many iterations a loop has.
    fn count(self, lower: &[Value<'c>], upper: &[Value<'c>], steps: &[Value<'c>]) -> Option<()> {
        let b = self.builder;
        let index = |value| b.int_cast(value, b.index_type());
        let at_least = |value, least| b.binary("arith.maxsi", value, b.const_index(least));
        let mut trips = b.const_index(1);
        for ((&lower, &upper), &step) in lower.iter().zip(upper).zip(steps) {
            let span = at_least(b.subi(index(upper), index(lower)), 0);
            trips = b.muli(
                trips,
                b.binary("arith.divui", span, at_least(index(step), 1)),
            );
        }
        b.call(&format!("{LOOP_HOOK}_call"), &[trips], &[]);
        Some(())
    }

    fn forbid(self, condition: Value<'c>) -> Option<()> {
        self.builder.if_then(condition, |b| {
            self.call_hook(b, Check::Operand, [b.const_index(0); 5])
        });
        Some(())
    }

    /// If `condition` holds, reports that a dimension of `memref` needed `size`.
    fn report(
        self,
        condition: Value<'c>,
        check: Check,
        memref: Value<'c>,
        dimension: usize,
        size: Value<'c>,
    ) {
        self.builder.if_then(condition, |b| {
            let rank = shape(memref.ty()).map_or(0, |sizes| sizes.len());
            let extent = if dimension < rank {
                b.memref_dim(memref, dimension)
            } else {
                size
            };
            let [rank, dimension] = [rank, dimension].map(|number| b.const_index(number as i64));
            self.call_hook(
                b,
                check,
                [base_of(b, memref), rank, dimension, extent, size],
            );
        });
    }

    fn call_hook(self, b: Builder<'c>, check: Check, details: [Value<'c>; 5]) {
        let identity = [
            b.const_index(self.number as i64),
            b.const_index(check as i64),
        ];
        b.call(
            &format!("{MISS_HOOK}_call"),
            &[&identity[..], &details].concat(),
            &[],
        );
    }
}

fn base_of<'c>(b: Builder<'c>, memref: Value<'c>) -> Value<'c> {
    b.op("memref.extract_aligned_pointer_as_index")
        .operands(&[memref])
        .value(b.index_type())
}

//! The globals that the runtime reads: strings, and the descriptor of the file's device code.
//!
//! `runtime/include/polyacc_runtime.h` gives their layout.

use crate::DeviceImage;
use polyacc_dialects::prelude::*;
use std::collections::{HashMap, HashSet};

/// The `POLYACC_ABI_VERSION` that this pass emits code for.
const ABI_VERSION: i64 = 1;
/// The runtime's `POLYACC_ARCH_SPECIFIC`.
const ARCH_SPECIFIC: i64 = 1 << 32;

pub(super) struct Image {
    pub code: DeviceImage,
    /// Whether newer cards may lack the shared memory or the instructions for it.
    pub is_specific: bool,
}

/// The driver reads a cubin's ELF headers in place.
const CUBIN_ALIGNMENT: i64 = 16;

/// A field of a record. All have 64 bits.
pub(super) enum Field {
    Integer(i64),
    Address(String),
}

/// Adds private globals to a module.
pub(super) struct Globals<'c> {
    b: Builder<'c>,
    taken: HashSet<String>,
    strings: HashMap<String, String>,
    lists: HashMap<Vec<i64>, String>,
}

impl<'c> Globals<'c> {
    pub fn new(context: &'c Context, module: Op<'c>) -> Self {
        let ops = module.body().ops();
        Self {
            b: Builder::at_end(context, module.body(), module.location()),
            taken: ops
                .iter()
                .filter_map(|op| op.string("sym_name"))
                .map(String::from)
                .collect(),
            strings: HashMap::new(),
            lists: HashMap::new(),
        }
    }

    /// The symbol of a C string.
    pub fn string(&mut self, text: &str) -> String {
        if !self.strings.contains_key(text) {
            let name = format!("polyacc.string.{}", self.strings.len());
            let symbol = self.bytes(name, &[text.as_bytes(), &[0]].concat(), 1);
            self.strings.insert(text.to_owned(), symbol);
        }
        self.strings[text].clone()
    }

    /// The symbol of an array of `int64_t`.
    pub fn integers(&mut self, values: &[i64]) -> String {
        if !self.lists.contains_key(values) {
            let bytes = Vec::from_iter(values.iter().flat_map(|value| value.to_ne_bytes()));
            let symbol = self.bytes(format!("polyacc.integers.{}", self.taken.len()), &bytes, 8);
            self.lists.insert(values.to_vec(), symbol);
        }
        self.lists[values].clone()
    }

    /// The symbol of a `polyacc_program`.
    pub fn program(&mut self, images: &[Image], kernels: &[&str]) -> String {
        let mut image_fields = Vec::new();
        for Image { code, is_specific } in images {
            let DeviceImage {
                arch, cubin, ptx, ..
            } = code;
            image_fields.extend([
                Field::Integer(
                    i64::from(arch.number()) | if *is_specific { ARCH_SPECIFIC } else { 0 },
                ),
                Field::Address(self.bytes(format!("polyacc.cubin.{arch}"), cubin, CUBIN_ALIGNMENT)),
                Field::Address(self.bytes(
                    format!("polyacc.ptx.{arch}"),
                    &[ptx.as_bytes(), &[0]].concat(),
                    1,
                )),
            ]);
        }
        let names = Vec::from_iter(kernels.iter().map(|name| Field::Address(self.string(name))));
        let fields = [
            Field::Integer(ABI_VERSION),
            Field::Integer(0),
            Field::Integer(images.len() as i64),
            Field::Address(self.record("polyacc.images", &image_fields, true)),
            Field::Integer(kernels.len() as i64),
            Field::Address(self.record("polyacc.kernel_names", &names, true)),
        ];
        self.record("polyacc.program", &fields, false)
    }

    fn bytes(&mut self, name: String, bytes: &[u8], alignment: i64) -> String {
        let ty = self
            .b
            .parse_type(&format!("!llvm.array<{} x i8>", bytes.len()));
        let (symbol, global) = self.global(name, ty, true);
        global.set_attr("value", self.b.string_attr(bytes));
        global.set_attr("alignment", self.b.i64_attr(alignment));
        symbol
    }

    /// The symbol of a structure, which is `name` unless that is taken.
    pub fn record(&mut self, name: &str, fields: &[Field], constant: bool) -> String {
        let types = fields.iter().map(|field| match field {
            Field::Integer(_) => "i64",
            Field::Address(_) => "ptr",
        });
        let ty = self.b.parse_type(&format!(
            "!llvm.struct<({})>",
            Vec::from_iter(types).join(", ")
        ));
        let (symbol, global) = self.global(name.to_owned(), ty, constant);
        let b = self.b.in_block(global.append_block(0, &[]));
        let mut record = b.op("llvm.mlir.zero").value(ty);
        for (position, field) in (0..).zip(fields) {
            let value = match field {
                Field::Integer(value) => b
                    .op("llvm.mlir.constant")
                    .attr("value", b.i64_attr(*value))
                    .value(b.int_type(64)),
                Field::Address(symbol) => address_of(b, symbol),
            };
            let insert = b
                .op("llvm.insertvalue")
                .attr("position", b.i64_array_attr(&[position]));
            record = insert.operands(&[record, value]).value(ty);
        }
        b.op("llvm.return").operands(&[record]).build();
        symbol
    }

    fn global(&mut self, mut symbol: String, ty: Type<'c>, constant: bool) -> (String, Op<'c>) {
        while !self.taken.insert(symbol.clone()) {
            symbol.push('_');
        }
        let b = self.b;
        let global = (b.op("llvm.mlir.global").string("sym_name", &symbol))
            .attr("global_type", b.type_attr(ty))
            .attr("linkage", b.parse_attr("#llvm.linkage<private>"))
            .flag("constant", constant)
            .regions(1)
            .build();
        (symbol, global)
    }
}

pub(super) fn address_of<'c>(b: Builder<'c>, symbol: &str) -> Value<'c> {
    let address = b
        .op("llvm.mlir.addressof")
        .attr("global_name", b.symbol_attr(symbol, &[]));
    address.value(b.pointer_type(0))
}

//! The list of constant globals that `polyacc_constants` takes.

use super::data::{Field, Globals, address_of};
use crate::mirrors;
use crate::operations::element_bits;
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use std::collections::BTreeMap;

pub(super) struct Table {
    symbol: String,
    /// The size of each global.
    bytes: BTreeMap<String, i64>,
}

impl Table {
    /// It is empty for now, since a global has an address only in the LLVM dialect.
    pub fn declare(module: Op, globals: &mut Globals) -> Option<Self> {
        (module.find_all("polyacc.open").iter()).find(|open| open.has_attr("constants"))?;
        let entry = |(op, _): (Op, bool)| {
            let ty = MemRefType::try_from(op.result(0).ty()).ok()?;
            let element = i64::from(element_bits(ty.element())?.div_ceil(8).next_power_of_two());
            let bytes = (shape(ty.into())?.into_iter())
                .try_fold(element, |all, size| all.checked_mul(size?))?;
            Some((op.symbol("name")?.concat(), bytes))
        };
        Some(Self {
            bytes: mirrors::constants(module)
                .into_iter()
                .filter_map(entry)
                .collect(),
            symbol: globals.record("polyacc.constants", &[], true),
        })
    }

    /// Its length and its address.
    pub fn arguments<'c>(&self, b: Builder<'c>) -> [Value<'c>; 2] {
        [
            b.const_i64(self.bytes.len() as i64),
            address_of(b, &self.symbol),
        ]
    }

    pub fn define<'c>(&self, context: &'c Context, module: Op<'c>) {
        let ops = module.body().ops();
        let named = |name: &str| ops.iter().find(|op| op.string("sym_name") == Some(name));
        let fields = |(name, &bytes): (&String, &i64)| match named(name) {
            Some(_) => [Field::Address(name.clone()), Field::Integer(bytes)],
            None => [Field::Integer(0), Field::Integer(0)],
        };
        let fields = Vec::from_iter(self.bytes.iter().flat_map(fields));
        named(&self.symbol)
            .into_iter()
            .for_each(|empty| empty.erase());
        Globals::new(context, module).record(&self.symbol, &fields, true);
    }
}

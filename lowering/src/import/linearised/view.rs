//! The host code that makes the view of a linearised vector.

use super::Reshape;
use crate::import::params::Evaluator;
use crate::import::polynomial::quotient;
use crate::views::DYNAMIC;
use polyacc_dialects::prelude::*;

/// Sizes and strides stay below this, so that no sum of their products overflows.
pub(super) const LIMIT: i64 = 1 << 30;

impl Reshape {
    /// The view of `vector`, and whether it may be used.
    pub fn build<'c>(
        &self,
        b: Builder<'c>,
        evaluator: &mut Evaluator<'_, 'c>,
        vector: Value<'c>,
    ) -> (Value<'c>, Value<'c>) {
        let (zero, one, limit) = (b.const_index(0), b.const_index(1), b.const_index(LIMIT));
        let memref = MemRefType::try_from(vector.ty()).expect("a ranked memref");
        let space = memref.memory_space().map(|space| format!(", {space}"));
        let (element, space) = (memref.element(), space.unwrap_or_default());
        let memory = b.parse_type(&format!("memref<{element}{space}>"));
        let index = b.index_type();
        let parts = b.op("memref.extract_strided_metadata").operands(&[vector]);
        let parts = parts.results(&[memory, index, index, index]).build();
        let [base, start, length, unit] = [0, 1, 2, 3].map(|position| parts.result(position));

        let offset = evaluator.polynomial(b, &self.offset, &[]);
        let mut checks = vec![
            b.cmpi(Compare::Sle, length, b.const_index(self.max_length)),
            b.cmpi(Compare::Ule, offset, length),
        ];
        let (mut strides, mut sizes) = (Vec::new(), Vec::new());
        let mut room = b.subi(b.subi(length, offset), one);
        for (position, axis) in self.axes.iter().enumerate() {
            let product = evaluator.product(b, &axis.stride);
            let stride = b.muli(product, b.const_index(axis.scale));
            checks.push(b.cmpi(Compare::Ult, b.subi(stride, one), limit));
            strides.push(b.maxsi(stride, one));
            if position == 0 {
                continue;
            }
            let ends = axis.ends.iter().filter_map(|candidates| {
                let ends = candidates.iter().map(|end| evaluator.affine(b, end, &[]));
                ends.reduce(|least, end| b.minsi(least, end))
            });
            let mut last = b.minsi(ends.fold(zero, |all, end| b.maxsi(all, end)), limit);
            if axis.is_guarded && quotient(&self.axes[position - 1].stride, &axis.stride).is_some()
            {
                let row = b.divsi(strides[position - 1], strides[position]);
                last = b.minsi(last, b.subi(b.maxsi(row, one), one));
            }
            room = b.subi(room, b.muli(last, strides[position]));
            sizes.push(b.addi(last, one));
        }
        let rows = b.addi(b.floordivsi(room, strides[0]), one);
        sizes.insert(0, b.maxsi(rows, zero));

        let rank = self.axes.len();
        let ty = format!(
            "memref<{}{element}, strided<[{}], offset: ?>{space}>",
            "?x".repeat(rank),
            vec!["?"; rank].join(", ")
        );
        let strides = Vec::from_iter(strides.into_iter().map(|stride| b.muli(stride, unit)));
        let start = b.addi(start, b.muli(offset, unit));
        let view = (b.op("memref.reinterpret_cast"))
            .segments(&[&[base], &[start], &sizes, &strides])
            .attr("static_offsets", b.i64_array_attr(&[DYNAMIC]))
            .attr("static_sizes", b.i64_array_attr(&vec![DYNAMIC; rank]))
            .attr("static_strides", b.i64_array_attr(&vec![DYNAMIC; rank]))
            .value(b.parse_type(&ty));
        let is_usable = checks.into_iter().reduce(|all, check| b.andi(all, check));
        (view, is_usable.expect("there are checks"))
    }
}

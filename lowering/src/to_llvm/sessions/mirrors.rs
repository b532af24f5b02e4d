//! Points a session's operations at the [mirror](crate::mirrors) of a buffer.

use super::{HostArray, Lowering};
use crate::mirrors::MARK;
use crate::to_llvm::entries::MIRROR;
use crate::views::{self, DYNAMIC};
use polyacc_dialects::prelude::*;

impl<'c> Lowering<'c> {
    /// If `place` is marked, it and the copies after it get a view of whatever the runtime chooses:
    /// the mirror, or the buffer itself.
    pub(super) fn use_mirror(&mut self, place: Op<'c>) -> Result<(), Failed> {
        let Some(kind) = place.integer(MARK) else {
            return Ok(());
        };
        let (b, host) = (Builder::before(self.context, place), place.operand(1));
        let (word, index) = (b.int_type(64), b.index_type());
        let whole = HostArray::of(b, place, views::owner(host))?;
        let [_, bytes] = whole.bytes(b);
        let arguments = [
            place.operand(0),
            whole.address,
            bytes,
            b.const_i32(kind as i32),
        ];
        let chosen = self.call_named(b, MIRROR, &arguments, &[word]).result(0);
        let start = b.op("llvm.ptrtoint").operands(&[whole.address]).value(word);
        let distance = b.binary("arith.subi", chosen, start);
        let distance = b.binary("arith.divsi", distance, whole.element_bytes);

        let ty = MemRefType::try_from(host.ty()).map_err(|error| place.error(error))?;
        let rank = place.operands().len() - 3;
        let metadata = (b.op("memref.extract_strided_metadata").operands(&[host]))
            .results(&[MemRefType::new(ty.element(), &[], None, ty.memory_space()).into()])
            .results(&vec![index; 1 + 2 * rank]);
        let mut operands = metadata.build().results();
        operands[1] = b.addi(operands[1], b.int_cast(distance, index));
        let (sizes, strides) = ("?x".repeat(rank), vec!["?"; rank].join(", "));
        let element = ty.element();
        let moved = format!("memref<{sizes}{element}, strided<[{strides}], offset: ?>>");
        let unknown = |count| b.i64_array_attr(&vec![DYNAMIC; count]);
        let segments = [1, 1, rank as i32, rank as i32];
        let moved = (b.op("memref.reinterpret_cast").operands(&operands))
            .attr("operandSegmentSizes", b.i32_array_attr(&segments))
            .attr("static_offsets", unknown(1))
            .attr("static_sizes", unknown(rank))
            .attr("static_strides", unknown(rank))
            .value(b.parse_type(&moved));

        let is_of_this_run = |user: Op<'c>| {
            let block = place.block();
            let beside = block.and_then(|block| user.ancestor_in(block));
            beside.is_some_and(|beside| beside == place || place.is_before(beside))
        };
        for user in host.users() {
            if user.dialect() == "polyacc" && is_of_this_run(user) {
                let operands = user.operands().into_iter();
                user.set_operands(&Vec::from_iter(
                    operands.map(|old| if old == host { moved } else { old }),
                ));
            }
        }
        Ok(())
    }
}

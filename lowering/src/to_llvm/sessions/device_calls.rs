//! What host code does otherwise in a call of `NAME_device`, whose arrays it cannot reach.

use super::{HostArray, Lowering, bits, convert, slot, word};
use crate::affine_to_scf;
use crate::device_entry::{ELEMENT, MARK, allocation, is_argument};
use crate::mirrors::{self, Kind};
use crate::operations::as_memory_op;
use crate::to_gpu::fallback;
use crate::to_llvm::data::address_of;
use crate::to_llvm::entries::{self, BIND, FIRST_RESULT_WORD};
use crate::to_llvm::is_equal;
use crate::views;
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;

impl<'c> Lowering<'c> {
    /// The `polyacc_call` or null, if the function around `op` has a `NAME_device`.
    pub(super) fn device_call(&mut self, op: Op<'c>) -> Option<Value<'c>> {
        // Such a call reaches no host version.
        let mut around = op.ancestors().take_while(|&op| !fallback::is_marked(op));
        around.find(|outer| outer.has_attr(MARK))?;
        let b = Builder::before(self.context, op);
        Some(
            self.call_named(b, entries::CALL, &[], &[b.pointer_type(0)])
                .result(0),
        )
    }

    pub(super) fn is_device_call(&mut self, op: Op<'c>) -> Option<Value<'c>> {
        let (b, call) = (Builder::before(self.context, op), self.device_call(op)?);
        Some(b.xori(is_equal(b, call, super::null(b)), b.const_bool(true)))
    }

    /// Closes a session before `op`, and returns whether the device has done the work.
    pub(super) fn close(&mut self, op: Op<'c>, session: Value<'c>) -> Value<'c> {
        let b = Builder::before(self.context, op);
        let done = self
            .call_named(b, "polyacc_close", &[session], &[b.int_type(32)])
            .result(0);
        // LLVM would solve a system of all such comparisons in the function, again for each.
        let done = b.int_cast(done, b.int_type(1));
        if let Some(is_device_call) = self.is_device_call(op) {
            let has_failed = b.xori(done, b.const_bool(true));
            b.if_then(b.andi(is_device_call, has_failed), |b| self.leave(b, op));
        }
        done
    }

    /// Ends a `NAME_device` that has failed at `close`, and frees the buffers that are live there.
    /// Going on would compute with results that never came.
    fn leave(&mut self, b: Builder<'c>, close: Op<'c>) {
        let function = close.ancestors().find(|outer| outer.has_attr(MARK));
        let is_before = |one: Op<'c>, other: Op<'c>| {
            let beside = one.block().and_then(|block| other.ancestor_in(block));
            beside.is_some_and(|beside| one.is_before(beside))
        };
        let returned = Vec::from_iter(function.into_iter().flat_map(returned_allocations));
        let blocks = [close]
            .into_iter()
            .chain(close.ancestors())
            .filter_map(Op::block);
        for allocation in blocks
            .flat_map(Block::ops)
            .filter(|op| op.is("memref.alloc"))
        {
            let mut frees = allocation.result(0).users();
            frees.retain(|user| user.is("memref.dealloc") && user.block() == allocation.block());
            let is_live =
                returned.contains(&allocation) || frees.iter().any(|&free| !is_before(free, close));
            if is_before(allocation, close) && is_live {
                b.op("memref.dealloc")
                    .operands(&allocation.results())
                    .build();
            }
        }
        self.call_named(b, entries::LEAVE, &[], &[]);
    }

    /// Adapts the functions that have a `NAME_device`.
    pub(super) fn adapt_host_code(&mut self, module: Op<'c>) -> Result<(), Failed> {
        for function in module
            .body()
            .ops()
            .into_iter()
            .filter(|op| op.has_attr(MARK))
        {
            let ops = function.walk();
            for &op in ops.iter().filter(|op| op.has_attr(ELEMENT)) {
                self.element(op)?;
            }
            let exits = Vec::from_iter(ops.into_iter().filter(|op| op.is("func.return")));
            exits
                .iter()
                .try_for_each(|&exit| self.results(exit, exits.len() == 1))?;
        }
        Ok(())
    }

    /// An `scf.if` before `op` on whether this is a call of `NAME_device`. Returns it, a session that is
    /// open in its first branch, and the end of that.
    fn open_if_on_device(&mut self, op: Op<'c>, types: &[Type<'c>]) -> (Op<'c>, Value<'c>, Op<'c>) {
        let b = Builder::before(self.context, op);
        let is_device_call = self.is_device_call(op).expect("its function has the mark");
        let (branch, [then, otherwise]) = b.open_if(is_device_call, types);
        let end = then.op("scf.yield").build();
        otherwise.scf_yield(&[]);
        let b = Builder::before(self.context, end);
        let function = op.ancestors().find(|outer| outer.has_attr(MARK));
        let name = function
            .and_then(crate::symbols::source_name)
            .unwrap_or_default();
        let name = format!("{name} at {}", crate::scop::place(op.location()));
        let arguments = [
            address_of(b, &self.program),
            address_of(b, &self.globals.string(&name)),
            self.device_call(end).expect("its function has the mark"),
            b.const_i32(0),
        ];
        let session = self.call_named(b, "polyacc_open", &arguments, &[b.pointer_type(0)]);
        (branch, session.result(0), end)
    }

    /// Lets the runtime do a load or a store.
    fn element(&mut self, op: Op<'c>) -> Result<(), Failed> {
        let access = as_memory_op(op)
            .ok_or_else(|| op.error(format_args!("this cannot have a `{ELEMENT}`")))?;
        let types = Vec::from_iter(op.results().into_iter().map(Value::ty));
        let (branch, session, end) = self.open_if_on_device(op, &types);
        let b = Builder::before(self.context, end);
        let (array, i64) = (HostArray::of(b, op, access.element.memref)?, b.int_type(64));
        let mut address = convert(b, "llvm.ptrtoint", array.address, i64);
        for (subscript, &stride) in access.element.subscripts.iter().zip(&array.strides) {
            let index = b.int_cast(
                affine_to_scf::expr(b, subscript, &access.element.operands),
                i64,
            );
            address = b.addi(address, b.muli(b.muli(index, stride), array.element_bytes));
        }
        if let Some(value) = access.stored {
            let arguments = [session, address, array.element_bytes, word(b, op, value)?];
            self.call_named(b, "polyacc_store", &arguments, &[]);
        } else {
            let address = convert(b, "llvm.inttoptr", address, b.pointer_type(0));
            let arguments = [session, address, array.element_bytes];
            let fetched = self
                .call_named(b, "polyacc_fetch", &arguments, &[i64])
                .result(0);
            end.set_operands(&[from_word(b, op, fetched, types[0])?]);
        }
        self.close(end, session);
        let other_end = branch
            .entry(1)
            .and_then(Block::terminator)
            .expect("it has just been made");
        (op.results().into_iter().zip(branch.results()))
            .for_each(|(old, new)| old.replace_uses_with(new));
        op.remove_attr(ELEMENT);
        op.move_before(other_end);
        other_end.set_operands(&op.results());
        Ok(())
    }

    /// Gives the caller the arrays that `exit` returns, and frees the host's buffers for them.
    fn results(&mut self, exit: Op<'c>, is_only_exit: bool) -> Result<(), Failed> {
        let arrays = Vec::from_iter(
            exit.operands()
                .into_iter()
                .filter(|own| own.ty().is_mem_ref()),
        );
        if arrays.is_empty() {
            return Ok(());
        }
        let (_, session, end) = self.open_if_on_device(exit, &[]);
        let b = Builder::before(self.context, end);
        let (mut position, mut freed) = (FIRST_RESULT_WORD, Vec::new());
        for result in arrays {
            if let Some(op) = allocation(result).filter(|op| !freed.contains(op)) {
                if is_only_exit
                    && is_all_of(result, op)
                    && mirrors::kind(result) == Some(Kind::Local)
                {
                    self.bind(op, result, position)?;
                }
                freed.push(op);
            }
            let (buffer, extents) = self.buffer(end, result, &mut position);
            let array = HostArray::of(b, exit, result)?;
            let owner = match is_argument(result) {
                true => [super::null(b), b.const_i64(0)],
                false => HostArray::of(b, exit, views::owner(result))?.bytes(b),
            };
            let origin = vec![b.const_i64(0); extents.len()];
            let [rank, axes] = self.axes(end, [&origin, &array.sizes, &extents, &array.strides])?;
            let arguments = [
                session,
                array.address,
                buffer,
                array.element_bytes,
                rank,
                axes,
                owner[0],
                owner[1],
            ];
            self.call_named(b, "polyacc_return", &arguments, &[]);
        }
        self.close(end, session);
        for op in freed {
            b.op("memref.dealloc").operands(&op.results()).build();
        }
        Ok(())
    }

    /// The address and the sizes of the caller's buffer for `result`, from the call's word at `position` on.
    fn buffer(
        &mut self,
        op: Op<'c>,
        result: Value<'c>,
        position: &mut usize,
    ) -> (Value<'c>, Vec<Value<'c>>) {
        let b = Builder::before(self.context, op);
        let call = self.device_call(op).expect("its function has the mark");
        let mut next = || {
            *position += 1;
            convert(b, "llvm.load", slot(b, call, *position - 1), b.int_type(64))
        };
        let (address, sizes) = (next(), shape(result.ty()).unwrap_or_default().into_iter());
        (
            address,
            sizes
                .map(|size| size.map_or_else(&mut next, |size| b.const_i64(size)))
                .collect(),
        )
    }

    /// Has kernels write `result` straight to the caller's buffer, if that has its size.
    fn bind(
        &mut self,
        allocation: Op<'c>,
        result: Value<'c>,
        mut position: usize,
    ) -> Result<(), Failed> {
        let next = allocation.next().expect("an allocation ends no block");
        let is_device_call = self
            .is_device_call(next)
            .expect("its function has the mark");
        let (_, [then, otherwise]) =
            Builder::before(self.context, next).open_if(is_device_call, &[]);
        let end = then.op("scf.yield").build();
        otherwise.scf_yield(&[]);
        let b = Builder::before(self.context, end);
        let (buffer, sizes) = self.buffer(end, result, &mut position);
        let whole = HostArray::of(b, allocation, allocation.result(0))?;
        let [host, bytes] = whole.bytes(b);
        let given = sizes
            .iter()
            .fold(whole.element_bytes, |bytes, &size| b.muli(bytes, size));
        let call = self.device_call(end).expect("its function has the mark");
        b.if_then(b.cmpi(Compare::Eq, given, bytes), |b| {
            self.call_named(b, BIND, &[call, host, bytes, buffer], &[]);
        });
        Ok(())
    }
}

fn returned_allocations(function: Op<'_>) -> Vec<Op<'_>> {
    let ends = function.blocks().into_iter().filter_map(Block::terminator);
    let results = ends
        .filter(|end| end.is("func.return"))
        .flat_map(Op::operands);
    results.filter_map(allocation).collect()
}

/// Whether `result` has all the elements of an allocation, in their order.
fn is_all_of<'c>(result: Value<'c>, allocation: Op<'c>) -> bool {
    let keeps_order = |op: Op| {
        matches!(
            op.name(),
            "memref.cast" | "memref.collapse_shape" | "memref.expand_shape"
        )
    };
    views::root(result) == allocation.result(0) && views::chain(result).all(keeps_order)
}

/// The inverse of [`word`].
fn from_word<'c>(
    b: Builder<'c>,
    op: Op,
    value: Value<'c>,
    ty: Type<'c>,
) -> Result<Value<'c>, Failed> {
    let narrow = b.int_cast(value, b.int_type(bits(op, ty)?));
    Ok(match ty {
        _ if ty == narrow.ty() || ty.is_index() => b.int_cast(narrow, ty),
        _ if ty.is_integer() => convert(b, "builtin.unrealized_conversion_cast", narrow, ty),
        _ => convert(b, "arith.bitcast", narrow, ty),
    })
}

//! Copying operations.

use super::Builder;
use crate::ir::{Op, Value};
use mlir_sys::{
    mlirIRRewriterCreate, mlirIRRewriterDestroy, mlirOperationClone,
    mlirRewriterBaseCloneWithoutRegions,
};
use std::collections::HashMap;

/// What stands for each value in a copy.
#[derive(Clone, Debug, Default)]
pub struct ValueMap<'c>(HashMap<Value<'c>, Value<'c>>);

impl<'c> ValueMap<'c> {
    /// Lets `to` stand for `from`.
    pub fn insert(&mut self, from: Value<'c>, to: Value<'c>) {
        self.0.insert(from, to);
    }

    /// Lets each of `to` stand for its counterpart in `from`.
    pub fn insert_all(&mut self, from: &[Value<'c>], to: &[Value<'c>]) {
        self.0.extend(from.iter().copied().zip(to.iter().copied()));
    }

    /// What stands for `value`, if anything does.
    pub fn get(&self, value: Value<'c>) -> Option<Value<'c>> {
        self.0.get(&value).copied()
    }

    /// What stands for `value`, or else itself.
    pub fn lookup(&self, value: Value<'c>) -> Value<'c> {
        self.get(value).unwrap_or(value)
    }

    /// [`lookup`](Self::lookup) of each value.
    pub fn lookup_all(&self, values: &[Value<'c>]) -> Vec<Value<'c>> {
        values.iter().map(|&value| self.lookup(value)).collect()
    }
}

impl<'c> Builder<'c> {
    /// Copies `op` here, with its location. Operands go through `map`, which gains the results.
    /// Its regions must be structured: one block at most.
    pub fn clone_op(self, op: Op<'c>, map: &mut ValueMap<'c>) -> Op<'c> {
        self.copy(op, map, &mut |_, _, _| false)
    }

    /// Like [`clone_op`](Self::clone_op), but offers `op` and each nested operation to `intercept`
    /// first, with a builder where the copy would go. If that returns true, it has built a
    /// replacement and mapped the results.
    pub fn clone_with(
        self,
        op: Op<'c>,
        map: &mut ValueMap<'c>,
        intercept: &mut dyn FnMut(Self, Op<'c>, &mut ValueMap<'c>) -> bool,
    ) {
        if !intercept(self.at(op.location()), op, map) {
            self.copy(op, map, intercept);
        }
    }

    /// Copies `op` here as it is, whatever its regions are like.
    pub fn duplicate(self, op: Op<'c>) -> Op<'c> {
        // SAFETY: the copy is detached, and so ours.
        let copy = unsafe { Op::from_raw(mlirOperationClone(op.raw)) };
        self.insert(copy);
        copy
    }

    /// Copies `op` here, with these operands and with empty regions.
    pub fn clone_shell(self, op: Op<'c>, operands: &[Value<'c>]) -> Op<'c> {
        // SAFETY: a rewriter with no insertion point returns a detached copy, which is ours.
        let copy = unsafe {
            let rewriter = mlirIRRewriterCreate(self.context.to_raw());
            let copy = mlirRewriterBaseCloneWithoutRegions(rewriter, op.raw);
            mlirIRRewriterDestroy(rewriter);
            Op::from_raw(copy)
        };
        copy.set_operands(operands);
        self.insert(copy);
        copy
    }

    fn copy(
        self,
        op: Op<'c>,
        map: &mut ValueMap<'c>,
        intercept: &mut dyn FnMut(Self, Op<'c>, &mut ValueMap<'c>) -> bool,
    ) -> Op<'c> {
        let copy = self.clone_shell(op, &map.lookup_all(&op.operands()));
        for (region, blocks) in op.regions().into_iter().enumerate() {
            assert!(blocks.len() <= 1, "copying a region with branches");
            for block in blocks {
                let arguments = block.arguments();
                let types: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
                let target = copy.append_block(region, &types);
                map.insert_all(&arguments, &target.arguments());
                for nested in block.ops() {
                    self.in_block(target).clone_with(nested, map, intercept);
                }
            }
        }
        map.insert_all(&op.results(), &copy.results());
        copy
    }
}

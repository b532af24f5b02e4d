//! The code of an exclusive scan over a block, along the last axis of its layout.

use super::forall::Generator;
use super::reduce::combine;
use super::{Operation, leaf};
use crate::code::{Address, Code, Cond, Expr, Var, guarded};
use crate::gpu::target::WARP;
use crate::reduction::Operator;

impl Generator<'_, '_> {
    /// The distance between lanes that are neighbours in the scan. Those between have scans of their own.
    fn stride(&self) -> i64 {
        let layout = &self.forall.layout;
        layout.threads() / layout.axes.last().map_or(1, |axis| axis.threads)
    }

    /// Where the total of a warp is, for this thread's scan.
    fn warp_total(&self, buffer: usize, warp: Expr) -> Address {
        Address::Shared(
            buffer,
            warp * self.stride() + Expr::from(Var::Thread).modulo(self.stride()),
        )
    }

    pub fn scan_lanes(
        &mut self,
        tile: usize,
        operator: Operator,
        buffer: usize,
    ) -> Code<Operation> {
        let (own, thread) = (self.tiles[tile].of_point.clone(), Expr::from(Var::Thread));
        let [total, before, other] = [(); 3].map(|()| self.resources.like(own[0]));
        let mut code = [total, before]
            .map(|each| leaf(Operation::Identity(each, operator)))
            .concat();
        for &value in &own {
            code.extend(
                [Operation::Move(other, value), Operation::Move(value, total)]
                    .map(leaf)
                    .concat(),
            );
            code.extend(combine(operator, total, other));
        }
        // A butterfly, in which the upper half of each pair also notes the lower half's total.
        for bit in self.stride().ilog2()..WARP.ilog2() {
            let is_upper = Cond::Equal(thread.floor_div(1 << bit).modulo(2), 1.into());
            code.extend(leaf(Operation::Exchange {
                into: other,
                from: total,
                mask: 1 << bit,
            }));
            code.extend(guarded(is_upper, combine(operator, before, other)));
            code.extend(combine(operator, total, other));
        }
        code.extend(
            own.iter()
                .flat_map(|&value| combine(operator, value, before)),
        );
        let store = Operation::Store(vec![total], self.warp_total(buffer, thread.floor_div(WARP)));
        let is_first = Cond::AtMost(thread.modulo(WARP), (self.stride() - 1).into());
        [code, guarded(is_first, leaf(store))].concat()
    }

    /// Each lane loads one warp's total, so the block's warps times its columns must not exceed 32.
    pub fn scan_warps(
        &mut self,
        [tile, carry]: [usize; 2],
        operator: Operator,
        buffer: usize,
    ) -> Code<Operation> {
        let (own, thread) = (self.tiles[tile].of_point.clone(), Expr::from(Var::Thread));
        let [total, before, start] = [(); 3].map(|()| self.resources.like(own[0]));
        let (warps, stride) = (self.forall.layout.threads() / WARP, self.stride());
        let (warp, running) = (
            thread.floor_div(stride).modulo(warps),
            self.tiles[carry].of_point[0],
        );
        let is_earlier = Cond::AtMost(warp.clone() + 1, thread.floor_div(WARP));
        let mut code = [
            leaf(Operation::Load(vec![total], self.warp_total(buffer, warp))),
            leaf(Operation::Identity(before, operator)),
            guarded(is_earlier, leaf(Operation::Move(before, total))),
            self.butterfly(before, operator, stride, stride * warps),
            self.butterfly(total, operator, stride, stride * warps),
        ]
        .concat();
        // The carry is the left operand: `x > m ? x : m` keeps a NaN in `m`, and only the carry can be one.
        for value in own {
            code.extend(leaf(Operation::Move(start, running)));
            code.extend(
                [before, value]
                    .map(|each| combine(operator, start, each))
                    .concat(),
            );
            code.extend(leaf(Operation::Move(value, start)));
        }
        self.tiles[carry].is_owner = Cond::AtMost(thread, (stride - 1).into());
        [code, combine(operator, running, total)].concat()
    }
}

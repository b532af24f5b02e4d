//! The check of subscripts and assertions that depend on data. An access out of bounds touches nothing.
//! Either raises a flag, after which the results no longer count.

use super::integers::Scope;
use crate::reduce;
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::offload::Window;
use polyacc_polyhedral::{StmtId, SubscriptBounds};

/// A `while` loop looks at the flag once in this many rounds. It is a power of two.
const ROUNDS_PER_LOOK: i32 = 1024;
/// The runtime's `POLYACC_FAILED_ASSERTION`.
const FAILED_ASSERTION: i32 = 2;

/// Whether the code of these statements raises the flag or looks at it.
pub(crate) fn uses_flag(model: &Model, bounds: &SubscriptBounds, statements: &[StmtId]) -> bool {
    let uses = |&id: &StmtId| {
        let mut accesses = 0..model.scop.statements[id.0].accesses.len();
        accesses.any(|access| bounds.get(id, access).is_some())
            || bounds.has_assertions(id)
            || !model.statements[id.0].find_all("scf.while").is_empty()
    };
    !bounds.is_empty() && statements.iter().any(uses)
}

/// The checks of one kernel or function.
pub(crate) struct Checks<'a, 'c> {
    pub bounds: &'a SubscriptBounds,
    /// Points to an `i32` that all threads share.
    flag: Value<'c>,
    /// Points to the thread's count of the rounds of its `while` loops.
    rounds: Value<'c>,
}

impl<'a, 'c> Checks<'a, 'c> {
    /// `entry` is at the start of the function.
    pub fn new(entry: Builder<'c>, bounds: &'a SubscriptBounds, flag: Value<'c>) -> Self {
        let rounds = new_word(entry);
        let zero = entry.const_i32(0);
        entry.op("llvm.store").operands(&[zero, rounds]).build();
        Self {
            bounds,
            flag,
            rounds,
        }
    }

    /// Builds `access`, which gives values of `types`, for `subscripts` that are within `window`.
    pub fn guard(
        &self,
        scope: &mut Scope<'c>,
        (subscripts, window): (&[Value<'c>], &Window),
        types: &[Type<'c>],
        access: impl FnOnce(&mut Scope<'c>) -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        // In 64 bits, or a subscript could wrap into its bounds.
        let builder = scope.builder;
        let wide = |value| builder.int_cast(value, builder.int_type(64));
        let mut is_inside = builder.const_bool(true);
        for ((&subscript, origin), size) in subscripts.iter().zip(&window.origin).zip(&window.sizes)
        {
            let offset = builder.subi(wide(subscript), wide(scope.value(origin)));
            let is_below = builder.cmpi(Compare::Ult, offset, wide(scope.value(size)));
            is_inside = builder.andi(is_inside, is_below);
        }
        let miss = |builder: Builder<'c>| {
            reduce::store_atomically(builder, builder.const_i32(1), self.flag);
            // Not 0, which the statement might divide by.
            let one = |&ty: &Type<'c>| match ty.is_float() {
                true => builder.const_float(ty, 1.0),
                false => builder.const_int(ty, 1),
            };
            types.iter().map(one).collect()
        };
        let hit = |inside| access(&mut scope.nested(inside));
        builder.if_else(is_inside, types, hit, miss)
    }

    pub fn assert(&self, builder: Builder<'c>, condition: Value<'c>) {
        builder.if_then(
            builder.xori(condition, builder.const_bool(true)),
            |inside| {
                reduce::store_atomically(inside, inside.const_i32(FAILED_ASSERTION), self.flag);
            },
        );
    }

    /// Whether a `while` loop is to go on. Once the flag is up, its data may never let it end.
    pub fn goes_on(&self, builder: Builder<'c>, condition: Value<'c>) -> Value<'c> {
        let (word, zero) = (builder.int_type(32), builder.const_i32(0));
        let before = builder.op("llvm.load").operands(&[self.rounds]).value(word);
        let rounds = builder.addi(before, builder.const_i32(1));
        (builder.op("llvm.store").operands(&[rounds, self.rounds])).build();
        let phase = builder.andi(rounds, builder.const_i32(ROUNDS_PER_LOOK - 1));
        let look = |builder: Builder<'c>| {
            let flag = reduce::load_atomically(builder, self.flag, word);
            vec![builder.andi(condition, builder.cmpi(Compare::Eq, flag, zero))]
        };
        let is_due = builder.cmpi(Compare::Eq, phase, zero);
        builder.if_else(is_due, &[condition.ty()], look, |_| vec![condition])[0]
    }
}

/// A stack slot for an `i32`.
pub(crate) fn new_word(entry: Builder<'_>) -> Value<'_> {
    let slot = entry.op("llvm.alloca").operands(&[entry.const_i64(1)]);
    slot.attr("elem_type", entry.type_attr(entry.int_type(32)))
        .value(entry.pointer_type(0))
}

//! The check of subscripts and assertions that depend on data. An access out of bounds touches nothing.
//! Either raises a flag, after which the results no longer count.

use super::integers::Scope;
use crate::reduce;
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::offload::Window;

use polyacc_polyhedral::{Operator, Order, StmtId, SubscriptBounds};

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

/// The attribute of a `polyacc.flag` that has the texts of [`assertions`].
pub(crate) const TEXTS: &str = "assertions";

/// Those of the statements, each at its value of the flag less [`FAILED_ASSERTION`]. The greatest value
/// stays, so the last comes first: it may have failed only because an earlier one did.
pub(crate) fn assertions<'c>(model: &Model<'c>) -> Vec<Op<'c>> {
    let all = (model.statements.iter()).flat_map(|statement| statement.find_all("cf.assert"));
    all.rev().collect()
}

/// Fails as the assertion did that has left `flag`, if one has.
pub(crate) fn repeat_failed_assertion<'c>(
    builder: Builder<'c>,
    model: &Model<'c>,
    flag: Value<'c>,
) {
    for (value, assertion) in (FAILED_ASSERTION..).zip(assertions(model)) {
        let holds = builder.cmpi(Compare::Ne, flag, builder.const_i32(value));
        builder.clone_shell(assertion, &[holds]);
    }
}

/// The checks of one kernel or function.
pub(crate) struct Checks<'a, 'c> {
    pub bounds: &'a SubscriptBounds,
    /// Points to an `i32` that all threads share.
    flag: Value<'c>,
    /// Points to the thread's count of the rounds of its `while` loops.
    rounds: Value<'c>,
    assertions: Vec<Op<'c>>,
}

impl<'a, 'c> Checks<'a, 'c> {
    /// `entry` is at the start of the function.
    pub fn new(
        entry: Builder<'c>,
        model: &Model<'c>,
        bounds: &'a SubscriptBounds,
        flag: Value<'c>,
    ) -> Self {
        let rounds = new_word(entry);
        let zero = entry.const_i32(0);
        entry.op("llvm.store").operands(&[zero, rounds]).build();
        Self {
            bounds,
            flag,
            rounds,
            assertions: assertions(model),
        }
    }

    fn raise(&self, builder: Builder<'c>, value: i32) {
        let (value, greatest) = (builder.const_i32(value), Operator::Max(Order::Unsigned));
        match self.bounds.has_any_assertion() {
            true => _ = reduce::combine_atomically(builder, greatest, self.flag, value),
            false => reduce::store_atomically(builder, value, self.flag),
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
            self.raise(builder, 1);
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

    /// `condition` is the copy of that of `assertion`.
    pub fn assert(&self, builder: Builder<'c>, assertion: Op<'c>, condition: Value<'c>) {
        let mut values = (FAILED_ASSERTION..).zip(&self.assertions);
        let own = values.find(|&(_, &other)| other == assertion);
        let (value, _) = own.expect("it is in a statement");
        let has_failed = builder.xori(condition, builder.const_bool(true));
        builder.if_then(has_failed, |inside| self.raise(inside, value));
    }

    /// The operands of an integer division, with 1 for a divisor that would trap. An assertion that is
    /// to keep such a one out does not stop the code.
    pub fn harmless_operands(
        builder: Builder<'c>,
        [dividend, divisor]: [Value<'c>; 2],
        is_signed: bool,
    ) -> [Value<'c>; 2] {
        let constant = |value| builder.const_int(divisor.ty(), value);
        let mut traps = builder.cmpi(Compare::Eq, divisor, constant(0));
        if is_signed {
            // Only the least integer is negative and its own negation.
            let negation = builder.subi(constant(0), dividend);
            let is_least =
                builder.cmpi(Compare::Slt, builder.andi(dividend, negation), constant(0));
            let negates = builder.cmpi(Compare::Eq, divisor, constant(-1));
            traps = builder.ori(traps, builder.andi(is_least, negates));
        }
        [dividend, builder.select(traps, constant(1), divisor)]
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

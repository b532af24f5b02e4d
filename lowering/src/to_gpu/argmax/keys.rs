//! The search in one reduction, for terms of up to 32 bits: the greatest of keys that have the term's rank in their
//! high half, and its position in the low one. No key is zero.

use std::cmp::Ordering;

use super::{Result, Search, Total, Writer, is_nan};
use crate::operations::scalar_bits;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::{Operator, Order};

/// Positions are counted from one, and may be complemented.
pub(super) const POSITIONS: i64 = u32::MAX as i64 - 1;

impl<'c> Writer<'_, 'c> {
    pub(super) fn by_keys(&mut self) -> Result<()> {
        let (search, wide) = (self.search, self.builder.int_type(64));
        let best = self.total("best", wide, Operator::Max(Order::Unsigned))?;
        self.reduce(&best, |_, inside, term, counter| {
            let key = search.key(inside, term, counter);
            let is_ignored = search.term.ty().is_float() && search.nan_wins.is_none();
            let is_number = || inside.xori(is_nan(inside, term), inside.const_bool(true));
            Ok((
                if is_ignored {
                    is_number()
                } else {
                    inside.const_bool(true)
                },
                key,
            ))
        })?;
        // A NaN that leaves the position alone only ends the search, so what came before it counts too.
        let mut before = None;
        if search.nan_wins == Some(false) {
            let own = self.total("before", wide, best.operator)?;
            self.reduce(&own, |own, inside, term, counter| {
                let (end, is_nan) = search.position(inside, own.read(inside, &best)?);
                let counts = inside.andi(is_nan, inside.cmpi(Compare::Slt, counter, end));
                Ok((counts, search.key(inside, term, counter)))
            })?;
            before = Some(own);
        }
        let inside = self.statement("decide", true)?;
        before.iter().chain([&best]).try_for_each(|total: &Total| {
            let key = self.read(inside, total)?;
            let is_found = inside.cmpi(Compare::Ne, key, inside.const_i64(0));
            self.replay(
                inside,
                is_found,
                search.position(inside, key).0,
                search.term(inside, key),
            )
        })
    }
}

impl<'c> Search<'c> {
    pub(super) fn has_keys(self) -> bool {
        scalar_bits(self.term.ty()).is_some_and(|bits| bits <= 32)
    }

    /// The first NaN has the greatest of all.
    fn key(self, builder: Builder<'c>, term: Value<'c>, counter: Value<'c>) -> Value<'c> {
        let (word, ones) = (builder.int_type(32), builder.const_i32(-1));
        let bits = match term.ty().is_float() {
            // The sum makes the two zeros one.
            true => {
                let single = builder.parse_type("f32");
                let sum = builder.addf(
                    cast(builder, "arith.extf", term, single),
                    builder.const_float(single, 0.0),
                );
                let bits = cast(builder, "arith.bitcast", sum, word);
                builder.xori(bits, flips(builder, bits))
            }
            false if self.is_unsigned => cast(builder, "arith.extui", term, word),
            false => builder.xori(builder.int_cast(term, word), builder.const_i32(i32::MIN)),
        };
        let number = builder.addi(builder.int_cast(counter, word), builder.const_i32(1));
        let mut halves = [
            self.ranked(builder, bits),
            if self.keeps_last {
                number
            } else {
                builder.xori(number, ones)
            },
        ];
        if term.ty().is_float() {
            let is_nan = is_nan(builder, term);
            halves = [
                builder.select(is_nan, ones, halves[0]),
                builder.select(is_nan, builder.xori(number, ones), halves[1]),
            ];
        }
        let [high, low] = halves.map(|half| cast(builder, "arith.extui", half, counter.ty()));
        builder.ori(builder.shli(high, builder.const_i64(32)), low)
    }

    /// The position in a key, and whether it is a NaN's.
    fn position(self, builder: Builder<'c>, key: Value<'c>) -> (Value<'c>, Value<'c>) {
        let (low, ones) = (
            builder.int_cast(key, builder.int_type(32)),
            builder.const_i32(-1),
        );
        let is_nan = match self.term.ty().is_float() {
            true => builder.cmpi(Compare::Eq, high(builder, key), ones),
            false => builder.const_bool(false),
        };
        let complement = builder.xori(low, ones);
        let number = if self.keeps_last {
            builder.select(is_nan, complement, low)
        } else {
            complement
        };
        (
            builder.subi(
                cast(builder, "arith.extui", number, key.ty()),
                builder.const_i64(1),
            ),
            is_nan,
        )
    }

    /// The term in a key. The greatest rank turns back into a NaN.
    fn term(self, builder: Builder<'c>, key: Value<'c>) -> Value<'c> {
        let (bits, ty) = (self.ranked(builder, high(builder, key)), self.term.ty());
        match ty.is_float() {
            true => {
                let bits = builder.xori(
                    bits,
                    flips(builder, builder.xori(bits, builder.const_i32(-1))),
                );
                cast(
                    builder,
                    "arith.truncf",
                    cast(builder, "arith.bitcast", bits, builder.parse_type("f32")),
                    ty,
                )
            }
            false if self.is_unsigned => builder.int_cast(bits, ty),
            false => builder.int_cast(builder.xori(bits, builder.const_i32(i32::MIN)), ty),
        }
    }

    /// Reverses the order of unsigned `bits` for a minimum.
    fn ranked(self, builder: Builder<'c>, bits: Value<'c>) -> Value<'c> {
        builder.xori(
            bits,
            builder.const_i32(-i32::from(self.better == Ordering::Less)),
        )
    }
}

/// The bits of a float to invert so that it compares as an unsigned integer: its sign, and all if that is set.
fn flips<'c>(builder: Builder<'c>, bits: Value<'c>) -> Value<'c> {
    builder.ori(
        builder.shrsi(bits, builder.const_i32(31)),
        builder.const_i32(i32::MIN),
    )
}

fn high<'c>(builder: Builder<'c>, key: Value<'c>) -> Value<'c> {
    builder.int_cast(
        builder.shrui(key, builder.const_i64(32)),
        builder.int_type(32),
    )
}

fn cast<'c>(builder: Builder<'c>, name: &str, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
    match value.ty() == ty {
        true => value,
        false => builder.op(name).operands(&[value]).value(ty),
    }
}

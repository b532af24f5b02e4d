//! Common operations of `arith`, `scf`, `memref` and `func`.

use super::Builder;
use crate::ir::{Op, Value};
use melior::ir::attribute::FloatAttribute;
use melior::ir::r#type::{IntegerType, MemRefType};
use melior::ir::{Attribute, AttributeLike, ShapedTypeLike, Type, TypeLike};

/// A predicate of `arith.cmpi`, numbered as there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "MLIR's own names")]
pub enum Compare {
    Eq,
    Ne,
    Slt,
    Sle,
    Sgt,
    Sge,
    Ult,
    Ule,
    Ugt,
    Uge,
}

impl Compare {
    /// Each predicate, at the position of its number.
    pub const ALL: [Self; 10] = {
        use Compare::*;
        [Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge]
    };

    /// The predicate of `op`, if that is an `arith.cmpi`.
    pub fn of(op: Op) -> Option<Self> {
        let number = op.integer("predicate").filter(|_| op.is("arith.cmpi"))?;
        Self::ALL.get(usize::try_from(number).ok()?).copied()
    }
}

/// An ordered inequality of `arith.cmpf`, numbered as there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "MLIR's own names")]
pub enum FloatCompare {
    Oeq = 1,
    Ogt,
    Oge,
    Olt,
    Ole,
}

macro_rules! binary {
    ($($name:ident)*) => {$(
        #[doc = concat!("`arith.", stringify!($name), "`")]
        pub fn $name(self, left: Value<'c>, right: Value<'c>) -> Value<'c> {
            self.binary(concat!("arith.", stringify!($name)), left, right)
        }
    )*};
}

impl<'c> Builder<'c> {
    /// `arith.constant` of a typed attribute.
    pub fn constant(self, value: Attribute<'c>) -> Value<'c> {
        let constant = self.op("arith.constant").attr("value", value);
        constant.value(value.r#type())
    }

    /// A constant of an integer or index type.
    pub fn const_int(self, ty: Type<'c>, value: i64) -> Value<'c> {
        self.constant(self.int_attr(ty, value))
    }

    /// An `index` constant.
    pub fn const_index(self, value: i64) -> Value<'c> {
        self.const_int(self.index_type(), value)
    }

    /// An `i64` constant.
    pub fn const_i64(self, value: i64) -> Value<'c> {
        self.constant(self.i64_attr(value))
    }

    /// An `i32` constant.
    pub fn const_i32(self, value: i32) -> Value<'c> {
        self.constant(self.i32_attr(value))
    }

    /// An `i1` constant.
    pub fn const_bool(self, value: bool) -> Value<'c> {
        self.const_int(self.int_type(1), value.into())
    }

    /// A constant of a float type.
    pub fn const_float(self, ty: Type<'c>, value: f64) -> Value<'c> {
        self.constant(FloatAttribute::new(self.context, ty, value).into())
    }

    /// An operation whose operands and result have one type.
    pub fn binary(self, name: &str, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        self.op(name).operands(&[left, right]).value(left.ty())
    }

    binary!(addi subi muli divsi divui remsi remui floordivsi ceildivsi minsi maxsi);
    binary!(andi ori xori shli shrsi shrui addf subf mulf divf);

    /// `arith.cmpi` of scalars.
    pub fn cmpi(self, predicate: Compare, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        self.op("arith.cmpi")
            .operands(&[left, right])
            .attr("predicate", self.i64_attr(predicate as i64))
            .value(self.int_type(1))
    }

    /// `arith.cmpf` of scalars.
    pub fn cmpf(self, predicate: FloatCompare, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        self.op("arith.cmpf")
            .operands(&[left, right])
            .attr("predicate", self.i64_attr(predicate as i64))
            .value(self.int_type(1))
    }

    /// `arith.select`
    pub fn select(self, condition: Value<'c>, then: Value<'c>, other: Value<'c>) -> Value<'c> {
        let select = self.op("arith.select").operands(&[condition, then, other]);
        select.value(then.ty())
    }

    /// Converts between integer and index types, keeping the sign; nothing if they are the same.
    pub fn int_cast(self, value: Value<'c>, to: Type<'c>) -> Value<'c> {
        let width = |ty| IntegerType::try_from(ty).map_or(0, |ty| ty.width());
        let name = match value.ty() {
            from if from == to => return value,
            from if from.is_index() || to.is_index() => "arith.index_cast",
            from if width(from) < width(to) => "arith.extsi",
            _ => "arith.trunci",
        };
        self.op(name).operands(&[value]).value(to)
    }

    /// `scf.yield`
    pub fn scf_yield(self, values: &[Value<'c>]) {
        self.op("scf.yield").operands(values).build();
    }

    /// An `scf.if` with no results and no else. Returns what `then` does.
    pub fn if_then<T>(self, condition: Value<'c>, then: impl FnOnce(Self) -> T) -> T {
        let op = self.op("scf.if").operands(&[condition]).regions(2).build();
        let inside = self.in_block(op.append_block(0, &[]));
        let outcome = then(inside);
        inside.scf_yield(&[]);
        outcome
    }

    /// An `scf.if` whose branches return what they yield.
    pub fn if_else(
        self,
        condition: Value<'c>,
        results: &[Type<'c>],
        then: impl FnOnce(Self) -> Vec<Value<'c>>,
        other: impl FnOnce(Self) -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let (op, [first, second]) = self.open_if(condition, results);
        first.scf_yield(&then(first));
        second.scf_yield(&other(second));
        op.results()
    }

    /// An `scf.if`, and a builder in each branch. The caller ends both with `scf_yield`.
    pub fn open_if(self, condition: Value<'c>, results: &[Type<'c>]) -> (Op<'c>, [Self; 2]) {
        let op = self.op("scf.if").operands(&[condition]).results(results);
        let op = op.regions(2).build();
        (
            op,
            [0, 1].map(|region| self.in_block(op.append_block(region, &[]))),
        )
    }

    /// An `scf.for` from `lower` to below `upper`. Returns what `body` does.
    pub fn for_loop<T>(
        self,
        lower: Value<'c>,
        upper: Value<'c>,
        step: Value<'c>,
        body: impl FnOnce(Self, Value<'c>) -> T,
    ) -> T {
        let (_, inside) = self.open_for(lower, upper, step, &[]);
        let outcome = body(inside, inside.block.argument(0));
        inside.scf_yield(&[]);
        outcome
    }

    /// An `scf.for` that carries values: `body` gets the current ones and returns the next.
    pub fn for_carrying(
        self,
        lower: Value<'c>,
        upper: Value<'c>,
        step: Value<'c>,
        initial: &[Value<'c>],
        body: impl FnOnce(Self, Value<'c>, &[Value<'c>]) -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let (op, inside) = self.open_for(lower, upper, step, initial);
        let arguments = inside.block.arguments();
        inside.scf_yield(&body(inside, arguments[0], &arguments[1..]));
        op.results()
    }

    /// An `scf.for`, and a builder in its body. The caller ends it with `scf_yield`.
    pub fn open_for(
        self,
        lower: Value<'c>,
        upper: Value<'c>,
        step: Value<'c>,
        initial: &[Value<'c>],
    ) -> (Op<'c>, Self) {
        let types: Vec<_> = [lower]
            .iter()
            .chain(initial)
            .map(|value| value.ty())
            .collect();
        let op = self
            .op("scf.for")
            .operands(&[lower, upper, step])
            .operands(initial);
        let op = op.results(&types[1..]).regions(1).build();
        (op, self.in_block(op.append_block(0, &types)))
    }

    /// `memref.load`. Panics unless `memref` is one.
    #[track_caller]
    pub fn memref_load(self, memref: Value<'c>, indices: &[Value<'c>]) -> Value<'c> {
        let ty = MemRefType::try_from(memref.ty()).expect("a ranked memref");
        let load = self.op("memref.load").operands(&[memref]).operands(indices);
        load.value(ty.element())
    }

    /// `memref.store`
    pub fn memref_store(self, value: Value<'c>, memref: Value<'c>, indices: &[Value<'c>]) {
        let store = self.op("memref.store").operands(&[value, memref]);
        store.operands(indices).build();
    }

    /// `memref.dim`
    pub fn memref_dim(self, memref: Value<'c>, dimension: usize) -> Value<'c> {
        let operands = [memref, self.const_index(dimension as i64)];
        self.op("memref.dim")
            .operands(&operands)
            .value(self.index_type())
    }

    /// `func.call`
    pub fn call(self, callee: &str, arguments: &[Value<'c>], results: &[Type<'c>]) -> Op<'c> {
        self.op("func.call")
            .attr("callee", self.symbol_attr(callee, &[]))
            .operands(arguments)
            .results(results)
            .build()
    }
}

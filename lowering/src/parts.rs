//! Values that are not scalars to a kernel, as the scalars that they are made of: a complex number as its
//! two parts, a vector as its lanes, and an 8-bit float or an integer with a sign in its type as its bits.
//!
//! Each operation is rewritten alone, and joins its results again. Its users take them apart, so in the end only
//! those joins are left that something else needs.

mod memory;
mod vectors;

pub(crate) use memory::{VIEW, accessed_by, lower_views};

use crate::operations::{as_memory_op, is_scalar, scalar_bits, width};
use polyacc_dialects::ir::{complex_part, element_type, float_bits, shape, splat_value};
use polyacc_dialects::prelude::*;
use std::collections::{HashMap, HashSet};

/// As many copies of a statement as import makes a loop of again.
const MAX_LANES: i64 = 64;

/// Which values are taken apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// All but vectors.
    Numbers,
    Vectors,
}

impl Kind {
    pub fn of(ty: Type) -> Option<Self> {
        count(ty).map(|_| {
            if ty.is_vector() {
                Self::Vectors
            } else {
                Self::Numbers
            }
        })
    }

    /// Whether `op` takes or gives such a value.
    pub fn occurs_in(self, op: Op) -> bool {
        let mut values = op.operands().into_iter().chain(op.results());
        values.any(|value| Self::of(value.ty()) == Some(self))
    }
}

/// How many parts a value of this type has, if it can be taken apart.
pub(crate) fn count(ty: Type) -> Option<usize> {
    if !ty.is_vector() {
        let of_complex = complex_part(ty).filter(|&part| is_scalar(part)).map(|_| 2);
        return of_complex.or(whole_bits(ty).map(|_| 1));
    }
    let is_plain = is_scalar(element_type(ty)?) && !ty.to_string().contains('[');
    match shape(ty)?[..] {
        [Some(lanes @ 1..=MAX_LANES)] if is_plain => Some(lanes as usize),
        _ => None,
    }
}

/// The bits that a value with parts takes in memory, if those lie side by side with no gap.
pub(crate) fn bits(ty: Type) -> Option<u32> {
    let part = complex_part(ty)
        .or(element_type(ty))
        .map_or(whole_bits(ty), scalar_bits)?;
    let bits = part * count(ty)? as u32;
    (part >= 8 && bits.is_power_of_two()).then_some(bits)
}

fn part_type<'c>(b: Builder<'c>, ty: Type<'c>) -> Type<'c> {
    complex_part(ty)
        .or(element_type(ty))
        .unwrap_or_else(|| b.int_type(whole_bits(ty).unwrap_or(8)))
}

/// The width of a number whose one part is its bits.
fn whole_bits(ty: Type) -> Option<u32> {
    let integer = width(ty).filter(|bits| !is_scalar(ty) && [8, 16, 32, 64].contains(bits));
    integer.or(float_bits(ty).filter(|&bits| bits == 8))
}

/// The operation between such a number and its bits.
fn bit_cast(ty: Type) -> &'static str {
    if ty.is_integer() {
        "builtin.unrealized_conversion_cast"
    } else {
        "arith.bitcast"
    }
}

/// Takes apart the values of one `kind` inside `root`, as far as it knows their operations.
pub(crate) fn split<'c>(context: &'c Context, root: Op<'c>, kind: Kind) {
    let mut splitter = Splitter {
        context,
        root,
        kind,
        rebuilt: HashSet::new(),
        buffers: HashMap::new(),
    };
    for op in root
        .walk()
        .into_iter()
        .skip(1)
        .filter(|&op| kind.occurs_in(op))
    {
        splitter.rewrite(op);
    }
    for op in root.walk().into_iter().skip(1).rev() {
        if kind.occurs_in(op)
            && op.regions().is_empty()
            && !op.results().is_empty()
            && op.is_pure()
            && !op.is_used()
        {
            op.erase();
        }
    }
    splitter.drop_old_buffers();
}

struct Splitter<'c> {
    context: &'c Context,
    root: Op<'c>,
    kind: Kind,
    /// The branches and loops that now pass parts on.
    rebuilt: HashSet<Op<'c>>,
    /// What has taken the place of each local buffer.
    buffers: HashMap<Value<'c>, Vec<Value<'c>>>,
}

impl<'c> Splitter<'c> {
    fn has_parts(&self, value: Value) -> bool {
        Kind::of(value.ty()) == Some(self.kind)
    }

    fn takes_bits(&self, op: Op<'c>) -> bool {
        let ([from], [to]) = (&op.operands()[..], &op.results()[..]) else {
            return false;
        };
        let bits = whole_bits(from.ty());
        bits.is_some()
            && op.is(bit_cast(from.ty()))
            && is_scalar(to.ty())
            && width(to.ty()) == bits
            && !to.ty().is_index()
    }

    fn rewrite(&mut self, op: Op<'c>) -> Option<()> {
        let b = Builder::before(self.context, op);
        let parts = match op.name() {
            "scf.if" | "affine.if" | "scf.index_switch" | "scf.while" => return self.rebuild(op),
            "scf.yield" | "affine.yield" | "scf.condition" => {
                self.rebuilt.get(&op.parent()?)?;
                op.set_operands(&self.all_parts(op, &op.operands()));
                return Some(());
            }
            "complex.re" | "complex.im" => {
                vec![self.known_parts(op, op.operand(0))?[usize::from(op.is("complex.im"))]]
            }
            _ if self.takes_bits(op) => self.known_parts(op, op.operand(0))?,
            "arith.select" => self.elementwise(op)?,
            _ => match as_memory_op(op) {
                Some(access) => self.access(op, access)?,
                None if self.kind == Kind::Vectors => self.vector_operation(op)?,
                None => return None,
            },
        };
        op.replace_with(&self.all_joined(b, &op.results(), &parts));
        Some(())
    }

    /// The same operation on each part. A scalar operand serves all.
    fn elementwise(&self, op: Op<'c>) -> Option<Vec<Value<'c>>> {
        let ([result], b) = (
            <[Value; 1]>::try_from(op.results()).ok()?,
            Builder::before(self.context, op),
        );
        let (count, operands) = (count(result.ty())?, op.operands());
        operands
            .iter()
            .all(|&own| self.has_parts(own) || is_scalar(own.ty()))
            .then_some(())?;
        let operands = Vec::from_iter(operands.into_iter().map(|own| self.all_parts(op, &[own])));
        let lane = |position: usize| {
            let operands = Vec::from_iter(operands.iter().map(|own| own[position % own.len()]));
            let attributes = op.attrs().into_iter();
            let copy = attributes.fold(b.op(op.name()), |copy, (name, value)| {
                copy.attr(name, value)
            });
            copy.operands(&operands).value(part_type(b, result.ty()))
        };
        Some((0..count).map(lane).collect())
    }

    /// Gives `op` a result and its blocks an argument for each part.
    fn rebuild(&mut self, op: Op<'c>) -> Option<()> {
        let b = Builder::before(self.context, op);
        let types = |values: &[Value<'c>]| {
            Vec::from_iter(values.iter().flat_map(|&value| match count(value.ty()) {
                Some(count) if self.has_parts(value) => vec![part_type(b, value.ty()); count],
                _ => vec![value.ty()],
            }))
        };
        let operands = self.all_parts(op, &op.operands());
        let copy = op
            .attrs()
            .into_iter()
            .fold(b.op(op.name()), |copy, (name, value)| {
                copy.attr(name, value)
            });
        let copy = copy
            .operands(&operands)
            .results(&types(&op.results()))
            .regions(op.regions().len())
            .build();
        for (region, block) in
            (0..op.regions().len()).filter_map(|region| Some((region, op.entry(region)?)))
        {
            let inside = b.in_block(copy.append_block(region, &types(&block.arguments())));
            let joined = self.all_joined(inside, &block.arguments(), &inside.block().arguments());
            block
                .arguments()
                .into_iter()
                .zip(joined)
                .for_each(|(old, new)| old.replace_uses_with(new));
            block
                .ops()
                .into_iter()
                .for_each(|inner| inside.insert(inner));
        }
        op.replace_with(&self.all_joined(b, &op.results(), &copy.results()));
        self.rebuilt.insert(copy);
        Some(())
    }

    /// A value like each of `wholes`, from as many of `parts` as it needs.
    fn all_joined(
        &self,
        b: Builder<'c>,
        wholes: &[Value<'c>],
        mut parts: &[Value<'c>],
    ) -> Vec<Value<'c>> {
        Vec::from_iter(wholes.iter().map(|&whole| {
            let (ty, own);
            ty = whole.ty();
            (own, parts) = parts.split_at(count(ty).filter(|_| self.has_parts(whole)).unwrap_or(1));
            let name = match ty {
                _ if !self.has_parts(whole) => return own[0],
                _ if ty.is_vector() => "vector.from_elements",
                _ if complex_part(ty).is_some() => "complex.create",
                _ => bit_cast(ty),
            };
            b.op(name).operands(own).value(ty)
        }))
    }

    /// The parts of each of `values` that has any, and the others themselves, for `user`.
    fn all_parts(&self, user: Op<'c>, values: &[Value<'c>]) -> Vec<Value<'c>> {
        Vec::from_iter(values.iter().flat_map(|&value| {
            match self.has_parts(value) {
                true => self
                    .known_parts(user, value)
                    .unwrap_or_else(|| extract(self.above(user, value), value)),
                false => vec![value],
            }
        }))
    }

    /// Those that its definition names. Any that are needed in a loop come from before that.
    fn known_parts(&self, user: Op<'c>, value: Value<'c>) -> Option<Vec<Value<'c>>> {
        let (b, count) = (self.above(user, value), count(value.ty())?);
        let from_above = || (b.block() != user.block()?).then(|| extract(b, value));
        let Some(op) = value.defining_op() else {
            return from_above();
        };
        let is_part = |own: &Value| own.ty() == part_type(b, value.ty());
        match op.name() {
            "complex.create" | "vector.from_elements" => Some(op.operands()),
            "arith.bitcast" | "builtin.unrealized_conversion_cast" | "vector.broadcast"
                if matches!(&op.operands()[..], [only] if is_part(only))
                    && op.results().len() == 1 =>
            {
                Some(op.operands().repeat(count))
            }
            "complex.constant" => Some(
                op.array_attr("value")?
                    .into_iter()
                    .map(|own| b.constant(own))
                    .collect(),
            ),
            _ => match op
                .attr("value")
                .and_then(splat_value)
                .filter(|_| op.is("arith.constant"))
            {
                Some(lane) => Some(vec![b.constant(lane); count]),
                None => from_above(),
            },
        }
    }

    /// Before the outermost operation around `user` that `value` comes from outside of.
    fn above(&self, user: Op<'c>, value: Value<'c>) -> Builder<'c> {
        let is_outside = |&op: &Op<'c>| {
            self.root.contains(op) && !op.is("func.func") && !value.is_defined_in(op)
        };
        Builder::before(
            self.context,
            user.ancestors()
                .take_while(is_outside)
                .last()
                .unwrap_or(user),
        )
    }
}

fn extract<'c>(b: Builder<'c>, value: Value<'c>) -> Vec<Value<'c>> {
    let (ty, part) = (value.ty(), part_type(b, value.ty()));
    let take = |name| b.op(name).operands(&[value]);
    if ty.is_vector() {
        let lanes = 0..count(ty).unwrap_or_default() as i64;
        return Vec::from_iter(lanes.map(|lane| {
            take("vector.extract")
                .attr("static_position", b.i64_array_attr(&[lane]))
                .value(part)
        }));
    }
    match complex_part(ty) {
        Some(_) => ["complex.re", "complex.im"]
            .map(|name| take(name).value(part))
            .into(),
        None => vec![take(bit_cast(ty)).value(part)],
    }
}

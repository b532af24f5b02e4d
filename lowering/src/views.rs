//! Views of buffers: what they show, and where their elements are in it.

use polyacc_dialects::affine::{Expr, Map, Operator};
use polyacc_dialects::ir::{dense_integers, shape};
use polyacc_dialects::prelude::*;

/// What stands for an operand in an attribute such as `static_sizes`.
pub(crate) const DYNAMIC: i64 = i64::MIN;

/// An integer that an operation takes as an attribute or as an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number<'c> {
    Constant(i64),
    Value(Value<'c>),
}

impl<'c> From<Value<'c>> for Number<'c> {
    fn from(value: Value<'c>) -> Self {
        (value.as_constant()).map_or(Self::Value(value), Self::Constant)
    }
}

impl<'c> Number<'c> {
    /// As an expression of `operands`, which gain the value if there is one.
    pub fn to_expr(self, operands: &mut Vec<Value<'c>>) -> Expr {
        match self {
            Self::Constant(value) => Expr::Constant(value),
            Self::Value(value) => {
                operands.push(value);
                Expr::Input(operands.len() - 1)
            }
        }
    }

    /// As a value; `ty` is for a constant.
    pub fn to_value(self, b: Builder<'c>, ty: Type<'c>) -> Value<'c> {
        match self {
            Self::Constant(value) => b.const_int(ty, value),
            Self::Value(value) => value,
        }
    }
}

/// The integers of an attribute, with one of `operands` in place of each [`DYNAMIC`].
pub(crate) fn numbers<'c>(
    op: Op<'c>,
    attribute: &str,
    operands: &[Value<'c>],
) -> Option<Vec<Number<'c>>> {
    let mut operands = operands.iter();
    let numbers = op
        .integers(attribute)?
        .into_iter()
        .map(|value| match value {
            DYNAMIC => operands.next().map(|&operand| operand.into()),
            _ => Some(Number::Constant(value)),
        });
    numbers.collect()
}

/// The offsets, sizes and strides of a `memref.subview` or `memref.reinterpret_cast`.
pub(crate) fn window(op: Op<'_>) -> Option<[Vec<Number<'_>>; 3]> {
    let segments = op.operand_segments();
    let part = |name, position: usize| numbers(op, name, segments.get(position)?);
    Some([
        part("static_offsets", 1)?,
        part("static_sizes", 2)?,
        part("static_strides", 3)?,
    ])
}

/// Whether the result of `op` shows the memory of its first operand.
pub(crate) fn is_view(op: Op) -> bool {
    matches!(
        op.name(),
        "memref.assume_alignment"
            | "memref.cast"
            | "memref.collapse_shape"
            | "memref.expand_shape"
            | "memref.reinterpret_cast"
            | "memref.subview"
            | "memref.transpose"
            | "memref.view"
            | crate::parts::VIEW
    )
}

/// The operations that make `memref` from its [`root`], the last first.
pub(crate) fn chain(memref: Value<'_>) -> impl Iterator<Item = Op<'_>> {
    fn view(memref: Value<'_>) -> Option<Op<'_>> {
        memref.defining_op().filter(|&op| is_view(op))
    }
    std::iter::successors(view(memref), |op| view(op.operand(0)))
}

/// The buffer behind all views.
pub(crate) fn root(memref: Value<'_>) -> Value<'_> {
    chain(memref).last().map_or(memref, |op| op.operand(0))
}

/// Whether the first result of `op` is the whole allocation of its operand. Linearised arrays are
/// viewed through that.
pub(crate) fn is_base(op: Op) -> bool {
    op.is("memref.extract_strided_metadata")
}

/// The buffer behind all views and [bases](is_base).
pub(crate) fn owner(memref: Value<'_>) -> Value<'_> {
    let root = root(memref);
    let base = root.defining_op().filter(|&op| is_base(op));
    base.map_or(root, |op| owner(op.operand(0)))
}

/// Each use of `memref` or of a view of it, other than to make a view.
pub(crate) fn final_users(memref: Value<'_>) -> Vec<Op<'_>> {
    let (mut users, mut pending) = (Vec::new(), memref.users());
    while let Some(user) = pending.pop() {
        if is_view(user) {
            pending.extend(user.result(0).users());
        } else {
            users.push(user);
        }
    }
    users
}

/// Where the size of a dimension comes from.
#[derive(Clone, Copy)]
pub(crate) enum Size<'c> {
    Given(Number<'c>),
    /// Only `memref.dim` of this buffer and dimension tells.
    Asked(Value<'c>, usize),
}

pub(crate) fn size(mut memref: Value<'_>, mut dimension: usize) -> Size<'_> {
    loop {
        match size_from_definition(memref, dimension) {
            Some(Size::Asked(source, position)) => (memref, dimension) = (source, position),
            Some(given) => return given,
            None => return Size::Asked(memref, dimension),
        }
    }
}

/// What a `memref.dim` gives, if its dimension is a constant.
pub(crate) fn queried_size(query: Op<'_>) -> Option<Size<'_>> {
    let memref = query.is("memref.dim").then(|| query.operand(0))?;
    let dimension = usize::try_from(query.operand(1).as_constant()?).ok()?;
    (dimension < shape(memref.ty())?.len()).then(|| size(memref, dimension))
}

fn size_from_definition(memref: Value<'_>, dimension: usize) -> Option<Size<'_>> {
    let sizes = shape(memref.ty())?;
    if let Some(size) = sizes[dimension] {
        return Some(Size::Given(Number::Constant(size)));
    }
    let op = memref.defining_op()?;
    let from_source = |dimension| {
        shape(op.operand(0).ty())?;
        Some(Size::Asked(op.operand(0), dimension))
    };
    let given = match op.name() {
        "memref.alloc" | "memref.alloca" => {
            let earlier = sizes[..dimension].iter().filter(|size| size.is_none());
            op.operand(earlier.count()).into()
        }
        "memref.subview" => window(op)?[1][kept_dimensions(op)?[dimension]],
        "memref.reinterpret_cast" => window(op)?[1][dimension],
        "memref.expand_shape" => expanded_sizes(op)?[dimension],
        "memref.cast" | "memref.assume_alignment" => return from_source(dimension),
        "memref.transpose" => return from_source(permutation(op)?[dimension]),
        crate::parts::VIEW if sizes.len() > 1 => return from_source(dimension),
        _ => return None,
    };
    Some(Size::Given(given))
}

/// The dimensions of a subview's source that its result has. Several may fit a dimension of size
/// 1, and then any will do, since its subscript is 0.
fn kept_dimensions(subview: Op) -> Option<Vec<usize>> {
    let mut sizes = subview.integers("static_sizes")?.into_iter().enumerate();
    let wanted = shape(subview.result(0).ty())?.into_iter();
    wanted
        .map(|size| Some(sizes.find(|&(_, own)| own == size.unwrap_or(DYNAMIC))?.0))
        .collect()
}

fn expanded_sizes(op: Op<'_>) -> Option<Vec<Number<'_>>> {
    numbers(op, "static_output_shape", &op.operands()[1..])
}

fn permutation(transpose: Op) -> Option<Vec<usize>> {
    let results = Map::read(transpose.attr("permutation")?)?.results;
    let position = |expr| match expr {
        Expr::Input(position) => Some(position),
        _ => None,
    };
    results.into_iter().map(position).collect()
}

/// For each dimension of the flatter side of a reshape, those of the other side.
fn groups(reshape: Op) -> Option<Vec<Vec<usize>>> {
    let group = |attr| Some(dense_integers(attr)?.iter().map(|&d| d as usize).collect());
    (reshape.array_attr("reassociation")?.into_iter().map(group)).collect()
}

/// An element of a buffer.
#[derive(Clone)]
pub(crate) struct Element<'c> {
    pub memref: Value<'c>,
    /// Expressions of the operands, which need not be affine.
    pub subscripts: Vec<Expr>,
    pub operands: Vec<Value<'c>>,
}

impl<'c> Element<'c> {
    /// The same element in what its buffer is a view of, if that can be said.
    pub fn in_source(&self) -> Option<Self> {
        let op = chain(self.memref).next()?;
        let memref = op.operand(0);
        let sizes = shape(memref.ty())?;
        let mut operands = self.operands.clone();
        let mut number = |number: Number<'c>| number.to_expr(&mut operands);
        let own = |dimension: usize| self.subscripts[dimension].clone();
        let mut subscripts = vec![Expr::Constant(0); sizes.len()];
        match op.name() {
            "memref.cast" | "memref.assume_alignment" => subscripts.clone_from(&self.subscripts),
            "memref.transpose" => {
                for (dimension, source) in permutation(op)?.into_iter().enumerate() {
                    subscripts[source] = own(dimension);
                }
            }
            "memref.subview" => {
                let [offsets, _, strides] = window(op)?;
                subscripts = offsets.into_iter().map(&mut number).collect();
                for (dimension, source) in kept_dimensions(op)?.into_iter().enumerate() {
                    let start = subscripts[source].clone();
                    subscripts[source] = scaled_sum(own(dimension), number(strides[source]), start);
                }
            }
            // It counts from the start of the memory, and so does a plain vector.
            "memref.reinterpret_cast" if sizes.len() == 1 && has_plain_layout(memref.ty()) => {
                let [offsets, _, strides] = window(op)?;
                let strides = strides.into_iter().enumerate();
                let start = number(*offsets.first()?);
                subscripts[0] = strides.fold(start, |sum, (dimension, stride)| {
                    scaled_sum(own(dimension), number(stride), sum)
                });
            }
            "memref.expand_shape" => {
                let expanded = expanded_sizes(op)?;
                for (subscript, group) in subscripts.iter_mut().zip(groups(op)?) {
                    let inner = group
                        .iter()
                        .filter(|&&d| expanded[d] != Number::Constant(1));
                    *subscript = inner.fold(Expr::Constant(0), |outer, &dimension| {
                        scaled_sum(outer, number(expanded[dimension]), own(dimension))
                    });
                }
            }
            "memref.collapse_shape" => {
                for (dimension, mut group) in groups(op)?.into_iter().enumerate() {
                    group.retain(|&source| sizes[source] != Some(1));
                    let mut rest = own(dimension);
                    for &source in group.iter().skip(1).rev() {
                        let size = Expr::Constant(sizes[source].filter(|&size| size > 0)?);
                        subscripts[source] = binary(Operator::Mod, rest.clone(), size.clone());
                        rest = binary(Operator::FloorDiv, rest, size);
                    }
                    if let Some(&outermost) = group.first() {
                        subscripts[outermost] = rest;
                    }
                }
            }
            _ => return None,
        }
        Some(Self {
            memref,
            subscripts,
            operands,
        })
    }
}

fn has_plain_layout(ty: Type) -> bool {
    MemRefType::try_from(ty).is_ok_and(|ty| {
        Map::read(ty.layout()).is_some_and(|layout| layout.results == [Expr::Input(0)])
    })
}

fn binary(operator: Operator, left: Expr, right: Expr) -> Expr {
    Expr::Binary(operator, Box::new(left), Box::new(right))
}

/// `expr * factor + rest`
fn scaled_sum(expr: Expr, factor: Expr, rest: Expr) -> Expr {
    let scaled = match (expr, factor) {
        (Expr::Constant(0), _) => return rest,
        (expr, Expr::Constant(1)) => expr,
        (expr, factor) => binary(Operator::Mul, expr, factor),
    };
    match rest {
        Expr::Constant(0) => scaled,
        _ => binary(Operator::Add, scaled, rest),
    }
}

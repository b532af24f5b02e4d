//! Operations on tensors that only move elements, and that upstream cannot lower: gathers, scatters, and packs
//! whose tile sizes are values.

use crate::views::DYNAMIC;
use polyacc_dialects::ir::{element_type, shape};
use polyacc_dialects::prelude::*;

pub(super) fn expand<'c>(context: &'c Context, module: Op<'c>) {
    for op in module.walk() {
        let is_dynamic = || {
            op.integers("static_inner_tiles")
                .is_some_and(|sizes| sizes.contains(&DYNAMIC))
        };
        let expand = match op.name() {
            _ if op.results().is_empty() => continue,
            "linalg.pack" if is_dynamic() => pack,
            "linalg.unpack" if is_dynamic() => unpack,
            "tensor.gather" => gather,
            "tensor.scatter" => scatter,
            _ => continue,
        };
        op.replace_with(&[expand(Builder::before(context, op), op)]);
    }
}

fn rank(tensor: Value) -> usize {
    shape(tensor.ty()).map_or(0, |sizes| sizes.len())
}

fn size<'c>(b: Builder<'c>, tensor: Value<'c>, dimension: usize) -> Value<'c> {
    b.op("tensor.dim")
        .operands(&[tensor, b.const_index(dimension as i64)])
        .value(b.index_type())
}

fn extract<'c>(b: Builder<'c>, tensor: Value<'c>, subscripts: &[Value<'c>]) -> Value<'c> {
    let element = element_type(tensor.ty()).expect("it is a tensor");
    b.op("tensor.extract")
        .operands(&[tensor])
        .operands(subscripts)
        .value(element)
}

/// A tensor like the result of `op`, each of whose elements is made from its subscripts.
fn generate<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    size: impl Fn(usize) -> Value<'c>,
    element: impl FnOnce(Builder<'c>, &[Value<'c>]) -> Value<'c>,
) -> Value<'c> {
    let ty = op.result(0).ty();
    let sizes = shape(ty).unwrap_or_default();
    let dynamic = Vec::from_iter((0..sizes.len()).filter(|&at| sizes[at].is_none()).map(size));
    let generator = b
        .op("tensor.generate")
        .operands(&dynamic)
        .results(&[ty])
        .regions(1)
        .build();
    let inside = b.in_block(generator.append_block(0, &vec![b.index_type(); sizes.len()]));
    let value = element(inside, &inside.block().arguments());
    inside.op("tensor.yield").operands(&[value]).build();
    generator.result(0)
}

/// For each dimension of the `plain` tensor: the packed one's that counts its tiles, and the one within a tile.
fn tiling(op: Op, plain: Value) -> Vec<(usize, Option<usize>)> {
    let position = |name, dimension| {
        op.integers(name)?
            .iter()
            .position(|&own| own == dimension as i64)
    };
    Vec::from_iter((0..rank(plain)).map(|dimension| {
        let inner = position("inner_dims_pos", dimension).map(|tile| rank(plain) + tile);
        (
            position("outer_dims_perm", dimension).unwrap_or(dimension),
            inner,
        )
    }))
}

fn pack<'c>(b: Builder<'c>, op: Op<'c>) -> Value<'c> {
    let (source, packed, padding) = (
        op.operand(0),
        op.operand(1),
        op.operand_segments()[2].first().copied(),
    );
    generate(
        b,
        op,
        |at| size(b, packed, at),
        |inside, at| {
            let (mut subscripts, mut is_inside) = (Vec::new(), inside.const_bool(true));
            for (dimension, (outer, inner)) in tiling(op, source).into_iter().enumerate() {
                let Some(inner) = inner else {
                    subscripts.push(at[outer]);
                    continue;
                };
                let subscript = inside.addi(
                    inside.muli(at[outer], size(inside, packed, inner)),
                    at[inner],
                );
                is_inside = inside.andi(
                    is_inside,
                    inside.cmpi(Compare::Slt, subscript, size(inside, source, dimension)),
                );
                subscripts.push(subscript);
            }
            let read = |b| vec![extract(b, source, &subscripts)];
            match padding {
                Some(padding) => {
                    inside.if_else(is_inside, &[padding.ty()], read, |_| vec![padding])[0]
                }
                None => read(inside)[0],
            }
        },
    )
}

fn unpack<'c>(b: Builder<'c>, op: Op<'c>) -> Value<'c> {
    let (packed, plain) = (op.operand(0), op.operand(1));
    generate(
        b,
        op,
        |at| size(b, plain, at),
        |inside, at| {
            let mut subscripts = vec![at[0]; rank(packed)];
            for (&subscript, (outer, inner)) in at.iter().zip(tiling(op, plain)) {
                subscripts[outer] = subscript;
                if let Some(inner) = inner {
                    let tile = size(inside, packed, inner);
                    (subscripts[outer], subscripts[inner]) =
                        (inside.divui(subscript, tile), inside.remui(subscript, tile));
                }
            }
            extract(inside, packed, &subscripts)
        },
    )
}

/// Where in `whole` the element `at` of a gather's result or a scatter's source lies. The `picked` dimensions
/// come from `indices`, and `at` has a 0 for each of them or nothing.
fn place<'c>(
    b: Builder<'c>,
    [whole, indices]: [Value<'c>; 2],
    picked: &[i64],
    at: &[Value<'c>],
) -> Vec<Value<'c>> {
    let (batch, slice) = at.split_at(rank(indices) - 1);
    let (keeps_rank, mut slice) = (slice.len() == rank(whole), slice.iter().copied());
    Vec::from_iter((0..rank(whole) as i64).map(|dimension| {
        let position = picked.iter().position(|&own| own == dimension);
        let own = (keeps_rank || position.is_none())
            .then(|| slice.next())
            .flatten();
        let picked = position.map(|position| {
            let index = extract(
                b,
                indices,
                &[batch, &[b.const_index(position as i64)]].concat(),
            );
            b.int_cast(index, b.index_type())
        });
        picked
            .or(own)
            .expect("the verifier requires a subscript for each dimension")
    }))
}

fn gather<'c>(b: Builder<'c>, op: Op<'c>) -> Value<'c> {
    let (source, indices, picked) = (
        op.operand(0),
        op.operand(1),
        op.integers("gather_dims").unwrap_or_default(),
    );
    let batch = rank(indices) - 1;
    let keeps_rank = rank(op.result(0)) - batch == rank(source);
    let kept = Vec::from_iter(
        (0..rank(source)).filter(|&own| keeps_rank || !picked.contains(&(own as i64))),
    );
    let sizes = |at: usize| {
        at.checked_sub(batch)
            .map_or_else(|| size(b, indices, at), |own| size(b, source, kept[own]))
    };
    generate(b, op, sizes, |inside, at| {
        extract(
            inside,
            source,
            &place(inside, [source, indices], &picked, at),
        )
    })
}

fn scatter<'c>(b: Builder<'c>, op: Op<'c>) -> Value<'c> {
    fn nest<'c>(b: Builder<'c>, op: Op<'c>, whole: Value<'c>, at: &[Value<'c>]) -> Value<'c> {
        let (source, indices) = (op.operand(0), op.operand(2));
        if at.len() == rank(source) {
            let subscripts = place(
                b,
                [whole, indices],
                &op.integers("scatter_dims").unwrap_or_default(),
                at,
            );
            let insert = b
                .op("tensor.insert")
                .operands(&[extract(b, source, at), whole]);
            return insert.operands(&subscripts).value(whole.ty());
        }
        let (zero, one) = (b.const_index(0), b.const_index(1));
        b.for_carrying(
            zero,
            size(b, source, at.len()),
            one,
            &[whole],
            |inside, counter, carried| {
                vec![nest(inside, op, carried[0], &[at, &[counter]].concat())]
            },
        )[0]
    }
    nest(b, op, op.operand(1), &[])
}

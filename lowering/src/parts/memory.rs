//! Loads and stores of parts.

use super::{Splitter, bits, count, part_type};
use crate::affine_to_scf;
use crate::loops::is_loop;
use crate::operations::{MemoryOp, as_memory_op, is_private};
use crate::views::{self, DYNAMIC, Element};
use polyacc_dialects::affine::{Expr, Operator};
use polyacc_dialects::ir::{complex_part, element_type, is_identity, offset, shape, strides};
use polyacc_dialects::prelude::*;

/// The operation that shows a memref's elements as their parts.
pub(crate) const VIEW: &str = "polyacc.parts";

impl<'c> Splitter<'c> {
    /// A load or a store of each part. Returns what is loaded.
    pub(super) fn access(&mut self, op: Op<'c>, access: MemoryOp<'c>) -> Option<Vec<Value<'c>>> {
        let (b, mut element) = (Builder::before(self.context, op), access.element);
        // A view of parts that is made in a loop would be another array in each iteration.
        while views::chain(element.memref)
            .next()
            .is_some_and(|view| view.ancestors().any(is_loop))
            && let Some(outer) = element.in_source()
        {
            element = outer;
        }
        let (memref, ty) = (element.memref, element_type(element.memref.ty())?);
        let (count, is_flat) = (count(ty)?, is_linearised(memref));
        strides(memref.ty()).and(bits(ty))?;
        let buffers = self.own_buffers(memref).unwrap_or_else(|| {
            let above = self.above(op, memref);
            vec![
                above
                    .op(VIEW)
                    .operands(&[memref])
                    .value(view_type(b, memref.ty(), is_flat)),
            ]
        });
        let subscripts = subscripts(b, &element);
        let places = (0..count).map(|part| {
            let (buffer, mut subscripts) = (buffers[part % buffers.len()], subscripts.clone());
            match &mut subscripts[..] {
                _ if buffers.len() == count => {}
                [only] if shape(buffer.ty()).is_some_and(|sizes| sizes.len() == 1) => {
                    *only = b.addi(
                        b.muli(*only, b.const_index(count as i64)),
                        b.const_index(part as i64),
                    );
                }
                _ => subscripts.push(b.const_index(part as i64)),
            }
            (buffer, subscripts)
        });
        let places = Vec::from_iter(places).into_iter();
        let Some(stored) = access.stored else {
            return Some(
                places
                    .map(|(buffer, subscripts)| b.memref_load(buffer, &subscripts))
                    .collect(),
            );
        };
        for (part, (buffer, subscripts)) in self.all_parts(op, &[stored]).into_iter().zip(places) {
            b.memref_store(part, buffer, &subscripts);
        }
        Some(Vec::new())
    }

    /// A scalar, or a buffer that a loop allocates, is better replaced: by one buffer for each part.
    fn own_buffers(&mut self, memref: Value<'c>) -> Option<Vec<Value<'c>>> {
        if let Some(known) = self.buffers.get(&memref) {
            return Some(known.clone());
        }
        let (old, ty) = (
            memref.defining_op()?,
            MemRefType::try_from(memref.ty()).ok()?,
        );
        let is_direct = |&user: &Op<'c>| {
            self.root.contains(user) && (as_memory_op(user).is_some() || user.is("memref.dealloc"))
        };
        let fits = views::root(memref) == memref
            && is_private(memref)
            && is_identity(ty)
            && self.root.contains(old)
            && memref.users().iter().all(is_direct)
            && (ty.rank() == 0 || old.ancestors().any(is_loop));
        fits.then_some(())?;
        let b = Builder::before(self.context, old);
        let sizes = Vec::from_iter(
            shape(memref.ty())?
                .into_iter()
                .map(|size| size.unwrap_or(DYNAMIC)),
        );
        let own = MemRefType::new(part_type(b, ty.element()), &sizes, None, ty.memory_space());
        let buffers = Vec::from_iter((0..count(ty.element())?).map(|_| {
            b.op(old.name())
                .segments(&[&old.operands(), &[]])
                .value(own.into())
        }));
        for free in memref
            .users()
            .into_iter()
            .filter(|user| user.is("memref.dealloc"))
        {
            let b = Builder::before(self.context, free);
            for &buffer in &buffers {
                b.clone_shell(free, &[buffer]);
            }
        }
        self.buffers.insert(memref, buffers.clone());
        Some(buffers)
    }

    pub(super) fn drop_old_buffers(self) {
        for old in self.buffers.into_keys() {
            old.users()
                .into_iter()
                .chain(old.defining_op())
                .for_each(Op::erase);
        }
    }
}

/// Which part of an element a load or a store touches, if it goes through a view of several.
pub(crate) fn accessed_by(op: Op) -> Option<i64> {
    let element = as_memory_op(op)
        .filter(|_| op.dialect() == "memref")?
        .element;
    let view = element.memref.defining_op().filter(|view| view.is(VIEW))?;
    let (source, last) = (view.operand(0).ty(), *element.operands.last()?);
    let count = count(element_type(source)?)? as i64;
    if element.operands.len() > shape(source)?.len() {
        return last.as_constant();
    }
    let sum = last.defining_op().filter(|op| op.is("arith.addi"))?;
    let product = sum
        .operand(0)
        .defining_op()
        .filter(|op| op.is("arith.muli"))?;
    (product.operand(1).as_constant() == Some(count))
        .then_some(sum.operand(1).as_constant()?.rem_euclid(count))
}

pub(super) fn subscripts<'c>(b: Builder<'c>, element: &Element<'c>) -> Vec<Value<'c>> {
    let each = element.subscripts.iter();
    each.map(|subscript| affine_to_scf::expr(b, subscript, &element.operands))
        .collect()
}

/// Whether `memref` is a plain vector that holds rows of a length that is not constant. Import finds those only in
/// a flat array.
fn is_linearised(memref: Value) -> bool {
    fn multiplies(expr: &Expr) -> bool {
        matches!(expr, Expr::Binary(operator, left, right)
            if *operator == Operator::Mul && !matches!(**right, Expr::Constant(_)) || multiplies(left) || multiplies(right))
    }
    fn is_product(value: Value, depth: usize) -> bool {
        let op = value
            .defining_op()
            .filter(|op| depth > 0 && op.dialect() == "arith");
        op.is_some_and(|op| {
            op.is("arith.muli") && op.operands().iter().all(|own| own.as_constant().is_none())
                || op
                    .operands()
                    .into_iter()
                    .any(|own| is_product(own, depth - 1))
        })
    }
    const MAX_DEPTH: usize = 6;
    let has_rows = |user: Op| match as_memory_op(user) {
        Some(MemoryOp { element, .. }) => {
            element.subscripts.iter().any(multiplies)
                || element
                    .operands
                    .iter()
                    .any(|&own| is_product(own, MAX_DEPTH))
        }
        // The accesses that have been rewritten must agree with the rest.
        None => user.is(VIEW) && shape(user.result(0).ty()).is_some_and(|sizes| sizes.len() == 1),
    };
    strides(memref.ty()) == Some(vec![Some(1)]) && memref.users().into_iter().any(has_rows)
}

fn view_type<'c>(b: Builder<'c>, source: Type<'c>, is_flat: bool) -> Type<'c> {
    let memref = MemRefType::try_from(source).expect("it has strides");
    let count = count(memref.element()).unwrap_or(1) as i64;
    let scaled = |number: Option<i64>| number?.checked_mul(count);
    let mut sizes = shape(source).unwrap_or_default();
    let mut strides = Vec::from_iter(strides(source).into_iter().flatten().map(scaled));
    if is_flat {
        (sizes, strides) = (vec![scaled(sizes[0])], vec![Some(1)]);
    } else if count > 1 {
        sizes.push(Some(count));
        strides.push(Some(1));
    }
    let spell = |number: Option<i64>| number.map_or("?".into(), |number| number.to_string());
    let layout = (!is_identity(memref)).then(|| {
        let strides = Vec::from_iter(strides.into_iter().map(spell)).join(", ");
        b.parse_attr(&format!(
            "strided<[{strides}], offset: {}>",
            spell(scaled(offset(source)))
        ))
    });
    let sizes = Vec::from_iter(sizes.into_iter().map(|size| size.unwrap_or(DYNAMIC)));
    MemRefType::new(
        part_type(b, memref.element()),
        &sizes,
        layout,
        memref.memory_space(),
    )
    .into()
}

/// Spells out each view of parts. A memref of rank 0 is the same to LLVM whatever its elements are.
pub(crate) fn lower_views<'c>(context: &'c Context, module: Op<'c>) -> Result<(), Failed> {
    for op in module.find_all(VIEW) {
        let (b, source, ty) = (
            Builder::before(context, op),
            op.operand(0),
            op.result(0).ty(),
        );
        let memref = MemRefType::try_from(source.ty()).expect("the verifier requires a memref");
        let (rank, element) = (memref.rank(), memref.element());
        let is_flat = complex_part(element).or(element_type(element)).is_some()
            && rank == 1
            && shape(ty).is_some_and(|sizes| sizes.len() == 1);
        if bits(element).is_none() || ty != view_type(b, source.ty(), is_flat) {
            return Err(op.error("the result does not show the parts of the operand"));
        }
        let base = |element| MemRefType::new(element, &[], None, memref.memory_space()).into();
        let metadata = b.op("memref.extract_strided_metadata").operands(&[source]);
        let metadata = metadata
            .results(&[base(element)])
            .results(&vec![b.index_type(); 1 + 2 * rank])
            .build()
            .results();
        let cast = b
            .op("builtin.unrealized_conversion_cast")
            .operands(&metadata[..1])
            .value(base(part_type(b, element)));
        let count = b.const_index(count(element).unwrap_or(1) as i64);
        let scaled =
            |values: &[Value<'c>]| Vec::from_iter(values.iter().map(|&value| b.muli(value, count)));
        let sizes = &metadata[2..][..rank];
        let values = [
            scaled(&metadata[1..2]),
            if is_flat {
                scaled(sizes)
            } else {
                sizes.to_vec()
            },
            scaled(&metadata[2 + rank..]),
        ];
        // What the new last dimension has is static.
        let known = [
            vec![offset(ty)],
            shape(ty).unwrap_or_default(),
            strides(ty).unwrap_or_default(),
        ];
        let dynamic = |list: usize| {
            Vec::from_iter(
                values[list]
                    .iter()
                    .zip(&known[list])
                    .filter_map(|(&value, known)| known.is_none().then_some(value)),
            )
        };
        let view = b.op("memref.reinterpret_cast").segments(&[
            &[cast],
            &dynamic(0),
            &dynamic(1),
            &dynamic(2),
        ]);
        let names = ["static_offsets", "static_sizes", "static_strides"]
            .into_iter()
            .zip(&known);
        let view = names.fold(view, |view, (name, known)| {
            view.attr(
                name,
                b.i64_array_attr(&Vec::from_iter(
                    known.iter().map(|own| own.unwrap_or(DYNAMIC)),
                )),
            )
        });
        op.replace_with(&[view.value(ty)]);
    }
    Ok(())
}

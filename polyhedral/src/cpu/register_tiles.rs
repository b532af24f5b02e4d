//! The innermost loops of a matrix product, as a BLAS has them: some rows of the result stay in vector
//! registers while the sum's loop runs. LLVM's vectoriser would load and store them every few terms.
//!
//! As in `jam`, this only interleaves the parallel loops, and each sum keeps its order.

use std::collections::BTreeMap;

use super::Config;
use super::jam::{Kernel, Level, mentions};
use super::program::{Operation, VectorOperation};
use crate::code::{
    Address, Bindings, Code, Cond, Expr, Instance, Node, Place, Register, Var, guarded,
};
use crate::scop::{ArrayId, Statement};

/// The vectors in each row of a tile. With a row for every four registers, a quarter is left for operands.
const VECTORS: i64 = 3;
const REGISTERS_PER_ROW: i64 = VECTORS + 1;

/// `None` unless the kernel is a rectangular product whose last loop is contiguous.
pub(super) fn code(
    kernel: &Kernel,
    config: Config,
    registers: &mut Vec<ArrayId>,
) -> Option<Code<Operation>> {
    let statement = kernel.register_reduction()?;
    let ([rows, terms, columns], [Node::Leaf((_, instance))]) =
        (&kernel.levels[..], &kernel.body[..])
    else {
        return None;
    };
    let varies = |bound: &Expr| bound.mentions(rows.var) || bound.mentions(terms.var);
    let is_product = [rows, terms, columns].map(|level| level.axis.parallel) == [true, false, true]
        && rows.axis.unroll > 1
        && ![terms.first, terms.last, columns.first, columns.last]
            .into_iter()
            .any(varies);
    let bytes = |array: ArrayId| kernel.scop.arrays[array.0].element_bytes;
    let element_bytes = bytes(statement.accesses[0].array);
    let is_regular = |place: &Place| match place {
        Place::Memory(Address::Global(_, subscripts)) => {
            (subscripts.iter().rev().enumerate()).all(|(dim, own)| {
                !own.mentions(columns.var) || dim == 0 && own.stride(columns.var) == Some(1)
            })
        }
        _ => false,
    };
    let is_swept = |own: &Place| matches!(own, Place::Memory(at) if mentions(at, columns.var));
    let suits = is_product
        && instance.places.last().is_some_and(is_swept)
        && is_plain_arithmetic(statement)
        && matches!(element_bytes, 4 | 8)
        && statement
            .accesses
            .iter()
            .all(|access| bytes(access.array) == element_bytes)
        && instance.places.iter().all(is_regular);
    if !suits {
        return None;
    }
    let lanes = config.vector_bytes / i64::from(element_bytes);
    let mut tiler = Tiler {
        statement,
        instance,
        levels: [rows, terms, columns],
        lanes,
        registers,
    };
    let code = blocks(
        rows,
        [config.vector_registers / REGISTERS_PER_ROW, 1],
        |height| {
            blocks(columns, [VECTORS * lanes, lanes], |width| {
                tiler.tile(height, width / lanes)
            })
        },
    );
    Some(guarded(
        Cond::AtMost(terms.first.clone(), terms.last.clone()),
        code,
    ))
}

/// Whether it is a straight line of float operations that ends in its one write.
fn is_plain_arithmetic(statement: &Statement) -> bool {
    let (all, accesses) = (statement.mix.operations, &statement.accesses);
    statement.speculatable
        && !statement.mix.uses_counters_or_branches
        && all.float > 0.0
        && all.simple + all.functions + all.halves == 0.0
        && accesses
            .iter()
            .filter(|access| access.kind.writes())
            .count()
            == 1
        && accesses.iter().all(|access| access.indirect.is_empty())
}

/// A loop over whole blocks of the `large` size, and one over the rest, whose last block may be partial.
fn blocks(
    level: &Level,
    [large, small]: [i64; 2],
    mut body: impl FnMut(i64) -> Code<Operation>,
) -> Code<Operation> {
    let count = Expr::greatest([level.last - level.first + 1, 0.into()]);
    let rest = level.first.clone() + count.floor_div(large) * large;
    let ranges = [
        (level.first.clone(), level.last.clone() + (1 - large), large),
        (rest, level.last.clone(), small),
    ];
    let each = ranges.map(|(first, last, step)| Node::For {
        var: level.var,
        first,
        last,
        step,
        body: body(step),
    });
    each.into()
}

struct Tiler<'a> {
    statement: &'a Statement,
    instance: &'a Instance,
    /// The loops over rows, terms and columns.
    levels: [&'a Level<'a>; 3],
    lanes: i64,
    registers: &'a mut Vec<ArrayId>,
}

impl Tiler<'_> {
    /// All terms, for the tile that starts at the counters of the rows and the columns.
    fn tile(&mut self, height: i64, vectors: i64) -> Code<Operation> {
        let ([rows, terms, columns], lanes) = (self.levels, self.lanes);
        let count = match vectors {
            1 => columns.last - &Expr::from(columns.var) + 1,
            _ => lanes.into(),
        };
        let leaf = |operation| Node::Leaf(Operation::Vector(lanes, operation));
        let shifted = |var: Var, offset: i64| (var, Expr::from(var) + offset);
        let (mut before, mut body, mut after) = (Vec::new(), Vec::new(), Vec::new());
        let mut held = BTreeMap::new();
        for (row, vector) in
            (0..height).flat_map(|row| (0..vectors).map(move |vector| (row, vector)))
        {
            let copy =
                Bindings::from([shifted(rows.var, row), shifted(columns.var, vector * lanes)]);
            let mut instance = self.instance.clone().substitute(&copy);
            for (access, place) in self.statement.accesses.iter().zip(&mut instance.places) {
                let Place::Memory(address) = place.clone() else {
                    continue;
                };
                let is_sum = access.reduction.is_some();
                let register = held.entry((address.clone(), is_sum)).or_insert_with(|| {
                    self.registers.push(access.array);
                    let register = Register(self.registers.len() - 1);
                    let load = leaf(match mentions(&address, columns.var) {
                        true => VectorOperation::Load(register, address.clone(), count.clone()),
                        false => VectorOperation::Broadcast(register, address.clone()),
                    });
                    if is_sum {
                        before.push(load);
                        after.push(leaf(VectorOperation::Store(
                            register,
                            address,
                            count.clone(),
                        )));
                    } else {
                        body.push(load);
                    }
                    register
                });
                *place = Place::Register(*register);
            }
            body.push(leaf(VectorOperation::Compute(instance)));
        }
        let sum = Node::For {
            var: terms.var,
            first: terms.first.clone(),
            last: terms.last.clone(),
            step: 1,
            body,
        };
        before.into_iter().chain([sum]).chain(after).collect()
    }
}

//! The boxes of arrays that an operation or a loop nest may touch, as values before it.

use super::effects::has_known_layout;
use crate::affine_to_scf;
use crate::loops::{Bound, counted_loops};
use crate::mirrors::is_constant;
use crate::operations::{MemoryOp, is_allocation, is_private, width};
use crate::views::{self, Element};
use polyacc_dialects::affine::{Expr, Map, Operator};
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use std::collections::HashMap;

/// Up to this many accesses to an array have a box each, as the four sides of a border need.
const MAX_SEPARATE: usize = 4;
/// Up to this many have the box around them, and more have the whole array.
const MAX_JOINED: usize = 32;
/// Of the operations that a subscript is followed through.
const MAX_DEPTH: usize = 32;

/// The reads or the writes of one array.
struct Group<'c> {
    memref: Value<'c>,
    is_written: bool,
    /// `None` for any element.
    elements: Option<Vec<Element<'c>>>,
}

/// Bounds in 128 bits, which hold unless the source's arithmetic may wrap.
#[derive(Clone, Copy)]
struct Interval<'c> {
    least: Value<'c>,
    greatest: Value<'c>,
    holds: Value<'c>,
}

pub(super) struct Boxes<'c> {
    b: Builder<'c>,
    op: Op<'c>,
    groups: Vec<Group<'c>>,
    intervals: HashMap<Value<'c>, Option<Interval<'c>>>,
}

impl<'c> Boxes<'c> {
    pub fn before(context: &'c Context, op: Op<'c>) -> Self {
        Self {
            b: Builder::before(context, op),
            op,
            groups: Vec::new(),
            intervals: HashMap::new(),
        }
    }

    /// `None` if the array cannot be named before the operation.
    pub fn add(&mut self, access: MemoryOp<'c>) -> Option<()> {
        let (mut element, is_written) = (access.element, access.stored.is_some());
        while element.memref.is_defined_in(self.op) {
            match element.in_source() {
                Some(outer) => element = outer,
                None => return self.add_whole(element.memref, is_written),
            }
        }
        if let Some(Group {
            elements: Some(all),
            ..
        }) = self.group(element.memref, is_written)?
        {
            let is_same = |own: &Element| {
                (&own.subscripts, &own.operands) == (&element.subscripts, &element.operands)
            };
            if !all.iter().any(is_same) {
                all.push(element);
            }
        }
        Some(())
    }

    /// Likewise.
    pub fn add_whole(&mut self, mut memref: Value<'c>, is_written: bool) -> Option<()> {
        while memref.is_defined_in(self.op) || memref.ty().is_unranked_mem_ref() {
            memref = match memref.defining_op()? {
                source if is_allocation(source) => return Some(()),
                source if source.is("memref.get_global") => self.b.duplicate(source).result(0),
                // It may show more than its operand does.
                source if source.is("memref.reinterpret_cast") => return None,
                source => views::is_view(source).then(|| source.operand(0))?,
            };
        }
        if let Some(group) = self.group(memref, is_written)? {
            group.elements = None;
        }
        Some(())
    }

    /// There is none for an array that no session can have changed, or been given.
    fn group(&mut self, memref: Value<'c>, is_written: bool) -> Option<Option<&mut Group<'c>>> {
        let holds_memrefs =
            MemRefType::try_from(memref.ty()).is_ok_and(|ty| ty.element().is_mem_ref());
        if is_private(memref) || is_constant(memref) || holds_memrefs {
            return Some(None);
        }
        has_known_layout(memref).then_some(())?;
        let is_it = |own: &Group| (own.memref, own.is_written) == (memref, is_written);
        let position = self.groups.iter().position(is_it).unwrap_or_else(|| {
            self.groups.push(Group {
                memref,
                is_written,
                elements: Some(Vec::new()),
            });
            self.groups.len() - 1
        });
        Some(Some(&mut self.groups[position]))
    }

    /// `is_fallback` says that the code runs in place of a session.
    pub fn announce(mut self, is_fallback: bool) {
        // Only a store by itself is sure to write all of its box.
        let is_exact = self.op.regions().is_empty();
        for group in std::mem::take(&mut self.groups) {
            let (b, elements) = (self.b, group.elements.unwrap_or_default());
            let mut boxes = match elements.len() {
                1..=MAX_JOINED => Vec::from_iter(elements.iter().map(|own| self.around(own))),
                _ => vec![whole(b, group.memref)],
            };
            if boxes.len() > MAX_SEPARATE {
                let join = |(all, own): (&[Value<'c>; 2], &[Value<'c>; 2])| {
                    [
                        b.minsi(all[0], own[0]),
                        b.binary("arith.maxsi", all[1], own[1]),
                    ]
                };
                let joined = boxes
                    .into_iter()
                    .reduce(|all, own| all.iter().zip(&own).map(join).collect());
                boxes = Vec::from_iter(joined);
            }
            let reads = !(group.is_written && is_exact && !elements.is_empty());
            for ranges in boxes {
                let access = access(b, group.memref, &ranges, [reads, group.is_written]);
                if is_fallback {
                    access.set_attr("host_version", b.unit_attr());
                }
            }
        }
    }

    /// The first subscript and the end, in each dimension.
    fn around(&mut self, element: &Element<'c>) -> Vec<[Value<'c>; 2]> {
        let (b, word) = (self.b, self.b.int_type(64));
        let range = |(dimension, subscript): (usize, &Expr)| {
            if self.op.regions().is_empty() {
                let first = b.int_cast(affine_to_scf::expr(b, subscript, &element.operands), word);
                return [first, b.addi(first, b.const_i64(1))];
            }
            let all = [
                b.const_i64(0),
                b.int_cast(b.memref_dim(element.memref, dimension), word),
            ];
            let Some(own) = self.of_expr(subscript, &element.operands, 0) else {
                return all;
            };
            // Sizes are then differences that fit.
            let Interval {
                least,
                greatest,
                holds,
            } = self.within(own, 62);
            let end = b.addi(b.int_cast(greatest, word), b.const_i64(1));
            [
                b.select(holds, b.int_cast(least, word), all[0]),
                b.select(holds, end, all[1]),
            ]
        };
        element.subscripts.iter().enumerate().map(range).collect()
    }

    fn point(&self, value: Value<'c>) -> Interval<'c> {
        let wide = self.b.int_cast(value, self.b.int_type(128));
        Interval {
            least: wide,
            greatest: wide,
            holds: self.b.const_bool(true),
        }
    }

    /// It then holds only if it fits a signed integer of so many `bits`.
    fn within(&self, interval: Interval<'c>, bits: u32) -> Interval<'c> {
        let (b, most) = (self.b, i64::MAX >> (64 - bits));
        let [low, high] = [-most - 1, most].map(|limit| self.point(b.const_i64(limit)).least);
        let fits = |value| {
            b.andi(
                b.cmpi(Compare::Sle, low, value),
                b.cmpi(Compare::Sle, value, high),
            )
        };
        let holds = b.andi(
            interval.holds,
            b.andi(fits(interval.least), fits(interval.greatest)),
        );
        Interval { holds, ..interval }
    }

    fn combine(
        &self,
        name: &str,
        left: Interval<'c>,
        right: Interval<'c>,
        bits: u32,
    ) -> Interval<'c> {
        let b = self.b;
        let [least, greatest] = match name {
            "arith.addi" => [
                b.addi(left.least, right.least),
                b.addi(left.greatest, right.greatest),
            ],
            "arith.subi" => [
                b.subi(left.least, right.greatest),
                b.subi(left.greatest, right.least),
            ],
            _ => {
                let times = |own| [right.least, right.greatest].map(|other| b.muli(own, other));
                let corners = [times(left.least), times(left.greatest)].concat();
                let extreme = |name| {
                    corners[1..]
                        .iter()
                        .fold(corners[0], |all, &own| b.binary(name, all, own))
                };
                [extreme("arith.minsi"), extreme("arith.maxsi")]
            }
        };
        let holds = b.andi(left.holds, right.holds);
        self.within(
            Interval {
                least,
                greatest,
                holds,
            },
            bits,
        )
    }

    fn of_expr(
        &mut self,
        expr: &Expr,
        operands: &[Value<'c>],
        depth: usize,
    ) -> Option<Interval<'c>> {
        let (name, left, right) = match expr {
            Expr::Constant(value) => return Some(self.point(self.b.const_i64(*value))),
            Expr::Input(position) => return self.of_value(operands[*position], depth),
            Expr::Binary(Operator::Add, left, right) => ("arith.addi", left, right),
            Expr::Binary(Operator::Mul, left, right) => ("arith.muli", left, right),
            Expr::Binary(..) => return None,
        };
        let (left, right) = (
            self.of_expr(left, operands, depth)?,
            self.of_expr(right, operands, depth)?,
        );
        Some(self.combine(name, left, right, 64))
    }

    fn of_value(&mut self, value: Value<'c>, depth: usize) -> Option<Interval<'c>> {
        if let Some(&known) = self.intervals.get(&value) {
            return known;
        }
        let bits = width(value.ty()).filter(|bits| (2..=64).contains(bits) && depth < MAX_DEPTH)?;
        let interval = match (value.as_constant(), value.defining_op()) {
            _ if !value.is_defined_in(self.op) => Some(self.point(value)),
            (Some(constant), _) => Some(self.point(self.b.const_i64(constant))),
            (_, Some(op)) => self.of_result(op, bits, depth + 1),
            (_, None) => self.of_counter(value, depth + 1),
        };
        self.intervals.insert(value, interval);
        interval
    }

    fn of_result(&mut self, op: Op<'c>, bits: u32, depth: usize) -> Option<Interval<'c>> {
        match op.name() {
            "arith.addi" | "arith.subi" | "arith.muli" => {
                let (left, right) = (
                    self.of_value(op.operand(0), depth)?,
                    self.of_value(op.operand(1), depth)?,
                );
                Some(self.combine(op.name(), left, right, bits))
            }
            "arith.index_cast" | "arith.extsi" | "arith.trunci" => {
                let own = self.of_value(op.operand(0), depth)?;
                Some(self.within(own, bits))
            }
            "affine.apply" => self.of_expr(
                Map::read(op.attr("map")?)?.results.first()?,
                &op.operands(),
                depth,
            ),
            _ => None,
        }
    }

    /// Any one of a bound's several expressions is a bound too.
    fn of_counter(&mut self, counter: Value<'c>, depth: usize) -> Option<Interval<'c>> {
        let op = counter
            .block()?
            .parent()
            .filter(|&op| crate::loops::is_counted_loop(op))?;
        let mut loops = counted_loops(op)?.into_iter();
        let own = loops.find(|own| own.variable == counter && !own.is_unsigned)?;
        let mut first =
            |bound: &Bound<'c>| self.of_expr(&bound.map.results[0], &bound.operands, depth);
        let (lower, upper) = (first(&own.lower)?, first(&own.upper)?);
        Some(Interval {
            least: lower.least,
            greatest: self
                .b
                .subi(upper.greatest, self.point(self.b.const_i64(1)).least),
            holds: self.b.andi(lower.holds, upper.holds),
        })
    }
}

fn whole<'c>(b: Builder<'c>, memref: Value<'c>) -> Vec<[Value<'c>; 2]> {
    let size = |dimension| b.int_cast(b.memref_dim(memref, dimension), b.int_type(64));
    let dimensions = 0..shape(memref.ty()).map_or(0, |sizes| sizes.len());
    dimensions
        .map(|dimension| [b.const_i64(0), size(dimension)])
        .collect()
}

fn access<'c>(
    b: Builder<'c>,
    memref: Value<'c>,
    ranges: &[[Value<'c>; 2]],
    [reads, writes]: [bool; 2],
) -> Op<'c> {
    let origin = Vec::from_iter(ranges.iter().map(|&[first, _]| first));
    let sizes = Vec::from_iter(ranges.iter().map(|&[first, end]| b.subi(end, first)));
    let op = b
        .op("polyacc.access")
        .segments(&[&[memref], &origin, &sizes]);
    op.flag("read", reads).flag("written", writes).build()
}

/// Tells the runtime that the values in `buffer` are of no more use.
pub(super) fn discard<'c>(b: Builder<'c>, buffer: Value<'c>) {
    access(b, buffer, &whole(b, buffer), [false, true]);
}

//! Makes sure that a program has only one right answer.
//!
//! It must read no local element before writing it. Under `fp=reorder` its floats must hold whole
//! numbers that are exact in any order of evaluation, which a run on absolute values bounds.

use polyacc_lowering::FloatMode;

use super::affine::Point;
use super::extents::Extents;
use super::visit::{self, Inventory, Part};
use super::walk::{self, Observer};
use super::{ALPHA, Binary, Condition, Expr, Node, Program, Reference, Unary};
use crate::element::Element;

/// Turns unfit locals into arguments, and returns how large the floats of the input may be. If no
/// whole numbers will do, the program becomes `fp=strict`, which takes any.
pub fn settle(program: &mut Program, extents: &[Extents]) -> Option<i64> {
    let inventory = Inventory::of(&program.body);
    let arrays = program.arrays.iter().enumerate();
    let used = Vec::from_iter(arrays.filter(|(number, _)| inventory.uses_array(*number)));
    let has_floats = used.iter().any(|(_, array)| array.element.is_float());
    if has_floats
        && used
            .iter()
            .any(|(_, array)| array.alias.is_some_and(|alias| alias.distance.is_some()))
    {
        program.settings.fp = FloatMode::Strict;
    }
    let must_be_exact = has_floats && program.settings.fp != FloatMode::Strict;
    if !must_be_exact && inventory.born.is_empty() {
        return None;
    }
    for magnitude in [3, 1] {
        let mut is_exact = true;
        let mut unset = Vec::new();
        for call in 0..program.calls {
            let mut bounds = Bounds::new(program, extents, call, magnitude as f32);
            is_exact &= walk::call(program, call, &mut bounds).is_ok() && bounds.is_exact;
            unset.extend(bounds.read_unset);
        }
        if !unset.is_empty() {
            visit::block(&mut program.body, 0, &mut |part| {
                if let Part::Block(nodes, _) = part {
                    nodes.retain(
                        |node| !matches!(node, Node::Birth(array) if unset.contains(array)),
                    );
                }
            });
            return settle(program, extents);
        }
        if is_exact || !must_be_exact {
            return must_be_exact.then_some(magnitude);
        }
    }
    if program.settings.fp == FloatMode::Fast {
        program.settings.fp = FloatMode::Reorder;
        return settle(program, extents);
    }
    program.settings.fp = FloatMode::Strict;
    None
}

const UNSET: f32 = -1.0;
/// Factors up to this fit TF32, even when two are multiplied before they are rounded.
const TF32_EXACT: f32 = 32.0;

struct Bounds<'a> {
    program: &'a Program,
    extents: &'a [Extents],
    call: usize,
    /// A bound on the absolute value of each element.
    cells: Vec<Vec<f32>>,
    /// The largest that each array has held, for reads at subscripts that data picks.
    largest: Vec<f32>,
    /// The largest that was written at such a subscript, and so may be anywhere.
    scattered: Vec<f32>,
    is_local: Vec<bool>,
    is_exact: bool,
    read_unset: Vec<usize>,
}

impl<'a> Bounds<'a> {
    fn new(program: &'a Program, extents: &'a [Extents], call: usize, magnitude: f32) -> Self {
        let largest = Vec::from_iter(program.arrays.iter().map(|array| match array.table {
            _ if array.element.is_float() => magnitude,
            Some(limit) => limit as f32,
            None => f32::INFINITY,
        }));
        let cells = extents.iter().zip(&largest).map(|(extents, &bound)| {
            vec![bound; extents.sizes[call].iter().product::<i64>() as usize]
        });
        Self {
            program,
            extents,
            call,
            cells: cells.collect(),
            scattered: vec![UNSET; largest.len()],
            is_local: vec![false; largest.len()],
            largest,
            is_exact: true,
            read_unset: Vec::new(),
        }
    }

    fn position(&self, access: &Reference, point: &Point) -> Option<usize> {
        let extents = &self.extents[access.array];
        let mut position = 0;
        for (dimension, subscript) in access.subscripts.iter().enumerate() {
            position *= extents.sizes[self.call][dimension];
            position += subscript.at(point).ok()? + extents.shifts[dimension];
        }
        Some(position as usize)
    }

    fn load(&mut self, access: &Reference, point: &Point) -> f32 {
        let array = access.array;
        let bound = match self.position(access, point) {
            Some(position) => self.cells[array][position],
            None if self.is_local[array] => UNSET,
            None => self.largest[array],
        };
        if bound == UNSET && !self.read_unset.contains(&array) {
            self.read_unset.push(array);
        }
        bound.max(self.scattered[array]).max(1.0)
    }

    fn bound(&mut self, value: &Expr, element: Element, point: &Point) -> f32 {
        let bound = match value {
            Expr::Load(access) => self.load(access, point),
            Expr::Constant(constant) => constant.abs().max(1) as f32,
            Expr::Alpha => ALPHA.abs() as f32,
            Expr::Position(affine) => affine.at(point).abs().max(1) as f32,
            Expr::Unary(unary, operand) => {
                let operand = self.bound(operand, element, point);
                match unary {
                    Unary::Absolute => operand,
                    Unary::Wrap => 2.0,
                    Unary::Unit => 1.0,
                    Unary::Root => f32::INFINITY,
                    Unary::Call => {
                        self.is_exact &=
                            self.program.settings.fp != FloatMode::Fast || operand <= TF32_EXACT;
                        operand * operand
                    }
                }
            }
            Expr::Binary(binary, left, right) => {
                let left = self.bound(left, element, point);
                let right = self.bound(right, element, point);
                match binary {
                    Binary::Add | Binary::Subtract | Binary::Xor => left + right,
                    Binary::Multiply => {
                        let may_round =
                            self.program.settings.fp == FloatMode::Fast && element == Element::F32;
                        self.is_exact &= !may_round || left.max(right) <= TF32_EXACT;
                        left * right
                    }
                    Binary::Divide => f32::INFINITY,
                    _ => left.max(right),
                }
            }
            Expr::Choice(Condition::Greater(first, second), left, right) => {
                self.read(first, point);
                self.read(second, point);
                self.bound(left, element, point)
                    .max(self.bound(right, element, point))
            }
            Expr::Choice(test, left, right) => {
                let chosen = if test.at(point) == Some(true) {
                    left
                } else {
                    right
                };
                self.bound(chosen, element, point)
            }
        };
        let Some(bits) = element.fraction_bits() else {
            return f32::INFINITY;
        };
        // Twice as much would be exact, which covers the rounding of the bounds themselves.
        self.is_exact &= bound <= (1u64 << bits) as f32;
        bound
    }
}

impl Observer for Bounds<'_> {
    fn assign(&mut self, target: &Reference, value: &Expr, point: &Point, is_certain: bool) {
        let array = target.array;
        let bound = self.bound(value, self.program.arrays[array].element, point);
        self.largest[array] = self.largest[array].max(bound);
        let Some(position) = self.position(target, point) else {
            self.scattered[array] = self.scattered[array].max(bound);
            return;
        };
        let cell = &mut self.cells[array][position];
        if is_certain {
            *cell = bound;
        } else if *cell != UNSET {
            *cell = cell.max(bound);
        }
    }

    fn read(&mut self, value: &Expr, point: &Point) {
        self.bound(value, self.program.element, point);
    }

    fn birth(&mut self, array: usize) {
        self.is_local[array] = true;
        self.cells[array].fill(UNSET);
    }
}

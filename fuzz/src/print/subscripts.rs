//! Subscripts and accesses: in the affine dialect where it allows them, and else in `arith`.

use super::Printer;
use super::arguments::array_name;
use super::views::view_type;
use crate::case::joined;
use crate::element::Element;
use crate::program::affine::MAX_SIZES;
use crate::program::{Affine, Division, Layout, Reference, Subscript};

impl Printer<'_> {
    fn with_static_sizes(&self, mut affine: Affine) -> Affine {
        for (factor, size) in affine.factors.iter_mut().zip(&self.program.sizes) {
            if size.is_static {
                affine.constant += std::mem::take(factor) * size.values[0];
            }
        }
        affine
    }

    pub fn is_affine(&self, affine: &Affine) -> bool {
        let mut loops = self.loops.iter().enumerate();
        loops.all(|(depth, variable)| variable.is_affine || affine.factor_of_loop(depth) == 0)
    }

    fn spell(&self, affine: Affine, name: impl Fn(usize) -> String) -> String {
        let affine = self.with_static_sizes(affine);
        let mut terms = Vec::from_iter(affine.terms().map(|(position, factor)| match factor {
            1 => name(position),
            _ => format!("{} * {factor}", name(position)),
        }));
        if affine.constant != 0 || terms.is_empty() {
            terms.push(affine.constant.to_string());
        }
        terms.join(" + ")
    }

    /// For a map or a set of `affines`: its head, their texts in it, and its operands.
    pub fn bind(&self, affines: &[Affine]) -> (String, Vec<String>, String) {
        let affines = Vec::from_iter(affines.iter().map(|&affine| self.with_static_sizes(affine)));
        let list = |name: &dyn Fn(usize) -> String| {
            let is_used =
                |&position: &usize| affines.iter().any(|affine| affine.factors[position] != 0);
            let loops = (MAX_SIZES..MAX_SIZES + self.loops.len()).filter(is_used);
            let sizes = joined((0..MAX_SIZES).filter(is_used).map(name), ", ");
            format!("({})[{sizes}]", joined(loops.map(name), ", ")).replace("[]", "")
        };
        let formal = |position| variable_name(position)[1..].to_owned();
        let texts = affines.iter().map(|&affine| self.spell(affine, formal));
        (list(&formal), texts.collect(), list(&variable_name))
    }

    /// Computes `affine` in `arith`, in the program's type of counters.
    pub fn compute(&mut self, affine: Affine) -> String {
        let (affine, counter) = (self.with_static_sizes(affine), self.program.counter);
        let mut terms = Vec::new();
        for (position, factor) in affine.terms() {
            let depth = position.checked_sub(MAX_SIZES);
            let element = depth.map_or(Element::Index, |depth| self.loops[depth].element);
            let mut term = self.convert(variable_name(position), element, counter);
            if factor == 2 {
                term = self.with_constant("shli", &term, 1, counter);
            } else if factor != 1 {
                term = self.with_constant("muli", &term, factor, counter);
            }
            terms.push(term);
        }
        if affine.constant != 0 || terms.is_empty() {
            terms.push(self.constant(affine.constant, counter));
        }
        self.fold("addi", terms, counter)
    }

    pub fn fold(&mut self, operation: &str, values: Vec<String>, element: Element) -> String {
        let combine = |left: String, right: String| self.arith(operation, &left, &right, element);
        values
            .into_iter()
            .reduce(combine)
            .expect("there is a value")
    }

    fn compute_subscript(&mut self, subscript: &Subscript, shift: i64) -> String {
        let counter = self.program.counter;
        let value = match subscript {
            Subscript::Affine(affine) => return self.compute(*affine + shift),
            Subscript::Data(table) => self.load(table, counter),
            Subscript::Divided(affine, division, by) => {
                let dividend = self.compute(*affine);
                match division {
                    Division::Floor if by.count_ones() == 1 => {
                        self.with_constant("shrsi", &dividend, by.ilog2().into(), counter)
                    }
                    Division::Floor => self.with_constant("floordivsi", &dividend, *by, counter),
                    Division::Quotient => self.with_constant("divsi", &dividend, *by, counter),
                    Division::Remainder => self.with_constant("remsi", &dividend, *by, counter),
                    Division::Modulo if by.count_ones() == 1 => {
                        self.with_constant("andi", &dividend, by - 1, counter)
                    }
                    Division::Modulo => {
                        let remainder = self.with_constant("remsi", &dividend, *by, counter);
                        let positive = self.with_constant("addi", &remainder, *by, counter);
                        self.with_constant("remui", &positive, *by, counter)
                    }
                }
            }
        };
        if shift == 0 {
            value
        } else {
            self.with_constant("addi", &value, shift, counter)
        }
    }

    /// As affine accesses take it, with the values in place.
    pub fn spell_operands(&self, affine: Affine) -> String {
        self.spell(affine, |position| match position {
            ..MAX_SIZES => format!("symbol({})", variable_name(position)),
            _ => variable_name(position),
        })
    }

    fn spell_subscript(&self, subscript: &Subscript, shift: i64) -> Option<String> {
        let spell = |affine: Affine| self.is_affine(&affine).then(|| self.spell_operands(affine));
        match *subscript {
            Subscript::Affine(affine) => spell(affine + shift),
            Subscript::Divided(affine, Division::Floor, by) => {
                Some(format!("({}) floordiv {by} + {shift}", spell(affine)?))
            }
            Subscript::Divided(affine, Division::Modulo, by) => {
                Some(format!("({}) mod {by} + {shift}", spell(affine)?))
            }
            _ => None,
        }
    }

    /// The dialect that can load and store an element, and the `%A[..] : TYPE` for it.
    pub fn address(&mut self, access: &Reference) -> (&'static str, String) {
        let (number, counter) = (access.array, self.program.counter);
        let (array, extents) = (&self.program.arrays[number], &self.extents[number]);
        let (mut name, mut memref) = (array_name(number), self.array_type(number));
        let layout = self.layout(number);
        let is_flat = matches!(layout, Layout::Linearised | Layout::Collapsed);
        let subscripts = access.subscripts.iter().zip(&extents.shifts);
        let spelled = subscripts
            .clone()
            .map(|(subscript, &shift)| self.spell_subscript(subscript, shift));
        if let Some(spelled) = spelled.collect::<Option<Vec<_>>>()
            && !is_flat
            && layout != Layout::Rows
        {
            return (
                "affine",
                format!("{name}[{}] : {memref}", spelled.join(", ")),
            );
        }

        let mut values = Vec::from_iter(
            subscripts.map(|(subscript, &shift)| self.compute_subscript(subscript, shift)),
        );
        if is_flat {
            for (dimension, inner) in (1..).zip(values.split_off(1)) {
                let size = if array.is_static {
                    self.constant(extents.sizes[0][dimension], counter)
                } else {
                    self.convert(format!("{name}_size{dimension}"), Element::Index, counter)
                };
                let row = self.arith("muli", &values[0], &size, counter);
                values[0] = self.arith("addi", &row, &inner, counter);
            }
        }
        let mut values = Vec::from_iter(
            values
                .into_iter()
                .map(|value| self.convert(value, counter, Element::Index)),
        );
        if layout == Layout::Rows {
            let sizes = (1..array.rank).map(|dimension| self.dimension(&name, dimension, &memref));
            let (sizes, row) = (
                joined(sizes, ", "),
                view_type(array.rank - 1, array.element),
            );
            name = self.op(format!(
                "memref.subview {name}[{}{}] [1, {sizes}] [1{}] : {memref} to {row}",
                values.remove(0),
                ", 0".repeat(array.rank - 1),
                ", 1".repeat(array.rank - 1),
            ));
            memref = row;
        }
        (
            "memref",
            format!("{name}[{}] : {memref}", values.join(", ")),
        )
    }
}

/// The value at a position of a point.
pub fn variable_name(position: usize) -> String {
    match position.checked_sub(MAX_SIZES) {
        Some(depth) => format!("%i{depth}"),
        None => format!("%n{position}"),
    }
}

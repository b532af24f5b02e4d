//! Expressions, with no operation that could be undefined.

use super::Printer;
use crate::element::Element::{self, F32, I1, I64, Index};
use crate::program::{Binary, Expr, Reference, Unary};

impl Printer<'_> {
    pub fn constant(&mut self, value: i64, element: Element) -> String {
        match element {
            I1 => self.op(format!("arith.constant {}", value % 2 != 0)),
            _ if element.is_float() => self.op(format!("arith.constant {value}.0 : {element}")),
            _ => self.op(format!("arith.constant {value} : {element}")),
        }
    }

    pub fn arith(&mut self, operation: &str, left: &str, right: &str, element: Element) -> String {
        self.op(format!("arith.{operation} {left}, {right} : {element}"))
    }

    pub fn with_constant(
        &mut self,
        operation: &str,
        left: &str,
        right: i64,
        element: Element,
    ) -> String {
        let right = self.constant(right, element);
        self.arith(operation, left, &right, element)
    }

    pub fn greater(&mut self, left: &str, right: &str, element: Element) -> String {
        let comparison = if element.is_float() {
            "cmpf ogt,"
        } else {
            "cmpi sgt,"
        };
        self.arith(comparison, left, right, element)
    }

    fn select(&mut self, test: &str, left: &str, right: &str, element: Element) -> String {
        self.arith(&format!("select {test},"), left, right, element)
    }

    pub fn convert(&mut self, value: String, from: Element, to: Element) -> String {
        let mut by_way_of = |middle| {
            let value = self.convert(value.clone(), from, middle);
            self.convert(value, middle, to)
        };
        let operation = match (from.is_float(), to.is_float()) {
            _ if from == to => return value,
            // A float may be out of an integer's range, so only its sign is kept.
            (true, false) => {
                let is_positive = self.with_constant("cmpf ogt,", &value, 0, from);
                return self.convert(is_positive, I1, to);
            }
            (false, true) if from == Index => return by_way_of(I64),
            // Hosts differ in whether they round to 16 bits once or twice.
            (_, true) if to.bits() == 16 && from != F32 => return by_way_of(F32),
            (false, true) => "sitofp",
            (true, true) if from.bits() < to.bits() => "extf",
            (true, true) => "truncf",
            _ if from == Index || to == Index => "index_cast",
            _ if from == I1 => "extui",
            _ if from.bits() < to.bits() => "extsi",
            _ => "trunci",
        };
        self.op(format!("arith.{operation} {value} : {from} to {to}"))
    }

    pub fn load(&mut self, access: &Reference, element: Element) -> String {
        let value = match &self.carried {
            Some((carried, value)) if carried == access => value.clone(),
            _ => {
                let (dialect, address) = self.address(access);
                self.op(format!("{dialect}.load {address}"))
            }
        };
        self.convert(value, self.program.arrays[access.array].element, element)
    }

    pub fn store(&mut self, value: String, access: &Reference) {
        match &mut self.carried {
            Some((carried, current)) if carried == access => *current = value,
            _ => {
                let (dialect, address) = self.address(access);
                self.line(format!("{dialect}.store {value}, {address}"));
            }
        }
    }

    pub fn expr(&mut self, expr: &Expr, element: Element) -> String {
        match expr {
            Expr::Load(access) => self.load(access, element),
            Expr::Constant(value) => self.constant(*value, element),
            Expr::Alpha => self.convert("%alpha".into(), self.program.element, element),
            Expr::Position(affine) => {
                let value = self.compute(*affine);
                self.convert(value, self.program.counter, element)
            }
            Expr::Unary(unary, operand) => {
                let operand = self.expr(operand, element);
                self.unary(*unary, &operand, element)
            }
            Expr::Binary(binary, left, right) => {
                let (left, right) = (self.expr(left, element), self.expr(right, element));
                self.binary(*binary, &left, &right, element)
            }
            Expr::Choice(test, left, right) => {
                let (dialect, head) = self.branch(test);
                let result = self.fresh();
                self.open(format!("{result} = {head} -> {element}"));
                let left = self.expr(left, element);
                self.line(format!("{dialect}.yield {left} : {element}"));
                self.reopen("else");
                let right = self.expr(right, element);
                self.line(format!("{dialect}.yield {right} : {element}"));
                self.close("}");
                result
            }
        }
    }

    fn unary(&mut self, unary: Unary, value: &str, element: Element) -> String {
        match (unary, element.is_float()) {
            (Unary::Call, _) => {
                self.callees.insert(element);
                self.op(format!(
                    "func.call @square_{element}({value}) : ({element}) -> {element}"
                ))
            }
            (Unary::Absolute, true) => self.op(format!("math.absf {value} : {element}")),
            (Unary::Root, true) => {
                let positive = self.unary(Unary::Absolute, value, element);
                self.op(format!("math.sqrt {positive} : {element}"))
            }
            (Unary::Wrap, true) => {
                let quarter = self.op(format!("arith.constant 0.25 : {element}"));
                let quotient = self.arith("mulf", value, &quarter, element);
                let whole = self.op(format!("math.floor {quotient} : {element}"));
                let multiple = self.with_constant("mulf", &whole, 4, element);
                let remainder = self.arith("subf", value, &multiple, element);
                self.with_constant("subf", &remainder, 1, element)
            }
            (Unary::Unit, true) => {
                let is_positive = self.with_constant("cmpf ogt,", value, 0, element);
                let (one, minus_one) = (self.constant(1, element), self.constant(-1, element));
                self.select(&is_positive, &one, &minus_one, element)
            }
            (Unary::Unit, false) => self.with_constant("ori", value, 1, element),
            (Unary::Absolute, false) => {
                let negated = self.with_constant("muli", value, -1, element);
                self.arith("maxsi", value, &negated, element)
            }
            (Unary::Wrap | Unary::Root, false) => {
                let shifted = self.with_constant("shrsi", value, 2, element);
                self.arith("xori", value, &shifted, element)
            }
        }
    }

    pub fn binary(&mut self, binary: Binary, left: &str, right: &str, element: Element) -> String {
        let (on_floats, on_integers) = match binary {
            Binary::Add => ("addf", "addi"),
            Binary::Subtract => ("subf", "subi"),
            Binary::Multiply => ("mulf", "muli"),
            Binary::Divide if element.is_float() || element == I1 => ("divf", "xori"),
            Binary::Divide => {
                let small = self.with_constant("andi", right, 1, element);
                let positive = self.with_constant("addi", &small, 1, element);
                return self.arith("divsi", left, &positive, element);
            }
            Binary::Min => ("minimumf", "minsi"),
            Binary::Max => ("maximumf", "maxsi"),
            Binary::OtherMax => ("maxnumf", "maxui"),
            Binary::And => ("minnumf", "andi"),
            Binary::Or => ("maximumf", "ori"),
            Binary::Xor => ("addf", "xori"),
            Binary::SelectLess => {
                let test = self.greater(left, right, element);
                return self.select(&test, right, left, element);
            }
            Binary::SelectGreater => {
                let test = self.greater(right, left, element);
                return self.select(&test, right, left, element);
            }
        };
        let operation = if element.is_float() {
            on_floats
        } else {
            on_integers
        };
        self.arith(operation, left, right, element)
    }

    pub fn define_callees(&mut self) {
        for element in self.callees.clone() {
            self.open(format!(
                "func.func private @square_{element}(%x: {element}) -> {element}"
            ));
            let square = self.binary(Binary::Multiply, "%x", "%x", element);
            self.line(format!("return {square} : {element}"));
            self.close("}");
        }
    }
}

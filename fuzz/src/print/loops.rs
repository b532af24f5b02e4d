//! The spellings of a loop.

use super::subscripts::variable_name;
use super::{Printer, Variable};
use crate::element::Element;
use crate::program::affine::MAX_SIZES;
use crate::program::visit::Inventory;
use crate::program::{Affine, Binary, Expr, Form, Loop, Node, Reference, Subscript};

impl Printer<'_> {
    pub fn nest(&mut self, nest: &Loop) {
        let mut bounds = nest.lower.iter().chain(&nest.upper);
        if nest.spelling.is_affine
            && nest.data_bound.is_none()
            && bounds.all(|bound| self.is_affine(bound))
        {
            self.affine_loop(nest);
        } else {
            self.scf_loop(nest);
        }
    }

    fn affine_loop(&mut self, nest: &Loop) {
        let variable = Variable {
            is_affine: true,
            element: Element::Index,
        };
        let (name, step) = (variable_name(MAX_SIZES + self.loops.len()), nest.step);
        if let ([lower], [upper]) = (&nest.lower[..], &nest.upper[..]) {
            let [lower, upper] = [lower, upper].map(|bound| self.spell_operands(*bound));
            let head = format!("affine.parallel ({name}) = ({lower}) to ({upper}) step ({step})");
            if self.is_parallel(nest) {
                self.open(head);
                return self.body(nest, variable);
            } else if let Some((target, term)) = self.sum(nest)
// `affine.parallel` cannot reduce an `index`.
&& self.program.arrays[target.array].element != Element::Index
            {
                let (element, sum) = (self.program.arrays[target.array].element, self.fresh());
                let kind = if element.is_float() { "addf" } else { "addi" };
                self.open(format!("{sum} = {head} reduce (\"{kind}\") -> {element}"));
                let term = self.term(term, variable, element);
                self.line(format!("affine.yield {term} : {element}"));
                self.close("}");
                let first = self.load(target, element);
                let total = self.binary(Binary::Add, &first, &sum, element);
                return self.store(total, target);
            }
        }
        let (lower, upper) = (
            self.affine_bound("max", &nest.lower),
            self.affine_bound("min", &nest.upper),
        );
        let head = format!("affine.for {name} = {lower} to {upper} step {step}");
        self.plain_loop(nest, variable, &head, "");
    }

    fn scf_loop(&mut self, nest: &Loop) {
        let (is_parallel, sum, counter) =
            (self.is_parallel(nest), self.sum(nest), self.program.counter);
        let element = if is_parallel || sum.is_some() {
            Element::Index
        } else {
            counter
        };
        let variable = Variable {
            is_affine: false,
            element,
        };
        let name = variable_name(MAX_SIZES + self.loops.len());
        let lower = nest
            .lower
            .iter()
            .map(|&bound| self.compute(bound))
            .collect();
        let mut upper = Vec::from_iter(nest.upper.iter().map(|&bound| self.compute(bound)));
        upper.extend(
            nest.data_bound
                .iter()
                .map(|bound| self.load(bound, counter)),
        );
        let [lower, upper] = [("maxsi", lower), ("minsi", upper)].map(|(operation, bounds)| {
            let bound = self.fold(operation, bounds, counter);
            self.convert(bound, counter, element)
        });
        let step = self.constant(nest.step, element);
        let space = format!("({name}) = ({lower}) to ({upper}) step ({step})");
        let yield_next = |printer: &mut Self| {
            let next = printer.arith("addi", &name, &step, element);
            printer.line(format!("scf.yield {next} : {element}"));
        };
        if let Some((target, term)) = sum {
            return self.scf_sum(&space, variable, target, term);
        }
        match nest.spelling.form {
            form if is_parallel => {
                let operation = if form == Form::Forall {
                    "forall"
                } else {
                    "parallel"
                };
                self.open(format!("scf.{operation} {space}"));
                self.body(nest, variable);
            }
            Form::While => {
                self.open(format!(
                    "scf.while ({name} = {lower}) : ({element}) -> {element}"
                ));
                let goes_on = self.arith("cmpi slt,", &name, &upper, element);
                self.line(format!("scf.condition({goes_on}) {name} : {element}"));
                self.reopen("do");
                self.line(format!("^body({name}: {element}):"));
                self.body_until(nest, variable, yield_next);
            }
            Form::Counting => {
                let unused = self.fresh();
                self.open(format!(
                    "scf.for {unused} = {lower} to {upper} step {step} iter_args({name} = {lower}) -> ({element}) : {element}"
                ));
                self.body_until(nest, variable, yield_next);
            }
            _ => {
                let head = format!("scf.for {name} = {lower} to {upper} step {step}");
                self.plain_loop(nest, variable, &head, &format!(" : {element}"));
            }
        }
    }

    fn scf_sum(&mut self, space: &str, variable: Variable, target: &Reference, term: &Expr) {
        let element = self.program.arrays[target.array].element;
        let (first, sum) = (self.load(target, element), self.fresh());
        self.open(format!(
            "{sum} = scf.parallel {space} init ({first}) -> {element}"
        ));
        let term = self.term(term, variable, element);
        self.open(format!("scf.reduce({term} : {element})"));
        self.line(format!("^join(%left: {element}, %right: {element}):"));
        let joined = self.binary(Binary::Add, "%left", "%right", element);
        self.line(format!("scf.reduce.return {joined} : {element}"));
        self.close("}");
        self.close("}");
        self.store(sum, target);
    }

    fn term(&mut self, term: &Expr, variable: Variable, element: Element) -> String {
        self.loops.push(variable);
        let term = self.expr(term, element);
        self.loops.pop();
        term
    }

    /// The accumulator and the term of a loop that is to be a parallel sum, and can be.
    fn sum<'n>(&self, nest: &'n Loop) -> Option<(&'n Reference, &'n Expr)> {
        let target = nest.carried(self.loops.len())?;
        match &nest.body[..] {
            [Node::Assign(_, Expr::Binary(Binary::Add, first, term))]
                if nest.spelling.form == Form::Reducing =>
            {
                (**first == target.load()).then_some((target, &**term))
            }
            _ => None,
        }
    }

    fn is_parallel(&self, nest: &Loop) -> bool {
        matches!(nest.spelling.form, Form::Parallel | Form::Forall) && self.is_independent(nest)
    }

    fn plain_loop(&mut self, nest: &Loop, variable: Variable, head: &str, tail: &str) {
        let Some(accumulator) = nest.carried(self.loops.len()) else {
            self.open(format!("{head}{tail}"));
            return self.body(nest, variable);
        };
        let element = self.program.arrays[accumulator.array].element;
        let (first, result) = (self.load(accumulator, element), self.fresh());
        self.open(format!(
            "{result} = {head} iter_args(%carried = {first}) -> ({element}){tail}"
        ));
        self.carried = Some((accumulator.clone(), "%carried".into()));
        self.body_until(nest, variable, |printer| {
            let last = printer.load(accumulator, element);
            let dialect = if variable.is_affine { "affine" } else { "scf" };
            printer.line(format!("{dialect}.yield {last} : {element}"));
        });
        self.carried = None;
        self.store(result, accumulator);
    }

    fn body(&mut self, nest: &Loop, variable: Variable) {
        self.body_until(nest, variable, |_| {});
    }

    fn body_until(&mut self, nest: &Loop, variable: Variable, terminate: impl FnOnce(&mut Self)) {
        self.loops.push(variable);
        self.block(&nest.body);
        terminate(self);
        self.loops.pop();
        self.close("}");
    }

    fn affine_bound(&self, keyword: &str, bounds: &[Affine]) -> String {
        let (head, texts, operands) = self.bind(bounds);
        match &texts[..] {
            [constant] if operands == "()" => constant.clone(),
            [text] if head == format!("()[{text}]") => format!("%{text}"),
            [text] => format!("affine_map<{head} -> ({text})>{operands}"),
            _ => format!(
                "{keyword} affine_map<{head} -> ({})>{operands}",
                texts.join(", ")
            ),
        }
    }

    /// Whether each iteration surely keeps to its own part of every array that the loop writes.
    fn is_independent(&self, nest: &Loop) -> bool {
        let (inside, depth) = (Inventory::of(&nest.body), self.loops.len());
        let tells_iterations_apart = |subscript: &Subscript| match subscript {
            Subscript::Affine(affine) => affine
                .terms()
                .last()
                .is_some_and(|(position, _)| position == MAX_SIZES + depth),
            _ => false,
        };
        let is_partitioned = |array: usize| {
            let accesses = Vec::from_iter(
                inside
                    .references
                    .iter()
                    .filter(|access| access.array == array),
            );
            accesses[0]
                .subscripts
                .iter()
                .enumerate()
                .any(|(dimension, subscript)| {
                    tells_iterations_apart(subscript)
                        && accesses
                            .iter()
                            .all(|access| access.subscripts[dimension] == *subscript)
                })
        };
        self.program
            .arrays
            .iter()
            .all(|array| array.alias.is_none())
            && inside
                .written
                .iter()
                .all(|array| inside.born.contains(array) || is_partitioned(*array))
    }
}

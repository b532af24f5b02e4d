//! Recognises a loop that keeps its best term and where that was, whatever it does on ties and NaNs.
//!
//! Such a body sees the term and the best so far only through comparisons. So it is run here, on symbols,
//! once for each way in which the two can compare.

use crate::operations::is_speculatable;
use crate::schedule::same_value_by;
use crate::scop::{Model, accesses, products};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::isl::Map;
use polyacc_polyhedral::{Access, InnermostLoop};
use std::cmp::Ordering;
use std::collections::HashMap;

/// What decides the result of a loop.
#[derive(Clone, Copy)]
pub(super) struct Search<'c> {
    /// In the first statement.
    pub term: Value<'c>,
    /// How a better term compares with the best.
    pub better: Ordering,
    pub is_unsigned: bool,
    /// Whether a tie moves the position.
    pub keeps_last: bool,
    /// If a NaN becomes the best for good, whether it also moves the position.
    pub nan_wins: Option<bool>,
}

/// How the term compares with the best.
#[derive(Clone, Copy, PartialEq)]
enum Case {
    Ordered(Ordering),
    /// Whether each of them is a NaN.
    Unordered {
        term: bool,
        best: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Symbol {
    Term,
    Best,
    Truth(bool),
    /// What this one of the loop's results held before.
    Kept(usize),
    /// A function of the counters, and of values from outside.
    Position,
    /// Something that the term is made of.
    Operand,
}

/// A loop's statements, whose writes are all to elements that the loop does not change: its results.
pub(super) struct Body<'m, 'c> {
    pub statements: Vec<Op<'c>>,
    accesses: HashMap<Op<'c>, &'m Access>,
    results: Vec<&'m Access>,
}

impl<'m, 'c> Body<'m, 'c> {
    pub fn new(model: &'m Model<'c>, found: &InnermostLoop) -> Option<Self> {
        let mut body = Self {
            statements: Vec::new(),
            accesses: HashMap::new(),
            results: Vec::new(),
        };
        for id in &found.statements {
            let (op, own) = (model.statements[id.0], &model.scop.statements[id.0]);
            body.statements.push(op);
            for (op, access) in accesses(op).into_iter().zip(&own.accesses) {
                body.accesses.insert(op, access);
                if op.is("polyacc.write") && body.result(op).is_none() {
                    body.results.push(access);
                }
            }
        }
        // No access may meet a result by any other subscripts.
        let is_plain = |(&op, access): (&Op<'c>, &&Access)| {
            let mut same_array = body.results.iter().filter(|own| own.array == access.array);
            access.indirect.is_empty()
                && match body.result(op) {
                    Some(_) => {
                        same_array.count() == 1 && found.is_invariant(&access.function) == Ok(true)
                    }
                    None => same_array.next().is_none(),
                }
        };
        (body.results.len() > 1 && body.accesses.iter().all(is_plain)).then_some(body)
    }

    pub fn function(&self, access: Op<'c>) -> &'m Map {
        &self.accesses[&access].function
    }

    /// Which of the results an access is to.
    pub fn result(&self, op: Op<'c>) -> Option<usize> {
        let access = self.accesses.get(&op)?;
        self.results.iter().position(|own| own.is_like(access))
    }

    /// Whether two values are the same in any iteration, though they may be in different statements.
    pub fn same_value(&self, one: Value<'c>, other: Value<'c>) -> bool {
        same_value_by(
            one,
            other,
            &|one, other| match one.defining_op().zip(other.defining_op()) {
                Some((first, second)) => {
                    let [own, theirs] = [first, second].map(|op| self.accesses.get(&op));
                    self.result(first).is_none()
                        && own
                            .zip(theirs)
                            .is_some_and(|(own, theirs)| own.is_like(theirs))
                }
                None => {
                    let position = |value| {
                        let mut each = self.statements.iter().map(|own| own.body().arguments());
                        each.find_map(|all| all.iter().position(|&own| own == value))
                    };
                    position(one).is_some() && position(one) == position(other)
                }
            },
        )
    }

    pub fn search(&self) -> Option<Search<'c>> {
        let first = self.statements[0];
        let (term, best) = first.body().ops().into_iter().find_map(|op| {
            let sides = op.operands();
            let result = |side: usize| self.result(sides[side].defining_op()?);
            match op.name() {
                "arith.cmpf" | "arith.cmpi" => match (result(0), result(1)) {
                    (None, Some(best)) => Some((sides[0], best)),
                    (Some(best), None) => Some((sides[1], best)),
                    _ => None,
                },
                _ => None,
            }
        })?;
        let slice = products::slice(first, &[term]);
        if slice
            .iter()
            .any(|&op| self.result(op).is_some() || !op.regions().is_empty())
        {
            return None;
        }
        let mut signs = Vec::new();
        let mut outcome = |case| {
            let mut run = Run {
                body: self,
                term,
                case,
                values: HashMap::new(),
                results: (0..self.results.len()).map(Symbol::Kept).collect(),
                signs: &mut signs,
            };
            run.results[best] = Symbol::Best;
            self.statements
                .iter()
                .try_for_each(|own| run.block(own.body()).map(drop))?;
            let (kept, mut moves) = (run.results[best], Vec::new());
            for (number, &own) in run
                .results
                .iter()
                .enumerate()
                .filter(|&(number, _)| number != best)
            {
                moves.push(match own {
                    Symbol::Position => true,
                    _ if own == Symbol::Kept(number) => false,
                    _ => return None,
                });
            }
            let is_alike = moves.iter().all(|&own| own == moves[0]);
            (is_alike && matches!(kept, Symbol::Term | Symbol::Best))
                .then_some((kept == Symbol::Term, moves[0]))
        };
        let (taken, ignored) = ((true, true), (false, false));
        let better =
            match [Ordering::Less, Ordering::Greater].map(|own| outcome(Case::Ordered(own))) {
                outcomes if outcomes == [Some(ignored), Some(taken)] => Ordering::Greater,
                outcomes if outcomes == [Some(taken), Some(ignored)] => Ordering::Less,
                _ => return None,
            };
        let (_, keeps_last) = outcome(Case::Ordered(Ordering::Equal))?;
        let mut nan_wins = None;
        if term.ty().is_float() {
            let mut with = |term, best| outcome(Case::Unordered { term, best });
            // A NaN that is the best must stay so, or else every term after it would count.
            if with(false, true)? != ignored || with(true, true)?.1 {
                return None;
            }
            nan_wins = match with(true, false)? {
                (true, moves) => Some(moves),
                (false, false) => None,
                (false, true) => return None,
            };
        }
        signs.dedup();
        (signs.len() < 2).then_some(Search {
            term,
            better,
            is_unsigned: signs == [false],
            keeps_last,
            nan_wins,
        })
    }
}

/// One iteration, on symbols. `None` stands for anything that is not understood.
struct Run<'r, 'c> {
    body: &'r Body<'r, 'c>,
    term: Value<'c>,
    case: Case,
    values: HashMap<Value<'c>, Symbol>,
    results: Vec<Symbol>,
    /// For each comparison of integers, whether it was signed.
    signs: &'r mut Vec<bool>,
}

impl<'c> Run<'_, 'c> {
    fn get(&self, value: Value<'c>) -> Symbol {
        let truth = value
            .as_constant()
            .filter(|_| value.ty().to_string() == "i1");
        (truth.map(|own| Symbol::Truth(own != 0)))
            .or(self.values.get(&value).copied())
            .unwrap_or(Symbol::Position)
    }

    /// Returns what it yields.
    fn block(&mut self, block: Block<'c>) -> Option<Vec<Symbol>> {
        for op in block.ops() {
            let operands = Vec::from_iter(op.operands().into_iter().map(|own| self.get(own)));
            let results = match (op.name(), &operands[..]) {
                ("scf.yield", _) => return Some(operands),
                ("scf.if", &[Symbol::Truth(holds)]) => match op.entry(usize::from(!holds)) {
                    Some(branch) => self.block(branch)?,
                    None => Vec::new(),
                },
                ("polyacc.write", &[value]) => {
                    self.results[self.body.result(op)?] = value;
                    Vec::new()
                }
                _ if op.results().len() == 1 && op.regions().is_empty() => {
                    vec![self.value(op, &operands)?]
                }
                _ => return None,
            };
            self.values.extend(op.results().into_iter().zip(results));
        }
        Some(Vec::new())
    }

    fn value(&mut self, op: Op<'c>, operands: &[Symbol]) -> Option<Symbol> {
        use Symbol::{Best, Operand, Position, Term, Truth};
        if self.body.same_value(op.result(0), self.term) {
            return Some(Term);
        }
        Some(match (op.name(), operands) {
            ("polyacc.read", _) => self
                .body
                .result(op)
                .map_or(Operand, |own| self.results[own]),
            ("arith.select", &[Truth(holds), then, otherwise]) => {
                if holds {
                    then
                } else {
                    otherwise
                }
            }
            ("arith.andi", &[Truth(one), Truth(other)]) => Truth(one && other),
            ("arith.ori", &[Truth(one), Truth(other)]) => Truth(one || other),
            ("arith.xori", &[Truth(one), Truth(other)]) => Truth(one != other),
            ("arith.cmpf" | "arith.cmpi", &[one @ (Term | Best), other @ (Term | Best)]) => {
                Truth(self.holds(op, self.compare(one, other))?)
            }
            (name, &[one @ (Term | Best), other @ (Term | Best)]) => {
                let (wanted, is_signed) = match name {
                    "arith.maximumf" | "arith.maxsi" => (Ordering::Greater, true),
                    "arith.minimumf" | "arith.minsi" => (Ordering::Less, true),
                    "arith.maxui" => (Ordering::Greater, false),
                    "arith.minui" => (Ordering::Less, false),
                    _ => return None,
                };
                self.signs.push(is_signed);
                match self.compare(one, other) {
                    Some(order) if order == wanted => one,
                    None if self.compare(one, one).is_none() => one,
                    _ => other,
                }
            }
            _ if is_speculatable(op) && operands.iter().all(|&own| own == Position) => Position,
            _ if operands.iter().all(|own| matches!(own, Position | Operand)) => Operand,
            _ => return None,
        })
    }

    /// `None` if either is a NaN.
    fn compare(&self, one: Symbol, other: Symbol) -> Option<Ordering> {
        match self.case {
            Case::Unordered { term, best } => {
                let is_nan = |own| if own == Symbol::Term { term } else { best };
                (!is_nan(one) && !is_nan(other)).then_some(Ordering::Equal)
            }
            Case::Ordered(_) if one == other => Some(Ordering::Equal),
            Case::Ordered(order) if one == Symbol::Term => Some(order),
            Case::Ordered(order) => Some(order.reverse()),
        }
    }

    /// The predicates are numbered as in `arith`.
    fn holds(&mut self, comparison: Op, order: Option<Ordering>) -> Option<bool> {
        use Ordering as O;
        let predicate = usize::try_from(comparison.integer("predicate")?).ok()?;
        if comparison.is("arith.cmpi") {
            self.signs.extend((predicate >= 2).then_some(predicate < 6));
            let tests = [O::is_eq, O::is_ne, O::is_lt, O::is_le, O::is_gt, O::is_ge];
            return Some(tests[if predicate < 6 {
                predicate
            } else {
                predicate - 4
            }](order?));
        }
        let tests = [O::is_eq, O::is_gt, O::is_ge, O::is_lt, O::is_le, O::is_ne];
        Some(match (predicate, order) {
            (_, None) => predicate >= 8,
            (1..=6, Some(order)) => tests[predicate - 1](order),
            (8..=13, Some(order)) => tests[predicate - 8](order),
            _ => matches!(predicate, 7 | 15),
        })
    }
}

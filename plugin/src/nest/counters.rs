//! Inductions, and the bounds of loops.
//!
//! Each loop has a counter that steps by 1. It is the source's variable if that does so, and else starts from 0.

use super::integers::signed_range;
use super::{Nest, Result, Shape, refuse};
use crate::llvm::{Block, Fact, Value};
use crate::polynomial::{Atom, Polynomial};

/// Bounds within this cannot overflow.
const MAX_BOUND: i64 = 1 << 47;

/// The counter runs from `lower` up to `upper`, which it does not reach. That holds only if it runs at all.
#[derive(Clone)]
pub struct Range {
    pub lower: Polynomial,
    pub upper: Polynomial,
}

impl Range {
    pub fn length(&self) -> Polynomial {
        self.upper.clone() - &self.lower
    }
}

/// `left` compared with `right`, as integers.
pub struct Comparison {
    pub left: Polynomial,
    /// Never an unsigned one.
    pub predicate: &'static str,
    pub right: Polynomial,
}

impl Comparison {
    /// What is positive just where an inequality holds.
    pub fn margin(&self) -> Option<Polynomial> {
        let difference = self.right.clone() - &self.left;
        match self.predicate {
            "slt" => Some(difference),
            "sle" => Some(difference + 1),
            "sgt" => Some(-difference),
            "sge" => Some(-difference + 1),
            _ => None,
        }
    }
}

impl Nest<'_> {
    fn start(&mut self, number: usize) -> Polynomial {
        let Shape {
            entry, latch, test, ..
        } = self.shapes[&number];
        let counts = |&phi: &Value| {
            let next = phi.coming_from(latch);
            next.is("add")
                && next.operand(0) == phi
                && next.operand(1).as_integer() == Some(1)
                && phi.ty().width() >= Some(32)
        };
        let is_tested = |phi: &Value| {
            test.operands()
                .iter()
                .any(|own| [*phi, phi.coming_from(latch)].contains(own))
        };
        let counters = self.loops.header(number).phis().into_iter().filter(counts);
        let first = counters
            .min_by_key(|own| !is_tested(own))
            .map(|own| own.coming_from(entry));
        first.map_or(Polynomial::default(), |first| {
            self.polynomial_in(first, entry)
        })
    }

    /// A counter has its last value after its loop.
    pub(super) fn polynomial_in(&mut self, value: Value, block: Block) -> Polynomial {
        let own = self.polynomial(value);
        self.seen_from(own, block)
    }

    fn seen_from(&mut self, mut value: Polynomial, block: Block) -> Polynomial {
        loop {
            let ended = value.atoms().filter_map(|atom| match atom {
                Atom::Counter(number) if !self.loops.contains(number, block) => Some(number),
                _ => None,
            });
            match ended
                .max()
                .and_then(|number| Some((number, self.range(number).ok()?)))
            {
                Some((number, range)) => {
                    value = value.with(Atom::Counter(number), &(range.upper - 1))
                }
                None => return value,
            }
        }
    }

    /// The iterations of a loop before the current one.
    fn elapsed(&mut self, number: usize) -> Polynomial {
        -self.start(number) + Atom::Counter(number)
    }

    fn shape_of(&self, phi: Value) -> Option<(usize, Shape)> {
        let number = self
            .loops
            .headed_by(phi.block().filter(|_| phi.is("phi"))?)?;
        Some((number, *self.shapes.get(&number)?))
    }

    pub(super) fn induction(&mut self, phi: Value) -> Option<Polynomial> {
        let (number, Shape { entry, latch, .. }) = self.shape_of(phi)?;
        let (first, next, counter) = (
            self.polynomial_in(phi.coming_from(entry), entry),
            phi.coming_from(latch),
            Atom::Counter(number),
        );
        let mut may_wrap = false;
        if let Some(step) = self.step(phi, &mut may_wrap) {
            let value = first + self.elapsed(number) * step;
            let width = phi.ty().width().filter(|&own| own < 64 && may_wrap);
            self.obligations
                .extend(width.map(|width| (phi, value.clone(), signed_range(width))));
            return Some(value);
        }
        // A pointer or a size that is loaded again, in case a store has changed it.
        if self.defines(next)
            && first.is_invariant()
            && first.as_constant().is_none()
            && self.is_invariant(next)
        {
            let next = self.polynomial(next);
            self.assumptions
                .extend([first.clone() - &next, next.clone() - first]);
            return Some(next);
        }
        // LLVM carries over a value of the last iteration, such as `i + 1`, rather than compute it again.
        let is_simple = |own: &Value| *own != phi && self.shape_of(*own).is_some();
        let source = [next].into_iter().chain(next.operands()).find(is_simple)?;
        self.step(source, &mut false)?;
        let before = self
            .polynomial_in(next, latch)
            .with(counter, &(Polynomial::from(counter) - 1));
        let is_known = !self.varies_in(number, &before.with(counter, &0.into()));
        (is_known && before.with(counter, &self.start(number)) == first).then_some(before)
    }

    /// What each iteration adds to a phi, if that is always the same.
    fn step(&mut self, phi: Value, may_wrap: &mut bool) -> Option<Polynomial> {
        let (number, shape) = self.shape_of(phi)?;
        let step = self.distance(phi, phi.coming_from(shape.latch), may_wrap)?;
        Some(self.seen_from(step, shape.latch)).filter(|step| !self.varies_in(number, step))
    }

    /// `value - phi`, if a chain of sums leads from one to the other.
    fn distance(&mut self, phi: Value, value: Value, may_wrap: &mut bool) -> Option<Polynomial> {
        let (value, number) = (self.resolve(value), self.shape_of(phi)?.0);
        if value == phi || !self.loops.defines(number, value) {
            return (value == phi).then(Polynomial::default);
        }
        *may_wrap |= matches!(value.operation(), "add" | "sub") && !value.has(Fact::NoSignedWrap);
        match (value.operation(), &value.operands()[..]) {
            ("getelementptr", &[base, ..]) => {
                Some(self.distance(phi, base, may_wrap)? + self.offset(value)?)
            }
            ("sub", &[rest, term]) => {
                Some(self.distance(phi, rest, may_wrap)? - self.polynomial(term))
            }
            ("add", &[one, other]) => {
                // Trying both would take exponential time, and a step is seldom computed in the loop.
                let is_second = other == phi || !self.loops.defines(number, self.resolve(one));
                let [rest, term] = if is_second {
                    [other, one]
                } else {
                    [one, other]
                };
                Some(self.distance(phi, rest, may_wrap)? + self.polynomial(term))
            }
            ("phi", _) => {
                let (inner, shape) = self.shape_of(value).filter(|&(inner, _)| inner != number)?;
                let first = self.distance(phi, value.coming_from(shape.entry), may_wrap)?;
                Some(first + self.elapsed(inner) * self.step(value, may_wrap)?)
            }
            _ => None,
        }
    }

    pub fn is_induction(&mut self, phi: Value) -> bool {
        let is_itself = |nest: &Self, atom| nest.symbol(atom) == Some(&super::Symbol::Value(phi));
        self.shape_of(phi).is_some()
            && phi.ty().width().is_some()
            && !self
                .polynomial(phi)
                .atoms()
                .any(|atom| is_itself(self, atom))
    }

    /// `test`, or its negation, as it is in `block`. `is_natural` must vouch for the operands of an unsigned one.
    fn comparison(
        &mut self,
        test: Value,
        holds: bool,
        block: Block,
        is_natural: impl Fn(&mut Self, &Polynomial) -> bool,
    ) -> Option<Comparison> {
        const PREDICATES: [&str; 6] = ["eq", "slt", "sle", "ne", "sge", "sgt"];
        let ty = Some(test).filter(|own| own.is("icmp"))?.operand(0).ty();
        ty.width().filter(|&own| own >= 32)?;
        let position = PREDICATES
            .iter()
            .position(|own| *own == test.predicate().replace('u', "s"))?;
        let [left, right] = [0, 1].map(|side| self.polynomial_in(test.operand(side), block));
        let is_signed =
            !test.predicate().starts_with('u') || test.has(Fact::SameSign) || ty.is_pointer();
        let predicate = PREDICATES[(position + if holds { 0 } else { 3 }) % 6];
        (is_signed || is_natural(self, &left) && is_natural(self, &right)).then_some(Comparison {
            left,
            predicate,
            right,
        })
    }

    /// For an unsigned `a < b`, where `a` may well be negative, `a` and `b`. That is how LLVM tests `0 <= a && a < b`.
    /// The last is whether the test is true just then, rather than false.
    pub fn range_check(&mut self, test: Value) -> Option<(Polynomial, Polynomial, bool)> {
        let (side, slack) = match test.predicate() {
            _ if !test.is("icmp")
                || test.has(Fact::SameSign)
                || test.operand(0).ty().width() < Some(32) =>
            {
                return None;
            }
            "ult" => (0, 0),
            "ule" => (0, 1),
            "ugt" => (1, 0),
            "uge" => (1, 1),
            _ => return None,
        };
        let block = test.block()?;
        let [less, more] =
            [side, 1 - side].map(|side| self.polynomial_in(test.operand(side), block));
        let may_be_negative = |own: &Polynomial| {
            self.extreme(own, false, |_, _| None)
                .is_some_and(|own| own.0.typical() < 0)
        };
        let (value, end, is_inside) = match (may_be_negative(&less), may_be_negative(&more)) {
            (true, false) => (less, more + slack, true),
            (false, true) => (more, less + (1 - slack), false),
            _ => return None,
        };
        self.assume_within(&end, [i64::from(is_inside == (slack == 1)), i64::MAX])
            .then_some((value, end, is_inside))
    }

    /// A branch's test, where it compares integers.
    pub fn condition(&mut self, test: Value, holds: bool) -> Option<Comparison> {
        let is_natural = |nest: &mut Self, own: &Polynomial| nest.assume_within(own, [0, i64::MAX]);
        let mut found = self.comparison(test, holds, test.block()?, is_natural)?;
        // What cannot be negative is positive if it is not zero.
        let is_counter = |atom| matches!(atom, Atom::Counter(_));
        if found.predicate == "ne"
            && found.right == 0.into()
            && found.left.atoms().all(is_counter)
            && is_natural(self, &found.left)
        {
            found.predicate = "sgt";
        }
        Some(found)
    }

    /// An inner loop with no range goes on for as long as its test says.
    pub(super) fn count_or_test(&mut self, number: usize) -> Result<()> {
        let obligations = self.obligations.len();
        match self.range(number) {
            Err(_)
                if !self.sequence.loops.contains(&number)
                    && self.obligations.len() == obligations =>
            {
                let start = self.start(number);
                self.whiles.insert(number, start);
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    pub fn range(&mut self, number: usize) -> Result<Range> {
        if let Some(known) = self.ranges.get(&number) {
            return Ok(known.clone());
        }
        let at = self.shapes[&number].latch.terminator();
        let is_new = !self.counting.contains(&number);
        self.counting.push(number);
        let found = is_new.then(|| self.count(number)).flatten();
        self.counting.pop();
        let Some(range) = found else {
            return refuse(
                at,
                "the number of its iterations is not known when it starts",
            );
        };
        for atom in range
            .lower
            .atoms()
            .chain(range.upper.atoms())
            .filter(|own| own.is_invariant())
        {
            self.assume_within(&atom.into(), [-MAX_BOUND, MAX_BOUND]);
        }
        self.ranges.insert(number, range.clone());
        Ok(range)
    }

    fn count(&mut self, number: usize) -> Option<Range> {
        let (
            Shape {
                latch,
                test,
                goes_on_if,
                ..
            },
            counter,
        ) = (self.shapes[&number], Atom::Counter(number));
        let found = self.comparison(test, goes_on_if, latch, |nest, own| {
            nest.obligations.push((test, own.clone(), [0, i64::MAX]));
            true
        })?;
        let mut margin = found.margin().unwrap_or(found.right - found.left);
        let mut step = -margin.cofactor(&[counter]).as_constant()?;
        if found.predicate == "ne" && step < 0 {
            (margin, step) = (-margin, -step);
        }
        // A narrow counter that misses its bound comes round again.
        let may_miss =
            found.predicate == "ne" && step > 1 && test.operand(0).ty().width() < Some(64);
        let rest = margin + Polynomial::from(counter) * step;
        if step <= 0 || found.predicate == "eq" || may_miss || self.varies_in(number, &rest) {
            return None;
        }
        Some(Range {
            lower: self.start(number),
            upper: self.quotient(&(rest + (step - 1)), step) + 1,
        })
    }
}

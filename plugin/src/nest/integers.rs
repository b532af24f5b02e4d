//! Integers and pointers as polynomials. Each stands for the value with its sign.

use super::{Nest, Result, refuse};
use crate::llvm::{Fact, Value};
use crate::polynomial::{Atom, Polynomial};

const MAX_TERMS: usize = 24;
const MAX_DEGREE: usize = 4;
/// Narrower arithmetic is often meant to wrap.
const MIN_WIDTH: u32 = 32;

/// What an atom stands for, unless it is a loop's counter.
#[derive(Clone, PartialEq)]
pub enum Symbol {
    Value(Value),
    /// Rounded down.
    Quotient(Polynomial, i64),
    /// The pointer that a load finds at this address of a table.
    Row(Value, Polynomial),
    /// From the first row to the second, in a table with so many entries, which are `step` apart.
    Pitch {
        first: Polynomial,
        step: i64,
        count: Polynomial,
    },
}

pub(super) fn signed_range(width: u32) -> [i64; 2] {
    let most = i64::MAX >> (64 - width);
    [-most - 1, most]
}

fn is_natural(value: Value) -> bool {
    match value.operation() {
        _ if value.has(Fact::Natural) => true,
        "select" => is_natural(value.operand(1)) && is_natural(value.operand(2)),
        "trunc" => value.has(Fact::NoSignedWrap) && value.operand(0).has(Fact::Natural),
        _ => value.as_integer().is_some_and(|own| own >= 0),
    }
}

impl Nest<'_> {
    pub fn polynomial(&mut self, value: Value) -> Polynomial {
        let value = self.resolve(value);
        if let Some(constant) = value.as_integer() {
            return constant.into();
        }
        if let Some(known) = self.polynomials.get(&value) {
            return known.clone();
        }
        // It stands for itself in any cycle through a phi.
        let itself = self.atom(Symbol::Value(value));
        self.polynomials.insert(value, itself.clone());
        let is_small = |own: &Polynomial| {
            own.terms().count() <= MAX_TERMS && own.leading().0.len() <= MAX_DEGREE
        };
        let found = self.expand(value).filter(is_small).unwrap_or(itself);
        self.polynomials.insert(value, found.clone());
        found
    }

    pub(super) fn atom(&mut self, symbol: Symbol) -> Polynomial {
        let is_invariant = match &symbol {
            Symbol::Value(value) => self.is_invariant(*value),
            Symbol::Quotient(dividend, _) => dividend.is_invariant(),
            Symbol::Row(..) | Symbol::Pitch { .. } => true,
        };
        let number = self
            .symbols
            .iter()
            .position(|own| *own == symbol)
            .unwrap_or_else(|| {
                self.symbols.push(symbol);
                self.symbols.len() - 1
            });
        if is_invariant {
            Atom::Invariant(number)
        } else {
            Atom::Varying(number)
        }
        .into()
    }

    pub fn symbol(&self, atom: Atom) -> Option<&Symbol> {
        match atom {
            Atom::Counter(_) => None,
            Atom::Varying(number) | Atom::Invariant(number) => Some(&self.symbols[number]),
        }
    }

    pub(super) fn as_pointer(&self, atom: Atom) -> Option<Value> {
        match self.symbol(atom)? {
            Symbol::Value(value) | Symbol::Row(value, _) if value.ty().is_pointer() => Some(*value),
            _ => None,
        }
    }

    /// A difference of pointers is a size, and so is hidden in an atom too.
    pub fn quotient(&mut self, dividend: &Polynomial, divisor: i64) -> Polynomial {
        let whole =
            dividend.map_coefficients(|own| if own % divisor == 0 { own / divisor } else { 0 });
        let whole = whole.part(|atoms| atoms.iter().all(|&own| self.as_pointer(own).is_none()));
        let rest = dividend.clone() - whole.clone() * divisor;
        match rest.as_constant() {
            Some(constant) => whole + constant.div_euclid(divisor),
            None => whole + self.atom(Symbol::Quotient(rest, divisor)),
        }
    }

    fn expand(&mut self, value: Value) -> Option<Polynomial> {
        let width = value.ty().width().filter(|&own| own >= MIN_WIDTH)?;
        let operands = value.operands();
        let is_wide = |own: &Value| own.ty().width() >= Some(MIN_WIDTH);
        let constant = operands.get(1).and_then(|own| own.as_integer());
        let result = match (value.operation(), constant) {
            ("phi", _) => return self.induction(value),
            // The code before the nest may go round such a loop.
            _ if self.is_in_an_earlier_loop(value) => return None,
            ("load", _) if self.hoisted.contains(&value) => return self.same_load(value),
            ("load", _) => return self.row(value),
            ("getelementptr", _) => {
                return Some(self.offset(value)? + self.polynomial(operands[0]));
            }
            _ if !operands.iter().all(is_wide) => return None,
            ("sext", _) => return Some(self.polynomial(operands[0])),
            ("ptrtoint", _) if width == 64 => return Some(self.polynomial(operands[0])),
            ("zext", _) => {
                let own = self.polynomial(operands[0]);
                return (value.has(Fact::NotNegative)
                    || self.keeps_within(value, &own, [0, i64::MAX]))
                .then_some(own);
            }
            ("and", Some(mask @ (0x7fff_ffff | 0xffff_ffff))) => {
                let own = self.polynomial(operands[0]);
                return self.keeps_within(value, &own, [0, mask]).then_some(own);
            }
            ("ashr", Some(shift @ 1..=32)) if width == 64 => {
                let own = self.polynomial(operands[0]).divided(1 << shift)?;
                return self
                    .keeps_within(value, &own, signed_range(64 - shift as u32))
                    .then_some(own);
            }
            ("trunc", _) => self.polynomial(operands[0]),
            ("xor", Some(-1)) => return Some(-self.polynomial(operands[0]) - 1),
            ("or", _) if value.has(Fact::Disjoint) => {
                return Some(self.polynomial(operands[0]) + self.polynomial(operands[1]));
            }
            ("add", _) => self.polynomial(operands[0]) + self.polynomial(operands[1]),
            ("sub", _) => self.polynomial(operands[0]) - self.polynomial(operands[1]),
            ("mul", _) => self.polynomial(operands[0]) * self.polynomial(operands[1]),
            ("shl", Some(shift @ 0..63)) => self.polynomial(operands[0]) * (1 << shift),
            _ => return None,
        };
        (width == 64
            || value.has(Fact::NoSignedWrap)
            || self.keeps_within(value, &result, signed_range(width)))
        .then_some(result)
    }

    /// In the test of a loop that is being counted, nothing wraps before the first value that would. So that is shown later.
    fn keeps_within(&mut self, at: Value, value: &Polynomial, range: [i64; 2]) -> bool {
        let is_open = value
            .atoms()
            .any(|atom| matches!(atom, Atom::Counter(number) if self.counting.contains(&number)));
        self.obligations
            .extend(is_open.then(|| (at, value.clone(), range)));
        is_open || self.assume_within(value, range)
    }

    /// The bytes that a `getelementptr` adds.
    pub(super) fn offset(&mut self, address: Value) -> Option<Polynomial> {
        let terms = address.offsets(self.module)?.into_iter();
        terms
            .into_iter()
            .try_fold(Polynomial::default(), |sum, (index, scale)| match index {
                Some(index) => index
                    .ty()
                    .width()
                    .map(|_| sum + self.polynomial(index) * scale),
                None => Some(sum + scale),
            })
    }

    fn is_in_an_earlier_loop(&self, value: Value) -> bool {
        let number = value
            .block()
            .filter(|_| !self.defines(value))
            .and_then(|block| self.loops.around(block).next());
        number.is_some_and(|number| !self.loops.contains(number, self.loops.header(self.root)))
    }

    /// Hoisted loads of one address give one value.
    fn same_load(&mut self, load: Value) -> Option<Polynomial> {
        let address = self.polynomial(load.operand(0));
        let mut hoisted = self
            .hoisted
            .clone()
            .into_iter()
            .take_while(|&own| own != load);
        let first = hoisted
            .find(|own| own.ty() == load.ty() && self.polynomial(own.operand(0)) == address)?;
        Some(self.polynomial(first))
    }

    /// A bound of `value` that is the same throughout the nest, with the coefficients that it takes to be positive.
    /// `other` bounds an atom that is no counter.
    pub(super) fn extreme(
        &self,
        value: &Polynomial,
        is_upper: bool,
        other: impl Fn(Atom, bool) -> Option<Polynomial>,
    ) -> Option<(Polynomial, Vec<Polynomial>)> {
        let (mut value, mut positive) = (value.clone(), Vec::new());
        // The bounds of inner loops mention outer ones.
        while let Some(atom) = { value.atoms().filter(|own| !own.is_invariant()).max() } {
            let factor = Some(value.cofactor(&[atom])).filter(Polynomial::is_invariant)?;
            let grows = factor.leading().1 > 0;
            positive.push(if grows { factor } else { -factor });
            let end = match atom {
                Atom::Counter(number) if grows == is_upper => {
                    self.ranges.get(&number)?.upper.clone() - 1
                }
                Atom::Counter(number) => self.ranges.get(&number)?.lower.clone(),
                _ => other(atom, grows == is_upper)?,
            };
            value = value.with(atom, &end);
        }
        Some((value, positive))
    }

    /// Says whether that can be checked before the nest. A bound of `i64` is taken to hold.
    pub(super) fn assume_within(&mut self, value: &Polynomial, [least, most]: [i64; 2]) -> bool {
        let by_type = |atom: Atom, is_upper: bool| match self.symbol(atom)? {
            Symbol::Value(own) if own.is("zext") => {
                let width = own
                    .operand(0)
                    .ty()
                    .width()
                    .filter(|&own| own < MIN_WIDTH || !is_upper)?;
                Some(if is_upper { (1 << width) - 1 } else { 0 }.into())
            }
            Symbol::Value(own) if !is_upper && is_natural(*own) => Some(0.into()),
            _ => None,
        };
        let mut needed = Vec::new();
        for (is_upper, limit) in [(false, least), (true, most)]
            .into_iter()
            .filter(|&(_, own)| own != i64::MAX)
        {
            let Some((end, positive)) = self.extreme(value, is_upper, by_type) else {
                return false;
            };
            needed.extend(positive);
            needed.push(if is_upper { -end + limit } else { end - limit });
        }
        let is_possible = needed
            .iter()
            .all(|own| own.as_constant().is_none_or(|own| own >= 0));
        needed.retain(|own| is_possible && own.as_constant().is_none());
        self.assumptions.extend(needed);
        is_possible
    }

    pub(super) fn is_surely_positive(&self, value: &Polynomial) -> bool {
        let least = self.extreme(value, false, |_, _| None);
        least.is_some_and(|(least, factors)| {
            factors
                .iter()
                .chain([&least])
                .all(|own| own.as_constant() > Some(0))
        })
    }

    /// Follows all other analysis, which may have added some.
    pub fn meet_obligations(&mut self) -> Result<()> {
        while let Some((at, value, range)) = self.obligations.pop() {
            if !self.assume_within(&value, range) {
                return refuse(at, "a counter may wrap");
            }
        }
        Ok(())
    }

    /// Whether `value` may differ between the iterations of a loop.
    pub(super) fn varies_in(&self, number: usize, value: &Polynomial) -> bool {
        value.atoms().any(|atom| match (atom, self.symbol(atom)) {
            (Atom::Counter(own), _) => self.loops.within(number).any(|inner| inner == own),
            (Atom::Varying(_), Some(Symbol::Value(own))) => self.loops.defines(number, *own),
            (_, Some(Symbol::Quotient(dividend, _))) => self.varies_in(number, dividend),
            _ => false,
        })
    }
}

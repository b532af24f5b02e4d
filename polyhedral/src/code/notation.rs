//! Expressions and conditions in C's notation. `floord` and `mod` round down, as in isl.

use std::fmt::{Display, Formatter, Result};

use super::{Atom, Cond, Expr, Var};
use crate::isl::tuple;

impl Expr {
    /// It as a factor of a product: in parentheses if it is a sum.
    pub fn as_factor(&self) -> String {
        match self.terms().count() + usize::from(self.constant() != 0) {
            0 | 1 => self.to_string(),
            _ => format!("({self})"),
        }
    }

    /// It without the cases that only small parameters reach.
    pub(crate) fn for_large_parameters(&self) -> Self {
        let term = |(atom, factor): (&Atom, i64)| {
            let extreme = |operands: &[Self], sign: i64, join: fn(Vec<Self>) -> Self| {
                let all = Vec::from_iter(operands.iter().map(Self::for_large_parameters));
                let loses = |own: &&Self| all.iter().any(|rival| ((rival - own) * sign).grows());
                join(all.iter().filter(|own| !loses(own)).cloned().collect())
            };
            let value = match atom {
                Atom::Select(condition, then, otherwise) => Self::select(
                    condition.for_large_parameters(),
                    then.for_large_parameters(),
                    otherwise.for_large_parameters(),
                ),
                Atom::FloorDiv(operand, divisor) => {
                    operand.for_large_parameters().floor_div(*divisor)
                }
                Atom::Min(operands) => extreme(operands, -1, Self::least),
                Atom::Max(operands) => extreme(operands, 1, Self::greatest),
                Atom::Var(_) | Atom::Mod(..) => atom.clone().into(),
            };
            value * factor
        };
        self.terms()
            .map(term)
            .fold(self.constant().into(), |sum: Self, term| sum + term)
    }

    /// Whether it has parameters, and grows with each.
    fn grows(&self) -> bool {
        self.as_constant().is_none()
            && self
                .terms()
                .all(|(atom, factor)| matches!(atom, Atom::Var(Var::Param(_))) && factor > 0)
    }
}

impl Cond {
    fn for_large_parameters(&self) -> Self {
        match self {
            Self::AtMost(low, high) if (high - low).grows() => Self::TRUE,
            Self::AtMost(one, other) | Self::Equal(one, other) if (one - other).grows() => {
                Self::any([])
            }
            Self::All(operands) => Self::all(operands.iter().map(Self::for_large_parameters)),
            Self::Any(operands) => Self::any(operands.iter().map(Self::for_large_parameters)),
            _ => self.clone(),
        }
    }
}

impl Display for Expr {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        // `p0 - c1` reads better than `-c1 + p0`.
        let mut terms = Vec::from_iter(self.terms());
        terms.sort_by_key(|&(_, factor)| factor < 0);
        let sign = |number: i64| if number < 0 { " - " } else { " + " };
        for (position, &(atom, factor)) in terms.iter().enumerate() {
            formatter.write_str(match position {
                0 if factor < 0 => "-",
                0 => "",
                _ => sign(factor),
            })?;
            match factor.unsigned_abs() {
                1 => write!(formatter, "{atom}")?,
                size => write!(formatter, "{size} * {atom}")?,
            }
        }
        match self.constant() {
            constant if terms.is_empty() => write!(formatter, "{constant}"),
            0 => Ok(()),
            constant => write!(formatter, "{}{}", sign(constant), constant.unsigned_abs()),
        }
    }
}

impl Display for Atom {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        match self {
            Self::Var(var) => write!(formatter, "{var}"),
            Self::FloorDiv(operand, divisor) => write!(formatter, "floord({operand}, {divisor})"),
            Self::Mod(operand, divisor) => write!(formatter, "mod({operand}, {divisor})"),
            Self::Min(operands) => write!(formatter, "min({})", tuple(operands)),
            Self::Max(operands) => write!(formatter, "max({})", tuple(operands)),
            Self::Select(condition, then, otherwise) => {
                write!(formatter, "({condition} ? {then} : {otherwise})")
            }
        }
    }
}

impl Display for Cond {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        let (operands, operator, neutral) = match self {
            Self::AtMost(low, high) if low.as_constant().is_some() => {
                return write!(formatter, "{high} >= {low}");
            }
            Self::AtMost(low, high) => return write!(formatter, "{low} <= {high}"),
            Self::Equal(one, other) => return write!(formatter, "{one} == {other}"),
            Self::Within(index, extent) => {
                return write!(formatter, "({index} >= 0 && {index} < {extent})");
            }
            Self::All(operands) => (operands, " && ", "1"),
            Self::Any(operands) => (operands, " || ", "0"),
        };
        let grouped = Vec::from_iter(operands.iter().map(|operand| match operand {
            Self::All(_) | Self::Any(_) => format!("({operand})"),
            _ => operand.to_string(),
        }));
        if grouped.is_empty() {
            return formatter.write_str(neutral);
        }
        formatter.write_str(&grouped.join(operator))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_and_groups_are_written_as_in_c() {
        let (size, counter) = (Expr::from(Var::Param(0)), Expr::from(Var::Counter(1)));
        let rest = &counter.floor_div(4) - &(size.clone() * 2) + -1;
        assert_eq!(rest.to_string(), "floord(c1, 4) - 2 * p0 - 1");
        assert_eq!((size.clone() * -1).to_string(), "-p0");
        let ends = [
            Cond::Equal(counter.clone(), 0.into()),
            Cond::AtMost(size.clone(), counter),
        ];
        let condition = Cond::all([Cond::AtMost(1.into(), size), Cond::any(ends)]);
        assert_eq!(condition.to_string(), "p0 >= 1 && (c1 == 0 || p0 <= c1)");
    }
}

//! Formulas over affine expressions, which print in isl's syntax.

use super::expr::{Affine, Atom, join};
use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    Less(Affine, Affine),
    AtMost(Affine, Affine),
    Equal(Affine, Affine),
    All(Vec<Self>),
    Any(Vec<Self>),
}

use Condition::{All, Any, AtMost, Equal, Less};

impl Condition {
    pub fn constant(holds: bool) -> Self {
        if holds { All(vec![]) } else { Any(vec![]) }
    }

    /// `slack >= 0`, with no negative term on either side.
    pub fn not_negative(slack: &Affine) -> Self {
        let sides = || {
            let greater = slack.part(|atom| slack.coefficient(atom) > 0);
            let greater = greater.offset(slack.constant().max(0))?;
            let lesser = greater.minus(slack)?;
            Some(match slack.constant() {
                ..0 => Less(lesser.offset(-1)?, greater),
                _ => AtMost(lesser, greater),
            })
        };
        sides().unwrap_or_else(|| AtMost(0.into(), slack.clone()))
    }

    pub fn not(&self) -> Self {
        match self.clone() {
            Less(left, right) => AtMost(right, left),
            AtMost(left, right) => Less(right, left),
            Equal(left, right) => Any(vec![Less(left.clone(), right.clone()), Less(right, left)]),
            All(parts) => Any(parts.iter().map(Self::not).collect()),
            Any(parts) => All(parts.iter().map(Self::not).collect()),
        }
    }

    /// The conditions whose conjunction it is.
    pub fn conjuncts(self) -> Vec<Self> {
        match self {
            All(parts) => parts.into_iter().flat_map(Self::conjuncts).collect(),
            Any(mut parts) if parts.len() == 1 => parts.remove(0).conjuncts(),
            other => vec![other],
        }
    }

    /// For an inequality, what it says is not negative.
    pub fn slack(&self) -> Option<Affine> {
        match self {
            Less(left, right) => right.minus(left)?.offset(-1),
            AtMost(left, right) => right.minus(left),
            _ => None,
        }
    }

    pub fn variables(&self) -> Vec<&Atom> {
        match self {
            Less(left, right) | AtMost(left, right) | Equal(left, right) => {
                [left.variables(), right.variables()].concat()
            }
            All(parts) | Any(parts) => parts.iter().flat_map(Self::variables).collect(),
        }
    }

    /// The number of its comparisons and constants.
    pub fn size(&self) -> usize {
        match self {
            All(parts) | Any(parts) => parts.iter().map(Self::size).sum::<usize>().max(1),
            _ => 1,
        }
    }

    pub fn is_invariant(&self) -> bool {
        self.variables().into_iter().all(Atom::is_invariant)
    }

    /// With `change` applied to each expression.
    pub fn map(&self, change: &impl Fn(&Affine) -> Option<Affine>) -> Option<Self> {
        let each = |parts: &[Self]| Option::from_iter(parts.iter().map(|part| part.map(change)));
        Some(match self {
            Less(left, right) => Less(change(left)?, change(right)?),
            AtMost(left, right) => AtMost(change(left)?, change(right)?),
            Equal(left, right) => Equal(change(left)?, change(right)?),
            All(parts) => All(each(parts)?),
            Any(parts) => Any(each(parts)?),
        })
    }

    /// Whether it holds where expressions have the values that `value` gives.
    pub fn holds(&self, value: &impl Fn(&Affine) -> Option<i64>) -> Option<bool> {
        let each = |parts: &[Self]| -> Option<Vec<bool>> {
            parts.iter().map(|part| part.holds(value)).collect()
        };
        Some(match self {
            Less(left, right) => value(left)? < value(right)?,
            AtMost(left, right) => value(left)? <= value(right)?,
            Equal(left, right) => value(left)? == value(right)?,
            All(parts) => !each(parts)?.contains(&false),
            Any(parts) => each(parts)?.contains(&true),
        })
    }

    /// Whether isl proves that it holds for no values of its variables.
    pub fn is_surely_false(&self) -> bool {
        let variables = join(BTreeSet::from_iter(self.variables()), ", ");
        polyacc_polyhedral::isl::is_surely_empty(&format!("{{ [{variables}] : {self} }}"))
    }

    /// Whether isl proves that it follows from `premises`.
    pub fn follows_from(&self, premises: &[Self]) -> bool {
        premises.contains(self) || All([premises, &[self.not()]].concat()).is_surely_false()
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Less(left, right) => write!(f, "{left} < {right}"),
            AtMost(left, right) => write!(f, "{left} <= {right}"),
            Equal(left, right) => write!(f, "{left} = {right}"),
            All(parts) if parts.is_empty() => f.write_str("true"),
            Any(parts) if parts.is_empty() => f.write_str("false"),
            Any(parts) => write!(f, "({})", join(parts, " or ")),
            All(parts) => {
                let mut parts = parts.iter().peekable();
                while let Some(part) = parts.next() {
                    write!(f, "{part}")?;
                    if let (AtMost(_, middle), Some(Less(same, upper))) = (part, parts.peek())
                        && middle == same
                    {
                        write!(f, " < {upper}")?;
                        parts.next();
                    }
                    if parts.peek().is_some() {
                        f.write_str(" and ")?;
                    }
                }
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn isl_decides_what_follows() {
        let (i, n) = (Affine::iterator(0), Affine::from(Atom::Param(0)));
        let range = [AtMost(0.into(), i.clone()), Less(i.clone(), n.clone())];
        assert_eq!(All(range.to_vec()).to_string(), "0 <= i0 < p0");
        assert!(Less(0.into(), n).follows_from(&range));
        assert!(!Equal(0.into(), i).follows_from(&range));
        assert!(Condition::constant(false).is_surely_false());
        assert!(!Condition::constant(true).is_surely_false());
    }
}

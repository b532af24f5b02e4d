//! Conditions on integer expressions.

use super::{Bindings, Expr};

/// A condition. Evaluating one has no effect and cannot trap, so none needs to short-circuit.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cond {
    /// The first is at most the second.
    AtMost(Expr, Expr),
    /// The two are equal.
    Equal(Expr, Expr),
    /// The first is from 0 up to, but not including, the second, which is not negative.
    Within(Expr, Expr),
    /// All hold. With no operands, true.
    All(Vec<Cond>),
    /// At least one holds. With no operands, false.
    Any(Vec<Cond>),
}

impl Cond {
    pub(crate) const TRUE: Self = Self::All(Vec::new());

    pub(crate) fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        let mut strongest: Vec<Self> = Vec::new();
        for condition in conditions.into_iter().flat_map(Self::conjuncts) {
            if !strongest.iter().any(|rival| rival.implies(&condition)) {
                strongest.retain(|rival| !condition.implies(rival));
                strongest.push(condition);
            }
        }
        Self::joined(strongest, true, Self::All)
    }

    /// `low <= value <= high`
    pub(crate) fn between(low: Expr, value: &Expr, high: Expr) -> Self {
        Self::all([
            Self::AtMost(low, value.clone()),
            Self::AtMost(value.clone(), high),
        ])
    }

    /// The conditions that must all hold for it to.
    pub(crate) fn conjuncts(self) -> Vec<Self> {
        match self {
            Self::All(operands) => operands,
            single => vec![single],
        }
    }

    /// Whether it is `other`, or the same inequality with a constant that is no looser.
    fn implies(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AtMost(low, high), Self::AtMost(other_low, other_high)) => {
                let slack = &(other_high - other_low) - &(high - low);
                slack.as_constant().is_some_and(|slack| slack >= 0)
            }
            _ => self == other,
        }
    }

    pub(crate) fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        let mut weakest: Vec<Self> = Vec::new();
        for condition in conditions {
            if !weakest.iter().any(|rival| condition.implies(rival)) {
                weakest.retain(|rival| !rival.implies(&condition));
                weakest.push(condition);
            }
        }
        Self::joined(weakest, false, Self::Any)
    }

    fn joined(
        conditions: impl IntoIterator<Item = Self>,
        neutral: bool,
        join: fn(Vec<Self>) -> Self,
    ) -> Self {
        let mut operands = Vec::new();
        for condition in conditions {
            match condition.known() {
                Some(value) if value != neutral => return condition,
                None if !operands.contains(&condition) => operands.push(condition),
                _ => {}
            }
        }
        if operands.len() == 1 {
            operands.remove(0)
        } else {
            join(operands)
        }
    }

    /// The value, if no variable has a say in it.
    pub fn known(&self) -> Option<bool> {
        match self {
            Self::AtMost(low, high) => (high - low).as_constant().map(|gap| gap >= 0),
            Self::Equal(one, other) => (one - other).as_constant().map(|gap| gap == 0),
            Self::Within(index, extent) => {
                Some((0..extent.as_constant()?).contains(&index.as_constant()?))
            }
            Self::All(operands) => operands.is_empty().then_some(true),
            Self::Any(operands) => operands.is_empty().then_some(false),
        }
    }

    pub(crate) fn substitute(&self, bindings: &Bindings) -> Self {
        let value = |expr: &Expr| expr.substitute(bindings);
        let each = |condition: &Self| condition.substitute(bindings);
        match self {
            Self::AtMost(low, high) => Self::AtMost(value(low), value(high)),
            Self::Equal(one, other) => Self::Equal(value(one), value(other)),
            Self::Within(index, extent) => Self::Within(value(index), value(extent)),
            Self::All(operands) => Self::all(operands.iter().map(each)),
            Self::Any(operands) => Self::any(operands.iter().map(each)),
        }
    }

    /// The expressions that it compares.
    pub fn operands(&self) -> Vec<&Expr> {
        match self {
            Self::AtMost(one, other) | Self::Equal(one, other) | Self::Within(one, other) => {
                vec![one, other]
            }
            Self::All(operands) | Self::Any(operands) => {
                operands.iter().flat_map(Self::operands).collect()
            }
        }
    }
}

//! What a statement computes, for the algebra that `--fp fast` allows.

/// An expression over a statement's inputs, or whatever they are replaced by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scalar<Leaf = Input> {
    /// One of those.
    Leaf(Leaf),
    /// A function of its operands.
    Apply(Function, Vec<Self>),
}

/// What differs between a statement's instances.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// A position among its accesses.
    Read(usize),
    /// A dimension of its domain.
    Counter(usize),
}

/// A function of floats.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Function {
    /// The constant.
    Zero,
    /// `a + b`
    Add,
    /// `a - b`
    Subtract,
    /// `a * b`
    Multiply,
    /// `a / b`
    Divide,
    /// `eᵃ`
    Exp,
    /// To another width.
    Convert,
    /// Any other, of any types. Two with the same text give the same value for the same operands.
    Other(String),
}

impl<Leaf> Scalar<Leaf> {
    pub(crate) fn substitute<New>(&self, value: &impl Fn(&Leaf) -> Scalar<New>) -> Scalar<New> {
        match self {
            Self::Leaf(leaf) => value(leaf),
            Self::Apply(function, operands) => Scalar::Apply(
                function.clone(),
                operands.iter().map(|own| own.substitute(value)).collect(),
            ),
        }
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Leaf(_) => 1,
            Self::Apply(_, operands) => 1 + operands.iter().map(Self::size).sum::<usize>(),
        }
    }

    pub(crate) fn reads(&self, is_it: &impl Fn(&Leaf) -> bool) -> bool {
        match self {
            Self::Leaf(leaf) => is_it(leaf),
            Self::Apply(_, operands) => operands.iter().any(|own| own.reads(is_it)),
        }
    }
}

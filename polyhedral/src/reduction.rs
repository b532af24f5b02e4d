//! The operators whose updates of an accumulator may run in any order.

/// An associative and commutative operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    /// Addition, and so subtraction from the accumulator.
    Add,
    /// Multiplication.
    Multiply,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// The least, in some order.
    Min(Order),
    /// The greatest, in some order.
    Max(Order),
}

/// How a minimum or maximum compares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// As signed integers.
    Signed,
    /// As unsigned integers.
    Unsigned,
    /// As floats, and any NaN wins.
    NanWins,
    /// As floats, and any NaN loses.
    NanLoses,
    /// As floats, and the accumulator stays unless a term compares better: a NaN neither enters nor
    /// leaves it.
    Incumbent,
}

impl Operator {
    const NAMES: [(Self, &str); 15] = [
        (Self::Add, "add"),
        (Self::Multiply, "mul"),
        (Self::And, "and"),
        (Self::Or, "or"),
        (Self::Xor, "xor"),
        (Self::Min(Order::Signed), "mins"),
        (Self::Max(Order::Signed), "maxs"),
        (Self::Min(Order::Unsigned), "minu"),
        (Self::Max(Order::Unsigned), "maxu"),
        (Self::Min(Order::NanWins), "minimum"),
        (Self::Max(Order::NanWins), "maximum"),
        (Self::Min(Order::NanLoses), "minnum"),
        (Self::Max(Order::NanLoses), "maxnum"),
        (Self::Min(Order::Incumbent), "select_less"),
        (Self::Max(Order::Incumbent), "select_greater"),
    ];

    /// Its name in IR and in messages.
    pub fn name(self) -> &'static str {
        Self::NAMES
            .iter()
            .find(|(operator, _)| *operator == self)
            .map_or("", |(_, name)| name)
    }

    /// The inverse of [`Self::name`].
    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(_, known)| *known == name)
            .map(|&(operator, _)| operator)
    }
}

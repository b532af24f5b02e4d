//! What kinds of operation a statement has, for the time model.

use std::ops::Add;

/// How often each kind of operation runs in one instance.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Operations {
    /// On integers, and comparisons, selections and conversions.
    pub simple: f64,
    /// Float additions, multiplications, minima and maxima.
    pub float: f64,
    /// Float divisions and square roots.
    pub divisions: f64,
    /// Calls of a mathematical library, such as `exp`.
    pub functions: f64,
    /// Those of all these that take or give an f16.
    pub halves: f64,
}

impl Operations {
    /// The cycles that they take one after another, on a recent x86-64 core.
    pub fn latency(&self) -> f64 {
        self.simple + 3.0 * self.float + 15.0 * self.divisions + 45.0 * self.functions
    }

    /// Them, so many `times`.
    #[must_use]
    pub fn repeated(self, times: f64) -> Self {
        Self {
            simple: self.simple * times,
            float: self.float * times,
            divisions: self.divisions * times,
            functions: self.functions * times,
            halves: self.halves * times,
        }
    }
}

impl Add for Operations {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            simple: self.simple + other.simple,
            float: self.float + other.float,
            divisions: self.divisions + other.divisions,
            functions: self.functions + other.functions,
            halves: self.halves + other.halves,
        }
    }
}

/// The arithmetic of a statement.
#[derive(Debug, Clone, Default)]
pub struct Mix {
    /// All of it.
    pub operations: Operations,
    /// Whether its widest floats are f64.
    pub is_double: bool,
    /// Whether it is more than a straight line of operations on what it reads.
    pub uses_counters_or_branches: bool,
    /// For each access, the slowest chain from it to a write. Those at the end may be missing.
    pub chains: Vec<Operations>,
}

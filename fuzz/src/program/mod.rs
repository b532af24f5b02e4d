//! Programs as trees, which the generator makes and the shrinker edits.
//!
//! Any tree stands for a valid program: arrays are sized and shifted to hold what it touches
//! ([`extents`]), and what would be undefined or inexact is given up ([`values`]).

pub mod affine;
pub mod extents;
pub mod values;
pub mod visit;
mod walk;

use std::ops;

use crate::case::Settings;
use crate::element::Element;
pub use affine::Affine;

#[derive(Clone, Debug)]
pub struct Program {
    pub settings: Settings,
    /// The type of the scalar argument and of comparisons.
    pub element: Element,
    /// The type of subscript arithmetic outside the affine dialect.
    pub counter: Element,
    pub sizes: Vec<Size>,
    /// One compilation serves several calls, each with sizes of its own.
    pub calls: usize,
    pub arrays: Vec<Array>,
    pub body: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Size {
    /// One for each call. A static size has the first in all of them.
    pub values: Vec<i64>,
    pub is_static: bool,
}

impl Size {
    pub const GRAIN: i64 = 4;

    /// Whether the function gets a larger number, and rounds it down to a multiple of [`Self::GRAIN`].
    pub fn is_rounded(&self) -> bool {
        !self.is_static && self.values.iter().all(|value| value % Self::GRAIN == 0)
    }

    pub fn in_call(&self, call: usize) -> i64 {
        self.values[if self.is_static { 0 } else { call }]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub rank: usize,
    pub element: Element,
    pub layout: Layout,
    pub is_static: bool,
    /// Elements past the last that is touched, in each dimension.
    pub slack: i64,
    /// It is only read, and holds subscripts below this.
    pub table: Option<i64>,
    pub alias: Option<Alias>,
    /// It is dense, and subscripts from data run past the end of a row into the next.
    pub has_short_rows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Dense,
    Strided {
        is_transposed: bool,
        stride: i64,
    },
    /// A vector, with the strides in the subscript.
    Linearised,
    /// A `memref.subview` of the argument.
    Window,
    /// A `memref.expand_shape` of a vector.
    Expanded,
    /// A `memref.collapse_shape` of the argument, with the strides in the subscript.
    Collapsed,
    /// Each access takes a `memref.subview` of its row.
    Rows,
}

/// An argument that lies in the buffer of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alias {
    pub of: usize,
    /// In elements. Without it, the array starts where the other ends.
    pub distance: Option<i64>,
}

#[derive(Clone, Debug)]
pub enum Node {
    Loop(Loop),
    If(Condition, Vec<Node>, Vec<Node>),
    Assign(Reference, Expr),
    /// Allocates an array for the rest of the block. An array without a birth is an argument.
    Birth(usize),
}

#[derive(Clone, Debug)]
pub struct Loop {
    /// The largest counts.
    pub lower: Vec<Affine>,
    /// The smallest counts, and is not reached.
    pub upper: Vec<Affine>,
    /// One more upper bound, from a table.
    pub data_bound: Option<Reference>,
    pub step: i64,
    pub spelling: Spelling,
    pub body: Vec<Node>,
}

/// How a loop is written, where its bounds and its body allow that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spelling {
    pub is_affine: bool,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    For,
    /// With its accumulator in `iter_args`.
    Carrying,
    /// A parallel loop with a reduction.
    Reducing,
    /// With its variable in `iter_args`.
    Counting,
    Parallel,
    Forall,
    While,
}

impl Loop {
    /// The element that the loop at `depth` holds in `iter_args`.
    pub fn carried(&self, depth: usize) -> Option<&Reference> {
        let is_straight = self
            .body
            .iter()
            .all(|node| matches!(node, Node::Assign(..)));
        let is_invariant = |subscript: &Subscript| matches!(subscript, Subscript::Affine(affine) if affine.factor_of_loop(depth) == 0);
        let is_carrying = matches!(self.spelling.form, Form::Carrying | Form::Reducing);
        match self.body.first()? {
            Node::Assign(target, _) if is_carrying && is_straight => {
                target.subscripts.iter().all(is_invariant).then_some(target)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    NotNegative(Affine),
    Zero(Affine),
    Multiple(Affine, i64),
    Greater(Box<Expr>, Box<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub array: usize,
    pub subscripts: Vec<Subscript>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    Affine(Affine),
    Divided(Affine, Division, i64),
    /// An element of a table.
    Data(Reference),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Division {
    Floor,
    Modulo,
    /// Toward zero, as in C.
    Quotient,
    Remainder,
}

/// Computed in the type of the array that gets it.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Load(Reference),
    Constant(i64),
    /// The function's scalar argument.
    Alpha,
    Position(Affine),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    /// Only the chosen side is evaluated.
    Choice(Condition, Box<Expr>, Box<Expr>),
}

pub const ALPHA: i64 = -2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Absolute,
    /// Scrambles a whole number into a small one.
    Wrap,
    /// An odd integer, or a float of 1 or -1, so that a long product still tells its factors.
    Unit,
    Root,
    /// Squares by a `func.call`.
    Call,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
    /// Unsigned for integers, and `maxnumf` for floats.
    OtherMax,
    SelectLess,
    SelectGreater,
    And,
    Or,
    Xor,
}

impl Expr {
    pub fn apply(self, unary: Unary) -> Self {
        Self::Unary(unary, self.into())
    }

    pub fn combine(self, binary: Binary, other: impl Into<Expr>) -> Self {
        Self::Binary(binary, self.into(), other.into().into())
    }

    pub fn exceeds(self, other: impl Into<Expr>) -> Condition {
        Condition::Greater(self.into(), other.into().into())
    }
}

impl From<i64> for Expr {
    fn from(constant: i64) -> Self {
        Self::Constant(constant)
    }
}

impl Reference {
    pub fn load(&self) -> Expr {
        Expr::Load(self.clone())
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $binary:ident),*) => {$(
        impl<T: Into<Expr>> ops::$name<T> for Expr {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.combine(Binary::$binary, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

//! Affine maps and integer sets as plain data.

use melior::Context;
use melior::ir::{Attribute, AttributeLike};
use mlir_sys::*;

/// The operator of an [`Expr::Binary`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// `+`
    Add,
    /// `*`
    Mul,
    /// `mod`
    Mod,
    /// `floordiv`
    FloorDiv,
    /// `ceildiv`
    CeilDiv,
}

/// An affine or semi-affine expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    /// An integer.
    Constant(i64),
    /// The operand at a position, counting dimensions and then symbols.
    Input(usize),
    /// An operator on two expressions.
    Binary(Operator, Box<Expr>, Box<Expr>),
}

/// An `affine_map`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map {
    /// How many inputs are dimensions.
    pub dims: usize,
    /// How many inputs, after those, are symbols.
    pub symbols: usize,
    /// An expression for each result.
    pub results: Vec<Expr>,
}

/// A constraint of an `affine_set`: `expr == 0` or `expr >= 0`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constraint {
    /// What is compared with zero.
    pub expr: Expr,
    /// Whether it must be zero.
    pub is_equality: bool,
}

impl Map {
    /// Reads an attribute, if it is an affine map.
    pub fn read(attr: Attribute) -> Option<Self> {
        // SAFETY: the attribute's kind is checked, and positions are within the count.
        attr.is_affine_map().then(|| unsafe {
            let map = mlirAffineMapAttrGetValue(attr.to_raw());
            let dims = mlirAffineMapGetNumDims(map) as usize;
            Self {
                dims,
                symbols: mlirAffineMapGetNumSymbols(map) as usize,
                results: (0..mlirAffineMapGetNumResults(map))
                    .map(|position| read_expr(mlirAffineMapGetResult(map, position), dims))
                    .collect(),
            }
        })
    }

    /// The map as an attribute.
    pub fn to_attr<'c>(&self, context: &'c Context) -> Attribute<'c> {
        let raw = context.to_raw();
        let results = self.results.iter();
        let mut results: Vec<_> = results.map(|e| write_expr(context, e, self.dims)).collect();
        let (dims, symbols) = (self.dims as isize, self.symbols as isize);
        // SAFETY: the expressions belong to this context.
        unsafe {
            let map = mlirAffineMapGet(
                raw,
                dims,
                symbols,
                results.len() as isize,
                results.as_mut_ptr(),
            );
            Attribute::from_raw(mlirAffineMapAttrGet(map))
        }
    }
}

/// Reads the conjunction in an attribute, if it is an integer set.
pub fn constraints(attr: Attribute) -> Option<Vec<Constraint>> {
    // SAFETY: the attribute's kind is checked, and positions are within the count.
    unsafe {
        mlirAttributeIsAIntegerSet(attr.to_raw()).then(|| {
            let set = mlirIntegerSetAttrGetValue(attr.to_raw());
            let dims = mlirIntegerSetGetNumDims(set) as usize;
            (0..mlirIntegerSetGetNumConstraints(set))
                .map(|position| Constraint {
                    expr: read_expr(mlirIntegerSetGetConstraint(set, position), dims),
                    is_equality: mlirIntegerSetIsConstraintEq(set, position),
                })
                .collect()
        })
    }
}

/// # Safety
///
/// The expression's context must be alive.
unsafe fn read_expr(expr: MlirAffineExpr, dims: usize) -> Expr {
    // SAFETY: each getter follows the test for its kind.
    unsafe {
        let operator = if mlirAffineExprIsAConstant(expr) {
            return Expr::Constant(mlirAffineConstantExprGetValue(expr));
        } else if mlirAffineExprIsADim(expr) {
            return Expr::Input(mlirAffineDimExprGetPosition(expr) as usize);
        } else if mlirAffineExprIsASymbol(expr) {
            return Expr::Input(dims + mlirAffineSymbolExprGetPosition(expr) as usize);
        } else if mlirAffineExprIsAAdd(expr) {
            Operator::Add
        } else if mlirAffineExprIsAMul(expr) {
            Operator::Mul
        } else if mlirAffineExprIsAMod(expr) {
            Operator::Mod
        } else if mlirAffineExprIsAFloorDiv(expr) {
            Operator::FloorDiv
        } else {
            Operator::CeilDiv
        };
        let left = read_expr(mlirAffineBinaryOpExprGetLHS(expr), dims);
        let right = read_expr(mlirAffineBinaryOpExprGetRHS(expr), dims);
        Expr::Binary(operator, Box::new(left), Box::new(right))
    }
}

fn write_expr(context: &Context, expr: &Expr, dims: usize) -> MlirAffineExpr {
    let raw = context.to_raw();
    // SAFETY: all expressions are made in the one live context.
    unsafe {
        match *expr {
            Expr::Constant(value) => mlirAffineConstantExprGet(raw, value),
            Expr::Input(at) if at < dims => mlirAffineDimExprGet(raw, at as isize),
            Expr::Input(at) => mlirAffineSymbolExprGet(raw, (at - dims) as isize),
            Expr::Binary(operator, ref left, ref right) => {
                let get = match operator {
                    Operator::Add => mlirAffineAddExprGet,
                    Operator::Mul => mlirAffineMulExprGet,
                    Operator::Mod => mlirAffineModExprGet,
                    Operator::FloorDiv => mlirAffineFloorDivExprGet,
                    Operator::CeilDiv => mlirAffineCeilDivExprGet,
                };
                get(
                    write_expr(context, left, dims),
                    write_expr(context, right, dims),
                )
            }
        }
    }
}

//! Code from isl's AST generator. Every isl parameter must be named after a [`Var`].

use isl_rs::{ASTExpr, ASTExprOpType as Op, ASTExprType, ASTNode, ASTNodeType};

use super::{Code, Cond, Expr, Node, Var, branch, walk};
use crate::isl::{AstBuild, Dim, Error, Map, PwAff, Result, Set, UnionMap, Val, node_type};

/// One element of a schedule's domain.
#[derive(Debug)]
pub(crate) struct Call {
    /// The number that [`callee`] was given.
    pub(crate) number: usize,
    pub(crate) arguments: Vec<Expr>,
}

/// The tuple name for a domain given to [`loops`].
pub(crate) fn callee(number: usize) -> String {
    format!("N{number}")
}

/// Code that visits the domain of `{ callee[i] -> [time] }` in order, given `context`.
pub(crate) fn loops(schedule: &UnionMap, context: &Set) -> Result<Code<Call>> {
    /// Far above what a statement normally takes, and far below what stalls LLVM.
    const MAX_TERMS_PER_STATEMENT: usize = 600;
    let code = code(&AstBuild::new(context, &schedule.get_space()?)?.loops(schedule)?)?;
    let mut terms = 0;
    walk(&code, &mut |node| {
        terms += node
            .operands(|call| call.arguments.iter().collect())
            .into_iter()
            .map(Expr::size)
            .sum::<usize>()
    });
    if terms > MAX_TERMS_PER_STATEMENT * schedule.maps()?.len().max(2) {
        return Err(unexpected("too much code"));
    }
    Ok(code)
}

/// As [`loops`], of any size, with `{ callee[i] -> [outer counters, own counter] }` for each loop in
/// order of appearance.
pub(crate) fn loops_and_iterations(
    schedule: &UnionMap,
    context: &Set,
) -> Result<(Code<Call>, Vec<UnionMap>)> {
    let (root, recorded) =
        AstBuild::new(context, &schedule.get_space()?)?.annotated_loops(schedule)?;
    let (code, mut pending, mut iterations) = (code(&root)?, vec![root], Vec::new());
    while let Some(node) = pending.pop() {
        match node_type(&node) {
            ASTNodeType::For => {
                if !node.for_is_degenerate()? {
                    let position = node.get_annotation()?.get_name()?.parse::<usize>().ok();
                    let own = position.and_then(|position| recorded.get(position));
                    iterations.push(own.ok_or_else(|| unexpected("an unknown loop"))?.clone());
                }
                pending.push(node.for_get_body()?);
            }
            ASTNodeType::If => {
                pending.extend(
                    node.if_has_else()?
                        .then(|| node.if_get_else())
                        .transpose()?,
                );
                pending.push(node.if_get_then()?);
            }
            ASTNodeType::Block => {
                let children = node.block_get_children()?;
                for index in (0..children.size()?).rev() {
                    pending.push(children.get_at(index)?);
                }
            }
            ASTNodeType::User | ASTNodeType::Mark | ASTNodeType::Error => {}
        }
    }
    Ok((code, iterations))
}

/// Whether the parameters are in `set`, given that they are in `context`.
pub(crate) fn condition(set: &Set, context: &Set) -> Result<Cond> {
    // The set must also have all of the context's parameters.
    let all = context.align_params(&set.get_space()?)?.get_space()?;
    let set = set.align_params(&all)?.coalesce()?;
    cond(&AstBuild::new(context, &all)?.condition(&set)?)
}

/// A function of the parameters. Where the function is undefined, the result is arbitrary.
pub(crate) fn value(function: &PwAff) -> Result<Expr> {
    let function = function.coalesce()?;
    let context = function.domain()?.params()?.coalesce()?;
    expr(&AstBuild::new(&context, &context.get_space()?)?.value(&function)?)
}

/// The least and greatest value of one dimension of `set`, arbitrary where the set is empty.
pub(crate) fn bounds(set: &Set, dim: u32) -> Result<(Expr, Expr)> {
    let dim = dim.cast_signed();
    Ok((value(&set.dim_min(dim)?)?, value(&set.dim_max(dim)?)?))
}

/// Bounds of one dimension of `set` that may be a little wide, and are arbitrary where it is empty.
/// The exact ones of a tiled or skewed set have a case for every remainder.
pub(crate) fn loose_bounds(set: &Set, dim: u32) -> Result<(Expr, Expr)> {
    let mut found = Vec::new();
    for piece in set.only_dim(dim)?.remove_divs()?.coalesce()?.pieces()? {
        let exists = piece.params()?.remove_divs()?;
        let values = piece.identity()?.set_tuple_name(Dim::In, &callee(0))?;
        let (code, mut range) = (loops(&UnionMap::union_of([Ok(values)])?, &exists)?, None);
        walk(&code, &mut |node| match (node, &range) {
            (Node::For { first, last, .. }, None) => range = Some((first.clone(), last.clone())),
            (Node::Let(_, value), None) => range = Some((value.clone(), value.clone())),
            (Node::Leaf(call), None) => {
                range = Some((call.arguments[0].clone(), call.arguments[0].clone()))
            }
            _ => {}
        });
        found.extend(range.map(|range| (exists, range)));
    }
    let Some((_, (low, high))) = found.first() else {
        return Ok((0.into(), (-1).into()));
    };
    // A piece that is empty takes the bounds of one that is not.
    let (anything, mut any) = (Set::parse("{ : }")?, (low.clone(), high.clone()));
    let mut pieces = Vec::new();
    for (exists, (low, high)) in found {
        let exists = condition(&exists, &anything)?;
        any = (
            Expr::select(exists.clone(), low.clone(), any.0),
            Expr::select(exists.clone(), high.clone(), any.1),
        );
        pieces.push((exists, low, high));
    }
    let lows = pieces
        .iter()
        .map(|(exists, low, _)| Expr::select(exists.clone(), low.clone(), any.0.clone()));
    let highs = pieces
        .iter()
        .map(|(exists, _, high)| Expr::select(exists.clone(), high.clone(), any.1.clone()));
    Ok((Expr::least(lows), Expr::greatest(highs)))
}

/// The outputs of the function `{ [t] -> [outputs] }`, in [`Var::Time`]. They hold on its domain.
pub(crate) fn outputs(function: &Map) -> Result<Vec<Expr>> {
    let inputs = function.dim(Dim::In)?;
    let mut named = function.clone();
    for dim in 0..inputs {
        named = named.set_dim_name(Dim::In, dim, &Var::Time(dim).to_string())?;
    }
    let bound = named.move_dims(Dim::Param, named.dim(Dim::Param)?, Dim::In, 0, inputs)?;
    let outputs = bound.as_pw_multi_aff()?;
    (0..function.dim(Dim::Out)?.cast_signed())
        .map(|output| value(&outputs.get_pw_aff(output)?.project_domain_on_params()?))
        .collect()
}

fn unexpected(what: &str) -> Error {
    Error::Failed(format!("isl generated {what}"))
}

fn operands(operation: &ASTExpr) -> Result<Vec<ASTExpr>> {
    (0..operation.get_op_n_arg()?)
        .map(|index| Ok(operation.get_op_arg(index)?))
        .collect()
}

fn name(identifier: &ASTExpr) -> Result<String> {
    Ok(identifier.get_id()?.get_name()?.to_owned())
}

fn var(identifier: &ASTExpr) -> Result<Var> {
    let name = name(identifier)?;
    Var::from_isl_name(&name).ok_or_else(|| unexpected(&format!("the unknown name `{name}`")))
}

fn positive(constant: &Expr) -> Result<i64> {
    let value = constant.as_constant().filter(|&value| value > 0);
    value.ok_or_else(|| unexpected("a divisor or step that is not a positive constant"))
}

fn expr(ast: &ASTExpr) -> Result<Expr> {
    match ast.get_type()? {
        ASTExprType::Id => return Ok(var(ast)?.into()),
        ASTExprType::Int => {
            let value = Val::of_literal(ast)?.to_integer()?;
            return value
                .map(Expr::from)
                .ok_or_else(|| unexpected("a constant of over 52 bits"));
        }
        ASTExprType::Op | ASTExprType::Error => {}
    }
    let (operation, operands) = (ast.get_op_type()?, operands(ast)?);
    if let (Op::Cond | Op::Select, [condition, then, otherwise]) = (operation, &operands[..]) {
        return Ok(Expr::select(
            cond(condition)?,
            expr(then)?,
            expr(otherwise)?,
        ));
    }
    let values = operands.iter().map(expr).collect::<Result<Vec<_>>>()?;
    Ok(match (operation, &values[..]) {
        (Op::Min, _) => Expr::least(values),
        (Op::Max, _) => Expr::greatest(values),
        (Op::Minus, [operand]) => operand.clone() * -1,
        (Op::Add, [one, other]) => one.clone() + other.clone(),
        (Op::Sub, [one, other]) => one - other,
        (Op::Mul, [one, other]) => match (one.as_constant(), other.as_constant()) {
            (Some(factor), _) => other.clone() * factor,
            (_, Some(factor)) => one.clone() * factor,
            _ => return Err(unexpected("a product of variables")),
        },
        (Op::Div | Op::FdivQ | Op::PdivQ, [one, other]) => one.floor_div(positive(other)?),
        // isl only ever compares a `ZdivR` with 0.
        (Op::PdivR | Op::ZdivR, [one, other]) => one.modulo(positive(other)?),
        _ => return Err(unexpected("an unknown integer operation")),
    })
}

fn cond(ast: &ASTExpr) -> Result<Cond> {
    if ast.get_type()? == ASTExprType::Int {
        return Ok(Cond::AtMost(1.into(), expr(ast)?));
    }
    let (operation, operands) = (ast.get_op_type()?, operands(ast)?);
    let [one, other] = &operands[..] else {
        return Err(unexpected("a condition that is not binary"));
    };
    Ok(match operation {
        Op::And | Op::AndThen => Cond::all([cond(one)?, cond(other)?]),
        Op::Or | Op::OrElse => Cond::any([cond(one)?, cond(other)?]),
        Op::Eq => Cond::Equal(expr(one)?, expr(other)?),
        Op::Le => Cond::AtMost(expr(one)?, expr(other)?),
        Op::Lt => Cond::AtMost(expr(one)?, expr(other)? + -1),
        Op::Ge => Cond::AtMost(expr(other)?, expr(one)?),
        Op::Gt => Cond::AtMost(expr(other)?, expr(one)? + -1),
        _ => return Err(unexpected("an unknown comparison")),
    })
}

fn code(node: &ASTNode) -> Result<Code<Call>> {
    match node_type(node) {
        ASTNodeType::For => counted_loop(node),
        ASTNodeType::If => {
            let otherwise = node
                .if_has_else()?
                .then(|| code(&node.if_get_else()?))
                .transpose()?;
            let then = code(&node.if_get_then()?)?;
            Ok(branch(
                cond(&node.if_get_cond()?)?,
                then,
                otherwise.unwrap_or_default(),
            ))
        }
        ASTNodeType::Block => {
            let children = node.block_get_children()?;
            let mut all = Vec::new();
            for index in 0..children.size()? {
                all.extend(code(&children.get_at(index)?)?);
            }
            Ok(all)
        }
        ASTNodeType::User => {
            let operands = operands(&node.user_get_expr()?)?;
            let number = name(&operands[0])?
                .strip_prefix('N')
                .and_then(|n| n.parse().ok());
            Ok(vec![Node::Leaf(Call {
                number: number.ok_or_else(|| unexpected("an unknown statement"))?,
                arguments: operands[1..].iter().map(expr).collect::<Result<_>>()?,
            })])
        }
        ASTNodeType::Mark | ASTNodeType::Error => Err(unexpected("an unknown node")),
    }
}

fn counted_loop(node: &ASTNode) -> Result<Code<Call>> {
    let var = var(&node.for_get_iterator()?)?;
    let first = expr(&node.for_get_init()?)?;
    let body = code(&node.for_get_body()?)?;
    if node.for_is_degenerate()? {
        return Ok(std::iter::once(Node::Let(var, first)).chain(body).collect());
    }
    match cond(&node.for_get_cond()?)? {
        Cond::AtMost(counter, last) if counter == var.into() && !last.mentions(var) => {
            let step = positive(&expr(&node.for_get_inc()?)?)?;
            Ok(vec![Node::For {
                var,
                first,
                last,
                step,
                body,
            }])
        }
        _ => Err(unexpected("a loop with no upper bound")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remainder_is_of_the_right_parameter_in_any_order_of_parameters() {
        let schedule = "[t0] -> { N0[i] -> [i, 0] : t0 >= 0 and 0 <= i < 6 and i >= t0 - 40;
                                  N1[i] -> [i, 1] : t0 >= 0 and 0 <= i < 6 and 3i >= t0 - 120 and t0 mod 3 = 0 }";
        for parameters in ["b0, t0", "t0, b0"] {
            let context = format!("[{parameters}] -> {{ : b0 >= 0 and t0 >= 0 }}");
            let code = loops(
                &UnionMap::parse(schedule).unwrap(),
                &Set::parse(&context).unwrap(),
            );
            let Node::If(condition, ..) = &code.unwrap()[0] else {
                panic!("the remainder is tested outside the loops");
            };
            assert_eq!(condition.to_string(), "mod(t0, 3) == 0");
        }
    }
}

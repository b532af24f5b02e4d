//! Which elements go back to the host: exactly those that the source writes, since another thread
//! may own the rest.

use std::collections::BTreeSet;

use super::{StridedWindow, Window, bounding_box};
use crate::analysis::arrays::Arrays;
use crate::code::from_isl::{self, Call};
use crate::code::{Bindings, Code, Expr, Node, Var, instantiate, walk};
use crate::isl::{Budget, Dim, Result, Set, UnionMap};
use crate::scop::{ArrayId, Scop};

/// With more convex pieces, a mask takes less code than their loops.
const MAX_PIECES: usize = 16;
/// A loop over fewer indices than this adds little to the number of boxes.
const LONG_EXTENT: i64 = 64;

/// The copies of `written`, which is `{ Array[a] }`, and whether they need a mask.
pub fn copies(
    arrays: &Arrays,
    id: ArrayId,
    written: &Set,
    budget: Budget,
) -> Result<(Code<StridedWindow>, bool)> {
    let scop = arrays.scop;
    if !arrays.is_conditionally_written(id)
        && let Ok(Some(code)) = budget.spend("copy-out", || exactly(scop, written))
    {
        return Ok((code, false));
    }
    let window = budget.spend("transfers", || bounding_box(scop, written))?;
    let steps = vec![1; window.sizes.len()];
    Ok((vec![Node::Leaf(StridedWindow { window, steps })], true))
}

/// Loops over strided boxes that make up `elements`, unless those would hold one element or so each.
fn exactly(scop: &Scop, elements: &Set) -> Result<Option<Code<StridedWindow>>> {
    let pieces = match elements.pieces()? {
        several if several.len() > MAX_PIECES => return Ok(None),
        several if several.len() > 1 && elements.is_solid()? => vec![elements.rough_hull()?],
        pieces => pieces,
    };
    let mut code = Vec::new();
    for piece in pieces {
        let order = piece.identity()?.reset_tuple_id(Dim::Out)?;
        let order = order.set_tuple_name(Dim::In, &from_isl::callee(0))?;
        let loops = from_isl::loops(&UnionMap::union_of([Ok(order)])?, &scop.context)?;
        let boxes = in_boxes(&instantiate(&loops, &Bindings::new(), &mut element));

        let (mut long_dims, mut long_loops) = (BTreeSet::new(), BTreeSet::new());
        for dim in 0..piece.dim(Dim::Set)? {
            if piece.static_extent(dim)?.is_none_or(|n| n >= LONG_EXTENT) {
                long_dims.insert(Var::Counter(dim));
            }
        }
        walk(&boxes, &mut |node| {
            if let Node::For { var, .. } = node {
                long_loops.extend(long_dims.get(var));
            }
        });
        if !long_loops.is_empty() && long_loops == long_dims {
            return Ok(None);
        }
        code.extend(boxes);
    }
    Ok(Some(code))
}

fn element(call: &Call) -> Code<StridedWindow> {
    let rank = call.arguments.len();
    let window = Window {
        origin: call.arguments.clone(),
        sizes: vec![1.into(); rank],
    };
    let steps = vec![1; rank];
    vec![Node::Leaf(StridedWindow { window, steps })]
}

/// Makes each loop that only moves boxes along one dimension a part of those boxes.
fn in_boxes(code: &[Node<StridedWindow>]) -> Code<StridedWindow> {
    let mut folded = Vec::new();
    for (position, node) in code.iter().enumerate() {
        match node {
            Node::Let(var, value) => {
                let bindings = Bindings::from([(*var, value.clone())]);
                let rest = instantiate(&in_boxes(&code[position + 1..]), &bindings, &mut |each| {
                    vec![Node::Leaf(each.substitute(&bindings))]
                });
                return [folded, rest].concat();
            }
            Node::For {
                var,
                first,
                last,
                step,
                body,
            } => {
                let body = in_boxes(body);
                match widened(&body, *var, (first, last), *step) {
                    Some(boxes) => folded.extend(boxes),
                    None => folded.push(Node::For {
                        var: *var,
                        first: first.clone(),
                        last: last.clone(),
                        step: *step,
                        body,
                    }),
                }
            }
            Node::If(condition, then, otherwise) => {
                folded.push(Node::If(
                    condition.clone(),
                    in_boxes(then),
                    in_boxes(otherwise),
                ));
            }
            Node::Leaf(_) => folded.push(node.clone()),
        }
    }
    folded
}

/// `body` for all values of `var` at once, if that is one subscript of each box and nothing else.
fn widened(
    body: &Code<StridedWindow>,
    var: Var,
    (first, last): (&Expr, &Expr),
    step: i64,
) -> Option<Code<StridedWindow>> {
    let mut is_whole = true;
    let widened = instantiate(body, &Bindings::new(), &mut |each| {
        let mut each = each.clone();
        let Window { origin, sizes } = &mut each.window;
        match (origin.iter().zip(&*sizes)).position(|(at, n)| *at == var.into() && *n == 1.into()) {
            Some(dim) => {
                origin[dim] = first.clone();
                sizes[dim] = (last - first).floor_div(step) + 1;
                each.steps[dim] = step;
            }
            None => is_whole = false,
        }
        vec![Node::Leaf(each)]
    });
    walk(&widened, &mut |node| {
        let operands = node.operands(StridedWindow::operands);
        is_whole &= !operands.iter().any(|expr| expr.mentions(var));
    });
    is_whole.then_some(widened)
}

impl StridedWindow {
    fn substitute(&self, bindings: &Bindings) -> Self {
        let mut moved = self.clone();
        let Window { origin, sizes } = &mut moved.window;
        for expr in origin.iter_mut().chain(sizes) {
            *expr = expr.substitute(bindings);
        }
        moved
    }

    pub(crate) fn operands(&self) -> Vec<&Expr> {
        self.window
            .origin
            .iter()
            .chain(&self.window.sizes)
            .collect()
    }
}

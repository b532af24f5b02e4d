//! Unrolls a loop of a finished program, as a person or a pass would, and now and then not quite.

use crate::program::visit::{self, Inventory, Part};
use crate::program::{Affine, Binary, Expr, Form, Loop, Node, Program, Size};
use crate::random::Random;

pub fn some_loop(program: &mut Program, random: &mut Random) {
    let Program { body, sizes, .. } = program;
    let mut count = 0;
    each_loop(body, |_, _| {
        count += 1;
        None
    });
    // Inner loops come later, and are the likelier to be unrolled.
    let (chosen, mut number) = (random.below(count + 1).max(random.below(count + 1)), 0);
    each_loop(body, |nest, depth| {
        number += 1;
        (number == chosen).then(|| unroll(nest, depth, sizes, random))?
    });
}

/// Those that allocate nothing, with their depths. A loop that `change` gives is put after its own.
fn each_loop(body: &mut Vec<Node>, mut change: impl FnMut(&mut Loop, usize) -> Option<Loop>) {
    visit::block(body, 0, &mut |part| {
        if let Part::Block(nodes, depth) = part {
            for position in (0..nodes.len()).rev() {
                if let Node::Loop(nest) = &mut nodes[position]
                    && Inventory::of(&nest.body).born.is_empty()
                    && let Some(next) = change(nest, depth)
                {
                    nodes.insert(position + 1, Node::Loop(next));
                }
            }
        }
    });
}

/// The result is the loop over the remaining iterations, if it has one.
fn unroll(nest: &mut Loop, depth: usize, sizes: &mut [Size], random: &mut Random) -> Option<Loop> {
    let factor = random.within(2..=4);
    let mut shifts = Vec::from_iter((0..factor).map(|copy| copy * nest.step));
    match random.below(20) {
        0 => shifts.reverse(),
        1 => shifts[factor as usize - 1] += random.pick(&[-1, 1]),
        2 => drop(shifts.pop()),
        _ => {}
    }
    let seam = (random.percent(50)).then(|| seam(nest, factor, sizes));
    let remainder = seam.flatten().map(|seam| Loop {
        lower: vec![seam + random.pick(&[0, 0, 0, 0, 0, 0, -1, 1])],
        ..nest.clone()
    });
    for bound in &mut nest.upper {
        *bound = *bound - (factor - 1) * nest.step;
    }
    nest.step *= factor;
    if nest.spelling.form == Form::While {
        nest.spelling.form = Form::For;
    }
    let copies = Copies {
        depth,
        shifts,
        is_jammed: random.percent(60),
        updates: random.pick(&[Updates::Stored, Updates::Chained, Updates::Summed]),
        has_odd_one: random.percent(8),
    };
    nest.body = copies.of(&nest.body);
    remainder
}

/// Where the last whole group of `factor` iterations ends. Bounds cannot divide, so the sizes that make
/// the loop's length become static.
fn seam(nest: &Loop, factor: i64, sizes: &mut [Size]) -> Option<Affine> {
    let (&[lower], &[upper]) = (&nest.lower[..], &nest.upper[..]) else {
        return None;
    };
    let mut length = (upper - lower).constant;
    for (position, weight) in (upper - lower).terms() {
        let size = sizes.get_mut(position)?;
        size.is_static = true;
        length += weight * size.in_call(0);
    }
    Some(lower + (length - length % (factor * nest.step)))
}

/// How the copies of a lone update of an accumulator are written.
#[derive(Clone, Copy, PartialEq)]
enum Updates {
    Stored,
    /// `x = (x + a) + b`
    Chained,
    /// `x = x + (a + b)`
    Summed,
}

struct Copies {
    depth: usize,
    /// What each adds to the loop's variable.
    shifts: Vec<i64>,
    /// Whether they share the inner loops.
    is_jammed: bool,
    updates: Updates,
    /// Whether the last computes something else.
    has_odd_one: bool,
}

impl Copies {
    fn of(&self, nodes: &[Node]) -> Vec<Node> {
        let is_shared = |node: &Node| self.is_jammed && matches!(node, Node::Loop(_));
        let parts = nodes.chunk_by(|a, b| !is_shared(a) && !is_shared(b));
        let copied = parts.flat_map(|part| match part {
            [node @ Node::Loop(nest)] if is_shared(node) => vec![Node::Loop(Loop {
                body: self.of(&nest.body),
                ..nest.clone()
            })],
            _ => {
                let copies =
                    Vec::from_iter((0..self.shifts.len()).flat_map(|n| self.copy(part, n)));
                self.joined(&copies).map_or(copies, |update| vec![update])
            }
        });
        copied.collect()
    }

    fn copy(&self, nodes: &[Node], number: usize) -> Vec<Node> {
        let is_odd = self.has_odd_one && number + 1 == self.shifts.len();
        let mut nodes = nodes.to_vec();
        visit::block(&mut nodes, 0, &mut |part| match part {
            Part::Affine(affine) => {
                *affine = *affine + affine.factor_of_loop(self.depth) * self.shifts[number];
            }
            Part::Expr(Expr::Constant(value)) if is_odd => *value += 1,
            Part::Expr(Expr::Binary(operator @ Binary::Min, ..)) if is_odd => {
                *operator = Binary::Max
            }
            Part::Expr(Expr::Binary(operator @ Binary::Multiply, ..)) if is_odd => {
                *operator = Binary::Subtract;
            }
            _ => {}
        });
        nodes
    }

    /// One assignment for `copies`, if they update one element.
    fn joined(&self, copies: &[Node]) -> Option<Node> {
        let Node::Assign(target, Expr::Binary(operator, ..)) = copies.first()? else {
            return None;
        };
        let terms = copies.iter().map(|copy| match copy {
            Node::Assign(own, Expr::Binary(_, left, term)) => {
                (own == target && **left == target.load()).then(|| (**term).clone())
            }
            _ => None,
        });
        let terms = Option::<Vec<_>>::from_iter(terms)?.into_iter();
        let update = |partial: Expr, term| partial.combine(*operator, term);
        let value = match self.updates {
            Updates::Stored => return None,
            Updates::Chained => terms.fold(target.load(), update),
            Updates::Summed => update(target.load(), terms.reduce(|sum, term| sum + term)?),
        };
        Some(Node::Assign(target.clone(), value))
    }
}

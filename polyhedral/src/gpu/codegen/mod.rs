//! From a plan to the code of its kernel.
//!
//! isl generates the code of a single point, with the point's coordinates as parameters. That code
//! is then copied for each point that a thread owns, so isl never sees a thread's number, a
//! remainder or an unrolled loop.

mod forall;
mod hopper;
mod kernel;
mod listing;
mod merge;
mod product;
mod program;
mod reduce;
mod resources;
mod scan;
mod shared;
mod unaligned;
mod width;

pub use hopper::Hopper;
pub use kernel::{Contents, Kernel, Operation};
pub use program::{Alternative, IndexWidth, Pieces, Program};
pub use unaligned::{Misalignment, Unaligned};
pub use width::choose_width;

use super::plan::{KernelPlan, Step};
use super::target::Target;
use crate::code::{Code, Node, branch, counted};
use crate::isl::{Error, Result};
use resources::Resources;

/// The kernel of a plan that has its barriers.
pub fn generate(plan: &KernelPlan, target: Target) -> Result<Kernel> {
    let mut resources = Resources::new(plan, target);
    let body = control(&plan.steps, &mut |steps| {
        try_concat(steps.iter().map(|step| resources.step(step)))
    })?;
    Ok(resources.finish(body))
}

impl Resources<'_> {
    /// A step that all threads of the block take.
    fn step(&mut self, step: &Step) -> Result<Code<Operation>> {
        let if_async = |operation| {
            Vec::from_iter(
                self.target
                    .card
                    .has_async_copy
                    .then_some(Node::Leaf(operation)),
            )
        };
        match step {
            Step::Forall(forall) => match self.plan.bulk_ring() {
                Some(ring) => self.warp_specialised(forall, ring),
                None => forall::generate(self, forall),
            },
            Step::Fill(fill) => self.fill(fill, &Default::default()),
            Step::WriteBack(copy) => self.write_back(copy),
            Step::Commit => Ok(if_async(Operation::Commit)),
            Step::Await(pending) => Ok(if_async(Operation::Await(*pending as u32))),
            Step::Barrier => Ok(leaf(Operation::Barrier)),
            _ => Err(Error::Failed("a step has no points to run on".into())),
        }
    }
}

/// The loops and branches of `steps`, around the code that `generate` gives each run of leaves.
fn control(
    steps: &Code<Step>,
    generate: &mut dyn FnMut(&[&Step]) -> Result<Code<Operation>>,
) -> Result<Code<Operation>> {
    fn as_leaf(node: &Node<Step>) -> Option<&Step> {
        match node {
            Node::Leaf(step) => Some(step),
            _ => None,
        }
    }
    let runs = steps.chunk_by(|one, next| as_leaf(one).and(as_leaf(next)).is_some());
    try_concat(runs.map(|run| match &run[0] {
        Node::Let(var, value) => Ok(vec![Node::Let(*var, value.clone())]),
        Node::For {
            var,
            first,
            last,
            step,
            body,
        } => Ok(counted(
            *var,
            (first.clone(), last.clone()),
            *step,
            control(body, generate)?,
        )),
        Node::If(condition, then, otherwise) => Ok(branch(
            condition.clone(),
            control(then, generate)?,
            control(otherwise, generate)?,
        )),
        Node::Leaf(_) => generate(&Vec::from_iter(run.iter().filter_map(as_leaf))),
    }))
}

fn leaf(operation: Operation) -> Code<Operation> {
    vec![Node::Leaf(operation)]
}

fn try_concat(
    pieces: impl IntoIterator<Item = Result<Code<Operation>>>,
) -> Result<Code<Operation>> {
    let mut code = Vec::new();
    for piece in pieces {
        code.extend(piece?);
    }
    Ok(code)
}

//! The checker passes each strategy's plan, and rejects it with a fault put in.

use super::launches::{Launch, Position};
use super::*;
use crate::check::{self, Fault, Rejection};
use crate::code::{Code, Cond, Expr, Node, Var};
use crate::gpu::plan::KernelPlan;
use crate::gpu::plan::{SharedBuffer, Step};
use crate::gpu::strategy::Part;
use crate::isl::Dim;
use crate::reduction::Operator;
use crate::testing::scop;

type Source = &'static [(&'static str, &'static str, &'static str)];

const PRODUCT: Source = &[(
    "S[i, j, k] : 0 <= i < p0 and 0 <= j < p1 and 0 <= k < 500",
    "i, j, k",
    "C[i, j] += A[i, k]; B[k, j]",
)];
const SWEEP: Source = &[(
    "S[i, j] : 0 < i < p0 and 0 < j < p1",
    "i, j",
    "B[i, j] = A[i, j]; A[i - 1, j]; A[i, j - 1]",
)];
const PLANES: Source = &[(
    "S[h, i, j] : 0 < h, i, j < p0",
    "h, i, j",
    "B[h, i, j] = A[h - 1, i, j]; A[h + 1, i, j]; A[h, i - 1, j]; A[h, i + 1, j]; A[h, i, j - 1]; A[h, i, j]",
)];
const TIME_LOOP: Source = &[
    (
        "S[t, i] : 0 <= t < p0 and 0 < i < p1",
        "t, 0, i",
        "B[i] = A[i - 1]; A[i + 1]",
    ),
    (
        "T[t, i] : 0 <= t < p0 and 0 < i < p1",
        "t, 1, i",
        "A[i] = B[i - 1]",
    ),
];
const SOLVER: Source = &[(
    "S[k, i, j] : 0 <= k < i < p0 and k < j < p0",
    "k, i, j",
    "A[i, j] = A[i, j]; A[i, k]; A[k, j]",
)];
const NARROW: Source = &[(
    "S[i, j] : 0 < i < p0 and 0 < j < 100",
    "i, j",
    "A[i, j] = A[i - 1, j - 1]; A[i - 1, j + 1]",
)];
const SUM: Source = &[("S[i] : 0 <= i < 2000", "i", "s[] += A[i]")];
const SCAN: Source = &[("S[i] : 0 < i < 2000", "i", "A[i] = A[i - 1] +; x[i]")];

/// The checker's verdict on the first plan for `source`, once it has its barriers and then `fault`.
fn verdict(source: Source, fault: impl FnOnce(&mut KernelPlan)) -> Option<Rejection> {
    let (scop, config) = (scop(source), Config::default());
    let target = Target {
        card: Card::of_arch(90).unwrap(),
        config: &config,
    };
    let (arrays, edges) = (
        Arrays::new(&scop).unwrap(),
        graph::edges(&scop, &[]).unwrap(),
    );
    let mut flat =
        FlatSchedule::new(&arrays, &scop.source_order, &edges, Budget(3_000_000)).unwrap();
    let items = partition(&mut flat, &[], Level::Host(has_threads), target).unwrap();
    let site = Site::new(flat, &[], items);
    let mut candidates = STRATEGIES
        .iter()
        .flat_map(|(_, strategy)| strategy.candidates(&site, target).unwrap());
    let plan = candidates.find_map(|mut parts| match parts.pop()? {
        Part::Launch(plan) => Some(plan),
        _ => None,
    });
    let mut plan = plan.unwrap().synchronised();
    fault(&mut plan);
    match Launch::new(&plan, &Position::default(), target) {
        Ok(launch) => check::check(&scop, &launch.placements).unwrap().err(),
        Err(Refusal::Rejected(rejection)) => Some(rejection),
        Err(other) => panic!("{other}"),
    }
}

/// Calls `edit` on each sequence of steps.
fn each_sequence(steps: &mut Code<Step>, edit: &mut impl FnMut(&mut Code<Step>)) {
    edit(steps);
    for node in steps {
        match node {
            Node::For { body, .. } => each_sequence(body, edit),
            Node::If(_, then, otherwise) => [then, otherwise]
                .into_iter()
                .for_each(|branch| each_sequence(branch, edit)),
            Node::Leaf(Step::Forall(forall)) => each_sequence(&mut forall.steps, edit),
            _ => {}
        }
    }
}

fn with_nodes(source: Source, mut edit: impl FnMut(&mut Node<Step>)) -> Option<Rejection> {
    verdict(source, |plan| {
        each_sequence(&mut plan.steps, &mut |steps| {
            steps.iter_mut().for_each(&mut edit)
        })
    })
}

fn without(source: Source, mut is_dropped: impl FnMut(&Step) -> bool) -> Option<Rejection> {
    let mut is_kept = |node: &Node<Step>| !matches!(node, Node::Leaf(step) if is_dropped(step));
    verdict(source, |plan| {
        each_sequence(&mut plan.steps, &mut |steps| steps.retain(&mut is_kept))
    })
}

macro_rules! assert_rejected {
    ($verdict:expr, $rejection:pat) => {
        let verdict = $verdict;
        assert!(matches!(verdict, Some($rejection)), "{verdict:?}");
    };
}

#[test]
fn every_derived_barrier_and_wait_is_needed() {
    for source in [PRODUCT, SWEEP, PLANES, TIME_LOOP, SOLVER, NARROW, SUM, SCAN] {
        let is_derived =
            |step: &Step| matches!(step, Step::Barrier | Step::Await(_) | Step::Commit);
        let mut count = 0;
        let passed = without(source, |step| {
            count += usize::from(is_derived(step));
            false
        });
        assert!(passed.is_none() && count > 0, "{source:?}: {passed:?}");
        for dropped in 1..=count {
            let mut seen = 0;
            let verdict = without(source, |step| {
                seen += usize::from(is_derived(step));
                is_derived(step) && seen == dropped
            });
            assert!(
                matches!(verdict, Some(Rejection::Race(_))),
                "{source:?} without step {dropped}: {verdict:?}"
            );
        }
    }
}

#[test]
fn a_pipeline_must_wait_in_time_and_have_room() {
    let late = with_nodes(PRODUCT, |node| {
        if let Node::Leaf(Step::Await(pending)) = node {
            *pending += 1;
        }
    });
    assert_rejected!(late, Rejection::Race(_));
    let small = verdict(PRODUCT, |plan| {
        if let SharedBuffer::Operand {
            pipeline: Some((_, stages)),
            ..
        } = &mut plan.buffers[0]
        {
            *stages -= 1;
        }
    });
    assert_rejected!(small, Rejection::Race(_));
}

#[test]
fn a_read_must_follow_its_fill() {
    for source in [PRODUCT, SWEEP, PLANES, TIME_LOOP, SOLVER] {
        assert_rejected!(
            without(source, |step| matches!(step, Step::Fill(_))),
            Rejection::Unfilled(_)
        );
    }
    for source in [PRODUCT, PLANES] {
        let short_prologue = with_nodes(source, |node| {
            if let Node::For { first, .. } = node {
                *first = first.clone() + 1;
            }
        });
        assert_rejected!(short_prologue, Rejection::Unfilled(_));
    }
    let narrow_halo = verdict(SWEEP, |plan| {
        if let SharedBuffer::Boxes(boxes) = &mut plan.buffers[0] {
            boxes[0].sizes[0] -= 1;
        }
    });
    assert_rejected!(narrow_halo, Rejection::Unfilled(_));
    let lacks_a_row = with_nodes(SOLVER, |node| {
        if let Node::Leaf(Step::Fill(fill)) = node {
            fill.elements = fill
                .elements
                .as_ref()
                .map(|all| all.lower_bound_si(Dim::Set, 0, 1).unwrap());
        }
    });
    assert_rejected!(lacks_a_row, Rejection::Unfilled(_));
}

#[test]
fn a_write_must_go_back() {
    for source in [TIME_LOOP, SOLVER] {
        assert_rejected!(
            without(source, |step| matches!(step, Step::WriteBack(_))),
            Rejection::Lost(_)
        );
    }
    let too_early = verdict(SOLVER, |plan| {
        each_sequence(&mut plan.steps, &mut |steps| {
            let is_copy = |node: &Node<Step>| matches!(node, Node::Leaf(Step::WriteBack(_)));
            let fill = steps
                .iter()
                .position(|node| matches!(node, Node::Leaf(Step::Await(_))));
            if let (Some(fill), Some(copy)) = (fill, steps.iter().position(is_copy)) {
                let copy = steps.remove(copy);
                let barrier = Node::Leaf(Step::Barrier);
                steps.splice(fill + 1..fill + 1, [barrier.clone(), copy, barrier]);
            }
        });
    });
    assert_rejected!(too_early, Rejection::Lost(_) | Rejection::Unfilled(_));
}

#[test]
fn each_instance_must_run_once() {
    for source in [PRODUCT, SWEEP, SOLVER] {
        assert_rejected!(
            verdict(source, |plan| plan.grid[0].last =
                plan.grid[0].last.clone() + -1),
            Rejection::NotOnce(_)
        );
    }
    let twice = verdict(SWEEP, |plan| {
        plan.steps.extend([
            Node::Leaf(Step::Barrier),
            plan.steps.last().unwrap().clone(),
        ])
    });
    assert_rejected!(twice, Rejection::NotOnce(_));
    let overlapping = with_nodes(SWEEP, |node| {
        if let Node::Leaf(Step::Forall(forall)) = node {
            let axis = &mut forall.layout.axes[0];
            axis.start = Some(Expr::from(Var::Tile(axis.dim)) * (axis.threads / 2));
        }
    });
    assert!(overlapping.is_some());
    let short_loop = with_nodes(NARROW, |node| {
        if let Node::For {
            var: Var::Time(_),
            last,
            ..
        } = node
        {
            *last = last.clone() + -1;
        }
    });
    assert_rejected!(short_loop, Rejection::NotOnce(_));
}

#[test]
fn a_recomputed_halo_must_be_whole() {
    let mut is_first = true;
    let only_the_core = with_nodes(TIME_LOOP, |node| {
        if let Node::Leaf(Step::Compute(compute)) = node
            && let Some(Cond::All(sides)) = &mut compute.halo
            && let Cond::AtMost(low, _) = &mut sides[0]
            && std::mem::take(&mut is_first)
        {
            *low = low.clone() + 1;
        }
    });
    assert_rejected!(
        only_the_core,
        Rejection::Unfilled(_) | Rejection::Dependence(Fault::NotRecomputed, _)
    );
}

#[test]
fn lanes_must_be_combined_by_the_right_operator() {
    assert_rejected!(
        without(SUM, |step| matches!(step, Step::ReduceWarps { .. })),
        Rejection::Malformed(_)
    );
    let product = with_nodes(SCAN, |node| {
        if let Node::Leaf(Step::ScanWarps { operator, .. }) = node {
            *operator = Operator::Multiply;
        }
    });
    assert_rejected!(product, Rejection::Malformed(_));
}

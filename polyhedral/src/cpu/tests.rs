//! The shape of each kind of plan. The end-to-end tests run them.

use super::*;
use crate::code::{Code, Node};
use crate::isl::Map;
use crate::optimise;
use crate::testing::scop;
use crate::{Fault, Rejection};

const BUDGET: Budget = Budget(3_000_000);
const CONFIG: Config = Config {
    on_failure: OnFailure::Abort,
    vector_bytes: 32,
    vector_registers: 16,
};

type Lines<'a> = &'a [(&'a str, &'a str, &'a str)];

const PRODUCT: Lines = &[(
    "S[i, j, k] : 0 <= i < p0 and 0 <= j < p1 and 0 <= k < p2",
    "i, j, k",
    "C[i, j] += A[i, k]; B[k, j]",
)];

const RECURRENCE: Lines = &[(
    "S[i, j] : 1 <= i < p0 and 1 <= j < p1",
    "i, j",
    "A[i, j] = A[i - 1, j]; A[i, j - 1]",
)];

fn mapped(lines: Lines) -> Program {
    let optimised = optimise(&scop(lines), BUDGET);
    let schedule = optimised.schedule.as_ref();
    let program = map(&optimised.scop, schedule, Freedom::Reorder, CONFIG, BUDGET).unwrap();
    assert_eq!(program.setbacks, [""; 0]);
    program
}

/// The loops around the innermost one that has the most instances in its body, and that number.
fn hottest(code: &Code<Operation>) -> (String, usize) {
    let inside = |kind: &str, body: &Code<Operation>| {
        let (path, count) = hottest(body);
        (format!("{kind} {path}"), count)
    };
    let is_instance = |node: &&Node<Operation>| {
        matches!(
            node,
            Node::Leaf(Operation::Compute(_) | Operation::Vector(_, VectorOperation::Compute(_)))
        )
    };
    let own = (String::new(), code.iter().filter(is_instance).count());
    let nested = code.iter().filter_map(|node| match node {
        Node::For { body, .. } => Some(inside("for", body)),
        Node::If(_, then, _) => Some(hottest(then)),
        Node::Leaf(Operation::Threads { each, .. }) => Some(inside("threads", &each.body)),
        Node::Leaf(Operation::Lanes { each, reduces }) => {
            Some(inside(if *reduces { "sum" } else { "lanes" }, &each.body))
        }
        _ => None,
    });
    let (path, count) = nested.chain([own]).max_by_key(|&(_, count)| count).unwrap();
    (path.trim().to_owned(), count)
}

#[test]
fn a_product_is_tiled_for_the_caches_and_then_for_the_registers() {
    let (path, vectors) = hottest(&mapped(PRODUCT).body);
    assert_eq!((&*path, vectors), ("threads for for for for for", 12));
}

#[test]
fn rows_that_are_summed_share_the_loads_of_a_vector() {
    let program = mapped(&[(
        "S[i, j] : 0 <= i < p0 and 0 <= j < p1",
        "i, j",
        "y[i] += A[i, j]; x[j]",
    )]);
    assert_eq!(hottest(&program.body), ("threads for sum".into(), 4));
}

#[test]
fn a_recurrence_in_two_dimensions_takes_wavefronts_of_tiles() {
    assert_eq!(hottest(&mapped(RECURRENCE).body).0, "for threads for lanes");
}

#[test]
fn a_lone_sum_has_partial_results() {
    let program = mapped(&[("S[i] : 0 <= i < p0", "i", "total[] += A[i]")]);
    assert_eq!(hottest(&program.body).0, "threads for sum");
    assert_eq!(
        program
            .arrays
            .iter()
            .filter(|array| array.id != array.like)
            .count(),
        1
    );
}

#[test]
fn a_scalar_that_was_expanded_takes_no_array() {
    let domain = |name| format!("{name}[i, j] : 0 <= i < p0 and 0 <= j < p1");
    let program = mapped(&[
        (&domain("S"), "i, j, 0", "dead[] = A[i, j]"),
        (&domain("T"), "i, j, 1", "B[i, j] = dead[]"),
    ]);
    assert_eq!(hottest(&program.body), ("threads lanes".into(), 2));
    assert_eq!((program.arrays.len(), program.locals.len()), (2, 1));
}

#[test]
fn an_order_that_must_be_kept_is_only_annotated() {
    let program = map(&scop(PRODUCT), None, Freedom::KeepOrder, CONFIG, BUDGET).unwrap();
    assert_eq!(hottest(&program.body), ("threads for sum".into(), 1));
    let program = map(&scop(RECURRENCE), None, Freedom::KeepOrder, CONFIG, BUDGET).unwrap();
    assert_eq!(hottest(&program.body), ("for for".into(), 1));
}

#[test]
fn an_illegal_order_is_refused() {
    let scop = scop(RECURRENCE);
    let backwards = Map::parse("{ S[i, j] -> [-j] }").unwrap();
    let root = crate::tree::Node::root_of(&scop.source_order).unwrap();
    let band = root.child(0).unwrap().insert_band(&[backwards]).unwrap();
    let schedule = band.schedule().unwrap();
    let refusal = map(&scop, Some(&schedule), Freedom::KeepOrder, CONFIG, BUDGET).err();
    assert!(matches!(
        refusal,
        Some(Refusal::Rejected(Rejection::Dependence(
            Fault::Reordered,
            _
        )))
    ));
}

#[test]
fn sweeps_are_fused_if_each_point_needs_only_itself() {
    let domain = |name| format!("{name}[i, j] : 0 <= i < p0 and 0 <= j < p1");
    let bodies = |second| {
        let program = mapped(&[
            (&domain("S"), "0, i, j", "B[i, j] = A[i, j]"),
            (&domain("T"), "1, i, j", second),
        ]);
        hottest(&program.body)
    };
    assert_eq!(bodies("C[i, j] = B[i, j]"), ("threads lanes".into(), 2));
    assert_eq!(bodies("C[i, j] = B[i + 1, j]"), ("threads lanes".into(), 1));
    assert_eq!(bodies("C[i, j] = D[i, j]"), ("threads lanes".into(), 1));
}

//! The annotations against brute force: the generated code is run on small sizes, and every two
//! instances that touch one element are compared.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::code::{Bindings, Cond};
use crate::optimise;
use crate::testing::scop;

const BUDGET: Budget = Budget(10_000_000);

type Lines<'a> = &'a [(&'a str, &'a str, &'a str)];

const PRODUCT: Lines = &[
    (
        "S[i, j] : 0 <= i < p0 and 0 <= j < p1",
        "i, j, 0",
        "C[i, j] =",
    ),
    (
        "T[i, j, k] : 0 <= i < p0 and 0 <= j < p1 and 0 <= k < p2",
        "i, j, 1, k",
        "C[i, j] += A[i, k]; B[k, j]",
    ),
];

const NESTS: &[Lines] = &[
    PRODUCT,
    &[("S[i] : 3 <= i < 2p0", "i", "A[i] = A[i - 3]")],
    &[("S[i] : 0 <= i < 2p0", "i", "A[i] = A[i + p1]")],
    &[("S[i] : 0 <= i < 2p0", "i", "A[2i] = A[2i + 1]")],
    &[("S[i] : 0 <= i < 2p0", "i", "A[2i] = A[i]")],
    &[(
        "S[i] : 0 <= i < 3p0 and i mod 2 = 0",
        "i",
        "A[i] = A[i + 4]",
    )],
    &[(
        "S[i, j] : 1 <= i < p0 and 1 <= j < p1",
        "i, j",
        "A[i, j] = A[i - 1, j]; A[i, j - 1]",
    )],
    &[(
        "S[i, j] : 2 <= i < p0 and 0 <= j < p1",
        "i, j",
        "A[i, j] = A[i - 2, j + 1]",
    )],
    &[
        (
            "S[t, i] : 0 <= t < p0 and 1 <= i < p1",
            "t, 0, i",
            "B[i] = A[i - 1]; A[i + 1]",
        ),
        (
            "T[t, i] : 0 <= t < p0 and 1 <= i < p1",
            "t, 1, i",
            "A[i] = B[i]",
        ),
    ],
    &[
        (
            "S[i, j] : 0 <= i < p0 and 0 <= j < p1",
            "i, j, 0",
            "x[j] += A[i, j]",
        ),
        (
            "T[i, j] : 0 <= i < p0 and 0 <= j < p1",
            "i, j, 1",
            "y[i] += A[i, j]",
        ),
    ],
    &[
        ("S[i] : 0 <= i < p0", "i, 0", "sum[] += A[i]"),
        ("T[i] : 0 <= i < p0", "i, 1", "B[i] = sum[]"),
    ],
    &[
        (
            "S[i, j] : 0 <= j < i < p0",
            "i, 0, j",
            "x[i] += L[i, j]; x[j]",
        ),
        ("T[i] : 0 <= i < p0", "i, 1", "x[i] = x[i]; L[i, i]"),
    ],
    &[
        ("S[i] : 0 <= i < p0", "i, 0", "A[i] = A[i - 1]"),
        ("T[i] : p0 <= i < p0 + p1", "i, 1", "B[i] ="),
    ],
];

type Element = (ArrayId, Vec<i64>);

/// An executed instance.
struct Event {
    /// For each loop around it, the loop's position and counter.
    counters: Vec<(usize, i64)>,
    /// Each element, whether it is written, and by which reduction.
    touches: Vec<(Element, bool, Option<Operator>)>,
}

fn loop_count(code: &Code<Call>) -> usize {
    let mut count = 0;
    walk(code, &mut |node| {
        count += usize::from(matches!(node, Node::For { .. }))
    });
    count
}

/// Runs `code`, whose first loop has position `next`.
fn execute(
    code: &Code<Call>,
    mut next: usize,
    mut values: Bindings,
    counters: &[(usize, i64)],
    call: &mut impl FnMut(StmtId, Bindings, &[(usize, i64)]),
) {
    let holds = |cond: &Cond, values: &Bindings| cond.substitute(values).known().unwrap();
    for node in code {
        let value = |expr: &Expr| expr.substitute(&values).as_constant().unwrap();
        match node {
            Node::Let(var, expr) => drop(values.insert(*var, value(expr).into())),
            Node::For {
                var,
                first,
                last,
                step,
                body,
            } => {
                for at in (value(first)..=value(last)).step_by(*step as usize) {
                    let mut inner = values.clone();
                    inner.insert(*var, at.into());
                    execute(
                        body,
                        next + 1,
                        inner,
                        &[counters, &[(next, at)]].concat(),
                        call,
                    );
                }
                next += 1 + loop_count(body);
            }
            Node::If(cond, then, otherwise) => {
                let (taken, start) = if holds(cond, &values) {
                    (then, next)
                } else {
                    (otherwise, next + loop_count(then))
                };
                execute(taken, start, values.clone(), counters, call);
                next += loop_count(then) + loop_count(otherwise);
            }
            Node::Leaf(leaf) => {
                let iterators = leaf.iterators.iter().map(|expr| value(expr).into());
                let mut known = values.clone();
                known.extend((0..).map(Var::Time).zip(iterators));
                call(leaf.statement, known, counters);
            }
        }
    }
}

fn trace(scop: &Scop, annotated: &Annotated, parameters: &Bindings) -> Vec<Event> {
    let subscripts = Vec::from_iter(scop.statements.iter().map(|statement| {
        let accesses = statement.accesses.iter();
        Vec::from_iter(accesses.map(|access| from_isl::outputs(&access.function).unwrap()))
    }));
    let mut events = Vec::new();
    let mut record = |id: StmtId, values: Bindings, counters: &[(usize, i64)]| {
        let accesses = scop.statements[id.0].accesses.iter().zip(&subscripts[id.0]);
        let touches = accesses.map(|(access, subscripts)| {
            let at = subscripts
                .iter()
                .map(|expr| expr.substitute(&values).as_constant().unwrap());
            (
                (access.array, at.collect()),
                access.kind.writes(),
                access.reduction,
            )
        });
        events.push(Event {
            counters: counters.to_vec(),
            touches: touches.collect(),
        });
    };
    execute(&annotated.code, 0, parameters.clone(), &[], &mut record);
    events
}

/// What one loop was seen to carry.
#[derive(Default)]
struct Carried {
    ordered: bool,
    reductions: BTreeSet<Reduction>,
}

/// Returns the least distance of each loop that carries anything.
fn observe(events: &[Event], seen: &mut [Carried]) -> BTreeMap<usize, i64> {
    let mut least = BTreeMap::new();
    for (index, first) in events.iter().enumerate() {
        for second in &events[index + 1..] {
            let mut around = first.counters.iter().zip(&second.counters);
            let Some((&(position, from), &(other, to))) = around.find(|(a, b)| a != b) else {
                continue;
            };
            for (element, writes, reduction) in &first.touches {
                for (again, rewrites, same) in &second.touches {
                    if position != other || element != again || !(writes | rewrites) {
                        continue;
                    }
                    match reduction.filter(|_| reduction == same) {
                        Some(operator) => {
                            let array = element.0;
                            seen[position]
                                .reductions
                                .insert(Reduction { array, operator });
                        }
                        None => seen[position].ordered = true,
                    }
                    let distance = least.entry(position).or_insert(to - from);
                    *distance = (to - from).min(*distance);
                }
            }
        }
    }
    least
}

fn compare_with_brute_force(scop: &Scop, schedule: &Schedule) {
    let annotated = annotate(scop, schedule, BUDGET).unwrap();
    let listing = annotated.listing(scop, "");
    let mut seen = Vec::from_iter(annotated.loops.iter().map(|_| Carried::default()));
    for sizes in [[7, 6, 3], [3, 2, 5], [5, 9, 2], [9, 4, 1], [6, -2, 1]] {
        let parameters = Bindings::from_iter((0..).map(Var::Param).zip(sizes.map(Expr::from)));
        for (position, distance) in observe(&trace(scop, &annotated, &parameters), &mut seen) {
            if let Some(claimed) = &annotated.loops[position].minimal_dependence_distance {
                let claimed = claimed.substitute(&parameters).as_constant();
                assert_eq!(
                    claimed,
                    Some(distance),
                    "loop {position}, {sizes:?}:\n{listing}"
                );
            }
        }
    }
    for (position, (facts, carried)) in annotated.loops.iter().zip(&seen).enumerate() {
        let broken = carried.reductions.iter().filter(|_| !carried.ordered);
        let broken = Vec::from_iter(broken.copied());
        let mut around = std::iter::successors(facts.parent, |&at| annotated.loops[at].parent);
        let expected = LoopFacts {
            parallel: !carried.ordered,
            innermost_parallel: !carried.ordered && facts.innermost,
            outermost_parallel: !carried.ordered && around.all(|at| seen[at].ordered),
            reduction_parallel: !broken.is_empty(),
            broken_reductions: broken,
            innermost: annotated
                .loops
                .iter()
                .all(|other| other.parent != Some(position)),
            ..facts.clone()
        };
        assert_eq!(*facts, expected, "loop {position}:\n{listing}");
        assert_eq!(facts.minimal_dependence_distance.is_some(), carried.ordered);
    }
}

#[test]
fn source_loops_agree_with_brute_force() {
    for lines in NESTS {
        let scop = scop(lines);
        compare_with_brute_force(&scop, &scop.source_order);
    }
}

#[test]
fn scheduled_loops_agree_with_brute_force() {
    for lines in NESTS {
        let optimised = optimise(&scop(lines), BUDGET);
        compare_with_brute_force(&optimised.scop, &optimised.schedule.unwrap());
    }
}

#[test]
fn tiled_and_skewed_loops_agree_with_brute_force() {
    let scop = scop(&[(
        "S[i, j] : 1 <= i < p0 and 1 <= j < p1",
        "i, j",
        "A[i, j] = A[i - 1, j]; A[i, j - 1]",
    )]);
    for outer in [
        "floor(i/2), floor(j/2)",
        "floor(i/2) + floor(j/2), floor(j/2)",
        "i + j",
    ] {
        let band = Map::parse(&format!("{{ S[i, j] -> [{outer}] }}")).unwrap();
        let top = crate::tree::Node::root_of(&scop.source_order)
            .unwrap()
            .child(0)
            .unwrap();
        compare_with_brute_force(
            &scop,
            &top.insert_band(&[band]).unwrap().schedule().unwrap(),
        );
    }
}

#[test]
fn a_listing_has_the_pragmas_under_the_run_condition() {
    let scop = scop(PRODUCT);
    let annotated = annotate(&scop, &scop.source_order, BUDGET).unwrap();
    let expected = "\
if (no_overlap) {
  #pragma omp parallel for
  for (int c0 = 0; c0 < p0; c0 += 1)
    for (int c1 = 0; c1 < p1; c1 += 1) {
      S(c0, c1);
      #pragma simd reduction (+ : C)
      for (int c3 = 0; c3 < p2; c3 += 1)
        T(c0, c1, c3);
    }
} else {
  /* original code */
}
";
    assert_eq!(annotated.listing(&scop, "no_overlap"), expected);
    let dimensions = annotated.loops.iter().map(|facts| facts.dimension);
    assert_eq!(Vec::from_iter(dimensions), [0, 1, 3]);
    assert_eq!(annotated.loops[2].statements, [StmtId(1)]);
}

#[test]
fn the_caller_may_choose_the_loops_that_run_in_parallel() {
    let scop = scop(&[(
        "S[i, j] : 2 <= i < p0 and 0 <= j < p1",
        "i, j",
        "A[i, j] = A[i - 2, j]",
    )]);
    let mut annotated = annotate(&scop, &scop.source_order, BUDGET).unwrap();
    let listing = annotated.listing(&scop, "");
    assert!(listing.starts_with("#pragma minimal dependence distance: 2\n"));
    assert!(listing.contains("#pragma simd\n  #pragma known-parallel\n"));
    annotated.execute_in_parallel(|facts| facts.parallel);
    let listing = annotated.listing(&scop, "");
    assert!(listing.contains("#pragma simd\n  #pragma omp parallel for\n"));
}

#[test]
fn a_small_budget_is_an_error() {
    let scop = scop(PRODUCT);
    let result = annotate(&scop, &scop.source_order, Budget(10));
    assert_eq!(result.err(), Some(Error::OutOfBudget));
}

use super::*;
use crate::code::{Expr, Node, walk};
use crate::optimise;
use crate::testing::scop;

const BUDGET: Budget = Budget(3_000_000);
const CUBE: &str = "S[i, j, k] : 0 <= i < p0 and 0 <= j < p1 and 0 <= k < p2";
const SQUARE: &str = "S[i, j] : 0 <= i < p0 and 0 <= j < p1";

fn try_map(statements: &[(&str, &str, &str)]) -> Result<Program, Refusal> {
    let optimised = optimise(&scop(statements), BUDGET);
    assert_eq!(optimised.setbacks, [""; 0]);
    map(
        &optimised.scop,
        optimised.schedule.as_ref(),
        Card::of_arch(90),
        BUDGET,
    )
}

fn mapped(statements: &[(&str, &str, &str)]) -> Program {
    let program = try_map(statements).unwrap();
    assert_eq!(program.setbacks, [""; 0]);
    program
}

fn strategies(statements: &[(&str, &str, &str)]) -> Vec<String> {
    mapped(statements)
        .kernels
        .into_iter()
        .map(|kernel| kernel.strategy)
        .collect()
}

fn operations(kernel: &Kernel) -> Vec<&Operation> {
    let mut found = Vec::new();
    walk(&kernel.body, &mut |node| {
        if let Node::Leaf(operation) = node {
            found.push(operation);
        }
    });
    found
}

#[test]
fn a_product_is_a_contraction_in_any_loop_order_and_transposition() {
    for order in ["i, j, k", "k, j, i", "j, k, i"] {
        for operands in ["A[i, k]; B[k, j]", "A[k, i]; B[j, k]"] {
            let program = mapped(&[(CUBE, order, &format!("C[i, j] = {operands}; C[i, j]"))]);
            let [kernel] = &program.kernels[..] else {
                panic!("{order}: several kernels")
            };
            assert_eq!(
                kernel.strategy,
                "contraction: tiles of 128x128, 8x8 per thread; shared: A, B; registers: C"
            );
            for operation in operations(kernel) {
                if let Operation::Load(registers, Address::Shared(..)) = operation {
                    assert_eq!(registers.len(), 4, "{order}, {operands}");
                }
            }
        }
    }
}

#[test]
fn a_scaling_shares_the_registers_of_its_product() {
    let scaling = (
        "T[i, j] : 0 <= i < p0 and 0 <= j < p1",
        "i, 0, j, 0",
        "C[i, j] = C[i, j]",
    );
    let found = strategies(&[
        scaling,
        (CUBE, "i, 1, k, j", "C[i, j] = A[i, k]; B[k, j]; C[i, j]"),
    ]);
    assert!(
        matches!(&found[..], [only] if only.starts_with("contraction")),
        "{found:?}"
    );
}

#[test]
fn points_that_take_different_steps_get_no_register_tile() {
    let domain = "S[i, j, k] : 0 <= i < p0 and 0 <= j < p1 and 0 <= k <= i";
    let found = strategies(&[(domain, "i, j, k", "C[i, j] = A[i, k]; B[k, j]; C[i, j]")]);
    assert_eq!(
        found,
        ["parallel: tiles of 32x8; shared: B, A; registers: C"]
    );
}

#[test]
fn neighbouring_threads_take_neighbouring_elements() {
    for body in ["B[i, j] = A[i, j]", "B[j, i] = A[j, i]"] {
        let program = mapped(&[(SQUARE, "i, j", body)]);
        let Operation::Compute { places, .. } = operations(&program.kernels[0])[0] else {
            panic!()
        };
        let Place::Memory(address) = &places[0] else {
            panic!("not in memory")
        };
        let lane = Expr::from(crate::code::Var::Thread).modulo(32);
        assert!(
            !(&address.indices()[1] - &lane).mentions(crate::code::Var::Thread),
            "{body}"
        );
    }
}

#[test]
fn only_a_scattered_matrix_is_staged_for_a_vector_product() {
    let by_rows = strategies(&[(SQUARE, "i, j", "y[i] = A[i, j]; y[i]")]);
    assert_eq!(by_rows, ["parallel: tiles of 64; shared: A; registers: y"]);
    let by_columns = strategies(&[(SQUARE, "i, j", "y[j] = A[i, j]; y[j]")]);
    assert_eq!(by_columns, ["parallel: tiles of 64; registers: y"]);
}

#[test]
fn a_reused_scalar_needs_no_device_memory() {
    let program = mapped(&[
        ("R[i] : 0 <= i < p0", "i, 0, 0", "dead[] ="),
        (SQUARE, "i, 1, j", "dead[] = dead[]; A[j, i]"),
        ("T[i] : 0 <= i < p0", "i, 2, 0", "y[i] = dead[]"),
    ]);
    assert_eq!((program.kernels.len(), program.arrays.len()), (1, 2));
}

#[test]
fn an_array_is_copied_in_unless_its_box_is_surely_overwritten() {
    for (body, copy_in) in [
        ("B[i, j] =", false),
        ("B[i, j] ?=", true),
        ("B[i, 2j] =", true),
    ] {
        let program = mapped(&[(SQUARE, "i, j", body)]);
        assert_eq!(program.arrays[0].copy_in.is_some(), copy_in, "{body}");
        assert!(program.arrays[0].copy_out.is_some());
    }
}

#[test]
fn a_recurrence_stays_on_the_host() {
    let refusal = try_map(&[("S[i] : 1 <= i < p0", "i", "A[i] = A[i - 1]")]).unwrap_err();
    assert!(matches!(refusal, Refusal::Sequential), "{refusal}");
}

#[test]
fn a_schedule_that_flattens_loops_is_turned_down() {
    let plane = "4 <= i < 45 and 0 <= j < 37";
    let scop = scop(&[
        (
            &format!("S[i, j, k] : {plane} and 0 <= k < 45 and k mod 2 = 0"),
            "i, j, 0, k",
            "C[j, i] += B[k, i]",
        ),
        (
            &format!("T[i, j] : {plane}"),
            "i, j, 1",
            "B[i, j + 4] = C[2, i]",
        ),
    ]);
    let setbacks = optimise(&scop, BUDGET).setbacks;
    assert!(setbacks[0].ends_with("only flattens them"), "{setbacks:?}");
}

#[test]
fn indices_widen_for_an_array_that_is_known_to_be_huge() {
    let width = |domain| mapped(&[(domain, "i, j", "A[i, j] =")]).width;
    assert_eq!(width(SQUARE), IndexWidth::Narrow);
    assert_eq!(
        width("S[i, j] : 0 <= i < 70000 and 0 <= j < 70000"),
        IndexWidth::Wide
    );
}

#[test]
fn an_illegal_schedule_gives_way_to_the_source_order() {
    let scop = scop(&[(SQUARE, "i, j", "A[i + 1, j] = A[i, j]")]);
    let backwards = format!(
        r#"{{ domain: "[p0, p1] -> {{ {SQUARE} }}",
              child: {{ schedule: "[{{ S[i, j] -> [(-i)] }}, {{ S[i, j] -> [(j)] }}]" }} }}"#
    );
    let schedule = Schedule::parse(&backwards).unwrap();
    let program = map(&scop, Some(&schedule), Card::of_arch(90), BUDGET).unwrap();
    assert!(
        program.setbacks[0].contains("two accesses to A are swapped"),
        "{:?}",
        program.setbacks
    );
}

#[test]
fn a_spent_budget_is_a_refusal_and_leaves_isl_usable() {
    let scop = scop(&[(SQUARE, "i, j", "B[i, j] = A[i, j]")]);
    let refusal = map(&scop, None, Card::of_arch(90), Budget(10)).unwrap_err();
    assert!(
        matches!(refusal, Refusal::Isl(isl::Error::OutOfBudget)),
        "{refusal}"
    );
    assert!(map(&scop, None, Card::of_arch(90), BUDGET).is_ok());
}

#[test]
fn a_sum_takes_two_kernels_and_a_row_sum_a_warp_for_each_row() {
    let sum = mapped(&[(SQUARE, "i, j", "s[] += A[i, j]")]);
    assert_eq!(
        Vec::from_iter(sum.kernels.iter().map(|kernel| kernel.grid.len())),
        [1, 0]
    );
    assert!(
        sum.kernels
            .iter()
            .all(|kernel| kernel.scratch.is_some() && kernel.threads == 256)
    );
    let by_rows = strategies(&[(SQUARE, "i, j", "y[i] += A[i, j]")]);
    assert_eq!(
        by_rows,
        ["reduction: 32 threads for each result; registers: y"]
    );
    let by_columns = strategies(&[(SQUARE, "i, j", "y[j] += A[i, j]")]);
    assert_eq!(by_columns, ["parallel: tiles of 64; registers: y"]);
}

#[test]
fn a_sum_whose_partial_values_are_read_is_no_reduction() {
    let refusal = try_map(&[
        ("S[i] : 0 <= i < p0", "i, 0", "s[] += A[i]"),
        ("T[i] : 0 <= i < p0", "i, 1", "B[i] = s[]"),
    ]);
    assert!(matches!(refusal, Err(Refusal::Sequential)));
}

#[test]
fn bins_that_a_loop_variable_picks_are_parallel() {
    for bin in ["floor(i / 4)", "i mod 7"] {
        let program = mapped(&[("S[i] : 0 <= i < p0", "i", &format!("H[{bin}] += A[i]"))]);
        assert_eq!(program.kernels[0].grid.len(), 1, "{bin}");
    }
}

#[test]
fn a_histogram_uses_atomics() {
    let found = strategies(&[("S[i] : 0 <= i < p0", "i", "H[?] += A[i]")]);
    assert_eq!(found, ["parallel: tiles of 256; atomic: H"]);
}

#[test]
fn a_small_scratch_array_becomes_private() {
    let found = strategies(&[
        (
            "S[i, j] : 0 <= i < p0 and 0 <= j < 12",
            "i, 0, j",
            "dead[j] = A[j, i]",
        ),
        (
            "T[i, j] : 0 <= i < p0 and 0 <= j < 12",
            "i, 1, j",
            "B[j, i] = dead[11 - j]; dead[j]",
        ),
    ]);
    assert_eq!(found, ["parallel: tiles of 64; private: dead_3"]);
}

#[test]
fn a_scalar_of_the_innermost_loop_is_never_stored_for_every_iteration() {
    let domain = CUBE.replace("S[", "T[");
    let program = mapped(&[
        (CUBE, "i, j, k, 0", "dead[] = A[i, k]; B[k, j]"),
        (&domain, "i, j, k, 1", "C[i, j] += dead[]"),
    ]);
    assert_eq!((program.kernels.len(), program.arrays.len()), (1, 3));
}

#[test]
fn a_scalar_that_is_only_read_goes_by_value() {
    let program = mapped(&[(SQUARE, "i, j", "B[i, j] = alpha[]")]);
    assert!(program.arrays[0].by_value && program.arrays[0].copy_in.is_none());
    assert_eq!(program.kernels[0].values, [ArrayId(0)]);
}

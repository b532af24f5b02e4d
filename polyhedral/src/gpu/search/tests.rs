use polyacc_cost::Figures;

use super::*;
use crate::code::{Address, Node, walk};
use crate::gpu::{IndexWidth, Kernel, Operation, Strategy};
use crate::optimise;
use crate::scop::ArrayId;
use crate::testing::scop;

const BUDGET: Budget = Budget(3_000_000);
const CUBE: &str = "S[i, j, k] : 0 <= i < p0 and 0 <= j < p1 and 0 <= k < p2";
const SQUARE: &str = "S[i, j] : 0 <= i < p0 and 0 <= j < p1";

fn card() -> Card {
    Card::of_arch(90).unwrap()
}

fn try_map(statements: &[(&str, &str, &str)]) -> Result<Program> {
    let optimised = optimise(&scop(statements), BUDGET);
    assert_eq!(optimised.setbacks, [""; 0]);
    map(
        (&optimised.scop, &optimised.scop),
        optimised.schedule.as_ref(),
        card(),
        &Config::default(),
        BUDGET,
    )
}

/// With only the kernels that are launched for these values of the parameters.
fn mapped_at(statements: &[(&str, &str, &str)], sizes: &[i64]) -> Program {
    let mut program = try_map(statements).unwrap();
    assert_eq!(program.setbacks, [""; 0]);
    let (words, rates) = (program.figures.encode(), card().speeds().rates());
    let mut each = Figures::evaluate(&words, program.kernels.len(), sizes, &rates)
        .kernels
        .into_iter();
    program
        .kernels
        .retain(|_| each.next().unwrap().seconds > 0.0);
    program
}

fn mapped(statements: &[(&str, &str, &str)]) -> Program {
    mapped_at(statements, &[4096; 3])
}

fn strategies(statements: &[(&str, &str, &str)]) -> Vec<String> {
    mapped(statements)
        .kernels
        .into_iter()
        .map(|kernel| kernel.strategy)
        .collect()
}

/// The first words of each kernel's strategy.
fn kinds(statements: &[(&str, &str, &str)]) -> Vec<String> {
    let kind = |strategy: String| strategy.split(':').next().unwrap().to_owned();
    strategies(statements).into_iter().map(kind).collect()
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
fn a_triangular_sum_is_a_contraction_unless_it_has_gaps() {
    let strategy = |steps: &str| {
        let domain = format!("S[i, j, k] : 0 <= i < p0 and 0 <= j < p1 and {steps}");
        kinds(&[(&domain, "i, j, k", "C[i, j] = A[i, k]; B[k, j]; C[i, j]")])
    };
    assert_eq!(strategy("0 <= k <= i"), ["contraction"]);
    assert_eq!(strategy("j <= k < p2"), ["contraction"]);
    assert_eq!(strategy("0 <= k < p2 and (k + i) mod 3 > 0"), ["parallel"]);
}

#[test]
fn a_convolution_over_channels_is_a_contraction() {
    let domain = "S[f, y, x, c, u] : 0 <= f < 64 and 0 <= y, x < p0 and 0 <= c < 32 and 0 <= u < 3";
    let found = kinds(&[(
        domain,
        "f, y, x, c, u",
        "O[f, y, x] += W[f, c, u]; I[c, y + u, x]",
    )]);
    assert_eq!(found, ["contraction"]);
}

#[test]
fn tiles_suit_the_extents_and_a_thin_product_is_split() {
    let product = |bounds: &str| {
        let domain = format!("S[i, j, k] : i, j, k >= 0 and {bounds}");
        let product = (&*domain, "i, j, k", "C[i, j] += A[i, k]; B[k, j]");
        let kernels = mapped_at(&[product], &[1 << 18; 3]).kernels;
        Vec::from_iter(kernels.into_iter().map(|kernel| kernel.strategy))
    };
    let narrow = product("i < p0 and j < 20 and k < 500");
    assert!(
        matches!(&narrow[..], [only] if only.contains("tiles of 32x128")),
        "{narrow:?}"
    );
    let thin = product("i < 30 and j < 30 and k < 100000");
    assert!(
        matches!(&thin[..], [_, last] if last.contains("partial results")),
        "{thin:?}"
    );
}

#[test]
fn the_call_picks_the_version_for_its_sizes() {
    let strategies = |(domain, order, body), sizes: &[i64]| {
        let kernels = mapped_at(&[(domain, order, body)], sizes).kernels;
        Vec::from_iter(kernels.into_iter().map(|kernel| kernel.strategy)).join(" then ")
    };
    let product = (CUBE, "i, j, k", "C[i, j] += A[i, k]; B[k, j]");
    assert!(!strategies(product, &[4096; 3]).contains("partial results"));
    assert!(strategies(product, &[32, 32, 1 << 20]).contains("partial results"));
    let row_sums = (SQUARE, "i, j", "y[i] += A[i, j]");
    assert!(strategies(row_sums, &[1 << 15, 128]).contains(" 32 threads for each"));
    assert!(strategies(row_sums, &[32, 1 << 20]).contains("256 threads for each"));
    let scans = (
        "S[i, j] : 0 <= i < p0 and 0 < j < p1",
        "i, j",
        "A[i, j] = A[i, j - 1] +; A[i, j]",
    );
    assert_eq!(strategies(scans, &[4096, 4096]).matches("scan:").count(), 1);
    assert_eq!(strategies(scans, &[2, 1 << 22]).matches("scan:").count(), 3);
    let by_rows = (
        "S[i, j] : 0 < i < p0 and 0 < j < p1",
        "i, j",
        "A[i, j] = A[i - 1, j - 1]; A[i - 1, j + 1]",
    );
    assert!(strategies(by_rows, &[4096, 4096]).starts_with("wavefront"));
    assert!(strategies(by_rows, &[32, 1 << 20]).starts_with("parallel"));
}

#[test]
fn neighbouring_elements_are_loaded_at_once() {
    for (body, width) in [
        ("B[i, j] = A[i, j]", 4),
        ("B[j, i] = A[j, i]", 4),
        ("B[i, j] = A[i, j + 1]", 0),
    ] {
        let program = mapped(&[(SQUARE, "i, j", body)]);
        let widths = operations(&program.kernels[0])
            .into_iter()
            .map(|operation| match operation {
                Operation::Load(registers, _) => registers.len(),
                _ => 0,
            });
        assert_eq!(widths.max(), Some(width), "{body}");
    }
}

#[test]
fn arrays_that_may_be_unaligned_get_no_wide_access() {
    let scop = scop(&[(CUBE, "i, j, k", "C[i, j] += A[i, k]; B[k, j]")]);
    let config = Config {
        unaligned: true,
        ..Config::default()
    };
    let program = map((&scop, &scop), None, card(), &config, BUDGET).unwrap();
    let widths =
        program
            .kernels
            .iter()
            .flat_map(operations)
            .filter_map(|operation| match operation {
                Operation::Load(each, Address::Global(..))
                | Operation::Store(each, Address::Global(..)) => Some(each.len() as i64),
                Operation::Copy { count, .. } => Some(*count),
                _ => None,
            });
    assert_eq!(widths.max(), Some(1));
}

#[test]
fn row_and_column_sums_share_a_pass_with_what_makes_their_matrix() {
    let [rows, columns] = ["T[", "U["].map(|name| SQUARE.replace("S[", name));
    let found = kinds(&[
        (SQUARE, "0, i, j", "A[i, j] = A[i, j]; u[i]"),
        (&rows, "1, i, j", "r[i] += A[i, j]"),
        (&columns, "2, j, i", "c[j] += A[i, j]"),
    ]);
    assert_eq!(found, ["pass over A", "parallel", "parallel"]);
}

#[test]
fn a_row_that_is_scaled_by_its_sum_stays_in_one_block() {
    let scaled = |by: &str| {
        let body = format!("B[i, j] = A[i, j]; r[{by}]");
        kinds(&[
            (SQUARE, "0, i, j", "r[i] += A[i, j]"),
            (&SQUARE.replace("S[", "T["), "1, i, j", &body),
        ])
    };
    assert_eq!(scaled("i"), ["row pipeline"]);
    assert_eq!(scaled("j"), ["reduction", "parallel"]);
}

#[test]
fn a_batch_of_solvers_gets_threads_to_suit_their_width() {
    let solvers = |size: &str| {
        let domain =
            format!("[b, k, i, j] : 0 <= b < p0 and 0 <= k < i < {size} and k < j < {size}");
        kinds(&[(
            &format!("S{domain}"),
            "b, k, i, j",
            "A[b, i, j] = A[b, i, j]; A[b, i, k]; A[b, k, j]",
        )])
    };
    assert_eq!(solvers("4"), ["parallel"]);
    assert_eq!(solvers("32"), ["batch"]);
    let wide = "S[b, k, i] : 0 <= b < p0 and 0 <= k < p1 and 0 <= i < p2";
    let body = "A[b, k + 1, i] = A[b, k, p2 - i]; A[b, k, 0]";
    let program = mapped_at(&[(wide, "b, k, i", body)], &[8, 32, 1 << 20]);
    assert_eq!(program.kernels[0].grid.len(), 2);
}

#[test]
fn only_a_near_stencil_is_tiled_in_time() {
    let sweeps = |neighbour: &str| {
        let domain = "[t, i] : 0 <= t < p0 and 0 < i < p1";
        let first = format!("B[i] = A[i - 1]; A[{neighbour}]");
        kinds(&[
            (&format!("S{domain}"), "t, 0, i", &first),
            (&format!("T{domain}"), "t, 1, i", "A[i] = B[i]"),
        ])
    };
    assert_eq!(sweeps("i + 1"), ["stencil"]);
    assert_eq!(sweeps("p1 - i"), ["one block"]);
}

#[test]
fn a_recurrence_is_tiled_unless_it_is_narrow() {
    let domain = "S[i, j] : 0 < i < p0 and 0 < j < p1";
    assert_eq!(
        kinds(&[(domain, "i, j", "A[i, j] = A[i - 1, j]; A[i, j - 1]")]),
        ["wavefront"]
    );
    let by_rows = "A[i, j] = A[i - 1, j - 1]; A[i - 1, j + 1]";
    assert_eq!(
        kinds(&[(&domain.replace("p1", "100"), "i, j", by_rows)]),
        ["one block"]
    );
}

#[test]
fn a_nest_is_split_at_its_pivots() {
    let domain = "S[k, i, j] : 0 <= k, i, j < p0";
    let found = kinds(&[(domain, "k, i, j", "D[i, j] = D[i, j]; D[i, k]; D[k, j]")]);
    assert_eq!(found, ["parallel"; 5]);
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
fn an_array_is_copied_in_only_if_it_is_read() {
    for (body, copy_in) in [
        ("B[i, j] =", false),
        ("B[i, j] ?=", false),
        ("B[i, 2j] =", false),
        ("B[i, j] = B[i, j]", true),
    ] {
        let program = mapped(&[(SQUARE, "i, j", body)]);
        assert_eq!(program.arrays[0].copy_in.is_some(), copy_in, "{body}");
        assert!(!program.arrays[0].copy_out.is_empty());
    }
}

#[test]
fn a_recurrence_stays_on_the_host() {
    let refusal = try_map(&[("S[i] : 1 <= i < p0", "i", "A[i] = A[i - 1]")]).unwrap_err();
    assert!(matches!(refusal, Refusal::Sequential), "{refusal}");
}

#[test]
fn constant_sizes_do_not_make_isl_flatten_the_loops() {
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
    assert_eq!(optimise(&scop, BUDGET).setbacks, [""; 0]);
}

#[test]
fn offsets_widen_for_an_array_that_may_be_huge_and_subscripts_for_a_flat_one() {
    let widths = |domain: &str, time: &str, body: &str| {
        let program = mapped(&[(domain, time, body)]);
        (
            program.width,
            program.element_limit(ArrayId(0)) > IndexWidth::NARROW_ELEMENTS,
        )
    };
    assert_eq!(
        widths(
            &SQUARE.replace("p0", "900").replace("p1", "900"),
            "i, j",
            "A[i, j] ="
        ),
        (IndexWidth::Narrow, false)
    );
    assert_eq!(
        widths(SQUARE, "i, j", "A[i, j] ="),
        (IndexWidth::Narrow, true)
    );
    assert_eq!(
        widths("S[i] : 0 <= i < p0", "i", "A[i] ="),
        (IndexWidth::Wide, true)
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
    let program = map(
        (&scop, &scop),
        Some(&schedule),
        card(),
        &Config::default(),
        BUDGET,
    )
    .unwrap();
    assert!(
        program.setbacks[0].contains("the schedule swaps them"),
        "{:?}",
        program.setbacks
    );
}

#[test]
fn a_spent_budget_is_a_refusal_and_leaves_isl_usable() {
    let scop = scop(&[(SQUARE, "i, j", "B[i, j] = A[i, j]")]);
    let refusal = map((&scop, &scop), None, card(), &Config::default(), Budget(10)).unwrap_err();
    assert!(
        matches!(refusal, Refusal::Isl(isl::Error::OutOfBudget)),
        "{refusal}"
    );
    assert!(map((&scop, &scop), None, card(), &Config::default(), BUDGET).is_ok());
}

#[test]
fn a_sum_takes_two_kernels_and_a_row_sum_a_warp_for_each_row() {
    let sum = mapped(&[(SQUARE, "i, j", "s[] += A[i, j]")]);
    assert_eq!(
        Vec::from_iter(sum.kernels.iter().map(|kernel| kernel.grid.len())),
        [1, 0]
    );
    assert!(sum.kernels.iter().all(|kernel| kernel.threads == 256));
    let by_rows = strategies(&[(SQUARE, "i, j", "y[i] += A[i, j]")]);
    assert_eq!(
        by_rows,
        ["reduction: 32 threads for each result; registers: y"]
    );
    let by_columns = kinds(&[(SQUARE, "i, j", "y[j] += A[i, j]")]);
    assert_eq!(by_columns, ["pass over A", "parallel"]);
}

#[test]
fn a_sum_whose_partial_values_are_read_is_a_scan() {
    let found = kinds(&[
        ("R[]", "0", "s[] ="),
        ("S[i] : 0 <= i < p0", "1, i, 0", "s[] += A[i]"),
        ("T[i] : 0 <= i < p0", "1, i, 1", "B[i] = s[]"),
    ]);
    assert_eq!(found, ["scan"; 3]);
}

#[test]
fn only_the_last_value_may_feed_a_scan() {
    for body in [
        "A[i] = A[i - 2] +; x[i]",
        "A[i] = A[i - 1] +; A[i - 2]",
        "A[i] = A[i - 1] +; A[i + 1]",
    ] {
        let refusal = try_map(&[("S[i] : 2 <= i < p0", "i", body)]);
        assert!(matches!(refusal, Err(Refusal::Sequential)), "{body}");
    }
}

#[test]
fn the_host_picks_a_scan_by_the_shape_of_the_rows() {
    let scans = |bounds: &str, body| {
        kinds(&[(
            &format!("S[i, j] : i >= 0 and j > 0 and {bounds}"),
            "i, j",
            body,
        )])
    };
    let (along, down) = (
        "A[i, j] = A[i, j - 1] +; A[i, j]",
        "A[j, i] = A[j - 1, i] +; A[j, i]",
    );
    assert_eq!(scans("i < 4 and j < 100000", along), ["scan"; 3]);
    assert_eq!(scans("i < 4 and j < 100000", down), ["scan"; 3]);
    assert_eq!(scans("i < 5000 and j < 5000", along), ["scan"]);
    assert_eq!(scans("i < 100000 and j < 5000", down), ["parallel"]);
    assert_eq!(scans("i < 5000 and j < 20", along), ["parallel"]);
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

#[test]
fn each_strategy_can_be_switched_off() {
    let scaled = SQUARE.replace("S[", "T[");
    let sweep = "[t, i] : 0 <= t < p0 and 0 < i < p1";
    let [first, second] = ["S", "T"].map(|name| format!("{name}{sweep}"));
    let inner = "S[i, j] : 0 < i < p0 and 0 < j < p1";
    let narrow = inner.replace("p1", "100");
    let product = vec![(CUBE, "i, j, k", "C[i, j] += A[i, k]; B[k, j]")];
    let row_sums = (SQUARE, "0, i, j", "r[i] += A[i, j]");
    for (strategy, sign, statements) in [
        (Strategy::Contraction, "contraction", product.clone()),
        (Strategy::SplitK, "partial results", product),
        (
            Strategy::Scan,
            "scan",
            vec![(inner, "i, j", "A[i, j] = A[i, j - 1] +; x[j]")],
        ),
        (Strategy::Reduction, "reduction", vec![row_sums]),
        (
            Strategy::MatrixPass,
            "pass over",
            vec![(SQUARE, "i, j", "c[j] += A[i, j]")],
        ),
        (
            Strategy::RowPipeline,
            "row pipeline",
            vec![row_sums, (&scaled, "1, i, j", "B[i, j] = r[i]")],
        ),
        (
            Strategy::Stencil,
            "stencil",
            vec![(inner, "i, j", "B[i, j] = A[i, j]; A[i - 1, j]; A[i, j - 1]")],
        ),
        (
            Strategy::TimeTiles,
            "steps at a time",
            vec![
                (&first, "t, 0, i", "B[i] = A[i - 1]"),
                (&second, "t, 1, i", "A[i] = B[i]"),
            ],
        ),
        (
            Strategy::Wavefront,
            "wavefront",
            vec![(inner, "i, j", "A[i, j] = A[i - 1, j]; A[i, j - 1]")],
        ),
        (
            Strategy::OneBlock,
            "one block",
            vec![(
                &narrow,
                "i, j",
                "A[i, j] = A[i - 1, j - 1]; A[i - 1, j + 1]",
            )],
        ),
        (
            Strategy::SharedTiles,
            "shared",
            vec![(SQUARE, "i, j", "B[i, j] = A[j, i]")],
        ),
        (
            Strategy::WideAccesses,
            "128x8",
            vec![(SQUARE, "i, j", "B[i, j] = A[i, j]")],
        ),
    ] {
        let optimised = optimise(&scop(&statements), BUDGET);
        for disabled in [vec![], vec![strategy.name()]] {
            let (is_on, config) = (
                disabled.is_empty(),
                Config {
                    disabled,
                    ..Config::default()
                },
            );
            let program = map(
                (&optimised.scop, &optimised.scop),
                optimised.schedule.as_ref(),
                card(),
                &config,
                BUDGET,
            )
            .unwrap();
            let is_used = program
                .kernels
                .iter()
                .any(|kernel| kernel.strategy.contains(sign));
            assert_eq!(is_used, is_on, "{strategy:?}");
        }
    }
}

#[test]
fn a_pipeline_is_as_deep_as_the_card_allows() {
    let mut scop = scop(&[(CUBE, "i, j, k", "C[i, j] += A[i, k]; B[k, j]")]);
    let parts = scop.parts_mut();
    parts
        .arrays
        .iter_mut()
        .for_each(|array| array.element_bytes = 8);
    let factor = |access| crate::Factor {
        accesses: vec![access],
        is_stored: true,
    };
    let terms = vec![vec![factor(0), factor(1)]];
    parts.statements[0].products = Some(crate::SumOfProducts {
        precision: crate::Precision::Double,
        terms,
    });
    let program = |card| map((&scop, &scop), None, card, &Config::default(), BUDGET).unwrap();
    let newer = Card::of_arch(120).unwrap();
    assert!(program(card()).runs_on(&card()) && !program(card()).runs_on(&newer));
    assert!(program(card().portable()).runs_on(&newer));
}

//! Data that stays on the device across host code. `devices/programs.c` has the scenarios, and each must
//! print what it prints with no driver.

use std::sync::LazyLock;

use crate::client::Client;
use crate::failing_devices::sweep;
use crate::support::{Folder, Invocation, Report, project};

const DOUBLE: u64 = 8;
const ROUNDS: u64 = 50;

static CLIENT: LazyLock<Client> =
    LazyLock::new(|| Client::new("programs", "--arch sm_90 --min-compute 0"));

struct Outcome {
    /// To the device, and back.
    bytes: [u64; 2],
    report: Report,
    log: String,
}

fn run_with(
    client: &Client,
    scenario: &str,
    size: u64,
    adjust: impl Fn(Invocation) -> Invocation,
) -> Outcome {
    let run = || client.run(scenario).env("SIZE", size.to_string());
    let expected = run().env("POLYACC_DRIVER", "none").succeeds().stdout;
    let folder = Folder::new();
    let emulated = run().env("POLYACC_EMULATOR_REPORT", folder.path("report.json"));
    let output = adjust(emulated.env("POLYACC_LOG", "debug")).succeeds();
    assert_eq!(output.stdout, expected);
    let report = folder.report();
    let bytes = ["bytes_to_device", "bytes_to_host"].map(|field| report.0[field].as_u64().unwrap());
    println!("{scenario}, {size}: {bytes:?} bytes");
    Outcome {
        bytes,
        report,
        log: output.stderr,
    }
}

fn run(scenario: &str, size: u64) -> Outcome {
    run_with(&CLIENT, scenario, size, |run| {
        run.env("POLYACC_REQUIRE_GPU", "1")
    })
}

fn on_a_small_card(scenario: &str, size: u64, mebibytes: u64) -> Outcome {
    run_with(&CLIENT, scenario, size, |run| {
        (run.env("POLYACC_REQUIRE_GPU", "1"))
            .env("POLYACC_EMULATOR_MEMORY_MIB", mebibytes.to_string())
    })
}

#[track_caller]
fn assert_near(bytes: [u64; 2], least: [u64; 2], allowance: u64) {
    for (bytes, least) in bytes.into_iter().zip(least) {
        assert!(
            bytes > 0 && bytes <= least * 11 / 10 + allowance,
            "{bytes} for {least}"
        );
    }
}

#[test]
fn conjugate_gradients_copy_each_array_once() {
    let n = 301;
    assert_near(
        run("dense", n).bytes,
        [(n * n + n) * DOUBLE, n * DOUBLE],
        64 * ROUNDS,
    );
    let (n, entries) = (2001, 9 * 2001);
    let inputs = 4 * (n + 1) + (4 + DOUBLE) * entries + DOUBLE * n;
    assert_near(run("sparse", n).bytes, [inputs, n * DOUBLE], 64 * ROUNDS);
}

#[test]
fn swaps_other_views_and_prints_leave_the_grids_where_they_are() {
    let n = 129;
    let (outcome, inside) = (run("jacobi", n), (n - 2) * (n - 2));
    assert_near(
        outcome.bytes,
        [(2 * n * n - inside) * DOUBLE, 2 * inside * DOUBLE],
        0,
    );
    assert!(!outcome.log.contains("repack"), "{}", outcome.log);
}

#[test]
fn an_unknown_call_sees_and_may_change_everything() {
    let grid = 40 * 40 * DOUBLE;
    assert!(run("meddled", 40).bytes[0] > 2 * grid);
}

#[test]
fn a_recursive_v_cycle_copies_each_array_once() {
    let folder = Folder::with_input(project("test/speed/multigrid.mlir"));
    let verify = "verify input.mlir --device emulator --arg 0=128 --report report.json";
    folder.polyacc(verify).succeeds();
    let report = folder.report();
    let bytes = ["bytes_to_device", "bytes_to_host"].map(|field| report.0[field].as_u64().unwrap());
    println!("{bytes:?} bytes");
    assert_near(
        bytes,
        [(129 * 129 + 127 * 127) * DOUBLE, 127 * 127 * DOUBLE],
        0,
    );
    assert!(report.fallbacks().is_empty() && report.total("launches") > 20);
}

#[test]
fn weights_are_uploaded_once_unless_they_must_give_way() {
    let (weights, activations) = (64 * 64 * 4, 2 * 4 * 64 * 4);
    assert_eq!(
        run("network", 0).bytes,
        [weights + 10 * activations, 10 * activations]
    );
    let crowded = on_a_small_card("crowded_network", 360, 1);
    assert_eq!(crowded.log.matches("uploaded a constant").count(), 2);
    assert!(!crowded.log.contains("runs in pieces"));
}

#[test]
fn short_rows_are_not_padded() {
    // The two images take 6 MiB.
    assert!(
        !on_a_small_card("blur", 1024, 7)
            .log
            .contains("runs in pieces")
    );
}

#[test]
fn a_product_of_twice_the_cards_memory_runs_in_pieces() {
    let (outcome, matrix) = (on_a_small_card("product", 627, 5), 627 * 627 * DOUBLE);
    assert_eq!(outcome.bytes, [3 * matrix, matrix]);
    let outcome = on_a_small_card("product", 512, 3);
    assert!(outcome.log.contains("runs in pieces") && outcome.report.total("mma_flops") > 0);
}

#[test]
fn large_copies_are_staged_and_a_permuted_array_goes_as_it_lies() {
    let rows = run("row_major", 1201);
    assert_eq!(
        ["staged", "repack"].map(|event| rows.log.matches(event).count()),
        [2, 0]
    );
    let columns = run("column_major", 1201);
    assert_eq!(
        ["staged", "repack"].map(|event| columns.log.matches(event).count()),
        [2, 2]
    );
    assert!(
        on_a_small_card("row_major", 2049, 20)
            .log
            .contains("staged")
    );
}

#[test]
fn the_host_takes_over_from_a_kernel_that_has_overwritten_the_only_copy() {
    let outcome = run("stray_gather", 100);
    assert_eq!(outcome.log.matches("is outside its dimension").count(), 2);
}

#[test]
fn by_default_a_long_loop_moves_over_and_a_short_one_stays() {
    let client = Client::new("programs", "--arch sm_90");
    client.0.write(
        "calibration",
        "polyacc-calibration 1\nstart-up-seconds 1e-3\n",
    );
    for (scenario, size, kernel) in [
        ("dense", 1024, "solve"),
        ("sparse", 60_000, "solve"),
        ("jacobi", 512, "relax"),
    ] {
        let outcome = run_with(&client, scenario, size, |run| {
            run.env("POLYACC_CALIBRATION", "calibration")
        });
        let sessions =
            |verdict| Vec::from_iter(outcome.log.lines().filter(|line| line.contains(verdict)));
        let on_device = sessions("ran on the device")
            .into_iter()
            .filter(|line| line.contains(kernel));
        assert!(on_device.count() >= 40, "{}", outcome.log);
    }
    for scenario in ["dense", "sparse", "jacobi"] {
        let run = client
            .run(scenario)
            .env("SIZE", "40")
            .env("POLYACC_LOG", "info");
        assert!(!run.succeeds().stderr.contains("new context"));
    }
}

#[test]
fn a_failure_is_an_error_only_if_it_costs_the_only_copy() {
    let expected = CLIENT
        .run("failing")
        .env("POLYACC_DRIVER", "none")
        .succeeds()
        .stdout;
    let (expected, _) = expected.split_once("leaked").unwrap_or((&expected, ""));
    let (mut fatal, mut on_host) = (0, 0);
    sweep(&CLIENT, "failing", |call, code, output| {
        if let Some((_, error)) = output.stderr.split_once("polyacc: error: ") {
            assert!(
                error.contains("while the device had the only copy of an array"),
                "{call}: {error}"
            );
            assert!(
                code == 700 || code == 999 && !call.starts_with("cuMemcpy"),
                "{call}: {code}: {error}"
            );
            fatal += 1;
        } else {
            assert!(
                output.stdout.starts_with(expected),
                "{call}: {code}: {}",
                output.stdout
            );
        }
        on_host += output.stderr.matches("; running on the host").count();
    });
    assert!(fatal > 0 && on_host > 0, "{fatal}, {on_host}");
}

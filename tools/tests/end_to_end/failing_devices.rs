//! Drivers that fail, old cards, several cards, threads and forks. `devices/relax.c` has the
//! scenarios, and checks every result.

use std::sync::LazyLock;

use crate::client::Client;
use crate::support::Output;

const OUT_OF_MEMORY: i32 = 2;
/// It ends the context, as a failed kernel does.
const ILLEGAL_ADDRESS: i32 = 700;
const UNKNOWN: i32 = 999;

static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::new("relax", "--min-compute 0"));

fn count(output: &Output, text: &str) -> usize {
    output.stderr.matches(text).count()
}

/// Makes each driver call of a scenario fail in turn, in each way. Besides what `judge` asks, no
/// answer is wrong, no check of the emulator fails, and no device memory stays allocated.
pub fn sweep(client: &Client, scenario: &str, mut judge: impl FnMut(&str, i32, &Output)) {
    for code in [OUT_OF_MEMORY, ILLEGAL_ADDRESS, UNKNOWN] {
        for number in 1.. {
            let run = client.run(scenario).env("POLYACC_POOL_MIB", "0");
            let output = run
                .env("POLYACC_EMULATOR_FAIL", format!("{number}:{code}"))
                .exits_with_any(&[0, 1]);
            let Some((_, rest)) = output.stderr.split_once(&format!("note: call {number}, "))
            else {
                assert!(number > 40 && output.stderr.is_empty(), "{}", output.stderr);
                output.prints("leaked 0");
                println!("{scenario}: {} calls failed with {code}", number - 1);
                break;
            };
            let (call, _) = rest.split_once(',').unwrap();
            let what = format!("{number}:{code}: {}{}", output.stdout, output.stderr);
            let has_leaked =
                output.stdout.contains("leaked") && !output.stdout.contains("leaked 0");
            assert!(!has_leaked || call.starts_with("cuMemFree"), "{what}");
            assert!(count(&output, "polyacc-emulator: error") == 0, "{what}");
            assert!(count(&output, "polyacc: warning") <= 1, "{what}");
            judge(call, code, &output);
        }
    }
}

/// Whether the process was ended for want of a way back from `activity`. It must name the call.
fn is_fatal(call: &str, output: &Output, activity: &str) -> bool {
    let Some(line) = output
        .stderr
        .lines()
        .find(|line| line.starts_with("polyacc: error: "))
    else {
        return false;
    };
    assert!(
        line.contains("relax at input.mlir:5:3: cu") && line.ends_with(activity),
        "{call}: {line}"
    );
    true
}

/// These arrays are small enough to come back through a buffer, so even the copy out may fail.
#[test]
fn any_failure_leaves_the_host_to_do_the_work() {
    let mut on_host = 0;
    sweep(&CLIENT, "on_host_arrays", |call, _, output| {
        assert_eq!(count(output, "polyacc: error"), 0, "{call}");
        on_host += count(output, "; running on the host");
    });
    assert!(on_host > 0);
}

#[test]
fn on_managed_memory_a_failure_after_the_first_launch_is_an_error() {
    let client = Client::new("relax", "--min-compute 0 --arch sm_90 --memory managed");
    let (mut fatal, mut on_host) = (0, 0);
    sweep(&client, "on_managed_arrays", |call, _, output| {
        fatal += usize::from(is_fatal(
            call,
            output,
            "while kernels were working on managed memory",
        ));
        on_host += count(output, "; running on the host");
    });
    assert!(fatal > 0 && on_host > 0, "{fatal}, {on_host}");

    // The caller's arrays are in host memory here, and so are copied.
    client
        .run("on_host_arrays")
        .env("POLYACC_REQUIRE_GPU", "1")
        .succeeds();
    client.run("forks").succeeds();
}

#[test]
fn a_device_entry_returns_the_drivers_status() {
    let mut failures = 0;
    sweep(&CLIENT, "on_the_device", |call, code, output| {
        let statuses = output
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix("status "));
        let failed = Vec::from_iter(statuses.filter(|&status| status != "0"));
        assert!(
            failed.iter().all(|&status| status == code.to_string()),
            "{call}: {failed:?}"
        );
        assert_eq!(
            count(output, "polyacc: "),
            failed.len(),
            "{}",
            output.stderr
        );
        failures += failed.len();
    });
    assert!(failures > 0);
    CLIENT
        .run("with_no_driver")
        .env("POLYACC_DRIVER", "none")
        .succeeds()
        .says("error: relax at input.mlir:5:3: no CUDA driver");
}

#[test]
fn an_unsuitable_machine_gets_one_warning_or_on_request_an_error() {
    for (variable, value, reason) in [
        (
            "POLYACC_EMULATOR_PTX",
            "7.8",
            "the driver is too old for the code",
        ),
        (
            "POLYACC_EMULATOR_ARCH",
            "sm_75",
            "(sm_75) is older than every architecture",
        ),
        (
            "POLYACC_EMULATOR_MEMORY_MIB",
            "0",
            "cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY",
        ),
        (
            "CUDA_VISIBLE_DEVICES",
            "",
            "cuInit failed with CUDA_ERROR_NO_DEVICE",
        ),
    ] {
        let run = || CLIENT.run("on_host_arrays").env(variable, value);
        assert_eq!(count(&run().succeeds().says(reason), "polyacc: warning"), 1);
        run().env("POLYACC_REQUIRE_GPU", "1").exits(1).says(reason);
    }
}

#[test]
fn the_device_is_used_again_once_it_has_memory() {
    let run = CLIENT
        .run("with_memory_short")
        .env("POLYACC_EMULATOR_MEMORY_MIB", "1");
    let output = run
        .env("POLYACC_LOG", "info")
        .succeeds()
        .says("CUDA_ERROR_OUT_OF_MEMORY; running on the host");
    assert_eq!(count(&output, "ran on the device"), 1);
}

#[test]
fn a_forked_child_runs_on_the_host() {
    let output = CLIENT
        .run("forks")
        .env("POLYACC_REPORT", "forks.json")
        .succeeds();
    assert_eq!(
        count(
            &output,
            "started before a fork, and does not work in the child"
        ),
        20
    );
    assert!(
        CLIENT
            .0
            .read("forks.json")
            .contains("\"host_fallbacks\": []")
    );
}

#[test]
fn sixteen_threads_call_at_once() {
    let output = CLIENT.run("threads").env("POLYACC_LOG", "info").succeeds();
    assert_eq!(
        ["ran on the device", "loaded module"].map(|text| count(&output, text)),
        [16 * 20, 1]
    );
}

#[test]
fn memory_stays_flat_over_ten_thousand_calls() {
    CLIENT
        .reporting("many_calls")
        .env("POLYACC_REQUIRE_GPU", "1")
        .succeeds();
    assert!(CLIENT.0.report().total("launches") > 40_000);
}

fn on_two_cards(scenario: &str, visible: &str) -> Output {
    let run = CLIENT
        .run(scenario)
        .env("POLYACC_EMULATOR_ARCH", "sm_90,sm_86");
    let run = run
        .env("CUDA_VISIBLE_DEVICES", visible)
        .env("POLYACC_REQUIRE_GPU", "1");
    run.env("POLYACC_LOG", "info").succeeds()
}

#[test]
fn each_context_has_its_own_code_and_memory() {
    let output = on_two_cards("two_cards", "0,1");
    assert_eq!(
        ["module arch=80", "module arch=90"].map(|text| count(&output, text)),
        [1, 1]
    );
}

#[test]
fn with_no_context_the_first_visible_card_is_used() {
    for (visible, card) in [("0,1", "(sm_90)"), ("1", "(sm_86)"), ("1,0", "(sm_86)")] {
        let output = on_two_cards("on_host_arrays", visible).says(card);
        assert_eq!(count(&output, "new context"), 1);
    }
}

#[test]
fn a_context_may_be_destroyed_or_reset_between_calls() {
    let output = on_two_cards("lost_contexts", "0,1");
    assert_eq!(
        ["(sm_86)", "(sm_90)"].map(|card| count(&output, card)),
        [5, 2]
    );
}

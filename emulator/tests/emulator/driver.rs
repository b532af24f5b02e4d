//! A C program that finds the emulator as `libcuda.so.1`. Its scenarios are in `kernels/client.c`.

use crate::toolchain::{clang, host_program, output};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("emulator-driver")
}

/// The emulator, under the name by which programs look for it.
static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = env::current_exe()
        .unwrap()
        .with_file_name("libpolyacc_emulator.so");
    fs::create_dir_all(folder()).unwrap();
    fs::copy(&built, folder().join("libcuda.so.1")).unwrap();
    built
});

/// Builds `kernels/NAME.c` against the emulator.
pub fn build(name: &str) -> PathBuf {
    host_program(
        &format!("{name}.c"),
        name,
        &["-pthread", DRIVER.to_str().unwrap()],
    )
}

pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("LD_LIBRARY_PATH", folder());
    command
}

fn client(scenario: &str) -> Command {
    static CLIENT: LazyLock<PathBuf> = LazyLock::new(|| build("client"));
    let mut command = command(&CLIENT);
    command.arg(scenario);
    command
}

fn with_report(scenario: &str) -> (Output, String) {
    let (mut client, path) = (client(scenario), folder().join(format!("{scenario}.json")));
    _ = fs::remove_file(&path);
    let output = client
        .env("POLYACC_EMULATOR_REPORT", &path)
        .output()
        .unwrap();
    (output, fs::read_to_string(path).unwrap())
}

#[track_caller]
fn passes(scenario: &str) -> String {
    let (output, report) = with_report(scenario);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    report
}

#[test]
fn the_card_is_chosen_by_the_environment() {
    let describe = |arch| output(client("device").env("POLYACC_EMULATOR_ARCH", arch), "");
    assert_eq!(
        describe(""),
        "CUDA_SUCCESS\npolyacc emulator (sm_90) 9.0 loads with 0\n"
    );
    assert_eq!(
        describe("sm_75"),
        "CUDA_SUCCESS\npolyacc emulator (sm_75) 7.5 loads with 218\n"
    );
    assert_eq!(describe("sm_5"), "CUDA_ERROR_NO_DEVICE\n");
}

#[test]
fn a_newer_card_has_newer_instructions() {
    let ptx = ".version 8.8 .target sm_100 .address_size 64
        .entry main_kernel() { .reg .f32 x; .reg .pred wrong;
        fma.rn.f32.bf16 x, 0x4000, 0x4040, 0.5; sub.rn.f32.f16 x, 0x3C00, x;
        setp.neu.f32 wrong, x, -5.5; @wrong trap; }";
    output(
        client("run_input").env("POLYACC_EMULATOR_ARCH", "sm_100"),
        ptx,
    );
}

#[test]
fn sm_90a_runs_on_sm_90_alone() {
    let ptx = ".version 8.0 .target sm_90a .address_size 64 .entry main_kernel() { ret; }";
    let path = folder().join("sm_90a.ptx");
    for (arch, runs) in [("sm_89", false), ("sm_90", true), ("sm_100", false)] {
        let mut client = client("run_input");
        fs::write(&path, ptx).unwrap();
        client
            .env("POLYACC_EMULATOR_ARCH", arch)
            .stdin(fs::File::open(&path).unwrap());
        assert_eq!(client.output().unwrap().status.success(), runs, "{arch}");
    }
}

#[test]
fn contexts() {
    passes("contexts");
}

/// Declined images are not failed checks.
#[test]
fn modules_and_the_whole_report() {
    let expected = r#"{
  "schema": 1,
  "device": "emulator",
  "bytes_to_device": 4,
  "bytes_to_host": 0,
  "host_fallbacks": [],
  "kernels": [
    { "name": "append", "launches": 2, "max_blocks": 1, "max_threads": 1, "instructions": 14, "span": 14, "flops": 0, "mma_flops": 0, "global_sectors": 4, "shared_requests": 0, "shared_wavefronts": 0 }
  ],
  "errors": []
}
"#;
    assert_eq!(passes("modules"), expected);
}

#[test]
fn streams_run_as_late_as_they_may() {
    passes("streams");
}

#[test]
fn graphs_count_and_check_every_node() {
    let report = passes("graphs");
    assert!(report.contains("\"launches\": 8,"), "{report}");
    assert!(
        report.contains("50176 bytes of dynamic shared memory"),
        "{report}"
    );
}

#[test]
fn captured_work_runs_only_when_its_graph_is_launched() {
    let report = passes("capture");
    assert!(report.contains("\"launches\": 3,"), "{report}");
}

#[test]
fn what_a_capture_forbids_invalidates_it() {
    passes("capture_rules");
}

#[test]
fn an_exclusive_card_serves_one_process_at_a_time() {
    let mut client = client("exclusive");
    client.env("POLYACC_EMULATOR_EXCLUSIVE", folder());
    assert_eq!(output(&mut client, ""), "0 46 201 201 201\n0 0 0 0 0");
}

#[test]
fn strided_copies() {
    let report = passes("copies");
    assert!(
        report.contains("\"bytes_to_device\": 8,\n  \"bytes_to_host\": 24,"),
        "{report}"
    );
    assert!(
        report.contains("out-of-bounds copy or fill of 24 bytes at offset 1"),
        "{report}"
    );
}

#[test]
fn many_threads() {
    assert!(passes("threads").contains("\"launches\": 3200,"));
}

#[test]
fn a_failure_is_reported_however_the_program_ends() {
    for scenario in ["exit_without_waiting", "abort_after_failure"] {
        let (output, report) = with_report(scenario);
        let stderr = String::from_utf8(output.stderr).unwrap();
        let error = stderr
            .strip_prefix("polyacc-emulator: error: ")
            .expect(&stderr)
            .trim_end();
        assert!(
            error.starts_with("out-of-bounds access in kernel `append`, PTX line 6"),
            "{error}"
        );
        assert!(report.contains(&format!("\"{error}\"")), "{report}");
    }
}

#[test]
fn processes_can_share_a_list_of_errors() {
    let (mut client, path) = (client("exit_without_waiting"), folder().join("errors.txt"));
    _ = fs::remove_file(&path);
    for _ in 0..2 {
        output(client.env("POLYACC_EMULATOR_ERRORS", &path), "");
    }
    let errors = fs::read_to_string(path).unwrap();
    assert_eq!(
        errors
            .lines()
            .filter(|line| line.starts_with("out-of-bounds"))
            .count(),
        2
    );
}

#[test]
fn kernels_can_print() {
    assert_eq!(
        output(&mut client("run_input"), &clang("printing.cu", &[])),
        "before\nblock  0: 1.50% -1099511627776 x\nblock  1: 1.50% -1099511627776 x\nafter\n"
    );
}

#[test]
fn each_card_has_its_own_memory_and_failures() {
    let mut client = client("two_cards");
    client.envs([
        ("POLYACC_EMULATOR_ARCH", "sm_90,sm_75"),
        ("POLYACC_EMULATOR_MEMORY_MIB", "1"),
    ]);
    let output = client.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && stderr.contains("read at an allocation on device 1"),
        "{stderr}"
    );
}

#[test]
fn cards_can_be_hidden_and_reordered() {
    let first = |visible| {
        let variables = [
            ("POLYACC_EMULATOR_ARCH", "sm_90,sm_86"),
            ("CUDA_VISIBLE_DEVICES", visible),
        ];
        output(client("device").envs(variables), "")
    };
    assert!(first("1").contains("(sm_86)"));
    assert!(first("0,7,1").contains("(sm_90)"));
    for none in ["", "-1", "2,0"] {
        assert_eq!(first(none), "CUDA_ERROR_NO_DEVICE\n");
    }
}

#[test]
fn memory_is_freed_in_stream_order() {
    assert!(passes("ordered_memory").contains("which is in no live allocation"));
}

#[test]
fn any_call_can_be_made_to_fail() {
    let statuses = |failure| {
        output(
            client("five_calls").env("POLYACC_EMULATOR_FAIL", failure),
            "",
        )
    };
    assert_eq!(statuses("1"), "999 0 0 0 0");
    assert_eq!(statuses("4:2"), "0 0 0 2 0");
    assert_eq!(statuses("4:700"), "0 0 0 700 700");
    assert_eq!(statuses("6"), "0 0 0 0 0");
    assert_eq!(statuses("4:0"), "100 3 3 3 3");
}

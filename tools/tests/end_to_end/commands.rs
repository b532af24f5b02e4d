//! Products, input, diagnostics and exit statuses.

use crate::support::{Folder, POLYACC, found, llvm, project};

fn matmul() -> Folder {
    Folder::with_input(project("examples/matmul.mlir"))
}

fn with_source(source: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("input.mlir", source);
    folder
}

#[test]
fn the_extension_picks_the_product() {
    let folder = matmul();
    for (extension, start, content) in [
        ("so", "\x7fELF", "_mlir_ciface_matmul"),
        ("o", "\x7fELF", "_mlir_ciface_matmul"),
        ("cubin", "\x7fELF", "matmul_0"),
        ("ptx", "//", ".entry matmul_0"),
        ("h", "/*", "void _mlir_ciface_matmul(int64_t arg0,"),
        ("ll", "; ModuleID", "define void @matmul("),
        ("mlir", "module", "llvm.func @matmul("),
    ] {
        let output = folder
            .polyacc(&format!(
                "compile input.mlir --only matmul -o out.{extension}"
            ))
            .succeeds();
        assert_eq!(output.stdout, "");
        let product = folder.read(&format!("out.{extension}"));
        assert!(
            product.starts_with(start) && product.contains(content),
            "{extension}"
        );
    }
    folder.command(llvm("llvm-as"), "out.ll").succeeds();
    folder.command(llvm("mlir-opt"), "out.mlir").succeeds();
}

#[test]
fn device_code_is_for_the_last_architecture() {
    let folder = matmul();
    for (archs, last) in [("", "sm_90"), ("--arch sm_90 --arch sm_75", "sm_75")] {
        folder
            .polyacc(&format!("compile input.mlir {archs} -o out.ptx"))
            .succeeds();
        assert!(folder.read("out.ptx").contains(&format!(".target {last}")));
    }
}

#[test]
fn both_commands_build_the_same_pipeline() {
    let folder = matmul();
    folder
        .polyacc("compile input.mlir --fp strict -o out.mlir")
        .succeeds();
    let opt = folder.command(
        env!("CARGO_BIN_EXE_polyacc-opt"),
        "input.mlir --polyacc-pipeline=fp=strict",
    );
    assert!(opt.succeeds().stdout.trim() == folder.read("out.mlir").trim());
}

#[test]
fn text_bytecode_and_standard_input_give_the_same_kernels() {
    let folder = matmul();
    folder
        .command(
            llvm("mlir-opt"),
            "input.mlir --emit-bytecode -o input.mlirbc",
        )
        .succeeds();
    folder.polyacc("compile input.mlir -o text.ptx").succeeds();
    folder
        .polyacc("compile input.mlirbc -o bytecode.ptx")
        .succeeds();
    folder
        .polyacc("compile - -o piped.ptx")
        .stdin(&folder.path("input.mlirbc"))
        .succeeds();
    assert!(folder.read("text.ptx") == folder.read("bytecode.ptx"));
    assert!(folder.read("text.ptx") == folder.read("piped.ptx"));
}

#[test]
fn what_stays_on_the_host_gets_a_located_remark() {
    let folder = with_source(
        "func.func private @unknown(index)
func.func @f() {
  affine.for %i = 0 to 8 {
    func.call @unknown(%i) : (index) -> ()
  }
  return
}",
    );
    let output = folder.polyacc("compile input.mlir -o out.ptx").succeeds();
    output
        .says("input.mlir:4:5: remark:")
        .says("warning: nothing was offloaded");
    assert!(!folder.read("out.ptx").contains(".entry"));
}

#[test]
fn a_bad_file_gets_a_located_error_and_no_output() {
    let cases: [(&[u8], &str); 6] = [
        (
            b"func.func @f() {\n  %x = nonsense\n}",
            "input.mlir:2:8: error:",
        ),
        (
            b"func.func @f() -> i32 {\n  return\n}",
            "input.mlir:2:3: error:",
        ),
        (b"func.func @f() {", "input.mlir:1:15: error:"),
        (b"\xff\xfe\x00f", "input.mlir:1:1: error:"),
        (b"ML\xefR\x0d", "input.mlir:1:1: error:"),
        (b"\n", "input.mlir:1:1: error: the file is empty"),
    ];
    for (source, error) in cases {
        let folder = with_source(source);
        for command in [
            "compile -o out.so",
            "compile -o out.h",
            "run --report r.json",
            "verify",
        ] {
            assert_eq!(
                folder
                    .polyacc(&format!("{command} input.mlir"))
                    .exits(1)
                    .says(error)
                    .stdout,
                ""
            );
        }
        assert_eq!(folder.files(), ["input.mlir"]);
    }
}

#[test]
fn a_failure_leaves_an_earlier_output_alone() {
    let folder = with_source("nonsense");
    folder.write("out.so", "earlier");
    folder
        .polyacc("compile - -o out.so")
        .stdin(&folder.path("input.mlir"))
        .exits(1)
        .says("<stdin>:1:1: error:");
    assert_eq!(folder.read("out.so"), "earlier");
}

#[test]
fn a_report_to_standard_output_joins_what_is_there() {
    let folder = Folder::new();
    folder.write(
        "script",
        r#""$1" emulate --report /dev/stdout -- echo first > log"#,
    );
    folder.command("sh", "script").arg(POLYACC).succeeds();
    assert!(folder.read("log").starts_with("first\n{"));
}

#[test]
fn unusable_paths_and_names_are_named() {
    let folder = matmul();
    folder
        .polyacc("compile absent.mlir -o out.so")
        .exits(1)
        .says("cannot read absent.mlir");
    folder
        .polyacc("compile . -o out.so")
        .exits(1)
        .says("cannot read .: Is a directory");
    folder
        .polyacc("compile input.mlir -o absent/out.h")
        .exits(1)
        .says("cannot write absent/out.h");
    folder
        .polyacc("compile input.mlir --only absent -o out.so")
        .exits(1)
        .says("error:")
        .says("absent");
    folder
        .polyacc("run input.mlir --entry absent")
        .exits(1)
        .says("the file defines matmul, main");
    folder
        .polyacc("run input.mlir --entry matmul")
        .exits(1)
        .says("input.mlir:7:1: error:");
    folder
        .polyacc("emulate -- ./absent")
        .exits(1)
        .says("cannot run ./absent");
    assert_eq!(folder.files(), ["input.mlir"]);
}

#[test]
fn a_missing_tool_is_named_with_how_to_get_it() {
    let libdevice = found("libdevice");
    for (has_ptxas, libdevice, missing) in [
        (false, Some(&*libdevice), "ptxas"),
        (true, None, "libdevice"),
    ] {
        let folder = matmul();
        let toolkit = folder.toolkit(has_ptxas, libdevice);
        let polyacc = |arguments| folder.polyacc(arguments).env("POLYACC_CUDA_HOME", &toolkit);
        polyacc("compile input.mlir -o out.so")
            .exits(1)
            .says(&format!("cannot find {missing} "))
            .says("pip install");
        polyacc("doctor")
            .exits(1)
            .prints(&format!("cannot find {missing} "));
        assert_eq!(folder.files(), ["input.mlir", "toolkit"]);
    }
}

#[test]
fn bad_usage_exits_with_two() {
    let folder = matmul();
    for arguments in [
        "",
        "frobnicate",
        "compile input.mlir",
        "compile input.mlir -o out.exe",
        "compile input.mlir -o out.so --arch sm_70",
        "compile input.mlir -o out.so --fp loose",
        "compile input.mlir -o out.so --min-compute many",
        "run input.mlir --device tpu",
        "verify input.mlir --arg 512",
        "verify input.mlir --arg 3=512",
        "verify input.mlir --arg 9=512",
        "verify input.mlir --arg 0=1.5",
        "emulate",
    ] {
        assert_eq!(folder.polyacc(arguments).exits(2).stdout, "", "{arguments}");
    }
    folder.polyacc("--help").succeeds().prints("verify");
    folder
        .polyacc("compile input.mlir -o out.h --memory copy --target cuda")
        .succeeds();
}

#[test]
fn run_says_which_device_it_picked_and_reports_its_work() {
    let folder = matmul();
    let run = |device| {
        folder.polyacc(&format!(
            "run input.mlir --only matmul --min-compute 0 --report report.json {device}"
        ))
    };
    let output = run("")
        .env("POLYACC_DRIVER", "none")
        .succeeds()
        .says("running on the emulator (sm_90)");
    assert_eq!(output.stdout, "1500\n");
    let report = folder.report();
    assert_eq!(
        (&report.0["schema"], &report.0["device"]),
        (&1.into(), &"emulator".into())
    );
    assert_eq!(report.0["kernels"][0]["name"], "matmul_0");
    assert_eq!(report.0["bytes_to_host"], 300 * 200 * 4);
    assert!(report.total("flops") >= 2 * 300 * 200 * 250 && report.fallbacks().is_empty());
    assert!(report.0["kernels"][0].get("milliseconds").is_none());

    assert_eq!(run("--device none").succeeds().stdout, "1500\n");
    assert_eq!(
        (
            folder.report().total("launches"),
            folder.report().fallbacks().len()
        ),
        (0, 1)
    );
    run("--device none")
        .env("POLYACC_REQUIRE_GPU", "1")
        .exits(1);
    run("--device cuda")
        .env("POLYACC_DRIVER", "none")
        .exits(1)
        .says("no usable GPU");
}

/// Under `emulate`, the emulator is what a `polyacc` inside takes for the machine's GPU.
#[test]
fn a_gpu_is_found_and_its_report_has_times_and_no_counters() {
    let folder = matmul();
    std::os::unix::fs::symlink(POLYACC, folder.path("polyacc")).unwrap();
    let inner = "./polyacc run input.mlir --only matmul --min-compute 0 --report report.json";
    let output = folder
        .polyacc(&format!("emulate --arch sm_86 -- {inner}"))
        .succeeds();
    assert_eq!(
        output
            .says("running on polyacc emulator")
            .says("(sm_86)")
            .stdout,
        "1500\n"
    );
    let kernel = &folder.report().0["kernels"][0];
    assert!(
        kernel["milliseconds"].is_number()
            && kernel["apportioned_milliseconds"].is_number()
            && kernel["graph_launches"] == 0
            && kernel.get("instructions").is_none(),
        "{kernel}"
    );
}

#[test]
fn the_way_a_program_ends_decides_the_status() {
    let folder = with_source(
        r#"func.func @main() -> i32 {
             %status = arith.constant 3 : i32
             return %status : i32
           }
           func.func @rounds() -> (i8, bf16) {
             %x = arith.constant -7 : i8
             %y = arith.constant 1.5 : bf16
             return %x, %y : i8, bf16
           }
           func.func @aborts() {
             %false = arith.constant false
             cf.assert %false, "no"
             return
           }
           func.func private @elsewhere()
           func.func @links() {
             call @elsewhere() : () -> ()
             return
           }"#,
    );
    let run = |entry| folder.polyacc(&format!("run input.mlir --device none --entry {entry}"));
    run("main").exits(1).says("main returned 3");
    assert_eq!(run("rounds").succeeds().stdout, "-7\n1.5\n");
    run("aborts").exits(1).says("SIGABRT");
    run("links").exits(1).says("`elsewhere` has no body");

    folder.write("script", "exit 7");
    folder
        .polyacc("emulate --report report.json -- sh script")
        .exits(7);
    assert_eq!(folder.report().total("launches"), 0);
}

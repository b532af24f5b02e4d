//! Where each call runs, under default options.

use std::fs;

use crate::support::{Folder, Report, project};

/// With `test/time/calls.c` built.
fn program() -> Folder {
    let folder = Folder::with_input(project("test/time/calls.mlir"));
    for product in ["libcalls.so", "calls.h"] {
        folder
            .polyacc(&format!("compile input.mlir --arch sm_90 -o {product}"))
            .succeeds();
    }
    let link = folder.command("cc", "-O1 -I. -o calls");
    (link
        .arg(project("test/time/calls.c"))
        .arg(folder.path("libcalls.so")))
    .succeeds();
    folder
}

fn launches(report: &Report, function: &str) -> u64 {
    let kernels = report.0["kernels"].as_array().unwrap().iter();
    let own = kernels.filter(|kernel| kernel["name"].as_str().unwrap().starts_with(function));
    own.map(|kernel| kernel["launches"].as_u64().unwrap()).sum()
}

#[test]
fn a_call_goes_to_the_device_only_where_that_pays() {
    let folder = program();
    let run = |calls: &str, calibration: &str, says: &str| {
        folder.write(
            "calibration",
            format!("polyacc-calibration 1\n{calibration}"),
        );
        let emulate = folder.polyacc(&format!(
            "emulate --arch sm_90 --report report.json -- ./calls {calls}"
        ));
        emulate
            .env("POLYACC_CALIBRATION", "calibration")
            .succeeds()
            .prints(says);
        folder.report()
    };
    let streams = "copy 4000000 20 axpy 4000000 20 dot 4000000 20";
    run(
        &format!("{streams} product 32 1 product 256 1"),
        "",
        "no driver",
    );

    // Calls that come again earn the start-up, and the same ones are offloaded in every run.
    let [first, second] = [(); 2].map(|()| run("product 256 36", "", "driver loaded"));
    assert!(
        (1..20).contains(&launches(&first, "product")),
        "{}",
        first.0
    );
    assert_eq!(first.0, second.0);

    // With the driver up, what is bound by the link still stays.
    let quick_start = "start-up-seconds 1e-3";
    let report = run(
        &format!("product 256 1 {streams} sweeps 128 1 pairs 512 1"),
        quick_start,
        "driver loaded",
    );
    let is_offloaded = |function| launches(&report, function) > 0;
    assert_eq!(["copy", "axpy", "dot"].map(is_offloaded), [false; 3]);
    assert_eq!(["product", "sweeps", "pairs"].map(is_offloaded), [true; 3]);

    let quick_link = format!("{quick_start}\nlink-bytes-per-second 4e11");
    assert!(launches(&run("axpy 2000000 1", &quick_link, "driver loaded"), "axpy") > 0);
}

#[test]
fn a_threshold_replaces_the_model() {
    let folder = Folder::with_input(project("test/formats/source.mlir"));
    folder.write(
        "caller.c",
        fs::read(project("test/formats/caller.c")).unwrap(),
    );
    for (option, launches) in [("", 0), ("--min-compute 1", 1), ("--min-compute 1000", 0)] {
        folder
            .polyacc(&format!(
                "compile input.mlir --arch sm_90 {option} -o scale.so"
            ))
            .succeeds();
        folder
            .command("cc", "caller.c ./scale.so -o caller")
            .succeeds();
        folder
            .polyacc("emulate --report report.json -- ./caller")
            .succeeds();
        assert_eq!(folder.report().total("launches"), launches, "{option}");
    }
}

#[test]
fn a_long_recurrence_runs_on_the_host_between_kernels() {
    let folder = Folder::with_input(project("bench/nests/map-recurrence.mlir"));
    let verify = "verify input.mlir --device emulator --report report.json --arg 0=300000";
    folder.polyacc(verify).succeeds().prints("passed");
    assert_eq!(folder.report().total("launches"), 1);
    assert!(folder.report().total("span") < 1000);
}

#[test]
fn a_damaged_calibration_is_reported() {
    let folder = Folder::with_input(project("examples/matmul.mlir"));
    folder.write("rates", "polyacc-calibration 1\nhost-clock-hertz fast");
    let with_it = |command| folder.polyacc(command).env("POLYACC_CALIBRATION", "rates");
    with_it("explain input.mlir")
        .exits(1)
        .says("rates:2: expected a name and a positive number");
    with_it("run input.mlir --device emulator")
        .succeeds()
        .says("warning: rates:2:");
}

#[test]
fn calibrate_saves_the_hosts_rates_and_keeps_what_it_cannot_measure() {
    let folder = Folder::new();
    folder.write(
        "polyacc/calibration",
        "polyacc-calibration 1\nlink-bytes-per-second 5e10\nhost-clock-hertz 1",
    );
    (folder.polyacc("calibrate").env("POLYACC_DRIVER", "none"))
        .env("POLYACC_CALIBRATION", "")
        .env("XDG_CONFIG_HOME", folder.path(""))
        .succeeds()
        .prints("the link is not measured");
    let saved = folder.read("polyacc/calibration");
    let rate = |name| {
        let value = saved.lines().find_map(|line| line.strip_prefix(name));
        value.unwrap().trim().parse::<f64>().unwrap()
    };
    assert_eq!(rate("link-bytes-per-second"), 5e10);
    assert!((1e8..1e10).contains(&rate("host-clock-hertz")), "{saved}");
    assert!(
        (1e8..1e12).contains(&rate("host-bytes-per-second")),
        "{saved}"
    );
    folder
        .polyacc("calibrate")
        .exits(1)
        .says("set POLYACC_CALIBRATION");
}

//! What users have saved with a release still opens. Each file of `test/formats` that has a number was
//! written from `source.mlir` or `long.mlir` by the first release of that version, and is never regenerated.

use std::fs;
use std::mem::discriminant;

use serde_json::Value as Json;

use crate::support::{Folder, llvm, project};

const OPT: &str = env!("CARGO_BIN_EXE_polyacc-opt");

fn samples() -> Folder {
    let folder = Folder::new();
    for entry in fs::read_dir(project("test/formats")).unwrap().flatten() {
        folder.write(
            entry.file_name().to_str().unwrap(),
            fs::read(entry.path()).unwrap(),
        );
    }
    folder
}

/// Whether `new` has every field that `old` has, with a value of the same type.
fn has_fields_of(new: &Json, old: &Json) -> bool {
    match (new, old) {
        (Json::Object(new), Json::Object(old)) => {
            (old.iter()).all(|(key, old)| new.get(key).is_some_and(|new| has_fields_of(new, old)))
        }
        (Json::Array(new), Json::Array(old)) => new
            .iter()
            .zip(old)
            .all(|(new, old)| has_fields_of(new, old)),
        _ => discriminant(new) == discriminant(old),
    }
}

fn json(text: &str) -> Json {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_report() {
    let saved = samples().read("report-1.json");
    let report: polyacc::Report = serde_json::from_str(&saved).unwrap();
    assert_eq!(json(&report.to_json()), json(&saved));
}

/// polyacc never reads one, so what counts is that a reader of the old one can read the new.
#[test]
fn an_explanation() {
    let folder = samples();
    let new = json(
        &folder
            .polyacc("explain source.mlir --arch sm_90 --format json")
            .succeeds()
            .stdout,
    );
    assert!(
        has_fields_of(&new, &json(&folder.read("explain-1.json"))),
        "{new:#}"
    );
    assert_eq!(new["schema"], 1);
}

#[test]
fn a_schedule() {
    let verify = "verify source.mlir --arch sm_90 --device emulator --schedule schedule-1.yaml";
    assert_eq!(
        samples().polyacc(verify).succeeds().prints("passed").stderr,
        ""
    );
}

/// Version 1 has one tree for all of `long.mlir`, and version 2 one for each SCoP that it is cut into.
#[test]
fn the_schedules_of_a_long_function() {
    for version in [1, 2] {
        let verify = format!(
            "verify long.mlir --arch sm_90 --device emulator --schedule long-{version}.yaml"
        );
        assert_eq!(
            samples()
                .polyacc(&verify)
                .succeeds()
                .prints("passed")
                .stderr,
            ""
        );
    }
}

/// Takes a sample through the passes that it has not had, links it with today's runtime, and runs it.
fn runs_on_the_device(sample: &str, passes: &str) {
    let folder = samples();
    folder
        .command(OPT, &format!("{sample} {passes} -o lowered.mlir"))
        .succeeds();
    folder
        .command(
            llvm("mlir-translate"),
            "--mlir-to-llvmir lowered.mlir -o lowered.ll",
        )
        .succeeds();
    folder
        .command(
            llvm("llc"),
            "-filetype=obj -relocation-model=pic lowered.ll",
        )
        .succeeds();
    folder.polyacc("runtime -o .").succeeds();
    folder
        .command(
            "cc",
            "caller.c lowered.o libpolyacc_runtime.a -lm -o caller",
        )
        .succeeds();
    folder
        .polyacc("emulate --arch sm_90 --report report.json -- ./caller")
        .succeeds();
    assert_eq!(folder.report().total("launches"), 1);
}

#[test]
fn the_dialect() {
    let rest = "--polyacc-to-cubin --polyacc-to-llvm";
    runs_on_the_device("session-1.mlir", rest);
    runs_on_the_device(
        "scop-1.mlir",
        &format!("--polyacc-to-gpu=min-compute=0 {rest}"),
    );
}

#[test]
fn code_that_calls_the_runtime() {
    runs_on_the_device("runtime-1.mlir", "");
}

#[test]
fn a_tuning() {
    let verify = "verify source.mlir --arch sm_90 --device emulator --tuning tuning-1.json";
    assert_eq!(
        samples().polyacc(verify).succeeds().prints("passed").stderr,
        ""
    );
}

#[test]
fn a_calibration() {
    let folder = samples();
    let explain = folder.polyacc("explain source.mlir --arg 0=1000000 --format json");
    let said = explain
        .env("POLYACC_CALIBRATION", "calibration-1")
        .succeeds();
    assert_eq!(
        json(&said.stdout)["scops"][0]["estimate"]["start_up_ms"],
        125.0
    );
}

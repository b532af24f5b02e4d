//! Packs bundles, moves them, and runs them as a user would on a machine with no GPU.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use polyacc_bench::{EMULATOR, MANIFEST, NPBENCH_SCRIPT, RUNNER};
use polyacc_cost::{Rate, calibration};
use serde_json::{Value, json};
use tempfile::TempDir;

/// `x[i] = x[i] OP x[i]`
const TEMPLATE: &str = "func.func @f(%n: index, %x: memref<?xf32>) {
  affine.for %i = 0 to %n {
    %v = affine.load %x[%i] : memref<?xf32>
    %w = arith.OP %v, %v : f32
    affine.store %w, %x[%i] : memref<?xf32>
  }
  return
}";

/// Speaks the worker's protocol, and claims 2 ms. Its answer is the input, so it is wrong, unless
/// `TRANSPOSE` is set and the nest is the transpose.
const STAND_IN_FOR_PYTORCH: &str = r#"#!/usr/bin/env python3
import array, json, os, sys
print(json.dumps({"Ok": "a stand-in"}), flush=True)
for request in map(json.loads, sys.stdin):
    source = request["arguments"][-2]
    data = array.array("f", open(source["file"], "rb").read())
    if "TRANSPOSE" in os.environ and request["nest"] == "transpose":
        n = source["sizes"][1]
        data = array.array("f", [x for j in range(n) for x in data[j::n]])
    with open(f"{request['answer']}/{len(request['arguments']) - 1}", "wb") as answer:
        answer.write(data.tobytes())
    print(json.dumps({"Ok": {"library": "stand-in", "milliseconds": [2]}}), flush=True)
"#;

/// Its findings are the emulator's, but its synccheck sees nothing, and `square` has a race.
const STAND_IN_FOR_THE_SANITIZER: &str = r#"#!/bin/sh
[ "$5 $6" = "--report-api-errors no" ] || { echo 'Program hit an error'; exit "$4"; }
case "$*" in *racecheck*square*) echo 'Race reported'; exit "$4";; esac
tool=$2 finding=$4 errors="$0.$$"
shift 6
POLYACC_EMULATOR_ERRORS=$errors "$@" || exit
[ "$tool" = synccheck ] || [ ! -s "$errors" ] || exit "$finding"
"#;

/// Claims that `a` and `b` have 2 and 8 times the speed of CuPy, and that `c` is wrong.
const STAND_IN_FOR_THE_SCRIPT: &str = r#"import json, polyacc, sys
name = sys.argv[sys.argv.index("--child") + 1]
times = {"first call": 1, "polyacc": 0.001, "cupy": {"a": 0.002, "b": 0.008}.get(name)}
print(json.dumps({"failed": "its results are wrong"} if name == "c" else times))
"#;

/// Runs a command, checks its exit status, and returns stdout and stderr.
#[track_caller]
fn expect(status: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

#[track_caller]
fn assert_says(said: &str, text: &str) {
    assert!(said.contains(text), "no `{text}` in:\n{said}");
}

fn pack() -> Command {
    Command::new(env!("CARGO_BIN_EXE_polyacc-pack"))
}

struct Workshop(TempDir);

impl Workshop {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn program(&self, name: &str, text: &str) -> PathBuf {
        let path = self.write(name, text);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn results(&self) -> Value {
        serde_json::from_str(&self.read("out/results.json")).unwrap()
    }

    fn edit_nests(&self, edit: impl FnOnce(&mut [Value])) {
        let name = format!("bundle/{MANIFEST}");
        let mut nests: Vec<Value> = serde_json::from_str(&self.read(&name)).unwrap();
        edit(&mut nests);
        self.write(&name, &json!(nests).to_string());
    }

    /// A bundle of some of the project's nests, which was packed in another place.
    fn with_own_nests(names: &[&str]) -> Self {
        let workshop = Self::new();
        for name in names {
            let nest = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("nests/{name}.mlir"));
            workshop.write(
                &format!("own/{name}.mlir"),
                &fs::read_to_string(nest).unwrap(),
            );
        }
        let mut pack = pack();
        pack.args(["elsewhere", "own"].map(|name| workshop.path(name)));
        expect(0, pack.args(["--arch", "sm_90", "--tiles", "64x32"]));
        fs::rename(workshop.path("elsewhere"), workshop.path("bundle")).unwrap();
        workshop
    }

    /// The script on what it takes for a card: the emulator under another name. Its large inputs
    /// are the small ones, and its times mean nothing.
    fn script_on_a_pretended_card(&self, skipped: &str) -> Command {
        self.edit_nests(|nests| {
            for inputs in nests.iter_mut().map(|nest| &mut nest["inputs"]) {
                for field in ["arguments", "floors"] {
                    inputs[1][field] = inputs[0][field].clone();
                }
            }
        });
        let mut driver = fs::read(self.path("bundle").join(EMULATOR)).unwrap();
        let (name, alias) = (b"polyacc emulator (", b"a pretended card (");
        let start = (driver.windows(name.len()).position(|bytes| bytes == name)).unwrap();
        driver[start..][..name.len()].copy_from_slice(alias);
        fs::write(self.path("card.so"), driver).unwrap();
        let mut script = self.script();
        script.env("POLYACC_DRIVER", self.path("card.so"));
        script.env("PATH", std::env::var_os("PATH").unwrap());
        script.args(["--device", "cuda", "--skip", skipped, "--python"]);
        script.arg(self.path("python"));
        script
    }

    /// A bundle of two small nests, the second from an added folder that also has a broken file.
    fn with_small_bundle() -> Self {
        let workshop = Self::new();
        workshop.write("own/double.mlir", &TEMPLATE.replace("OP", "addf"));
        workshop.write("added/square.mlir", &TEMPLATE.replace("OP", "mulf"));
        workshop.write("added/broken.mlir", TEMPLATE);
        let said = expect(
            0,
            pack().args(["bundle", "own", "added"].map(|name| workshop.path(name))),
        );
        assert_says(&said, "warning: skipping");
        assert_says(&said, "packed 2 nests");
        workshop
    }

    /// The script, with no driver but the bundle's own and no program but those in `bin`.
    fn script(&self) -> Command {
        let mut script = Command::new(self.path("bundle/run.sh"));
        script
            .env_clear()
            .env("PATH", self.path("bin"))
            .env("POLYACC_DRIVER", "none")
            .current_dir(self.0.path())
            .args(["--out", "out"]);
        script
    }
}

#[test]
fn counters_stand_beside_their_floors_and_are_held_to_a_baseline() {
    let workshop = Workshop::with_own_nests(&["product-f32", "transpose"]);
    let said = expect(0, workshop.script().args(["--write-baseline", "baseline"]));
    assert_says(&said, "device: emulator");
    assert_says(&workshop.read("out/results.txt"), "2 of 2 cases passed");
    assert_says(&workshop.read("out/results.svg"), "transpose (small)");
    let results = workshop.results();
    for case in results["cases"].as_array().unwrap() {
        let counter = |name: &str| case["polyacc"]["counters"][name].as_u64().unwrap();
        let floor = |name: &str| case["floors"][name].as_u64().unwrap();
        assert!(32 * counter("global_sectors") >= floor("bytes"), "{case}");
        assert!(counter("flops") >= floor("flops"), "{case}");
        assert!(case["polyacc"]["kernels"].is_null() && case["host_milliseconds"].is_null());
    }
    assert_eq!(results["cases"][0]["variants"][0]["tile"], "64x32");
    assert_eq!(results["targets"], json!([]));

    // A run of one nest leaves the other's line as it is.
    let recorded = workshop.read("baseline");
    let transpose = |status, option| {
        expect(
            status,
            workshop.script().args(["transpose", option, "baseline"]),
        )
    };
    transpose(0, "--write-baseline");
    assert_eq!(workshop.read("baseline"), recorded);
    assert_says(
        &transpose(0, "--baseline"),
        "skipped, though in the baseline: product-f32",
    );
    let heading = recorded.lines().next().unwrap();
    workshop.write(
        "baseline",
        &format!("{heading}\ntranspose\t1\t1\t1\t0\t0\t1\t0\n"),
    );
    assert_says(
        &transpose(1, "--baseline"),
        "regression: transpose: global_sectors went from 1 to",
    );
}

#[test]
fn a_card_gets_times_a_copy_bandwidth_and_targets() {
    let workshop = Workshop::with_own_nests(&["transpose"]);
    let run = || {
        let mut script = workshop.script_on_a_pretended_card("sanitizer,rates");
        expect(0, script.env("TRANSPOSE", "1"))
    };
    assert_says(&run(), "libraries: skipped: cannot run");
    workshop.program("python", STAND_IN_FOR_PYTORCH);
    assert_says(&run(), "transpose (large): ");
    let results = workshop.results();
    let (small, large) = (&results["cases"][0], &results["cases"][1]);
    assert!(small["polyacc"]["kernels"].is_null(), "{small}");
    assert_eq!(large["checked_against"], "host");
    assert_eq!(large["library"]["time"]["median"], 2.0);
    let median = |name: &str| large["polyacc"][name]["median"].as_f64().unwrap();
    assert!(0.0 < median("kernels") && median("kernels") < median("call"));
    assert!(results["card"]["copy_gigabytes_per_second"].as_f64() > Some(0.0));
    assert!(results["targets"][0]["met"].is_boolean());
    assert_says(
        &workshop.read("out/results.svg"),
        "Milliseconds on a pretended card",
    );
}

#[test]
fn a_card_gets_every_rate_measured_and_each_kernel_an_estimate() {
    let workshop = Workshop::with_own_nests(&["stencil"]);
    let mut script = workshop.script_on_a_pretended_card("sanitizer,libraries");
    let said = expect(0, script.args(["--size", "large"]));
    let measured = calibration::parse(&workshop.read("out/calibration")).expect(&said);
    // The emulator has no cache, and each process counts its own threads.
    let all = Rate::ALL.iter();
    let all = all.filter(|rate| !matches!(rate, Rate::CacheBytes | Rate::HostThreads));
    assert!(measured.iter().map(|(rate, _)| rate).eq(all), "{said}");
    assert_says(&said, "kernel ms: 0 of 1 estimates");
    assert_says(&said, "stencil_0, bound by ");
}

#[test]
fn a_card_without_wgmma_gets_its_other_rates() {
    let workshop = Workshop::with_small_bundle();
    let bundle = workshop.path("bundle");
    let mut child = Command::new(bundle.join(RUNNER));
    child.env("POLYACC_DRIVER", bundle.join(EMULATOR));
    let said = expect(
        0,
        child.env("POLYACC_EMULATOR_ARCH", "sm_80").arg("--rates"),
    );
    let measured = calibration::parse(&said).expect(&said);
    let has = |wanted| measured.iter().any(|&(rate, _)| rate == wanted);
    assert!(has(Rate::HalfMmaFlops) && !has(Rate::WgmmaFlops), "{said}");
}

#[test]
fn the_host_alone_is_timed_beside_its_estimate() {
    let workshop = Workshop::with_own_nests(&["sum"]);
    let said = expect(0, workshop.script().args(["--device", "none"]));
    assert_says(
        &said,
        "of 1 estimates are 0.33 to 3.00 times the measurement",
    );
}

#[test]
fn a_library_checks_what_the_host_has_no_time_for() {
    let workshop = Workshop::with_own_nests(&["transpose"]);
    workshop.program("python", STAND_IN_FOR_PYTORCH);
    let script = |host_seconds| {
        let mut script = workshop.script_on_a_pretended_card("sanitizer,rates");
        script.args(["--size", "large", "--host-seconds", host_seconds]);
        script
    };
    expect(0, script("0").env("TRANSPOSE", "1"));
    assert_eq!(workshop.results()["cases"][0]["checked_against"], "library");
    assert_says(&expect(1, &mut script("0")), "stand-in has another answer");
    assert!(workshop.results()["cases"][0]["polyacc"].is_null());
    // Where the host sides with polyacc, it is the library that loses its time.
    assert_says(&expect(0, &mut script("60")), "stand-in has another answer");
    assert!(workshop.results()["cases"][0]["library"].is_null());
    let said = expect(0, script("0").args(["--skip", "libraries"]));
    assert_says(&said, "0 of 1 cases passed, and 1 had no other answer");
}

#[test]
fn wrong_answers_and_bad_requests_fail() {
    let workshop = Workshop::with_small_bundle();
    for (status, arguments, complaint) in [
        (1, "--device cuda", "no usable GPU"),
        (1, "cube", "no nest"),
        (1, "--size extralarge", "has such a size"),
        (
            1,
            "--minutes 0",
            "out of time before double (small), square (small)",
        ),
        (2, "--size huge", "small, large, extralarge"),
        (
            2,
            "--baseline file --device cuda",
            "the emulator's counters",
        ),
    ] {
        assert_says(
            &expect(status, workshop.script().args(arguments.split(' '))),
            complaint,
        );
    }
    let pack = |names: &[&str]| {
        let mut pack = pack();
        pack.current_dir(workshop.0.path()).args(names);
        pack
    };
    assert_says(&expect(1, &mut pack(&["added", "own"])), "is not a bundle");
    assert_says(
        &expect(2, &mut pack(&["new", "own", "--tiles", "8x8"])),
        "not a tile size",
    );
    // A catalogued name with other parameters must not be called with the catalogue's.
    let impostor = TEMPLATE
        .replace("OP", "addf")
        .replace("@f(", "@gemm_kernel(");
    workshop.write("impostor/gemm.mlir", &impostor);
    assert_says(
        &expect(1, &mut pack(&["new", "own", "impostor"])),
        "'gemm_kernel' has the type (index, memref<?xf32>) -> (), not",
    );

    workshop.edit_nests(|nests| {
        nests[0]["compiled"] = nests[1]["compiled"].clone();
        nests[1]["compiled"] = nests[1]["reference"].clone();
    });
    let said = expect(1, &mut workshop.script());
    assert_says(&said, "double (small): argument 1: element");
    assert_says(&said, "square (small): nothing was offloaded");
}

/// The emulator stands in for the machine's driver, and a script for the sanitizer.
#[test]
fn a_machines_driver_and_sanitizer_are_used() {
    let workshop = Workshop::with_small_bundle();
    workshop.program("bin/compute-sanitizer", STAND_IN_FOR_THE_SANITIZER);
    workshop.edit_nests(|nests| {
        for inputs in nests.iter_mut().map(|nest| &mut nest["inputs"]) {
            inputs[1]["arguments"] = inputs[0]["arguments"].clone();
        }
    });
    let driver = workshop.path("bundle").join(EMULATOR);
    let said = expect(1, workshop.script().env("POLYACC_DRIVER", driver));
    assert_says(&said, "square (small): compute-sanitizer --tool racecheck");
    assert_says(&said, "Race reported");
    assert_says(&said, "synccheck: skipped, as it misses a planted fault");
    let results = workshop.results();
    assert_eq!(results["sanitizer_tools"], json!(["memcheck", "racecheck"]));
    let (small, large) = (&results["cases"][0], &results["cases"][2]);
    assert_eq!(small["sanitized"], true);
    // The emulator's times are never shown, whatever part it plays.
    assert_eq!(large["size"], "large");
    assert_eq!(
        large["polyacc"],
        json!({
            "launches": 1, "copied_bytes": 2104,
            "kernels": null, "kernel_milliseconds": {}, "call": null, "counters": null,
        })
    );
    assert!(results["card"]["copy_gigabytes_per_second"].is_null());
}

#[test]
fn a_card_in_exclusive_process_mode_is_used_in_turns() {
    let workshop = Workshop::with_own_nests(&["sum", "transpose"]);
    // Like PyTorch, it keeps a context from its first request on.
    let takes_the_card = STAND_IN_FOR_PYTORCH.replace(
        "    source =",
        "    import ctypes; driver = ctypes.CDLL(os.environ['POLYACC_DRIVER']); driver.cuInit(0)
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0
    source =",
    );
    workshop.program("python", &takes_the_card);
    let mut script = workshop.script_on_a_pretended_card("sanitizer,rates");
    script.env("POLYACC_EMULATOR_EXCLUSIVE", workshop.path(""));
    let said = expect(0, script.env("TRANSPOSE", "1"));
    assert_says(&said, "4 of 4 cases passed");
    let results = workshop.results();
    assert_eq!(results["card"]["is_exclusive"], true);
    assert_eq!(results["cases"][3]["library"]["name"], "stand-in");
}

#[test]
fn a_run_goes_on_from_an_earlier_one() {
    let workshop = Workshop::with_small_bundle();
    let part = |status, arguments: &[&str]| {
        let mut script = workshop.script();
        expect(
            status,
            script
                .args(["--resume", "out/results.json"])
                .args(arguments),
        )
    };
    part(0, &["square"]);
    assert_says(
        &part(1, &["--minutes", "0"]),
        "out of time before double (small)\n",
    );
    // Were it run again, it would now fail.
    workshop.edit_nests(|nests| nests[1]["compiled"] = nests[1]["reference"].clone());
    assert_says(&part(0, &[]), "2 of 2 cases passed");
    assert_says(&workshop.read("out/results.txt"), "\nsquare ");
    assert_says(&part(0, &["--minutes", "0"]), "2 of 2 cases passed");
}

#[test]
fn npbench_is_timed_beside_cupy_or_skipped_with_the_reason() {
    let workshop = Workshop::new();
    for name in ["a", "b", "c"] {
        workshop.write(&format!("checkout/bench_info/{name}.json"), "");
    }
    workshop.write("checkout/LICENSE", "");
    workshop.write("checkout/npbench/benchmarks/a/a_numpy.py", "");
    workshop.write("polyacc/__init__.py", "");
    let in_workshop = |command: &mut Command, arguments: &str| {
        expect(
            0,
            command.current_dir(&workshop.0).args(arguments.split(' ')),
        )
    };
    in_workshop(
        &mut Command::new("python3"),
        "-m tarfile -c p.tar.xz polyacc",
    );
    let said = in_workshop(
        &mut pack(),
        "bundle own --npbench checkout --package p.tar.xz",
    );
    assert_says(&said, "packed NPBench");
    fs::remove_dir_all(workshop.path("polyacc")).unwrap();
    workshop.write(&format!("bundle/{NPBENCH_SCRIPT}"), STAND_IN_FOR_THE_SCRIPT);
    // Without `site`, it has no CuPy but one in the current folder.
    workshop.program("python", "#!/bin/sh\nexec python3 -S \"$@\"\n");
    let run = |status, arguments: &[&str]| {
        let mut script = workshop.script_on_a_pretended_card("rates");
        expect(status, script.args(arguments));
        workshop.read("out/results.txt")
    };

    assert_says(&run(1, &[]), "skipped: Python cannot import cupy");
    workshop.write("cupy.py", "");
    assert_says(&run(1, &["--minutes", "0"]), "out of time");
    let mean = "the geometric mean of 2 is 4.00 times CuPy's speed; the target of 3 is met";
    assert_says(&run(0, &["a", "b"]), mean);
    let said = run(1, &["--resume", "out/results.json"]);
    for text in ["resuming after 2", "failed: its results are wrong", mean] {
        assert_says(&said, text);
    }
    assert_eq!(workshop.results()["npbench"][1]["cupy"], 0.008);
}

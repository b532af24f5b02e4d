//! Packs the project's bundle, moves it, and runs it as a user would on a machine with no GPU.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use polyacc_bench::{COMPILED, EMULATOR, NESTS, REFERENCE};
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
            .env("POLYACC_DRIVER", "none");
        script
    }
}

#[test]
fn the_projects_nests_pass_on_the_emulator() {
    let workshop = Workshop::new();
    let nests = Path::new(env!("CARGO_MANIFEST_DIR")).join("nests");
    expect(0, pack().arg(workshop.path("elsewhere")).arg(&nests));
    fs::rename(workshop.path("elsewhere"), workshop.path("bundle")).unwrap();

    let said = expect(
        0,
        workshop
            .script()
            .arg("--json")
            .arg(workshop.path("results.json")),
    );
    let count = fs::read_dir(nests).unwrap().count();
    assert_says(&said, "device: emulator");
    assert_says(&said, &format!("{count} of {count} nests passed"));
    let results: serde_json::Value =
        serde_json::from_slice(&fs::read(workshop.path("results.json")).unwrap()).unwrap();
    for row in (0..count).map(|row| &results["nests"][row]) {
        assert!(
            row["counters"]["instructions"].as_u64() > Some(0) && row["times"].is_null(),
            "{row}"
        );
    }
}

#[test]
fn wrong_answers_and_bad_requests_fail() {
    let workshop = Workshop::with_small_bundle();
    assert_says(
        &expect(1, workshop.script().args(["--device", "cuda"])),
        "no usable GPU",
    );
    assert_says(&expect(1, workshop.script().arg("cube")), "no nest");
    assert_says(
        &expect(2, workshop.script().args(["--size", "huge"])),
        "usage:",
    );
    assert_says(
        &expect(
            1,
            pack().args(["added", "own"].map(|name| workshop.path(name))),
        ),
        "is not a bundle",
    );

    let nests = workshop.path("bundle").join(NESTS);
    fs::copy(
        nests.join("square").join(COMPILED),
        nests.join("double").join(COMPILED),
    )
    .unwrap();
    fs::copy(
        nests.join("square").join(REFERENCE),
        nests.join("square").join(COMPILED),
    )
    .unwrap();
    let said = expect(1, &mut workshop.script());
    assert_says(&said, "double: argument 1: element");
    assert_says(&said, "square: nothing was offloaded");
}

/// The emulator stands in for the machine's driver, and a script for the sanitizer.
#[test]
fn a_machines_driver_and_sanitizer_are_used() {
    let workshop = Workshop::with_small_bundle();
    let sanitizer = workshop.write(
        "bin/compute-sanitizer",
        "#!/bin/sh
         case \"$*\" in *racecheck*square*) echo 'Race reported'; exit 1;; esac
         shift 4; exec \"$@\"",
    );
    fs::set_permissions(sanitizer, fs::Permissions::from_mode(0o755)).unwrap();
    let mut script = workshop.script();
    let said = expect(
        1,
        script
            .env("POLYACC_DRIVER", workshop.path("bundle").join(EMULATOR))
            .args(["--size", "small"]),
    );
    assert_says(&said, "square: compute-sanitizer --tool racecheck");
    assert_says(&said, "Race reported");
    // The emulator's times are never shown, whatever part it plays.
    let double = said
        .lines()
        .find(|line| line.starts_with("double"))
        .unwrap();
    assert_eq!(
        Vec::from_iter(double.split_whitespace())[1..9],
        ["ok", "0.0e0", "1", "clean", "-", "-", "-", "-"]
    );
}

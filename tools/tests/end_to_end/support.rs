//! Runs commands in a temporary folder, and reads what they leave.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use polyacc_driver::Language;
use serde_json::Value as Json;

pub const POLYACC: &str = env!("CARGO_BIN_EXE_polyacc");

pub fn driver(language: Language) -> PathBuf {
    Path::new(POLYACC)
        .with_file_name(["polyacc-cc", "polyacc-c++", "polyacc-fortran"][language as usize])
}

/// A path in the repository.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The folder of files from other projects, which is not part of the repository. A test that reads
/// it is ignored unless `cfg(corpus)`, which `build.rs` sets.
pub fn corpus() -> &'static Path {
    Path::new(env!("POLYACC_CORPUS"))
}

/// One of LLVM's programs.
pub fn llvm(program: &str) -> PathBuf {
    Path::new(env!("MLIR_SYS_220_PREFIX"))
        .join("bin")
        .join(program)
}

/// The path that `polyacc doctor` gives for `tool`.
pub fn found(tool: &str) -> PathBuf {
    static FINDINGS: LazyLock<String> =
        LazyLock::new(|| Folder::new().polyacc("doctor").succeeds().stdout);
    let line = FINDINGS.lines().find_map(|line| line.strip_prefix(tool));
    line.unwrap()
        .trim()
        .strip_prefix("found")
        .unwrap()
        .trim()
        .into()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder in which `input.mlir` is a copy of `source`.
    pub fn with_input(source: impl AsRef<Path>) -> Self {
        let folder = Self::new();
        folder.write("input.mlir", fs::read(source).unwrap());
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// Makes `toolkit/` with the real ptxas or none, and with this libdevice or none.
    pub fn toolkit(&self, has_ptxas: bool, libdevice: Option<&Path>) -> PathBuf {
        let ptxas = has_ptxas.then(|| found("ptxas"));
        for (name, original) in [
            ("bin/ptxas", ptxas.as_deref()),
            ("nvvm/libdevice/libdevice.10.bc", libdevice),
        ] {
            let link = self.path("toolkit").join(name);
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            original
                .into_iter()
                .for_each(|original| symlink(original, &link).unwrap());
        }
        self.path("toolkit")
    }

    /// `report.json`.
    pub fn report(&self) -> Report {
        Report(serde_json::from_str(&self.read("report.json")).unwrap())
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Invocation {
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.0);
        for setting in ["POLYACC_DRIVER", "POLYACC_REQUIRE_GPU", "POLYACC_LOG"] {
            command.env_remove(setting);
        }
        command.env("POLYACC_CALIBRATION", "none");
        Invocation(command)
    }

    pub fn polyacc(&self, arguments: &str) -> Invocation {
        self.command(POLYACC, arguments)
    }
}

#[must_use]
pub struct Invocation(Command);

pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

impl Invocation {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn stdin(mut self, file: &Path) -> Self {
        self.0.stdin(fs::File::open(file).unwrap());
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Output {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Output {
        self.exits_with_any(&[status])
    }

    #[track_caller]
    pub fn exits_with_any(mut self, statuses: &[i32]) -> Output {
        let output = self.0.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(
            output
                .status
                .code()
                .is_some_and(|status| statuses.contains(&status)),
            "{:?}: {}, not {statuses:?}\n{stdout}{stderr}",
            self.0,
            output.status
        );
        Output { stdout, stderr }
    }
}

impl Output {
    /// Asserts that stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "no {text:?} in:\n{}",
            self.stdout
        );
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "no {text:?} in:\n{}",
            self.stderr
        );
        self
    }
}

pub struct Report(pub Json);

impl Report {
    fn each(&self, field: &str) -> impl Iterator<Item = u64> {
        self.0["kernels"]
            .as_array()
            .unwrap()
            .iter()
            .map(move |kernel| kernel[field].as_u64().unwrap())
    }

    /// A field summed over the kernels.
    pub fn total(&self, field: &str) -> u64 {
        self.each(field).sum()
    }

    /// Whether some kernel was launched with more than one thread.
    pub fn is_parallel(&self) -> bool {
        self.each("max_threads").any(|threads| threads > 1)
    }

    pub fn fallbacks(&self) -> &[Json] {
        self.0["host_fallbacks"].as_array().unwrap()
    }
}

/// Runs `test` on every item, on all cores, and fails with the names of those that it failed on.
pub fn for_each<T: Send>(items: impl IntoIterator<Item = (String, T)>, test: impl Fn(T) + Sync) {
    let queue = Vec::from_iter(items);
    assert!(!queue.is_empty());
    let (queue, failed) = (Mutex::new(queue), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().pop();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((name, item)) = next() {
                    let thread = std::thread::Builder::new().name(name.clone());
                    if thread
                        .spawn_scoped(scope, || test(item))
                        .unwrap()
                        .join()
                        .is_err()
                    {
                        failed.lock().unwrap().push(name);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "failed: {}", failed.join(", "));
}

/// The `.mlir` files of a folder, each with its name.
pub fn programs(folder: &Path) -> Vec<(String, PathBuf)> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "mlir")
    });
    paths
        .map(|path| {
            (
                path.file_stem().unwrap().to_string_lossy().into_owned(),
                path,
            )
        })
        .collect()
}

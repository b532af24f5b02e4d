//! Packs a bundle. `cargo xtask bundle` builds and runs this.

mod catalogue;
mod catalogued;
mod formulas;
mod inferred;
mod linker;
mod npbench;
mod options;
mod python;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use clap::Parser;
use polyacc::{Source, Workload};
use polyacc_bench::{EMULATOR, LIBRARY_WORKER, MANIFEST, Nest, RUNNER, Result, map_in_parallel};

use crate::catalogue::Entry;
use crate::linker::Linker;
use crate::options::Settings;

/// Of a bundle of nests.
const MAX_BYTES: u64 = 50_000_000;

#[rustfmt::skip]
const TEXTS: [(&str, &str); 7] = [
    ("README.md", include_str!("../../../../docs/internals/bundle.md")),
    ("LICENSE", include_str!("../../../../LICENSE")),
    (LIBRARY_WORKER, include_str!("../../../libraries/worker.py")),
    ("libraries/registry.py", include_str!("../../../libraries/registry.py")),
    ("libraries/vendor.py", include_str!("../../../libraries/vendor.py")),
    ("libraries/compiled.py", include_str!("../../../libraries/compiled.py")),
    ("libraries/programs.py", include_str!("../../../libraries/programs.py")),
];

/// A file to pack.
struct Job<'a> {
    path: PathBuf,
    text: Vec<u8>,
    name: String,
    entry: Option<&'a Entry>,
    is_own: bool,
}

fn main() -> ExitCode {
    match pack(&Settings::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn pack(settings: &Settings) -> Result<()> {
    let out = &settings.out;
    let is_empty = fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none());
    if out.exists() && !is_empty && !out.join(RUNNER).is_file() {
        return Err(format!("{} exists and is not a bundle", out.display()).into());
    }
    // Built beside its final place, so that the bundle appears whole or not at all.
    let out = std::path::absolute(out)?;
    let parent = out.parent().ok_or("the bundle needs a folder of its own")?;
    fs::create_dir_all(parent)?;
    let staging = tempfile::tempdir_in(parent)?;
    let bundle = staging.path().join("bundle");

    pack_tools(&bundle)?;
    // The package holds the compiler, which leaves no room for nests.
    let (nests, contents) = match (&settings.npbench, &settings.package) {
        (Some(checkout), Some(package)) => {
            npbench::pack(checkout, package, &bundle)?;
            (Vec::new(), "NPBench".to_owned())
        }
        _ => {
            python::pack(&bundle)?;
            let nests = pack_nests(settings, &bundle)?;
            let contents = format!("{} nests", nests.len());
            (nests, contents)
        }
    };
    fs::write(bundle.join(MANIFEST), serde_json::to_vec(&nests)?)?;
    let bytes = size_of(&bundle)?;
    if bytes > MAX_BYTES && !nests.is_empty() {
        return Err(format!(
            "the bundle would take {} MB, over its limit of {} MB; pack fewer nests, tiles or architectures",
            bytes / 1_000_000,
            MAX_BYTES / 1_000_000
        )
        .into());
    }
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    fs::rename(bundle, &out)?;
    eprintln!(
        "packed {contents} in {:.1} MB; run {}",
        bytes as f64 / 1e6,
        out.join("run.sh").display()
    );
    Ok(())
}

fn pack_tools(bundle: &Path) -> Result<()> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("run.sh");
    let runner = env::current_exe()?.with_file_name("polyacc-bundle");
    for (program, name) in [(script, "run.sh"), (runner, RUNNER)] {
        fs::copy(&program, with_folder(bundle.join(name))?)
            .map_err(|error| format!("{}: {error}", program.display()))?;
    }
    fs::write(with_folder(bundle.join(EMULATOR))?, Workload::EMULATOR)?;
    for (name, text) in TEXTS {
        fs::write(with_folder(bundle.join(name))?, text)?;
    }
    Ok(())
}

/// The project's nests and the catalogued ones must pack. Another is skipped if it cannot.
fn pack_nests(settings: &Settings, bundle: &Path) -> Result<Vec<Nest>> {
    let (own, polybench) = (catalogue::own(), catalogue::polybench());
    let mut jobs = Vec::new();
    add_jobs(&mut jobs, &settings.own, &own, true)?;
    for folder in &settings.added {
        add_jobs(&mut jobs, folder, &polybench, false)?;
    }
    let linker = Linker::new()?;
    let outcomes = map_in_parallel(&jobs, |job| {
        eprintln!("packing {}", job.name);
        // The name ends up in the library, where this machine's folders mean nothing.
        let file_name = job.path.file_name().unwrap_or_default().to_string_lossy();
        let source = Source::new(file_name, job.text.clone());
        match job.entry {
            Some(entry) => catalogued::pack(entry, &source, settings, &linker),
            None => inferred::pack(&job.name, &source, &settings.compiler(), bundle),
        }
    });
    let mut nests = Vec::new();
    for (job, outcome) in jobs.iter().zip(outcomes) {
        match outcome {
            Ok(nest) => nests.push(nest),
            Err(error) if job.is_own || job.entry.is_some() => {
                return Err(format!("cannot pack {}: {error}", job.path.display()).into());
            }
            Err(error) => eprintln!("warning: skipping {}: {error}", job.path.display()),
        }
    }
    linker.link_into(bundle)?;
    Ok(nests)
}

fn add_jobs<'a>(
    jobs: &mut Vec<Job<'a>>,
    folder: &Path,
    catalogue: &'a [Entry],
    is_own: bool,
) -> Result<()> {
    for path in sources_in(folder)? {
        let text =
            fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let entry = catalogue.iter().find(|entry| entry.is_in(&text));
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = entry.map_or(&*stem, |entry| entry.name).to_owned();
        if jobs.iter().any(|job| job.name == name) {
            let path = path.display();
            eprintln!("warning: skipping {path}: the bundle already has a nest called {name}");
            continue;
        }
        jobs.push(Job {
            path,
            text,
            name,
            entry,
            is_own,
        });
    }
    Ok(())
}

fn sources_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)
        .map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "mlir")
    });
    paths.sort();
    if paths.is_empty() {
        return Err(format!("{} holds no .mlir file", folder.display()).into());
    }
    Ok(paths)
}

fn with_folder(file: PathBuf) -> io::Result<PathBuf> {
    file.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .map(|()| file)
}

fn size_of(path: &Path) -> io::Result<u64> {
    if path.is_dir() {
        fs::read_dir(path)?
            .map(|entry| size_of(&entry?.path()))
            .sum()
    } else {
        Ok(path.metadata()?.len())
    }
}

//! Packs a bundle. `cargo xtask bundle` builds and runs this.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use polyacc::{Compiler, Instance, Options, Source, Workload};
use polyacc_bench::{
    Argument, COMPILED, EMULATOR, Element, Input, MANIFEST, NESTS, Nest, REFERENCE, RUNNER, Sample,
};
use polyacc_launcher::{Returns, Value};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MAX_BYTES: u64 = 50_000_000;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args_os().skip(1).map(PathBuf::from));
    let [out, own, added @ ..] = &arguments[..] else {
        eprintln!("usage: polyacc-pack OUT OWN_NESTS [FOLDER]...");
        return ExitCode::from(2);
    };
    match pack(out, own, added) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Every nest in `own` must pack. One from an added folder is skipped, with the reason, if it cannot.
fn pack(out: &Path, own: &Path, added: &[PathBuf]) -> Result<()> {
    let is_empty = fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none());
    if out.exists() && !is_empty && !out.join(RUNNER).is_file() {
        return Err(format!("{} exists and is not a bundle", out.display()).into());
    }
    let mut sources = Vec::from_iter(sources_in(own)?.into_iter().map(|source| (source, true)));
    for folder in added {
        sources.extend(
            sources_in(folder)?
                .into_iter()
                .map(|source| (source, false)),
        );
    }
    // Built beside its final place, so that the bundle appears whole or not at all.
    let out = std::path::absolute(out)?;
    let parent = out.parent().ok_or("the bundle needs a folder of its own")?;
    fs::create_dir_all(parent)?;
    let staging = tempfile::tempdir_in(parent)?;
    let bundle = staging.path().join("bundle");

    let programs = [
        (
            Path::new(env!("CARGO_MANIFEST_DIR")).join("run.sh"),
            "run.sh",
        ),
        (env::current_exe()?.with_file_name("polyacc-bundle"), RUNNER),
    ];
    for (program, name) in programs {
        fs::copy(&program, with_folder(bundle.join(name))?)
            .map_err(|error| format!("{}: {error}", program.display()))?;
    }
    fs::write(with_folder(bundle.join(EMULATOR))?, Workload::EMULATOR)?;
    fs::write(
        bundle.join("README.md"),
        include_str!("../../../docs/bundle.md"),
    )?;
    fs::write(bundle.join("LICENSE"), include_str!("../../../LICENSE"))?;

    let mut packed = 0;
    for (source, is_own) in sources {
        eprintln!("packing {}", source.display());
        match pack_nest(&source, &bundle.join(NESTS)) {
            Ok(()) => packed += 1,
            Err(error) if is_own => {
                return Err(format!("cannot pack {}: {error}", source.display()).into());
            }
            Err(error) => eprintln!("warning: skipping {}: {error}", source.display()),
        }
    }
    let bytes = size_of(&bundle)?;
    if bytes > MAX_BYTES {
        return Err(format!(
            "the bundle would take {} MB, over its limit of {} MB; add fewer nests",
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
        "packed {packed} nests in {:.1} MB; run {}",
        bytes as f64 / 1e6,
        out.join("run.sh").display()
    );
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

fn pack_nest(source: &Path, nests: &Path) -> Result<()> {
    let folder = nests.join(source.file_stem().unwrap_or_default());
    if folder.exists() {
        return Err("the bundle already has a nest of that name".into());
    }
    // The name ends up in the library, where this machine's folders mean nothing.
    let name = source.file_name().unwrap_or_default().to_string_lossy();
    let source = Source::new(name, fs::read(source)?);
    let workload = Workload::prepare(&Compiler::new(Options::default()), &source)??;
    if workload
        .small
        .call
        .returns
        .iter()
        .any(|result| *result != Returns::Scalar)
    {
        return Err(format!("'{}' returns a memref", workload.entry).into());
    }
    if workload
        .reference
        .windows(8)
        .any(|bytes| bytes == b"libmlir_")
    {
        return Err(format!("'{}' needs MLIR's runner utilities", workload.entry).into());
    }
    let elements = workload
        .elements
        .iter()
        .map(|name| Element::named(name).ok_or(format!("unknown type {name}")));
    let elements = elements.collect::<std::result::Result<Vec<_>, _>>()?;
    let [small, large] = [workload.small, workload.large]
        .map(|instance| sample(instance, &elements, workload.symmetric));

    fs::create_dir_all(&folder)?;
    fs::write(
        folder.join(MANIFEST),
        serde_json::to_vec(&Nest {
            elements,
            small,
            large,
        })?,
    )?;
    fs::write(folder.join(COMPILED), workload.compiled)?;
    Ok(fs::write(folder.join(REFERENCE), workload.reference)?)
}

fn sample(instance: Instance, elements: &[Element], symmetric: bool) -> Input {
    let arguments =
        instance
            .call
            .arguments
            .iter()
            .zip(elements)
            .map(|(value, &element)| match value {
                Value::Scalar(bytes) => Argument::Scalar(u64::from_le_bytes(*bytes)),
                Value::Array(layout, buffer) => {
                    Argument::Array(Sample::of(element, layout, buffer, symmetric))
                }
            });
    Input {
        arguments: arguments.collect(),
        description: instance.description,
        tolerances: instance.tolerances,
    }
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

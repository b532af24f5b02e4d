//! Links the catalogued nests into one library, since a runtime for each would overfill the bundle.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use polyacc_bench::Function;
use tempfile::TempDir;

use crate::{Result, with_folder};

const LIBRARY: &str = "lib/catalogue.so";

pub struct Linker {
    scratch: TempDir,
    objects: Mutex<Vec<PathBuf>>,
}

impl Linker {
    pub fn new() -> Result<Self> {
        Ok(Self {
            scratch: tempfile::tempdir()?,
            objects: Mutex::default(),
        })
    }

    /// Takes an object whose trampoline is called `symbol`.
    pub fn add(&self, object: &[u8], symbol: String) -> Result<Function> {
        let path = self.scratch.path().join(format!("{symbol}.o"));
        fs::write(&path, object)?;
        self.objects.lock().expect("no holder panics").push(path);
        let library = LIBRARY.into();
        Ok(Function { library, symbol })
    }

    pub fn link_into(self, bundle: &Path) -> Result<()> {
        let mut objects = self.objects.into_inner().expect("no holder panics");
        if objects.is_empty() {
            return Ok(());
        }
        objects.sort();
        polyacc::write_runtime(self.scratch.path())?;
        run(Command::new("cc")
            .args(["-shared", "-o"])
            .arg(with_folder(bundle.join(LIBRARY))?)
            .args(objects)
            .arg("-L")
            .arg(self.scratch.path())
            .args(["-lpolyacc_runtime", "-lm", "-ldl", "-lpthread"])
            .arg("-Wl,--exclude-libs,ALL,--gc-sections,--strip-debug"))
    }
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = (command.output()).map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{program} failed ({}):\n{said}", output.status).into());
    }
    Ok(())
}

//! NPBench's kernels, the script that times them, and the Python package.

use std::fs;
use std::path::Path;

use polyacc_bench::{NPBENCH, NPBENCH_PACKAGE, NPBENCH_SCRIPT};

use crate::{Result, with_folder};

const SCRIPT: &str = include_str!("../../../python/npbench.py");

pub fn pack(checkout: &Path, package: &Path, bundle: &Path) -> Result<()> {
    for part in ["LICENSE", "bench_info", "npbench/benchmarks"] {
        copy(&checkout.join(part), &bundle.join(NPBENCH).join(part))?;
    }
    copy(package, &bundle.join(NPBENCH_PACKAGE))?;
    let script = with_folder(bundle.join(NPBENCH_SCRIPT))?;
    Ok(fs::write(script, SCRIPT)?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        fs::copy(from, with_folder(to.into())?)
            .map_err(|error| format!("cannot copy {}: {error}", from.display()))?;
    } else if !from.ends_with("__pycache__") {
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

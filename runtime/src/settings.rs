//! The environment variables that steer the runtime, read once.

use std::env;
use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::sync::LazyLock;

use crate::{log, problem};

const DEFAULT_POOL_MIB: usize = 1024;

pub(crate) struct Settings {
    /// `POLYACC_REQUIRE_GPU`: a device failure is an error, not a reason to run on the host.
    pub require_gpu: bool,
    /// `POLYACC_DRIVER`: `none`, or the library to load in place of `libcuda.so.1`.
    pub driver: Option<OsString>,
    /// `POLYACC_REPORT`: where the report goes.
    pub report: Option<PathBuf>,
    /// `POLYACC_GRAPHS`: launches that repeat may become graphs.
    pub graphs: bool,
    /// `POLYACC_POOL_MIB`: the idle device memory that a context may keep.
    pub pool_bytes: usize,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    if let Some(filter) = variable("POLYACC_LOG") {
        log::install(&filter.to_string_lossy());
    }
    Settings {
        require_gpu: variable("POLYACC_REQUIRE_GPU").is_some_and(|value| value != "0"),
        driver: variable("POLYACC_DRIVER"),
        // The program may change its directory before it exits.
        report: variable("POLYACC_REPORT")
            .map(|file| path::absolute(&file).unwrap_or_else(|_| file.into())),
        graphs: variable("POLYACC_GRAPHS").is_none_or(|value| value != "0"),
        pool_bytes: pool_mib().saturating_mul(1 << 20),
    }
});

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn pool_mib() -> usize {
    let Some(value) = variable("POLYACC_POOL_MIB") else {
        return DEFAULT_POOL_MIB;
    };
    value.to_string_lossy().parse().unwrap_or_else(|_| {
        problem::print(format_args!(
            "polyacc: warning: POLYACC_POOL_MIB={value:?} is not a whole number; using {DEFAULT_POOL_MIB}"
        ));
        DEFAULT_POOL_MIB
    })
}

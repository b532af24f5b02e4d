//! The files that the compiler is given. They lie in the user's cache, since build systems remember their paths.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The compiler's configuration files. It does not warn of those of their options that it has no use for.
pub const COMPILING: &str = "compile.cfg";
pub const LINKING: &str = "link.cfg";

const FILES: [(&str, &[u8]); 4] = [
    (
        "libpolyacc_plugin.so",
        include_bytes!(concat!(env!("OUT_DIR"), "/libpolyacc_plugin.so")),
    ),
    (
        "libpolyacc_runtime.a",
        include_bytes!(concat!(env!("OUT_DIR"), "/libpolyacc_runtime.a")),
    ),
    (COMPILING, b"-fpass-plugin=<CFGDIR>/libpolyacc_plugin.so\n"),
    // After a `$`, an option follows the user's.
    (
        LINKING,
        b"$-Xlinker $<CFGDIR>/libpolyacc_runtime.a $-Wl,--exclude-libs,libpolyacc_runtime.a\n",
    ),
];

/// The folder that has them. Each appears whole or not at all.
pub fn folder() -> Result<PathBuf, String> {
    let named = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let cache = named
        .or(env::home_dir().map(|home| home.join(".cache")))
        .ok_or("XDG_CACHE_HOME is not set, and there is no home folder")?;
    let parent = cache.join("polyacc/drivers");
    let folder = parent.join(env!("POLYACC_FILES_HASH"));
    let is_whole = || FILES.iter().all(|(name, _)| folder.join(name).is_file());
    // Another process may have been quicker.
    if !is_whole()
        && let Err(error) = unpack(&parent, &folder)
        && !is_whole()
    {
        return Err(format!(
            "cannot write {}: {error}; set XDG_CACHE_HOME to another folder",
            folder.display()
        ));
    }
    Ok(folder)
}

fn unpack(parent: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let staging = tempfile::tempdir_in(parent)?;
    FILES.iter().try_for_each(|(name, bytes)| {
        fs::write(staging.path().join(name), bytes)?;
        fs::rename(staging.path().join(name), folder.join(name))
    })
}

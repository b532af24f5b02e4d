//! Output files, and the temporary folders that tools and children work in.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// These lead to whatever a descriptor was redirected to, which may be a log that is in use.
const OPEN_STREAMS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];

/// Writes a file so that it appears whole or not at all. A file already there survives a failure.
pub fn write_whole(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let path = path.as_ref();
    replace(path, bytes).map_err(Error::io("write", path))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A device or a pipe is written to, and a link is followed: neither is replaced.
    let is_open_stream = OPEN_STREAMS.iter().any(|stream| path.starts_with(stream));
    if is_open_stream || fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return fs::File::options()
            .append(true)
            .open(path)?
            .write_all(bytes);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    // Asked first so that the error does not name the temporary file.
    fs::metadata(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix(".polyacc-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    file.as_file_mut().write_all(bytes)?;
    file.persist(&path)?;
    Ok(())
}

/// A private folder that is removed when dropped.
pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        let mut folder = tempfile::Builder::new();
        folder
            .prefix("polyacc-")
            .permissions(Permissions::from_mode(0o700));
        folder
            .tempdir()
            .map(Self)
            .map_err(Error::io("make a folder in", std::env::temp_dir()))
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// The path of `name`, which holds `bytes` unless it was there already.
    pub fn provide(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.path(name);
        if !path.exists() {
            fs::write(&path, bytes)
                .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o700)))
                .map_err(Error::io("write", &path))?;
        }
        Ok(path)
    }

    /// The path of `name`, with nothing at it.
    pub fn vacate(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name);
        if path.exists() {
            fs::remove_file(&path).map_err(Error::io("remove", &path))?;
        }
        Ok(path)
    }
}

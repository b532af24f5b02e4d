//! Input and output files, and the temporary folders that tools and children work in.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};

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
    let mut names = tempfile::Builder::new();
    names
        .prefix(".polyacc-")
        .permissions(Permissions::from_mode(0o666));
    let temporary = match open_unnamed(folder) {
        Some((file, link)) => {
            fill(&file, bytes)?;
            let name = |name: &Path| Ok(linkat(CWD, &link, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            names.make_in(folder, name)?.into_temp_path()
        }
        None => {
            let file = names.tempfile_in(folder)?;
            fill(file.as_file(), bytes)?;
            file.into_temp_path()
        }
    };
    Ok(temporary.persist(&path)?)
}

/// A file with no name, of which nothing is left if the process is killed, and the link by which it
/// can be given one. Not every file system has them.
fn open_unnamed(folder: &Path) -> Option<(fs::File, PathBuf)> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?;
    let link = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    link.exists().then(|| (file.into(), link))
}

fn fill(mut file: &fs::File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    // A network file system may not report a full disk until now.
    file.sync_data()
}

/// Reads `reader` to its end, which must come within `limit` bytes. `name` is for errors.
pub(crate) fn read_at_most(reader: impl Read, limit: u64, name: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (reader.take(limit + 1).read_to_end(&mut bytes)).map_err(Error::io("read", name))?;
    check_size(bytes.len() as u64, limit, name)?;
    Ok(bytes)
}

/// Reads a file, or refuses it unread if it is known to hold more than `limit` bytes.
pub(crate) fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let file = fs::File::open(path).map_err(Error::io("read", path))?;
    check_size(file.metadata().map_or(0, |found| found.len()), limit, path)?;
    read_at_most(file, limit, path)
}

pub(crate) fn check_size(size: u64, limit: u64, name: &Path) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    Err(Error::Format {
        path: name.to_owned(),
        reason: format!("it is larger than the limit of {} GiB", limit >> 30),
    })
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
    pub fn provide(&self, name: &str, bytes: &'static [u8]) -> Result<PathBuf> {
        let path = self.path(name);
        if !path.exists() {
            fs::write(&path, bytes)
                .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o700)))
                .map_err(Error::io("write", &path))?;
        }
        Ok(path)
    }

    /// The path of `name`, which now holds `bytes`.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, bytes).map_err(Error::io("write", &path))?;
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

//! What the driver has been told, which reaches the plugin through the environment.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub struct Options {
    /// The `polyacc` command.
    pub compiler: PathBuf,
    /// A file that says that the plugin is at work, or has changed a module.
    pub mark: PathBuf,
    /// Its options, but for `--fp`.
    pub passed: Vec<OsString>,
    /// The user's choice, which goes before the source's flags.
    pub fp: Option<String>,
    /// Whether the user has taken the decision from the time model.
    pub has_threshold: bool,
    pub explains: bool,
    /// Whether debug information is there only for the explanation.
    pub strips: bool,
    /// Where the MLIR is to be saved.
    pub mlir: Option<PathBuf>,
}

impl Options {
    /// `None` unless a driver has started the compiler.
    pub fn read() -> Option<Self> {
        let list = env::var_os("POLYACC_DRIVER_OPTIONS")?;
        let mut words = list.as_bytes().split(|&byte| byte == b'\x1f');
        let (compiler, mark) = (
            OsStr::from_bytes(words.next()?).into(),
            OsStr::from_bytes(words.next()?).into(),
        );
        let mut options = Self {
            compiler,
            mark,
            passed: Vec::new(),
            fp: None,
            has_threshold: false,
            explains: false,
            strips: false,
            mlir: None,
        };
        for word in words {
            options.has_threshold |= word.starts_with(b"--min-compute");
            match (word.strip_prefix(b"--fp="), word.strip_prefix(b"--mlir=")) {
                _ if word == b"--explain" => options.explains = true,
                _ if word == b"--strip" => options.strips = true,
                (Some(mode), _) => options.fp = Some(String::from_utf8_lossy(mode).into_owned()),
                (_, Some(path)) => options.mlir = Some(OsStr::from_bytes(path).into()),
                _ => {
                    // As with the compiler's flags, the last one counts. Architectures add up.
                    let name =
                        |word: &[u8]| word.split(|&byte| byte == b'=').next().map(<[u8]>::to_vec);
                    options.passed.retain(|own| {
                        name(own.as_bytes()) != name(word)
                            || word.starts_with(b"--arch=") && own.as_bytes() != word
                    });
                    options.passed.push(OsStr::from_bytes(word).into());
                }
            }
        }
        Some(options)
    }
}

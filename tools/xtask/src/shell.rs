//! The project's folders, and running commands in them.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Result;

/// The repository's root.
pub fn root() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest
        .ancestors()
        .nth(2)
        .expect("xtask lies in tools/xtask")
}

/// Cargo's target folder, which holds this program as `release/xtask`.
pub fn target() -> Result<PathBuf> {
    let program = env::current_exe()?;
    Ok(program
        .ancestors()
        .nth(2)
        .ok_or("xtask is not in a target folder")?
        .to_owned())
}

/// The prefix of LLVM and MLIR, whose default is in `.cargo/config.toml`.
pub fn llvm() -> Result<PathBuf> {
    Ok(variable("MLIR_SYS_220_PREFIX")
        .ok_or("MLIR_SYS_220_PREFIX is not set; run `cargo xtask`")?)
}

/// Where downloads are kept.
pub fn cache() -> Result<PathBuf> {
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    Ok(cache
        .ok_or("neither XDG_CACHE_HOME nor HOME is set")?
        .join("polyacc"))
}

/// The path in an environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// A command that runs in the repository's root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

/// The Cargo that started this program.
pub fn cargo() -> Command {
    for_cargo(variable("CARGO").unwrap_or("cargo".into()))
}

/// A [`command`] that is Cargo, or runs it.
pub fn for_cargo(program: impl AsRef<OsStr>) -> Command {
    let mut cargo = command(program);
    // These describe xtask's own package. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if prefixes
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// The `polyacc` that was built.
pub fn polyacc() -> Result<Command> {
    Ok(command(target()?.join("release/polyacc")))
}

/// Shows `command` and runs it.
pub fn run(command: &mut Command) -> Result {
    let words = std::iter::once(command.get_program())
        .chain(command.get_args())
        .map(|word| {
            let path = Path::new(word);
            path.strip_prefix(root())
                .unwrap_or(path)
                .display()
                .to_string()
        });
    let line = Vec::from_iter(words).join(" ");
    eprintln!("\n$ {line}");
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{line}` failed ({status})").into()),
        Err(error) => Err(format!("cannot run `{line}`: {error}").into()),
    }
}

/// What `command` prints, if it succeeds.
pub fn ask(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

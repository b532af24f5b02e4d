//! `polyacc-cc`, `polyacc-c++` and `polyacc-fortran`. Each becomes its compiler, with polyacc's plugin and runtime added.

mod arguments;
mod files;

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use arguments::Arguments;

/// The options of `polyacc compile` that speak of an MLIR file, or of how MLIR allocates.
const UNSUITED: [&str; 7] = [
    "help", "memory", "only", "output", "schedule", "target", "tuning",
];

/// What a driver compiles.
#[derive(Clone, Copy)]
pub enum Language {
    /// By clang.
    C,
    /// By clang++.
    Cxx,
    /// By flang.
    Fortran,
}

impl Language {
    /// All three.
    pub const ALL: [Self; 3] = [Self::C, Self::Cxx, Self::Fortran];

    /// The name of its compiler.
    pub fn compiler(self) -> &'static str {
        ["clang", "clang++", "flang"][self as usize]
    }

    /// Where that is, or else how to get it. The plugin loads in no other version.
    pub fn find_compiler(self) -> Result<PathBuf, String> {
        let (name, path) = (self.compiler(), env::var_os("PATH").unwrap_or_default());
        let on_path = env::split_paths(&path).map(|folder| folder.join(format!("{name}-22")));
        let mut places = on_path.chain([Path::new(env!("POLYACC_LLVM_BINDIR")).join(name)]);
        places.find(|place| place.is_file()).ok_or_else(|| {
            let package = name.trim_end_matches('+');
            format!("{name}-22 is not on PATH; install LLVM 22's {package} (Debian: apt-get install {package}-22)")
        })
    }
}

/// Returns only if the compiler cannot be started.
pub fn main(language: Language) -> ExitCode {
    let error = match command(language, Arguments::part(env::args_os().skip(1))) {
        Ok(mut command) => format!("cannot run {}: {}", language.compiler(), command.exec()),
        Err(error) => error,
    };
    eprintln!("polyacc: error: {error}");
    ExitCode::FAILURE
}

fn command(language: Language, arguments: Arguments) -> Result<Command, String> {
    let mut command = Command::new(language.find_compiler()?);
    let is_front_end = arguments
        .passed
        .first()
        .is_some_and(|first| ["-cc1", "-cc1as", "-fc1"].iter().any(|own| first == own));
    if !is_front_end && !arguments.is_foreign() {
        match files::folder() {
            Ok(folder) => add_polyacc(&mut command, &arguments, &folder)?,
            Err(error) => eprintln!("polyacc: warning: no loop is offloaded: {error}"),
        }
    }
    command.args(arguments.passed);
    Ok(command)
}

fn add_polyacc(command: &mut Command, arguments: &Arguments, folder: &Path) -> Result<(), String> {
    let polyacc = env::current_exe()
        .map_err(|error| error.to_string())?
        .with_file_name("polyacc");
    check(&polyacc, &arguments.own, folder)?;
    let mut words = [&[polyacc.into()], &arguments.own[..]].concat();
    // Only debug information has the source's lines and names. The plugin drops it again.
    if arguments.own.iter().any(|own| own == "--explain") && !arguments.asks_for_debug_information()
    {
        command.arg("-g");
        words.push("--strip".into());
    }
    command.env("POLYACC_DRIVER_OPTIONS", words.join("\x1f".as_ref()));
    // Two relocatable objects that both had the runtime could not be linked together.
    let configurations = [files::COMPILING]
        .into_iter()
        .chain((!arguments.has("-r")).then_some(files::LINKING));
    for name in configurations {
        command.arg([OsString::from("--config="), folder.join(name).into()].join("".as_ref()));
    }
    Ok(())
}

/// Asks `polyacc` once for each set of options, since it starts no sooner than a small file is compiled.
fn check(polyacc: &Path, options: &[OsString], folder: &Path) -> Result<(), String> {
    let name = |option: &OsString| {
        option.to_string_lossy()[2..]
            .split('=')
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    if let Some(name) = options
        .iter()
        .map(name)
        .find(|name| name.is_empty() || UNSUITED.contains(&&**name))
    {
        return Err(format!(
            "there is no `--polyacc-{name}` for C, C++ and Fortran"
        ));
    }
    let passed = Vec::from_iter(
        options
            .iter()
            .filter(|own| *own != "--explain" && !own.as_bytes().starts_with(b"--mlir=")),
    );
    let mut hasher = DefaultHasher::new();
    passed.hash(&mut hasher);
    let mark = folder.join(format!("checked-{:016x}", hasher.finish()));
    if passed.is_empty() || mark.exists() {
        return Ok(());
    }
    // A later option may repeat an earlier one.
    for option in passed {
        let outcome = Command::new(polyacc)
            .arg("compile")
            .args([option, &"--help".into()])
            .output();
        let outcome =
            outcome.map_err(|error| format!("cannot run {}: {error}", polyacc.display()))?;
        if !outcome.status.success() {
            let text = String::from_utf8_lossy(&outcome.stderr).replace("'--", "'--polyacc-");
            return Err(text
                .trim_start_matches("error: ")
                .split("\n\n")
                .next()
                .unwrap_or_default()
                .into());
        }
    }
    // Without it they are only checked again.
    let _ = fs::write(mark, "");
    Ok(())
}

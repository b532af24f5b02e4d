//! `polyacc-cc`, `polyacc-c++` and `polyacc-fortran`. Each runs its compiler, with polyacc's plugin and runtime added.

mod arguments;
mod files;

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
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

/// Runs the compiler on this process's arguments.
pub fn main(language: Language) -> ExitCode {
    run(language, &Arguments::part(env::args_os().skip(1))).unwrap_or_else(|error| {
        eprintln!("polyacc: error: {error}");
        ExitCode::FAILURE
    })
}

fn run(language: Language, arguments: &Arguments) -> Result<ExitCode, String> {
    let compiler = language.find_compiler()?;
    let finish = |command: &mut Command| {
        let status = command.args(&arguments.passed).status();
        let status =
            status.map_err(|error| format!("cannot run {}: {error}", compiler.display()))?;
        Ok::<_, String>(
            status
                .code()
                .or(status.signal().map(|own| 128 + own))
                .unwrap_or(1) as u8,
        )
    };
    let is_front_end = arguments
        .passed
        .first()
        .is_some_and(|first| ["-cc1", "-cc1as", "-fc1"].iter().any(|own| first == own));
    let folder = (!is_front_end && !arguments.is_foreign()).then(files::folder);
    let folder = folder.and_then(|own| {
        own.inspect_err(|error| eprintln!("polyacc: warning: no loop is offloaded: {error}"))
            .ok()
    });
    let Some(folder) = folder else {
        return finish(&mut Command::new(&compiler)).map(ExitCode::from);
    };

    let (mut command, mark) = (
        Command::new(&compiler),
        folder.join(format!("working-{}", std::process::id())),
    );
    add_polyacc(&mut command, arguments, &folder, &mark)?;
    let mut status = finish(add_runtime(&mut command, arguments, &folder))?;
    let was_ours = fs::remove_file(&mark).is_ok();
    let is_interrupted = [128 + 2, 128 + 15].contains(&status);
    if was_ours && status != 0 && !is_interrupted && !arguments.has("-") {
        // If this fails too, the fault is the program's, and has been told.
        if finish(add_runtime(
            Command::new(&compiler).stderr(Stdio::null()),
            arguments,
            &folder,
        ))? == 0
        {
            eprintln!("polyacc: warning: that was an internal error, so no loop is offloaded");
            status = 0;
        }
    }
    Ok(status.into())
}

fn configuration(folder: &Path, name: &str) -> OsString {
    [OsString::from("--config="), folder.join(name).into()].join("".as_ref())
}

fn add_runtime<'a>(
    command: &'a mut Command,
    arguments: &Arguments,
    folder: &Path,
) -> &'a mut Command {
    // Two relocatable objects that both had it could not be linked together.
    command.args((!arguments.has("-r")).then(|| configuration(folder, files::LINKING)))
}

fn add_polyacc(
    command: &mut Command,
    arguments: &Arguments,
    folder: &Path,
    mark: &Path,
) -> Result<(), String> {
    let polyacc = env::current_exe()
        .map_err(|error| error.to_string())?
        .with_file_name("polyacc");
    check(&polyacc, &arguments.own, folder)?;
    let mut words = [&[polyacc.into(), mark.into()], &arguments.own[..]].concat();
    // Only debug information has the source's lines and names. The plugin drops it again.
    if arguments.own.iter().any(|own| own == "--explain") && !arguments.asks_for_debug_information()
    {
        command.arg("-g");
        words.push("--strip".into());
    }
    command.env("POLYACC_DRIVER_OPTIONS", words.join("\x1f".as_ref()));
    command.arg(configuration(folder, files::COMPILING));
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

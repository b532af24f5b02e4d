//! The `polyacc` command: turns arguments into calls of the `polyacc` crate, and results into text.

mod arguments;
mod settings;
mod terminal;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use polyacc::{
    Arch, Attempt, Card, Compiler, Device, Error, Failure, Gpu, Invocation, Options, Report,
    Request, Source, Verdict,
};
use polyacc_driver::Language;

use self::arguments::{
    Arguments, Command, DeviceChoice, EMULATED_ARCH, Execution, Format, Input, Ranking,
};
use self::terminal::tell;

const BAD_USAGE: u8 = 2;

fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    polyacc_tools::start_log();
    let result = perform(command);
    terminal::finish();
    result.unwrap_or_else(|error| match error {
        Error::Source(_) => {
            tell(error);
            ExitCode::FAILURE
        }
        Error::Argument { .. } => {
            fail(error);
            BAD_USAGE.into()
        }
        _ => fail(error),
    })
}

fn perform(command: Command) -> Result<ExitCode, Error> {
    match command {
        Command::Compile {
            input,
            output: (path, product),
        } => {
            let bytes = compiler(&input, None).compile(&read(&input)?, product)?;
            polyacc::write_whole(path, &bytes)?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Run {
            input,
            entry,
            arguments,
            out,
            execution,
        } => {
            let invocation = out
                .into_iter()
                .fold(Invocation::new(&entry), Invocation::output);
            let invocation = (arguments.into_iter())
                .fold(invocation, |invocation, (position, value)| {
                    invocation.argument(position, value)
                });
            run(&input, &invocation, entry == "main", &execution)
        }
        Command::Verify {
            input,
            entry,
            arguments,
            execution,
        } => verify(&input, &request(entry, arguments), &execution),
        Command::Explain {
            input,
            arguments,
            entry,
            card,
            format,
            show,
            originals,
        } => {
            let (mut source, request) = (read(&input)?, request(entry, arguments));
            for (name, path) in originals {
                source = source.with_original(&name, path)?;
            }
            let explanation =
                compiler(&input, card.map(Card::arch)).estimate(&source, &request, card)?;
            print(match format {
                Format::Text => explanation.to_text(&show.concat()),
                Format::Json => explanation.to_json(&show.concat()),
                Format::Schedule => explanation.to_schedule().trim_end().to_owned(),
                Format::Html => explanation.to_html(&source),
            });
            Ok(ExitCode::SUCCESS)
        }
        Command::Tune {
            input,
            entry,
            arguments,
            device,
            output,
        } => tune(&input, &request(entry, arguments), device, &output),
        Command::Calibrate => {
            print(polyacc::calibrate()?);
            Ok(ExitCode::SUCCESS)
        }
        Command::Emulate {
            arch,
            report,
            program,
            args,
        } => {
            let outcome = polyacc::emulate(std::process::Command::new(program).args(args), arch)?;
            save(&outcome.report, report.as_deref())?;
            Ok(match outcome.failure {
                None => ExitCode::SUCCESS,
                Some(failure @ Failure::Status(status)) => status
                    .code()
                    .map_or_else(|| fail(failure), |code| (code as u8).into()),
                Some(failure) => fail(failure),
            })
        }
        Command::Runtime { output } => polyacc::write_runtime(output).map(|()| ExitCode::SUCCESS),
        Command::Doctor => Ok(doctor()),
        Command::PythonLibrary { input, output } => python_library(&input, &output),
        Command::PythonArch => {
            print(Gpu::find()?.arch);
            Ok(ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "polyacc", &mut script);
            print(String::from_utf8_lossy(&script).trim_end());
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn run(
    input: &Input,
    invocation: &Invocation,
    is_main: bool,
    execution: &Execution,
) -> Result<ExitCode, Error> {
    let source = read(input)?;
    let device = device(input, execution.device)?;
    let outcome = compiler(input, device.arch()).run(&source, invocation, &device)?;
    for file in &outcome.files {
        tell(format_args!("polyacc: wrote {}", file.display()));
    }
    save(&outcome.report, execution.report.as_deref())?;
    Ok(match (outcome.failure, outcome.results.as_slice()) {
        (Some(failure), _) => fail(failure),
        // As in C, an integer from `main` is a status.
        (None, [status]) if is_main && status.parse::<i64>().is_ok() => match status.as_str() {
            "0" => ExitCode::SUCCESS,
            _ => fail(format_args!("main returned {status}")),
        },
        (None, results) => {
            results.iter().for_each(print);
            ExitCode::SUCCESS
        }
    })
}

fn verify(input: &Input, request: &Request, execution: &Execution) -> Result<ExitCode, Error> {
    let source = read(input)?;
    let device = device(input, execution.device)?;
    let verification = compiler(input, device.arch()).verify(&source, request, &device)?;
    print(&verification);
    save(&verification.report, execution.report.as_deref())?;
    Ok(match verification.verdict {
        Verdict::Passed { .. } => ExitCode::SUCCESS,
        Verdict::Inconclusive(_) => fail("the verification is inconclusive"),
        _ => fail("the verification failed"),
    })
}

fn tune(
    input: &Input,
    request: &Request,
    ranking: Ranking,
    output: &Path,
) -> Result<ExitCode, Error> {
    let source = read(input)?;
    let choice = match ranking {
        Ranking::Cuda => DeviceChoice::Cuda,
        Ranking::Emulator => DeviceChoice::Emulator,
    };
    let device = match device(input, choice) {
        Err(error @ Error::NoGpu(_)) => {
            let advice = "`--device emulator` ranks the candidates by counters instead";
            return Ok(fail(format_args!("{error}. Tuning needs one; {advice}")));
        }
        device => device?,
    };
    let progress = |attempt: &Attempt| tell(format_args!("polyacc: {attempt}"));
    let tuning = compiler(input, device.arch()).tune(&source, request, &device, progress)?;
    polyacc::write_whole(output, tuning.to_json().as_bytes())?;
    print(tuning);
    Ok(ExitCode::SUCCESS)
}

/// Only warnings and errors go to stderr, since the package makes its own of what it finds there.
fn python_library(input: &Input, output: &Path) -> Result<ExitCode, Error> {
    let compiler = compiler(input, None).on_diagnostic(|diagnostic| {
        if diagnostic.severity == polyacc::Severity::Warning {
            tell(diagnostic);
        }
    });
    let (library, manifest) = compiler.compile_for_python(&read(input)?)?;
    polyacc::write_whole(output, &library)?;
    print(serde_json::json!(manifest));
    Ok(ExitCode::SUCCESS)
}

fn request(entry: Option<String>, arguments: Vec<(usize, OsString)>) -> Request {
    let request = entry.into_iter().fold(Request::default(), Request::entry);
    (arguments.into_iter()).fold(request, |request, (position, value)| {
        request.file(position, value)
    })
}

fn doctor() -> ExitCode {
    let findings = polyacc::doctor(&Options::default());
    let compilers = Language::ALL.map(|own| {
        (
            own.compiler(),
            own.find_compiler().map(|path| path.display().to_string()),
        )
    });
    for (name, found) in findings
        .iter()
        .map(|own| (own.name, own.found.clone()))
        .chain(compilers)
    {
        match found {
            Ok(found) => print(format_args!("{name:17} found    {found}")),
            Err(advice) => print(format_args!("{name:17} missing  {advice}")),
        }
    }
    if findings
        .iter()
        .any(|finding| finding.required && finding.found.is_err())
    {
        return fail("a tool that compiling needs is missing");
    }
    ExitCode::SUCCESS
}

fn read(input: &Input) -> Result<Source, Error> {
    if input.file.as_os_str() == "-" {
        return Source::from_reader(&input.stdin_name, io::stdin());
    }
    Source::from_file(&input.file)
}

/// `arch` stands where the user has named none.
fn compiler(input: &Input, arch: Option<Arch>) -> Compiler {
    let options = input.settings.options.clone();
    let options = match (input.settings.arch, arch) {
        (None, Some(arch)) => options.archs([arch]).portable(false),
        _ => options,
    };
    Compiler::new(options)
        .on_diagnostic(|diagnostic| tell(diagnostic))
        .on_step(terminal::begin)
}

fn device(input: &Input, choice: DeviceChoice) -> Result<Device, Error> {
    let default = || {
        EMULATED_ARCH
            .parse()
            .expect("the default is an architecture")
    };
    let emulator = Device::Emulator(input.settings.arch.unwrap_or_else(default));
    Ok(match choice {
        _ if input.settings.options.target == polyacc::Target::Cpu => Device::None,
        DeviceChoice::Cuda => Device::Cuda(Gpu::find()?),
        DeviceChoice::Emulator => emulator,
        DeviceChoice::None => Device::None,
        DeviceChoice::Auto => {
            let (device, reason) = match Gpu::find() {
                Ok(gpu) => (Device::Cuda(gpu), ""),
                Err(Error::NoGpu(_)) => (emulator, ", as there is no usable GPU"),
                Err(error) => return Err(error),
            };
            tell(format_args!("polyacc: running on {device}{reason}"));
            device
        }
    })
}

fn save(report: &Report, path: Option<&Path>) -> Result<(), Error> {
    path.map_or(Ok(()), |path| {
        polyacc::write_whole(path, report.to_json().as_bytes())
    })
}

fn fail(reason: impl Display) -> ExitCode {
    tell(format_args!("polyacc: error: {reason}"));
    ExitCode::FAILURE
}

/// Unlike `println!`, this does not panic when the reader has gone. The exit status still tells.
fn print(line: impl Display) {
    terminal::finish();
    let _ = writeln!(io::stdout(), "{line}");
}

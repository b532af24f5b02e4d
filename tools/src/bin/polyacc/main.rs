//! The `polyacc` command: turns arguments into calls of the `polyacc` crate, and results into text.

mod arguments;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use polyacc::{Compiler, Device, Error, Failure, Gpu, Options, Report, Request, Source, Verdict};

use self::arguments::{Arguments, Command, DeviceChoice, EMULATED_ARCH, Execution, Input};

const BAD_USAGE: u8 = 2;

fn main() -> ExitCode {
    let Arguments { command } = Arguments::parse();
    polyacc_tools::start_log();
    perform(command).unwrap_or_else(|error| match error {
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
            let bytes = compiler(&input, &Device::None).compile(&read(&input)?, product)?;
            polyacc::write_whole(path, &bytes)?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Run {
            input,
            entry,
            execution,
        } => run(&input, &entry, &execution),
        Command::Verify {
            input,
            entry,
            arguments,
            execution,
        } => {
            let request = entry.into_iter().fold(Request::default(), Request::entry);
            let request = (arguments.into_iter()).fold(request, |request, (position, value)| {
                request.argument(position, value)
            });
            verify(&input, &request, &execution)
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
    }
}

fn run(input: &Input, entry: &str, execution: &Execution) -> Result<ExitCode, Error> {
    let source = read(input)?;
    let device = device(input, execution.device)?;
    let outcome = compiler(input, &device).run(&source, entry, &device)?;
    save(&outcome.report, execution.report.as_deref())?;
    Ok(match (outcome.failure, outcome.results.as_slice()) {
        (Some(failure), _) => fail(failure),
        // As in C, an integer from `main` is a status.
        (None, [status]) if entry == "main" && status.parse::<i64>().is_ok() => {
            match status.as_str() {
                "0" => ExitCode::SUCCESS,
                _ => fail(format_args!("main returned {status}")),
            }
        }
        (None, results) => {
            results.iter().for_each(print);
            ExitCode::SUCCESS
        }
    })
}

fn verify(input: &Input, request: &Request, execution: &Execution) -> Result<ExitCode, Error> {
    let source = read(input)?;
    let device = device(input, execution.device)?;
    let verification = compiler(input, &device).verify(&source, request, &device)?;
    print(&verification);
    save(&verification.report, execution.report.as_deref())?;
    Ok(match verification.verdict {
        Verdict::Passed { .. } => ExitCode::SUCCESS,
        Verdict::Inconclusive(_) => fail("the verification is inconclusive"),
        _ => fail("the verification failed"),
    })
}

fn doctor() -> ExitCode {
    let findings = polyacc::doctor(&Options::default());
    for finding in &findings {
        match &finding.found {
            Ok(found) => print(format_args!("{:17} found    {found}", finding.name)),
            Err(advice) => print(format_args!("{:17} missing  {advice}", finding.name)),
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
        return Source::from_reader("<stdin>", io::stdin());
    }
    Source::from_file(&input.file)
}

fn compiler(input: &Input, device: &Device) -> Compiler {
    Compiler::new(input.options(device.arch())).on_diagnostic(|diagnostic| tell(diagnostic))
}

fn device(input: &Input, choice: DeviceChoice) -> Result<Device, Error> {
    let default = || {
        EMULATED_ARCH
            .parse()
            .expect("the default is an architecture")
    };
    let emulator = Device::Emulator(input.archs.last().copied().unwrap_or_else(default));
    Ok(match choice {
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

// Unlike `println!`, these two do not panic when the reader has gone. The exit status still tells.

fn print(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

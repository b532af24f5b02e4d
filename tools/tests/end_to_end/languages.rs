//! Programs in C, C++ and Fortran print what their own compiler's build prints.

use std::collections::BTreeSet;
use std::fs;

use polyacc_driver::Language;

use crate::support::{Folder, Report, driver, for_each, project};

const ALWAYS: &str = "--polyacc-min-compute=0 --polyacc-arch=sm_80";

struct Run {
    report: Report,
    /// The runtime's log.
    log: String,
}

/// `files` are in the repository, and the last says which language it is.
fn run(files: &[&str], flags: &str, own_flags: &str, arguments: &str) -> Run {
    let language = match files[files.len() - 1].rsplit('.').next() {
        Some("c") => Language::C,
        Some("cpp") => Language::Cxx,
        _ => Language::Fortran,
    };
    let folder = Folder::new();
    for (compiler, more) in [
        (language.find_compiler().unwrap(), "-o plain".into()),
        (driver(language), format!("{own_flags} -o ours")),
    ] {
        let command = files
            .iter()
            .fold(folder.command(compiler, flags), |all, file| {
                all.arg(project(file))
            });
        let said = more
            .split_whitespace()
            .fold(command, |all, own| all.arg(own))
            .arg("-lm")
            .succeeds()
            .stderr;
        assert!(!said.contains("polyacc"), "{said}");
    }
    let expected = folder
        .command(folder.path("plain"), arguments)
        .succeeds()
        .stdout;
    let alone = folder
        .command(folder.path("ours"), arguments)
        .env("POLYACC_DRIVER", "none")
        .succeeds();
    let emulated = folder
        .polyacc(&format!(
            "emulate --report report.json -- ./ours {arguments}"
        ))
        .env("POLYACC_LOG", "info")
        .succeeds();
    // The compiler may approximate a float's root.
    let tolerance = if flags.contains("-ffast-math") {
        1e-7
    } else {
        0.0
    };
    for printed in [alone.stdout, emulated.stdout] {
        let words = [&expected, &printed].map(|text| Vec::from_iter(text.split_whitespace()));
        let is_near = |(one, other): (&&str, &&str)| {
            let numbers = one.parse::<f64>().ok().zip(other.parse::<f64>().ok());
            one == other
                || numbers.is_some_and(|(one, other)| (one - other).abs() <= tolerance * one.abs())
        };
        assert!(
            !expected.is_empty()
                && words[0].len() == words[1].len()
                && words[0].iter().zip(&words[1]).all(is_near),
            "{expected}\n{printed}"
        );
    }
    Run {
        report: folder.report(),
        log: emulated.stderr,
    }
}

impl Run {
    /// Each function of `file` that is called `on_…` has run on the device, in few sessions, and no `off_…`.
    fn is_as_named_in(&self, file: &str) {
        let source = fs::read_to_string(project(file)).unwrap();
        let words = source.split(|own: char| !own.is_ascii_alphanumeric() && own != '_');
        let names = BTreeSet::from_iter(words.filter(|word| {
            word.len() > 4 && (word.starts_with("on_") || word.starts_with("off_"))
        }));
        assert!(!names.is_empty());
        for name in names {
            let sessions = self
                .log
                .lines()
                .filter(|line| line.contains("ran on the device") && line.contains(name))
                .count();
            assert!(
                if name.starts_with("on_") {
                    (1..=10).contains(&sessions)
                } else {
                    sessions == 0
                },
                "{name}: {sessions}\n{}",
                self.log
            );
        }
    }

    fn uploads(&self) -> u64 {
        self.report.0["bytes_to_device"].as_u64().unwrap()
    }
}

#[test]
fn kernels_do_the_work_of_whole_programs_and_their_arrays_stay() {
    // The least flops, and the bytes of the arrays.
    let programs = [
        ("examples/heat.c", 40 * 198 * 201 * 6, 2 * 200 * 203 * 8),
        (
            "test/languages/cg.c",
            26 * 20_000 * 25,
            20_000 * (4 + 9 * 12 + 4 * 8),
        ),
        ("test/languages/nbody.c", 3 * 500 * 499 * 18, 500 * 56),
        ("test/languages/steps.cpp", 20 * 19_998 * 2, 2 * 20_000 * 8),
        ("test/languages/blur.cpp", 0, 2 * 150 * 143 * 3),
        ("test/languages/overlap.c", 0, 3 * 5000 * 4),
    ];
    for_each(
        programs.map(|own| (own.0.into(), own)),
        |(file, flops, bytes)| {
            let run = run(&[file], "-O2 -ffast-math", ALWAYS, "");
            assert!(
                run.report.is_parallel() && run.report.total("flops") >= flops,
                "{}",
                run.report.0
            );
            assert!(run.uploads() * 10 <= bytes * 13, "{}", run.report.0);
        },
    );
}

#[test]
fn without_fast_math_the_digits_are_the_compilers() {
    for file in ["examples/heat.c", "test/languages/nbody.c"] {
        assert!(run(&[file], "-O2", ALWAYS, "60").report.total("flops") > 0);
    }
}

#[test]
fn loops_of_c_as_people_write_them() {
    let file = "test/languages/idioms.c";
    run(&[file], "-O2 -ffast-math -std=gnu23", ALWAYS, "").is_as_named_in(file);
}

#[test]
fn loops_of_cpp_as_people_write_them() {
    let file = "test/languages/idioms.cpp";
    run(&[file], "-O2 -ffast-math -std=c++20", ALWAYS, "").is_as_named_in(file);
}

#[test]
fn errno_volatile_atomics_jumps_and_threads_keep_their_meaning() {
    let file = "test/languages/rules.c";
    run(&[file], "-O2 -std=gnu23 -pthread", ALWAYS, "").is_as_named_in(file);
}

#[test]
fn a_loop_of_openmp_runs_on_the_device_or_on_its_threads() {
    let file = "test/languages/threads.c";
    run(&[file], "-O2 -std=gnu23 -fopenmp", ALWAYS, "").is_as_named_in(file);
}

#[test]
fn the_time_model_decides() {
    let file = ["test/languages/decisions.c"];
    let small = run(&file, "-O2", "--polyacc-arch=sm_80", "20");
    assert!(small.log.is_empty(), "{}", small.log);
    let large = run(&file, "-O2", "--polyacc-arch=sm_80", "5000");
    assert!(
        large.report.is_parallel() && large.report.total("launches") <= 2,
        "{}",
        large.log
    );
}

#[test]
#[ignore = "needs flang"]
fn loops_of_fortran_as_people_write_them() {
    let files = [
        "test/languages/idioms.f90",
        "test/languages/idioms_main.f90",
    ];
    run(&files, "-O2 -ffast-math", ALWAYS, "").is_as_named_in(files[0]);
}

#[test]
#[ignore = "needs flang"]
fn a_fortran_solver_runs_its_sweeps_in_few_launches() {
    let Run { report, .. } = run(
        &["test/languages/poisson.f90"],
        "-O2 -ffast-math",
        ALWAYS,
        "",
    );
    assert!(
        report.total("flops") >= 40 * 149 * 153 * 5 && report.total("launches") <= 50,
        "{}",
        report.0
    );
}

#[test]
#[ignore = "needs flang"]
fn a_fortran_array_stays_through_its_assignment_and_prints() {
    let run = run(&["test/languages/steps.f90"], "-O2 -ffast-math", ALWAYS, "");
    assert!(
        run.report.total("launches") >= 30 && run.uploads() * 10 <= 2 * 60 * 60 * 8 * 13,
        "{}",
        run.report.0
    );
}

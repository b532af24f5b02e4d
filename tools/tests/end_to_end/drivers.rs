//! `polyacc-cc` takes the place of clang, on the command line and in build systems.

use std::fs;

use polyacc_driver::Language;

use crate::support::{Folder, Invocation, driver};

const ALWAYS: &str = "-O2 --polyacc-min-compute=0 --polyacc-arch=sm_80";

const SCALE: &str = "\
#include \"scale.h\"
void scale(int length, double factor, const double *from, double *to) {
  for (int i = 0; i < length; i++)
    to[i] = factor * from[i];
}
double total(int length, const double *values) {
  double sum = 0;
  for (int i = 0; i < length; i++)
    sum += values[i];
  return sum;
}
";

const HEADER: &str = "\
#ifdef __cplusplus
extern \"C\"
#endif
void scale(int, double, const double *, double *);
";

const MAIN: &str = r#"
#include <stdio.h>
#include "scale.h"
double x[100] = {[7] = 21}, y[100];
int main(void) { scale(100, 2, x, y); printf("%g\n", y[7]); }
"#;

fn project() -> Folder {
    let folder = Folder::new();
    for (name, text) in [("scale.c", SCALE), ("scale.h", HEADER), ("main.c", MAIN)] {
        folder.write(name, text);
    }
    folder
}

fn cc(folder: &Folder, arguments: &str) -> Invocation {
    folder.command(driver(Language::C), arguments)
}

#[track_caller]
fn launches(folder: &Folder, program: &str) -> u64 {
    folder
        .polyacc(&format!("emulate --report report.json -- {program}"))
        .succeeds()
        .prints("42\n");
    folder.report().total("launches")
}

#[test]
fn objects_archives_and_libraries_link_with_the_runtime() {
    let folder = project();
    let steps = [
        format!("{ALWAYS} -c -g -fPIC -Wall -Werror -MD scale.c"),
        "-r scale.o -o part.o".into(),
        "-shared part.o -Wl,--no-undefined -o libshared.so".into(),
        "main.c -L. -lshared -Wl,-rpath,. -o with-library".into(),
        format!("{ALWAYS} -S scale.c"),
        "main.c scale.s -o from-assembly".into(),
    ];
    for step in steps {
        assert_eq!(cc(&folder, &step).succeeds().stderr, "");
    }
    folder.command("ar", "rcs libscale.a scale.o").succeeds();
    cc(&folder, "main.c libscale.a -o with-archive").succeeds();
    for program in ["./with-library", "./from-assembly", "./with-archive"] {
        assert_eq!(launches(&folder, program), 1);
    }
    assert!(folder.read("scale.d").contains("scale.h"));
    assert!(
        !folder
            .command("nm", "-D libshared.so")
            .succeeds()
            .stdout
            .contains("polyacc")
    );
    cc(&folder, &format!("{ALWAYS} -E -Werror main.c"))
        .succeeds()
        .prints("void scale(int");
}

#[test]
fn a_response_file_may_hold_any_option() {
    let folder = project();
    folder.write("outer", "@inner\r\n-o 'my program'\r\n");
    folder.write("inner", format!("{ALWAYS} \"scale.c\"\nmain.c"));
    cc(&folder, "@outer").succeeds();
    fs::rename(folder.path("my program"), folder.path("program")).unwrap();
    assert_eq!(launches(&folder, "./program"), 1);
}

#[test]
fn with_nothing_to_offload_the_program_is_clangs() {
    let folder = project();
    let clang = Language::C.find_compiler().unwrap();
    folder.write("scale.c", "void scale(int n, double a, const double *x, double *y) { for (int i = 0; i < n; i++) y[i] = a = a * a + x[i]; }");
    for (flags, more) in [
        ("-O2 -g -c scale.c", ALWAYS),
        ("-O2 scale.c main.c", ALWAYS),
        ("-O2 -c scale.c", "--polyacc-explain"),
    ] {
        folder
            .command(&clang, &format!("{flags} -o plain"))
            .succeeds();
        cc(&folder, &format!("{flags} {more} -o ours")).succeeds();
        let [plain, ours] = ["plain", "ours"].map(|name| fs::read(folder.path(name)).unwrap());
        assert!(plain == ours, "{flags}");
    }
}

#[test]
fn an_internal_failure_gives_a_warning_and_the_plain_object() {
    let folder = project();
    let toolkit = folder.toolkit(false, None);
    cc(&folder, &format!("{ALWAYS} scale.c main.c"))
        .env("POLYACC_CUDA_HOME", toolkit)
        .succeeds()
        .says("polyacc: warning: no loop of this file is offloaded")
        .says("ptxas");
    assert_eq!(launches(&folder, "./a.out"), 0);

    // This `polyacc` kills the compiler that asks it.
    folder.write("script", "#!/bin/sh\nkill -KILL $PPID\n");
    folder.command("install", "script polyacc").succeeds();
    folder
        .command("install", "-t .")
        .arg(driver(Language::C))
        .succeeds();
    folder
        .command(folder.path("polyacc-cc"), "-O2 scale.c main.c -o again")
        .succeeds()
        .says("polyacc: warning: that was an internal error");
    assert_eq!(launches(&folder, "./again"), 0);
}

#[test]
fn a_bad_option_is_an_error() {
    let folder = project();
    cc(&folder, "--polyacc-min-compute=many -c main.c")
        .exits(1)
        .says("'many' for '--polyacc-min-compute");
    cc(&folder, "--polyacc-speed=9 -c main.c")
        .exits(1)
        .says("--polyacc-speed");
    cc(&folder, "--polyacc-target=cpu -c main.c")
        .exits(1)
        .says("no `--polyacc-target` for C");
    cc(&folder, "-c absent.c").exits(1).says("no such file");
    assert_eq!(folder.files(), ["main.c", "scale.c", "scale.h"]);
}

#[test]
fn remarks_have_the_sources_lines_and_names() {
    let folder = project();
    cc(
        &folder,
        "-O2 -c scale.c --polyacc-explain --polyacc-arch=sm_80",
    )
    .succeeds()
    .says("lines 3 to 4: runs on the GPU")
    .says("from[0:length] of f64")
    .says(
        "scale.c:9:9: remark: this loop stays on the host: its floats would have to be reordered",
    );
    cc(
        &folder,
        "-O2 -c scale.c --polyacc-explain --polyacc-arch=sm_80 --polyacc-fp=reorder",
    )
    .succeeds()
    .says("lines 8 to 9: runs on the GPU");
    cc(&folder, "-c scale.c --polyacc-explain")
        .succeeds()
        .says("compile with -O2");
}

#[test]
fn a_statement_from_a_header_has_the_line_of_its_call() {
    let folder = Folder::new();
    let put = "static inline void put(double *to, double x) { *to = x; }";
    folder.write("put.h", "\n".repeat(50) + put);
    folder.write(
        "twice.c",
        "#include \"put.h\"
         void twice(int n, const double *from, double *to) {
           for (int i = 0; i < n; i++)
             put(to + i, 2 * from[i]);
         }",
    );
    cc(
        &folder,
        "-O2 -c twice.c --polyacc-explain --polyacc-arch=sm_80",
    )
    .succeeds()
    .says("lines 3 to 4:")
    .says("S0 at line 4");
}

#[test]
fn make_needs_only_another_cc() {
    let folder = project();
    folder.write("Makefile", "CFLAGS = -O2\nmain: main.o scale.o\n");
    let compiler = format!(
        "CC={} --polyacc-min-compute=0",
        driver(Language::C).display()
    );
    folder.command("make", "-j2").arg(compiler).succeeds();
    assert_eq!(launches(&folder, "./main"), 1);
}

#[test]
fn cmake_needs_only_other_compilers() {
    let folder = project();
    folder.write(
        "main.cpp",
        MAIN.replace("[7] = 21", "0, 0, 0, 0, 0, 0, 0, 21"),
    );
    folder.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(scale C CXX)\nadd_library(scale scale.c)\n\
         add_executable(main main.cpp)\ntarget_link_libraries(main scale)\n",
    );
    folder
        .command("cmake", "-B build -DCMAKE_BUILD_TYPE=Release")
        .env("CC", driver(Language::C))
        .env("CXX", driver(Language::Cxx))
        .env("CFLAGS", ALWAYS)
        .succeeds()
        .prints("The CXX compiler identification is Clang 22");
    folder.command("cmake", "--build build").succeeds();
    assert_eq!(launches(&folder, "build/main"), 1);
}

#[test]
fn doctor_tells_of_each_compiler() {
    let said = Folder::new().polyacc("doctor").succeeds().stdout;
    for name in Language::ALL.map(Language::compiler) {
        let line = said
            .lines()
            .find(|line| line.split(' ').next() == Some(name))
            .unwrap();
        assert!(
            line.contains(" found ") || line.contains("apt-get install"),
            "{line}"
        );
    }
}

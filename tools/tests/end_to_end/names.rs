//! The source's names, beside those of the C library, the runtime and other objects.

use crate::support::{Folder, POLYACC};

/// A function that applies `math.tanh` to each of four elements.
fn elementwise(visibility: &str, name: &str) -> String {
    format!(
        "func.func {visibility} @{name}(%x: memref<4xf64>) {{
           affine.for %i = 0 to 4 {{
             %a = affine.load %x[%i] : memref<4xf64>
             %b = math.tanh %a : f64
             affine.store %b, %x[%i] : memref<4xf64>
           }}
           %scratch = memref.alloc() : memref<f64>
           func.call @keep(%scratch) : (memref<f64>) -> ()
           memref.dealloc %scratch : memref<f64>
           return
         }}
         func.func private @keep(%x: memref<f64>) {{ return }}\n"
    )
}

/// `@entry` calls a private function called `name`.
fn with_helper(entry: &str, name: &str) -> String {
    let caller = format!(
        "func.func @{entry}(%x: memref<4xf64>) {{
           func.call @{name}(%x) : (memref<4xf64>) -> ()
           return
         }}"
    );
    elementwise("private", name) + &caller
}

/// Builds `main.c` with these other inputs, and runs it on the emulator and with no driver.
fn run_program(folder: &Folder, program: &str, inputs: &str) {
    folder.write("main.c", program);
    folder
        .command(
            "cc",
            &format!("main.c {inputs} -lm -Wl,-rpath,$ORIGIN -o main"),
        )
        .succeeds();
    folder
        .command(POLYACC, "emulate -- ./main")
        .env("POLYACC_LOG", "info")
        .succeeds();
    folder
        .command(folder.path("main"), "")
        .env("POLYACC_DRIVER", "none")
        .succeeds();
}

fn compile(folder: &Folder, name: &str, source: &str, product: &str) {
    folder.write(&format!("{name}.mlir"), source);
    for output in [&format!("{name}.h"), product] {
        folder
            .polyacc(&format!(
                "compile {name}.mlir --arch sm_90 --min-compute 0 -o {output}"
            ))
            .succeeds();
    }
}

const CALLS_BOTH: &str = r#"
#include <math.h>
#include "one.h"
#include "two.h"
int main(void) {
  double x[4] = {0, 1, 2, 3};
  one_plain(x);
  two_plain(x);
  return !(fabs(x[1] - tanh(tanh(1))) < 1e-12);
}"#;

#[test]
fn a_private_name_displaces_nothing() {
    for name in [
        "write",
        "tanh",
        "malloc",
        "memcpy",
        "polyacc_open",
        "helper",
    ] {
        let folder = Folder::new();
        folder.polyacc("runtime -o runtime").succeeds();
        compile(&folder, "one", &with_helper("one", name), "one.o");
        compile(&folder, "two", &with_helper("two", name), "two.o");
        run_program(
            &folder,
            CALLS_BOTH,
            "one.o two.o runtime/libpolyacc_runtime.a",
        );
        if name == "write" {
            compile(&folder, "two", &with_helper("two", name), "libtwo.so");
            run_program(
                &folder,
                CALLS_BOTH,
                "one.o runtime/libpolyacc_runtime.a -L. -ltwo",
            );
        }
    }
}

#[test]
fn a_public_name_that_is_needed_is_an_error_only_where_it_would_be_exported() {
    for name in ["write", "tanh", "malloc", "polyacc_launch", "memrefCopy"] {
        let folder = Folder::new();
        folder.write("input.mlir", elementwise("", name));
        for product in ["k.o", "libk.so"] {
            let compile = folder.polyacc(&format!("compile input.mlir --arch sm_90 -o {product}"));
            compile.exits(1).says(&format!(
                "input.mlir:1:1: error: a public `{name}` would displace"
            ));
        }
        folder
            .polyacc("verify input.mlir --arch sm_90 --device emulator")
            .succeeds()
            .prints("passed");
    }
}

#[test]
fn a_public_function_with_another_name_of_libcs_is_called_as_it_is_written() {
    let folder = Folder::new();
    let source = "func.func @cbrt(%x: f64) -> f64 { return %x : f64 }
        func.func @eight() -> f64 {
          %x = arith.constant 8.0 : f64
          %y = func.call @cbrt(%x) : (f64) -> f64
          return %y : f64
        }";
    compile(&folder, "k", source, "libk.so");
    let program = r#"#include "k.h"
        int main(void) { return eight_plain() != 8; }"#;
    run_program(&folder, program, "-Wl,--no-as-needed -lm -L. -lk");
}

fn doubler(global: &str) -> String {
    format!(
        "memref.global @{global} : memref<4xf32> = dense<1.0>
         func.func @k() {{
           %g = memref.get_global @{global} : memref<4xf32>
           affine.for %i = 0 to 4 {{
             %a = affine.load %g[%i] : memref<4xf32>
             %b = arith.addf %a, %a : f32
             affine.store %b, %g[%i] : memref<4xf32>
           }}
           return
         }}"
    )
}

#[test]
fn a_program_and_a_library_share_a_public_global() {
    let folder = Folder::new();
    compile(&folder, "k", &doubler("g"), "libk.so");
    let program = "extern float g[4]; void k(void);
        int main(void) { g[0] = 10; k(); return !(g[0] == 20 && g[1] == 2); }";
    run_program(&folder, program, "-L. -lk");
    run_program(&folder, program, "-no-pie -fno-pic -L. -lk");
}

#[test]
fn a_public_global_may_have_a_name_of_libms() {
    let folder = Folder::new();
    compile(&folder, "k", &doubler("gamma"), "libk.so");
    let program = r#"#include <dlfcn.h>
        int main(void) {
          void *library = dlopen("./libk.so", RTLD_NOW);
          ((void (*)(void))dlsym(library, "k"))();
          return *(float *)dlsym(library, "gamma") != 2;
        }"#;
    run_program(&folder, program, "-Wl,--no-as-needed");
}

#[test]
fn one_handler_serves_several_libraries() {
    let folder = Folder::new();
    compile(&folder, "one", &with_helper("one", "helper"), "libone.so");
    compile(&folder, "two", &with_helper("two", "helper"), "libtwo.so");
    let program = r#"#include "one.h"
        #include "two.h"
        static void note(const char *message, void *calls) { ++*(int *)calls; }
        int main(void) {
          int calls = 0;
          polyacc_set_error_handler(note, &calls);
          one_plain((double[4]){0});
          two_plain((double[4]){0});
          return calls;
        }"#;
    folder.write("main.c", program);
    folder
        .command("cc", "main.c -L. -lone -ltwo -Wl,-rpath,$ORIGIN -o main")
        .succeeds();
    let main = folder
        .command(folder.path("main"), "")
        .env("POLYACC_DRIVER", "none");
    main.env("POLYACC_REQUIRE_GPU", "1").exits(2);
}

//! A kernel that uses all of one card's shared memory does not keep a program off the other cards.

use crate::support::{Folder, for_each, project};

const PRODUCT: &str = "
func.func @product(%n: index, %A: memref<?x?xf64>, %B: memref<?x?xf64>, %C: memref<?x?xf64>) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      affine.for %k = 0 to %n {
        %a = affine.load %A[%i, %k] : memref<?x?xf64>
        %b = affine.load %B[%k, %j] : memref<?x?xf64>
        %c = affine.load %C[%i, %j] : memref<?x?xf64>
        %p = arith.mulf %a, %b : f64
        %s = arith.addf %c, %p : f64
        affine.store %s, %C[%i, %j] : memref<?x?xf64>
      }
    }
  }
  return
}";

const CALLER: &str = r#"
#include <stdio.h>
#include "product.h"
enum { N = 130 };
static double A[N * N], B[N * N], C[N * N];
int main(void) {
  for (int i = 0; i < N * N; i++) A[i] = i / N, B[i] = i % N;
  product_plain(N, A, N, N, B, N, N, C, N, N);
  for (int i = 0; i < N * N; i++)
    if (C[i] != N * A[i] * B[i]) return 1;
  puts("right");
}"#;

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("input.mlir", PRODUCT);
    folder
}

#[test]
fn shared_memory_is_sized_for_the_card() {
    for (arch, limits) in [("sm_86", 48..=99), ("sm_90", 100..=227)] {
        let explain = format!("explain input.mlir --arch {arch}");
        let text = folder().polyacc(&explain).succeeds().stdout;
        let sizes = text.split(" bytes shared");
        let bytes = sizes.filter_map(|before| before.rsplit(' ').next()?.parse::<u64>().ok());
        assert!(limits.contains(&(bytes.max().unwrap() / 1024)), "{text}");
    }
}

#[test]
fn wgmma_runs_only_on_its_own_card() {
    let folder = Folder::with_input(project("bench/nests/product-f16.mlir"));
    let ptx = |options: &str| {
        folder
            .polyacc(&format!(
                "compile input.mlir --arch sm_90 {options} -o out.ptx"
            ))
            .succeeds();
        folder.read("out.ptx")
    };
    assert!(ptx("").contains(".target sm_90a"));
    for portable in ["--disable wgmma", "--shared-bytes 101376"] {
        assert!(!ptx(portable).contains("sm_90a"), "{portable}");
    }
    let caller = CALLER.replace(
        "double A[N * N], B[N * N],",
        "_Float16 A[N * N], B[N * N]; static float",
    );
    let caller = caller.replace(
        "product_plain(N, A, N, N, B,",
        "product_f16_plain(N, N, N, (void *)A, N, N, (void *)B,",
    );
    folder.write(
        "main.c",
        caller.replace("N * A[i] * B[i]", "N * (float)A[i] * (float)B[i]"),
    );
    folder
        .polyacc("compile input.mlir --min-compute 0 --arch sm_90 -o libproduct.so")
        .succeeds();
    folder.polyacc("compile input.mlir -o product.h").succeeds();
    folder
        .command("cc", "main.c ./libproduct.so -o main")
        .succeeds();
    for card in ["sm_90", "sm_100", "sm_120"] {
        let run = folder.polyacc(&format!("emulate --arch {card} -- ./main"));
        run.env("POLYACC_REQUIRE_GPU", "1")
            .succeeds()
            .prints("right");
    }
}

#[test]
fn a_library_runs_on_cards_with_less_shared_memory() {
    let builds = ["", "--arch sm_90"];
    for_each(builds.map(|build| (build.to_owned(), build)), |build| {
        let folder = folder();
        folder.write("main.c", CALLER);
        folder
            .polyacc(&format!(
                "compile input.mlir --min-compute 0 {build} -o libproduct.so"
            ))
            .succeeds();
        folder.polyacc("compile input.mlir -o product.h").succeeds();
        folder
            .command("cc", "main.c ./libproduct.so -o main")
            .succeeds();
        for card in ["sm_86", "sm_89", "sm_90", "sm_120"] {
            folder
                .polyacc(&format!("emulate --arch {card} -- ./main"))
                .env("POLYACC_REQUIRE_GPU", "1")
                .succeeds()
                .prints("right");
        }
    });
}

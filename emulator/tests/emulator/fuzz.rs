//! Feeds damaged PTX to the reader. `kernels/fuzz.c` does the damage.

use crate::driver::{build, command};
use crate::toolchain::clang;
use crate::{tensor_maps, wgmma};
use std::env;
use std::fs::{self, File};
use std::process::Stdio;

/// Has what the compilers' output lacks.
const DECLARATIONS: &str = ".version 8.0\n.target sm_90\n.address_size 64
    .global .align 8 .u32 table[2][2] = {{1, 2}, {3, 4}};
    .const .u64 pointers[] = {generic(table) + 4, table};
    .global .u8 bytes[2] = {0xFF(table), 0xFF00(table)};
    .extern .shared .align 16 .b8 dynamic[];
    .func (.param .b32 out) twice(.param .b32 in) {
      .reg .b32 x; ld.param.b32 x, [in]; shl.b32 x, x, 1; st.param.b32 [out], x; ret;
    }
    .entry main(.param .u64 .ptr .global .align 4 p, .param .align 8 .b8 s[16]) .reqntid 32, 1, 1 {
      .reg .b32 r<4>; .reg .pred q, t; .local .b32 stack[4]; .shared .f32 tile[8][8];
      ld.param.v2.b32 {r0, r1}, [s + 8];
      { .param .b32 a; .param .b32 b; st.param.b32 [a], r0; call (b), twice, (a); ld.param.b32 r2, [b]; }
      targets: .branchtargets first, second;
      brx.idx r2, targets;
      first: setp.lt.and.s32 q|t, r0, -1, !q; @!q bra first;
      second: st.local.b32 [stack + 4], r1; mov.u32 r3, dynamic; ld.shared.b32 r3, [tile + 4]; exit;
    }";

#[test]
fn damaged_ptx_is_taken_or_refused() {
    let rounds = env::var("POLYACC_FUZZ_ROUNDS").unwrap_or_else(|_| "1000".into());
    let fuzzer = build("fuzz");
    let compiled = ["cooperation.cu", "pipelines.cu", "printing.cu"].map(|file| clang(file, &[]));
    for (seed, ptx) in compiled
        .iter()
        .map(String::as_str)
        .chain([DECLARATIONS, tensor_maps::COPY, &wgmma::module("k", &[])])
        .enumerate()
    {
        let path = fuzzer.with_extension("ptx");
        fs::write(&path, ptx).unwrap();
        let mut fuzz = command(&fuzzer);
        fuzz.args([&seed.to_string(), &rounds])
            .env("POLYACC_EMULATOR_MEMORY_MIB", "16");
        let output = fuzz
            .stdin(File::open(&path).unwrap())
            .stderr(Stdio::null())
            .output()
            .unwrap();
        if !output.status.success() {
            fs::write(&path, output.stdout).unwrap();
            panic!("{} on {}", output.status, path.display());
        }
        let counts = String::from_utf8(output.stdout).unwrap();
        println!("seed {seed}: taken and refused: {counts}");
        assert!(counts.split(' ').all(|count| count != "0"), "{counts}");
    }
}

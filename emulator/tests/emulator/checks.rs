//! Every check, tripped by a wrong kernel and passed by its corrected version.

use crate::cuda::*;
use crate::harness::{Gpu, Shape, kernel, shape};
use crate::toolchain::clang;
use std::sync::LazyLock;

static PTX: LazyLock<String> = LazyLock::new(|| clang("checks.cu", &[]));

#[track_caller]
fn check(name: &str, shape: Shape, code: u32, phrases: &[&str]) {
    let gpu = Gpu::load(&PTX);
    let out = gpu.array(&[0; 1000]).address;
    // Twice, since one launch never races with another.
    gpu.run(name, shape, &[out, 0]);
    gpu.run(name, shape, &[out, 0]);
    let failure = gpu
        .try_run(name, shape, &[gpu.array(&[0; 1000]).address, 1])
        .expect_err(name);
    assert_eq!(failure.code, code, "{failure:?}");
    for phrase in phrases {
        assert!(
            failure.message.contains(phrase),
            "{failure:?} lacks {phrase:?}"
        );
    }
    assert_eq!(cuMemAlloc_v2(&mut 0, 4), code, "the error is sticky");
}

#[test]
fn out_of_bounds() {
    let dynamic = Shape {
        dynamic_shared: 128,
        ..shape(1, 32)
    };
    for (name, shape, place) in [
        (
            "global_overrun",
            shape(4, 256),
            "block [3, 0, 0], thread [232, 0, 0]: 4-byte write at offset 4000",
        ),
        (
            "global_underrun",
            shape(1, 32),
            "read at offset -4 of a global allocation of 4000 bytes",
        ),
        (
            "null_pointer",
            shape(1, 32),
            "address 0x0, which is in no live allocation",
        ),
        (
            "vector_overrun",
            shape(1, 1),
            "16-byte write at offset 4000",
        ),
        (
            "shared_overrun",
            shape(1, 32),
            "offset 128 of shared variable",
        ),
        (
            "dynamic_shared_overrun",
            dynamic,
            "`dynamic shared memory` of 128 bytes",
        ),
    ] {
        check(name, shape, ILLEGAL_ADDRESS, &["out-of-bounds", place]);
    }
    check(
        "local_overrun",
        shape(1, 32),
        ILLEGAL_ADDRESS,
        &["local variable"],
    );
}

#[test]
fn misaligned() {
    check(
        "global_misaligned",
        shape(1, 1),
        MISALIGNED_ADDRESS,
        &["16-byte write at offset 20"],
    );
    check(
        "shared_misaligned",
        shape(1, 1),
        MISALIGNED_ADDRESS,
        &["8-byte write at offset 4"],
    );
}

#[test]
fn races_in_shared_memory() {
    for (name, threads, earlier) in [
        (
            "missing_barrier_before_read",
            64,
            "follows a read by thread 0 of the block",
        ),
        (
            "missing_barrier_before_write",
            64,
            "follows a read by thread 0 of the block",
        ),
        (
            "missing_warp_barrier",
            32,
            "follows a write by thread 1 of the same warp",
        ),
        (
            "warp_barrier_of_too_few",
            32,
            "follows a write by thread 16 of the same warp",
        ),
        ("named_barrier_of_too_few", 128, "of the block"),
        ("missing_barrier_after_copy", 64, "of the block"),
    ] {
        check(
            name,
            shape(1, threads),
            LAUNCH_FAILED,
            &["data race", "shared variable", earlier],
        );
    }
}

#[test]
fn races_in_global_memory() {
    for (name, shape, earlier) in [
        (
            "lanes_write_one_word",
            shape(1, 32),
            "a write by thread 0 of the same warp",
        ),
        (
            "lanes_write_one_byte",
            shape(1, 32),
            "a write by thread 0 of the same warp",
        ),
        (
            "blocks_write_one_word",
            shape(500, 1),
            "a write by another block",
        ),
        ("byte_inside_word", shape(2, 1), "a write by another block"),
        ("word_around_byte", shape(2, 1), "a write by another block"),
        (
            "write_after_many_reads",
            shape(4, 64),
            "a read by another block",
        ),
        (
            "lanes_write_different_values",
            shape(1, 32),
            "of the same warp",
        ),
        ("warps_write_one_value", shape(1, 64), "of the block"),
        ("global_phases", shape(1, 64), "of the block"),
        ("sum_without_atomics", shape(4, 64), "a read by"),
        (
            "read_among_atomics",
            shape(4, 64),
            "an atomic write by another block",
        ),
        ("missing_fence", shape(8, 1), "a write by another block"),
        ("stale_cache", shape(1, 1), "a write in the same launch"),
    ] {
        check(
            name,
            shape,
            LAUNCH_FAILED,
            &["data race", "global allocation", earlier],
        );
    }
}

/// The launch is long enough to be spread over the host's cores.
#[test]
fn race_between_workers() {
    let body = "mov.u32 %r0, %ctaid.x; rem.u32 %r0, %r0, 63; mad.wide.u32 %d0, %r0, 4, %out;
        mov.u32 %r1, 0;
        spin: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 5000; @%p0 bra spin;
        st.global.u32 [%d0], 1;";
    let gpu = Gpu::load(&kernel("long_race", body));
    let out = gpu.fresh::<u32>(63).address;
    gpu.run("long_race", shape(63, 1), &[out]);
    let failure = gpu.try_run("long_race", shape(64, 1), &[out]).unwrap_err();
    assert!(
        failure.message.contains("a write by another block"),
        "{failure:?}"
    );
}

#[test]
fn divergent_barriers() {
    for (name, threads, detail) in [
        (
            "lane_skips_barrier",
            64,
            "63 of the block's 64 threads reach it, and 1 exit",
        ),
        ("warp_skips_barrier", 70, "38 of the block's 70 threads"),
        ("uneven_barrier_loop", 64, "24 of the block's 64 threads"),
        ("two_barriers", 64, "wait at another barrier"),
        ("lanes_skip_shuffle", 32, "not all lanes of its member mask"),
    ] {
        check(
            name,
            shape(1, threads),
            LAUNCH_FAILED,
            &["divergent barrier", detail],
        );
    }
}

#[test]
fn division_by_zero_and_trap() {
    check(
        "quotient_by_zero",
        shape(1, 32),
        LAUNCH_FAILED,
        &["division by zero"],
    );
    check(
        "remainder_by_zero",
        shape(1, 32),
        LAUNCH_FAILED,
        &["division by zero"],
    );
    check("trapping", shape(1, 32), LAUNCH_FAILED, &["trap in"]);
}

#[test]
fn launches_past_the_limits() {
    let gpu = Gpu::load(&kernel(
        "limits",
        ".shared .b8 tile[1024]; st.shared.u8 [tile], 1;",
    ));
    let one = shape(1, 1);
    let with_shared = |dynamic_shared| Shape {
        dynamic_shared,
        ..one
    };
    for (shape, phrase) in [
        (shape(0, 1), "grid [0, 1, 1]"),
        (shape(1 << 31, 1), "grid"),
        (
            Shape {
                grid: [1, 65536, 1],
                ..one
            },
            "grid",
        ),
        (shape(1, 1025), "block"),
        (
            Shape {
                block: [1, 1, 65],
                ..one
            },
            "block",
        ),
        (
            Shape {
                block: [64, 32, 1],
                ..one
            },
            "2048 threads",
        ),
        (with_shared(47 * 1024 + 1), "dynamic shared"),
    ] {
        let failure = gpu.try_run("limits", shape, &[]).unwrap_err();
        assert_eq!(failure.code, INVALID_VALUE);
        assert!(failure.message.contains(phrase), "{failure:?}");
    }
    // A launch that never started leaves the context as it was.
    gpu.run(
        "limits",
        Shape {
            grid: [1, 65535, 1],
            ..one
        },
        &[],
    );
    gpu.run("limits", with_shared(47 * 1024), &[]);
    assert_eq!(
        cuFuncSetAttribute(gpu.function("limits"), 8, 226 * 1024 + 1),
        INVALID_VALUE
    );
    assert_eq!(cuFuncSetAttribute(gpu.function("limits"), 8, 226 * 1024), 0);
    gpu.run("limits", with_shared(226 * 1024), &[]);
}

#[test]
fn launch_bounds() {
    for (directive, right, wrong) in [(".maxntid 8, 8", 64, 65), (".reqntid 64", 64, 32)] {
        let gpu = Gpu::load(&kernel("bounded", "").replace(") {", &format!(") {directive} {{")));
        gpu.run("bounded", shape(1, right), &[]);
        assert_eq!(
            gpu.try_run("bounded", shape(1, wrong), &[])
                .unwrap_err()
                .code,
            INVALID_VALUE
        );
    }
}

#[test]
fn modules_that_cannot_be_loaded() {
    for (body, phrase) in [
        (
            "frob.b32 %r0, %r1;",
            "PTX line 7: unknown instruction `frob.b32`",
        ),
        (
            "add.frob.s32 %r0, %r1, 1;",
            "unknown instruction `add.frob.s32`",
        ),
        ("add.s32 %r0, %r1;", "operands of `add.s32`"),
        ("add.s64 %r0, %r1, 1;", "operands of `add.s64`"),
        ("mov.b32 %r20, 0;", "`%r20` is not a known register"),
        ("bra nowhere;", "`nowhere`"),
        ("call missing;", "does not define `missing`"),
        ("mov.b32 %r0 %r1;", "expected `,` or `;`, found `%r1`"),
        (".shared .b8 tile[49153];", "static shared memory"),
        (".local .b8 frame[524289];", "local memory"),
        (&"{".repeat(100_000), "nest more than"),
    ] {
        let failure = Gpu::try_load(&kernel("bad", body)).err().expect(body);
        assert_eq!(failure.code, INVALID_PTX);
        assert!(failure.message.contains(phrase), "{failure:?}");
    }
}

#[test]
fn fresh_memory_and_registers_hold_poison() {
    let body = ".shared .b32 word; .local .b32 slot;
        ld.global.b32 %r0, [%out]; ld.shared.b32 %r1, [word]; ld.local.b32 %r2, [slot];
        st.global.v4.b32 [%out], {%r0, %r1, %r2, %r3};
        st.shared.b32 [word], 0; st.local.b32 [slot], 0; mov.b32 %r3, 0;";
    let gpu = Gpu::load(&kernel("poisoned", body));
    // Nothing is left over from the first launch either.
    for _ in 0..2 {
        let out = gpu.fresh::<f32>(4);
        gpu.run("poisoned", shape(1, 1), &[out.address]);
        assert!(out.read().iter().all(|value| value.is_nan()));
    }
    assert!(gpu.fresh::<f64>(1).read()[0].is_nan());
}

//! Each counter, on kernels small enough to count by hand.

use crate::harness::{Gpu, counters, kernel, shape};
use polyacc_emulator::{Counters, report};

fn count(name: &str, threads: u32, body: &str) -> Counters {
    let gpu = Gpu::load(&kernel(name, body));
    gpu.run(name, shape(1, threads), &[gpu.fresh::<u32>(4096).address]);
    counters(name)
}

/// The harness adds two instructions before the body, and a kernel ends in `ret`.
const FRAME: u64 = 3;

#[test]
fn launches_are_summed() {
    let gpu = Gpu::load(&kernel(
        "summed",
        "add.f32 %r0, %r1, %r2; @0 add.f32 %r0, %r1, %r2;",
    ));
    gpu.run("summed", shape(5, 33), &[]);
    gpu.run("summed", shape(2, 96), &[]);
    let kernel = report()
        .kernels
        .into_iter()
        .find(|kernel| kernel.name == "summed")
        .unwrap();
    assert_eq!(
        (kernel.launches, kernel.max_blocks, kernel.max_threads),
        (2, 5, 192)
    );
    assert_eq!(kernel.counters.instructions, (5 * 2 + 2 * 3) * (FRAME + 2));
    assert_eq!(kernel.counters.span, 2 * (FRAME + 2));
    assert_eq!(kernel.counters.flops, 5 * 33 + 2 * 96);
}

#[test]
fn flops_of_active_lanes() {
    let body = "setp.lt.u32 %p0, %t, 10; @%p0 fma.rn.f64 %d0, %d1, %d2, %d3;
        fma.rn.f16x2 %r0, %r1, %r2, %r3; sqrt.rn.f32 %r0, %r1;
        neg.f32 %r0, %r1; cvt.f64.f32 %d0, %r0; mad.lo.s32 %r0, %r1, %r2, %r3;";
    assert_eq!(count("flops", 32, body).flops, 10 * 2 + 32 * 4 + 32);
}

/// Wherever the blocks are in the text, the lanes run the part after the branch together.
#[test]
fn lanes_reconverge() {
    let blocks = [
        "odd: add.u32 %r0, %t, 1; bra join;",
        "even: add.u32 %r0, %t, 2; bra join;",
        "join: add.u32 %r0, %r0, 3; add.u32 %r0, %r0, 4; ret;",
    ];
    for order in [[0, 1, 2], [2, 1, 0], [0, 2, 1]] {
        let name = format!("diamond{}{}", order[0], order[1]);
        let start = "and.b32 %r1, %t, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra odd; bra even;";
        let body = start.to_owned() + &order.map(|at| blocks[at]).concat();
        assert_eq!(count(&name, 32, &body).instructions, FRAME + 4 + 2 + 2 + 2);
    }
}

#[test]
fn lanes_start_each_iteration_together() {
    // Odd lanes skip the end of the body, and the code after the loop comes before it.
    let body = "and.b32 %r1, %t, 1; setp.ne.u32 %p0, %r1, 0; mov.u32 %r0, 0; bra top;
        done: ret;
        top: add.u32 %r0, %r0, 1; setp.gt.u32 %p1, %r0, 10; @%p1 bra done;
        @%p0 bra top; add.u32 %r2, %r0, 1; bra top;";
    assert_eq!(
        count("iterations", 32, body).instructions,
        FRAME + 4 + 10 * 6 + 3
    );
}

#[test]
fn a_barrier_raises_the_clocks() {
    // Warp 0 has ten instructions to itself before the barrier, and warp 1 after it.
    let work = "add.u32 %r0, %r0, 1;".repeat(10);
    let body = |barrier| {
        format!(
            "setp.lt.u32 %p0, %t, 32; @!%p0 bra middle; {work} middle: {barrier}; @%p0 bra end; {work} end:"
        )
    };
    assert_eq!(
        count("with_barrier", 64, &body("bar.sync 0")).span,
        FRAME + 4 + 20
    );
    assert_eq!(
        count("without_barrier", 64, &body("mov.u32 %r1, 0")).span,
        FRAME + 4 + 10
    );
}

#[test]
fn global_sectors() {
    for (index, (offset, access, sectors)) in [
        ("mul.lo.u32 %r0, %t, 4", "ld.global.f32 %r1, [%d0]", 4),
        ("mul.lo.u32 %r0, %t, 4", "st.f32 [%d0+4], %r1", 5),
        ("mov.u32 %r0, 0", "ld.global.f32 %r1, [%d0]", 1),
        ("mul.lo.u32 %r0, %t, 128", "red.global.add.u32 [%d0], 1", 32),
        (
            "mul.lo.u32 %r0, %t, 16",
            "ld.global.nc.v4.f32 {%r1, %r2, %r3, %r4}, [%d0]",
            16,
        ),
        (
            "rem.u32 %r0, %t, 3; shl.b32 %r0, %r0, 6",
            "ld.global.u8 %r1, [%d0]",
            3,
        ),
        (
            "mul.lo.u32 %r0, %t, 32; setp.lt.u32 %p0, %t, 7",
            "@%p0 st.global.u8 [%d0], 1",
            7,
        ),
        (
            ".local .b64 slot; mov.u32 %r0, 0",
            "st.local.b64 [slot], 1",
            8,
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let body = format!("{offset}; mad.wide.u32 %d0, %r0, 1, %out; {access};");
        assert_eq!(
            count(&format!("sectors{index}"), 32, &body).global_sectors,
            sectors,
            "{body}"
        );
    }
}

#[test]
fn shared_requests_and_wavefronts() {
    let (word, pair, quad) = ("b32 %r1", "b64 %d1", "v4.b32 {%r1, %r2, %r3, %r4}");
    for (index, (threads, element, stride, load, expected)) in [
        (32, "mov.u32 %r0, %t", 4, word, (1, 1)),
        (32, "mov.u32 %r0, %t", 0, word, (1, 1)),
        (32, "mov.u32 %r0, %t", 1, "u8 %r1", (1, 1)),
        (32, "mov.u32 %r0, %t", 8, word, (1, 2)),
        (32, "mov.u32 %r0, %t", 128, word, (1, 32)),
        (32, "mov.u32 %r0, %t", 132, word, (1, 1)),
        (32, "rem.u32 %r0, %t, 3", 128, word, (1, 3)),
        (32, "mov.u32 %r0, %t", 8, pair, (2, 2)),
        (32, "mov.u32 %r0, %t", 16, pair, (2, 4)),
        (32, "mov.u32 %r0, %t", 16, quad, (4, 4)),
        (32, "mov.u32 %r0, %t", 0, quad, (4, 4)),
        (32, "mov.u32 %r0, %t", 64, quad, (4, 16)),
        (9, "mov.u32 %r0, %t", 16, quad, (2, 2)),
    ]
    .into_iter()
    .enumerate()
    {
        let body = format!(
            ".shared .align 16 .b8 tile[8192]; mov.u32 %r9, tile; {element};
             mad.lo.u32 %r0, %r0, {stride}, %r9; ld.shared.{load}, [%r0];"
        );
        let counters = count(&format!("banks{index}"), threads, &body);
        assert_eq!(
            (counters.shared_requests, counters.shared_wavefronts),
            expected,
            "{body}"
        );
        assert_eq!(counters.global_sectors, 0);
    }
}

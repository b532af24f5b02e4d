//! The operands of `wgmma`, and the checks on its registers, its memory and its warpgroup.

use crate::cuda::INVALID_PTX;
use crate::harness::{Failure, Gpu, kernel, shape};

/// Fills a tile with 1.0, `%r8` with two 2.0 and the sums with 100. The comments mark places.
const PRODUCT: &str = ".shared .align 128 .b32 tile[512];
    mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 16, %r0; mov.b32 %r2, 0x3C003C00;
    st.shared.v4.b32 [%r1], {%r2, %r2, %r2, %r2};
    fence.proxy.async; bar.sync 0;
    bfe.u32 %r0, %r0, 4, 14; cvt.u64.u32 %d0, %r0; or.b64 %d0, %d0, 0x1000080000;
    mov.b32 %r4, 0f42C80000; mov.b32 %r5, %r4; mov.b32 %r6, %r4; mov.b32 %r7, %r4;
    mov.b32 %r8, 0x40004000; setp.lt.u32 %p0, %t, 32;
    wgmma.fence.sync.aligned; /* fenced */
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r4, %r5, %r6, %r7}, %d0, %d0, 1, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned; /* in flight */
    wgmma.wait_group.sync.aligned 0; /* done */
    mad.wide.u32 %d1, %t, 16, %out; st.global.v4.b32 [%d1], {%r4, %r5, %r6, %r7};";

const OPERANDS: &str = "%d0, %d0, 1, 1, 1, 0, 0";
const FROM_REGISTERS: [&str; 2] = [OPERANDS, "{%r8, %r8, %r8, %r8}, %d0, 1, 1, 1, 0"];

pub fn module(name: &str, edits: &[[&str; 2]]) -> String {
    let body = edits.iter().fold(PRODUCT.to_owned(), |body, [old, new]| {
        assert!(body.contains(old), "{old}");
        body.replace(old, new)
    });
    kernel(name, &body).replace("sm_90", "sm_90a")
}

fn run(name: &str, edits: &[[&str; 2]]) -> Result<Vec<f32>, Failure> {
    let gpu = Gpu::load(&module(name, edits));
    let out = gpu.fresh(512);
    gpu.try_run(name, shape(1, 128), &[out.address])?;
    Ok(out.read())
}

#[test]
fn scales_and_operands() {
    let copies = "mov.b32 %r9, %r4; mov.b32 %r4, %r9;";
    for (edit, sum) in [
        (["", ""], 116.0),
        ([OPERANDS, "%d0, %d0, 0, 1, 1, 0, 0"], 16.0),
        ([OPERANDS, "%d0, %d0, 1, -1, 1, 1, 0"], 84.0),
        ([OPERANDS, "%d0, %d0, 1, -1, -1, 0, 1"], 116.0),
        (FROM_REGISTERS, 132.0),
        (["/* in flight */", copies], 116.0),
        (["/* fenced */", copies], 116.0),
        (
            [
                "fence.proxy.async; bar.sync 0;",
                "bar.sync 0; fence.proxy.async.shared::cta;",
            ],
            116.0,
        ),
        (["/* done */", "st.shared.b32 [%r1], 0;"], 116.0),
    ] {
        assert_eq!(run("scaled", &[edit]).unwrap(), [sum; 512], "{edit:?}");
    }
}

#[test]
fn mistakes_around_a_wgmma_fail_the_launch() {
    let copy = "cp.async.cg.shared.global [%r1], [%out], 16; fence.proxy.async; cp.async.wait_all;";
    let again = "mov.b32 %r4, 0; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16
        {%r4, %r5, %r6, %r7}, %d0, %d0, 1, 1, 1, 0, 0;";
    let mistakes: [(&[[&str; 2]], &str); 20] = [
        (
            &[["wgmma.fence.sync.aligned;", ""]],
            "before the first `wgmma`",
        ),
        (
            &[["/* fenced */", "neg.f32 %r5, %r5;"]],
            "between a write of its registers",
        ),
        (&[["/* done */", again]], "between a write of its registers"),
        (
            &[FROM_REGISTERS, ["/* fenced */", "not.b32 %r8, %r8;"]],
            "between a write of its",
        ),
        (
            &[["/* in flight */", "neg.f32 %r9, %r5;"]],
            "accumulator is read",
        ),
        (
            &[["/* in flight */", "mov.b32 %r9, %r5; neg.f32 %r9, %r9;"]],
            "accumulator is read",
        ),
        (
            &[["/* in flight */", "mov.b32 %r5, 0;"]],
            "accumulator is written",
        ),
        (
            &[FROM_REGISTERS, ["/* in flight */", "not.b32 %r8, %r8;"]],
            "of `A` is written",
        ),
        (
            &[["wgmma.commit_group.sync.aligned;", ""]],
            "accumulator is read",
        ),
        (
            &[["/* in flight */", "bar.sync 0; st.shared.b32 [%r1], 0;"]],
            "may be in flight",
        ),
        (&[["fence.proxy.async;", ""]], "no `fence.proxy.async`"),
        (
            &[["fence.proxy.async;", "fence.proxy.async.global;"]],
            "no `fence.proxy.async`",
        ),
        (&[["fence.proxy.async;", copy]], "no `fence.proxy.async`"),
        (&[["bar.sync 0;", ""]], "no barrier between them"),
        (
            &[["/* fenced */", "@%p0 exit;"]],
            "only 3 of the warpgroup's 4 warps",
        ),
        (
            &[["wgmma.commit", "@%p0 wgmma.commit"]],
            "other warps of the warpgroup wait on line",
        ),
        (
            &[["/* fenced */", "@%p0 add.u64 %d0, %d0, 1;"]],
            "different matrix descriptors",
        ),
        (
            &[["0x1000080000", "0x2000080000"]],
            "offset 2048 of shared variable `tile`",
        ),
        (&[["0x1000080000", "0x4002001000080000"]], "base offset"),
        (
            &[[
                "/* done */",
                "setmaxnreg.dec.sync.aligned.u32 32; setmaxnreg.dec.sync.aligned.u32 40;",
            ]],
            "from 32 registers to 40",
        ),
    ];
    for (edits, phrase) in mistakes {
        let failure = run("mistaken_wgmma", edits).expect_err(phrase);
        assert!(failure.message.contains(phrase), "{edits:?}: {failure:?}");
    }
}

#[test]
fn modules_that_ptxas_would_refuse() {
    let shrink = |count| format!("setmaxnreg.dec.sync.aligned.u32 {count};");
    for (ptx, phrase) in [
        (
            module("k", &[]).replace("sm_90a", "sm_90"),
            "needs `.target sm_90a`",
        ),
        (kernel("k", &shrink(40)), "needs `.target sm_90a`"),
        (module("k", &[["/* done */", &shrink(44)]]), "do not fit"),
        (module("k", &[["/* done */", &shrink(16)]]), "do not fit"),
        (module("k", &[["m64n8", "m64n12"]]), "unknown instruction"),
        (
            module("k", &[[OPERANDS, "%d0, %d0, 1, 2, 1, 0, 0"]]),
            "do not fit",
        ),
    ] {
        let failure = Gpu::try_load(&ptx).err().expect(phrase);
        assert_eq!(failure.code, INVALID_PTX);
        assert!(failure.message.contains(phrase), "{phrase}: {failure:?}");
    }
}

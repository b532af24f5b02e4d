//! Forms that portable source does not reach, with results worked out from their definitions.

use crate::harness::{Gpu, kernel, shape};

/// Each snippet leaves its result in `%r0`.
#[track_caller]
fn check(cases: &[(&str, u32)]) {
    for &(snippet, expected) in cases {
        let gpu = Gpu::load(&kernel(
            "snippet",
            &format!("{snippet} st.global.b32 [%out], %r0;"),
        ));
        let out = gpu.fresh::<u32>(1);
        gpu.run("snippet", shape(1, 1), &[out.address]);
        let actual = out.read()[0];
        assert_eq!(actual, expected, "`{snippet}` gave {actual:#x}");
    }
}

#[test]
fn integers_and_bits() {
    check(&[
        ("add.sat.s32 %r0, 0x7FFFFFFF, 5;", 0x7FFF_FFFF),
        ("mul24.lo.s32 %r0, 0x01FFFFFF, 3;", -3i32 as u32),
        ("mul24.hi.u32 %r0, 0x800000, 0x800000;", 1 << 30),
        ("sad.s32 %r0, -3, 4, 10;", 17),
        (
            "dp4a.s32.u32 %r0, 0xFF020000, 0xFF030000, 1;",
            (1 + 6 - 255) as u32,
        ),
        (
            "sub.cc.u32 %r1, 0, 1; subc.cc.u32 %r1, 0, 0; subc.u32 %r0, 9, 2;",
            6,
        ),
        (
            "mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0;",
            u32::MAX,
        ),
        ("div.s32 %r0, 0x80000000, -1;", 1 << 31),
        ("shl.b32 %r0, 1, 32;", 0),
        ("shr.s32 %r0, -8, 200;", u32::MAX),
        ("shf.l.clamp.b32 %r0, 7, 9, 40;", 7),
        ("shf.r.wrap.b32 %r0, 0x100, 3, 40;", 0x0300_0001),
        ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1E;", 0x1E),
        ("bfe.s32 %r0, 0x80000000, 28, 8;", -8i32 as u32),
        ("bfe.u32 %r0, -1, 4, 0;", 0),
        ("bfi.b32 %r0, 0xABC, -1, 24, 12;", 0xBCFF_FFFF),
        ("bfind.s32 %r0, -5;", 2),
        ("bfind.shiftamt.u32 %r0, 0;", u32::MAX),
        ("bmsk.clamp.b32 %r0, 4, 40;", !15),
        ("prmt.b32 %r0, 0x33221180, 0x77665544, 0x7851;", 0x77FF_5511),
        ("prmt.b32.b4e %r0, 0x33221100, 0x77665544, 1;", 0x6677_0011),
        ("cvt.sat.u8.s32 %r0, 300;", 255),
        ("cvt.s8.s32 %r0, 0x180;", -128i32 as u32),
        (
            "mov.b32 {%h0, _}, 0x12345678; mov.b32 %r0, {1, %h0};",
            0x5678_0001,
        ),
        (
            "setp.lt.and.s32 %p0|%p1, 2, 1, 1; selp.b32 %r0, 5, 6, %p1; @!%p0 add.s32 %r0, %r0, 010;",
            13,
        ),
        (
            "mov.b32 %r0, 1; { .reg .b32 %r0; mov.b32 %r0, 2; bra end; end: } { bra end; end: }",
            1,
        ),
        (
            "list: .branchtargets a, b; mov.b32 %r0, 4; brx.idx 1, list; a: mov.b32 %r0, 5; b:",
            4,
        ),
    ]);
}

#[test]
fn roundings_and_special_floats() {
    check(&[
        ("add.rp.f32 %r0, 1.0, 1e-20;", 0x3F80_0001),
        ("sub.rm.f32 %r0, 1.0, 1.0;", 0x8000_0000),
        ("mul.rz.f32 %r0, 3e38, 2.0;", f32::MAX.to_bits()),
        ("div.rm.f32 %r0, -1.0, 3.0;", 0xBEAA_AAAB),
        ("div.full.f32 %r0, 1.0, 3.0;", 0x3EAA_AAAA),
        ("sqrt.rp.f32 %r0, 2.0;", 0x3FB5_04F4),
        ("sqrt.approx.f32 %r0, 4.0;", 2f32.to_bits()),
        ("fma.rm.f32 %r0, 0f3F800001, 0f3F800001, -1.0;", 0x3480_0000),
        ("add.f32 %r0, 0f00000001, 0f00000001;", 2),
        ("add.ftz.f32 %r0, 0f00000001, 0f00000001;", 0),
        ("mul.sat.f32 %r0, 3.0, 0.5;", 1f32.to_bits()),
        ("mul.f32 %r0, 0f7F800000, 0.0;", 0x7FFF_FFFF),
        ("min.f32 %r0, 0f7FC00000, 2.0;", 2f32.to_bits()),
        ("max.f32 %r0, -0.0, 0.0;", 0),
        ("cvt.rzi.s32.f32 %r0, 1e20;", 0x7FFF_FFFF),
        ("cvt.rni.u32.f32 %r0, -3.0;", 0),
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0),
        ("cvt.rz.f32.u32 %r0, -1;", 0x4F7F_FFFF),
        (
            "cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f3F818000;",
            0x3F80_3F82,
        ),
        ("cvt.rn.relu.f16x2.f32 %r0, -1.0, 1.0;", 0x3C00),
        (
            "fma.rn.bf16x2 %r0, 0x40003F80, 0x40404040, 0x3F803F80;",
            0x40E0_4080,
        ),
        ("set.gtu.f32.f32 %r0, 0f7FC00000, 1.0;", 1f32.to_bits()),
    ]);
}

#[test]
fn atomics_and_address_spaces() {
    let atomic = |operation: &str| {
        format!(
            ".shared .b32 word; st.shared.b32 [word], 5; atom.shared.{operation}; ld.shared.b32 %r0, [word];"
        )
    };
    check(&[
        (&atomic("inc.u32 %r1, [word], 5"), 0),
        (&atomic("dec.u32 %r1, [word], 3"), 3),
        (&atomic("min.s32 %r1, [word], -1"), u32::MAX),
        (&atomic("min.u32 %r1, [word], -1"), 5),
        (&atomic("cas.b32 %r1, [word], 4, 9"), 5),
        (&atomic("cas.b16 %h1, [word+2], 0, 9"), 0x9_0005),
        (
            &atomic("add.noftz.f16x2 %r1, [word], 0x3C000001"),
            0x3C00_0006,
        ),
        (
            ".shared .b32 word; cvta.shared.u64 %d0, word; isspacep.shared %p0, %d0; selp.b32 %r0, 1, 0, %p0;",
            1,
        ),
        (
            ".local .b32 word; st.local.v2.b16 [word], {1, -2}; ld.local.s8 %r0, [word+2];",
            -2i32 as u32,
        ),
        ("mov.u32 %r0, %lanemask_gt;", !1),
    ]);
}

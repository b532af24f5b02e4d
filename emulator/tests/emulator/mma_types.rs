//! Signs, overflow and rounding in integer and TF32 `mma`. The peers confirm their layouts.

use crate::harness::{Gpu, counters, kernel, shape};

/// The `%r0` that `body` leaves in every lane.
fn result(name: &str, body: &str) -> u32 {
    let store = "mad.wide.u32 %d0, %t, 4, %out; st.global.b32 [%d0], %r0;";
    let gpu = Gpu::load(&kernel(name, &format!("{body} {store}")));
    let out = gpu.fresh::<u32>(32);
    gpu.run(name, shape(1, 32), &[out.address]);
    let values = out.read();
    assert_eq!(values, [values[0]; 32]);
    values[0]
}

/// A product in which all registers of an operand hold the same.
fn product(name: &str, form: &str, b_registers: usize, [a, b, c]: [u32; 3]) -> u32 {
    let (shape, types) = form.split_once('.').unwrap();
    let list = |register, count| vec![register; count].join(", ");
    let (left, right) = (list("%r4", 2 * b_registers), list("%r5", b_registers));
    let body = format!(
        "mov.b32 %r4, {a}; mov.b32 %r5, {b}; mov.b32 %r6, {c};
         mma.sync.aligned.{shape}.row.col.{types} {{%r0, %r1, %r2, %r3}},
           {{{left}}}, {{{right}}}, {{%r6, %r6, %r6, %r6}};"
    );
    result(name, &body)
}

#[test]
fn integer_sums_wrap_or_saturate() {
    for (form, b_registers, addend, sum) in [
        ("m16n8k32.s32.s8.s8.s32", 2, 5, 5 + 32 * 2),
        ("m16n8k32.s32.u8.s8.s32", 2, 5, 5 - 32 * 255 * 2),
        ("m16n8k16.s32.u8.u8.s32", 1, 5, 5 + 16 * 255 * 254),
        ("m16n8k16.s32.s8.s8.s32", 1, i32::MAX, i32::MIN + 31),
        ("m16n8k16.satfinite.s32.s8.s8.s32", 1, i32::MAX, i32::MAX),
        (
            "m16n8k32.satfinite.s32.s8.u8.s32",
            2,
            i32::MIN + 9,
            i32::MIN,
        ),
    ] {
        let operands = [0xFFFF_FFFF, 0xFEFE_FEFE, addend as u32];
        assert_eq!(
            product("bytes", form, b_registers, operands) as i32,
            sum,
            "{form}"
        );
    }
    let (counted, flops) = (counters("bytes"), 2 * 16 * 8 * 3 * (32 + 16));
    assert_eq!((counted.flops, counted.mma_flops), (flops, flops));
}

#[test]
fn tf32_has_ten_bits_of_fraction() {
    let operands = [1f32.to_bits() | 0x3FFF, 1024f32.to_bits(), 0.5f32.to_bits()];
    let sum = product("tf32", "m16n8k8.f32.tf32.tf32.f32", 2, operands);
    assert_eq!(f32::from_bits(sum), 8.0 * 1025.0 + 0.5);
    for (rounding, from, to) in [
        ("rna", 0x3F80_0FFF, 0x3F80_0000),
        ("rna", 0xBF80_1000, 0xBF80_2000),
        ("rn", 0x3F80_1000, 0x3F80_0000),
        ("rn", 0x3F80_3000, 0x3F80_4000),
        ("rz", 0x3F80_1FFF, 0x3F80_0000),
        ("rna", 0x7F7F_FFFF, 0x7F80_0000),
        ("rna.satfinite", 0x7F7F_FFFF, 0x7F7F_E000),
        ("rna", 0x7F80_0001u32, 0x7FFF_E000),
    ] {
        let body = format!("cvt.{rounding}.tf32.f32 %r0, 0f{from:08X};");
        assert_eq!(result("to_tf32", &body), to, "{body}");
    }
}

//! `wgmma`, TMA, `stmatrix` and integer and TF32 `mma` from Triton and CuTe, with known results.
//!
//! Like those of `peers.rs`, these run only when asked for.

use crate::harness::{Gpu, Shape, counters, shape};
use crate::matrices::{encode, known_product, transposed};
use crate::peers::{cute, entry, triton};
use crate::tensor_maps::{BFLOAT16, FLOAT16, FLOAT32, Tiling};

/// Enough steps for every stage to be refilled.
const DEPTH: usize = 320;

/// Threads that store the same value race by the emulator's rule, and Triton has two such stores:
/// four warps tell the workers what to do, and both consumers make and store the whole product.
fn without_repeated_stores(ptx: &str) -> String {
    let store = ptx
        .lines()
        .find(|line| line.contains("2d.global.shared::cta"));
    let ptx = ptx.replacen(store.unwrap(), "", 1);
    let guard =
        "{ .reg .pred first; .reg .b32 t; mov.u32 t, %tid.x; setp.lt.u32 first, t, 32; @first";
    let edit = |line: &str| match line.contains("st.shared") && line.contains("[global_smem") {
        true => format!("{guard} {line} }}\n"),
        false => format!("{line}\n"),
    };
    ptx.lines().map(edit).collect()
}

/// `case` is the arguments of `triton_hopper.py`.
fn check_triton(case: &str, instructions: &[&str]) {
    let words = Vec::from_iter(case.split(' '));
    let has = |option| words.contains(&option);
    let (input, [m, n]) = (
        &words[0].replace("fp", "f"),
        [1, 2].map(|at| words[at].parse().unwrap()),
    );
    let name = &format!("triton_{}", words.join("_"));
    let (numbers, ptx) = triton("triton_hopper.py", &words, name);
    for instruction in instructions {
        assert!(ptx.contains(instruction), "{name} has no {instruction}");
    }

    let [mut a, mut b, c, mut expected] = known_product(m, n, DEPTH);
    let (mut a_sizes, mut b_sizes) = ([DEPTH, m], [n, DEPTH]);
    if has("a_transposed") {
        (a, a_sizes) = (transposed(&a, DEPTH), [m, DEPTH]);
    }
    if has("b_transposed") {
        (b, b_sizes) = (transposed(&b, n), [DEPTH, n]);
    }
    if has("negated") {
        a.iter_mut().for_each(|element| *element = -*element);
    }
    if has("descriptors") {
        expected = Vec::from_iter(expected.iter().zip(&c).map(|(sum, c)| sum - c));
    }
    let gpu = Gpu::load(&match has("specialized") {
        true => without_repeated_stores(&ptx),
        false => ptx,
    });
    let sum = if input == "i8" { "i32" } else { "f32" };
    let arrays =
        [(a, &**input), (b, input), (c, sum)].map(|(matrix, ty)| gpu.array(&encode(&matrix, ty)));
    let data_type = if input == "f16" { FLOAT16 } else { BFLOAT16 };
    let tensors = [
        (data_type, a_sizes),
        (data_type, b_sizes),
        (FLOAT32, [n, m]),
    ];
    let mut arguments = Vec::new();
    for (at, (array, (data_type, sizes))) in arrays.iter().zip(tensors).enumerate() {
        if let Some(&[swizzle, columns, rows]) = numbers.get(2 + 3 * at..5 + 3 * at) {
            let tiling = Tiling::matrix(data_type, array.address, sizes, [columns, rows], swizzle);
            arguments.push(tiling.map().0.to_vec());
            arguments.extend([sizes[1], sizes[0], sizes[0], 1].map(|number| vec![number as u64]));
        } else {
            arguments.push(vec![array.address]);
        }
    }
    arguments.push(vec![DEPTH as u64]);
    let shape = Shape {
        dynamic_shared: numbers[0],
        ..shape(1, numbers[1])
    };
    gpu.allow_shared(name, shape.dynamic_shared);
    let arguments = Vec::from_iter(arguments.iter().map(Vec::as_slice));
    gpu.try_run_wide(name, shape, &arguments).unwrap();
    assert!(
        arrays[2].read() == encode(&expected, sum),
        "{name} is wrong"
    );
    let products = if has("specialized") { 2 } else { 1 };
    assert_eq!(
        counters(name).mma_flops as usize,
        products * 2 * m * n * DEPTH
    );
}

#[test]
#[ignore = "needs Triton (1 GB) in POLYACC_PEERS; see docs/internals/emulator.md"]
fn wgmma_from_triton() {
    for (case, operands) in [
        ("fp16 128 64 64", ", 1, 1, 0, 1;"),
        ("bf16 128 256 32 b_transposed", ", 1, 1, 0, 0;"),
        ("fp16 128 16 16", ", 1, 1, 0, 1;"),
        ("bf16 128 32 64 a_transposed", ", 1, 1, 1, 1;"),
        ("fp16 128 128 16 a_transposed b_transposed", ", 1, 1, 1, 0;"),
        ("fp16 128 64 32 negated", "}, {%r"),
    ] {
        check_triton(case, &["wgmma.mma_async", "fence.proxy.async", operands]);
    }
}

#[test]
#[ignore = "needs Triton (1 GB) in POLYACC_PEERS; see docs/internals/emulator.md"]
fn tma_from_triton() {
    let wanted = [
        "wgmma.mma_async",
        "2d.shared::cta.global",
        "2d.global.shared::cta",
        "elect.sync",
    ];
    for case in [
        "fp16 128 64 64 descriptors",
        "bf16 128 128 32 descriptors b_transposed",
        "fp16 128 16 16 descriptors",
        "fp16 128 32 64 descriptors a_transposed",
    ] {
        check_triton(case, &wanted);
    }
    check_triton(
        "fp16 64 128 64 descriptors specialized",
        &["setmaxnreg", "mbarrier.arrive.shared"],
    );
}

#[test]
#[ignore = "needs Triton (1 GB) in POLYACC_PEERS; see docs/internals/emulator.md"]
fn integer_and_tf32_mma_from_triton() {
    check_triton(
        "i8 32 64 64 b_transposed",
        &["m16n8k32.row.col.satfinite.s32.s8.s8.s32"],
    );
    check_triton("fp32 32 64 32", &["m16n8k8.row.col.f32.tf32.tf32.f32"]);
}

#[test]
#[ignore = "needs CUTLASS and CUDA's headers in POLYACC_PEERS; see docs/internals/emulator.md"]
fn layouts_from_cute() {
    let ptx = cute("cute_hopper.cu", "sm_90a");
    let gpu = Gpu::load(&ptx);
    let check = |name: &str, instruction: &str, n, input, sum| {
        assert!(entry(&ptx, name).contains(instruction), "{name}");
        let [mut a, mut b, c, mut expected] = known_product(64, n, 64);
        if input == "u8" {
            [a, b] = [a, b].map(|matrix| matrix.iter().map(|x| x.rem_euclid(256.0)).collect());
            let products = |at: usize| (0..64).map(move |k| (at / n * 64 + k, k * n + at % n));
            let sum = |at| products(at).fold(c[at], |sum, (x, y)| sum + a[x] * b[y]);
            expected = (0..64 * n).map(sum).collect();
        }
        let arrays =
            [(a, input), (b, input), (c, sum)].map(|(matrix, ty)| gpu.array(&encode(&matrix, ty)));
        gpu.run(
            name,
            shape(1, 128),
            &arrays.each_ref().map(|array| array.address),
        );
        assert!(
            arrays[2].read() == encode(&expected, sum),
            "{name} is wrong"
        );
    };
    for swizzle in ["INTER", "SW32", "SW64", "SW128"] {
        for majors in ["k_mn", "mn_k"] {
            check(
                &format!("cute_{majors}_{swizzle}"),
                "m64n128k16",
                128,
                "f16",
                "f32",
            );
        }
    }
    for (ty, input, sum, shapes) in [
        ("s8", "i8", "i32", ["m16n8k16", "m16n8k32"]),
        ("u8", "u8", "i32", ["m16n8k16", "m16n8k32"]),
        ("tf32", "f32", "f32", ["m16n8k4", "m16n8k8"]),
    ] {
        for shape in shapes {
            check(&format!("cute_{ty}_{shape}"), shape, 32, input, sum);
        }
    }
    for (name, instruction) in [
        ("cute_store", "stmatrix.sync.aligned.x4.m8n8"),
        ("cute_transposing_store", "stmatrix.sync.aligned.x4.trans"),
    ] {
        assert!(entry(&ptx, name).contains(instruction), "{name}");
        let values = Vec::from_iter(0..4096u16);
        let (from, to) = (gpu.array(&values), gpu.fresh::<u16>(4096));
        gpu.run(name, shape(1, 128), &[from.address, to.address]);
        assert!(to.read() == values, "{name} is wrong");
    }
}

//! PTX from stock `mlir-opt`, with known results.

use crate::harness::{Gpu, counters, shape};
use crate::matrices::{encode, known_product};
use crate::toolchain::mlir_opt;

fn compile(functions: &str, passes: &[&str]) -> String {
    let text =
        format!("module attributes {{gpu.container_module}} {{ gpu.module @m {{ {functions} }} }}");
    mlir_opt(&text, passes)
}

fn load(functions: &str, passes: &[&str]) -> Gpu {
    Gpu::load(&compile(functions, passes))
}

/// Converts a value of type `f64`, or to that type.
fn cast(result: &str, value: &str, from: &str, to: &str) -> String {
    match (from, to) {
        ("f64", "f64") => format!("{result} = arith.bitcast {value} : f64 to f64\n"),
        ("f64", _) => format!("{result} = arith.truncf {value} : f64 to {to}\n"),
        _ => format!("{result} = arith.extf {value} : {from} to f64\n"),
    }
}

#[test]
fn arithmetic_in_every_float_type() {
    type Reference = fn(f64, f64) -> f64;
    let operations: [(&str, Reference); 16] = [
        ("arith.addf %x, %y", |x, y| x + y),
        ("arith.subf %x, %y", |x, y| x - y),
        ("arith.mulf %x, %y", |x, y| x * y),
        ("arith.divf %x, %y", |x, y| x / y),
        ("math.atan2 %x, %y", f64::atan2),
        ("arith.maximumf %x, %y", f64::max),
        ("arith.minnumf %x, %y", f64::min),
        ("arith.negf %x", |x, _| -x),
        ("math.fma %x, %y, %y", |x, y| x * y + y),
        ("math.floor %x", |x, _| x.floor()),
        ("math.exp %x", |x, _| x.exp()),
        ("math.log %y", |_, y| y.ln()),
        ("math.rsqrt %y", |_, y| y.sqrt().recip()),
        ("math.powf %y, %x", |x, y| y.powf(x)),
        ("math.sin %x", |x, _| x.sin()),
        ("math.tanh %x", |x, _| x.tanh()),
    ];
    let xs = Vec::from_iter((0..32).map(|at| f64::from(at) * 0.25 - 3.875));
    let ys = Vec::from_iter((0..32).map(|at| f64::from(at * 7 % 32) * 0.125 + 0.25));
    for (ty, fraction_bits) in [("f16", 10), ("bf16", 7), ("f32", 22), ("f64", 51)] {
        let mut body = cast("%x", "%wide_x", "f64", ty) + &cast("%y", "%wide_y", "f64", ty);
        for (at, (operation, _)) in operations.iter().enumerate() {
            body += &format!("%r{at} = {operation} : {ty}\n%c{at} = arith.constant {at} : index\n");
            body += &cast(&format!("%w{at}"), &format!("%r{at}"), ty, "f64");
            body += &format!("memref.store %w{at}, %out[%c{at}, %t] : memref<16x32xf64>\n");
        }
        let gpu = load(
            &format!(
                "gpu.func @arithmetic(%xs: memref<32xf64>, %ys: memref<32xf64>, %out: memref<16x32xf64>) kernel {{
                   %t = gpu.thread_id x
                   %wide_x = memref.load %xs[%t] : memref<32xf64>
                   %wide_y = memref.load %ys[%t] : memref<32xf64>
                   {body} gpu.return }}"
            ),
            &[],
        );
        let out = gpu.fresh::<f64>(16 * 32);
        gpu.run(
            "arithmetic",
            shape(1, 32),
            &[gpu.array(&xs).address, gpu.array(&ys).address, out.address],
        );
        for (at, actual) in out.read().into_iter().enumerate() {
            let ((operation, reference), x, y) = (operations[at / 32], xs[at % 32], ys[at % 32]);
            let expected = reference(x, y);
            let is_close = (actual - expected).abs() <= expected.abs() * 0.5f64.powi(fraction_bits);
            assert!(
                is_close,
                "{operation} : {ty} of {x} and {y} is {actual}, not {expected}"
            );
        }
    }
}

#[test]
fn reduction_over_a_block() {
    let gpu = load(
        "gpu.func @reduce(%values: memref<100xi32>, %flags: memref<100xi1>) kernel {
           %t = gpu.thread_id x
           %value = memref.load %values[%t] : memref<100xi32>
           %sum = gpu.all_reduce add %value uniform {} : (i32) -> i32
           memref.store %sum, %values[%t] : memref<100xi32>
           %flag = arith.trunci %value : i32 to i1
           memref.store %flag, %flags[%t] : memref<100xi1>
           gpu.return
         }",
        &[],
    );
    let (values, flags) = (gpu.array(&Vec::from_iter(0..100)), gpu.fresh::<u8>(100));
    gpu.run("reduce", shape(1, 100), &[values.address, flags.address]);
    assert_eq!(values.read(), [4950; 100]);
    assert_eq!(flags.read(), [0, 1].repeat(50));
}

/// The source has no fragments: upstream decides which lane holds what, and uses `ldmatrix`.
#[test]
fn tensor_core_layouts_are_upstreams() {
    for (m, k, ty, sum_ty) in [
        (16, 16, "f16", "f32"),
        (16, 8, "f16", "f16"),
        (8, 4, "f64", "f64"),
    ] {
        let name = format!("contract_{m}_{k}");
        let shared =
            |shape: &str, ty| format!("memref<{shape}x{ty}, #gpu.address_space<workgroup>>");
        let (a, b, c) = (format!("{m}x{k}"), format!("{k}x8"), format!("{m}x8"));
        let (a_tile, b_tile, c_tile) = (shared(&a, ty), shared(&b, ty), shared(&c, sum_ty));
        let copy = |from: &str, to: &str, shape: &str, ty| {
            let (rows, columns) = shape.split_once('x').unwrap();
            let [from_type, to_type] = [from, to].map(|name| match name.ends_with("tile") {
                true => shared(shape, ty),
                false => format!("memref<{shape}x{ty}>"),
            });
            format!(
                "scf.for %i = %t to %n{rows} step %n32 {{
                   scf.for %j = %n0 to %n{columns} step %n1 {{
                     %element = memref.load {from}[%i, %j] : {from_type}
                     memref.store %element, {to}[%i, %j] : {to_type} }} }}
                 gpu.barrier\n"
            )
        };
        let constants = [0, 1, 4, 8, 16, 32]
            .map(|n| format!("%n{n} = arith.constant {n} : index\n"))
            .concat();
        let copy_in = copy("%a", "%a_tile", &a, ty)
            + &copy("%b", "%b_tile", &b, ty)
            + &copy("%c", "%c_tile", &c, sum_ty);
        let copy_out = copy("%c_tile", "%c", &c, sum_ty);
        let function = format!(
            r#"gpu.func @{name}(%a: memref<{a}x{ty}>, %b: memref<{b}x{ty}>, %c: memref<{c}x{sum_ty}>)
                workgroup(%a_tile: {a_tile}, %b_tile: {b_tile}, %c_tile: {c_tile}) kernel {{
              {constants} %t = gpu.thread_id x
              %pad = arith.constant 0.0 : {ty}
              %sum_pad = arith.constant 0.0 : {sum_ty}
              {copy_in}
              %x = vector.transfer_read %a_tile[%n0, %n0], %pad {{in_bounds = [true, true]}} : {a_tile}, vector<{a}x{ty}>
              %y = vector.transfer_read %b_tile[%n0, %n0], %pad
                {{in_bounds = [true, true], permutation_map = affine_map<(k, n) -> (n, k)>}} : {b_tile}, vector<8x{k}x{ty}>
              %z = vector.transfer_read %c_tile[%n0, %n0], %sum_pad {{in_bounds = [true, true]}} : {c_tile}, vector<{c}x{sum_ty}>
              %sum = vector.contract {{iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
                affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]}}
                %x, %y, %z : vector<{a}x{ty}>, vector<8x{k}x{ty}> into vector<{c}x{sum_ty}>
              gpu.barrier
              vector.transfer_write %sum, %c_tile[%n0, %n0] {{in_bounds = [true, true]}} : vector<{c}x{sum_ty}>, {c_tile}
              gpu.barrier
              {copy_out} gpu.return
            }}"#
        );
        let passes = [
            "--convert-vector-to-gpu=use-nvgpu",
            "--convert-nvgpu-to-nvvm",
            "--convert-vector-to-llvm",
        ];
        let ptx = compile(&function, &passes);
        assert!(
            k < 16 || ptx.contains("ldmatrix.sync.aligned.m8n8.x4.shared"),
            "{ptx}"
        );
        let (gpu, [a, b, c, expected]) = (Gpu::load(&ptx), known_product(m, 8, k));
        let arrays =
            [(a, ty), (b, ty), (c, sum_ty)].map(|(matrix, ty)| gpu.array(&encode(&matrix, ty)));
        gpu.run(
            &name,
            shape(1, 32),
            &arrays.each_ref().map(|array| array.address),
        );
        assert_eq!(arrays[2].read(), encode(&expected, sum_ty), "{name}");
        assert_eq!(counters(&name).mma_flops as usize, 2 * m * 8 * k);
    }
}

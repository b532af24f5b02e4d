//! Pipelined tensor-core products whose fragments Triton and CuTe lay out, with known results.
//!
//! These need a large download, so they run only when asked for; `docs/emulator.md` says how.

use crate::cuda::cuFuncSetAttribute;
use crate::harness::{Gpu, Shape, counters, shape};
use crate::matrices::{encode, known_product};
use crate::toolchain::{output, source, toolkit};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const SIDE: usize = 64;
/// Enough steps for every stage to be refilled.
const DEPTH: usize = 224;

const LOAD: &str = "ldmatrix.sync.aligned.x4.shared";
const TRANSPOSING_LOAD: &str = "ldmatrix.sync.aligned.x4.trans.shared";

fn packages() -> PathBuf {
    let folder = env::var_os("POLYACC_PEERS").expect("POLYACC_PEERS names pip's --target folder");
    folder.into()
}

/// One kernel that takes `a`, `b`, `c` and `k`.
struct Product<'a> {
    ptx: &'a str,
    name: &'a str,
    input: &'a str,
    mma_shape: &'a str,
    is_b_transposed: bool,
    dynamic_shared: u32,
}

fn sum_type(input: &str) -> &'static str {
    if input == "f64" { "f64" } else { "f32" }
}

impl Product<'_> {
    /// A right result confirms only the instructions that the other compiler chose to use.
    fn check_instructions(&self) {
        let Self {
            name,
            input,
            mma_shape,
            ..
        } = self;
        let mut entries = self.ptx.split(".entry ");
        let text = entries
            .find(|text| text.starts_with(&format!("{name}(")))
            .unwrap();
        // Compilers put this modifier in different places.
        let text = text.replace(".m8n8.", ".");
        let sum = sum_type(input);
        let mma = format!("mma.sync.aligned.{mma_shape}.row.col.{sum}.{input}.{input}.{sum}");
        let mut wanted = vec![
            &*mma,
            "cp.async.cg",
            "cp.async.commit_group",
            "cp.async.wait_group",
        ];
        if *input != "f64" {
            wanted.push(LOAD);
            wanted.extend((!self.is_b_transposed).then_some(TRANSPOSING_LOAD));
        }
        for instruction in wanted {
            assert!(text.contains(instruction), "{name} has no {instruction}");
        }
    }

    fn check(&self) {
        self.check_instructions();
        let (name, sum) = (self.name, sum_type(self.input));
        let [a, mut b, c, expected] = known_product(SIDE, SIDE, DEPTH);
        if self.is_b_transposed {
            b = Vec::from_iter((0..b.len()).map(|at| b[at % DEPTH * SIDE + at / DEPTH]));
        }
        let gpu = Gpu::load(self.ptx);
        let [a, b, c] = [(a, self.input), (b, self.input), (c, sum)]
            .map(|(matrix, ty)| gpu.array(&encode(&matrix, ty)));
        let dynamic_shared = self.dynamic_shared;
        assert_eq!(
            cuFuncSetAttribute(gpu.function(name), 8, dynamic_shared as i32),
            0
        );
        let shape = Shape {
            dynamic_shared,
            ..shape(1, 128)
        };
        gpu.run(
            name,
            shape,
            &[a.address, b.address, c.address, DEPTH as u64],
        );
        assert!(c.read() == encode(&expected, sum), "{name} is wrong");
        assert_eq!(counters(name).mma_flops as usize, 2 * SIDE * SIDE * DEPTH);
    }
}

#[test]
#[ignore = "needs Triton (1 GB) in POLYACC_PEERS; see docs/emulator.md"]
fn products_from_triton() {
    for (input, mma_shape) in [("f64", "m8n8k4"), ("f16", "m16n8k16"), ("bf16", "m16n8k16")] {
        for (stages, is_b_transposed) in [(3, false), (4, true)] {
            let types = [input, sum_type(input)].map(|ty| match ty.strip_prefix('f') {
                Some(bits) => format!("fp{bits}"),
                None => ty.into(),
            });
            let mut python = Command::new("python3");
            python.arg(source("triton_product.py")).args(types);
            python
                .arg(stages.to_string())
                .args(is_b_transposed.then_some("transposed"));
            let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("triton");
            python
                .env("PYTHONPATH", packages())
                .env("TRITON_CACHE_DIR", cache);
            let text = output(&mut python, "");
            let (comment, ptx) = text.split_once('\n').unwrap();
            let name = &format!("triton_{input}_{stages}");
            Product {
                ptx: &ptx.replace(".entry product(", &format!(".entry {name}(")),
                name,
                input,
                mma_shape,
                is_b_transposed,
                dynamic_shared: comment.trim_start_matches("// ").parse().unwrap(),
            }
            .check();
            // Triton swizzles its tiles to avoid bank conflicts, so its model of banks tests ours.
            let counted = counters(name);
            assert_eq!(counted.shared_wavefronts, counted.shared_requests, "{name}");
        }
    }
}

#[test]
#[ignore = "needs CUTLASS and CUDA's headers in POLYACC_PEERS; see docs/emulator.md"]
fn products_from_cute() {
    let mut nvcc = Command::new(toolkit().join("bin/nvcc"));
    nvcc.args([
        "-ptx",
        "-arch=sm_90",
        "-std=c++17",
        "--expt-relaxed-constexpr",
    ]);
    for headers in [
        "cutlass_library/source/include",
        "nvidia/cu13/include/cccl",
        "nvidia/cu13/include",
    ] {
        nvcc.arg("-I").arg(packages().join(headers));
    }
    let ptx = &output(nvcc.arg(source("cute_products.cu")).args(["-o", "-"]), "");
    for (input, mma_shape) in [
        ("f64", "m8n8k4"),
        ("f64", "m16n8k4"),
        ("f64", "m16n8k8"),
        ("f64", "m16n8k16"),
        ("f16", "m16n8k16"),
        ("bf16", "m16n8k16"),
    ] {
        Product {
            ptx,
            name: &format!("cute_{input}_{mma_shape}"),
            input,
            mma_shape,
            is_b_transposed: false,
            dynamic_shared: 0,
        }
        .check();
    }
}

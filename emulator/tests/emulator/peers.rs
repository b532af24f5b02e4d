//! Pipelined tensor-core products whose fragments Triton and CuTe lay out, with known results.
//!
//! These need a large download, so they run only when asked for; `docs/internals/emulator.md` says how.

use crate::harness::{Gpu, Shape, counters, shape};
use crate::matrices::{encode, known_product, transposed};
use crate::toolchain::{output, source};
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

/// Runs a script of `kernels/`, and gives the numbers in its first line and its kernel as `name`.
pub fn triton(script: &str, arguments: &[&str], name: &str) -> (Vec<u32>, String) {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("triton");
    let mut python = Command::new("python3");
    python.arg(source(script)).args(arguments);
    python
        .env("PYTHONPATH", packages())
        .env("TRITON_CACHE_DIR", cache);
    let text = output(&mut python, "");
    let (comment, ptx) = text.split_once('\n').unwrap();
    let numbers = comment.split(' ').skip(1).map(|word| word.parse().unwrap());
    let (head, rest) = ptx.split_once(".entry ").unwrap();
    let (_, tail) = rest.split_once('(').unwrap();
    (numbers.collect(), format!("{head}.entry {name}({tail}"))
}

/// Compiles a file of `kernels/` with CuTe's headers.
pub fn cute(file: &str, arch: &str) -> String {
    // The headers refuse an nvcc of another release, such as the toolkit's.
    let mut nvcc = Command::new(packages().join("nvidia/cu13/bin/nvcc"));
    nvcc.args([
        "-ptx",
        &format!("-arch={arch}"),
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
    output(nvcc.arg(source(file)).args(["-o", "-"]), "")
}

/// The text of one kernel.
pub fn entry<'p>(ptx: &'p str, name: &str) -> &'p str {
    let mut entries = ptx.split(".entry ");
    entries
        .find(|text| text.starts_with(&format!("{name}(")))
        .unwrap()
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
        let text = entry(self.ptx, name);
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
            b = transposed(&b, SIDE);
        }
        let gpu = Gpu::load(self.ptx);
        let [a, b, c] = [(a, self.input), (b, self.input), (c, sum)]
            .map(|(matrix, ty)| gpu.array(&encode(&matrix, ty)));
        let dynamic_shared = self.dynamic_shared;
        gpu.allow_shared(name, dynamic_shared);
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
#[ignore = "needs Triton (1 GB) in POLYACC_PEERS; see docs/internals/emulator.md"]
fn products_from_triton() {
    for (input, mma_shape) in [("f64", "m8n8k4"), ("f16", "m16n8k16"), ("bf16", "m16n8k16")] {
        for (stages, is_b_transposed) in [(3, false), (4, true)] {
            let types = [input, sum_type(input)].map(|ty| match ty.strip_prefix('f') {
                Some(bits) => format!("fp{bits}"),
                None => ty.into(),
            });
            let name = &format!("triton_{input}_{stages}");
            let stages = stages.to_string();
            let mut arguments = vec![&*types[0], &types[1], &stages];
            arguments.extend(is_b_transposed.then_some("transposed"));
            let (numbers, ptx) = &triton("triton_product.py", &arguments, name);
            Product {
                ptx,
                name,
                input,
                mma_shape,
                is_b_transposed,
                dynamic_shared: numbers[0],
            }
            .check();
            // Triton swizzles its tiles to avoid bank conflicts, so its model of banks tests ours.
            let counted = counters(name);
            assert_eq!(counted.shared_wavefronts, counted.shared_requests, "{name}");
        }
    }
}

#[test]
#[ignore = "needs CUTLASS and CUDA's headers in POLYACC_PEERS; see docs/internals/emulator.md"]
fn products_from_cute() {
    let ptx = &cute("cute_products.cu", "sm_90");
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

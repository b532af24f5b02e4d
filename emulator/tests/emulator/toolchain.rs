//! The other compilers whose output the emulator is tested on.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub fn llvm_tool(name: &str) -> Command {
    let prefix = env::var_os("MLIR_SYS_220_PREFIX").expect("MLIR_SYS_220_PREFIX names LLVM 22");
    Command::new(Path::new(&prefix).join("bin").join(name))
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/emulator/kernels")
        .join(name)
}

/// A CUDA toolkit with libdevice.
pub fn toolkit() -> PathBuf {
    let cache = (env::var_os("XDG_CACHE_HOME").map(PathBuf::from))
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    (["POLYACC_CUDA_HOME", "CUDA_HOME", "CUDA_PATH"].into_iter())
        .filter_map(|name| env::var_os(name).map(PathBuf::from))
        .chain([PathBuf::from("/usr/local/cuda")])
        .chain(cache.map(|cache| cache.join("polyacc/cuda/nvidia/cu13")))
        .find(|root| libdevice(root).exists())
        .expect("libdevice is missing: `cargo xtask test` installs it")
}

fn libdevice(toolkit: &Path) -> PathBuf {
    toolkit.join("nvvm/libdevice/libdevice.10.bc")
}

/// The output of a command that must succeed.
pub fn output(command: &mut Command, input: &str) -> String {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Compiles a file of `kernels/` as CUDA for sm_90, with libdevice.
pub fn clang(file: &str, flags: &[&str]) -> String {
    let mut clang = llvm_tool("clang");
    clang.args([
        "-x",
        "cuda",
        "--cuda-device-only",
        "--cuda-gpu-arch=sm_90",
        "--cuda-feature=+ptx80",
    ]);
    clang.args(["-nocudainc", "-nocudalib", "-O2", "-S", "-o", "-"]);
    clang
        .args(["-Xclang", "-mlink-builtin-bitcode", "-Xclang"])
        .arg(libdevice(&toolkit()));
    output(clang.args(flags).arg(source(file)), "")
}

/// Runs `passes` and then upstream's NVVM lowering on the one `gpu.module` in `text`.
pub fn mlir_opt(text: &str, passes: &[&str]) -> String {
    mlir_opt_for("sm_90", 80, text, passes)
}

pub fn mlir_opt_for(chip: &str, ptx_version: u32, text: &str, passes: &[&str]) -> String {
    let mut lower = llvm_tool("mlir-opt");
    lower.args(passes).env("CUDA_ROOT", toolkit()).arg(format!(
        "--gpu-lower-to-nvvm-pipeline=cubin-format=isa cubin-chip={chip} \
         cubin-features=+ptx{ptx_version} kernel-bare-ptr-calling-convention=1",
    ));
    let lowered = output(&mut lower, text);
    let (_, escaped) = lowered
        .split_once("assembly = \"")
        .expect("mlir-opt made no PTX");
    let escaped = &escaped[..escaped.find('"').unwrap()];
    let mut pieces = escaped.split('\\');
    let mut ptx = pieces.next().unwrap().to_owned();
    for piece in pieces {
        ptx.push(u8::from_str_radix(&piece[..2], 16).unwrap().into());
        ptx.push_str(&piece[2..]);
    }
    ptx.trim_end_matches('\0').into()
}

/// Builds a file of `kernels/` as a program for the host, under a name of the caller's choosing.
pub fn host_program(file: &str, name: &str, flags: &[&str]) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("emulator-{name}"));
    output(
        llvm_tool("clang")
            .args(flags)
            .arg(source(file))
            .args(["-lm", "-o"])
            .arg(&program),
        "",
    );
    program
}

//! Builds a kernel three ways, each into a library with a trampoline.
//!
//! Stock lowering and Polly get the same LLVM IR, and every help that C's arrays would give them: the
//! kernel's pointers are `noalias`, and its strides are products of sizes, which Polly can delinearise.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use polyacc::{Source, Trampolined};
use polyacc_launcher::TRAMPOLINE;
use tempfile::TempDir;

use crate::Result;
use crate::catalogue::{Entry, Parameter};

/// The processor that `--target cpu` compiles for.
const PROCESSOR: &str = if cfg!(target_arch = "x86_64") {
    "-mcpu=x86-64-v3"
} else {
    "-mcpu=generic"
};

/// Polly's default backend, libgomp, schedules dynamically too, but its idle threads would compete
/// with libomp's in one process.
const POLLY: [&str; 4] = [
    "-polly",
    "-polly-parallel",
    "-polly-omp-backend=LLVM",
    "-polly-scheduling=dynamic",
];

const WRAPPER: &str = "with_dense_strides";

pub struct Versions {
    /// Stock lowering's, Polly's and polyacc's.
    pub libraries: [PathBuf; 3],
    /// What Polly did, in a word.
    pub polly: &'static str,
}

pub struct Tools {
    llvm: PathBuf,
    scratch: TempDir,
}

impl Tools {
    /// `llvm` is its prefix. polyacc's programs are beside this one.
    pub fn new(llvm: PathBuf) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        Ok(Self { llvm, scratch })
    }

    pub fn build(&self, entry: &Entry, source: &[u8]) -> Result<Versions> {
        let folder = self.scratch.path().join(entry.name);
        fs::create_dir(&folder)?;
        let run = |program: PathBuf, arguments: &[&str]| -> Result<()> {
            let name = program.display();
            let output = Command::new(&program)
                .args(arguments)
                .current_dir(&folder)
                .output();
            let output = output.map_err(|error| format!("cannot run {name}: {error}"))?;
            if !output.status.success() {
                let said = String::from_utf8_lossy(&output.stderr);
                return Err(format!("{name} failed on {}:\n{said}", entry.name).into());
            }
            Ok(())
        };
        let (program, llvm) = (env::current_exe()?, |name: &str| {
            self.llvm.join("bin").join(name)
        });

        let (kernel, parameters) = (&*entry.function, &entry.calls[0].1.parameters);
        let wrapper = wrapper(kernel, parameters);
        fs::write(
            folder.join("in.mlir"),
            [source, wrapper.as_bytes()].concat(),
        )?;
        fs::write(folder.join("call.o"), trampoline(entry)?)?;
        let compile = [
            "compile",
            "in.mlir",
            "--target=cpu",
            "--only",
            kernel,
            "-o",
            "kernel.so",
        ];
        run(program.with_file_name("polyacc"), &compile)?;
        let compiled = folder.join("kernel.so").display().to_string();
        run(
            "cc".into(),
            &["-shared", "call.o", &compiled, "-o", "polyacc.so"],
        )?;

        // Without a SCoP, this pass is upstream's lowering alone.
        let lower = [
            "in.mlir",
            "--polyacc-to-llvm=c-interface=false",
            "-o",
            "llvm.mlir",
        ];
        run(program.with_file_name("polyacc-opt"), &lower)?;
        run(
            llvm("mlir-translate"),
            &["--mlir-to-llvmir", "llvm.mlir", "-o", "in.ll"],
        )?;
        let text = fs::read_to_string(folder.join("in.ll"))?;
        fs::write(folder.join("in.ll"), without_aliases(&text, kernel))?;

        let triple = format!("-mtriple={}-unknown-linux-gnu", env::consts::ARCH);
        let public = format!("-internalize-public-api-list={WRAPPER}");
        let runtime = self.llvm.join("lib").display().to_string();
        for (name, extra) in [("stock", &[][..]), ("polly", &POLLY[..])] {
            let [optimised, object, library] = ["ll", "o", "so"].map(|end| format!("{name}.{end}"));
            let passes = "-passes=internalize,default<O3>";
            let optimise = [
                passes, &public, &triple, PROCESSOR, "in.ll", "-S", "-o", &optimised,
            ];
            run(llvm("opt"), &[&optimise[..], extra].concat())?;
            let options = [
                "-O3",
                PROCESSOR,
                "-fp-contract=fast",
                "-relocation-model=pic",
                "-filetype=obj",
            ];
            run(
                llvm("llc"),
                &[&options[..], &[&optimised, "-o", &object]].concat(),
            )?;
            let path = format!("-Wl,-rpath={runtime}");
            run(
                "cc".into(),
                &[
                    "-shared", "call.o", &object, "-o", &library, "-L", &runtime, &path, "-lomp",
                    "-lm",
                ],
            )?;
        }
        let text = fs::read_to_string(folder.join("polly.ll"))?;
        let signs = [("__kmpc_fork_call", "parallel"), ("polly.", "sequential")];
        let sign = signs.iter().find(|(sign, _)| text.contains(sign));
        Ok(Versions {
            libraries: ["stock.so", "polly.so", "polyacc.so"].map(|name| folder.join(name)),
            polly: sign.map_or("unchanged", |(_, word)| word),
        })
    }
}

/// An object with the trampoline, which calls whichever [`WRAPPER`] it is linked with.
fn trampoline(entry: &Entry) -> Result<Vec<u8>> {
    let (signature, parameters) = (entry.signature(), &entry.calls[0].1.parameters);
    let (passed, declared): (Vec<_>, Vec<_>) = (parameters.iter().enumerate())
        .map(|(at, it)| (format!("%{at}"), format!("%{at}: {}", it.mlir_type())))
        .unzip();
    let [passed, declared] = [passed, declared].map(|list| list.join(", "));
    let text = format!(
        "func.func private @{WRAPPER}{signature}
func.func @forward({declared}) {{
  func.call @{WRAPPER}({passed}) : {signature}
  return
}}"
    );
    let source = Source::new("call.mlir", text);
    Ok(Trampolined::stock(&source, "forward", TRAMPOLINE)?.object)
}

/// [`WRAPPER`], which calls `kernel` with strides that it computes from the sizes.
fn wrapper(kernel: &str, parameters: &[Parameter]) -> String {
    let (mut declared, mut passed, mut types, mut body) = (vec![], vec![], vec![], String::new());
    for (at, parameter) in parameters.iter().enumerate() {
        let ty = parameter.mlir_type();
        let rank = match parameter {
            Parameter::Scalar(..) => 0,
            Parameter::Array { sizes, .. } => sizes.len(),
        };
        let (mut sizes, mut strides, mut stride) = (vec![], vec![], "%one".to_owned());
        for dim in (0..rank).rev() {
            body += &format!(
                "  %dim{at}_{dim} = arith.constant {dim} : index
  %size{at}_{dim} = memref.dim %given{at}, %dim{at}_{dim} : {ty}
  %span{at}_{dim} = arith.muli {stride}, %size{at}_{dim} overflow<nsw> : index\n"
            );
            sizes.insert(0, format!("%size{at}_{dim}"));
            strides.insert(0, if dim + 1 == rank { "1".into() } else { stride });
            stride = format!("%span{at}_{dim}");
        }
        if rank > 0 {
            let (sizes, strides) = (sizes.join(", "), strides.join(", "));
            body += &format!(
                "  %dense{at} = memref.reinterpret_cast %given{at} to offset: [0], sizes: [{sizes}], strides: [{strides}] : {ty} to {ty}\n"
            );
        }
        declared.push(format!("%given{at}: {ty}"));
        passed.push(format!("%{}{at}", if rank > 0 { "dense" } else { "given" }));
        types.push(ty);
    }
    let [declared, passed, types] = [declared, passed, types].map(|list| list.join(", "));
    format!(
        "\nfunc.func @{WRAPPER}({declared}) {{
  %one = arith.constant 1 : index
{body}  func.call @{kernel}({passed}) : ({types}) -> ()
  return
}}\n"
    )
}

/// LLVM IR in which no two of `kernel`'s pointers overlap.
fn without_aliases(text: &str, kernel: &str) -> String {
    let head = format!("define void @{kernel}(");
    let line = |line: &str| match line.starts_with(&head) {
        true => line.replace("ptr %", "ptr noalias %") + "\n",
        false => format!("{line}\n"),
    };
    text.lines().map(line).collect()
}

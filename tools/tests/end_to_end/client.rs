//! A C program of `devices/`, built against the library of the same name and the emulated driver.

use std::path::PathBuf;

use crate::support::{Folder, Invocation, project};

pub struct Client(pub Folder);

fn source(name: &str, extension: &str) -> PathBuf {
    project(&format!(
        "tools/tests/end_to_end/devices/{name}.{extension}"
    ))
}

impl Client {
    /// `options` are those of `polyacc compile`.
    pub fn new(name: &str, options: &str) -> Self {
        let folder = Folder::with_input(source(name, "mlir"));
        for product in ["kernels.h", "libkernels.so"] {
            folder
                .polyacc(&format!("compile input.mlir {options} -o {product}"))
                .succeeds();
        }
        Self::build(name, folder)
    }

    /// The same for the options of `--polyacc-pipeline`, with no header.
    pub fn of_pipeline(name: &str, options: &str) -> Self {
        let folder = Folder::with_input(source(name, "mlir"));
        let opt = folder.command(
            env!("CARGO_BIN_EXE_polyacc-opt"),
            "input.mlir -o lowered.mlir",
        );
        opt.arg(format!("--polyacc-pipeline={options}")).succeeds();
        let compile = folder.polyacc("compile lowered.mlir -o libkernels.so");
        compile.succeeds();
        Self::build(name, folder)
    }

    fn build(name: &str, folder: Folder) -> Self {
        // A copy of the driver saves starting `polyacc` for each of a thousand runs.
        folder
            .polyacc("emulate -- sh -c")
            .arg("cp \"$POLYACC_DRIVER\" libcuda.so.1")
            .succeeds();
        let cc = folder.command("cc", "-Wall -Werror -O1 -pthread -I. -o client");
        cc.arg(source(name, "c"))
            .arg("libkernels.so")
            .arg("libcuda.so.1")
            .succeeds();
        Self(folder)
    }

    /// A run of one scenario, which leaves the emulator's report in `report.json`.
    pub fn reporting(&self, scenario: &str) -> Invocation {
        self.run(scenario)
            .env("POLYACC_EMULATOR_REPORT", "report.json")
    }

    pub fn run(&self, scenario: &str) -> Invocation {
        let client = self.0.command(self.0.path("client"), scenario);
        client
            .env("LD_LIBRARY_PATH", ".")
            .env("CUDA_VISIBLE_DEVICES", "0,1")
    }
}

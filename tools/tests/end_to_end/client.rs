//! A C program of `devices/`, built against the library of the same name and the emulated driver.

use crate::support::{Folder, Invocation, project};

pub struct Client(pub Folder);

impl Client {
    /// `options` are those of `polyacc compile`.
    pub fn new(name: &str, options: &str) -> Self {
        let source = project("tools/tests/end_to_end/devices").join(name);
        let folder = Folder::with_input(source.with_extension("mlir"));
        for product in ["kernels.h", "libkernels.so"] {
            folder
                .polyacc(&format!("compile input.mlir {options} -o {product}"))
                .succeeds();
        }
        // A copy of the driver saves starting `polyacc` for each of a thousand runs.
        folder
            .polyacc("emulate -- sh -c")
            .arg("cp \"$POLYACC_DRIVER\" libcuda.so.1")
            .succeeds();
        let cc = folder.command("cc", "-Wall -Werror -O1 -pthread -I. -o client");
        cc.arg(source.with_extension("c"))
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

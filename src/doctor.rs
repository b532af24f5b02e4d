//! What the machine has of the things that polyacc uses.

use polyacc_lowering::Toolkit;

use crate::device::Survey;
use crate::{Gpu, Options, host};

/// One thing that polyacc looked for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What was looked for.
    pub name: &'static str,
    /// Whether compiling needs it. Without a GPU, code runs on the emulator or the host.
    pub required: bool,
    /// What was found, or else what is wrong and how to mend it.
    pub found: Result<String, String>,
}

/// Looks for ptxas and its version, libdevice, libomp, MLIR's runner utilities, the CUDA driver and a card.
pub fn doctor(options: &Options) -> Vec<Finding> {
    let toolkit = Toolkit::find(options.toolkit.as_deref()).map_err(|missing| missing.to_string());
    let version = match &toolkit {
        Ok(found) => found.ptxas_version().map_err(|error| error.to_string()),
        Err(_) => Err("there is no toolkit".into()),
    };
    let Survey { cuda_version, gpu } = Survey::take().unwrap_or_else(|error| Survey {
        cuda_version: Err(error.to_string()),
        gpu: Err(error.to_string()),
    });
    let card = match (gpu, &cuda_version) {
        (Ok(Gpu { name, arch }), _) => Ok(format!("{name} ({arch})")),
        (Err(reason), Ok(_)) => Err(format!("{reason}; `run` and `verify` use the emulator")),
        (Err(_), Err(_)) => Err("there is no driver; `run` and `verify` use the emulator".into()),
    };
    let driver = cuda_version
        .map(|version| format!("CUDA {version}"))
        .map_err(|reason| {
            format!("{reason}; it comes with NVIDIA's GPU driver (Debian: nvidia-driver)")
        });
    let openmp = host::openmp().map(|folder| folder.display().to_string());
    let utilities = host::runner_utilities().map(|folder| folder.display().to_string());

    let finding = |name, required, found| Finding {
        name,
        required,
        found,
    };
    vec![
        finding(
            "ptxas",
            true,
            toolkit
                .clone()
                .map(|found| found.ptxas.display().to_string()),
        ),
        finding("ptxas version", false, version),
        finding(
            "libdevice",
            true,
            toolkit.map(|found| found.libdevice.display().to_string()),
        ),
        finding("libomp", false, openmp.map_err(|error| error.to_string())),
        finding(
            "runner utilities",
            false,
            utilities.map_err(|error| error.to_string()),
        ),
        finding("driver", false, driver),
        finding("card", false, card),
    ]
}

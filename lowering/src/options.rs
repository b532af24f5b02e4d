//! The table of options. An entry gives a field of [`Options`] with its default and its builder method,
//! an option of the passes and of the command line, and a row of the table in `docs/reference/options.md`.

mod key;
mod text;
mod values;

pub use key::{Key, Numbers};
pub use text::Form;
pub use values::{Arch, Fallback, FloatMode, Memory, OptionError, Processor, Target, TileSize};

use polyacc_polyhedral::cpu;
use polyacc_polyhedral::gpu::{Config, Strategy};
use std::path::PathBuf;

// The comment is also the help, of which `-h` shows the first line. The braces hold fields of `Key`.
key::options! {
    /// What runs the loop nests: an NVIDIA GPU, or the host's threads and vector units.
    target: Target = Target::Cuda => {
        name: "target", value: "TARGET", page: "cpu.md",
    }

    /// What the host runs of a loop nest that the GPU does not: the source's loops, or the CPU target's code.
    ///
    /// The time model weighs the device against that.
    fallback: Fallback = Fallback::Original => {
        name: "fallback", value: "CODE", passes: &["to-gpu"], page: "cpu.md",
    }

    /// What the CPU target's loops may use: AVX2, or AVX-512 too. On a lesser processor the source's loops run.
    ///
    /// It means nothing on other architectures.
    processor: Processor = Processor::V3 => {
        name: "processor", value: "LEVEL", passes: &["to-gpu", "to-cpu"], page: "cpu.md",
    }

    /// The architectures to make kernels for, from sm_75 up.
    ///
    /// The commands `run` and `verify` default to the device's.
    archs: Vec<Arch> = vec![Arch(80), Arch(90)] => {
        name: "arch", value: "sm_NN", passes: &["to-gpu"],
    }

    /// Kernels that need more shared memory than newer cards have get an sm_80 image beside them.
    ///
    /// It is off where only one image is of use: for `.ptx` and `.cubin`, and for the device's own architecture.
    portable: bool = true => {
        name: "portable", passes: &["to-gpu"], command_line: false, page: "strategies.md#cards",
    }

    /// Whether sums and products may be reassociated, and multiply-adds fused.
    ///
    /// `strict` keeps the sequential bits of `+ - * /` and `sqrt`, if every pass that reads it is told so.
    /// `fast` also allows TF32 in f32 matrix products, the online softmax in attention, and CUDA's `__expf` for `exp`.
    fp: FloatMode = FloatMode::Reorder => {
        name: "fp", value: "MODE", passes: &["import", "schedule", "to-gpu", "to-cpu"],
    }

    /// Offload each call of at least this many operations, whatever the time model says; 0 always offloads.
    ///
    /// `verify` always uses 0. Under `--target cpu` the default is 2000.
    min_compute: u64 = Options::NO_THRESHOLD => {
        name: "min-compute", value: "N", unset: "the model decides", passes: &["to-gpu", "to-cpu"], page: "time.md#the-decision",
    }

    /// A file that `polyacc tune` has written, whose choices replace the model's.
    tuning: Option<PathBuf> = None => {
        name: "tuning", value: "FILE", unset: "none", passes: &["to-gpu"], page: "time.md#tuning",
    }

    /// A contraction's block tile, each side 16, 32, 64 or 128.
    ///
    /// 8-byte elements without tensor cores get at most 64 columns.
    tile: Option<TileSize> = None => {
        name: "tile", value: "ROWSxCOLUMNS", unset: "chosen", passes: &["to-gpu"],
    }

    /// The threads of a block whose strategy does not fix them.
    ///
    /// That is so for plain kernels, single sweeps, row pipelines, wavefronts, batches and single blocks.
    block_size: Option<u32> = None => {
        name: "block-size", value: "N", unset: "chosen", passes: &["to-gpu"],
        numbers: Some(Numbers::PowersOfTwo(32, 1024)),
    }

    /// The side of a solver's or a recurrence's tiles.
    wavefront_tile: Option<u32> = None => {
        name: "wavefront-tile", value: "N", unset: "32", passes: &["to-gpu"],
        numbers: Some(Numbers::PowersOfTwo(4, 128)),
    }

    /// The most steps of a stencil in one launch, however much they recompute.
    time_tile: Option<u32> = None => {
        name: "time-tile", value: "N", unset: "chosen", passes: &["to-gpu"],
        numbers: Some(Numbers::All(2, 64)),
    }

    /// The most shared memory for a block's tiles.
    ///
    /// A reduction takes a word for each warp besides.
    shared_bytes: Option<u32> = None => {
        name: "shared-bytes", value: "BYTES", unset: "what the card has", passes: &["to-gpu"],
    }

    /// The strategies that the mapper does not try.
    disabled: Vec<Strategy> = Vec::new() => {
        name: "disable", value: "STRATEGY", unset: "none", passes: &["to-gpu"], page: "strategies.md",
    }

    /// A file of schedule trees, as `polyacc explain --format schedule` prints them.
    schedule: Option<PathBuf> = None => {
        name: "schedule", value: "FILE", unset: "the scheduler's", passes: &["prepare", "import", "schedule"], page: "schedules.md",
    }

    /// Whether arrays are copied to the device, or allocated in managed memory and used in place.
    memory: Memory = Memory::Copy => {
        name: "memory", value: "KIND", passes: &["to-gpu"], page: "device-memory.md",
    }

    /// Kernels do without wide loads, and so take a dense device buffer that starts anywhere.
    unaligned: bool = false => {
        name: "unaligned", passes: &["to-gpu"], page: "device-memory.md",
    }

    /// The one function to offload.
    ///
    /// It is an error if there is none of that name.
    only: Option<String> = None => {
        name: "only", value: "FUNCTION", unset: "all functions",
        passes: &["prepare", "raise", "import", "schedule", "to-llvm"],
    }

    /// Remarks tell what was done with each SCoP, and why each loop is sequential.
    explain: bool = false => {
        name: "explain", passes: &["to-gpu", "to-cpu"], command_line: false, page: "explain.md",
    }

    /// The module keeps each SCoP's formulas for its time, as JSON.
    formulas: bool = false => {
        name: "formulas", passes: &["to-gpu"], command_line: false,
    }

    /// A seed from which candidates are chosen at random, to test them.
    scramble: Option<u64> = None => {
        name: "scramble", value: "SEED", unset: "the cheapest", passes: &["to-gpu"], command_line: false,
    }

    /// The CUDA toolkit with ptxas and libdevice.
    toolkit: Option<PathBuf> = None => {
        name: "toolkit", value: "FOLDER", unset: "searched for", passes: &["to-cubin"], command_line: false,
    }

    /// The operations that isl may spend on each phase.
    isl_budget: u64 = 3_000_000 => {
        name: "isl-budget", value: "N", passes: &["schedule", "to-gpu", "to-cpu"], command_line: false,
    }

    /// A failed assertion is an error for a caller that catches those, and the call returns zeros at once.
    ///
    /// Otherwise it aborts the process. It is on for calls from Rust and Python.
    unwind: bool = false => {
        name: "unwind", passes: &["to-gpu", "to-cpu", "to-llvm"], command_line: false,
    }

    /// Each public function also gets an `_mlir_ciface_NAME`.
    c_interface: bool = true => {
        name: "c-interface", passes: &["to-llvm"], command_line: false,
    }
}

impl Options {
    /// The [`min_compute`](Self::min_compute) that leaves each call to the time model.
    pub const NO_THRESHOLD: u64 = u64::MAX - 1;

    pub(crate) const CPU_THRESHOLD: u64 = 2000;

    pub(crate) fn threshold(&self) -> Option<u64> {
        Some(self.min_compute).filter(|&least| least != Self::NO_THRESHOLD)
    }

    /// The same for a CPU, which has no time model. Below it, the run condition costs about what vectors save.
    pub(crate) fn cpu_threshold(&self) -> u64 {
        self.threshold().unwrap_or(Self::CPU_THRESHOLD)
    }

    pub(crate) fn has_avx512(&self) -> bool {
        cfg!(target_arch = "x86_64") && self.processor == Processor::V4
    }

    pub(crate) fn cpu_config(&self) -> cpu::Config {
        let (vector_bytes, vector_registers) = if self.has_avx512() {
            (64, 32)
        } else {
            (32, 16)
        };
        let on_failure = match self.unwind {
            true => cpu::OnFailure::Flag,
            false => cpu::OnFailure::Abort,
        };
        cpu::Config {
            on_failure,
            vector_bytes,
            vector_registers,
        }
    }

    pub(crate) fn config(&self) -> Config {
        Config {
            tile: self
                .tile
                .map(|tile| (tile.rows().into(), tile.columns().into())),
            block_size: self.block_size.map(i64::from),
            wavefront_tile: self.wavefront_tile.map(i64::from),
            time_tile: self.time_tile.map(i64::from),
            shared_bytes: self.shared_bytes.map(i64::from),
            disabled: self.disabled.iter().map(|each| each.name()).collect(),
            unaligned: self.unaligned,
            host_vector_bytes: (self.fallback == Fallback::Cpu)
                .then(|| self.cpu_config().vector_bytes),
            scramble: self.scramble,
            ..Config::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;

    #[test]
    fn options_survive_their_text_form() {
        let options = Options::default()
            .target(Target::Cpu)
            .archs([Arch(120), Arch(75)])
            .min_compute(0)
            .tile(TileSize::new(128, 16).unwrap())
            .block_size(64)
            .shared_bytes(0)
            .disabled([Strategy::SplitK, Strategy::Stencil])
            .only("a b},cse{\"é%41")
            .toolkit(OsString::from_vec(b"/opt/my cuda/\xff".into()))
            .c_interface(false);
        let mut settings = Vec::from_iter(KEYS.iter().map(|key| (key.name, key.text(&options))));
        settings.retain(|(_, text)| !text.is_empty());
        for (_, text) in &settings {
            assert!(!text.contains([' ', '{', '}', '"']), "{text}");
        }
        assert_eq!(Options::from_settings(&settings), Ok(options));
    }

    #[test]
    fn a_refused_value_changes_nothing() {
        let mut options = Options::default();
        for (name, text, message) in [
            ("arch", "sm_75,", "not a supported architecture"),
            ("fp", "loose", "expected `reorder` or `strict` or `fast`"),
            ("block-size", "100", "not a power of two from 32 to 1024"),
            ("time-tile", "65", "not a number from 2 to 64"),
            ("shared-bytes", "4294967296", "from 0 to 4294967295"),
            ("disable", "speed", "tensor-cores"),
            ("only", "%FF", "not UTF-8"),
            ("schedule", "", "not a path"),
            ("speed", "1", "not an option"),
        ] {
            let error = options.set(name, text).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
        assert_eq!(options, Options::default());
    }
}

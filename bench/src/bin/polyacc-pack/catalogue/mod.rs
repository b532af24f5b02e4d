//! The nests whose sizes, inputs, floors and targets are known.

mod call;
mod own;
mod polybench;

use polyacc::FloatMode;
use polyacc_bench::Size;

pub use self::call::{Call, Parameter};
pub use self::own::entries as own;
pub use self::polybench::entries as polybench;

pub struct Entry {
    pub name: &'static str,
    pub function: String,
    /// Whether `--tile` bears on it.
    pub is_contraction: bool,
    /// The `--fp` that it is compiled with.
    pub fp: FloatMode,
    pub calls: Vec<(Size, Call)>,
}

impl Entry {
    /// `sizes` are what `call` takes, for each [`Size`] from the small one up.
    fn new<const N: usize>(
        name: &'static str,
        sizes: &[[i64; N]],
        call: impl Fn([i64; N]) -> Call,
    ) -> Self {
        let calls = sizes.iter().map(|&sizes| call(sizes));
        Self {
            name,
            function: name.replace('-', "_"),
            is_contraction: false,
            fp: FloatMode::default(),
            calls: Size::ALL.into_iter().zip(calls).collect(),
        }
    }

    fn contraction(mut self) -> Self {
        self.is_contraction = true;
        self
    }

    fn with_fp(mut self, fp: FloatMode) -> Self {
        self.fp = fp;
        self
    }

    /// The function's type, as MLIR spells it.
    pub fn signature(&self) -> String {
        let types = self.calls[0].1.parameters.iter().map(Parameter::mlir_type);
        format!("({}) -> ()", Vec::from_iter(types).join(", "))
    }

    /// Whether `source` has a function of this entry's name.
    pub fn is_in(&self, source: &[u8]) -> bool {
        String::from_utf8_lossy(source).contains(&format!("@{}(", self.function))
    }
}

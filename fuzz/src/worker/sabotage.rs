//! Faults that are put into the output of `polyacc-to-gpu`, to show that the fuzzer would see them.

use polyacc_dialects::prelude::*;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Sabotage {
    /// Drops the last barrier
    Barrier,
    /// Swaps the first two launches in a block, as if the second did not depend on the first
    Dependence,
    /// Skips the last copy to the device
    CopyIn,
    /// Lets host code read without announcing it
    Access,
}

impl Sabotage {
    pub fn commit(self, module: Op) {
        let erase_last = |name| module.find_all(name).pop().into_iter().for_each(Op::erase);
        match self {
            Self::Barrier => erase_last("gpu.barrier"),
            Self::CopyIn => erase_last("polyacc.copy_in"),
            Self::Access => {
                let reads = module.find_all("polyacc.access").into_iter();
                reads
                    .filter(|op| !op.has_attr("written"))
                    .for_each(Op::erase);
            }
            Self::Dependence => {
                let launches = module.find_all("polyacc.launch");
                if let Some(pair) = launches
                    .windows(2)
                    .find(|pair| pair[0].block() == pair[1].block())
                {
                    pair[0].move_after(pair[1]);
                }
            }
        }
    }
}

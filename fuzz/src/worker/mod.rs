//! The process that compiles and runs cases, one after another, until it crashes or is dropped.
//!
//! It holds the compiler, the runtime and the emulator, and runs host code by LLVM's JIT, so a case
//! starts no linker and no launcher. It reads the path of a case on each line of its input, and
//! answers with [`Message`]s.

mod buffers;
mod compile;
mod jit;
mod sabotage;
mod timer;

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs, io};

use crate::Result;
use crate::case::Case;
use crate::message::{Kind, Message, Phase};
use buffers::Buffers;
use compile::Compiler;
use jit::Kernel;
pub use sabotage::Sabotage;

// Compiled code finds the runtime's functions among this program's symbols.
use polyacc_runtime as _;

const WARP_ORDER: &str = "POLYACC_EMULATOR_WARP_ORDER";

/// Each phase gets `seconds` of CPU time. `folder` is the worker's own.
pub fn serve(folder: &Path, seconds: u32, sabotage: Option<Sabotage>) -> Result {
    let compiler = Compiler::new(folder, sabotage)?;
    let clock = timer::Clock { seconds };
    for path in io::stdin().lines() {
        let case = fs::read_to_string(path?)?.parse()?;
        if let Err((kind, text)) = judge(&compiler, &clock, &case) {
            Message::Found(kind, text).send();
        }
        Message::Done.send();
    }
    Ok(())
}

type Verdict<T = ()> = std::result::Result<T, (Kind, String)>;

fn judge(compiler: &Compiler, clock: &timer::Clock, case: &Case) -> Verdict {
    let reference = clock.time(Phase::Reference, || Kernel::new(&compiler.stock(case)?))?;
    let compiled = compiler.offload(case, clock)?;
    for remark in &compiled.remarks {
        Message::Remark(remark.clone()).send();
    }
    let jit = if case.settings.has_cpu_code() {
        Kernel::for_cpu
    } else {
        Kernel::new
    };
    let kernel = clock.time(Phase::Host, || jit(&compiled.module))?;
    let order = case.settings.warps.map(|seed| seed.to_string());
    // SAFETY: no other thread runs between launches.
    unsafe { env::set_var(WARP_ORDER, order.unwrap_or_default()) };

    let before = launches();
    let outcome = (1..).zip(&case.calls).try_for_each(|(number, arguments)| {
        let mut expected = Buffers::new(&case.buffers, number);
        let mut actual = expected.clone();
        clock.time(Phase::Reference, || {
            reference.call(arguments, &mut expected)
        });
        clock.time(Phase::Emulator, || kernel.call(arguments, &mut actual));
        match actual.difference(&expected, case) {
            Some(difference) => Err((Kind::Mismatch, format!("call {number}: {difference}"))),
            None => Ok(()),
        }
    });
    let after = launches();
    for (name, strategy) in compiled.strategies {
        if after.get(&name) > before.get(&name) {
            Message::Launched(strategy).send();
        }
    }
    outcome?;
    let mut remarks = compiled.remarks.into_iter();
    let rejection = remarks.find(|remark| remark.contains("the checker rejects"));
    rejection.map_or(Ok(()), |remark| Err((Kind::Rejected, remark)))
}

fn launches() -> BTreeMap<String, u64> {
    let kernels = polyacc_emulator::report().kernels.into_iter();
    kernels
        .map(|kernel| (kernel.name, kernel.launches))
        .collect()
}

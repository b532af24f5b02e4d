//! Under `--fallback cpu`, each SCoP stands in for its original code until the host code around it is
//! finished, and then goes to `polyacc-to-cpu` with the schedule that it has.

use crate::device_entry::{self, is_host_version};
use crate::options::Options;
use crate::to_cpu;
use polyacc_dialects::prelude::*;

/// The attribute of such a SCoP, and then of a host version that has sessions for the CPU.
const MARK: &str = "polyacc.on_host";

/// Whether `op` is a SCoP that the host is to run, or holds what has become of one.
pub(crate) fn is_marked(op: Op) -> bool {
    op.has_attr(MARK)
}

/// Moves `scop` to where the host runs it.
pub(super) fn keep<'c>(builder: Builder<'c>, scop: Op<'c>) {
    scop.set_attr(MARK, builder.unit_attr());
    builder.insert(scop);
}

pub(super) fn optimise<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let mut scops = module.find_all("polyacc.scop");
    scops.retain(|&scop| {
        if let Some(version) = scop.parent().filter(|&op| is_host_version(op)) {
            version.set_attr(MARK, Attribute::unit(context));
            return true;
        }
        // A `NAME_device` runs this too, and its arguments are out of the CPU's reach.
        let is_shared = scop.ancestors().any(|op| op.has_attr(device_entry::MARK));
        if is_shared {
            (super::original(scop).into_iter()).for_each(|op| op.move_before(scop));
            scop.erase();
        }
        !is_shared
    });
    // A SCoP has one explanation, and a high `--min-compute` is meant for the device.
    let mut options = options.clone().explain(false);
    if options.min_compute > Options::CPU_THRESHOLD {
        options.min_compute = Options::NO_THRESHOLD;
    }
    to_cpu::replace_all(
        context,
        module,
        scops.into_iter().map(|op| (op, None)),
        &options,
    )
}

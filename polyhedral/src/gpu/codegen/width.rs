//! The width of the kernels' integers.

use super::{IndexWidth, Kernel, Program};
use crate::code::{Address, Var};
use crate::gpu::config::Config;
use crate::offload::DeviceArray;
use crate::offload::range::{Bound, MAX_PARAMETER, Ranges, around_code};

/// The narrowest width that leaves the parameters a useful range, and that range.
pub fn choose_width(program: &Program, config: &Config) -> Option<(IndexWidth, i64)> {
    let mut host = around_code(&program.arrays, &program.requirements, &program.work);
    let mut checks = Ranges::default();
    checks.widest(program.bounds.operands(|_| true));
    let mut device = checks.peak;
    host.code(&program.host, &mut |host, &kernel| {
        device = device.or(launch(host, &program.kernels[kernel]));
    });

    let wide = host
        .peak
        .or(device)
        .parameter_limit((1u64 << 62) as f64)?
        .min(MAX_PARAMETER);
    // Where all arrays are flat, one subscript may have to reach all of the card's memory.
    let is_open = |array: &DeviceArray| {
        array
            .extents
            .iter()
            .any(|extent| extent.as_constant().is_none())
    };
    let is_flat = program.arrays.iter().all(|array| array.extents.len() < 2)
        && program.arrays.iter().any(is_open);
    Some(match device.parameter_limit(i32::MAX.into()) {
        Some(narrow) if narrow >= config.narrow_parameter_limit && !is_flat => {
            (IndexWidth::Narrow, narrow.min(wide))
        }
        _ => (IndexWidth::Wide, wide),
    })
}

/// The peak of one launch of `kernel`.
fn launch(host: &Ranges, kernel: &Kernel) -> Bound {
    let mut device = Ranges {
        variables: host.variables.clone(),
        peak: Bound::default(),
    };
    for &argument in &kernel.arguments {
        device.expr(&argument.into());
    }
    device
        .variables
        .insert(Var::Thread, Bound::constant(kernel.threads.into()));
    for axis in &kernel.grid {
        device.expr(&(&axis.last - &axis.first + 1));
        device.counter(axis.var, &axis.first, &axis.last, 0);
    }
    device.code(&kernel.body, &mut |ranges, operation| {
        for address in operation.addresses() {
            match address {
                Address::Global(_, subscripts) => drop(ranges.widest(subscripts)),
                // An offset is small, so its sum may wrap on the way.
                Address::Shared(_, offset) | Address::Local(_, offset) => {
                    for (atom, _) in offset.terms() {
                        ranges.atom(atom);
                    }
                }
            }
        }
        ranges.widest(operation.integers());
    });
    device.peak
}

//! One call on the device, beside the same call on the host.

use maud::{Markup, html};
use polyacc_lowering::explain::{duration, quantity};

use super::colour;
use crate::explain::{Estimate, ScopExplanation};

struct Bar {
    name: String,
    class: String,
    start: f64,
    ms: f64,
    note: String,
}

/// A row for each copy and kernel. All launches of a kernel are one bar.
pub fn draw(scop: &ScopExplanation, estimate: &Estimate) -> Markup {
    let (mut bars, mut start) = (Vec::new(), 0.0);
    let mut add = |name: &str, class, ms, note| {
        let name = name.to_owned();
        bars.push(Bar {
            name,
            class,
            start,
            ms,
            note,
        });
        start += ms;
    };
    let bytes = |count: u64| quantity(count as f64, "B");
    add(
        "copy in",
        "copy".into(),
        estimate.to_device_ms,
        bytes(estimate.bytes_to_device),
    );
    for (number, kernel) in scop.kernels.iter().enumerate() {
        if let Some(own) = &kernel.estimate {
            let note = format!("launches: {}, bound: {}", own.launches, own.bound);
            add(&kernel.name, colour(number), own.ms, note);
        }
    }
    let back = estimate.transfer_ms - estimate.to_device_ms;
    add(
        "copy out",
        "copy".into(),
        back,
        bytes(estimate.bytes_to_host),
    );
    bars.retain(|bar| bar.ms > 0.0);
    bars.push(Bar {
        name: "on the host instead".into(),
        class: "host".into(),
        start: 0.0,
        ms: estimate.host_ms,
        note: String::new(),
    });
    // A host that is far slower would leave nothing to see of the rest, so its bar runs off the end.
    let length = (estimate.host_ms).clamp(estimate.device_ms, 2.0 * estimate.device_ms);
    let percent = |ms: f64| (100.0 * ms / length.max(f64::MIN_POSITIVE)).min(100.0);
    html! {
        table .timeline {
            @for bar in bars {
                tr {
                    th { (bar.name) }
                    td .lane {
                        div .(bar.class) .cut[bar.ms > length]
                            style=(format!("margin-left: {:.2}%; width: {:.2}%", percent(bar.start), percent(bar.ms))) {}
                    }
                    td { (duration(bar.ms)) }
                    td { (bar.note) }
                }
            }
        }
    }
}

//! What the `polyacc` and `polyacc-opt` commands share.

// It replaces `malloc`, in which isl and LLVM would spend a tenth of their time.
use mimalloc as _;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

/// Logs to stderr as `POLYACC_LOG` asks, such as `info` or `polyacc_lowering=debug`.
/// Each pass and SCoP is a span, whose time is logged when it ends.
pub fn start_log() {
    let Ok(filter) = std::env::var("POLYACC_LOG") else {
        return;
    };
    match filter.parse::<Targets>() {
        _ if filter.is_empty() => {}
        Ok(targets) => {
            let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
            let layer = layer.with_span_events(FmtSpan::CLOSE);
            tracing_subscriber::registry()
                .with(layer)
                .with(targets)
                .init();
        }
        Err(error) => eprintln!("polyacc: warning: POLYACC_LOG is ignored: {error}"),
    }
}

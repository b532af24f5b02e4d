//! Prints the runtime's `tracing` events on stderr.
//!
//! The runtime is linked into every compiled library, so it does without `tracing-subscriber`.

use std::fmt::{self, Write};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::problem;

const TARGET: &str = env!("CARGO_CRATE_NAME");

/// Starts logging, unless a Rust program that links the runtime has a subscriber of its own.
pub(crate) fn install(filter: &str) {
    let _ = tracing::subscriber::set_global_default(Stderr(level(filter)));
}

/// Reads a list like `info,polyacc_runtime=trace`. The longest target that matches wins.
fn level(filter: &str) -> LevelFilter {
    filter
        .split(',')
        .map(|directive| match directive.split_once('=') {
            Some(pair) => pair,
            None if directive.parse::<LevelFilter>().is_ok() => ("", directive),
            None => (directive, "trace"),
        })
        .filter(|(target, _)| TARGET.starts_with(target))
        .max_by_key(|(target, _)| target.len())
        .and_then(|(_, level)| level.parse().ok())
        .unwrap_or(LevelFilter::OFF)
}

struct Stderr(LevelFilter);

impl Subscriber for Stderr {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        !metadata.is_span() && metadata.target().starts_with(TARGET) && *metadata.level() <= self.0
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.0)
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        problem::print(format_args!(
            "{:>5} {TARGET}:{line}",
            event.metadata().level()
        ));
    }

    // Spans are never enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_directive_wins() {
        assert_eq!(level("debug"), LevelFilter::DEBUG);
        assert_eq!(level("polyacc_runtime=trace,info"), LevelFilter::TRACE);
        assert_eq!(
            level("polyacc=info,polyacc_lowering=trace"),
            LevelFilter::INFO
        );
        assert_eq!(level("polyacc_lowering"), LevelFilter::OFF);
    }
}

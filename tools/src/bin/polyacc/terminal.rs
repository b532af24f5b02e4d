//! Standard error: messages, their colours, and a line of progress. Only a terminal gets the last two.

use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use polyacc::Step;

/// Work that ends sooner shows no progress.
const PATIENCE: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

/// Each label of a message, and the ANSI code of its colour.
const LABELS: [(&str, u8); 4] = [
    ("error:", 31),
    ("warning:", 35),
    ("remark:", 34),
    ("note:", 36),
];

static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| {
    io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
});

struct Progress {
    step: Option<Step>,
    is_shown: bool,
}

impl Progress {
    /// Whoever writes to stderr holds this.
    fn lock() -> MutexGuard<'static, Self> {
        static PROGRESS: Mutex<Progress> = Mutex::new(Progress {
            step: None,
            is_shown: false,
        });
        PROGRESS.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            write(ERASE_LINE);
        }
    }
}

/// Writes a message of one line or more.
pub fn tell(message: impl Display) {
    let has_colour = *IS_TERMINAL && !is_set("NO_COLOR");
    let mut progress = Progress::lock();
    progress.erase();
    for line in message.to_string().lines() {
        write(
            &(if has_colour {
                paint(line)
            } else {
                line.to_owned()
            } + "\n"),
        );
    }
}

/// Shows that `step` has begun.
pub fn begin(step: Step) {
    // A program that runs has the terminal to itself, and so has the log.
    if step == Step::Running || !*IS_TERMINAL || is_set("POLYACC_LOG") {
        return finish();
    }
    static DRAWING: Once = Once::new();
    // Without the thread there is merely no progress to see.
    DRAWING.call_once(|| drop(thread::Builder::new().spawn(draw)));
    Progress::lock().step = Some(step);
}

/// Takes the line of progress away.
pub fn finish() {
    let mut progress = Progress::lock();
    progress.step = None;
    progress.erase();
}

fn draw() {
    let start = Instant::now();
    thread::sleep(PATIENCE);
    loop {
        let mut progress = Progress::lock();
        if let Some(step) = progress.step {
            write(&format!(
                "{ERASE_LINE}polyacc: {step} ({} s)",
                start.elapsed().as_secs()
            ));
            progress.is_shown = true;
        }
        drop(progress);
        thread::sleep(REDRAW);
    }
}

fn paint(line: &str) -> String {
    let found = LABELS
        .iter()
        .filter_map(|&(label, colour)| Some((line.find(&format!(": {label} "))?, label, colour)));
    match found.min() {
        Some((end, label, colour)) => {
            let (place, message) = (&line[..end], &line[end + 2 + label.len()..]);
            format!("\x1b[1m{place}: \x1b[{colour}m{label}\x1b[0m{message}")
        }
        None => line.to_owned(),
    }
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// Unlike `eprint!`, this does not panic when the reader has gone.
fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

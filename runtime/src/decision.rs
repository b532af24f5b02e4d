//! Whether a call is worth offloading, by the time model. It reads no clock.
//!
//! Starting the driver takes as long as many calls. So each thread adds up what the device would have
//! saved it, and starts the driver once that pays for it. Threads keep separate accounts, since with a shared
//! one the choices, and so the bits of results, would depend on which thread came first.

use std::cell::RefCell;
use std::fs;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use polyacc_cost::calibration::{self, Measured};
use polyacc_cost::{Rate, Rates, Specification, evaluate, saving};

use crate::driver::{Presence, presence};
use crate::problem::{self, Problem, Result};
use crate::report;

/// The savings between two looks for a driver that someone else has started. A look takes microseconds.
const LOOK_SECONDS: f64 = 2e-3;

static MEASURED: LazyLock<Measured> = LazyLock::new(|| {
    calibration::load().unwrap_or_else(|error| {
        problem::print(format_args!(
            "polyacc: warning: {error}; using the usual rates, until `polyacc calibrate` saves others"
        ));
        Vec::new()
    })
});

/// Whether this runtime has begun to start the driver.
static IS_STARTING: AtomicBool = AtomicBool::new(false);
/// Whether it was up before any other thread could tell.
static IS_UP_FOR_ALL: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Account {
    /// The card that the thread has last used, or else the one that code was last compiled for.
    card: Option<(Specification, Rates)>,
    has_connected: bool,
    saved: f64,
    next_look: f64,
    last: Weighing,
}

/// The thread's latest call, which is likely to come again.
#[derive(Default)]
struct Weighing {
    /// Their address.
    formulas: usize,
    parameters: Vec<i64>,
    seconds: [f64; 2],
}

thread_local! {
    static ACCOUNT: RefCell<Account> = RefCell::default();
}

impl Account {
    fn set_card(&mut self, card: Specification) {
        if self.card.is_none_or(|(known, _)| known != card) {
            self.card = Some((card, card.rates().with(&MEASURED)));
            self.last = Weighing::default();
        }
    }

    /// Adds what a call would save, and says whether to use the driver.
    fn earns(&mut self, seconds: f64, start_up: f64) -> bool {
        self.saved += seconds;
        if self.has_connected || IS_UP_FOR_ALL.load(SeqCst) || self.saved >= start_up {
            return true;
        }
        if self.saved < self.next_look {
            return false;
        }
        self.next_look = self.saved + LOOK_SECONDS;
        match presence() {
            Presence::Current => true,
            Presence::Elsewhere => !IS_STARTING.load(SeqCst),
            Presence::Absent => false,
        }
    }
}

/// Precedes the start of the driver.
pub(crate) fn before_start() {
    let is_alone = fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1);
    IS_UP_FOR_ALL.store(is_alone || presence() != Presence::Absent, SeqCst);
    IS_STARTING.store(true, SeqCst);
}

/// Notes that this thread has a context on `card`.
pub(crate) fn connected(card: Specification) {
    // A thread that is ending has no account, and needs none.
    let _ = ACCOUNT.try_with(|account| {
        let mut account = account.borrow_mut();
        account.set_card(card);
        account.has_connected = true;
    });
}

/// Declines a call unless the device is expected to win. Returns the card that was assumed.
///
/// `formulas` give the seconds of the host, of the copies, and of all that the device does.
pub(crate) fn weigh(formulas: &[i64], parameters: &[i64], arch: u32) -> Result<Specification> {
    ACCOUNT.with_borrow_mut(|account| {
        if !account.has_connected && account.card.is_none_or(|(card, _)| card.arch != arch) {
            account.set_card(Specification::of_arch(arch));
        }
        let (card, rates) = account.card.expect("it has just been set");
        let call = (formulas.as_ptr().addr(), parameters);
        if (account.last.formulas, &account.last.parameters[..]) != call {
            (account.last.formulas, account.last.seconds) =
                (call.0, seconds(formulas, parameters, &rates));
            parameters.clone_into(&mut account.last.parameters);
        }
        let [host, device] = account.last.seconds;
        match saving(host, device) {
            saved if saved > 0.0 && account.earns(saved, rates[Rate::StartUp]) => Ok(card),
            saved => Err(declined(host, device, saved > 0.0)),
        }
    })
}

/// Those of the host and of the device, or less for a device that is sure to lose.
fn seconds(formulas: &[i64], parameters: &[i64], rates: &Rates) -> [f64; 2] {
    let mut results = evaluate(formulas, parameters, rates);
    let host = results.next().unwrap_or(0.0);
    // Each of these is at most the next, and takes far less time to work out.
    let mut device = rates.shortest_offload();
    for _ in 0..2 {
        if saving(host, device) > 0.0 {
            device = results.next().unwrap_or(f64::INFINITY).max(device);
        }
    }
    [host, device]
}

fn declined(host: f64, device: f64, would_pay: bool) -> Problem {
    // Printing numbers takes longer than all the rest.
    if !report::is_wanted() && !tracing::enabled!(tracing::Level::INFO) {
        return Problem::Declined(String::new());
    }
    let (host, device) = (1e3 * host, 1e3 * device);
    Problem::Declined(match would_pay {
        true => format!(
            "the calls so far have not paid for starting the driver (estimates: {host:.3} ms on the host, {device:.3} ms on the device)"
        ),
        false => format!(
            "the device would not clearly win (estimates: {host:.3} ms on the host, at least {device:.3} ms on the device)"
        ),
    })
}

/// Works out which versions to run on `card`. A call that cannot wait for copies gets none that makes any.
pub(crate) fn choose(
    formulas: &[i64],
    parameters: &[i64],
    card: Specification,
    may_wait: bool,
    choices: &mut [i64],
) {
    let mut rates = card.rates().with(&MEASURED);
    if !may_wait {
        rates[Rate::LinkLatency] = 1e30;
    }
    for (choice, value) in choices
        .iter_mut()
        .zip(evaluate(formulas, parameters, &rates))
    {
        *choice = value as i64;
    }
}

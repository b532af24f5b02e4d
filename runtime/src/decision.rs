//! Whether a call is worth offloading, by the time model. It reads no clock.
//!
//! Starting the driver takes as long as many calls. So each thread adds up what the device would have
//! saved it, and starts the driver once that pays for it. Threads keep separate accounts, since with a shared
//! one the choices, and so the bits of results, would depend on which thread came first.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use polyacc_cost::calibration::{self, Measured};
use polyacc_cost::{Rate, Rates, Specification, evaluate, saving};

use crate::credit::{Credits, Ledger, Need};
use crate::driver::{Presence, presence};
use crate::problem::{self, Problem, Result};
use crate::report;

/// The savings between two looks for a driver that someone else has started. A look takes microseconds.
const LOOK_SECONDS: f64 = 2e-3;

/// Enough for the nests of a solver at each level of its grids.
const MAX_WEIGHINGS: usize = 64;

static MEASURED: LazyLock<Measured> = LazyLock::new(|| {
    let saved = calibration::load().unwrap_or_else(|error| {
        problem::print(format_args!(
            "polyacc: warning: {error}; using the usual rates, until `polyacc calibrate` saves others"
        ));
        Vec::new()
    });
    [vec![calibration::host_threads()], saved].concat()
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
    /// The thread's latest calls, which are likely to come again. The newest is last.
    latest: Vec<Weighing>,
    /// Towards uploading constants, each of which is paid for once.
    constants: Credits,
    /// By the address of a nest's formulas, how often it is still to stay on the host, and how often it last did.
    setbacks: BTreeMap<usize, [u64; 2]>,
}

/// One call of a SCoP, with the formulas for the seconds of the host, of the copies, and of all that
/// the device does.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub formulas: &'a [i64],
    pub parameters: &'a [i64],
    /// The card that is assumed until one is known.
    pub arch: u32,
    pub data: Data,
}

/// Where a call's arrays may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Data {
    /// On the host, before and after.
    Host,
    /// On the device too.
    Both,
    /// On the device alone.
    Device,
}

/// Each may be too low, if the device is sure to lose.
#[derive(Clone, Copy)]
pub(crate) struct Seconds {
    pub host: f64,
    pub copies: f64,
    pub kernels: f64,
}

/// Why a call is worth offloading.
#[derive(Clone, Copy)]
pub(crate) struct Verdict {
    /// The card that was assumed.
    pub card: Specification,
    /// How many more launches with a copy it could take.
    pub spare_offloads: f64,
}

struct Weighing {
    /// With the address of the formulas, and the host's threads.
    key: (usize, Data, i32),
    parameters: Vec<i64>,
    seconds: Seconds,
}

thread_local! {
    static ACCOUNT: RefCell<Account> = RefCell::default();
    static HOST_THREADS: Cell<i32> = const { Cell::new(1) };
}

pub(crate) fn set_host_threads(count: i32) {
    HOST_THREADS.set(count.max(1));
}

impl Account {
    fn set_card(&mut self, card: Specification) {
        if self.card.is_none_or(|(known, _)| known != card) {
            self.card = Some((card, card.rates().with(&MEASURED)));
            self.latest.clear();
        }
    }

    /// Makes sure of a card, and works out the times on it.
    fn seconds(&mut self, call: Call<'_>) -> Seconds {
        if !self.has_connected && self.card.is_none_or(|(card, _)| card.arch != call.arch) {
            self.set_card(Specification::of_arch(call.arch));
        }
        let key = (call.formulas.as_ptr().addr(), call.data, HOST_THREADS.get());
        let is_same = |own: &&Weighing| own.key == key && own.parameters == call.parameters;
        if let Some(known) = self.latest.iter().rev().find(is_same) {
            return known.seconds;
        }
        let seconds = seconds(call, &self.card.as_ref().expect("it has just been set").1);
        // A call that is sure to lose is quick to weigh, and takes only the newest place.
        let is_quick = |own: &mut Weighing| own.seconds.copies == 0.0;
        let oldest = (self.latest.len() == MAX_WEIGHINGS).then(|| self.latest.remove(0));
        let old = oldest.or_else(|| self.latest.pop_if(|own| own.key == key && is_quick(own)));
        let mut parameters = old.map_or(Vec::new(), |old| old.parameters);
        call.parameters.clone_into(&mut parameters);
        self.latest.push(Weighing {
            key,
            parameters,
            seconds,
        });
        seconds
    }

    fn verdict(&mut self, host: f64, device: f64) -> Result<Verdict> {
        let (card, rates) = self.card.as_ref().expect("the call has been weighed");
        let (card, start_up, offload) = (*card, rates[Rate::StartUp], rates.shortest_offload());
        match saving(host, device) {
            saved if saved > 0.0 && self.earns(saved, start_up) => Ok(Verdict {
                card,
                spare_offloads: saved / -saving(0.0, offload),
            }),
            saved => Err(declined(host, device, saved > 0.0)),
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

/// Notes that a nest's kernels have run in vain. They may well again, so each time it skips twice as many calls.
pub(crate) fn set_back(formulas: &[i64]) {
    ACCOUNT.with_borrow_mut(|account| {
        let counts = account
            .setbacks
            .entry(formulas.as_ptr().addr())
            .or_default();
        *counts = [counts[1].saturating_mul(2).max(1); 2];
    });
}

/// Declines such a call.
pub(crate) fn skip_after_setback(formulas: &[i64]) -> Result<()> {
    ACCOUNT.with_borrow_mut(
        |account| match account.setbacks.get_mut(&formulas.as_ptr().addr()) {
            Some([left, _]) if *left > 0 => {
                *left -= 1;
                Err(Problem::Declined(
                    "its kernels have lately had to leave it to the host".into(),
                ))
            }
            _ => Ok(()),
        },
    )
}

/// Declines a call unless the device is expected to win, with all its copies.
pub(crate) fn weigh(call: Call<'_>) -> Result<Verdict> {
    ACCOUNT.with_borrow_mut(|account| {
        let seconds = account.seconds(call);
        account.verdict(seconds.host, seconds.copies + seconds.kernels)
    })
}

/// Declines a call whose kernels alone would lose, unless the host would first have to fetch.
pub(crate) fn weigh_kernels(call: Call<'_>) -> Result<()> {
    let Seconds { host, kernels, .. } = ACCOUNT.with_borrow_mut(|account| account.seconds(call));
    match call.data == Data::Device || saving(host, kernels) > 0.0 {
        true => Ok(()),
        false => Err(declined(host, kernels, false)),
    }
}

/// Declines a call unless the device is expected to win, given where its arrays are and what earlier
/// calls have paid towards moving them. A span has `credits`.
pub(crate) fn weigh_needs(
    call: Call<'_>,
    needs: &[Need],
    credits: Option<&mut Credits>,
) -> Result<Verdict> {
    ACCOUNT.with_borrow_mut(|account| {
        let seconds = account.seconds(call);
        let (_, rates) = account.card.expect("the call has been weighed");
        let mut constants = std::mem::take(&mut account.constants);
        let mut ledger = Ledger {
            arrays: credits,
            constants: &mut constants,
        };
        let balance = ledger.balance(needs, seconds, &rates);
        let verdict = account.verdict(balance.host, balance.device);
        ledger.book(needs, &balance, verdict.is_ok(), &rates);
        account.constants = constants;
        verdict
    })
}

fn seconds(call: Call<'_>, rates: &Rates) -> Seconds {
    let mut results = evaluate(call.formulas, call.parameters, rates);
    // Threads seldom do so well, which errs on the side of the host.
    let host = results.next().unwrap_or(0.0) / f64::from(HOST_THREADS.get());
    let (least, is_open) = match call.data {
        Data::Host => (rates.shortest_offload(), false),
        data => (rates[Rate::Launch], data == Data::Device),
    };
    let mut seconds = Seconds {
        host,
        copies: 0.0,
        kernels: least,
    };
    // Each result takes far longer to work out than the one before.
    if is_open || saving(host, least) > 0.0 {
        seconds.copies = results.next().unwrap_or(f64::INFINITY);
        let mut device = seconds.copies.max(least);
        if call.data != Data::Host || saving(host, device) > 0.0 {
            device = results.next().unwrap_or(f64::INFINITY).max(device);
        }
        seconds.kernels = (device - seconds.copies).max(0.0);
    }
    seconds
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

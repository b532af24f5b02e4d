//! Listens to a bounds-checked library, and turns its failed checks into the sizes it needs.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use polyacc_launcher::{Check, Demand, LOOP_HOOK, MISS_HOOK, Reply, store};

use crate::Result;
use polyacc_launcher::Library;

/// An array argument, as the checks see it.
pub struct Array {
    pub argument: usize,
    pub base: i64,
    /// In bytes.
    pub length: usize,
    pub sizes: Vec<i64>,
}

#[derive(Default)]
struct Probe {
    arrays: Vec<Array>,
    /// The largest demand so far on each dimension.
    demands: Vec<Demand>,
    iterations: u64,
    budget: u64,
    reply: PathBuf,
}

thread_local! {
    // The checked code is sequential, so only the calling thread reports.
    static PROBE: RefCell<Probe> = RefCell::default();
}

type MissHook = extern "C" fn(usize, u64, i64, usize, usize, i64, i64);
type LoopHook = extern "C" fn(u64);

pub fn attach(library: &Library, arrays: Vec<Array>, budget: u64, reply: &Path) -> Result<()> {
    PROBE.set(Probe {
        arrays,
        budget,
        reply: reply.into(),
        ..Probe::default()
    });
    // SAFETY: polyacc defines both symbols as writable pointers, and calls them with these types.
    unsafe {
        *library.symbol::<*mut MissHook>(MISS_HOOK)? = on_miss;
        *library.symbol::<*mut LoopHook>(LOOP_HOOK)? = on_loop;
    }
    Ok(())
}

/// The reply of a call that returned: the demands, if any were made.
pub fn finish(returned: impl FnOnce(u64) -> Reply) -> Reply {
    let probe = PROBE.take();
    if probe.demands.is_empty() {
        returned(probe.iterations)
    } else {
        Reply::Resize(probe.demands)
    }
}

extern "C" fn on_loop(trips: u64) {
    PROBE.with_borrow_mut(|probe| {
        probe.iterations = probe.iterations.saturating_add(trips);
        if probe.iterations > probe.budget {
            probe.stop(&Reply::OverBudget);
        }
    });
}

/// Dimension `dimension` of a memref of rank `rank` at `base` has `extent` and needed `size`.
extern "C" fn on_miss(
    site: usize,
    check: u64,
    base: i64,
    rank: usize,
    dimension: usize,
    extent: i64,
    size: i64,
) {
    let check = Check::from_code(check).unwrap_or(Check::Operand);
    PROBE.with_borrow_mut(|probe| {
        let owner = probe.arrays.iter().find(|array| array.base == base);
        // A view shares its argument's base, but growing the argument would not grow the view.
        let whole = owner.filter(|array| {
            array.sizes.len() == rank && array.sizes.get(dimension) == Some(&extent)
        });
        let array = match check {
            Check::Element | Check::View => whole.filter(|_| size > 0),
            Check::Extent if whole.is_none() => return,
            Check::Extent => whole,
            Check::Buffer if owner.is_none_or(|array| size <= array.length as i64) => return,
            Check::Buffer => owner,
            Check::Operand => None,
        };
        if let Some(argument) = array.map(|array| array.argument) {
            probe.demand(Demand {
                site,
                check,
                argument,
                dimension,
                size,
            });
            if check == Check::Element && extent > 0 {
                return;
            }
        }
        // After a miss the function computes with the wrong elements, so its faults mean nothing.
        if probe.demands.is_empty() {
            probe.stop(&Reply::Fault { site });
        }
        probe.stop(&Reply::Resize(probe.demands.clone()));
    });
}

impl Probe {
    fn demand(&mut self, new: Demand) {
        let key = |demand: &Demand| (demand.argument, demand.dimension, demand.check);
        match self.demands.iter_mut().find(|old| key(old) == key(&new)) {
            Some(old) => old.size = old.size.max(new.size),
            None => self.demands.push(new),
        }
    }

    fn stop(&self, reply: &Reply) -> ! {
        std::process::exit(store(reply, &self.reply).is_err().into())
    }
}

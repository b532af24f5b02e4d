//! What the runtime itself spends on a launch, with a driver whose launches return at once.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Instant;

use crate::fixture::{Code, run, stand_in};

const LAUNCHES: u64 = 240_000;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Prints the median time of a launch of eight arguments, one of which is `argument(step)`.
fn measure(argument: fn(u64) -> u64, most_allocations: u64) {
    let preload = stand_in(&["cuLaunchKernel", "cuGraphLaunch"], 0);
    let variables = [
        ("POLYACC_DRIVER", ""),
        ("POLYACC_REPORT", ""),
        ("POLYACC_LOG", ""),
        ("LD_PRELOAD", &*preload),
    ];
    let run = run(&variables, || {
        let mut nest = Code::new().open();
        let mut steps = 0..;
        let mut round = || {
            let start = Instant::now();
            for step in steps.by_ref().take(LAUNCHES as usize) {
                nest.launch_words(0, &[argument(step), 1, 2, 3, 4, 5, 6, 7], [1, 1, 0]);
            }
            start.elapsed().as_secs_f64() * 1e9 / LAUNCHES as f64
        };
        round();
        let before = ALLOCATIONS.get();
        let mut times = [(); 9].map(|()| round());
        let allocations = (ALLOCATIONS.get() - before).div_ceil(9);
        assert!(nest.close());
        assert!(allocations <= most_allocations, "{allocations} a round");
        times.sort_by(f64::total_cmp);
        eprintln!("{:.1} ns a launch", times[4]);
    });
    eprint!("{}", run.stderr);
}

#[test]
fn replayed_launches_allocate_nothing() {
    measure(|step| step % 2, 0);
}

/// Remembering a batch's fingerprint takes a node of a tree now and then.
#[test]
fn new_launches_allocate_less_than_once_a_batch() {
    measure(|step| step, LAUNCHES / 1000);
}

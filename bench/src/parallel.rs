//! Work for all cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// As much as a main thread has, since MLIR and isl recurse deeply.
const STACK_BYTES: usize = 8 << 20;

/// The number of threads that can run at once.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// What `work` makes of each item, in their order.
pub fn map_in_parallel<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let worker = || {
        Vec::from_iter(std::iter::from_fn(|| {
            let position = next.fetch_add(1, Ordering::Relaxed);
            Some((position, work(items.get(position)?)))
        }))
    };
    let mut results = thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores().min(items.len())).map(|_| {
            (thread::Builder::new().stack_size(STACK_BYTES))
                .spawn_scoped(scope, worker)
                .expect("cannot start a thread")
        }));
        Vec::from_iter(
            (threads.into_iter()).flat_map(|thread| thread.join().expect("a thread panicked")),
        )
    });
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

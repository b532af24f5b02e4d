//! isl's work on independent SCoPs, on every core, and only once for those that are alike.

use std::collections::HashMap;
use std::fmt::Debug;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// isl and the mapper recurse on their input. Only the part that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

/// The outcome of `work` for each distinct job, and for each job the position of its own among them.
pub(crate) fn run<J: Debug + Sync, T: Send>(
    jobs: &[J],
    work: impl Fn(&J) -> T + Sync,
) -> (Vec<T>, Vec<usize>) {
    let (mut distinct, mut known) = (Vec::new(), HashMap::new());
    let positions = Vec::from_iter(jobs.iter().map(|job| {
        *known.entry(format!("{job:?}")).or_insert_with(|| {
            distinct.push(job);
            distinct.len() - 1
        })
    }));
    let (next, span) = (AtomicUsize::new(0), tracing::Span::current());
    let worker = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let own = taken.map_while(|position| Some((position, *distinct.get(position)?)));
        Vec::from_iter(
            own.map(|(position, job)| (position, on_a_new_thread(|| span.in_scope(|| work(job))))),
        )
    };
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let mut outcomes = thread::scope(|scope| {
        let helpers = Vec::from_iter((1..cores.min(distinct.len())).map(|_| scope.spawn(worker)));
        let mut all = worker();
        all.extend(helpers.into_iter().flat_map(join));
        all
    });
    outcomes.sort_by_key(|&(position, _)| position);
    (
        outcomes.into_iter().map(|(_, outcome)| outcome).collect(),
        positions,
    )
}

/// It has a new isl context, whose count of operations does not depend on the jobs before it.
fn on_a_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        join(
            builder
                .spawn_scoped(scope, work)
                .expect("a thread can be started"),
        )
    })
}

fn join<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_jobs_run_once_and_outcomes_keep_their_order() {
        let runs = AtomicUsize::new(0);
        let (outcomes, positions) = run(&[3, 1, 3, 2, 1], |job| {
            runs.fetch_add(1, Relaxed);
            job * 10
        });
        assert_eq!(
            (outcomes, positions),
            (vec![30, 10, 20], vec![0, 1, 0, 2, 1])
        );
        assert_eq!(runs.into_inner(), 3);
    }
}

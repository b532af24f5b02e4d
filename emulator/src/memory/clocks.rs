//! Vector clocks: what each thread of a block knows to have happened.
//!
//! An mbarrier orders some threads after some others, in one direction, which meetings of whole
//! groups cannot express. Only kernels with mbarriers, `wgmma` or bulk copies keep these clocks.

use crate::card::WARPGROUPS;
use crate::lanes::{Mask, WARP_SIZE, lanes};
use std::sync::Arc;

/// Asynchronous operations that complete together: a `wgmma` group, a bulk group, or the copies
/// of one phase of an mbarrier.
#[derive(Clone, Copy)]
pub struct Group {
    /// Groups of one queue complete in order. The first queues are the warpgroups'.
    pub queue: usize,
    pub number: u64,
}

/// Times for indices, of which the missing ones are zero.
#[derive(Clone, Default)]
struct Times(Vec<u64>);

impl Times {
    #[inline(always)]
    fn get(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }

    fn raise(&mut self, index: usize, time: u64) {
        self.0.resize(self.0.len().max(index + 1), 0);
        self.0[index] = self.0[index].max(time);
    }

    fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        for (own, &other) in self.0.iter_mut().zip(&other.0) {
            *own = other.max(*own);
        }
    }

    fn intersect(&mut self, other: &Self) {
        for (index, own) in self.0.iter_mut().enumerate() {
            *own = other.get(index).min(*own);
        }
    }
}

#[derive(Clone, Default)]
pub struct VectorClock {
    /// Each thread's accesses before this time have happened.
    threads: Times,
    /// Those before this time have been followed by a `fence.proxy.async`.
    fenced: Times,
    /// How many groups of each queue are complete.
    queues: Times,
}

impl VectorClock {
    #[inline(always)]
    pub fn follows(&self, thread: usize, time: u64) -> bool {
        time < self.threads.get(thread)
    }

    #[inline(always)]
    pub fn has_fenced(&self, thread: usize, time: u64) -> bool {
        time < self.fenced.get(thread)
    }

    #[inline(always)]
    pub fn has_completed(&self, group: Group) -> bool {
        group.number < self.queues.get(group.queue)
    }

    pub fn complete(&mut self, queue: usize, groups: u64) {
        self.queues.raise(queue, groups);
    }

    fn join(&mut self, other: &Self) {
        self.threads.join(&other.threads);
        self.fenced.join(&other.fenced);
        self.queues.join(&other.queues);
    }
}

#[derive(Default)]
pub struct VectorClocks {
    /// Lanes that know the same share a clock. Empty if the kernel keeps none.
    by_thread: Vec<Arc<VectorClock>>,
    queues: usize,
}

impl VectorClocks {
    pub fn start_block(&mut self, warps: usize) {
        self.by_thread.clear();
        if warps > 0 {
            self.by_thread.resize(warps * WARP_SIZE, Arc::default());
        }
        self.queues = WARPGROUPS;
    }

    #[inline(always)]
    pub fn are_kept(&self) -> bool {
        !self.by_thread.is_empty()
    }

    pub fn new_queue(&mut self) -> usize {
        self.queues += 1;
        self.queues - 1
    }

    #[inline(always)]
    pub fn of(&self, thread: usize) -> &VectorClock {
        &self.by_thread[thread]
    }

    /// The clocks of some lanes, without neighbouring repeats.
    fn distinct(&self, warp: usize, among: Mask) -> impl Iterator<Item = &Arc<VectorClock>> {
        let mut last = None;
        lanes(among)
            .map(move |lane| &self.by_thread[warp * WARP_SIZE + lane])
            .filter(move |&clock| last.replace(Arc::as_ptr(clock)) != Some(Arc::as_ptr(clock)))
    }

    /// What all the given lanes know.
    pub fn common(&self, warp: usize, among: Mask) -> Arc<VectorClock> {
        let common = self.distinct(warp, among).cloned().reduce(|mut all, one| {
            let common = Arc::make_mut(&mut all);
            common.threads.intersect(&one.threads);
            common.fenced.intersect(&one.fenced);
            common.queues.intersect(&one.queues);
            all
        });
        common.unwrap_or_default()
    }

    fn update(&mut self, warp: usize, among: Mask, change: impl Fn(&mut VectorClock)) {
        let mut changed: Vec<[Arc<VectorClock>; 2]> = Vec::new();
        for lane in lanes(among) {
            let own = &mut self.by_thread[warp * WARP_SIZE + lane];
            if let Some([_, new]) = changed.iter().find(|[old, _]| Arc::ptr_eq(old, own)) {
                *own = new.clone();
                continue;
            }
            let old = own.clone();
            change(Arc::make_mut(own));
            changed.push([old, own.clone()]);
        }
    }

    /// Adds to `into` what the lanes know, and their own accesses before `now`.
    pub(super) fn release(&self, warp: usize, among: Mask, now: u64, into: &mut VectorClock) {
        self.distinct(warp, among).for_each(|own| into.join(own));
        lanes(among).for_each(|lane| into.threads.raise(warp * WARP_SIZE + lane, now));
    }

    pub fn acquire(&mut self, warp: usize, among: Mask, from: &VectorClock) {
        if self.are_kept() {
            self.update(warp, among, |clock| clock.join(from));
        }
    }

    /// After a barrier, whose clock holds all that its lanes knew.
    pub(super) fn replace(&mut self, warp: usize, among: Mask, clock: VectorClock) {
        let clock = Arc::new(clock);
        lanes(among).for_each(|lane| self.by_thread[warp * WARP_SIZE + lane] = clock.clone());
    }

    /// The lanes have waited for the first `groups` of a queue.
    pub fn complete(&mut self, warp: usize, among: Mask, queue: usize, groups: u64) {
        self.update(warp, among, |clock| clock.complete(queue, groups));
    }

    pub(super) fn fence_proxy(&mut self, warp: usize, among: Mask, now: u64) {
        self.update(warp, among, |clock| {
            clock.fenced.join(&clock.threads);
            lanes(among).for_each(|lane| clock.fenced.raise(warp * WARP_SIZE + lane, now));
        });
    }
}

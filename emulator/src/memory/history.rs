//! Finds races in shared memory by vector clocks, for the kernels that keep them.
//!
//! Each word lists its last writes and the reads since. An asynchronous operation is listed under
//! its group, so it stays in flight for every thread that has not learnt of a wait for that group.

use super::clocks::{Group, VectorClock};
use super::race::Access;
use crate::card::WARPGROUPS;
use crate::lanes::{Mask, WARP_SIZE, lanes};

#[derive(Clone, Copy)]
pub enum Actor {
    Lanes { warp: usize, lanes: Mask, time: u64 },
    Async(Group),
}

#[derive(Clone, Copy)]
struct Record {
    actor: Actor,
    access: Access,
    /// One bit for each byte of the word.
    bytes: u8,
}

/// An access about to be made.
pub struct Attempt<'c> {
    pub actor: Actor,
    pub access: Access,
    /// The thread that makes or issues it, if that is only one.
    pub thread: Option<usize>,
    pub clock: &'c VectorClock,
}

impl Attempt<'_> {
    /// Describes `earlier` if it is not ordered before this access.
    #[inline(always)]
    fn check(&self, earlier: &Record) -> Result<(), String> {
        let access = earlier.access;
        let (warp, among, time) = match earlier.actor {
            Actor::Lanes { warp, lanes, time } => (warp, lanes, time),
            Actor::Async(group) if self.clock.has_completed(group) => return Ok(()),
            Actor::Async(group) => return Err(describe_in_flight(group, access).into()),
        };
        let crosses_proxies = matches!(self.actor, Actor::Async(_)) && access.writes();
        for thread in lanes(among).map(|lane| warp * WARP_SIZE + lane) {
            let missing = if Some(thread) != self.thread && !self.clock.follows(thread, time) {
                "barrier"
            } else if crosses_proxies && !self.clock.has_fenced(thread, time) {
                "`fence.proxy.async`"
            } else {
                continue;
            };
            let kind = if access.writes() { "write" } else { "read" };
            return Err(format!(
                "a {kind} by thread {thread} of the block, with no {missing} between them"
            ));
        }
        Ok(())
    }

    #[inline(always)]
    fn record(&self, records: &mut Vec<Record>, bytes: u8) -> Result<(), String> {
        let (actor, access) = (self.actor, self.access);
        for earlier in records.iter() {
            if earlier.bytes & bytes != 0 && earlier.access.conflicts_with(access) {
                self.check(earlier)?;
            }
        }
        let mut is_merged = false;
        records.retain_mut(|earlier| {
            if access == Access::Write {
                earlier.bytes &= !bytes;
                return earlier.bytes != 0;
            }
            if (earlier.access, earlier.bytes) != (access, bytes) {
                return true;
            }
            // An actor's later access stands for its earlier ones of the same kind.
            match (&mut earlier.actor, actor) {
                (Actor::Async(old), Actor::Async(new)) => old.queue != new.queue,
                (
                    Actor::Lanes {
                        warp: old_warp,
                        lanes: old_lanes,
                        time: old_time,
                    },
                    Actor::Lanes { warp, lanes, time },
                ) if *old_warp == warp => {
                    if *old_time == time {
                        *old_lanes |= lanes;
                        is_merged = true;
                    } else {
                        *old_lanes &= !lanes;
                    }
                    *old_lanes != 0
                }
                _ => true,
            }
        });
        if !is_merged {
            records.push(Record {
                actor,
                access,
                bytes,
            });
        }
        Ok(())
    }
}

fn describe_in_flight(group: Group, access: Access) -> &'static str {
    if group.queue < WARPGROUPS {
        "a read by a `wgmma` that may be in flight: no `wgmma.wait_group` lies between them"
    } else if access.writes() {
        "a write by a bulk copy that may be in flight: no wait on its mbarrier lies between them"
    } else {
        "a read by a bulk copy that may be in flight: no `cp.async.bulk.wait_group` lies between them"
    }
}

#[derive(Default)]
pub struct History {
    words: Vec<Vec<Record>>,
}

impl History {
    pub fn start_block(&mut self, bytes: usize) {
        self.words.resize_with(bytes.div_ceil(4), Vec::new);
        self.words.iter_mut().for_each(Vec::clear);
    }

    /// Records an aligned access, or describes the earlier one that it races with.
    pub fn record(
        &mut self,
        attempt: &Attempt<'_>,
        offset: usize,
        size: usize,
    ) -> Result<(), String> {
        let bytes = ((1 << size.min(4)) - 1) << (offset % 4);
        self.words[offset / 4..][..size.div_ceil(4)]
            .iter_mut()
            .try_for_each(|records| attempt.record(records, bytes))
    }
}

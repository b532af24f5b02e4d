//! Work that has been submitted to streams. It runs as late as the API allows, so that a program
//! that forgets to synchronise sees stale data every time.

use super::copy::{Fill, Transfer};
use super::status::Status;
use super::stream::Stream;
use super::user_object::UserObject;
use super::{Driver, Handle};
use crate::exec::Launch;
use crate::memory::Allocation;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// Like a card's, the queue is finite: past this, the oldest work runs.
const CAPACITY: usize = 4096;

/// Names one piece of work. Later work has greater tickets.
pub type Ticket = u64;

#[derive(Clone)]
pub enum Work {
    Launch(Arc<Launch>),
    Transfer(Arc<Transfer>),
    Fill(Arc<Fill>),
    HostFunction(Arc<dyn Fn(Status) + Send + Sync>),
    /// Notes the time at which an event happens.
    Record(Arc<OnceLock<Instant>>),
    Wait(Ticket),
    /// Of the allocation at this address.
    Free(u64),
    /// A graph's allocation, which has the same address in every launch.
    Allocate(Arc<Allocation>),
    /// Ends a graph's launch, which has kept these alive.
    Release(Vec<Arc<UserObject>>),
}

struct Entry {
    ticket: Ticket,
    stream: Stream,
    work: Work,
}

#[derive(Default)]
pub struct Queue {
    entries: VecDeque<Entry>,
    last_ticket: Ticket,
}

impl Queue {
    /// Removes the entries that are `wanted`, and all that must run before them.
    fn take_with_prerequisites(&mut self, wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let (mut streams, mut awaited) = (Vec::<Stream>::new(), Vec::new());
        let (mut taken, mut kept) = (Vec::new(), VecDeque::new());
        while let Some(entry) = self.entries.pop_back() {
            let is_needed = wanted(&entry)
                || awaited.contains(&entry.ticket)
                || streams.iter().any(|later| later.follows(entry.stream));
            if !is_needed {
                kept.push_front(entry);
                continue;
            }
            if !streams.contains(&entry.stream) {
                streams.push(entry.stream);
            }
            if let Work::Wait(ticket) = entry.work {
                awaited.push(ticket);
            }
            taken.push(entry);
        }
        self.entries = kept;
        taken.reverse();
        taken
    }
}

impl Driver {
    pub(super) fn submit(&mut self, stream: Stream, work: Work) -> Ticket {
        if self.queue.entries.len() == CAPACITY
            && let Some(oldest) = self.queue.entries.pop_front()
        {
            self.perform(oldest);
        }
        self.queue.last_ticket += 1;
        let ticket = self.queue.last_ticket;
        self.queue.entries.push_back(Entry {
            ticket,
            stream,
            work,
        });
        ticket
    }

    fn finish_where(&mut self, context: Handle, wanted: impl Fn(&Entry) -> bool) -> Status {
        for entry in self.queue.take_with_prerequisites(wanted) {
            self.perform(entry);
        }
        self.contexts.check(context)
    }

    pub(super) fn finish_ticket(&mut self, context: Handle, ticket: Ticket) -> Status {
        self.finish_where(context, |entry| entry.ticket == ticket)
    }

    pub(super) fn finish_stream(&mut self, stream: Stream) -> Status {
        self.finish_where(stream.context, |entry| stream.follows(entry.stream))
    }

    pub(super) fn finish_context(&mut self, context: Handle) -> Status {
        self.finish_where(context, |entry| entry.stream.context == context)
    }

    pub(super) fn finish_frees(&mut self) {
        for entry in self
            .queue
            .take_with_prerequisites(|entry| matches!(entry.work, Work::Free(_)))
        {
            self.perform(entry);
        }
    }

    /// Runs the kernels that nobody waited for, so that they are checked and counted too. It stops
    /// at work that needs the program's own memory or code, which may be gone by now.
    pub(super) fn drain_at_exit(&mut self) {
        let has_registered = self.memory.has_borrowed();
        while let Some(entry) = self.queue.entries.pop_front() {
            match &entry.work {
                _ if has_registered => break,
                Work::HostFunction(_) => break,
                Work::Release(_) => std::mem::forget(entry),
                Work::Transfer(transfer) if transfer.writes_pageable_memory() => {}
                Work::Transfer(transfer) if transfer.reads_pageable_memory() => break,
                _ => self.perform(entry),
            }
        }
        // The destructors of user objects are the program's code too.
        std::mem::forget(std::mem::take(&mut self.queue.entries));
    }

    fn perform(&mut self, Entry { stream, work, .. }: Entry) {
        let status = self.contexts.check(stream.context);
        match work {
            Work::HostFunction(call) => call(status),
            Work::Free(address) => self.memory.free_where(|found| found.address == address),
            Work::Release(objects) => drop(objects),
            _ if status.is_err() => {}
            Work::Allocate(allocation) => {
                allocation.buffer.poison();
                self.memory.restore(&allocation);
            }
            Work::Launch(launch) => self.run_kernel(&launch, stream.context),
            Work::Transfer(transfer) => transfer.run(&mut self.report),
            Work::Fill(fill) => fill.run(),
            Work::Record(time) => _ = time.set(Instant::now()),
            Work::Wait(_) => {}
        }
    }

    fn run_kernel(&mut self, launch: &Launch, context: Handle) {
        self.memory
            .select(self.contexts.device(context).unwrap_or_default());
        let outcome = self.engine.run(launch, &self.memory);
        let counters = outcome.as_ref().copied().unwrap_or_default();
        let (blocks, block) = (launch.blocks(), launch.threads_per_block());
        self.report
            .add_launch(&launch.kernel.name, blocks, block, &counters);
        if let Err(failure) = outcome {
            let error = self.fail(failure.check.into(), failure.to_string());
            self.contexts.set_failed(context, error);
        }
    }
}

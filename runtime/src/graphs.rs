//! A context's CUDA graphs: a batch of launches that comes again goes to the driver as one call.
//!
//! A graph stands for exactly its batch, with every argument and address. So it needs no call site,
//! and stays right when the memory at those addresses is freed or reused.

use std::sync::Mutex;

use crate::batch::Batch;
use crate::driver::{Driver, GraphExec};
use crate::lane::Lane;
use crate::lock;
use crate::problem::Result;
use crate::repeats::{Advice, Repeats};
use crate::settings::SETTINGS;

/// Fewer launches have too little to gain.
const MIN_LAUNCHES: usize = 16;

pub(crate) struct Graphs {
    driver: &'static Driver,
    /// `None` if graphs are switched off or have failed. The lock is held while a graph is in use,
    /// since the driver's graphs are not thread-safe.
    repeats: Mutex<Option<Repeats<Recording>>>,
}

struct Recording {
    batch: Batch,
    graph: GraphExec,
}

impl Graphs {
    pub fn new(driver: &'static Driver) -> Self {
        Self {
            driver,
            repeats: Mutex::new(SETTINGS.graphs.then(Repeats::new)),
        }
    }

    /// Queues `batch` as a graph if that pays, just after calling `starting`. Returns false if the
    /// caller must launch it.
    ///
    /// # Safety
    /// The arguments in `batch` are those that its kernels take.
    pub unsafe fn launch(
        &self,
        batch: &Batch,
        lane: &Lane,
        starting: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        // A caller who captures the stream is making a graph of their own, and needs plain launches.
        if batch.len() < MIN_LAUNCHES || lane.is_captured {
            return Ok(false);
        }
        let mut guard = lock(&self.repeats);
        let Some(repeats) = &mut *guard else {
            return Ok(false);
        };
        // SAFETY: the caller's promise.
        let launched = match unsafe { self.graph_of(batch, repeats) } {
            Ok(None) => return Ok(false),
            Ok(Some(graph)) => {
                starting()?;
                self.driver.launch_graph(graph, lane.stream)
            }
            Err(problem) => Err(problem),
        };
        if let Err(problem) = &launched {
            tracing::info!(%problem, "no more graphs in this context");
            self.destroy(repeats.drain());
            *guard = None;
        }
        Ok(launched.is_ok())
    }

    /// Frees the memory of every graph.
    pub fn release(&self) {
        let recordings = lock(&self.repeats).as_mut().map(Repeats::drain);
        self.destroy(recordings.unwrap_or_default());
    }

    /// # Safety
    /// As for [`Self::launch`].
    unsafe fn graph_of(
        &self,
        batch: &Batch,
        repeats: &mut Repeats<Recording>,
    ) -> Result<Option<GraphExec>> {
        match repeats.advise(batch.fingerprint()) {
            Advice::LaunchPlainly => Ok(None),
            Advice::Replay(known) => Ok((known.batch == *batch).then_some(known.graph)),
            Advice::Record { evicted } => {
                self.destroy(evicted);
                let launches = batch.launches().map(|(_, launch)| launch);
                // SAFETY: the caller's promise.
                let graph = unsafe { self.driver.chain(launches)? };
                tracing::debug!(launches = batch.len(), "recorded a graph");
                repeats.keep(
                    batch.fingerprint(),
                    Recording {
                        batch: batch.clone(),
                        graph,
                    },
                );
                Ok(Some(graph))
            }
        }
    }

    /// The driver lets launches that are in flight finish.
    fn destroy(&self, recordings: impl IntoIterator<Item = Recording>) {
        for recording in recordings {
            if self.driver.destroy_graph(recording.graph).is_ok() {
                tracing::debug!("destroyed a graph");
            }
        }
    }
}

//! Stream capture: work that is given to a stream becomes a graph, and does not run.

use super::abi::{Out, Untyped};
use super::context::this_thread;
use super::graph::{Graph, Node};
use super::queue::Work;
use super::status::{Error, Status};
use super::stream::Stream;
use super::{Driver, Handle, print_line};
use std::collections::{BTreeMap, BTreeSet};

// `CUstreamCaptureMode`
const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

/// The starts of the names of the calls that a capture's mode may prohibit. NVIDIA publishes no
/// list, so these are the kinds that allocate or free outside the order of a stream. Waits count too,
/// but are first judged by what they wait for.
const POTENTIALLY_UNSAFE: [&str; 7] = [
    "cuMemAlloc",
    "cuMemFree",
    "cuMemHostAlloc",
    "cuMemHostRegister",
    "cuMemHostUnregister",
    "cuMemPool",
    "cuModuleUnload",
];

/// From `cuStreamBeginCapture` to `cuStreamEndCapture`.
struct Capture {
    /// Also serves as its id.
    graph: Handle,
    mode: u32,
    thread: usize,
    is_invalidated: bool,
    /// Each stream, with the nodes that its next one depends on. The first began the capture.
    streams: Vec<(Stream, Vec<Handle>)>,
}

impl Capture {
    fn has(&self, stream: Stream) -> bool {
        self.streams.iter().any(|(own, _)| *own == stream)
    }

    /// A stream that is new to the capture joins it.
    fn dependencies(&mut self, stream: Stream) -> &mut Vec<Handle> {
        let position = self.streams.iter().position(|(own, _)| *own == stream);
        let position = position.unwrap_or_else(|| {
            self.streams.push((stream, Vec::new()));
            self.streams.len() - 1
        });
        &mut self.streams[position].1
    }

    /// Whether work on `stream` would wait for it without saying so, as the legacy stream's does.
    fn blocks(&self, stream: Stream) -> bool {
        stream.is_legacy() && self.streams.iter().any(|&(own, _)| stream.follows(own))
    }
}

/// What an event stands for that was last recorded in a capture.
#[derive(Clone)]
pub struct CapturedEvent {
    graph: Handle,
    nodes: Vec<Handle>,
}

#[derive(Default)]
pub struct Captures {
    ongoing: Vec<Capture>,
    /// By [`this_thread`], where it is not global.
    thread_modes: BTreeMap<usize, u32>,
}

impl Captures {
    pub fn has(&self, stream: Stream) -> bool {
        self.ongoing.iter().any(|capture| capture.has(stream))
    }

    /// Fails with `error` if there is a capture that `is_broken`, and invalidates all such.
    fn forbid(&mut self, error: Error, rule: &str, is_broken: impl Fn(&Capture) -> bool) -> Status {
        let mut status = Ok(());
        for capture in self.ongoing.iter_mut().filter(|capture| is_broken(capture)) {
            print_line(&format!("note: a stream capture is invalidated by {rule}"));
            capture.is_invalidated = true;
            status = Err(error);
        }
        status
    }

    /// Applies the modes to the call `name`. Those that are ordered in a stream are judged with it.
    pub fn admit(&mut self, name: &str) -> Status {
        let is_listed = || POTENTIALLY_UNSAFE.iter().any(|kind| name.starts_with(kind));
        match !self.ongoing.is_empty() && is_listed() && !name.ends_with("Async") {
            true => self.potentially_unsafe(name),
            false => Ok(()),
        }
    }

    pub fn potentially_unsafe(&mut self, call: &str) -> Status {
        let thread = this_thread();
        let mode = self.thread_modes.get(&thread).copied().unwrap_or(GLOBAL);
        self.forbid(Error::CaptureUnsupported, call, |capture| {
            match capture.thread == thread {
                true => mode != RELAXED && capture.mode != RELAXED,
                false => mode == GLOBAL && capture.mode == GLOBAL,
            }
        })
    }

    /// For a use of `stream` that no graph can hold.
    pub fn forbid_on(&mut self, stream: Stream, what: &str) -> Status {
        self.forbid_implicit(stream)?;
        self.forbid(Error::CaptureUnsupported, what, |it| it.has(stream))
    }

    pub fn forbid_waiting_for(&mut self, context: Handle) -> Status {
        self.forbid(Error::CaptureUnsupported, "a wait for its context", |it| {
            it.streams.iter().any(|(own, _)| own.context == context)
        })
    }

    pub fn forbid_query_of(&mut self, event: &CapturedEvent) -> Status {
        let rule = "a query of one of its events";
        self.forbid(Error::CapturedEvent, rule, |it| it.graph == event.graph)?;
        Err(Error::CapturedEvent)
    }

    fn forbid_implicit(&mut self, stream: Stream) -> Status {
        let rule = "a use of the legacy stream";
        self.forbid(Error::CaptureImplicit, rule, |it| it.blocks(stream))
    }

    /// The capture that takes the next work of `stream`. Fails if the stream can take none.
    fn receiving(&mut self, stream: Stream) -> Status<Option<&mut Capture>> {
        self.forbid_implicit(stream)?;
        match self.ongoing.iter_mut().find(|capture| capture.has(stream)) {
            Some(capture) if capture.is_invalidated => Err(Error::CaptureInvalidated),
            found => Ok(found),
        }
    }

    /// The graph that takes the next work of `stream`, if any.
    pub fn graph_of(&mut self, stream: Stream) -> Status<Option<Handle>> {
        Ok(self.receiving(stream)?.map(|capture| capture.graph))
    }

    /// `None` if `stream` is not being captured.
    pub fn record(&mut self, stream: Stream) -> Status<Option<CapturedEvent>> {
        Ok(self.receiving(stream)?.map(|capture| CapturedEvent {
            graph: capture.graph,
            nodes: capture.dependencies(stream).clone(),
        }))
    }

    /// Forks the event's capture into `stream`, or joins two of its streams.
    pub fn wait(&mut self, stream: Stream, event: &CapturedEvent) -> Status {
        let own = self.graph_of(stream)?;
        let is_source = |capture: &Capture| capture.graph == event.graph;
        let source = (self.ongoing.iter().position(is_source)).ok_or(Error::InvalidValue)?;
        if own.is_some_and(|own| own != event.graph) {
            let rule = "a wait between two captures";
            self.forbid(Error::CaptureMerge, rule, |it| {
                is_source(it) || it.has(stream)
            })?;
        }
        if stream.is_legacy() {
            self.forbid(
                Error::CaptureImplicit,
                "a fork to the legacy stream",
                is_source,
            )?;
        }
        let dependencies = self.ongoing[source].dependencies(stream);
        dependencies.extend(&event.nodes);
        dependencies.sort_unstable();
        dependencies.dedup();
        Ok(())
    }

    /// For a wait for an event that was recorded outside any capture.
    pub fn forbid_outside_wait(&mut self, stream: Stream) -> Status {
        self.receiving(stream)?;
        let rule = "a wait for work outside it";
        self.forbid(Error::CaptureIsolation, rule, |it| it.has(stream))
    }
}

impl Driver {
    /// Submits `work`, or makes a node of it. `function` is the kernel of a launch.
    pub(super) fn enqueue(
        &mut self,
        stream: Stream,
        work: Work,
        function: Option<Handle>,
    ) -> Status {
        if self.captures.receiving(stream)?.is_none() {
            self.submit(stream, work);
            return Ok(());
        }
        let handle = self.new_handle();
        let capture = (self.captures.receiving(stream)?).ok_or(Error::IllegalState)?;
        let earlier = std::mem::replace(capture.dependencies(stream), vec![handle]);
        let graph = (self.graphs.get_mut(&capture.graph)).ok_or(Error::IllegalState)?;
        let node = Node {
            function,
            work,
            dependencies: BTreeSet::from_iter(earlier),
        };
        graph.nodes.insert(handle, node);
        Ok(())
    }

    /// Ends the captures that began in a stream that `is_gone`.
    pub(super) fn abandon_captures(&mut self, is_gone: impl Fn(Stream) -> bool) {
        let ended = (self.captures.ongoing).extract_if(.., |capture| is_gone(capture.streams[0].0));
        for capture in Vec::from_iter(ended) {
            self.release_graph_memory(capture.graph);
            self.graphs.remove(&capture.graph);
        }
    }

    /// A capture's allocations are there for its calls to be checked against, and then only in launches.
    fn release_graph_memory(&mut self, graph: Handle) {
        let addresses = self.graphs.get(&graph).map(Graph::allocations);
        let addresses = addresses.unwrap_or_default();
        (self.memory).free_where(|found| addresses.contains(&found.address));
    }
}

pub fn begin(driver: &mut Driver, stream: Handle, mode: u32) -> Status {
    let stream = driver.stream(stream)?;
    if mode > RELAXED {
        return Err(Error::InvalidValue);
    } else if stream.is_legacy() {
        return Err(Error::CaptureUnsupported);
    } else if driver.captures.has(stream) {
        return Err(Error::IllegalState);
    }
    let graph = driver.new_handle();
    driver.graphs.insert(graph, Graph::default());
    driver.captures.ongoing.push(Capture {
        graph,
        mode,
        thread: this_thread(),
        is_invalidated: false,
        streams: vec![(stream, Vec::new())],
    });
    Ok(())
}

pub fn end(driver: &mut Driver, stream: Handle, out: Out<Handle>) -> Status {
    let (stream, captures) = (driver.stream(stream)?, &mut driver.captures);
    out.set_if_wanted(0);
    captures.forbid(Error::CaptureUnmatched, "an end in another stream", |it| {
        it.has(stream) && it.streams[0].0 != stream
    })?;
    let position = captures.ongoing.iter().position(|it| it.has(stream));
    let capture = captures
        .ongoing
        .remove(position.ok_or(Error::IllegalState)?);
    driver.release_graph_memory(capture.graph);
    let graph = driver.graphs.remove(&capture.graph).unwrap_or_default();
    let joined = graph.leading_to(&capture.streams[0].1);
    let mut last_nodes = capture.streams.iter().flat_map(|(_, nodes)| nodes);
    if capture.mode != RELAXED && capture.thread != this_thread() {
        return Err(Error::CaptureWrongThread);
    } else if capture.is_invalidated {
        return Err(Error::CaptureInvalidated);
    } else if !last_nodes.all(|node| joined.contains(node)) {
        return Err(Error::CaptureUnjoined);
    }
    out.set(capture.graph)?;
    driver.graphs.insert(capture.graph, graph);
    Ok(())
}

/// Writes the `CUstreamCaptureStatus`, and returns the capture if it is active.
fn status(driver: &mut Driver, stream: Stream, out: Out<u32>) -> Status<Option<&mut Capture>> {
    let ongoing = &mut driver.captures.ongoing;
    if ongoing.iter().any(|capture| capture.blocks(stream)) {
        return Err(Error::CaptureImplicit);
    }
    let capture = ongoing.iter_mut().find(|capture| capture.has(stream));
    out.set((capture.as_ref()).map_or(0, |it| 1 + u32::from(it.is_invalidated)))?;
    Ok(capture.filter(|capture| !capture.is_invalidated))
}

pub fn is_capturing(driver: &mut Driver, stream: Handle, out: Out<u32>) -> Status {
    status(driver, driver.stream(stream)?, out).map(drop)
}

pub fn info(driver: &mut Driver, stream: Handle, out: Out<u32>, id: Out<u64>) -> Status {
    if let Some(capture) = status(driver, driver.stream(stream)?, out)? {
        id.set_if_wanted(capture.graph as u64);
    }
    Ok(())
}

pub fn info_v2(
    driver: &mut Driver,
    stream: Handle,
    out: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle>,
    nodes: Out<*const Handle>,
    count: Out<usize>,
) -> Status {
    let stream = driver.stream(stream)?;
    if let Some(capture) = status(driver, stream, out)? {
        id.set_if_wanted(capture.graph as u64);
        graph.set_if_wanted(capture.graph);
        nodes.set_if_wanted(capture.dependencies(stream).as_ptr());
        count.set_if_wanted(capture.dependencies(stream).len());
    }
    Ok(())
}

#[expect(
    clippy::too_many_arguments,
    reason = "the signature is the driver API's"
)]
pub fn info_v3(
    driver: &mut Driver,
    stream: Handle,
    out: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle>,
    nodes: Out<*const Handle>,
    edges: Untyped,
    count: Out<usize>,
) -> Status {
    match edges.address() {
        0 => info_v2(driver, stream, out, id, graph, nodes, count),
        _ => Err(Error::NotSupported),
    }
}

pub fn exchange_mode(driver: &mut Driver, mode: Untyped) -> Status {
    let modes = &mut driver.captures.thread_modes;
    let earlier = match mode.input().get(0)? {
        GLOBAL => modes.remove(&this_thread()),
        new @ ..=RELAXED => modes.insert(this_thread(), new),
        _ => return Err(Error::InvalidValue),
    };
    mode.output().set(earlier.unwrap_or(GLOBAL))
}

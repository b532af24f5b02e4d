//! Graphs of kernel nodes.

use super::abi::{In, Out, Untyped};
use super::launch::Configuration;
use super::queue::{Ticket, Work};
use super::status::{Error, Status};
use super::{Driver, Handle};
use crate::exec::Launch;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// `CUDA_KERNEL_NODE_PARAMS_v1`, with which `_v2` starts. The later fields count only if `function`
/// is null, and name a kernel of the library API, which is not offered.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelNodeParameters {
    function: Handle,
    configuration: Configuration,
    arguments: In<Untyped>,
    extra: In<Untyped>,
}

#[derive(Clone)]
struct Node {
    function: Handle,
    launch: Arc<Launch>,
    dependencies: BTreeSet<Handle>,
}

#[derive(Default)]
pub struct Graph {
    nodes: BTreeMap<Handle, Node>,
}

/// A graph as it was when it was instantiated.
pub struct Executable {
    /// In the order in which they run.
    nodes: Vec<Node>,
    /// The end of its latest launch, which the next one waits for.
    last_launch: Option<Ticket>,
}

impl Graph {
    /// Takes the newest node that may run, so that a missing dependency shows every time.
    fn running_order(&self) -> Vec<Node> {
        let mut waiting = BTreeMap::new();
        let mut dependents = BTreeMap::<Handle, Vec<Handle>>::new();
        let mut ready = BTreeSet::new();
        for (&handle, node) in &self.nodes {
            waiting.insert(handle, node.dependencies.len());
            ready.extend(node.dependencies.is_empty().then_some(handle));
            for &dependency in &node.dependencies {
                dependents.entry(dependency).or_default().push(handle);
            }
        }
        let mut order = Vec::new();
        while let Some(handle) = ready.pop_last() {
            order.push(self.nodes[&handle].clone());
            for dependent in dependents.remove(&handle).unwrap_or_default() {
                let count = waiting.entry(dependent).or_default();
                *count -= 1;
                ready.extend((*count == 0).then_some(dependent));
            }
        }
        order
    }
}

pub fn create(driver: &mut Driver, out: Out<Handle>, flags: u32) -> Status {
    if flags != 0 {
        return Err(Error::InvalidValue);
    }
    let handle = driver.new_handle();
    out.set(handle)?;
    driver.graphs.insert(handle, Graph::default());
    Ok(())
}

pub fn add_kernel_node(
    driver: &mut Driver,
    out: Out<Handle>,
    graph: Handle,
    dependencies: In<Handle>,
    count: usize,
    parameters: In<KernelNodeParameters>,
) -> Status {
    let KernelNodeParameters {
        function,
        configuration,
        arguments,
        extra,
    } = parameters.get(0)?;
    let dependencies = (0..count).map(|index| dependencies.get(index));
    let node = Node {
        function,
        launch: driver.prepare_launch(function, configuration, arguments, extra)?,
        dependencies: dependencies.collect::<Status<_>>()?,
    };
    let handle = driver.new_handle();
    let Graph { nodes } = driver.graphs.get_mut(&graph).ok_or(Error::InvalidValue)?;
    let has_duplicates = node.dependencies.len() != count;
    if has_duplicates || !node.dependencies.iter().all(|it| nodes.contains_key(it)) {
        return Err(Error::InvalidValue);
    }
    out.set(handle)?;
    nodes.insert(handle, node);
    Ok(())
}

pub fn destroy(driver: &mut Driver, graph: Handle) -> Status {
    driver
        .graphs
        .remove(&graph)
        .map(drop)
        .ok_or(Error::InvalidValue)
}

/// The flags concern allocation nodes, priorities and launches by kernels, of which there are none.
pub fn instantiate(driver: &mut Driver, out: Out<Handle>, graph: Handle, flags: u64) -> Status {
    if flags != 0 {
        return Err(Error::NotSupported);
    }
    driver.contexts.current()?;
    let graph = driver.graphs.get(&graph).ok_or(Error::InvalidValue)?;
    let executable = Executable {
        nodes: graph.running_order(),
        last_launch: None,
    };
    let handle = driver.new_handle();
    out.set(handle)?;
    driver.executables.insert(handle, executable);
    Ok(())
}

pub fn launch(driver: &mut Driver, handle: Handle, stream: Handle) -> Status {
    let stream = driver.stream(stream)?;
    let executable = driver.executables.get(&handle).ok_or(Error::InvalidValue)?;
    let mut work = Vec::from_iter(executable.last_launch.map(Work::Wait));
    for node in &executable.nodes {
        if driver.function(node.function)?.context != stream.context {
            return Err(Error::InvalidValue);
        }
        work.push(Work::Launch(node.launch.clone()));
    }
    let mut last_launch = None;
    for work in work {
        last_launch = Some(driver.submit(stream, work));
    }
    let executable = driver.executables.entry(handle);
    executable.and_modify(|executable| executable.last_launch = last_launch);
    Ok(())
}

/// Its launches stay in the queue.
pub fn destroy_executable(driver: &mut Driver, executable: Handle) -> Status {
    driver
        .executables
        .remove(&executable)
        .map(drop)
        .ok_or(Error::InvalidValue)
}

//! Graphs. Kernel nodes can be added by hand, and the other kinds come from [capture](super::capture).

use super::abi::{In, Out, Untyped};
use super::launch::Configuration;
use super::queue::{Ticket, Work};
use super::status::{Error, Status};
use super::user_object::UserObject;
use super::{Driver, Handle};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

// `CUgraphInstantiate_flags`
const AUTO_FREE_ON_LAUNCH: u64 = 1;
const USE_NODE_PRIORITY: u64 = 8;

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
pub struct Node {
    /// Of a kernel node.
    pub function: Option<Handle>,
    pub work: Work,
    pub dependencies: BTreeSet<Handle>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: BTreeMap<Handle, Node>,
    pub user_objects: Vec<Arc<UserObject>>,
}

/// A graph as it was when it was instantiated.
pub struct Executable {
    graph: Handle,
    /// In the order in which they run.
    nodes: Vec<Node>,
    user_objects: Vec<Arc<UserObject>>,
    /// The allocations that outlast a launch.
    unfreed: BTreeSet<u64>,
    frees_on_launch: bool,
    /// The end of its latest launch, which the next one waits for.
    last_launch: Option<Ticket>,
}

impl Graph {
    pub fn allocations(&self) -> BTreeSet<u64> {
        let addresses = self.nodes.values().filter_map(|node| match &node.work {
            Work::Allocate(allocation) => Some(allocation.address),
            _ => None,
        });
        addresses.collect()
    }

    /// Those of its allocations that it has no free node for.
    pub fn unfreed(&self) -> BTreeSet<u64> {
        let mut addresses = self.allocations();
        for node in self.nodes.values() {
            if let Work::Free(address) = node.work {
                addresses.remove(&address);
            }
        }
        addresses
    }

    /// The nodes `last`, and all that they depend on.
    pub fn leading_to(&self, last: &[Handle]) -> BTreeSet<Handle> {
        let mut found = BTreeSet::from_iter(last.iter().copied());
        for (handle, node) in self.nodes.iter().rev() {
            if found.contains(handle) {
                found.extend(&node.dependencies);
            }
        }
        found
    }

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
        function: Some(function),
        work: Work::Launch(driver.prepare_launch(function, configuration, arguments, extra)?),
        dependencies: dependencies.collect::<Status<_>>()?,
    };
    let handle = driver.new_handle();
    let Graph { nodes, .. } = driver.graphs.get_mut(&graph).ok_or(Error::InvalidValue)?;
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

/// With room for none, it only counts them.
pub fn nodes(driver: &mut Driver, graph: Handle, out: Untyped, count: Untyped) -> Status {
    let Graph { nodes, .. } = driver.graphs.get(&graph).ok_or(Error::InvalidValue)?;
    if out.address() == 0 {
        return count.output().set(nodes.len());
    }
    let room = count.input::<usize>().get(0)?;
    let handles = nodes.keys().copied().chain(std::iter::repeat(0));
    for (position, handle) in handles.take(room).enumerate() {
        out.output().set_at(position, handle)?;
    }
    count.output().set(nodes.len().min(room))
}

/// The older revisions' later arguments are for a log, which is left as it is.
pub fn instantiate_plainly(driver: &mut Driver, out: Out<Handle>, graph: Handle) -> Status {
    instantiate(driver, out, graph, 0)
}

pub fn instantiate(driver: &mut Driver, out: Out<Handle>, source: Handle, flags: u64) -> Status {
    if flags & !(AUTO_FREE_ON_LAUNCH | USE_NODE_PRIORITY) != 0 {
        return Err(Error::NotSupported);
    }
    driver.contexts.current()?;
    let graph = driver.graphs.get(&source).ok_or(Error::InvalidValue)?;
    let is_memory_node = |node: &Node| matches!(node.work, Work::Allocate(_) | Work::Free(_));
    if graph.nodes.values().any(is_memory_node)
        && (driver.executables.values()).any(|other| other.graph == source)
    {
        return Err(Error::NotSupported);
    }
    let executable = Executable {
        graph: source,
        nodes: graph.running_order(),
        user_objects: graph.user_objects.clone(),
        unfreed: graph.unfreed(),
        frees_on_launch: flags & AUTO_FREE_ON_LAUNCH != 0,
        last_launch: None,
    };
    let handle = driver.new_handle();
    out.set(handle)?;
    driver.executables.insert(handle, executable);
    Ok(())
}

pub fn launch(driver: &mut Driver, handle: Handle, stream: Handle) -> Status {
    let stream = driver.stream(stream)?;
    driver.captures.forbid_on(stream, "cuGraphLaunch")?;
    let executable = driver.executables.get(&handle).ok_or(Error::InvalidValue)?;
    let mut work = Vec::from_iter(executable.last_launch.map(Work::Wait));
    for node in &executable.nodes {
        if let Some(function) = node.function
            && driver.function(function)?.context != stream.context
        {
            return Err(Error::InvalidValue);
        }
        work.push(node.work.clone());
    }
    if !executable.user_objects.is_empty() {
        work.push(Work::Release(executable.user_objects.clone()));
    }
    let (unfreed, frees_on_launch) = (executable.unfreed.clone(), executable.frees_on_launch);
    if !unfreed.is_empty() && !frees_on_launch {
        driver.finish_frees();
        if (unfreed.iter()).any(|&address| driver.memory.find(address).is_some()) {
            return Err(Error::InvalidValue);
        }
    }
    let mut last_launch = None;
    for work in work {
        // Later calls may name it before the launch has run.
        if let Work::Allocate(allocation) = &work
            && unfreed.contains(&allocation.address)
        {
            driver.memory.restore(allocation);
        }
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

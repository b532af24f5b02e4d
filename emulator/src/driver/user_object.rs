//! User objects: a program's resources, which last as long as the graphs that use them.

use super::abi::Out;
use super::status::{Error, Status};
use super::stream::HostFunction;
use super::{Driver, Handle};
use std::sync::Arc;

const CU_USER_OBJECT_NO_DESTRUCTOR_SYNC: u32 = 1;
const CU_GRAPH_USER_OBJECT_MOVE: u32 = 1;

/// Graphs, executable graphs and their launches each hold one reference.
pub struct UserObject {
    destroy: extern "C" fn(data: usize),
    data: usize,
}

impl Drop for UserObject {
    fn drop(&mut self) {
        (self.destroy)(self.data);
    }
}

pub fn create(
    driver: &mut Driver,
    out: Out<Handle>,
    data: usize,
    destroy: HostFunction,
    count: u32,
    flags: u32,
) -> Status {
    let (Some(destroy), 1.., CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) = (destroy, count, flags) else {
        return Err(Error::InvalidValue);
    };
    let handle = driver.new_handle();
    out.set(handle)?;
    let object = Arc::new(UserObject { destroy, data });
    driver.user_objects.insert(handle, (object, count));
    Ok(())
}

pub fn release(driver: &mut Driver, object: Handle, count: u32) -> Status {
    let (_, owned) = (driver.user_objects.get_mut(&object)).ok_or(Error::InvalidValue)?;
    *owned = owned.checked_sub(count).ok_or(Error::InvalidValue)?;
    if *owned == 0 {
        driver.user_objects.remove(&object);
    }
    Ok(())
}

pub fn give_to_graph(
    driver: &mut Driver,
    graph: Handle,
    object: Handle,
    count: u32,
    flags: u32,
) -> Status {
    let (Some(graph), Some((shared, _)), 1..) = (
        driver.graphs.get_mut(&graph),
        driver.user_objects.get(&object),
        count,
    ) else {
        return Err(Error::InvalidValue);
    };
    graph.user_objects.push(shared.clone());
    match flags {
        CU_GRAPH_USER_OBJECT_MOVE => release(driver, object, count),
        _ => Ok(()),
    }
}

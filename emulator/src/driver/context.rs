//! Contexts, and each thread's stack of them.

use super::abi::{self, Out, Untyped};
use super::status::{Error, Status};
use super::{Driver, Handle};
use crate::card;
use std::collections::BTreeMap;
use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A card's primary context keeps its handle when it is destroyed and made again.
pub const fn primary(device: usize) -> Handle {
    0x1000 + 16 * device
}

fn is_primary(context: Handle) -> bool {
    (0..card::MAX_DEVICES).any(|device| context == primary(device))
}

struct Context {
    /// Unlike the handle, never the same for two lives of the primary context.
    id: u64,
    device: usize,
    flags: u32,
    /// Once a kernel has failed, every call in the context returns its error.
    failure: Option<Error>,
}

#[derive(Default)]
pub struct Contexts {
    live: BTreeMap<Handle, Context>,
    /// By [`this_thread`]. Thread-local storage would be gone before the exit handlers run.
    stacks: BTreeMap<usize, Vec<Handle>>,
    primary_retains: [u32; card::MAX_DEVICES],
    primary_flags: [u32; card::MAX_DEVICES],
}

/// A number that no other thread has had.
pub fn this_thread() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Ordering::Relaxed));
    NUMBER.with(|&number| number)
}

impl Contexts {
    fn top(&self) -> Option<Handle> {
        self.stacks.get(&this_thread())?.last().copied()
    }

    fn push(&mut self, context: Handle) {
        self.stacks.entry(this_thread()).or_default().push(context);
    }

    fn pop(&mut self) -> Option<Handle> {
        let stack = self.stacks.get_mut(&this_thread())?;
        let top = stack.pop();
        if stack.is_empty() {
            self.stacks.remove(&this_thread());
        }
        top
    }

    /// The context that `handle` names, where null means the current one.
    fn get(&self, handle: Handle) -> Status<&Context> {
        let handle = if handle == 0 {
            self.top().ok_or(Error::InvalidContext)?
        } else {
            handle
        };
        self.live.get(&handle).ok_or(Error::ContextIsDestroyed)
    }

    /// Fails unless work can be done in `context`.
    pub fn check(&self, context: Handle) -> Status {
        self.get(context)?.failure.map_or(Ok(()), Err)
    }

    pub fn current(&self) -> Status<Handle> {
        let context = self.top().ok_or(Error::InvalidContext)?;
        self.check(context).map(|()| context)
    }

    pub fn device(&self, context: Handle) -> Status<usize> {
        Ok(self.get(context)?.device)
    }

    pub fn set_failed(&mut self, context: Handle, error: Error) {
        if let Some(context) = self.live.get_mut(&context) {
            context.failure = Some(error);
        }
    }
}

impl Driver {
    /// The current context, whose card is then the one that memory is about.
    pub(super) fn select_current(&mut self) -> Status<Handle> {
        let context = self.contexts.current()?;
        self.memory.select(self.contexts.device(context)?);
        Ok(context)
    }

    /// In exclusive-process mode, fails while another process has a context on the card.
    fn claim(&mut self, device: usize) -> Status {
        if let Some(folder) = &self.settings.exclusive
            && !self.card_locks.contains_key(&device)
        {
            let path = folder.join(format!("card{device}.lock"));
            let file = File::create(&path).map_err(|error| {
                let message = format!("cannot write {}: {error}", path.display());
                self.fail(Error::DeviceUnavailable, message)
            })?;
            if !abi::try_lock(&file) {
                return Err(Error::DeviceUnavailable);
            }
            self.card_locks.insert(device, file);
        }
        Ok(())
    }

    fn open_context(&mut self, handle: Handle, device: usize, flags: u32) {
        let id = self.new_handle() as u64;
        self.contexts.live.entry(handle).or_insert(Context {
            id,
            device,
            flags,
            failure: None,
        });
    }

    fn close_context(&mut self, context: Handle) {
        self.abandon_captures(|stream| stream.context == context);
        _ = self.finish_context(context);
        self.unload_modules_where(|_, module| module.context == context);
        self.memory
            .free_where(|allocation| allocation.owner == context);
        self.streams.retain(|_, stream| stream.context != context);
        self.events.retain(|_, event| event.context != context);
        self.contexts.live.remove(&context);
        let live = &self.contexts.live;
        (self.card_locks).retain(|&card, _| live.values().any(|other| other.device == card));
    }
}

pub fn create(driver: &mut Driver, out: Out<Handle>, flags: u32, device: i32) -> Status {
    let device = driver.device(device)?;
    out.check()?;
    driver.claim(device)?;
    let handle = driver.new_handle();
    out.set(handle)?;
    driver.open_context(handle, device, flags);
    driver.contexts.push(handle);
    Ok(())
}

pub fn create_v3(
    driver: &mut Driver,
    out: Out<Handle>,
    _affinity: Untyped,
    count: i32,
    flags: u32,
    device: i32,
) -> Status {
    if count != 0 {
        return Err(Error::NotSupported);
    }
    create(driver, out, flags, device)
}

pub fn create_v4(
    driver: &mut Driver,
    out: Out<Handle>,
    _options: Untyped,
    flags: u32,
    device: i32,
) -> Status {
    create(driver, out, flags, device)
}

pub fn destroy(driver: &mut Driver, context: Handle) -> Status {
    if is_primary(context) || !driver.contexts.live.contains_key(&context) {
        return Err(Error::InvalidContext);
    }
    driver.close_context(context);
    if driver.contexts.top() == Some(context) {
        driver.contexts.pop();
    }
    Ok(())
}

pub fn retain_primary(driver: &mut Driver, out: Out<Handle>, device: i32) -> Status {
    let device = driver.device(device)?;
    out.check()?;
    driver.claim(device)?;
    out.set(primary(device))?;
    driver.open_context(
        primary(device),
        device,
        driver.contexts.primary_flags[device],
    );
    driver.contexts.primary_retains[device] += 1;
    Ok(())
}

pub fn release_primary(driver: &mut Driver, device: i32) -> Status {
    let device = driver.device(device)?;
    let retains = &mut driver.contexts.primary_retains[device];
    *retains = retains.checked_sub(1).ok_or(Error::InvalidContext)?;
    if *retains == 0 {
        driver.close_context(primary(device));
    }
    Ok(())
}

pub fn reset_primary(driver: &mut Driver, device: i32) -> Status {
    let device = driver.device(device)?;
    driver.close_context(primary(device));
    Ok(())
}

pub fn set_primary_flags(driver: &mut Driver, device: i32, flags: u32) -> Status {
    let device = driver.device(device)?;
    driver.contexts.primary_flags[device] = flags;
    Ok(())
}

pub fn primary_state(
    driver: &mut Driver,
    device: i32,
    flags: Out<u32>,
    active: Out<i32>,
) -> Status {
    let device = driver.device(device)?;
    flags.set(driver.contexts.primary_flags[device])?;
    active.set(driver.contexts.live.contains_key(&primary(device)).into())
}

pub fn push(driver: &mut Driver, context: Handle) -> Status {
    if !is_primary(context) && !driver.contexts.live.contains_key(&context) {
        return Err(Error::InvalidContext);
    }
    driver.contexts.push(context);
    Ok(())
}

pub fn pop(driver: &mut Driver, out: Out<Handle>) -> Status {
    out.set_if_wanted(driver.contexts.pop().ok_or(Error::InvalidContext)?);
    Ok(())
}

pub fn set_current(driver: &mut Driver, context: Handle) -> Status {
    let replaced = driver.contexts.pop();
    if context == 0 {
        return Ok(());
    }
    push(driver, context).inspect_err(|_| {
        replaced
            .into_iter()
            .for_each(|old| driver.contexts.push(old))
    })
}

pub fn get_current(driver: &mut Driver, out: Out<Handle>) -> Status {
    out.set(driver.contexts.top().unwrap_or(0))
}

pub fn get_device(driver: &mut Driver, out: Out<i32>) -> Status {
    device_of(driver, out, 0)
}

pub fn device_of(driver: &mut Driver, out: Out<i32>, context: Handle) -> Status {
    out.set(driver.contexts.device(context)? as i32)
}

pub fn get_id(driver: &mut Driver, context: Handle, out: Out<u64>) -> Status {
    out.set(driver.contexts.get(context)?.id)
}

pub fn get_flags(driver: &mut Driver, out: Out<u32>) -> Status {
    out.set(driver.contexts.get(0)?.flags)
}

pub fn api_version(driver: &mut Driver, context: Handle, out: Out<u32>) -> Status {
    driver.contexts.get(context)?;
    out.set(3020)
}

pub fn synchronize(driver: &mut Driver) -> Status {
    synchronize_given(driver, driver.contexts.current()?)
}

pub fn synchronize_given(driver: &mut Driver, context: Handle) -> Status {
    if context == 0 {
        synchronize(driver)
    } else {
        driver.captures.forbid_waiting_for(context)?;
        driver.finish_context(context)
    }
}

/// `CU_LIMIT_STACK_SIZE`. There is no heap and no `printf` buffer to limit.
const STACK_SIZE: u32 = 0;

pub fn get_limit(driver: &mut Driver, out: Out<usize>, limit: u32) -> Status {
    set_limit(driver, limit, 0)?;
    out.set(card::MAX_LOCAL_BYTES)
}

pub fn set_limit(driver: &mut Driver, limit: u32, value: usize) -> Status {
    driver.contexts.current()?;
    match limit {
        STACK_SIZE if value <= card::MAX_LOCAL_BYTES => Ok(()),
        STACK_SIZE => Err(Error::InvalidValue),
        _ => Err(Error::UnsupportedLimit),
    }
}

/// Preferences about caches and banks, which a driver is free to ignore.
pub fn set_preference(driver: &mut Driver, _preference: u32) -> Status {
    driver.contexts.current().map(drop)
}

pub fn get_preference(driver: &mut Driver, out: Out<u32>) -> Status {
    driver.contexts.current()?;
    out.set(0)
}

pub fn priority_range(driver: &mut Driver, least: Out<i32>, greatest: Out<i32>) -> Status {
    driver.contexts.current()?;
    least.set_if_wanted(0);
    greatest.set_if_wanted(0);
    Ok(())
}

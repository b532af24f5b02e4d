//! Which CUDA context a call runs in.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use crate::context::Context;
use crate::driver::{CaptureMode, ContextHandle, Device, Driver};
use crate::problem::Result;
use crate::{decision, lock};

/// By handle, so that a destroyed context's entry goes when the driver reuses its handle.
static CONTEXTS: Mutex<BTreeMap<ContextHandle, Arc<Context>>> = Mutex::new(BTreeMap::new());

/// Keeps a context current on this thread, and leaves the thread as it was found when dropped.
pub(crate) struct Current {
    context: Arc<Context>,
    _relaxed: Relaxed,
    _pushed: Option<Pushed>,
}

/// Lets this thread load, allocate and wait for its own streams while any stream is being captured,
/// which would otherwise invalidate that capture. No graph needs those calls to be replayed.
struct Relaxed(&'static Driver, CaptureMode);

impl Relaxed {
    fn enter(driver: &'static Driver) -> Result<Self> {
        Ok(Self(
            driver,
            driver.exchange_capture_mode(CaptureMode::RELAXED)?,
        ))
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // The driver module has logged a failure, and there is nothing else to try.
        let _ = self.0.exchange_capture_mode(self.1);
    }
}

/// A context on top of this thread's stack.
struct Pushed(&'static Driver, PhantomData<*const ()>);

impl Drop for Pushed {
    fn drop(&mut self) {
        // The driver module has logged a failure, and there is nothing else to try.
        let _ = self.0.pop_context();
    }
}

/// Makes another thread's context current on a helper.
pub(crate) struct Entered {
    _relaxed: Relaxed,
    _pushed: Pushed,
}

impl Entered {
    pub fn new(context: &Context) -> Result<Self> {
        context.driver.push_context(context.handle)?;
        let pushed = Pushed(context.driver, PhantomData);
        Ok(Self {
            _relaxed: Relaxed::enter(context.driver)?,
            _pushed: pushed,
        })
    }
}

impl Current {
    /// Takes the caller's current context, or else the primary context of the first visible device.
    pub fn enter() -> Result<Self> {
        Self::find().inspect(|current| decision::connected(current.card.speeds))
    }

    fn find() -> Result<Self> {
        let driver = Driver::get()?;
        let Some(handle) = driver.current_context()? else {
            return Self::primary(driver, driver.first_device()?);
        };
        match context(driver, handle) {
            Ok(context) => Ok(Self {
                context,
                _relaxed: Relaxed::enter(driver)?,
                _pushed: None,
            }),
            // A context stays current when it is reset, or destroyed by another thread. The work
            // stays on its card, since the others may belong to other processes.
            Err(problem) if problem.is_destroyed_context() => {
                let device = lock(&CONTEXTS).get(&handle).map(|old| old.card.device);
                Self::primary(driver, device.ok_or(problem)?)
            }
            Err(problem) => Err(problem),
        }
    }

    fn primary(driver: &'static Driver, device: Device) -> Result<Self> {
        let handle = primary_context(driver, device)?;
        driver.push_context(handle)?;
        let pushed = Pushed(driver, PhantomData);
        Ok(Self {
            context: context(driver, handle)?,
            _relaxed: Relaxed::enter(driver)?,
            _pushed: Some(pushed),
        })
    }
}

impl Deref for Current {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// What the runtime keeps for the current context. Handles are reused, but ids are not.
fn context(driver: &'static Driver, handle: ContextHandle) -> Result<Arc<Context>> {
    let id = driver.context_id(handle)?;
    let mut contexts = lock(&CONTEXTS);
    if let Some(known) = contexts.get(&handle).filter(|known| known.id == id) {
        return Ok(known.clone());
    }
    let context = Arc::new(Context::new(driver, handle, id)?);
    contexts.insert(handle, context.clone());
    Ok(context)
}

/// Retained for good, since releasing it would unload the modules and free the pool. After a reset
/// it takes another retain to bring it back.
fn primary_context(driver: &Driver, device: Device) -> Result<ContextHandle> {
    static RETAINED: Mutex<BTreeMap<Device, ContextHandle>> = Mutex::new(BTreeMap::new());
    let mut retained = lock(&RETAINED);
    if let Some(&handle) = retained.get(&device)
        && driver.primary_context_is_active(device)?
    {
        return Ok(handle);
    }
    let handle = driver.retain_primary_context(device)?;
    retained.insert(device, handle);
    Ok(handle)
}

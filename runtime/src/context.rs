//! What the runtime keeps for each CUDA context: modules, idle memory and idle streams.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock};

use crate::driver::{Attribute, ContextHandle, Driver, Function, Module, Stream};
use crate::lock;
use crate::pool::{Block, Pool};
use crate::problem::{Problem, Result};
use crate::program::Program;
use crate::settings::SETTINGS;

/// The facts about a device that the runtime acts on.
pub(crate) struct Card {
    pub name: String,
    pub arch: i32,
    pub max_blocks: i64,
    pub max_pitch: usize,
}

impl Card {
    fn of_current_context(driver: &Driver) -> Result<Self> {
        let device = driver.current_device()?;
        let attribute = |which| driver.attribute(device, which);
        Ok(Self {
            name: driver.device_name(device)?,
            arch: 10 * attribute(Attribute::ComputeCapabilityMajor)?
                + attribute(Attribute::ComputeCapabilityMinor)?,
            max_blocks: attribute(Attribute::MaxGridDimX)?.into(),
            max_pitch: usize::try_from(attribute(Attribute::MaxPitch)?).unwrap_or(0),
        })
    }
}

/// A program as one context has loaded it.
pub(crate) struct LoadedProgram {
    pub arch: i32,
    module: Module,
    /// Looked up on first launch, since not every image need have every kernel.
    functions: Box<[OnceLock<Function>]>,
}

/// The runtime's share of one context. Reached only through [`Current`].
pub(crate) struct Context {
    pub driver: &'static Driver,
    pub card: Card,
    programs: Mutex<BTreeMap<u64, Result<Arc<LoadedProgram>>>>,
    pool: Mutex<Pool>,
    streams: Mutex<Vec<Stream>>,
}

/// Keeps a context current on this thread, and leaves the thread as it was found when dropped.
pub(crate) struct Current {
    context: Arc<Context>,
    _pushed: Option<Pushed>,
}

/// The primary context, on top of this thread's stack.
struct Pushed(&'static Driver, PhantomData<*const ()>);

impl Drop for Pushed {
    fn drop(&mut self) {
        // The driver module has logged a failure, and there is nothing else to try.
        let _ = self.0.pop_context();
    }
}

impl Current {
    /// Takes the caller's current context, or else the primary context of the first device.
    pub fn enter() -> Result<Self> {
        static CONTEXTS: Mutex<BTreeMap<u64, Arc<Context>>> = Mutex::new(BTreeMap::new());

        let driver = Driver::get()?;
        let (handle, pushed) = match driver.current_context()? {
            Some(handle) => (handle, None),
            None => {
                let handle = primary_context(driver)?;
                driver.push_context(handle)?;
                (handle, Some(Pushed(driver, PhantomData)))
            }
        };
        let id = driver.context_id(handle)?;
        let mut contexts = lock(&CONTEXTS);
        let context = match contexts.get(&id) {
            Some(context) => context.clone(),
            None => contexts
                .entry(id)
                .or_insert(Arc::new(Context::new(driver)?))
                .clone(),
        };
        Ok(Self {
            context,
            _pushed: pushed,
        })
    }
}

impl Deref for Current {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// Retained once and for good: releasing it would unload the modules and free the pool.
fn primary_context(driver: &Driver) -> Result<ContextHandle> {
    static PRIMARY: Mutex<Option<ContextHandle>> = Mutex::new(None);
    let mut primary = lock(&PRIMARY);
    match *primary {
        Some(handle) => Ok(handle),
        None => Ok(*primary.insert(driver.retain_primary_context(driver.first_device()?)?)),
    }
}

impl Context {
    fn new(driver: &'static Driver) -> Result<Self> {
        let card = Card::of_current_context(driver)?;
        tracing::info!(device = card.name, arch = card.arch, "new context");
        Ok(Self {
            driver,
            card,
            programs: Mutex::default(),
            pool: Mutex::new(Pool::new(SETTINGS.pool_bytes)),
            streams: Mutex::default(),
        })
    }

    /// Loads `program` on first use. A refusal is remembered too, unless memory was short.
    pub fn program(&self, program: Program) -> Result<Arc<LoadedProgram>> {
        let mut programs = lock(&self.programs);
        if let Some(known) = programs.get(&program.id()) {
            return known.clone();
        }
        let loaded = self.load(program).map(Arc::new);
        if !loaded.as_ref().is_err_and(Problem::is_out_of_memory) {
            programs.insert(program.id(), loaded.clone());
        }
        loaded
    }

    fn load(&self, program: Program) -> Result<LoadedProgram> {
        let Card { name, arch, .. } = &self.card;
        let mut refusal = Problem::Unusable(format!(
            "{name} (sm_{arch}) is older than every architecture that the code was compiled for"
        ));
        for code in program.code_for(*arch) {
            match self.making_room(|| self.driver.load_module(code)) {
                Ok(module) => {
                    tracing::info!(arch = code.arch, format = code.format, "loaded module");
                    let functions = (0..program.kernel_count())
                        .map(|_| OnceLock::new())
                        .collect();
                    return Ok(LoadedProgram {
                        arch: code.arch,
                        module,
                        functions,
                    });
                }
                Err(problem) if problem.is_out_of_memory() => return Err(problem),
                Err(problem) => refusal = problem,
            }
        }
        Err(refusal)
    }

    /// `kernel` is below the kernel count of `program`, of which `loaded` was made.
    pub fn function(
        &self,
        loaded: &LoadedProgram,
        program: Program,
        kernel: usize,
    ) -> Result<Function> {
        if let Some(function) = loaded.functions[kernel].get() {
            return Ok(*function);
        }
        let function = self.making_room(|| {
            self.driver
                .function(loaded.module, program.kernel_name(kernel))
        })?;
        Ok(*loaded.functions[kernel].get_or_init(|| function))
    }

    /// Runs `call`. If the device is out of memory, frees the pool and tries once more.
    pub fn making_room<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        match call() {
            Err(problem) if problem.is_out_of_memory() => {
                let idle = lock(&self.pool).drain();
                if idle.is_empty() {
                    return Err(problem);
                }
                self.free(idle);
                call()
            }
            result => result,
        }
    }

    pub fn take_memory(&self, bytes: usize) -> Result<Block> {
        if let Some(block) = lock(&self.pool).take(bytes) {
            return Ok(block);
        }
        let address = self.making_room(|| self.driver.allocate(bytes))?;
        tracing::debug!(bytes, "allocated");
        Ok(Block { address, bytes })
    }

    pub fn take_stream(&self) -> Result<Stream> {
        let idle = lock(&self.streams).pop();
        idle.map_or_else(|| self.making_room(|| self.driver.create_stream()), Ok)
    }

    /// Keeps for later sessions a stream with no work in flight, and the memory that it used.
    pub fn recycle(&self, stream: Stream, blocks: Vec<Block>) {
        lock(&self.streams).push(stream);
        for block in blocks {
            let evicted = lock(&self.pool).put(block);
            self.free(evicted);
        }
    }

    /// Gives back to the driver a stream that has failed, and the memory that it used.
    pub fn discard(&self, stream: Stream, blocks: Vec<Block>) {
        // The driver module has logged a failure, and there is nothing else to try.
        let _ = self.driver.destroy_stream(stream);
        self.free(blocks);
    }

    fn free(&self, blocks: Vec<Block>) {
        for block in blocks {
            if self.driver.free(block.address).is_ok() {
                tracing::debug!(bytes = block.bytes, "freed");
            }
        }
    }
}

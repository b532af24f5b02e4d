//! What the runtime keeps for each CUDA context: modules, constants, graphs, idle memory and idle streams.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use polyacc_cost::Specification;

use crate::constants::Constants;
use crate::driver::{
    self, Attribute, ContextHandle, Device, Driver, Function, MemoryPool, Module, Stream,
};
use crate::graphs::Graphs;
use crate::kernels::{self, Kernel};
use crate::lock;
use crate::pool::{Block, Pool};
use crate::problem::{Problem, Result};
use crate::program::{Code, Program};
use crate::settings::SETTINGS;
use crate::staging::Stages;

/// The facts about a device that the runtime acts on.
pub(crate) struct Card {
    pub device: Device,
    pub name: String,
    pub arch: i32,
    pub max_blocks: i64,
    pub max_pitch: usize,
    pub has_memory_pools: bool,
    pub can_prefetch: bool,
    pub speeds: Specification,
    max_shared_bytes: u32,
}

impl Card {
    fn of_current_context(driver: &Driver) -> Result<Self> {
        let device = driver.current_device()?;
        let attribute = |which| driver.attribute(device, which);
        let arch = 10 * attribute(Attribute::ComputeCapabilityMajor)?
            + attribute(Attribute::ComputeCapabilityMinor)?;
        Ok(Self {
            device,
            speeds: speeds(arch.unsigned_abs(), attribute)?,
            has_memory_pools: attribute(Attribute::MemoryPoolsSupported)? != 0,
            can_prefetch: attribute(Attribute::ConcurrentManagedAccess)? != 0,
            name: driver.device_name(device)?,
            arch,
            max_blocks: attribute(Attribute::MaxGridDimX)?.into(),
            max_pitch: usize::try_from(attribute(Attribute::MaxPitch)?).unwrap_or(0),
            max_shared_bytes: u32::try_from(attribute(Attribute::MaxSharedMemoryPerBlockOptIn)?)
                .unwrap_or(0),
        })
    }
}

/// What the driver says of a card, and for the rest what the table has for its architecture.
fn speeds(arch: u32, attribute: impl Fn(Attribute) -> Result<i32>) -> Result<Specification> {
    let of = |which| attribute(which).map(|value| u64::from(value.unsigned_abs()));
    let mut card = Specification::of_arch(arch);
    // Memory moves a bus's width on both edges of its clock.
    let kilobytes = of(Attribute::MemoryClockRate)? * of(Attribute::GlobalMemoryBusWidth)? / 4;
    for (figure, value) in [
        (
            &mut card.multiprocessors,
            of(Attribute::MultiprocessorCount)?,
        ),
        (&mut card.megahertz, of(Attribute::ClockRate)? / 1000),
        (&mut card.gigabytes_per_second, kilobytes / 1_000_000),
        (&mut card.cache_mib, of(Attribute::L2CacheSize)? >> 20),
        (
            &mut card.double_ratio,
            of(Attribute::SingleToDoublePrecisionPerfRatio)?,
        ),
    ] {
        *figure = u32::try_from(value)
            .ok()
            .filter(|&value| value > 0)
            .unwrap_or(*figure);
    }
    Ok(card)
}

/// A program as one context has loaded it.
pub(crate) struct LoadedProgram {
    pub arch: i32,
    module: Module,
    kernels: Box<[LoadedKernel]>,
}

#[derive(Default)]
struct LoadedKernel {
    /// Looked up on first launch, since not every image need have every kernel.
    function: OnceLock<Function>,
    /// The dynamic shared memory that the driver has been told to allow.
    allowed_shared_bytes: AtomicU32,
    /// Held while raising that, so that one thread cannot lower what another has raised.
    raising: Mutex<()>,
}

/// The runtime's share of one context. Reached only through [`crate::current::Current`].
pub(crate) struct Context {
    pub driver: &'static Driver,
    pub handle: ContextHandle,
    pub id: u64,
    pub card: Card,
    pub graphs: Graphs,
    pub constants: Constants,
    pub stages: Stages,
    programs: Mutex<BTreeMap<u64, Result<Arc<LoadedProgram>>>>,
    own_kernels: Mutex<BTreeMap<Kernel, Function>>,
    pool: Mutex<Pool>,
    streams: Mutex<Vec<Stream>>,
}

impl Context {
    /// For the current context.
    pub fn new(driver: &'static Driver, handle: ContextHandle, id: u64) -> Result<Self> {
        let card = Card::of_current_context(driver)?;
        tracing::info!(device = card.name, arch = card.arch, "new context");
        Ok(Self {
            driver,
            handle,
            id,
            constants: Constants::default(),
            stages: Stages::default(),
            own_kernels: Mutex::default(),
            card,
            graphs: Graphs::new(driver),
            programs: Mutex::default(),
            pool: Mutex::new(Pool::new(SETTINGS.pool_bytes)),
            streams: Mutex::default(),
        })
    }

    /// Loads `program` on first use. A refusal is remembered too, but not a failure that may pass.
    pub fn program(&self, program: Program) -> Result<Arc<LoadedProgram>> {
        let mut programs = lock(&self.programs);
        if let Some(known) = programs.get(&program.id()) {
            return known.clone();
        }
        let loaded = self.load(program).map(Arc::new);
        let may_pass =
            |problem: &Problem| matches!(problem, Problem::Driver(_)) && !is_refusal(problem);
        if !loaded.as_ref().is_err_and(may_pass) {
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
                    let kernels = (0..program.kernel_count())
                        .map(|_| LoadedKernel::default())
                        .collect();
                    return Ok(LoadedProgram {
                        arch: code.arch,
                        module,
                        kernels,
                    });
                }
                Err(problem) if problem.status() == driver::UNSUPPORTED_PTX_VERSION => {
                    refusal = Problem::Unusable(format!(
                        "the driver is too old for the code ({problem})"
                    ));
                }
                // Drivers differ in how they decline a cubin that is too new for them.
                Err(problem)
                    if is_refusal(&problem)
                        || (code.format == "cubin" && !problem.is_out_of_memory()) =>
                {
                    refusal = problem
                }
                Err(problem) => return Err(problem),
            }
        }
        Err(refusal)
    }

    /// One of the runtime's own kernels, loaded on first use.
    pub fn own_kernel(&self, kernel: Kernel) -> Result<Function> {
        let mut known = lock(&self.own_kernels);
        if let Some(&function) = known.get(&kernel) {
            return Ok(function);
        }
        let code = Code::of_ptx(self.card.arch, kernels::PTX);
        let module = self.making_room(|| self.driver.load_module(code))?;
        let function = self.making_room(|| self.driver.function(module, kernel.name()))?;
        known.insert(kernel, function);
        Ok(function)
    }

    /// A kernel, ready for a launch with `shared_bytes` of dynamic shared memory. `kernel` is below
    /// the kernel count of `program`, of which `loaded` was made.
    pub fn function(
        &self,
        loaded: &LoadedProgram,
        program: Program,
        kernel: usize,
        shared_bytes: u32,
    ) -> Result<Function> {
        let known = &loaded.kernels[kernel];
        let function = match known.function.get() {
            Some(&function) => function,
            None => {
                let name = program.kernel_name(kernel);
                let function = self.making_room(|| self.driver.function(loaded.module, name))?;
                *known.function.get_or_init(|| function)
            }
        };
        // Static shared memory counts toward the default of 48 KiB, so any amount may need leave.
        if shared_bytes > known.allowed_shared_bytes.load(Ordering::Acquire) {
            self.allow_shared_bytes(known, function, shared_bytes)?;
        }
        Ok(function)
    }

    #[cold]
    fn allow_shared_bytes(
        &self,
        kernel: &LoadedKernel,
        function: Function,
        bytes: u32,
    ) -> Result<()> {
        let Card {
            name,
            max_shared_bytes,
            ..
        } = &self.card;
        if bytes > *max_shared_bytes {
            return Err(Problem::Unusable(format!(
                "a kernel needs {bytes} bytes of shared memory, and {name} has {max_shared_bytes}"
            )));
        }
        let _raising = lock(&kernel.raising);
        if bytes > kernel.allowed_shared_bytes.load(Ordering::Acquire) {
            self.driver.allow_shared_bytes(function, bytes as i32)?;
            tracing::debug!(bytes, "allowed shared memory");
            kernel.allowed_shared_bytes.store(bytes, Ordering::Release);
        }
        Ok(())
    }

    /// Runs `call`. If the device is out of memory, frees the pool and the graphs and tries again, and
    /// then likewise each constant.
    pub fn making_room<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        let is_full = |outcome: &Result<T>| outcome.as_ref().is_err_and(Problem::is_out_of_memory);
        let mut outcome = call();
        if is_full(&outcome) {
            let idle = lock(&self.pool).drain();
            self.graphs.release();
            self.free(idle);
            outcome = call();
        }
        while is_full(&outcome) && self.constants.evict(self) {
            outcome = call();
        }
        outcome
    }

    pub fn take_memory(&self, bytes: usize) -> Result<Block> {
        if let Some(block) = lock(&self.pool).take(bytes) {
            return Ok(block);
        }
        let address = self.making_room(|| self.driver.allocate(bytes))?;
        tracing::debug!(bytes, "allocated");
        Ok(Block { address, bytes })
    }

    /// Memory for the work that `stream` is given from now on.
    pub fn take_ordered_memory(&self, bytes: usize, stream: Stream) -> Result<u64> {
        // The driver's pools outlive contexts, so there is one for each device.
        static POOLS: Mutex<BTreeMap<Device, MemoryPool>> = Mutex::new(BTreeMap::new());
        let pool = match lock(&POOLS).entry(self.card.device) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => *place.insert(
                self.driver
                    .create_pool(self.card.device, SETTINGS.pool_bytes as u64)?,
            ),
        };
        self.making_room(|| self.driver.allocate_in_order(bytes, pool, stream))
    }

    pub fn take_stream(&self) -> Result<Stream> {
        let idle = lock(&self.streams).pop();
        idle.map_or_else(|| self.making_room(|| self.driver.create_stream()), Ok)
    }

    /// Keeps for later sessions a stream with no work in flight, and the memory that it used.
    pub fn recycle(&self, stream: Option<Stream>, blocks: Vec<Block>) {
        lock(&self.streams).extend(stream);
        // The pool hands out the newest first, so the next call gets the same addresses.
        for block in blocks.into_iter().rev() {
            let evicted = lock(&self.pool).put(block);
            self.free(evicted);
        }
    }

    /// Gives back to the driver a stream that has failed, and the memory that it used.
    pub fn discard(&self, stream: Option<Stream>, blocks: Vec<Block>) {
        // The driver module has logged a failure, and there is nothing else to try.
        let _ = stream.map(|stream| self.driver.destroy_stream(stream));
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

fn is_refusal(problem: &Problem) -> bool {
    driver::REFUSED_IMAGE.contains(&problem.status())
}

//! Modules and their functions.

use super::abi::{In, Out, Untyped};
use super::status::{Error, Status};
use super::{Driver, Handle};
use crate::card::{self, Card};
use crate::load::{self, Kernel};
use crate::ptx;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

/// How cubins and fat binaries start.
const BINARY_MAGIC: [&[u8]; 3] = [b"\x7FELF", b"\x50\xED\x55\xBA", b"\xB1\x43\x62\x46"];

const CU_JIT_INFO_LOG_BUFFER: u32 = 3;
const CU_JIT_ERROR_LOG_BUFFER: u32 = 5;
const CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
const CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: u32 = 9;

pub struct Module {
    pub context: Handle,
    functions: HashMap<String, Handle>,
    variables: HashMap<String, u64>,
}

pub struct Function {
    module: Handle,
    pub context: Handle,
    pub card: Card,
    pub kernel: Arc<Kernel>,
    pub dynamic_shared_limit: usize,
}

impl Driver {
    /// An error comes with the text for the JIT's log.
    fn load_module(&mut self, context: Handle, image: &[u8]) -> Result<Handle, (Error, String)> {
        // To decline an image is not a failed check: programs offer several until one is taken.
        if BINARY_MAGIC.iter().any(|magic| image.starts_with(magic)) {
            return Err((Error::NoBinaryForGpu, "the emulator runs only PTX".into()));
        }
        let text = String::from_utf8_lossy(image);
        let header =
            ptx::parse_header(&text).map_err(|error| (Error::InvalidImage, error.to_string()))?;
        if header.version > self.settings.ptx_version {
            let (major, minor) = self.settings.ptx_version;
            return Err((
                Error::UnsupportedPtxVersion,
                format!("the newest PTX is {major}.{minor}"),
            ));
        }
        let device = self.contexts.device(context).unwrap_or_default();
        let card = self.settings.cards[device];
        let (target, arch) = (header.target, card.arch);
        if target > arch || (header.exact_target && target != arch) {
            return Err((
                Error::InvalidPtx,
                format!("PTX for sm_{target} cannot run on sm_{arch}"),
            ));
        }

        let handle = self.new_handle();
        self.memory.select(device);
        let loaded = load::load(&text, &mut self.memory, handle).map_err(|error| {
            self.memory
                .free_where(|allocation| allocation.owner == handle);
            (
                self.fail(Error::InvalidPtx, error.to_string()),
                error.to_string(),
            )
        })?;
        let mut module = Module {
            context,
            functions: HashMap::new(),
            variables: loaded.variables,
        };
        for kernel in loaded.kernels {
            let function = self.new_handle();
            module.functions.insert(kernel.name.clone(), function);
            let dynamic_shared_limit = card::DEFAULT_SHARED_BYTES - kernel.shared.size();
            self.functions.insert(
                function,
                Function {
                    module: handle,
                    context,
                    card,
                    kernel,
                    dynamic_shared_limit,
                },
            );
        }
        self.modules.insert(handle, module);
        Ok(handle)
    }

    pub(super) fn unload_modules_where(&mut self, doomed: impl Fn(Handle, &Module) -> bool) {
        self.modules.retain(|&handle, module| {
            let is_doomed = doomed(handle, module);
            if is_doomed {
                self.functions
                    .retain(|_, function| function.module != handle);
                self.memory
                    .free_where(|allocation| allocation.owner == handle);
            }
            !is_doomed
        });
    }

    fn module(&self, handle: Handle) -> Status<&Module> {
        let module = self.modules.get(&handle).ok_or(Error::InvalidHandle)?;
        self.contexts.check(module.context).map(|()| module)
    }

    pub(super) fn function(&self, handle: Handle) -> Status<&Function> {
        self.functions.get(&handle).ok_or(Error::InvalidHandle)
    }
}

fn load_image(driver: &mut Driver, out: Out<Handle>, image: &[u8]) -> Status {
    out.check()?;
    let context = driver.contexts.current()?;
    out.set(
        driver
            .load_module(context, image)
            .map_err(|(error, _)| error)?,
    )
}

pub fn load_file(driver: &mut Driver, out: Out<Handle>, path: Untyped) -> Status {
    let image =
        std::fs::read(OsStr::from_bytes(path.c_string()?)).map_err(|_| Error::FileNotFound)?;
    load_image(
        driver,
        out,
        image.split(|&byte| byte == 0).next().unwrap_or_default(),
    )
}

pub fn load_data(driver: &mut Driver, out: Out<Handle>, image: Untyped) -> Status {
    load_image(driver, out, image.c_string()?)
}

/// Of the options, only the logs mean anything here.
pub fn load_data_with_options(
    driver: &mut Driver,
    out: Out<Handle>,
    image: Untyped,
    count: u32,
    options: In<u32>,
    values: In<Untyped>,
) -> Status {
    out.check()?;
    let context = driver.contexts.current()?;
    let options: HashMap<u32, Untyped> = (0..count as usize)
        .map(|index| Ok((options.get(index)?, values.get(index)?)))
        .collect::<Status<_>>()?;
    let outcome = driver.load_module(context, image.c_string()?);
    let errors = outcome.as_ref().err().map_or("", |(_, text)| text);
    for (log, text) in [
        (CU_JIT_INFO_LOG_BUFFER, ""),
        (CU_JIT_ERROR_LOG_BUFFER, errors),
    ] {
        // The option after each buffer is its size.
        if let (Some(buffer), Some(size)) = (options.get(&log), options.get(&(log + 1))) {
            _ = buffer.write_c_string(size.address() as u32 as usize, text);
        }
    }
    out.set(outcome.map_err(|(error, _)| error)?)
}

pub fn unload(driver: &mut Driver, module: Handle) -> Status {
    driver.finish_context(driver.module(module)?.context)?;
    driver.unload_modules_where(|handle, _| handle == module);
    Ok(())
}

fn find<T: Copy>(table: &HashMap<String, T>, name: Untyped) -> Status<T> {
    table
        .get(&*String::from_utf8_lossy(name.c_string()?))
        .copied()
        .ok_or(Error::NotFound)
}

pub fn get_function(
    driver: &mut Driver,
    out: Out<Handle>,
    module: Handle,
    name: Untyped,
) -> Status {
    out.set(find(&driver.module(module)?.functions, name)?)
}

pub fn get_global(
    driver: &mut Driver,
    out: Out<u64>,
    size: Out<usize>,
    module: Handle,
    name: Untyped,
) -> Status {
    let address = find(&driver.module(module)?.variables, name)?;
    out.set_if_wanted(address);
    size.set_if_wanted(
        driver
            .memory
            .find(address)
            .map_or(0, |allocation| allocation.size),
    );
    Ok(())
}

pub fn get_attribute(
    driver: &mut Driver,
    out: Out<i32>,
    attribute: u32,
    function: Handle,
) -> Status {
    let Function {
        card,
        kernel,
        dynamic_shared_limit,
        ..
    } = driver.function(function)?;
    out.set(match attribute {
        0 => kernel.max_threads as i32,
        1 => kernel.shared.size() as i32,
        3 => kernel.local.size() as i32,
        5 => kernel.target as i32,
        6 => card.arch as i32,
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => *dynamic_shared_limit as i32,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => -1,
        // Constant bytes, registers, cache mode and clusters: only ptxas knows, or there are none.
        2 | 4 | 7 | 10..=15 => 0,
        _ => return Err(Error::InvalidValue),
    })
}

pub fn set_attribute(driver: &mut Driver, function: Handle, attribute: u32, value: i32) -> Status {
    let function = driver
        .functions
        .get_mut(&function)
        .ok_or(Error::InvalidHandle)?;
    let room = function.card.max_shared_bytes - function.kernel.shared.size();
    match (attribute, value) {
        (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 0..) if value as usize <= room => {
            function.dynamic_shared_limit = value as usize;
            Ok(())
        }
        (CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1..=100) => Ok(()),
        _ => Err(Error::InvalidValue),
    }
}

/// Preferences about caches and banks, which a driver is free to ignore.
pub fn set_preference(driver: &mut Driver, function: Handle, _preference: u32) -> Status {
    driver.function(function).map(drop)
}

/// Takes no account of registers.
pub fn occupancy(
    driver: &mut Driver,
    out: Out<i32>,
    function: Handle,
    threads: i32,
    dynamic_shared: usize,
) -> Status {
    let Function { card, kernel, .. } = driver.function(function)?;
    let threads = u32::try_from(threads)
        .ok()
        .filter(|&threads| threads > 0)
        .ok_or(Error::InvalidValue)?;
    let by_threads = card.threads_per_multiprocessor / threads.next_multiple_of(32);
    let by_shared =
        card.max_shared_bytes / kernel.shared.size().saturating_add(dynamic_shared).max(1);
    let blocks = by_shared
        .min(by_threads as usize)
        .min(card::BLOCKS_PER_MULTIPROCESSOR);
    out.set(if threads > kernel.max_threads {
        0
    } else {
        blocks as i32
    })
}

//! The CUDA driver API.
//!
//! [`exports`] maps each C symbol to a safe function on the one [`Driver`], which a lock guards.
//! Work on a stream waits in a [`Queue`] and runs inside the call that needs it to be done.

mod abi;
mod capture;
mod context;
mod copy;
mod device;
mod exports;
mod fault_injection;
mod graph;
mod launch;
mod memory;
mod module;
mod ordered_memory;
mod queue;
mod settings;
mod status;
mod stream;
mod tensor_map;
mod user_object;

use crate::exec::Engine;
use crate::memory::GlobalMemory;
use crate::report::Report;
use queue::Queue;
use settings::Settings;
use status::{Error, Status};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, process, thread};

/// Stands for a context, module, function, stream, event, graph, node, pool or user object. Handles
/// are never reused.
type Handle = usize;

struct Driver {
    settings: Settings,
    engine: Engine,
    memory: GlobalMemory,
    queue: Queue,
    contexts: context::Contexts,
    modules: BTreeMap<Handle, module::Module>,
    functions: BTreeMap<Handle, module::Function>,
    streams: BTreeMap<Handle, stream::Stream>,
    events: BTreeMap<Handle, stream::Event>,
    graphs: BTreeMap<Handle, graph::Graph>,
    executables: BTreeMap<Handle, graph::Executable>,
    captures: capture::Captures,
    /// Each with the number of references that the program owns.
    user_objects: BTreeMap<Handle, (Arc<user_object::UserObject>, u32)>,
    /// The locked file of each card that is in exclusive-process mode and has a context.
    card_locks: BTreeMap<usize, File>,
    /// The card of each memory pool.
    pools: BTreeMap<Handle, usize>,
    last_handle: Handle,
    report: Report,
    report_path: Option<PathBuf>,
    /// Unlike the report, this file can be shared by several processes.
    errors_path: Option<PathBuf>,
    /// The report has been saved for the last time, unless later exit handlers call us.
    is_exiting: bool,
}

static DRIVER: Mutex<Option<Driver>> = Mutex::new(None);
/// The process that called `cuInit`. As with a real driver, a child of `fork` cannot carry on.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn lock() -> Option<MutexGuard<'static, Option<Driver>>> {
    // In a child, the lock may be held by a thread that no longer exists.
    let is_ours = [0, process::id()].contains(&OWNER.load(Relaxed));
    is_ours.then(|| DRIVER.lock().unwrap_or_else(PoisonError::into_inner))
}

/// What this process has done on the emulated card so far.
pub fn report() -> Report {
    let report = lock().and_then(|driver| Some(driver.as_ref()?.report.clone()));
    report.unwrap_or_default()
}

/// Brings the report's file up to date, for a test that cannot wait for the process to end.
#[unsafe(no_mangle)]
extern "C" fn polyacc_emulator_save_report() {
    _ = with_driver(|driver| {
        driver.save_report();
        Ok(())
    });
}

fn print_error(message: &str) {
    print_line(&format!("error: {message}"));
}

fn print_line(line: &str) {
    // One write keeps the line whole, and a closed stderr is no reason to fail.
    _ = io::stderr().write_all(format!("polyacc-emulator: {line}\n").as_bytes());
}

fn init(flags: u32) -> Status {
    if flags != 0 {
        return Err(Error::InvalidValue);
    }
    let mut driver = lock().ok_or(Error::NotInitialized)?;
    if driver.is_none() {
        driver.insert(Driver::from_environment()?).save_report();
        OWNER.store(process::id(), Relaxed);
        abi::at_exit(finish);
    }
    driver
        .as_mut()
        .map_or(Ok(()), |driver| driver.admit("cuInit"))
}

extern "C" fn finish() {
    _ = without_unwinding(|| {
        with_driver(|driver| {
            driver.drain_at_exit();
            driver.is_exiting = true;
            Ok(())
        })
    });
}

/// Every way in from C passes through here. A panic under [`with_driver`] is also put in the report.
fn without_unwinding(call: impl FnOnce() -> Status) -> Status {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(Error::Unknown))
}

fn with_driver(call: impl FnOnce(&mut Driver) -> Status) -> Status {
    let mut guard = lock().ok_or(Error::NotInitialized)?;
    let driver = guard.as_mut().ok_or(Error::NotInitialized)?;
    let status = catch_unwind(AssertUnwindSafe(|| call(driver))).unwrap_or_else(|_| {
        Err(driver.fail(Error::Unknown, "internal error in the emulator".into()))
    });
    if driver.is_exiting {
        driver.save_report();
    }
    status
}

impl Driver {
    fn from_environment() -> Status<Self> {
        let settings = Settings::from_environment().map_err(|message| {
            print_error(&message);
            Error::NoDevice
        })?;
        if settings.cards.is_empty() {
            return Err(Error::NoDevice);
        }
        Ok(Self {
            engine: Engine::new(thread::available_parallelism().map_or(1, usize::from)),
            memory: GlobalMemory::new(settings.memory_bytes),
            queue: Queue::default(),
            contexts: context::Contexts::default(),
            modules: BTreeMap::new(),
            functions: BTreeMap::new(),
            streams: BTreeMap::new(),
            events: BTreeMap::new(),
            graphs: BTreeMap::new(),
            executables: BTreeMap::new(),
            captures: capture::Captures::default(),
            user_objects: BTreeMap::new(),
            card_locks: BTreeMap::new(),
            pools: BTreeMap::new(),
            last_handle: context::primary(crate::card::MAX_DEVICES),
            report: Report::default(),
            report_path: settings::path("POLYACC_EMULATOR_REPORT"),
            errors_path: settings::path("POLYACC_EMULATOR_ERRORS"),
            is_exiting: false,
            settings,
        })
    }

    fn new_handle(&mut self) -> Handle {
        self.last_handle += 16;
        self.last_handle
    }

    /// Reports a failed check, and passes on the error that the call returns for it.
    fn fail(&mut self, error: Error, message: String) -> Error {
        print_error(&message);
        if let Some(path) = &self.errors_path {
            let file = File::options().create(true).append(true).open(path);
            let line = format!("{message}\n");
            if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
                print_error(&format!("cannot write {}: {error}", path.display()));
            }
        }
        self.report.errors.push(message);
        // The program may well abort now.
        self.save_report();
        error
    }

    fn save_report(&mut self) {
        if let Some(path) = &self.report_path
            && let Err(error) = self.report.save(path)
        {
            print_error(&format!("cannot write {}: {error}", path.display()));
            self.report_path = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_and_the_driver_carries_on() {
        assert_eq!(without_unwinding(|| panic!()), Err(Error::Unknown));
        assert_eq!(init(0), Ok(()));
        assert_eq!(with_driver(|_| panic!()), Err(Error::Unknown));
        assert_eq!(report().errors, ["internal error in the emulator"]);
        assert_eq!(with_driver(|_| Ok(())), Ok(()));
    }
}

//! Compiled code in this process.

#[cfg(test)]
mod tests;

use std::mem::ManuallyDrop;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use polyacc_call::Function;
use polyacc_call::abi::{Entry, Manifest, Support, Trampoline};

use crate::callables::{Callables, Caller, Symbols};
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::interface::Export;
use crate::{Compiler, Source, host};

/// The public functions of a source, loaded by [`Compiler::load`].
///
/// The code stays loaded until the process ends, so a [`Function`] may outlive its library.
#[derive(Clone, Debug)]
pub struct Library {
    functions: Vec<Function>,
}

impl Library {
    /// The function called `name`.
    pub fn function(&self, name: &str) -> Result<Function> {
        let found = self
            .functions
            .iter()
            .find(|function| function.name() == name);
        found.cloned().ok_or_else(|| Error::NoFunction {
            name: name.to_owned(),
            available: (self.functions.iter())
                .map(|function| function.name().to_owned())
                .collect(),
        })
    }
}

impl Compiler {
    /// Compiles `source` and loads it into this process. Its functions use the GPU if there is one.
    ///
    /// A public function with a type that Rust cannot pass is left out, with a warning.
    pub fn load(&self, source: &Source) -> Result<Library> {
        let Callables {
            object,
            exports,
            symbols,
            ..
        } = self.callables(source, Caller::Rust)?;
        let scratch = Scratch::new()?;
        let path = host::link(&object, &scratch, "library")?;
        // SAFETY: the library was just built from the caller's source, and is never closed.
        let library = ManuallyDrop::new(unsafe { open(&path) }?);
        // SAFETY: `Callables` made a trampoline of that name.
        let trampoline = |symbol: String| unsafe { lookup::<Trampoline>(&library, &symbol) };
        let support = support(&library, trampoline(symbols.release())?)?;
        let mut functions = Vec::new();
        for (
            number,
            Export {
                name,
                signature,
                written,
                ..
            },
        ) in exports.into_iter().enumerate()
        {
            let arguments = signature.arguments.into_iter().zip(written).collect();
            let entry = trampoline(symbols.function(number))?;
            // SAFETY: the trampoline and the signature were made from one function.
            functions.push(unsafe {
                Function::new(&name, arguments, signature.results, entry, support)
            });
        }
        Ok(Library { functions })
    }

    /// The shared library that the Python package loads, and what it holds.
    #[doc(hidden)]
    pub fn compile_for_python(&self, source: &Source) -> Result<(Vec<u8>, Manifest)> {
        let Callables {
            object,
            exports,
            on_device,
            symbols,
        } = self.callables(source, Caller::Python)?;
        let scratch = Scratch::new()?;
        let path = host::link_for_python(&object, &scratch)?;
        let bytes = std::fs::read(&path).map_err(Error::io("read", path))?;
        let entry = |(number, export): (usize, Export)| Entry {
            symbol: symbols.function(number),
            device_symbol: (on_device.contains(&export.name))
                .then(|| symbols.device_function(number)),
            name: export.name,
            arguments: (export.signature.arguments.into_iter().zip(export.written)).collect(),
            results: export.signature.results,
            equal_sizes: export.equal_sizes,
        };
        let functions = exports.into_iter().enumerate().map(entry).collect();
        let release = symbols.release();
        Ok((bytes, Manifest { functions, release }))
    }

    fn callables(&self, source: &Source, caller: Caller) -> Result<Callables> {
        self.with_unit(source, |unit| {
            let symbols = Symbols("polyacc_call".into());
            Callables::compile(unit, &self.options, symbols, caller, |_| Ok(()))
        })
    }
}

/// Binds every symbol now, so that a function which is only declared is an error and not a crash.
///
/// # Safety
///
/// The library's initialisers are safe to run.
pub(crate) unsafe fn open(path: &std::path::Path) -> Result<unix::Library> {
    // SAFETY: see above.
    unsafe { unix::Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }
        .map_err(|error| Error::Host(error.to_string()))
}

/// # Safety
///
/// The symbol has the type `T`, and the library is never closed.
pub(crate) unsafe fn lookup<T: Copy>(library: &unix::Library, symbol: &str) -> Result<T> {
    // SAFETY: see above.
    let found = unsafe { library.get::<T>(symbol.as_bytes()) };
    Ok(*found.map_err(|error| Error::Host(error.to_string()))?)
}

/// Each library has a runtime of its own, and it is that one which raises its errors.
pub(crate) fn support(library: &unix::Library, release: Trampoline) -> Result<Support> {
    // SAFETY: these have the types of the runtime's header.
    unsafe {
        Ok(Support {
            release,
            catch_errors: lookup(library, "polyacc_catch_errors")?,
            caught_error: lookup(library, "polyacc_caught_error")?,
        })
    }
}

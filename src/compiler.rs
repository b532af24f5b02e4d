//! From a source to each product.

use std::path::Path;
use std::thread;

use polyacc_dialects::ir::Op;
use polyacc_lowering::tree::{Node, TreeError};
use polyacc_lowering::{DeviceImage, ScopId, Stage, Steering, Target, Toolkit, device_images};

use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::host::{self, HostModule};
use crate::unit::{Listener, Session, Unit, Watcher};
use crate::{Diagnostic, Options, Severity, Source, Step, header};

/// MLIR and the passes recurse on their input. This is ample for the nesting that `parse` admits,
/// and only the part that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

/// What a source can be compiled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Product {
    /// `.so`: a shared library that holds the host code, the kernels and the runtime.
    SharedLibrary,
    /// `.o`: the host code and the kernels, to be linked with [`write_runtime`](crate::write_runtime)'s archive.
    Object,
    /// `.h`: C declarations of the public functions.
    Header,
    /// `.cubin`: the kernels as machine code, for the last of [`Options::archs`].
    Cubin,
    /// `.ptx`: the kernels as PTX, for the last of [`Options::archs`].
    Ptx,
    /// `.ll`: the optimised LLVM IR of the object.
    LlvmIr,
    /// `.mlir`: the pipeline's output, in the LLVM dialect.
    Mlir,
}

impl Product {
    /// Every product and its file extension.
    pub const EXTENSIONS: &[(Self, &str)] = &[
        (Self::SharedLibrary, "so"),
        (Self::Object, "o"),
        (Self::Header, "h"),
        (Self::Cubin, "cubin"),
        (Self::Ptx, "ptx"),
        (Self::LlvmIr, "ll"),
        (Self::Mlir, "mlir"),
    ];

    /// The product that the extension of `path` stands for.
    pub fn for_path(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::EXTENSIONS
            .iter()
            .find(|(_, known)| extension == *known)
            .map(|(product, _)| *product)
    }
}

/// Compiles, runs and verifies sources under one set of options.
///
/// Each request has an MLIR context and a thread of its own, so a compiler can serve several threads at once.
pub struct Compiler {
    pub(crate) options: Options,
    pub(crate) listener: Box<Listener<'static>>,
    pub(crate) watcher: Box<Watcher>,
    steering: Option<Box<Steering>>,
}

impl Default for Compiler {
    fn default() -> Self {
        Self::new(Options::default())
    }
}

impl Compiler {
    /// A compiler that keeps its warnings and remarks to itself.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            listener: Box::new(|_| {}),
            watcher: Box::new(|_| {}),
            steering: None,
        }
    }

    /// Hands warnings and remarks to `listener`. Errors are returned, as [`Error::Source`].
    pub fn on_diagnostic(self, listener: impl Fn(&Diagnostic) + Send + Sync + 'static) -> Self {
        Self {
            listener: Box::new(listener),
            ..self
        }
    }

    /// Tells `watcher` of each step of a request as it begins.
    pub fn on_step(self, watcher: impl Fn(Step) + Send + Sync + 'static) -> Self {
        Self {
            watcher: Box::new(watcher),
            ..self
        }
    }

    /// Lets `steering` change each SCoP's schedule tree. It gets the root, and returns any node of the
    /// tree that it wants. One that breaks a dependence is an [`Error::Source`] that shows it.
    ///
    /// ```
    /// use polyacc::{Compiler, Product, Source};
    ///
    /// let source = Source::new(
    ///     "shift.mlir",
    ///     "func.func @shift(%A: memref<64x64xf32>) {
    ///        affine.for %i = 1 to 64 {
    ///          affine.for %j = 0 to 64 {
    ///            %a = affine.load %A[%i - 1, %j] : memref<64x64xf32>
    ///            affine.store %a, %A[%i, %j] : memref<64x64xf32>
    ///          }
    ///        }
    ///        return
    ///      }",
    /// );
    /// let tiled = Compiler::default().steer(|_, root| root.child(0)?.tile(&[8, 8]));
    /// assert_eq!(tiled.explain(&source)?.counts.loops, 4);
    ///
    /// let backwards = Compiler::default()
    ///     .steer(|_, root| root.child(0)?.insert_partial_schedule("[{ S0[i, j] -> [(-i)] }]"));
    /// let error = backwards.compile(&source, Product::Ptx).unwrap_err();
    /// assert!(error.to_string().contains("S0[1, 0] writes A[1, 0] before S0[2, 0] reads it"));
    /// # Ok::<(), polyacc::Error>(())
    /// ```
    pub fn steer(
        self,
        steering: impl Fn(&ScopId, Node) -> std::result::Result<Node, TreeError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            steering: Some(Box::new(steering)),
            ..self
        }
    }

    /// Compiles `source`, and returns the contents of the product's file.
    pub fn compile(&self, source: &Source, product: Product) -> Result<Vec<u8>> {
        // A header comes with another product, whose remarks would be heard twice.
        let listener = |diagnostic: &Diagnostic| {
            if product != Product::Header || diagnostic.severity != Severity::Remark {
                (self.listener)(diagnostic);
            }
        };
        self.with_unit_and_listener(source, &listener, |unit| self.make(unit, product))
    }

    fn make(&self, mut unit: Unit, product: Product) -> Result<Vec<u8>> {
        match product {
            Product::Object => self.object(unit),
            Product::LlvmIr => {
                self.lower_for_linking(&mut unit)?;
                unit.begin(Step::HostCode);
                HostModule::translate(&mut unit)?.into_text()
            }
            Product::SharedLibrary => {
                let scratch = Scratch::new()?;
                let library = host::link(&self.object(unit)?, &scratch, "product")?;
                std::fs::read(&library).map_err(Error::io("read", library))
            }
            Product::Mlir => {
                self.lower_for_linking(&mut unit)?;
                Ok(format!("{}\n", unit.op().to_string().trim_end()).into_bytes())
            }
            Product::Cubin => Ok(self.device_image(unit)?.cubin),
            Product::Ptx => Ok(self.device_image(unit)?.ptx.into()),
            Product::Header => Ok(header::generate(&mut unit, &self.options)?.into_bytes()),
        }
    }

    /// Runs the whole pipeline, and keeps the public names.
    fn lower_for_linking(&self, unit: &mut Unit) -> Result<()> {
        if let Some(first) = unit.functions().next()
            && !unit.functions().any(|function| function.is_public)
        {
            unit.warn(first.op, "every function is private, so none can be called");
        }
        compile_kernels(unit, &self.options)?;
        unit.run_stages(&self.options, Stage::ToLlvm, Stage::ToLlvm)?;
        host::protect_globals(unit);
        Ok(())
    }

    fn object(&self, mut unit: Unit) -> Result<Vec<u8>> {
        self.lower_for_linking(&mut unit)?;
        unit.begin(Step::HostCode);
        host::bind_functions(&unit);
        let object = HostModule::translate(&mut unit)?.into_object()?;
        host::check_exports(&unit, &object)?;
        Ok(object)
    }

    /// Parses `source` and hands it to `work`, on a thread whose stack does not depend on the caller's.
    pub(crate) fn with_unit<T: Send>(
        &self,
        source: &Source,
        work: impl FnOnce(Unit) -> Result<T> + Send,
    ) -> Result<T> {
        self.with_unit_and_listener(source, &*self.listener, work)
    }

    pub(crate) fn with_unit_and_listener<T: Send>(
        &self,
        source: &Source,
        listener: &Listener,
        work: impl FnOnce(Unit) -> Result<T> + Send,
    ) -> Result<T> {
        thread::scope(|scope| {
            let worker = thread::Builder::new()
                .name("polyacc".into())
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || {
                    let session =
                        Session::new(source, listener, &*self.watcher, self.steering.as_deref());
                    work(session.parse()?)
                })
                .map_err(Error::io("start a thread for", &source.name))?;
            worker
                .join()
                .unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
        })
    }

    /// Code for the CPU uses no device, whichever is offered.
    pub(crate) fn used<'d>(&self, device: &'d crate::Device) -> &'d crate::Device {
        match self.options.target {
            Target::Cpu => &crate::Device::None,
            _ => device,
        }
    }

    /// Leaves in `unit` what a call of `entry` needs, and the function that `only` names.
    pub(crate) fn isolate(&self, unit: &mut Unit, entry: &str) -> Result<()> {
        unit.keep_reachable(&[entry, self.options.only.as_deref().unwrap_or(entry)])
    }

    /// The kernels for the last architecture.
    fn device_image(&self, mut unit: Unit) -> Result<DeviceImage> {
        let mut options = self.options.clone();
        options.archs.drain(..options.archs.len().saturating_sub(1));
        options.portable = false;
        require_toolkit(&options)?;
        unit.run_stages(&options, Stage::Prepare, Stage::ToCubin)?;
        if let ([], [arch]) = (&*device_images(unit.op()), &*options.archs) {
            unit.warn(
                unit.op(),
                "nothing was offloaded, so the output holds no kernel",
            );
            unit.op().body().ops().into_iter().rev().for_each(Op::erase);
            unit.append(&format!(
                r#"gpu.module @kernels [#nvvm.target<chip = "{arch}">] {{}}"#
            ))?;
            options.only = None;
            unit.run_stages(&options, Stage::Prepare, Stage::ToCubin)?;
        }
        unit.conclude(device_images(unit.op()).pop(), "there is no device code")
    }
}

/// Runs the whole pipeline, for code that is called through trampolines.
pub(crate) fn offload(unit: &mut Unit, options: &Options) -> Result<()> {
    compile_kernels(unit, options)?;
    unit.rename_definitions();
    unit.run_stages(options, Stage::ToLlvm, Stage::ToLlvm)
}

fn compile_kernels(unit: &mut Unit, options: &Options) -> Result<()> {
    if options.target == Target::Cuda {
        require_toolkit(options)?;
    }
    unit.run_stages(options, Stage::Prepare, Stage::ToCubin)
}

/// Reports a missing toolkit before any time is spent, and as an error of its own kind.
pub(crate) fn require_toolkit(options: &Options) -> Result<()> {
    match Toolkit::find(options.toolkit.as_deref()) {
        Ok(_) => Ok(()),
        Err(missing) => Err(Error::MissingTool(missing.to_string())),
    }
}

//! From a source to each product.

use std::path::Path;

use polyacc_dialects::ir::Op;
use polyacc_lowering::{DeviceImage, Stage, Toolkit, device_images, pipeline_until};

use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::host::{self, HostModule};
use crate::unit::{Listener, Session, Unit};
use crate::{Diagnostic, Options, Source, header};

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
/// Each request has an MLIR context of its own, so a compiler can serve several threads at once.
pub struct Compiler {
    pub(crate) options: Options,
    listener: Box<Listener>,
}

impl Compiler {
    /// A compiler that keeps its warnings and remarks to itself.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            listener: Box::new(|_| {}),
        }
    }

    /// Hands warnings and remarks to `listener`. Errors are returned, as [`Error::Source`].
    pub fn on_diagnostic(self, listener: impl Fn(&Diagnostic) + Send + Sync + 'static) -> Self {
        Self {
            listener: Box::new(listener),
            ..self
        }
    }

    /// Compiles `source`, and returns the contents of the product's file.
    pub fn compile(&self, source: &Source, product: Product) -> Result<Vec<u8>> {
        let session = self.session(source);
        let mut unit = session.parse()?;
        let mut host_module = || {
            offload(&mut unit, &self.options)?;
            HostModule::translate(&mut unit)
        };
        match product {
            Product::Object => host_module()?.into_object(),
            Product::LlvmIr => host_module()?.into_text(),
            Product::SharedLibrary => {
                let scratch = Scratch::new()?;
                let library = host::link(&host_module()?.into_object()?, &scratch, "product")?;
                std::fs::read(&library).map_err(Error::io("read", library))
            }
            Product::Mlir => {
                offload(&mut unit, &self.options)?;
                Ok(format!("{}\n", unit.op().to_string().trim_end()).into_bytes())
            }
            Product::Cubin => Ok(self.device_image(unit)?.cubin),
            Product::Ptx => Ok(self.device_image(unit)?.ptx.into()),
            Product::Header => Ok(header::generate(&unit).into_bytes()),
        }
    }

    pub(crate) fn session<'s>(&'s self, source: &'s Source) -> Session<'s> {
        Session::new(source, &*self.listener)
    }

    /// Leaves in `unit` what a call of `entry` needs, and the function that `only` names.
    pub(crate) fn isolate(&self, unit: &mut Unit, entry: &str) -> Result<()> {
        unit.keep_reachable(&[entry, self.options.only.as_deref().unwrap_or(entry)])
    }

    /// The kernels for the last architecture.
    fn device_image(&self, mut unit: Unit) -> Result<DeviceImage> {
        let mut options = self.options.clone();
        options.archs.drain(..options.archs.len().saturating_sub(1));
        require_toolkit(&options)?;
        unit.run(&pipeline_until(&options, Stage::ToCubin))?;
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
            unit.run(&pipeline_until(&options, Stage::ToCubin))?;
        }
        unit.conclude(device_images(unit.op()).pop(), "there is no device code")
    }
}

/// Runs the whole pipeline.
pub(crate) fn offload(unit: &mut Unit, options: &Options) -> Result<()> {
    require_toolkit(options)?;
    unit.run(&polyacc_lowering::pipeline(options))
}

/// Reports a missing toolkit before any time is spent, and as an error of its own kind.
fn require_toolkit(options: &Options) -> Result<()> {
    match Toolkit::find(options.toolkit.as_deref()) {
        Ok(_) => Ok(()),
        Err(missing) => Err(Error::MissingTool(missing.to_string())),
    }
}

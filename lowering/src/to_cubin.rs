//! `polyacc-to-cubin`: each `gpu.module` becomes a `gpu.binary` with PTX and a cubin for each target.
//!
//! Upstream's passes go as far as PTX. Asking them for the cubin too would run LLVM a second time
//! and hide ptxas's statistics, so this pass runs ptxas itself, for all targets at once. Each kernel goes
//! through LLVM in a module of its own, so that all cores can work, and the PTX is then joined.

mod arguments;
mod arithmetic;
mod faults;
mod image;
mod ptx;
mod ptxas;

pub(crate) use arithmetic::lower_is_normal;
pub(crate) use image::images_of;
pub use image::{DeviceImage, KernelResources, device_images};

use crate::{Arch, Options, Toolkit};
use polyacc_dialects::gpu::Object;
use polyacc_dialects::prelude::*;
use ptxas::PtxasError;
use std::path::Path;
use std::thread;

/// `convert-gpu-to-nvvm` sends math to libdevice; what that lacks is left for LLVM's intrinsics.
const TO_NVVM: &str = "math-expand-ops{ops=clampf},expand-strided-metadata,lower-affine,\
    convert-scf-to-cf,convert-gpu-to-nvvm,convert-math-to-llvm,convert-to-llvm,\
    reconcile-unrealized-casts";

pub(crate) fn run<'c>(
    context: &'c Context,
    module: Op<'c>,
    options: &Options,
) -> Result<(), Failed> {
    let gpu_modules = module.find_all("gpu.module");
    let Some(&first) = gpu_modules.first() else {
        return Ok(());
    };
    let toolkit =
        Toolkit::find(options.toolkit.as_deref()).map_err(|missing| first.error(missing))?;
    for gpu_module in gpu_modules {
        check_kernel_names(gpu_module)?;
        complete_targets(context, gpu_module)?;
        arguments::zero_unused(context, module, gpu_module);
        let holder = split(context, gpu_module);
        lower_to_nvvm(context, holder)?;
        let binaries = compile_to_ptx(holder, &toolkit)?;
        let (binary, images) = (binaries[0], assemble(&binaries, &toolkit)?);
        binary.move_before(holder);
        holder.erase();
        warn_of_spills(module, binary, &images);
        image::store(context, binary, &images);
    }
    Ok(())
}

/// LLVM ends the process on a name that PTX does not allow.
fn check_kernel_names(gpu_module: Op) -> Result<(), Failed> {
    for kernel in gpu_module
        .body()
        .ops()
        .into_iter()
        .filter(|op| op.is("gpu.func"))
    {
        let name = kernel.string("sym_name").unwrap_or_default();
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$';
        if matches!(name, "" | "_" | "$")
            || name.starts_with(|c: char| c.is_ascii_digit())
            || !name.chars().all(allowed)
        {
            return Err(kernel.error(format_args!("`{name}` is not a name that PTX allows")));
        }
    }
    Ok(())
}

fn has_wgmma(gpu_module: Op) -> bool {
    let mut ops = gpu_module.walk().into_iter();
    ops.any(|op| op.name().starts_with("nvvm.wgmma."))
}

fn complete_targets<'c>(context: &'c Context, gpu_module: Op<'c>) -> Result<(), Failed> {
    let b = Builder::before(context, gpu_module);
    let (mut targets, suffix) = (Vec::new(), if has_wgmma(gpu_module) { "a" } else { "" });
    for target in gpu_module.array_attr("targets").unwrap_or_default() {
        let arch = image::arch_of(target).ok_or_else(|| {
            gpu_module.error(format_args!(
                "{target} is not an #nvvm.target for sm_75 or later"
            ))
        })?;
        let version = crate::to_gpu::images::card(gpu_module, arch)?.ptx_version;
        targets.push(b.parse_attr(&format!(
            r#"#nvvm.target<O = 3, chip = "{arch}{suffix}", features = "+ptx{version}">"#
        )));
    }
    if targets.is_empty() {
        return Err(gpu_module.error("the gpu.module has no target"));
    }
    gpu_module.set_attr("targets", b.array_attr(&targets));
    Ok(())
}

/// Replaces `gpu_module` by a module that holds a module for each kernel, with a `gpu.module` in it.
/// Upstream's passes convert and verify all that is beside that.
fn split<'c>(context: &'c Context, gpu_module: Op<'c>) -> Op<'c> {
    let module = |b: Builder<'c>| {
        b.in_block(
            b.op("builtin.module")
                .regions(1)
                .build()
                .append_block(0, &[]),
        )
    };
    let (holder, ops) = (
        module(Builder::before(context, gpu_module)),
        gpu_module.body().ops(),
    );
    // Code that was written by hand may share functions and globals.
    let groups = match !ops.is_empty() && ops.iter().all(|op| op.has_attr("gpu.kernel")) {
        true => Vec::from_iter(ops.chunks(1)),
        false => vec![&ops[..]],
    };
    for group in groups {
        let body = module(holder)
            .clone_shell(gpu_module, &[])
            .append_block(0, &[]);
        group.iter().for_each(|op| op.move_to_end(body));
    }
    gpu_module.erase();
    holder.block().parent().expect("it is a module's")
}

/// What each module of a `holder` has.
fn contents(holder: Op<'_>) -> Vec<Op<'_>> {
    holder
        .body()
        .ops()
        .into_iter()
        .filter_map(|module| module.body().first())
        .collect()
}

fn lower_to_nvvm<'c>(context: &'c Context, holder: Op<'c>) -> Result<(), Failed> {
    let _span = tracing::info_span!("nvvm").entered();
    arithmetic::forbid_approximations(context, holder);
    arithmetic::expand_powers(context, holder);
    arithmetic::keep_signs_of_booleans(context, holder);
    arithmetic::keep_guards_of_shifts(context, holder);
    arithmetic::widen_conversions_to_booleans(context, holder);
    lower_is_normal(context, holder);
    holder.run_pipeline_in_parallel(&format!("builtin.module(gpu.module({TO_NVVM}))"))?;
    for gpu_module in contents(holder) {
        arithmetic::round_square_roots(context, gpu_module);
        make_dynamic_shared_memory_external(context, gpu_module);
        pass_tensor_maps(context, gpu_module);
        if let Some(op) = crate::to_llvm::first_unlowered(gpu_module, &["llvm", "nvvm"]) {
            return Err(op.error(format_args!("cannot lower `{}` for the GPU", op.name())));
        }
    }
    Ok(())
}

/// A kernel's last argument points to its tensor maps, which are passed by value. Upstream's lowering would
/// drop these attributes. Without `grid_constant`, LLVM copies the maps to local memory, where TMA cannot use them.
fn pass_tensor_maps<'c>(context: &'c Context, gpu_module: Op<'c>) {
    let b = Builder::before(context, gpu_module);
    for kernel in gpu_module.body().ops() {
        let Some(bytes) = kernel.integer("polyacc.tensor_map_bytes") else {
            continue;
        };
        let mut attributes = kernel.array_attr("arg_attrs").unwrap_or_default();
        attributes.resize(kernel.body().arguments().len() - 1, b.parse_attr("{}"));
        attributes.push(b.parse_attr(&format!(
            "{{llvm.align = 64, llvm.byval = !llvm.array<{bytes} x i8>, nvvm.grid_constant}}"
        )));
        kernel.set_attr("arg_attrs", b.array_attr(&attributes));
    }
}

/// Upstream lowers `gpu.dynamic_shared_memory` to an internal array of no bytes. LLVM makes that a
/// static variable, and may assume that nothing lies past its end. PTX wants `.extern .shared`.
fn make_dynamic_shared_memory_external<'c>(context: &'c Context, gpu_module: Op<'c>) {
    /// The swizzle of TMA and `wgmma` works on addresses, and repeats after this many bytes.
    const SWIZZLE_PERIOD: i64 = 1024;
    let b = Builder::before(context, gpu_module);
    let external = b.parse_attr("#llvm.linkage<external>");
    for global in gpu_module.body().ops() {
        let name = global.string("sym_name").unwrap_or_default();
        if name.starts_with("__dynamic_shmem_") {
            global.set_attr("linkage", external);
            if has_wgmma(gpu_module) {
                global.set_attr("alignment", b.i64_attr(SWIZZLE_PERIOD));
            }
        }
    }
}

/// Replaces each `gpu.module` of a `holder` by a `gpu.binary` that holds PTX, and returns those.
fn compile_to_ptx<'c>(holder: Op<'c>, toolkit: &Toolkit) -> Result<Vec<Op<'c>>, Failed> {
    let _span = tracing::info_span!("llvm").entered();
    let root = toolkit.libdevice_root();
    let Some(root) = root.to_str().filter(|root| !root.contains('"')) else {
        return Err(holder.error(format_args!(
            "the toolkit's path {root:?} must be UTF-8 without double quotes"
        )));
    };
    holder.run_pipeline_in_parallel(&format!(
        r#"builtin.module(gpu-module-to-binary{{format=isa toolkit="{root}"}})"#
    ))?;
    Ok(contents(holder))
}

/// An image of all `binaries` for each of their targets.
fn assemble(binaries: &[Op], toolkit: &Toolkit) -> Result<Vec<DeviceImage>, Failed> {
    let _span = tracing::info_span!("ptxas").entered();
    let objects = Vec::from_iter(binaries.iter().map(|binary| {
        let objects = binary.array_attr("objects").unwrap_or_default();
        Vec::from_iter(objects.into_iter().filter_map(Object::from_attribute))
    }));
    let sources = objects[0].iter().enumerate().filter_map(|(target, first)| {
        let texts = objects
            .iter()
            .map(|own| String::from_utf8_lossy(own[target].bytes));
        Some((image::arch_of(first.target)?, ptx::join(texts)))
    });
    thread::scope(|scope| {
        let jobs = Vec::from_iter(sources.map(|(arch, ptx)| {
            let ptx = faults::avoid(&ptx);
            scope.spawn(move || assemble_without_spills(&toolkit.ptxas, arch, &ptx))
        }));
        (jobs.into_iter())
            .map(|job| {
                job.join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect::<Result<_, _>>()
            .map_err(|error| binaries[0].error(error))
    })
}

/// A kernel that spills so that two blocks fit on a multiprocessor gets all the registers instead.
fn assemble_without_spills(ptxas: &Path, arch: Arch, ptx: &str) -> Result<DeviceImage, PtxasError> {
    let image = ptxas::assemble(ptxas, arch, ptx)?;
    let spills = |function: &str| {
        let mut spilling = image.kernels.iter().filter(|kernel| kernel.spill_bytes > 0);
        spilling.any(|kernel| function.contains(&format!(".entry {}(", kernel.name)))
    };
    let relaxed = String::from_iter(functions(ptx).map(|function| match spills(function) {
        true => function.replace(".minnctapersm 2", ".minnctapersm 1"),
        false => function.to_owned(),
    }));
    if relaxed == ptx {
        return Ok(image);
    }
    ptxas::assemble(ptxas, arch, &relaxed)
}

/// Cuts PTX after each function.
fn functions(ptx: &str) -> impl Iterator<Item = &str> {
    ptx.split_inclusive("\n}\n")
}

fn warn_of_spills(module: Op, binary: Op, images: &[DeviceImage]) {
    for image in images {
        for kernel in image.kernels.iter().filter(|kernel| kernel.spill_bytes > 0) {
            let symbol = vec![binary.string("sym_name").unwrap_or_default(), &kernel.name];
            let mut launches = module.find_all("polyacc.launch").into_iter();
            let launch = launches.find(|launch| launch.symbol("kernel").as_ref() == Some(&symbol));
            launch.unwrap_or(binary).warning(format_args!(
                "kernel {} spills {} bytes of registers on {}",
                kernel.name, kernel.spill_bytes, image.arch
            ));
        }
    }
}

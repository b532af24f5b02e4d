//! Compiled kernels, and their form in a `gpu.binary`.

use crate::Arch;
use melior::ir::attribute::IntegerAttribute;
use polyacc_dialects::gpu::{Format, Object, entries};
use polyacc_dialects::prelude::*;

/// All of a file's kernels, for one architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceImage {
    /// What it was compiled for.
    pub arch: Arch,
    /// Machine code.
    pub cubin: Vec<u8>,
    /// What the cubin was assembled from.
    pub ptx: String,
    /// Sorted by name.
    pub kernels: Vec<KernelResources>,
}

impl DeviceImage {
    pub(crate) fn is_arch_specific(&self) -> bool {
        chip(self.arch, &self.ptx) != self.arch.to_string()
    }
}

/// What `ptx` is for: `sm_90a` if it has instructions that only sm_90 has, or else `arch`.
pub(super) fn chip(arch: Arch, ptx: &str) -> String {
    let is_specific = ptx.contains(&format!("\n.target {arch}a"));
    format!("{arch}{}", if is_specific { "a" } else { "" })
}

/// What ptxas says that a kernel uses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelResources {
    /// The kernel's name.
    pub name: String,
    /// Registers of each thread.
    pub registers: u32,
    /// Static shared memory of each block.
    pub shared_bytes: u32,
    /// Local memory of each thread.
    pub stack_bytes: u32,
    /// What is stored to the stack for lack of registers.
    pub spill_bytes: u32,
}

/// The images in a module that `polyacc-to-cubin` has run on, and `polyacc-to-llvm` has not.
pub fn device_images<'c>(module: impl Into<Op<'c>>) -> Vec<DeviceImage> {
    let binaries = module.into().find_all("gpu.binary");
    binaries.into_iter().flat_map(images_of).collect()
}

/// The images of one `gpu.binary`: each cubin that has PTX for the same target.
pub(crate) fn images_of(binary: Op) -> Vec<DeviceImage> {
    let objects = binary.array_attr("objects").unwrap_or_default();
    let objects = Vec::from_iter(objects.into_iter().filter_map(Object::from_attribute));
    let of_format = |format| objects.iter().filter(move |object| object.format == format);
    of_format(Format::Binary)
        .filter_map(|cubin| {
            let ptx = of_format(Format::Assembly).find(|ptx| ptx.target == cubin.target)?;
            let kernels = cubin.properties.map(entries).unwrap_or_default();
            Some(DeviceImage {
                arch: arch_of(cubin.target)?,
                cubin: cubin.bytes.to_vec(),
                ptx: String::from_utf8_lossy(ptx.bytes).into_owned(),
                kernels: kernels.into_iter().map(read_resources).collect(),
            })
        })
        .collect()
}

/// Makes `images` the objects of a `gpu.binary`. A cubin's properties list its kernels.
pub(super) fn store<'c>(context: &'c Context, binary: Op<'c>, images: &[DeviceImage]) {
    let b = Builder::before(context, binary);
    let objects = images.iter().flat_map(|image| {
        let target = b.parse_attr(&format!(r#"#nvvm.target<chip = "{}">"#, image.arch));
        let kernels = Vec::from_iter(image.kernels.iter().map(write_resources)).join(", ");
        let kernels = b.parse_attr(&format!("{{{kernels}}}"));
        [
            (Format::Binary, &image.cubin[..], Some(kernels)),
            (Format::Assembly, image.ptx.as_bytes(), None),
        ]
        .map(|(format, bytes, properties)| {
            Object {
                target,
                format,
                bytes,
                properties,
            }
            .to_attribute()
        })
    });
    binary.set_attr("objects", b.array_attr(&Vec::from_iter(objects)));
}

/// The chip of an `#nvvm.target`, for which the C API has no getter.
pub(super) fn arch_of(target: Attribute) -> Option<Arch> {
    let text = target.to_string();
    let (_, chip) = text
        .strip_prefix("#nvvm.target<")?
        .split_once("chip = \"")?;
    chip.split(['"', 'a']).next()?.parse().ok()
}

fn write_resources(kernel: &KernelResources) -> String {
    let KernelResources {
        name,
        registers,
        shared_bytes,
        stack_bytes,
        spill_bytes,
    } = kernel;
    format!(
        "\"{name}\" = {{registers = {registers}, shared_bytes = {shared_bytes}, \
         stack_bytes = {stack_bytes}, spill_bytes = {spill_bytes}}}"
    )
}

fn read_resources((name, counts): (&str, Attribute)) -> KernelResources {
    let counts = entries(counts);
    let count = |key| {
        let (_, count) = counts.iter().find(|(name, _)| *name == key)?;
        u32::try_from(IntegerAttribute::try_from(*count).ok()?.value()).ok()
    };
    KernelResources {
        name: name.to_owned(),
        registers: count("registers").unwrap_or(0),
        shared_bytes: count("shared_bytes").unwrap_or(0),
        stack_bytes: count("stack_bytes").unwrap_or(0),
        spill_bytes: count("spill_bytes").unwrap_or(0),
    }
}

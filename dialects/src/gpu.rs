//! `#gpu.object`, the attribute in which a `gpu.binary` holds compiled code.

use crate::glue::{borrow, lend};
use melior::ir::{Attribute, AttributeLike};
use mlir_sys::*;

/// What an [`Object`] holds, numbered as `gpu::CompilationTarget`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// PTX.
    Assembly = 2,
    /// A cubin.
    Binary = 3,
}

/// The parts of a `#gpu.object`.
#[derive(Clone, Copy, Debug)]
pub struct Object<'c, 'b> {
    /// Such as `#nvvm.target<chip = "sm_90">`.
    pub target: Attribute<'c>,
    /// What `bytes` are.
    pub format: Format,
    /// The code.
    pub bytes: &'b [u8],
    /// A dictionary.
    pub properties: Option<Attribute<'c>>,
}

impl<'c> Object<'c, 'c> {
    /// Reads an attribute, if it is an object of a known format.
    pub fn from_attribute(attribute: Attribute<'c>) -> Option<Self> {
        let raw = attribute.to_raw();
        // SAFETY: the getters run only on an object, whose parts live as long as the context.
        unsafe {
            let format =
                mlirAttributeIsAGPUObjectAttr(raw).then(|| mlirGPUObjectAttrGetFormat(raw))?;
            Some(Self {
                target: Attribute::from_raw(mlirGPUObjectAttrGetTarget(raw)),
                format: [Format::Assembly, Format::Binary]
                    .into_iter()
                    .find(|&known| known as u32 == format)?,
                bytes: borrow(mlirGPUObjectAttrGetObject(raw)),
                properties: Attribute::from_option_raw(mlirGPUObjectAttrGetProperties(raw)),
            })
        }
    }
}

impl<'c> Object<'c, '_> {
    /// Makes the attribute, in the context of the target.
    pub fn to_attribute(self) -> Attribute<'c> {
        let target = self.target.to_raw();
        // SAFETY: the context copies the bytes, and takes null for no properties.
        unsafe {
            let dictionary = self.properties.filter(AttributeLike::is_dictionary);
            let properties =
                dictionary.map_or(mlirAttributeGetNull(), |dictionary| dictionary.to_raw());
            let (context, format) = (mlirAttributeGetContext(target), self.format as u32);
            Attribute::from_raw(mlirGPUObjectAttrGet(
                context,
                target,
                format,
                lend(self.bytes),
                properties,
            ))
        }
    }
}

/// The entries of a dictionary attribute, sorted by name; none for any other attribute.
pub fn entries<'c>(dictionary: Attribute<'c>) -> Vec<(&'c str, Attribute<'c>)> {
    if !dictionary.is_dictionary() {
        return Vec::new();
    }
    let raw = dictionary.to_raw();
    // SAFETY: the positions are those of a dictionary, whose parts live as long as the context.
    unsafe {
        (0..mlirDictionaryAttrGetNumElements(raw))
            .map(|position| mlirDictionaryAttrGetElement(raw, position))
            .filter_map(|entry| {
                let name = str::from_utf8(borrow(mlirIdentifierStr(entry.name))).ok()?;
                Some((name, Attribute::from_raw(entry.attribute)))
            })
            .collect()
    }
}

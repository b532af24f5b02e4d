//! Attributes and types as plain data.

use super::Op;
use crate::glue::{self, borrow, lend};
use melior::ir::r#type::FunctionType;
use melior::ir::{Attribute, AttributeLike, Type, TypeLike};
use mlir_sys::*;

/// # Safety
///
/// `raw` must belong to a context that outlives `'c`.
unsafe fn named<'c>(raw: MlirNamedAttribute) -> Option<(&'c str, Attribute<'c>)> {
    unsafe {
        let name = str::from_utf8(borrow(mlirIdentifierStr(raw.name))).ok()?;
        Some((name, Attribute::from_raw(raw.attribute)))
    }
}

/// Attributes. A getter gives `None` if the attribute is absent or of another kind.
impl<'c> Op<'c> {
    /// An attribute, inherent or not.
    pub fn attr(self, name: &str) -> Option<Attribute<'c>> {
        unsafe { Attribute::from_option_raw(mlirOperationGetAttributeByName(self.raw, lend(name))) }
    }

    /// Whether it has an attribute, such as a unit attribute.
    pub fn has_attr(self, name: &str) -> bool {
        self.attr(name).is_some()
    }

    /// Adds or replaces an attribute.
    pub fn set_attr(self, name: &str, value: impl Into<Attribute<'c>>) {
        unsafe { mlirOperationSetAttributeByName(self.raw, lend(name), value.into().to_raw()) }
    }

    /// Removes an attribute, if it is there.
    pub fn remove_attr(self, name: &str) {
        unsafe { mlirOperationRemoveAttributeByName(self.raw, lend(name)) };
    }

    /// An attribute of an argument of a `func.func`.
    pub fn argument_attr(self, position: usize, name: &str) -> Option<Attribute<'c>> {
        let dictionary = self.array_attr("arg_attrs")?.get(position)?.to_raw();
        unsafe {
            Attribute::from_option_raw(mlirDictionaryAttrGetElementByName(dictionary, lend(name)))
        }
    }

    /// Adds or replaces an attribute of an argument of a `func.func`.
    pub fn set_argument_attr(self, position: usize, name: &str, value: Attribute<'c>) {
        assert!(self.is("func.func"));
        unsafe { mlirFuncSetArgAttr(self.raw, position as isize, lend(name), value.to_raw()) }
    }

    /// All its attributes, inherent or not, with their names.
    pub fn attrs(self) -> Vec<(&'c str, Attribute<'c>)> {
        (0..unsafe { mlirOperationGetNumAttributes(self.raw) })
            .filter_map(|position| unsafe { named(mlirOperationGetAttribute(self.raw, position)) })
            .collect()
    }

    /// The attributes that are not part of the operation's definition, with their names.
    pub fn discardable_attrs(self) -> Vec<(&'c str, Attribute<'c>)> {
        (0..unsafe { mlirOperationGetNumDiscardableAttributes(self.raw) })
            .filter_map(|position| unsafe {
                named(mlirOperationGetDiscardableAttribute(self.raw, position))
            })
            .collect()
    }

    /// A string attribute in UTF-8.
    pub fn string(self, name: &str) -> Option<&'c str> {
        let attr = self.attr(name).filter(AttributeLike::is_string)?;
        str::from_utf8(unsafe { borrow(mlirStringAttrGetValue(attr.to_raw())) }).ok()
    }

    /// An integer attribute of at most 64 bits, sign-extended.
    pub fn integer(self, name: &str) -> Option<i64> {
        integer(self.attr(name)?)
    }

    /// An attribute that lists integers: see [`dense_integers`].
    pub fn integers(self, name: &str) -> Option<Vec<i64>> {
        dense_integers(self.attr(name)?)
    }

    /// A type attribute.
    pub fn type_attr(self, name: &str) -> Option<Type<'c>> {
        let attr = self.attr(name).filter(AttributeLike::is_type)?;
        Some(unsafe { Type::from_raw(mlirTypeAttrGetValue(attr.to_raw())) })
    }

    /// A symbol reference: `@a::@b` gives `["a", "b"]`.
    pub fn symbol(self, name: &str) -> Option<Vec<&'c str>> {
        let raw = self.attr(name)?.to_raw();
        if !unsafe { mlirAttributeIsASymbolRef(raw) } {
            return None;
        }
        let nested = (0..unsafe { mlirSymbolRefAttrGetNumNestedReferences(raw) })
            .map(|position| unsafe { mlirSymbolRefAttrGetNestedReference(raw, position) });
        (std::iter::once(raw).chain(nested))
            .map(|part| {
                str::from_utf8(unsafe { borrow(mlirSymbolRefAttrGetRootReference(part)) }).ok()
            })
            .collect()
    }

    /// The elements of an array attribute.
    pub fn array_attr(self, name: &str) -> Option<Vec<Attribute<'c>>> {
        elements(self.attr(name)?)
    }
}

fn elements(attr: Attribute<'_>) -> Option<Vec<Attribute<'_>>> {
    let raw = attr.is_array().then(|| attr.to_raw())?;
    (0..unsafe { mlirArrayAttrGetNumElements(raw) })
        .map(|position| unsafe {
            Attribute::from_option_raw(mlirArrayAttrGetElement(raw, position))
        })
        .collect()
}

fn integer(attr: Attribute) -> Option<i64> {
    let raw = attr.is_integer().then(|| attr.to_raw())?;
    let ty = attr.r#type();
    let fits = ty.is_index()
        || unsafe {
            mlirIntegerTypeIsSignless(ty.to_raw()) && mlirIntegerTypeGetWidth(ty.to_raw()) <= 64
        };
    fits.then(|| unsafe { mlirIntegerAttrGetValueInt(raw) })
}

/// The integers in `[1, 2]`, `array<i32: 1, 2>`, `array<i64: 1, 2>` or `dense<[1, 2]>` of `i32`.
pub fn dense_integers(attr: Attribute) -> Option<Vec<i64>> {
    let raw = attr.to_raw();
    unsafe {
        if mlirAttributeIsADenseI32Array(raw) {
            let positions = 0..mlirDenseArrayGetNumElements(raw);
            Some(
                positions
                    .map(|at| mlirDenseI32ArrayGetElement(raw, at).into())
                    .collect(),
            )
        } else if mlirAttributeIsADenseI64Array(raw) {
            let positions = 0..mlirDenseArrayGetNumElements(raw);
            Some(
                positions
                    .map(|at| mlirDenseI64ArrayGetElement(raw, at))
                    .collect(),
            )
        } else if mlirAttributeIsADenseIntElements(raw) {
            let element = mlirShapedTypeGetElementType(mlirAttributeGetType(raw));
            let is_i32 = mlirTypeIsAInteger(element) && mlirIntegerTypeGetWidth(element) == 32;
            let positions = 0..mlirElementsAttrGetNumElements(raw) as isize;
            is_i32.then(|| {
                positions
                    .map(|at| mlirDenseElementsAttrGetInt32Value(raw, at).into())
                    .collect()
            })
        } else {
            elements(attr)?.into_iter().map(integer).collect()
        }
    }
}

/// The dimensions of a ranked memref, tensor or vector type; a dynamic one is `None`.
pub fn shape(ty: Type) -> Option<Vec<Option<i64>>> {
    let raw = ty.to_raw();
    unsafe {
        (ty.is_shaped() && mlirShapedTypeHasRank(raw)).then(|| {
            (0..mlirShapedTypeGetRank(raw) as isize)
                .map(|at| known(mlirShapedTypeGetDimSize(raw, at)))
                .collect()
        })
    }
}

/// The type of the elements of a memref, tensor or vector type.
pub fn element_type(ty: Type<'_>) -> Option<Type<'_>> {
    (ty.is_shaped()).then(|| unsafe { Type::from_raw(mlirShapedTypeGetElementType(ty.to_raw())) })
}

/// The type of both parts of a complex type.
pub fn complex_part(ty: Type<'_>) -> Option<Type<'_>> {
    let raw = ty.to_raw();
    unsafe { mlirTypeIsAComplex(raw).then(|| Type::from_raw(mlirComplexTypeGetElementType(raw))) }
}

/// The width of any float type.
pub fn float_bits(ty: Type) -> Option<u32> {
    let raw = ty.to_raw();
    unsafe { mlirTypeIsAFloat(raw).then(|| mlirFloatTypeGetWidth(raw)) }
}

/// The one value of a `dense` attribute whose elements are all alike.
pub fn splat_value(attr: Attribute<'_>) -> Option<Attribute<'_>> {
    let raw = attr.to_raw();
    unsafe {
        (mlirAttributeIsADenseElements(raw) && mlirDenseElementsAttrIsSplat(raw))
            .then(|| Attribute::from_raw(mlirDenseElementsAttrGetSplatValue(raw)))
    }
}

/// The name of a `dense_resource` whose bytes are not in the file.
pub fn missing_resource(attr: Attribute) -> Option<String> {
    let name = unsafe { borrow(glue::polyaccMissingResource(attr.to_raw())) };
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}

/// The strides of a memref type that has a strided layout; a dynamic one is `None`.
pub fn strides(ty: Type) -> Option<Vec<Option<i64>>> {
    Some(layout(ty)?.0.into_iter().map(known).collect())
}

/// The offset of a memref type that has a strided layout, if it is static.
pub fn offset(ty: Type) -> Option<i64> {
    known(layout(ty)?.1)
}

fn layout(ty: Type) -> Option<(Vec<i64>, i64)> {
    let rank = shape(ty).filter(|_| ty.is_mem_ref())?.len();
    let (mut strides, mut offset) = (vec![0; rank], 0);
    let found = unsafe {
        mlirMemRefTypeGetStridesAndOffset(ty.to_raw(), strides.as_mut_ptr(), &mut offset)
    };
    (found.value != 0).then_some((strides, offset))
}

/// Whether a memref is dense and row-major by its type, which then spells no layout.
pub fn is_identity(memref: melior::ir::r#type::MemRefType) -> bool {
    let layout = memref.layout();
    layout.is_affine_map()
        && unsafe { mlirAffineMapIsIdentity(mlirAffineMapAttrGetValue(layout.to_raw())) }
}

fn known(size: i64) -> Option<i64> {
    (!unsafe { mlirShapedTypeIsDynamicSize(size) }).then_some(size)
}

/// The types that a function returns.
pub fn result_types(function: Op<'_>) -> Vec<Type<'_>> {
    let ty = function.type_attr("function_type");
    let ty = ty.and_then(|ty| FunctionType::try_from(ty).ok());
    let results = ty.map(|ty| (0..ty.result_count()).flat_map(move |position| ty.result(position)));
    results.into_iter().flatten().collect()
}

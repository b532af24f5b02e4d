//! What a call has returned, as Python's objects. No array is copied.

use polyacc_call::abi::{GLOBAL_ALLOCATION, Parameter, Support, split};
use pyo3::prelude::*;

use crate::array::wrap;
use crate::dtype::Dtype;
use crate::scalar;

/// A buffer that compiled code has allocated. It is the `base` of the arrays that show it.
#[pyclass(frozen, module = "polyacc._native")]
struct Allocation {
    address: i64,
    support: Support,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `claim` makes one for each buffer that is the caller's, and its arrays are gone.
        unsafe { self.support.free(self.address) }
    }
}

/// What keeps the arrays of one allocation alive: an argument or an [`Allocation`].
pub struct Owner<'py> {
    /// The first slot of their descriptors.
    pub allocation: i64,
    pub object: Bound<'py, PyAny>,
    pub is_writable: bool,
}

/// Adds to `owners`, which are the array arguments, one for each buffer that the results bring.
///
/// # Safety
///
/// A function with this `support` has just returned `slots`, and they are claimed only once.
pub unsafe fn claim<'py>(
    py: Python<'py>,
    results: &[Parameter],
    slots: &[i64],
    support: Support,
    owners: &mut Vec<Owner<'py>>,
) -> PyResult<()> {
    for (_, own) in split(results, slots).filter(|(result, _)| result.shape.is_some()) {
        let address = own[0];
        if address != GLOBAL_ALLOCATION && !owners.iter().any(|owner| owner.allocation == address) {
            owners.push(Owner {
                allocation: address,
                object: Bound::new(py, Allocation { address, support })?.into_any(),
                is_writable: true,
            });
        }
    }
    Ok(())
}

/// # Safety
///
/// `slots` are a result of this type, which has been [claimed](claim) for `owners`.
pub unsafe fn read<'py>(
    py: Python<'py>,
    result: &Parameter,
    slots: &[i64],
    owners: &[Owner<'py>],
) -> PyResult<Bound<'py, PyAny>> {
    let (Some(shape), &[allocation, base, offset, ref numbers @ ..]) = (&result.shape, slots)
    else {
        return scalar::read(py, result.element, slots);
    };
    let width = result.element.size() as i64;
    let (sizes, strides) = numbers.split_at(shape.sizes.len());
    let strides = Vec::from_iter(strides.iter().map(|stride| stride.wrapping_mul(width)));
    let address = base.wrapping_add(offset.wrapping_mul(width)) as usize;
    // Several arguments may start at one address. A global has no owner, and may be a constant.
    let mut candidates = owners.iter().filter(|owner| owner.allocation == allocation);
    let owner = candidates.clone().next().map(|owner| owner.object.clone());
    let is_writable = owner.is_some() && candidates.all(|owner| owner.is_writable);
    let dtype = Dtype::of_result(result.element);
    // SAFETY: the owner holds the allocation, and a library with its globals is never unloaded.
    unsafe { wrap(py, dtype, address, (sizes, &strides), is_writable, owner) }
}

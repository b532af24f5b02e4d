//! Arguments and results as the slots of a [`Trampoline`].

use super::{Float, Parameter, Scalar, Trampoline};

/// What MLIR puts in place of the allocation of a global's descriptor.
pub const GLOBAL_ALLOCATION: i64 = 0xdead_beef;

impl Parameter {
    /// Its slots in MLIR's convention: a scalar's parts, or a memref's allocation, base, offset, sizes
    /// and strides.
    pub fn slot_count(&self) -> usize {
        (self.shape.as_ref()).map_or(self.element.parts(), |shape| 3 + 2 * shape.sizes.len())
    }

    /// Appends the descriptor of an array whose `sizes` the type [admits](super::Shape::admits).
    /// Fails with the strides that the type demands, if they reach other elements than `strides`.
    pub fn push_array(
        &self,
        address: usize,
        sizes: &[i64],
        strides: &[i64],
        slots: &mut Vec<i64>,
    ) -> Result<(), Vec<i64>> {
        let layout = self.shape.as_ref().and_then(|shape| shape.strided.as_ref());
        // Compiled code adds a static offset itself, so the base steps back by as much.
        let offset = layout.and_then(|layout| layout.offset).unwrap_or(0);
        let base = (address as i64).wrapping_sub(offset.wrapping_mul(self.element.size() as i64));
        slots.extend([base, base, offset]);
        slots.extend(sizes);
        let first = slots.len();
        slots.extend((0..sizes.len()).map(|axis| match layout {
            Some(layout) => layout.strides[axis].unwrap_or(strides[axis]),
            None => (sizes[axis + 1..].iter()).fold(1_i64, |all, &size| all.saturating_mul(size)),
        }));
        let demanded = &slots[first..];
        let agrees = |axis: usize| sizes[axis] == 1 || demanded[axis] == strides[axis];
        if sizes.contains(&0) || (0..sizes.len()).all(agrees) {
            return Ok(());
        }
        Err(demanded.to_vec())
    }

    /// The type of the caller's buffer in which `NAME_device` returns this array.
    pub fn device_buffer(&self) -> Option<Self> {
        let mut buffer = self.clone();
        buffer.shape.as_mut()?.strided = None;
        Some(buffer)
    }

    /// Appends what `NAME_device` takes of `own`, which are in MLIR's convention: a scalar, or the
    /// address of the first element and then the sizes and strides that the type leaves open.
    fn push_for_device(&self, own: &[i64], slots: &mut Vec<i64>) {
        let (Some(shape), [_, base, offset, numbers @ ..]) = (&self.shape, own) else {
            return slots.extend(own);
        };
        slots.push(base.wrapping_add(offset.wrapping_mul(self.element.size() as i64)));
        let strides = shape.strided.iter().flat_map(|layout| &layout.strides);
        let all = shape.sizes.iter().chain(strides).zip(numbers);
        slots.extend(all.filter_map(|(fixed, &number)| fixed.is_none().then_some(number)));
    }
}

/// Each of `parameters` with its own part of `slots`.
pub fn split<'p, 's>(
    parameters: impl IntoIterator<Item = &'p Parameter>,
    mut slots: &'s [i64],
) -> impl Iterator<Item = (&'p Parameter, &'s [i64])> {
    parameters.into_iter().map(move |parameter| {
        let own;
        (own, slots) = slots.split_at(parameter.slot_count());
        (parameter, own)
    })
}

/// Calls a `NAME_device`, and returns its status. `given` are the slots in MLIR's convention of the
/// arguments, and then of a [buffer](Parameter::device_buffer) for each returned array. `scalars` gets
/// the slots of the other results.
///
/// # Safety
///
/// `trampoline` is that of the `NAME_device` of a function of this signature, which is defined for
/// these arguments. `stream` is a `CUstream` of the current context.
pub unsafe fn call_device<'p>(
    trampoline: Trampoline,
    arguments: impl IntoIterator<Item = &'p Parameter>,
    results: &[Parameter],
    mut given: &[i64],
    scalars: &mut [i64],
    stream: usize,
) -> i32 {
    let mut pass = |parameter: &Parameter, slots: &mut Vec<i64>| {
        let own;
        (own, given) = given.split_at(parameter.slot_count());
        parameter.push_for_device(own, slots);
    };
    let (mut slots, mut next, mut halves) = (Vec::new(), 0, Vec::new());
    (arguments.into_iter()).for_each(|argument| pass(argument, &mut slots));
    let first = scalars.as_mut_ptr();
    for result in results {
        if let Some(buffer) = result.device_buffer() {
            pass(&buffer, &mut slots);
            continue;
        }
        slots.push(first.wrapping_add(next) as i64);
        halves.extend((result.element == Scalar::Complex(Float::F32)).then_some(next));
        next += result.slot_count();
    }
    assert_eq!(next, scalars.len(), "each scalar result has its slots");
    slots.push(stream as i64);
    let mut status = 0;
    // SAFETY: these are the parameters of `NAME_device`, which returns one scalar.
    unsafe { trampoline(slots.as_ptr(), &mut status) };
    // It writes both parts to the first of their slots.
    for slot in halves {
        scalars[slot + 1] = scalars[slot] >> 32;
    }
    status as i32
}

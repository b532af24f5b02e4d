//! rustacuda's buffers as arguments.

use std::slice;

use polyacc_call::{Argument, CallError, Element, View, ViewMut};
use rustacuda::memory::{DeviceBuffer, DeviceCopy, DeviceSlice, UnifiedBuffer};

/// A [`DeviceBuffer`], a [`DeviceSlice`] or a [`UnifiedBuffer`] of `T`.
pub trait Buffer<T>: Elements<T> {}

/// Not exported, since the host must not read the slices. They only carry an address and a borrow,
/// as a reference to a [`DeviceSlice`] does.
pub trait Elements<T> {
    fn elements(&self) -> &[T];
    fn elements_mut(&mut self) -> &mut [T];
}

impl<T> Buffer<T> for DeviceSlice<T> {}
impl<T> Elements<T> for DeviceSlice<T> {
    fn elements(&self) -> &[T] {
        // SAFETY: a device slice is a wrapper around this very slice.
        unsafe { slice::from_raw_parts(self.as_ptr(), self.len()) }
    }

    fn elements_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts_mut(self.as_mut_ptr(), self.len()) }
    }
}

impl<T> Buffer<T> for DeviceBuffer<T> {}
impl<T> Elements<T> for DeviceBuffer<T> {
    fn elements(&self) -> &[T] {
        DeviceSlice::elements(self)
    }

    fn elements_mut(&mut self) -> &mut [T] {
        DeviceSlice::elements_mut(self)
    }
}

impl<T: DeviceCopy> Buffer<T> for UnifiedBuffer<T> {}
impl<T: DeviceCopy> Elements<T> for UnifiedBuffer<T> {
    fn elements(&self) -> &[T] {
        self
    }

    fn elements_mut(&mut self) -> &mut [T] {
        self
    }
}

/// An array that a [`DeviceFunction`](super::DeviceFunction) only reads. It is row-major, and
/// `buffer` must fill `shape` exactly.
pub fn view<'a, T: Element + 'a, const RANK: usize>(
    buffer: &'a (impl Buffer<T> + ?Sized),
    shape: [usize; RANK],
) -> Result<Argument<'a>, CallError> {
    View::new(buffer.elements(), shape).map(Argument::from)
}

/// Like [`view`], for an array that the function may write to.
pub fn view_mut<'a, T: Element + 'a, const RANK: usize>(
    buffer: &'a mut (impl Buffer<T> + ?Sized),
    shape: [usize; RANK],
) -> Result<Argument<'a>, CallError> {
    ViewMut::new(buffer.elements_mut(), shape).map(Argument::from)
}

//! Views of `ndarray`, with their strides.

use std::marker::PhantomData;

use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension};

use crate::view::Place;
use crate::{Argument, Element, View, ViewMut};

fn place<T>(first: *const T, shape: &[usize], strides: &[isize]) -> Place {
    Place {
        strides: strides.iter().map(|&stride| stride as i64).collect(),
        ..Place::dense(first, shape)
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Argument<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        Self::array::<T>(place(view.as_ptr(), view.shape(), view.strides()), false)
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayViewMut<'a, T, D>> for Argument<'a> {
    fn from(mut view: ArrayViewMut<'a, T, D>) -> Self {
        Self::array::<T>(place(view.as_mut_ptr(), view.shape(), view.strides()), true)
    }
}

impl<'a, T: Element, const RANK: usize> From<ArrayView<'a, T, Dim<[usize; RANK]>>>
    for View<'a, T, RANK>
where
    Dim<[usize; RANK]>: Dimension,
{
    fn from(view: ArrayView<'a, T, Dim<[usize; RANK]>>) -> Self {
        Self(
            place(view.as_ptr(), view.shape(), view.strides()),
            PhantomData,
        )
    }
}

impl<'a, T: Element, const RANK: usize> From<ArrayViewMut<'a, T, Dim<[usize; RANK]>>>
    for ViewMut<'a, T, RANK>
where
    Dim<[usize; RANK]>: Dimension,
{
    fn from(mut view: ArrayViewMut<'a, T, Dim<[usize; RANK]>>) -> Self {
        Self(
            place(view.as_mut_ptr(), view.shape(), view.strides()),
            PhantomData,
        )
    }
}

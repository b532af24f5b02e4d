//! Borrowed arrays whose element type and rank are known to the Rust compiler.

use std::marker::PhantomData;

use polyacc_launcher::Layout;

use crate::{CallError, Element};

/// An array that a function only reads.
#[derive(Clone, Debug)]
pub struct View<'a, T, const RANK: usize>(pub(crate) Place, pub(crate) PhantomData<&'a T>);

/// An array that a function may write to.
#[derive(Debug)]
pub struct ViewMut<'a, T, const RANK: usize>(pub(crate) Place, pub(crate) PhantomData<&'a mut T>);

/// Where an array's elements are.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    /// Of the element whose subscripts are all zero.
    pub address: usize,
    pub sizes: Vec<i64>,
    pub strides: Vec<i64>,
}

impl Place {
    pub fn dense<T>(first: *const T, shape: &[usize]) -> Self {
        let layout = Layout::dense(Vec::from_iter(shape.iter().map(|&size| size as i64)));
        Self {
            address: first.expose_provenance(),
            sizes: layout.sizes,
            strides: layout.strides,
        }
    }
}

fn check_length(length: usize, shape: &[usize]) -> Result<(), CallError> {
    let count = (shape.iter()).try_fold(1_i64, |count, &size| {
        count.checked_mul(size.try_into().ok()?)
    });
    if count == Some(length as i64) {
        return Ok(());
    }
    let shape = shape.to_vec();
    Err(CallError::Length { length, shape })
}

impl<'a, T: Element, const RANK: usize> View<'a, T, RANK> {
    /// Reads `elements` in row-major order. They must fill `shape` exactly.
    pub fn new(elements: &'a [T], shape: [usize; RANK]) -> Result<Self, CallError> {
        check_length(elements.len(), &shape)?;
        Ok(Self(Place::dense(elements.as_ptr(), &shape), PhantomData))
    }
}

impl<'a, T: Element, const RANK: usize> ViewMut<'a, T, RANK> {
    /// Reads `elements` in row-major order. They must fill `shape` exactly.
    pub fn new(elements: &'a mut [T], shape: [usize; RANK]) -> Result<Self, CallError> {
        check_length(elements.len(), &shape)?;
        Ok(Self(
            Place::dense(elements.as_mut_ptr(), &shape),
            PhantomData,
        ))
    }
}

impl<'a, T: Element> From<&'a [T]> for View<'a, T, 1> {
    fn from(elements: &'a [T]) -> Self {
        Self(
            Place::dense(elements.as_ptr(), &[elements.len()]),
            PhantomData,
        )
    }
}

impl<'a, T: Element> From<&'a mut [T]> for ViewMut<'a, T, 1> {
    fn from(elements: &'a mut [T]) -> Self {
        let shape = [elements.len()];
        Self(Place::dense(elements.as_mut_ptr(), &shape), PhantomData)
    }
}

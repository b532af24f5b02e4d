//! Arguments, and whether they suit a parameter.

use std::marker::PhantomData;

use polyacc_launcher::Layout;

use crate::abi::{Parameter, Shape};
use crate::element::Kind;
use crate::view::Place;
use crate::{Element, View, ViewMut};

/// An argument of [`Function::call`](crate::Function::call). Make one with `into()` from an
/// [`Element`], a slice, a [`View`], a [`ViewMut`] or a view of `ndarray`.
#[derive(Debug)]
pub struct Argument<'a> {
    kind: Kind,
    data: Data,
    borrow: PhantomData<&'a mut ()>,
}

#[derive(Debug)]
enum Data {
    Scalar(Vec<u64>),
    Array { place: Place, is_writable: bool },
}

impl Argument<'_> {
    pub(crate) fn array<T: Element>(place: Place, is_writable: bool) -> Self {
        Self {
            kind: T::KIND,
            data: Data::Array { place, is_writable },
            borrow: PhantomData,
        }
    }

    /// Its slots in MLIR's convention, or else a description that shows why it does not suit.
    pub(crate) fn slots(
        &self,
        parameter: &Parameter,
        is_written: bool,
    ) -> Result<Vec<i64>, String> {
        let name = self.kind.name;
        let has_type = self.kind.stands_for(parameter.element);
        let (place, is_writable) = match &self.data {
            Data::Scalar(words) if has_type && parameter.shape.is_none() => {
                return Ok(words.iter().map(|&word| word as i64).collect());
            }
            Data::Scalar(_) => return Err(format!("a scalar of type {name}")),
            Data::Array { place, is_writable } => (place, *is_writable),
        };
        let shape = (parameter.shape.as_ref())
            .filter(|shape| has_type && shape.admits(&place.sizes))
            .ok_or_else(|| format!("an array of {name} with the shape {:?}", place.sizes))?;
        if is_written && !is_writable {
            return Err("a read-only array, and the function may write to it".into());
        }
        let strides = strides(shape, place)?;
        // Compiled code adds a static offset itself, so the base steps back by as much.
        let offset = shape
            .strided
            .as_ref()
            .and_then(|layout| layout.offset)
            .unwrap_or(0);
        let skipped = offset.wrapping_mul(parameter.element.size() as i64);
        let base = (place.address as i64).wrapping_sub(skipped);
        Ok([&[base, base, offset], &place.sizes[..], &strides].concat())
    }
}

/// The strides that the type demands, if they reach the same elements as those of `place`.
fn strides(shape: &Shape, place: &Place) -> Result<Vec<i64>, String> {
    let demanded = match &shape.strided {
        None => Layout::dense(place.sizes.clone()).strides,
        Some(layout) => (layout.strides.iter().zip(&place.strides))
            .map(|(fixed, &given)| fixed.unwrap_or(given))
            .collect(),
    };
    let agrees = |axis: usize| place.sizes[axis] == 1 || demanded[axis] == place.strides[axis];
    if place.sizes.contains(&0) || (0..demanded.len()).all(agrees) {
        return Ok(demanded);
    }
    Err(format!(
        "an array with the strides {:?}, not {demanded:?}",
        place.strides
    ))
}

impl<T: Element> From<T> for Argument<'_> {
    fn from(scalar: T) -> Self {
        Self {
            kind: T::KIND,
            data: Data::Scalar(scalar.into_words()),
            borrow: PhantomData,
        }
    }
}

impl<'a, T: Element, const RANK: usize> From<View<'a, T, RANK>> for Argument<'a> {
    fn from(view: View<'a, T, RANK>) -> Self {
        Self::array::<T>(view.0, false)
    }
}

impl<'a, T: Element, const RANK: usize> From<ViewMut<'a, T, RANK>> for Argument<'a> {
    fn from(view: ViewMut<'a, T, RANK>) -> Self {
        Self::array::<T>(view.0, true)
    }
}

impl<'a, T: Element> From<&'a [T]> for Argument<'a> {
    fn from(elements: &'a [T]) -> Self {
        View::from(elements).into()
    }
}

impl<'a, T: Element> From<&'a mut [T]> for Argument<'a> {
    fn from(elements: &'a mut [T]) -> Self {
        ViewMut::from(elements).into()
    }
}

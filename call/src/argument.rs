//! Arguments, and whether they suit a parameter.

use std::marker::PhantomData;

use crate::abi::Parameter;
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

    /// Appends its slots in MLIR's convention, or else gives a description that shows why it does not suit.
    pub(crate) fn push(
        &self,
        parameter: &Parameter,
        is_written: bool,
        slots: &mut Vec<i64>,
    ) -> Result<(), String> {
        let name = self.kind.name;
        let has_type = self.kind.stands_for(parameter.element);
        let (place, is_writable) = match &self.data {
            Data::Scalar(words) if has_type && parameter.shape.is_none() => {
                slots.extend(words.iter().map(|&word| word as i64));
                return Ok(());
            }
            Data::Scalar(_) => return Err(format!("a scalar of type {name}")),
            Data::Array { place, is_writable } => (place, *is_writable),
        };
        let Place {
            address,
            sizes,
            strides,
        } = place;
        if !(parameter.shape.as_ref()).is_some_and(|shape| has_type && shape.admits(sizes)) {
            return Err(format!("an array of {name} with the shape {sizes:?}"));
        }
        if is_written && !is_writable {
            return Err("a read-only array, and the function may write to it".into());
        }
        (parameter.push_array(*address, sizes, strides, slots))
            .map_err(|demanded| format!("an array with the strides {strides:?}, not {demanded:?}"))
    }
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

//! What a function returned.

use crate::abi::Parameter;
use crate::{CallError, Element};

/// One result of a call.
#[derive(Clone, Debug)]
pub struct Output {
    pub(crate) parameter: Parameter,
    pub(crate) shape: Vec<usize>,
    /// The elements in row-major order; one for a scalar.
    pub(crate) bytes: Vec<u8>,
}

/// A copy of a memref or a tensor that a function returned.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Array<T> {
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// The elements, in row-major order.
    pub elements: Vec<T>,
}

impl Output {
    /// The result, if it is a scalar of type `T`.
    pub fn scalar<T: Element>(&self) -> Result<T, CallError> {
        self.check::<T>(false)?;
        Ok(self.element(0))
    }

    /// The result, if it is an array of `T`.
    pub fn array<T: Element>(&self) -> Result<Array<T>, CallError> {
        self.check::<T>(true)?;
        let count = self.bytes.len() / self.parameter.element.size();
        Ok(Array {
            shape: self.shape.clone(),
            elements: (0..count).map(|position| self.element(position)).collect(),
        })
    }

    fn element<T: Element>(&self, position: usize) -> T {
        let element = self.parameter.element;
        T::from_words(|part| {
            element
                .part()
                .read(&self.bytes, position * element.parts() + part)
        })
    }

    fn check<T: Element>(&self, is_array: bool) -> Result<(), CallError> {
        if T::KIND.stands_for(self.parameter.element) && self.parameter.shape.is_some() == is_array
        {
            return Ok(());
        }
        let article = if is_array {
            "an array of"
        } else {
            "a scalar of type"
        };
        Err(CallError::Output {
            actual: self.parameter.to_string(),
            asked: format!("{article} {}", T::KIND.name),
        })
    }
}

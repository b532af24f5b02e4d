//! A function, and what is known of a call of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::rc::Rc;

use polyacc_launcher::Value;

use crate::arguments;
use crate::error::{Error, Result};
use crate::signature::Signature;

/// Which function to verify, tune or estimate, and on what. The default leaves both to polyacc.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub(crate) entry: Option<String>,
    pub(crate) arguments: BTreeMap<usize, OsString>,
}

impl Request {
    /// Names the function. Without this it is [`Options::only`](crate::Options::only), or else the
    /// public function with the deepest affine or linalg nest; for an estimate, each that the arguments fit.
    pub fn entry(mut self, name: impl Into<String>) -> Self {
        self.entry = Some(name.into());
        self
    }

    /// Fixes the scalar argument at `position`, counted from zero. Arrays grow to suit.
    ///
    /// To tune or to estimate, `value` may also be an array's shape, such as `4096x4096`.
    pub fn argument(self, position: usize, value: impl ToString) -> Self {
        self.file(position, value.to_string())
    }

    /// Fixes the array at `position` to the contents of a `.npy` file, for a verification.
    pub fn file(mut self, position: usize, path: impl Into<OsString>) -> Self {
        self.arguments.insert(position, path.into());
        self
    }

    /// What `read` makes of each argument's text, given that one of the function's `parameters`.
    pub(crate) fn read<P, T>(
        &self,
        parameters: &[P],
        read: impl Fn(&P, &str) -> Result<Option<T>, String>,
    ) -> Result<BTreeMap<usize, T>> {
        let mut values = BTreeMap::new();
        for (&position, text) in &self.arguments {
            let count = parameters.len();
            let value = (parameters.get(position))
                .ok_or_else(|| format!("the function takes {count} arguments, counted from 0"))
                .and_then(|parameter| read(parameter, &text.to_string_lossy()))
                .map_err(|reason| Error::Argument { position, reason })?;
            values.extend(value.map(|value| (position, value)));
        }
        Ok(values)
    }

    /// What it fixes of a call. An array is a file if `has_files`, and else a shape.
    pub(crate) fn fixed_in(&self, signature: &Signature, has_files: bool) -> Result<Fixed> {
        let parameters = &signature.arguments;
        let scalars = self.read(parameters, |own, text| match own.shape {
            Some(_) if has_files && text.parse::<f64>().is_ok() => {
                Err("it is an array, so give a .npy file".into())
            }
            Some(_) => Ok(None),
            None if own.element.parts() > 1 => Ok(None),
            None => (own.element.parse(text).map(Some))
                .ok_or_else(|| format!("'{text}' is not a value of type {}", own.element)),
        })?;
        let mut fixed = Fixed {
            scalars,
            ..Fixed::default()
        };
        if has_files {
            let values = arguments::read(signature, &self.arguments)?;
            for (&position, value) in self.arguments.keys().zip(values) {
                if let Value::Array(layout, _) = &value {
                    fixed.shapes.insert(position, layout.sizes.clone());
                }
                if !matches!(value, Value::Scalar(_)) {
                    fixed.arrays.insert(position, Rc::new(value));
                }
            }
        } else {
            fixed.shapes = self.read(parameters, |own, text| {
                let sizes = own.shape.as_ref().map(|own| shape(&own.sizes, text));
                sizes.transpose()
            })?;
        }
        Ok(fixed)
    }
}

/// The arguments that the user chose, by position.
#[derive(Default)]
pub(crate) struct Fixed {
    /// As bits.
    pub scalars: BTreeMap<usize, u64>,
    pub shapes: BTreeMap<usize, Vec<i64>>,
    /// Those of them whose elements are given too, and complex numbers.
    pub arrays: BTreeMap<usize, Rc<Value>>,
}

/// Reads the shape of an array whose type has the `known` sizes.
pub(crate) fn shape(known: &[Option<i64>], text: &str) -> Result<Vec<i64>, String> {
    let size = |text: &str| text.trim().parse().ok().filter(|&size: &i64| size >= 0);
    let fits = |sizes: &Vec<i64>| {
        let mut pairs = sizes.iter().zip(known);
        sizes.len() == known.len() && pairs.all(|(&size, own)| own.is_none_or(|own| own == size))
    };
    let sizes = Option::from_iter(text.split(['x', 'X', '×']).map(size));
    sizes.filter(fits).ok_or_else(|| {
        let each = known
            .iter()
            .map(|size| size.map_or("?".into(), |size| size.to_string()));
        match Vec::from_iter(each).join("x").as_str() {
            "" => "it is an array of no dimension, so it needs no shape".into(),
            pattern => format!("it is an array, and '{text}' is not a shape of the form {pattern}"),
        }
    })
}

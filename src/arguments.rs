//! Turns numbers and `.npy` files into the arguments of a call.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use polyacc_call::abi::{Parameter, Shape};
use polyacc_launcher::{Layout, Value};

use crate::error::{Error, Result};
use crate::npy::{self, Npy};
use crate::signature::Signature;

/// The value of each argument that is `given`, in order.
pub(crate) fn read(signature: &Signature, given: &BTreeMap<usize, OsString>) -> Result<Vec<Value>> {
    let value = |(&position, text): (&usize, &OsString)| {
        let refuse = |reason| Error::Argument { position, reason };
        let count = signature.arguments.len();
        let parameter = (signature.arguments.get(position)).ok_or_else(|| {
            refuse(format!(
                "the function takes {count} arguments, counted from 0"
            ))
        })?;
        let Some(shape) = &parameter.shape else {
            let text = text.to_string_lossy();
            let bytes = (parameter.element.parse_value(&text))
                .ok_or_else(|| refuse(format!("'{text}' is not a value of type {parameter}")))?;
            return Ok(match parameter.element.parts() {
                1 => Value::Scalar(bytes.try_into().expect("it fills a word")),
                _ => Value::Complex(bytes),
            });
        };
        let path = Path::new(text);
        array(parameter, shape, Npy::read(path)?).map_err(|reason| Error::Format {
            path: path.to_owned(),
            reason: format!("argument {position} is {parameter}, {reason}"),
        })
    };
    given.iter().map(value).collect()
}

fn array(parameter: &Parameter, shape: &Shape, file: Npy) -> Result<Value, String> {
    let element = parameter.element;
    if !file.holds(element) {
        let wanted = npy::dtype_of(element);
        return Err(format!(
            "but the file holds {}; convert it with astype('{wanted}')",
            file.dtype()
        ));
    }
    if !shape.admits(&file.layout.sizes) {
        return Err(format!(
            "but the file has the shape {:?}",
            file.layout.sizes
        ));
    }
    let width = element.size();
    let (layout, length) = lay_out(shape, &file.layout.sizes)
        .filter(|&(_, length)| length <= npy::MAX_BYTES as usize / width)
        .ok_or("whose layout reaches outside any buffer that can be made")?;
    if layout == file.layout {
        return Ok(Value::Array(layout, file.bytes));
    }
    let mut bytes = vec![0; length * width];
    file.layout.for_each(|subscripts, from| {
        let steps = subscripts
            .iter()
            .zip(&layout.strides)
            .map(|(index, stride)| index * stride);
        let to = layout.offset + steps.sum::<i64>();
        bytes[to as usize * width..][..width]
            .copy_from_slice(&file.bytes[from as usize * width..][..width]);
    });
    Ok(Value::Array(layout, bytes))
}

/// A layout that the type admits, and the elements of its buffer.
fn lay_out(shape: &Shape, sizes: &[i64]) -> Option<(Layout, usize)> {
    let mut layout = Layout::dense(sizes.to_vec());
    let fixed = shape
        .strided
        .as_ref()
        .map_or(vec![None; sizes.len()], |strided| strided.strides.clone());
    // The lowest and highest positions, from the first element. Static strides are placed first,
    // and each dynamic one steps over all that is placed.
    let (mut lowest, mut highest) = (0_i64, 0_i64);
    let mut axes = Vec::from_iter((0..sizes.len()).rev());
    axes.sort_by_key(|&axis| fixed[axis].is_none());
    for axis in axes {
        let stride = fixed[axis].or(highest.checked_sub(lowest)?.checked_add(1))?;
        let reach = stride.checked_mul((sizes[axis] - 1).max(0))?;
        lowest = lowest.checked_add(reach.min(0))?;
        highest = highest.checked_add(reach.max(0))?;
        layout.strides[axis] = stride;
    }
    let offset = shape.strided.as_ref().and_then(|strided| strided.offset);
    layout.offset = offset.or(lowest.checked_neg())?;
    let length = usize::try_from(layout.offset.checked_add(highest)?).ok()? + 1;
    let length = if sizes.contains(&0) { 0 } else { length };
    (layout.offset.checked_add(lowest)? >= 0).then_some((layout, length))
}

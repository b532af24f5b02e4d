//! NumPy's `.npy` files.

mod header;

use std::path::Path;

use ndarray_npy::npy::header::{Header, Layout as Order};
use polyacc_call::abi::{Float, Scalar};
use polyacc_launcher::{Layout, Value};

use crate::error::{Error, Result};
use crate::files::read_file;

/// Of a file, and of the buffer that an array is laid out in.
pub(crate) const MAX_BYTES: u64 = 16 << 30;

const DAMAGED: &str = "its header is damaged";

/// An array as a file holds it, but little-endian.
pub(crate) struct Npy {
    /// NumPy's code for the element type, such as `f4`.
    code: String,
    pub layout: Layout,
    pub bytes: Vec<u8>,
}

impl Npy {
    pub fn read(path: &Path) -> Result<Self> {
        Self::decode(read_file(path, MAX_BYTES)?).map_err(|reason| Error::Format {
            path: path.to_owned(),
            reason,
        })
    }

    fn decode(mut bytes: Vec<u8>) -> Result<Self, String> {
        let (header, start) = header::read(&mut bytes)?;
        bytes.drain(..start);
        let descr = header.type_descriptor.as_string().ok_or(DAMAGED)?;
        let shape = (header.shape.iter().map(|&size| i64::try_from(size)))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| DAMAGED)?;
        let unsupported = || {
            format!(
                "its dtype is '{}', and only integers, floats, complex numbers and bools can be read",
                descr.escape_debug()
            )
        };
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let parts = if code.starts_with('c') { 2 } else { 1 };
        let width = (code.strip_prefix(['b', 'i', 'u', 'f', 'c', 'V']))
            .and_then(|digits| digits.parse::<usize>().ok())
            .filter(|&width| width % parts == 0 && [1, 2, 4, 8].contains(&(width / parts)))
            .ok_or_else(unsupported)?;
        let needed = shape.iter().fold(width as u128, |bytes, &size| {
            bytes.saturating_mul(size as u128)
        });
        if needed != bytes.len() as u128 {
            let fault = if needed > bytes.len() as u128 {
                "truncated"
            } else {
                "longer than one array"
            };
            return Err(format!(
                "it is {fault}: the shape {shape:?} takes {needed} bytes, and it has {}",
                bytes.len()
            ));
        }
        if descr.starts_with('>') {
            bytes
                .chunks_exact_mut(width / parts)
                .for_each(<[u8]>::reverse);
        }
        let mut layout = Layout::dense(shape.clone());
        if header.layout.is_fortran() {
            let reversed = Layout::dense(shape.into_iter().rev().collect());
            layout.strides = reversed.strides.into_iter().rev().collect();
        }
        Ok(Self {
            code: code.to_owned(),
            layout,
            bytes,
        })
    }

    /// Whether the elements are those of `element`. Nothing is converted, lest precision be lost.
    pub fn holds(&self, element: Scalar) -> bool {
        let wanted = code(element);
        self.code == wanted
            // MLIR's integers have no sign.
            || self.code == wanted.replace('i', "u")
            // As ml_dtypes saves it.
            || wanted.starts_with('u') && self.code == wanted.replace('u', "V")
            || self.code == "f1" && element == Scalar::Float(Float::F8E5M2)
    }

    /// The element type, as NumPy names it.
    pub fn dtype(&self) -> String {
        dtype(&self.code)
    }
}

/// The NumPy type that stands for `element`.
pub(crate) fn dtype_of(element: Scalar) -> String {
    dtype(&code(element))
}

fn dtype(code: &str) -> String {
    let (kind, width) = code.split_at(1);
    let bits = width.parse().map_or(0, |bytes: usize| 8 * bytes);
    match kind {
        "b" => "bool".into(),
        "i" => format!("int{bits}"),
        "u" => format!("uint{bits}"),
        "f" => format!("float{bits}"),
        "c" => format!("complex{bits}"),
        _ => format!("void{bits}"),
    }
}

fn code(element: Scalar) -> String {
    match element {
        Scalar::Integer { bits: 1 } => "b1".into(),
        Scalar::Integer { .. } | Scalar::Index => format!("i{}", element.size()),
        // NumPy has no such types, so these are bit patterns.
        Scalar::Float(Float::BF16 | Float::F8E5M2 | Float::F8E4M3FN) => {
            format!("u{}", element.size())
        }
        Scalar::Complex(_) => format!("c{}", element.size()),
        Scalar::Float(_) => format!("f{}", element.size()),
    }
}

/// The file that holds `value`, in row-major order. A scalar has the rank 0.
pub(crate) fn encode(element: Scalar, value: &Value) -> Vec<u8> {
    let scalar = Layout::dense(Vec::new());
    let layout = match value {
        Value::Scalar(_) | Value::Complex(_) => &scalar,
        Value::Array(layout, _) => layout,
    };
    let header = Header {
        type_descriptor: py_literal::Value::String(format!("<{}", code(element))),
        layout: Order::Standard,
        shape: Vec::from_iter(layout.sizes.iter().map(|&size| size as usize)),
    };
    let mut bytes = header.to_bytes().expect("the header is short and ASCII");
    let (part, parts) = (element.part(), element.parts());
    layout.for_each(|_, position| {
        for own in (position as usize * parts..).take(parts) {
            bytes.extend_from_slice(&part.read(value.bytes(), own).to_le_bytes()[..part.size()]);
        }
    });
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damage_to_a_file_makes_the_reader_panic_or_overrun() {
        let value = Value::Array(Layout::dense(vec![2, 3]), (0..12).collect());
        let whole = encode(Scalar::Integer { bits: 16 }, &value);
        let read = Npy::decode(whole.clone()).unwrap();
        assert_eq!(Value::Array(read.layout, read.bytes), value);
        for position in 0..whole.len() {
            assert!(Npy::decode(whole[..position].to_vec()).is_err());
            for byte in *b"\0\xff9-,'() " {
                let mut damaged = whole.clone();
                damaged[position] = byte;
                if let Ok(npy) = Npy::decode(damaged) {
                    assert_eq!(
                        npy.layout.sizes.iter().product::<i64>() * 2,
                        npy.bytes.len() as i64
                    );
                }
            }
        }
    }
}

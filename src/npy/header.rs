//! Reads the header of a `.npy` file with ndarray-npy, within limits that its parser lacks.

use ndarray_npy::npy::header::{Header, ParseHeaderError, ReadHeaderError};

/// What version 1 can state, and six times what NumPy itself will read.
const MAX_LENGTH: usize = 65_535;
/// NumPy's own limit.
const MAX_RANK: usize = 64;

/// The header of `file`, and where the elements start.
pub(super) fn read(file: &mut [u8]) -> Result<(Header, usize), String> {
    match file {
        [] => return Err("the file is empty".into()),
        [b'P', b'K', ..] => {
            return Err("it is a .npz archive; save each array with numpy.save".into());
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, 0, a, b, rest @ ..] => {
            prepare(rest, u16::from_le_bytes([*a, *b]).into())?;
        }
        [
            0x93,
            b'N',
            b'U',
            b'M',
            b'P',
            b'Y',
            2 | 3,
            0,
            a,
            b,
            c,
            d,
            rest @ ..,
        ] => {
            prepare(rest, u32::from_le_bytes([*a, *b, *c, *d]) as usize)?;
        }
        _ => {}
    }
    let mut rest = &*file;
    let header = Header::from_reader(&mut rest).map_err(|error| match error {
        ReadHeaderError::Io(_) => "it is truncated within its header".into(),
        ReadHeaderError::Parse(ParseHeaderError::MagicString) => {
            "it is not a .npy file; numpy.save writes one".into()
        }
        ReadHeaderError::Parse(ParseHeaderError::Version { major, minor }) => {
            format!("its format has the unknown version {major}.{minor}")
        }
        ReadHeaderError::Parse(_) => super::DAMAGED.to_owned(),
    })?;
    if header.shape.len() > MAX_RANK {
        return Err(format!(
            "it has more than the limit of {MAX_RANK} dimensions"
        ));
    }
    Ok((header, file.len() - rest.len()))
}

/// Readies the Python dictionary in the first `length` bytes of `rest` for the parser.
fn prepare(rest: &mut [u8], length: usize) -> Result<(), String> {
    if length > MAX_LENGTH {
        return Err(format!(
            "its header is longer than the limit of {MAX_LENGTH} bytes"
        ));
    }
    let text = rest.get_mut(..length).unwrap_or_default();
    if text.windows(2).any(|pair| pair == b"[(") {
        return Err("it holds records, and only integers, floats and bools can be read".into());
    }
    // The parser's time doubles with each level of brackets. A dictionary with a shape has two.
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 3 {
        return Err(super::DAMAGED.into());
    }
    // Python 2 wrote `3L`.
    for position in 1..text.len() {
        if text[position] == b'L' && text[position - 1].is_ascii_digit() {
            text[position] = b' ';
        }
    }
    Ok(())
}

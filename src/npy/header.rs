//! The header of a `.npy` file: a magic number, a version, a length and a Python dictionary.

const MAGIC: &[u8] = b"\x93NUMPY";
/// What version 1 can state, and six times what NumPy itself will read.
const MAX_LENGTH: usize = 65_535;
/// NumPy's own limit.
const MAX_RANK: usize = 64;
/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) struct Header {
    pub descr: String,
    pub fortran_order: bool,
    pub shape: Vec<i64>,
}

impl Header {
    /// The header of `file`, and where the elements start.
    pub fn parse(file: &[u8]) -> Result<(Self, usize), String> {
        const TRUNCATED: &str = "it is truncated within its header";
        let (length, rest) = match file.strip_prefix(MAGIC) {
            _ if file.is_empty() => return Err("the file is empty".into()),
            None if file.starts_with(b"PK") => {
                return Err("it is a .npz archive; save each array with numpy.save".into());
            }
            None => return Err("it is not a .npy file; numpy.save writes one".into()),
            Some(&[1, _, a, b, ref rest @ ..]) => (usize::from(u16::from_le_bytes([a, b])), rest),
            Some(&[2 | 3, _, a, b, c, d, ref rest @ ..]) => {
                (u32::from_le_bytes([a, b, c, d]) as usize, rest)
            }
            Some([] | [1..=3, ..]) => return Err(TRUNCATED.into()),
            Some([version, ..]) => {
                return Err(format!("its format has the unknown version {version}"));
            }
        };
        if length > MAX_LENGTH {
            return Err(format!(
                "its header is longer than the limit of {MAX_LENGTH} bytes"
            ));
        }
        let text = String::from_utf8_lossy(rest.get(..length).ok_or(TRUNCATED)?);
        let text = text.replace(char::is_whitespace, "").replace('"', "'");
        if text.contains("'descr':[") {
            return Err("it holds records, and only integers, floats and bools can be read".into());
        }
        let header = Self::from_dictionary(&text).ok_or("its header is damaged")?;
        if header.shape.len() > MAX_RANK {
            return Err(format!(
                "it has more than the limit of {MAX_RANK} dimensions"
            ));
        }
        Ok((header, file.len() - rest.len() + length))
    }

    fn from_dictionary(text: &str) -> Option<Self> {
        let value =
            |start: &str, ends: &[char]| Some(text.split_once(start)?.1.split_once(ends)?.0);
        // Python 2 wrote `3L`.
        let size = |digits: &str| {
            digits
                .trim_end_matches('L')
                .parse()
                .ok()
                .filter(|&size| size >= 0)
        };
        Some(Self {
            descr: value("'descr':'", &['\''])?.to_owned(),
            fortran_order: match value("'fortran_order':", &[',', '}'])? {
                "True" => true,
                "False" => false,
                _ => return None,
            },
            shape: value("'shape':(", &[')'])?
                .split_terminator(',')
                .map(size)
                .collect::<Option<_>>()?,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let order = if self.fortran_order { "True" } else { "False" };
        let shape = String::from_iter(self.shape.iter().map(|size| format!("{size}, ")));
        let text = format!(
            "{{'descr': '{}', 'fortran_order': {order}, 'shape': ({shape})}}",
            self.descr
        );
        let start = MAGIC.len() + 4;
        let length = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
        let text = format!("{text:width$}\n", width = length - 1);
        [
            MAGIC,
            &[1, 0],
            &(length as u16).to_le_bytes(),
            text.as_bytes(),
        ]
        .concat()
    }
}

//! A program as it was given.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use melior::ir::Module;
use melior::ir::operation::{OperationLike, OperationPrintingFlags};

use crate::error::{Error, Result};
use crate::files::{read_at_most, read_file};

/// Room for a model with its weights.
pub(crate) const MAX_BYTES: u64 = 2 << 30;

/// MLIR text or bytecode, and the name by which diagnostics call it.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl Source {
    /// A source held in memory.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            bytes: bytes.into(),
        }
    }

    /// Reads a file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read_file(path, MAX_BYTES)?;
        Ok(Self::new(path.to_string_lossy(), bytes))
    }

    /// Reads a stream to its end.
    pub fn from_reader(name: &str, reader: impl Read) -> Result<Self> {
        Ok(Self::new(
            name,
            read_at_most(reader, MAX_BYTES, name.as_ref())?,
        ))
    }

    /// Its lines, of which bytecode has none.
    pub(crate) fn lines(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let is_text = !self.bytes.starts_with(b"ML\xEFR") && !self.bytes.contains(&0);
        let text = if is_text { &self.bytes[..] } else { &[] };
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        lines.map(|line| String::from_utf8_lossy(line.trim_ascii_end()))
    }

    /// Copies a module, with its locations. `name` stands for the file where they name none.
    pub fn from_module(name: impl Into<String>, module: &Module) -> Result<Self> {
        // The generic form can be printed even if the module does not verify.
        let flags = OperationPrintingFlags::new()
            .print_generic_operation_form()
            .enable_debug_info(true, false);
        let text = module.as_operation().to_string_with_flags(flags);
        Ok(Self::new(
            name,
            text.map_err(|error| Error::Internal(error.to_string()))?,
        ))
    }
}

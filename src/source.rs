//! A program as it was given.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;
use melior::ir::Module;
use melior::ir::operation::{OperationLike, OperationPrintingFlags};

use crate::error::{Error, Result};
use crate::files::{read_at_most, read_file};

/// Room for a model with its weights.
pub(crate) const MAX_BYTES: u64 = 2 << 30;

const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

/// MLIR text or bytecode, and the name by which diagnostics call it.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
    /// The files that it was generated from, under the names that its locations use.
    pub(crate) originals: Vec<Source>,
}

impl Source {
    /// A source held in memory.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            bytes: bytes.into(),
            originals: Vec::new(),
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

    /// Reads the text of the file that locations call `name`, for explanations to show.
    #[doc(hidden)]
    pub fn with_original(mut self, name: &str, path: impl AsRef<Path>) -> Result<Self> {
        let bytes = read_file(path.as_ref(), MAX_BYTES)?;
        self.originals.retain(|original| original.name != name);
        self.originals.push(Self::new(name, bytes));
        Ok(self)
    }

    /// The texts that locations may point into.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Self> {
        self.originals.iter().chain([self])
    }

    /// Its text, unless it is bytecode.
    pub(crate) fn text(&self) -> Option<Cow<'_, [u8]>> {
        // Without a byte-order mark the bytes stay as they are, since MLIR's strings may hold any.
        let Some((marked, _)) = Encoding::for_bom(&self.bytes) else {
            return (!self.bytes.starts_with(BYTECODE_MAGIC)).then(|| self.bytes[..].into());
        };
        Some(match marked.decode(&self.bytes).0 {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        })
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

/// The lines of [`Source::text`], to be shown.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = Cow<'_, str>> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines.map(|line| String::from_utf8_lossy(line.trim_ascii_end()))
}

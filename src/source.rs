//! A program as it was given.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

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
        let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
        Ok(Self::new(path.to_string_lossy(), bytes))
    }

    /// Reads a stream to its end.
    pub fn from_reader(name: &str, mut reader: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        reader
            .read_to_end(&mut bytes)
            .map_err(Error::io("read", name))?;
        Ok(Self::new(name, bytes))
    }
}

//! The messages as files. Both ends are built together, so the format has no version.

use std::path::Path;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Writes a message to a file.
pub fn store(message: &impl Serialize, path: &Path) -> io::Result<()> {
    // postcard's own writer would report every failure of the disk as a full buffer.
    fs::write(
        path,
        postcard::to_stdvec(message).map_err(io::Error::other)?,
    )
}

/// Reads a message that [`store`] wrote.
pub fn load<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    postcard::from_bytes(&fs::read(path)?).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Layout, Reply, Value};

    #[test]
    fn a_message_survives_and_a_truncated_one_does_not() {
        let signalling_nan = 0xfff0_0000_dead_beef_u64.to_le_bytes();
        let reply = Reply::Returned {
            values: vec![
                Value::Scalar(signalling_nan),
                Value::Array(Layout::dense(vec![1, 3]), signalling_nan.repeat(3)),
            ],
            iterations: 3,
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        store(&reply, file.path()).unwrap();
        assert_eq!(load::<Reply>(file.path()).unwrap(), reply);
        file.as_file().set_len(30).unwrap();
        assert!(load::<Reply>(file.path()).is_err());
    }
}

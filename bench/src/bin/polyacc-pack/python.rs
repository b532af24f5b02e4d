//! The Python examples, since only a GPU machine can try them on PyTorch's tensors.

use std::fs;
use std::path::Path;

use crate::Result;

#[rustfmt::skip]
const FILES: [(&str, &str); 3] = [
    ("cuda_tensors.py", include_str!("../../../../examples/python/cuda_tensors.py")),
    ("matmul.mlir", include_str!("../../../../examples/python/matmul.mlir")),
    ("numpy_arrays.py", include_str!("../../../../examples/python/numpy_arrays.py")),
];

pub fn pack(bundle: &Path) -> Result<()> {
    let folder = bundle.join("python");
    fs::create_dir_all(&folder)?;
    for (name, text) in FILES {
        fs::write(folder.join(name), text)?;
    }
    Ok(())
}

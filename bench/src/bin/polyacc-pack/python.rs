//! The Python examples and their library, since only a GPU machine can try them on PyTorch's tensors.

use std::fs;
use std::path::Path;

use polyacc::{Compiler, Options, Product, Source};

use crate::Result;

const MATMUL: &str = include_str!("../../../../examples/python/matmul.mlir");

#[rustfmt::skip]
const SCRIPTS: [(&str, &str); 3] = [
    ("cuda_tensors.py", include_str!("../../../../examples/python/cuda_tensors.py")),
    ("driver_tensor.py", include_str!("../../../../examples/python/driver_tensor.py")),
    ("numpy_arrays.py", include_str!("../../../../examples/python/numpy_arrays.py")),
];

pub fn pack(options: &Options, bundle: &Path) -> Result<()> {
    let folder = bundle.join("python");
    fs::create_dir_all(&folder)?;
    for (name, text) in SCRIPTS {
        fs::write(folder.join(name), text)?;
    }
    let source = Source::new("matmul.mlir", MATMUL);
    let library = Compiler::new(options.clone()).compile(&source, Product::SharedLibrary)?;
    Ok(fs::write(folder.join("libmatmul.so"), library)?)
}

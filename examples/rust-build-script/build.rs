//! Turns `src/kernels.mlir` into `$OUT_DIR/kernels.rs`, and has Cargo link its code.

fn main() -> Result<(), polyacc::Error> {
    polyacc::Compiler::default().build("src/kernels.mlir")
}

//! Turns `src/kernels.mlir` into `$OUT_DIR/kernels.rs`, and has Cargo link its code.

fn main() -> Result<(), polyacc::Error> {
    // By default, calls as small as this program's stay on the host.
    let options = polyacc::Options::default().min_compute(0);
    polyacc::Compiler::new(options).build("src/kernels.mlir")
}

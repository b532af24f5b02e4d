//! Compiles a loop nest while it runs, and calls it on `ndarray` views.

use std::error::Error;

use polyacc::ndarray::Array2;
use polyacc::{Compiler, Options, Product, Source};

/// `C += A * B`. The layout of `B` lets it be any view, such as a transposed one.
const MATMUL: &str = "
!dense = memref<?x?xf32>
!strided = memref<?x?xf32, strided<[?, ?], offset: ?>>
func.func @matmul(%A: !dense, %B: !strided, %C: !dense) {
  linalg.matmul ins(%A, %B : !dense, !strided) outs(%C : !dense)
  return
}";

fn main() -> Result<(), Box<dyn Error>> {
    let source = Source::new("matmul.mlir", MATMUL);
    // By default, a call as small as this one stays on the host.
    let options = Options::default().min_compute(0);
    let compiler = Compiler::new(options).on_diagnostic(|diagnostic| eprintln!("{diagnostic}"));

    let cubin = compiler.compile(&source, Product::Cubin)?;
    println!("the kernels take {} bytes of machine code", cubin.len());

    let matmul = compiler.load(&source)?.function("matmul")?;
    let a = Array2::from_shape_fn((200, 150), |(i, j)| ((i + 2 * j) % 7) as f32);
    let mut c = Array2::<f32>::zeros((200, 200));
    // SAFETY: the three shapes are those of a product.
    unsafe { matmul.call([a.view().into(), a.t().into(), c.view_mut().into()]) }?;

    // Sums of small integers are exact in any order.
    assert_eq!(c, a.dot(&a.t()));
    println!("c[199][199] = {}", c[(199, 199)]);
    Ok(())
}

//! Calls loop nests on rustacuda's buffers, in its context and stream. The product never leaves the
//! device.

use std::error::Error;

use polyacc::cuda::rustacuda::memory::UnifiedBuffer;
use polyacc::cuda::rustacuda::prelude::*;
use polyacc::cuda::{DeviceError, rustacuda, view, view_mut};
use polyacc::{Compiler, Source};

const NESTS: &str = "
!matrix = memref<?x?xf32>
func.func @matmul(%A: !matrix, %B: !matrix, %C: !matrix) {
  linalg.matmul ins(%A, %B : !matrix, !matrix) outs(%C : !matrix)
  return
}
func.func @sum(%n: index, %x: memref<?xf32>) -> f32 {
  %zero = arith.constant 0.0 : f32
  %total = affine.for %i = 0 to %n iter_args(%partial = %zero) -> f32 {
    %term = affine.load %x[%i] : memref<?xf32>
    %next = arith.addf %partial, %term : f32
    affine.yield %next : f32
  }
  return %total : f32
}
func.func @negated(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = arith.negf %x : tensor<64xf32>
  return %y : tensor<64xf32>
}";

const N: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let (compiler, source) = (Compiler::default(), Source::new("nests.mlir", NESTS));
    let matmul = compiler.load_on_device(&source, "matmul")?;
    let sum = compiler.load_on_device(&source, "sum")?;
    let negated = compiler.load_on_device(&source, "negated")?;

    let _context = rustacuda::quick_init()?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let a = DeviceBuffer::from_slice(&[2.0_f32; N * N])?;
    let b = UnifiedBuffer::new(&3.0_f32, N * N)?;
    let mut c = DeviceBuffer::from_slice(&[1.0_f32; N * N])?;

    let arrays = [
        view(&a, [N, N])?,
        view(&b, [N, N])?,
        view_mut(&mut c, [N, N])?,
    ];
    // SAFETY: the shapes are those of a product, and only this stream uses the buffers until it waits.
    unsafe { matmul.call(&stream, arrays) }?;
    // SAFETY: the loop stays within the last row. A call that has a result waits for the stream.
    let results = unsafe { sum.call(&stream, [N.into(), view(&c[N * (N - 1)..], [N])?]) }?;
    let total: f32 = results[0].scalar()?;
    assert_eq!(total, (N * (6 * N + 1)) as f32);
    println!("the last row sums to {total}");

    // A returned array goes to a buffer that follows the arguments.
    let (mut row, mut back) = (DeviceBuffer::from_slice(&[0.0_f32; N])?, [0.0_f32; N]);
    // SAFETY: both have the function's shape, and the stream is waited for.
    unsafe { negated.call(&stream, [view(&a[..N], [N])?, view_mut(&mut row, [N])?]) }?;
    stream.synchronize()?;
    row.copy_to(&mut back[..])?;
    assert_eq!(back, [-2.0; N]);

    // SAFETY: host memory is refused before any kernel runs.
    let refused = unsafe { sum.call(&stream, [1_usize.into(), [0.0_f32].as_slice().into()]) };
    assert_eq!(refused.unwrap_err(), DeviceError::Assumption);
    Ok(())
}

func.func @scale(%n: index, %factor: memref<f32>, %x: memref<?xf32>) {
  affine.for %i = 0 to %n {
    %f = affine.load %factor[] : memref<f32>
    %a = affine.load %x[%i] : memref<?xf32>
    %b = arith.mulf %a, %f : f32
    affine.store %b, %x[%i] : memref<?xf32>
  }
  return
}

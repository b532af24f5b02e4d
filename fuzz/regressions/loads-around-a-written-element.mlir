// LLVM must not merge two loads across an element that another thread writes.
// settings: arch=sm_90 fp=strict
// buffer: f32 16 fractions
// call: b0+0:0:4,4:4,1
func.func @kernel(%A0: memref<4x4xf32>) {
  affine.for %i0 = 0 to 2 step 1 {
    %0 = affine.load %A0[%i0, 0] : memref<4x4xf32>
    %1 = affine.load %A0[%i0, 2] : memref<4x4xf32>
    %2 = arith.minimumf %0, %1 : f32
    affine.store %2, %A0[%i0 + 1, 1] : memref<4x4xf32>
  }
  return
}

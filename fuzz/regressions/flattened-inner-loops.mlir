// rejected: the loops keep their source order: the checker rejects the mapping: in the source S0[0, 0, 0, 1] reads A0[0, 0, 0] before S0[0, 0, 1, 0] writes it, but the schedule swaps them
// settings: arch=sm_90 fp=strict
// buffer: f32 2 fractions
// call: b0+0:0:2,1,1:1,1,1
func.func @kernel(%A0: memref<2x1x1xf32>) {
  affine.for %i0 = 0 to 2 step 1 {
    affine.for %i1 = 0 to 5 step 1 {
      affine.for %i2 = 0 to 5 step 1 {
        affine.for %i3 = 0 to 2 step 1 {
          %0 = affine.load %A0[%i0, 0, 0] : memref<2x1x1xf32>
          affine.store %0, %A0[%i0, 0, 0] : memref<2x1x1xf32>
        }
      }
    }
  }
  return
}

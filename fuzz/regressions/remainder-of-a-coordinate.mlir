// isl tests a remainder outside the loops, where its parameters must be in the schedule's order.
// settings: arch=sm_90 fp=reorder
// buffer: f64 46 -3..3
// buffer: f64 816 -3..3
// call: b0+0:0:1,46:46,1 b1+0:0:136,6:6,1
func.func @kernel(%A0: memref<1x46xf64>, %A1: memref<136x6xf64>) {
  affine.for %i0 = 0 to 49 step 1 {
    affine.for %i1 = max affine_map<(i0) -> (0, i0 + -40)>(%i0) to 6 step 1 {
      %0 = affine.load %A0[0, %i0] : memref<1x46xf64>
      %1 = affine.load %A1[%i0, %i1] : memref<136x6xf64>
      %2 = arith.addf %0, %1 : f64
      affine.store %2, %A0[0, %i0] : memref<1x46xf64>
      %3 = arith.constant 1.0 : f64
      affine.store %3, %A1[%i0 * 3, %i1] : memref<136x6xf64>
    }
  }
  return
}

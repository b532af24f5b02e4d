// Upstream's `nuw` on the offset of this load made the reference read another element.
// settings: arch=sm_90 fp=reorder
// buffer: i32 21 -100..100
// buffer: i32 3 -100..100
// call: b0+0:4:3,2:5,-1 b1+0:0:1,3:3,1
func.func @kernel(%A0: memref<3x2xi32, strided<[5, -1], offset: 4>>, %A1: memref<1x3xi32>) {
  affine.for %i0 = 0 to 1 step 1 {
    affine.for %i1 = 0 to 3 step 1 {
      %0 = affine.load %A0[%i0 + 2, 1] : memref<3x2xi32, strided<[5, -1], offset: 4>>
      affine.store %0, %A1[%i0, %i1] : memref<1x3xi32>
    }
  }
  return
}

// A load of cached shared memory must stay under its guard, where another thread may write the element.
// settings: arch=sm_90 fp=reorder
// buffer: i32 2 -100..100
// buffer: i32 8 -100..100
// call: b0+0:0:2:1 b1+0:0:2,2,2:4,2,1
func.func @kernel(%A2: memref<?xi32>, %A5: memref<?x?x?xi32>) {
  affine.for %i0 = 0 to 2 step 1 {
    affine.for %i1 = 0 to 2 step 1 {
      %0 = affine.load %A2[%i0] : memref<?xi32>
      affine.store %0, %A5[%i0, %i1, %i1] : memref<?x?x?xi32>
      %1 = affine.load %A2[0] : memref<?xi32>
      %2 = affine.load %A5[%i0, %i1, %i1] : memref<?x?x?xi32>
      %3 = arith.cmpi sgt, %1, %2 : i32
      %4 = arith.select %3, %2, %1 : i32
      affine.store %4, %A2[0] : memref<?xi32>
    }
  }
  return
}

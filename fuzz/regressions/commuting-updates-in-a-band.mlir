// Two updates of one accumulator must not land in different tiles of one wavefront.
// settings: arch=sm_90 fp=strict
// buffer: i64 0 -100..100
// buffer: i64 0 -100..100
// call: index=0 b0+0:0:0:1 b1+0:0:0,0,0:0,0,1
func.func @kernel(%n0: index, %A3: memref<?xi64>, %A5: memref<?x?x?xi64>) {
  affine.for %i0 = 0 to %n0 step 1 {
    affine.for %i1 = 0 to %n0 step 1 {
      affine.for %i2 = 0 to %n0 step 1 {
        %0 = affine.load %A3[(%i0) floordiv 4 + 0] : memref<?xi64>
        %1 = arith.constant 1 : i64
        %2 = arith.addi %0, %1 : i64
        affine.store %2, %A3[(%i0) floordiv 4 + 0] : memref<?xi64>
      }
      %3 = arith.constant 1 : i64
      affine.store %3, %A5[%i1, %i0, %i0] : memref<?x?x?xi64>
    }
  }
  return
}

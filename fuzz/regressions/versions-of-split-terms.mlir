// The terms of a split sum come from one of two versions.
// settings: arch=sm_75 fp=reorder
// buffer: f64 0 -3..3
// buffer: f64 0 -3..3
// buffer: f64 0 -3..3
// call: index=1 index=1 index=3 b0+0:0:0,0:0,1 b1+0:0:0,0:0,1 b2+0:0:0,0:0,1
func.func @kernel(%n0: index, %n1: index, %uneven2: index, %A0: memref<?x?xf64>, %A1: memref<0x0xf64>, %A2: memref<?x?xf64>) {
  %n2 = affine.apply affine_map<()[n] -> (n floordiv 4 * 4)>()[%uneven2]
  affine.for %i0 = 0 to %n0 step 1 {
    affine.for %i1 = 0 to %n1 step 1 {
      affine.for %i2 = 0 to %n2 step 1 {
        %0 = affine.load %A0[%i0, %i1] : memref<?x?xf64>
        %1 = affine.load %A1[%i0, %i2] : memref<0x0xf64>
        %2 = affine.load %A2[%i2, %i1] : memref<?x?xf64>
        %3 = arith.mulf %1, %2 : f64
        %4 = arith.addf %0, %3 : f64
        affine.store %4, %A0[%i0, %i1] : memref<?x?xf64>
      }
    }
  }
  return
}

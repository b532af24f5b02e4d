// LLVM widens the last three loads of a shared buffer to 16 bytes, which the buffer must have.
// settings: arch=sm_90 fp=reorder
// buffer: f32 7 -3..3
// buffer: f32 7 -3..3
// buffer: f32 7 -3..3
// call: index=1 b0+0:0:7,1:1,1 b1+0:0:7:1 b2+0:0:7:1
func.func @kernel(%n0: index, %A1: memref<?x?xf32>, %A2: memref<?xf32>, %A7: memref<?xf32>) {
  affine.for %i0 = 0 to %n0 step 1 {
    affine.for %i1 = 0 to %n0 step 1 {
      affine.for %i2 = 0 to 7 step 1 {
        %0 = affine.load %A2[%i2] : memref<?xf32>
        %1 = affine.load %A7[%i0] : memref<?xf32>
        %2 = arith.maximumf %0, %1 : f32
        affine.store %2, %A7[%i2] : memref<?xf32>
      }
      affine.for %i2 = 0 to 7 step 1 {
        %3 = affine.load %A7[%i2] : memref<?xf32>
        affine.store %3, %A1[%i2, %i1] : memref<?x?xf32>
      }
    }
  }
  return
}

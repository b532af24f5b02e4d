// Rows of a run-time width took isl minutes. In the last call they overlap, and the host has to run.
// settings: arch=sm_90 fp=reorder
// buffer: i64 4900 -100..100
// buffer: i64 9107 -100..100
// call: index=50 b0+0:0:4900:1 b1+0:0:9107:1
// call: index=52 b0+0:0:4900:1 b1+0:0:9107:1
// call: index=53 b0+0:0:4900:1 b1+0:0:9107:1
func.func @kernel(%n: index, %A: memref<?xi64>, %B: memref<9107xi64>) {
  affine.for %t = 0 to 3 {
    affine.for %i = 0 to 3 {
      affine.for %j = 0 to 32 {
        affine.for %k = 0 to %n {
          %a = affine.load %A[%i * 1600 + %j * 50 + %k + 7] : memref<?xi64>
          affine.store %a, %B[%j * 260 + %i * 52 + %k + 312] : memref<9107xi64>
        }
      }
    }
  }
  return
}

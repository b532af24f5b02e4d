// The rows count from -8, and the sums of their chunks go to a scratch array with the same subscripts.
// settings: arch=sm_90
// buffer: i32 12000 -100..100
// buffer: i32 600 -100..100
// buffer: i32 20 -100..100
// call: index=8 index=8 index=12 index=600 b0+0:0:20,600:600,1 b1+0:0:600:1 b2+0:0:20:1
func.func @kernel(%r: index, %c: index, %n: index, %m: index, %A: memref<?x?xi32>, %x: memref<?xi32>, %y: memref<?xi32>) {
  %zero = arith.constant 0 : i32
  affine.for %i = max affine_map<()[r, c] -> (-r, -c)>()[%r, %c] to %n {
    %sum = affine.for %j = 0 to %m iter_args(%s = %zero) -> i32 {
      %a = affine.load %A[%i + symbol(%c), %j] : memref<?x?xi32>
      %b = affine.load %x[%j] : memref<?xi32>
      %p = arith.muli %a, %b : i32
      %t = arith.addi %s, %p : i32
      affine.yield %t : i32
    }
    affine.store %sum, %y[%i + symbol(%c)] : memref<?xi32>
  }
  return
}

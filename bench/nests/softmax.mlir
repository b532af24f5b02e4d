// The softmax of each row: a maximum, a sum and a quotient in turn, with a call of libdevice.
func.func @softmax(%m: index, %n: index, %X: memref<?x?xf32>, %Y: memref<?x?xf32>) {
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  affine.for %i = 0 to %m {
    %peak = affine.for %j = 0 to %n iter_args(%highest = %lowest) -> f32 {
      %x = affine.load %X[%i, %j] : memref<?x?xf32>
      %higher = arith.maximumf %highest, %x : f32
      affine.yield %higher : f32
    }
    %total = affine.for %j = 0 to %n iter_args(%partial = %zero) -> f32 {
      %x = affine.load %X[%i, %j] : memref<?x?xf32>
      %shifted = arith.subf %x, %peak : f32
      %weight = math.exp %shifted : f32
      affine.store %weight, %Y[%i, %j] : memref<?x?xf32>
      %sum = arith.addf %partial, %weight : f32
      affine.yield %sum : f32
    }
    affine.for %j = 0 to %n {
      %weight = affine.load %Y[%i, %j] : memref<?x?xf32>
      %share = arith.divf %weight, %total : f32
      affine.store %share, %Y[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

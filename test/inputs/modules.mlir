// Nested modules, and parts that reuse each other's names.

#map = affine_map<(i) -> (i + 1)>
module @outer {
  module @inner {
    func.func @kernel(%n: index, %x: memref<?xf32>, %y: memref<?xf32>) {
      affine.for %i = 0 to #map(%n) {
        %v = affine.load %x[%i] : memref<?xf32>
        affine.store %v, %y[%i] : memref<?xf32>
      }
      return
    }
    func.func @answer() -> i32 {
      %c = arith.constant 42 : i32
      return %c : i32
    }
  }
}

// -----

#map = affine_map<(i) -> (i * 2)>
func.func @kernel(%n: index, %x: memref<?xi32>) {
  affine.for %i = 0 to #map(%n) {
    %v = arith.index_cast %i : index to i32
    affine.store %v, %x[%i] : memref<?xi32>
  }
  return
}

// A layout that no strides describe.

#tiles = affine_map<(i, j) -> (i floordiv 4, j floordiv 4, i mod 4, j mod 4)>
func.func @kernel(%x: memref<16x32xf32, #tiles>, %y: memref<32x16xf32>) {
  affine.for %i = 0 to 16 {
    affine.for %j = 0 to 32 {
      %v = affine.load %x[%i, %j] : memref<16x32xf32, #tiles>
      affine.store %v, %y[%j, %i] : memref<32x16xf32>
    }
  }
  return
}

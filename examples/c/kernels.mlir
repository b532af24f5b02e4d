// For each of the n points, the squared distance to the nearest of the m sites.
func.func @nearest(%points: memref<?x2xf32>, %sites: memref<?x2xf32>, %distances: memref<?xf32>) {
  %rows = arith.constant 0 : index
  %n = memref.dim %points, %rows : memref<?x2xf32>
  %m = memref.dim %sites, %rows : memref<?x2xf32>
  %infinity = arith.constant 0x7F800000 : f32
  affine.for %i = 0 to %n {
    %least = affine.for %j = 0 to %m iter_args(%so_far = %infinity) -> f32 {
      %px = affine.load %points[%i, 0] : memref<?x2xf32>
      %py = affine.load %points[%i, 1] : memref<?x2xf32>
      %sx = affine.load %sites[%j, 0] : memref<?x2xf32>
      %sy = affine.load %sites[%j, 1] : memref<?x2xf32>
      %dx = arith.subf %px, %sx : f32
      %dy = arith.subf %py, %sy : f32
      %dx2 = arith.mulf %dx, %dx : f32
      %dy2 = arith.mulf %dy, %dy : f32
      %distance = arith.addf %dx2, %dy2 : f32
      %next = arith.minimumf %so_far, %distance : f32
      affine.yield %next : f32
    }
    affine.store %least, %distances[%i] : memref<?xf32>
  }
  return
}

// The cheapest way to each cell of a grid, moving right or down: integers, on a wavefront.
func.func @cheapest_path(%m: index, %n: index, %toll: memref<?x?xi32>, %cost: memref<?x?xi32>) {
  affine.for %i = 1 to %m {
    affine.for %j = 1 to %n {
      %above = affine.load %cost[%i - 1, %j] : memref<?x?xi32>
      %left = affine.load %cost[%i, %j - 1] : memref<?x?xi32>
      %here = affine.load %toll[%i, %j] : memref<?x?xi32>
      %cheaper = arith.minsi %above, %left : i32
      %total = arith.addi %cheaper, %here : i32
      affine.store %total, %cost[%i, %j] : memref<?x?xi32>
    }
  }
  return
}

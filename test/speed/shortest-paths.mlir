// Floyd-Warshall.
!Paths = memref<?x?xi32>

func.func @shortest_paths(%n: index, %P: !Paths) {
  affine.for %k = 0 to %n {
    affine.for %i = 0 to %n {
      affine.for %j = 0 to %n {
        %direct = affine.load %P[%i, %j] : !Paths
        %there = affine.load %P[%i, %k] : !Paths
        %onward = affine.load %P[%k, %j] : !Paths
        %through = arith.addi %there, %onward : i32
        %shorter = arith.minsi %direct, %through : i32
        affine.store %shorter, %P[%i, %j] : !Paths
      }
    }
  }
  return
}

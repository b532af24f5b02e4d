// isl runs the one instance that yields 0 before the parallel loop, so its cell cannot be on a thread's stack.
// settings: arch=sm_90 fp=strict target=cpu isl-budget=150000
// buffer: i32 43 -100..100
// buffer: i32 43 -100..100
// call: index=1 index=46 b0+0:0:43:1 b1+0:0:43:1
func.func @kernel(%n0: index, %uneven1: index, %A0: memref<?xi32>, %A1: memref<?xi32>) {
  %n1 = affine.apply affine_map<()[n] -> (n - n mod 4)>()[%uneven1]
  affine.for %i0 = 0 to %n0 step 1 {
    affine.for %i1 = 1 to affine_map<()[n1] -> (n1 + -1)>()[%n1] step 1 {
      %0 = affine.if affine_set<(i1) : (i1 + -2 >= 0)>(%i1) -> i32 {
        %1 = affine.load %A0[%i1 + -1] : memref<?xi32>
        affine.yield %1 : i32
      } else {
        %2 = arith.constant 0 : i32
        affine.yield %2 : i32
      }
      affine.store %0, %A1[%i1] : memref<?xi32>
    }
    affine.for %i1 = 0 to affine_map<()[n1] -> (n1 + -1)>()[%n1] step 1 {
      %3 = arith.constant 1 : i32
      affine.store %3, %A0[%i1] : memref<?xi32>
    }
  }
  return
}

// Dependences with large coefficients must not stall the search for a wavefront.
// settings: arch=sm_90 fp=strict time-tile=4 ptxas=true
// buffer: i32 690 -100..100
// buffer: i32 7840 -100..100
// buffer: i32 525 -100..100
// call: index=23 index=15 index=32 index=2 b0+0:0:2,23,15:345,15,1 b1+0:0:7,28,40:1120,40,1 b2+0:0:35,15:15,1
func.func @kernel(%n0: index, %n1: index, %n2: index, %n3: index, %A0_whole: memref<2x23x15xi32>, %A1: memref<?x?x?xi32>, %A2: memref<?x?xi32>) {
  %A0 = memref.collapse_shape %A0_whole [[0, 1, 2]] : memref<2x23x15xi32> into memref<690xi32>
  affine.for %i0 = 0 to %n1 step 1 {
    affine.for %i1 = 0 to %n3 step 1 {
      affine.for %i2 = 0 to %n0 step 1 {
        affine.for %i3 = affine_map<(i0) -> (i0 + -3)>(%i0) to %n2 step 1 {
          %0 = arith.constant 23 : index
          %1 = arith.muli %i1, %0 : index
          %2 = arith.addi %1, %i2 : index
          %3 = arith.constant 15 : index
          %4 = arith.muli %2, %3 : index
          %5 = arith.addi %4, %i0 : index
          %6 = memref.load %A0[%5] : memref<690xi32>
          %7 = affine.load %A1[%i1, %i2, %i3 + 3] : memref<?x?x?xi32>
          %8 = affine.load %A2[%i3 + 3, %i0] : memref<?x?xi32>
          %9 = arith.muli %7, %8 : i32
          %10 = arith.subi %6, %9 : i32
          %11 = arith.constant 23 : index
          %12 = arith.muli %i1, %11 : index
          %13 = arith.addi %12, %i2 : index
          %14 = arith.constant 15 : index
          %15 = arith.muli %13, %14 : index
          %16 = arith.addi %15, %i0 : index
          memref.store %10, %A0[%16] : memref<690xi32>
        }
      }
    }
  }
  return
}

// A load of a pipeline's buffer must stay under its guard, where a copy may be filling that buffer.
// settings: arch=sm_90 fp=reorder
// buffer: i32 1296 -100..100
// buffer: i32 71 -100..100
// buffer: i32 36 -100..100
// call: index=36 b0+0:0:36,36:36,1 b1+0:0:71:1 b2+0:0:36:1
func.func @kernel(%n0: index, %A0: memref<?x?xi32>, %A1: memref<?xi32>, %A2: memref<?xi32>) {
  affine.for %i0 = 0 to %n0 step 1 {
    %0 = arith.constant 0 : i32
    affine.store %0, %A1[%i0] : memref<?xi32>
    affine.for %i1 = 0 to min affine_map<(i0)[n0] -> (n0, i0 + 9)>(%i0)[%n0] step 1 {
      %1 = arith.constant 1 : i32
      affine.store %1, %A0[%i0, %i1] : memref<?x?xi32>
      %2 = affine.load %A2[%i1] : memref<?xi32>
      %3 = arith.constant 0 : i32
      %4 = arith.cmpi sgt, %2, %3 : i32
      scf.if %4 {
        %5 = arith.constant 1 : i32
        affine.store %5, %A1[%i0 * 2] : memref<?xi32>
      }
    }
  }
  return
}

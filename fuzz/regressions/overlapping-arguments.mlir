// One compiled function must offload the first call and leave the second to the host. The third is empty.
// settings: arch=sm_80 fp=reorder warps=7 ptxas=true
// buffer: i32 200 -100..100
// call: index=100 b0+0:0:100:1 b0+100:0:100:1
// call: index=100 b0+0:0:100:1 b0+1:0:100:1
// call: index=0 b0+0:0:0:1 b0+0:0:0:1
func.func @kernel(%n: index, %x: memref<?xi32>, %y: memref<?xi32>) {
  affine.for %i = 0 to %n {
    %a = affine.load %x[%i] : memref<?xi32>
    %b = affine.load %y[%i] : memref<?xi32>
    %sum = arith.addi %a, %b : i32
    affine.store %sum, %y[%i] : memref<?xi32>
  }
  return
}

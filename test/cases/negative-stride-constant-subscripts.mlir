// With a negative stride, the terms of an element's offset wrap around as unsigned numbers, on the host too.
// expect: gpu

!reversed = memref<3x2xi32, strided<[5, -1], offset: 4>>

func.func @kernel(%A: !reversed, %B: memref<64xi32>) {
  affine.for %i = 0 to 64 {
    %a = affine.load %A[2, 1] : !reversed
    affine.store %a, %B[%i] : memref<64xi32>
  }
  return
}

func.func @on_the_host(%A: !reversed, %row: index) -> i32 attributes {no_inline} {
  %c1 = arith.constant 1 : index
  %a = memref.load %A[%row, %c1] : !reversed
  return %a : i32
}

func.func @main() {
  %all = memref.alloc() : memref<16xi32>
  affine.for %i = 0 to 16 {
    %value = arith.index_cast %i : index to i32
    affine.store %value, %all[%i] : memref<16xi32>
  }
  %A = memref.reinterpret_cast %all to offset: [4], sizes: [3, 2], strides: [5, -1] : memref<16xi32> to !reversed
  %B = memref.alloc() : memref<64xi32>
  call @kernel(%A, %B) : (!reversed, memref<64xi32>) -> ()
  %device = affine.load %B[63] : memref<64xi32>
  %last = arith.constant 2 : index
  %host = call @on_the_host(%A, %last) : (!reversed, index) -> i32
  vector.print %device : i32
  vector.print %host : i32
  return
}

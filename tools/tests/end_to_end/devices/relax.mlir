// Two launches for each step, a local buffer, and two arrays that are read and then written.
!spaced = memref<?xi32, strided<[?]>>
func.func @relax(%steps: index, %n: index, %x: !spaced, %y: memref<?xi32>) {
  %next = memref.alloc(%n) : memref<?xi32>
  affine.for %t = 0 to %steps {
    affine.for %i = 0 to %n {
      %own = affine.load %y[%i] : memref<?xi32>
      %opposite = affine.load %x[symbol(%n) - 1 - %i] : !spaced
      %sum = arith.addi %own, %opposite : i32
      affine.store %sum, %next[%i] : memref<?xi32>
    }
    affine.for %i = 0 to %n {
      %own = affine.load %x[%i] : !spaced
      %sum = affine.load %next[%i] : memref<?xi32>
      affine.store %own, %y[%i] : memref<?xi32>
      affine.store %sum, %x[%i] : !spaced
    }
  }
  memref.dealloc %next : memref<?xi32>
  return
}

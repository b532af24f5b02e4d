// A kernel that calls libdevice, so that a test can break it by breaking libdevice.

func.func @exponentials(%n: index, %a: memref<?xf64>, %b: memref<?xf64>) {
  affine.for %i = 0 to %n {
    %x = affine.load %a[%i] : memref<?xf64>
    %y = math.exp %x : f64
    affine.store %y, %b[%i] : memref<?xf64>
  }
  return
}

// Prints 1.
func.func @main() {
  %n = arith.constant 100 : index
  %zero = arith.constant 0.0 : f64
  %a = memref.alloc(%n) : memref<?xf64>
  %b = memref.alloc(%n) : memref<?xf64>
  linalg.fill ins(%zero : f64) outs(%a : memref<?xf64>)
  call @exponentials(%n, %a, %b) : (index, memref<?xf64>, memref<?xf64>) -> ()
  %last = affine.load %b[99] : memref<?xf64>
  vector.print %last : f64
  memref.dealloc %b : memref<?xf64>
  memref.dealloc %a : memref<?xf64>
  return
}

// Functions that change no argument and return nothing, and still have an answer.

memref.global "private" @table : memref<100xf64>
func.func private @printMemrefF64(memref<*xf64>)

func.func @prints(%x: memref<100xf64>) {
  %y = memref.alloc() : memref<100xf64>
  affine.for %i = 0 to 100 {
    %v = affine.load %x[%i] : memref<100xf64>
    %e = math.exp %v : f64
    affine.store %e, %y[%i] : memref<100xf64>
  }
  %any = memref.cast %y : memref<100xf64> to memref<*xf64>
  call @printMemrefF64(%any) : (memref<*xf64>) -> ()
  memref.dealloc %y : memref<100xf64>
  return
}

func.func @keeps(%x: memref<100xf64>) {
  %y = memref.get_global @table : memref<100xf64>
  affine.for %i = 0 to 100 {
    %v = affine.load %x[%i] : memref<100xf64>
    %e = math.exp %v : f64
    affine.store %e, %y[%i] : memref<100xf64>
  }
  return
}

// The copy that `verify` takes of what is printed is no kernel of the function's.
func.func @only_prints(%x: memref<?xf64>) {
  %any = memref.cast %x : memref<?xf64> to memref<*xf64>
  call @printMemrefF64(%any) : (memref<*xf64>) -> ()
  return
}

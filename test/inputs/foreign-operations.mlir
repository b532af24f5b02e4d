// A kernel beside functions that only their producer can compile.

func.func @kernel(%n: index, %x: memref<?xf32>) {
  affine.for %i = 0 to %n {
    %v = affine.load %x[%i] : memref<?xf32>
    %w = arith.mulf %v, %v : f32
    affine.store %w, %x[%i] : memref<?xf32>
  }
  return
}

func.func @harness(%n: index) {
  %x = "frontend.buffer"(%n) : (index) -> memref<?xf32>
  "frontend.timed"() ({
    "frontend.flush"() : () -> ()
  }) : () -> ()
  call @kernel(%n, %x) : (index, memref<?xf32>) -> ()
  return
}

func.func private @report(!frontend.stream)

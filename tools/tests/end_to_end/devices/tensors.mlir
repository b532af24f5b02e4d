!t = tensor<4xf32>
!big = tensor<65536xf32>

func.func @twice_minus(%x: !t, %y: !t) -> !t {
  %twice = arith.addf %x, %x : !t
  %r = arith.subf %twice, %y : !t
  return %r : !t
}

func.func @twice_in_place(%x: !t {bufferization.writable = true}) -> !t {
  %r = arith.addf %x, %x : !t
  return %r : !t
}

// An argument, a constant, and one buffer three times.
func.func @borrowed(%x: !t, %which: i1) -> (!t, !t, !t, tensor<2x2xf32>, !t) {
  %ones = arith.constant dense<1.0> : !t
  %sum = arith.addf %x, %ones : !t
  %square = tensor.expand_shape %sum [[0, 1]] output_shape [2, 2] : !t into tensor<2x2xf32>
  %either = arith.select %which, %sum, %x : !t
  return %x, %ones, %sum, %square, %either : !t, !t, !t, tensor<2x2xf32>, !t
}

func.func private @doubled(%x: !big) -> !big {
  %new = tensor.empty() : !big
  %r = linalg.add ins(%x, %x : !big, !big) outs(%new : !big) -> !big
  return %r : !big
}

// Temporaries that a loop yields, that a branch yields, and that calls return.
func.func @temporaries(%v: f32, %steps: index, %which: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = tensor.splat %v : !big
  %looped = scf.for %step = %c0 to %steps step %c1 iter_args(%t = %start) -> !big {
    %new = tensor.empty() : !big
    %next = linalg.add ins(%t, %start : !big, !big) outs(%new : !big) -> !big
    scf.yield %next : !big
  }
  %chosen = scf.if %which -> !big {
    %once = func.call @doubled(%looped) : (!big) -> !big
    scf.yield %once : !big
  } else {
    scf.yield %looped : !big
  }
  %last = func.call @doubled(%chosen) : (!big) -> !big
  %r = tensor.extract %last[%c1] : !big
  return %r : f32
}

func.func @branching_loop(%v: f32, %steps: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = tensor.splat %v : !big
  cf.br ^head(%c0, %start : index, !big)
^head(%step: index, %t: !big):
  %goes_on = arith.cmpi slt, %step, %steps : index
  cf.cond_br %goes_on, ^body, ^end
^body:
  %next = func.call @doubled(%t) : (!big) -> !big
  %later = arith.addi %step, %c1 : index
  cf.br ^head(%later, %next : index, !big)
^end:
  %r = tensor.extract %t[%c1] : !big
  return %r : f32
}

// The source's own buffer becomes the result.
func.func @wrapped(%x: !t) -> !t {
  %own = memref.alloc() : memref<4xf32>
  bufferization.materialize_in_destination %x in writable %own : (!t, memref<4xf32>) -> ()
  %r = bufferization.to_tensor %own restrict : memref<4xf32> to !t
  return %r : !t
}

memref.global "private" @kept : memref<4xf32> = dense<5.0>

func.func private @lend() -> memref<4xf32> {
  %kept = memref.get_global @kept : memref<4xf32>
  return %kept : memref<4xf32>
}

func.func private @same(%x: memref<?xf32>) -> memref<?xf32> {
  return %x : memref<?xf32>
}

// The source's memrefs keep their own lifetimes: one is freed by hand, one lent, and one returned.
func.func @mixed(%x: !t, %given: memref<4xf32>) -> (memref<4xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %own = memref.alloc(%c4) : memref<?xf32>
  %lent = func.call @lend() : () -> memref<4xf32>
  memref.copy %lent, %own : memref<4xf32> to memref<?xf32>
  %twice = arith.addf %x, %x : !t
  %buffer = bufferization.to_buffer %twice : !t to memref<4xf32>
  %a = memref.load %buffer[%c0] : memref<4xf32>
  // Upstream's deallocation cannot rewrite this loop.
  %carried = affine.for %i = 0 to 3 iter_args(%which = %own) -> memref<?xf32> {
    %next = func.call @same(%which) : (memref<?xf32>) -> memref<?xf32>
    affine.yield %next : memref<?xf32>
  }
  %b = memref.load %carried[%c0] : memref<?xf32>
  %sum = arith.addf %a, %b : f32
  memref.dealloc %own : memref<?xf32>
  memref.dealloc %buffer : memref<4xf32>
  return %given, %sum : memref<4xf32>, f32
}

// RUN: polyacc-opt %s --split-input-file --polyacc-prepare=only=kernel --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=tensor --implicit-check-not=dealloc --implicit-check-not=polyacc.

// Tensors become dense memrefs. A temporary is freed; a result, even behind a view, is not.
// CHECK-LABEL: func @kernel(%{{.*}}: memref<4x4xf32> {llvm.readonly}) -> memref<16xf32>
// CHECK: %[[TEMPORARY:.*]] = memref.alloc
// CHECK: memref.dealloc %[[TEMPORARY]] :
func.func @kernel(%x: tensor<4x4xf32>) -> tensor<16xf32> {
  %first = tensor.empty() : tensor<4x4xf32>
  %turned = linalg.transpose ins(%x : tensor<4x4xf32>) outs(%first : tensor<4x4xf32>) permutation = [1, 0]
  %second = tensor.empty() : tensor<4x4xf32>
  %sum = linalg.add ins(%x, %turned : tensor<4x4xf32>, tensor<4x4xf32>) outs(%second : tensor<4x4xf32>) -> tensor<4x4xf32>
  %flat = tensor.collapse_shape %sum [[0, 1]] : tensor<4x4xf32> into tensor<16xf32>
  return %flat : tensor<16xf32>
}

// -----

// A result that may be an argument is copied. What the source allocates is left to the source.
// CHECK-LABEL: func @kernel(%{{.*}}: i1
// CHECK: memref.alloc() : memref<f32>
// CHECK: %[[FILLED:.*]] = memref.alloc() {alignment
// CHECK: memref.copy
// CHECK: memref.dealloc %[[FILLED]] :
func.func @kernel(%which: i1, %x: tensor<4xf32>, %v: f32) -> tensor<4xf32> {
  %own = memref.alloc() : memref<f32>
  call @keep(%own) : (memref<f32>) -> ()
  %filled = tensor.splat %v : tensor<4xf32>
  %y = scf.if %which -> tensor<4xf32> {
    func.call @keep(%own) : (memref<f32>) -> ()
    scf.yield %filled : tensor<4xf32>
  } else {
    scf.yield %x : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
func.func private @keep(memref<f32>)

// -----

// A buffer of an argument is a copy only if it is written.
// CHECK-LABEL: func @kernel(
// CHECK-SAME: %[[X:[^:]*]]: memref<f32> {{[^,]*}}, %[[Y:[^:]*]]:
// CHECK: memref.copy %[[Y]], %[[COPY:.*]] :
// CHECK: memref.load %[[X]]
// CHECK: memref.dealloc %[[COPY]]
func.func @kernel(%x: tensor<f32>, %y: tensor<f32>) {
  %read = bufferization.to_buffer %x : tensor<f32> to memref<f32>
  %written = bufferization.to_buffer %y : tensor<f32> to memref<f32>
  %a = memref.load %read[] : memref<f32>
  memref.store %a, %written[] : memref<f32>
  return
}

// -----

// A buffer that is stored outlives its tensor.
// CHECK-LABEL: func @kernel(%{{.*}}: f32, %{{.*}}: memref<memref<4xf32>>)
// CHECK: memref.alloc
// CHECK: affine.store %{{.*}}[] : memref<memref<4xf32>>
// CHECK: return
func.func @kernel(%v: f32, %slot: memref<memref<4xf32>>) {
  %t = tensor.splat %v : tensor<4xf32>
  %buffer = bufferization.to_buffer %t : tensor<4xf32> to memref<4xf32>
  affine.store %buffer, %slot[] : memref<memref<4xf32>>
  return
}

// -----

// `only` gets past a function that cannot be bufferized.
// CHECK-NOT: @carries
// CHECK-LABEL: func @kernel(%{{.*}}: memref<2xi8>
func.func @carries(%x: tensor<8xf32>, %v: f32) -> tensor<8xf32> {
  // expected-warning @below {{dropping `carries`: MLIR cannot bufferize the tensors of `affine.for`}}
  %y = affine.for %i = 0 to 8 iter_args(%t = %x) -> tensor<8xf32> {
    %next = tensor.insert %v into %t[%i] : tensor<8xf32>
    affine.yield %next : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}
func.func @kernel(%x: tensor<2xi8>) {
  return
}

// -----

// A sparse tensor is not taken for a dense one.
#rows = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
// expected-error @below {{cannot compile `kernel`: it uses a sparse tensor}}
func.func @kernel(%a: tensor<4x4xf32, #rows>) {
  return
}

// All that could make a call wait: an argument of rank 0, a constant, a variable, a local array that
// two nests share, and a buffer for partial sums.
memref.global "private" constant @weights : memref<4xf32> = dense<[1.0, 2.0, 3.0, 4.0]>
memref.global @bias : memref<4xf32> = dense<0.0>

func.func @layer(%n: index, %scale: memref<f32>, %x: memref<?xf32, strided<[?]>>, %total: memref<f32>) {
  %weights = memref.get_global @weights : memref<4xf32>
  %bias = memref.get_global @bias : memref<4xf32>
  %scaled = memref.alloc(%n) : memref<?xf32>
  affine.for %i = 0 to %n {
    %a = affine.load %x[%i] : memref<?xf32, strided<[?]>>
    %s = affine.load %scale[] : memref<f32>
    %w = affine.load %weights[%i mod 4] : memref<4xf32>
    %b = affine.load %bias[%i mod 4] : memref<4xf32>
    %as = arith.mulf %a, %s : f32
    %asw = arith.mulf %as, %w : f32
    %y = arith.addf %asw, %b : f32
    affine.store %y, %scaled[%i] : memref<?xf32>
  }
  func.call @between() : () -> ()
  affine.for %i = 0 to %n {
    %y = affine.load %scaled[%i] : memref<?xf32>
    %t = affine.load %total[] : memref<f32>
    %sum = arith.addf %t, %y : f32
    affine.store %sum, %total[] : memref<f32>
  }
  memref.dealloc %scaled : memref<?xf32>
  return
}

func.func private @between() {
  return
}

func.func @gather(%x: memref<4xf32>, %I: memref<4xi32>, %y: memref<4xf32>) {
  affine.for %i = 0 to 4 {
    %number = affine.load %I[%i] : memref<4xi32>
    %at = arith.index_cast %number : i32 to index
    %a = memref.load %x[%at] : memref<4xf32>
    affine.store %a, %y[%i] : memref<4xf32>
  }
  return
}

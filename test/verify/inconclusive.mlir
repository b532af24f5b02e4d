// Functions on which `polyacc verify` can show nothing, and must say so.

func.func @no_loop(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  return %y : f32
}

func.func @never_finite(%n: index, %a: memref<?xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to %n {
    %x = affine.load %a[%i] : memref<?xf32>
    %y = arith.divf %x, %zero : f32
    affine.store %y, %a[%i] : memref<?xf32>
  }
  return
}

func.func @out_of_bounds(%a: memref<8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 9 {
    affine.store %zero, %a[%i] : memref<8xf32>
  }
  return
}

func.func @changes_nothing(%n: index, %a: memref<?xf32>) {
  affine.for %i = 0 to %n {
    %x = affine.load %a[%i] : memref<?xf32>
    affine.store %x, %a[%i] : memref<?xf32>
  }
  return
}

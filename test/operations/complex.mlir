// Complex arithmetic, sums and products.

func.func @div(%n: i32, %y: complex<f32>, %A: memref<300xcomplex<f32>>, %B: memref<300xcomplex<f32>>) {
  affine.for %i = 0 to 300 {
    %x = affine.load %A[%i] : memref<300xcomplex<f32>>
    %r = complex.div %x, %y : complex<f32>
    affine.store %r, %B[%i] : memref<300xcomplex<f32>>
  }
  return
}

func.func @exp(%n: i32, %y: complex<f32>, %A: memref<300xcomplex<f32>>, %B: memref<300xcomplex<f32>>) {
  affine.for %i = 0 to 300 {
    %x = affine.load %A[%i] : memref<300xcomplex<f32>>
    %r = complex.exp %x : complex<f32>
    affine.store %r, %B[%i] : memref<300xcomplex<f32>>
  }
  return
}

func.func @pow(%n: i32, %y: complex<f32>, %A: memref<300xcomplex<f32>>, %B: memref<300xcomplex<f32>>) {
  affine.for %i = 0 to 300 {
    %x = affine.load %A[%i] : memref<300xcomplex<f32>>
    %r = complex.pow %x, %y : complex<f32>
    affine.store %r, %B[%i] : memref<300xcomplex<f32>>
  }
  return
}

func.func @abs(%n: i32, %y: complex<f32>, %A: memref<300xcomplex<f32>>, %B: memref<300xf32>) {
  affine.for %i = 0 to 300 {
    %x = affine.load %A[%i] : memref<300xcomplex<f32>>
    %r = complex.abs %x : complex<f32>
    affine.store %r, %B[%i] : memref<300xf32>
  }
  return
}

func.func @dot(%a: tensor<?xcomplex<f64>>, %b: tensor<?xcomplex<f64>>, %c: tensor<complex<f64>>) -> (tensor<complex<f64>>) {
  %r = linalg.dot ins(%a, %b : tensor<?xcomplex<f64>>, tensor<?xcomplex<f64>>) outs(%c : tensor<complex<f64>>) -> tensor<complex<f64>>
  return %r : tensor<complex<f64>>
}

func.func @product_f32(%a: tensor<40x40xcomplex<f32>>, %b: tensor<40x40xcomplex<f32>>, %c: tensor<40x40xcomplex<f32>>) -> (tensor<40x40xcomplex<f32>>) {
  %r = linalg.matmul ins(%a, %b : tensor<40x40xcomplex<f32>>, tensor<40x40xcomplex<f32>>) outs(%c : tensor<40x40xcomplex<f32>>) -> tensor<40x40xcomplex<f32>>
  return %r : tensor<40x40xcomplex<f32>>
}

func.func @product_f64(%a: tensor<?x?xcomplex<f64>>, %b: tensor<?x?xcomplex<f64>>, %c: tensor<?x?xcomplex<f64>>) -> (tensor<?x?xcomplex<f64>>) {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xcomplex<f64>>, tensor<?x?xcomplex<f64>>) outs(%c : tensor<?x?xcomplex<f64>>) -> tensor<?x?xcomplex<f64>>
  return %r : tensor<?x?xcomplex<f64>>
}

func.func @transpose(%a: tensor<40x40xcomplex<f32>>, %b: tensor<40x40xcomplex<f32>>) -> (tensor<40x40xcomplex<f32>>) {
  %r = linalg.transpose ins(%a : tensor<40x40xcomplex<f32>>) outs(%b : tensor<40x40xcomplex<f32>>) permutation = [1, 0]
  return %r : tensor<40x40xcomplex<f32>>
}

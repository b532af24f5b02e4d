// C += A B on complex numbers, whose parts lie side by side.
!matrix = memref<?x?x2xf64>
func.func private @element(%M: !matrix, %i: index, %j: index) -> complex<f64> {
  %re = affine.load %M[symbol(%i), symbol(%j), 0] : !matrix
  %im = affine.load %M[symbol(%i), symbol(%j), 1] : !matrix
  %z = complex.create %re, %im : complex<f64>
  return %z : complex<f64>
}

func.func @product_complex(%n: index, %A: !matrix, %B: !matrix, %C: !matrix) {
  affine.for %i = 0 to %n {
    affine.for %j = 0 to %n {
      %start = func.call @element(%C, %i, %j) : (!matrix, index, index) -> complex<f64>
      %total = affine.for %k = 0 to %n iter_args(%sum = %start) -> complex<f64> {
        %a = func.call @element(%A, %i, %k) : (!matrix, index, index) -> complex<f64>
        %b = func.call @element(%B, %k, %j) : (!matrix, index, index) -> complex<f64>
        %term = complex.mul %a, %b : complex<f64>
        %next = complex.add %sum, %term : complex<f64>
        affine.yield %next : complex<f64>
      }
      %re = complex.re %total : complex<f64>
      %im = complex.im %total : complex<f64>
      affine.store %re, %C[%i, %j, 0] : !matrix
      affine.store %im, %C[%i, %j, 1] : !matrix
    }
  }
  return
}

// C += A * B as three sequential loops. Nothing here mentions a GPU.
//
//   polyacc compile examples/matmul.mlir --only matmul -o libmatmul.so
//   polyacc run examples/matmul.mlir --only matmul --min-compute 0
//   polyacc verify examples/matmul.mlir

func.func @matmul(%m: index, %n: index, %k: index,
                  %A: memref<?x?xf32>, %B: memref<?x?xf32>, %C: memref<?x?xf32>) {
  affine.for %i = 0 to %m {
    affine.for %j = 0 to %n {
      affine.for %l = 0 to %k {
        %a = affine.load %A[%i, %l] : memref<?x?xf32>
        %b = affine.load %B[%l, %j] : memref<?x?xf32>
        %c = affine.load %C[%i, %j] : memref<?x?xf32>
        %product = arith.mulf %a, %b : f32
        %sum = arith.addf %c, %product : f32
        affine.store %sum, %C[%i, %j] : memref<?x?xf32>
      }
    }
  }
  return
}

// Multiplies a 300x250 matrix of twos by a 250x200 matrix of threes, and prints the last element
// of the product: 1500.
func.func @main() {
  %m = arith.constant 300 : index
  %n = arith.constant 200 : index
  %k = arith.constant 250 : index
  %zero = arith.constant 0.0 : f32
  %two = arith.constant 2.0 : f32
  %three = arith.constant 3.0 : f32
  %A = memref.alloc(%m, %k) : memref<?x?xf32>
  %B = memref.alloc(%k, %n) : memref<?x?xf32>
  %C = memref.alloc(%m, %n) : memref<?x?xf32>
  linalg.fill ins(%two : f32) outs(%A : memref<?x?xf32>)
  linalg.fill ins(%three : f32) outs(%B : memref<?x?xf32>)
  linalg.fill ins(%zero : f32) outs(%C : memref<?x?xf32>)
  call @matmul(%m, %n, %k, %A, %B, %C)
      : (index, index, index, memref<?x?xf32>, memref<?x?xf32>, memref<?x?xf32>) -> ()
  %last = affine.load %C[299, 199] : memref<?x?xf32>
  vector.print %last : f32
  memref.dealloc %A : memref<?x?xf32>
  memref.dealloc %B : memref<?x?xf32>
  memref.dealloc %C : memref<?x?xf32>
  return
}

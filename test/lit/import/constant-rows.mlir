// RUN: polyacc-opt %s --split-input-file --polyacc-import --verify-diagnostics | FileCheck %s
// RUN: polyacc verify %s --device emulator --entry planes
// RUN: polyacc verify %s --device emulator --entry mirrored

// Each constant stride gives a dimension, and whole rows leave the constant term.
// CHECK-LABEL: func @planes
// CHECK-DAG: A0[i0 + 1, i1 - 1, i2 + 1]
// CHECK-DAG: A0[i0, i1, i2]
func.func @planes(%A: memref<2560xi32>) {
  affine.for %i = 0 to 3 {
    affine.for %j = 1 to 20 {
      affine.for %k = 0 to 31 {
        %a = affine.load %A[%i * 640 + %j * 32 + %k + 609] : memref<2560xi32>
        affine.store %a, %A[%i * 640 + %j * 32 + %k] : memref<2560xi32>
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: func @mirrored
// CHECK-DAG: A{{.}}[-i1 + 31, -i0 + 31]
// CHECK-DAG: A{{.}}[i0, i1]
func.func @mirrored(%A: memref<1024xi32>, %B: memref<?xi32>) {
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 32 {
      %a = affine.load %A[1023 - %j * 32 - %i] : memref<1024xi32>
      affine.store %a, %B[%i * 32 + %j] : memref<?xi32>
    }
  }
  return
}

// -----

// A column that leaves its row, and a vector that ends within one, stay flat.
// CHECK-LABEL: func @ragged
// CHECK-NOT: memref.reinterpret_cast
func.func @ragged(%A: memref<1056xi32>, %B: memref<1023xi32>) {
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 31 {
      %a = affine.load %A[%i * 32 + %j + 2] : memref<1056xi32>
      affine.store %a, %B[%i * 32 + %j] : memref<1023xi32>
    }
  }
  return
}

// -----

// So do the halves of a tiled loop.
// CHECK-LABEL: func @tiled
// CHECK-NOT: memref.reinterpret_cast
func.func @tiled(%A: memref<1024xi32>, %B: memref<1024xi32>) {
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 32 {
      %a = affine.load %A[%i * 32 + %j] : memref<1024xi32>
      affine.store %a, %B[%i * 32 + %j] : memref<1024xi32>
    }
  }
  return
}

// -----

// With a width that is known only at run time, the rows of a written vector are assumed to be apart.
// CHECK-LABEL: func @padded
// CHECK-DAG: A{{.}}[50*i0 + i1]
// CHECK-DAG: A{{.}}[i0, i1]
func.func @padded(%n: index, %A: memref<?xi32>, %B: memref<?xi32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to %n {
      %a = affine.load %A[%i * 50 + %j] : memref<?xi32>
      affine.store %a, %B[%i * 52 + %j] : memref<?xi32>
    }
  }
  return
}

// -----

// But not where another loop may run over all of it.
// CHECK-LABEL: func @cleared
// CHECK-NOT: memref.reinterpret_cast
func.func @cleared(%n: index, %all: index, %x: i32, %y: i32, %A: memref<?xi32>) {
  affine.for %k = 0 to %all {
    affine.store %x, %A[%k] : memref<?xi32>
  }
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to %n {
      affine.store %y, %A[%i * 52 + %j] : memref<?xi32>
    }
  }
  return
}

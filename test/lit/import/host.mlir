// RUN: polyacc-opt %s --split-input-file --polyacc-import --verify-diagnostics --allow-unregistered-dialect \
// RUN:   | FileCheck %s --implicit-check-not=polyacc.scop

// A nest inside a loop that stays on the host is a SCoP, with that loop's variable as a parameter.
// CHECK-LABEL: func @call
// CHECK:      affine.for %[[T:.*]] = 0 to 8 {
// CHECK-NEXT:   polyacc.scop
// CHECK-NEXT:     polyacc.param "p0" %[[T]]
// CHECK:        call @log
func.func private @log()
func.func @call(%x: f32, %A: memref<8x8xf32>) {
  affine.for %t = 0 to 8 {
    affine.for %i = 0 to 8 {
      affine.store %x, %A[%t, %i] : memref<8x8xf32>
    }
    // expected-remark @+1 {{stays on the host: 'func.call' calls a function}}
    func.call @log() : () -> ()
  }
  return
}

// -----

// What surrounds an unknown operation, and what it holds, is still imported.
// CHECK-LABEL: func @unknown
// CHECK: polyacc.scop
// CHECK: "other.region"
// CHECK-NEXT: polyacc.scop
// CHECK: polyacc.scop
func.func @unknown(%x: f32, %A: memref<8xf32>) {
  affine.for %i = 0 to 8 {
    affine.store %x, %A[%i] : memref<8xf32>
  }
  // expected-remark @+1 {{'other.region' has no polyhedral model}}
  "other.region"() ({
    affine.for %i = 0 to 8 {
      affine.store %x, %A[%i] : memref<8xf32>
    }
    "other.end"() : () -> ()
  }) : () -> ()
  affine.for %i = 0 to 8 {
    affine.store %x, %A[%i] : memref<8xf32>
  }
  return
}

// -----

// A loop under a condition on data is a SCoP of its own, if the loop around it seems sequential.
// CHECK-LABEL: func @conditional_loop
// CHECK: scf.if
// CHECK-NEXT: polyacc.scop
func.func @conditional_loop(%x: f32, %Mask: memref<8xi1>, %A: memref<8x8xf32>) {
  affine.for %i = 0 to 8 {
    %enabled = affine.load %Mask[%i] : memref<8xi1>
    scf.if %enabled {
      // expected-remark @+1 {{runs under a condition that is not affine}}
      affine.for %j = 0 to 8 {
        affine.store %x, %A[0, %j] : memref<8x8xf32>
      }
    }
  }
  return
}

// -----

// A row that starts anywhere is a SCoP of its own. Nothing is hoisted out of the loop around it.
// CHECK-LABEL: func @rows
// CHECK-NEXT: affine.for
// CHECK-NEXT: arith.constant
// CHECK-NEXT: %[[START:.*]] = affine.load
// CHECK-NEXT: polyacc.scop
// CHECK-NEXT: polyacc.param "p0" %[[START]]
func.func @rows(%Start: memref<8xindex>, %A: memref<?xindex>) {
  affine.for %i = 0 to 8 {
    %zero = arith.constant 0 : index
    %start = affine.load %Start[%i] : memref<8xindex>
    affine.for %j = 0 to 8 {
      %at = arith.addi %start, %j : index
      // expected-remark @+1 {{has a subscript that is not affine in the outer loops}}
      memref.store %zero, %A[%at] : memref<?xindex>
    }
  }
  return
}

// -----

// A loop that does not count.
// CHECK-LABEL: func @control
func.func @control(%A: memref<8xi1>) {
  // expected-remark @+1 {{is not a counted loop}}
  scf.while : () -> () {
    %go = affine.load %A[0] : memref<8xi1>
    scf.condition(%go)
  } do {
    scf.yield
  }
  return
}

// -----

// Types and layouts that kernels do not have.
// CHECK-LABEL: func @types
func.func @types(%V: memref<8xvector<2x4xf32>>, %T: memref<8xi32, affine_map<(i) -> (i floordiv 2, i mod 2)>>) {
  affine.for %i = 0 to 8 {
    // expected-remark @+1 {{works on vector<2x4xf32>, which kernels do not support}}
    %v = affine.load %V[%i] : memref<8xvector<2x4xf32>>
  }
  affine.for %i = 0 to 8 {
    // expected-remark @+1 {{works on i128}}
    %wide = arith.index_cast %i : index to i128
  }
  affine.for %i = 0 to 8 {
    // expected-remark @+1 {{whose layout is not strided}}
    %t = affine.load %T[%i] : memref<8xi32, affine_map<(i) -> (i floordiv 2, i mod 2)>>
  }
  return
}

// -----

// Values that travel outside memory, and a buffer that travels.
// CHECK-LABEL: func @values
func.func private @keep(memref<f32>)
func.func @values(%x: f32) {
  // expected-remark @+1 {{has results, which polyacc-raise has not put in memory}}
  affine.for %i = 0 to 8 iter_args(%a = %x) -> f32 {
    affine.yield %a : f32
  }
  affine.for %i = 0 to 8 {
    // expected-remark @+1 {{makes a buffer that is used by more than loads and stores}}
    %cell = memref.alloc() : memref<f32>
    func.call @keep(%cell) : (memref<f32>) -> ()
  }
  return
}

// RUN: polyacc-opt %s --allow-unregistered-dialect --split-input-file --polyacc-prepare --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=other --implicit-check-not=dlti --implicit-check-not=transform.named

// Foreign attributes go, by their name or their value, with one warning for each name.
// CHECK: func @notes(%{{.*}}: memref<4xf32> {llvm.noalias}) attributes {llvm.emit_c_interface, top}
// expected-warning @below {{dropping the attribute `dlti.dl_spec`: polyacc uses the data layout of the host}}
module attributes {dlti.dl_spec = #dlti.dl_spec<index = 32 : i64>} {
  // expected-warning @below {{dropping the attribute `other.name`}}
  // expected-warning @below {{dropping the attribute `hints`}}
  func.func @notes(%x: memref<4xf32> {llvm.noalias, other.name = "x"})
      attributes {hints = [{first = #other.hint<1>}], llvm.emit_c_interface, top} {
    return {other.name = "end"}
  }
}

// -----

// The function that holds a foreign operation is named.
func.func @holder() {
  // expected-error @below {{cannot compile `holder`: `other.op` is of a dialect that MLIR 22 does not have}}
  "other.op"() : () -> ()
  return
}

// -----

// Nested modules are merged, without their scripts.
// CHECK: func @twice()
// CHECK-NOT: module
// CHECK: func @twice_1()
// CHECK: call @twice_1()
module {
  func.func @twice() {
    return
  }
}
module {
  // expected-warning @below {{this one is compiled as `twice_1`}}
  func.func @twice() {
    call @twice() : () -> ()
    return
  }
}
module attributes {transform.with_named_sequence} {
  // expected-warning @below {{dropping this transform script}}
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.yield
  }
}

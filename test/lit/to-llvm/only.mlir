// RUN: polyacc-opt %s --split-input-file --polyacc-to-llvm=only=kernel --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=@counts --implicit-check-not=@caller

// What cannot be lowered is dropped with its callers; the rest is compiled.
// CHECK: llvm.func @kernel(
// CHECK: llvm.func @other(
func.func @counts() -> index {
  // expected-warning @below {{dropping `counts`: `gpu.num_subgroups` has no lowering to LLVM}}
  %n = gpu.num_subgroups : index
  return %n : index
}
// expected-warning @below {{dropping `caller`: it needs `counts`, which cannot be compiled}}
func.func @caller() -> index {
  %n = call @counts() : () -> index
  return %n : index
}
func.func @kernel() {
  return
}
func.func @other() {
  return
}

// -----

// What the chosen function calls cannot be dropped.
func.func @counts() -> index {
  // expected-error @below {{cannot compile `counts`}}
  %n = gpu.num_subgroups : index
  return %n : index
}
func.func @kernel() -> index {
  %n = call @counts() : () -> index
  return %n : index
}

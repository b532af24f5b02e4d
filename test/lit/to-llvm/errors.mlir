// RUN: polyacc-opt %s --split-input-file --polyacc-to-cubin --polyacc-to-llvm --verify-diagnostics

// The function that cannot be lowered is named, at the operation. Its callers are not blamed.
func.func @counts() -> index {
  // expected-error @below {{cannot compile `counts`: `gpu.num_subgroups` has no lowering to LLVM}}
  %n = gpu.num_subgroups : index
  return %n : index
}
func.func @caller() -> index {
  %n = call @counts() : () -> index
  return %n : index
}

// -----

// So is one whose types are at fault.
// expected-error @below {{cannot compile `identity`: it uses a type that has no lowering to LLVM}}
func.func @identity(%t: tensor<4xf32>) -> tensor<4xf32> {
  return %t : tensor<4xf32>
}

// -----

// And one that makes an upstream pass fail.
func.func @wide(%x: f80) -> f80 {
  // expected-error @below {{cannot compile `wide`: failed to legalize operation 'math.erf'}}
  %y = math.erf %x : f80
  return %y : f80
}

// -----

// A launch needs its kernel.
func.func @lost(%blocks: i64) {
  %s = polyacc.open "lost" : !polyacc.session
  // expected-error @below {{the launched kernel is in no gpu.binary}}
  polyacc.launch %s @kernels::@lost_0 blocks %blocks threads 32 args()
  return
}

// -----

// The runtime's names are taken.
// expected-error @below {{the name `polyacc_open` belongs to polyacc's runtime}}
func.func private @polyacc_open()
func.func @declares() {
  %s = polyacc.open "clash" : !polyacc.session
  return
}

// -----

// expected-error @below {{a public `polyacc_open` would displace the library function}}
func.func @polyacc_open() {
  %s = polyacc.open "clash" : !polyacc.session
  return
}

// RUN: polyacc-opt %s --split-input-file --verify-diagnostics

// Accesses mean nothing without a statement's domain.
func.func @read_outside_a_statement() {
  // expected-error @+1 {{it is inside a 'polyacc.stmt'}}
  %x = polyacc.read "{ S0[] -> A0[] }" : f64
  return
}

// -----

// Declarations belong to a SCoP.
func.func @param_outside_a_scop(%n: index) {
  // expected-error @+1 {{expects parent op 'polyacc.scop'}}
  polyacc.param "p0" %n : index
  return
}

// -----

// A statement's arguments are the coordinates of its instance.
func.func @float_coordinate() {
  polyacc.scop context "{ : }" source_order "" {
    // expected-error @+1 {{its block arguments are indices}}
    polyacc.stmt "S0" "{ S0[i0] }" {
    ^bb0(%i: f32):
    }
  } original {
  }
  return
}

// -----

// A box has the rank of its array.
func.func @box_of_another_rank(%A: memref<4x4xf32>, %n: i64) {
  %s = polyacc.open "f" : !polyacc.session
  // expected-error @+1 {{'sizes' has one entry for each dimension}}
  polyacc.touch %s, %A from [%n, %n] sizes [%n] : memref<4x4xf32>
  return
}

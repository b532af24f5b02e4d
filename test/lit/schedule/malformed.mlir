// RUN: polyacc-opt %s --split-input-file --polyacc-schedule --verify-diagnostics

func.func @unreadable() {
  // expected-error @below {{isl cannot read `nonsense`}}
  polyacc.scop context "{ : }" source_order "nonsense" {
  } original {
  }
  return
}

// -----

func.func @unknown_array(%x: f32) {
  polyacc.scop context "{ : }" source_order "{ domain: \"{ S[] }\" }" {
    polyacc.stmt "S" "{ S[] }" {
      // expected-error @below {{there is no array `A`}}
      polyacc.write %x "{ S[] -> A[] }" : f32
    }
  } original {
  }
  return
}

// -----

func.func @unordered(%x: f32, %A: memref<4xf32>) {
  // expected-error @below {{does not give each instance of `S` a time of its own}}
  polyacc.scop context "{ : }" source_order "{ domain: \"{ S[i] : 0 <= i < 4 }\" }" {
    polyacc.array "A" %A : memref<4xf32>
    polyacc.stmt "S" "{ S[i] : 0 <= i < 4 }" {
    ^bb0(%i: index):
      polyacc.write %x "{ S[i] -> A[i] }" : f32
    }
  } original {
  }
  return
}

// Programs that a plausible shortcut would get wrong. Those whose arithmetic wraps must fail the run
// condition; the others must launch, and match stock MLIR.

// Shifting left and back drops the high bits.
func.func @shift_wraps(%A: memref<66000xi32>, %B: memref<66000xi32>) {
  %c48 = arith.constant 48 : index
  affine.for %i = 0 to 66000 {
    %u = arith.shli %i, %c48 : index
    %x = arith.shrui %u, %c48 : index
    %a = memref.load %A[%x] : memref<66000xi32>
    affine.store %a, %B[%i] : memref<66000xi32>
  }
  return
}

// The product leaves 64 bits, and its sign flips.
func.func @product_wraps(%B: memref<40000xi32>) {
  %k = arith.constant 1099511628211000 : i64
  %z = arith.constant 0 : i64
  %one = arith.constant 1 : i32
  affine.for %i = 0 to 40000 {
    %w = arith.index_cast %i : index to i64
    %h = arith.muli %w, %k : i64
    %c = arith.cmpi sge, %h, %z : i64
    scf.if %c { affine.store %one, %B[%i] : memref<40000xi32> }
  }
  return
}

// Only one iteration of the parallel loop updates `A[0]`, so the others must not store it back.
func.func @guarded_sum(%M: memref<20x64xi32>, %A: memref<32xi32>, %I: memref<20xindex>, %B: memref<20xi32>) {
  %k = arith.constant 7 : index
  affine.parallel (%i) = (0) to (20) {
    affine.for %j = 0 to 64 {
      %m = affine.load %M[%i, %j] : memref<20x64xi32>
      %sq = arith.muli %i, %i : index
      %c = arith.cmpi ult, %sq, %k : index
      %lo = arith.constant 1 : index
      %d = arith.cmpi ugt, %sq, %lo : index
      %e = arith.andi %c, %d : i1
      scf.if %e {
        %a = affine.load %A[0] : memref<32xi32>
        %s = arith.addi %a, %m : i32
        affine.store %s, %A[0] : memref<32xi32>
      }
    }
  }
  affine.for %i = 0 to 20 {
    %x = affine.load %I[%i] : memref<20xindex>
    %a = memref.load %A[%x] : memref<32xi32>
    affine.store %a, %B[%i] : memref<20xi32>
  }
  return
}

// The update of `S` runs before the two stores that share a long chain, of which the second needs the old `S`.
func.func @update_moves_ahead(%S: memref<64xi32>, %A: memref<64x8xi32>, %B: memref<64x8xi32>, %Z: memref<64x8x2xi32>) {
 affine.for %i = 0 to 64 {
  affine.for %j = 0 to 8 {
    %v = affine.load %S[%i] : memref<64xi32>
    affine.for %k = 0 to 2 {
      affine.store %v, %Z[%i, %j, %k] : memref<64x8x2xi32>
    }
    %c0 = affine.load %B[%i, %j] : memref<64x8xi32>
    %a = affine.load %A[%i, %j] : memref<64x8xi32>
    %c1 = arith.addi %c0, %c0 : i32
    %c2 = arith.muli %c1, %c0 : i32
    %c3 = arith.addi %c2, %c0 : i32
    %c4 = arith.muli %c3, %c0 : i32
    %c5 = arith.addi %c4, %c0 : i32
    %c6 = arith.muli %c5, %c0 : i32
    %c7 = arith.addi %c6, %c0 : i32
    %c8 = arith.muli %c7, %c0 : i32
    %c9 = arith.addi %c8, %c0 : i32
    %c10 = arith.muli %c9, %c0 : i32
    %c11 = arith.addi %c10, %c0 : i32
    %c12 = arith.muli %c11, %c0 : i32
    %c13 = arith.addi %c12, %c0 : i32
    %c14 = arith.muli %c13, %c0 : i32
    %c15 = arith.addi %c14, %c0 : i32
    %c16 = arith.muli %c15, %c0 : i32
    %c17 = arith.addi %c16, %c0 : i32
    %c18 = arith.muli %c17, %c0 : i32
    %c19 = arith.addi %c18, %c0 : i32
    %c20 = arith.muli %c19, %c0 : i32
    %c21 = arith.addi %c20, %c0 : i32
    %c22 = arith.muli %c21, %c0 : i32
    %c23 = arith.addi %c22, %c0 : i32
    %c24 = arith.muli %c23, %c0 : i32
    %c25 = arith.addi %c24, %c0 : i32
    %c26 = arith.muli %c25, %c0 : i32
    %c27 = arith.addi %c26, %c0 : i32
    %c28 = arith.muli %c27, %c0 : i32
    %c29 = arith.addi %c28, %c0 : i32
    %c30 = arith.muli %c29, %c0 : i32
    %c31 = arith.addi %c30, %c0 : i32
    %c32 = arith.muli %c31, %c0 : i32
    %c33 = arith.addi %c32, %c0 : i32
    %c34 = arith.muli %c33, %c0 : i32
    affine.store %c34, %A[%i, %j] : memref<64x8xi32>
    %s = affine.load %S[%i] : memref<64xi32>
    %t = arith.addi %s, %a : i32
    affine.store %t, %S[%i] : memref<64xi32>
    %b = arith.addi %c34, %v : i32
    affine.store %b, %B[%i, %j] : memref<64x8xi32>
  }
 }
 return
}

// A scalar of a width that PTX cannot pass.
func.func @odd_scalar(%x: memref<i4>, %A: memref<40x100xi4>, %S: memref<40xi4>) {
 affine.for %i = 0 to 40 {
  affine.for %j = 0 to 100 {
   %v = affine.load %x[] : memref<i4>
   %a = affine.load %A[%i, %j] : memref<40x100xi4>
   %s = affine.load %S[%i] : memref<40xi4>
   %m = arith.addi %a, %v : i4
   %t = arith.minsi %s, %m : i4
   affine.store %t, %S[%i] : memref<40xi4>
  }
 }
 return
}

// Only one iteration of the parallel loop stores to `A[0]`.
func.func @guarded_store(%A: memref<32xi32>, %I: memref<200xindex>, %B: memref<200xi32>) {
  %square = arith.constant 25 : index
  affine.parallel (%i) = (0) to (200) {
    affine.for %j = 0 to 8 {
      %product = arith.muli %i, %i : index
      %chosen = arith.cmpi eq, %product, %square : index
      scf.if %chosen {
        %value = arith.index_cast %j : index to i32
        affine.store %value, %A[0] : memref<32xi32>
      }
    }
  }
  affine.for %i = 0 to 200 {
    %from = affine.load %I[%i] : memref<200xindex>
    %a = memref.load %A[%from] : memref<32xi32>
    affine.store %a, %B[%i] : memref<200xi32>
  }
  return
}

// `%v` may see the store just above it, so it cannot read a copy of `B` from before the nest.
func.func @reads_its_own_store(%B: memref<257xi32>, %C: memref<64x4xi32>, %D: memref<64xi32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %seven = arith.constant 7 : i32
  affine.for %i = 0 to 64 {
    affine.for %j = 0 to 4 {
      %u = affine.load %B[4 * %i + %j + 1] : memref<257xi32>
      %c = affine.load %C[%i, %j] : memref<64x4xi32>
      %bit = arith.andi %c, %one : i32
      %is_even = arith.cmpi eq, %bit, %zero : i32
      scf.if %is_even { affine.store %seven, %B[4 * %i + %j + 1] : memref<257xi32> }
      %v = affine.load %B[4 * %i + %j + 1] : memref<257xi32>
      %s = arith.addi %u, %v : i32
      affine.store %s, %B[4 * %i + %j] : memref<257xi32>
    }
  }
  affine.for %i = 0 to 64 {
    %b = affine.load %B[4 * %i] : memref<257xi32>
    affine.store %b, %D[%i] : memref<64xi32>
  }
  return
}

// `T` passes from each round to the next, and each round may get a kernel of its own.
func.func @temporary_crosses_rounds(%A: memref<1x5x50000xi32>) {
  %one = arith.constant 1 : i32
  %zero = arith.constant 0 : index
  affine.for %b = 0 to 1 {
    %T = memref.alloca() : memref<50000xi32>
    affine.for %t = 0 to 4 {
      affine.for %i = 2 to 50000 step 2 {
        %is_first = arith.cmpi eq, %t, %zero : index
        %previous = affine.load %T[%i] : memref<50000xi32>
        %x = arith.select %is_first, %one, %previous : i32
        %a = affine.load %A[%b, %t, 50000 - %i] : memref<1x5x50000xi32>
        %s = arith.subi %a, %x : i32
        affine.store %s, %T[%i] : memref<50000xi32>
        %y = affine.load %T[%i] : memref<50000xi32>
        affine.store %y, %A[%b, %t + 1, %i] : memref<1x5x50000xi32>
      }
    }
  }
  return
}

// True is -1, also where LLVM finds that the integer is a boolean and the float a `bf16`.
func.func @signed_booleans(%A: memref<64xi1>, %B: memref<3x64xbf16>) {
  affine.for %i = 0 to 64 {
    %c = affine.load %A[%i] : memref<64xi1>
    %direct = arith.sitofp %c : i1 to bf16
    affine.store %direct, %B[0, %i] : memref<3x64xbf16>
    %single = arith.sitofp %c : i1 to f32
    %truncated = arith.truncf %single : f32 to bf16
    affine.store %truncated, %B[1, %i] : memref<3x64xbf16>
    %wide = arith.extsi %c : i1 to i64
    %extended = arith.sitofp %wide : i64 to bf16
    affine.store %extended, %B[2, %i] : memref<3x64xbf16>
  }
  return
}

// A shift's guard sees all of its amount, whose low half alone would pass.
func.func @guarded_shifts(%A: memref<64xi64>, %B: memref<2x64xi64>) {
  %c0 = arith.constant 0 : i64
  %c33 = arith.constant 33 : i64
  %c64 = arith.constant 64 : i64
  affine.for %i = 0 to 64 {
    %a = affine.load %A[%i] : memref<64xi64>
    %low = arith.index_cast %i : index to i64
    %n = arith.shli %a, %low : i64
    %is_short = arith.cmpi ult, %n, %c64 : i64
    %m = arith.select %is_short, %n, %c0 : i64
    %left = arith.shli %a, %m : i64
    %x = arith.select %is_short, %left, %c0 : i64
    affine.store %x, %B[0, %i] : memref<2x64xi64>
    %k = arith.select %is_short, %n, %c33 : i64
    %right = arith.shrui %a, %k : i64
    %y = arith.select %is_short, %right, %c0 : i64
    affine.store %y, %B[1, %i] : memref<2x64xi64>
  }
  return
}

// One is true, and zero is false.
func.func @floats_to_booleans(%A: memref<64xf32>, %B: memref<64xi1>) {
  %one = arith.constant 1.0 : f32
  affine.for %i = 0 to 64 {
    %a = affine.load %A[%i] : memref<64xf32>
    %magnitude = math.absf %a : f32
    %rounded = math.round %magnitude : f32
    %t = arith.minnumf %rounded, %one : f32
    %c = arith.fptoui %t : f32 to i1
    affine.store %c, %B[%i] : memref<64xi1>
  }
  return
}

// RUN: polyacc-opt %s --split-input-file --polyacc-import --verify-diagnostics | FileCheck %s
// RUN: polyacc verify %s --device emulator --entry odd_widths
// RUN: polyacc verify %s --device emulator --entry narrow --arg 0=40
// RUN: polyacc verify %s --device emulator --entry bounds --arg 0=50
// RUN: polyacc verify %s --device emulator --entry run_time_step --arg 0=99 --arg 1=3
// RUN: polyacc verify %s --device emulator --entry coalesced --arg 0=5 --arg 1=7

// Narrow arithmetic must not wrap where it is extended, unless the types already say so.
// CHECK-LABEL: func @narrow
// CHECK:      polyacc.forbid "[p0] -> { [i0] : 0 <= i0 < p0 and 2147483648 <= 2*i0 + 1 }" "i32 index arithmetic wraps"
// CHECK-NOT:  polyacc.forbid
// CHECK:      A0[-i0 + p0 - 1]
// CHECK:      A1[2*i0 + 1]
// CHECK:      } original {
// CHECK-NEXT:   scf.for
func.func @narrow(%n: i32, %A: memref<99xi32>, %B: memref<99xi32>) {
  %c0_i32 = arith.constant 0 : i32
  %c1_i32 = arith.constant 1 : i32
  scf.for %i = %c0_i32 to %n step %c1_i32 : i32 {
    %rest = arith.subi %n, %i : i32
    %mirrored = arith.subi %rest, %c1_i32 : i32
    %from = arith.index_cast %mirrored : i32 to index
    %even = arith.shli %i, %c1_i32 : i32
    %odd = arith.ori %even, %c1_i32 : i32
    %to = arith.index_cast %odd : i32 to index
    %a = memref.load %A[%from] : memref<99xi32>
    memref.store %a, %B[%to] : memref<99xi32>
  }
  return
}

// -----

// A division that rounds towards zero needs a dividend that is not negative; a mask needs nothing.
// CHECK-LABEL: func @divisions
// CHECK: polyacc.forbid "[p0] -> { [i0] : 0 <= i0 < 8 and i0 + p0 < 0 }" "{{.*}} is negative"
// CHECK: A0[floor((i0 + p0)/3), ((i0 + p0) mod 8)]
func.func @divisions(%start: index, %A: memref<8x8xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    %x = arith.addi %i, %start : index
    %row = arith.divsi %x, %c3 : index
    %column = arith.andi %x, %c7 : index
    memref.store %i, %A[%row, %column] : memref<8x8xindex>
  }
  return
}

// -----

// A hash is meant to wrap, so the statement computes it.
// CHECK-LABEL: func @hash
// CHECK-NOT: polyacc.forbid
// CHECK: polyacc.read "{ S0[i0] -> A0[o0] : 0 <= o0 < 251 }" at(
func.func @hash(%Table: memref<251xi32>, %B: memref<99xi32>) {
  %c251_i32 = arith.constant 251 : i32
  %c1103515245_i32 = arith.constant 1103515245 : i32
  affine.for %i = 0 to 99 {
    %key = arith.index_cast %i : index to i32
    %mixed = arith.muli %key, %c1103515245_i32 : i32
    %slot = arith.remui %mixed, %c251_i32 : i32
    %at = arith.index_cast %slot : i32 to index
    %x = memref.load %Table[%at] : memref<251xi32>
    affine.store %x, %B[%i] : memref<99xi32>
  }
  return
}

// -----

// Bounds that are a maximum, or a minimum inside a sum. A loop that runs once has no iterator.
// CHECK-LABEL: func @bounds
// CHECK: polyacc.stmt "S0" "[p0] -> { S0[i0, i1] : 0 <= i0 < p0 and i0 - 2 <= i1 and 0 <= i1 < i0 + 3 and i1 < p0 }"
// CHECK: A0[i0, i1 + 1]
func.func @bounds(%n: index, %A: memref<60x60xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  scf.forall (%i, %once) = (0, 1) to (%n, 2) step (1, 1) {
    %before = arith.subi %i, %c2 : index
    %first = arith.maxsi %before, %c0 : index
    %left = arith.subi %n, %i : index
    %is_full = arith.cmpi slt, %c3, %left : index
    %count = arith.select %is_full, %c3, %left : index
    %end = arith.addi %i, %count : index
    scf.for %j = %first to %end step %c1 {
      %column = arith.addi %j, %once : index
      memref.store %j, %A[%i, %column] : memref<60x60xindex>
    }
  }
  return
}

// -----

// With a run-time step, the iterator counts the iterations.
// CHECK-LABEL: func @run_time_step
// CHECK: %[[TRIPS:.*]] = arith.ceildivsi
// CHECK: polyacc.param "p1" %[[TRIPS]]
// CHECK: polyacc.forbid "[p0, p1] -> { [] : p0 <= 0 }" "a step is not positive"
// CHECK: polyacc.stmt "S0" "[p0, p1] -> { S0[i0] : 0 <= i0 < p1 }"
func.func @run_time_step(%n: index, %step: index, %A: memref<99xindex>) {
  %c0 = arith.constant 0 : index
  scf.for %i = %c0 to %n step %step {
    memref.store %i, %A[%i] : memref<99xindex>
  }
  return
}

// -----

// One loop that takes its variable apart is two.
// CHECK-LABEL: func @coalesced
// CHECK: polyacc.stmt "S0" "{{.*}} S0[i0, i1] : 0 <= i0 < p0 and 0 <= i1 < p1 }"
// CHECK: A0[i1, i0]
func.func @coalesced(%n: index, %m: index, %A: memref<9x9xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %all = arith.muli %n, %m : index
  scf.for %x = %c0 to %all step %c1 {
    %i = arith.divui %x, %m : index
    %j = affine.apply affine_map<(x)[m] -> (x mod m)>(%x)[%m]
    memref.store %x, %A[%j, %i] : memref<9x9xindex>
  }
  return
}

// -----

// An integer of an odd width enters a kernel widened.
// CHECK-LABEL: func @odd_widths
// CHECK: %[[WIDE:.*]] = arith.extsi %{{.*}} : i4 to i64
// CHECK: polyacc.stmt
// CHECK:   arith.trunci %[[WIDE]] : i64 to i4
func.func @odd_widths(%x: i32, %A: memref<64xi32>) {
  %nibble = arith.trunci %x : i32 to i4
  affine.for %i = 0 to 64 {
    %low = arith.index_cast %i : index to i4
    %sum = arith.addi %low, %nibble : i4
    %wide = arith.extui %sum : i4 to i32
    affine.store %wide, %A[%i] : memref<64xi32>
  }
  return
}

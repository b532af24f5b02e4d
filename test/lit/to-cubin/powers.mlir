// RUN: rm -rf %t && split-file %s %t
// RUN: polyacc run %t/integers.mlir --device emulator --only main | FileCheck %s --match-full-lines
// RUN: polyacc verify %t/floats.mlir --device emulator

// The expansions of integer powers are right for exponents of either sign.
// CHECK:      243
// CHECK-NEXT: -8
// CHECK-NEXT: 1
// CHECK-NEXT: 0
// CHECK-NEXT: -1

//--- integers.mlir
gpu.module @powers [#nvvm.target<chip = "sm_80">] {
  gpu.func @power_0(%out: !llvm.ptr<1>, %base: i16, %exponent: i16) kernel {
    %power = math.ipowi %base, %exponent : i16
    llvm.store %power, %out : i16, !llvm.ptr<1>
    gpu.return
  }
}
func.func private @print_power(%base: i16, %exponent: i16) {
  %one = arith.constant 1 : i64
  %cell = memref.alloca() : memref<i16>
  %s = polyacc.open "power" : !polyacc.session
  %d = polyacc.alloc %s extents [] of i16 limit 1 : !llvm.ptr<1>
  polyacc.launch %s @powers::@power_0 blocks %one threads 1 args(%d, %base, %exponent : !llvm.ptr<1>, i16, i16)
  polyacc.copy_out %s, %cell from [] sizes [] to %d extents [] : memref<i16>
  %done = polyacc.close %s : i1
  scf.if %done {
    %power = memref.load %cell[] : memref<i16>
    vector.print %power : i16
  }
  return
}
func.func @main() {
  %minus_three = arith.constant -3 : i16
  %minus_two = arith.constant -2 : i16
  %minus_one = arith.constant -1 : i16
  %zero = arith.constant 0 : i16
  %three = arith.constant 3 : i16
  %five = arith.constant 5 : i16
  call @print_power(%three, %five) : (i16, i16) -> ()
  call @print_power(%minus_two, %three) : (i16, i16) -> ()
  call @print_power(%five, %zero) : (i16, i16) -> ()
  call @print_power(%three, %minus_two) : (i16, i16) -> ()
  call @print_power(%minus_one, %minus_three) : (i16, i16) -> ()
  return
}

//--- floats.mlir
func.func @floats(%bases: memref<64xf64>, %exponents: memref<64xi64>, %out: memref<64xf64>) {
  affine.for %i = 0 to 64 {
    %base = affine.load %bases[%i] : memref<64xf64>
    %exponent = affine.load %exponents[%i] : memref<64xi64>
    %power = math.fpowi %base, %exponent : f64, i64
    affine.store %power, %out[%i] : memref<64xf64>
  }
  return
}

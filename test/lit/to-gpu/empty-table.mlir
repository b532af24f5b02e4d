// RUN: polyacc-opt %s --polyacc-raise --polyacc-import --polyacc-schedule --polyacc-to-gpu 2>&1 | FileCheck %s

// A guarded look-up in a table with no elements, for which there would be nothing to pass to a kernel.
// CHECK: remark: {{.*}} is accessed but has no elements
// CHECK-NOT: polyacc.launch
func.func @look_up(%T: memref<0xi32>, %I: memref<100xindex>, %B: memref<100xi32>) {
  %z = arith.constant 0 : index
  %n = memref.dim %T, %z : memref<0xi32>
  affine.for %i = 0 to 100 {
    %x = affine.load %I[%i] : memref<100xindex>
    %c = arith.cmpi ult, %x, %n : index
    %v = scf.if %c -> i32 {
      %t = memref.load %T[%x] : memref<0xi32>
      scf.yield %t : i32
    } else {
      %o = arith.constant 1 : i32
      scf.yield %o : i32
    }
    affine.store %v, %B[%i] : memref<100xi32>
  }
  return
}

// RUN: polyacc-opt %s --polyacc-to-cubin | FileCheck %s

// What a kernel ignores, or uses only in dead arithmetic, is passed as zero.
// CHECK-LABEL: func.func @steps(
// CHECK-SAME:    %[[D:[^:]*]]: !llvm.ptr<1>, %[[T:[^:]*]]: i32
// CHECK:       %[[IGNORED:.*]] = arith.constant 0 : i32
// CHECK:       %[[DEAD:.*]] = arith.constant 0 : i32
// CHECK:       @steps_0 {{.*}} args(%[[D]], %[[IGNORED]], %[[DEAD]], %[[T]] :
// CHECK-NEXT:  @steps_1 {{.*}} args(%[[D]], %[[T]] :
gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  gpu.func @steps_0(%a: !llvm.ptr<1>, %ignored: i32, %dead: i32, %live: i32) kernel {
    %unused = arith.addi %dead, %live : i32
    %square = arith.muli %live, %live : i32
    llvm.store %square, %a : i32, !llvm.ptr<1>
    gpu.return
  }
  gpu.func @steps_1(%a: !llvm.ptr<1>, %live: i32) kernel {
    llvm.store %live, %a : i32, !llvm.ptr<1>
    gpu.return
  }
}
func.func @steps(%d: !llvm.ptr<1>, %t: i32) {
  %one = arith.constant 1 : i64
  %s = polyacc.open "steps" : !polyacc.session
  polyacc.launch %s @kernels::@steps_0 blocks %one threads 1 args(%d, %t, %t, %t : !llvm.ptr<1>, i32, i32, i32)
  polyacc.launch %s @kernels::@steps_1 blocks %one threads 1 args(%d, %t : !llvm.ptr<1>, i32)
  %done = polyacc.close %s : i1
  return
}

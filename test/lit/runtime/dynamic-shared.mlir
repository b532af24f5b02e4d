// RUN: rm -rf %t && split-file %s %t && polyacc runtime -o %t
// RUN: polyacc-opt %t/reverse.mlir --polyacc-to-cubin --polyacc-to-llvm -o %t/lowered.mlir
// RUN: FileCheck %s --check-prefix=PTX < %t/lowered.mlir
// RUN: mlir-translate --mlir-to-llvmir %t/lowered.mlir | llc -filetype=obj -relocation-model=pic -o %t/reverse.o
// RUN: cc -std=c11 -Wall -Wextra -Werror %t/main.c %t/reverse.o %t/libpolyacc_runtime.a -lm -o %t/main
// RUN: polyacc emulate --arch sm_90 -- %t/main | FileCheck %s --check-prefix=FITS
// RUN: polyacc emulate --arch sm_86 -- %t/main 2>&1 | FileCheck %s --check-prefix=SMALL

// A kernel with two views of 128 KiB of dynamic shared memory.
// PTX: .extern .shared .align 16 .b8
// PTX-SAME: st.shared.v{{2.b64|4.b32}}
// PTX-SAME: ld.shared.v{{2.b64|4.b32}}
// FITS: on the device: reversed
// SMALL: warning: reverse: a kernel needs 131072 bytes of shared memory
// SMALL: left to the host: unchanged

//--- reverse.mlir
!all = memref<?xi8, #gpu.address_space<workgroup>>
!half = memref<16384xi32, #gpu.address_space<workgroup>>
gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  gpu.func @reverse_0(%a: !llvm.ptr<1>) kernel {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %step = arith.constant 1024 : index
    %last = arith.constant 16380 : index
    %end = arith.constant 16384 : index
    %middle = arith.constant 65536 : index
    %all = gpu.dynamic_shared_memory : !all
    %low = memref.view %all[%c0][] : !all to !half
    %high = memref.view %all[%middle][] : !all to !half
    %thread = gpu.thread_id x
    %first = arith.muli %thread, %c4 : index
    scf.for %i = %first to %end step %step {
      %at = arith.index_cast %i : index to i64
      %p = llvm.getelementptr %a[%at] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, i32
      %q = llvm.getelementptr %p[16384] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i32
      %x = llvm.load %p : !llvm.ptr<1> -> vector<4xi32>
      %y = llvm.load %q : !llvm.ptr<1> -> vector<4xi32>
      vector.store %x, %low[%i] {alignment = 16} : !half, vector<4xi32>
      vector.store %y, %high[%i] {alignment = 16} : !half, vector<4xi32>
    }
    gpu.barrier
    scf.for %i = %first to %end step %step {
      %mirror = arith.subi %last, %i : index
      %x = vector.load %high[%mirror] {alignment = 16} : !half, vector<4xi32>
      %y = vector.load %low[%mirror] {alignment = 16} : !half, vector<4xi32>
      %rx = vector.shuffle %x, %x [3, 2, 1, 0] : vector<4xi32>, vector<4xi32>
      %ry = vector.shuffle %y, %y [3, 2, 1, 0] : vector<4xi32>, vector<4xi32>
      %at = arith.index_cast %i : index to i64
      %p = llvm.getelementptr %a[%at] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, i32
      %q = llvm.getelementptr %p[16384] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i32
      llvm.store %rx, %p : vector<4xi32>, !llvm.ptr<1>
      llvm.store %ry, %q : vector<4xi32>, !llvm.ptr<1>
    }
    gpu.return
  }
}
func.func @reverse(%a: memref<32768xi32>) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %n = arith.constant 32768 : i64
  %s = polyacc.open "reverse" : !polyacc.session
  %d = polyacc.alloc %s extents [%n] of i32 limit 2147483647 : !llvm.ptr<1>
  polyacc.copy_in %s, %a from [%zero] sizes [%n] to %d extents [%n] : memref<32768xi32>
  polyacc.launch %s @kernels::@reverse_0 blocks %one threads 256 args(%d : !llvm.ptr<1>) {shared_bytes = 131072 : i32}
  polyacc.copy_out %s, %a from [%zero] sizes [%n] to %d extents [%n] : memref<32768xi32>
  %done = polyacc.close %s : i1
  %status = arith.extui %done : i1 to i32
  return %status : i32
}

//--- main.c
#include <stdint.h>
#include <stdio.h>

enum { N = 32768 };
int32_t reverse(int32_t *, int32_t *, int64_t, int64_t, int64_t);

int main(void) {
  static int32_t x[N];
  for (int i = 0; i < N; i++)
    x[i] = i;
  int done = reverse(x, x, 0, N, 1);
  for (int i = 0; i < N; i++)
    if (x[i] != (done ? N - 1 - i : i))
      return 1;
  puts(done ? "on the device: reversed" : "left to the host: unchanged");
}

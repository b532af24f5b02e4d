// RUN: rm -rf %t && split-file %s %t && polyacc runtime -o %t
// RUN: sed 's/NAME/twice/; s/OP/addi/' %t/nest.mlir | polyacc compile - --min-compute 0 -o %t/libtwice.so
// RUN: sed 's/NAME/square/; s/OP/muli/' %t/nest.mlir | polyacc compile - --min-compute 0 -o %t/square.o
// RUN: cc -shared %t/square.o %t/libpolyacc_runtime.a -o %t/libsquare.so
// RUN: cc -std=c11 -Wall -Wextra -Werror %t/main.c -L%t -ltwice -lsquare -Wl,-rpath,%t -o %t/main
// RUN: env POLYACC_REQUIRE_GPU=1 polyacc emulate --report %t/report.json -- %t/main
// RUN: FileCheck %s < %t/report.json
// RUN: llvm-nm --dynamic %t/libsquare.so | not grep polyacc_open

// Two libraries, each with its own runtime, share a process and its driver. Even one that the user
// links keeps its runtime to itself.
// CHECK-DAG: "name": "twice_0"
// CHECK-DAG: "name": "square_0"

//--- nest.mlir
func.func @NAME(%x: memref<64xi32>) {
  affine.for %i = 0 to 64 {
    %v = affine.load %x[%i] : memref<64xi32>
    %w = arith.OP %v, %v : i32
    affine.store %w, %x[%i] : memref<64xi32>
  }
  return
}

//--- main.c
#include "polyacc_runtime.h"

_Static_assert(sizeof(polyacc_program) == 48 && sizeof(polyacc_image) == 24 &&
                   sizeof(polyacc_axis) == 32,
               "objects that were compiled earlier depend on these layouts");

void twice(int32_t *, int32_t *, int64_t, int64_t, int64_t);
void square(int32_t *, int32_t *, int64_t, int64_t, int64_t);

int main(void) {
  int32_t x[64];
  for (int i = 0; i < 64; i++)
    x[i] = i;
  twice(x, x, 0, 64, 1);
  square(x, x, 0, 64, 1);
  twice(x, x, 0, 64, 1);
  for (int i = 0; i < 64; i++)
    if (x[i] != 8 * i * i)
      return 1;
  return 0;
}

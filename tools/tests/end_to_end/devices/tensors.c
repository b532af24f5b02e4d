// Calls tensors.mlir. An argument is in read-only memory, and each result is freed.
#include "driver.h"
#include "kernels.h"
#include <malloc.h>

static const float x[4] = {1, 2, 3, 4};

#define TAKE(result, ...) (OK(memcmp((result).aligned + (result).offset, (float[]){__VA_ARGS__}, sizeof x)), free((result).allocated))

static void values(void) {
  polyacc_memref_1d_f32 result = twice_minus_plain(x, x);
  TAKE(result, 1, 2, 3, 4);

  result = wrapped_plain(x);
  TAKE(result, 1, 2, 3, 4);

  float scratch[4] = {1, 2, 3, 4};
  result = twice_in_place_plain(scratch);
  TAKE(result, 2, 4, 6, 8);

  for (int which = 0; which < 2; which++) {
    polyacc_borrowed_results all = borrowed_plain(x, which);
    TAKE(all.result0, 1, 2, 3, 4);
    TAKE(all.result1, 1, 1, 1, 1);
    TAKE(all.result2, 2, 3, 4, 5);
    TAKE(all.result3, 2, 3, 4, 5);
    TAKE(all.result4, 1 + which, 2 + which, 3 + which, 4 + which);
  }
  polyacc_mixed_results both = mixed_plain(x, scratch);
  assert(both.result0.aligned == scratch && both.result1 == 7);
}

static size_t bytes_in_use(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

static void nothing_leaks(void) {
  size_t before = 0;
  for (int round = 0; round < 200; round++) {
    if (round == 20) before = bytes_in_use();
    int steps = round % 5, which = round % 2;
    assert(temporaries_plain(1, steps, which) == (steps + 1) * (which ? 4 : 2));
    assert(branching_loop_plain(1, steps) == 1 << steps);
    values();
  }
  assert(bytes_in_use() < before + 1024);
}

int main(int count, char **arguments) {
  SCENARIO(values); SCENARIO(nothing_leaks);
  return 2;
}

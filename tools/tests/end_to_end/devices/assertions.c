// Calls assertions.mlir, compiled with `unwind`, so that each of its assertions fails.
#include "driver.h"
#include <malloc.h>

enum { N = 300 };
typedef struct { int64_t *allocated, *aligned, offset, size, stride; } Vector;
typedef struct { int64_t x[N], k[N], y[N]; } Arrays;
#define VECTOR(array, size) &(Vector){array, array, 0, size, 1}

void _mlir_ciface_gather(Vector *, Vector *, Vector *), _mlir_ciface_steps(Vector *, Vector *, Vector *, Vector *);
// `--target cpu` makes none.
int32_t gather_device(int64_t *, int64_t, int64_t *, int64_t, int64_t *, int64_t, void *) __attribute__((weak));
void polyacc_catch_errors(void);
const char *polyacc_caught_error(void);

static const struct { int64_t subscript, size; const char *text; } faults[] = {
    {N, N, ": out of range"}, {INT64_MIN / 4, N, ": out of range"}, {0, N, ": division by zero"}, {1, N - 1, ": shapes differ"}};

static void fill(Arrays *a, int64_t subscript) {
  for (int i = 0; i < N; i++) a->x[i] = i, a->k[i] = i == 200 ? subscript : -1, a->y[i] = 0;
}

static void caught(const char *end) {
  const char *message = polyacc_caught_error();
  assert(message && strlen(message) > strlen(end) && !strcmp(strchr(message, 0) - strlen(end), end));
}

static void call(Arrays *a) {
  Vector result;
  for (int n = 0; n < 4; n++) {
    fill(a, faults[n].subscript);
    polyacc_catch_errors();
    _mlir_ciface_gather(VECTOR(a->x, N), VECTOR(a->k, N), VECTOR(a->y, faults[n].size));
    caught(faults[n].text);
    polyacc_catch_errors();
    _mlir_ciface_steps(&result, VECTOR(a->x, N), VECTOR(a->k, N), VECTOR(a->y, faults[n].size));
    caught(faults[n].text);
    assert(!result.allocated && a->y[0] == 7 && a->y[N - 2] == 7);
  }
  fill(a, 5);
  polyacc_catch_errors();
  _mlir_ciface_steps(&result, VECTOR(a->x, N), VECTOR(a->k, N), VECTOR(a->y, N));
  assert(!polyacc_caught_error() && a->y[0] == 9 && result.aligned[0] == 8 - N && result.aligned[200] == 8);
  free(result.allocated);
}

static void on_host_arrays(void) {
  static Arrays arrays;
  for (int round = 0; round < 10; round++) call(&arrays);
  size_t before = mallinfo2().uordblks;
  for (int round = 0; round < 10; round++) call(&arrays);
  // One leaked buffer in each round would be more.
  assert(mallinfo2().uordblks < before + 9 * sizeof arrays.y);
}

static Arrays *managed_arrays(void) {
  Handle context;
  Arrays *arrays;
  OK(cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuMemAllocManaged(&arrays, sizeof *arrays, ATTACH_GLOBAL));
  return arrays;
}

static void on_managed_arrays(void) { call(managed_arrays()); }

static void on_the_device(void) {
  Arrays *a = managed_arrays();
  for (int n = 0; n < 4; n++) {
    fill(a, faults[n].subscript);
    polyacc_catch_errors();
    assert(gather_device(a->x, N, a->k, N, a->y, faults[n].size, NULL) == -1);
    caught(faults[n].text);
  }
}

int main(int count, char **arguments) {
  SCENARIO(on_host_arrays); SCENARIO(on_managed_arrays); SCENARIO(on_the_device);
  return 2;
}

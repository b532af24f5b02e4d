// Calls each NAME_device of results.mlir, and compares with what the plain function gives.
#include "driver.h"
#include "kernels.h"
#include <malloc.h>

enum { N = 43 };

void note(float value) { assert(value == 1); }

static float x[N], *on_device, *result, *other;

static void expect(const float *device, const float *expected, int count) {
  float back[N];
  OK(cuCtxSynchronize() || cuMemcpy(back, device, count * sizeof *back));
  OK(memcmp(back, expected, count * sizeof *back));
}

static void tensor(void) {
  OK(layer_device(on_device, result, NULL));
  expect(result, layer_plain(x).aligned, 30);
}

static void several(void) {
  float first = -1;
  OK(doubled_device(on_device, N, result, N, &first, other, N, NULL));
  expect(result, doubled_plain(x, N).result0.aligned, N);
  expect(other, x, N);
  assert(first == x[0]);
}

static void elements(void) {
  OK(marked_device(N, on_device, N, result, N, NULL));
  expect(result, marked_plain(N, x, N).aligned, N);
  expect(on_device, x, N);
}

static void unfit_buffers(void) {
  float first = -1;
  assert(layer_device(on_device, x, NULL) == -1);
  size_t before = mallinfo2().uordblks;
  for (int call = 0; call < 100; call++) {
    assert(doubled_device(on_device, N, result, N - 1, &first, other, N, NULL) == -1 && first == -1);
    OK(layer_device(on_device, result, NULL) || cuCtxSynchronize());
    if (call == 9) before = mallinfo2().uordblks;
  }
  assert(mallinfo2().uordblks < before + 30 * sizeof x);
}

int main(int count, char **arguments) {
  Handle context;
  for (int i = 0; i < N; i++) x[i] = (i * i + 3) % 3 + 5 * (i % 2 == 0);
  OK(cuInit(0) || cuCtxCreate_v2(&context, 0, 0));
  OK(cuMemAlloc_v2(&on_device, sizeof x) || cuMemAlloc_v2(&result, sizeof x) || cuMemAlloc_v2(&other, sizeof x));
  OK(cuMemcpy(on_device, x, sizeof x));
  SCENARIO(tensor); SCENARIO(several); SCENARIO(elements); SCENARIO(unfit_buffers);
  return 2;
}

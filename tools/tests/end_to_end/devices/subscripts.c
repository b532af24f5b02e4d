// Calls subscripts.mlir with indices that leave their dimension.
#include "driver.h"
#include "kernels.h"

typedef struct { float a[6]; int32_t indices[6]; float b[6]; } Arrays;
static const Arrays outside = {{0, 1, 2, 3, 4, 5}, {0, 1, 2, 3, 4, 5}, {9, 9, 9, 9, 9, 9}};
#define ALL(arrays) (arrays)->a, (arrays)->indices, (arrays)->b

static void on_host_arrays(void) {
  Arrays arrays = outside;
  gather_plain(ALL(&arrays));
  for (int i = 0; i < 6; i++) assert(arrays.b[i] == i);
  scatter_plain(ALL(&arrays));
  for (int i = 0; i < 6; i++) assert(arrays.a[i] == 2 * i);
}

static Arrays *managed_arrays(void) {
  Handle context;
  Arrays *arrays;
  OK(cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuMemAllocManaged(&arrays, sizeof *arrays, ATTACH_GLOBAL));
  *arrays = outside;
  return arrays;
}

static void on_managed_arrays(void) { scatter_plain(ALL(managed_arrays())); }

static void note(const char *message, void *calls) { *(int *)calls += puts(message) > 0; }

static void with_a_handler(void) {
  int calls = 0;
  Arrays *arrays = managed_arrays();
  polyacc_set_error_handler(note, &calls);
  scatter_plain(ALL(arrays));
  assert(calls == 1);
  for (int i = 3; i < 6; i++) assert(arrays->a[i] == i);

  // The flag is down again for the next call.
  for (int i = 0; i < 6; i++) arrays->indices[i] = 1, arrays->a[i] = 7;
  gather_plain(ALL(arrays));
  assert(calls == 1 && arrays->b[5] == 7);
}

static void on_the_device(void) {
  // `--target cpu` makes none.
  extern int32_t gather_device(const float *, const int32_t *, float *, void *) __attribute__((weak));
  Arrays *arrays = managed_arrays();
  for (int32_t *wild = (int32_t[]){3, -1, INT32_MAX, INT32_MIN, 0}; *wild; wild++) {
    for (int i = 0; i < 6; i++) arrays->indices[i] = i == 4 ? *wild : 2;
    assert(gather_device(ALL(arrays), NULL) == -1);
  }
  arrays->indices[4] = 1;
  OK(gather_device(ALL(arrays), NULL) || cuCtxSynchronize());
  assert(arrays->b[4] == 1);
}

int main(int count, char **arguments) {
  SCENARIO(on_host_arrays); SCENARIO(on_managed_arrays); SCENARIO(with_a_handler); SCENARIO(on_the_device);
  return 2;
}

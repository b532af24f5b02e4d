// Calls sparse_writes.mlir with every page read-only that its source does not write.
#include "driver.h"
#include "kernels.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

enum { PAGE = 4096, PER_PAGE = PAGE / sizeof(float), M = 8, N = 3 * PER_PAGE, WIDEST = N + PER_PAGE };
enum { ELEMENTS = 2 * M * WIDEST, PAGES = ELEMENTS / PER_PAGE };

// A, and then B. `expected` gets what the loops below write.
static float *actual, expected[ELEMENTS];
static bool is_written[PAGES];
static int64_t stride;
static bool is_on_device;

#define A(i, j) ((i) * stride + (j))
#define B(i, j) (M * WIDEST + A(i, j))
#define EACH(i, from, to) for (int i = from; i < (to); i++)

static void put(int64_t at, float value) { expected[at] = value, is_written[at / PER_PAGE] = true; }

// Small integers. Every third row is negative, and none is 0 or 3.
static void fill(void) {
  OK(mprotect(actual, sizeof expected, PROT_READ | PROT_WRITE));
  memset(is_written, 0, sizeof is_written);
  EACH(at, 0, ELEMENTS) {
    static const float sizes[] = {1, 2, 4, 7, 2};
    actual[at] = expected[at] = sizes[at % 5] * (at % (M * WIDEST) / stride % 3 ? 1 : -1);
  }
}

static void protect(void) {
  EACH(page, 0, PAGES) if (!is_written[page]) OK(mprotect(actual + page * PER_PAGE, PAGE, PROT_READ));
}

// `--target cpu` makes no NAME_device, so they are looked up when they are wanted.
typedef int32_t DeviceEntry();
static DeviceEntry *entry(const char *name) { return (DeviceEntry *)dlsym(dlopen(NULL, RTLD_NOW), name); }

#define SIZES (int64_t)M, (int64_t)N
#define ROWS(first) actual + (first), SIZES, stride
#define CHECK(name, ...)                                                                        \
  protect();                                                                                    \
  if (is_on_device) OK(entry(#name "_device")(SIZES, __VA_ARGS__, NULL) || cuCtxSynchronize()); \
  else name##_plain(SIZES, __VA_ARGS__);                                                        \
  OK(memcmp(actual, expected, sizeof expected) && puts(#name));                                 \
  fill()

static void check_all(void *memory, int64_t row_stride) {
  actual = (float *)(((uintptr_t)memory + PAGE - 1) / PAGE * PAGE);
  stride = row_stride;
  fill();
  EACH(i, 0, M / 2) EACH(j, 0, N) put(A(2 * i, j), expected[A(2 * i + 1, j)]);
  CHECK(even_rows, ROWS(0));

  EACH(i, 0, M) EACH(j, 0, 512 * i < N ? 512 * i : N) put(A(i, j), 2 * expected[A(i, j)]);
  CHECK(triangle, ROWS(0));

  EACH(j, 0, N) put(A(0, j), expected[A(1, j)]), put(A(M - 1, j), expected[A(1, j)]);
  EACH(i, 0, M) put(A(i, 0), expected[A(i, 1)]), put(A(i, N - 1), expected[A(i, 1)]);
  CHECK(border, ROWS(0));

  EACH(i, 0, M) EACH(j, 0, N) if (expected[A(i, j)] < 0) put(A(i, j), 0);
  CHECK(where_negative, ROWS(0));

  EACH(k, 0, 3) EACH(j, 0, N) {
    int row = abs((int)expected[B(k, j)]);
    put(A(row, j), expected[A(row, j)] + expected[B(k, j)]);
  }
  CHECK(scatter, ROWS(0), ROWS(B(0, 0)));

  EACH(i, 0, M) EACH(j, 0, N) if (expected[B(i, j)] < 0) put(A(i, 0), expected[A(i, 0)] + expected[B(i, j)]);
  CHECK(sum_of_negatives, ROWS(0), ROWS(B(0, 0)));

  EACH(t, 0, 4) {
    EACH(i, 1, M - 1) EACH(j, 1, N - 1) put(B(i, j), expected[A(i - 1, j - 1)] + expected[A(i + 1, j + 1)]);
    EACH(i, 1, M - 1) EACH(j, 1, N - 1) put(A(i, j), expected[B(i - 1, j + 1)] - expected[B(i + 1, j - 1)]);
  }
  CHECK(stencil, ROWS(0), ROWS(B(0, 0)));
}

static void on_host_arrays(void) {
  void *memory = malloc(sizeof expected + PAGE);
  check_all(memory, N);
  check_all(memory, WIDEST);
}

// Dense rows are used in place, and those with gaps are repacked.
static void on_managed_arrays(void) {
  Handle context;
  void *memory;
  OK(cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuMemAllocManaged(&memory, sizeof expected + PAGE, ATTACH_GLOBAL));
  check_all(memory, N);
  check_all(memory, WIDEST);
}

static void through_device_entries(void) {
  is_on_device = true;
  on_managed_arrays();
}

enum { PAIRS = 50000, ROUNDS = 10 };
static int32_t shared[2 * PAIRS];

static void *count_up(void *first) {
  EACH(round, 0, ROUNDS) every_other_plain((intptr_t)first, PAIRS, shared, 2 * PAIRS);
  return NULL;
}

static void even_and_odd_threads(void) {
  pthread_t odd;
  OK(pthread_create(&odd, NULL, count_up, (void *)1));
  count_up(NULL);
  OK(pthread_join(odd, NULL));
  EACH(at, 0, 2 * PAIRS) assert(shared[at] == ROUNDS);
}

int main(int count, char **arguments) {
  SCENARIO(on_host_arrays); SCENARIO(on_managed_arrays); SCENARIO(through_device_entries);
  SCENARIO(even_and_odd_threads);
  return 2;
}

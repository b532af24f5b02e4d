// Calls each NAME_device of in_place.mlir, and compares whole buffers with what the host version
// leaves. All values are small integers, so the order of a sum does not matter.
#include "driver.h"
#include "kernels.h"
#include <malloc.h>

static Handle stream;

// The same bytes on both sides. The device's end with their allocation, so an overrun shows.
typedef struct {
  float *host, *device;
} Array;
static struct { char *host, *device; size_t bytes; } live[8];
static int live_count;

// It starts `shift` elements into its allocation.
static Array array(int64_t elements, int shift) {
  static int seed;
  size_t bytes = (elements + shift) * sizeof(float);
  float *host = malloc(bytes), *device;
  for (int64_t at = 0; at < elements + shift; at++) host[at] = (at * at + ++seed / 3) % 5 - 1;
  OK(cuMemAlloc_v2(&device, bytes) || cuMemcpy(device, host, bytes));
  live[live_count++] = (typeof(*live)){(char *)host, (char *)device, bytes};
  return (Array){host + shift, device + shift};
}

static void compare(void) {
  OK(cuStreamSynchronize(stream));
  while (live_count > 0) {
    typeof(*live) each = live[--live_count];
    char *back = malloc(each.bytes);
    OK(cuMemcpy(back, each.device, each.bytes) || cuMemFree_v2(each.device));
    OK(memcmp(back, each.host, each.bytes));
    free(back);
    free(each.host);
  }
}

// The loops stop `short_by` before the end of the arrays, which are `size` square.
static void dense(int64_t size, int64_t short_by, int shift) {
  int64_t n = size - short_by, area = size * size;
  Array a = array(area, shift), b = array(area, 0), c = array(area, shift), x = array(size, 0), y = array(size, shift);
#define M(array, side) array.side, size, size
#define V(array, side) array.side, size
  product_plain(n, n, n, M(a, host), M(b, host), M(c, host));
  OK(product_device(n, n, n, M(a, device), M(b, device), M(c, device), stream));
  transposed_product_plain(n, n, M(a, host), V(x, host), V(y, host));
  OK(transposed_product_device(n, n, M(a, device), V(x, device), V(y, device), stream));
  stencil_plain(5, n - 1, M(a, host), M(b, host));
  OK(stencil_device(5, n - 1, M(a, device), M(b, device), stream));
  subtract_sum_plain(n, 3, V(y, host));
  OK(subtract_sum_device(n, 3, V(y, device), stream));
  compare();
}

static void aligned(void) {
  dense(72, 0, 0);
  dense(68, 0, 0);
  dense(76, 11, 0);
}

static void odd_sizes(void) {
  dense(67, 0, 0);
  dense(70, 3, 0);
  dense(131, 0, 0);
  dense(3, 0, 0);
}

static void misaligned(void) {
  dense(68, 0, 1);
  dense(3, 3, 3);
}

static void strided(void) {
  for (int64_t stride = -3; stride <= 3; stride++) {
    Array x = array(299 * llabs(stride) + 1, 1);
    int64_t first = stride < 0 ? 299 * -stride : 0;
    polyacc_summary_results expected = summary_plain(x.host + first, 300, stride);
    float total;
    bool positive;
    OK(summary_device(x.device + first, 300, stride, &total, &positive, stream));
    assert(total == expected.result0 && positive == expected.result1);
    compare();
  }
  for (int64_t columns = 7; columns <= 9; columns++) {
    Array factor = array(1, 1), a = array(48, 0), b = array(5 * columns, 0);
    scale_corner_plain(factor.host, a.host, b.host, 5, columns);
    OK(scale_corner_device(factor.device, a.device, b.device, 5, columns, stream));
    compare();
  }
  Array from = array(30, 0), to = array(100, 0);
#define BYTES(side) (int8_t *)from.side, 1, 2, 6, 24, (int8_t *)to.side + 201, -200, 60, 13, 2
  add_bytes_plain(BYTES(host));
  OK(add_bytes_device(BYTES(device), stream));
  compare();
}

static void add_rows(int64_t m, int64_t n, int64_t stride) {
  int64_t a_size = (m - 1) * stride + n, b_size = (m - 1) * 40 + n;
  Array a = array(a_size, 0), b = array(b_size, 0);
  add_rows_plain(m, n, stride, a.host, a_size, b.host, b_size);
  OK(add_rows_device(m, n, stride, a.device, a_size, b.device, b_size, stream));
  compare();
}

static void linearised(void) {
  add_rows(9, 40, 40);
}

static void linearised_with_gaps(void) {
  add_rows(9, 33, 37);
  add_rows(9, 33, 5);
}

// The emulator runs a stream only when it is waited for, so a call that waits shows at once.
static void never_waits(void) {
  float *x;
  OK(cuMemAllocManaged(&x, 1001 * sizeof *x, ATTACH_GLOBAL));
  for (int at = 0; at < 1001; at++) x[at] = 1;
  OK(subtract_sum_device(1001, 5, x, 1001, stream));
  OK(stencil_device(4, 9, x + 1, 11, 11, x + 501, 11, 11, stream));
  OK(product_device(3, 3, 3, x, 3, 3, x, 3, 3, x + 9, 3, 3, stream));
  OK(add_rows_device(2, 8, 11, x + 700, 22, x + 800, 48, stream));
  assert(x[1000] == 1);
  OK(cuStreamSynchronize(stream));
  assert(x[1000] == -1005);
}

static void bad_arguments(void) {
  Array a = array(16, 0), b = array(16, 0);
  int32_t rounds = -7;
  assert(product_device(4, 4, 4, a.device, 4, 4, b.device, 4, 4, a.device, 4, 4, stream) == -1);
  assert(product_device(4, 4, 4, a.device, 4, 4, a.device, 4, 4, b.host, 4, 4, stream) == -1);
  assert(subtract_sum_device(17, 0, a.device, 16, stream) == -1);
  assert(subtract_sum_device(17, 0, a.device, 17, stream) == -1);
  assert(count_down_device(4000, a.device, 16, &rounds, stream) == -1 && rounds == -7);
  Array rows = array(81, 0);
  assert(add_rows_device(2, 41, 1, array(42, 0).device, 42, rows.device, 81, stream) == -1);
  assert(add_rows_device(2, 8, 0, a.device, 16, rows.device, 81, stream) == -1);
  size_t before = mallinfo2().uordblks;
  for (int call = 0; call < 3; call++) assert(count_down_device(4000, a.device, 16, &rounds, stream) == -1);
  assert(mallinfo2().uordblks < before + 4000 * sizeof(float));
  OK(subtract_sum_device(0, 0, NULL, 0, stream));

  // None of that has harmed the context.
  OK(count_down_device(16, a.device, 16, &rounds, NULL));
  assert(rounds == count_down_plain(16, a.host, 16));
  compare();
}

int main(int count, char **arguments) {
  Handle context;
  OK(cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuStreamCreate(&stream, NON_BLOCKING));
  SCENARIO(aligned); SCENARIO(misaligned); SCENARIO(strided); SCENARIO(never_waits); SCENARIO(bad_arguments);
  SCENARIO(odd_sizes); SCENARIO(linearised); SCENARIO(linearised_with_gaps);
  return 2;
}

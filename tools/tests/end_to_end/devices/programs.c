// Calls programs.mlir, and prints what it gets. A scenario may take a size, in SIZE.
#include "driver.h"
#include "kernels.h"

void printF64(double value) { printf("%.7g ", value); }
void printNewline(void) { puts(""); }

static int size(void) { return getenv("SIZE") ? atoi(getenv("SIZE")) : 16; }

static double *pattern(size_t count, int seed) {
  double *values = malloc(count * sizeof *values);
  for (size_t i = 0; i < count; i++) values[i] = (i * 37 + seed) % 11;
  return values;
}

static void print_sum(const double *values, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += values[i] * (1 + i % 5);
  printf("%.7g\n", sum);
}

enum { ROUNDS = 50, BAND = 9 };

static void solve(int is_dense) {
  int n = size(), rows = is_dense ? n : 0, count = 0;
  int32_t *starts = malloc((n + 1) * sizeof *starts), *columns = malloc(BAND * n * sizeof *columns);
  double *values = malloc(BAND * n * sizeof *values), *dense = calloc((size_t)rows * n + 1, sizeof *dense);
  for (int i = 0; i < n; i++) {
    starts[i] = count;
    for (int d = -BAND / 2; d <= BAND / 2; d++) {
      int j = (i + n + d * d * d) % n;
      columns[count] = j, values[count++] = d ? -1 : 8.5 + i % 3;
      if (is_dense) dense[(size_t)i * n + j] += values[count - 1];
    }
  }
  starts[n] = count;
  double *b = pattern(n, 1), *x = pattern(n, 2);
  printf("%ld ", solve_plain(n, ROUNDS, dense, rows, n, starts, n + 1, columns, count, values, count, b, n, x, n));
  print_sum(x, n);
}

static void dense(void) { solve(1); }
static void sparse(void) { solve(0); }

static double *grids[2];

// Compiled code knows nothing of this function.
void meddle(void) {
  print_sum(grids[1], size() * size());
  grids[1][11 * size() + 10] = 1000;
}

static void relax(int steps, int meddled) {
  int n = size();
  for (int i = 0; i < 2; i++) grids[i] = pattern(n * n, 0);
  jacobi_plain(n, steps, meddled, grids[0], n, n, grids[1], n, n);
  for (int i = 0; i < 2; i++) print_sum(grids[i], n * n);
}

static void jacobi(void) { relax(50, 0); }
static void meddled(void) { relax(10, 5); }

static void network(void) {
  float x[4 * 64], y[4 * 64];
  for (int call = 0; call < 10; call++) {
    for (int i = 0; i < 4 * 64; i++) x[i] = (i + call) % 3, y[i] = 1;
    network_plain(x, y);
    printf("%g %g\n", x[70], y[200]);
  }
}

// The weights give way to the product, and come back.
static void crowded_network(void) {
  int n = size();
  double *a = pattern(n * n, 1);
  network();
  increment_plain(n, a, n, n, n, 1);
  print_sum(a, n * n);
  network();
}

static void blur(void) {
  int n = size(), count = n * n * 3, sum = 0;
  int8_t *in = malloc(count), *out = calloc(count, 1);
  for (int i = 0; i < count; i++) in[i] = i % 101;
  blur_plain(in, n, n, 3, out, n, n, 3);
  for (int i = 0; i < count; i++) sum += out[i] * (i % 3);
  printf("%d\n", sum);
}

static void product(void) {
  int n = size();
  double *a = pattern(n * n, 1), *b = pattern(n * n, 2), *c = pattern(n * n, 3);
  product_plain(n, a, n, n, b, n, n, c, n, n);
  for (int row = 0; row < n; row++) print_sum(c + row * n, n);
}

static void increment(int row_stride, int column_stride) {
  int n = size();
  double *a = pattern(n * n, 1);
  increment_plain(n, a, n, n, row_stride, column_stride);
  for (int i = 0; i < n * n; i++) assert(a[i] == (i * 37ul + 1) % 11 + 1);
}

static void row_major(void) { increment(size(), 1); }
static void column_major(void) { increment(1, size()); }

static void gather(int reach) {
  int n = size();
  int32_t *table = malloc(n * sizeof *table);
  for (int i = 0; i < n; i++) table[i] = i % reach;
  double *y = pattern(2 * 8, 1), *x = pattern(n, 2);
  printF64(gather_plain(n, 2, table, n, y, 2, 8, x, n));
  print_sum(x, n);
}

static void stray_gather(void) { gather(12); }

// A call of this program's own may be the one that is made to fail.
static void failing(void) {
  Handle context;
  size_t free_bytes, total;
  relax(2, 0);
  gather(8);
  if (cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuMemGetInfo_v2(&free_bytes, &total)) return;
  printf("leaked %zu\n", total - free_bytes);
}

int main(int count, char **arguments) {
  SCENARIO(dense);
  SCENARIO(sparse);
  SCENARIO(jacobi);
  SCENARIO(meddled);
  SCENARIO(network);
  SCENARIO(crowded_network);
  SCENARIO(blur);
  SCENARIO(product);
  SCENARIO(row_major);
  SCENARIO(column_major);
  SCENARIO(stray_gather);
  SCENARIO(failing);
  return 2;
}

// Loops as people write them. Each function called on_… must run on the device.
#include <complex.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include "guarded.h"

APART void on_variable_length(int n, int m, int l, double a[n][l], double b[l][m], double c[n][m]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      c[i][j] = 0;
      for (int k = 0; k < l; k++) c[i][j] += a[i][k] * b[k][j];
    }
}

APART void on_volume(size_t nz, size_t ny, size_t nx, const float *u, float *v) {
#define AT(z, y, x) (((z) * ny + (y)) * nx + (x))
  for (size_t z = 1; z + 1 < nz; z++)
    for (size_t y = 1; y + 1 < ny; y++)
      for (size_t x = 1; x + 1 < nx; x++)
        v[AT(z, y, x)] = u[AT(z - 1, y, x)] + u[AT(z + 1, y, x)] + u[AT(z, y - 1, x)] + u[AT(z, y, x + 1)];
}

APART void on_unsigned(unsigned n, unsigned m, const float *a, float *b) {
  for (unsigned i = 0; i < n; i++)
    for (unsigned j = 0; j < m; j++) b[j * n + i] = a[i * m + j];
}

APART void on_pointer_walk(const double *from, const double *end, double *to) {
  while (from < end) *to++ += 2 * *from++;
}

APART void on_row_pointers(int n, int m, int pitch, const double *a, double *b) {
  for (int i = 0; i < n; i++, a += pitch) {
    const double *p = a;
    for (int j = 0; j < m; j++) *b++ = *p++ + 1;
  }
}

APART void on_backwards(int n, const double *a, double *b) {
  for (int i = n - 1; i >= 0; i -= 2) b[i] = a[n - 1 - i];
}

APART void on_strides(int n, const double *x, int incx, double *y, int incy) {
  for (int i = 0, ix = 0, iy = 0; i < n; i++, ix += incx, iy += incy) y[iy] += 3 * x[ix];
}

struct grid { int rows, columns; double *old, *next; };
APART void on_fields(struct grid *g) {
  for (int i = 1; i < g->rows - 1; i++)
    for (int j = 1; j < g->columns - 1; j++)
      g->next[i * g->columns + j] = g->old[(i - 1) * g->columns + j] - g->old[i * g->columns + j + 1];
}

struct point { float x, y, z; };
APART void on_structures(int n, const struct point *p, float *lengths) {
  for (int i = 0; i < n; i++) lengths[i] = sqrtf(p[i].x * p[i].x + p[i].y * p[i].y + p[i].z * p[i].z);
}

APART void on_copied_structures(int n, const struct point *p, struct point *q) {
  for (int i = 0; i < n; i++) q[n - 1 - i] = p[i];
}

APART void on_sparse_rows(int n, const int *start, const int *column, const double *value, const double *x, double *y) {
  for (int i = 0; i < n; i++) {
    y[i] = 0;
    for (int k = start[i]; k < start[i + 1]; k++) y[i] += value[k] * x[column[k]];
  }
}

static int clamp(int x, int most) { return x < 0 ? 0 : x > most ? most : x; }
APART void on_clamps(int h, int w, int r, const uint8_t *in, uint8_t *out) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) {
      int sum = 0;
      for (int dy = -r; dy <= r; dy++)
        for (int dx = -r; dx <= r; dx++) sum += in[clamp(y + dy, h - 1) * w + clamp(x + dx, w - 1)];
      out[y * w + x] = sum / ((2 * r + 1) * (2 * r + 1));
    }
}

APART void on_borders(int h, int w, const double *in, double *out) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) {
      double sum = in[y * w + x];
      if (x > 0) sum += in[y * w + x - 1];
      if (x < w - 1) sum += in[y * w + x + 1];
      if (y > 0) sum += in[(y - 1) * w + x];
      if (y < h - 1) sum += in[(y + 1) * w + x];
      out[y * w + x] = sum;
    }
}

APART void on_skipped_borders(int h, int w, int r, const float *in, const float *weights, float *out) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) {
      float sum = 0;
      for (int dy = -r; dy <= r; dy++)
        for (int dx = -r; dx <= r; dx++) {
          if (y + dy < 0 || y + dy >= h || x + dx < 0 || x + dx >= w) continue;
          sum += in[(y + dy) * w + x + dx] * weights[(dy + r) * (2 * r + 1) + dx + r];
        }
      out[y * w + x] = sum;
    }
}

APART void on_periodic(int n, const double *u, double *v) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) v[i * n + j] = u[(i + 1) % n * n + j] - u[i * n + (j + n - 1) % n];
}

APART void on_mathematics(int n, const double *x, double *y) {
  for (int i = 0; i < n; i++) y[i] = exp(-x[i]) + sin(x[i]) * cos(x[i]) + log(x[i]) + pow(x[i], 1.5) + hypot(x[i], 2) + fmod(x[i], 3);
}

APART void on_rounding(int n, const double *x, int *y) {
  for (int i = 0; i < n; i++) y[i] = lround(x[i] / 3) + (int)floor(x[i] / 2) + abs(y[i] - 5);
}

APART void on_continue(int n, const int *keep, const double *x, double *y) {
  for (int i = 0; i < n; i++) {
    if (keep[i] % 3 == 0) continue;
    y[i] = x[i] * x[i];
  }
}

APART void on_switch(int n, const int *kind, double *y) {
  for (int i = 0; i < n; i++) switch (kind[i] % 5) {
    case 0: y[i] += 1; break;
    case 1: y[i] *= y[i]; break;
    case 3: y[i] = -y[i]; break;
  }
}

APART void on_histogram(int n, const uint8_t *bytes, int *counts) {
  for (int i = 0; i < n; i++) counts[bytes[i]]++;
}

APART void on_gather(int n, const int *at, const double *x, double *y) {
  for (int i = 0; i < n; i++) y[i] = x[at[i]];
}

APART int on_position(int n, const double *x) {
  int best = 0;
  double most = x[0];
  for (int i = 1; i < n; i++)
    if (x[i] > most) most = x[i], best = i;
  return best;
}

APART long on_count(int n, const double *x) {
  long count = 0;
  for (int i = 0; i < n; i++) count += x[i] > 5;
  return count;
}

APART double on_no_arrays(long n) {
  double sum = 0;
  for (long i = 0; i < n; i++) sum += 4 / (1 + (i + 0.5) / n * (i + 0.5) / n);
  return sum / n;
}

APART void on_complex(int n, const double complex *a, double complex *b) {
  for (int i = 0; i < n; i++) b[i] = a[i] * b[i] + conj(a[i]);
}

APART void on_filled_rows(int n, int m, double *a, const double *b) {
  for (int i = 0; i < n; i++) {
    memset(a + i * m, 0, m * sizeof *a);
    for (int j = 0; j < i && j < m; j++) a[i * m + j] = b[j];
  }
}

APART void on_triangle(int n, const double *l, const double *x, double *y) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) y[i] += l[i * n + j] * x[j];
}

APART void on_tiles(int n, const double *a, double *b) {
  for (int ii = 0; ii < n; ii += 16)
    for (int jj = 0; jj < n; jj += 16)
      for (int i = ii; i < (ii + 16 < n ? ii + 16 : n); i++)
        for (int j = jj; j < (jj + 16 < n ? jj + 16 : n); j++) b[j * n + i] = a[i * n + j];
}

APART void on_escape_times(int n, int *times) {
  for (int i = 0; i < n; i++) {
    double c = i * 2.5 / n - 2, z = 0;
    int time = 0;
    while (z * z < 4 && time < 20) z = z * z + c, time++;
    times[i] = time;
  }
}

APART void on_local_arrays(int n, int m, const double *a, double *b) {
  for (int i = 0; i < n; i++) {
    double sums[40];
    for (int j = 0; j < m; j++) sums[j] = a[i * m + j] * 2;
    for (int j = 0; j < m; j++) b[i * m + j] = sums[m - 1 - j] + sums[j];
  }
}

APART void on_rows_of_their_own(int n, int m, double **a, double **b) {
  for (int i = 1; i < n; i++)
    for (int j = 0; j < m; j++) b[i][j] = a[i][j] + a[i - 1][j];
}

double field[50][60];
APART void on_global(int n, double scale) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < 60; j++) field[i][j] += scale * (i - j);
}

int main(int count, char **) {
  int n = 36 + count, m = 22 + count, all = n * n * 2;
  ARRAY(double, a, n * n);
  ARRAY(double, b, n * n);
  ARRAY(double, c, n * n);
  ARRAY(float, f, n * m * 6);
  ARRAY(float, g, n * m * 6);
  ARRAY(float, weights, 25);
  ARRAY(int, numbers, n * n);
  ARRAY(int, counts, 14);
  ARRAY(uint8_t, in, n * m);
  ARRAY(uint8_t, out, n * m);
  ARRAY(int, start, n + 1);
  ARRAY(double, za, all);
  ARRAY(double, zb, all);
  on_variable_length(n, n, n, (void *)a, (void *)b, (void *)c); SHOW(c);
  on_volume(6, m, n, f, g); SHOW(g);
  on_unsigned(n * 2, m * 3, f, g); SHOW(g);
  on_pointer_walk(a, a + n * n, c); SHOW(c);
  on_row_pointers(n, m, n, a, c); SHOW(c);
  on_backwards(n * n, a, c); SHOW(c);
  on_strides(n, a, n + 1, c, 3); SHOW(c);
  on_fields(&(struct grid){n, n, a, c}); SHOW(c);
  on_structures(n * m * 2, (void *)f, g); SHOW(g);
  on_copied_structures(n * m * 2, (void *)f, (void *)g); SHOW(g);
  for (volatile int i = 0; i <= n; i++) start[i] = i / 2 * 7;
  on_sparse_rows(n, start, numbers, a, b, c); SHOW(c);
  on_clamps(n, m, count + 1, in, out); SHOW(out);
  on_borders(n, n, a, c); SHOW(c);
  on_skipped_borders(n * 2, m * 3, count + 1, f, weights, g); SHOW(g);
  on_periodic(n, a, c); SHOW(c);
  on_mathematics(n * n, a, c); SHOW(c);
  on_continue(n * n, numbers, a, c); SHOW(c);
  on_switch(n * n, numbers, c); SHOW(c);
  on_histogram(n * m, in, counts); SHOW(counts);
  on_gather(n * n, numbers, a, c); SHOW(c);
  on_rounding(n * n, a, numbers); SHOW(numbers);
  printf("%d %ld %.9e\n", on_position(n * n, a), on_count(n * n, a), on_no_arrays(n * n));
  on_complex(n * n, (void *)za, (void *)zb); SHOW(zb);
  on_filled_rows(n, m, c, b); SHOW(c);
  on_triangle(n, a, b, c); SHOW(c);
  on_tiles(n, a, c); SHOW(c);
  on_escape_times(n * n, numbers); SHOW(numbers);
  on_local_arrays(n, m, a, c); SHOW(c);
  double *from[n], *to[n];
  for (volatile int i = 0; i < n; i++) from[i] = a + i * n, to[i] = c + i * n;
  on_rows_of_their_own(n, m, from, to); SHOW(c);
  on_global(n, 1.5);
  printf("%.9e\n", field[n - 1][3]);
}

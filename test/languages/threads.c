// OpenMP. Each function called on_… must run on the device, and each off_… on its threads.
#include <omp.h>
#include "guarded.h"

APART void on_rows(int n, const double *a, double *b) {
#pragma omp parallel for
  for (int i = 1; i < n; i++)
    for (int j = 0; j < n; j++) b[i * n + j] = a[(i - 1) * n + j] + a[i * n + j];
}

APART void on_collapsed(int n, const double *a, double *b) {
#pragma omp parallel for collapse(2)
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) b[i * n + j] += a[j * n + i];
}

APART double on_reduction(long n, const double *a, double scale) {
  double sum = 1;
#pragma omp parallel for reduction(+ : sum)
  for (long i = 0; i < n; i++) sum += scale * a[i];
  return sum;
}

APART void on_dynamic(int n, const double *a, double *b) {
#pragma omp parallel for schedule(dynamic, 4)
  for (int i = 0; i < n; i++) b[i] -= a[i];
}

APART void on_chunks(int n, const double *a, double *b) {
#pragma omp parallel for schedule(static, 4)
  for (int i = 0; i < n; i++) b[i] -= a[i] * 3;
}

APART void on_promise(int n, const int *to, const double *a, double *b) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) b[to[i]] = b[to[i]] / 2 + a[i];
}

APART void on_simd_promise(int n, const int *to, const double *a, double *b) {
#pragma omp simd
  for (int i = 0; i < n; i++) b[to[i]] = b[to[i]] / 4 + a[i];
}

APART double on_simd_reduction(int n, const double *a) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < n; i++) sum += a[i];
  return sum;
}

APART void off_thread_numbers(int n, int *numbers) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) numbers[i] = omp_get_thread_num();
}

int main(int count, char **) {
  int n = 40 + count;
  ARRAY(double, a, n * n);
  ARRAY(double, b, n * n);
  ARRAY(int, to, n * n);
  for (volatile int i = 0; i < n * n; i++) to[i] = i * 5 % (n * n);
  omp_set_num_threads(3);
  on_rows(n, a, b); SHOW(b);
  on_collapsed(n, a, b); SHOW(b);
  printf("%.9e %.9e\n", on_reduction(n * n, a, 2), on_reduction(count - 1, a, 2));
  on_dynamic(n * n, a, b); SHOW(b);
  on_chunks(n * n, a, b); SHOW(b);
  on_promise(n * n, to, a, b); SHOW(b);
  on_simd_promise(n * n, to, a, b); SHOW(b);
  printf("%.9e\n", on_simd_reduction(n * n, a));
  off_thread_numbers(n * n, to); SHOW(to);
}

// What the language promises, beside the values of arrays. Each function called on_… must run on the device, and no off_….
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>
#include "guarded.h"

APART void on_roots(int n, const double *x, double *y) {
  for (int i = 0; i < n; i++) y[i] = sqrt(x[i]) + fmod(x[i], 3);
}

APART void off_volatile(int n, volatile double *x) {
  for (int i = 0; i < n; i++) x[i] += 1;
}

APART void off_atomic(int n, atomic_int *counts) {
  for (int i = 0; i < n; i++) counts[i % 5]++;
}

APART double off_sum_in_order(int n, const double *x) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += 1 / x[i];
  return sum;
}

APART double on_sum_by_pragma(int n, const double *x) {
#pragma clang fp reassociate(on)
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i];
  return sum;
}

// With no access in it, a loop still promises nothing.
APART double off_sum_of_nothing_stored(int n, double step) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += step * i;
  return sum;
}

// The loop changes its own bound.
APART void off_own_bound(int *n, int *a) {
  for (int i = 0; i < *n; i++) a[i] = 3;
}

APART void off_search(const int *a, int *b, int most) {
  for (int i = 0; i < most && a[i] != 13; i++) b[i] = a[i] + 1;
}

static jmp_buf escape;
APART void on_the_way_out(int n, double *x) {
  for (int round = 0;; round++) {
    for (int i = 0; i < n; i++) x[i] += round;
    if (x[1] > 30) longjmp(escape, 1);
  }
}

APART double on_the_stack(int n) {
  double a[300], b[300];
  for (int i = 0; i < n; i++) a[i] = i * i;
  for (int i = 1; i < n; i++) b[i] = a[i] - a[i - 1];
  return b[n / 2];
}

// Each thread owns every other element.
enum { HALF = 400 };
APART void *on_threads(void *data) {
  double *x = data;
  for (volatile int round = 0; round < 5; round++)
    for (int i = 0; i < HALF; i++) x[2 * i] = x[2 * i] * 2 + i;
  return 0;
}

int main(int count, char **) {
  int n = 299 + count;
  ARRAY(double, x, 2 * HALF);
  ARRAY(double, y, n);
  ARRAY(int, a, n);
  ARRAY(int, b, n);
  on_roots(n, x, y); SHOW(y);
  x[17] = -1, errno = 0;
  on_roots(n, x, y);
  printf("%d\n", errno == EDOM);
  off_volatile(n, x); SHOW(x);
  off_atomic(n, (atomic_int *)a); SHOW(a);
  printf("%a %a\n", off_sum_in_order(n - 20, x + 20), on_sum_by_pragma(n, x));
  printf("%a\n", off_sum_of_nothing_stored(n, 0.1 * count));
  a[9] = n;
  off_own_bound(&a[9], a); SHOW(a);
  off_search(a, b, 1 << 30); SHOW(b);
  if (!setjmp(escape)) on_the_way_out(n, x);
  SHOW(x);
  printf("%a\n", on_the_stack(n) + on_the_stack(n - 9));
  pthread_t other;
  pthread_create(&other, 0, on_threads, x + 1);
  on_threads(x);
  pthread_join(other, 0); SHOW(x);
}

// Makes the calls that the arguments name, each as FUNCTION SIZE TIMES, on arrays of ones. It fails on a
// wrong answer, and prints whether the driver has been loaded.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calls.h"

#define VECTOR(x) x, n
#define MATRIX(x) x, n, n

static double *ones(int64_t count) {
  double *x = malloc(count * sizeof *x);
  for (int64_t i = 0; i < count; i++)
    x[i] = 1;
  return x;
}

static int is_right(const char *name, int64_t n, int times) {
  int is_square = !strcmp(name, "product") || !strcmp(name, "sweeps");
  int64_t count = is_square ? n * n : n;
  double *x = ones(count), *y = ones(count), *z = ones(count), expected = 1;
  for (int time = 0; time < times; time++) {
    if (!strcmp(name, "copy"))
      copy_plain(n, VECTOR(x), VECTOR(z));
    else if (!strcmp(name, "axpy"))
      axpy_plain(n, VECTOR(x), VECTOR(z)), expected += 2;
    else if (!strcmp(name, "dot"))
      z[0] = dot_plain(n, VECTOR(x), VECTOR(y)) / n;
    else if (!strcmp(name, "product"))
      product_plain(n, MATRIX(x), MATRIX(y), MATRIX(z)), expected += n;
    else if (!strcmp(name, "sweeps"))
      sweeps_plain(50, n, MATRIX(z), MATRIX(y));
    else
      pairs_plain(n, VECTOR(x), VECTOR(z)), expected = n;
  }
  while (count > 0 && z[count - 1] == expected)
    count--;
  free(x), free(y), free(z);
  return count == 0;
}

int main(int count, char **words) {
  for (int first = 1; first + 2 < count; first += 3)
    if (!is_right(words[first], atol(words[first + 1]), atoi(words[first + 2])))
      return 1;
  puts(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) ? "driver loaded" : "no driver");
}

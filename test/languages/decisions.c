// A nest that saves more than the driver's start-up when it is large, and a copy that never pays.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
  int n = atoi(arguments[1]);
  float *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y);
  for (int i = 0; i < n; i++) x[i] = i % 100;
  for (int i = 0; i < n; i++) {
    float sum = 0;
    for (int j = 0; j < n; j++) sum = (sum + x[j]) / (x[i] + 2) / (x[j] + 1.5f) / 1.25f;
    y[i] = sum;
  }
  printf("%a\n", y[n / 3]);
}

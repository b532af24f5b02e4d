/* Calls a compiled function on plain pointers and sizes. */

#include <stdio.h>

#include "kernels.h"

enum { COUNT = 1000 };
static float points[COUNT][2], sites[COUNT][2], distances[COUNT];

int main(void) {
  /* The sites lie on a line, and each point 3 above one of them. */
  for (int i = 0; i < COUNT; i++) {
    sites[i][0] = (float)i;
    points[i][0] = (float)(7 * i % COUNT);
    points[i][1] = 3;
  }

  nearest_plain(points[0], COUNT, sites[0], COUNT, distances, COUNT);

  for (int i = 0; i < COUNT; i++) {
    if (distances[i] != 9) {
      fprintf(stderr, "point %d is at %g, not 9\n", i, distances[i]);
      return 1;
    }
  }
  puts("every point is at a squared distance of 9");
  return 0;
}

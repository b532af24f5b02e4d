// Exits with 0 if `scale` is right.
#include <stdint.h>

void scale(int64_t, float *, float *, int64_t, float *, float *, int64_t, int64_t, int64_t);

int main(void) {
  float factor = 3, x[4] = {1, 2, 3, 4};
  scale(3, &factor, &factor, 0, x, x, 0, 4, 1);
  return !(x[0] == 3 && x[2] == 9 && x[3] == 4);
}

// Each program runs twice. The first run, on ample arrays, notes how far it reaches. In the second, each array is just
// that long, and lies against a page that cannot be touched.
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define PLAIN __attribute__((noinline, optnone))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
enum { ARRAYS = 4, AMPLE = 1 << 21 };
struct arguments { T *a, *b, *c; int n, m; };

static T ample[ARRAYS][2 * AMPLE], *arrays[ARRAYS];
static long least[ARRAYS], most[ARRAYS];
static int indices[4096], starts[4096];

PLAIN static T value(long array, long at) { return (at * at + at * 5 + array * 3) % 23; }

PLAIN static T *noted(T *element) {
  long array = (element - ample[0]) / (2 * AMPLE), at = element - ample[array] - AMPLE;
  while (at < least[array]) least[array]--, ample[array][AMPLE + least[array]] = value(array, least[array]);
  while (at > most[array]) most[array]++, ample[array][AMPLE + most[array]] = value(array, most[array]);
  return element;
}

PLAIN static void show(void) {
  for (int array = 0; array < ARRAYS && arrays[array]; array++) {
    unsigned long hash = 0;
    for (long at = least[array]; at <= most[array]; at++) {
      unsigned long bits = 0;
      if (arrays[array][at] == arrays[array][at]) memcpy(&bits, &arrays[array][at], sizeof(T));
      hash = hash * 1000003 + (IS_EXACT ? (unsigned long)(long)arrays[array][at] : bits ^ bits >> 32);
    }
    printf("%lx\n", hash);
  }
}

PLAIN static void prepare(void) {
  for (int at = 0; at < 4096; at++) indices[at] = (at * 37 + 5) % 41, starts[at] = at / 3 * 5 + at % 3 / 2 * 2;
  for (int array = 0; array < ARRAYS; array++) ample[array][AMPLE] = value(array, 0);
}

PLAIN static void place(int sides) {
  for (int array = 0; array < ARRAYS; array++) {
    long bytes = (most[array] - least[array] + 1) * sizeof(T), pages = (bytes + 4095) / 4096 * 4096;
    char *start = (char *)mmap(0, pages + 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
    mprotect(start, pages, PROT_READ | PROT_WRITE);
    arrays[array] = (T *)(sides >> array & 1 ? start : start + pages - bytes) - least[array];
    for (long at = least[array]; at <= most[array]; at++) arrays[array][at] = value(array, at);
  }
}

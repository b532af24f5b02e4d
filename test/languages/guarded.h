// Arrays that end, or start, at a page which cannot be touched.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static void *guarded(size_t bytes) {
  static int count;
  size_t pages = (bytes + 4095) / 4096 * 4096;
  char *start = (char *)mmap(0, pages + 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
  mprotect(start, pages, PROT_READ | PROT_WRITE);
  return count++ % 2 ? start : start + pages - bytes;
}

// Small whole numbers, whose sums are exact in any order.
#define ARRAY(type, name, length) \
  type *name = (type *)guarded((length) * sizeof(type)); \
  const long name##_length = (length); \
  for (volatile long at = 0; at < name##_length; at++) name[at] = (type)((at * 7 + __LINE__) % 13 + 1)

#define SHOW(name) do { \
  double sum = 0; \
  for (volatile long at = 0; at < name##_length; at++) sum += name[at] * (double)(at % 5 + 1); \
  printf("%d %.9e\n", __LINE__, sum); \
} while (0)

#define APART __attribute__((noinline))

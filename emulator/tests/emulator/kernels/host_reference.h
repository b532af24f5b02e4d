// Lets one source, which defines `evaluate`, be a kernel and a host program.
typedef unsigned long u64;

#ifdef __CUDA__
#include "prelude.h"
#else
#include <stdio.h>
#define DEVICE
#endif

template <class To, class From> DEVICE To bits_as(From from) {
  To to = {};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// Gives `UNKNOWN` for an operation past the last.
constexpr u64 UNKNOWN = 0xDEAD0000DEAD;
DEVICE u64 evaluate(unsigned operation, u64 a, u64 b);

#ifdef __CUDA__
KERNEL evaluate_cases(const u64 (*cases)[3], u64 *results) {
  const u64 *mine = cases[global_thread()];
  results[global_thread()] = evaluate(mine[0], mine[1], mine[2]);
}
#else
// Reads all cases before it answers any.
int main() {
  static u64 results[1 << 20];
  u64 count = 0, operation, a, b;
  while (scanf("%lu %lu %lu", &operation, &a, &b) == 3) results[count++] = evaluate(operation, a, b);
  for (u64 index = 0; index < count; index++) printf("%lu\n", results[index]);
}
#endif

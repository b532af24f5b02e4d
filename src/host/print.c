// What `vector.print` calls. MLIR's runner utilities print the same, but need all of LLVM to load.

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

// Weak, since a source may define one of them.
#define PRINTER __attribute__((weak, visibility("hidden"))) void

PRINTER printOpen(void) { fputs("( ", stdout); }
PRINTER printClose(void) { fputs(" )", stdout); }
PRINTER printComma(void) { fputs(", ", stdout); }
PRINTER printNewline(void) { fputc('\n', stdout); }
PRINTER printString(const char *text) { fputs(text, stdout); }
PRINTER printI64(int64_t value) { printf("%" PRId64, value); }
PRINTER printU64(uint64_t value) { printf("%" PRIu64, value); }
PRINTER printF64(double value) { printf("%g", value); }
PRINTER printF32(float value) { printf("%g", value); }

PRINTER printBF16(uint16_t bits) {
  uint32_t wide = (uint32_t)bits << 16;
  float value;
  memcpy(&value, &wide, sizeof value);
  printf("%g", value);
}

// Not every C compiler has `_Float16`.
PRINTER printF16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                : exponent == 0 ? ldexp(fraction, -24)
                                : ldexp(fraction + 1024, exponent - 25);
  printf("%g", copysign(size, bits >> 15 ? -1 : 1));
}

#include "prelude.h"

extern "C" DEVICE int printf(const char *, ...);

KERNEL main_kernel() { printf("%s %2d: %.2f%% %ld %c\n", "block", blockIdx.x, 1.5, -1l << 40, 'x'); }

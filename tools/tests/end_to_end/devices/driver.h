// The part of the driver API that the test programs call.
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *Handle;

int cuInit(unsigned), cuDevicePrimaryCtxRetain(Handle *, int), cuDevicePrimaryCtxReset_v2(int),
    cuCtxCreate_v2(Handle *, unsigned, int), cuCtxDestroy_v2(Handle), cuCtxSetCurrent(Handle),
    cuCtxGetCurrent(Handle *), cuCtxSynchronize(void), cuStreamCreate(Handle *, unsigned),
    cuStreamSynchronize(Handle), cuMemAlloc_v2(void *, size_t), cuMemAllocManaged(void *, size_t, unsigned),
    cuMemFree_v2(void *), cuMemGetInfo_v2(size_t *, size_t *), cuMemcpy(void *, const void *, size_t);

enum { NON_BLOCKING = 1, ATTACH_GLOBAL = 1 };

#define OK(call) assert((call) == 0)
#define SCENARIO(name) if (count == 2 && strcmp(arguments[1], #name) == 0) return name(), 0

// What the kernels need of CUDA's headers, in terms of clang's builtins.
#include <__clang_cuda_builtin_vars.h>

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))

constexpr unsigned ALL = ~0u;
typedef float float4 __attribute__((ext_vector_type(4)));

DEVICE inline int thread() { return threadIdx.x; }
DEVICE inline int global_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE inline void sync_warp(unsigned mask) { __nvvm_bar_warp_sync(mask); }

// Square single-precision matrix products.
#include "prelude.h"

// One element per thread, in blocks of 32 x 8.
KERNEL naive_product(const float *a, const float *b, float *c, int n) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n || j >= n) return;
  float sum = 0;
  for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
  c[i * n + j] = sum;
}

// LLVM would split a plain load of a vector whose elements are used one by one.
DEVICE inline float4 load_shared(const float *from) {
  float x, y, z, w;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(x), "=f"(y), "=f"(z), "=f"(w)
               : "l"((const __attribute__((address_space(3))) float *)from) : "memory");
  return {x, y, z, w};
}

// 128 x 128 elements per block of 256 threads, 8 x 8 per thread. 128 must divide n.
KERNEL __attribute__((launch_bounds(256)))
tiled_product(const float *__restrict a, const float *__restrict b, float *__restrict c, int n) {
  SHARED __attribute__((aligned(16))) float as[8][132], bs[8][128];
  int t = thread(), row = t / 16 * 4, column = t % 16 * 4;
  a += blockIdx.y * 128 * n, b += blockIdx.x * 128, c += blockIdx.y * 128 * n + blockIdx.x * 128;
  float sums[8][8] = {};
  for (int k0 = 0; k0 < n; k0 += 8) {
    float4 from_a = *(const float4 *)&a[t / 2 * n + k0 + t % 2 * 4];
    for (int e = 0; e < 4; e++) as[t % 2 * 4 + e][t / 2] = from_a[e];
    *(float4 *)&bs[t / 32][t % 32 * 4] = *(const float4 *)&b[(k0 + t / 32) * n + t % 32 * 4];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 8; k++) {
      float4 x[2] = {load_shared(&as[k][row]), load_shared(&as[k][row + 64])};
      float4 y[2] = {load_shared(&bs[k][column]), load_shared(&bs[k][column + 64])};
#pragma unroll
      for (int i = 0; i < 8; i++)
#pragma unroll
        for (int j = 0; j < 8; j++) sums[i][j] += x[i / 4][i % 4] * y[j / 4][j % 4];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 8; i++)
#pragma unroll
    for (int j = 0; j < 8; j += 4)
      *(float4 *)&c[(row + i / 4 * 64 + i % 4) * n + column + j * 16] =
          float4{sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]};
}

KERNEL increment(int *counts) { counts[thread()]++; }

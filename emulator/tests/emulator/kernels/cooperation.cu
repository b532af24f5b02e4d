// Kernels whose threads work together. `out` starts as zeros.
#include "prelude.h"

KERNEL shuffles(int (*out)[8]) {
  int t = thread(), value = 100 + t, *mine = out[t];
  // The last argument holds the segment mask and the clamp, as CUDA's headers compute them.
  mine[0] = __nvvm_shfl_sync_up_i32(ALL, value, 3, (32 - 8) << 8);
  mine[1] = __nvvm_shfl_sync_down_i32(ALL, value, 3, (32 - 16) << 8 | 31);
  mine[2] = __nvvm_shfl_sync_bfly_i32(ALL, value, 5, 31);
  mine[3] = __nvvm_shfl_sync_idx_i32(ALL, value, 9, (32 - 4) << 8 | 31);
  mine[4] = __nvvm_vote_ballot_sync(ALL, t % 3 == 0);
  mine[5] = __nvvm_match_any_sync_i32(ALL, t / 4);
  mine[6] = __nvvm_redux_sync_add(t, 0xFFFFu << (t & 16));
  mine[7] = __nvvm_bar0_popc(t % 5 == 0) + 100 * __nvvm_vote_all_sync(ALL, t < 31);
}

// The lanes leave a loop at different times, and some exit, before they vote.
KERNEL vote_after_divergence(unsigned *out) {
  int value = thread();
  if (value % 8 == 7) return;
  while (value > 1) value = value & 1 ? 3 * value + 1 : value / 2;
  out[thread()] = __nvvm_vote_ballot_sync(ALL, value == 1);
}

KERNEL warp_barriers_in_two_branches(int *out) {
  SHARED int tile[32];
  if (thread() & 1) {
    tile[thread()] = 7;
    asm volatile("bar.warp.sync -1; // odd" ::: "memory");
  } else {
    asm volatile("bar.warp.sync -1; // even" ::: "memory");
    out[thread() / 2] = tile[thread() + 1];
  }
}

KERNEL histogram(int *out, float *total) {
  extern SHARED int bins[];
  if (thread() < 10) bins[thread()] = 0;
  __syncthreads();
  __nvvm_atom_add_gen_i(&bins[global_thread() % 10], 1);
  __nvvm_atom_add_gen_f(total, 0.5f);
  __syncthreads();
  if (thread() < 10) __nvvm_atom_add_gen_i(&out[thread()], bins[thread()]);
}

// Ends only if a lane that spins lets the others of its warp run.
KERNEL spin_lock(int *out) {
  while (__nvvm_atom_cas_gen_i(out, 0, 1) != 0) {}
  __nvvm_membar_gl();
  ((volatile int *)out)[1] += 1;
  __nvvm_membar_gl();
  __nvvm_atom_xchg_gen_i(out, 0);
}

// One pointer leads to global, shared or local memory, depending on the lane.
KERNEL mixed_spaces(int *out, int *other) {
  SHARED int tile[32];
  int local;
  int *choices[4] = {out + thread(), tile + thread(), &local, other + thread()};
  int *volatile pointer = choices[thread() % 4];
  *pointer = thread();
  out[thread()] = *pointer + 1;
}

KERNEL coordinates(int *out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int inside = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + inside] = 100 * block + __nvvm_read_ptx_sreg_laneid();
}

// Copies two groups, the second of only six bytes, and looks before and after each wait.
KERNEL copy_groups(unsigned *out, const unsigned *in) {
  SHARED __attribute__((aligned(16))) volatile unsigned tile[8];
  auto to = (__attribute__((address_space(3))) volatile unsigned *)tile;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group;" ::"l"(to), "l"(in));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, 6; cp.async.commit_group;" ::"l"(to + 4), "l"(in + 4));
  out[0] = tile[0];
  asm volatile("cp.async.wait_group 1;");
  out[1] = tile[3], out[2] = tile[4];
  asm volatile("cp.async.wait_group 0;");
  out[3] = tile[4], out[4] = tile[5], out[5] = tile[6];
}

// c += a * b for one 16 x 8 x K tile of row-major doubles. The offsets are those of CUTLASS's
// `MMA_Traits` for these shapes.
template <int K> DEVICE void double_tile(const double *a, const double *b, double *c) {
  int group = thread() / 4, member = thread() % 4;
  auto x = [&](int i) { return a[(group + i % 2 * 8) * K + member + i / 2 * 4]; };
  auto y = [&](int i) { return b[(member + i * 4) * 8 + group]; };
  double *z = c + group * 8 + member * 2;
#define MMA(k, fragments, ...) \
  asm("mma.sync.aligned.m16n8k" #k ".row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, " fragments ", {%0,%1,%2,%3};" \
      : "+d"(z[0]), "+d"(z[1]), "+d"(z[64]), "+d"(z[65]) : __VA_ARGS__)
  if constexpr (K == 4) MMA(4, "{%4,%5}, {%6}", "d"(x(0)), "d"(x(1)), "d"(y(0)));
  if constexpr (K == 8)
    MMA(8, "{%4,%5,%6,%7}, {%8,%9}", "d"(x(0)), "d"(x(1)), "d"(x(2)), "d"(x(3)), "d"(y(0)), "d"(y(1)));
  if constexpr (K == 16)
    MMA(16, "{%4,%5,%6,%7,%8,%9,%10,%11}, {%12,%13,%14,%15}", "d"(x(0)), "d"(x(1)), "d"(x(2)), "d"(x(3)),
        "d"(x(4)), "d"(x(5)), "d"(x(6)), "d"(x(7)), "d"(y(0)), "d"(y(1)), "d"(y(2)), "d"(y(3)));
}

// The same for K = 16 in bf16, which holds the inputs exactly, with single-precision sums.
KERNEL bfloat_tile(const double *a, const double *b, double *c) {
  int group = thread() / 4, pair = thread() % 4 * 2;
  auto bits = [](float value) { return __builtin_bit_cast(unsigned, value); };
  auto pack = [&](const double *from, int step) { return bits(from[0]) >> 16 | bits(from[step]); };
  auto x = [&](int i) { return pack(a + (group + i % 2 * 8) * 16 + pair + i / 2 * 8, 1); };
  auto y = [&](int i) { return pack(b + (pair + i * 8) * 8 + group, 8); };
  double *z = c + group * 8 + pair;
  float sums[4] = {float(z[0]), float(z[1]), float(z[64]), float(z[65])};
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(x(0)), "r"(x(1)), "r"(x(2)), "r"(x(3)), "r"(y(0)), "r"(y(1)));
  z[0] = sums[0], z[1] = sums[1], z[64] = sums[2], z[65] = sums[3];
}

KERNEL double_tile_4(const double *a, const double *b, double *c) { double_tile<4>(a, b, c); }
KERNEL double_tile_8(const double *a, const double *b, double *c) { double_tile<8>(a, b, c); }
KERNEL double_tile_16(const double *a, const double *b, double *c) { double_tile<16>(a, b, c); }

// Each kernel is right if `wrong` is zero, and otherwise has the fault that its name says.
// `out` has 1000 elements.
#include "prelude.h"

#define CHECK(name) KERNEL name(int *out, int wrong)
#define ADD(place, value) __nvvm_atom_add_gen_i(place, value)

// Keeps the compiler from moving or merging memory accesses.
#define OPAQUE asm volatile("" ::: "memory")

CHECK(global_overrun) { if (global_thread() < 1000 + wrong) out[global_thread()] = 1; }
CHECK(global_underrun) { out[thread()] = out[500 - 501 * wrong]; }
CHECK(null_pointer) { ((int *)((long)out * (1 - wrong)))[thread()] = 1; }
CHECK(vector_overrun) { ((float4 *)out)[249 + wrong] = 0; }

CHECK(shared_overrun) {
  SHARED int first[32], second[32];
  second[thread()] = 2, first[thread() + wrong] = 1;
  __syncthreads();
  out[thread()] = first[31 - thread()] + second[31 - thread()];
}

CHECK(dynamic_shared_overrun) {
  extern SHARED int dynamic[];
  dynamic[thread() + wrong] = 1;
  __syncthreads();
  out[thread()] = dynamic[0];
}

CHECK(local_overrun) {
  volatile int frame[4];
  frame[thread() % 4 + wrong] = 1;
  out[thread()] = frame[0];
}

CHECK(global_misaligned) { *(float4 *)(out + 4 + wrong) = 0; }

CHECK(shared_misaligned) {
  SHARED __attribute__((aligned(8))) int pairs[4];
  asm volatile("st.u64 [%0], 1;" ::"l"(pairs + wrong));
}

CHECK(missing_barrier_before_read) {
  SHARED int tile[64];
  tile[thread()] = thread();
  if (!wrong) __syncthreads();
  out[thread()] = tile[(thread() + 32) % 64];
}

// In the order in which the emulator runs warps, this one even gives the right answer.
CHECK(missing_barrier_before_write) {
  SHARED int tile[64];
  tile[thread()] = 1;
  __syncthreads();
  out[thread()] = tile[32 + thread() % 32];
  if (!wrong) __syncthreads();
  OPAQUE;
  if (thread() >= 32) tile[thread()] = 2;
  OPAQUE;
}

CHECK(missing_warp_barrier) {
  SHARED int tile[32];
  tile[thread()] = thread();
  if (!wrong) sync_warp(ALL);
  out[thread()] = tile[thread() ^ 1];
}

CHECK(warp_barrier_of_too_few) {
  SHARED int tile[32];
  tile[thread()] = thread();
  sync_warp(0xFFFFu << (thread() & 16));
  out[thread()] = tile[thread() ^ (wrong ? 16 : 8)];
}

CHECK(named_barrier_of_too_few) {
  SHARED int tile[128];
  tile[thread()] = thread();
  asm volatile("bar.sync %0, 64;" ::"r"(1 + thread() / 64) : "memory");
  out[thread()] = tile[thread() ^ (wrong ? 64 : 32)];
}

CHECK(lanes_write_one_word) { out[thread() >> wrong] = thread(); }
CHECK(lanes_write_different_values) { out[0] = wrong * thread(); }
CHECK(warps_write_one_value) { out[thread() / 32 >> wrong] = 1; }
CHECK(lanes_write_one_byte) { ((char *)out)[thread() >> wrong] = thread(); }
CHECK(blocks_write_one_word) { out[blockIdx.x % (500 - wrong)] = 1; }

CHECK(byte_inside_word) {
  if (blockIdx.x == 0) out[0] = 1;
  else ((char *)out)[4 - wrong] = 1;
}

CHECK(word_around_byte) {
  if (blockIdx.x == 0) ((char *)out)[4 - wrong] = 1;
  else out[0] = 1;
}

CHECK(write_after_many_reads) {
  int value = out[999];
  __syncthreads();
  out[wrong && global_thread() == 255 ? 999 : global_thread()] = value;
}

CHECK(global_phases) {
  out[thread()] = 1;
  if (!wrong) __syncthreads();
  out[64 + thread()] = out[63 - thread()];
}

CHECK(sum_without_atomics) {
  if (wrong) out[0] += 1;
  else ADD(out, 1);
}

CHECK(read_among_atomics) {
  ADD(out, 1);
  if (global_thread() == 100) out[1] = out[wrong ? 0 : 2];
}

// The block that comes last adds up what the others left.
CHECK(missing_fence) {
  out[1 + blockIdx.x] = 1;
  if (!wrong) __nvvm_membar_gl();
  if (ADD(out, 1) == gridDim.x - 1)
    for (int block = 0; block < gridDim.x; block++) out[999] += out[1 + block];
}

CHECK(stale_cache) {
  out[0] = 1;
  OPAQUE;
  out[2] = __nvvm_ldg_i(out + 1 - wrong);
}

CHECK(missing_barrier_after_copy) {
  SHARED int tile[64];
  asm volatile("{ .reg .u64 to; cvta.to.shared.u64 to, %0; cp.async.ca.shared.global [to], [%1], 4; }"
               ::"l"(tile + thread()), "l"(out + thread()) : "memory");
  __syncthreads();
  asm volatile("cp.async.wait_all;" ::: "memory");
  if (!wrong) __syncthreads();
  out[64 + thread()] = tile[63 - thread()];
}

CHECK(lane_skips_barrier) { if (thread() >= wrong) __syncthreads(); }
CHECK(warp_skips_barrier) { if (thread() >= 32 * wrong) __syncthreads(); }

CHECK(uneven_barrier_loop) {
  for (int step = 0; step < 3 + wrong * thread() / 40; step++) __syncthreads();
}

CHECK(two_barriers) {
  if (thread() < 32 * wrong) asm volatile("bar.sync 0; // one");
  else asm volatile("bar.sync 0; // another");
}

CHECK(lanes_skip_shuffle) {
  if (thread() < 16) out[thread()] = __nvvm_shfl_sync_bfly_i32(wrong ? ALL : 0xFFFF, thread(), 1, 31);
  __syncthreads();
}

CHECK(quotient_by_zero) { out[thread()] = 7 / (thread() + 1 - wrong); }
CHECK(remainder_by_zero) { out[thread()] = (1ul << 40) % ((unsigned long)(thread() + 1 - wrong) << 33) >> 20; }
CHECK(trapping) { if (wrong) __builtin_trap(); }

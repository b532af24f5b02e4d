// Pipelines of `cp.async`, and `ldmatrix`, with the mistakes that a compiler could make in them.
#include "prelude.h"

enum Mistake { NONE, SHORT_WAIT, BARRIER_BEFORE_WAIT, REFILL_BEFORE_BARRIER, NO_DRAIN, TWO_COPIES, LONG_SOURCE };

#define ASM(...) asm volatile(__VA_ARGS__ : "memory")
#define ALIGNED __attribute__((aligned(128)))

DEVICE unsigned in_shared(const void *pointer) {
  return (unsigned long)(__attribute__((address_space(3))) const void *)pointer;
}

DEVICE void start_copy(void *to, const void *from, int source_size = 16) {
  ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(in_shared(to)), "l"(from), "r"(source_size));
}
DEVICE void commit() { ASM("cp.async.commit_group;" ::); }
template <int IN_FLIGHT> DEVICE void wait() { ASM("cp.async.wait_group %0;" ::"n"(IN_FLIGHT)); }

// Sums `steps` tiles of 256 floats with 64 threads, one barrier a step. Copies past the last tile
// fill with zeros. Threads read what the other warp copied, and the sums leave through the stage
// that the last copy was to.
template <int STAGES> DEVICE void sum_tiles(float4 *out, const float4 *in, int steps, int mistake) {
  SHARED ALIGNED float4 stages[STAGES][64];
  int t = thread();
  auto fetch = [&](int step) {
    int past_end = mistake == LONG_SOURCE ? -16 : 0;
    start_copy(&stages[step % STAGES][t], in + step * 64 + t, step < steps ? 16 : past_end);
    commit();
  };
  for (int step = 0; step < STAGES - 1; step++) fetch(step);
  if (mistake == TWO_COPIES) start_copy(&stages[0][t], in + 64 + t);
  float4 sum = 0;
  for (int step = 0; step < steps; step++) {
    if (mistake == BARRIER_BEFORE_WAIT) __syncthreads();
    mistake == SHORT_WAIT ? wait<STAGES - 1>() : wait<STAGES - 2>();
    if (mistake == REFILL_BEFORE_BARRIER) fetch(step + STAGES - 1);
    if (mistake != BARRIER_BEFORE_WAIT) __syncthreads();
    if (mistake != REFILL_BEFORE_BARRIER) fetch(step + STAGES - 1);
    sum += stages[step % STAGES][63 - t];
  }
  if (mistake != NO_DRAIN) wait<0>();
  __syncthreads();
  float4 *staging = stages[(steps + STAGES - 2) % STAGES];
  staging[63 - t] = sum;
  __syncthreads();
  out[t] = staging[t];
  __syncthreads();
}

#define SUM_TILES(name, stages) \
  KERNEL name(float4 *out, const float4 *in, int steps, int mistake) { sum_tiles<stages>(out, in, steps, mistake); }
SUM_TILES(two_stages, 2)
SUM_TILES(three_stages, 3)
SUM_TILES(four_stages, 4)
SUM_TILES(mistaken_stages, 3)

// Each lane of one warp copies the 16-byte row that it then names to `ldmatrix`. Rows are `pitch`
// units of 16 bytes apart, and `swizzle` permutes the units of a row by the row's number.
DEVICE void load_rows(unsigned (*out)[8], const float4 *in, int pitch, int swizzle, int omit_barrier) {
  SHARED ALIGNED float4 tile[32 * 9];
  float4 *row = tile + thread() * pitch + (thread() & swizzle);
  start_copy(row, in + thread());
  ASM("cp.async.wait_all;" ::);
  if (!omit_barrier) sync_warp(ALL);
  unsigned *mine = out[thread()];
#define LOAD(form, to) \
  ASM("ldmatrix.sync.aligned.m8n8." form ".shared.b16 {%0,%1,%2,%3}, [%4];" \
      : "=r"((to)[0]), "=r"((to)[1]), "=r"((to)[2]), "=r"((to)[3]) : "r"(in_shared(row)))
  LOAD("x4", mine);
  LOAD("x4.trans", mine + 4);
}

#define LOAD_ROWS(name, ...) KERNEL name(unsigned (*out)[8], const float4 *in) { load_rows(out, in, __VA_ARGS__); }
LOAD_ROWS(rows_of_64_bytes, 4, 0, false)
LOAD_ROWS(rows_of_128_bytes, 8, 0, false)
LOAD_ROWS(padded_rows, 9, 0, false)
LOAD_ROWS(swizzled_rows, 8, 7, false)
LOAD_ROWS(rows_without_barrier, 9, 0, true)

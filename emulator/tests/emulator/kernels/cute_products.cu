// `c += a * b` by one block of 128 threads, for a row-major 64 x k `a` and k x 64 `b`.
// No line here knows which lane holds what: that comes from CuTe's traits of each instruction.
#include <cute/tensor.hpp>

using namespace cute;

template <class Mma, class LoadA, class LoadB, class T, class Sum>
__device__ void multiply(const T *a, const T *b, Sum *c, int k) {
  constexpr int STAGES = 3;
  using Chunk = Int<16 / sizeof(T)>;
  using Fetch = Copy_Atom<SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>, T>;
  __shared__ __align__(16) T a_stages[STAGES * 64 * 16], b_stages[STAGES * 64 * 16];

  // CuTe's `b` is N x K.
  auto tile = Shape<_64, _16>{};
  auto a_tiles = local_tile(make_tensor(make_gmem_ptr(a), make_shape(_64{}, k), LayoutRight{}), tile, make_coord(0, _));
  auto b_tiles = local_tile(make_tensor(make_gmem_ptr(b), make_shape(_64{}, k), LayoutLeft{}), tile, make_coord(0, _));
  auto c_tile = make_tensor(make_gmem_ptr(c), Shape<_64, _64>{}, LayoutRight{});
  auto stages = Shape<_64, _16, Int<STAGES>>{};
  auto a_shared = make_tensor(make_smem_ptr(a_stages), stages, Stride<_16, _1, _1024>{});
  auto b_shared = make_tensor(make_smem_ptr(b_stages), stages, Stride<_1, _64, _1024>{});

  auto fetch_a = make_tiled_copy(Fetch{}, Layout<Shape<_64, _2>, Stride<_2, _1>>{}, Layout<Shape<_1, Chunk>>{});
  auto fetch_b = make_tiled_copy(Fetch{}, Layout<Shape<_8, _16>>{}, Layout<Shape<Chunk, _1>>{});
  auto fetch = [&](auto tiled, auto tiles, auto shared, int step) {
    auto mine = tiled.get_slice(threadIdx.x);
    copy(tiled, mine.partition_S(tiles(_, _, step)), mine.partition_D(shared(_, _, step % STAGES)));
  };
  auto start = [&](int step) {
    if (step < k / 16) fetch(fetch_a, a_tiles, a_shared, step), fetch(fetch_b, b_tiles, b_shared, step);
    cp_async_fence();
  };

  auto mma = make_tiled_mma(Mma{}, Layout<Shape<_2, _2>>{}, Tile<_32, _32, _16>{});
  auto my_mma = mma.get_slice(threadIdx.x);
  auto x = my_mma.partition_fragment_A(a_shared(_, _, 0));
  auto y = my_mma.partition_fragment_B(b_shared(_, _, 0));
  auto sums = my_mma.partition_fragment_C(c_tile);
  auto load = [](auto tiled, auto shared, auto &fragment) {
    auto mine = tiled.get_slice(threadIdx.x);
    copy(tiled, mine.partition_S(shared), mine.retile_D(fragment));
  };

  copy(my_mma.partition_C(c_tile), sums);
  for (int step = 0; step < STAGES - 1; step++) start(step);
  for (int step = 0; step < k / 16; step++) {
    cp_async_wait<STAGES - 2>();
    __syncthreads();
    start(step + STAGES - 1);
    load(make_tiled_copy_A(Copy_Atom<LoadA, T>{}, mma), a_shared(_, _, step % STAGES), x);
    load(make_tiled_copy_B(Copy_Atom<LoadB, T>{}, mma), b_shared(_, _, step % STAGES), y);
    gemm(mma, x, y, sums);
  }
  copy(sums, my_mma.partition_C(c_tile));
}

#define PRODUCT(name, T, Sum, ...) \
  extern "C" __global__ void name(const T *a, const T *b, Sum *c, int k) { multiply<__VA_ARGS__>(a, b, c, k); }

using Plain = UniversalCopy<double>;
PRODUCT(cute_f64_m8n8k4, double, double, SM80_8x8x4_F64F64F64F64_TN, Plain, Plain)
PRODUCT(cute_f64_m16n8k4, double, double, SM90_16x8x4_F64F64F64F64_TN, Plain, Plain)
PRODUCT(cute_f64_m16n8k8, double, double, SM90_16x8x8_F64F64F64F64_TN, Plain, Plain)
PRODUCT(cute_f64_m16n8k16, double, double, SM90_16x8x16_F64F64F64F64_TN, Plain, Plain)
PRODUCT(cute_f16_m16n8k16, half_t, float, SM80_16x8x16_F32F16F16F32_TN, SM75_U32x4_LDSM_N, SM75_U16x8_LDSM_T)
PRODUCT(cute_bf16_m16n8k16, bfloat16_t, float, SM80_16x8x16_F32BF16BF16F32_TN, SM75_U32x4_LDSM_N, SM75_U16x8_LDSM_T)

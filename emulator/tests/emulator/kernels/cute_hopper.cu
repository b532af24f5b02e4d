// `c += a * b` by one block of 128 threads, for a row-major 64 x 64 `a` and 64 x N `b`.
// CuTe decides where each element is, in registers and in shared memory, and makes the descriptors.
#include <cute/tensor.hpp>
#include <cute/arch/copy_sm90_tma.hpp>

using namespace cute;
using GMMA::Major;

template <int ROWS, int COLUMNS, class Order, class T> __device__ auto matrix(T *data, Order order = {}) {
  return make_tensor(make_gmem_ptr(data), Shape<Int<ROWS>, Int<COLUMNS>>{}, order);
}

template <class Mma, class AtomA, class AtomB, int N, class T>
__device__ void by_warpgroup(const T *a, const T *b, float *c) {
  __shared__ __align__(1024) T a_tile[64 * 64], b_tile[N * 64];
  auto a_shared = make_tensor(make_smem_ptr(a_tile), tile_to_shape(AtomA{}, Shape<_64, _64>{}));
  auto b_shared = make_tensor(make_smem_ptr(b_tile), tile_to_shape(AtomB{}, Shape<Int<N>, _64>{}));
  for (int at = threadIdx.x; at < 64 * 64; at += 128) a_shared(at) = matrix<64, 64, LayoutRight>(a)(at);
  for (int at = threadIdx.x; at < N * 64; at += 128) b_shared(at) = b[at];
  tma_store_fence();
  __syncthreads();

  auto mma = make_tiled_mma(Mma{});
  auto mine = mma.get_slice(threadIdx.x);
  auto my_c = mine.partition_C(matrix<64, N, LayoutRight>(c));
  auto sums = mine.make_fragment_C(my_c);
  copy(my_c, sums);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(mma, mine.partition_fragment_A(a_shared), mine.partition_fragment_B(b_shared), sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  copy(sums, my_c);
}

#define WGMMA(name, N, A, B, SWIZZLE)                                                            \
  extern "C" __global__ void name(const half_t *a, const half_t *b, float *c) {                  \
    by_warpgroup<SM90_64x##N##x16_F32F16F16_SS<Major::A, Major::B>,                              \
                 GMMA::Layout_##A##_##SWIZZLE##_Atom<half_t>,                                    \
                 GMMA::Layout_##B##_##SWIZZLE##_Atom<half_t>, N>(a, b, c);                       \
  }
#define BOTH_WAYS(SWIZZLE) WGMMA(cute_k_mn_##SWIZZLE, 128, K, MN, SWIZZLE) WGMMA(cute_mn_k_##SWIZZLE, 128, MN, K, SWIZZLE)
BOTH_WAYS(INTER) BOTH_WAYS(SW32) BOTH_WAYS(SW64) BOTH_WAYS(SW128)

template <class Mma, class T, class Sum> __device__ void by_warps(const T *a, const T *b, Sum *c) {
  auto mma = make_tiled_mma(Mma{}, Layout<Shape<_2, _2>>{});
  auto mine = mma.get_slice(threadIdx.x);
  auto my_a = mine.partition_A(matrix<64, 64, LayoutRight>(a));
  auto my_b = mine.partition_B(matrix<32, 64, LayoutLeft>(b));
  auto my_c = mine.partition_C(matrix<64, 32, LayoutRight>(c));
  auto x = mine.make_fragment_A(my_a);
  auto y = mine.make_fragment_B(my_b);
  auto sums = mine.make_fragment_C(my_c);
  copy(my_a, x), copy(my_b, y), copy(my_c, sums);
  gemm(mma, x, y, sums);
  copy(sums, my_c);
}

#define MMA(name, T, Sum, Mma) \
  extern "C" __global__ void name(const T *a, const T *b, Sum *c) { by_warps<Mma>(a, b, c); }
MMA(cute_s8_m16n8k16, int8_t, int, SM80_16x8x16_S32S8S8S32_TN)
MMA(cute_s8_m16n8k32, int8_t, int, SM80_16x8x32_S32S8S8S32_TN_SATURATE)
MMA(cute_u8_m16n8k16, uint8_t, int, SM80_16x8x16_S32U8U8S32_TN_SATURATE)
MMA(cute_u8_m16n8k32, uint8_t, int, SM80_16x8x32_S32U8U8S32_TN)
MMA(cute_tf32_m16n8k4, tfloat32_t, float, SM80_16x8x4_F32TF32TF32F32_TN)
MMA(cute_tf32_m16n8k8, tfloat32_t, float, SM80_16x8x8_F32TF32TF32F32_TN)

// Copies a 64 x 64 matrix by way of accumulator fragments and shared memory.
template <class Store, class Order> __device__ void through_fragments(const half_t *from, half_t *to) {
  __shared__ __align__(16) half_t tile[64 * 64];
  auto shared = make_tensor(make_smem_ptr(tile), Shape<_64, _64>{}, Order{});
  auto mma = make_tiled_mma(SM90_64x64x16_F16F16F16_SS<Major::K, Major::K>{});
  auto mine = mma.get_slice(threadIdx.x).partition_C(matrix<64, 64, LayoutRight>(from));
  auto fragment = make_tensor<half_t>(shape(mine));
  copy(mine, fragment);
  auto store = make_tiled_copy_C(Copy_Atom<Store, half_t>{}, mma);
  auto my_store = store.get_slice(threadIdx.x);
  copy(store, my_store.retile_S(fragment), my_store.partition_D(shared));
  __syncthreads();
  for (int at = threadIdx.x; at < 64 * 64; at += 128) to[at] = shared(at / 64, at % 64);
}

#define STORE(name, ...) \
  extern "C" __global__ void name(const half_t *from, half_t *to) { through_fragments<__VA_ARGS__>(from, to); }
STORE(cute_store, SM90_U32x4_STSM_N, LayoutRight)
STORE(cute_transposing_store, SM90_U16x8_STSM_T, LayoutLeft)

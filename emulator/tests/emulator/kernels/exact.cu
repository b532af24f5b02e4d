// Operations whose results are the same bits on any machine.
#include "host_reference.h"

#define CASE(...) case __COUNTER__ - FIRST - 1: return __VA_ARGS__
#define CASES switch (constexpr int FIRST = __COUNTER__; operation)
#define NOINLINE __attribute__((noinline)) DEVICE

template <class F> DEVICE u64 canonical(F value) { return value != value ? 1 : bits_as<u64>(value); }

template <class T> DEVICE u64 integer(unsigned operation, T a, T b) {
  constexpr int WIDTH = 8 * sizeof(T);
  typedef unsigned _BitInt(WIDTH) Bits;
  Bits x = a, y = b;
  unsigned count = y % WIDTH;
  T divisor = b == 0 || b == T(-1) ? 3 : b, product;
  CASES {
    CASE(T(a + b)); CASE(T(a - b)); CASE(T(x * y)); CASE(T(a / divisor)); CASE(T(a % divisor));
    CASE(T(a / 7)); CASE(T(a % 10)); CASE(T(a / 8)); CASE(T(x * y + x));
    CASE(T(x << count)); CASE(T(a >> count)); CASE(T(a >> 3 & 15)); CASE(T(T(x << 2) >> 5));
    CASE(T(x << count | x >> (WIDTH - count) % WIDTH)); CASE(T(x >> 3 | y << (WIDTH - 3)));
    CASE(T(a & ~b)); CASE(T(a | b)); CASE(T(a ^ b)); CASE(a < 0 ? T(-x) : a);
    CASE(a < b ? a : b); CASE(a > b ? a : b);
    CASE((a < b) + 2 * (a <= 5) + 4 * (a == b) + 8 * (b >= 100) + 16 * (a != 1 && b > 1));
    CASE(__builtin_popcountg(x)); CASE(__builtin_clzg(x, WIDTH)); CASE(__builtin_ctzg(x, WIDTH));
    CASE(T(__builtin_elementwise_bitreverse(x))); CASE(T(__builtin_bswap64(x) >> (64 - WIDTH)));
    CASE(T((unsigned __int128)a * b >> WIDTH)); CASE(__builtin_mul_overflow(a, b, &product));
    CASE(T(__builtin_elementwise_add_sat(x, y)));
    CASE(canonical(float(a))); CASE(canonical(double(a))); CASE(canonical(_Float16(a)));
  }
  return UNKNOWN;
}

template <class F> DEVICE u64 floating(unsigned operation, F a, F b) {
  bool small = a > -100 && a < 100;
  CASES {
    CASE(canonical<F>(a + b)); CASE(canonical<F>(a - b)); CASE(canonical<F>(a * b));
    CASE(canonical<F>(a / b)); CASE(canonical<F>(1 / a)); CASE(canonical<F>(-a));
    CASE(canonical(__builtin_elementwise_abs(a))); CASE(canonical(__builtin_elementwise_sqrt(a)));
    CASE(sizeof(F) > 2 ? canonical(__builtin_elementwise_fma(a, b, a)) : 0);
    CASE(canonical(__builtin_elementwise_floor(a))); CASE(canonical(__builtin_elementwise_ceil(a)));
    CASE(canonical(__builtin_elementwise_trunc(a))); CASE(canonical(__builtin_elementwise_rint(a)));
    CASE(canonical(__builtin_elementwise_round(a)));
    CASE(canonical(__builtin_elementwise_copysign(a, b)));
    CASE(canonical(__builtin_elementwise_minimum(a, b)));
    CASE(canonical(__builtin_elementwise_maximum(a, b)));
    CASE((a < b) + 2 * !(a <= 1) + 4 * (a == b) + 8 * (b >= 2) + 16 * __builtin_isunordered(a, b));
    CASE(__builtin_fpclassify(0, 1, 2, 3, 4, a));
    CASE(canonical(float(a))); CASE(canonical(double(a))); CASE(canonical(_Float16(a)));
    CASE(small ? (signed char)a : 0); CASE(small ? short(a) : 0); CASE(small ? long(a) : 0);
    CASE(a >= 0 && double(a) < 4e9 ? unsigned(a) : 0); CASE(a >= 0 && double(a) < 1e19 ? u64(a) : 0);
  }
  return UNKNOWN;
}

template <class T, int N> DEVICE u64 packed(unsigned operation, u64 first, u64 second) {
  typedef T Vector __attribute__((ext_vector_type(N)));
  Vector a = bits_as<Vector>(first), b = bits_as<Vector>(second), result;
  switch (operation) {
    case 0: result = a + b; break;
    case 1: result = a * b - a; break;
    case 2: result = a < b ? a : b; break;
    case 3: result = a; result[0] = b[N - 1]; result[1] = a[0]; break;
    default: return UNKNOWN;
  }
  return bits_as<u64>(result != result ? Vector(0) : result);
}

struct Record { char tag; short counts[5]; u64 sum; };

NOINLINE Record updated(Record record, unsigned index) {
  record.counts[index % 5] += record.tag;
  record.sum += record.counts[(index + 2) % 5];
  return record;
}

NOINLINE unsigned collatz(unsigned value) {
  unsigned steps = 0;
  for (; value > 1; steps++) value = value & 1 ? 3 * value + 1 : value / 2;
  return steps;
}

NOINLINE u64 irreducible(u64 a, unsigned rounds) {
  if (a & 4) goto second;
first:
  a = a * 5 + collatz(a % 9);
  if (rounds-- == 0) return a;
second:
  a ^= a >> 7;
  if (a % 3 == 0 && rounds-- != 0) goto second;
  if (rounds + 1 != 0) goto first;
  return ~a;
}

NOINLINE u64 sorted_digits(u64 a) {
  unsigned char digits[16];
  for (int i = 0; i < 16; i++) {
    int j = i, digit = a >> 4 * i & 15;
    if (digit == 13) digit = 0;
    for (; j > 0 && digits[j - 1] > digit; j--) digits[j] = digits[j - 1];
    digits[j] = digit;
    if (i > 8 && digit == 11) return digits[i / 2];
  }
  return bits_as<u64>(*(Record *)digits) & 0xFF;
}

DEVICE short table[6] = {3, -1, 4, -1, 5};
DEVICE short *pointers[2] = {table + 1, table + 4};
static constexpr double constants[3] = {2.5, -1e300, 0.1};

DEVICE u64 program(unsigned operation, u64 a, u64 b) {
  __int128 wide = (__int128)a << 64 | b;
  CASES {
    CASE(collatz(a % 1000) + collatz(b % 50)); CASE(irreducible(a, b % 9)); CASE(sorted_digits(a ^ b));
    CASE(updated(updated({char(a), {1, 2, 3, short(b), 5}, b}, a), b).sum);
    CASE(table[a % 6] + *pointers[b % 2]); CASE(canonical(constants[a % 3]));
    CASE((wide + (wide >> b % 128)) >> 40); CASE((wide - a * (wide << 3)) >> 64);
    CASE((unsigned __int128)wide / (b | 1) >> 5);
  }
  return UNKNOWN;
}

DEVICE u64 evaluate(unsigned operation, u64 a, u64 b) {
  unsigned inner = operation / 16;
  switch (operation % 16) {
    case 0: return integer<signed char>(inner, a, b);
    case 1: return integer<unsigned char>(inner, a, b);
    case 2: return integer<short>(inner, a, b);
    case 3: return integer<unsigned short>(inner, a, b);
    case 4: return integer<int>(inner, a, b);
    case 5: return integer<unsigned>(inner, a, b);
    case 6: return integer<long>(inner, a, b);
    case 7: return integer<u64>(inner, a, b);
    case 8: return floating(inner, bits_as<_Float16>(a), bits_as<_Float16>(b));
    case 9: return floating(inner, bits_as<float>(a), bits_as<float>(b));
    case 10: return floating(inner, bits_as<double>(a), bits_as<double>(b));
    case 11: return packed<signed char, 4>(inner, a, b);
    case 12: return packed<short, 2>(inner, a, b);
    case 13: return packed<unsigned short, 4>(inner, a, b);
    case 14: return packed<_Float16, 2>(inner, a, b);
    default: return program(inner, a, b);
  }
}

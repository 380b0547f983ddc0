// Portable vectors.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "unroll.h"

#if defined(__AVX512F__)
constexpr int VECTOR_BYTES = 64;
#elif defined(__AVX2__)
constexpr int VECTOR_BYTES = 32;
#else
constexpr int VECTOR_BYTES = 16;
#endif

template <class T, int LANES>
struct VectorOf {
  typedef T type __attribute__((vector_size(LANES * sizeof(T))));
};

template <class Scalar>
struct Simd {
  using Real = Scalar;
  static constexpr int LANES = VECTOR_BYTES / sizeof(Real);
  using Reals = typename VectorOf<Real, LANES>::type;
  using Ints = decltype(Reals{} < Reals{});
  using Int = std::decay_t<decltype(Ints{}[0])>;

  static constexpr Real INFINITE = std::numeric_limits<Real>::infinity();
  static constexpr int WIDTH = std::numeric_limits<Real>::digits - 1;  // of the mantissa
  static constexpr int BIAS = std::numeric_limits<Real>::max_exponent - 1;
  static constexpr double LOG_2 = 0.693147180559945309417;

  static Reals all(Real value) { return Reals{} + value; }
  static Reals larger(Reals a, Reals b) { return a > b ? a : b; }
  static Reals smaller(Reals a, Reals b) { return a < b ? a : b; }

  static bool any(Ints mask) {
    Int found = 0;
    for (int lane = 0; lane < LANES; lane++) found |= mask[lane];
    return found;
  }

  // The exponent must be whole, and at most BIAS. A very low one or NaN gives zero.
  static Reals power_of_two(Reals exponent) {
    // Adding 2 ** WIDTH leaves the whole number in the lowest bits.
    Reals biased = larger(exponent, all(-BIAS)) + Real(BIAS + (int64_t{1} << WIDTH));
    using Bits = typename VectorOf<std::make_unsigned_t<Int>, LANES>::type;
    return (Reals)((Bits)biased << WIDTH);
  }

  static Reals floor_log2(Reals positive) {
    return __builtin_convertvector(((Ints)positive >> WIDTH) - BIAS, Reals);
  }

  // exp(x) as mantissa * 2 ** exponent. The exponent is whole, or -inf. NaN and +inf give a
  // mantissa of NaN, since a sum would lose an exponent of +inf.
  static void exp(Reals x, Reals& mantissa, Reals& exponent) {
    constexpr Real WHOLE = int64_t{1} << (WIDTH - 1);
    const Reals log2 = x * Real(1 / LOG_2);
    const Ints whole = larger(log2, -log2) >= WHOLE;
    exponent = whole ? log2 : (log2 + 3 * WHOLE) - 3 * WHOLE;
    const Reals rest = (whole & (log2 != INFINITE)) ? Reals{} : (log2 - exponent) * Real(LOG_2);
    constexpr int DEGREE = sizeof(Real) == 4 ? 7 : 13;
    mantissa = all(inverse_factorial(DEGREE));
    unroll<DEGREE>([&](auto k) {
      constexpr Real coefficient = inverse_factorial(DEGREE - 1 - k);
      mantissa = mantissa * rest + coefficient;
    });
  }

  // Entry at[lane] of each lane's array. The gather instruction is slower on many processors.
  template <class Entry>
  static Reals gather(const Entry* const (&arrays)[LANES], const Int* at) {
    return gather(arrays, at, indices<LANES>());
  }

  // Lanes FROM onwards of a and b, laid end to end.
  template <int FROM>
  static Reals window(Reals a, Reals b) {
    return window<FROM>(a, b, indices<LANES>());
  }

  // Lane k of the result combines all the lanes of rows[k].
  template <class Combine>
  static Reals fold(Reals (&rows)[LANES], Combine combine) {
    constexpr auto lanes = indices<LANES>();
    unroll<__builtin_ctz(LANES)>([&](auto round) {
      constexpr int half = LANES >> (round + 1);
      unroll<half>([&](auto k) {
        rows[k] = combine(keep<half, 0>(rows[k], rows[k + half], lanes),
                          keep<half, half>(rows[k], rows[k + half], lanes));
      });
    });
    return rows[0];
  }

  template <class Vector>
  static void transpose(Vector (&rows)[LANES]) {
    constexpr auto lanes = indices<LANES>();
    unroll<__builtin_ctz(LANES)>([&](auto round) {
      constexpr int block = 1 << round;
      unroll<LANES>([&](auto k) {
        if constexpr (!(k & block)) {
          const Vector a = rows[k], b = rows[k + block];
          rows[k] = keep<block, 0>(a, b, lanes), rows[k + block] = keep<block, block>(a, b, lanes);
        }
      });
    });
  }

 private:
  static constexpr double inverse_factorial(int k) { return k ? inverse_factorial(k - 1) / k : 1; }

  template <class Entry, int... K>
  static Reals gather(const Entry* const (&arrays)[LANES], const Int* at, Indices<K...>) {
    return Reals{Real(arrays[K][at[K]])...};
  }

  template <int... K, class Vector>
  static Vector shuffle(Vector a, Vector b) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, K...);
#else
    return __builtin_shuffle(a, b, Ints{K...});
#endif
  }

  template <int FROM, int... K>
  static Reals window(Reals a, Reals b, Indices<K...>) {
    return shuffle<(FROM + K)...>(a, b);
  }

  // Interleaves blocks of a and b: their even blocks if FROM is 0, and their odd ones if it is BLOCK.
  template <int BLOCK, int FROM, class Vector, int... K>
  static Vector keep(Vector a, Vector b, Indices<K...>) {
    return shuffle<(FROM + (K & BLOCK ? LANES + K - BLOCK : K))...>(a, b);
  }
};

// `window` on each vector of two records that are made of vectors.
template <class V, int FROM, class Record>
inline Record window_of(const Record& a, const Record& b) {
  constexpr int COUNT = sizeof(Record) / VECTOR_BYTES;
  typename V::Reals first[COUNT], second[COUNT];
  std::memcpy(first, &a, sizeof a), std::memcpy(second, &b, sizeof b);
  unroll<COUNT>([&](auto k) { first[k] = V::template window<FROM>(first[k], second[k]); });
  Record joined;
  std::memcpy(static_cast<void*>(&joined), first, sizeof joined);
  return joined;
}

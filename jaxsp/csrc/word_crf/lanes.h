// Vectors that run along one string, with a position or a word in each lane.
#pragma once

#include <algorithm>

#include "vectors.h"

using Floats = Simd<float>::Reals;
using Ints = Simd<float>::Ints;
constexpr int LANES = Simd<float>::LANES;

// The array must have LANES entries from here on. The pool's arrays are padded for this.
inline Ints load(const int32_t* from) {
  Ints found;
  std::memcpy(&found, from, sizeof found);
  return found;
}

inline Floats load(const float* from) {
  Floats found;
  std::memcpy(&found, from, sizeof found);
  return found;
}

inline Ints load(const uint8_t* from) {
  Ints found;
  for (int lane = 0; lane < LANES; lane++) found[lane] = from[lane];
  return found;
}

template <class Vector, class Entry>
inline void store(Entry* to, Vector values) {
  std::memcpy(to, &values, sizeof values);
}

inline Floats as_floats(Ints whole) { return __builtin_convertvector(whole, Floats); }
inline Floats where(Ints mask, Floats values) { return (Floats)(mask & (Ints)values); }
inline Floats where(Ints mask) { return where(mask, Floats{} + 1); }

inline Ints counting_from(int first) {
  Ints numbers;
  for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
  return numbers + first;
}

// Reduces each vector to one number. It transposes LANES vectors at a time to do so.
template <int COUNT, class Combine>
inline void across_lanes(const Floats (&vectors)[COUNT], float* results, Combine combine) {
  unroll<(COUNT + LANES - 1) / LANES>([&](auto group) {
    constexpr int first = group * LANES, size = std::min(LANES, COUNT - first);
    Floats block[LANES] = {};
    unroll<size>([&](auto k) { block[k] = vectors[first + k]; });
    const Floats combined = Simd<float>::fold(block, combine);
    std::memcpy(results + first, &combined, size * sizeof(float));
  });
}

template <int COUNT>
inline void sum_lanes(const Floats (&vectors)[COUNT], float* sums) {
  across_lanes(vectors, sums, [](Floats a, Floats b) { return a + b; });
}

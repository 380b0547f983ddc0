// Loops that the compiler unrolls. The CUDA kernel includes this, so it uses no standard header.
#pragma once

#ifdef __CUDACC__
#define INLINE __forceinline__
#else
#define INLINE inline
#endif

template <int VALUE>
struct Constant {
  constexpr operator int() const { return VALUE; }
};

template <int... K>
struct Indices {
  template <int... REST>
  constexpr Indices<K..., (int(sizeof...(K)) + REST)...> then(Indices<REST...>) const { return {}; }

  template <class Body>
  static INLINE void call_with_each(Body& body) {
    // Clang limits a fold expression to 256 terms, but not an array.
    [[maybe_unused]] const int in_order[] = {0, (body(Constant<K>{}), 0)...};
  }
};

// Indices<0, ..., COUNT - 1>. Halving keeps the recursion within every compiler's limit.
template <int COUNT>
constexpr auto indices() {
  if constexpr (COUNT <= 0) return Indices<>{};
  else if constexpr (COUNT == 1) return Indices<0>{};
  else return indices<COUNT / 2>().then(indices<COUNT - COUNT / 2>());
}

// Calls body(0) to body(COUNT - 1) with constants, which can index the tables of machine.h.
template <int COUNT, class Body>
INLINE void unroll(Body&& body) {
  decltype(indices<COUNT>())::call_with_each(body);
}

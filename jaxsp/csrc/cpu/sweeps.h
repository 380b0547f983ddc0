// Sweeps a tile on plain floats, and again on numbers of wider range if those overflow or underflow.
#pragma once

#include <atomic>

#include "backward.h"
#include "paths.h"

constexpr int64_t CELLS_WORTH_FREEING = 1'000'000;

// Some emulators never raise the flags that report an overflow or an underflow.
inline bool flags_work() {
  static const bool found = [] {
    volatile float value = 1e-30f;
    std::feclearexcept(OUT_OF_RANGE);
    value = value * value;
    return std::fetestexcept(FE_UNDERFLOW) != 0;
  }();
  return found;
}

inline uint64_t new_batch() {
  static std::atomic<uint64_t> batches{0};
  return ++batches;
}

template <class Number>
struct Total : Forward<Number> {
  bool run(const Tile& tile) {
    this->load(tile, false);
    if (!this->sweep(nullptr)) return false;
    this->write_total(this->total());
    return this->in_range();
  }
};

// Returns false, leaving the results to a wider number, if this one's range was not enough.
template <Task TASK, class Number>
bool sweep_with(const Tile& tile) {
  using Sweep = std::conditional_t<TASK == TOTAL, Total<Number>,
                                   std::conditional_t<TASK == PATH, Paths<Number>, Backward<Number>>>;
  // Buffers outlast the call, since fresh pages cost more than a short sweep.
  static thread_local std::vector<Sweep> kept;
  if (kept.empty()) kept = std::vector<Sweep>(1);
  if (Number::NARROW && std::fetestexcept(OUT_OF_RANGE)) std::feclearexcept(OUT_OF_RANGE);
  const bool exact = kept[0].run(tile);
  const auto& layout = kept[0].layout;
  if (int64_t{layout.steps} * layout.all_columns > CELLS_WORTH_FREEING) kept.clear();
  return exact;
}

template <Task TASK, bool BEST, class Real = Input>
void sweep_tile(const Tile& tile) {
  constexpr int LANES = Simd<Real>::LANES;
  constexpr bool DUAL = TASK == CURVATURE;
  if (tile.size > 1 && Layout<Simd<Real>>::better_alone(tile)) {
    for (int k = 0; k < tile.size; k++) sweep_tile<TASK, BEST, Real>(tile.part(k, 1));
  } else if constexpr (BEST) {
    sweep_with<TASK, Best<Real>>(tile);
  } else {
    if (flags_work() && sweep_with<TASK, Plain<Real, DUAL>>(tile)) return;
    // Far from the diagonal, a long pair's values grow fast along a row. Half a row may still fit.
    const bool is_long = tile.pairs[0].n > 4 * MAX_WIDTH;
    if (is_long && flags_work() && sweep_with<TASK, Plain<Real, DUAL>>(tile.narrowed())) return;
    if constexpr (sizeof(Real) < sizeof(double)) {
      bool exact = flags_work();
      for (int first = 0; exact && first < tile.size; first += LANES / 2) {
        exact = sweep_with<TASK, Plain<double, DUAL>>(tile.part(first, LANES / 2));
      }
      if (exact) return;
    }
    sweep_with<TASK, Scaled<Real, DUAL>>(tile);
  }
}

// A tile sweeps as far as its longest strings, so this sorts by n, and then each group by m.
inline void sort_into_tiles(Pair* pairs, int size) {
  auto sort_by = [](int Pair::*length, Pair* list, int count) {
    auto shorter = [=](const Pair& a, const Pair& b) { return a.*length < b.*length; };
    if (!std::is_sorted(list, list + count, shorter)) std::sort(list, list + count, shorter);
  };
  constexpr int LANES = Simd<Input>::LANES;
  sort_by(&Pair::n, pairs, size);
  const int group = LANES * std::max(1, int(std::sqrt(size / LANES)));
  for (int k = 0; k < size; k += group) sort_by(&Pair::m, pairs + k, std::min(group, size - k));
}

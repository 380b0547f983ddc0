// What the word CRF observes of a pair. None of it depends on the weights.
// jaxsp/models/word_crf/evidence.py is the definition.
#pragma once

#include "side.h"
#include "word_alignment.h"

constexpr int PAIR_FEATURES = 4, WHOLE_FEATURES = 2 * SIDE_FEATURES + PAIR_FEATURES;

// One pair's dense features. jaxsp/models/word_crf/native.py reads them as NumPy records.
struct Evidence {
  float whole[WHOLE_FEATURES], aligned[2][ALIGNMENT_FEATURES], positions[2][POSITION_FEATURES];
  float length, equal, one_slip;
};

// Each pair's list of buckets, end to end. native.py describes the arrays.
struct BucketRows {
  int64_t *buckets, *starts;
  float* values;

  // Ends a row, once its buckets have been written from `starts[row]` on.
  void end_row(int row, int count) const {
    starts[row + 1] = starts[row] + count;
    values[row] = (count > 0) / std::sqrt(float(std::max(count, 1)));
  }
};

// Whether the strings differ in at most two neighbouring characters, and agree in more than that.
inline bool is_one_slip(const Side& x, const Side& y) {
  const int shorter = std::min(x.length, y.length), longer = std::max(x.length, y.length);
  int front = 0, back = 0;
  while (front < shorter && x.code[1 + front] == y.code[1 + front]) front++;
  while (front + back < shorter && x.code[x.length - back] == y.code[y.length - back]) back++;
  return longer - front - back <= std::min(2, front + back - 1);
}

// Fills in all but the features of word alignment.
__attribute__((noinline, flatten)) inline void summarise(Sides& sides, const Rarities& rarities,
                                                         bool has_corpus, Evidence& found) {
  for (int k = 0; k < 2; k++) {
    sides[k].summarise(rarities, sides[1 - k], found.positions[k], found.whole + k * SIDE_FEATURES);
  }
  const auto& [x, y] = sides;
  const float *of_x = found.whole, *of_y = found.whole + SIDE_FEATURES;
  const float of_both[] = {
      std::sqrt(of_x[0] * of_y[0]),
      std::sqrt(of_x[1] * of_y[1]),
      float(std::min(x.length, y.length)) / std::max({x.length, y.length, 1}),
      float(has_corpus),
  };
  static_assert(sizeof of_both == PAIR_FEATURES * sizeof(float));
  std::copy_n(of_both, PAIR_FEATURES, found.whole + 2 * SIDE_FEATURES);
  for (float& feature : found.whole) feature = 2 * feature - 1;
  found.length = x.length + y.length;
  found.equal = x.identity == y.identity;
  found.one_slip = is_one_slip(x, y);
}

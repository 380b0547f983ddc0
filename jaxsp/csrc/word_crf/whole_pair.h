// The word CRF's log-odds apart from its lattice, as in jaxsp/models/word_crf.py, and their gradient.
#pragma once

#include "weights.h"

class WholePair {
  using V = Simd<float>;
  static constexpr int VECTORS = (HIDDEN + V::LANES - 1) / V::LANES;

 public:
  explicit WholePair(const Weights& weights) : weights(weights), gain(std::exp(weights.gain)) {
    for (int f = 0; f < WHOLE_FEATURES; f++) {
      std::memcpy(hidden[f], weights.hidden[f], sizeof weights.hidden[f]);
    }
    for (int f = 0; f < 2 * ALIGNMENT_FEATURES; f++) {
      std::memcpy(aligned_hidden[f], weights.aligned_hidden[f], sizeof weights.aligned_hidden[f]);
    }
    std::memcpy(offsets, weights.offsets, sizeof weights.offsets);
  }

  // What the lattice's total and the positions' scores are multiplied by.
  float scale(const Evidence& pair) const {
    return gain * 12 / (pair.sides[0].length + pair.sides[1].length + 12);
  }

  float score(const Evidence& pair) const {
    float active[VECTORS * V::LANES], words = 0, word_pairs = 0;
    activate(pair, active);
    for (const Side& side : pair.sides) {
      side.for_buckets([&](int bucket, int unshared) { words += unshared * weights.words[bucket]; });
    }
    for (int k = 0; k < pair.words.pairs; k++) word_pairs += weights.word_pairs[pair.words.buckets[k]];
    return scale(pair) * positions(pair) + dot<WHOLE_FEATURES>(pair.whole, weights.linear) +
           dot<HIDDEN>(active, weights.output) + weights.bias + words * per_word(pair) +
           weights.equal * equal(pair) + word_pairs * per_word_pair(pair) +
           dot<2 * ALIGNMENT_FEATURES>(pair.words.features, weights.aligned);
  }

  // Adds `slope` times the gradient of the log-odds, but for the lattice's own weights.
  void credit(const Evidence& pair, float lattice_total, float slope, Gradient& gradient) const {
    float active[VECTORS * V::LANES], before[HIDDEN];
    activate(pair, active);
    for (int h = 0; h < HIDDEN; h++) {
      before[h] = slope * weights.output[h] * (1 - active[h] * active[h]);
      gradient.output[h] += slope * active[h], gradient.offsets[h] += before[h];
    }
    for (int f = 0; f < WHOLE_FEATURES; f++) {
      gradient.linear[f] += slope * pair.whole[f];
      for (int h = 0; h < HIDDEN; h++) gradient.hidden[f][h] += before[h] * pair.whole[f];
    }
    for (int f = 0; f < 2 * ALIGNMENT_FEATURES; f++) {
      if (const float feature = pair.words.features[f]) {
        gradient.aligned[f] += slope * feature;
        for (int h = 0; h < HIDDEN; h++) gradient.aligned_hidden[f][h] += before[h] * feature;
      }
    }
    const float of_word_pair = slope * per_word_pair(pair);
    for (int k = 0; k < pair.words.pairs; k++) gradient.word_pairs[pair.words.buckets[k]] += of_word_pair;
    const float scaled = slope * scale(pair), of_word = slope * per_word(pair);
    for (int k = 0; k < 2; k++) {
      const Side& side = pair.sides[k];
      for (int f = 0; f < POSITION_FEATURES; f++) gradient.positions[k][f] += scaled * side.totals[f];
      side.for_buckets([&](int bucket, int unshared) { gradient.words[bucket] += unshared * of_word; });
    }
    gradient.gain += scaled * (lattice_total + positions(pair));
    gradient.equal += slope * equal(pair), gradient.bias += slope;
  }

 private:
  template <int SIZE>
  static float dot(const float* a, const float* b) {
    Floats products{};
    float sum = 0;
    for (int k = 0; k + LANES <= SIZE; k += LANES) products += load(a + k) * load(b + k);
    for (int k = SIZE / LANES * LANES; k < SIZE; k++) sum += a[k] * b[k];
    for (int lane = 0; lane < LANES; lane++) sum += products[lane];
    return sum;
  }

  static bool equal(const Evidence& pair) { return pair.sides[0].identity == pair.sides[1].identity; }

  static float per_word(const Evidence& pair) {
    int words = 0;
    for (const Side& side : pair.sides) side.for_buckets([&](int, int unshared) { words += unshared; });
    return 1 / std::sqrt(float(std::max(words, 1)));
  }

  static float per_word_pair(const Evidence& pair) { return 1 / std::sqrt(float(std::max(pair.words.pairs, 1))); }

  float positions(const Evidence& pair) const {
    return dot<POSITION_FEATURES>(pair.sides[0].totals, weights.positions[0]) +
           dot<POSITION_FEATURES>(pair.sides[1].totals, weights.positions[1]);
  }

  __attribute__((flatten)) void activate(const Evidence& pair, float* active) const {
    V::Reals sums[VECTORS], odd[VECTORS];  // two sums need not wait for each other
    unroll<VECTORS>([&](auto v) { sums[v] = offsets[v], odd[v] = Floats{}; });
    static_assert(WHOLE_FEATURES % 2 == 0);
    auto add = [&](const auto& rows, const float* features, int count) {
      for (int f = 0; f < count; f += 2) {
        unroll<VECTORS>([&](auto v) {
          sums[v] += rows[f][v] * features[f], odd[v] += rows[f + 1][v] * features[f + 1];
        });
      }
    };
    add(hidden, pair.whole, WHOLE_FEATURES), add(aligned_hidden, pair.words.features, 2 * ALIGNMENT_FEATURES);
    unroll<VECTORS>([&](auto v) {
      // Past ten, tanh is one to rounding.
      V::Reals mantissa, exponent;
      V::exp(2 * V::smaller(V::all(10), V::larger(V::all(-10), sums[v] + odd[v])), mantissa, exponent);
      sums[v] = 1 - 2 / (mantissa * V::power_of_two(exponent) + 1);
    });
    std::memcpy(active, sums, sizeof sums);
  }

  const Weights& weights;
  const float gain;
  V::Reals hidden[WHOLE_FEATURES][VECTORS] = {}, offsets[VECTORS] = {};
  V::Reals aligned_hidden[2 * ALIGNMENT_FEATURES][VECTORS] = {};
};

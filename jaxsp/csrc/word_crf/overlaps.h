// What two strings share and where they clash, with no weights.
// jaxsp/models/overlaps.py is the definition.
#pragma once

#include "evidence.h"

enum Overlap { COSINE, CONTAINMENT, WORDS_COVERED, ONE_SLIP, NUMBERS_CLASH, WORDS_REPLACED, OVERLAPS };

inline float rare_trigrams_shared(const Side& side, const Rarities& rarities) {
  Floats sums[2] = {};
  for (int first = 1; first <= side.length; first += LANES) {
    const Characters c = side.characters(first, rarities);
    sums[0] += where(c.shared_trigram, c.rarity * c.rarity), sums[1] += where(c.in_word, c.rarity * c.rarity);
  }
  float sum[2];
  sum_lanes(sums, sum);
  return sum[0] / (sum[1] + 1e-6f);
}

inline float words_covered(const Side& side, const float* aligned) {
  int shared = 0;
  for (int run = 1; run < side.runs; run++) shared += side.shared_word[run] != 0;
  const float equal = shared / (side.runs - 1 + 1e-6f);
  return equal + (1 - equal) * aligned[SHARE_ALIGNED] / 2;
}

inline void measure_overlaps(Evidence& pair, const Rarities& rarities, SharedHashes& hashes,
                             WordAligner& aligner, float* found) {
  auto& [x, y] = pair.sides;
  pair.find_shared(hashes);
  x.rare_words = y.rare_words = 1;  // of which no feature here makes use
  aligner.align(pair.sides, hashes, pair.words);
  const float *words = pair.words.features, *others = words + ALIGNMENT_FEATURES;
  found[NUMBERS_CLASH] = words[NUMBERS_DIFFER] + words[ROMANS_DIFFER] + words[LETTERS_DIFFER] > 0;
  auto is_replaced = [](const float* own) { return own[UNALIGNED] > 0 && own[RAREST_UNALIGNED] / 2 > 0.2f; };
  found[WORDS_REPLACED] = is_replaced(words) && is_replaced(others);
  found[WORDS_COVERED] = words_covered(x, words) * words_covered(y, others);

  const float of_x = rare_trigrams_shared(x, rarities), of_y = rare_trigrams_shared(y, rarities);
  const int shorter = std::min(x.length, y.length), longer = std::max(x.length, y.length);
  int front = 0, back = 0;
  while (front < shorter && x.code[1 + front] == y.code[1 + front]) front++;
  while (front + back < shorter && x.code[x.length - back] == y.code[y.length - back]) back++;
  found[COSINE] = std::sqrt(of_x * of_y), found[CONTAINMENT] = std::max(of_x, of_y);
  found[ONE_SLIP] = longer - front - back <= std::min(2, front + back - 1);
}

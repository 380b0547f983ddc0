// What the word CRF observes of a pair. jaxsp/models/evidence.py is the definition.
#pragma once

#include "side.h"
#include "word_alignment.h"

struct Evidence {
  Side sides[2];
  float whole[WHOLE_FEATURES];
  WordAlignment words;

  void point_at(const Pool& pool, const int32_t* ids) {
    sides[0].point_at(pool, ids[0]), sides[1].point_at(pool, ids[1]);
  }

  void find_shared(SharedHashes& hashes) {
    auto& [x, y] = sides;
    hashes.find(x.word, x.runs, x.shared_word.data(), y.word, y.runs, y.shared_word.data());
    hashes.find(x.prefix, x.runs, x.shared_prefix.data(), y.prefix, y.runs, y.shared_prefix.data());
    hashes.find(x.trigram, x.length + 1, x.shared_trigram.data(), y.trigram, y.length + 1,
                y.shared_trigram.data());
  }

  __attribute__((noinline, flatten)) void summarise(const Rarities& rarities, bool has_corpus) {
    for (int k = 0; k < 2; k++) sides[k].summarise(rarities, sides[1 - k], whole + k * SIDE_FEATURES);
    const int n = sides[0].length, m = sides[1].length;
    float* both = whole + 2 * SIDE_FEATURES;
    for (int k = 0; k < 2; k++) both[k] = std::sqrt(whole[k] * whole[SIDE_FEATURES + k]);
    both[2] = float(std::min(n, m)) / std::max({n, m, 1}), both[3] = has_corpus;
    for (float& feature : whole) feature = 2 * feature - 1;
  }
};

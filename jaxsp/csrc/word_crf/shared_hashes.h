// Finds which hashes of two lists occur in the other, in time linear in their lengths.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "lanes.h"

class SharedHashes {
 public:
  // Sets each entry of a_found and b_found to -1 or 0. A hash of zero is never found.
  // All four arrays need 2 * LANES spare entries.
  void find(const int32_t* a, int n, int32_t* a_found, const int32_t* b, int m, int32_t* b_found) {
    if (std::min(n, m) > FEW) return probe(a, n, a_found, b, m, b_found);
    scan(a, n, a_found, b, m), scan(b, m, b_found, a, n);
  }

 private:
  // A list that fills only a few vectors is quicker to compare whole than to put in a table.
  static constexpr int FEW = 4 * LANES;

  static void scan(const int32_t* hashes, int size, int32_t* found, const int32_t* others, int count) {
    for (int first = 0; first < size; first += 2 * LANES) {
      const Ints low = load(hashes + first), high = load(hashes + first + LANES);
      Ints low_found{}, high_found{};
      for (int k = 0; k < count; k++) low_found |= low == others[k], high_found |= high == others[k];
      store(found + first, low_found & (low != 0)), store(found + first + LANES, high_found & (high != 0));
    }
  }

  void probe(const int32_t* a, int n, int32_t* a_found, const int32_t* b, int m, int32_t* b_found) {
    // The table is mostly empty, so that a probe seldom takes a branch.
    const int bits = std::max(10, 35 - __builtin_clz(n));
    if (table.size() < size_t{1} << bits) table.resize(size_t{1} << bits);
    Entry* const entries = table.data();
    auto slot_of = [=](uint32_t key) {
      uint32_t slot = key & ((1u << bits) - 1);
      while (__builtin_expect(std::min(entries[slot].key, entries[slot].key ^ key), 0)) {
        slot = (slot + 1) & ((1u << bits) - 1);
      }
      return slot;
    };
    // Until the end, a_found holds each hash's slot.
    for (int i = 0; i < n; i++) entries[a_found[i] = slot_of(a[i])] = {uint32_t(a[i]), 0};
    for (int j = 0; j < m; j++) {
      Entry& entry = entries[slot_of(b[j])];
      b_found[j] = entry.found = -(entry.key != 0);
    }
    for (int i = 0; i < n; i++) {
      Entry& entry = entries[a_found[i]];
      a_found[i] = entry.found & -(a[i] != 0), entry.key = 0;
    }
  }

  struct Entry {
    uint32_t key;
    int32_t found;
  };
  std::vector<Entry> table;
};

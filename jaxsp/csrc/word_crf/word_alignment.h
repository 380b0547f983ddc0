// Aligns each word that only one string has with the other's, in any order.
// jaxsp/models/word_alignment.py is the definition.
#pragma once

#include "side.h"

// In the order of models/word_crf/weights.py. Those from UNALIGNED on count words, or ideographs.
enum AlignmentFeature {
  RARE_WORDS_ALIGNED, SHARE_ALIGNED, RAREST_UNALIGNED, FIRST_ALIGNED, LAST_ALIGNED, NEAREST_NUMBER,
  ACRONYM, WHOLE_ACRONYM, UNALIGNED, SIMILAR, LOOK_ALIKE, NICKNAMES, ABBREVIATIONS, INITIALS,
  SPELT_OUT, NUMBERS_DIFFER, ROMANS_DIFFER, LETTERS_DIFFER, IDEOGRAPHS_SHARED, IDEOGRAPHS_UNSHARED,
  ALIGNMENT_FEATURES,
};
constexpr int MOST_WORDS = 15, MOST_LETTERS = 16, WORD_PAIR_BUCKETS = 1 << 14, NICKNAME_SLOTS = 1 << 15;

struct WordAlignment {
  float features[2 * ALIGNMENT_FEATURES];
  int pairs;
  uint16_t buckets[MOST_WORDS * MOST_WORDS];
};

class WordAligner {
 public:
  WordAligner(const Pool& pool, const Rarities& rarities) : pool(pool), rarities(rarities) {
    for (int byte = 0; byte < 256; byte++) read_as[byte] = byte;
    for (int k = 0; k < 5; k++) read_as[int("01i58"[k])] = "ollsb"[k];
  }

  __attribute__((noinline, flatten)) void align(Side (&sides)[2], SharedHashes& hashes, WordAlignment& found) {
    for (int k = 0; k < 2; k++) read_words(sides[k], unshared[k]);
    auto& [x, y] = unshared;
    found.pairs = 0;
    if (x.count && y.count) {
      // The last lane, and the last row, hold the initials.
      for_letters(y, [&](int lane, int place, int code, int look) {
        by_code[code][lane] |= 1 << place, by_look[look][lane] |= 1 << place;
      });
      for (int a = 0; a < x.count; a++) {
        const Bits unmatched = take_letters(x.words[a]);
        for (int b = 0; b < y.count; b++) compare(x.words[a], y.words[b], matched(unmatched[b]), found);
        x.words[a].in_initials = matched(unmatched[MOST_WORDS]);
      }
      const Bits unmatched = take_letters(x.words[MOST_WORDS]);
      for (int b = 0; b < y.count; b++) y.words[b].in_initials = matched(unmatched[b]);
      for_letters(y, [&](int, int, int code, int look) { by_code[code] = by_look[look] = Bits{}; });
    }
    std::fill_n(found.features, 2 * ALIGNMENT_FEATURES, 0.f);
    if (pool.glyph != pool.code) count_ideographs(sides, hashes, found.features);
    for (int k = 0; k < 2; k++) {
      summarise(unshared[k], unshared[1 - k].count, sides[k].rare_words, found.features + k * ALIGNMENT_FEATURES);
    }
  }

 private:
  // A lane for each word, and a bit for each of its letters.
  typedef uint16_t Bits __attribute__((vector_size(32), aligned(2)));

  struct Word {
    uint8_t code[MOST_LETTERS], look[MOST_LETTERS];
    int first, stop;  // the letters that count: leading zeros do not
    int32_t id;
    int flags, in_initials;
    bool is_roman;
    float rarity, aligned, nearest_number;
    uint32_t marks;  // a bit for each feature that counts it

    int size() const { return stop - first; }
  };

  struct Unshared {
    Word words[MOST_WORDS + 1];
    int count;
  };

  static uint8_t as_byte(int32_t code) { return code < 128 ? code : 128 + code % 128; }
  static int matched(uint16_t unmatched) { return MOST_LETTERS - __builtin_popcount(unmatched); }

  void read_words(const Side& side, Unshared& found) const {
    Word& initials = found.words[MOST_WORDS];
    int count = 0;
    for (int run = 1, at = side.run_size[0]; run < side.runs && count < MOST_WORDS; at += side.run_size[run++]) {
      if (side.shared_word[run]) continue;
      Word& word = found.words[count];
      word.stop = std::min<int>(side.word_size[run], MOST_LETTERS);
      for (int k = 0; k < MOST_LETTERS; k++) word.code[k] = as_byte(side.code[at + k]);
      for (int k = 0; k < word.stop; k++) word.look[k] = read_as[as_byte(side.glyph[at + k])];
      for (word.first = 0; word.first < word.stop && word.code[word.first] == '0';) word.first++;
      auto is_numeral = [](uint8_t code) { return code == 'i' || code == 'v' || code == 'x'; };
      word.is_roman = word.size() && std::all_of(word.code + word.first, word.code + word.stop, is_numeral);
      word.id = side.word[run], word.flags = side.word_flags[run], word.rarity = rarities.of(side.word_count[run]);
      word.aligned = word.nearest_number = word.marks = word.in_initials = 0;
      initials.code[count] = word.code[0], initials.look[count++] = word.look[0];
    }
    initials.first = 0, initials.stop = found.count = count;
  }

  template <class Visit>
  static void for_letters(const Unshared& own, Visit visit) {
    for (int k = 0; k <= own.count; k++) {
      const int lane = k < own.count ? k : MOST_WORDS;
      const Word& word = own.words[lane];
      for (int place = word.first; place < word.stop; place++) visit(lane, place, word.code[place], word.look[place]);
    }
  }

  // Hyyrö's algorithm. The bits that it clears in a lane count the longest common subsequence.
  Bits take_letters(const Word& word) const {
    Bits unmatched = ~Bits{};
    for (int k = word.first; k < word.stop; k++) {
      const Bits equal = unmatched & (by_code[word.code[k]] | by_look[word.look[k]]);
      unmatched = (unmatched + equal) | (unmatched - equal);
    }
    return unmatched;
  }

  bool are_nicknames(int32_t key) const {
    int slot = key & (NICKNAME_SLOTS - 1);
    while (pool.nicknames[slot] && pool.nicknames[slot] != key) slot = (slot + 1) & (NICKNAME_SLOTS - 1);
    return pool.nicknames[slot];
  }

  void compare(Word& a, Word& b, int common, WordAlignment& found) const {
    constexpr float NICKNAME = 0.8f, ABBREVIATION = 0.7f;
    const uint32_t mixed = (uint32_t(a.id) + uint32_t(b.id)) * 0x9E3779B1u;
    const int32_t key = (mixed ^ mixed >> 15) | 1 << 30;
    found.buckets[found.pairs++] = std::max(key & (WORD_PAIR_BUCKETS - 1), 1);

    const int n = a.size(), m = b.size(), total = std::max(n + m, 1);
    const bool alike = (common == n) & (common == m), nicknames = are_nicknames(key);
    const bool numbers = !alike & bool(a.flags & b.flags & HAS_DIGIT), romans = !alike & a.is_roman & b.is_roman;
    const bool spelt = !alike & !numbers & !romans, same_start = spelt & (a.code[0] == b.code[0]);
    const bool a_shortened = same_start & (common == n), b_shortened = same_start & (common == m);
    const float each = 1.f / total;
    const float worth = std::max({float(alike), spelt * std::max(4 * common - total, 0) * each,
                                  NICKNAME * nicknames, ABBREVIATION * (a_shortened | b_shortened)});
    const uint32_t marks = (spelt & (8 * common >= 3 * total)) << SIMILAR | alike << LOOK_ALIKE |
                           nicknames << NICKNAMES | numbers << NUMBERS_DIFFER | romans << ROMANS_DIFFER |
                           (spelt & (n == 1) & (m == 1)) << LETTERS_DIFFER;
    auto record = [&](Word& word, bool shortened, bool spelt_out) {
      word.aligned = std::max(word.aligned, worth);
      word.nearest_number = std::max(word.nearest_number, numbers * 2 * common * each);
      word.marks |= marks | (shortened & (word.size() > 1)) << ABBREVIATIONS |
                    (shortened & (word.size() == 1)) << INITIALS | spelt_out << SPELT_OUT;
    };
    record(a, a_shortened, b_shortened), record(b, b_shortened, a_shortened);
  }

  void count_ideographs(const Side (&sides)[2], SharedHashes& hashes, float* features) {
    int counts[2] = {};
    for (int k = 0; k < 2; k++) {
      for (auto* list : {&ideographs[k], &in_other[k]}) grow(*list, sides[k].length + 2 * LANES);
      for (int at = 1; at <= sides[k].length; at++) {
        const int32_t glyph = sides[k].glyph[at];
        if (glyph >= 0x3400 && glyph < 0xA000) ideographs[k][counts[k]++] = glyph;
      }
    }
    if (!counts[0] || !counts[1]) return;
    hashes.find(ideographs[0].data(), counts[0], in_other[0].data(), ideographs[1].data(), counts[1], in_other[1].data());
    for (int k = 0; k < 2; k++, features += ALIGNMENT_FEATURES) {
      features[IDEOGRAPHS_UNSHARED] = std::count(in_other[k].begin(), in_other[k].begin() + counts[k], 0);
      features[IDEOGRAPHS_SHARED] = counts[k] - features[IDEOGRAPHS_UNSHARED];
    }
  }

  static void summarise(const Unshared& own, int others, float rare_words, float* features) {
    auto keep_most = [&](int feature, float value) { features[feature] = std::max(features[feature], value); };
    int acronym = 0;
    for (int k = 0; k < own.count; k++) {
      const Word& word = own.words[k];
      features[RARE_WORDS_ALIGNED] += word.rarity * word.rarity * word.aligned;
      features[SHARE_ALIGNED] += word.aligned;
      keep_most(RAREST_UNALIGNED, word.rarity * (1 - word.aligned));
      keep_most(FIRST_ALIGNED, word.aligned * bool(word.flags & FIRST_WORD));
      keep_most(LAST_ALIGNED, word.aligned * bool(word.flags & LAST_WORD));
      keep_most(NEAREST_NUMBER, word.nearest_number);
      if (word.size() > 1 && word.in_initials == word.size()) acronym = std::max(acronym, word.size());
      features[UNALIGNED] += word.aligned == 0;
      for (uint32_t marks = word.marks; marks; marks &= marks - 1) features[__builtin_ctz(marks)]++;
    }
    features[RARE_WORDS_ALIGNED] /= rare_words + 1e-6f, features[SHARE_ALIGNED] /= std::max(own.count, 1);
    features[ACRONYM] = float(acronym) / std::max(others, 1);
    features[WHOLE_ACRONYM] = (own.count == 1 && acronym == others) * acronym / (acronym + 2.f);
    for (int f = UNALIGNED; f < ALIGNMENT_FEATURES; f++) features[f] /= features[f] + 1;
    for (int f = 0; f < ALIGNMENT_FEATURES; f++) features[f] *= 2;
  }

  const Pool& pool;
  const Rarities& rarities;
  uint8_t read_as[256];
  Bits by_code[256] = {}, by_look[256] = {};
  Unshared unshared[2];
  std::vector<int32_t> ideographs[2], in_other[2];
};

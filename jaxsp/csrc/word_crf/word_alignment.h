// Aligns each word that only one string has with the other's, in any order.
// jaxsp/models/word_crf/word_alignment.py is the definition.
#pragma once

#include "side.h"
#include "tile.h"

// In the order of models/word_crf/weights.py. Those from UNALIGNED on count words, or ideographs.
enum AlignmentFeature {
  RARE_WORDS_ALIGNED, SHARE_ALIGNED, RAREST_UNALIGNED, FIRST_ALIGNED, LAST_ALIGNED, NEAREST_NUMBER,
  ACRONYM, WHOLE_ACRONYM, UNALIGNED, SIMILAR, LOOK_ALIKE, NICKNAMES, ABBREVIATIONS, INITIALS,
  SPELT_OUT, NUMBERS_DIFFER, ROMANS_DIFFER, LETTERS_DIFFER, IDEOGRAPHS_SHARED, IDEOGRAPHS_UNSHARED,
  ALIGNMENT_FEATURES,
};
constexpr int MOST_WORDS = 15, MOST_LETTERS = 16, WORD_PAIR_BUCKETS = 1 << 14, NICKNAME_SLOTS = 1 << 15;

class WordAligner {
 public:
  WordAligner(const Pool& pool, const Rarities& rarities) : pool(pool), rarities(rarities) {}

  // Writes both strings' features, and a bucket for each pair of unshared words. Returns how many.
  __attribute__((noinline, flatten)) int align(const Sides& sides, SharedHashes& hashes,
                                               float (*features)[ALIGNMENT_FEATURES], int64_t* buckets) {
    for (int k = 0; k < 2; k++) read_words(sides[k], unshared[k]);
    auto& [x, y] = unshared;
    if (x.count && y.count) {
      for (int a = 0; a < x.count; a++) {
        for (int b = 0; b < y.count; b++) {
          __builtin_prefetch(pool.nicknames + (pair_hash(x.words[a], y.words[b]) & (NICKNAME_SLOTS - 1)));
        }
      }
      const int marked = mark_letters(y);
      for (int a = 0; a < x.count; a++) {
        const Bits unmatched = take_letters(x.words[a]);
        for (int b = 0; b < y.count; b++) *buckets++ = compare(x.words[a], y.words[b], matched(unmatched[b]));
        x.words[a].in_initials = matched(unmatched[MOST_WORDS]);
      }
      const Bits unmatched = take_letters(x.words[MOST_WORDS]);
      for (int b = 0; b < y.count; b++) y.words[b].in_initials = matched(unmatched[b]);
      for (int k = 0; k < marked; k++) by_code[letters[k][0]] = by_look[letters[k][1]] = Bits{};
    }
    for (int k = 0; k < 2; k++) std::fill_n(features[k], ALIGNMENT_FEATURES, 0.f);
    if (pool.glyph != pool.code) count_ideographs(sides, hashes, features);
    for (int k = 0; k < 2; k++) summarise(unshared[k], unshared[1 - k].count, sides[k].rare_words, features[k]);
    return x.count * y.count;
  }

 private:
  // A lane for each word, and a bit for each of its letters.
  typedef uint16_t Bits __attribute__((vector_size(32), aligned(2)));
  // A lane for each letter of one word.
  typedef uint8_t Letters __attribute__((vector_size(MOST_LETTERS)));
  typedef int32_t Codes __attribute__((vector_size(4 * MOST_LETTERS)));

  struct Word {
    Letters code, look;
    int first, stop;  // the range of its letters, without leading zeros
    int32_t id;
    int flags, in_initials;
    bool is_roman;
    float rarity, aligned, nearest_number;
    uint32_t marks;  // a bit for each counting feature that this word adds to

    int size() const { return stop - first; }
  };

  struct Unshared {
    Word words[MOST_WORDS + 1];  // the last is made of the others' initials
    int count;
  };

  // ASCII keeps its code, and other characters share the 128 codes above it.
  static Letters as_bytes(const int32_t* from) {
    Codes codes;
    std::memcpy(&codes, from, sizeof codes);
    return __builtin_convertvector((codes & 127) | ((127 - codes) >> 31 & 128), Letters);
  }

  // Replaces each character that OCR misreads, as MISREAD and READ_AS in jaxsp/text/glyphs.py do.
  static Letters as_read(Letters look) {
    unroll<5>([&](auto k) {
      constexpr uint8_t misread = "01i58"[k], letter = "ollsb"[k];
      look ^= Letters(look == misread) & uint8_t(misread ^ letter);
    });
    return look;
  }

  static int matched(uint16_t unmatched) { return MOST_LETTERS - __builtin_popcount(unmatched); }

  void read_words(const Side& side, Unshared& found) const {
    Word& initials = found.words[MOST_WORDS];
    int count = 0;
    for (int run = 1, at = side.run_size[0]; run < side.runs && count < MOST_WORDS; at += side.run_size[run++]) {
      if (side.shared_word[run]) continue;
      Word& word = found.words[count];
      word.stop = std::min<int>(side.word_size[run], MOST_LETTERS);
      word.code = as_bytes(side.code + at), word.look = as_read(as_bytes(side.glyph + at));
      for (word.first = 0; word.first < word.stop && word.code[word.first] == '0';) word.first++;
      auto is_numeral = [](uint8_t code) { return (code == 'i') | (code == 'v') | (code == 'x'); };
      int numerals = word.first;
      while (numerals < word.stop && is_numeral(word.code[numerals])) numerals++;
      word.is_roman = word.size() && numerals == word.stop;
      word.id = side.word[run], word.flags = side.word_flags[run], word.rarity = rarities.of(side.word_count[run]);
      word.aligned = word.nearest_number = word.marks = word.in_initials = 0;
      initials.code[count] = word.code[0], initials.look[count++] = word.look[0];
    }
    initials.first = 0, initials.stop = found.count = count;
  }

  // Sets each letter's bit in `by_code` and `by_look`. Lists the letters, and returns their number.
  int mark_letters(const Unshared& side) {
    int count = 0;
    for (int k = 0; k <= side.count; k++) {
      const int lane = k < side.count ? k : MOST_WORDS;
      const Word& word = side.words[lane];
      for (int place = word.first; place < word.stop; place++, count++) {
        const uint8_t code = word.code[place], look = word.look[place];
        by_code[code][lane] |= 1 << place, by_look[look][lane] |= 1 << place;
        letters[count][0] = code, letters[count][1] = look;
      }
    }
    return count;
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

  static int32_t pair_hash(const Word& a, const Word& b) {
    const uint32_t mixed = (uint32_t(a.id) + uint32_t(b.id)) * 0x9E3779B1u;
    return (mixed ^ mixed >> 15) | 1 << 30;
  }

  bool are_nicknames(int32_t key) const {
    int slot = key & (NICKNAME_SLOTS - 1);
    while (pool.nicknames[slot] && pool.nicknames[slot] != key) slot = (slot + 1) & (NICKNAME_SLOTS - 1);
    return pool.nicknames[slot];
  }

  // Records in both words how well they align, given their common letters. Returns the pair's bucket.
  int32_t compare(Word& a, Word& b, int common) const {
    constexpr float NICKNAME = 0.8f, ABBREVIATION = 0.7f;
    const int32_t key = pair_hash(a, b), bucket = std::max(key & (WORD_PAIR_BUCKETS - 1), 1);
    const int n = a.size(), m = b.size(), total = std::max(n + m, 1);
    const bool alike = (common == n) & (common == m), nicknames = are_nicknames(key);
    const bool numbers = !alike & bool(a.flags & b.flags & HAS_DIGIT), romans = !alike & a.is_roman & b.is_roman;
    // Most pairs of words meet none of the conditions below, and add to no feature.
    const bool are_close = (4 * common > total) | (a.code[0] == b.code[0]) | (total <= 2);
    if (!(are_close | nicknames | numbers | romans)) return bucket;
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
    return bucket;
  }

  void count_ideographs(const Sides& sides, SharedHashes& hashes, float (*features)[ALIGNMENT_FEATURES]) {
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
    for (int k = 0; k < 2; k++) {
      features[k][IDEOGRAPHS_UNSHARED] = std::count(in_other[k].begin(), in_other[k].begin() + counts[k], 0);
      features[k][IDEOGRAPHS_SHARED] = counts[k] - features[k][IDEOGRAPHS_UNSHARED];
    }
  }

  static void summarise(const Unshared& side, int others, float rare_words, float* features) {
    auto keep_most = [&](int feature, float value) { features[feature] = std::max(features[feature], value); };
    int acronym = 0;
    for (int k = 0; k < side.count; k++) {
      const Word& word = side.words[k];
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
    features[RARE_WORDS_ALIGNED] /= rare_words + 1e-6f, features[SHARE_ALIGNED] /= std::max(side.count, 1);
    features[ACRONYM] = float(acronym) / std::max(others, 1);
    features[WHOLE_ACRONYM] = (side.count == 1 && acronym == others) * acronym / (acronym + 2.f);
    for (int f = UNALIGNED; f < ALIGNMENT_FEATURES; f++) features[f] /= features[f] + 1;
    for (int f = 0; f < ALIGNMENT_FEATURES; f++) features[f] *= 2;
  }

  const Pool& pool;
  const Rarities& rarities;
  uint8_t letters[(MOST_WORDS + 1) * MOST_LETTERS][2];
  Bits by_code[256] = {}, by_look[256] = {};
  Unshared unshared[2];
  std::vector<int32_t> ideographs[2], in_other[2];
};

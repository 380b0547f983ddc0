// Encoded strings, end to end. jaxsp/text/word_runs.py defines the arrays and their hashes.
#pragma once

#include <algorithm>
#include <cstdint>

enum SymbolKind : int8_t { NO_KIND, SPACE_KIND, PUNCTUATION_KIND, LETTER_KIND, DIGIT_KIND };
enum Flag : uint8_t {
  SPACE = 1,
  PUNCTUATION = 2,
  DIGIT = 4,
  BEGINS_WORD = 8,
  IN_PARENTHESES = 16,
  FIRST_WORD = 32,
  LAST_WORD = 64,
  HAS_DIGIT = 128,
};

// A run is a word with the spaces and punctuation after it, or what comes before a string's first word.
// The arrays for positions and runs end with 2 * LANES spare entries.
struct Pool {
  // For each string. `starts` and `first_runs` have one more entry, for the end.
  int64_t *starts, *first_runs;
  int32_t *identities, *initials;
  // For each position.
  int32_t *code, *glyph, *trigram;  // if all strings are ASCII, `glyph` is `code`
  uint8_t *flags, *trigram_count;
  // For each run.
  int32_t *word, *prefix, *run_size;
  uint8_t *word_flags, *word_size, *word_count;
  int32_t* nicknames;  // the table of jaxsp/text/nicknames.py
  float corpus_size;
};

inline uint32_t mix(uint32_t state, uint32_t code) {
  const uint32_t mixed = (state + code + 1) * 0x9E3779B1u;
  return mixed ^ mixed >> 15;
}

// A word's hash is the sum of these over its letters, and at least one.
inline uint32_t letter_hash(uint32_t code, uint32_t offset) {
  uint32_t mixed = code + (offset + 1) * 0x9E3779B1u;
  mixed = (mixed ^ mixed >> 15) * 0x85EBCA6Bu;
  mixed = (mixed ^ mixed >> 15) * 0xC2B2AE35u;
  return mixed ^ mixed >> 16;
}

// Fills in what depends only on this string's characters, given their codes and kinds.
inline void encode_string(const Pool& pool, const int8_t* kind, int64_t string) {
  constexpr int PREFIX = 3;
  constexpr uint8_t FLAGS_OF_KIND[] = {0, SPACE, PUNCTUATION, 0, DIGIT, 0};
  const int64_t start = pool.starts[string], end = pool.starts[string + 1];
  const int32_t* code = pool.code;
  const int64_t opening = pool.first_runs[string], last_run = pool.first_runs[string + 1] - 1;
  uint32_t initials = 0, before = 0;  // the letter before, across spaces and punctuation
  bool in_parentheses = false;

  int64_t at = start;
  for (int64_t run = opening; run <= last_run; run++) {
    const int64_t first = at;
    uint32_t word = 0, prefix = 0;
    bool has_digit = false;
    for (; at < end && kind[at] >= LETTER_KIND; at++) {
      word += letter_hash(code[at], at - first);
      has_digit |= kind[at] == DIGIT_KIND;
    }
    const int64_t letters = at - first;
    int opened = 0;
    for (; at < end && kind[at] < LETTER_KIND; at++) {
      opened += (code[at] == '(') - (code[at] == ')');
      pool.trigram[at] = 0;
    }
    for (int64_t k = first; k < first + letters; k++) {
      const int64_t next = k + 1 < first + letters ? k + 1 : at;
      pool.trigram[k] = mix(mix(mix(0, before), code[k]), next < end ? code[next] : 0);
      before = code[k];
    }
    for (int k = 0; k < PREFIX; k++) prefix = mix(prefix, k < letters ? code[first + k] : 0);

    const bool is_word = run > opening;
    const uint8_t of_word = in_parentheses * IN_PARENTHESES | (run == opening + 1) * FIRST_WORD |
                            (run == last_run) * LAST_WORD | has_digit * HAS_DIGIT;
    for (int64_t k = first; k < at; k++) pool.flags[k] = FLAGS_OF_KIND[kind[k]] | is_word * of_word;
    if (is_word) {
      pool.flags[first] |= BEGINS_WORD;
      initials += letter_hash(code[first], run - opening - 1);
    }
    pool.word[run] = is_word ? std::max(word, 1u) : 0, pool.prefix[run] = is_word * prefix;
    pool.word_flags[run] = pool.flags[first];
    pool.run_size[run] = at - first, pool.word_size[run] = std::min<int64_t>(letters, 255);
    if (opened) in_parentheses = opened > 0;
  }
  pool.initials[string] = last_run - opening > 1 ? std::max(initials, 1u) : 0;
}

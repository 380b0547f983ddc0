// What the word CRF observes of one string of a pair, in time linear in its length.
// jaxsp/models/word_crf/evidence.py is the definition, and weights.py there lists the features' order.
#pragma once

#include <cmath>
#include <vector>

#include "lanes.h"
#include "pool.h"
#include "shared_hashes.h"

enum PositionFeature {
  ANY,
  SPACE_OR_PUNCTUATION,
  IS_DIGIT,
  BEGINS_A_WORD,
  SHARED_WORD,
  EDIT_FEATURES,  // the features before this one also have a weight for each edit
  IS_PUNCTUATION = EDIT_FEATURES,
  IS_IN_PARENTHESES,
  IN_FIRST_WORD,
  SHARED_PREFIX_ONLY,
  SHARED_TRIGRAM,
  UNSHARED_WORD_WITH_DIGIT,
  RARITY_OF_SHARED_WORD,
  RARITY_OF_UNSHARED_WORD,
  RARITY_OF_SHARED_TRIGRAM,
  SHORTNESS_OF_UNSHARED_WORD,
  LENGTH_OF_UNSHARED_WORD,
  POSITION_FEATURES,
};
constexpr int SIDE_FEATURES = 21, WORD_BUCKETS = 1 << 13;
constexpr int COUNT_STEPS = 8;
constexpr float TYPICAL_RARITY = 0.7f;

// Turns a stored count into a rarity: 1 for what occurs once, and 0 for what occurs as often as there
// are strings. With no corpus, every count is zero except those of legal forms.
class Rarities {
 public:
  explicit Rarities(float corpus_size)
      : most(corpus_size > 0 ? 1 : TYPICAL_RARITY), step(1 / (COUNT_STEPS * std::max(corpus_size, 1.f))) {}

  Floats of(const uint8_t* counts) const {
    return Simd<float>::larger(most - as_floats(load(counts)) * step, Floats{});
  }

  float of(uint8_t count) const { return std::max(most - count * step, 0.f); }

 private:
  float most, step;
};

// LANES consecutive positions of a string. The masks are zero past its end.
struct Characters {
  Ints flags, in_word, shared_trigram;
  Floats rarity;

  Ints has(int flag) const { return (flags & flag) != 0; }

  template <class Add>
  void describe(Add add) const {
    add(SPACE_OR_PUNCTUATION, where(has(SPACE | PUNCTUATION)));
    add(IS_DIGIT, where(has(DIGIT)));
    add(BEGINS_A_WORD, where(has(BEGINS_WORD)));
    add(IS_PUNCTUATION, where(has(PUNCTUATION)));
    add(IS_IN_PARENTHESES, where(has(IN_PARENTHESES)));
    add(IN_FIRST_WORD, where(has(FIRST_WORD)));
    add(SHARED_TRIGRAM, where(shared_trigram));
    add(RARITY_OF_SHARED_TRIGRAM, where(shared_trigram, 2 * (rarity - TYPICAL_RARITY)));
  }
};

// LANES consecutive words of a string. A word's features apply to each position of its run.
struct Words {
  Ints flags, is_word, shared, unshared, shared_prefix;
  Floats rarity, size, positions;

  Ints has(int flag) const { return (flags & flag) != 0; }

  template <class Add>
  void describe(Add add) const {
    add(SHARED_WORD, where(shared));
    add(SHARED_PREFIX_ONLY, where(shared_prefix & unshared));
    add(UNSHARED_WORD_WITH_DIGIT, where(has(HAS_DIGIT) & unshared));
    add(RARITY_OF_SHARED_WORD, where(shared, 2 * (rarity - TYPICAL_RARITY)));
    add(RARITY_OF_UNSHARED_WORD, where(unshared, 2 * (rarity - TYPICAL_RARITY)));
    add(SHORTNESS_OF_UNSHARED_WORD, where(unshared, 1 / size));
    add(LENGTH_OF_UNSHARED_WORD, where(unshared, size / 8));
  }
};

// One string of a pair, and which of its parts the other has.
struct Side {
  int length, runs;
  int32_t identity, initials;
  const int32_t *code, *glyph, *trigram, *word, *prefix, *run_size;
  const uint8_t *flags, *trigram_count, *word_flags, *word_size, *word_count;
  std::vector<int32_t> shared_word, shared_prefix, shared_trigram;  // masks
  float rare_words;  // the sum of its words' squared rarities

  // Also prefetches the string's arrays, because a batch's strings are scattered in memory.
  void point_at(const Pool& pool, int32_t string) {
    const int64_t start = pool.starts[string], run = pool.first_runs[string];
    length = pool.starts[string + 1] - start - 1, runs = pool.first_runs[string + 1] - run;
    identity = pool.identities[string], initials = pool.initials[string];
    auto fetched = [](const auto* first, int size) {
      __builtin_prefetch(first), __builtin_prefetch(first + size / 2), __builtin_prefetch(first + size);
      return first;
    };
    code = fetched(pool.code + start, length), trigram = fetched(pool.trigram + start, length);
    flags = fetched(pool.flags + start, length), glyph = pool.glyph + start;
    trigram_count = fetched(pool.trigram_count + start, length);
    word = fetched(pool.word + run, runs), prefix = fetched(pool.prefix + run, runs);
    run_size = fetched(pool.run_size + run, runs), word_flags = fetched(pool.word_flags + run, 0);
    word_size = fetched(pool.word_size + run, 0), word_count = fetched(pool.word_count + run, 0);
    if (shared_trigram.size() <= size_t(length + 2 * LANES)) {
      for (auto* found : {&shared_word, &shared_prefix, &shared_trigram}) found->resize(length + 1 + 2 * LANES);
    }
  }

  Characters characters(int first, const Rarities& rarities) const {
    const Ints inside = counting_from(first) <= length;
    return {load(flags + first) & inside, (load(trigram + first) != 0) & inside,
            load(&shared_trigram[first]) & inside, rarities.of(trigram_count + first)};
  }

  // Run 0 is not a word, so `first` is at least one.
  Words words(int first, const Rarities& rarities) const {
    const Ints inside = counting_from(first) < runs, shared = load(&shared_word[first]) & inside;
    const Floats size = as_floats(load(word_size + first));
    return {load(word_flags + first) & inside, inside, shared, inside & ~shared,
            load(&shared_prefix[first]) & inside, rarities.of(word_count + first),
            Simd<float>::smaller(Simd<float>::larger(size, Floats{} + 1), Floats{} + 16),
            as_floats(load(run_size + first))};
  }

  // Writes the bucket of each word that the other string lacks, and returns their number.
  // `buckets` needs room for all the words.
  int write_unshared(int64_t* buckets) const {
    int count = 0;
    for (int run = 1; run < runs; run++) {
      buckets[count] = std::max(word[run] & (WORD_BUCKETS - 1), 1);
      count += !shared_word[run];
    }
    return count;
  }

  // Writes the sum of each position feature to `totals`, and the side features to `summary`.
  void summarise(const Rarities& rarities, const Side& other, float* totals, float* summary) {
    enum Sum {
      RARE_TRIGRAMS = POSITION_FEATURES, RARE_TRIGRAMS_SHARED, OUTSIDE, OUTSIDE_SHARED, NUMERIC,
      NUMERIC_SHARED, LONE_DIGITS, RARE_WORDS, RARE_WORDS_SHARED, RARE_PREFIXES_SHARED, WORDS_SHARED,
      MISSING, FOREIGN, MISSING_BRACKETED, MISSING_SHORT, MISSING_NUMBERS, NUMBERS_SHARED, SUMS,
    };
    enum Most { RAREST_FOREIGN, RAREST_SHARED, COMMONEST_MISSING, MAXIMA };
    Floats sums[SUMS], maxima[MAXIMA];
    unroll<SUMS>([&](auto k) { sums[k] = Floats{}; });
    unroll<MAXIMA>([&](auto k) { maxima[k] = Floats{}; });

    for (int first = 1; first <= length; first += LANES) {
      const Characters c = characters(first, rarities);
      const Ints outside = c.in_word & ~c.has(IN_PARENTHESES), numeric = c.in_word & c.has(HAS_DIGIT);
      c.describe([&](int feature, Floats value) { sums[feature] += value; });
      sums[RARE_TRIGRAMS] += where(c.in_word, c.rarity * c.rarity);
      sums[RARE_TRIGRAMS_SHARED] += where(c.shared_trigram, c.rarity * c.rarity);
      sums[OUTSIDE] += where(outside), sums[OUTSIDE_SHARED] += where(outside & c.shared_trigram);
      sums[NUMERIC] += where(numeric), sums[NUMERIC_SHARED] += where(numeric & c.shared_trigram);
      sums[LONE_DIGITS] += where(c.has(DIGIT) & ~c.shared_trigram);
    }
    for (int first = 1; first < runs; first += LANES) {
      const Words w = words(first, rarities);
      const Ints foreign = w.is_word & ~w.shared_prefix, bracketed = w.has(IN_PARENTHESES);
      auto keep_most = [&](Most k, Floats value) { maxima[k] = Simd<float>::larger(maxima[k], value); };
      w.describe([&](int feature, Floats value) { sums[feature] += value * w.positions; });
      sums[RARE_WORDS] += where(w.is_word, w.rarity * w.rarity);
      sums[RARE_WORDS_SHARED] += where(w.shared, w.rarity * w.rarity);
      sums[RARE_PREFIXES_SHARED] += where(w.shared_prefix, w.rarity * w.rarity);
      sums[WORDS_SHARED] += where(w.shared);
      sums[MISSING] += where(w.unshared & ~bracketed), sums[FOREIGN] += where(foreign & ~bracketed);
      sums[MISSING_BRACKETED] += where(w.unshared & bracketed);
      sums[MISSING_SHORT] += where(w.unshared & (w.size <= 2));
      sums[MISSING_NUMBERS] += where(w.unshared & w.has(HAS_DIGIT));
      sums[NUMBERS_SHARED] += where(w.shared & w.has(HAS_DIGIT));
      keep_most(RAREST_FOREIGN, where(foreign, w.rarity));
      keep_most(RAREST_SHARED, where(w.shared, w.rarity));
      keep_most(COMMONEST_MISSING, where(w.unshared, 1 - w.rarity));
    }
    float sum[SUMS], most[MAXIMA];
    sum_lanes(sums, sum), across_lanes(maxima, most, Simd<float>::larger);
    sum[ANY] = length + 1, rare_words = sum[RARE_WORDS];
    std::copy_n(sum, POSITION_FEATURES, totals);

    auto share = [&](int part, int all) { return sum[part] / (sum[all] + 1e-6f); };
    auto several = [&](int count) { return sum[count] / (sum[count] + 1); };
    const int32_t* const others_end = other.word + other.runs;
    const float features[] = {
        share(RARE_WORDS_SHARED, RARE_WORDS),
        share(RARE_TRIGRAMS_SHARED, RARE_TRIGRAMS),
        share(RARE_PREFIXES_SHARED, RARE_WORDS),
        share(WORDS_SHARED, BEGINS_A_WORD),
        share(OUTSIDE_SHARED, OUTSIDE),
        share(NUMERIC_SHARED, NUMERIC),
        several(WORDS_SHARED),
        several(MISSING),
        several(FOREIGN),
        several(MISSING_BRACKETED),
        several(MISSING_SHORT),
        several(MISSING_NUMBERS),
        several(NUMBERS_SHARED),
        several(LONE_DIGITS),
        most[RAREST_FOREIGN],
        most[RAREST_SHARED],
        most[COMMONEST_MISSING],
        float(runs > 1 && shared_word[1]),
        float(shared_word[runs - 1] != 0),
        float(initials && std::find(other.word, others_end, initials) != others_end),
        length / (length + 20.f),
    };
    static_assert(sizeof features == SIDE_FEATURES * sizeof(float));
    std::copy_n(features, SIDE_FEATURES, summary);
  }

  // Writes each position's features into rows that start at zero.
  void describe_positions(const Rarities& rarities, float (*rows)[POSITION_FEATURES]) const {
    for (int i = 0; i <= length; i++) {
      rows[i][ANY] = 1;
      characters(i, rarities).describe([&](int feature, Floats value) { rows[i][feature] = value[0]; });
    }
    for (int run = 1, i = run_size[0]; run < runs; run++) {
      for (const int stop = i + run_size[run]; i < stop; i++) {
        words(run, rarities).describe([&](int feature, Floats value) { rows[i][feature] = value[0]; });
      }
    }
  }
};

using Sides = Side[2];

inline void find_shared_words(Sides& sides, SharedHashes& hashes) {
  auto& [x, y] = sides;
  hashes.find(x.word, x.runs, x.shared_word.data(), y.word, y.runs, y.shared_word.data());
}

// Marks the words, prefixes and trigrams of each string that the other has.
inline void find_shared(Sides& sides, SharedHashes& hashes) {
  auto& [x, y] = sides;
  find_shared_words(sides, hashes);
  hashes.find(x.prefix, x.runs, x.shared_prefix.data(), y.prefix, y.runs, y.shared_prefix.data());
  hashes.find(x.trigram, x.length + 1, x.shared_trigram.data(), y.trigram, y.length + 1,
              y.shared_trigram.data());
}

// The library's C interface. Each call works on the calling thread, and calls may run side by side.
// A call on pairs returns zero, or one if memory ran out. library.py declares the same functions.

#include <memory>
#include <new>

#include "lattices.h"
#include "overlaps.h"
#include "whole_pair.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

// Leaves the caller's floating-point state as it was. Meanwhile tiny numbers are flushed to zero,
// as in XLA's threads, because x86 processors are slow on them.
struct OwnFloatingPoint {
  std::fenv_t callers;
  OwnFloatingPoint() {
    std::feholdexcept(&callers);
#ifdef __x86_64__
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#endif
  }
  ~OwnFloatingPoint() { std::fesetenv(&callers); }
};

constexpr int OUTLINE_SIZE = 2 * EDIT_FEATURES + 5;

struct Work {
  Work(const Pool& pool, const Weights& weights)
      : rarities(pool.corpus_size), whole(weights), lattices(weights), aligner(pool, rarities) {}

  const Rarities rarities;
  const WholePair whole;
  Lattices lattices;
  WordAligner aligner;
  SharedHashes hashes;
  Evidence pairs[LANES];
};

// Observes the pairs a tile at a time, and calls visit(work, the tile's pairs, their number).
template <class Visit, class Finish = void (*)(Work&)>
int for_tiles(const Pool& pool, const Weights& weights, const int32_t (*ids)[2], int32_t size,
              Visit visit, Finish finish = [](Work&) {}) {
  try {
    const OwnFloatingPoint state;
    const auto work = std::make_unique<Work>(pool, weights);
    auto length = [&](int32_t id) { return int(pool.starts[id + 1] - pool.starts[id] - 1); };
    std::vector<Pair> order(size);
    for (int k = 0; k < size; k++) order[k] = {k, length(ids[k][0]), length(ids[k][1])};
    sort_into_tiles(order.data(), size);
    for (int first = 0; first < size; first += LANES) {
      const int count = std::min(LANES, size - first);
      // Stage by stage, so that the later pairs' strings arrive while the first are worked on.
      Evidence* pairs = work->pairs;
      for (int k = 0; k < count; k++) pairs[k].point_at(pool, ids[order[first + k].index]);
      for (int k = 0; k < count; k++) pairs[k].find_shared(work->hashes);
      for (int k = 0; k < count; k++) pairs[k].summarise(work->rarities, pool.corpus_size > 0);
      for (int k = 0; k < count; k++) work->aligner.align(pairs[k].sides, work->hashes, pairs[k].words);
      visit(*work, &order[first], count);
    }
    finish(*work);
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

}  // namespace

// The widest vectors, in bytes, that this processor and its operating system can run.
EXPORT int32_t widest_vectors() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 16;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return avx512 ? 64 : 32;
#else
  return 16;
#endif
}

EXPORT int32_t weight_count() { return sizeof(Weights) / sizeof(float); }
EXPORT int32_t outline_size() { return OUTLINE_SIZE; }

// Fills in the pool's first_runs, so that the arrays for runs can be made.
EXPORT void count_runs(const Pool* pool, const int8_t* kind, int64_t strings) {
  pool->first_runs[0] = 0;
  for (int64_t string = 0; string < strings; string++) {
    int runs = 1;
    for (int64_t at = pool->starts[string] + 1, end = pool->starts[string + 1]; at < end; at++) {
      runs += (kind[at] >= LETTER_KIND) & (kind[at - 1] < LETTER_KIND);
    }
    pool->first_runs[string + 1] = pool->first_runs[string] + runs;
  }
}

EXPORT void encode(const Pool* pool, const int8_t* kind, int64_t first, int64_t stop) {
  for (int64_t string = first; string < stop; string++) encode_string(*pool, kind, string);
}

// What takes no sweep. For each pair: its log-odds less the lattice's part, and then some amounts
// that this part is nearly linear in.
EXPORT int32_t outline(const Pool* pool, const Weights* weights, const int32_t (*ids)[2], int32_t size,
                       float (*outlines)[OUTLINE_SIZE]) {
  return for_tiles(*pool, *weights, ids, size, [&](Work& work, const Pair* tile, int count) {
    for (int k = 0; k < count; k++) {
      const Evidence& pair = work.pairs[k];
      const auto& [x, y] = pair.sides;
      const float scale = work.whole.scale(pair);
      float* next = outlines[tile[k].index];
      *next++ = work.whole.score(pair);
      for (int f = 0; f < EDIT_FEATURES; f++) *next++ = scale * x.totals[f], *next++ = scale * y.totals[f];
      *next++ = scale * x.totals[SHARED_TRIGRAM], *next++ = scale * y.totals[SHARED_TRIGRAM];
      *next++ = scale * std::sqrt(float(x.length) * y.length), *next++ = scale;
    }
  });
}

EXPORT int32_t overlaps(const Pool* pool, const int32_t (*ids)[2], int32_t size, float (*found)[OVERLAPS]) {
  try {
    const Rarities rarities(pool->corpus_size);
    SharedHashes hashes;
    const auto aligner = std::make_unique<WordAligner>(*pool, rarities);
    Evidence pairs[2];  // one pair's strings arrive while the one before it is worked on
    for (int k = 0; k <= size; k++) {
      if (k < size) pairs[k % 2].point_at(*pool, ids[k]);
      if (k) measure_overlaps(pairs[1 - k % 2], rarities, hashes, *aligner, found[k - 1]);
    }
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

EXPORT int32_t log_odds(const Pool* pool, const Weights* weights, const int32_t (*ids)[2],
                        int32_t size, int32_t viterbi, float* scores) {
  return for_tiles(*pool, *weights, ids, size, [&](Work& work, const Pair* tile, int count) {
    work.lattices.sweep<TOTAL>(work.pairs, count, viterbi);
    for (int k = 0; k < count; k++) {
      const Evidence& pair = work.pairs[k];
      scores[tile[k].index] = work.whole.score(pair) + work.whole.scale(pair) * work.lattices.total(k);
    }
  });
}

// Adds the gradient of the sum of each pair's slope times its log-odds.
EXPORT int32_t add_gradient(const Pool* pool, const Weights* weights, const int32_t (*ids)[2],
                            int32_t size, int32_t viterbi, const float* slopes, Gradient* gradient) {
  auto visit = [&](Work& work, const Pair* tile, int count) {
    work.lattices.sweep<COUNTS>(work.pairs, count, viterbi);
    for (int k = 0; k < count; k++) {
      const Evidence& pair = work.pairs[k];
      const float slope = slopes[tile[k].index];
      work.whole.credit(pair, work.lattices.total(k), slope, *gradient);
      work.lattices.credit(k, pair, slope * work.whole.scale(pair), *gradient);
    }
  };
  auto finish = [&](Work& work) { work.lattices.credit_characters(*gradient); };
  return for_tiles(*pool, *weights, ids, size, visit, finish);
}

// Each pair's best alignment, from its place in `starts` on: rows of (edit, i, j), and what each
// step adds to the log-odds. `aligned` is what all alignments and positions add together.
EXPORT int32_t align(const Pool* pool, const Weights* weights, const int32_t (*ids)[2], int32_t size,
                     int32_t viterbi, const int64_t* starts, int32_t (*steps)[3], float* shares,
                     float* aligned) {
  return for_tiles(*pool, *weights, ids, size, [&](Work& work, const Pair* tile, int count) {
    float totals[LANES];
    work.lattices.sweep<TOTAL>(work.pairs, count, viterbi);
    for (int k = 0; k < count; k++) totals[k] = work.lattices.total(k);
    work.lattices.sweep<PATH>(work.pairs, count, true);
    for (int k = 0; k < count; k++) {
      const Evidence& pair = work.pairs[k];
      std::vector<double> up_to[2];  // the sum of the positions' scores
      for (int axis : {X, Y}) {
        double sum = 0;
        for (float score : pair.sides[axis].position_scores(work.rarities, weights->positions[axis])) {
          up_to[axis].push_back(sum += score);
        }
      }
      const float scale = work.whole.scale(pair);
      aligned[tile[k].index] = scale * (totals[k] + up_to[X].back() + up_to[Y].back());
      int64_t at = starts[tile[k].index];
      double before = up_to[X][0] + up_to[Y][0];
      work.lattices.follow(k, pair, [&](int edit, int i, int j, float score) {
        steps[at][0] = edit, steps[at][1] = i, steps[at][2] = j;
        shares[at++] = scale * (score + up_to[X][i] + up_to[Y][j] - before);
        before = up_to[X][i] + up_to[Y][j];
      });
    }
  });
}

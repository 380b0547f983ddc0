// The library's C interface. Each call works on the calling thread, and calls may run side by side.
// A call on pairs returns zero, or one if memory ran out. library.py declares the same functions.

#include <memory>
#include <new>

#include "evidence.h"
#include "lattices.h"
#include "spelling.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

// While it lives, denormal results are flushed to zero, as in XLA's threads, because x86 processors
// are slow on them. It then restores the caller's floating-point state.
struct FlushDenormals {
  std::fenv_t callers;
  FlushDenormals() {
    std::feholdexcept(&callers);
#ifdef __x86_64__
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#endif
  }
  ~FlushDenormals() { std::fesetenv(&callers); }
};

template <class Work>
int32_t status_of(Work work) {
  try {
    const FlushDenormals state;
    work();
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

using Ids = const int32_t (*)[2];

void point_at(Sides& sides, const Pool& pool, const int32_t* ids) {
  for (int k = 0; k < 2; k++) sides[k].point_at(pool, ids[k]);
}

// Sweeps the pairs a tile at a time, and calls visit(lattices, lane, the pair's sides, its row).
template <Task TASK, class Visit>
int32_t sweep(const Pool& pool, Ids ids, int32_t size, const Weights& weights, bool best, Visit visit) {
  return status_of([&] {
    auto length = [&](int32_t id) { return int(pool.starts[id + 1] - pool.starts[id] - 1); };
    std::vector<Pair> order(size);
    for (int k = 0; k < size; k++) order[k] = {k, length(ids[k][0]), length(ids[k][1])};
    sort_into_tiles(order.data(), size);
    Lattices lattices(weights);
    SharedHashes hashes;
    Sides pairs[LANES];
    for (int first = 0; first < size; first += LANES) {
      const int count = std::min(LANES, size - first);
      for (int k = 0; k < count; k++) point_at(pairs[k], pool, ids[order[first + k].index]);
      for (int k = 0; k < count; k++) find_shared_words(pairs[k], hashes);
      lattices.sweep<TASK>(pairs, count, best);
      for (int k = 0; k < count; k++) visit(lattices, k, pairs[k], order[first + k].index);
    }
  });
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
EXPORT int32_t evidence_size() { return sizeof(Evidence); }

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

// Writes each pair's evidence, and its rows of unshared words and of pairs of those.
EXPORT int32_t observe(const Pool* pool, Ids ids, int32_t size, Evidence* evidence,
                       const BucketRows* words, const BucketRows* word_pairs) {
  return status_of([&] {
    const Rarities rarities(pool->corpus_size);
    const auto aligner = std::make_unique<WordAligner>(*pool, rarities);
    SharedHashes hashes;
    Sides pairs[LANES];
    for (int first = 0; first < size; first += LANES) {
      // One stage at a time, so that later pairs' strings are prefetched during work on earlier ones.
      const int count = std::min(LANES, size - first);
      for (int k = 0; k < count; k++) point_at(pairs[k], *pool, ids[first + k]);
      for (int k = 0; k < count; k++) find_shared(pairs[k], hashes);
      for (int k = 0; k < count; k++) summarise(pairs[k], rarities, pool->corpus_size > 0, evidence[first + k]);
      for (int k = 0, row = first; k < count; k++, row++) {
        int64_t* buckets = words->buckets + words->starts[row];
        const int of_x = pairs[k][X].write_unshared(buckets);
        words->end_row(row, of_x + pairs[k][Y].write_unshared(buckets + of_x));
        buckets = word_pairs->buckets + word_pairs->starts[row];
        word_pairs->end_row(row, aligner->align(pairs[k], hashes, evidence[row].aligned, buckets));
      }
    }
  });
}

// Writes the features at each position of one pair's x, and then at each of its y.
EXPORT int32_t position_features(const Pool* pool, const int32_t* ids, float (*rows)[POSITION_FEATURES]) {
  return status_of([&] {
    const Rarities rarities(pool->corpus_size);
    SharedHashes hashes;
    Sides pair;
    point_at(pair, *pool, ids);
    find_shared(pair, hashes);
    pair[X].describe_positions(rarities, rows);
    pair[Y].describe_positions(rarities, rows + pair[X].length + 1);
  });
}

// Writes each lattice's total: its log-partition, or with `viterbi` its best score.
EXPORT int32_t totals(const Pool* pool, Ids ids, int32_t size, const Weights* weights, int32_t viterbi,
                      float* found) {
  auto visit = [&](Lattices& lattices, int lane, const Sides&, int row) { found[row] = lattices.total(lane); };
  return sweep<TOTAL>(*pool, ids, size, *weights, viterbi, visit);
}

// Writes the totals, and adds the gradient of the sum of each slope times its total.
EXPORT int32_t add_gradient(const Pool* pool, Ids ids, int32_t size, const Weights* weights, int32_t viterbi,
                            float* found, const float* slopes, Gradient* gradient) {
  auto visit = [&](Lattices& lattices, int lane, const Sides& pair, int row) {
    found[row] = lattices.total(lane);
    lattices.add_gradient(lane, pair, slopes[row], *gradient);
  };
  return sweep<COUNTS>(*pool, ids, size, *weights, viterbi, visit);
}

// Writes one pair's best alignment: a row of (edit, i, j) and a score for each step.
EXPORT int32_t best_path(const Pool* pool, Ids ids, const Weights* weights, int32_t (*steps)[3], float* scores) {
  auto visit = [&](Lattices& lattices, int lane, const Sides& pair, int) {
    int step = 0;
    lattices.follow(lane, pair, [&](int edit, int i, int j, float score) {
      steps[step][0] = edit, steps[step][1] = i, steps[step][2] = j;
      scores[step++] = score;
    });
  };
  return sweep<PATH>(*pool, ids, 1, *weights, true, visit);
}

// Writes the log of each pair's total under the spelling model. Given weights, it also adds the
// pairs' weighted expected counts.
EXPORT int32_t sweep_spellings(const float* table, int64_t columns, const Segmented* xs, const Segmented* ys, Ids ids,
                               int32_t size, double* found, const double* weights, double* counts) {
  return status_of([&] {
    SpellingSweep lattice(table, columns);
    for (int k = 0; k < size; k++) {
      found[k] = std::log(lattice.forward(*xs, *ys, ids[k]));
      if (weights) lattice.add_counts(weights[k], counts);
    }
  });
}

// A tile has one pair for each lane of a vector. This reads their arrays into lanes, and writes results.
#pragma once

#include <algorithm>
#include <vector>

#include "form.h"
#include "vectors.h"

// A lattice is swept in strips of columns. Within one, a row seldom leaves the range of a float,
// and all that a row reads stays in the first-level cache.
constexpr int MAX_WIDTH = 32;

// One array of a batch, along the batch axis that fills the lanes.
struct View {
  char *first, *end;
  int64_t stride;  // in bytes; zero if the pairs share the array
  int64_t size, columns;

  template <class T>
  T* of(int64_t pair) const {
    return reinterpret_cast<T*>(first + pair * stride);
  }
};

struct Pair {
  int64_t index;
  int n, m;
};

struct Tile {
  const View *operands, *results;
  const Pair* pairs;
  int size;
  uint64_t batch;  // tiles with the same number share the contents of their shared arrays
  int most_width = MAX_WIDTH;

  Tile part(int first, int most) const {
    return {operands, results, pairs + first, std::min(most, size - first), batch};
  }
  Tile narrowed() const { return {operands, results, pairs, size, batch, MAX_WIDTH / 2}; }
};

template <class T>
void grow(std::vector<T>& buffer, size_t size) {
  if (buffer.size() < size) buffer = std::vector<T>(size);
}

struct Steps {
  int first, stop;
  bool has(int step) const { return step >= first && step < stop; }
};

inline int divide_up(int a, int b) { return (a + b - 1) / b; }

// Which cells each lane sweeps. A pass takes one strip in each lane, and a step takes one row of it.
//
// Usually each lane has a different pair. A lone pair has its strips side by side in the lanes, each
// one row behind its left neighbour, whose last column it needs.
template <class V>
struct Layout {
  using Ints = typename V::Ints;
  static constexpr int LANES = V::LANES;

  Tile tile;
  bool lone;
  int used;  // lanes; spare ones repeat the last pair
  int steps, passes, width, all_columns;
  std::vector<Steps> swept;  // in each pass: every step, unless there is a band
  int most_swept;
  int64_t pair[LANES];
  Ints lengths[2];
  Ints offsets[2];  // the positions in x and y of step 0 and of this pass's first column
  int columns;      // in this pass

  static int64_t lone_work(const Pair& pair) {
    return int64_t{pair.n + LANES} * (divide_up(pair.m + 1, LANES) + ROW_COST);
  }

  // Whether the tile's pairs take less work one after another than side by side.
  static bool better_alone(const Tile& tile) {
    int64_t alone = 0, n = 0, m = 0;
    for (const Pair* pair = tile.pairs; pair < tile.pairs + tile.size; pair++) {
      alone += lone_work(*pair) + PAIR_COST;
      n = std::max<int64_t>(n, pair->n), m = std::max<int64_t>(m, pair->m);
    }
    return alone < (n + 1) * (m + 1);
  }

  void lay_out(const Tile& next) {
    tile = next;
    lone = tile.size == 1 && better_alone(tile);
    used = lone ? LANES : tile.size;
    steps = all_columns = 0;
    for (int lane = 0; lane < LANES; lane++) {
      const Pair& its = tile.pairs[std::min(lane, tile.size - 1)];
      pair[lane] = its.index, lengths[X][lane] = its.n, lengths[Y][lane] = its.m;
      offsets[X][lane] = lone ? -lane : 0;
      steps = std::max(steps, its.n + 1 + (lone ? lane : 0));
      all_columns = std::max(all_columns, its.m + 1);
    }
    const int side_by_side = lone ? LANES : 1;
    width = divide_up(all_columns, side_by_side * divide_up(all_columns, side_by_side * tile.most_width));
    passes = divide_up(all_columns, side_by_side * width);
    swept.resize(passes), most_swept = 0;
    for (int pass = 0; pass < passes; pass++) {
      swept[pass] = BANDED ? steps_in_band(pass) : Steps{0, steps};
      most_swept = std::max(most_swept, swept[pass].stop - swept[pass].first);
    }
  }

  void enter(int pass) {
    for (int lane = 0; lane < LANES; lane++) offsets[Y][lane] = first_column(pass, lane);
    columns = lone ? width : std::min(width, all_columns - pass * width);
  }

  // The lane that sweeps a column of the tile's kth pair.
  int lane_of(int k, int column) const { return lone ? column / width % LANES : k; }
  int pass_of(int column) const { return column / width / (lone ? LANES : 1); }

  // Whether entry k along an axis is a position where an edit of at least this span can end.
  Ints can_end(Axis axis, int k, int least) const {
    const Ints position = offsets[axis] + k;
    return (position >= least) & (position <= lengths[axis]);
  }

  // Entries of each lane's array, from its offset on. The vectors must have room for LANES more.
  template <class Source, class Vector>
  __attribute__((noinline, flatten)) void read(int operand, Ints from, int entries,
                                               Vector* vectors) const {
    const View& view = tile.operands[operand];
    if (view.stride == 0 && !V::any(from != from[0])) {
      using Entry = std::decay_t<decltype(Vector{}[0])>;
      const Source* shared = view.of<Source>(0) + from[0];
      for (int k = 0; k < entries; k++) vectors[k] = Vector{} + Entry(shared[k]);
      return;
    }
    using Row = typename VectorOf<Source, LANES>::type;
    for (int start = 0; start < entries; start += LANES) {
      Vector block[LANES];
      for (int lane = 0; lane < LANES; lane++) {
        const Source* array = view.of<Source>(pair[lane]);
        const int64_t at = from[lane] + start, room = reinterpret_cast<Source*>(view.end) - array;
        Row row{};
        if (at >= 0 && at + LANES <= room) {
          std::memcpy(&row, array + at, sizeof row);
        } else {
          for (int64_t k = std::max<int64_t>(-at, 0); k < LANES && at + k < view.size; k++) {
            row[k] = array[at + k];
          }
        }
        block[lane] = __builtin_convertvector(row, Vector);
      }
      V::transpose(block);
      unroll<LANES>([&](auto k) { vectors[start + k] = block[k]; });
    }
  }

  // Adds entry(k) to each lane's result, from its offset on.
  template <class Entry>
  __attribute__((noinline, flatten)) void add(int result, Ints from, int entries,
                                              Entry entry) const {
    const View& view = tile.results[result];
    using Row = typename VectorOf<Input, LANES>::type;
    for (int start = 0; start < entries; start += LANES) {
      typename V::Reals block[LANES];
      for (int k = 0; k < LANES; k++) block[k] = start + k < entries ? entry(start + k) : V::all(0);
      V::transpose(block);
      for (int lane = 0; lane < used; lane++) {
        Input* array = view.of<Input>(pair[lane]);
        const int64_t at = from[lane] + start;
        Row row = __builtin_convertvector(block[lane], Row), before;
        if (at >= 0 && at + LANES <= view.size) {
          std::memcpy(&before, array + at, sizeof row), row += before;
          std::memcpy(array + at, &row, sizeof row);
        } else {
          for (int64_t k = std::max<int64_t>(-at, 0); k < LANES && at + k < view.size; k++) {
            array[at + k] += row[k];
          }
        }
      }
    }
  }

  template <class T>
  void clear(int result) const {
    const View& view = tile.results[result];
    for (int k = 0; k < tile.size; k++) std::fill_n(view.of<T>(tile.pairs[k].index), view.size, 0);
  }

 private:
  // The costs of starting a row and of loading a pair, in units of one cell's cost.
  static constexpr int ROW_COST = 8, PAIR_COST = 200;

  int first_column(int pass, int lane) const { return (lone ? pass * LANES + lane : pass) * width; }

  // The rows in which an edit can end in a strip, or cross it on its way to the next.
  Steps steps_in_band(int pass) const {
    Steps found{steps, 0};
    for (int lane = 0; lane < used; lane++) {
      const int32_t* firsts = tile.operands[BAND_FIRST].of<int32_t>(pair[lane]);
      const int32_t* lasts = tile.operands[BAND_LAST].of<int32_t>(pair[lane]);
      const int left = first_column(pass, lane), rows = lengths[X][lane] + 1;
      const int first = std::lower_bound(lasts, lasts + rows, left) - lasts;
      const int stop = std::lower_bound(firsts, firsts + rows, left + width + LONGEST_Y_SPAN) - firsts;
      if (left > lengths[Y][lane] || first >= stop) continue;
      found.first = std::min<int>(found.first, first - offsets[X][lane]);
      found.stop = std::max<int>(found.stop, stop - offsets[X][lane]);
    }
    return found.first < found.stop ? found : Steps{0, 0};
  }
};

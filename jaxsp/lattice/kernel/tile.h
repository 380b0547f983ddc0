// A tile is one vector's worth of pairs. This moves their arrays into lanes, and counts back out.
#pragma once

#include <vector>

#include "vectors.h"

enum Axis { X, Y, NO_AXIS };
enum Role { WEIGHT, CODE, MARKS, IN_PLACE };
enum Kind { ON_X, ON_Y, COMPARE, TABLE };
constexpr int BETWEEN_MARKS = -1;

struct Operand {
  Role role;
  Axis axis;
  int slot;    // among its axis's weights, or its codes and marks; for a table, among the tables
  int least;   // the first position where its edit can end
  int result;  // which result takes its counts, or -1
};
struct Span {
  int length;     // or BETWEEN_MARKS
  int marks;      // the slot of its marks
  int registers;  // the first of those that carry values across it
  constexpr int size() const { return length == BETWEEN_MARKS ? 1 : length; }
  constexpr int last() const { return registers + size() - 1; }
};
struct Edit {
  Span x, y;
  int first_term, terms;
};
struct Term {
  Kind kind;
  int edit, operand;  // its first operand; the rest follow in the order of its fields
};

// Written by machine.py: Input, BEST, COUNTS, and the tables that describe one machine.
#include "machine.h"

template <class T, int SIZE>
constexpr int count(const T (&)[SIZE]) {
  return SIZE;
}
constexpr int TRANSITIONS = count(OPERANDS) - 4, INITIAL = TRANSITIONS + 1, FINAL = INITIAL + 1,
              LENGTHS = FINAL + 1;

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

  // Spare lanes repeat the last pair.
  const Pair& pair(int lane) const { return pairs[lane < size ? lane : size - 1]; }
};

// The first entries of each lane's array. The vectors must have room for LANES more.
template <class V, class Source, class Vector>
__attribute__((noinline, flatten)) void read_lanes(const Tile& tile, int operand, int entries,
                                                   Vector* vectors) {
  const View& view = tile.operands[operand];
  if (view.stride == 0) {
    using Entry = std::decay_t<decltype(Vector{}[0])>;
    for (int k = 0; k < entries; k++) vectors[k] = Vector{} + Entry(view.of<Source>(0)[k]);
    return;
  }
  using Row = typename VectorOf<Source, V::LANES>::type;
  for (int start = 0; start < entries; start += V::LANES) {
    Vector block[V::LANES];
    for (int lane = 0; lane < V::LANES; lane++) {
      const Source* from = view.of<Source>(tile.pair(lane).index) + start;
      const size_t left = view.end - reinterpret_cast<const char*>(from);
      Row row, tail{};
      if (left < sizeof row) from = static_cast<Source*>(std::memcpy(&tail, from, left));
      std::memcpy(&row, from, sizeof row);
      block[lane] = __builtin_convertvector(row, Vector);
    }
    V::transpose(block);
    unroll<V::LANES>([&](auto k) { vectors[start + k] = block[k]; });
  }
}

// Writes unit * vectors[k * step] as entry k of each lane's result, and zeros after them.
template <class V>
__attribute__((noinline, flatten)) void write_lanes(const Tile& tile, int result, int entries,
                                                    const typename V::Reals* vectors, int step,
                                                    typename V::Real unit) {
  const View& view = tile.results[result];
  using Row = typename VectorOf<Input, V::LANES>::type;
  int start = 0;
  for (; start < entries; start += V::LANES) {
    typename V::Reals block[V::LANES];
    for (int k = 0; k < V::LANES; k++) {
      block[k] = start + k < entries ? vectors[int64_t{start + k} * step] * unit : V::all(0);
    }
    V::transpose(block);
    for (int lane = 0; lane < tile.size; lane++) {
      const Row row = __builtin_convertvector(block[lane], Row);
      Input* to = view.of<Input>(tile.pairs[lane].index) + start;
      if (start + V::LANES <= view.size) std::memcpy(to, &row, sizeof row);
      else std::memcpy(to, &row, (view.size - start) * sizeof(Input));
    }
  }
  for (int lane = 0; lane < tile.size && start < view.size; lane++) {
    Input* to = view.of<Input>(tile.pairs[lane].index) + start;
    std::memset(to, 0, (view.size - start) * sizeof(Input));
  }
}

// Calls visit(lane, pair)(j, offset) with the table entry of each cell of row i where its edit can
// end. The offset is -1 for a code outside the table.
template <class Visit>
inline void visit_table(const Tile& tile, int x_operand, int i, Visit visit) {
  const View &x = tile.operands[x_operand], &y = tile.operands[x_operand + 1],
             &table = tile.operands[x_operand + 2];
  const int64_t columns = table.columns, rows = columns ? table.size / columns : 0;
  for (int lane = 0; lane < tile.size; lane++) {
    const Pair pair = tile.pairs[lane];
    if (i < OPERANDS[x_operand].least || i > pair.n) continue;
    const int64_t row = x.of<int32_t>(pair.index)[i];
    const int32_t* codes = y.of<int32_t>(pair.index);
    const uint64_t limit = row >= 0 && row < rows ? columns : 0;
    auto cell = visit(lane, pair.index);
    for (int j = OPERANDS[x_operand + 1].least; j <= pair.m; j++) {
      cell(j, uint64_t(int64_t{codes[j]}) < limit ? row * columns + codes[j] : -1);
    }
  }
}

// The cells that one thread sweeps in one pass: COLUMNS neighbouring columns, and a range of rows.
#pragma once

#include "pair.cuh"

struct Strip {
  const Pair& pair;
  int pass;
  int first_column;
  int first_row, last_row;
  bool is_empty;
  Position<Y> ys[COLUMNS];

  Strip(const Pair& pair, int pass) : pair(pair), pass(pass), first_row(0), last_row(pair.n) {
    first_column = start_of(pass) + pair.member * COLUMNS;
    if constexpr (BANDED) {
      first_row = rows_short_of(pair.operand<int, BAND_LAST>(), start_of(pass));
      last_row = rows_short_of(pair.operand<int, BAND_FIRST>(), start_of(pass + 1) + LONGEST_Y_SPAN) - 1;
    }
    is_empty = first_column > pair.m || first_row > last_row;
    unroll<COLUMNS>([&](auto c) { ys[c] = pair.read<Y>(column(c)); });
  }

  int column(int c) const { return first_column + c; }
  bool has(int i) const { return !is_empty && i >= first_row && i <= last_row; }
  bool is_first_cell(int i, int c) const { return i == 0 && column(c) == 0; }
  bool is_last_cell(int i, int c) const { return i == pair.n && column(c) == pair.m; }

  // The last thread of the group that has a column of the pair in this pass.
  int last_member() const { return min(int(pair.given.group) - 1, (pair.m - start_of(pass)) / COLUMNS); }

  // Whether a pass sweeps the row at x. An edit that ends in the band may cross the pass outside it.
  bool is_swept_by(int other_pass, const Position<X>& x) const {
    if (other_pass < 0 || start_of(other_pass) > pair.m) return false;
    if constexpr (BANDED) {
      if (x.codes[BAND_LAST] < start_of(other_pass)) return false;
      if (x.codes[BAND_FIRST] >= start_of(other_pass + 1) + LONGEST_Y_SPAN) return false;
    }
    return true;
  }

  // Where row i's edge is kept between passes. Each group has `lists` lists of rows in the buffer.
  // A band's rows wrap around a list, which is only as long as one pass needs.
  template <class Edge>
  Edge& stored_edge(const Buffer& buffer, int lists, int list, int i) const {
    const int rows = pair.given.pass_rows;
    const Array<Edge> of_group = buffer.of<Edge>().part(Index(pair.slot) * lists * rows, Index(lists) * rows);
    return of_group[Index(list) * rows + (BANDED ? i % rows : i)];
  }

  // The chart is in the order of the steps, so that a warp reads and writes it in whole lines.
  Number& charted(int i, int c, int edit) const {
    constexpr int EACH_STEP = COLUMNS * EDIT_COUNT * WARP;
    const Index each_warp = (pair.given.pass_rows + pair.given.group - 1) * EACH_STEP;
    const Index warp = Index(blockIdx.x) * (blockDim.x / WARP) + threadIdx.x / WARP;
    const Array<Number> of_warp = pair.given.chart.of<Number>().part(warp * each_warp, each_warp);
    const Array<Number> of_step = of_warp.part(Index(i - first_row + pair.member) * EACH_STEP, EACH_STEP);
    return of_step[Index(threadIdx.x % WARP) + (c * EDIT_COUNT + edit) * WARP];
  }

 private:
  int start_of(int any_pass) const { return any_pass * int(pair.given.group) * COLUMNS; }

  // Counts the rows in which an edge of the band lies left of a column. Each edge is sorted by row.
  int rows_short_of(Array<const int> band_edge, int column) const {
    int low = 0, high = pair.n + 1;
    while (low < high) {
      const int middle = low + (high - low) / 2;
      if (band_edge[middle] < column) low = middle + 1;
      else high = middle;
    }
    return low;
  }
};

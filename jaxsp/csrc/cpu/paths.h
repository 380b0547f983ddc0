// One path for each pair of a tile, followed back from its last cell through the chart. With
// numbers that sum, it is drawn at random, using the same draws as the scan.
//
// After the total, the results are those of a Trace: for each anti-diagonal after the first, one
// more than the edit that ends on it, and the row where it ends; and the state that it starts in.
#pragma once

#include "forward.h"

template <class Number>
struct Paths : Forward<Number> {
  using F = Forward<Number>;
  using F::layout, F::LANES;
  using V = typename F::V;
  using Cell = typename F::Cell;
  enum Result { TOTAL, EDIT, X_END, START };

  bool run(const Tile& tile) {
    this->load(tile, true);
    grow(chart, size_t(layout.most_swept) * layout.width);
    if (!this->sweep(chart.data())) return false;
    this->write_total(this->total());
    if (!this->in_range()) return false;
    layout.template clear<int32_t>(EDIT), layout.template clear<int32_t>(X_END);
    Cursor cursors[LANES];
    for (int k = 0; k < tile.size; k++) cursors[k] = {tile.pairs[k].n, tile.pairs[k].m, STOP, false};
    for (int pass = layout.passes - 1; pass >= 0; pass--) {
      if (pass < layout.passes - 1) {
        // It stayed in range the first time; only the padding can have left the range since.
        if (Number::NARROW) std::feclearexcept(OUT_OF_RANGE);
        this->sweep_pass(pass, chart.data());
      }
      for (int k = 0; k < tile.size; k++) {
        while (!cursors[k].done && layout.pass_of(cursors[k].j) == pass) step_back(pass, k, cursors[k]);
      }
    }
    return true;
  }

 private:
  static constexpr int STOP = -1, NONE = -1;
  struct Cursor {
    int i, j;
    int leaving;  // the edit that the path takes from this cell, or STOP
    bool done;
  };

  std::vector<Cell> chart;

  __attribute__((noinline)) void step_back(int pass, int k, Cursor& at) const {
    const int64_t pair = layout.tile.pairs[k].index;
    auto result = [&](Result which) { return layout.tile.results[which].template of<int32_t>(pair); };
    const int lane = layout.lane_of(k, at.j);
    const int step = at.i - layout.offsets[X][lane], c = at.j - layout.offsets[Y][lane];
    const Steps swept = layout.swept[pass];
    if (!swept.has(step)) {  // the last cell is outside the band
      *result(START) = NONE, at.done = true;
      return;
    }
    const Cell& cell = chart[size_t(step - swept.first) * layout.columns + c];
    auto draw = [&](int diagonal, int choice) -> double {
      if constexpr (std::is_same_v<Number, Best<typename V::Real>>) return 0;
      else return layout.tile.operands[DRAWS].template of<Input>(pair)[2 * diagonal + choice];
    };

    Number states[STATES], ways[STATES];
    this->sum_states(cell, (step | c) == 0, states);
    std::fill_n(ways, STATES, Number::zero());
    for (int s = 0; at.leaving == STOP && s < STATES; s++) ways[s] = states[s] * this->final[s];
    for (int n = 0; at.leaving != STOP && n < SOURCES[at.leaving].size; n++) {
      const int s = SOURCES[at.leaving].at[n];
      ways[s] = states[s] * this->transitions[s * EDIT_COUNT + at.leaving];
    }
    const int state = pick(ways, lane, at.leaving == STOP ? draw(0, 0) : draw(at.i + at.j + 1, 1));
    at.done = state == NONE || at.i + at.j == 0;
    *result(START) = state;
    if (at.done) return;

    Number arrivals[EDIT_COUNT];
    std::fill_n(arrivals, EDIT_COUNT, Number::zero());
    for (int n = 0; n < ENTERING[state].size; n++) {
      arrivals[ENTERING[state].at[n]] = cell.arrivals[ENTERING[state].at[n]];
    }
    const int edit = at.leaving = pick(arrivals, lane, draw(at.i + at.j, 0));
    if (edit == NONE) {
      *result(START) = NONE, at.done = true;
      return;
    }
    result(EDIT)[at.i + at.j - 1] = edit + 1, result(X_END)[at.i + at.j - 1] = at.i;
    at.i = beginning(X, EDITS[edit].x, pair, at.i), at.j = beginning(Y, EDITS[edit].y, pair, at.j);
  }

  // Picks a term by a uniform draw from [0, 1). Returns NONE if all are impossible, or if any is NaN.
  template <int COUNT>
  static int pick(const Number (&terms)[COUNT], int lane, double draw) {
    typename V::Reals chances[COUNT];
    Number::chances(terms, chances);
    double total = 0, bound = 0;
    for (int k = 0; k < COUNT; k++) total += chances[k][lane];
    for (int k = 0; k < COUNT; k++) {
      bound += chances[k][lane];
      if (chances[k][lane] > 0 && draw * total <= bound) return k;
    }
    return NONE;
  }

  int beginning(Axis axis, Span span, int64_t pair, int end) const {
    if (span.length != BETWEEN_MARKS) return end - span.length;
    const Operand* marks = std::find_if(OPERANDS, OPERANDS + TRANSITIONS, [&](const Operand& one) {
      return one.role == MARKS && one.axis == axis && one.slot == span.marks;
    });
    const int8_t* marked = layout.tile.operands[marks - OPERANDS].template of<int8_t>(pair);
    while (--end > 0 && !marked[end]) continue;
    return end;
  }
};

// An edit's log-weight in a cell, and where the flow through it there is counted.
#pragma once

#include "strip.cuh"

// Where a table holds a cell's weight; -1 if a code lies outside it.
template <int CODES>
__forceinline__ Index table_entry(const Pair& pair, const Position<X>& x, const Position<Y>& y) {
  constexpr int x_slot = OPERANDS[CODES].slot, y_slot = OPERANDS[CODES + 1].slot;
  const int row = x.codes[x_slot], column = y.codes[y_slot];
  const int width = pair.given.layouts[CODES + 2].last_axis;
  const Index row_start = Index(row) * width;
  const bool fits = row >= 0 && row_start < pair.given.layouts[CODES + 2].entries && column >= 0 && column < width;
  return fits ? row_start + column : -1;
}

// What each table holds for one row of a strip. A code outside the table gives NaN.
struct TableRow {
  float weights[TABLES + 1][COLUMNS] = {};

  TableRow(const Strip& strip, const Position<X>& x, int i) {
    unroll<TERM_COUNT>([&](auto t) {
      if constexpr (TERMS[t].kind == TABLE) look_up<TERMS[t].operand>(strip, x, i);
    });
  }

 private:
  template <int CODES>
  void look_up(const Strip& strip, const Position<X>& x, int i) {
    constexpr int least_row = OPERANDS[CODES].least, least_column = OPERANDS[CODES + 1].least;
    constexpr int slot = OPERANDS[CODES + 2].slot;
    constexpr bool is_zeros = OPERANDS[CODES + 2].role == ZEROS;
    const Pair& pair = strip.pair;
    if (is_zeros || i < least_row || i > pair.n) return;
    unroll<COLUMNS>([&](auto c) {
      if (strip.column(c) < least_column || strip.column(c) > pair.m) return;
      const Index at = table_entry<CODES>(pair, x, strip.ys[c]);
      weights[slot][c] = at < 0 ? not_a_number() : pair.operand<float, CODES + 2>()[at];
    });
  }
};

// Terms are added as logarithms, so an edit costs one exp however many it has.
template <int EDIT>
__forceinline__ float log_weight(const Strip& strip, const Position<X>& x, const TableRow& tables, int c) {
  const Position<Y>& y = strip.ys[c];
  float total = 0;
  unroll<EDITS[EDIT].terms>([&](auto k) {
    constexpr Term term = TERMS[EDITS[EDIT].first_term + k];
    constexpr int slot = OPERANDS[weights_of(term)].slot;
    float part;
    if constexpr (term.kind == ON_X) part = x.weights[slot];
    else if constexpr (term.kind == ON_Y) part = y.weights[slot];
    else if constexpr (term.kind == TABLE) part = tables.weights[slot][c];
    else part = codes_equal<term.operand>(x, y) ? x.weights[slot] : x.weights[slot + 1];
    total = k == 0 ? part : total + part;
  });
  if constexpr (BANDED) {
    if (strip.column(c) < x.codes[BAND_FIRST] || strip.column(c) > x.codes[BAND_LAST]) return -infinity();
  }
  return total;
}

template <int EDIT>
__forceinline__ void credit(const Strip& strip, const Position<X>& x, int c, float flow,
                            float (&row_counts)[X_WEIGHTS], float (&column_counts)[Y_WEIGHTS]) {
  unroll<EDITS[EDIT].terms>([&](auto k) {
    constexpr Term term = TERMS[EDITS[EDIT].first_term + k];
    constexpr int operand = weights_of(term), slot = OPERANDS[operand].slot;
    if constexpr (term.kind == ON_X) {
      row_counts[slot] += flow;
    } else if constexpr (term.kind == ON_Y) {
      column_counts[slot] += flow;
    } else if constexpr (term.kind == COMPARE) {
      const bool equal = codes_equal<term.operand>(x, strip.ys[c]);
      row_counts[slot] += equal ? flow : 0;
      row_counts[slot + 1] += equal ? 0 : flow;
    } else if constexpr (wanted(operand)) {
      const Index at = table_entry<term.operand>(strip.pair, x, strip.ys[c]);
      if (flow != 0 && at >= 0) atomicAdd(&strip.pair.counts<operand>()[at], flow);
    }
  });
}

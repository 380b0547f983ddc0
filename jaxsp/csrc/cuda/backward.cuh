// The backward sweep of one pass: each step of Forward in reverse. A flow of 1 enters at the last
// cell and divides wherever values were summed. What passes through a weight is its count.
#pragma once

#include "states.cuh"
#include "terms.cuh"

// A row's counts travel with its flows, so that they add up in a fixed order.
using SharedFlows = PerThread<float, SWEEPS_BACK ? MOST_THREADS : 1>[2][Y_REGISTERS + X_WEIGHTS];

class Backward {
 public:
  Backward(const Machine& machine, const Strip& strip, SharedFlows& shared)
      : machine(machine), strip(strip), pair(strip.pair), shared(shared) {}

  // Every thread of the block must call it, with or without cells.
  void run() {
    const int delay = strip.last_member() - pair.member;
    // A row is read one step early, to hide the wait for memory.
    Position<X> x = pair.read<X>(strip.last_row);
    Cell cells[COLUMNS];
    unroll<COLUMNS>([&](auto c) { read_chart<c>(strip.last_row, cells[c]); });
    for (int i = strip.last_row + delay; __syncthreads_or(!strip.is_empty && i >= strip.first_row); i--) {
      if (!strip.has(i)) continue;
      const Position<X> next_x = pair.read<X>(i - 1);
      Row row = take_row(i, x, delay == 0);
      unroll<COLUMNS>([&](auto k) {
        constexpr int c = COLUMNS - 1 - k;
        const Cell cell = cells[c];
        read_chart<c>(i - 1, cells[c]);
        sweep_cell<c>(i, x, cell, row);
      });
      hand_back(i, row);
      x = next_x;
    }
    if (!strip.is_empty) write_counts();
  }

 private:
  static constexpr bool OF_TRANSITIONS = wanted(TRANSITIONS), OF_INITIAL = wanted(INITIAL), OF_FINAL = wanted(FINAL);
  struct Edge {
    float registers[Y_REGISTERS];
  };
  struct Row {
    Edge edge;
    float counts[X_WEIGHTS];
  };

  const Machine& machine;
  const Strip& strip;
  const Pair& pair;
  SharedFlows& shared;
  float along_x[COLUMNS][X_REGISTERS] = {};
  float column_counts[COLUMNS][Y_WEIGHTS] = {}, arc_counts[ARCS] = {};

  template <int C>
  void read_chart(int i, Cell& cell) const {
    if (strip.has(i)) unroll<EDIT_COUNT>([&](auto e) { cell.arrivals[e] = strip.charted(i, C, e); });
  }

  Edge& edge_before(int pass, int i) const { return strip.stored_edge<Edge>(pair.given.edge_flows, 2, pass & 1, i); }
  Row take_row(int i, const Position<X>& x, bool ends_pass) const {
    Row row = {};
    if (!ends_pass) {
      const int right = threadIdx.x + 1;
      unroll<Y_REGISTERS>([&](auto k) { row.edge.registers[k] = shared[i & 1][k][right]; });
      for_wanted<X>([&](auto, auto slot) { row.counts[slot] = shared[i & 1][Y_REGISTERS + slot][right]; });
    } else if (strip.is_swept_by(strip.pass + 1, x)) {
      row.edge = edge_before(strip.pass + 1, i);
    }
    return row;
  }
  void hand_back(int i, const Row& row) const {
    if (pair.member > 0) {
      unroll<Y_REGISTERS>([&](auto k) { shared[i & 1][k][threadIdx.x] = row.edge.registers[k]; });
      for_wanted<X>([&](auto, auto slot) { shared[i & 1][Y_REGISTERS + slot][threadIdx.x] = row.counts[slot]; });
      return;
    }
    if (strip.pass > 0) edge_before(strip.pass, i) = row.edge;
    // No other thread adds to these, but an atomic add does not wait for the old value.
    for_wanted<X>([&](auto o, auto slot) { atomicAdd(&pair.counts<o>()[i], row.counts[slot]); });
  }

  template <int C>
  void sweep_cell(int i, const Position<X>& x, const Cell& cell, Row& row) {
    const bool is_first_cell = C == 0 && strip.is_first_cell(i, C);
    Number states[STATES];
    machine.enter(cell, is_first_cell, states);

    float of_states[STATES] = {}, across_x[EDIT_COUNT], of_arrivals[EDIT_COUNT];
    if (strip.is_last_cell(i, C)) {
      machine.stop_back(states, of_states);
      if constexpr (OF_FINAL) unroll<STATES>([&](auto s) { pair.counts<FINAL>()[s] = of_states[s]; });
    }
    unroll<EDIT_COUNT>([&](auto e) {
      constexpr bool spans_x = EDITS[e].x.length != 0;
      across_x[e] = pull<e, Y>(row.edge.registers, strip.ys[C]);
      const float leaving = spans_x ? pull<e, X>(along_x[C], x) : across_x[e];
      machine.leave_back<e>(states, leaving, of_states, arc_counts);
    });
    if (is_first_cell) return write_start(of_states);

    unroll<STATES>([&](auto s) { Machine::enter_back<s>(cell, of_states[s], of_arrivals); });
    if constexpr (TASK == PATH) write_step(i, strip.column(C), of_arrivals);
    unroll<EDIT_COUNT>([&](auto e) {
      constexpr Edit edit = EDITS[e];
      constexpr int x_last = edit.x.last(), y_last = edit.y.last();
      credit<e>(strip, x, C, of_arrivals[e], row.counts, column_counts[C]);
      if constexpr (edit.y.length != 0) row.edge.registers[y_last] += of_arrivals[e];
      if constexpr (edit.x.length != 0) along_x[C][x_last] += edit.y.length != 0 ? across_x[e] : of_arrivals[e];
    });
  }

  void write_start(const float (&of_states)[STATES]) const {
    unroll<STATES>([&](auto s) {
      if constexpr (OF_INITIAL) pair.counts<INITIAL>()[s] = of_states[s];
      if (TASK == PATH && of_states[s] > 0) pair.result<int>(START_RESULT)[0] = s;
    });
  }
  // A best path's flow never divides, so at most one edit on a diagonal has any.
  void write_step(int i, int j, const float (&of_arrivals)[EDIT_COUNT]) const {
    int taken = 0;
    unroll<EDIT_COUNT>([&](auto e) { taken = of_arrivals[e] > 0 ? e + 1 : taken; });
    if (taken == 0) return;
    pair.result<int>(EDIT_RESULT, pair.given.diagonals)[i + j - 1] = taken;
    pair.result<int>(X_END_RESULT, pair.given.diagonals)[i + j - 1] = i;
  }
  void write_counts() const {
    unroll<COLUMNS>([&](auto c) {
      if (strip.column(c) > pair.m) return;
      for_wanted<Y>([&](auto o, auto slot) { pair.counts<o>()[strip.column(c)] = column_counts[c][slot]; });
    });
    if constexpr (OF_TRANSITIONS) {
      unroll<ARCS>([&](auto arc) {
        if (arc_counts[arc] != 0) atomicAdd(&pair.counts<TRANSITIONS>()[arc], arc_counts[arc]);
      });
    }
  }
};

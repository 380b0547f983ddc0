// The forward sweep of one pass. Each thread of a group runs one row behind its left neighbour.
// A value that leaves a cell crosses its edit's span of x in the registers of its column, and then
// the span of y in the row's edge, which passes from thread to thread.
#pragma once

#include "states.cuh"
#include "terms.cuh"

// Even rows use one half and odd rows the other. A thread can then write a row's edge while its
// neighbour reads the last one, so each step needs only one barrier.
using SharedEdges = PerThread<Number>[2][Y_REGISTERS];

class Forward {
 public:
  Forward(const Machine& machine, const Strip& strip, SharedEdges& shared)
      : machine(machine), strip(strip), pair(strip.pair), shared(shared) {
    unroll<COLUMNS>([&](auto c) { clear(along_x[c]); });
  }

  // Every thread of the block must call it, with or without cells.
  void run(bool keeps_chart) {
    // A row's codes are read two steps early and its tables one, to hide the wait for memory.
    Position<X> x = pair.read<X>(strip.first_row), next_x = pair.read<X>(strip.first_row + 1);
    TableRow tables(strip, x, strip.first_row);
    for (int i = strip.first_row - pair.member; __syncthreads_or(!strip.is_empty && i <= strip.last_row); i++) {
      if (!strip.has(i)) continue;
      const TableRow next_tables(strip, next_x, i + 1);
      const Position<X> later_x = pair.read<X>(i + 2);
      Edge edge = take_edge(i, x);
      unroll<COLUMNS>([&](auto c) { sweep_cell<c>(i, x, tables, edge, keeps_chart); });
      hand_on(i, edge);
      x = next_x;
      next_x = later_x;
      tables = next_tables;
    }
  }

 private:
  struct Edge {
    Number registers[Y_REGISTERS];
  };

  const Machine& machine;
  const Strip& strip;
  const Pair& pair;
  SharedEdges& shared;
  Number along_x[COLUMNS][X_REGISTERS];

  template <int SIZE>
  static void clear(Number (&registers)[SIZE]) {
    unroll<SIZE>([&](auto k) { registers[k] = Number::zero(); });
  }

  // The backward sweep recomputes each pass, so it needs every pass's edges.
  Edge& edge_after(int pass, int i) const {
    const int lists = SWEEPS_BACK ? pair.given.passes : 2;
    return strip.stored_edge<Edge>(pair.given.edges, lists, SWEEPS_BACK ? pass : pass & 1, i);
  }
  Edge take_edge(int i, const Position<X>& x) const {
    Edge edge;
    if (pair.member > 0) {
      unroll<Y_REGISTERS>([&](auto k) { edge.registers[k] = shared[i & 1][k][threadIdx.x - 1]; });
    } else if (strip.is_swept_by(strip.pass - 1, x)) {
      edge = edge_after(strip.pass - 1, i);
    } else {
      clear(edge.registers);
    }
    return edge;
  }
  void hand_on(int i, const Edge& edge) const {
    unroll<Y_REGISTERS>([&](auto k) { shared[i & 1][k][threadIdx.x] = edge.registers[k]; });
    const bool ends_pass = pair.member == pair.given.group - 1;
    if (ends_pass && strip.column(COLUMNS) <= pair.m) edge_after(strip.pass, i) = edge;
  }

  template <int C>
  void sweep_cell(int i, const Position<X>& x, const TableRow& tables, Edge& edge, bool keeps_chart) {
    Cell cell;
    Number across_x[EDIT_COUNT];
    unroll<EDIT_COUNT>([&](auto e) {
      constexpr Edit edit = EDITS[e];
      constexpr int x_last = edit.x.last(), y_last = edit.y.last();
      Number& arrival = cell.arrivals[e];
      if constexpr (edit.x.length != 0) across_x[e] = along_x[C][x_last];
      if constexpr (edit.y.length != 0) arrival = edge.registers[y_last];
      else arrival = across_x[e];
      if constexpr (edit.terms > 0 || BANDED) arrival = arrival * Number::lift(log_weight<e>(strip, x, tables, C));
    });
    if (SWEEPS_BACK && keeps_chart) {
      unroll<EDIT_COUNT>([&](auto e) { strip.charted(i, C, e) = cell.arrivals[e]; });
    }

    Number states[STATES];
    machine.enter(cell, C == 0 && strip.is_first_cell(i, C), states);
    if (strip.is_last_cell(i, C)) pair.result<float>(TOTAL_RESULT)[0] = machine.stop(states).log();
    unroll<EDIT_COUNT>([&](auto e) {
      constexpr bool spans_x = EDITS[e].x.length != 0;
      const Number leaving = machine.leave<e>(states);
      push<e, X>(along_x[C], x, leaving);
      push<e, Y>(edge.registers, strip.ys[C], spans_x ? across_x[e] : leaving);
    });
  }
};

// The backward sweep over one tile: each step of Forward in reverse, tallying expected counts.
// It keeps the chart of one pass, and sweeps each earlier pass again from the edges between them.
#pragma once

#include "forward.h"

template <class Number>
struct Backward : Forward<Number> {
  using F = Forward<Number>;
  using F::layout, F::LANES;
  using V = typename F::V;
  using Value = typename F::Value;
  using Ints = typename F::Ints;
  using Cell = typename F::Cell;
  template <Axis AXIS>
  using Position = typename F::template Position<AXIS>;
  static constexpr int MACHINE = STATES * EDIT_COUNT;

  // Returns false if plain floats overflowed or underflowed.
  bool run(const Tile& tile) {
    this->load(tile, true);
    grow(chart, size_t(layout.most_swept) * layout.width);
    if (!this->sweep(chart.data())) return false;
    const Number total = this->total();
    this->write_total(total);
    if (!this->in_range()) return false;
    begin(total);
    for (int pass = layout.passes - 1; pass >= 0; pass--) {
      if (pass < layout.passes - 1) {
        // It stayed in range the first time; only the adjoints can have underflowed since.
        if (Number::NARROW && std::fetestexcept(FE_UNDERFLOW)) std::feclearexcept(FE_UNDERFLOW);
        this->sweep_pass(pass, chart.data());
      }
      reverse_pass(pass);
      if (Number::NARROW && std::fetestexcept(FE_OVERFLOW)) return false;
    }
    write_along(X, layout.steps, x_counts.data());
    write(INITIAL, Ints{}, STATES, initial_counts, 1), write(FINAL, Ints{}, STATES, final_counts, 1);
    return true;
  }

 private:
  struct EdgeAdjoint {
    Value registers[REGISTERS[Y]];
  };

  std::vector<Cell> chart;
  std::vector<EdgeAdjoint> edge_adjoints[2];  // of each step's incoming edge, in even and odd passes
  std::vector<Value> x_counts;
  Value adjoints[MAX_WIDTH * REGISTERS[X]], y_counts[MAX_WIDTH * WEIGHT_SLOTS[Y]];
  Value table_flows[TABLES + 1][MAX_WIDTH];
  Value stops[STATES], transition_counts[MACHINE], initial_counts[STATES], final_counts[STATES];

  __attribute__((noinline)) void begin(const Number& total) {
    grow(x_counts, layout.steps * WEIGHT_SLOTS[X]);
    std::fill_n(x_counts.data(), layout.steps * WEIGHT_SLOTS[X], Value{});
    for (auto& of_pass : edge_adjoints) grow(of_pass, layout.steps);
    Number endings[STATES];
    for (int s = 0; s < STATES; s++) endings[s] = this->ends[s] * this->final[s];
    Number::split(endings, total.seed(), stops);
    for (int s = 0; s < STATES; s++) {
      final_counts[s] = endings[s].flow(stops[s]);
      stops[s] = this->final[s].pass(stops[s]);
    }
    for (const Operand& operand : OPERANDS) {
      if (operand.result >= 0) layout.template clear<Input>(operand.result);
    }
  }

  __attribute__((noinline)) void reverse_pass(int pass) {
    const int columns = layout.columns;
    std::fill_n(adjoints, columns * REGISTERS[X], Value{});
    std::fill_n(y_counts, columns * WEIGHT_SLOTS[Y], Value{});
    std::fill_n(transition_counts, MACHINE, Value{});
    const Steps swept = layout.swept[pass];
    for (int step = swept.stop - 1; step >= swept.first; step--) {
      EdgeAdjoint& edge = edge_adjoints[pass % 2][step] = returning(pass, step);
      this->look_up_tables(step);
      reverse_row(step, edge, &chart[size_t(step - swept.first) * columns]);
      this->for_tables([&](const auto& table, int operand) {
        const Operand weights = OPERANDS[operand + 2];
        auto flow = [&](int c) { return reported(table_flows[weights.slot][c]) * (1 / Number::UNIT); };
        if (weights.result >= 0) table.credit(weights.result, flow);
      });
      if constexpr (Number::NARROW) {
        if (pass || layout.lone) {
          for (Value& adjoint : edge.registers) adjoint = F::shifted(adjoint, this->edge_shifts[step]);
        }
        if (step && step % RESCALE_EVERY == 0) {
          for (int k = 0; k < columns * REGISTERS[X]; k++) adjoints[k] *= this->rescales[step];
        }
      }
    }
    write_along(Y, columns, y_counts);
    write(TRANSITIONS, Ints{}, MACHINE, transition_counts, 1);
  }

  // The reverse of Forward::arriving: the adjoint of the edge that a step handed on.
  EdgeAdjoint returning(int pass, int step) const {
    auto taken_by = [&](int pass, int step) {
      const bool was_swept = pass < layout.passes && layout.swept[pass].has(step);
      return was_swept ? edge_adjoints[pass % 2][step] : EdgeAdjoint{};
    };
    if (!layout.lone) return taken_by(pass + 1, step);
    return window_of<V, 1>(taken_by(pass, step + 1), taken_by(pass + 1, step - (LANES - 1)));
  }

  void write(int operand, Ints from, int entries, const Value* counts, int step) const {
    auto entry = [=](int k) { return reported(counts[int64_t{k} * step]) * (1 / Number::UNIT); };
    if (wanted(operand)) layout.add(OPERANDS[operand].result, from, entries, entry);
  }

  void write_along(Axis axis, int entries, const Value* counts) const {
    for (int index = 0; index < TRANSITIONS; index++) {
      const Operand operand = OPERANDS[index];
      if (operand.role != WEIGHT || operand.axis != axis) continue;
      write(index, layout.offsets[axis], entries, counts + operand.slot, WEIGHT_SLOTS[axis]);
    }
  }

  template <int EDIT>
  void leave(const Number (&states)[STATES], Value adjoint, Value* of_states, Value* tally) const {
    Number terms[SOURCES[EDIT].size];
    Value shares[SOURCES[EDIT].size] = {adjoint};
    departures<EDIT>(states, this->transitions, terms);
    if constexpr (SOURCES[EDIT].size > 1) Number::split(terms, adjoint, shares);
    unroll<SOURCES[EDIT].size>([&](auto k) {
      constexpr int source = SOURCES[EDIT].at[k], arc = source * EDIT_COUNT + EDIT;
      const Value share = this->transitions[arc].pass(shares[k]);
      of_states[source] += share;
      if constexpr (wanted(TRANSITIONS)) tally[arc] += states[source].flow(share);
    });
  }

  template <int STATE>
  static void enter(const Cell& cell, Value adjoint, Value* of_arrivals) {
    if constexpr (ENTERING[STATE].size > 0) {
      Number terms[ENTERING[STATE].size];
      Value shares[ENTERING[STATE].size] = {adjoint};
      entering<STATE>(cell.arrivals, terms);
      if constexpr (ENTERING[STATE].size > 1) Number::split(terms, adjoint, shares);
      unroll<ENTERING[STATE].size>([&](auto k) { of_arrivals[ENTERING[STATE].at[k]] = shares[k]; });
    }
  }

  template <int TERM>
  void credit(Value flow, const Position<X>& x, const Position<Y>& y, int c, Value* on_x,
              Value* on_y) {
    constexpr Kind kind = TERMS[TERM].kind;
    constexpr int operand = weights_of(TERMS[TERM]);
    constexpr int slot = OPERANDS[operand].slot;
    if constexpr (kind == COMPARE) {
      const Ints equal = codes_equal<TERMS[TERM].operand>(x, y);
      if constexpr (wanted(operand)) on_x[slot] = choose(equal, on_x[slot] + flow, on_x[slot]);
      if constexpr (wanted(operand + 1)) on_x[slot + 1] += choose(equal, Value{}, flow);
    } else if constexpr (wanted(operand)) {
      if constexpr (kind == ON_X) on_x[slot] += flow;
      else if constexpr (kind == ON_Y) on_y[slot] += flow;
      else table_flows[slot][c] = flow;
    }
  }

  __attribute__((noinline, flatten)) void reverse_row(int step, EdgeAdjoint& edge,
                                                      const Cell* __restrict cells) {
    const Position<X> x = this->xs[step];
    const uint64_t may_end = this->end_columns(step);
    // Each row is summed first, since adding a long pair's small flows to large sums would lose them.
    Value along_y[REGISTERS[Y]], on_x[WEIGHT_SLOTS[X]], tally[MACHINE];
    unroll<REGISTERS[Y]>([&](auto k) { along_y[k] = edge.registers[k]; });
    unroll<WEIGHT_SLOTS[X]>([&](auto k) { on_x[k] = Value{}; });
    unroll<MACHINE>([&](auto k) { tally[k] = Value{}; });

    for (int c = layout.columns - 1; c >= 0; c--) {
      const Position<Y>& y = this->ys[c];
      Value* along_x = adjoints + c * REGISTERS[X];
      Number states[STATES];
      this->sum_states(cells[c], (step | c) == 0, states);
      Value after_x[EDIT_COUNT], of_states[STATES], of_arrivals[EDIT_COUNT];
      unroll<STATES>([&](auto s) { of_states[s] = Value{}; });
      unroll<EDIT_COUNT>([&](auto e) {
        after_x[e] = pull<e, Y>(along_y, y);
        leave<e>(states, EDITS[e].x.length ? pull<e, X>(along_x, x) : after_x[e], of_states, tally);
      });
      if (__builtin_expect(may_end >> c & 1, false)) {
        const Ints here = this->ends_at(step, c);
        unroll<STATES>([&](auto s) { of_states[s] = choose(here, stops[s], of_states[s]); });
      }
      if (__builtin_expect((step | c) == 0, false)) {
        unroll<STATES>([&](auto s) {
          initial_counts[s] = choose(this->starts(), states[s].flow(of_states[s]), Value{});
          of_states[s] = choose(this->starts(), Value{}, of_states[s]);
        });
      }
      if constexpr (BANDED) {
        unroll<STATES>([&](auto s) { of_states[s] = choose(this->in_band(x, c), of_states[s], Value{}); });
      }
      unroll<STATES>([&](auto s) { enter<s>(cells[c], of_states[s], of_arrivals); });
      unroll<TERM_COUNT>([&](auto t) {
        constexpr int e = TERMS[t].edit;
        const Value flow = cells[c].arrivals[e].flow(of_arrivals[e]);
        credit<t>(flow, x, y, c, on_x, y_counts + c * WEIGHT_SLOTS[Y]);
      });
      unroll<EDIT_COUNT>([&](auto e) {
        constexpr Edit edit = EDITS[e];
        Value adjoint = of_arrivals[e];
        if constexpr (Number::NARROW && edit.terms > 0) {
          adjoint = this->template weight<e>(x, y, c).pass(adjoint);
        }
        if constexpr (edit.y.length != 0) along_y[edit.y.last()] += adjoint;
        if constexpr (edit.x.length != 0) along_x[edit.x.last()] += edit.y.length ? after_x[e] : adjoint;
      });
    }
    unroll<REGISTERS[Y]>([&](auto k) { edge.registers[k] = along_y[k]; });
    unroll<WEIGHT_SLOTS[X]>([&](auto k) { x_counts[step * WEIGHT_SLOTS[X] + k] += on_x[k]; });
    unroll<MACHINE>([&](auto k) { transition_counts[k] += tally[k]; });
  }
};

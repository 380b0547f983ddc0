// The backward sweep over one tile: each step of Forward in reverse, tallying expected counts.
#pragma once

#include "forward.h"

// A larger chart is recomputed block by block from checkpoints.
constexpr size_t MAX_CHART_BYTES = 8 << 20;

template <class Number>
struct Backward : Forward<Number> {
  using F = Forward<Number>;
  using F::columns, F::rows, F::tile, F::grow, F::EDIT_COUNT;
  using V = typename F::V;
  using Real = typename F::Real;
  using Reals = typename F::Reals;
  using Ints = typename F::Ints;
  using Cell = typename F::Cell;
  template <Axis AXIS>
  using Position = typename F::template Position<AXIS>;
  static constexpr int MACHINE = STATES * EDIT_COUNT;

  std::vector<Cell> chart;
  std::vector<typename F::Column> checkpoints;
  std::vector<Reals> adjoints, counts[2], table_flows;
  Reals stops[STATES], transition_counts[MACHINE], initial_counts[STATES], final_counts[STATES];
  int block;  // rows

  // Sweeps forward, keeping a checkpoint for each block and the chart of the last.
  bool sweep_forward() {
    const bool fits = sizeof(Cell) * rows * columns <= MAX_CHART_BYTES;
    block = fits ? rows : int(std::sqrt(rows));
    grow(chart, size_t(block) * columns), grow(checkpoints, size_t(last_block() / block) * columns);
    for (int first = 0; first < last_block(); first += block) {
      std::copy_n(this->held.data(), columns, checkpoint(first));
      if (!this->sweep(first, first + block, nullptr)) return false;
    }
    return this->sweep(last_block(), rows, chart.data());
  }

  __attribute__((noinline)) void sweep_back(const Number& total) {
    begin(total);
    for (int first = last_block(); first >= 0; first -= block) {
      if (first < last_block()) {
        // It stayed in range the first time; only the adjoints can have underflowed since.
        std::feclearexcept(FE_UNDERFLOW);
        std::copy_n(checkpoint(first), columns, this->held.data());
        this->sweep(first, first + block, chart.data());
      }
      for (int i = std::min(first + block, rows) - 1; i >= first; i--) {
        if (Number::NARROW) this->look_up_tables(i);
        reverse_row(i, &chart[size_t(i - first) * columns]);
        credit_tables(i);
        if (Number::NARROW && i && i % RESCALE_EVERY == 0) {
          for (int k = 0; k < columns * REGISTERS[X]; k++) adjoints[k] *= this->rescales[i];
        }
      }
    }
  }

  void write_counts() const {
    auto write = [&](int operand, int entries, const Reals* vectors, int step) {
      const int result = OPERANDS[operand].result;
      if (result >= 0) write_lanes<V>(tile, result, entries, vectors, step, 1 / Number::UNIT);
    };
    for (int index = 0; index < TRANSITIONS; index++) {
      const auto [role, axis, slot, least, result] = OPERANDS[index];
      if (role != WEIGHT) continue;
      write(index, axis == X ? rows : columns, &counts[axis][slot], WEIGHT_SLOTS[axis]);
    }
    write(TRANSITIONS, MACHINE, transition_counts, 1);
    write(INITIAL, STATES, initial_counts, 1), write(FINAL, STATES, final_counts, 1);
  }

 private:
  int last_block() const { return (rows - 1) / block * block; }
  typename F::Column* checkpoint(int first) { return &checkpoints[size_t(first / block) * columns]; }
  static constexpr bool wanted(int operand) { return OPERANDS[operand].result >= 0; }

  void begin(const Number& total) {
    auto clear = [](std::vector<Reals>& buffer, size_t size) {
      grow(buffer, size), std::fill_n(buffer.data(), size, Reals{});
    };
    clear(adjoints, columns * REGISTERS[X]), clear(counts[Y], columns * WEIGHT_SLOTS[Y]);
    grow(counts[X], rows * WEIGHT_SLOTS[X]), grow(table_flows, TABLES * columns);
    std::fill_n(transition_counts, MACHINE, Reals{});
    Number endings[STATES];
    for (int s = 0; s < STATES; s++) endings[s] = this->ends[s] * this->final[s];
    Number::split(endings, total.seed(), stops);
    for (int s = 0; s < STATES; s++) {
      final_counts[s] = endings[s].flow(stops[s]);
      stops[s] = this->final[s].pass(stops[s]);
    }
    for (int index = 0; index < TRANSITIONS; index++) {
      if (OPERANDS[index].role != IN_PLACE || !wanted(index)) continue;
      write_lanes<V>(tile, OPERANDS[index].result, 0, nullptr, 0, 0);
    }
  }

  __attribute__((noinline)) void credit_tables(int i) {
    for (int t = 0; t < TERM_COUNT; t++) {
      if (TERMS[t].kind != TABLE || !wanted(TERMS[t].operand + 2)) continue;
      const Operand table = OPERANDS[TERMS[t].operand + 2];
      const Real* flows = reinterpret_cast<Real*>(&table_flows[table.slot * columns]);
      visit_table(tile, TERMS[t].operand, i, [&](int lane, int64_t pair) {
        Input* tally = tile.results[table.result].template of<Input>(pair);
        return [=](int j, int64_t offset) {
          if (offset >= 0) tally[offset] += flows[j * V::LANES + lane] * (1 / Number::UNIT);
        };
      });
    }
  }

  // The reverse of Forward::push: the adjoint of the value that was pushed.
  template <int EDIT, Axis AXIS>
  static Reals pull(Reals* registers, const Position<AXIS>& position) {
    constexpr Span span = AXIS == X ? EDITS[EDIT].x : EDITS[EDIT].y;
    Reals *own = registers + span.registers, pulled{};
    if constexpr (span.length == BETWEEN_MARKS) {
      const Ints marked = position.codes[span.marks] != 0;
      pulled = marked ? own[0] : Reals{};
      own[0] = marked ? Reals{} : own[0];
    } else if constexpr (span.length > 0) {
      pulled = own[0];
      unroll<span.length - 1>([&](auto k) { own[k] = own[k + 1]; });
      own[span.length - 1] = Reals{};
    }
    return pulled;
  }

  template <int EDIT>
  void leave(const Number (&states)[STATES], Reals adjoint, Reals* of_states, Reals* tally) const {
    Number terms[SOURCES[EDIT].size];
    Reals shares[SOURCES[EDIT].size] = {adjoint};
    this->template departures<EDIT>(states, terms);
    if constexpr (SOURCES[EDIT].size > 1) Number::split(terms, adjoint, shares);
    unroll<SOURCES[EDIT].size>([&](auto k) {
      constexpr int source = SOURCES[EDIT].at[k], arc = source * EDIT_COUNT + EDIT;
      const Reals share = this->transitions[arc].pass(shares[k]);
      of_states[source] += share;
      if constexpr (wanted(TRANSITIONS)) tally[arc] += states[source].flow(share);
    });
  }

  template <int STATE>
  static void enter(const Cell& cell, Reals adjoint, Reals* of_arrivals) {
    if constexpr (ENTERING[STATE].size > 0) {
      Number terms[ENTERING[STATE].size];
      Reals shares[ENTERING[STATE].size] = {adjoint};
      F::template entering<STATE>(cell, terms);
      if constexpr (ENTERING[STATE].size > 1) Number::split(terms, adjoint, shares);
      unroll<ENTERING[STATE].size>([&](auto k) { of_arrivals[ENTERING[STATE].at[k]] = shares[k]; });
    }
  }

  template <int TERM>
  void credit(Reals flow, const Position<X>& x, const Position<Y>& y, int j, Reals* on_x,
              Reals* on_y) {
    constexpr Kind kind = TERMS[TERM].kind;
    constexpr int operand = TERMS[TERM].operand + (kind == ON_X || kind == ON_Y ? 0 : 2);
    constexpr int slot = OPERANDS[operand].slot;
    if constexpr (kind == COMPARE) {
      const Ints equal = F::template codes_equal<TERM>(x, y);
      if constexpr (wanted(operand)) on_x[slot] = equal ? on_x[slot] + flow : on_x[slot];
      if constexpr (wanted(operand + 1)) on_x[slot + 1] = equal ? on_x[slot + 1] : on_x[slot + 1] + flow;
    } else if constexpr (wanted(operand)) {
      if constexpr (kind == ON_X) on_x[slot] += flow;
      else if constexpr (kind == ON_Y) on_y[slot] += flow;
      else table_flows[slot * columns + j] = flow;
    }
  }

  __attribute__((noinline, flatten)) void reverse_row(int i, const Cell* __restrict cells) {
    const Position<X> x = this->xs[i];
    const Position<Y>* __restrict ys = this->ys.data();
    Reals *__restrict all_along_x = adjoints.data(), *__restrict on_y = counts[Y].data();
    const char* may_end = this->some_end_at[X][i] ? this->some_end_at[Y].data() : nullptr;
    // Tallied by row first, or a long pair's small flows would vanish in the large sums.
    Reals along_y[REGISTERS[Y]], on_x[WEIGHT_SLOTS[X]], tally[MACHINE];
    unroll<REGISTERS[Y]>([&](auto k) { along_y[k] = Reals{}; });
    unroll<WEIGHT_SLOTS[X]>([&](auto k) { on_x[k] = Reals{}; });
    unroll<MACHINE>([&](auto k) { tally[k] = Reals{}; });

    for (int j = columns - 1; j >= 0; j--) {
      const Position<Y>& y = ys[j];
      Reals* along_x = all_along_x + j * REGISTERS[X];
      Number states[STATES];
      this->sum_states(cells[j], (i | j) == 0, states);
      Reals after_x[EDIT_COUNT], of_states[STATES], of_arrivals[EDIT_COUNT];
      unroll<STATES>([&](auto s) { of_states[s] = Reals{}; });
      unroll<EDIT_COUNT>([&](auto e) {
        after_x[e] = pull<e, Y>(along_y, y);
        leave<e>(states, EDITS[e].x.length ? pull<e, X>(along_x, x) : after_x[e], of_states, tally);
      });
      if (__builtin_expect(may_end && may_end[j], false)) {
        const Ints here = this->ends_at(i, j);
        unroll<STATES>([&](auto s) { of_states[s] = here ? stops[s] : of_states[s]; });
      }
      if (__builtin_expect((i | j) == 0, false)) {
        unroll<STATES>([&](auto s) {
          initial_counts[s] = states[s].flow(of_states[s]);
          of_states[s] = Reals{};
        });
      }
      unroll<STATES>([&](auto s) { enter<s>(cells[j], of_states[s], of_arrivals); });
      unroll<TERM_COUNT>([&](auto t) {
        constexpr int e = TERMS[t].edit;
        credit<t>(cells[j].arrivals[e].flow(of_arrivals[e]), x, y, j, on_x, on_y + j * WEIGHT_SLOTS[Y]);
      });
      unroll<EDIT_COUNT>([&](auto e) {
        constexpr Edit edit = EDITS[e];
        Reals adjoint = of_arrivals[e];
        if constexpr (Number::NARROW && edit.terms > 0) {
          adjoint = this->template weight<e>(x, y, j).pass(adjoint);
        }
        if constexpr (edit.y.length != 0) along_y[edit.y.last()] += adjoint;
        if constexpr (edit.x.length != 0) along_x[edit.x.last()] += edit.y.length ? after_x[e] : adjoint;
      });
    }
    unroll<WEIGHT_SLOTS[X]>([&](auto k) { counts[X][i * WEIGHT_SLOTS[X] + k] = on_x[k]; });
    unroll<MACHINE>([&](auto k) { transition_counts[k] += tally[k]; });
  }
};

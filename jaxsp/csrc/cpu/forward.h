// The forward sweep over one tile, strip by strip and row by row. As in the scan, registers carry a
// value from where an edit begins to where it ends: a set for each column along x, and one along y.
#pragma once

#include "dual.h"  // before cells.h, which calls its `choose`
#include "cells.h"
#include "tables.h"

constexpr int RESCALE_EVERY = 4;  // rows

template <class Number>
struct Forward {
  using V = typename Number::V;
  using Real = typename V::Real;
  using Reals = typename V::Reals;
  using Ints = typename V::Ints;
  using Value = typename Number::Value;
  static constexpr int LANES = V::LANES;
  // A row of plain floats is rescaled so that its largest has this exponent. It is high, since values
  // mostly shrink.
  static constexpr Real LEVEL = V::BIAS / 2;

  template <Axis AXIS>
  struct Position {
    Number weights[WEIGHT_SLOTS[AXIS]];
    Ints codes[CODE_SLOTS[AXIS]];
  };
  struct Column {
    Number registers[REGISTERS[X]];
  };
  // What one row of a strip hands to the strip on its right.
  struct Edge {
    Number registers[REGISTERS[Y]];
    Reals exponent;
  };
  struct Cell {
    Number arrivals[EDIT_COUNT];
  };

  Layout<V> layout;
  Number transitions[STATES * EDIT_COUNT], initial[STATES], final[STATES], ends[STATES];
  std::vector<Position<X>> xs;
  Position<Y> ys[MAX_WIDTH];
  TableReader<Number> tables[TABLES + 1];
  std::vector<Reals> rescales, edge_shifts;  // of each step of the last pass, for plain floats

  // With `keep`, any pass can be swept again later.
  void load(const Tile& tile, bool keep) {
    layout.lay_out(tile);
    const int steps = layout.steps;
    const int most = std::max({steps, MAX_WIDTH, count(transitions)}) + LANES;
    grow(real_buffer, most), grow(directions, most), grow(int_buffer, most), grow(xs, steps);
    grow(rescales, steps), grow(edge_shifts, steps);
    kept_passes = keep ? layout.passes : std::min(layout.passes, 2);
    grow(edges, size_t(kept_passes) * layout.most_swept);
    for_tables([&](auto& table, int operand) { table.load(layout, operand); });
    load_along(xs.data(), steps);
    load_machine(TRANSITIONS, transitions, count(transitions));
    load_machine(INITIAL, initial, STATES), load_machine(FINAL, final, STATES);
    std::fill_n(ends, STATES, Number::zero());
    end_exponent = Reals{}, lost = Ints{};
    if constexpr (Number::NARROW) {
      for (Number& start : initial) start.value *= V::power_of_two(V::all(LEVEL));
    }
  }

  // Returns false as soon as plain floats overflow or underflow. The chart receives the last pass.
  bool sweep(Cell* chart) {
    for (int pass = 0; pass < layout.passes; pass++) {
      if (!sweep_pass(pass, pass == layout.passes - 1 ? chart : nullptr)) return false;
    }
    return true;
  }

  bool sweep_pass(int pass, Cell* chart) {
    enter(pass);
    const bool has_left = pass || layout.lone;
    const Steps swept = layout.swept[pass];
    for (int step = swept.first; step < swept.stop; step++) {
      Edge& edge = edge_of(pass, step) = has_left ? arriving(pass, step) : no_edge();
      if constexpr (Number::NARROW) {
        if (step && step % RESCALE_EVERY == 0 && !rescale(step)) return false;
        if (has_left) take_in(edge, step);
      }
      look_up_tables(step);
      sweep_row(step, edge, chart ? chart + int64_t{step - swept.first} * layout.columns : nullptr);
    }
    return in_range();
  }

  __attribute__((noinline)) Number total() const {
    Number endings[STATES];
    for (int s = 0; s < STATES; s++) endings[s] = ends[s] * final[s];
    return Number::sum(endings);
  }

  void write_total(const Number& total) const {
    for (int k = 0; k < layout.tile.size; k++) {
      const Pair& pair = layout.tile.pairs[k];
      const int lane = layout.lane_of(k, pair.m);
      *layout.tile.results[0].template of<Input>(pair.index) = total.log(lane, end_exponent[lane]);
    }
  }

  bool in_range() const {
    return !Number::NARROW || !(std::fetestexcept(OUT_OF_RANGE) || V::any(lost));
  }

 protected:
  // Calls visit(reader, its first operand) for each table.
  template <class Visit>
  void for_tables(Visit visit) {
    unroll<TERM_COUNT>([&](auto t) {
      constexpr int operand = TERMS[t].operand;
      if constexpr (TERMS[t].kind == TABLE) visit(tables[OPERANDS[operand + 2].slot], operand);
    });
  }

  void look_up_tables(int step) {
    for_tables([&](auto& table, int operand) {
      table.look_up(step, xs[step].codes[OPERANDS[operand].slot]);
    });
  }

  // The weight of an edit that has terms.
  template <int EDIT>
  Number weight(const Position<X>& x, const Position<Y>& y, int c) const {
    Number product;
    unroll<EDITS[EDIT].terms>([&](auto k) {
      constexpr int t = EDITS[EDIT].first_term + k;
      constexpr Kind kind = TERMS[t].kind;
      constexpr int slot = OPERANDS[weights_of(TERMS[t])].slot;
      Number factor;
      if constexpr (kind == ON_X) factor = x.weights[slot];
      else if constexpr (kind == ON_Y) factor = y.weights[slot];
      else if constexpr (kind == TABLE) factor = tables[slot].found[c];
      else factor = Number::select(codes_equal<TERMS[t].operand>(x, y), x.weights[slot], x.weights[slot + 1]);
      product = k == 0 ? factor : product * factor;
    });
    return product;
  }

  // `first` is whether this is the first column of step 0, where some lanes may have cell (0, 0).
  void sum_states(const Cell& cell, bool first, Number (&states)[STATES]) const {
    unroll<STATES>([&](auto s) {
      if constexpr (ENTERING[s].size == 0) {
        states[s] = Number::zero();
      } else {
        Number terms[ENTERING[s].size];
        entering<s>(cell.arrivals, terms);
        states[s] = Number::sum(terms).normalized();
      }
    });
    if (__builtin_expect(first, false)) {
      unroll<STATES>([&](auto s) { states[s] = Number::select(starts(), initial[s], states[s]); });
    }
  }

  Ints in_band(const Position<X>& x, int c) const {
    const Ints column = layout.offsets[Y] + c;
    return (column >= x.codes[OPERANDS[BAND_FIRST].slot]) & (column <= x.codes[OPERANDS[BAND_LAST].slot]);
  }

  Ints starts() const { return layout.offsets[Y] == 0; }
  Ints ends_at(int step, int c) const { return (last[X] == step) & (last[Y] == c); }

  // A bit for each column of this step where some lane's pair ends.
  uint64_t end_columns(int step) const {
    uint64_t bits = 0;
    for (int lane = 0; step >= first_end && lane < LANES; lane++) {
      const bool here = last[X][lane] == step && last[Y][lane] >= 0 && last[Y][lane] < MAX_WIDTH;
      bits |= here ? uint64_t{1} << last[Y][lane] : 0;
    }
    return bits;
  }

  // Multiplies by 2 ** shift in two halves, each of which is in range.
  template <class T>
  static T shifted(T value, Reals shift) {
    const Reals half = V::smaller(V::larger(shift, V::all(1 - V::BIAS)), V::all(V::BIAS));
    return value * V::power_of_two(shift - half) * V::power_of_two(half);
  }

 private:
  Column held[MAX_WIDTH];
  std::vector<Edge> edges;
  std::vector<Reals> real_buffer, directions;
  std::vector<Ints> int_buffer;
  int kept_passes, first_end;
  Ints last[2];  // each lane's last step, and its last column counted from this strip
  // Plain floats share one exponent in each lane. A lane is empty until a value reaches its strip.
  Reals exponent, end_exponent;
  Ints empty, lost;

  Edge& edge_of(int pass, int step) {
    return edges[size_t(pass % kept_passes) * layout.most_swept + step - layout.swept[pass].first];
  }

  static Edge no_edge() {
    Edge edge;
    std::fill_n(edge.registers, REGISTERS[Y], Number::zero());
    edge.exponent = Reals{};
    return edge;
  }

  Edge arriving(int pass, int step) {
    auto left_by = [&](int pass, int step) {
      return pass >= 0 && layout.swept[pass].has(step) ? edge_of(pass, step) : no_edge();
    };
    if (!layout.lone) return left_by(pass - 1, step);
    const int ahead = step + LANES - 1;  // when the last lane swept the row that the first is on
    return window_of<V, LANES - 1>(left_by(pass - 1, ahead), left_by(pass, step - 1));
  }

  __attribute__((noinline)) void enter(int pass) {
    layout.enter(pass);
    load_along(ys, layout.columns);
    for_tables([&](auto& table, int operand) {
      table.load_columns([&](int c) { return ys[c].codes[OPERANDS[operand + 1].slot]; });
    });
    for (int c = 0; c < layout.columns; c++) {
      std::fill_n(held[c].registers, REGISTERS[X], Number::zero());
    }
    for (Axis axis : {X, Y}) last[axis] = layout.lengths[axis] - layout.offsets[axis];
    last[Y] = last[Y] < layout.columns ? last[Y] : Ints{} + MAX_WIDTH;
    first_end = layout.steps;
    for (int lane = 0; lane < LANES; lane++) first_end = std::min<int>(first_end, last[X][lane]);
    exponent = V::all(-LEVEL), empty = ~starts();
  }

  template <Axis AXIS>
  __attribute__((noinline)) void load_along(Position<AXIS>* positions, int size) {
    const Ints from = layout.offsets[AXIS];
    for (int index = 0; index < TRANSITIONS; index++) {
      const Operand operand = OPERANDS[index];
      if (operand.axis != AXIS) continue;
      if (operand.role == WEIGHT) {
        read_weights(index, from, size);
        for (int k = 0; k < size; k++) {
          // Padding may hold anything.
          const Value clean = choose(layout.can_end(AXIS, k, operand.least), weight_read(k), Value{});
          positions[k].weights[operand.slot] = Number::lift(clean);
        }
      } else {
        if (operand.role == CODE) layout.template read<int32_t>(index, from, size, int_buffer.data());
        else layout.template read<int8_t>(index, from, size, int_buffer.data());
        for (int k = 0; k < size; k++) positions[k].codes[operand.slot] = int_buffer[k];
      }
    }
  }

  __attribute__((noinline)) void load_machine(int operand, Number* weights, int size) {
    read_weights(operand, Ints{}, size);
    for (int k = 0; k < size; k++) weights[k] = Number::lift(weight_read(k));
  }

  void read_weights(int operand, Ints from, int size) {
    layout.template read<Input>(operand, from, size, real_buffer.data());
    if constexpr (Number::DUAL) {
      const int direction = OPERANDS[operand].direction;
      if (direction >= 0) layout.template read<Input>(direction, from, size, directions.data());
      else std::fill_n(directions.data(), size, Reals{});
    }
  }
  Value weight_read(int k) const { return along<Number::DUAL>(real_buffer[k], directions[k]); }

  __attribute__((noinline)) bool rescale(int step) {
    Reals most[REGISTERS[X]] = {}, largest{};
    for (int c = 0; c < layout.columns; c++) {
      unroll<REGISTERS[X]>([&](auto k) { most[k] = V::larger(most[k], held[c].registers[k].size()); });
    }
    unroll<REGISTERS[X]>([&](auto k) { largest = V::larger(largest, most[k]); });
    empty = ~(largest > 0);
    const Reals shift = empty ? Reals{} : V::smaller(LEVEL - V::floor_log2(largest), V::all(V::BIAS));
    const Reals factor = rescales[step] = V::power_of_two(shift);
    exponent -= shift;
    for (int c = 0; c < layout.columns; c++) {
      for (Number& number : held[c].registers) number.value *= factor;
    }
    return in_range();
  }

  // Rescales an incoming edge to this strip's exponent. An empty lane takes the edge's.
  __attribute__((noinline)) void take_in(Edge& edge, int step) {
    Reals largest{};
    for (const Number& number : edge.registers) largest = V::larger(largest, number.size());
    const Ints filled = largest > 0;
    exponent = (empty & filled) ? edge.exponent + V::floor_log2(largest) - LEVEL : exponent;
    empty &= ~filled;
    const Reals shift = filled ? edge.exponent - exponent : Reals{};
    const Ints too_far = V::larger(shift, -shift) > 2 * (V::BIAS - 1);
    lost |= too_far;
    // A shift of -inf makes the adjoint of an empty edge zero.
    edge_shifts[step] = (filled & ~too_far) ? shift : V::all(-V::INFINITE);
    for (Number& number : edge.registers) number.value = shifted(number.value, edge_shifts[step]);
  }

  __attribute__((noinline, flatten)) void sweep_row(int step, Edge& edge, Cell* __restrict chart) {
    const Position<X> x = xs[step];
    const Ints last_column = last[X] >= step ? last[Y] : Ints{} - 1;
    const uint64_t may_end = end_columns(step);
    Number along_y[REGISTERS[Y]];
    unroll<REGISTERS[Y]>([&](auto k) { along_y[k] = edge.registers[k]; });

    for (int c = 0, stop = layout.columns; c < stop; c++) {
      const Position<Y>& y = ys[c];
      Column& column = held[c];
      Cell cell;
      Number after_x[EDIT_COUNT], states[STATES];
      unroll<EDIT_COUNT>([&](auto e) {
        constexpr Edit edit = EDITS[e];
        if constexpr (edit.x.length != 0) after_x[e] = column.registers[edit.x.last()];
        if constexpr (edit.y.length != 0) cell.arrivals[e] = along_y[edit.y.last()];
        else cell.arrivals[e] = after_x[e];
        if constexpr (edit.terms > 0) cell.arrivals[e] = cell.arrivals[e] * weight<e>(x, y, c);
        if constexpr (BANDED) {
          cell.arrivals[e] = Number::select(in_band(x, c), cell.arrivals[e], Number::zero());
        }
      });
      if (chart) unroll<EDIT_COUNT>([&](auto e) { chart[c].arrivals[e] = cell.arrivals[e]; });
      sum_states(cell, (step | c) == 0, states);
      if constexpr (Number::NARROW) {
        // Cells in the padding must not set the scale or leave its range.
        const Ints inside = last_column >= c;
        unroll<STATES>([&](auto s) { states[s] = Number::select(inside, states[s], Number::zero()); });
      }
      if (__builtin_expect(may_end >> c & 1, false)) {
        const Ints here = ends_at(step, c);
        unroll<STATES>([&](auto s) { ends[s] = Number::select(here, states[s], ends[s]); });
        end_exponent = here ? exponent : end_exponent;
      }
      unroll<EDIT_COUNT>([&](auto e) {
        Number terms[SOURCES[e].size];
        departures<e>(states, transitions, terms);
        const Number leaving = Number::sum(terms);
        push<e, X>(column.registers, x, leaving);
        push<e, Y>(along_y, y, EDITS[e].x.length == 0 ? leaving : after_x[e]);
      });
    }
    // Nothing crosses to a strip that a lane's pair does not reach.
    const Ints onward = last_column >= layout.columns;
    unroll<REGISTERS[Y]>([&](auto k) {
      edge.registers[k] = Number::select(onward, along_y[k], Number::zero());
    });
    edge.exponent = exponent;
  }
};

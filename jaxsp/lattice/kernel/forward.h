// The forward sweep over one tile, row by row. As in the scan, registers carry a value from where
// an edit begins to where it ends: a set for each column along x, and one set along y.
#pragma once

#include <algorithm>
#include <cfenv>

#include "numbers.h"
#include "tile.h"

constexpr int OUT_OF_RANGE = FE_OVERFLOW | FE_UNDERFLOW;
constexpr int RESCALE_EVERY = 4;  // rows

template <class Number>
struct Forward {
  using V = typename Number::V;
  using Real = typename V::Real;
  using Reals = typename V::Reals;
  using Ints = typename V::Ints;
  static constexpr int EDIT_COUNT = count(EDITS);

  template <Axis AXIS>
  struct Position {
    Number weights[WEIGHT_SLOTS[AXIS]];
    Ints codes[CODE_SLOTS[AXIS]];
  };
  struct Column {
    Number registers[REGISTERS[X]];
  };
  struct Cell {
    Number arrivals[EDIT_COUNT];
  };

  Tile tile;
  int rows, columns;
  Ints lengths[2];
  Number transitions[STATES * EDIT_COUNT], initial[STATES], final[STATES], ends[STATES];
  Reals exponent, end_exponent;  // of the scale that narrow numbers share
  std::vector<Position<X>> xs;
  std::vector<Position<Y>> ys;
  std::vector<Column> held;
  std::vector<Reals> tables, rescales, real_buffer;
  std::vector<Ints> int_buffer;
  std::vector<char> some_end_at[2];

  void load(const Tile& next) {
    tile = next, rows = columns = 0;
    for (int lane = 0; lane < V::LANES; lane++) {
      const Pair& pair = tile.pair(lane);
      lengths[X][lane] = pair.n, lengths[Y][lane] = pair.m;
      rows = std::max(rows, pair.n + 1), columns = std::max(columns, pair.m + 1);
    }
    some_end_at[X].assign(rows, false), some_end_at[Y].assign(columns, false);
    for (int lane = 0; lane < tile.size; lane++) {
      some_end_at[X][tile.pairs[lane].n] = some_end_at[Y][tile.pairs[lane].m] = true;
    }
    const int most = std::max({rows, columns, count(transitions)}) + V::LANES;
    grow(real_buffer, most), grow(int_buffer, most), grow(rescales, rows);
    grow(xs, rows), grow(ys, columns), grow(held, columns), grow(tables, TABLES * columns);
    load_along(xs.data(), rows), load_along(ys.data(), columns);
    load_machine(TRANSITIONS, transitions, count(transitions));
    load_machine(INITIAL, initial, STATES), load_machine(FINAL, final, STATES);
    for (int j = 0; j < columns; j++) std::fill_n(held[j].registers, REGISTERS[X], Number::zero());
    std::fill_n(ends, STATES, Number::zero());
    exponent = end_exponent = Reals{};
  }

  // Sweeps rows first to stop - 1. It returns false as soon as narrow numbers prove too narrow.
  bool sweep(int first, int stop, Cell* chart) {
    for (int i = first; i < stop; i++) {
      if constexpr (Number::NARROW) {
        if (i && i % RESCALE_EVERY == 0 && !rescale(i)) return false;
      }
      look_up_tables(i);
      sweep_row(i, chart ? chart + int64_t{i - first} * columns : nullptr);
    }
    return true;
  }

  __attribute__((noinline)) Number total() const {
    Number endings[STATES];
    for (int s = 0; s < STATES; s++) endings[s] = ends[s] * final[s];
    return Number::sum(endings);
  }

  void write_total(const Number& total) const {
    for (int lane = 0; lane < tile.size; lane++) {
      *tile.results[0].template of<Input>(tile.pairs[lane].index) =
          total.log(lane, end_exponent[lane]);
    }
  }

  __attribute__((noinline)) void look_up_tables(int i) {
    std::fill_n(tables.data(), TABLES * columns, Reals{});
    for (int t = 0; t < TERM_COUNT; t++) {
      if (TERMS[t].kind != TABLE) continue;
      const int operand = TERMS[t].operand;
      Real* found = reinterpret_cast<Real*>(&tables[OPERANDS[operand + 2].slot * columns]);
      visit_table(tile, operand, i, [&](int lane, int64_t pair) {
        const Input* table = tile.operands[operand + 2].template of<Input>(pair);
        return [=](int j, int64_t offset) {
          found[j * V::LANES + lane] = offset < 0 ? NAN : table[offset];
        };
      });
    }
  }

  template <int TERM>
  static Ints codes_equal(const Position<X>& x, const Position<Y>& y) {
    constexpr int operand = TERMS[TERM].operand;
    return x.codes[OPERANDS[operand].slot] == y.codes[OPERANDS[operand + 1].slot];
  }

  // The weight of an edit that has terms.
  template <int EDIT>
  Number weight(const Position<X>& x, const Position<Y>& y, int j) const {
    Number product;
    unroll<EDITS[EDIT].terms>([&](auto k) {
      constexpr int t = EDITS[EDIT].first_term + k;
      constexpr Kind kind = TERMS[t].kind;
      constexpr int slot = OPERANDS[TERMS[t].operand + (kind == ON_X || kind == ON_Y ? 0 : 2)].slot;
      Number factor;
      if constexpr (kind == ON_X) factor = x.weights[slot];
      else if constexpr (kind == ON_Y) factor = y.weights[slot];
      else if constexpr (kind == TABLE) factor = Number::lift(tables[slot * columns + j]);
      else factor = Number::select(codes_equal<t>(x, y), x.weights[slot], x.weights[slot + 1]);
      product = k == 0 ? factor : product * factor;
    });
    return product;
  }

  template <int STATE>
  static void entering(const Cell& cell, Number (&terms)[ENTERING[STATE].size]) {
    unroll<ENTERING[STATE].size>([&](auto k) { terms[k] = cell.arrivals[ENTERING[STATE].at[k]]; });
  }

  void sum_states(const Cell& cell, bool at_start, Number (&states)[STATES]) const {
    unroll<STATES>([&](auto s) {
      if constexpr (ENTERING[s].size == 0) {
        states[s] = Number::zero();
      } else {
        Number terms[ENTERING[s].size];
        entering<s>(cell, terms);
        states[s] = Number::sum(terms).normalized();
      }
    });
    if (__builtin_expect(at_start, false)) unroll<STATES>([&](auto s) { states[s] = initial[s]; });
  }

  template <int EDIT>
  void departures(const Number (&states)[STATES], Number (&terms)[SOURCES[EDIT].size]) const {
    unroll<SOURCES[EDIT].size>([&](auto k) {
      constexpr int source = SOURCES[EDIT].at[k];
      terms[k] = states[source] * transitions[source * EDIT_COUNT + EDIT];
    });
  }

  Ints ends_at(int i, int j) const { return (lengths[X] == i) & (lengths[Y] == j); }

  template <class T>
  static void grow(std::vector<T>& buffer, size_t size) {
    if (buffer.size() < size) buffer = std::vector<T>(size);
  }

 private:
  template <Axis AXIS>
  __attribute__((noinline)) void load_along(Position<AXIS>* positions, int size) {
    for (int index = 0; index < TRANSITIONS; index++) {
      const Operand operand = OPERANDS[index];
      if (operand.axis != AXIS || operand.role == IN_PLACE) continue;
      if (operand.role == WEIGHT) {
        read_lanes<V, Input>(tile, index, size, real_buffer.data());
        for (int k = 0; k < size; k++) {
          // Padding may hold anything.
          const Reals clean = lengths[AXIS] >= k ? real_buffer[k] : Reals{};
          positions[k].weights[operand.slot] = Number::lift(k < operand.least ? Reals{} : clean);
        }
      } else {
        if (operand.role == CODE) read_lanes<V, int32_t>(tile, index, size, int_buffer.data());
        else read_lanes<V, int8_t>(tile, index, size, int_buffer.data());
        for (int k = 0; k < size; k++) positions[k].codes[operand.slot] = int_buffer[k];
      }
    }
  }

  __attribute__((noinline)) void load_machine(int operand, Number* weights, int size) {
    read_lanes<V, Input>(tile, operand, size, real_buffer.data());
    for (int k = 0; k < size; k++) weights[k] = Number::lift(real_buffer[k]);
  }

  // Brings each lane's largest value to a level that leaves more room below it than above.
  __attribute__((noinline)) bool rescale(int i) {
    Reals largest{};
    for (int j = 0; j < columns; j++) {
      for (const Number& number : held[j].registers) largest = V::larger(largest, number.value);
    }
    Reals shift = V::smaller(Real(V::BIAS / 2) - V::floor_log2(largest), V::all(V::BIAS));
    shift = largest > 0 ? shift : Reals{};
    const Reals factor = rescales[i] = V::power_of_two(shift);
    exponent -= shift;
    for (int j = 0; j < columns; j++) {
      for (Number& number : held[j].registers) number.value *= factor;
    }
    return !std::fetestexcept(OUT_OF_RANGE);
  }

  template <int EDIT, Axis AXIS>
  static void push(Number* registers, const Position<AXIS>& position, const Number& value) {
    constexpr Span span = AXIS == X ? EDITS[EDIT].x : EDITS[EDIT].y;
    Number* own = registers + span.registers;
    if constexpr (span.length == BETWEEN_MARKS) {
      own[0] = Number::select(position.codes[span.marks] != 0, value, own[0]);
    } else if constexpr (span.length > 0) {
      constexpr int last = span.length - 1;
      unroll<last>([&](auto k) { own[last - k] = own[last - k - 1]; });
      own[0] = value;
    }
  }

  __attribute__((noinline, flatten)) void sweep_row(int i, Cell* __restrict chart) {
    const Position<X> x = xs[i];
    const Position<Y>* __restrict y = ys.data();
    Column* __restrict column = held.data();
    const Ints last_column = lengths[X] >= i ? lengths[Y] : Ints{} - 1;
    const char* may_end = some_end_at[X][i] ? some_end_at[Y].data() : nullptr;
    Number along_y[REGISTERS[Y]];
    unroll<REGISTERS[Y]>([&](auto k) { along_y[k] = Number::zero(); });

    for (int j = 0, stop = columns; j < stop; j++, y++, column++) {
      Cell cell;
      Number after_x[EDIT_COUNT], states[STATES];
      unroll<EDIT_COUNT>([&](auto e) {
        constexpr Edit edit = EDITS[e];
        if constexpr (edit.x.length != 0) after_x[e] = column->registers[edit.x.last()];
        if constexpr (edit.y.length != 0) cell.arrivals[e] = along_y[edit.y.last()];
        else cell.arrivals[e] = after_x[e];
        if constexpr (edit.terms > 0) cell.arrivals[e] = cell.arrivals[e] * weight<e>(x, *y, j);
      });
      if (COUNTS && chart) unroll<EDIT_COUNT>([&](auto e) { chart[j].arrivals[e] = cell.arrivals[e]; });
      sum_states(cell, (i | j) == 0, states);
      if constexpr (Number::NARROW) {
        // Cells in the padding must not set the scale or leave its range.
        const Ints inside = last_column >= j;
        unroll<STATES>([&](auto s) { states[s] = Number::select(inside, states[s], Number::zero()); });
      }
      if (__builtin_expect(may_end && may_end[j], false)) {
        const Ints here = ends_at(i, j);
        unroll<STATES>([&](auto s) { ends[s] = Number::select(here, states[s], ends[s]); });
        end_exponent = here ? exponent : end_exponent;
      }
      unroll<EDIT_COUNT>([&](auto e) {
        Number terms[SOURCES[e].size];
        departures<e>(states, terms);
        const Number leaving = Number::sum(terms);
        push<e, X>(column->registers, x, leaving);
        push<e, Y>(along_y, *y, EDITS[e].x.length == 0 ? leaving : after_x[e]);
      });
    }
  }
};

// A term that reads a table by the codes of x and y, one row of a strip at a time.
#pragma once

#include "numbers.h"
#include "tile.h"

template <class Number>
class TableReader {
  using V = typename Number::V;
  using Real = typename V::Real;
  using Reals = typename V::Reals;
  using Ints = typename V::Ints;
  static constexpr int LANES = V::LANES;
  // Past this, lifting every entry of a shared table may cost more than lifting those that are read.
  static constexpr int MOST_LIFTED = 4096;

 public:
  Number found[MAX_WIDTH];

  // The term's operands are its codes of x, its codes of y and its table.
  __attribute__((noinline)) void load(const Layout<V>& next, int first_operand) {
    layout = &next, operand = first_operand, table = next.tile.operands[operand + 2];
    rows = table.columns ? table.size / table.columns : 0;
    if constexpr (Number::NARROW) {
      if (batch != next.tile.batch) batch = next.tile.batch, is_lifted = lift_whole();
    }
  }

  void load_column(int c, Ints codes) {
    y_read[c] = layout->can_end(Y, c, OPERANDS[operand + 1].least);
    y_fits[c] = y_read[c] & (codes >= 0) & (codes < typename V::Int(table.columns));
    columns[c] = codes & y_fits[c];
    y_misfits = (c ? y_misfits : Ints{}) | (y_read[c] ^ y_fits[c]);
  }

  // A code outside the table gives NaN. Padding may hold any code, and gets a log-weight of zero.
  __attribute__((noinline, flatten)) void look_up(int step, Ints codes) {
    x_read = layout->can_end(X, step, OPERANDS[operand].least);
    x_fits = x_read & (codes >= 0) & (codes < typename V::Int(rows));
    for (int lane = 0; lane < LANES; lane++) starts[lane] = (codes & x_fits)[lane] * table.columns;
    if constexpr (Number::NARROW) {
      if (is_lifted) {
        auto shared = [&](int) { return lifted.data(); };
        auto as_number = [](Reals entries) { return Number{entries}; };
        // Whichever entry padding reads is in range, and narrow sweeps ignore it.
        if (V::any(y_misfits | (x_read ^ x_fits))) gather<Real, true>(1, shared, as_number);
        else gather<Real, false>(1, shared, as_number);
        return;
      }
    }
    static constexpr Input EMPTY = 0;
    auto table_of = [&](int lane) { return rows ? table.of<Input>(layout->pair[lane]) : &EMPTY; };
    gather<Input, true>(0, table_of, Number::lift);
  }

  // Adds flow(c) to the count of each entry that the last look-up read.
  template <class Flow>
  __attribute__((noinline, flatten)) void credit(int result, Flow flow) const {
    if (!rows) return;
    Input* counts[LANES];
    Input spare[1] = {};
    Ints used;
    for (int lane = 0; lane < LANES; lane++) {
      used[lane] = lane < layout->used ? x_fits[lane] : 0;
      Input* own = layout->tile.results[result].template of<Input>(layout->pair[lane]);
      counts[lane] = used[lane] ? own + starts[lane] : spare;
    }
    for (int c = 0, stop = layout->columns; c < stop; c++) {
      const Reals flows = y_fits[c] ? flow(c) : Reals{};
      const Ints at = columns[c] & used;
      unroll<LANES>([&](auto lane) { counts[lane][at[+lane]] += flows[+lane]; });
    }
  }

 private:
  template <class Entry, bool CHECKED, class TableOf, class Lift>
  void gather(Real neutral, TableOf table_of, Lift lift) {
    const Entry* row[LANES];
    for (int lane = 0; lane < LANES; lane++) row[lane] = table_of(lane) + starts[lane];
    const Ints read = x_read, fits = x_fits;
    for (int c = 0, stop = layout->columns; c < stop; c++) {
      const Reals entries = V::gather(row, reinterpret_cast<const typename V::Int*>(&columns[c]));
      const Reals otherwise = (read & y_read[c]) ? V::all(NAN) : V::all(neutral);
      found[c] = lift(CHECKED ? ((fits & y_fits[c]) ? entries : otherwise) : entries);
    }
  }

  // False if the table is not shared, or if some entry, which may never be read, is out of range.
  bool lift_whole() {
    if (table.stride || !rows || table.size > MOST_LIFTED) return false;
    const bool was_in_range = !std::fetestexcept(OUT_OF_RANGE);
    lifted.assign(table.size + LANES, 0);
    std::copy_n(table.of<Input>(0), table.size, lifted.data());
    lift_in_place();
    const bool finite = std::all_of(lifted.begin(), lifted.end(), [](Real x) { return x < V::INFINITE; });
    if (finite && !std::fetestexcept(OUT_OF_RANGE)) return true;
    if (was_in_range) std::feclearexcept(OUT_OF_RANGE);
    return false;
  }

  __attribute__((noinline)) void lift_in_place() {
    for (int k = 0; k < table.size; k += LANES) {
      Reals entries;
      std::memcpy(&entries, &lifted[k], sizeof entries);
      entries = Number::lift(entries).value;
      std::memcpy(&lifted[k], &entries, sizeof entries);
    }
  }

  const Layout<V>* layout;
  View table;
  int operand;
  int64_t rows, starts[LANES];
  Ints x_read, x_fits, y_misfits, y_read[MAX_WIDTH], y_fits[MAX_WIDTH], columns[MAX_WIDTH];
  uint64_t batch = 0;
  bool is_lifted = false;
  std::vector<Real> lifted;
};

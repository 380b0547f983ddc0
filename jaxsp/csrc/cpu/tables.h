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
  using Value = typename Number::Value;
  static constexpr int LANES = V::LANES;
  static constexpr bool CAN_LIFT_WHOLE = Number::NARROW && !Number::DUAL;
  // In a larger shared table, exp of every entry may cost more than exp of those that are read.
  static constexpr int MOST_LIFTED = 4096;

 public:
  Number found[MAX_WIDTH];

  // The term's operands are its codes of x, its codes of y and its table.
  __attribute__((noinline)) void load(const Layout<V>& next, int first_operand) {
    layout = &next, operand = first_operand, table = next.tile.operands[operand + 2];
    rows = table.columns ? table.size / table.columns : 0;
    is_zeros = OPERANDS[operand + 2].role == ZEROS, direction = OPERANDS[operand + 2].direction;
    if (is_zeros) std::fill_n(found, MAX_WIDTH, Number::lift_zero(Value{}));
    if constexpr (Number::DUAL) std::fill_n(changes, MAX_WIDTH, Reals{});
    if constexpr (CAN_LIFT_WHOLE) {
      if (batch != next.tile.batch) batch = next.tile.batch, is_lifted = !is_zeros && lift_whole();
    }
  }

  template <class CodesOf>
  void load_columns(CodesOf codes_of) {
    Ints out_of_order{};
    y_misfits = Ints{};
    for (int c = 0; c < layout->columns; c++) {
      const Ints codes = codes_of(c);
      y_read[c] = layout->can_end(Y, c, OPERANDS[operand + 1].least);
      y_fits[c] = y_read[c] & (codes >= 0) & (codes < typename V::Int(table.columns));
      columns[c] = codes & y_fits[c];
      y_misfits |= y_read[c] ^ y_fits[c];
      out_of_order |= y_read[c] & (codes != layout->offsets[Y] + c);
    }
    const bool indexable = rows && table.columns >= layout->all_columns && table.size < (1 << 30);
    in_order = indexable && !V::any(out_of_order);
  }

  // A code outside the table gives NaN. Padding may hold any code, and gets a log-weight of zero.
  __attribute__((noinline, flatten)) void look_up(int step, Ints codes) {
    x_read = layout->can_end(X, step, OPERANDS[operand].least);
    x_fits = x_read & (codes >= 0) & (codes < typename V::Int(rows));
    row = codes & x_fits;
    if constexpr (CAN_LIFT_WHOLE) {
      // Padding may read any entry: all are in range, and a sweep on plain floats masks the padding.
      if (is_lifted && !V::any(y_misfits | (x_read ^ x_fits))) {
        gather([&](int) { return lifted.data(); }, [&](int c, Reals entry) { found[c] = {entry}; });
        return;
      }
    }
    if (Number::DUAL && direction >= 0) read(direction, changes);
    if (!is_zeros) read(operand + 2, entries);
    else if (!Number::DUAL || direction < 0) return;
    for (int c = 0, stop = layout->columns; c < stop; c++) {
      const Ints fits = x_fits & y_fits[c];
      const Reals change = Number::DUAL ? (fits ? changes[c] : Reals{}) : Reals{};
      const Reals otherwise = (x_read & y_read[c]) ? V::all(NAN) : Reals{};
      if (is_zeros) found[c] = Number::lift_zero(along<Number::DUAL>(Reals{}, change));
      else found[c] = Number::lift(along<Number::DUAL>(fits ? entries[c] : otherwise, change));
    }
  }

  // Adds flow(c) to the count of each entry that the last look-up read.
  template <class Flow>
  __attribute__((noinline, flatten)) void credit(int result, Flow flow) const {
    auto fitting = [&](int c) { return (x_fits & y_fits[c]) ? flow(c) : Reals{}; };
    if (in_order) return layout->add(result, row_starts(), layout->columns, fitting);
    if (!rows) return;
    Input* counts[LANES];
    Input spare[1] = {};
    Ints used;
    for (int lane = 0; lane < LANES; lane++) {
      used[lane] = lane < layout->used ? x_fits[lane] : 0;
      Input* of_pair = layout->tile.results[result].template of<Input>(layout->pair[lane]);
      counts[lane] = used[lane] ? of_pair + row[lane] * table.columns : spare;
    }
    for (int c = 0, stop = layout->columns; c < stop; c++) {
      const Reals flows = fitting(c);
      const Ints at = columns[c] & used;
      unroll<LANES>([&](auto lane) { counts[lane][at[+lane]] += flows[+lane]; });
    }
  }

 private:
  Ints row_starts() const { return row * typename V::Int(table.columns) + layout->offsets[Y]; }

  // This row's entries of the table, or of an argument with its shape.
  __attribute__((noinline)) void read(int argument, Reals* into) const {
    if (in_order) return layout->template read<Input>(argument, row_starts(), layout->columns, into);
    const View& view = layout->tile.operands[argument];
    auto table_of = [&](int lane) { return view.of<Input>(layout->pair[lane]); };
    if (rows) gather(table_of, [&](int c, Reals entry) { into[c] = entry; });
  }

  template <class TableOf, class Keep>
  void gather(TableOf table_of, Keep keep) const {
    const std::remove_pointer_t<decltype(table_of(0))>* starts[LANES];
    for (int lane = 0; lane < LANES; lane++) starts[lane] = table_of(lane) + row[lane] * table.columns;
    for (int c = 0, stop = layout->columns; c < stop; c++) {
      keep(c, V::gather(starts, reinterpret_cast<const typename V::Int*>(&columns[c])));
    }
  }

  // Takes exp of a shared table once. Returns false if it is not shared, or an entry is out of range.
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
  int operand, direction;
  int64_t rows;
  bool is_zeros, is_lifted = false;
  bool in_order;  // column j of the lattice reads column j of the table, as in a dense table
  Ints row, x_read, x_fits, y_misfits, y_read[MAX_WIDTH], y_fits[MAX_WIDTH], columns[MAX_WIDTH];
  Reals entries[MAX_WIDTH + LANES], changes[Number::DUAL ? MAX_WIDTH + LANES : 1];
  uint64_t batch = 0;
  std::vector<Real> lifted;
};

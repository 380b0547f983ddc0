// One lattice of the batch, as one thread of its group sees it: its operands and its results.
#pragma once

#include "numbers.cuh"

// The weights and codes at one position of x or of y.
template <Axis AXIS>
struct Position {
  static constexpr int WEIGHTS = WEIGHT_SLOTS[AXIS], CODES = CODE_SLOTS[AXIS];
  float weights[WEIGHTS];
  int codes[CODES];
};

// Calls body(operand, slot) for each array of weights along an axis whose counts are wanted.
template <Axis AXIS, class Body>
__forceinline__ void for_wanted(const Body& body) {
  unroll<TRANSITIONS>([&](auto o) {
    constexpr Operand operand = OPERANDS[o];
    if constexpr (operand.axis == AXIS && operand.result >= 0) body(o, Constant<operand.slot>{});
  });
}

struct Pair {
  const Arguments& given;
  unsigned number, index[RANK];  // in the batch, flat and by axis
  int slot;                      // which part of the scratch memory its group uses
  int member;                    // the thread's place in the group
  int n, m;                      // both -1 in a thread that has no pair

  Pair(const Arguments& given, unsigned candidate, int slot, int member)
      : given(given), slot(slot), member(member) {
    const bool exists = candidate < given.pairs;
    number = exists ? candidate : 0;
    unsigned rest = number;
    unroll<RANK>([&](auto k) {
      constexpr int axis = RANK - 1 - k;
      index[axis] = rest % unsigned(given.sizes[axis]);
      rest /= unsigned(given.sizes[axis]);
    });
    n = exists ? operand<int, LENGTHS>()[0] : -1;
    m = exists ? operand<int, LENGTHS>()[1] : -1;
  }

  template <class T, int OPERAND>
  Array<const T> operand() const {
    Index first = 0;
    unroll<RANK>([&](auto k) { first += index[k] * given.layouts[OPERAND].strides[k]; });
    return given.operands[OPERAND].of<const T>().part(first, given.layouts[OPERAND].entries);
  }
  template <class T>
  Array<T> result(int which, Index entries = 1) const {
    return given.results[which].of<T>().part(number * entries, entries);
  }
  template <int OPERAND>
  Array<float> counts() const {
    constexpr int which = OPERANDS[OPERAND].result;
    return result<float>(which, given.layouts[OPERAND].entries);
  }

  // Starts with a total of -inf, zero counts and an empty path, since the sweep may skip any cell.
  void clear_results() const {
    if (n < 0) return;
    fill(result<float>(TOTAL_RESULT), -infinity());
    unroll<OPERAND_COUNT>([&](auto o) {
      if constexpr (wanted(o)) fill(counts<o>(), 0.f);
    });
    if constexpr (TASK == PATH) {
      fill(result<int>(EDIT_RESULT, given.diagonals), 0);
      fill(result<int>(X_END_RESULT, given.diagonals), 0);
      fill(result<int>(START_RESULT), -1);
    }
  }

  // Padding may hold anything, so it is never read.
  template <Axis AXIS>
  Position<AXIS> read(int at) const {
    Position<AXIS> found = {};
    if (at < 0 || at > (AXIS == X ? n : m)) return found;
    unroll<TRANSITIONS>([&](auto o) {
      constexpr Operand it = OPERANDS[o];
      if constexpr (it.axis == AXIS && it.role == WEIGHT) {
        if (at >= it.least) found.weights[it.slot] = operand<float, o>()[at];
      } else if constexpr (it.axis == AXIS && it.role == CODE) {
        found.codes[it.slot] = operand<int, o>()[at];
      } else if constexpr (it.axis == AXIS && it.role == MARKS) {
        found.codes[it.slot] = operand<char, o>()[at];
      }
    });
    return found;
  }

 private:
  template <class T>
  void fill(Array<T> array, T value) const {
    for (Index at = member; at < array.size; at += given.group) array[at] = value;
  }
};

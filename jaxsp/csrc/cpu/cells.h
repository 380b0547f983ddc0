// The steps within one cell that the CPU and CUDA kernels share. Each kernel supplies its types of
// number and position, and declares `choose(condition, a, b)` before it includes this.
#pragma once

#include "form.h"
#include "unroll.h"

// Whether the codes of x and y are equal, for the term whose operands start at FIRST.
template <int FIRST, class PositionX, class PositionY>
INLINE auto codes_equal(const PositionX& x, const PositionY& y) {
  constexpr int x_slot = OPERANDS[FIRST].slot, y_slot = OPERANDS[FIRST + 1].slot;
  return x.codes[x_slot] == y.codes[y_slot];
}

// The terms that sum to a state's value: the arrivals of the edits that enter it.
template <int STATE, class Number, int SIZE>
INLINE void entering(const Number* arrivals, Number (&terms)[SIZE]) {
  unroll<SIZE>([&](auto k) {
    constexpr int edit = ENTERING[STATE].at[k];
    terms[k] = arrivals[edit];
  });
}

// The terms that sum to the value with which an edit leaves a cell: one for each of its source states.
template <int EDIT, class Number, int SIZE>
INLINE void departures(const Number* states, const Number* transitions, Number (&terms)[SIZE]) {
  unroll<SIZE>([&](auto k) {
    constexpr int source = SOURCES[EDIT].at[k];
    terms[k] = states[source] * transitions[source * EDIT_COUNT + EDIT];
  });
}

// Puts a value into the registers that carry it across an edit's span along one axis.
template <int EDIT, Axis AXIS, class Number, class Position>
INLINE void push(Number* registers, const Position& position, const Number value) {
  constexpr Span span = AXIS == X ? EDITS[EDIT].x : EDITS[EDIT].y;
  constexpr int first = span.registers, last = span.last();
  if constexpr (span.length == BETWEEN_MARKS) {
    registers[first] = Number::select(position.codes[span.marks] != 0, value, registers[first]);
  } else if constexpr (span.length > 0) {
    unroll<span.length - 1>([&](auto k) { registers[last - k] = registers[last - k - 1]; });
    registers[first] = value;
  }
}

// The reverse of `push`, on adjoints. It returns the adjoint of the value that was pushed.
template <int EDIT, Axis AXIS, class Value, class Position>
INLINE Value pull(Value* registers, const Position& position) {
  constexpr Span span = AXIS == X ? EDITS[EDIT].x : EDITS[EDIT].y;
  constexpr int first = span.registers, last = span.last();
  Value pulled{};
  if constexpr (span.length == BETWEEN_MARKS) {
    const auto marked = position.codes[span.marks] != 0;
    pulled = choose(marked, registers[first], Value{});
    registers[first] = choose(marked, Value{}, registers[first]);
  } else if constexpr (span.length > 0) {
    pulled = registers[first];
    unroll<span.length - 1>([&](auto k) { registers[first + k] = registers[first + k + 1]; });
    registers[last] = Value{};
  }
  return pulled;
}

// The finite-state machine within one cell: from the edits that arrive to those that leave, and back.
#pragma once

#include "pair.cuh"

constexpr int ARCS = STATES * EDIT_COUNT;

// All that the chart keeps of a cell.
struct Cell {
  Number arrivals[EDIT_COUNT];
};

struct Machine {
  const Pair& pair;
  Number transitions[ARCS];

  explicit Machine(const Pair& pair) : pair(pair) {
    unroll<ARCS>([&](auto arc) { transitions[arc] = Number::lift(pair.operand<float, TRANSITIONS>()[arc]); });
  }

  void enter(const Cell& cell, bool is_first_cell, Number (&states)[STATES]) const {
    unroll<STATES>([&](auto s) { states[s] = entered<s>(cell); });
    if (is_first_cell) {
      unroll<STATES>([&](auto s) { states[s] = Number::lift(pair.operand<float, INITIAL>()[s]); });
    }
  }
  template <int STATE>
  static void enter_back(const Cell& cell, float flow, float (&of_arrivals)[EDIT_COUNT]) {
    constexpr int size = ENTERING[STATE].size;
    if constexpr (size > 0) {
      Number terms[size];
      float shares[size];
      entering<STATE>(cell.arrivals, terms);
      divide(terms, flow, shares);
      unroll<size>([&](auto k) {
        constexpr int edit = ENTERING[STATE].at[k];
        of_arrivals[edit] = shares[k];
      });
    }
  }

  template <int EDIT>
  Number leave(const Number (&states)[STATES]) const {
    Number terms[SOURCES[EDIT].size];
    departures<EDIT>(states, transitions, terms);
    return Number::sum(terms);
  }
  template <int EDIT>
  void leave_back(const Number (&states)[STATES], float flow, float (&of_states)[STATES],
                  float (&of_arcs)[ARCS]) const {
    constexpr int size = SOURCES[EDIT].size;
    Number terms[size];
    float shares[size];
    departures<EDIT>(states, transitions, terms);
    divide(terms, flow, shares);
    unroll<size>([&](auto k) {
      constexpr int source = SOURCES[EDIT].at[k];
      of_states[source] += shares[k];
      of_arcs[source * EDIT_COUNT + EDIT] += shares[k];
    });
  }

  Number stop(const Number (&states)[STATES]) const {
    Number terms[STATES];
    endings(states, terms);
    return Number::sum(terms);
  }
  void stop_back(const Number (&states)[STATES], float (&of_states)[STATES]) const {
    Number terms[STATES];
    endings(states, terms);
    Number::split(terms, 1, of_states);
  }

 private:
  // Flow reaches only a sum that is not zero, so a lone term takes it all.
  template <int SIZE>
  static void divide(const Number (&terms)[SIZE], float flow, float (&shares)[SIZE]) {
    if constexpr (SIZE == 1) shares[0] = flow;
    else Number::split(terms, flow, shares);
  }
  template <int STATE>
  static Number entered(const Cell& cell) {
    if constexpr (ENTERING[STATE].size == 0) {
      return Number::zero();
    } else {
      Number terms[ENTERING[STATE].size];
      entering<STATE>(cell.arrivals, terms);
      return Number::sum(terms).normalized();
    }
  }
  void endings(const Number (&states)[STATES], Number (&terms)[STATES]) const {
    unroll<STATES>([&](auto s) { terms[s] = states[s] * Number::lift(pair.operand<float, FINAL>()[s]); });
  }
};

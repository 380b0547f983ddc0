// The form of one kind of lattice, as constants that the compiler unrolls the sweeps for.
#pragma once

enum Axis { X, Y, NO_AXIS };
// An IN_PLACE array is indexed directly, and is not copied along an axis. A table of ZEROS is never
// read: it exists only to receive counts.
enum Role { WEIGHT, CODE, MARKS, IN_PLACE, ZEROS };
enum Kind { ON_X, ON_Y, COMPARE, TABLE };
enum Task { TOTAL, COUNTS, CURVATURE, PATH };
constexpr int BETWEEN_MARKS = -1;

struct Operand {
  Role role;
  Axis axis;
  int slot;    // among its axis's weights, or its codes and marks; for a table, among the tables
  int least;   // the first position where its edit can end
  int result;  // which result takes its counts, or -1
  int direction;  // for second derivatives, which argument holds the change in its weights, or -1
};
struct Span {
  int length;     // or BETWEEN_MARKS
  int marks;      // the slot of its marks
  int registers;  // the first of those that carry values across it
  constexpr int size() const { return length == BETWEEN_MARKS ? 1 : length; }
  constexpr int last() const { return registers + size() - 1; }
};
struct Edit {
  Span x, y;
  int first_term, terms;
};
struct Term {
  Kind kind;
  int edit, operand;  // its first operand; the rest follow in the order of its fields
};

// Written by machine.py: the type Input, and the tables that describe one machine.
#include "machine.h"

template <class T, int SIZE>
constexpr int count(const T (&)[SIZE]) {
  return SIZE;
}
constexpr int EDIT_COUNT = count(EDITS);
constexpr int TRANSITIONS = count(OPERANDS) - 4, INITIAL = TRANSITIONS + 1, FINAL = INITIAL + 1,
              LENGTHS = FINAL + 1;
// If BANDED, the first two operands give each row's first and last column in the band.
constexpr int BAND_FIRST = 0, BAND_LAST = 1;
// After the operands come the task's arguments: directions, or random draws.
constexpr int MOST_ARGUMENTS = 2 * count(OPERANDS), DRAWS = count(OPERANDS);

constexpr bool wanted(int operand) { return OPERANDS[operand].result >= 0; }

// A term's weights are its first operand, or follow its codes of x and of y.
constexpr int weights_of(Term term) { return term.operand + (term.kind == ON_X || term.kind == ON_Y ? 0 : 2); }

constexpr int longest_y_span() {
  int longest = 0;
  for (int e = 0; e < EDIT_COUNT; e++) longest = EDITS[e].y.length > longest ? EDITS[e].y.length : longest;
  return longest;
}
constexpr int LONGEST_Y_SPAN = longest_y_span();

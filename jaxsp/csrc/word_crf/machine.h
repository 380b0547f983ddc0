// Generated from WordCRF's lattice by `python -m tests.native.test_form`.
using Input = float;
constexpr bool BANDED = 0;
constexpr int STATES = 3, TERM_COUNT = 7, TABLES = 1;
constexpr int WEIGHT_SLOTS[] = {4, 3}, CODE_SLOTS[] = {3, 3};
constexpr int REGISTERS[] = {3, 3};
constexpr Operand OPERANDS[] = {{CODE, X, 0, 1, -1, -1}, {CODE, Y, 0, 1, -1, -1}, {WEIGHT, X, 0, 1, 1, -1}, {WEIGHT, X, 1, 1, 2, -1}, {WEIGHT, Y, 0, 1, 3, -1}, {CODE, X, 1, 1, -1, -1}, {CODE, Y, 1, 1, -1, -1}, {IN_PLACE, NO_AXIS, 0, 0, 4, -1}, {WEIGHT, X, 2, 1, 5, -1}, {WEIGHT, Y, 1, 1, 6, -1}, {MARKS, X, 2, 0, -1, -1}, {WEIGHT, X, 3, 1, 7, -1}, {MARKS, Y, 2, 0, -1, -1}, {WEIGHT, Y, 2, 1, 8, -1}, {IN_PLACE, NO_AXIS, 0, 0, 9, -1}, {IN_PLACE, NO_AXIS, 0, 0, 10, -1}, {IN_PLACE, NO_AXIS, 0, 0, 11, -1}, {IN_PLACE, NO_AXIS, 0, 0, -1, -1}};
constexpr Edit EDITS[] = {{{1, 0, 0}, {1, 0, 0}, 0, 3}, {{1, 0, 1}, {0, 0, 1}, 3, 1}, {{0, 0, 2}, {1, 0, 1}, 4, 1}, {{BETWEEN_MARKS, 2, 2}, {0, 0, 2}, 5, 1}, {{0, 0, 3}, {BETWEEN_MARKS, 2, 2}, 6, 1}};
constexpr int TARGETS[] = {0, 1, 2, 1, 2};
constexpr Term TERMS[TERM_COUNT + 1] = {{COMPARE, 0, 0}, {ON_Y, 0, 4}, {TABLE, 0, 5}, {ON_X, 1, 8}, {ON_Y, 2, 9}, {ON_X, 3, 11}, {ON_Y, 4, 13}};
struct List { int size, at[5]; };
constexpr List SOURCES[] = {{3, {0, 1, 2}}, {3, {0, 1, 2}}, {3, {0, 1, 2}}, {3, {0, 1, 2}}, {3, {0, 1, 2}}};
constexpr List ENTERING[] = {{1, {0}}, {2, {1, 3}}, {2, {2, 4}}};

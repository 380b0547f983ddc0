// The word CRF's lattices for one tile of pairs, laid out as the kernel's operands.
// machine.h describes them, and is written from the model by `python -m tests.native.test_form`.
#pragma once

#include "side.h"
#include "sweeps.h"

constexpr int SYMBOLS = 39;
enum XRow { COPY, SUBSTITUTE, DELETE, DELETE_WORD, X_ROWS };
enum YRow { PAIRED, INSERT, INSERT_WORD, Y_ROWS };

// The weights or their gradient, in the order of LATTICE_SHAPES in jaxsp/models/word_crf/weights.py.
template <class Real>
struct WeightsOf {
  Real x[X_ROWS][EDIT_FEATURES], y[Y_ROWS][EDIT_FEATURES];
  Real transitions[STATES * EDIT_COUNT], initial[STATES], final[STATES];
  Real characters[SYMBOLS * SYMBOLS];
};
using Weights = WeightsOf<float>;
using Gradient = WeightsOf<double>;

enum WordOperand {
  X_CODE, Y_CODE, ON_COPY, ON_SUBSTITUTE, ON_PAIRED, X_SYMBOL, Y_SYMBOL, CHARACTERS,
  ON_DELETE, ON_INSERT, X_WORD_STARTS, ON_DELETE_WORD, Y_WORD_STARTS, ON_INSERT_WORD,
};
static_assert(ON_INSERT_WORD + 1 == TRANSITIONS);

constexpr WordOperand X_WEIGHTS[X_ROWS] = {ON_COPY, ON_SUBSTITUTE, ON_DELETE, ON_DELETE_WORD};
constexpr WordOperand Y_WEIGHTS[Y_ROWS] = {ON_PAIRED, ON_INSERT, ON_INSERT_WORD};

// The edit features of LANES consecutive positions, as masks.
struct EditFeatures {
  Ints flags, holds[EDIT_FEATURES];
  Ints word_starts, word_ends;

  Floats weigh(const float (&row)[EDIT_FEATURES]) const {
    Floats sum = Floats{} + row[ANY];
    for (int f = 1; f < EDIT_FEATURES; f++) sum += where(holds[f], Floats{} + row[f]);
    return sum;
  }
};

class Lattices {
 public:
  explicit Lattices(const Weights& weights) : weights(weights), batch(new_batch()) {
    operands[CHARACTERS] = shared(weights.characters, SYMBOLS * SYMBOLS, SYMBOLS);
    operands[TRANSITIONS] = shared(weights.transitions, STATES * EDIT_COUNT, EDIT_COUNT);
    operands[INITIAL] = shared(weights.initial, STATES, STATES);
    operands[FINAL] = shared(weights.final, STATES, STATES);
  }

  template <Task TASK>
  void sweep(const Sides* pairs, int size, bool best) {
    Pair list[LANES];
    int positions[2] = {};
    for (int k = 0; k < size; k++) {
      list[k] = {k, pairs[k][X].length, pairs[k][Y].length};
      positions[X] = std::max(positions[X], list[k].n + 1);
      positions[Y] = std::max(positions[Y], list[k].m + 1);
    }
    for (int index = 0; index < LENGTHS; index++) {
      const Operand operand = OPERANDS[index];
      if (operand.role != IN_PLACE) {
        operands[index] = for_each_lane(arrays[index], positions[operand.axis], operand.role == MARKS);
      }
      if (TASK == COUNTS && wanted(index)) {
        results[operand.result] = for_each_lane(outputs[operand.result], operands[index].size);
      }
    }
    results[0] = for_each_lane(outputs[0], 1);
    if constexpr (TASK == PATH) {
      for (int k : {1, 2, 3}) results[k] = for_each_lane(outputs[k], positions[X] + positions[Y]);
    }
    for (int k = 0; k < size; k++) {
      fill(k, pairs[k][X], X_CODE, X_SYMBOL, X_WORD_STARTS, X_WEIGHTS, weights.x);
      fill(k, pairs[k][Y], Y_CODE, Y_SYMBOL, Y_WORD_STARTS, Y_WEIGHTS, weights.y);
    }
    const Tile tile{operands, results, list, size, batch};
    if (TASK == PATH || best) sweep_tile<TASK, true>(tile);
    else if constexpr (TASK != PATH) sweep_tile<TASK, false>(tile);
  }

  float total(int k) const { return *results[0].of<float>(k); }

  // After a sweep for counts: adds `slope` times the gradient of the kth pair's total.
  void add_gradient(int k, const Sides& pair, float slope, Gradient& gradient) {
    add_row_gradients(k, pair[X], slope, X_WEIGHTS, gradient.x);
    add_row_gradients(k, pair[Y], slope, Y_WEIGHTS, gradient.y);
    auto add = [&](int operand, double* sums) {
      const float* counts = counts_of(operand, k);
      for (int n = 0, size = operands[operand].size; n < size; n++) sums[n] += slope * counts[n];
    };
    add(TRANSITIONS, gradient.transitions), add(INITIAL, gradient.initial), add(FINAL, gradient.final);
    add(CHARACTERS, gradient.characters);
  }

  // After a sweep for paths: calls visit(edit, i, j, score) for each step of the kth pair's best
  // path. The weights of the first and last states are divided evenly among the steps.
  template <class Visit>
  void follow(int k, const Sides& pair, Visit visit) const {
    const int32_t *edits = results[1].of<int32_t>(k), *x_ends = results[2].of<int32_t>(k);
    const int diagonals = pair[X].length + pair[Y].length;
    const int steps = diagonals - std::count(edits, edits + diagonals, 0);
    if (!steps) return;
    int state = *results[3].of<int32_t>(k);
    auto at = [&](int operand, int index) { return operands[operand].of<float>(k)[index]; };
    auto code = [&](int operand, int index) { return operands[operand].of<int32_t>(k)[index]; };
    const float ends = (at(INITIAL, state) + at(FINAL, TARGETS[edits[diagonals - 1] - 1])) / steps;
    for (int d = 0; d < diagonals; d++) {
      if (!edits[d]) continue;
      const int edit = edits[d] - 1, i = x_ends[d], j = d + 1 - i;
      const float paired = at(code(X_CODE, i) == code(Y_CODE, j) ? ON_COPY : ON_SUBSTITUTE, i) +
                           at(ON_PAIRED, j) + weights.characters[code(X_SYMBOL, i) * SYMBOLS + code(Y_SYMBOL, j)];
      const float of_edit[] = {paired, at(ON_DELETE, i), at(ON_INSERT, j), at(ON_DELETE_WORD, i),
                               at(ON_INSERT_WORD, j)};
      visit(edit, i, j, of_edit[edit] + at(TRANSITIONS, state * EDIT_COUNT + edit) + ends);
      state = TARGETS[edit];
    }
  }

 private:
  // Calls visit(first position, features) for LANES positions at a time.
  template <class Visit>
  void for_positions(const Side& side, Visit visit) {
    grow(shared_word, side.length + 1 + LANES);
    for (int run = 0, first = 0; run < side.runs; first += side.run_size[run++]) {
      // A store may pass the end of its run. The next run overwrites the excess.
      int k = 0;
      do store(&shared_word[first + k], Ints{} + side.shared_word[run]);
      while ((k += LANES) < side.run_size[run]);
    }
    for (int first = 0; first <= side.length; first += LANES) {
      const Ints position = counting_from(first), flags = load(side.flags + first);
      EditFeatures found;
      found.flags = flags, found.holds[ANY] = position <= side.length;
      found.holds[SPACE_OR_PUNCTUATION] = (flags & (SPACE | PUNCTUATION)) != 0;
      found.holds[IS_DIGIT] = (flags & int(DIGIT)) != 0;
      found.holds[BEGINS_A_WORD] = (flags & int(BEGINS_WORD)) != 0;
      found.holds[SHARED_WORD] = load(&shared_word[first]);
      found.word_starts = (load(side.flags + first + 1) & int(BEGINS_WORD)) != 0;
      found.word_ends = (found.word_starts | (position == side.length)) & (position >= side.run_size[0]);
      visit(first, found);
    }
  }

  // Indices into SYMBOLS of weights.py: letters, digits, a space, punctuation, and anything else.
  static Ints symbols_of(Ints code, Ints flags) {
    const Ints folded = code | 32, other = SYMBOLS - 1 + ((flags & int(PUNCTUATION)) != 0) - 2 * (flags & int(SPACE));
    const Ints digit_or_other = ((code >= '0') & (code <= '9')) ? code - '0' + 26 : other;
    return ((folded >= 'a') & (folded <= 'z')) ? folded - 'a' : digit_or_other;
  }

  // Writes one string's operands into lane k. Fill the lanes in order, because a store may pass the
  // end of its lane. The last of the rows is a word edit, which may end only where a word does.
  template <int ROWS>
  __attribute__((noinline, flatten)) void fill(int k, const Side& side, int code, int symbol, int starts,
                                               const WordOperand (&rows)[ROWS],
                                               const float (&of_rows)[ROWS][EDIT_FEATURES]) {
    for_positions(side, [&](int first, const EditFeatures& found) {
      const Ints codes = load(side.code + first);
      store(operands[code].of<int32_t>(k) + first, codes);
      store(operands[symbol].of<int32_t>(k) + first, symbols_of(codes, found.flags));
      uint8_t marks[LANES];
      for (int lane = 0; lane < LANES; lane++) marks[lane] = side.flags[first + 1 + lane] & BEGINS_WORD;
      std::memcpy(operands[starts].of<int8_t>(k) + first, marks, LANES);
      unroll<ROWS>([&](auto row) {
        Floats weight = found.weigh(of_rows[row]);
        if (row == ROWS - 1) weight = found.word_ends ? weight : Floats{} - INFINITY;
        store(operands[rows[row]].template of<float>(k) + first, weight);
      });
    });
  }

  template <int ROWS>
  __attribute__((flatten)) void add_row_gradients(int k, const Side& side, float slope,
                                                  const WordOperand (&rows)[ROWS],
                                                  double (&gradient)[ROWS][EDIT_FEATURES]) {
    Floats tallies[ROWS * EDIT_FEATURES] = {};
    for_positions(side, [&](int first, const EditFeatures& found) {
      unroll<ROWS>([&](auto row) {
        const Floats counts = where(found.holds[ANY], load(counts_of(rows[row], k) + first));
        for (int f = 0; f < EDIT_FEATURES; f++) tallies[row * EDIT_FEATURES + f] += where(found.holds[f], counts);
      });
    });
    float sums[ROWS * EDIT_FEATURES];
    sum_lanes(tallies, sums);
    for (int n = 0; n < ROWS * EDIT_FEATURES; n++) gradient[n / EDIT_FEATURES][n % EDIT_FEATURES] += slope * sums[n];
  }

  const float* counts_of(int operand, int k) const { return results[OPERANDS[operand].result].of<float>(k); }

  static View shared(const void* array, int size, int columns) {
    char* first = static_cast<char*>(const_cast<void*>(array));
    return {first, first + size * sizeof(float), 0, size, columns};
  }

  // The buffer is padded after the last lane, so that the kernel can read whole vectors.
  static View for_each_lane(std::vector<int32_t>& buffer, int64_t size, bool of_bytes = false) {
    grow(buffer, (size + 1) * LANES);
    char* first = reinterpret_cast<char*>(buffer.data());
    return {first, first + buffer.size() * 4, size * (of_bytes ? 1 : 4), size, size};
  }

  const Weights& weights;
  const uint64_t batch;
  std::vector<int32_t> shared_word;
  View operands[count(OPERANDS)], results[count(OPERANDS) + 1];
  std::vector<int32_t> arrays[count(OPERANDS)], outputs[count(OPERANDS) + 1];
};

// The spelling model's lattice: one state, and an edit for each two spans of up to two symbols.
// jaxsp/models/spelling/model.py defines it in JAX.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

// Words, end to end. A word of n symbols takes n + 1 positions.
struct Segmented {
  const int64_t* starts;
  const int32_t (*segments)[3];  // at each position, those of 0, 1 and 2 symbols that end there
};

// Words are short, so their probabilities fit in doubles with no scaling.
class SpellingSweep {
 public:
  // The table has a row for each segment of x, and its entry for two empty segments is zero.
  SpellingSweep(const float* table, int64_t columns) : table(table), columns(columns) {}

  // The sum over alignments of the product of their edits' probabilities.
  double forward(const Segmented& xs, const Segmented& ys, const int32_t* pair) {
    x = xs.segments + xs.starts[pair[0]], n = xs.starts[pair[0] + 1] - xs.starts[pair[0]] - 1;
    y = ys.segments + ys.starts[pair[1]], m = ys.starts[pair[1] + 1] - ys.starts[pair[1]] - 1;
    before.assign(cell(n, m) + 1, 0);
    for (int i = 0; i <= n; i++) {
      double* row = &before[cell(i, 0)];
      row[0] = i == 0;
      for (int a = 1; a <= SPAN; a++) {
        const float* edits = table + x[i][a] * columns;
        const double* above = &before[cell(i - a, 0)];
        for (int j = 0; j <= m; j++) {
          row[j] += above[j] * edits[0] + above[j - 1] * edits[y[j][1]] + above[j - 2] * edits[y[j][2]];
        }
      }
      for (int j = 1; j <= m; j++) row[j] += row[j - 1] * table[y[j][1]] + row[j - 2] * table[y[j][2]];
    }
    return before[cell(n, m)];
  }

  // Adds the expected count of each edit, times the weight, for the pair that was last swept.
  void add_counts(double weight, double* counts) {
    if (!std::isnormal(before[cell(n, m)])) return;
    after.assign(before.size(), 0);
    after[cell(n, m)] = weight / before[cell(n, m)];
    for (int i = n; i >= 0; i--) {
      for (int j = m; j >= 0; j--) {
        const double onward = after[cell(i, j)];
        for (int a = 0; a <= SPAN; a++) {
          for (int b = !a; b <= SPAN; b++) {
            const int64_t edit = x[i][a] * columns + y[j][b];
            const double through = table[edit] * onward;
            after[cell(i - a, j - b)] += through;
            counts[edit] += before[cell(i - a, j - b)] * through;
          }
        }
      }
    }
  }

 private:
  static constexpr int SPAN = 2;
  // The charts have a border of zeros, for the edits that would begin before a word does.
  int64_t cell(int i, int j) const { return int64_t(i + SPAN) * (m + 1 + SPAN) + j + SPAN; }

  const float* table;
  int64_t columns;
  const int32_t (*x)[3], (*y)[3];
  int n, m;
  std::vector<double> before, after;
};

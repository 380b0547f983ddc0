// The word CRF's weights, in the order of models/word_crf/weights.py. A gradient is laid out alike.
#pragma once

#include "evidence.h"

constexpr int HIDDEN = 24;
enum XRow { COPY, SUBSTITUTE, DELETE, DELETE_WORD, X_ROWS };
enum YRow { PAIRED, INSERT, INSERT_WORD, Y_ROWS };

template <class Real>
struct WeightsOf {
  Real x[X_ROWS][EDIT_FEATURES], y[Y_ROWS][EDIT_FEATURES];
  Real transitions[3 * 5], initial[3], final[3];
  Real characters[SYMBOLS][SYMBOLS];
  Real positions[2][POSITION_FEATURES];
  Real equal;
  Real words[WORD_BUCKETS];
  Real linear[WHOLE_FEATURES], hidden[WHOLE_FEATURES][HIDDEN], offsets[HIDDEN], output[HIDDEN];
  Real gain, bias;
  Real aligned[2 * ALIGNMENT_FEATURES], aligned_hidden[2 * ALIGNMENT_FEATURES][HIDDEN];
  Real word_pairs[WORD_PAIR_BUCKETS];
};
using Weights = WeightsOf<float>;
using Gradient = WeightsOf<double>;

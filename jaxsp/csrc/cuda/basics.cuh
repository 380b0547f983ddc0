// What the kernel is compiled for and launched with. NVRTC has no standard library to include.
#pragma once

template <class T>
__forceinline__ T choose(bool condition, T a, T b) {
  return condition ? a : b;
}

#include "cells.h"
#include "task.h"  // TASK and BEST, written by machine.py
#include "plan.h"  // COLUMNS, MOST_THREADS and RANK, written by cuda_plan.py

using Index = long long;
constexpr int WARP = 32;
constexpr int OPERAND_COUNT = count(OPERANDS);
constexpr int X_REGISTERS = REGISTERS[X], Y_REGISTERS = REGISTERS[Y];
constexpr int X_WEIGHTS = WEIGHT_SLOTS[X], Y_WEIGHTS = WEIGHT_SLOTS[Y];
constexpr bool SWEEPS_BACK = TASK != TOTAL;

// An access out of bounds would break the process's CUDA context, so the emulator checks every one.
#ifndef EMULATED
__forceinline__ void check_access(bool) {}
#endif

template <class T>
struct Array {
  T* data;
  Index size;

  T& operator[](Index at) const {
    check_access(at >= 0 && at < size);
    return data[at];
  }
  Array part(Index first, Index entries) const {
    check_access(first >= 0 && first + entries <= size);
    return {data + first, entries};
  }
};

// One entry for each thread of a block, in shared memory.
template <class T, int THREADS = MOST_THREADS>
struct PerThread {
  T entries[THREADS];

  T& operator[](unsigned thread) {
    check_access(thread < THREADS && thread < blockDim.x);
    return entries[thread];
  }
};

struct Buffer {
  void* data;
  Index bytes;

  template <class T>
  Array<T> of() const {
    return {static_cast<T*>(data), bytes / Index(sizeof(T))};
  }
};

// The total comes first. After it come either a best path's Trace, as named here, or the counts.
enum Result { TOTAL_RESULT, EDIT_RESULT, X_END_RESULT, START_RESULT };

constexpr int count_results() {
  if (TASK == PATH) return START_RESULT + 1;
  int results = 1;
  for (int operand = 0; operand < OPERAND_COUNT; operand++) results += wanted(operand);
  return results;
}

// The launcher fills this with 64-bit words: each buffer of the call, and then Plan.numbers.
struct Arguments {
  Buffer operands[OPERAND_COUNT], results[count_results()];
  Buffer chart, edges, edge_flows;
  Index pairs, group, passes, pass_rows, diagonals, sizes[RANK];
  struct {
    Index entries, last_axis;  // of one pair's array
    Index strides[RANK];       // zero along a batch axis that shares it
  } layouts[OPERAND_COUNT];
};

// Totals, counts and best paths of a batch of lattices, for any machine that form.h can describe.
//
// A block's threads form groups, and a group sweeps one pair. A pair with more columns than its group
// can hold takes several passes, from left to right. The chart holds one pass, so the backward sweep
// recomputes each earlier pass from the edge that the pass before it stored.
#include "backward.cuh"
#include "forward.cuh"

union Shared {
  SharedEdges edges;
  SharedFlows flows;
};
__shared__ Shared shared;

__forceinline__ void sweep_pair(const Pair& pair) {
  pair.clear_results();
  const Machine machine(pair);
  const int last_pass = pair.given.passes - 1;
  // One loop visits the passes from left to right and then back, so that Forward is compiled once.
  for (int turn = 0; turn <= (SWEEPS_BACK ? 2 * last_pass : last_pass); turn++) {
    const bool returning = SWEEPS_BACK && turn >= last_pass;
    const Strip strip(pair, returning ? 2 * last_pass - turn : turn);
    Forward(machine, strip, shared.edges).run(returning);
    if (returning) Backward(machine, strip, shared.flows).run();
  }
}

// A block takes its share of the pairs in turn, so scratch memory is sized by the grid, not the batch.
// The bound of one block to a multiprocessor lets the compiler use every register before it spills.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1) sweep(const __grid_constant__ Arguments given) {
  const unsigned group = given.group, groups = blockDim.x / group;
  const unsigned place = threadIdx.x / group, member = threadIdx.x % group;
  for (Index first = blockIdx.x * groups; first < given.pairs; first += gridDim.x * groups) {
    const unsigned number = place < groups ? first + place : given.pairs;  // spare threads have no pair
    sweep_pair(Pair(given, number, blockIdx.x * groups + place, member));
  }
}

// Runs sweep.cu on a CPU, behind the functions of the CUDA driver that jaxsp calls.
//
// A block's threads are coroutines, and each runs as far as the next barrier. It detects faults that
// a GPU might hide. An access out of bounds or a barrier that some threads miss is an error. Fresh memory
// holds NaN. The threads' order alternates, so that a missing barrier changes the result.
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

namespace {

enum Error { SUCCESS, BAD_LAUNCH, OUT_OF_BOUNDS, MISSED_BARRIER };
constexpr int FINISHED = 0;

struct Coordinate {
  unsigned x;
};
struct Thread {
  ucontext_t context;
  int barrier;  // the source line of the barrier that it waits at, or FINISHED
  bool vote;
};

// XLA may run several sweeps at once.
thread_local Coordinate threadIdx, blockIdx, blockDim, gridDim;
thread_local ucontext_t scheduler;
thread_local Thread* running;
thread_local bool any_vote;
thread_local Error error;

void yield() { swapcontext(&running->context, &scheduler); }

// The thread is never resumed after a failure.
void check_access(bool in_bounds) {
  if (in_bounds) return;
  error = OUT_OF_BOUNDS;
  yield();
}

int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  running->barrier = line;
  running->vote = vote;
  yield();
  return any_vote;
}

template <class To, class From>
To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
float __int_as_float(int bits) { return same_bits<float>(bits); }
int __float_as_int(float number) { return same_bits<int>(number); }
float __fdividef(float a, float b) { return a / b; }
float __fmul_rn(float a, float b) {
  const volatile float unfused = a * b;
  return unfused;
}
void atomicAdd(float* to, float amount) { *to += amount; }
// Like the launcher, this does without the C++ standard library.
int min(int a, int b) { return a < b ? a : b; }
#define exp2f __builtin_exp2f
#define fmaxf __builtin_fmaxf
#define logf __builtin_logf
#define rintf __builtin_rintf

}  // namespace

#define EMULATED
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __shared__ static thread_local
#include "sweep.cu"

namespace {

// A thread's registers are on its stack, and the largest forms have some thousands.
constexpr size_t STACK_BYTES = 1 << 17;
struct Block {
  Thread threads[MOST_THREADS];
  char stacks[MOST_THREADS][STACK_BYTES];
};
thread_local const Arguments* arguments;

void run_thread() {
  sweep(*arguments);
  running->barrier = FINISHED;
}

void fill_with_nan(const Buffer& buffer) {
  if (buffer.bytes) memset(buffer.data, 0xff, buffer.bytes);
}

void run_block(Block& block) {
  Thread* threads = block.threads;
  fill_with_nan({&shared, sizeof shared});
  for (unsigned k = 0; k < blockDim.x; k++) {
    ucontext_t& context = threads[k].context;
    getcontext(&context);
    context.uc_stack.ss_sp = block.stacks[k];
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_link = &scheduler;
    makecontext(&context, run_thread, 0);
  }
  bool upward = blockIdx.x % 2;
  do {
    for (unsigned k = 0; k < blockDim.x && !error; k++) {
      threadIdx.x = upward ? k : blockDim.x - 1 - k;
      running = &threads[threadIdx.x];
      swapcontext(&scheduler, &running->context);
    }
    any_vote = false;
    for (unsigned k = 0; k < blockDim.x && !error; k++) {
      if (threads[k].barrier != threads[0].barrier) error = MISSED_BARRIER;
      any_vote |= threads[k].vote;
    }
    upward = !upward;
  } while (!error && threads[0].barrier != FINISHED);
}

}  // namespace

#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED int cuLibraryLoadData(void**, const void*, void*, void**, unsigned, void*, void**, unsigned) { return SUCCESS; }
EXPORTED int cuLibraryGetKernel(void**, void*, const char*) { return SUCCESS; }

EXPORTED int cuGetErrorName(int failure, const char** name) {
  const char* names[] = {"no error", "a launch past the limits", "an access out of bounds", "a missed barrier"};
  *name = names[failure];
  return SUCCESS;
}

EXPORTED int cuLaunchKernel(void*, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, unsigned,
                            void*, void** parameters, void**) {
  if (blocks == 0 || threads == 0 || threads > MOST_THREADS || threads % WARP) return BAD_LAUNCH;
  Arguments given;
  memcpy(&given, parameters[0], sizeof given);
  for (const Buffer& result : given.results) fill_with_nan(result);
  const Buffer scratch[] = {given.chart, given.edges, given.edge_flows};
  for (const Buffer& buffer : scratch) fill_with_nan(buffer);

  Block* block = static_cast<Block*>(malloc(sizeof(Block)));
  arguments = &given;
  gridDim.x = blocks;
  blockDim.x = threads;
  error = SUCCESS;
  for (blockIdx.x = 0; blockIdx.x < blocks && !error; blockIdx.x++) run_block(*block);
  free(block);
  return error;
}

// The entry point for XLA: it cuts a batch into tiles and shares them among XLA's threads.

#include <atomic>
#include <new>
#include <thread>

#include "calls.h"
#include "sweeps.h"
#include "task.h"  // written by machine.py: TASK and BEST

namespace {

constexpr int LANES = Simd<Input>::LANES;
constexpr int MAX_TASK_PAIRS = 512;
constexpr int64_t CELLS_WORTH_A_THREAD = 100'000;

std::atomic<int64_t> most_threads{1};

// Every array has the same leading batch axes, each of full size or of size one.
class Job {
 public:
  Job(const XLA_FFI_CallFrame& frame, int64_t threads) : frame(frame) {
    const XLA_FFI_Buffer& totals = buffer(frame.rets.rets, 0);
    batch = totals.dims, rank = totals.rank;
    lane_axis = std::max_element(batch, batch + rank) - batch;
    pairs = rank ? batch[lane_axis] : 1;
    int64_t others = 1;
    for (int axis = 0; axis < rank; axis++) others *= axis == lane_axis ? 1 : batch[axis];
    const int64_t tiles = pairs * others / (4 * threads * LANES);
    task_pairs = std::clamp<int64_t>(tiles * LANES, LANES, MAX_TASK_PAIRS);
    tasks_per_line = (pairs + task_pairs - 1) / task_pairs;
    tasks = tasks_per_line * others;

    const View lengths = view(buffer(frame.args.args, LENGTHS), 0);
    int64_t cells = 0;
    for (int64_t k = 0; tasks && k < pairs && cells < threads * CELLS_WORTH_A_THREAD; k++) {
      cells += others * (lengths.of<int32_t>(k)[0] + 8) * (lengths.of<int32_t>(k)[1] + 8);
    }
    helpers = std::max<int64_t>(std::min({threads, tasks, cells / CELLS_WORTH_A_THREAD}) - 1, 0);
    owners = helpers + 1;
  }

  // A helper that starts late finds no task, and so never touches the call's buffers.
  void work() {
    for (int64_t task; (task = next++) < tasks; done++) {
      try {
        run(task);
      } catch (const std::bad_alloc&) {
        out_of_memory = true;
      }
    }
  }
  void wait() const {
    while (done < tasks) std::this_thread::yield();
  }
  void release() {
    if (--owners == 0) delete this;
  }

  int64_t helpers;
  std::atomic<bool> out_of_memory{false};

 private:
  // One slice of the batch along the lane axis. `line` is a flat index into the other batch axes.
  View view(const XLA_FFI_Buffer& array, int64_t line) const {
    View view{static_cast<char*>(array.data), nullptr, 0, 1, 1};
    for (int axis = rank; axis < array.rank; axis++) view.size *= view.columns = array.dims[axis];
    int64_t bytes = view.size * item_bytes(array);
    for (int axis = rank - 1; axis >= 0; bytes *= array.dims[axis--]) {
      const int64_t stride = array.dims[axis] == 1 ? 0 : bytes;
      if (axis == lane_axis) {
        view.stride = stride;
      } else if (batch[axis]) {
        view.first += line % batch[axis] * stride;
        line /= batch[axis];
      }
    }
    view.end = static_cast<char*>(array.data) + bytes;
    return view;
  }

  void run(int64_t task) const {
    const int64_t line = task / tasks_per_line, first = task % tasks_per_line * task_pairs;
    View operands[MOST_ARGUMENTS], results[count(OPERANDS) + 1];
    for (int k = 0; k < frame.args.size; k++) operands[k] = view(buffer(frame.args.args, k), line);
    for (int k = 0; k < frame.rets.size; k++) results[k] = view(buffer(frame.rets.rets, k), line);

    Pair list[MAX_TASK_PAIRS];
    const int size = std::min(task_pairs, pairs - first);
    for (int k = 0; k < size; k++) {
      const int32_t* lengths = operands[LENGTHS].of<int32_t>(first + k);
      list[k] = {first + k, lengths[0], lengths[1]};
    }
    sort_into_tiles(list, size);
    const Tile all{operands, results, list, size, new_batch()};
    for (int k = 0; k < size; k += LANES) sweep_tile<TASK, BEST>(all.part(k, LANES));
  }

  const XLA_FFI_CallFrame& frame;
  const int64_t* batch;
  int rank, lane_axis;
  int64_t pairs, task_pairs, tasks_per_line, tasks;
  std::atomic<int64_t> next{0}, done{0}, owners;
};

bool failed(const XLA_FFI_Api& api, XLA_FFI_Error* error) {
  XLA_FFI_Error_Destroy_Args args{XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
  if (error) api.XLA_FFI_Error_Destroy(&args);
  return error != nullptr;
}

}  // namespace

// XLA sizes its pool by the affinity mask and ignores a container's CPU quota, so Python sets a limit.
EXPORTED void limit_threads(int64_t threads) {
  most_threads = threads;
}

EXPORTED XLA_FFI_Error* sweep(XLA_FFI_CallFrame* frame) {
  if (answered_metadata(*frame)) return nullptr;
  const XLA_FFI_Api& api = *frame->api;
  int64_t threads = 1;
  XLA_FFI_ThreadPool_NumThreads_Args ask{XLA_FFI_ThreadPool_NumThreads_Args_STRUCT_SIZE, nullptr,
                                         frame->ctx, &threads};
  if (failed(api, api.XLA_FFI_ThreadPool_NumThreads(&ask)) || threads < 1) threads = 1;

  Job* job = new Job(*frame, std::min<int64_t>(threads, most_threads));
  for (int64_t k = 0; k < job->helpers; k++) {
    auto help = [](void* job) { static_cast<Job*>(job)->work(), static_cast<Job*>(job)->release(); };
    XLA_FFI_ThreadPool_Schedule_Args task{XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, nullptr,
                                          frame->ctx, help, job};
    if (failed(api, api.XLA_FFI_ThreadPool_Schedule(&task))) job->release();
  }
  // The caller works too, and waits only for tasks that are under way, so a busy pool cannot block it.
  job->work();
  job->wait();
  const bool out_of_memory = job->out_of_memory;
  job->release();
  if (!out_of_memory) return nullptr;
  return new_error(*frame, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, "jaxsp's kernel ran out of memory");
}

// The XLA handlers that launch a compiled CUDA kernel by name. Python passes in the driver's functions,
// so this builds without CUDA's headers and libraries.
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "calls.h"

namespace {

// cuLaunchKernel and cuGetErrorName.
using Launch = int (*)(void* kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                       unsigned shared_bytes, void* stream, void** parameters, void** extra);
using NameError = int (*)(int error, const char** name);

struct Sweep {
  void* kernel;
  Launch launch;
  NameError name_error;
};

std::mutex sweeps_lock;
std::map<std::string, Sweep> sweeps;

// The attributes that cuda_kernel.py gives. XLA sorts them by name.
enum Attribute { BLOCKS, NAME, NUMBERS, THREADS };

template <class T>
const T& attribute(const XLA_FFI_CallFrame& frame, Attribute which) {
  return *static_cast<const T*>(frame.attrs.attrs[which]);
}

int64_t integer(const XLA_FFI_CallFrame& frame, Attribute which) {
  return *static_cast<const int64_t*>(attribute<XLA_FFI_Scalar>(frame, which).value);
}

// The `Arguments` of basics.cuh: the address and size of each buffer, and then the plan's numbers.
std::vector<int64_t> arguments_of(const XLA_FFI_CallFrame& frame) {
  std::vector<int64_t> words;
  auto add = [&](const XLA_FFI_Buffer& array) {
    int64_t bytes = item_bytes(array);
    for (int axis = 0; axis < array.rank; axis++) bytes *= array.dims[axis];
    words.insert(words.end(), {reinterpret_cast<int64_t>(array.data), bytes});
  };
  for (int k = 0; k < frame.args.size; k++) add(buffer(frame.args.args, k));
  for (int k = 0; k < frame.rets.size; k++) add(buffer(frame.rets.rets, k));
  const auto& numbers = attribute<XLA_FFI_Array>(frame, NUMBERS);
  const auto* first = static_cast<const int64_t*>(numbers.data);
  words.insert(words.end(), first, first + numbers.size);
  return words;
}

XLA_FFI_Error* launch(const XLA_FFI_CallFrame& frame, void* stream) {
  const auto& name = attribute<XLA_FFI_ByteSpan>(frame, NAME);
  std::unique_lock<std::mutex> held(sweeps_lock);
  const Sweep sweep = sweeps[{name.ptr, name.len}];
  held.unlock();
  if (!sweep.launch) {
    return new_error(frame, XLA_FFI_Error_Code_INTERNAL, "This process has not loaded that jaxsp CUDA kernel.");
  }
  std::vector<int64_t> words = arguments_of(frame);
  void* parameters[] = {words.data()};
  const int64_t blocks = integer(frame, BLOCKS), threads = integer(frame, THREADS);
  const int error = sweep.launch(sweep.kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, nullptr);
  if (!error) return nullptr;
  const char* cause = nullptr;
  sweep.name_error(error, &cause);
  const std::string message = "jaxsp's CUDA kernel failed (" + (cause ? cause : std::to_string(error)) +
                              "). Set JAXSP_SWEEP=scan to do without it.";
  return new_error(frame, XLA_FFI_Error_Code_INTERNAL, message.c_str());
}

}  // namespace

EXPORTED void add_sweep(const char* name, void* kernel, Launch launch, NameError name_error) {
  std::lock_guard<std::mutex> held(sweeps_lock);
  sweeps[name] = {kernel, launch, name_error};
}

EXPORTED XLA_FFI_Error* on_gpu(XLA_FFI_CallFrame* frame) {
  if (answered_metadata(*frame)) return nullptr;
  XLA_FFI_Stream_Get_Args found{XLA_FFI_Stream_Get_Args_STRUCT_SIZE, nullptr, frame->ctx, nullptr};
  XLA_FFI_Error* error = frame->api->XLA_FFI_Stream_Get(&found);
  return error ? error : launch(*frame, found.stream);
}

EXPORTED XLA_FFI_Error* on_cpu(XLA_FFI_CallFrame* frame) {
  return answered_metadata(*frame) ? nullptr : launch(*frame, nullptr);
}

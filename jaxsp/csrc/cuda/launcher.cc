// The XLA handlers that launch any sweep that has been added by name. Python finds the driver's
// functions, so this links to nothing of CUDA's and builds without its headers.
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
#define EXPORTED extern "C" __attribute__((visibility("default")))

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
std::map<std::string, Sweep, std::less<>> sweeps;

ffi::Error launch(void* stream, std::string_view name, int64_t blocks, int64_t threads,
                  ffi::Span<const int64_t> numbers, ffi::RemainingArgs operands, ffi::RemainingRets results) {
  Sweep sweep;
  {
    std::lock_guard<std::mutex> held(sweeps_lock);
    const auto found = sweeps.find(name);
    if (found == sweeps.end()) return ffi::Error::Internal("This process has not loaded that jaxsp CUDA kernel.");
    sweep = found->second;
  }
  std::vector<int64_t> words;
  auto add = [&](const ffi::AnyBuffer& buffer) {
    words.push_back(reinterpret_cast<int64_t>(buffer.untyped_data()));
    words.push_back(buffer.size_bytes());
  };
  for (size_t k = 0; k < operands.size(); k++) add(*operands.get<ffi::AnyBuffer>(k));
  for (size_t k = 0; k < results.size(); k++) add(**results.get<ffi::AnyBuffer>(k));
  words.insert(words.end(), numbers.begin(), numbers.end());

  void* parameters[] = {words.data()};
  const int error = sweep.launch(sweep.kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, nullptr);
  if (!error) return ffi::Error::Success();
  const char* cause = nullptr;
  sweep.name_error(error, &cause);
  return ffi::Error::Internal("jaxsp's CUDA kernel failed (" + (cause ? cause : std::to_string(error)) +
                              "). Set JAXSP_SWEEP=scan to do without it.");
}

template <class Binding>
auto with_arguments(Binding binding) {
  return std::move(binding)
      .template Attr<std::string_view>("name")
      .template Attr<int64_t>("blocks")
      .template Attr<int64_t>("threads")
      .template Attr<ffi::Span<const int64_t>>("numbers")
      .RemainingArgs()
      .RemainingRets();
}

}  // namespace

EXPORTED void add_sweep(const char* name, void* kernel, Launch launch, NameError name_error) {
  std::lock_guard<std::mutex> held(sweeps_lock);
  sweeps[name] = {kernel, launch, name_error};
}

EXPORTED XLA_FFI_Error* on_gpu(XLA_FFI_CallFrame* frame) {
  static auto* handler = with_arguments(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>()).To(launch).release();
  return handler->Call(frame);
}

EXPORTED XLA_FFI_Error* on_cpu(XLA_FFI_CallFrame* frame) {
  auto without_stream = [](auto... arguments) { return launch(nullptr, arguments...); };
  static auto* handler = with_arguments(ffi::Ffi::Bind()).To(without_stream).release();
  return handler->Call(frame);
}

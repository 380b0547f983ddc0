// The XLA handlers that launch a compiled CUDA kernel by name. Python passes in the driver's functions,
// so this builds without CUDA's headers and libraries. It needs no C++ standard library either, which Zig
// would take a minute to compile.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calls.h"

namespace {

// cuLaunchKernel and cuGetErrorName.
using Launch = int (*)(void* kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                       unsigned shared_bytes, void* stream, void** parameters, void** extra);
using NameError = int (*)(int error, const char** name);

struct Sweep {
  const char* name;
  void* kernel;
  Launch launch;
  NameError name_error;
  const Sweep* next;
};

pthread_mutex_t sweeps_lock = PTHREAD_MUTEX_INITIALIZER;
const Sweep* sweeps;  // a linked list, which only grows

const Sweep* find_sweep(XLA_FFI_ByteSpan name) {
  pthread_mutex_lock(&sweeps_lock);
  const Sweep* sweep = sweeps;
  pthread_mutex_unlock(&sweeps_lock);
  while (sweep && (strlen(sweep->name) != name.len || memcmp(sweep->name, name.ptr, name.len))) sweep = sweep->next;
  return sweep;
}

// The attributes that cuda_kernel.py gives. XLA sorts them by name.
enum Attribute { BLOCKS, NAME, NUMBERS, THREADS };

template <class T>
const T& attribute(const XLA_FFI_CallFrame& frame, Attribute which) {
  return *static_cast<const T*>(frame.attrs.attrs[which]);
}

int64_t integer(const XLA_FFI_CallFrame& frame, Attribute which) {
  return *static_cast<const int64_t*>(attribute<XLA_FFI_Scalar>(frame, which).value);
}

// Writes a Buffer of basics.cuh for each array, and returns the word after them.
int64_t* write_buffers(void** arrays, int count, int64_t* word) {
  for (int k = 0; k < count; k++) {
    const XLA_FFI_Buffer& array = buffer(arrays, k);
    int64_t bytes = item_bytes(array);
    for (int axis = 0; axis < array.rank; axis++) bytes *= array.dims[axis];
    *word++ = reinterpret_cast<int64_t>(array.data);
    *word++ = bytes;
  }
  return word;
}

XLA_FFI_Error* launch(const XLA_FFI_CallFrame& frame, void* stream) {
  const Sweep* sweep = find_sweep(attribute<XLA_FFI_ByteSpan>(frame, NAME));
  if (!sweep) {
    return new_error(frame, XLA_FFI_Error_Code_INTERNAL, "This process has not loaded that jaxsp CUDA kernel.");
  }
  // These words are the kernel's `Arguments`. CUDA refuses to compile a kernel with over 32 KB of them.
  const auto& numbers = attribute<XLA_FFI_Array>(frame, NUMBERS);
  int64_t words[2 * (frame.args.size + frame.rets.size) + numbers.size];
  int64_t* results = write_buffers(frame.args.args, frame.args.size, words);
  memcpy(write_buffers(frame.rets.rets, frame.rets.size, results), numbers.data, numbers.size * sizeof *words);

  void* parameters[] = {words};
  const int64_t blocks = integer(frame, BLOCKS), threads = integer(frame, THREADS);
  const int error = sweep->launch(sweep->kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, nullptr);
  if (!error) return nullptr;
  const char* cause = nullptr;
  sweep->name_error(error, &cause);
  char message[256];
  snprintf(message, sizeof message, "jaxsp's CUDA kernel failed (%s). Set JAXSP_SWEEP=scan to do without it.",
           cause ? cause : "an unknown error");
  return new_error(frame, XLA_FFI_Error_Code_INTERNAL, message);
}

}  // namespace

EXPORTED void add_sweep(const char* name, void* kernel, Launch launch, NameError name_error) {
  Sweep* added = static_cast<Sweep*>(malloc(sizeof(Sweep)));
  pthread_mutex_lock(&sweeps_lock);
  *added = {strdup(name), kernel, launch, name_error, sweeps};
  sweeps = added;
  pthread_mutex_unlock(&sweeps_lock);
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

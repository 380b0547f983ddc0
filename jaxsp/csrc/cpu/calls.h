// What both XLA handlers need of XLA's C interface. Its C++ interface takes seconds to compile.
#pragma once

#include "xla/ffi/api/c_api.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

// XLA first calls a handler to ask for its version. Returns whether this was that call.
inline bool answered_metadata(const XLA_FFI_CallFrame& frame) {
  if (!frame.extension_start || frame.extension_start->type != XLA_FFI_Extension_Metadata) return false;
  auto& metadata = *reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame.extension_start)->metadata;
  metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
  metadata.traits = 0;
  metadata.state_type_id = {};
  return true;
}

inline const XLA_FFI_Buffer& buffer(void** buffers, int index) {
  return *static_cast<const XLA_FFI_Buffer*>(buffers[index]);
}

// The kernels take booleans, doubles, and 32-bit floats and integers.
inline int item_bytes(const XLA_FFI_Buffer& array) {
  return array.dtype == XLA_FFI_DataType_PRED ? 1 : array.dtype == XLA_FFI_DataType_F64 ? 8 : 4;
}

inline XLA_FFI_Error* new_error(const XLA_FFI_CallFrame& frame, XLA_FFI_Error_Code code, const char* message) {
  XLA_FFI_Error_Create_Args error{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message, code};
  return frame.api->XLA_FFI_Error_Create(&error);
}

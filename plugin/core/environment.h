// TVM-FFI's per-thread stream and allocator, set for the length of one call.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

namespace trtmc {

class CallEnvironment {
 public:
  // Tensors that the kernel allocates come from `arena`, one after another.
  CallEnvironment(DLDevice device, void* stream, char* arena, int64_t arena_bytes);
  ~CallEnvironment();
  CallEnvironment(const CallEnvironment&) = delete;
  CallEnvironment& operator=(const CallEnvironment&) = delete;

 private:
  using SetError = void (*)(void* context, const char* kind, const char* message);
  static int allocate(DLTensor* prototype, DLManagedTensorVersioned** out, void* context,
                      SetError set_error) noexcept;

  DLDevice device_;
  char* arena_;
  int64_t arena_bytes_;
  int64_t used_bytes_ = 0;
  void* outer_stream_ = nullptr;
  DLPackManagedTensorAllocator outer_allocator_ = nullptr;
  CallEnvironment*& current_;  // the thread's, looked up once
  CallEnvironment* outer_;
};

}  // namespace trtmc

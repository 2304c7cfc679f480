#include "plugin/core/environment.h"

#include <tvm/ffi/extra/c_env_api.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "plugin/core/error.h"
#include "plugin/core/tensor.h"

namespace trtmc {
namespace {

thread_local CallEnvironment* current = nullptr;

// tvm-ffi computes the strides of a tensor that has none.
struct Allocation {
  DLManagedTensorVersioned managed{};
  std::vector<int64_t> shape;
  std::unique_ptr<char[]> host_memory;
};

}  // namespace

CallEnvironment::CallEnvironment(DLDevice device, void* stream, char* arena, int64_t arena_bytes)
    : device_(device),
      arena_(arena),
      arena_bytes_(arena_bytes),
      current_(current),
      outer_(current_) {
  if (arena_bytes > 0 && arena == nullptr) fail("the host gave it no workspace");
  if (TVMFFIEnvSetStream(device.device_type, device.device_id, stream, &outer_stream_) != 0) {
    fail("cannot set TVM-FFI's stream for device ", device.device_id);
  }
  TVMFFIEnvSetDLPackManagedTensorAllocator(allocate, 0, &outer_allocator_);
  current_ = this;
}

CallEnvironment::~CallEnvironment() {
  current_ = outer_;
  TVMFFIEnvSetDLPackManagedTensorAllocator(outer_allocator_, 0, nullptr);
  TVMFFIEnvSetStream(device_.device_type, device_.device_id, outer_stream_, nullptr);
}

int CallEnvironment::allocate(DLTensor* prototype, DLManagedTensorVersioned** out, void* context,
                              SetError set_error) noexcept {
  try {
    if (current == nullptr) fail("it allocates outside its call");
    const int64_t bytes = byte_size(prototype->shape, prototype->ndim, prototype->dtype);
    auto allocation = std::make_unique<Allocation>();
    allocation->shape.assign(prototype->shape, prototype->shape + prototype->ndim);
    DLTensor& tensor = allocation->managed.dl_tensor;
    tensor = {nullptr,
              prototype->device,
              prototype->ndim,
              prototype->dtype,
              allocation->shape.data(),
              nullptr,
              0};
    if (tensor.device.device_type == kDLCPU) {
      allocation->host_memory = std::make_unique<char[]>(bytes);
      tensor.data = allocation->host_memory.get();
    } else if (tensor.device.device_type != current->device_.device_type ||
               tensor.device.device_id != current->device_.device_id) {
      fail("it allocates on a device other than the engine's");
    } else {
      const int64_t blocks = (current->used_bytes_ + kWorkspaceAlignment - 1) / kWorkspaceAlignment;
      const int64_t start = blocks * kWorkspaceAlignment;
      if (start + bytes > current->arena_bytes_) {
        fail("it allocates ", bytes, " bytes, which needs a workspace of at least ", start + bytes,
             " bytes for allocations, but it declares ", current->arena_bytes_);
      }
      tensor.data = current->arena_ + start;
      current->used_bytes_ = start + bytes;
    }
    allocation->managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    allocation->managed.manager_ctx = allocation.get();
    allocation->managed.deleter = [](DLManagedTensorVersioned* self) {
      delete static_cast<Allocation*>(self->manager_ctx);
    };
    *out = &allocation.release()->managed;
    return 0;
  } catch (const std::exception& error) {
    set_error(context, "MemoryError", error.what());
    return -1;
  }
}

}  // namespace trtmc

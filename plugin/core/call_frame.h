// The arguments of one call of a kernel, laid out on the stack.
#pragma once

#include <tvm/ffi/c_api.h>

#include "plugin/core/contract.h"
#include "plugin/core/tensor.h"

namespace trtmc {

// What the host hands over at enqueue.
struct Invocation {
  const Tensor* inputs;
  const Tensor* outputs;
  void* workspace;
  void* stream;
};

class CallFrame {
 public:
  CallFrame(const Config& config, const Invocation& invocation, DLDevice device);
  CallFrame(const CallFrame&) = delete;
  CallFrame& operator=(const CallFrame&) = delete;

  const TVMFFIAny* arguments() const { return arguments_; }
  const DLTensor& tensor(size_t index) const;  // of an argument that is one

  // Where the workspace goes on, after the workspace arguments.
  char* free_workspace() const { return free_workspace_; }

 private:
  struct StackTensor {
    DLTensor tensor;
    int64_t shape[kMaxRank];
    int64_t strides[kMaxRank];
  };

  // Each lasts until the next call.
  const Tensor& view(const Argument& argument);
  const Tensor& reshaped(const Argument& argument, const Tensor* host);

  const Invocation& invocation_;
  char* free_workspace_;
  // Left uninitialized: a call touches only the entries that it uses.
  Tensor reshaped_;
  TVMFFIAny arguments_[kMaxArguments];
  StackTensor tensors_[kMaxArguments];
};

// Fills in a dense DLTensor, which points at `storage`'s own shape and strides.
template <class Storage>
void describe(Storage& storage, const Tensor& tensor, DLDevice device) {
  uint64_t stride = 1;  // unsigned: past an empty axis, the product may wrap without harm
  for (int axis = tensor.shape.rank - 1; axis >= 0; --axis) {
    storage.shape[axis] = tensor.shape.dims[axis];
    storage.strides[axis] = stride;
    stride *= tensor.shape.dims[axis];
  }
  storage.tensor = {tensor.data,     device, tensor.shape.rank, tensor.dtype, storage.shape,
                    storage.strides, 0};
}

}  // namespace trtmc

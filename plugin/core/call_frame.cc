#include "plugin/core/call_frame.h"

#include "plugin/core/error.h"
#include "plugin/core/object_pool.h"

namespace trtmc {
namespace {

using Kind = Argument::Kind;

struct Pools {
  ObjectPool<TensorObject, kMaxTensorObjects> tensors;
  ObjectPool<ListObject, kMaxLists> lists;
};

// A thread's first call fills them, whichever layer makes it.
[[gnu::noinline]] Pools& new_thread_pools() {
  thread_local Pools pools;
  return pools;
}

TVMFFIAny integer(int64_t value) {
  TVMFFIAny any{};
  any.type_index = kTVMFFIInt;
  any.v_int64 = value;
  return any;
}

TVMFFIAny real(double value) {
  TVMFFIAny any{};
  any.type_index = kTVMFFIFloat;
  any.v_float64 = value;
  return any;
}

TVMFFIAny pointer(int32_t type_index, const void* value) {
  TVMFFIAny any{};
  any.type_index = type_index;
  any.v_ptr = const_cast<void*>(value);
  return any;
}

}  // namespace

CallFrame::CallFrame(const Config& config, const Invocation& invocation, DLDevice device)
    : invocation_(invocation), free_workspace_(static_cast<char*>(invocation.workspace)) {
  // A plain pointer takes one look-up of the thread's storage, and an object with its guard two.
  thread_local Pools* known = nullptr;
  Pools& pools = *(known ? known : known = &new_thread_pools());
  int objects = 0, lists = 0;
  for (size_t i = 0; i < config.arguments.size(); ++i) {
    const Argument& argument = config.arguments[i];
    if (argument.kind == Kind::kConstant) {
      arguments_[i] = argument.constant;
    } else if (argument.kind == Kind::kInteger) {
      arguments_[i] = integer(argument.value.value(invocation.inputs));
    } else if (argument.kind == Kind::kString) {
      arguments_[i] = pointer(kTVMFFIRawStr, argument.text.c_str());
    } else if (argument.kind == Kind::kFloat) {
      arguments_[i] = real(argument.floats[0].value(invocation.inputs));
    } else if (!argument.is_tensor()) {
      ListObject& list = pools.lists[lists++];
      int64_t size = 0;
      for (const FloatExpr& item : argument.floats) {
        list.items[size++] = real(item.value(invocation.inputs));
      }
      for (size_t j = 0; argument.dims && j < argument.dims->size(); ++j) {
        list.items[size++] = integer((*argument.dims)[j].value(invocation.inputs));
      }
      list.sequence = {list.items, size, size, nullptr};
      arguments_[i] = pointer(kTVMFFIArray, &list);
    } else if (argument.as_object) {
      TensorObject& object = pools.tensors[objects++];
      describe(object, view(argument), device);
      arguments_[i] = pointer(kTVMFFITensor, &object);
    } else {
      describe(tensors_[i], view(argument), device);
      arguments_[i] = pointer(kTVMFFIDLTensorPtr, &tensors_[i].tensor);
    }
  }
}

const DLTensor& CallFrame::tensor(size_t index) const {
  const TVMFFIAny& any = arguments_[index];
  return any.type_index == kTVMFFITensor ? *TVMFFITensorGetDLTensorPtr(any.v_obj)
                                         : tensors_[index].tensor;
}

inline const Tensor& CallFrame::view(const Argument& argument) {
  if (argument.kind == Kind::kWorkspace) return reshaped(argument, nullptr);
  const Tensor& host =
      (argument.kind == Kind::kInput ? invocation_.inputs : invocation_.outputs)[argument.index];
  return argument.dtype || argument.dims ? reshaped(argument, &host) : host;
}

const Tensor& CallFrame::reshaped(const Argument& argument, const Tensor* host) {
  const bool is_input = argument.kind == Kind::kInput;
  Tensor& tensor = reshaped_ = host ? *host : Tensor{};
  if (argument.dtype) tensor.dtype = *argument.dtype;
  if (argument.dims) {
    tensor.shape.rank = 0;
    for (const ShapeExpr& dim : *argument.dims) {
      tensor.shape.dims[tensor.shape.rank++] = dim.size(invocation_.inputs, "a dimension");
    }
  }
  if (host == nullptr) {
    const int64_t bytes = argument.value.value(invocation_.inputs);
    if (bytes > 0 && free_workspace_ == nullptr) fail("the host gave it no workspace");
    tensor.data = free_workspace_;
    free_workspace_ += bytes;
  } else if (byte_size(tensor) > byte_size(*host)) {
    fail("it views ", byte_size(tensor), " bytes of ", is_input ? "input " : "output ",
         argument.index, ", which has ", byte_size(*host));
  }
  return tensor;
}

}  // namespace trtmc

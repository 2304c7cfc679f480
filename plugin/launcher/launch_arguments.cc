#include "plugin/launcher/launch_arguments.h"

#include <algorithm>

#include "plugin/core/error.h"

namespace trtmc {
namespace {

using ArgumentKind = LaunchPlan::Argument::Kind;
using ParameterKind = LaunchPlan::Parameter::Kind;

const DLTensor* tensor_in(const TVMFFIAny& any) {
  if (any.type_index == kTVMFFIDLTensorPtr) return static_cast<const DLTensor*>(any.v_ptr);
  return any.type_index == kTVMFFITensor ? TVMFFITensorGetDLTensorPtr(any.v_obj) : nullptr;
}

bool is_whole_number(const TVMFFIAny& any) {
  return any.type_index == kTVMFFIInt || any.type_index == kTVMFFIBool;
}

bool is_dense(const DLTensor& tensor) {
  if (!tensor.strides || std::count(tensor.shape, tensor.shape + tensor.ndim, 0)) return true;
  int64_t stride = 1;
  for (int axis = tensor.ndim; axis-- > 0; stride *= tensor.shape[axis]) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
  }
  return true;
}

}  // namespace

LaunchArguments::LaunchArguments(const LaunchPlan& plan, const TVMFFIAny* given, int count)
    : plan_(plan), given_(given) {
  if (count != static_cast<int>(plan.arguments.size())) {
    std::string names;
    for (const auto& each : plan.arguments) names += concat(each.name, ", ");
    fail("it takes ", names, "but got ", count, " arguments");
  }
  for (int i = 0; i < count; ++i) {
    const auto& argument = plan.arguments[i];
    if (argument.kind == ArgumentKind::kIgnored) continue;
    if (argument.kind == ArgumentKind::kTensor) {
      read_tensor(i);
    } else if (!read_number(i, given[i], argument.kind == ArgumentKind::kFloat)) {
      fail("'", argument.name, "' must be ", argument.declared);
    }
  }
  for (size_t i = 0; i < plan.elements.size(); ++i) read_element(count + i, plan.elements[i]);
  for (const auto& check : plan.checks) {
    if (std::any_of(check.needs.begin(), check.needs.end(), [&](int i) { return is_absent(i); })) {
      continue;
    }
    const int64_t actual = check.actual.value(slots_), expected = check.expected.value(slots_);
    if (actual != expected) {
      fail(check.subject, " is ", actual, ", but must be ", expected, ": ", check.reason);
    }
  }
}

bool LaunchArguments::read_number(int slot, const TVMFFIAny& any, bool is_float) {
  if (is_whole_number(any)) {
    slots_[slot].shape = {1, {any.v_int64}};
    reals_[slot] = static_cast<double>(any.v_int64);
    return true;
  }
  reals_[slot] = any.v_float64;
  return is_float && any.type_index == kTVMFFIFloat;
}

void LaunchArguments::read_element(int slot, const LaunchPlan::Element& element) {
  const TVMFFIAny& list = given_[element.argument];
  if (list.type_index == kTVMFFIArray) {
    const auto* cell = reinterpret_cast<const TVMFFISeqCell*>(list.v_obj + 1);
    const auto* items = static_cast<const TVMFFIAny*>(cell->data);
    if (element.index < cell->size && read_number(slot, items[element.index], element.is_float)) {
      return;
    }
  }
  fail("it needs ", element.name, ", which must be ", element.is_float ? "a float" : "an int");
}

void LaunchArguments::read_tensor(int index) {
  const auto& argument = plan_.arguments[index];
  Tensor& slot = slots_[index];
  const int plain = argument.leading + argument.trailing;
  slot = {{plain + argument.starred, {}}, {}, nullptr};
  if (argument.optional && is_absent(index)) return;
  const DLTensor* tensor = tensor_in(given_[index]);
  if (tensor == nullptr) fail("'", argument.name, "' must be a tensor, ", argument.declared);
  if (argument.starred ? tensor->ndim < plain : tensor->ndim != plain) {
    fail("'", argument.name, "' has rank ", tensor->ndim, ", but is declared ", argument.declared);
  }
  byte_size(tensor->shape, tensor->ndim, tensor->dtype);  // refuses a size that overflows
  if (!is_dense(*tensor)) fail("'", argument.name, "' is not contiguous; copy it first");
  const int64_t* trailing = tensor->shape + tensor->ndim - argument.trailing;
  int64_t* next = std::copy_n(tensor->shape, argument.leading, slot.shape.dims);
  if (argument.starred) {
    *next = 1;
    for (const int64_t* dim = tensor->shape + argument.leading; dim != trailing; ++dim)
      *next *= *dim;
    ++next;
  }
  std::copy_n(trailing, argument.trailing, next);
  slot.dtype = tensor->dtype;
  slot.data = static_cast<char*>(tensor->data) + tensor->byte_offset;
  const bool is_empty = std::count(tensor->shape, tensor->shape + tensor->ndim, 0) > 0;
  if (reinterpret_cast<uintptr_t>(slot.data) % argument.alignment != 0 && !is_empty) {
    fail("'", argument.name, "' is not aligned to ", argument.alignment, " bytes; copy it first");
  }
}

int LaunchArguments::device() const {
  int device = -1;
  for (size_t i = 0; i < plan_.arguments.size(); ++i) {
    if (const DLTensor* tensor = tensor_in(given_[i])) {
      const std::string& name = plan_.arguments[i].name;
      if (tensor->device.device_type != kDLCUDA)
        fail("'", name, "' is not on a GPU; move it there");
      if (device >= 0 && tensor->device.device_id != device) {
        fail("'", name, "' is on another GPU than the tensors before it; move them to one");
      }
      device = tensor->device.device_id;
    }
  }
  return device;
}

bool LaunchArguments::has_types_of(const LaunchPlan::Variant& variant) const {
  for (size_t i = 0; i < variant.types.size(); ++i) {
    if (!is_absent(i) && !same_type(slots_[i].dtype, variant.types[i])) return false;
  }
  return true;
}

bool LaunchArguments::meets_assumptions_of(const LaunchPlan::Variant& variant) const {
  for (size_t i = 0; variant.absent && i < variant.types.size(); ++i) {
    if (is_absent(i) != (std::count(variant.absent->begin(), variant.absent->end(), i) > 0)) {
      return false;
    }
  }
  if (variant.when.value(slots_) == 0) return false;
  return std::all_of(variant.parameters.begin(), variant.parameters.end(), [&](const auto& each) {
    return each.multiple == 1 || integer(each) % each.multiple == 0;
  });
}

void LaunchArguments::reject_types() const {
  const auto listed = [&](auto type_of) {
    std::string text;
    for (size_t i = 0; i < plan_.launches[0][0].types.size(); ++i) {
      if (is_absent(i)) continue;
      text +=
          concat(text.empty() ? "(" : ", ", plan_.arguments[i].name, ": ", type_name(type_of(i)));
    }
    return text + ")";
  };
  std::string choices;
  for (const auto& variant : plan_.launches[0]) {
    const std::string choice = listed([&](int i) { return variant.types[i]; });
    if (choices.find(choice) == std::string::npos)
      choices += (choices.empty() ? "" : " or ") + choice;
  }
  fail("it takes ", choices, ", but got ", listed([&](int i) { return slots_[i].dtype; }));
}

int64_t LaunchArguments::integer(const LaunchPlan::Parameter& parameter) const {
  if (parameter.kind == ParameterKind::kInteger) return parameter.integer.value(slots_);
  return reinterpret_cast<intptr_t>(slots_[parameter.argument].data);
}

}  // namespace trtmc

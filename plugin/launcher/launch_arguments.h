// One call's arguments, checked against a launch plan. Nothing is allocated unless a check fails.
#pragma once

#include <tvm/ffi/c_api.h>

#include "plugin/launcher/launch_plan.h"

namespace trtmc {

class LaunchArguments {
 public:
  LaunchArguments(const LaunchPlan& plan, const TVMFFIAny* given, int count);

  // Throws unless all tensors are on one GPU.
  int device() const;

  bool has_types_of(const LaunchPlan::Variant& variant) const;
  bool meets_assumptions_of(const LaunchPlan::Variant& variant) const;
  [[noreturn]] void reject_types() const;

  int64_t size(const ShapeExpr& expr, std::string_view what) const {
    return expr.size(slots_, what);
  }

  // The bits of a kernel's parameter that takes `bytes`.
  uint64_t pack(const LaunchPlan::Parameter& parameter, size_t bytes) const;

 private:
  void read_tensor(int index);
  bool is_absent(int index) const { return given_[index].type_index == kTVMFFINone; }
  int64_t integer(const LaunchPlan::Parameter& parameter) const;

  const LaunchPlan& plan_;
  const TVMFFIAny* given_;
  Tensor slots_[kMaxLaunchArguments];
};

}  // namespace trtmc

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

  int64_t integer(const LaunchPlan::Parameter& parameter) const;  // or a pointer's address
  double real(const FloatExpr& expr) const { return expr.value(slots_, reals_); }

 private:
  void read_tensor(int index);
  bool read_number(int slot, const TVMFFIAny& any, bool is_float);
  void read_element(int slot, const LaunchPlan::Element& element);
  bool is_absent(int index) const { return given_[index].type_index == kTVMFFINone; }

  const LaunchPlan& plan_;
  const TVMFFIAny* given_;
  Tensor slots_[kMaxLaunchArguments];
  double reals_[kMaxLaunchArguments];
};

}  // namespace trtmc

// Floats that are computed from sizes, such as 1 / sqrt(D).
#pragma once

#include <vector>

#include "plugin/core/shape_expr.h"

namespace trtmc {

struct FloatExpr {
  enum class Op {
    kConstant,
    kSize,
    kScalar,
    kAdd,
    kSub,
    kMul,
    kDiv,
    kPow,
    kMin,
    kMax,
    kSqrt,  // from here on, with one operand
    kRsqrt,
    kExp,
    kLog,
    kLog2,
  };

  Op op = Op::kConstant;
  double constant = 0;
  ShapeExpr size;
  int scalar = 0;
  std::vector<FloatExpr> operands;

  // Only a launch plan has scalars. A contract has their values.
  static FloatExpr parse(const Json& json, int num_inputs, int num_scalars = 0);

  double value(const Tensor* inputs, const double* scalars = nullptr) const;
};

}  // namespace trtmc

#include "plugin/core/float_expr.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "plugin/core/json.h"

namespace trtmc {
namespace {

using Op = FloatExpr::Op;

constexpr std::pair<std::string_view, Op> kOps[] = {
    {"add", Op::kAdd},     {"sub", Op::kSub}, {"mul", Op::kMul}, {"div", Op::kDiv},
    {"pow", Op::kPow},     {"min", Op::kMin}, {"max", Op::kMax}, {"sqrt", Op::kSqrt},
    {"rsqrt", Op::kRsqrt}, {"exp", Op::kExp}, {"log", Op::kLog}, {"log2", Op::kLog2},
};

}  // namespace

FloatExpr FloatExpr::parse(const Json& json, int num_inputs, int num_scalars) {
  FloatExpr expr;
  if (!json.is_object()) {
    expr.constant = json.number();
  } else if (const auto size = json.find("size")) {
    json.allow_keys({"size"});
    expr.op = Op::kSize, expr.size = ShapeExpr::parse(*size, num_inputs);
  } else if (const auto scalar = json.find("scalar"); scalar && num_scalars > 0) {
    expr.op = Op::kScalar, expr.scalar = scalar->integer(0, num_scalars - 1);
  } else {
    json.allow_keys({"op", "args"});
    const std::string name = json["op"].string();
    const auto known = std::find_if(std::begin(kOps), std::end(kOps),
                                    [&](const auto& each) { return each.first == name; });
    if (known == std::end(kOps)) json["op"].reject("is '", name, "', which floats do not have");
    expr.op = known->second;
    const size_t count = expr.op >= Op::kSqrt ? 1 : 2;
    for (const Json& operand : json["args"].items(count)) {
      expr.operands.push_back(parse(operand, num_inputs, num_scalars));
    }
    if (expr.operands.size() != count) json["args"].reject("must have ", count, " entries");
  }
  return expr;
}

double FloatExpr::value(const Tensor* inputs, const double* scalars) const {
  if (op == Op::kConstant) return constant;
  if (op == Op::kScalar) return scalars[scalar];
  if (op == Op::kSize) return static_cast<double>(size.value(inputs));
  const double a = operands[0].value(inputs, scalars);
  if (op == Op::kSqrt) return std::sqrt(a);
  if (op == Op::kRsqrt) return 1 / std::sqrt(a);
  if (op == Op::kExp) return std::exp(a);
  if (op == Op::kLog) return std::log(a);
  if (op == Op::kLog2) return std::log2(a);
  const double b = operands[1].value(inputs, scalars);
  if (op == Op::kAdd) return a + b;
  if (op == Op::kSub) return a - b;
  if (op == Op::kMul) return a * b;
  if (op == Op::kDiv) return a / b;
  if (op == Op::kPow) return std::pow(a, b);
  return op == Op::kMin ? std::min(a, b) : std::max(a, b);
}

}  // namespace trtmc

#include "plugin/core/tensor.h"

#include "plugin/core/error.h"

namespace trtmc {
namespace {

struct NamedType {
  std::string_view name;
  DLDataType dtype;
};

constexpr NamedType kTypes[] = {
    {"float32", {kDLFloat, 32, 1}},
    {"float16", {kDLFloat, 16, 1}},
    {"half", {kDLFloat, 16, 1}},
    {"bfloat16", {kDLBfloat, 16, 1}},
    {"bf16", {kDLBfloat, 16, 1}},
    {"int64", {kDLInt, 64, 1}},
    {"int32", {kDLInt, 32, 1}},
    {"int8", {kDLInt, 8, 1}},
    {"int4", {kDLInt, 4, 1}},
    {"uint8", {kDLUInt, 8, 1}},
    {"bool", {kDLBool, 8, 1}},
    {"float8_e4m3fn", {kDLFloat8_e4m3fn, 8, 1}},
    {"float8_e5m2", {kDLFloat8_e5m2, 8, 1}},
    {"float8_e8m0fnu", {kDLFloat8_e8m0fnu, 8, 1}},
    {"float4_e2m1fn", {kDLFloat4_e2m1fn, 4, 1}},
    {"float4_e2m1fn_x2", {kDLFloat4_e2m1fn, 4, 2}},
};

}  // namespace

DLDataType parse_type(std::string_view name) {
  std::string known;
  for (const NamedType& type : kTypes) {
    if (type.name == name) return type.dtype;
    known += concat(known.empty() ? "" : ", ", type.name);
  }
  fail("'", name, "' is no type; use one of ", known);
}

std::string type_name(DLDataType dtype) {
  for (const NamedType& type : kTypes) {
    if (same_type(type.dtype, dtype)) return std::string(type.name);
  }
  return "a type that trtmc does not know";
}

int64_t byte_size(const int64_t* dims, int rank, DLDataType dtype) {
  int64_t bits = dtype.bits * dtype.lanes;
  for (int axis = 0; axis < rank; ++axis) {
    if (dims[axis] < 0 || __builtin_mul_overflow(bits, dims[axis], &bits)) {
      fail("a tensor with ", dims[axis], " along axis ", axis, " has no valid size");
    }
  }
  return bits / 8 + (bits % 8 != 0);
}

}  // namespace trtmc

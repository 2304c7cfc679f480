#include "plugin/launcher/kernel_parameters.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "plugin/core/error.h"

namespace trtmc {
namespace {

using Kind = LaunchPlan::Parameter::Kind;

// Rounds to the nearest float of 16 bits, of which `fraction` follow the point.
uint16_t narrowed(double value, int fraction) {
  const int bias = (1 << (14 - fraction)) - 1, infinity = (2 * bias + 1) << fraction;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | infinity | std::isnan(value) << (fraction - 1);
  const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
  // With its leading 1, which adds one to the exponent's field, as does a carry.
  const int digits = std::nearbyint(std::ldexp(std::fabs(value), fraction - exponent));
  return sign | std::min(((exponent + bias - 1) << fraction) + digits, infinity);
}

template <class Number>
void write(char* target, Number value) {
  std::memcpy(target, &value, sizeof value);
}

void write_integer(const LaunchPlan::Parameter& parameter, int64_t value, size_t bytes,
                   char* target) {
  if (bytes == 8) return write(target, value);
  const int64_t span = int64_t{1} << 8 * bytes, least = parameter.is_unsigned ? 0 : -span / 2;
  if (value < least || value >= least + span) {
    fail(parameter.name, " is ", value, ", which the kernel's parameter of ", 8 * bytes,
         " bits cannot hold; declare that as a 64-bit integer");
  }
  if (bytes == 4) return write(target, static_cast<uint32_t>(value));
  std::memcpy(target, &value, bytes);
}

}  // namespace

void write_parameter(const LaunchPlan::Parameter& parameter, const LaunchArguments& arguments,
                     size_t bytes, char* target) {
  if (parameter.kind == Kind::kFields) {
    std::memset(target, 0, bytes);
    for (const auto& field : parameter.fields) {
      write_parameter(field, arguments, field.bytes, target + field.offset);
    }
  } else if (parameter.kind != Kind::kFloat) {
    write_integer(parameter, arguments.integer(parameter), bytes, target);
  } else if (const double value = arguments.real(parameter.real); bytes == 4) {
    write(target, static_cast<float>(value));
  } else if (bytes == 8) {
    write(target, value);
  } else {
    write(target, narrowed(value, parameter.is_bfloat ? 7 : 10));
  }
}

}  // namespace trtmc

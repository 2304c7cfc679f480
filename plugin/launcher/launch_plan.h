// How to launch a plain `__global__` kernel. trtmc/compile/launch_plan.py writes it. A plan never
// leaves the library whose launcher reads it, so its format has no version.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugin/core/float_expr.h"
#include "plugin/core/shape_expr.h"
#include "plugin/launcher/architectures.h"

namespace trtmc {

constexpr int kMaxLaunchArguments = 256;
constexpr int kMaxParameterBytes = 4096;
constexpr int kMaxLaunches = 16;

// In its expressions, "input i" is argument i: a tensor's shape as declared, with the dimensions
// of its star multiplied into one, or an integer's value as axis 0. The elements of lists that
// are used follow the arguments.
struct LaunchPlan {
  struct Argument {
    enum class Kind { kTensor, kInteger, kFloat, kIgnored };
    Kind kind;
    std::string name, declared;
    bool optional = false, starred = false;
    int leading = 0, trailing = 0;  // the dimensions before the star, or all; and those after it
    int alignment = 1;              // of a tensor's address, in bytes
  };

  struct Element {
    std::string name;
    int argument, index;
    bool is_float;
  };

  struct Check {
    ShapeExpr actual, expected;
    std::string subject, reason;
    std::vector<int> needs;  // it is skipped if one of these arguments is None
  };

  struct Parameter {
    enum class Kind { kPointer, kInteger, kFloat, kFields };
    Kind kind = Kind::kFloat;
    std::string name;
    int argument = -1;  // of a pointer
    ShapeExpr integer;
    FloatExpr real;
    int multiple = 1;  // the code serves only an address or a value that is a multiple of this
    std::vector<Parameter> fields;  // the numbers and pointers of a vector or a struct
    size_t offset = 0, bytes = 0;   // of a field; `bytes` also of the whole that has fields
    bool is_unsigned = false, is_bfloat = false;
  };

  // One compiled kernel. A launch takes the first that fits it.
  struct Variant {
    std::vector<DLDataType> types;           // of the tensors, in order
    std::optional<std::vector<int>> absent;  // if set, exactly these arguments are None
    std::optional<Architecture> architecture;
    ShapeExpr when = ShapeExpr::of(1);  // it serves only sizes at which this is not 0
    const char* code;
    std::string kernel;
    std::vector<Parameter> parameters;
    std::vector<ShapeExpr> grid, block, cluster;  // three each, or no cluster
    ShapeExpr shared_memory;
    bool dependent_launch = false;  // it may start early, and waits for the kernel before it itself
  };

  std::vector<Argument> arguments;
  std::vector<Element> elements;
  std::vector<Check> checks;
  std::vector<std::vector<Variant>> launches;  // in order

  // A variant's code lies at an offset from `data`.
  static LaunchPlan parse(std::string_view text, const char* data);
};

}  // namespace trtmc

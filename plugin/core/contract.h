// What a layer promises TensorRT and its kernel: the parsed `shape_spec`. docs/plugin.md has the
// format.
#pragma once

#include <tvm/ffi/c_api.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugin/core/dispatch_table.h"
#include "plugin/core/float_expr.h"
#include "plugin/core/shape_expr.h"
#include "plugin/core/tensor.h"

namespace trtmc {

constexpr int kContractVersion = 3;
constexpr int kMaxConfigs = 1024;
constexpr int kMaxArguments = 256;
constexpr int kMaxTensorObjects = 64;
constexpr int kMaxLists = 16;
constexpr int kMaxListLength = 64;

struct Output {
  DLDataType dtype{kDLFloat, 32, 1};
  std::optional<int> shaped_as;  // the input whose shape it has; otherwise `dims`
  std::vector<ShapeExpr> dims;
  std::optional<int> updates;  // the input whose bytes it starts with
  bool is_aliased = false;     // whether TensorRT is asked to give the two one buffer
  bool is_zeroed = false;
  // The output that holds the true size of its first axis, whose bound is in `dims`.
  std::optional<int> count;
  std::optional<ShapeExpr> at_most;  // the bound of an output that is such a count
};

// Two sizes that must be equal, with the words for when they are not.
struct Check {
  ShapeExpr actual, expected;
  std::string subject, reason;
};

struct Argument {
  enum class Kind {
    kInput,
    kOutput,
    kWorkspace,
    kInteger,
    kIntegers,
    kFloat,
    kFloats,
    kString,
    kConstant
  };

  Kind kind = Kind::kConstant;
  int index = 0;                    // of an input or output
  std::optional<DLDataType> dtype;  // the kernel's view, where it differs from the host's
  std::optional<std::vector<ShapeExpr>> dims;  // the same; also the values of kIntegers
  bool as_object = false;                      // an ffi::Tensor instead of a DLTensor pointer
  ShapeExpr value;                             // of kInteger; the bytes that kWorkspace takes
  bool is_zeroed = false;                      // of kWorkspace
  std::vector<FloatExpr> floats;               // one of kFloat, or those of kFloats
  std::string text;
  TVMFFIAny constant{};

  bool is_tensor() const { return kind <= Kind::kWorkspace; }
};

// One way to call the kernel.
struct Config {
  std::string variant;  // what follows the bound function's name, in that of the one to call
  std::vector<Check> checks;
  std::vector<Argument> arguments;
  ShapeExpr arena_bytes;  // follows the workspace arguments, for what the kernel allocates
};

struct Contract {
  std::string engine_id;  // by which manifests of kernels tell the versions of a model apart
  int num_inputs = 1;
  std::vector<DLDataType> input_types;  // empty when the contract leaves them to the network
  std::vector<Output> outputs;
  std::vector<Config> configs;
  DispatchTable table;
  bool has_zeroed = false, has_counts = false;

  static Contract parse(std::string_view text);

  // Layers that are alike share one, which then stays in the processor's cache as they run.
  static std::shared_ptr<const Contract> shared(const std::string& text);

  // The bytes that suffice for every config, at every shape from `min_shapes` to `max_shapes`.
  int64_t workspace_bound(const Shape* min_shapes, const Shape* max_shapes) const;
};

}  // namespace trtmc

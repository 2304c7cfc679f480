// A small stand-in for TensorRT. It makes a plugin's calls in the order that TensorRT documents.
#pragma once

#include <deque>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "plugin/tensorrt/abi.h"

namespace host {

namespace abi = trtmc::abi;

struct Tensor {
  abi::Dims<int64_t> dims;
  abi::DataType type;
  void* data;
};

// What the builder is told about a layer.
struct Request {
  std::string kernel_name, shape_spec;
  std::vector<Tensor> min_shapes, max_shapes;  // the inputs at both ends of the profile
};

class Context {
 public:
  virtual ~Context() = default;
  virtual bool enqueue(const Tensor* inputs, const Tensor* outputs, void* workspace,
                       void* stream) = 0;
};

struct Expression {
  enum class Kind { kConstant, kDimension, kOperation, kSizeTensor } kind;
  int64_t value;  // the constant, the axis, or the output that is the size tensor
  int input;
  abi::DimensionOperation op;
  const Expression *first, *second;

  int64_t evaluate(const Tensor* inputs) const;
};

// One layer that was built, serialized and deserialized.
class Engine {
 public:
  virtual ~Engine() = default;
  virtual std::unique_ptr<Context> create_context() const = 0;

  // Sets each output's shape and type. A size tensor stands for its upper bound.
  void infer(const Tensor* inputs, Tensor* outputs) const;

  // The output that holds the size of this one's first axis, or -1.
  int size_tensor_of(int output) const;

  int num_inputs = 0;
  std::vector<abi::DataType> output_types;
  std::vector<int> aliases;
  size_t workspace_bytes = 0;

 protected:
  std::vector<abi::DimsExprs> symbols_for(const std::vector<Tensor>& inputs);

  std::deque<Expression> expressions_;
  std::vector<abi::DimsExprs> output_shapes_;
};

// These throw when the plugin refuses, or breaks a rule of TensorRT's.
std::unique_ptr<Engine> build_v2(const std::string& plugin_library, const Request& request);
std::unique_ptr<Engine> build_v3(const std::string& plugin_library, const Request& request);

}  // namespace host

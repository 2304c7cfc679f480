// What both adapters do alike: translate between TensorRT's structs and the core's.
#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <vector>

#include "plugin/core/error.h"
#include "plugin/core/layer.h"
#include "plugin/tensorrt/abi.h"

namespace trtmc {

inline constexpr char kPluginName[] = "TvmFfiKernel";
inline constexpr char kPluginVersion[] = "1";

// A layer that cannot size its workspace asks for more than exists, so that the build fails.
constexpr size_t kImpossibleWorkspace = size_t{1} << 50;

const abi::PluginFieldCollection* field_names();
// Reports a fault at once.
std::shared_ptr<const Layer> make_layer(Phase phase, std::string name, std::string spec,
                                        std::string fault = {});
std::shared_ptr<const Layer> layer_from_fields(Phase phase,
                                               const abi::PluginFieldCollection* fields);

// Each adapter's creator, followed by a spare one that differs only in its namespace.
inline constexpr char kSpareNamespace[] = "trtmc.spare";
abi::v2::Creator* const* creators_v2();
abi::v3::Creator* const* creators_v3();

// A type that trtmc does not know has no bits, and so equals no declared type.
DLDataType to_dlpack(abi::DataType type);

abi::DataType output_type(const Layer& layer, int index, const abi::DataType* inputs, int count);

template <class Extent>
Shape to_shape(const abi::Dims<Extent>& dims) {
  Shape shape;
  shape.rank = std::clamp(dims.nbDims, 0, kMaxRank);
  std::copy_n(dims.d, shape.rank, shape.dims);
  return shape;
}

template <class Extent>
bool accepts(const Layer& layer, int position, const abi::PluginTensorDesc<Extent>& desc) {
  const DLDataType offered = to_dlpack(desc.type);
  return desc.format == abi::TensorFormat::kLINEAR && offered.bits != 0 &&
         same_type(offered, layer.type_at(position).value_or(offered));
}

template <class DynamicDesc>
int64_t workspace_bound(const Layer& layer, const DynamicDesc* inputs) {
  Shape least[kMaxTensors], most[kMaxTensors];
  for (int i = 0; i < layer.contract().num_inputs; ++i) {
    least[i] = to_shape(inputs[i].min);
    most[i] = to_shape(inputs[i].max);
  }
  return layer.contract().workspace_bound(least, most);
}

// Shape expressions in TensorRT's symbols. What is an error to the core is clamped here, so that
// enqueue is reached, and can name the cause.
template <class Extent>
struct SymbolicArithmetic {
  using Expr = const abi::IDimensionExpr*;
  abi::VExprBuilder<Extent>& builder;
  const abi::DimsExprs* inputs;

  Expr constant(int64_t value) const {
    if (value != static_cast<Extent>(value)) fail(value, " overflows this TensorRT's dimensions");
    return made(builder.constant(value));
  }
  Expr dimension(int input, int axis) const {
    check_axis(input, axis, inputs[input].nbDims);
    return inputs[input].d[axis];
  }
  Expr apply(ShapeExpr::Op op, Expr a, Expr b) const {
    using Op = ShapeExpr::Op;
    using Operation = abi::DimensionOperation;
    if (op == Op::kMod) return apply(Op::kSub, a, apply(Op::kMul, apply(Op::kFloorDiv, a, b), b));
    if (op == Op::kFloorDiv || op == Op::kCeilDiv) b = apply(Op::kMax, b, constant(1));
    const Operation operation = op == Op::kAdd        ? Operation::kSUM
                                : op == Op::kSub      ? Operation::kSUB
                                : op == Op::kMul      ? Operation::kPROD
                                : op == Op::kFloorDiv ? Operation::kFLOOR_DIV
                                : op == Op::kCeilDiv  ? Operation::kCEIL_DIV
                                : op == Op::kMin      ? Operation::kMIN
                                                      : Operation::kMAX;
    return made(builder.operation(operation, *a, *b));
  }
  static Expr made(Expr expr) {
    if (expr == nullptr) fail("TensorRT refused one of its shape expressions");
    return expr;
  }
};

template <class Extent>
abi::DimsExprs output_shape(const Layer& layer, int index, const abi::DimsExprs* inputs,
                            abi::IExprBuilder<Extent>& builder) {
  const Output& output = layer.contract().outputs.at(index);
  if (output.shaped_as) return inputs[*output.shaped_as];
  const SymbolicArithmetic<Extent> arithmetic{*builder.mImpl, inputs};
  abi::DimsExprs shape{};
  for (const ShapeExpr& dim : output.dims) {
    const abi::IDimensionExpr* size = dim.fold(arithmetic);
    if (dim.can_be_negative()) {
      size = arithmetic.apply(ShapeExpr::Op::kMax, size, arithmetic.constant(0));
    }
    shape.d[shape.nbDims++] = size;
  }
  return shape;
}

// `counts` are those that TensorRT last announced: enqueue itself is not told.
struct TensorCounts {
  int inputs, outputs;
};

template <class Desc>
int32_t enqueue_layer(const Layer& layer, Phase phase, TensorCounts counts, const Desc* in,
                      const Desc* out, const void* const* inputs, void* const* outputs,
                      void* workspace, void* stream) noexcept {
  return !guard(layer.kernel_name(), [&] {
    layer.check_wiring(counts.inputs, counts.outputs);
    Tensor input_tensors[kMaxTensors], output_tensors[kMaxTensors];
    for (int i = 0; i < counts.inputs; ++i) {
      input_tensors[i] = {to_shape(in[i].dims), to_dlpack(in[i].type),
                          const_cast<void*>(inputs[i])};
    }
    for (int i = 0; i < counts.outputs; ++i) {
      output_tensors[i] = {to_shape(out[i].dims), to_dlpack(out[i].type), outputs[i]};
    }
    layer.run({input_tensors, output_tensors, workspace, stream}, phase);
  });
}

inline TensorCounts declared_counts(const Layer& layer) {
  return {layer.contract().num_inputs, static_cast<int>(layer.contract().outputs.size())};
}

}  // namespace trtmc

// What both adapters do alike: translate between TensorRT's structs and the core's.
#pragma once

#include <algorithm>
#include <iterator>
#include <limits>
#include <memory>
#include <vector>

#include "plugin/core/drafts.h"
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
std::shared_ptr<const Layer> make_layer(Phase phase, const char* layer_name, std::string name,
                                        std::string spec, std::string fault = {});
std::shared_ptr<const Layer> layer_from_fields(Phase phase, const char* layer_name,
                                               const abi::PluginFieldCollection* fields);

// The plugin's own creator has the empty namespace. TensorRT keeps each, so none is destroyed.
abi::v2::Creator* new_creator_v2(std::string own_namespace);
abi::v3::Creator* new_creator_v3(std::string own_namespace);

// In the order of abi::DataType.
inline constexpr DLDataType kTypes[] = {
    {kDLFloat, 32, 1}, {kDLFloat, 16, 1}, {kDLInt, 8, 1},           {kDLInt, 32, 1},
    {kDLBool, 8, 1},   {kDLUInt, 8, 1},   {kDLFloat8_e4m3fn, 8, 1}, {kDLBfloat, 16, 1},
    {kDLInt, 64, 1},   {kDLInt, 4, 1},    {kDLFloat4_e2m1fn, 4, 1},
};

// A type that trtmc does not know has no bits, and so equals no declared type.
inline DLDataType to_dlpack(abi::DataType type) {
  const auto index = static_cast<size_t>(type);
  return index < std::size(kTypes) ? kTypes[index] : DLDataType{};
}

abi::DataType output_type(const Layer& layer, int index, const abi::DataType* inputs, int count);

// In place, since a copy of what was just written in pieces stalls the processor.
template <class Extent>
void read_shape(const abi::Dims<Extent>& dims, Shape& shape) {
  shape.rank = std::clamp(dims.nbDims, 0, kMaxRank);
  for (int axis = 0; axis < kMaxRank; ++axis) shape.dims[axis] = dims.d[axis];
}

template <class Extent>
bool accepts(const Layer& layer, int position, const abi::PluginTensorDesc<Extent>& desc) {
  check_network_of(layer);
  const DLDataType offered = to_dlpack(desc.type);
  return desc.format == abi::TensorFormat::kLINEAR && offered.bits != 0 &&
         same_type(offered, layer.type_at(position).value_or(offered));
}

template <class DynamicDesc>
int64_t workspace_bound(const Layer& layer, const DynamicDesc* inputs) {
  Shape min_shapes[kMaxTensors], max_shapes[kMaxTensors];
  for (int i = 0; i < layer.contract().num_inputs; ++i) {
    read_shape(inputs[i].min, min_shapes[i]);
    read_shape(inputs[i].max, max_shapes[i]);
  }
  return layer.contract().workspace_bound(min_shapes, max_shapes);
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
    const auto read = [](const Desc* descs, const void* const* data, int count, Tensor* tensors) {
      for (int i = 0; i < count; ++i) {
        read_shape(descs[i].dims, tensors[i].shape);
        tensors[i].dtype = to_dlpack(descs[i].type);
        tensors[i].data = const_cast<void*>(data[i]);
      }
    };
    read(in, inputs, counts.inputs, input_tensors);
    read(out, outputs, counts.outputs, output_tensors);
    if (layer.contract().has_counts) layer.pad_counted(input_tensors, output_tensors);
    layer.run({input_tensors, output_tensors, workspace, stream}, phase);
  });
}

inline TensorCounts declared_counts(const Layer& layer) {
  return {layer.contract().num_inputs, static_cast<int>(layer.contract().outputs.size())};
}

}  // namespace trtmc

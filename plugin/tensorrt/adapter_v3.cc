// The plugin as TensorRT 10, 11 and TensorRT-RTX want it: IPluginV3.
#include <algorithm>

#include "plugin/tensorrt/translation.h"

namespace trtmc {
namespace {

using abi::v3::Desc;
using abi::v3::DynamicDesc;

// Makes each count a size tensor, which takes its bound's place in the outputs that it counts.
void declare_counts(const Contract& contract, abi::DimsExprs* shapes,
                    abi::v3::ExprBuilder& builder) {
  const SymbolicArithmetic<int64_t> arithmetic{*builder.mImpl, nullptr};
  const abi::IDimensionExpr* sizes[kMaxTensors] = {};
  for (size_t i = 0; i < contract.outputs.size(); ++i) {
    const std::optional<int> count = contract.outputs[i].count;
    if (!count) continue;
    if (sizes[*count] == nullptr) {
      const abi::IDimensionExpr* bound = shapes[i].d[0];
      const auto* half = arithmetic.apply(ShapeExpr::Op::kCeilDiv, bound, arithmetic.constant(2));
      sizes[*count] = arithmetic.made(builder.mImpl->declareSizeTensor(*count, *half, *bound));
    }
    shapes[i].d[0] = sizes[*count];
  }
}

class Build final : public abi::v3::Build {
 public:
  Build(const Layer& layer, TensorCounts& counts) : layer_(layer), counts_(counts) {}

  // TensorRT before 10.3 knows only the first version, so the second is claimed only when needed.
  abi::v3::InterfaceInfo getInterfaceInfo() const noexcept override {
    const auto& outputs = layer_.contract().outputs;
    const auto in_place = [](const Output& output) { return output.is_aliased; };
    return std::any_of(outputs.begin(), outputs.end(), in_place) ? kInfoWithAliases : kInfo;
  }

  int32_t getNbOutputs() const noexcept override { return layer_.contract().outputs.size(); }
  const char* getMetadataString() noexcept override { return layer_.kernel_name().c_str(); }

  int32_t getAliasedInput(int32_t output) noexcept override {
    if (output < 0 || output >= getNbOutputs()) return -1;
    const Output& own = layer_.contract().outputs[output];
    return own.is_aliased ? *own.updates : -1;
  }

  int32_t getOutputDataTypes(abi::DataType* types, int32_t outputs, const abi::DataType* in,
                             int32_t inputs) const noexcept override {
    return status(inputs, outputs, [&] {
      for (int i = 0; i < outputs; ++i) types[i] = output_type(layer_, i, in, inputs);
    });
  }

  int32_t getOutputShapes(const abi::DimsExprs* in, int32_t inputs, const abi::DimsExprs*, int32_t,
                          abi::DimsExprs* shapes, int32_t outputs,
                          abi::v3::ExprBuilder& builder) noexcept override {
    return status(inputs, outputs, [&] {
      for (int i = 0; i < outputs; ++i) shapes[i] = output_shape(layer_, i, in, builder);
      declare_counts(layer_.contract(), shapes, builder);
    });
  }

  bool supportsFormatCombination(int32_t position, const DynamicDesc* tensors, int32_t inputs,
                                 int32_t outputs) noexcept override {
    bool supported = false;
    status(inputs, outputs, [&] { supported = accepts(layer_, position, tensors[position].desc); });
    return supported;
  }

  int32_t configurePlugin(const DynamicDesc*, int32_t inputs, const DynamicDesc*,
                          int32_t outputs) noexcept override {
    counts_ = {inputs, outputs};
    return status(inputs, outputs, [] {});
  }

  size_t getWorkspaceSize(const DynamicDesc* in, int32_t inputs, const DynamicDesc*,
                          int32_t outputs) const noexcept override {
    size_t bytes = kImpossibleWorkspace;
    status(inputs, outputs, [&] { bytes = workspace_bound(layer_, in); });
    return bytes;
  }

 private:
  template <class Body>
  int32_t status(int inputs, int outputs, Body body) const {
    return !guard(layer_.kernel_name(), [&] {
      layer_.check_wiring(inputs, outputs);
      body();
    });
  }

  const Layer& layer_;
  TensorCounts& counts_;
};

// The plugin's and the creator's names are the same three answers.
template <class Interface>
class Named : public Interface {
  const char* getPluginName() const noexcept override { return kPluginName; }
  const char* getPluginVersion() const noexcept override { return kPluginVersion; }
  const char* getPluginNamespace() const noexcept override { return ""; }
};

class Runtime final : public abi::v3::Runtime {
 public:
  Runtime(abi::v3::Plugin& plugin, const Layer& layer, Phase phase, TensorCounts& counts)
      : plugin_(plugin), layer_(layer), phase_(phase), counts_(counts) {}

  int32_t onShapeChange(const Desc*, int32_t inputs, const Desc*,
                        int32_t outputs) noexcept override {
    counts_ = {inputs, outputs};
    return 0;
  }

  int32_t enqueue(const Desc* in, const Desc* out, const void* const* inputs, void* const* outputs,
                  void* workspace, void* stream) noexcept override {
    return enqueue_layer(layer_, phase_, counts_, in, out, inputs, outputs, workspace, stream);
  }

  abi::v3::Plugin* attachToContext(void*) noexcept override { return plugin_.clone(); }
  const abi::PluginFieldCollection* getFieldsToSerialize() noexcept override {
    const std::string* texts[] = {&layer_.kernel_name(), &layer_.shape_spec()};
    for (int i = 0; i < stored_.nbFields; ++i) {
      fields_[i] = field_names()->fields[i];
      fields_[i].data = texts[i]->c_str();
      fields_[i].length = texts[i]->size() + 1;
    }
    return &stored_;
  }

 private:
  abi::v3::Plugin& plugin_;
  const Layer& layer_;
  Phase phase_;
  TensorCounts& counts_;
  abi::PluginField fields_[2];
  abi::PluginFieldCollection stored_{2, fields_};
};

class Plugin final : public abi::v3::Plugin {
 public:
  Plugin(std::shared_ptr<const Layer> layer, Phase phase)
      : layer_(std::move(layer)), phase_(phase), counts_(declared_counts(*layer_)) {}

  abi::v3::Versioned* getCapabilityInterface(abi::v3::PluginCapabilityType type) noexcept override {
    if (type == abi::v3::PluginCapabilityType::kBUILD) return &build_;
    if (type == abi::v3::PluginCapabilityType::kRUNTIME) return &runtime_;
    return &core_;
  }

  Plugin* clone() noexcept override { return new Plugin(layer_, phase_); }

 private:
  std::shared_ptr<const Layer> layer_;
  Phase phase_;
  TensorCounts counts_;
  Named<abi::v3::Core> core_;
  Build build_{*layer_, counts_};
  Runtime runtime_{*this, *layer_, phase_, counts_};
};

class Creator final : public Named<abi::v3::Creator> {
 public:
  explicit Creator(std::string own_namespace) : namespace_(std::move(own_namespace)) {}

 private:
  const char* getPluginNamespace() const noexcept override { return namespace_.c_str(); }
  const abi::PluginFieldCollection* getFieldNames() noexcept override { return field_names(); }

  Plugin* createPlugin(const char* name, const abi::PluginFieldCollection* fields,
                       abi::v3::TensorRTPhase phase) noexcept override {
    const Phase own = phase == abi::v3::TensorRTPhase::kBUILD ? Phase::kBuild : Phase::kRuntime;
    return new Plugin(layer_from_fields(own, name, fields), own);
  }

  const std::string namespace_;
};

}  // namespace

abi::v3::Creator* new_creator_v3(std::string own_namespace) {
  return new Creator(std::move(own_namespace));
}

}  // namespace trtmc

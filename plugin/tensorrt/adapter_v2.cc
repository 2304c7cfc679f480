// The plugin as TensorRT 8.6 wants it: IPluginV2DynamicExt.
#include <cstring>
#include <string>
#include <string_view>

#include "plugin/tensorrt/translation.h"

namespace trtmc {
namespace {

using abi::v2::Desc;
using abi::v2::DynamicDesc;

// A stored layer is this line, the kernel's name on a line, and the contract, which has its own
// version.
constexpr std::string_view kStoredHeader = "trtmc layer 1\n";

std::shared_ptr<const Layer> layer_from_stored(const char* layer_name, std::string_view stored) {
  const size_t name_end = stored.find('\n', kStoredHeader.size());
  if (stored.substr(0, kStoredHeader.size()) != kStoredHeader || name_end == stored.npos) {
    return make_layer(
        Phase::kRuntime, layer_name, "", "",
        "the engine's record of it is damaged, or from a newer trtmc; build it again");
  }
  return make_layer(
      Phase::kRuntime, layer_name,
      std::string(stored.substr(kStoredHeader.size(), name_end - kStoredHeader.size())),
      std::string(stored.substr(name_end + 1)));
}

class Plugin final : public abi::v2::Plugin {
 public:
  Plugin(std::shared_ptr<const Layer> layer, Phase phase)
      : layer_(std::move(layer)), phase_(phase), counts_(declared_counts(*layer_)) {}

  const char* getPluginType() const noexcept override { return kPluginName; }
  const char* getPluginVersion() const noexcept override { return kPluginVersion; }
  void setPluginNamespace(const char*) noexcept override {}
  const char* getPluginNamespace() const noexcept override { return ""; }
  int32_t getNbOutputs() const noexcept override { return layer_->contract().outputs.size(); }
  Plugin* clone() const noexcept override { return new Plugin(*this); }
  void destroy() noexcept override { delete this; }

  size_t getSerializationSize() const noexcept override { return stored().size(); }
  void serialize(void* buffer) const noexcept override {
    stored().copy(static_cast<char*>(buffer), std::string::npos);
  }

  abi::DataType getOutputDataType(int32_t index, const abi::DataType* inputs,
                                  int32_t count) const noexcept override {
    abi::DataType type = abi::DataType::kFLOAT;
    guard(layer_->kernel_name(), [&] { type = output_type(*layer_, index, inputs, count); });
    return type;
  }

  abi::DimsExprs getOutputDimensions(int32_t index, const abi::DimsExprs* inputs, int32_t count,
                                     abi::v2::ExprBuilder& builder) noexcept override {
    abi::DimsExprs shape{};
    // This call has no way to fail. Refusing every format afterwards stops the build.
    shapeless_ |= !guard(layer_->kernel_name(), [&] {
      layer_->check_wiring(count, getNbOutputs());
      shape = output_shape(*layer_, index, inputs, builder);
    });
    return shape;
  }

  bool supportsFormatCombination(int32_t position, const Desc* tensors, int32_t inputs,
                                 int32_t outputs) noexcept override {
    bool supported = false;
    guard(layer_->kernel_name(), [&] {
      layer_->check_wiring(inputs, outputs);
      supported = !shapeless_ && accepts(*layer_, position, tensors[position]);
    });
    return supported;
  }

  // The only call that shows a profile's min shapes, at which a workspace may be largest.
  void configurePlugin(const DynamicDesc* in, int32_t inputs, const DynamicDesc*,
                       int32_t outputs) noexcept override {
    counts_ = {inputs, outputs};
    if (phase_ == Phase::kBuild) workspace_ = std::max(workspace_.value_or(0), bound(in, inputs));
  }

  size_t getWorkspaceSize(const Desc* in, int32_t inputs, const Desc*,
                          int32_t) const noexcept override {
    DynamicDesc range[kMaxTensors];
    for (int i = 0; i < std::min(inputs, kMaxTensors); ++i) {
      const abi::Dims<int32_t> empty{in[i].dims.nbDims, {}};
      range[i] = {in[i], workspace_ ? in[i].dims : empty, in[i].dims};
    }
    return std::max(workspace_.value_or(0), bound(range, inputs));
  }

  int32_t enqueue(const Desc* in, const Desc* out, const void* const* inputs, void* const* outputs,
                  void* workspace, void* stream) noexcept override {
    // This builder times no layer that has one format, and its own engines keep its plugins.
    return enqueue_layer(*layer_, Phase::kRuntime, counts_, in, out, inputs, outputs, workspace,
                         stream);
  }

 private:
  std::string stored() const {
    return concat(kStoredHeader, layer_->kernel_name(), "\n", layer_->shape_spec());
  }

  size_t bound(const DynamicDesc* in, int32_t inputs) const {
    size_t bytes = kImpossibleWorkspace;
    guard(layer_->kernel_name(), [&] {
      layer_->check_wiring(inputs, getNbOutputs());
      bytes = workspace_bound(*layer_, in);
    });
    return bytes;
  }

  std::shared_ptr<const Layer> layer_;
  Phase phase_;
  TensorCounts counts_;
  bool shapeless_ = false;
  std::optional<size_t> workspace_;
};

class Creator final : public abi::v2::Creator {
 public:
  explicit Creator(std::string own_namespace) : namespace_(std::move(own_namespace)) {}

 private:
  const char* getPluginName() const noexcept override { return kPluginName; }
  const char* getPluginVersion() const noexcept override { return kPluginVersion; }
  void setPluginNamespace(const char*) noexcept override {}
  const char* getPluginNamespace() const noexcept override { return namespace_.c_str(); }
  const abi::PluginFieldCollection* getFieldNames() noexcept override { return field_names(); }

  Plugin* createPlugin(const char* name,
                       const abi::PluginFieldCollection* fields) noexcept override {
    return new Plugin(layer_from_fields(Phase::kBuild, name, fields), Phase::kBuild);
  }

  Plugin* deserializePlugin(const char* name, const void* data, size_t size) noexcept override {
    return new Plugin(layer_from_stored(name, {static_cast<const char*>(data), size}),
                      Phase::kRuntime);
  }

  const std::string namespace_;
};

}  // namespace

abi::v2::Creator* new_creator_v2(std::string own_namespace) {
  return new Creator(std::move(own_namespace));
}

}  // namespace trtmc

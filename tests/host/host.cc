#include "tests/host/host.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

namespace host {
namespace {

constexpr int kMaxTensors = 64;

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

const abi::IDimensionExpr* handle(const Expression& expression) {
  return reinterpret_cast<const abi::IDimensionExpr*>(&expression);
}

const Expression* expression(const abi::IDimensionExpr* handle) {
  return reinterpret_cast<const Expression*>(handle);
}

template <class Extent>
struct Builder : abi::VExprBuilder<Extent> {
  explicit Builder(std::deque<Expression>& store) : store(store) {}

  const abi::IDimensionExpr* constant(Extent value) override {
    return handle(store.emplace_back(Expression{Expression::Kind::kConstant, value}));
  }
  const abi::IDimensionExpr* operation(abi::DimensionOperation op, const abi::IDimensionExpr& a,
                                       const abi::IDimensionExpr& b) override {
    return handle(store.emplace_back(
        Expression{Expression::Kind::kOperation, 0, 0, op, expression(&a), expression(&b)}));
  }
  const abi::IDimensionExpr* declareSizeTensor(int32_t output, const abi::IDimensionExpr& opt,
                                               const abi::IDimensionExpr& upper) override {
    require(sizeof(Extent) == 8, "TensorRT 8.6 has no size tensors");
    return handle(store.emplace_back(Expression{
        Expression::Kind::kSizeTensor, output, 0, {}, expression(&upper), expression(&opt)}));
  }

  std::deque<Expression>& store;
  abi::IExprBuilder<Extent> face{nullptr, this};
};

template <class Creator>
Creator& find_creator(const std::string& library, const char* entry) {
  void* symbol = dlsym(dlopen(library.c_str(), RTLD_NOW), entry);
  require(symbol != nullptr, "the plugin library has no entry point");
  int32_t count = 0;
  Creator& creator = **reinterpret_cast<Creator* const* (*)(int32_t&)>(symbol)(count);
  require(count == 1 && std::strcmp(creator.getPluginName(), "TvmFfiKernel") == 0 &&
              std::strcmp(creator.getPluginVersion(), "1") == 0 &&
              *creator.getPluginNamespace() == 0 && creator.getFieldNames()->nbFields == 2,
          "the creator is not TvmFfiKernel's");
  return creator;
}

struct Fields {
  Fields(const std::string& name, const std::string& spec)
      : fields{{"kernel_name", name.data(), abi::PluginFieldType::kCHAR, int32_t(name.size())},
               {"shape_spec", spec.data(), abi::PluginFieldType::kCHAR, int32_t(spec.size())}} {}

  abi::PluginField fields[2];
  abi::PluginFieldCollection collection{2, fields};
};

template <class Desc>
Desc describe(const Tensor& tensor) {
  Desc desc{{tensor.dims.nbDims, {}}, tensor.type, abi::TensorFormat::kLINEAR, 1};
  std::copy_n(tensor.dims.d, tensor.dims.nbDims, desc.dims.d);
  return desc;
}

template <class Dynamic>
Dynamic describe_range(const Tensor& min_shapes, const Tensor& max_shapes) {
  using Desc = decltype(Dynamic::desc);
  Dynamic range{describe<Desc>(max_shapes), describe<Desc>(min_shapes).dims,
                describe<Desc>(max_shapes).dims};
  for (int axis = 0; axis < max_shapes.dims.nbDims; ++axis) {
    if (min_shapes.dims.d[axis] != max_shapes.dims.d[axis]) range.desc.dims.d[axis] = -1;
  }
  return range;
}

// The inputs, then the outputs.
template <class Dynamic>
std::vector<Dynamic> describe_ranges(const Engine& engine, Request request) {
  for (std::vector<Tensor>* tensors : {&request.min_shapes, &request.max_shapes}) {
    tensors->resize(engine.num_inputs + engine.output_types.size());
    engine.infer(tensors->data(), tensors->data() + engine.num_inputs);
  }
  std::vector<Dynamic> ranges;
  for (size_t i = 0; i < request.max_shapes.size(); ++i) {
    ranges.push_back(describe_range<Dynamic>(request.min_shapes[i], request.max_shapes[i]));
  }
  return ranges;
}

// TensorRT offers every type and layout, and may use any that the plugin accepts.
template <class Desc, class Supports>
void negotiate(Desc& desc, Supports supports) {
  const Desc declared = desc;
  for (int type = 0; type <= 11; ++type) {
    for (int format = 0; format <= 12; ++format) {
      desc.type = abi::DataType(type);
      desc.format = abi::TensorFormat(format);
      require(supports() == (desc.type == declared.type && format == 0),
              "the plugin does not accept exactly the declared type and layout");
    }
  }
  desc = declared;
}

std::vector<abi::DataType> types_of(const std::vector<Tensor>& tensors) {
  std::vector<abi::DataType> types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type);
  return types;
}

// It keeps what enqueue is given, so that a call allocates nothing here either.
template <class Desc>
class Bindings : public Context {
 protected:
  explicit Bindings(const Engine& engine)
      : num_inputs_(engine.num_inputs), num_outputs_(engine.output_types.size()), engine_(engine) {}

  // Returns whether a shape changed.
  bool bind(const Tensor* inputs, const Tensor* outputs) {
    bool changed = first_;
    first_ = false;
    for (int i = 0; i < num_inputs_ + num_outputs_; ++i) {
      const Tensor& tensor = i < num_inputs_ ? inputs[i] : outputs[i - num_inputs_];
      Desc desc = describe<Desc>(tensor);
      if (i >= num_inputs_ && engine_.size_tensor_of(i - num_inputs_) >= 0) desc.dims.d[0] = -1;
      changed |= !std::equal(desc.dims.d, desc.dims.d + abi::kMaxDims, descs_[i].dims.d);
      descs_[i] = desc;
      data_[i] = tensor.data;
    }
    return changed;
  }

  template <class Plugin>
  bool run(Plugin& plugin, void* workspace, void* stream) {
    return plugin.enqueue(descs_, descs_ + num_inputs_, data_, data_ + num_inputs_, workspace,
                          stream) == 0;
  }

  const int num_inputs_, num_outputs_;
  Desc descs_[2 * kMaxTensors] = {};

 private:
  const Engine& engine_;
  void* data_[2 * kMaxTensors];
  bool first_ = true;
};

struct Destroy {
  void operator()(abi::v2::Plugin* plugin) const { plugin->destroy(); }
};
using PluginV2 = std::unique_ptr<abi::v2::Plugin, Destroy>;

class ContextV2 final : public Bindings<abi::v2::Desc> {
 public:
  ContextV2(const Engine& engine, abi::v2::Plugin* clone) : Bindings(engine), plugin_(clone) {
    plugin_->attachToContext(nullptr, nullptr, nullptr);
  }
  ~ContextV2() override { plugin_->detachFromContext(); }

  bool enqueue(const Tensor* inputs, const Tensor* outputs, void* workspace,
               void* stream) override {
    if (bind(inputs, outputs)) {
      abi::v2::DynamicDesc ranges[2 * kMaxTensors];
      for (int i = 0; i < num_inputs_ + num_outputs_; ++i) {
        ranges[i] = {descs_[i], descs_[i].dims, descs_[i].dims};
      }
      plugin_->configurePlugin(ranges, num_inputs_, ranges + num_inputs_, num_outputs_);
    }
    return run(*plugin_, workspace, stream);
  }

 private:
  PluginV2 plugin_;
};

class EngineV2 final : public Engine {
 public:
  EngineV2(abi::v2::Creator& creator, const Request& request) {
    const Fields fields(request.kernel_name, request.shape_spec);
    const PluginV2 plugin(PluginV2(creator.createPlugin("layer", &fields.collection))->clone());
    const int n = num_inputs = request.max_shapes.size(), m = plugin->getNbOutputs();
    const auto symbols = symbols_for(request.max_shapes);
    Builder<int32_t> builder(expressions_);
    for (int i = 0; i < m; ++i) {
      output_types.push_back(plugin->getOutputDataType(i, types_of(request.max_shapes).data(), n));
      output_shapes_.push_back(plugin->getOutputDimensions(i, symbols.data(), n, builder.face));
      aliases.push_back(-1);
    }
    const auto ranges = describe_ranges<abi::v2::DynamicDesc>(*this, request);
    std::vector<abi::v2::Desc> descs;
    for (const auto& range : ranges) descs.push_back(range.desc);
    for (int i = 0; i < n + m; ++i) {
      negotiate(descs[i], [&] { return plugin->supportsFormatCombination(i, descs.data(), n, m); });
      descs[i].dims = ranges[i].max;
    }
    plugin->configurePlugin(ranges.data(), n, ranges.data() + n, m);
    workspace_bytes = plugin->getWorkspaceSize(descs.data(), n, descs.data() + n, m);
    require(plugin->initialize() == 0, "initialize failed");
    std::string stored(plugin->getSerializationSize(), 0);
    plugin->serialize(stored.data());
    plugin->terminate();

    loaded_.reset(creator.deserializePlugin("layer", stored.data(), stored.size()));
    require(loaded_->initialize() == 0, "initialize failed");
  }
  ~EngineV2() override { loaded_->terminate(); }

  std::unique_ptr<Context> create_context() const override {
    return std::make_unique<ContextV2>(*this, loaded_->clone());
  }

 private:
  PluginV2 loaded_;
};

using PluginV3 = std::unique_ptr<abi::v3::Plugin>;

template <class Capability>
Capability& capability(abi::v3::Plugin& plugin, abi::v3::PluginCapabilityType type) {
  abi::v3::Versioned* found = plugin.getCapabilityInterface(type);
  require(found && std::strcmp(found->getInterfaceInfo().kind, Capability::kInfo.kind) == 0,
          "a capability is of the wrong kind");
  return *static_cast<Capability*>(found);
}

abi::v3::Runtime& runtime_of(abi::v3::Plugin& plugin) {
  return capability<abi::v3::Runtime>(plugin, abi::v3::PluginCapabilityType::kRUNTIME);
}

class ContextV3 final : public Bindings<abi::v3::Desc> {
 public:
  ContextV3(const Engine& engine, abi::v3::Plugin* attached)
      : Bindings(engine), plugin_(attached), runtime_(runtime_of(*plugin_)) {
    require(runtime_.setTactic(0) == 0, "setTactic failed");
  }

  bool enqueue(const Tensor* inputs, const Tensor* outputs, void* workspace,
               void* stream) override {
    if (bind(inputs, outputs) &&
        runtime_.onShapeChange(descs_, num_inputs_, descs_ + num_inputs_, num_outputs_) != 0) {
      return false;
    }
    return run(runtime_, workspace, stream);
  }

 private:
  PluginV3 plugin_;
  abi::v3::Runtime& runtime_;
};

class EngineV3 final : public Engine {
 public:
  EngineV3(abi::v3::Creator& creator, const Request& request) {
    using abi::v3::PluginCapabilityType;
    using abi::v3::TensorRTPhase;
    const Fields fields(request.kernel_name, request.shape_spec);
    const PluginV3 plugin(
        PluginV3(creator.createPlugin("layer", &fields.collection, TensorRTPhase::kBUILD))
            ->clone());
    auto& core = capability<abi::v3::Core>(*plugin, PluginCapabilityType::kCORE);
    require(std::strcmp(core.getPluginName(), creator.getPluginName()) == 0, "the names differ");
    auto& build = capability<abi::v3::Build>(*plugin, PluginCapabilityType::kBUILD);
    const int n = num_inputs = request.max_shapes.size(), m = build.getNbOutputs();
    output_types.resize(m);
    output_shapes_.resize(m);
    Builder<int64_t> builder(expressions_);
    require(build.getOutputDataTypes(output_types.data(), m, types_of(request.max_shapes).data(),
                                     n) == 0,
            "getOutputDataTypes failed");
    require(build.getOutputShapes(symbols_for(request.max_shapes).data(), n, nullptr, 0,
                                  output_shapes_.data(), m, builder.face) == 0,
            "getOutputShapes failed");
    auto ranges = describe_ranges<abi::v3::DynamicDesc>(*this, request);
    for (int i = 0; i < n + m; ++i) {
      ranges[i].opt = ranges[i].max;
      negotiate(ranges[i].desc,
                [&] { return build.supportsFormatCombination(i, ranges.data(), n, m); });
    }
    require(build.configurePlugin(ranges.data(), n, ranges.data() + n, m) == 0 &&
                build.getNbTactics() == 0,
            "configurePlugin failed");
    workspace_bytes = build.getWorkspaceSize(ranges.data(), n, ranges.data() + n, m);
    for (int i = 0; i < m; ++i) {
      aliases.push_back(build.getInterfaceInfo().major >= 2 ? build.getAliasedInput(i) : -1);
    }
    const auto* stored = runtime_of(*plugin).getFieldsToSerialize();
    loaded_.reset(creator.createPlugin("layer", stored, TensorRTPhase::kRUNTIME));
  }

  std::unique_ptr<Context> create_context() const override {
    return std::make_unique<ContextV3>(*this, runtime_of(*loaded_).attachToContext(nullptr));
  }

 private:
  PluginV3 loaded_;
};

}  // namespace

int64_t Expression::evaluate(const Tensor* inputs) const {
  if (kind == Kind::kConstant) return value;
  if (kind == Kind::kDimension) return inputs[input].dims.d[value];
  if (kind == Kind::kSizeTensor) return first->evaluate(inputs);
  using Op = abi::DimensionOperation;
  const int64_t a = first->evaluate(inputs), b = second->evaluate(inputs);
  if (op == Op::kSUM || op == Op::kSUB) return op == Op::kSUM ? a + b : a - b;
  if (op == Op::kMIN || op == Op::kMAX) return op == Op::kMIN ? std::min(a, b) : std::max(a, b);
  if (op == Op::kPROD) return a * b;
  require(b > 0, "a shape expression divides by zero");
  return op == Op::kFLOOR_DIV ? a / b - (a % b < 0) : a / b + (a % b > 0);
}

std::vector<abi::DimsExprs> Engine::symbols_for(const std::vector<Tensor>& inputs) {
  std::vector<abi::DimsExprs> symbols(inputs.size());
  for (int i = 0; i < int(inputs.size()); ++i) {
    for (int& axis = symbols[i].nbDims; axis < inputs[i].dims.nbDims; ++axis) {
      symbols[i].d[axis] =
          handle(expressions_.emplace_back(Expression{Expression::Kind::kDimension, axis, i}));
    }
  }
  return symbols;
}

int Engine::size_tensor_of(int output) const {
  const abi::DimsExprs& shape = output_shapes_.at(output);
  const Expression* first = shape.nbDims > 0 ? expression(shape.d[0]) : nullptr;
  return first && first->kind == Expression::Kind::kSizeTensor ? first->value : -1;
}

void Engine::infer(const Tensor* inputs, Tensor* outputs) const {
  for (size_t i = 0; i < output_types.size(); ++i) {
    outputs[i].type = output_types[i];
    outputs[i].dims = {output_shapes_[i].nbDims, {}};
    for (int axis = 0; axis < outputs[i].dims.nbDims; ++axis) {
      outputs[i].dims.d[axis] = expression(output_shapes_[i].d[axis])->evaluate(inputs);
      require(outputs[i].dims.d[axis] >= 0, "a dimension is negative");
    }
  }
}

std::unique_ptr<Engine> build_v2(const std::string& library, const Request& request) {
  return std::make_unique<EngineV2>(find_creator<abi::v2::Creator>(library, "getPluginCreators"),
                                    request);
}

std::unique_ptr<Engine> build_v3(const std::string& library, const Request& request) {
  return std::make_unique<EngineV3>(find_creator<abi::v3::Creator>(library, "getCreators"),
                                    request);
}

}  // namespace host

#include "plugin/core/layer.h"

#include <memory>
#include <set>

#include "plugin/core/debug_run.h"
#include "plugin/core/device.h"
#include "plugin/core/environment.h"
#include "plugin/core/error.h"
#include "plugin/core/kernel_scope.h"

namespace trtmc {
namespace {

[[noreturn]] void fail_with_raised_error() {
  TVMFFIObjectHandle raised = nullptr;
  TVMFFIErrorMoveFromRaised(&raised);
  if (raised == nullptr) fail("it failed, and raised no error");
  const std::unique_ptr<void, int (*)(void*)> owner(raised, TVMFFIObjectDecRef);
  const TVMFFIErrorCell* error = TVMFFIErrorGetCellPtr(raised);
  fail(std::string_view(error->kind.data, error->kind.size), ": ",
       std::string_view(error->message.data, error->message.size));
}

inline void call(TVMFFISafeCallType function, const TVMFFIAny* arguments, int32_t count) {
  TVMFFIAny result{};
  if (function(nullptr, arguments, count, &result) != 0) fail_with_raised_error();
  if (result.type_index >= kTVMFFIStaticObjectBegin) TVMFFIObjectDecRef(result.v_obj);
}

const char* lasting(const std::string& text) {
  static auto& texts = *new std::set<std::string>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return texts.insert(text).first->c_str();
}

inline bool is_empty(const Tensor& tensor) {
  bool empty = false;
  for (int axis = 0; axis < tensor.shape.rank; ++axis) empty |= tensor.shape.dims[axis] == 0;
  return empty;
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_type(const char* role, int index,
                                                        DLDataType found, DLDataType declared) {
  fail(role, index, " is ", type_name(found), ", but it is declared ", type_name(declared));
}

inline void check_type(const char* role, int index, DLDataType found, DLDataType declared) {
  if (!same_type(found, declared)) refuse_type(role, index, found, declared);
}

auto slots_for(const std::string& kernel_name, const Contract& contract, Phase phase) {
  const auto find = phase == Phase::kRuntime ? own_function : function_to_build_with;
  const auto own = find(kernel_name, contract.engine_id);
  std::vector<std::shared_ptr<const KernelSlot>> slots;
  for (const Config& each : contract.configs) {
    slots.push_back(own ? std::make_shared<const KernelSlot>(own->variant(each.variant))
                        : kernel_slot(kernel_name, each.variant));
  }
  return slots;
}

}  // namespace

Layer::Layer(std::string kernel_name, std::string shape_spec, std::string fault, Phase phase,
             std::string layer_name)
    : kernel_name_(std::move(kernel_name)),
      shape_spec_(std::move(shape_spec)),
      fault_(std::move(fault)),
      layer_name_(std::move(layer_name)),
      is_debugged_(is_debugging()) {
  try {
    check_sound();
    check_kernel_name(kernel_name_);
    contract_ = Contract::shared(shape_spec_);
    kernels_ = slots_for(kernel_name_, *contract_, phase);
    if (contract_->has_counts) {
      clamp_ = kernel_slot(kClampCount);
      lasting_name_ = lasting(kernel_name_);
    }
  } catch (const std::exception& error) {
    fault_ = error.what();
    if (contract_) return;
    Contract stand_in;
    stand_in.outputs.emplace_back();
    contract_ = std::make_shared<const Contract>(std::move(stand_in));
  }
}

void Layer::revise(std::string shape_spec) {
  auto contract = Contract::shared(shape_spec);
  check_wiring(contract->num_inputs, contract->outputs.size());
  kernels_ = slots_for(kernel_name_, *contract, Phase::kBuild);
  contract_ = std::move(contract);
  shape_spec_ = std::move(shape_spec);
}

void Layer::check_sound() const {
  if (!fault_.empty()) fail(fault_);
}

void Layer::check_wiring(int num_inputs, int num_outputs) const {
  check_sound();
  if (num_inputs != contract_->num_inputs ||
      num_outputs != static_cast<int>(contract_->outputs.size())) {
    fail("its layer has ", num_inputs, " inputs and ", num_outputs, " outputs, but shape_spec has ",
         contract_->num_inputs, " and ", contract_->outputs.size());
  }
}

void Layer::observe_input_types(const std::vector<DLDataType>& types) const {
  const std::lock_guard lock(observed_mutex_);
  if (observed_types_.empty()) observed_types_ = types;
}

std::optional<DLDataType> Layer::type_at(int position) const {
  if (position >= contract_->num_inputs) {
    return contract_->outputs.at(position - contract_->num_inputs).dtype;
  }
  if (!contract_->input_types.empty()) return contract_->input_types.at(position);
  const std::lock_guard lock(observed_mutex_);
  if (observed_types_.empty()) return std::nullopt;
  return observed_types_.at(position);
}

void Layer::check_tensors(const Invocation& invocation, const Config& config) const {
  const Tensor* inputs = invocation.inputs;
  for (size_t i = 0; i < contract_->input_types.size(); ++i) {
    check_type("input ", i, inputs[i].dtype, contract_->input_types[i]);
  }
  for (const Check& check : config.checks) {
    const int64_t actual = check.actual.value(inputs), expected = check.expected.value(inputs);
    if (actual != expected) {
      fail(check.subject, " is ", actual, ", but must be ", expected, ": ", check.reason);
    }
  }
  for (size_t i = 0; i < contract_->outputs.size(); ++i) {
    const Output& output = contract_->outputs[i];
    const Tensor& given = invocation.outputs[i];
    check_type("output ", i, given.dtype, output.dtype);
    if (output.updates)
      check_type("input ", *output.updates, inputs[*output.updates].dtype, given.dtype);
    // TensorRT's own arithmetic may have fewer bits, and was told to clamp what it cannot take.
    for (size_t axis = 0; axis < output.dims.size(); ++axis) {
      const int64_t size = output.dims[axis].size(inputs, "a dimension of an output");
      if (size != given.shape.dims[axis]) {
        fail("axis ", axis, " of output ", i, " comes to ", size, ", but TensorRT made it ",
             given.shape.dims[axis]);
      }
    }
  }
}

void Layer::pad_counted(const Tensor* inputs, Tensor* outputs) const {
  for (size_t i = 0; i < contract_->outputs.size(); ++i) {
    const Output& output = contract_->outputs[i];
    if (output.count) outputs[i].shape.dims[0] = output.dims[0].size(inputs, "a count's bound");
  }
}

void Layer::zero_tensors(const Invocation& invocation, const Config& config,
                         const CallFrame& frame) const {
  for (size_t i = 0; i < contract_->outputs.size(); ++i) {
    const Tensor& output = invocation.outputs[i];
    if (contract_->outputs[i].is_zeroed) {
      zero_on_stream(output.data, byte_size(output), invocation.stream);
    }
  }
  for (size_t i = 0; i < config.arguments.size(); ++i) {
    if (!config.arguments[i].is_zeroed) continue;
    const DLTensor& own = frame.tensor(i);
    zero_on_stream(own.data, byte_size(own.shape, own.ndim, own.dtype), invocation.stream);
  }
}

void Layer::clamp_counts(const Invocation& invocation) const {
  for (size_t i = 0; i < contract_->outputs.size(); ++i) {
    const std::optional<ShapeExpr>& bound = contract_->outputs[i].at_most;
    if (!bound) continue;
    TVMFFIAny arguments[4] = {};
    for (TVMFFIAny& each : arguments) each.type_index = kTVMFFIOpaquePtr;
    arguments[0].v_ptr = invocation.outputs[i].data;
    arguments[1].type_index = kTVMFFIInt;
    arguments[1].v_int64 = bound->size(invocation.inputs, "a count's bound");
    arguments[2].v_c_str = lasting_name_;
    arguments[3].v_ptr = invocation.stream;
    const TVMFFISafeCallType clamp = clamp_->load(std::memory_order_acquire);
    if (clamp == nullptr) fail("this build of the plugin lacks ", kClampCount);
    call(clamp, arguments, 4);
  }
}

void Layer::run(const Invocation& invocation, Phase phase) const {
  check_sound();
  const int chosen = contract_->table.choose(invocation.inputs);
  const Config& config = contract_->configs[chosen];
  const TVMFFISafeCallType kernel = kernels_[chosen]->load(std::memory_order_acquire);
  if (kernel == nullptr) {
    if (phase == Phase::kRuntime) {
      fail("it is not loaded; call load_byok_kernel(library, function, \"", kernel_name_,
           "\") before the engine runs, or name the engine's own kernels.json in TRTMC_KERNELS");
    }
    report(Severity::kWarning, kernel_name_,
           "it is not loaded and is skipped, which is right only while an engine is built");
    return;
  }
  check_tensors(invocation, config);

  const DLDevice device{kDLCUDA, device_of(invocation.stream)};
  const CallFrame frame(config, invocation, device);
  const CallEnvironment environment(device, invocation.stream, frame.free_workspace(),
                                    config.arena_bytes.size(invocation.inputs, "the workspace"));
  // There is nothing to write, and CUDA refuses the empty grid that most kernels would launch.
  const size_t num_outputs = contract_->outputs.size();
  bool writes = false;
  for (size_t i = 0; i < num_outputs; ++i) writes |= !is_empty(invocation.outputs[i]);
  if (!writes) return;

  for (size_t i = 0; i < num_outputs; ++i) {
    const std::optional<int> updates = contract_->outputs[i].updates;
    const Tensor& output = invocation.outputs[i];
    if (updates && output.data != invocation.inputs[*updates].data && !is_empty(output)) {
      copy_on_stream(output.data, invocation.inputs[*updates].data, byte_size(output),
                     invocation.stream);
    }
  }
  if (contract_->has_zeroed) zero_tensors(invocation, config, frame);
  const auto launch = [&] { call(kernel, frame.arguments(), config.arguments.size()); };
  if (is_debugged_ && phase == Phase::kRuntime) {
    run_debugged({kernel_name_, layer_name_, *contract_, config, invocation, frame}, launch);
  } else {
    launch();
  }
  if (contract_->has_counts) clamp_counts(invocation);
}

}  // namespace trtmc

// One TvmFfiKernel layer, as every TensorRT sees it. All of a plugin's clones share it.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "plugin/core/call_frame.h"
#include "plugin/core/contract.h"
#include "plugin/core/kernel_registry.h"

namespace trtmc {

enum class Phase { kBuild, kRuntime };

// The built-in kernel that keeps a count within its bound. plugin/counts has it.
inline constexpr char kClampCount[] = "trtmc.clamp_count";

class Layer {
 public:
  // A bad name or contract gives a layer that fails whatever it is asked:
  // TensorRT crashes on a null plugin. A `fault` found earlier has the same effect.
  // A layer that is made at run time belongs to an engine, which may have a kernel of its own.
  Layer(std::string kernel_name, std::string shape_spec, std::string fault = {},
        Phase phase = Phase::kBuild, std::string layer_name = {});

  const std::string& kernel_name() const { return kernel_name_; }
  const std::string& shape_spec() const { return shape_spec_; }
  const Contract& contract() const { return *contract_; }

  // Takes a contract with another table, for the same tensors. Nothing may be using the layer.
  void revise(std::string shape_spec);

  void check_sound() const;  // throws the fault

  // Throws if the layer is faulty, or the host wired it to other counts than the contract's.
  void check_wiring(int num_inputs, int num_outputs) const;

  // A contract with no input types takes those that the network first shows.
  void observe_input_types(const std::vector<DLDataType>& types) const;

  // The type of the tensor at `position`, counting the inputs and then the outputs.
  std::optional<DLDataType> type_at(int position) const;

  // Gives each counted output the size of its bound, which a host with size tensors leaves open.
  void pad_counted(const Tensor* inputs, Tensor* outputs) const;

  void run(const Invocation& invocation, Phase phase) const;

 private:
  void check_tensors(const Invocation& invocation, const Config& config) const;
  void zero_tensors(const Invocation& invocation, const Config& config,
                    const CallFrame& frame) const;
  void clamp_counts(const Invocation& invocation) const;

  std::string kernel_name_, shape_spec_, fault_, layer_name_;
  bool is_debugged_;
  std::shared_ptr<const Contract> contract_;
  std::vector<std::shared_ptr<const KernelSlot>> kernels_;  // of each config
  std::shared_ptr<const KernelSlot> clamp_;
  const char* lasting_name_ = nullptr;  // the kernel's, for a report that may outlast the layer
  mutable std::mutex observed_mutex_;
  mutable std::vector<DLDataType> observed_types_;
};

}  // namespace trtmc

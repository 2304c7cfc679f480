// What TRTMC_DEBUG adds to a kernel's call: it waits for the kernel, and looks at what it wrote.
#pragma once

#include <functional>
#include <string>

#include "plugin/core/call_frame.h"

namespace trtmc {

// Whether the variable is set, to anything but 0.
bool is_debugging();

struct DebuggedCall {
  const std::string &kernel_name, &layer_name;
  const Contract& contract;
  const Config& config;
  const Invocation& invocation;
  const CallFrame& frame;
};

// Runs `launch`. Throws if it does, if its work fails on the GPU, or if it leaves a NaN in an
// output. The call is then saved in the folder that TRTMC_DEBUG_DIR names, if any.
void run_debugged(const DebuggedCall& call, const std::function<void()>& launch);

}  // namespace trtmc

// The bytes of a `__global__` function's parameters.
#pragma once

#include "plugin/launcher/launch_arguments.h"

namespace trtmc {

// Writes one that takes `bytes`. Throws if an integer does not fit.
void write_parameter(const LaunchPlan::Parameter& parameter, const LaunchArguments& arguments,
                     size_t bytes, char* target);

}  // namespace trtmc

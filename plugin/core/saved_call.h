// Writes a call's arguments to a folder, for `trtmc check --replay`. docs/debugging.md has the
// format.
#pragma once

#include <string>
#include <vector>

#include "plugin/core/debug_run.h"

namespace trtmc {

// `inputs` has the bytes of each argument that the kernel reads. Returns the new folder's path.
std::string save_call(const std::string& parent, const DebuggedCall& call,
                      const std::vector<std::string>& inputs);

}  // namespace trtmc

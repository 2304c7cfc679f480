// The kernels that came with a copy of the plugin: in its exported folder, or in a plan. Whoever
// named that copy has named them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "plugin/core/kernel_manifest.h"

namespace trtmc {

// Its manifest is read whenever an engine needs a kernel.
void add_folder(const std::string& folder);

// `kernel.library` is a digest of `library`, whose bytes are needed only the first time.
void add_carried_kernel(const std::string& engine_id, ListedKernel kernel,
                        std::string_view library);

std::optional<KernelFunction> brought_function(const std::string& kernel_name,
                                               const std::string& engine_id);

}  // namespace trtmc

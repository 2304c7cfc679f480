// Kernels that serve only the engines that a thread loads while their scope is open.
#pragma once

#include <optional>
#include <string>

#include "plugin/core/kernel_library.h"

namespace trtmc {

void open_scope();
void close_scope() noexcept;

// In the innermost scope. Binding the same function again is fine; another one throws.
void bind_in_scope(const KernelFunction& function, const std::string& kernel_name);

// The function that an engine which is loaded now keeps as its own: that of the innermost scope
// with the name, or else, unless the name is bound for the process, that of TRTMC_KERNELS, or
// the one that came with a copy of the plugin.
std::optional<KernelFunction> own_function(const std::string& kernel_name,
                                           const std::string& engine_id);

// The last of those alone. A stock builder may run the layers that it has parsed.
std::optional<KernelFunction> function_to_build_with(const std::string& kernel_name,
                                                     const std::string& engine_id);

}  // namespace trtmc

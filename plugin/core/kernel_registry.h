// Kernel names, and the functions bound to them.
#pragma once

#include <tvm/ffi/c_api.h>

#include <atomic>
#include <string>

#include "plugin/core/kernel_library.h"

namespace trtmc {

// A layer holds its name's slot, so a call needs no look-up, and the kernel may be bound later.
using KernelSlot = std::atomic<TVMFFISafeCallType>;

// Throws on a bad name. The slot lasts as long as the process.
const KernelSlot& kernel_slot(const std::string& kernel_name);

// Binding the same function again is fine; another one throws.
void bind_function(const KernelFunction& function, const std::string& kernel_name);

}  // namespace trtmc

// Kernel names, and the functions bound to them.
#pragma once

#include <tvm/ffi/c_api.h>

#include <atomic>
#include <memory>
#include <string>

#include "plugin/core/kernel_library.h"

namespace trtmc {

// A layer holds its functions' slots, so a call needs no look-up, and the kernel may be bound
// later.
using KernelSlot = std::atomic<TVMFFISafeCallType>;

void check_kernel_name(const std::string& kernel_name);

// Throws unless the two are one function.
void check_same_function(const KernelFunction& bound, const KernelFunction& loaded,
                         const std::string& kernel_name);

// For the bound function, or its compiled variant, whose name is the function's plus `variant`.
// Throws on a bad name, and if the name is bound to a library that lacks the variant.
std::shared_ptr<const KernelSlot> kernel_slot(const std::string& kernel_name,
                                              const std::string& variant = "");

// Binding the same function again is fine; another one throws. So does one whose library lacks a
// variant that a layer holds.
void bind_function(const KernelFunction& function, const std::string& kernel_name);

}  // namespace trtmc

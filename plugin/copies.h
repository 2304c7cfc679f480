// A process may open several copies of the plugin, such as the wheel's and an exported folder's.
// TensorRT holds one plugin of a name, so the first copy serves all, and the others call it.
#pragma once

#include <string>

namespace trtmc {

// The first copy's function of that name. Null in the first copy, or if that one is too old.
void* first_copys(const char* function);

// The folder that this copy lies in.
const std::string& own_folder();

}  // namespace trtmc

// In any copy but the first, this returns what the first one's `function` does.
#define TRTMC_LEAVE_TO_FIRST_COPY(function, ...)     \
  if (void* first = ::trtmc::first_copys(#function)) \
  return reinterpret_cast<decltype(function)*>(first)(__VA_ARGS__)

// What the driver's errors leave out: the architectures that a library has, and the driver's age.
#pragma once

#include <cuda.h>

#include <string>

namespace trtmc {

// CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER, which CUDA 12's headers lack.
constexpr auto kNeedsNewerDriver = static_cast<CUresult>(36);

// Records the architectures of a cubin, a fatbin or PTX that this library hands to the driver.
void note_device_code(const void* image) noexcept;

// Whether the driver is of an earlier major version than the headers of this library.
bool driver_is_older();
std::string old_driver_advice();

// What to append to an error's own text. Empty if there is nothing more to say.
std::string advice_for(CUresult error);

}  // namespace trtmc

// What the driver's errors leave out: the architectures that a library has, and the driver's age.
#pragma once

#include <cuda.h>

#include <string>

namespace trtmc {

// Records the architectures of a cubin, a fatbin or PTX that this library hands to the driver.
void note_device_code(const void* image) noexcept;

// Whether the driver is of an earlier major version than the headers of this library.
bool driver_is_older();
std::string old_driver_advice();

// What to append to an error's own text. Empty if there is nothing more to say.
std::string advice_for(CUresult error);

}  // namespace trtmc

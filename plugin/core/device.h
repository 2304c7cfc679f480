// The little that the plugin asks of the CUDA driver.
#pragma once

#include <cstdint>

namespace trtmc {

// The device that work on `stream` runs on; 0 on a machine with no driver.
int device_of(void* stream);

void copy_on_stream(void* target, const void* source, int64_t bytes, void* stream);

}  // namespace trtmc

// The little that the plugin asks of the CUDA driver.
#pragma once

#include <cstdint>
#include <string_view>

namespace trtmc {

// The device that work on `stream` runs on; 0 on a machine with no driver.
int device_of(void* stream);

void copy_on_stream(void* target, const void* source, int64_t bytes, void* stream);
void zero_on_stream(void* target, int64_t bytes, void* stream);

bool is_capturing(void* stream);

// These wait for the stream. `failure` starts the message if its work has failed.
void synchronize(void* stream, std::string_view failure);
void copy_to_host(void* target, const void* source, int64_t bytes, void* stream);

}  // namespace trtmc

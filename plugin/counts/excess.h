// How the GPU tells the host of a count beyond its bound. It lies in the host's memory.
#pragma once

#include <cstdint>

struct Excess {
  int64_t count, bound;
  const char* kernel_name;  // null until the rest is written
};

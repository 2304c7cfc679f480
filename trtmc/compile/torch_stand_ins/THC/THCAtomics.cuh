// The older name of torch's atomics, which not every build of torch has.
#pragma once

#include <ATen/cuda/Atomic.cuh>

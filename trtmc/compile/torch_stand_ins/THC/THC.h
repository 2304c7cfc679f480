// Older extensions include this for their host code. torch no longer has it.
#pragma once

#include <ATen/cuda/CUDAContext.h>

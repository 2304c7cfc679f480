#pragma once

__device__ inline float squared(float x) { return x * x; }

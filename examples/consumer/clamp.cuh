#pragma once

__device__ inline float clamp(float x, float low, float high) { return fminf(fmaxf(x, low), high); }

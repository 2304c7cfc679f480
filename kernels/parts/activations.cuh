// In fp32, good to far less than the last place of a 16-bit result.
#pragma once

// These flush subnormal numbers to zero, which saves most of the instructions of __expf and
// __fdividef.
__device__ inline float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

constexpr float kLog2E = 1.4426950409f;

__device__ inline float times_sigmoid(float x, float of) {
  return x * reciprocal(1 + power_of_two(-kLog2E * of));
}

__device__ inline float silu(float x) { return times_sigmoid(x, x); }

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
__device__ inline float gelu_tanh(float x) {
  return times_sigmoid(x, x * (1.5957691216f + 0.0713548163f * x * x));
}

// With erfc from Abramowitz and Stegun, 7.1.26. erff would be slower than the memory.
__device__ inline float gelu_erf(float x) {
  const float t = reciprocal(1 + 0.2316418883f * fabsf(x));
  const float sum =
      t * (0.127414796f +
           t * (-0.142248368f + t * (0.7107068705f + t * (-0.7265760135f + t * 0.5307027145f))));
  const float tail = sum * power_of_two(-0.5f * kLog2E * x * x);
  return x * (x < 0 ? tail : 1 - tail);
}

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

// The normal distribution's tail is 2 to a polynomial, fitted so that the result is within 2e-6.
// erff takes several times as long, which a GEMM's epilogue cannot hide.
__device__ inline float gelu_erf(float x) {
  const float size = fabsf(x);
  float exponent = -0.000444757259f;
  const float rest[] = {0.00689838847f, -0.0514382473f, -0.460258996f, -1.15078824f, -1.00001175f};
#pragma unroll
  for (float each : rest) exponent = exponent * size + each;
  return fmaxf(x, 0) - fminf(size, 16) * power_of_two(exponent);  // the bound spares inf * 0
}

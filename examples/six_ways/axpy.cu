// z = a * x + y, as a plain kernel: it needs no host code.
extern "C" __global__ void axpy(const float* x, const float* y, float* z, float a, long n) {
  const long i = blockIdx.x * 256L + threadIdx.x;
  if (i < n) z[i] = a * x[i] + y[i];
}

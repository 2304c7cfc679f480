// The CUDA driver's functions, found when first called. Linked in and hidden, they let a library
// load on a machine with no driver, where each returns CUDA_ERROR_STUB_LIBRARY.
#pragma GCC visibility push(hidden)
#include <cuda.h>
#pragma GCC visibility pop
#include <dlfcn.h>

#include "plugin/launcher/driver_errors.h"

namespace {

void* driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

template <class Function>
Function* find(const char* name) {
  return driver() != nullptr ? reinterpret_cast<Function*>(dlsym(driver(), name)) : nullptr;
}

// A driver that lacks a function is older than the function.
CUresult missing() {
  return driver() != nullptr ? trtmc::kNeedsNewerDriver : CUDA_ERROR_STUB_LIBRARY;
}

CUresult describe(const char* function, CUresult error, const char** text, const char* fallback) {
  if (const auto real = find<decltype(cuGetErrorName)>(function)) return real(error, text);
  *text = fallback;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuGetErrorName(CUresult error, const char** name) {
  return describe("cuGetErrorName", error, name, "CUDA_ERROR_STUB_LIBRARY");
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  const CUresult status =
      describe("cuGetErrorString", error, text,
               "libcuda.so.1 cannot be loaded; running a kernel needs a GPU and its driver");
  if (const std::string advice = trtmc::advice_for(error);
      status == CUDA_SUCCESS && !advice.empty()) {
    thread_local std::string longer;
    *text = (longer = *text + advice).c_str();
  }
  return status;
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* jit_options,
                           void** jit_values, unsigned jit_count, CUlibraryOption* options,
                           void** values, unsigned count) {
  static const auto real = find<decltype(cuLibraryLoadData)>("cuLibraryLoadData");
  if (real == nullptr) return missing();
  trtmc::note_device_code(code);
  return real(library, code, jit_options, jit_values, jit_count, options, values, count);
}

// cuda.h renames some functions to a later version, so a name is expanded before it is quoted.
#define QUOTE(name) #name
#define FORWARD(name, parameters, arguments)                    \
  CUresult name parameters {                                    \
    static const auto real = find<decltype(name)>(QUOTE(name)); \
    return real != nullptr ? real arguments : missing();        \
  }

// clang-format off
FORWARD(cuInit, (unsigned a), (a))
FORWARD(cuDriverGetVersion, (int* a), (a))
FORWARD(cuGetProcAddress, (const char* a, void** b, int c, cuuint64_t d, CUdriverProcAddressQueryResult* e), (a, b, c, d, e))
FORWARD(cuDeviceGet, (CUdevice* a, int b), (a, b))
FORWARD(cuDeviceGetCount, (int* a), (a))
FORWARD(cuDeviceGetAttribute, (int* a, CUdevice_attribute b, CUdevice c), (a, b, c))
FORWARD(cuCtxGetDevice, (CUdevice* a), (a))
FORWARD(cuCtxGetCurrent, (CUcontext* a), (a))
FORWARD(cuCtxSetCurrent, (CUcontext a), (a))
FORWARD(cuStreamGetCtx, (CUstream a, CUcontext* b), (a, b))
FORWARD(cuStreamSynchronize, (CUstream a), (a))
FORWARD(cuStreamIsCapturing, (CUstream a, CUstreamCaptureStatus* b), (a, b))
FORWARD(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode* a), (a))
FORWARD(cuMemHostRegister, (void* a, size_t b, unsigned c), (a, b, c))
FORWARD(cuMemHostGetDevicePointer, (CUdeviceptr* a, void* b, unsigned c), (a, b, c))
FORWARD(cuMemcpyDtoHAsync, (void* a, CUdeviceptr b, size_t c, CUstream d), (a, b, c, d))
FORWARD(cuLibraryUnload, (CUlibrary a), (a))
FORWARD(cuLibraryGetKernel, (CUkernel* a, CUlibrary b, const char* c), (a, b, c))
FORWARD(cuLibraryGetGlobal, (CUdeviceptr* a, size_t* b, CUlibrary c, const char* d), (a, b, c, d))
FORWARD(cuKernelGetFunction, (CUfunction* a, CUkernel b), (a, b))
FORWARD(cuKernelGetAttribute, (int* a, CUfunction_attribute b, CUkernel c, CUdevice d), (a, b, c, d))
#if CUDA_VERSION >= 12040
FORWARD(cuKernelGetParamInfo, (CUkernel a, size_t b, size_t* c, size_t* d), (a, b, c, d))
#endif
FORWARD(cuKernelSetAttribute, (CUfunction_attribute a, int b, CUkernel c, CUdevice d), (a, b, c, d))
FORWARD(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int* a, CUfunction b, int c, size_t d), (a, b, c, d))
FORWARD(cuLaunchKernel, (CUfunction a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f, unsigned g, unsigned h, CUstream i, void** j, void** k), (a, b, c, d, e, f, g, h, i, j, k))
FORWARD(cuLaunchKernelEx, (const CUlaunchConfig* a, CUfunction b, void** c, void** d), (a, b, c, d))
FORWARD(cuMemcpyDtoDAsync, (CUdeviceptr a, CUdeviceptr b, size_t c, CUstream d), (a, b, c, d))
FORWARD(cuMemsetD8Async, (CUdeviceptr a, unsigned char b, size_t c, CUstream d), (a, b, c, d))
FORWARD(cuMemsetD32Async, (CUdeviceptr a, unsigned b, size_t c, CUstream d), (a, b, c, d))
FORWARD(cuTensorMapEncodeTiled, (CUtensorMap* a, CUtensorMapDataType b, cuuint32_t c, void* d, const cuuint64_t* e, const cuuint64_t* f, const cuuint32_t* g, const cuuint32_t* h, CUtensorMapInterleave i, CUtensorMapSwizzle j, CUtensorMapL2promotion k, CUtensorMapFloatOOBfill l), (a, b, c, d, e, f, g, h, i, j, k, l))
// clang-format on

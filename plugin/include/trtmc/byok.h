/* The C and C++ interface of libtrtmc_byok_tvm_ffi.so. Every function is thread-safe. */
#ifndef TRTMC_BYOK_H_
#define TRTMC_BYOK_H_

#define TRTMC_API __attribute__((visibility("default")))

#ifdef __cplusplus
#include <stdexcept>
#include <string>
extern "C" {
#endif

/* Binds `kernel_name` to a TVM-FFI function of a shared library, for the life of the process.
 * Returns 0, or -1 with the cause in trtmc_take_error(). */
TRTMC_API int trtmc_load_byok_kernel(const char* library, const char* function,
                                     const char* kernel_name);

/* Returns 1 if `kernel_name` is bound, and 0 if not. */
TRTMC_API int trtmc_is_kernel_loaded(const char* kernel_name);

/* Returns this thread's latest error, from loading a kernel or from a layer that TensorRT called,
 * and clears it; null if there is none. The text lasts until this thread calls again. */
TRTMC_API const char* trtmc_take_error(void);

#ifdef __cplusplus
}

namespace trtmc {

/* As trtmc_load_byok_kernel, but throws std::runtime_error. */
inline void load_byok_kernel(const std::string& library, const std::string& function,
                             const std::string& kernel_name) {
  if ((library + function + kernel_name).find('\0') != std::string::npos) {
    throw std::runtime_error("a kernel's library, function and name cannot hold a NUL character");
  }
  if (trtmc_load_byok_kernel(library.c_str(), function.c_str(), kernel_name.c_str()) != 0) {
    throw std::runtime_error(trtmc_take_error());
  }
}

}  // namespace trtmc
#endif

#endif /* TRTMC_BYOK_H_ */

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

/* Returns 1 if `kernel_name` is bound for the process, and 0 if not. */
TRTMC_API int trtmc_is_kernel_loaded(const char* kernel_name);

/* An engine that this thread deserializes while a scope is open keeps the scope's kernels, whatever
 * their names mean elsewhere. Scopes nest, and the last two functions load into the innermost.
 * `path` is a kernels.json, or its folder. Each returns 0, or -1 as above. */
TRTMC_API int trtmc_open_kernel_scope(void);
TRTMC_API void trtmc_close_kernel_scope(void);
TRTMC_API int trtmc_load_scoped_kernel(const char* library, const char* function,
                                       const char* kernel_name);
TRTMC_API int trtmc_load_scoped_manifest(const char* path);

/* A kernel's count is held within its bound on the GPU, where nothing can fail. Call this once the
 * work has ended. It returns 0, or -1 as above if any kernel of the process has counted beyond its
 * bound since the last call. */
TRTMC_API int trtmc_check_counts(void);

/* Returns this thread's latest error, from loading a kernel or from a layer that TensorRT called,
 * and clears it; null if there is none. The text lasts until this thread calls again. */
TRTMC_API const char* trtmc_take_error(void);

#ifdef __cplusplus
}

namespace trtmc {

namespace detail {

inline const char* text(const std::string& value) {
  if (value.find('\0') == std::string::npos) return value.c_str();
  throw std::runtime_error("a kernel's library, function and name cannot hold a NUL character");
}

inline void check(int status) {
  if (status != 0) throw std::runtime_error(trtmc_take_error());
}

}  // namespace detail

/* As trtmc_load_byok_kernel, but throws std::runtime_error. */
inline void load_byok_kernel(const std::string& library, const std::string& function,
                             const std::string& kernel_name) {
  using detail::text;
  detail::check(trtmc_load_byok_kernel(text(library), text(function), text(kernel_name)));
}

/* A scope that is open while the object lives, on the thread that made it. */
class KernelScope {
 public:
  KernelScope() { detail::check(trtmc_open_kernel_scope()); }
  ~KernelScope() { trtmc_close_kernel_scope(); }
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;

  void load(const std::string& library, const std::string& function,
            const std::string& kernel_name) {
    using detail::text;
    detail::check(trtmc_load_scoped_kernel(text(library), text(function), text(kernel_name)));
  }

  void load_manifest(const std::string& path) {
    detail::check(trtmc_load_scoped_manifest(detail::text(path)));
  }
};

}  // namespace trtmc
#endif

#endif /* TRTMC_BYOK_H_ */

#include "plugin/core/error.h"
#include "plugin/core/kernel_manifest.h"
#include "plugin/core/kernel_registry.h"
#include "plugin/core/kernel_scope.h"
#include "trtmc/byok.h"

namespace trtmc {
namespace {

template <class Body>
int status(Body body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    keep_error(error.what());
  } catch (...) {
    keep_error("the kernel library threw an exception as it loaded");
  }
  return -1;
}

// It refuses a bad name before any of the library's code runs.
KernelFunction loaded(const char* library, const char* function, const char* kernel_name) {
  if (!library || !function || !kernel_name) fail("trtmc got a null for a kernel to load");
  check_kernel_name(kernel_name);
  return load_function(library, function);
}

}  // namespace
}  // namespace trtmc

using namespace trtmc;

int trtmc_load_byok_kernel(const char* library, const char* function, const char* kernel_name) {
  return status([&] {
    const KernelFunction found = loaded(library, function, kernel_name);
    bind_function(found, kernel_name);
  });
}

int trtmc_is_kernel_loaded(const char* kernel_name) {
  try {
    return kernel_name != nullptr && *kernel_slot(kernel_name) != nullptr;
  } catch (const std::exception&) {
    return 0;  // no kernel can have that name
  }
}

int trtmc_open_kernel_scope() { return status(open_scope); }

void trtmc_close_kernel_scope() { close_scope(); }

int trtmc_load_scoped_kernel(const char* library, const char* function, const char* kernel_name) {
  return status([&] {
    const KernelFunction found = loaded(library, function, kernel_name);
    bind_in_scope(found, kernel_name);
  });
}

int trtmc_load_scoped_manifest(const char* path) {
  return status([&] {
    if (path == nullptr) fail("trtmc got a null for a manifest to load");
    for (const ListedKernel& each : KernelManifest::read(path).kernels) {
      bind_in_scope(load_function(each.library, each.function), each.name);
    }
  });
}

const char* trtmc_take_error() { return take_error(); }
